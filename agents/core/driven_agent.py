"""What compiled and batch agents share: drivers sample their actions and feed them their steps."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from agents.core.contract import State, Traits
from agents.core.interface import checked_info, policy_of, probabilities_of
from agents.core.settings import keeping_settings
from agents.core.stepper import PythonBase, Stepper
from agents.core.task_states import TaskStates, block_in_progress, replicated
from seqtask_envs.model.log import Log
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source, tasks_of
from seqtask_envs.runtime.streams import STRIDE, mix, uniforms
from seqtask_envs.support.arrays import Floats, Words
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Discrete, Info, Observation


class DrivenAgent(ABC):
    """
    Args:
        env: An env, of which only the tasks are read, or a `Task`.
        seed: Seeds the actions. With None, every agent gets an independent stream.
    """

    traits = Traits()

    def __init_subclass__(cls, **keywords: object) -> None:
        super().__init_subclass__(**keywords)
        if "__init__" in vars(cls):
            cls.__init__ = keeping_settings(cls.__init__)  # type: ignore[method-assign]

    def __init__(self, env: Source, seed: int | None = None) -> None:
        tasks, index = tasks_of(env)
        self._drive(TaskStates(self, tasks, index, seed))

    def __getattr__(self, name: str) -> NoReturn:
        kind = type(self).__name__
        if name in ("task", "_stepper", "_task_states"):
            raise AttributeError(
                f"{kind}.__init__ must call super().__init__(env, seed) before it uses the agent"
            )
        raise AttributeError(f"{kind!r} object has no attribute {name!r}", name=name, obj=self)

    @property
    def task(self) -> Task:
        """The task in force. A subclass may assign to it, as `start` is apt to."""
        return self._task

    @task.setter
    def task(self, task: Task) -> None:
        self._task = task

    def _drive(self, states: TaskStates, python_base: PythonBase | None = None) -> None:
        if "origins" in states.tasks[0].altered:
            raise InputError(
                "a wrapper changes the actions or observations outside an attributed delay, whose origins then name "
                "others than the agent's; put DelayedReward outside that wrapper"
            )
        self._task_states = states
        self._stepper = Stepper(states, python_base)
        states.begin(block_in_progress())

    def _new_state(self, task: Task, replicates: int) -> State:
        self.task = task
        self._numbers = self._task_states.streams, 0  # where `uniforms` draws from, and how many it has given
        return self._start_state(task, replicates)

    @abstractmethod
    def _start_state(self, task: Task, replicates: int) -> State: ...

    def _enter_state(self, state: State, task: Task) -> None:
        self.task = task

    def uniforms(self, *shape: int) -> Floats:
        """Numbers in [0, 1), `[replicate][*shape]`, from each replicate's own stream.

        Each call gives new numbers. The calls in `choose` give the same ones however often it is asked in a round,
        and those in `learn` give them again. An agent that calls it in `choose` needs `Traits(exact=False)`.
        """
        streams, used = self._numbers
        count = math.prod(shape)
        self._numbers = streams, used + count
        self._task_states.has_drawn = True
        labels = np.arange(used + 1, used + count + 1, dtype=np.uint64)
        return uniforms(mix(mix(streams)[:, None] + labels * STRIDE)).reshape(streams.size, *shape)

    def check_reward(self, reward: float) -> None:  # noqa: B027
        """Raise an error for a reward that the algorithm cannot use. `observe` asks before it changes anything."""

    def act(self, observation: Observation) -> int:
        return self._stepper.act(observation)

    def observe(
        self,
        observation: Observation,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        info: Info | None = None,
    ) -> None:
        """Learn from the step of the last action. Bad input leaves the agent as it was."""
        self._stepper.observe(observation, reward, terminated, truncated, checked_info(info))

    def teach(
        self, observation: Observation, action: int, reward: float, probabilities: ArrayLike | None = None
    ) -> None:
        """Learn from any decision under the task in force, whoever made it and whenever.

        Args:
            observation: The one at which the action was taken.
            probabilities: The law that it was drawn from, which an algorithm with importance weights needs.
        """
        self._stepper.teach(observation, action, reward, probabilities)

    def warm_start(self, log: Log) -> None:
        """Learn from the rows of a log, scored under the task in force. Bad input leaves the agent as it was."""
        self._stepper.warm_start(log)

    def probabilities(self, observation: Observation) -> Floats | None:
        """The exact law of the next action, or None if the algorithm has none."""
        return self._stepper.probabilities(observation)

    def policy(self) -> Floats | None:
        """`probabilities` for every context, as `[context][action]`; None if they depend on features."""
        states = self._task_states
        task = states.tasks[states.index]
        if task.n_features and any(each.algorithm.traits.reads == "features" for each in states.chain()):
            return None
        first = int(task.observation_space.start) if isinstance(task.observation_space, Discrete) else 0
        rows = [probabilities_of(self, first + group) for group in range(task.n_groups)]
        return None if rows[0] is None else np.array(rows)[task.groups]

    def policy_for(self, index: int) -> Floats | None:
        """The policy with which the agent left one of the env's tasks; its present one if it was never there."""
        return policy_of(self._as_left(index))

    def probabilities_for(self, index: int | None, observations: Floats) -> Floats | None:
        """`policy_for` where observations are features: `[row][action]` from `[row][column]`."""
        agent = self._as_left(index)
        rows = [probabilities_of(agent, row) for row in observations]
        return None if rows[0] is None else np.array(rows)

    def _as_left(self, index: int | None) -> Self:
        states = self._task_states
        if states.tasks[states.index].altered & {"actions", "observations"}:
            raise InputError(
                f"{states.name} was built for a wrapper that changes actions or observations, so its policy is not "
                "in the env's own terms and cannot be scored"
            )
        if index is None or index == states.index or not states.has_entered(index):
            return self
        twin = copy.deepcopy(self)
        twin._task_states.enter(index)
        return twin

    def set_task(self, phase: int | str) -> None:
        """Act under another of the env's tasks. `observe` does this itself when `info` announces one."""
        self._stepper.set_task(phase)


