"""Playing an action's k-th block for k² rounds, so that ever less of what arrives belongs to another."""

from typing import NamedTuple

import numpy as np

from seqtask_envs.arrays import Floats, Ints
from seqtask_envs.compiled import kernel
from seqtask_envs.task import Task


class Blocks(NamedTuple):
    choices: Ints  # [lane]
    left: Ints  # [lane]: rounds to go in this block
    played: Ints  # [action][lane]: blocks so far
    counts: Floats  # [action][lane]
    totals: Floats


def start_blocks(task: Task, lanes: int) -> Blocks:
    first, shape = task.allowed[0].argmax(), (task.n_actions, lanes)
    played = np.zeros(shape, np.int64)
    played[first] = 1
    return Blocks(np.full(lanes, first), np.ones(lanes, np.int64), played, np.zeros(shape), np.zeros(shape))


@kernel
def begin_block(blocks: Blocks, lane: int, action: int) -> None:
    blocks.played[action, lane] += 1
    blocks.choices[lane], blocks.left[lane] = action, blocks.played[action, lane] ** 2


@kernel
def block_mean(blocks: Blocks, lane: int, action: int) -> float:
    return float(blocks.totals[action, lane] / blocks.counts[action, lane])
