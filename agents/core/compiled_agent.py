"""The base classes of compiled agents: every bundled online agent, and a user's own that is to run as fast."""

import copy
import inspect
from abc import abstractmethod

from agents.core.bridge import PythonState
from agents.core.contract import State, Traits
from agents.core.driven_agent import DrivenAgent, plain_base_of, states_of
from agents.core.interface import Agent, require_agent, seed_of, source_of_tasks
from agents.core.plain_base import PlainBase
from agents.core.task_states import TaskStates, block_in_progress
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError

MAX_NESTING = 8  # the compiler recurses through every level

_METHODS = {"choose": ("self", "query", "out"), "learn": ("self", "step")}


class CompiledAgent(DrivenAgent):
    """The base of agents whose algorithm is a `State`: a `NamedTuple` whose `choose` and `learn` Numba compiles.

    A subclass defines `start`. It may also set `traits`, and define `enter` and `check_reward`.

    Args:
        env: An env, of which only the tasks are read, or a `Task`.
        seed: Seeds the actions. With None, every agent gets an independent stream.
    """

    @abstractmethod
    def start(self, task: Task, replicates: int) -> State:
        """Return the algorithm's state for `task` before any data, with one lane for each of the `replicates`."""

    def enter(self, state: State, task: Task) -> None:
        """Adjust `state` whenever `task` comes into force. The state may have been started for an earlier task."""

    def _start_state(self, task: Task, replicates: int) -> State:
        state = type(self).start(self, task, replicates)  # a subclass may keep a number under that name
        if isinstance(state, PythonState):
            return state
        name = type(self).__name__
        if not (isinstance(state, tuple) and hasattr(state, "_fields")):
            raise InputError(
                f"{name}.start must return a NamedTuple with choose and learn, not {checks.brief(state)}"
            )
        for title, parameters in _METHODS.items():
            method = getattr(type(state), title, None)
            function = getattr(method, "py_func", method)
            if not inspect.isfunction(function) or function.__code__.co_argcount != len(parameters):
                raise InputError(
                    f"{name}: {type(state).__name__} needs the method {title}({', '.join(parameters)})"
                )
        return state

    def _enter_state(self, state: State, task: Task) -> None:
        self.enter(state, task)


class AgentWrapper(CompiledAgent):
    """The base of agents that go around another, as `MixedExploration` does.

    Its state has a field `base`, in which seqtask keeps the base's state for the task in force.

    Args:
        base: Any agent.
        seed: Seeds the actions. By default it is the base's seed.
        env: An env or a `Task`. It is needed only if `base` is a plain Python agent without a `task` or `env`
            attribute.
    """

    traits = Traits(restarts_on=(), reads="nothing")
    _carries_rows = False  # whether each task is to start from the rows of the earlier ones

    def __init__(self, base: Agent, seed: int | None, env: Source | None) -> None:
        require_agent(base)
        block = block_in_progress()
        if block is not None and (made := states_of(base)) and made.block is not block:
            base = copy.deepcopy(base)  # it was made earlier, so other blocks have it too
        self.base = base
        if isinstance(base, DrivenAgent) and (inner := states_of(base)):
            self._wrapped = base
            plain_base = plain_base_of(base)
        else:
            plain_base = PlainBase(base, source_of_tasks(base, env))
            inner = plain_base.states
        if len(list(inner.chain())) > MAX_NESTING:
            raise InputError(f"base: at most {MAX_NESTING} agents may go around another, one inside the next")
        self._take_base(inner, plain_base)
        seed = seed_of(base) if seed is None else seed
        self._set_up(inner.tasks, inner.index, seed, inner, plain_base, self._carries_rows)

    def _take_base(self, states: TaskStates, plain_base: PlainBase | None) -> None:
        """Check or prepare the base, given its `states` and the plain Python agent at its heart, if there is one."""

    @property
    def base_state(self) -> State:
        """The base's state under the task in force, for `start` to put in the field `base`."""
        assert self._task_states.base is not None
        return self._task_states.base.state
