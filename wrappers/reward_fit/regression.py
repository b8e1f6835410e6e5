"""Bayesian linear regression that learns which groups of features matter (MacKay, 1992; Tipping, 2001)."""

import numpy as np
from scipy.linalg import lapack

from seqtask_envs.support.arrays import Floats, Ints

_ITERATIONS = 12
_POOLING = 0.5  # a group's variance leans on its family's, as if that were so many more coefficients
# A feature's signal is its prior variance times its sum of squares, over the noise's variance.
_FIRST_SIGNAL = (
    100.0  # of each family as a whole, so that a large table does not start out ahead of one feature
)
_LEAST_SIGNAL = 1e-3  # below which a feature is left out
_MOST_SIGNAL = 1e9  # which keeps the equations solvable when there is no noise


def regress(moments: Floats, rows: int, groups: Ints, families: Ints) -> Floats:
    """Return the posterior mean of the coefficients, under prior variances that raise the marginal likelihood.

    Args:
        moments: [X y]ᵀ[X y], for features X and targets y whose noise is independent, with one unknown variance.
        rows: The number of targets.
        groups: The group of each feature. A group has one prior variance.
        families: The family of each feature. The variances of a family's groups are pulled together.
    """
    variances = _FIRST_SIGNAL / (_totals(moments.diagonal()[:-1], families) + 1e-12)
    for _ in range(_ITERATIONS):
        coefficients, fixed, noise = _posterior(moments, rows, variances)
        squares = coefficients**2 / noise
        typical = _totals(squares, families) / (_totals(fixed, families) + 1e-12)
        variances = (_totals(squares, groups) + _POOLING * typical) / (_totals(fixed, groups) + _POOLING)
    return _posterior(moments, rows, variances)[0]


def _posterior(moments: Floats, rows: int, variances: Floats) -> tuple[Floats, Floats, float]:
    """Return the coefficients, how far the data fix each (from 0 to 1), and the noise's variance.

    The prior `variances` are multiples of the noise's.
    """
    signal = np.minimum(variances * moments.diagonal()[:-1], _MOST_SIGNAL)
    active = np.flatnonzero(signal > _LEAST_SIGNAL)
    coefficients, fixed = np.zeros((2, variances.size))
    unexplained = moments[-1, -1]
    if active.size:
        roots = np.sqrt(signal[active] / moments.diagonal()[active])
        precision = moments[np.ix_(active, active)] * roots * roots[:, None] + np.eye(active.size)
        inverse_root = lapack.dtrtri(np.linalg.cholesky(precision), lower=True)[0]
        projected = inverse_root @ (roots * moments[active, -1])
        coefficients[active] = roots * (projected @ inverse_root)
        fixed[active] = 1 - (inverse_root**2).sum(axis=0)
        unexplained -= projected @ projected
    return coefficients, fixed, max(unexplained, 1e-12 * moments[-1, -1], 1e-200) / rows


def _totals(values: Floats, labels: Ints) -> Floats:
    """Return, for each of `values`, the total of all that share its label."""
    return np.asarray(np.bincount(labels, values)[labels], np.float64)
