"""The returns that experiments measure: of the episodes played, of an agent's greedy policy, and of a learner's.

The last two are exact in a finite MDP whose model is known, and are otherwise sampled on a fresh env.
"""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from agents.core.interface import Agent, Learner
from agents.exploring.greedy_policy import greedy_player, greedy_policy, has_greedy_policy
from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import tasks_of
from seqtask_envs.scoring.finite_mdps import ExactScores
from seqtask_envs.scoring.regret import MDPScorer
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Env, layers
from seqtask_envs.support.warnings import warn
from seqtask_lab.simulation.evaluation import evaluation_env, sampled_return
from seqtask_lab.simulation.planned_run import PlannedRun
from seqtask_lab.simulation.run import EPISODE, EVALUATION, LATER, RETURNS, Run, Tick
from seqtask_lab.simulation.runner import seed_global_generators, users_python
from seqtask_lab.simulation.stepped_run import SteppedRun
from wrappers import TaskSwitch
from wrappers.core.stack import own_env

DEFAULT_EPISODES = 10

Scorers = tuple[MDPScorer, ...]


def exact_scorers(env: Env) -> Scorers:
    """Return a scorer of episodes for each task of `env`, or none unless it is a finite MDP whose model is known."""
    if _is_bandit(env):
        return ()
    try:
        return tuple(ExactScores(env, index).scorer for index in range(len(tasks_of(env)[0])))
    except InputError:
        return ()


def _is_bandit(env: Env) -> bool:
    own = own_env(env)
    return own is not None and not isinstance(own, MDPEnv)


class ReturnOptions(NamedTuple):
    """What an experiment says of returns: those `named` in its `metrics`, and its `evaluation_episodes`, if any."""

    named: tuple[str, ...] = ()
    episodes: int | None = None


class ReturnMetrics:
    """Decides which returns to measure for one agent on one env, and measures all but an exact `later_return`.

    A return that was named and cannot be had raises `InputError`. Those that cost nothing are measured unasked.

    Args:
        env: The env, which is never stepped.
        agent: One agent of the kind that is to be run.
        has_learner: Whether there is an offline learner.
        options: What the experiment asks for.
        taken: The names of the user's own metrics, which keep them.

    Attributes:
        scorers: In a finite MDP whose model is known, the scorer of each task; otherwise none.
        names: The returns to measure.
        samples_later: Whether the learner's policy is scored by playing it.
    """

    def __init__(
        self, env: Env, agent: Agent, has_learner: bool, options: ReturnOptions, taken: Collection[str]
    ) -> None:
        self._env = env
        self._asked = options
        self.scorers = exact_scorers(env)
        is_foreign = own_env(env) is None
        self.samples_later = has_learner and is_foreign and not self.scorers
        unasked = {
            EPISODE: is_foreign,
            EVALUATION: bool(self.scorers or options.episodes),
            LATER: bool(self.scorers or is_foreign),
        }
        self.names = []
        for name in RETURNS:
            if name in options.named or (unasked[name] and name not in taken):
                if not (obstacle := _obstacle(name, env, agent, has_learner)):
                    self.names.append(name)
                elif name in options.named:
                    raise InputError(f"{name} cannot be measured: {obstacle}")

    def take(self, run: Run, seed: int, tick: Tick) -> dict[str, float]:
        """Return those of `episode_return` and `evaluation_return` that apply, for the `run` with this `seed`."""
        values = {}
        if EPISODE in self.names:
            assert isinstance(run, SteppedRun)
            assert run.returns is not None
            values[EPISODE] = run.returns.take_mean()
            if math.isnan(values[EPISODE]) and EPISODE in self._asked.named:
                warn(
                    f"{EPISODE} is NaN at a checkpoint if some replicate has ended no episode since the one before; "
                    "set the checkpoints further apart"
                )
        if EVALUATION in self.names:
            assert isinstance(run, SteppedRun | PlannedRun)
            values[EVALUATION] = self._of_greedy_policy(run, seed, tick)
        return values

    def _of_greedy_policy(self, run: SteppedRun | PlannedRun, seed: int, tick: Tick) -> float:
        index = run.task_index
        if self.scorers:
            scorer = self.scorers[index]
            policy = greedy_policy(run.agent, scorer.task, index)
            return math.nan if policy is None else scorer.bounds[1] - scorer.regret_of(policy, index)
        task = tasks_of(self._env, any_actions=True)[0][index]
        return self._sample(run, index, seed, tick, lambda own: greedy_player(run.agent, task, index, own))

    def of_learner(
        self, run: Run, new_learner: Callable[[int], Learner], later: Task, seed: int, tick: Tick
    ) -> float:
        """Fit a new learner to the log of `run` under the task `later`, and return its policy's sampled return.

        `new_learner` builds it from the replicate's `seed`.
        """

        def fitted(_: int) -> Learner:
            learner = new_learner(seed)
            learner.fit(run.log(0), later)
            return learner

        return self._sample(run, len(tasks_of(self._env, any_actions=True)[0]) - 1, seed, tick, fitted)

    def _sample(
        self, run: Run, index: int, seed: int, tick: Tick, new_player: Callable[[int], Agent | None]
    ) -> float:
        assert isinstance(run, SteppedRun)
        return evaluate(self._env, run.env, index, seed, tick, new_player, self._asked.episodes)


def evaluate(
    unused: Env,
    training: Env,
    index: int,
    seed: int,
    tick: Tick,
    new_player: Callable[[int], Agent | None],
    episodes: int | None = None,
) -> float:
    """Return the mean return, under the task `index`, of the agent that `new_player` makes from a seed.

    All its random numbers come from the replicate's `seed`, so every agent and checkpoint meets the same episodes.
    `unused` and `training` are as in `evaluation_env`, and `tick` and `episodes` as in `sampled_return`.
    """
    for_env, for_player = np.random.SeedSequence(seed, spawn_key=(2,)).generate_state(2).tolist()
    with users_python():
        seed_global_generators(for_player)
        player = new_player(for_player)
        if player is None:
            return math.nan
        env = evaluation_env(unused, training, index, for_env)
        return sampled_return(env, player, episodes or DEFAULT_EPISODES, for_env, tick)


def _obstacle(name: str, env: Env, agent: Agent, has_learner: bool) -> str | None:
    """Return why the return `name` cannot be measured for `agent` on `env`, or None if it can."""
    if _is_bandit(env):
        return (
            "this env's one episode is a whole run, so it is scored by its regret and its cumulative reward"
        )
    if name == LATER and not has_learner:
        return "it is the return of an offline learner's policy, so give this agent one, as offline"
    if name == EVALUATION and not has_greedy_policy(agent):
        return (
            f"{type(agent).__name__} does not say what its greedy policy is. An agent of your own can, by a method "
            "greedy_action(observation) or probabilities(observation)"
        )
    if name == EVALUATION and own_env(env) is None and _switches_within_episodes(env):
        return 'the task changes within each episode; to count steps across episodes, give the switch clock="total"'
    return None


def _switches_within_episodes(env: Env) -> bool:
    switches = [layer._saved_kwargs for layer in layers(env) if isinstance(layer, TaskSwitch)]
    return any(each["clock"] == "episode" and each["at"] is not None for each in switches)
