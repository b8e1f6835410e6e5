"""Cells with too few rows to choose, and whether a choice for each context is shown to beat one action for all."""

import math

import numpy as np

from seqtask_envs.model.dataset import Dataset
from seqtask_envs.model.task import Task
from seqtask_envs.support.arrays import Bools, Floats, greedy, ratio
from seqtask_lab.inference.estimators import variance_of_mean
from seqtask_lab.inference.halves import halves, in_fair_order

_MARGIN = 1.645  # standard errors
_LEAST_ROWS = 3  # with fewer, a cell's interval is nearly the reward's whole range


def too_few_rows(counts: Floats) -> Bools:
    """`[context][action]`: the actions with only a row or two, in a context where another action has more."""
    enough = counts >= _LEAST_ROWS
    return np.asarray((counts > 0) & ~enough & enough.any(axis=1, keepdims=True))


def without_cells(task: Task, cells: Bools) -> Task:
    """The task in which the actions flagged in `cells[context][action]` may not be chosen."""
    return task.replace(actions=[np.flatnonzero(~row).tolist() for row in cells])


def thin_cell_warnings(data: Dataset, policy: Floats, fixed: bool) -> list[str]:
    """Each half's best action in each context meets that half's best for all, on the other half."""
    if np.allclose(policy, policy[0]):
        return []
    parts = halves(in_fair_order(data, fixed or data.propensities is None))
    if min(map(len, parts)) == 0:
        return []
    gain = 0.0
    variance = 0.0
    for learning, judging in (parts, parts[::-1]):
        counts = learning.sums()
        totals = learning.sums(learning.rewards)
        single = greedy(ratio(totals.sum(axis=0), counts.sum(axis=0)))
        own = np.where(counts.any(axis=1, keepdims=True), greedy(ratio(totals, counts)), single)
        chances = judging.propensities
        if chances is None:
            chances = (judging.sums().sum(axis=0) / judging.size)[judging.actions]
        levels = ratio(totals.sum(axis=1) + 10 * learning.mean(learning.rewards), counts.sum(axis=1) + 10)
        scores = (
            (own - single).ravel()[judging.cells] * (judging.rewards - levels[judging.contexts]) / chances
        )
        gain += judging.mean(scores) / 2
        variance += variance_of_mean(judging, scores) / 4
    if gain > _MARGIN * math.sqrt(variance):
        return []
    return [
        f"the cells are too thin to show that this policy beats one action for all: on held-out rows, choosing by "
        f"context gains {gain:.3g}, with a standard error of {math.sqrt(variance):.2g}. Use fewer contexts, or "
        "--learner tree"
    ]
