"""A policy's value on a log: point estimates, and an interval that survives adaptive collection."""

import warnings
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from agents.offline import ratio
from seqtask_envs import checks
from seqtask_envs.arrays import Floats, Ints
from seqtask_envs.checks import InputError
from seqtask_lab.data import betting, diagnostics, notes
from seqtask_lab.data.contexts import names_of
from seqtask_lab.data.fitting import looks_fitted
from seqtask_lab.data.observations import Observations, Reading, open_log, read_observations, reward_bounds
from seqtask_lab.data.policies import Policy

METHODS = ("auto", "cells", "weighted")
MANY_CELLS = 8

_EXACT = (
    "The propensities are exact, and each row's context and outcomes are an independent draw from one law: no "
    "drift and no repeated measures on one person."
)
_ALL_AT_ONCE = (
    "The value is for the log's own mix of contexts.",
    "The interval holds for all policies at once, so also for one learnt on these rows.",
)
ASSUMPTIONS = {
    "cells": [
        "Each context and action's rewards are independent draws from one law: no drift, no repeated measures on "
        "one person, and actions chosen only from the given context columns and from earlier rows.",
        *_ALL_AT_ONCE,
    ],
    "weighted_cells": [_EXACT, *_ALL_AT_ONCE],
    "weighted": [
        _EXACT,
        "The policy was fixed without looking at these rows. If it was learnt on them, use --method cells.",
    ],
}


@dataclass(frozen=True)
class Evaluation:
    """A policy's mean reward. Without propensities `ipw`, `snipw`, `dr` and `ess` are None.

    Attributes:
        ipw: The mean of w r, where w is the policy's probability of the logged action over its propensity.
        snipw: Σ w r / Σ w; None if the log never has an action of the policy.
        dm: The direct estimate, from the mean of each context and action.
        dr: The doubly robust estimate: `dm` plus the mean of w (r − the cell's mean).
        ess: The effective sample size, (Σ w)² / Σ w².
        interval: It covers the value with probability `confidence`, under `assumptions`.
    """

    ipw: float | None
    snipw: float | None
    dm: float
    dr: float | None
    ess: float | None
    interval: tuple[float, float]
    confidence: float
    method: str
    reward_range: tuple[float, float]
    rows: int
    assumptions: list[str]
    warnings: list[str]


def error_rate(confidence: float) -> float:
    return 1 - checks.number("confidence", confidence, 0.5, 1 - 1e-9)


def cell_intervals(
    data: Observations, bounds: tuple[float, float], delta: float, weighted: bool
) -> tuple[Floats, Floats]:
    """`[context][action]`. They hold all at once; a cell without rows gets the whole range.

    If `weighted`, each rests on all the rows of its context and their propensities, and so survives confounding.
    """
    rewards, (contexts, actions) = data.rewards[0].values, data.shape
    if not weighted or data.propensities is None:
        low, high = betting.mean_intervals(data.cells, rewards, contexts * actions, bounds, delta)
        return low.reshape(data.shape), high.reshape(data.shape)
    weights = ((data.actions == action) / data.propensities for action in range(actions))
    ends = [
        betting.mean_intervals(data.contexts, rewards, contexts, bounds, delta / actions, w) for w in weights
    ]
    low, high = np.transpose(ends, (1, 2, 0))
    return np.where(low > high, bounds[0], low), np.where(low > high, bounds[1], high)


