"""`ScoredEnv`: what seqtask's bandits and MDPs share, which is their tasks and the exact scoring of any policy."""

import inspect
from abc import abstractmethod
from typing import Self, SupportsIndex

import gymnasium as gym
import numpy as np

from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.engine.batching import let_arrivals_convert
from seqtask_envs.engine.configured import ConfiguredEnv
from seqtask_envs.engine.streams import seed_words
from seqtask_envs.model.problem import Problem
from seqtask_envs.model.schedule import Schedule, phase_index
from seqtask_envs.model.task import Task
from seqtask_envs.scoring.policies import Policy
from seqtask_envs.scoring.regret import Scorer, scorer_of
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, Words
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Discrete, Env, Observation, VectorEnv


class ScoredEnv(ConfiguredEnv, gym.Env[Observation, SupportsIndex]):
    """The base class of every seqtask env, which can compute any policy's exact regret. `unwrap` returns one.

    Regret is that of a *round*: one step of a bandit, or one episode of an MDP. In an MDP a context is
    `stage * states + state`, and a policy may also be an array `[state][action]` or `[stage][state][action]`.

    Args:
        schedule: The hidden problem, and the tasks that are played on it in turn.
        delay: How rewards are delayed, or None if they come at once.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 8}  # noqa: RUF012
    _has_sigma_alone: bool  # whether `sigma` was given and `noise` was not

    def __new__(cls, *args: object, **keywords: object) -> Self:
        """Create the env, and name the nearest keyword to any unknown one, which Python's own error does not."""
        if keywords:
            known = inspect.signature(cls.__init__).parameters
            if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
                checks.keys(cls.__name__, keywords, list(known)[1:])
        env = super().__new__(cls)
        env._has_sigma_alone = "sigma" in keywords and keywords.get("noise") is None
        return env

    def __init__(self, schedule: Schedule, delay: DelayModel | None, render_mode: str | None) -> None:
        if render_mode is not None:
            checks.choice("render_mode", render_mode, self.metadata["render_modes"])
        if self._has_sigma_alone and schedule.problem.noise == "bernoulli":
            raise InputError(
                'sigma would have no effect, since the noise here is Bernoulli by default; add noise="gaussian", or '
                "leave sigma out"
            )
        self.render_mode = render_mode
        self.metadata = dict(self.metadata)  # Gymnasium's vector envs write to it
        self._n_actions = schedule.tasks[0].n_actions
        self.action_space = Discrete(self._n_actions)
        self.reconfigure(schedule, delay)

    def reconfigure(self, schedule: Schedule, delay: DelayModel | None) -> None:
        """Replace the `schedule` and the `delay` model, as wrappers do. The env needs a reset afterwards."""
        super().reconfigure(schedule, delay)
        self._generator: np.random.Generator | None = None  # the `np_random` that the random streams follow
        self._pinned: int | None = None

    def _seeds_at_reset(self, seed: int | None) -> Words | None:
        """Do what every reset does. Return the seed of new random streams, or None if the present ones go on."""
        super().reset(seed=seed)
        let_arrivals_convert()
        self.look_outwards()
        if self.np_random is self._generator:
            return None
        self._generator = self.np_random
        return seed_words(int(self.np_random.integers(2**63)) if seed is None else seed)

    @property
    @abstractmethod
    def task_index(self) -> int:
        """The index of the task of the next step."""

    @property
    def task(self) -> Task:
        """The task of the next step."""
        return self.tasks[self.task_index]

    @property
    def held_phase(self) -> int | None:
        """The index of the task that `set_phase` holds, or None."""
        return self._pinned

    def _present_problem(self) -> Problem:
        """Return the truth of the next step."""
        return self.schedule.problem_of(self.task_index)

    def _index(self, task: int | str | None) -> int:
        return self.task_index if task is None else phase_index(task, len(self.schedule.tasks))

    def scorer(self, task: int | str | None = None) -> Scorer:
        """Return the object that computes regret under a task, with the true means that hold when the task starts.

        Args:
            task: An index, `"online"` or `"deploy"`. By default the task and the means are those of the next step.
        """
        index = self._index(task)
        problem = self._present_problem() if task is None else self.schedule.problem_of(index)
        return scorer_of(problem, self.schedule.tasks[index])

    def optimal_policy(self, task: int | str | None = None) -> Floats:
        """Return the probabilities `[context][action]` of the best policy in a task's class, uniform over ties.

        Args:
            task: An index, `"online"` or `"deploy"`; by default the task in force.
        """
        scorer = self.scorer(task)
        return scorer.optimal[scorer.groups]

    def regret(self, policy: Policy, task: int | str | None = None) -> float:
        """Return one round's exact regret of a policy, against the best policy in a task's class.

        Args:
            policy: An action, a row of probabilities, an array `[context][action]`, a function of the observation, an
                agent, or a Stable-Baselines3 model.
            task: An index, `"online"` or `"deploy"`; by default the task in force.
        """
        return self.scorer(task).regret_of(policy, self._index(task))

    def cumulative_regret(self, policy: Policy, rounds: int | None = None) -> float:
        """Return a policy's exact regret over the online phase (Xu, Zhang and Murphy, 2024, Definition 1).

        Args:
            policy: A policy in any form that `regret` takes, or an array `[round][context][action]` with a policy for
                each round.
            rounds: How many rounds to add up; by default the whole online phase, or all the rounds of that array.
        """
        schedule = self.schedule
        each_round = checks.entries("policy", policy) if _is_one_for_each_round(policy, self.task) else None
        if rounds is None:
            rounds = schedule.online_rounds if each_round is None else len(each_round)
        total = 0.0
        for first, stop in schedule.online_stretches(checks.integer("rounds", rounds)):
            index = schedule.index_at(first)
            scorer = scorer_of(schedule.problem_at(first), schedule.tasks[index])
            if each_round is None:
                total += (stop - first) * scorer.regret_of(policy, index)
            else:
                total += sum(scorer.regret_of(table, index) for table in each_round[first:stop])  # type: ignore[arg-type, misc]
        return total

    def simple_regret(self, policy: Policy) -> float:
        """Return one round's exact regret of a policy under the last task (Xu, Zhang and Murphy, 2024, Definition 2).

        Args:
            policy: A policy in any form that `regret` takes.
        """
        return self.regret(policy, "deploy")


def unwrap(env: Env | VectorEnv) -> ScoredEnv:
    """Return the seqtask env under any wrappers, typed so that an editor can complete its scoring methods.

    Args:
        env: A seqtask env with any wrappers, or its native vector env.

    Example:
        >>> import gymnasium as gym
        >>> unwrap(gym.make("TwoTaskBandit-v0", change="reward")).cumulative_regret(1)  # of always playing action 1
        50.0
    """
    bottom = getattr(env, "unwrapped", None)
    inner = getattr(bottom, "single", bottom)
    if not isinstance(inner, ScoredEnv):
        raise InputError(f"env must be a seqtask env, or its native vector env, not {checks.brief(env)}")
    return inner


def _is_one_for_each_round(policy: Policy, task: Task) -> bool:
    """Return whether `policy` is an array of each round's policy, and not one of each stage's in an MDP."""
    if checks.rank(policy) != 3 or task.mdp is None:
        return checks.rank(policy) >= 3
    return len(checks.entries("policy", checks.entries("policy", policy)[0])) == task.n_contexts
