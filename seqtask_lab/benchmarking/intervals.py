"""The 95% interval of a benchmark score, by the stratified bootstrap of Agarwal et al. (2021).

Replicates are resampled within each problem. Two corrections keep the interval honest when there are few of them: a
resample takes n - 1 of the n replicates, which makes its variance unbiased, and the percentiles are widened by
Student's t, since that variance is itself an estimate.
"""

import math
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from seqtask_envs.support.arrays import Floats

_RESAMPLES = 4000
_BLOCKS = 8  # the resamples are drawn in blocks, to bound the memory


class Estimate(NamedTuple):
    """A score, or a difference of scores, and the ends of its 95% interval, which are NaN if it is unknown."""

    value: float
    low: float
    high: float


class Resampled(NamedTuple):
    """A statistic with its bootstrap distribution.

    Attributes:
        value: The statistic.
        errors: How far it moved in each resample.
        variance: Its estimated variance.
        instability: Half the variance of that estimate, from which Satterthwaite's degrees of freedom follow.
    """

    value: float
    errors: Floats
    variance: float
    instability: float

    def estimate(self) -> Estimate:
        """Return the statistic with its 95% interval."""
        freedom = self.variance**2 / self.instability if self.instability > 0 else math.inf
        widening = special.stdtrit(freedom, 0.975) / special.ndtri(0.975)
        low, high = self.value + widening * np.quantile(self.errors, [0.025, 0.975])
        return Estimate(self.value, float(low), float(high))


def resampled_mean(values: Floats, stratum: str) -> Resampled:
    """Resample the mean of `values`. The name of their `stratum` is the seed, so every call gives the same answer."""
    count, mean = len(values), float(values.mean())
    if count == 1:
        return Resampled(mean, np.full(_RESAMPLES, np.nan), math.nan, math.nan)
    random = np.random.default_rng(zlib.crc32(stratum.encode()))
    centred, shape = values - mean, (_RESAMPLES // _BLOCKS, count - 1)
    errors = np.concatenate(
        [centred[random.integers(count, size=shape)].mean(axis=1) for _ in range(_BLOCKS)]
    )
    variance = float(values.var(ddof=1)) / count
    return Resampled(mean, errors, variance, variance**2 / (count - 1))


def total(parts: Iterable[Resampled], weight: float = 1) -> Resampled:
    """Return `weight` times the sum of independent `parts`."""
    value, errors, variance, instability = (np.sum(field, axis=0) for field in zip(*parts, strict=True))
    return Resampled(float(weight * value), weight * errors, weight**2 * variance, weight**4 * instability)


def average(parts: Iterable[Resampled]) -> Resampled:
    """Return the mean of independent `parts`."""
    listed = list(parts)
    return total(listed, 1 / len(listed))


def resampled_difference(first: Floats, second: Floats, stratum: str) -> Resampled:
    """Resample the mean of `first` minus the mean of `second`, where entries with the same index are paired.

    The entries that have no partner form a stratum of their own. It takes its spread from the whole of the longer
    array, so that a single extra entry has one too.
    """
    pairs = min(len(first), len(second))
    parts = [resampled_mean(pairs * (first[:pairs] / len(first) - second[:pairs] / len(second)), stratum)]
    for values in (first, -second):
        if len(values) > pairs:
            parts.append(resampled_mean(values * math.sqrt(1 - pairs / len(values)), f"{stratum} unpaired"))
    return total(parts)._replace(value=float(first.mean() - second.mean()))
