"""IMED in growing blocks. It averages over arrivals, so it needs no delay model and survives plain loss.

After each block it plays the action with the least N · KL(mean, best mean) + ln N, where N counts the
arrivals during that action's blocks. Ties go to the action with the fewest blocks.
"""

import math
from typing import NamedTuple

from agents.blocks import Blocks, begin_block, block_mean, start_blocks
from agents.driver import BlindAgent, need_arrivals
from agents.family import Family, family_of, imed_index
from agents.kernels import Turn, play_choice, policy, update
from seqtask_envs.arrays import Floats
from seqtask_envs.compiled import kernel
from seqtask_envs.task import Task


class BlockIMEDState(NamedTuple):
    blocks: Blocks
    family: Family


@policy.register
def _policy(state: BlockIMEDState, turn: Turn, group: int, out: Floats) -> None:
    play_choice(state.blocks.choices, out)


@kernel
def _choose(state: BlockIMEDState, turn: Turn, lane: int) -> int:
    blocks, best = state.blocks, -math.inf
    for action in range(blocks.counts.shape[0]):
        if blocks.counts[action, lane] > 0:
            best = max(best, block_mean(blocks, lane, action))
    chosen, least = -1, math.inf
    for action in range(blocks.counts.shape[0]):
        count, index = blocks.counts[action, lane], -math.inf
        if count > 0:
            index = imed_index(state.family, count, block_mean(blocks, lane, action), best)
        fewer = chosen < 0 or (index == least and blocks.played[action, lane] < blocks.played[chosen, lane])
        if turn.allowed[0, action] and (index < least or fewer):
            chosen, least = action, index
    return chosen


@update.register
def _update(state: BlockIMEDState, turn: Turn) -> None:
    blocks = state.blocks
    for arrival in range(turn.arrived[0]):
        lane = turn.arrival_lanes[arrival]
        blocks.counts[turn.actions[lane], lane] += 1
    for lane in range(turn.actions.size):
        blocks.totals[turn.actions[lane], lane] += turn.rewards[lane]
        blocks.left[lane] -= 1
        if blocks.left[lane] == 0:
            begin_block(blocks, lane, _choose(state, turn, lane))


class BlockIMED(BlindAgent):
    """IMED that plays an action's k-th block for k² rounds."""

    def _start(self, task: Task, lanes: int) -> BlockIMEDState:
        need_arrivals("BlockIMED", task)
        return BlockIMEDState(start_blocks(task, lanes), family_of(task))
