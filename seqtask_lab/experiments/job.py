"""A job: one agent on one env, for any range of replicates."""

import contextlib
import copy
import threading
from typing import NamedTuple

import numpy as np

from agents.core.compilable import has_python_part
from agents.core.driven_agent import block_states, has_exact_probabilities, states_for
from agents.core.interface import Agent, Learner
from agents.offline.learner import OfflineLearner
from agents.offline.tally_learner import TallyLearner, is_only_tallies
from seqtask_envs.model.wrapped_tasks import as_one_task, tasks_of
from seqtask_envs.runtime.streams import replicate_seeds
from seqtask_envs.support import cautions, checks
from seqtask_envs.support.arrays import Floats, Words
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Env
from seqtask_lab.experiments.building import Recipe
from seqtask_lab.simulation.compiled_env import compiled_env
from seqtask_lab.simulation.compiled_run import CompiledRun, can_run
from seqtask_lab.simulation.extras import Extras
from seqtask_lab.simulation.feeds import LearnerFeed, TallyFeed
from seqtask_lab.simulation.footprint import block_lanes, lane_bytes
from seqtask_lab.simulation.log_feed import LogFeed
from seqtask_lab.simulation.metrics import Scoreboard
from seqtask_lab.simulation.run import Tick
from seqtask_lab.simulation.stepped_run import SteppedRun
from seqtask_lab.simulation.trace import Tracer
from wrappers.core.stack import own_env

_USERS_PYTHON = threading.RLock()  # it need not be safe in threads, which could not speed it up


class Measuring(NamedTuple):
    """How an agent is measured."""

    checkpoints: tuple[int, ...]
    seed: int
    scoring: str | None = None
    extras: Extras = Extras()

    def shortened(self, rounds: int) -> "Measuring":
        return self._replace(checkpoints=(min(rounds, self.checkpoints[-1]),))


class Measured(NamedTuple):
    values: Floats  # [replicate][column]
    warnings: list[str]


def ignore(steps: int) -> None:
    pass


