"""Starting each task from the earlier tasks' rows, scored again under the new reward and policy class."""

from typing import NamedTuple

from agents.core import Query, State, Step
from agents.core.compiled_agent import AgentWrapper
from agents.core.driven_agent import DrivenAgent, nested_agents
from agents.core.interface import Agent
from agents.core.plain_base import PlainBase
from agents.core.replay import require_teachable
from agents.core.task_states import TaskStates
from agents.exploring.batched import NOT_WITH_WARM_START, Batched
from seqtask_envs.model.task import Task
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError

_PLAIN = (
    "base must be a compiled or batch agent, as the bundled bandit agents are. Any other has to keep its own past "
    "steps, and learn from them again in begin_task"
)


class PassingState(NamedTuple):
    """A state that passes `choose` and `learn` on to the wrapped agent's state, and adds nothing."""

    base: State

    def choose(self, query: Query, out: Floats) -> None:
        """Write the base's answer at `query` to `out`."""
        self.base.choose(query, out)

    def learn(self, step: Step) -> None:
        """Pass `step` on to the base."""
        self.base.learn(step)


class WarmStart(AgentWrapper):
    """Keeps every round, and at each change of task teaches `base` the rounds that it has not seen under that task.

    Each round is scored again from its outcomes, so it cannot run under a delay.

    Args:
        base: A compiled or batch agent that can `warm_start`, alone or inside one that explores.
        seed: Seeds the actions. By default it is the base's seed.
    """

    _carries_rows = True

    def __init__(self, base: Agent, seed: int | None = None) -> None:
        if not isinstance(base, DrivenAgent):
            raise InputError(_PLAIN)
        super().__init__(base, seed, None)

    def _take_base(self, states: TaskStates, plain_base: PlainBase | None) -> None:
        if plain_base is not None:
            raise InputError(_PLAIN)
        require_teachable(states)
        if any(isinstance(each, Batched) for each in nested_agents(self.base)):
            raise InputError(NOT_WITH_WARM_START)
        if any(task.feedback != "immediate" for task in states.tasks):
            raise InputError("WarmStart pairs each outcome with its round, so it cannot run under a delay")
        if states.tasks[0].altered.actions_or_observations:
            raise InputError(
                "WarmStart keeps rounds in the env's own terms, and a wrapper changes those; take it off"
            )

    def start(self, task: Task, replicates: int) -> PassingState:
        """Return the base's state for `task`, with one lane for each of the `replicates`."""
        return PassingState(self.base_state)
