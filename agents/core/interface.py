"""The interface that every agent meets, and the functions that use its optional parts on any agent."""

import functools
import inspect
from collections.abc import Callable, Mapping
from types import MethodType
from typing import Protocol, cast, runtime_checkable

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from agents.core.task_states import TaskStates
from seqtask_envs.model.log import Log
from seqtask_envs.model.task import Task, TaskSpec
from seqtask_envs.model.wrapped_tasks import Source
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Info, Observation

OBSERVED_FIRST = "observe() was called before act(); call it once after each action"

Maker = Callable[..., object]  # a class or function that builds an agent or a learner from a task
_Method = Callable[..., ArrayLike | None]


def checked_info(info: object) -> Info:
    """Return the `info` that `observe` was given as a dict, which is empty for None. Anything else raises."""
    if type(info) is dict:
        return info
    if info is not None and not isinstance(info, Mapping):
        raise InputError(f"info must be the dict that env.step returned, or None, not {checks.brief(info)}")
    return dict(info or {})


@runtime_checkable
class Agent(Protocol):
    """An online agent: any object with `act` and `observe`. It need not inherit from this protocol.

    These methods are also used, if they exist:

    - `probabilities(observation)` returns the distribution of the next action, or None if there is no exact one.
    - `policy()` returns that distribution for every context, as `[context][action]`.
    - `begin_task(task)` is called with each new `Task`, before the first action under it.
    """

    def act(self, observation: Observation) -> int:
        """Return the index of the action to take at `observation`."""

    def observe(
        self, observation: Observation, reward: float, terminated: bool, truncated: bool, info: Info
    ) -> None:
        """Learn from the five values that `env.step` returned for the last action."""


@runtime_checkable
class Learner(Agent, Protocol):
    """An offline learner: an agent that fits its policy to a log. `OfflineLearner` is the short way to write one."""

    def fit(self, log: Log, task: Task | TaskSpec) -> object:
        """Learn a policy for `task` from `log`, and act on it from now on."""


def method_of(agent: object, name: str) -> _Method | None:
    """Return the agent's method `name`, or None if it has none.

    A subclass of `BatchAgent` may well keep an array in `self.policy` or `self.probabilities`, which hides the
    inherited method. The method is then taken from the class.
    """
    if callable(method := getattr(agent, name, None)):
        return cast(_Method, method)
    method = getattr(type(agent), name, None)
    return MethodType(method, agent) if callable(method) else None


def probabilities_of(agent: object, observation: Observation) -> Floats | None:
    """Return any agent's action probabilities at `observation`, or None if it does not state them."""
    method = method_of(agent, "probabilities")
    probabilities = method(observation) if method else None
    return None if probabilities is None else np.asarray(probabilities, dtype=np.float64)


def policy_of(agent: object, index: int | None = None) -> Floats | None:
    """Return any agent's policy `[context][action]`, for the task `index` if it keeps one for each, or else None."""
    if index is not None and (method := method_of(agent, "policy_for")):
        table = method(index)
    else:
        method = method_of(agent, "policy")
        table = method() if method else None
    return None if table is None else np.asarray(table, dtype=np.float64)


def seed_keyword(make: Maker, seed: int) -> dict[str, int]:
    """Return `{"seed": seed}` if the class or function `make` has that parameter, and otherwise no keywords."""
    return {"seed": seed} if "seed" in inspect.signature(make).parameters else {}


def _task_states(agent: object) -> TaskStates | None:
    """Return the states of a bundled, compiled or batch agent, and None for any other."""
    states = getattr(agent, "__dict__", {}).get("_task_states")
    return states if isinstance(states, TaskStates) else None


def has_exact_probabilities(agent: object) -> bool:
    """Return whether `agent` can state its action probabilities, as far as that can be told before it acts."""
    states = _task_states(agent)
    return hasattr(agent, "probabilities") if states is None else states.traits.exact


def tasks_known_to(agent: object) -> tuple[Task, ...]:
    """Return the tasks that an agent was built for, if it is bundled or is written to one of seqtask's contracts."""
    states = _task_states(agent)
    return getattr(agent, "known_tasks", ()) if states is None else states.tasks


def seed_of(agent: object) -> int | None:
    """Return the seed that one of seqtask's agents or learners was given, for an agent around it to take up."""
    if states := _task_states(agent):
        return states.seed
    is_ours = tasks_known_to(agent) or getattr(agent, "follows_probabilities", False)
    return getattr(agent, "seed", None) if is_ours else None


def require_agent(base: object) -> None:
    """Raise `InputError` unless `base`, which another agent is to go around, is an agent."""
    if not isinstance(base, Agent) or isinstance(base, type):
        raise InputError(f"base must be an agent with act and observe, not {checks.brief(base)}")


def source_of_tasks(base: Agent, env: Source | None) -> Source:
    """Return `env`, or if that is None, the tasks or the env that the agent `base` was built for."""
    require_agent(base)
    if env is not None:
        return env
    if tasks := tasks_known_to(base):
        return tasks[0].replace(following=tasks[1:])
    for name in ("task", "env"):
        if isinstance(found := getattr(base, name, None), Task | gym.Env):
            return found
    raise InputError(f"pass env=..., since {type(base).__name__} does not say what its task is")


def choose_by_arguments(kind: type, choose: Callable[..., Agent | None]) -> None:
    """Make the class `kind` stand for several implementations, as `pathlib.Path` does.

    Calling it first calls `choose` with all its arguments by name, and returns that agent unless it is None. This lets
    one public name go around bandit agents, episodic agents and any others, each in the form that runs fastest.
    """
    constructor = vars(kind)["__init__"]

    @functools.wraps(constructor)  # so that the class keeps its signature
    def create(cls: type, *arguments: object, **keywords: object) -> object:
        chosen = None
        if cls is kind and (arguments or keywords):  # a copy is created with no arguments
            bound = inspect.signature(kind).bind(*arguments, **keywords)
            bound.apply_defaults()
            chosen = choose(**bound.arguments)
        return object.__new__(cls) if chosen is None else chosen

    kind.__new__ = staticmethod(create)  # type: ignore[assignment, method-assign]


class TaskAnnouncer:
    """Tells an agent when its task changes: by `set_task` if it is one of seqtask's, and otherwise by `begin_task`.

    Args:
        agent: Any agent.
        tasks: The env's tasks.
        index: The index of the task that the agent was built from.
    """

    def __init__(self, agent: object, tasks: tuple[Task, ...], index: int = 0) -> None:
        self._agent = agent
        self._tasks = tasks
        self._index = index

    def announce(self, index: int) -> None:
        """Put the task `index` in force. Nothing happens if it is in force already, or is not one of the tasks."""
        agent = self._agent
        if len(self._tasks) == 1:  # nothing can change, and another library's "next_task" may be anything
            return
        if states := _task_states(agent):
            if index != states.index and index in range(len(states.tasks)):
                agent.set_task(index)  # type: ignore[attr-defined]
        elif known := tasks_known_to(agent):
            if index in range(len(known)):
                agent.set_task(index)  # type: ignore[attr-defined]
        elif index != self._index and index in range(len(self._tasks)):
            self._index = index
            if hasattr(agent, "begin_task"):
                agent.begin_task(self._tasks[index])
