"""Intervals that hold at any stopping time, and what each assumes."""

import numpy as np
from scipy import special

from seqtask_envs.model.dataset import Dataset
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, ratio
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.labelled import LabelledLog
from seqtask_lab.data.rewards import Bounds
from seqtask_lab.inference import betting, diagnostics
from seqtask_lab.inference.design import Collection

NO_CARRY_OVER = "Each outcome comes from its own row's action alone. If rows are periods, use seqtask lags."
_EXACT = "The rows are independent, with no repeated measures on one person, and the propensities are right."
_ALL_AT_ONCE = (
    "The value is for the log's own mix of contexts. The interval holds for all policies at once, so also for one "
    "learnt on these rows."
)


def method_by_cell(collection: Collection) -> str:
    return "weighted_cells" if collection.needs_weights else "cells"


def assumptions(method: str, log: LabelledLog, collection: Collection) -> list[str]:
    """What an interval by this method rests on, in sentences."""
    bounds = log.rewards[0].bounds
    stated = (
        [NO_CARRY_OVER]
        if bounds is None
        else [f"Rewards lie in [{bounds[0]:g}, {bounds[1]:g}].", NO_CARRY_OVER]
    )
    if method == "weighted":
        return [*stated, _EXACT, "The policy was fixed without looking at these rows."]
    if method == "weighted_cells":
        return [*stated, _EXACT, _ALL_AT_ONCE]
    given = "the given context columns"
    if log.binned:
        given += f" (of {' and '.join(log.binned)}, only from the bin and not the value within it)"
    design = f"Actions were chosen only from {given}, from earlier rows and by chance."
    if collection is not Collection.PLAIN or log.propensities is None:
        design += " Rewards did not drift, or the interval may not hold at every stopping time."
    return [
        *stated,
        "The rows are independent, with no repeated measures on one person.",
        design,
        _ALL_AT_ONCE,
    ]


def error_rate(confidence: float) -> float:
    level = checks.number("confidence", confidence)
    if not 0.5 <= level <= 1 - 1e-9:
        raise InputError(
            f"confidence must be at least 0.5 and below 1, such as 0.95, not {checks.brief(confidence)}"
        )
    return 1 - level


def cell_intervals(
    data: Dataset, bounds: Bounds, delta: float, weighted: bool, allows_drift: bool = False
) -> tuple[Floats, Floats]:
    """The lower and upper ends, `[context][action]`. They hold all at once; a cell without rows gets the whole range.

    Args:
        weighted: Each rests on all the rows of its context and their propensities, and so survives confounding.
        allows_drift: Each interval of plain means is widened to take in the weighted mean's large-sample one.
    """
    contexts, actions = data.shape
    if not weighted or data.propensities is None:
        low, high = betting.mean_intervals(
            data.cells, data.rewards, contexts * actions, bounds, delta, alike=data.counts
        )
        low, high = low.reshape(data.shape), high.reshape(data.shape)
        if allows_drift:
            least, most = np.clip(_around_weighted_means(data, delta), *bounds)
            low, high = np.fmin(low, least), np.fmax(high, most)
        return low, high
    low, high = betting.mean_intervals(
        data.cells,
        data.rewards,
        contexts * actions,
        bounds,
        delta,
        weights=1 / data.propensities,
        zeros=(data.sums().sum(axis=1, keepdims=True) - data.sums()).ravel(),
        alike=data.counts,
    )
    crossed = low > high
    return np.where(crossed, bounds[0], low).reshape(data.shape), np.where(crossed, bounds[1], high).reshape(
        data.shape
    )


def _around_weighted_means(data: Dataset, delta: float) -> tuple[Floats, Floats]:
    """Normal intervals around each cell's mean as weighted by 1 / propensity; NaN for a cell without rows.

    If rewards drift while the probabilities change, an action's plain mean leans to the time when it was favoured,
    by too little for a test to see and by enough to mislead. The weighted mean counts all times alike.
    """
    assert data.propensities is not None
    weights = 1 / data.propensities
    masses = data.sums(weights)
    means = ratio(data.sums(weights * data.rewards), masses, np.nan)
    spreads = ratio(data.sums(diagnostics.centred(data, data.rewards) ** 2), data.sums(), 0.0)
    errors = np.sqrt(spreads * ratio(data.sums(weights**2), masses**2, 0.0))
    reach = -special.ndtri(delta / (2 * masses.size)) * errors
    return means - reach, means + reach


def policy_interval(data: Dataset, policy: Floats, ends: tuple[Floats, Floats], bounds: Bounds) -> Bounds:
    """For `policy[context][action]` on the log's own mix of contexts, from the cells' intervals."""
    shares = policy * data.sums().sum(axis=1, keepdims=True) / data.size
    return max(float((shares * ends[0]).sum()), bounds[0]), min(float((shares * ends[1]).sum()), bounds[1])


def difference_interval(data: Dataset, difference: Floats, ends: tuple[Floats, Floats]) -> Bounds:
    """For one policy less another, `[context][action]`. A cell in which they agree adds no width."""
    shares = difference * data.sums().sum(axis=1, keepdims=True) / data.size
    lower, upper = (shares * end for end in ends)
    return float(np.minimum(lower, upper).sum()), float(np.maximum(lower, upper).sum())


def weighted_interval(data: Dataset, weights: Floats, bounds: Bounds, delta: float) -> Bounds:
    """For the policy whose probability of each logged action, over its propensity, is `weights`."""
    low, high = betting.mean_intervals(
        np.zeros(len(data), np.int64), data.rewards, 1, bounds, delta, weights, alike=data.counts
    )
    # The ends cross only if no value fits the weights, which then say nothing.
    return bounds if low[0] > high[0] + 1e-9 * (bounds[1] - bounds[0]) else (float(low[0]), float(high[0]))
