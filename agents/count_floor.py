"""A minimum count for each action: play the least-pulled action that is below its floor, if any is."""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.around import Around
from agents.interface import Agent
from agents.kernels import Turn, fill, policy, update
from seqtask_envs import checks
from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_envs.task import Source, Task


class FloorState(NamedTuple):
    base: Any
    floors: Floats  # [action]
    pulls: Floats  # [group][action][lane]; infinite once the floor is met


@policy.register
def _policy(state: FloorState, turn: Turn, group: int, out: Floats) -> None:
    policy(state.base, turn, group, out)
    least, ties, pulls = turn.scratch[0], turn.scratch[1], state.pulls[group]
    fill(least, math.inf)
    fill(ties, 0.0)
    for action in range(out.shape[0]):
        if turn.allowed[group, action]:
            for lane in range(least.size):
                least[lane] = min(least[lane], pulls[action, lane])
    for action in range(out.shape[0]):
        if turn.allowed[group, action]:
            for lane in range(least.size):
                ties[lane] += pulls[action, lane] == least[lane]
    for action in range(out.shape[0]):
        allowed = 1.0 if turn.allowed[group, action] else 0.0
        for lane in range(least.size):
            forced = allowed / ties[lane] if pulls[action, lane] == least[lane] else 0.0
            out[action, lane] = forced if least[lane] < math.inf else out[action, lane]


@update.register
def _update(state: FloorState, turn: Turn) -> None:
    for lane in range(turn.actions.size):
        cell = turn.groups[lane], turn.actions[lane], lane
        pulls = state.pulls[cell] + 1
        state.pulls[cell] = pulls if pulls < state.floors[cell[1]] else math.inf
    update(state.base, turn)


class CountFloor(Around):
    """Follows `base` once every action has been played `floor` times in the observed group.

    Args:
        base: Any agent.
        floor: One count, or one for each action. `seqtask_envs.theory.count_floor` suggests it.
        env: See `MixedExploration`.
    """

    def __init__(
        self, base: Agent, floor: Any, seed: int | None = None, *, env: Source | None = None
    ) -> None:
        self._floors = [
            checks.integer("floor", count) for count in (floor if checks.rank(floor) else [floor])
        ]
        super().__init__(base, seed, env)

    def _serves(self, earlier: Task, task: Task) -> bool:
        return np.array_equal(earlier.groups, task.groups)

    def _start(self, task: Task, lanes: int) -> FloorState:
        if len(self._floors) not in (1, task.n_actions):
            raise InputError(f"floor needs one count, or one for each of the {task.n_actions} actions")
        floors = np.zeros(task.n_actions) + self._floors
        pulls = np.zeros((task.n_groups, task.n_actions, lanes)) + np.where(floors > 0, 0, np.inf)[:, None]
        return FloorState(None, floors, pulls)
