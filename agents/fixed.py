"""Agents that do not learn."""

from typing import Any, NamedTuple

from agents.driver import KernelAgent
from agents.kernels import Turn, fill, policy
from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_envs.regret import policy_table
from seqtask_envs.task import Source, Task


class TableState(NamedTuple):
    table: Floats  # [group][action]


@policy.register
def _policy(state: TableState, turn: Turn, group: int, out: Floats) -> None:
    for action in range(out.shape[0]):
        fill(out[action], state.table[group, action])


class Uniform(KernelAgent):
    """Uniform over the allowed actions."""

    def _state_for(self, task: Task) -> TableState:
        return self._start(task, 1)

    def _start(self, task: Task, lanes: int) -> TableState:
        return TableState(task.allowed / task.allowed.sum(axis=1, keepdims=True))


class FixedPolicy(Uniform):
    """A given policy: an action, probabilities, or a table `[context][action]`."""

    def __init__(self, env: Source, policy: Any, seed: int | None = None) -> None:
        self._policy = policy
        super().__init__(env, seed)

    def _start(self, task: Task, lanes: int) -> TableState:
        table = policy_table(self._policy, task)
        if table[~task.allowed].any():
            raise InputError("policy plays an action that the task forbids")
        return TableState(table)
