"""Each action's total effect and its delay, from a log of totals."""

from typing import Unpack

import numpy as np

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, ratio
from seqtask_lab.data.keywords import Reading
from seqtask_lab.data.reading import LogSource
from seqtask_lab.data.series import Periods, read_periods
from seqtask_lab.inference import diagnostics, intervals
from seqtask_lab.inference.findings import shared_fields
from seqtask_lab.inference.lag_effects import LagModel, Series
from seqtask_lab.inference.lag_findings import Effect, Lags
from seqtask_lab.inference.log_checks.case import Case
from seqtask_lab.inference.log_checks.catalogue import check_names, verify
from seqtask_lab.support import files, pages

MAX_UNKNOWNS = 2000
MAX_ENTRIES = 50_000_000

_BLOCKS_FOR_EACH_ACTION = 20
_RISING = 2.0  # standard errors
_STATED = "The actions were drawn at random with the stated probabilities. The baseline may drift in any way."
_ESTIMATED = (
    "The actions were drawn at random, with probabilities that changed slowly or not at all. They are estimated from "
    "the neighbouring draws."
)


def lags(
    log: LogSource,
    *,
    period: str,
    action: str | None = None,
    reward: str | None = None,
    max_lag: int,
    baseline: str,
    block: str | None = None,
    confidence: float = 0.95,
    report: files.PathLike | None = None,
    **reading: Unpack[Reading],
) -> Lags:
    """Estimate what each action brings over time, when only each period's total is seen.

    Args:
        log: A row for each period, with the action and the total that arrived; or a delayed `Log`.
        period: The column of dates or numbers.
        max_lag: The most periods after an action in which to look for its effect. Fix it before looking.
        baseline: `"always:LABEL"`, for the action to compare with.
        block: The column that tells apart the draws, if one draw set the action of several periods.

    The other arguments are those of `evaluate`. A propensity is that of the draw which set the action.

    Example:
        >>> from seqtask_lab import simulated_series
        >>> columns = {"period": "date", "action": "campaign", "reward": "signups", "block": "block"}
        >>> found = lags(simulated_series(), max_lag=10, baseline="always:Old", propensity="propensity", **columns)
        >>> round(found.effects[0].total, 1)
        2.8
    """
    delta = intervals.error_rate(confidence)
    max_lag = checks.integer("max_lag", max_lag, 0, MAX_UNKNOWNS)
    check_names(reading)
    pages.check_path(report, log)
    periods = read_periods(log, period, action, reward, baseline, block, reading)
    labels = periods.log.action_labels
    count = periods.order.size
    unknowns = (len(labels) - 1) * (max_lag + 1)
    checks.size("other actions × lags", unknowns, MAX_UNKNOWNS)
    checks.size("periods × other actions × lags", count * unknowns, MAX_ENTRIES)
    assumed = verify(Case(periods.log, periods=periods))
    effects: list[Effect] = []
    notes: list[str] = []
    draws = 0
    if periods.log.has_design:
        series = _series(periods)
        model = LagModel(series, max_lag)
        others = [text for place, text in enumerate(labels) if place != periods.baseline]
        effects, notes, draws = (
            _effects(model, others, delta),
            _rising_notes(model, others, max_lag),
            series.draws,
        )
    length, advice = _block_advice(count, len(labels), max_lag)
    assumptions = [
        *assumed,
        f"Only what arrives within {max_lag:,} periods of an action is measured. No log can bound what comes later, so "
        "the full effect may be larger or smaller.",
        _STATED if periods.log.shares is None else _ESTIMATED,
        "The effects of different periods add up, and do not change over time.",
        "The length of the log and the maximum lag did not depend on the results. The intervals are large-sample.",
    ]
    found = Lags(
        **shared_fields(periods.log, assumptions, advice, notes, in_totals=True),
        effects=effects,
        baseline=labels[periods.baseline],
        max_lag=max_lag,
        periods=count,
        draws=draws,
        block_length=length,
        confidence=confidence,
    )
    if report is not None:
        pages.save(found, report)
    return found


def _effects(model: LagModel, labels: list[str], delta: float) -> list[Effect]:
    curves, errors = model.curves()
    reach = model.quantile(delta) * errors
    effects = []
    for text, curve, low, high in zip(labels, curves, curves - reach, curves + reach, strict=True):
        band = list(zip(low.tolist(), high.tolist(), strict=True))
        effects.append(Effect(text, float(curve[-1]), band[-1], curve.tolist(), band))
    return effects


def _series(periods: Periods) -> Series:
    log = periods.log
    data = log.by_row().take(periods.order)
    assert data.propensities is not None
    played = np.eye(data.n_actions)[data.actions]
    own = data.propensities[:, None]
    law = _law(periods, played, own)
    # This has the mean 0 too, and needs only the propensity of the action taken.
    weighted = np.where(own < 1, (played - played[:, [periods.baseline]]) / own, 0.0)
    surprises = weighted if law is None else played - law
    random = periods.starts[data.propensities[periods.starts] < 1]
    others = np.arange(data.n_actions) != periods.baseline
    draws = np.bincount(data.actions[random], minlength=data.n_actions)
    rarest = log.action_labels[draws.argmin()]
    return Series(
        data.rewards,
        played[:, others],
        surprises[:, others],
        log.shares is not None,
        periods.starts,
        int(draws.min()),
        random.size,
        rarest,
    )


def _law(periods: Periods, played: Floats, own: Floats) -> Floats | None:
    """`[period][action]`, if it follows from the log."""
    data = periods.log.by_row()
    assert data.propensities is not None
    if data.probabilities is not None:
        return data.probabilities[periods.order]
    if data.n_actions == 2:
        return np.where(played > 0, own, 1 - own)
    if diagnostics.propensities_vary(data):
        return None
    constant = ratio(data.sums(data.propensities), data.sums())
    return np.asarray(constant / constant.sum())


def _rising_notes(model: LagModel, labels: list[str], max_lag: int) -> list[str]:
    """A note for each curve of which much of the movement comes in the last third."""
    first = max_lag - max_lag // 3
    late, errors = (each[:, -1] for each in model.curves(first))
    totals = model.effects.sum(axis=1)
    moving = (np.abs(late) > _RISING * errors) & (np.abs(late) > 0.05 * np.abs(totals))
    return [
        f"the curve of {text!r} is still {'rising' if change > 0 else 'falling'} at the maximum lag, so its total is "
        "probably incomplete; try a larger --max-lag"
        for text, change, flagged in zip(labels, late, moving, strict=True)
        if flagged
    ]


def _block_advice(periods: int, actions: int, max_lag: int) -> tuple[int, list[str]]:
    """Blocks of twice the lag are near the best both for independent noise and for a slow drift."""
    needed = _BLOCKS_FOR_EACH_ACTION * actions
    length = max(min(2 * max_lag, periods // needed), max_lag, 1)
    advice = [
        f"If nearly all of an effect arrives within {max_lag:,} periods, then in the next experiment of this length "
        f"draw the action at random for blocks of {length:,}."
    ]
    if periods < needed * max_lag:
        advice.append(
            f"An experiment of {periods:,} periods is too short for such lags: aim for {needed * max_lag:,}."
        )
    return length, advice
