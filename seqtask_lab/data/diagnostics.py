"""What a log's propensities say about the assumptions behind an estimate."""

import warnings

import numpy as np
from scipy import special

from agents.offline import ratio
from seqtask_envs.arrays import Floats
from seqtask_lab.data.observations import Observations

_FALSE_ALARM = 0.001
_LOW_OVERLAP, _FEW_EFFECTIVE = 0.05, 30


def confounded(data: Observations) -> bool:
    """Whether rewards move with the propensity inside a cell; if so, it warns.

    They cannot if actions were chosen from the contexts and earlier rows alone and nothing drifts. The covariance
    is tested in each cell and for each action, with the larger of its plain and its sandwich variance, so that a
    few odd rows cannot raise the alarm.
    """
    if data.propensities is None:
        return False
    cells, counts = data.cells, data.sums()

    def centred(values: Floats) -> Floats:
        rest = values - ratio(data.sums(values), counts, 0.0).ravel()[cells]
        return np.where(np.abs(rest) > 1e-9 * np.abs(values), rest, 0.0)  # rounding is no variation

    chances = centred(np.log(data.propensities))
    for reward in data.rewards:
        rewards = centred(reward.values)
        plain = ratio(data.sums(chances**2) * data.sums(rewards**2), counts, 0.0)
        sums = (data.sums(chances * rewards), plain, data.sums((chances * rewards) ** 2))
        covariance, *variances = (np.append(each, each.sum(axis=0)) for each in sums)
        limit = special.ndtri(_FALSE_ALARM / (2 * covariance.size * len(data.rewards))) ** 2
        if (covariance**2 > limit * np.maximum(*variances)).any():
            warnings.warn(
                f"within a context and action, {reward.text} moves with the propensity. Either the actions depended "
                "on a column that is not among the contexts, such as a stratum, or outcomes drifted. Plain means are "
                "then biased, so add that column as a context if you can",
                stacklevel=2,
            )
            return True
    return False


def warn_of_overlap(weights: Floats, effective: float) -> None:
    if effective < max(_LOW_OVERLAP * weights.size, min(_FEW_EFFECTIVE, weights.size / 4)):
        warnings.warn(
            f"poor overlap: the effective sample size is {effective:,.1f} of {weights.size:,} rows, and the largest "
            f"weight is {weights.max():,.0f}, so IPW, SNIPW and DR are unreliable",
            stacklevel=2,
        )


def warn_of_scale(weights: Floats) -> None:
    if abs(weights.mean() - 1) > max(4 * weights.std() / np.sqrt(weights.size), 0.05):
        warnings.warn(
            f"the weights average {weights.mean():.3g} and not 1: either the log could not always take these "
            "actions, or the column is not the propensity of the action taken (see --treatment-probability)",
            stacklevel=2,
        )
