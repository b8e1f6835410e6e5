"""Exploration in blocks, so that late anonymous rewards can still be credited to an action."""

from typing import Any, NamedTuple

import numpy as np

from agents.around import Around
from agents.interface import Agent
from agents.kernels import Turn, count_allowed, fill, nth_allowed, policy, update
from seqtask_envs import checks
from seqtask_envs.arrays import Floats, Ints
from seqtask_envs.task import Source, Task


class BlocksState(NamedTuple):
    base: Any
    length: int
    rounds: Ints  # [1]


@policy.register
def _policy(state: BlocksState, turn: Turn, group: int, out: Floats) -> None:
    if state.rounds[0] >= state.length * count_allowed(turn, group):
        policy(state.base, turn, group, out)
        return
    chosen = nth_allowed(turn, group, state.rounds[0] // state.length)
    for action in range(out.shape[0]):
        fill(out[action], 1.0 if action == chosen else 0.0)


@update.register
def _update(state: BlocksState, turn: Turn) -> None:
    state.rounds[0] += 1
    update(state.base, turn)


class BlockExploration(Around):
    """Plays each action for `length` rounds in a row, and then follows `base`. Pair it with `BlockLearner`.

    Args:
        env: See `MixedExploration`.
    """

    def __init__(
        self, base: Agent, length: int, seed: int | None = None, *, env: Source | None = None
    ) -> None:
        self._length = checks.integer("length", length, 0, 10**11)
        super().__init__(base, seed, env)

    def _serves(self, earlier: Task, task: Task) -> bool:
        return True

    def _start(self, task: Task, lanes: int) -> BlocksState:
        return BlocksState(None, self._length, np.zeros(1, np.int64))
