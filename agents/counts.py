"""Pulls and reward totals for each group and action, which the index algorithms share."""

from typing import NamedTuple

import numpy as np

from agents.kernels import Turn
from seqtask_envs.arrays import Floats
from seqtask_envs.compiled import kernel
from seqtask_envs.task import Task


class Counts(NamedTuple):
    rounds: Floats  # [1]
    pulls: Floats  # [group][action][lane]
    totals: Floats


def start_counts(task: Task, lanes: int) -> Counts:
    shape = task.n_groups, task.n_actions, lanes
    return Counts(np.zeros(1), np.zeros(shape), np.zeros(shape))


@kernel
def count(counts: Counts, turn: Turn) -> None:
    """Credit the step's reward to the action just played; or, if rewards are attributed, to their origins."""
    counts.rounds[0] += 1
    if turn.origins.size:
        for arrival in range(turn.arrived[0]):
            cell = turn.origins[arrival, 0], turn.origins[arrival, 1], turn.arrival_lanes[arrival]
            counts.pulls[cell] += 1
            counts.totals[cell] += turn.arrival_rewards[arrival]
        return
    for lane in range(turn.actions.size):
        group, action = np.uint64(turn.groups[lane]), np.uint64(turn.actions[lane])
        counts.pulls[group, action, lane] += 1
        counts.totals[group, action, lane] += turn.rewards[lane]
