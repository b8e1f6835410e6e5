"""The features of a step, in which its inferred reward is linear.

They come in families, so that the regression can learn which kinds matter. Real inputs give their values, their
squares, smooth bumps along each, and random Fourier features of all together (Rahimi and Recht, 2007). Discrete inputs
give tables, from the coarse (the action, whether the state changed) to the fine (each state with each action).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from seqtask_envs.support.arrays import Floats, Ints

# The columns of a step's inputs. Any number of real inputs follow from NUMBERS on.
STATE, ACTION, NEXT_STATE, TERMINATED, NUMBERS = range(5)
TABLE_SIZE = 256  # a table has entries for so many of the most frequent cases
_WAVES = 100
_BUMPS = np.array([-1.5, -0.5, 0.5, 1.5])
_MOST_BUMPS = 64  # of inputs; more get none
_MOST_PRODUCTS = 128
_CLIP = 5.0
_CHUNK = 4096  # steps whose features are held at once
_TABLES = 7


class Layout(NamedTuple):
    """What a step's inputs hold.

    Attributes:
        states: The size of a `Discrete` observation space, or 0.
        actions: The size of a `Discrete` action space, or 0.
        observed: How many of the numbers describe the observation that was acted on. They come first. With the
            user's features, it is a bound that takes in all of them.
    """

    states: int
    actions: int
    observed: int


@dataclass(frozen=True)
class Features:
    """A map from steps' inputs to their features, adapted to the steps that a fit was made from.

    Attributes:
        layout: What the inputs hold.
        centre: The mean of each number.
        scale: Its standard deviation; infinite if it has not varied, so that it is ignored.
        waves: The random Fourier features' frequencies for each standardised number, and then their phases.
        keys: The sorted keys of the tables' entries.
        terminal: The sorted `Discrete` states that have always terminated an episode.
    """

    layout: Layout
    centre: Floats
    scale: Floats
    waves: Floats
    keys: Ints
    terminal: Ints

    @classmethod
    def adapted_to(cls, inputs: Floats, layout: Layout) -> "Features":
        """Return the features for steps like `inputs[step][column]`."""
        numbers = inputs[:, NUMBERS:]
        scale = np.where(np.ptp(numbers, axis=0) > 0, numbers.std(axis=0), np.inf)
        rng = np.random.default_rng(0)
        waves = rng.normal(size=(scale.size + 1, _WAVES if scale.size else 0)) / np.sqrt(max(scale.size, 1))
        waves[-1] = rng.uniform(0, 2 * np.pi, waves.shape[1])
        reached, ended = inputs[:, NEXT_STATE].astype(np.int64), inputs[:, TERMINATED] > 0
        terminal = np.setdiff1d(reached[ended], reached[~ended])
        kept = [np.zeros(0, np.int64)]
        for column in _keys(inputs, layout, terminal).T:
            keys, counts = np.unique(column, return_counts=True)
            if keys.size > 1:
                kept.append(keys[np.argsort(-counts, kind="stable")[:TABLE_SIZE]])
        return cls(layout, numbers.mean(axis=0), scale, waves, np.sort(np.concatenate(kept)), terminal)

    def _smooth(self, inputs: Floats) -> list[Floats]:
        """Return each family of the numbers' features, as `[step][group][member]`. A group shares one variance."""
        values = ((inputs[:, NUMBERS:] - self.centre) / self.scale).clip(-_CLIP, _CLIP)[:, :, None]
        families = [values, (values**2 - 1) / np.sqrt(2)]
        if 0 < self.scale.size <= _MOST_BUMPS:
            families.append(np.exp(-((values - _BUMPS) ** 2)))
        angles = (values[:, :, 0] @ self.waves[:-1] + self.waves[-1]).astype(np.float32)
        families.append(np.cos(angles)[:, None] * np.sqrt(2 / _WAVES))
        observed = values[:, : self.layout.observed]
        if 0 < self.layout.actions * observed.shape[1] <= _MOST_PRODUCTS:
            chosen = inputs[:, ACTION, None] == np.arange(self.layout.actions)
            families.append(observed * (chosen - 1 / self.layout.actions)[:, None])
        return families

    def _dense(self, inputs: Floats) -> Floats:
        families = self._smooth(inputs) if self.scale.size else []
        return np.hstack(
            [np.ones((len(inputs), 1)), *(family.reshape(len(inputs), -1) for family in families)]
        )

    def _entries(self, inputs: Floats) -> Ints:
        """Return each step's entry in each table, as an index into `keys`, which is one past the end if it has none."""
        keys = _keys(inputs, self.layout, self.terminal)
        places = self.keys.searchsorted(keys)
        return np.where(np.append(self.keys, -1)[places] == keys, places, self.keys.size)

    def structure(self) -> tuple[Ints, Ints]:
        """Return the group and the family of each feature. The first feature is the constant 1."""
        blank = np.zeros((1, NUMBERS + self.scale.size))
        shapes = [(1, 1), *(family.shape[1:] for family in (self._smooth(blank) if self.scale.size else []))]
        sizes = [members for groups, members in shapes for _ in range(groups)] + [1] * self.keys.size
        families = np.repeat(np.arange(len(shapes)), [groups * members for groups, members in shapes])
        return np.repeat(np.arange(len(sizes)), sizes), np.append(families, len(shapes) + self.keys % _TABLES)

    def summed(self, shares: sparse.csc_array, inputs: Floats) -> Floats:
        """Return `shares[row][step]` times the features of `inputs`, without holding all those features at once."""
        entries = self._entries(inputs)
        tables = sparse.csr_array(
            (np.ones(entries.size), entries.ravel(), np.arange(len(inputs) + 1) * entries.shape[1]),
            shape=(len(inputs), self.keys.size + 1),
        )
        dense = sum(
            shares[:, start : start + _CHUNK] @ self._dense(inputs[start : start + _CHUNK])
            for start in range(0, len(inputs), _CHUNK)
        )
        return np.hstack([dense, (shares @ tables).toarray()[:, :-1]])

    def times(self, inputs: Floats, coefficients: Floats) -> Floats:
        """Return the features of `inputs` times `coefficients`: one number for each step."""
        split = coefficients.size - self.keys.size
        totals = np.zeros(len(inputs))
        for start in range(0, len(inputs), _CHUNK):
            totals[start : start + _CHUNK] = (
                self._dense(inputs[start : start + _CHUNK]) @ coefficients[:split]
            )
        if self.keys.size:
            totals += np.append(coefficients[split:], 0)[self._entries(inputs)].sum(axis=1)
        return totals


def _keys(inputs: Floats, layout: Layout, terminal: Ints) -> Ints:
    """Return the key of each step's case in each table, as `[step][table]`. No two tables share a key."""
    state, action, next_state, terminated = inputs[:, :NUMBERS].astype(np.int64).T
    if layout.states:
        terminated = terminal.searchsorted(next_state, "right") - terminal.searchsorted(next_state)
    changed = state != next_state
    pair = (state * layout.actions + action) * bool(layout.states)
    cases = (
        terminated,
        action,
        changed,
        (2 * action + changed) * bool(layout.states),
        state,
        next_state,
        pair,
    )
    return np.array(cases, np.int64).T * _TABLES + np.arange(_TABLES)
