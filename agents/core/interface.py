"""The interface that every agent meets."""

from collections.abc import Callable, Mapping
from types import MethodType
from typing import Protocol, cast, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.model.log import Log
from seqtask_envs.model.task import Task, TaskSpec
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Info, Observation

OBSERVED_FIRST = "observe() was called before act(); call it once after each action"


def checked_info(info: object) -> Info:
    """The `info` that `observe` was given, as a dict; an empty one for None."""
    if type(info) is dict:
        return info
    if info is not None and not isinstance(info, Mapping):
        raise InputError(f"info must be the dict that env.step returned, or None, not {checks.brief(info)}")
    return dict(info or {})


_Method = Callable[..., ArrayLike | None]


@runtime_checkable
class Agent(Protocol):
    """Anything with `act` and `observe`. These methods are also used, if they exist:

    - `probabilities(observation)`: the law of the next action, or None if there is no exact one.
    - `policy()`: that law for every context; and `policy_for(index)`, the policy for one of the env's tasks.
    - `begin_task(task)`: called with each new `Task`, before the first action under it.
    """

    def act(self, observation: Observation) -> int:
        """Choose an action."""

    def observe(
        self, observation: Observation, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> None:
        """Learn from what `env.step` returned."""


@runtime_checkable
class Learner(Agent, Protocol):
    """An agent that takes its policy from a log. `OfflineLearner` is the short way to write one."""

    def fit(self, log: Log, task: Task | TaskSpec) -> object:
        """Learn the policy for `task`, and act on it from now on."""


def method_of(agent: object, name: str) -> _Method | None:
    """It is found even if the agent keeps an array of its own under that name."""
    if callable(method := getattr(agent, name, None)):
        return cast(_Method, method)
    method = getattr(type(agent), name, None)
    return MethodType(method, agent) if callable(method) else None


def probabilities_of(agent: object, observation: Observation) -> Floats | None:
    method = method_of(agent, "probabilities")
    probabilities = method(observation) if method else None
    return None if probabilities is None else np.asarray(probabilities, dtype=np.float64)


def policy_of(agent: object, index: int | None = None) -> Floats | None:
    """The agent's table, for the task `index` if it has one for each."""
    if index is not None and (method := method_of(agent, "policy_for")):
        table = method(index)
    else:
        method = method_of(agent, "policy")
        table = method() if method else None
    return None if table is None else np.asarray(table, dtype=np.float64)
