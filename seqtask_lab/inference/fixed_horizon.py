"""Large-sample intervals for a log whose size did not depend on its results. They need no reward range.

The target is the mean of Σ_a d(x, a) · mean(x, a), where d is a policy, or one policy less another.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from seqtask_envs.model.dataset import Dataset
from seqtask_envs.support.arrays import Floats, ratio
from seqtask_lab.data.rewards import Bounds
from seqtask_lab.inference.cell_models import Predictions
from seqtask_lab.inference.estimators import variance_of_mean


class Terms(NamedTuple):
    estimate: float
    variance: float
    degrees: float  # of freedom
    coefficients: Floats  # [row]: of its reward in the estimate
    residuals: Floats  # [row]


def doubly_robust(data: Dataset, own: Floats, predictions: Predictions, less_logged: bool = False) -> Terms:
    """The mean of the rows' doubly robust scores.

    Args:
        own: Each row's d at the action taken.
        less_logged: Whether to subtract each row's own reward, for the difference from the logged policy.
    """
    assert data.propensities is not None
    weights = own / data.propensities
    residuals = data.rewards - predictions.own
    scores = predictions.contrast + weights * residuals
    if less_logged:
        scores -= data.rewards
        weights -= 1
    coefficients = weights / data.size
    if data.people is not None:
        return Terms(data.mean(scores), *_by_person(data, scores, coefficients), coefficients, residuals)
    degrees = data.total(coefficients**2) ** 2 / (data.total(coefficients**4) or 1.0) - 1
    return Terms(data.mean(scores), variance_of_mean(data, scores), degrees, coefficients, residuals)


def _by_person(data: Dataset, scores: Floats, coefficients: Floats) -> tuple[float, float]:
    """The variance of the mean score and its degrees of freedom, where each person is one draw.

    A person with much of an action's weight pulls the estimate towards their own rewards, and so hides their
    deviation. Each deviation is therefore divided by 1 − that share, as the jackknife does (MacKinnon, Nielsen and
    Webb, 2023).
    """
    assert data.people is not None
    counts = 1.0 if data.counts is None else data.counts
    deviations = np.bincount(data.people, counts * (scores - data.mean(scores)) / data.size)
    masses = np.array(
        [np.bincount(data.people, counts * np.maximum(sign * coefficients, 0)) for sign in (1, -1)]
    )
    leverages = ratio(masses.astype(np.float64), masses.sum(axis=1, keepdims=True, dtype=float), 0.0).max(
        axis=0
    )
    squares = np.bincount(data.people, counts * coefficients**2)
    variance = ((deviations / np.maximum(1 - leverages, 0.03)) ** 2).sum()
    return float(variance), float(squares.sum() ** 2 / (squares @ squares or 1.0) - 1)


def guarded_interval(data: Dataset, terms: Terms, delta: float) -> Bounds | None:
    """With a guard against skew, which rare and heavy-tailed rewards need. None if the rows show no spread.

    For one rare proportion it is about the interval of Agresti and Coull (1998).
    """
    used = (terms.coefficients != 0).astype(np.float64)
    count = data.total(used)
    if count == 0:
        return None
    if ((data.rewards == 0) | (data.rewards == 1)).all():
        skew = 1 - 2 * data.total(used * data.rewards) / count
    elif np.ptp(data.rewards[used > 0]) == 0:
        return None
    else:
        centred = used * (terms.residuals - data.total(used * terms.residuals) / count)
        squared = centred**2
        skew = data.total(squared * centred) / (data.total(squared) or 1.0)
    squared = terms.coefficients**2
    mass = data.total(squared)
    normal = -special.ndtri(delta / 2)
    centre = terms.estimate + normal**2 / 2 * skew * data.total(squared * terms.coefficients) / mass
    spread = math.sqrt(terms.variance + 2 * skew**2 * data.total(squared**2) / mass)
    reach = -special.stdtrit(max(terms.degrees, 1), delta / 2) * spread
    return float(centre - reach), float(centre + reach)


def clipped(interval: Bounds, possible: Bounds | None) -> Bounds:
    if possible is None:
        return interval
    low, high = np.clip(interval, *possible).tolist()
    return low, high


def assumptions(data: Dataset) -> list[str]:
    units = "Rows" if data.people is None else "People"
    return [
        "The number of rows did not depend on the results, and the policies were fixed without looking at them.",
        f"{units} are independent, and the probabilities are right. If rewards drifted, the answer is their average "
        "over the log's time.",
        "The interval is a large-sample one.",
    ]