def states_of(agent: object) -> TaskStates | None:
    """An agent's states, if they are all there is to it. A subclass's own `act` or `observe` would be left out."""
    if not isinstance(agent, DrivenAgent):
        return None
    kind = type(agent)
    if not hasattr(agent, "_task_states"):
        raise InputError(f"{kind.__name__}.__init__ must end with super().__init__(env, seed)")
    if kind.act is not DrivenAgent.act or kind.observe is not DrivenAgent.observe:
        return None
    return agent._task_states


def block_states(agent: object) -> TaskStates | None:
    """The states through which a simulator can run many replicates at once; None if the agent must be stepped.

    What an agent has learnt already is in one lane, so such an agent is stepped too.
    """
    states = states_of(agent)
    if states is None or not isinstance(agent, DrivenAgent) or agent._stepper.python_base is not None:
        return None
    return None if any(each.has_learnt for each in states.chain()) else states


def states_for(build: Callable[[], object], seeds: Words) -> TaskStates:
    """Those of a new agent with a replicate for each seed. `block_states` must have accepted one like it."""
    with replicated(seeds):
        states = block_states(build())
    assert states is not None
    if states.block is not seeds:  # `build` gave an agent that it had made earlier
        states = copy.deepcopy(states)
        states.begin(seeds)
    return states


def has_exact_probabilities(agent: object) -> bool:
    """As far as can be told before it acts."""
    if isinstance(agent, DrivenAgent):
        return agent._task_states.exact
    return hasattr(agent, "probabilities")


def tasks_known_to(agent: object) -> tuple[Task, ...]:
    return agent._task_states.tasks if isinstance(agent, DrivenAgent) else ()


def seed_of(agent: object) -> int | None:
    """The seed that an agent of ours was given, which one around it may take up."""
    if isinstance(agent, DrivenAgent):
        return agent._task_states.seed
    return getattr(agent, "seed", None) if getattr(agent, "follows_probabilities", False) else None
