"""Choosing the fastest loop that suits an agent and an env, and keeping users' replicates independent."""

import contextlib
import random
import sys
import threading
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from agents.core.bridge import has_python_part
from agents.core.driven_agent import block_states
from agents.core.interface import Agent, Learner
from agents.episodic.fixed_plans import as_episodic
from agents.offline.planning import PlanningLearner
from agents.offline.tallies import is_only_tallies
from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.model.task import Task
from seqtask_envs.support.global_generators import keeping_global_generators
from seqtask_envs.support.spaces import Env
from seqtask_lab.simulation.compiled_run import CompiledEnv, can_run, compiled_env, is_transparent
from seqtask_lab.simulation.run import Keeps
from wrappers.core.stack import delay_layers, own_env

Copied = TypeVar("Copied")

_USERS_PYTHON = threading.RLock()  # it need not be safe in threads, which could not speed it up


class Runner(NamedTuple):
    """How the replicates of one agent on one env are run.

    Attributes:
        compiled_env: The env as the compiled loop runs it, or None if the replicates are run one at a time.
        calls_back: Whether the compiled loop calls the agent's Python, as it does for a `BatchAgent`.
        tallied: Whether the learner is fitted from tallies or counts, with no log.
        keeps: What each run must keep, for the metrics and the learner.
        planned: Whether a replicate is played plan by plan, and not stepped in the Gymnasium loop.
    """

    compiled_env: CompiledEnv | None
    calls_back: bool
    tallied: bool
    keeps: Keeps
    planned: bool = False

    @property
    def compiled(self) -> bool:
        """Whether the compiled loop runs the replicates, a block at a time."""
        return self.compiled_env is not None

    @property
    def in_python(self) -> bool:
        """Whether Python runs for each replicate or round, so that threads cannot share the work."""
        return not self.compiled or self.calls_back or self.keeps.log


def choose_runner(
    env: Env, agent: Agent, learner: Learner | None, later: Task, keeps: Keeps, stepped: bool = False
) -> Runner:
    """Return the fastest way to run `agent` on `env` that gives the right result.

    Args:
        env: The env with its wrappers.
        agent: One agent of the kind that is to be run.
        learner: One offline learner of the kind that is to be fitted, if any.
        later: The task that the learner is to learn.
        keeps: What the metrics need.
        stepped: Use the Gymnasium loop even where the compiled one would do.
    """
    counted = (
        type(learner) is PlanningLearner and later.feedback == "immediate" and not (keeps.log or keeps.pulls)
    )
    stepping = Runner(None, False, counted, keeps._replace(log=keeps.log or not (learner is None or counted)))
    if not stepped and _can_plan(env, agent, stepping.keeps):
        return stepping._replace(planned=True)
    fast_env = None if stepped else compiled_env(env)
    states = block_states(agent)
    if fast_env is None or states is None or not can_run(fast_env, states):
        return stepping
    tallied = is_only_tallies(learner) and not later.n_features and later.feedback != "attributed"
    keeps = keeps if tallied else stepping.keeps
    if keeps.log and (later.feedback == "aggregated" or fast_env.schedule.problem.stages > 1):
        return stepping  # the compiled loop's log has a row for each round, and each arrival apart
    return Runner(fast_env, has_python_part(states.state), tallied, keeps)


def _can_plan(env: Env, agent: Agent, keeps: Keeps) -> bool:
    """Return whether a `PlannedRun` can play `agent` on `env`, and keep what `keeps` asks for."""
    own = own_env(env)
    if keeps.returns or not isinstance(own, MDPEnv) or not is_transparent(env) or as_episodic(agent) is None:
        return False
    has_late_wrapper = len(delay_layers(env)) > (own.delay_model is not None)
    has_weights = all(task.weights is not None for task in own.tasks)
    return has_weights and not has_late_wrapper and not (keeps.log and own.delay_model)


@contextlib.contextmanager
def users_python() -> Iterator[None]:
    """Run users' code in one thread at a time, and put the global random generators back as they were afterwards."""
    with _USERS_PYTHON, keeping_global_generators():
        yield


def seed_global_generators(seed: int) -> None:
    """Seed `random`, NumPy and PyTorch for the replicate with this `seed`, in case an agent or env draws from them.

    Each gets another number than `seed`, so that it shares no stream with a generator that the agent seeds itself.
    """
    for_random, for_numpy, for_torch = np.random.SeedSequence(seed, spawn_key=(1,)).generate_state(3).tolist()
    random.seed(for_random)
    np.random.seed(for_numpy)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(for_torch)
