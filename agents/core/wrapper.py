"""What the agents that add exploration around another agent share."""

import copy

import gymnasium as gym

from agents.core.compiled_agent import CompiledAgent
from agents.core.contract import State, Traits
from agents.core.driven_agent import DrivenAgent, seed_of, states_of, tasks_known_to
from agents.core.interface import Agent
from agents.core.python_adapter import PythonAgentAdapter
from agents.core.task_states import TaskStates, block_in_progress
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source
from seqtask_envs.runtime.streams import Purpose
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError

MAX_NESTING = 8  # the compiler recurses through every level


class AgentWrapper(CompiledAgent):
    """An agent whose state has a field `base`. The driver keeps there the base's state for the task in force.

    Args:
        base: Any agent.
        seed: By default the base's.
        env: Needed only if `base` is a plain Python agent without a `task` or `env` attribute.
    """

    traits = Traits(restarts_on=(), reads="nothing")

    def __init__(self, base: Agent, seed: int | None, env: Source | None) -> None:
        if not isinstance(base, Agent) or isinstance(base, type):
            raise InputError(f"base must be an agent with act and observe, not {checks.brief(base)}")
        block = block_in_progress()
        if block is not None and (made := states_of(base)) and made.block is not block:
            base = copy.deepcopy(base)  # it was made earlier, so other blocks have it too
        self.base = base
        if isinstance(base, DrivenAgent) and states_of(base):
            inner = base._task_states
            python_base = base._stepper.python_base
        else:
            python_base = PythonAgentAdapter(base, _source(base, env))
            inner = python_base._task_states
        if len(list(inner.chain())) > MAX_NESTING:
            raise InputError(f"base: at most {MAX_NESTING} agents may go around another, one inside the next")
        seed = seed_of(base) if seed is None else seed
        purpose = Purpose.ACTIONS if python_base is None else Purpose.MIXING
        self._drive(TaskStates(self, inner.tasks, inner.index, seed, inner, purpose), python_base)

    @property
    def base_state(self) -> State:
        assert self._task_states.base is not None
        return self._task_states.base.state


def _source(base: Agent, env: Source | None) -> Source:
    if env is not None:
        return env
    if tasks := tasks_known_to(base):
        return tasks[0].replace(following=tasks[1:])
    for name in ("task", "env"):
        if isinstance(found := getattr(base, name, None), Task | gym.Env):
            return found
    raise InputError(f"pass env=..., since {type(base).__name__} does not say what its task is")
