"""What every delay law offers."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs import checks
from seqtask_envs.arrays import Floats

# Wider than any horizon, and dense enough that two smooth laws cross at most once in a cell.
_GRID = np.unique(np.concatenate([np.arange(4096.0), np.floor(np.geomspace(4096, 1e300, 30_000))]))


class Delay(ABC):
    """A law on the rounds 0, 1, 2, ... and infinity, which means that the reward never arrives.

    A subclass gives `survival` and `parameters`. It may give a faster `quantile`.
    """

    kind: ClassVar[str]

    @abstractmethod
    def _survival(self, steps: Floats) -> Floats:
        """P(delay > steps), for finite whole steps from 0."""

    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """The constructor's keywords."""

    @property
    @abstractmethod
    def mean(self) -> float:
        """The mean delay; infinite for a heavy tail, or if any reward is lost."""

    @property
    def never(self) -> float:
        """The probability that a reward never arrives."""
        return 0.0

    def landmarks(self) -> Floats:
        """Steps at which the probabilities jump or change quickly."""
        return np.zeros(0)

    def survival(self, steps: ArrayLike) -> Floats:
        """P(delay > steps). At infinity, the probability of never arriving."""
        steps = np.floor(np.asarray(steps, dtype=np.float64))
        with np.errstate(divide="ignore", over="ignore"):
            inner = self._survival(np.clip(steps, 0, _GRID[-1]))
        return np.where(steps < 0, 1.0, np.where(np.isinf(steps), self.never, inner))[()]

    def cdf(self, steps: ArrayLike) -> Floats:
        """The probability of arriving within `steps` rounds."""
        return 1 - self.survival(steps)

    def pmf(self, steps: ArrayLike) -> Floats:
        """P(delay = steps)."""
        steps = np.asarray(steps, dtype=np.float64)
        mass = np.where(steps == np.floor(steps), self.survival(steps - 1) - self.survival(steps), 0.0)
        return np.where(steps == np.inf, self.never, mass)[()]

    def quantile(self, levels: Floats) -> Floats:
        """The least delay whose cdf exceeds each level in [0, 1)."""
        cell = np.searchsorted(np.maximum.accumulate(self.cdf(_GRID)), levels, side="right")
        low, high = _GRID[np.maximum(cell - 1, 0)], np.array(np.append(_GRID, np.inf)[cell], ndmin=1)
        low, levels = np.atleast_1d(low, levels)
        while (wide := np.isfinite(high) & (high - low > np.maximum(1, low * 2**-50))).any():
            middle = np.floor((low[wide] + high[wide]) / 2)
            enough = self.cdf(middle) > levels[wide]
            low[wide], high[wide] = np.where(enough, low[wide], middle), np.where(enough, middle, high[wide])
        return high.reshape(np.shape(cell))

    def draw(self, uniforms: Floats) -> Floats:
        """One delay for each uniform number. Floats, so that no delay is cut short."""
        return self.quantile(uniforms)

    def sample(self, size: int | tuple[int, ...], seed: int | np.random.Generator | None = None) -> Floats:
        return self.draw(np.random.default_rng(seed).random(size))

    def total_variation(self, other: "Delay") -> float:
        """½ Σ_k |p(k) − q(k)| over all steps and infinity, with no tail cut off.

        The steps are cut into cells on which p − q keeps its sign, and each cell's mass comes from the
        survival functions. A cell whose ends differ in sign is halved until none does.
        """
        if not isinstance(other, Delay):
            raise checks.InputError(f"other must be a delay law, not {checks.brief(other)}")
        marks = np.concatenate([self.landmarks(), other.landmarks()])
        ends = np.unique(np.concatenate([[-1.0], _GRID, marks, marks - 1]))
        for _ in range(64):
            low, high = ends[:-1], ends[1:]
            probe = np.maximum(1, np.floor((high - low) * 1e-6))
            head = self._excess(other, low, low + probe)
            crossing = (head * self._excess(other, high - probe, high) < 0) & (high - low > 1)
            crossing &= self.survival(low) - self.survival(high) > 1e-15
            if not crossing.any():
                break
            ends = np.union1d(ends, np.floor((low[crossing] + high[crossing]) / 2))
        finite = np.abs(self._excess(other, ends, np.append(ends[1:], np.inf))).sum()
        return float(min(1.0, (finite + abs(self.never - other.never)) / 2))

    def _excess(self, other: "Delay", low: Floats, high: Floats) -> Floats:
        return (self.survival(low) - self.survival(high)) - (other.survival(low) - other.survival(high))

    def to_dict(self) -> dict[str, Any]:
        """The table that `make_delay` turns back into this law."""
        return {"kind": self.kind, **checks.plain(self.parameters())}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Delay) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(self.kind)

    def __repr__(self) -> str:
        keywords = ", ".join(f"{key}={checks.brief(value)}" for key, value in self.parameters().items())
        return f"{type(self).__name__}({keywords})"
