"""Array types, and two operations on tables of action values."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Words = NDArray[np.uint64]

TIE = 1e-12


def greedy(values: Floats, allowed: Bools | bool = True) -> Floats:
    """Probabilities that are uniform over the allowed maximisers of the last axis, up to rounding."""
    values = np.where(allowed, values, -np.inf)
    top = values.max(axis=-1, keepdims=True)
    best = (values >= top - TIE * np.abs(top)) & allowed
    return np.asarray(best / best.sum(axis=-1, keepdims=True))


def sum_groups(table: Floats, groups: Ints) -> Floats:
    """Add up the rows (second-last axis) of the contexts in each group."""
    order = np.argsort(groups, kind="stable")
    firsts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    return np.add.reduceat(table[..., order, :], firsts, axis=-2)
