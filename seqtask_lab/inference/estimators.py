"""Point estimates of a policy's mean reward."""

from typing import NamedTuple

import numpy as np

from seqtask_envs.model.dataset import Dataset
from seqtask_envs.support.arrays import Floats, ratio

_LOW_OVERLAP = 0.05
_FEW_EFFECTIVE = 30


class Estimates(NamedTuple):
    """See `Evaluation`."""

    dm: float
    ipw: float | None = None
    snipw: float | None = None
    dr: float | None = None
    ess: float | None = None


def importance_weights(data: Dataset, policy: Floats) -> Floats | None:
    return None if data.propensities is None else policy.ravel()[data.cells] / data.propensities


def estimate(data: Dataset, policy: Floats, weights: Floats | None) -> Estimates:
    """A cell without rows is given its action's mean, or else the log's."""
    counts = data.sums()
    totals = data.sums(data.rewards)
    means = ratio(totals, counts, ratio(totals.sum(axis=0), counts.sum(axis=0), data.mean(data.rewards)))
    direct = float((policy * counts.sum(axis=1, keepdims=True) * means).sum() / data.size)
    if weights is None:
        return Estimates(direct)
    total = data.total(weights)
    weighted = data.total(weights * data.rewards)
    return Estimates(
        dm=direct,
        ipw=weighted / data.size,
        snipw=weighted / total if total else None,
        dr=direct + data.mean(weights * (data.rewards - means.ravel()[data.cells])),
        ess=total**2 / data.total(weights**2) if total else 0.0,
    )


def overlap_notes(data: Dataset, weights: Floats | None, effective: float | None) -> list[str]:
    """A note if a few rows carry most of the weight. The interval allows for that, and the point estimates do not."""
    if weights is None or effective is None:
        return []
    if effective >= max(_LOW_OVERLAP * data.size, min(_FEW_EFFECTIVE, data.size / 4)):
        return []
    return [
        f"poor overlap: the effective sample size is {effective:,.1f} of {data.size:,} rows, and the largest "
        f"weight is {weights.max():,.0f}, so rely on the interval, and not on IPW, SNIPW or DR"
    ]


def cluster_moments(data: Dataset, values: Floats) -> tuple[int, float]:
    """The number of people, or else of rows; and the sum of the squares of each one's total."""
    if data.people is None:
        return data.size, data.total(values**2)
    totals = np.bincount(data.people, values if data.counts is None else values * data.counts)
    return int(np.count_nonzero(np.bincount(data.people))), float(totals @ totals)


def variance_of_mean(data: Dataset, values: Floats) -> float:
    clusters, squares = cluster_moments(data, (values - data.mean(values)) / data.size)
    return squares * clusters / max(clusters - 1, 1)