def evaluate(
    log: Any,
    policy: Any,
    *,
    action: str,
    reward: str,
    context: str | list[str] | None = None,
    reward_range: tuple[float, float] | None = None,
    confidence: float = 0.95,
    method: str = "auto",
    **reading: Unpack[Reading],
) -> Evaluation:
    """Estimate a policy's mean reward.

    Args:
        log: A DataFrame, a file or a `Log`.
        policy: A DataFrame or file with the action column, `probability`, and any of the context columns.
        action: The column of actions.
        reward: A column, or an expression over columns.
        context: The context columns.
        reward_range: The least and greatest possible reward.
        method: Of the interval. `"cells"` bounds each cell's mean and needs no propensities. `"weighted"` bounds
            the weighted rewards. `"auto"` takes that if there are propensities and the policy uses more than 8
            cells, unless the policy is one that `learn` would give on these very rows. `"cells"` becomes
            `"weighted_cells"` if the propensities show that its assumptions fail.
        reading: See `Reading`: `propensity`, `treatment_probability`, `bins` and more.
    """
    delta, names = error_rate(confidence), names_of("context", context)
    checks.choice("method", method, METHODS)
    with notes.collected() as said:
        table = open_log(log, [*names, action, reward], reading)
        rules = Policy(policy, names, str(action))
        reading["bins"] = rules.refine(table, reading.get("bins"))
        data, target, groups = rules.align(read_observations(table, names, action, [reward], reading))
        del table
        bounds = reward_bounds(data.rewards[0], reward_range)
        estimates, interval, method = _estimate(data, target, groups, bounds, delta, method)
    stated = [f"Rewards lie in [{bounds[0]:g}, {bounds[1]:g}].", *ASSUMPTIONS[method]]
    return Evaluation(*estimates, interval, confidence, method, bounds, data.actions.size, stated, said)


def _estimate(
    data: Observations, target: Floats, groups: Ints, bounds: tuple[float, float], delta: float, method: str
) -> tuple[tuple[Any, Any, float, Any, Any], tuple[float, float], str]:
    rewards, counts = data.rewards[0].values, data.sums()
    totals, shares = data.sums(rewards), target * counts.sum(axis=1, keepdims=True) / rewards.size
    means = ratio(totals, counts, ratio(totals.sum(axis=0), counts.sum(axis=0), rewards.mean()))
    direct = float((shares * means).sum())
    if unseen := [data.describe(*cell) for cell in np.argwhere((target > 0) & (counts == 0))]:
        warnings.warn(
            f"no overlap: the policy plays what was never logged ({notes.some(unseen)}). For that "
            f"{shares[counts == 0].sum():.1%} of its decisions the interval takes the whole reward range, and the "
            "point estimates are guesses",
            stacklevel=2,
        )
    many = data.propensities is not None and bool(np.count_nonzero(target) > MANY_CELLS)
    if fitted := looks_fitted(data, target, groups, bounds, thorough=many):
        warnings.warn(
            "the policy plays what did best in these same rows. If it was learnt on them, the point estimates are "
            "optimistic; the interval of the method 'cells' allows for that",
            stacklevel=2,
        )
    if method == "auto":
        method = "weighted" if many and not fitted else "cells"
    if diagnostics.confounded(data) and method == "cells":
        method = "weighted_cells"
    estimates: tuple[Any, Any, float, Any, Any] = (None, None, direct, None, None)
    if data.propensities is not None:
        weights = target.ravel()[data.cells] / data.propensities
        total, weighted = float(weights.sum()), float(weights @ rewards)
        correction = float(weights @ (rewards - means.ravel()[data.cells])) / rewards.size
        effective = total**2 / float(weights @ weights) if total else 0.0
        estimates = (
            weighted / rewards.size,
            weighted / total if total else None,
            direct,
            direct + correction,
            effective,
        )
        diagnostics.warn_of_overlap(weights, effective)
        diagnostics.warn_of_scale(weights)
    if method != "weighted":
        sides = cell_intervals(data, bounds, delta, method == "weighted_cells")
        low, high = (float((shares * side).sum()) for side in sides)
    elif data.propensities is None:
        raise InputError("method: 'weighted' needs propensities")
    else:
        low, high = (
            float(s[0]) for s in betting.mean_intervals(0 * data.actions, rewards, 1, bounds, delta, weights)
        )
    if low > high:
        warnings.warn("no value fits these weights, so the propensities are probably wrong", stacklevel=2)
        low, high = bounds
    return estimates, (max(low, bounds[0]), min(high, bounds[1])), method