class Job:
    """Building one checks everything that can be checked before the work starts.

    A replicate's result depends on the seed and its index alone.

    Attributes:
        compiled: Whether it runs in the compiled loop, a block of `lanes` replicates at a time.
        calls_back: Whether that loop calls the agent's Python, as a `BatchAgent`'s does.
        in_python: Whether a user's agent or learner runs in Python, so that threads cannot share the work.
    """

    def __init__(
        self,
        env: Env,
        online: Recipe,
        offline: Recipe | None,
        measuring: Measuring,
    ) -> None:
        self.env = env
        self.rounds = measuring.checkpoints[-1]
        self._recipe = online
        self._offline = offline
        self._measuring = measuring
        self._keeps = keeps = measuring.extras.keeps
        self._task = as_one_task(env)
        own = own_env(env)
        steps = self.rounds if own is None else own.schedule.online_rounds * own.schedule.problem.stages
        self._online = online = online.training_for(steps)
        self._later = tasks_of(env)[0][-1]
        if own is not None and self._later.altered:  # a log is in the env's own terms
            self._later = (
                own.tasks[-1].replace(delay=self._later.delay, feedback=self._later.feedback).sealed()
            )
        if own is not None and "rewards" in self._task.altered:
            cautions.warn("a wrapper changes the rewards, and regret is still scored in the env's own")
        agent = online.build(self._task, 0)
        learner = self._learner(0)
        if offline is not None:
            checks.call(offline.field, self._check_pair, agent, learner)
        self.board = Scoreboard(env, learner, measuring.checkpoints, measuring.extras)
        self._tallied = (
            is_only_tallies(learner) and not self._later.n_features and self._later.feedback != "attributed"
        )
        self._compiled_env = compiled_env(env)
        states = block_states(agent)
        logged = keeps.log or (learner is not None and not self._tallied)
        self.compiled = bool(self._compiled_env and states and can_run(self._compiled_env, states))
        self.compiled &= not (logged and self._later.feedback == "aggregated")
        self.compiled &= not (keeps.log and own is not None and own.schedule.problem.stages > 1)
        calls_back = states is not None and has_python_part(states.state)
        self.calls_back = self.compiled and calls_back
        self.in_python = not self.compiled or calls_back or logged
        self.lane_bytes = lane_bytes(
            env, states, self.rounds, logged or ((learner is not None or keeps.pulls) and not self.compiled)
        )
        self.lanes = block_lanes(self.lane_bytes, self._task, calls_back) if self.compiled else 1

    @property
    def field(self) -> str:
        """The agent's place in the experiment."""
        return self._online.field

    def shortened(self, rounds: int) -> "Job":
        """The same job, measured once, after at most so many rounds."""
        with cautions.collected():
            return Job(self.env, self._recipe, self._offline, self._measuring.shortened(rounds))

    def _learner(self, seed: int) -> Learner | None:
        if self._offline is None:
            return None
        learner = self._offline.build(self._later, seed)
        if not isinstance(learner, Learner):
            raise InputError(f"{self._offline.field}: {type(learner).__name__} needs the method fit")
        return learner

    def _check_pair(self, agent: Agent, learner: Learner) -> None:
        if isinstance(learner, OfflineLearner):
            if self._later.feedback == "aggregated":
                name = type(learner).__name__
                raise InputError(
                    f'{name} needs each arrival apart, and mode="aggregated" gives only their sum'
                )
            if learner.task.signature("reward", "policy_class") != self._later.signature(
                "reward", "policy_class"
            ):
                raise InputError(f"{type(learner).__name__} must be built from the task that it is given")
            learner.check_task(self._later)
            learner.check_size(self._later, self.rounds)
            learner.check_data(self._later.is_anonymous, has_exact_probabilities(agent))
        if isinstance(learner, TallyLearner):
            learner.start_tallies(learner.task, 1)

    def run(self, first: int, stop: int, tick: Tick = ignore, stepped: bool = False) -> Measured:
        """`stepped` asks for the Gymnasium loop even where the compiled one would do."""
        seeds = replicate_seeds(self._measuring.seed, first, stop)
        stepped = stepped or not self.compiled
        serial = _USERS_PYTHON if stepped or self.in_python else contextlib.nullcontext()
        with serial, cautions.collected() as warnings:
            if stepped:
                blocks = [self._step_one(self._fresh_env(), seed, tick) for seed in seeds.tolist()]
            else:
                starts = range(0, seeds.size, self.lanes)
                blocks = [self._run_block(seeds[start : start + self.lanes], tick) for start in starts]
        return Measured(np.concatenate(blocks), warnings)

    def _fresh_env(self) -> Env:
        """A copy for one replicate, since a wrapper's statistics outlive a reset. The schedule never changes."""
        own = own_env(self.env)
        return copy.deepcopy(self.env, {} if own is None else {id(own.schedule): own.schedule})

    def _step_one(self, env: Env, seed: int, tick: Tick) -> Floats:
        tick(0)
        agent = self._online.build(self._task, seed)
        learner = self._learner(seed)
        run = SteppedRun(
            env, self._task, agent, learner, self._later, seed, self._measuring.scoring, tick, self._keeps
        )
        return checks.call(self._online.field, self.board.measure, run)

    def _run_block(self, seeds: Words, tick: Tick) -> Floats:
        states = states_for(lambda: self._online.build(self._task, int(seeds[0])), seeds)
        assert self._compiled_env is not None
        feed = self._feed(seeds, states.exact)
        run = CompiledRun(
            self._compiled_env, states, feed, self.rounds, self._measuring.scoring, tick, self._keeps
        )
        return checks.call(self._online.field, self.board.measure, run)

    def _feed(self, seeds: Words, exact: bool) -> LearnerFeed | None:
        if self._offline is None:
            return None
        if self._tallied:
            learner = self._learner(0)
            assert isinstance(learner, TallyLearner)
            return TallyFeed(learner, seeds.size)
        assert self._compiled_env is not None
        learners = [learner for seed in seeds.tolist() if (learner := self._learner(seed)) is not None]
        tracer = Tracer(self._compiled_env.schedule, seeds.size, self.rounds, exact, self._later.feedback)
        return LogFeed(learners, self._later, tracer)
