"""Cells with too few rows to choose, and whether a choice for each context is shown to beat one action for all."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from seqtask_envs.model.dataset import Dataset
from seqtask_envs.model.task import Task
from seqtask_envs.support.arrays import Bools, Floats, Ints, greedy, ratio
from seqtask_lab.inference.estimators import variance_of_mean
from seqtask_lab.inference.halves import halves, in_fair_order

_MARGIN = 1.645  # standard errors
_LEAST_ROWS = 3  # with fewer, a cell's interval is nearly the reward's whole range
_PRIOR_ROWS = 10


def too_few_rows(counts: Floats) -> Bools:
    """`[context][action]`: the actions with only a row or two, in a context where another action has more."""
    enough = counts >= _LEAST_ROWS
    return np.asarray((counts > 0) & ~enough & enough.any(axis=1, keepdims=True))


def without_cells(task: Task, cells: Bools) -> Task:
    """The task in which the actions flagged in `cells[context][action]` may not be chosen."""
    return task.replace(actions=[np.flatnonzero(~row).tolist() for row in cells])


def _with_chances(data: Dataset) -> Dataset:
    """The dataset with each action's share in its context as its propensity, if it has none."""
    if data.propensities is not None:
        return data
    counts = data.sums()
    return replace(
        data, propensities=ratio(counts, counts.sum(axis=1, keepdims=True), 0.0).ravel()[data.cells]
    )


def _levels(data: Dataset) -> Floats:
    """`[context]`: its mean reward, drawn towards the log's if it has few rows."""
    totals = data.sums(data.rewards).sum(axis=1) + _PRIOR_ROWS * data.mean(data.rewards)
    return np.asarray(totals / (data.sums().sum(axis=1) + _PRIOR_ROWS))


def scores_for_all(data: Dataset) -> Floats:
    """`[action]`: its weighted mean reward beyond each context's level; −∞ if it has too few rows to be chosen."""
    data = _with_chances(data)
    assert data.propensities is not None
    weights = 1 / data.propensities
    totals = data.sums(weights * (data.rewards - _levels(data)[data.contexts])).sum(axis=0)
    rare = too_few_rows(data.sums().sum(axis=0, keepdims=True))[0]
    return np.where(rare, -np.inf, ratio(totals, data.sums(weights).sum(axis=0)))


def leads(data: Dataset, actions: Ints) -> Floats:
    """`[context][action]`: by how many standard errors the action's weighted mean leads that of `actions[context]`.

    It is NaN where either has no rows. Variances are taken about the context's level, so a thin cell shows no lead.
    """
    weights = np.ones(len(data)) if data.propensities is None else 1 / data.propensities
    masses = data.sums(weights)
    means = ratio(data.sums(weights * data.rewards), masses, np.nan)
    squares = (data.rewards - _levels(data)[data.contexts]) ** 2
    spreads = (data.sums(squares) + 2 * data.mean(squares)) / (data.sums() + 1)
    variances = spreads * ratio(data.sums(weights**2), masses**2, np.nan)
    if data.people is not None:  # at worst, each person's rows in a cell are all alike
        variances *= data.size / np.unique(data.people * masses.size + data.cells).size
    own = np.arange(data.n_contexts)[:, None], actions[:, None]
    return np.asarray((means - means[own]) / np.sqrt(np.maximum(variances + variances[own], 1e-300)))


def beaten_in(data: Dataset, action: int) -> Bools:
    """`[context]`: whether another action is shown to beat this one there, allowing for all the comparisons."""
    limit = -special.ndtri(special.ndtr(-_MARGIN) / (data.n_contexts * (data.n_actions - 1)))
    return np.asarray((leads(data, np.full(data.n_contexts, action)) > limit).any(axis=1))


def contexts_help(data: Dataset, fixed: bool) -> bool:
    """Whether each half's best action in each context beats that half's best for all, on the other half."""
    parts = halves(in_fair_order(_with_chances(data), fixed or data.propensities is None))
    if min(map(len, parts)) == 0:
        return False
    gain = 0.0
    error = 0.0  # the two gains may be fully correlated, so their errors add
    for learning, judging in (parts, parts[::-1]):
        assert learning.propensities is not None
        assert judging.propensities is not None
        weights = 1 / learning.propensities
        masses = learning.sums(weights)
        single = greedy(scores_for_all(learning))
        own = greedy(ratio(learning.sums(weights * learning.rewards), masses))
        contrast = np.where(masses.any(axis=1, keepdims=True), own - single, 0.0)
        residuals = judging.rewards - _levels(learning)[judging.contexts]
        scores = contrast.ravel()[judging.cells] * residuals / judging.propensities
        gain += judging.mean(scores)
        error += math.sqrt(variance_of_mean(judging, scores))
    return gain > _MARGIN * error
