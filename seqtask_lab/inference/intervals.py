"""Intervals that hold at any stopping time, and what each assumes."""

import numpy as np

from seqtask_envs.model.dataset import Dataset
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.labelled import LabelledLog
from seqtask_lab.data.rewards import Reward
from seqtask_lab.inference import betting

Bounds = tuple[float, float]

_EXACT = (
    "The propensities are exact, and each row's context and outcomes are an independent draw from one law: no "
    "drift and no repeated measures on one person."
)
NO_CARRY_OVER = (
    "There is no carry-over between rows: an outcome comes from its own row's action alone. If rows are periods whose "
    "outcomes arrive later, use seqtask lags."
)
_ALL_AT_ONCE = (
    "The value is for the log's own mix of contexts.",
    "The interval holds for all policies at once, so also for one learnt on these rows.",
)


def assumptions(method: str, bounds: Bounds, log: LabelledLog) -> list[str]:
    stated = [f"Rewards lie in [{bounds[0]:g}, {bounds[1]:g}].", *log.assumptions, NO_CARRY_OVER]
    if method == "weighted":
        fixed = "The policy was fixed without looking at these rows. If it was learnt on them, use --method cells."
        return [*stated, _EXACT, fixed]
    if method == "weighted_cells":
        return [*stated, _EXACT, *_ALL_AT_ONCE]
    given = "the given context columns"
    if log.binned:
        given += f" (of {' and '.join(log.binned)}, only from the bin and not the value within it)"
    independent = (
        "Each context and action's rewards are independent draws from one law: no drift, no repeated measures on "
        f"one person, and actions chosen only from {given} and from earlier rows."
    )
    return [*stated, independent, *_ALL_AT_ONCE]


def error_rate(confidence: float) -> float:
    level = checks.number("confidence", confidence)
    if not 0.5 <= level <= 1 - 1e-9:
        raise InputError(
            f"confidence must be at least 0.5 and below 1, such as 0.95, not {checks.brief(confidence)}"
        )
    return 1 - level


def reward_bounds(reward: Reward, given: Bounds | None) -> tuple[Bounds, list[str]]:
    """The range that intervals rest on: the given one, the expression's, or with a warning one from the rows."""
    least = float(reward.values.min())
    most = float(reward.values.max())
    if given is not None:
        ends = checks.table("reward_range", given, "low, high")
        if ends.size != 2 or ends[0] >= ends[1]:
            raise InputError(f"reward_range must be a low and a higher value, not {checks.brief(given)}")
        if least < ends[0] or most > ends[1]:
            raise InputError(
                f"reward_range: the rewards run from {least:g} to {most:g}, outside {checks.brief(given)}"
            )
        return (float(ends[0]), float(ends[1])), []
    if reward.bounds is not None and reward.bounds[0] < reward.bounds[1]:
        return reward.bounds, []
    if 0 <= least <= most <= 1:
        bounds = 0.0, 1.0
    elif least == most:
        bounds = min(least, 0.0), max(most, 0.0)
    else:
        bounds = least, most
    return bounds, [
        f"the reward's range is taken to be [{bounds[0]:g}, {bounds[1]:g}], from the rows; if it can lie outside, the "
        "intervals are too narrow, so give --reward-range"
    ]


def cell_intervals(data: Dataset, bounds: Bounds, delta: float, weighted: bool) -> tuple[Floats, Floats]:
    """`[context][action]`. They hold all at once; a cell without rows gets the whole range.

    If `weighted`, each rests on all the rows of its context and their propensities, and so survives confounding.
    """
    contexts, actions = data.shape
    if not weighted or data.propensities is None:
        low, high = betting.mean_intervals(
            data.cells, data.rewards, contexts * actions, bounds, delta, alike=data.counts
        )
        return low.reshape(data.shape), high.reshape(data.shape)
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
    """For the policy whose probability of each logged action, over its propensity, is `weights`. The ends may cross."""
    low, high = betting.mean_intervals(
        np.zeros(len(data), np.int64), data.rewards, 1, bounds, delta, weights, alike=data.counts
    )
    return float(low[0]), float(high[0])
