"""Array types, and a few operations on arrays of action values."""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Words = NDArray[np.uint64]
Numbers = NDArray[np.number]
Objects = NDArray[np.object_]

Entry = TypeVar("Entry", bound=np.generic)

TIE = 1e-12

_LINE_BYTES = 64


def aligned(shape: tuple[int, ...]) -> Floats:
    """Return zeros of `shape` that start on a cache line of the processor, so that no SIMD load straddles two."""
    size = math.prod(shape)
    room = np.zeros(size + _LINE_BYTES // 8)
    first = -room.ctypes.data % _LINE_BYTES // 8
    return room[first : first + size].reshape(shape)


def read_only(array: NDArray[Entry]) -> NDArray[Entry]:
    """Return a view of `array` that cannot be written through."""
    view = array.view()
    view.flags.writeable = False
    return view


def ratio(totals: Floats, counts: Floats, empty: Floats | float = -np.inf) -> Floats:
    """Return `totals / counts`, with `empty` where the count is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(counts > 0, totals / counts, empty)


def greedy(values: Floats, allowed: Bools | None = None) -> Floats:
    """Return probabilities that are uniform over the `allowed` maximisers of the last axis of `values`.

    Values that differ only by rounding count as tied.
    """
    if allowed is not None and allowed.all():
        allowed = None
    if allowed is not None:
        values = np.where(allowed, values, -np.inf)
    top = values.max(axis=-1, keepdims=True)
    best = values >= top - TIE * np.abs(top)
    if allowed is not None:
        best &= allowed
    policy: Floats = best.astype(np.float64)
    policy /= policy.sum(axis=-1, keepdims=True)
    return policy


def uniform_over(allowed: Bools) -> Floats:
    """Return probabilities that are uniform over the `allowed[...][action]`."""
    return np.asarray(allowed / allowed.sum(axis=-1, keepdims=True))


def sum_groups(table: Floats, groups: Ints) -> Floats:
    """Add up the rows (the second-last axis) of `table` within each group. `groups` has each row's group."""
    order = np.argsort(groups, kind="stable")
    firsts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    return np.add.reduceat(table[..., order, :], firsts, axis=-2)
