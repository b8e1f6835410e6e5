"""Agents that do not learn."""

import copy
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from agents.core import Query, State, Step, Traits
from agents.core.bridge import PythonState
from agents.core.compiled_agent import CompiledAgent
from agents.core.interface import OBSERVED_FIRST, checked_info, choose_by_arguments
from seqtask_envs.engine.streams import seed_words
from seqtask_envs.model.schedule import phase_index
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source, has_indexed_actions, tasks_of
from seqtask_envs.scoring.policies import Policy, is_rule, policy_table, probabilities_at
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, uniform_over
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Info, Observation, Space

_SAMPLES = 0x5A3F  # salts the seed, so that the actions share no stream with an env of the same seed


class TableState(NamedTuple):
    """A fixed policy, as a table of probabilities."""

    table: Floats  # [group][action]

    def choose(self, query: Query, out: Floats) -> None:
        """Copy each lane's row of the table to `out`."""
        for action in range(out.shape[0]):
            for lane in range(out.shape[1]):
                out[action, lane] = self.table[np.uint64(query.observations[lane]), action]

    def learn(self, step: Step) -> None:
        """Ignore `step`, since the policy is fixed."""
        pass


class Uniform(CompiledAgent):
    """Plays each allowed action with the same probability, and learns nothing.

    It takes any action space that has a uniform distribution, such as a bounded `Box` or a `MultiDiscrete`.

    Args:
        env: An env, of which only the tasks are read, or a `Task`.
        seed: Seeds the actions. With None, every agent gets an independent stream.
    """

    traits = Traits(reads="nothing")

    def __init__(self, env: Source, seed: int | None = None) -> None:
        super().__init__(env, seed)

    def start(self, task: Task, replicates: int) -> TableState:
        """Return the uniform policy of `task`, which all the `replicates` share."""
        return TableState(uniform_over(task.allowed))


class UniformSampler:
    """What `Uniform` is where the actions are not indices: it samples the action space. Its arguments are the same."""

    def __init__(self, env: Source, seed: int | None = None) -> None:
        self.known_tasks, index = tasks_of(env, any_actions=True)
        self.task = self.known_tasks[index]
        self.seed = seed
        if not _is_bounded(self.task.action_space):
            raise InputError(
                f"the action space {self.task.action_space} is unbounded, so it has no uniform distribution"
            )
        self._space = copy.deepcopy(self.task.action_space)
        self._space.seed(
            int(np.random.SeedSequence([_SAMPLES, int(seed_words(seed)[0])]).generate_state(1)[0])
        )
        self._has_acted = False

    def act(self, observation: Observation) -> Action:
        """Return a uniformly random action, whatever the `observation`."""
        self._has_acted = True
        return self._space.sample()

    def observe(
        self,
        observation: Observation,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        info: Info | None = None,
    ) -> None:
        """Check the five values that `env.step` returned, and learn nothing."""
        if not self._has_acted:
            raise InputError(OBSERVED_FIRST)
        checks.reward("reward", reward)
        checked_info(info)

    def set_task(self, phase: int | str) -> None:
        """Put the task `phase` in force, which changes no action: an index, `"online"` or `"deploy"`."""
        self.task = self.known_tasks[phase_index(phase, len(self.known_tasks))]

    def greedy_agent(self, seed: int) -> "UniformSampler":
        """Return an agent for evaluation, which draws from `seed`. All actions tie, so it is uniform too."""
        return UniformSampler(self.task, seed)


def _is_bounded(space: Space) -> bool:
    if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        return all(map(_is_bounded, space.values() if isinstance(space, gym.spaces.Dict) else space))
    if isinstance(space, gym.spaces.Box):
        return space.is_bounded()
    return not isinstance(space, gym.spaces.Sequence | gym.spaces.Graph)


def _on_other_actions(env: Source, seed: int | None) -> UniformSampler | None:
    """Return what `Uniform` is with these arguments, if the actions are not indices."""
    return None if has_indexed_actions(env) else UniformSampler(env, seed)


choose_by_arguments(Uniform, _on_other_actions)


class RuleState(PythonState):
    """A fixed `policy` that is a function of the features of `task`."""

    def __init__(self, policy: Policy, task: Task) -> None:
        self._policy = policy
        self._task = task

    def choose(self, query: Query, out: Floats) -> None:
        """Write the function's probabilities at each lane's features to `out`."""
        out[...] = probabilities_at(self._policy, self._task, None, query.features.T).T

    def learn(self, step: Step) -> None:
        """Ignore `step`, since the policy is fixed."""
        pass


class FixedPolicy(CompiledAgent):
    """Follows a given policy, and learns nothing.

    Args:
        env: An env, of which only the tasks are read, or a `Task`.
        policy: An action, a probability for each action, a table `[context][action]`, or a function of the
            observation. A table is copied.
        seed: Seeds the actions. With None, every agent gets an independent stream.
    """

    traits = Traits(reads="nothing")

    def __init__(self, env: Source, policy: Policy, seed: int | None = None) -> None:
        is_table = checks.rank(policy) > 0
        self._policy = copy.deepcopy(policy) if is_table else policy
        if is_rule(policy) and tasks_of(env)[0][0].n_features:
            self.traits = Traits()
        super().__init__(env, seed)

    def start(self, task: Task, replicates: int) -> State:
        """Return the policy, checked against `task`, which all the `replicates` share."""
        if self.traits.reads == "features":
            return RuleState(self._policy, task)
        table = policy_table(self._policy, task)
        if table[~task.allowed].any():
            raise InputError("policy plays an action that the task forbids")
        return TableState(table)
