"""The laws of outcomes around their means, and of contexts."""

import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats


def context_law(weights: ArrayLike | None, contexts: int) -> Floats:
    if weights is None:
        return np.full(contexts, 1 / contexts)
    return checks.distribution("context_weights", weights, "context", length=contexts)


def check_noise(field: str, means: Floats, noise: str, sigma: float) -> float:
    """Check means against their noise. Returns the standard deviation to use."""
    sigma = checks.positive("sigma", sigma)
    if checks.choice("noise", noise, ("bernoulli", "gaussian")) == "gaussian":
        return checks.spread("sigma", sigma)
    outside = (means < -1e-12) | (means > 1 + 1e-12)
    checks.refuse_cells(field, means, outside, 'a Bernoulli mean must be in [0, 1] (or use noise="gaussian")')
    return 0.0
