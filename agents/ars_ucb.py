"""ARS-UCB, after Wang, Wang and Huang (2021). The formulas here were not checked against their paper.

    index(a) = min(mean(a) + √(4 ln t / N(a)), 1),    ties to the smaller N

Each action is played once. Then an action's k-th block lasts k² rounds and is credited all that arrives.
Rewards are rescaled from the task's range to [0, 1]; Gaussian rewards get no cap.
"""

import math
from typing import NamedTuple

import numpy as np

from agents.blocks import Blocks, begin_block, block_mean, start_blocks
from agents.driver import BlindAgent
from agents.family import Family, family_of
from agents.kernels import Turn, play_choice, policy, update
from seqtask_envs.arrays import Floats
from seqtask_envs.compiled import kernel
from seqtask_envs.task import Task


class ARSState(NamedTuple):
    blocks: Blocks
    family: Family
    rounds: Floats  # [1]


@policy.register
def _policy(state: ARSState, turn: Turn, group: int, out: Floats) -> None:
    play_choice(state.blocks.choices, out)


@kernel
def _choose(state: ARSState, turn: Turn, lane: int) -> int:
    blocks, family, chosen, best = state.blocks, state.family, -1, -math.inf
    for action in range(blocks.counts.shape[0]):
        count, index = blocks.counts[action, lane], math.inf
        if count > 0:
            index = (block_mean(blocks, lane, action) - family.low) / family.span
            index += math.sqrt(4 * math.log(state.rounds[0] + 1) / count)
            index = index if family.sigma > 0 else min(index, 1.0)
        fewer = chosen < 0 or (index == best and count < blocks.counts[chosen, lane])
        if turn.allowed[0, action] and (index > best or fewer):
            chosen, best = action, index
    return chosen


@update.register
def _update(state: ARSState, turn: Turn) -> None:
    blocks = state.blocks
    state.rounds[0] += 1
    for lane in range(turn.actions.size):
        blocks.counts[turn.actions[lane], lane] += 1
        blocks.totals[turn.actions[lane], lane] += turn.rewards[lane]
        blocks.left[lane] -= 1
        if blocks.left[lane] == 0:
            begin_block(blocks, lane, _choose(state, turn, lane))


class ARSUCB(BlindAgent):
    """UCB with an adaptive round size. It needs only the sum of each round's arrivals."""

    def _start(self, task: Task, lanes: int) -> ARSState:
        return ARSState(start_blocks(task, lanes), family_of(task), np.zeros(1))
