"""Checking each fit on arrivals that it was not fitted to, and deciding whether its rewards are to be used."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from seqtask_envs.support.arrays import Bools, Floats
from wrappers.reward_fit.features import Layout
from wrappers.reward_fit.fit import RewardFit, fit_rewards
from wrappers.reward_fit.rounds import Rounds, in_blocks

_FEWEST_BLOCKS = 12  # a check with fewer is filled up from the checks before it
_FOLDS = 5
_FEW_BAGS = 40
_LEVEL = 0.01
_LEAST_SCORE = 0.01


@dataclass
class HeldOutCheck:
    """Compares a fit's errors on new arrivals with those of a constant reward that has the same lags.

    A fit starts to be used once it is better in a t-test at the 1% level, and is used until it is better no longer.

    Attributes:
        score: The share of the constant's squared error that the fit removes; None before the first check.
        passed: Whether the fit's rewards are to be used.
    """

    score: float | None = None
    passed: bool = False
    # The absolute errors that count, as [the constant, the fit][block]
    _errors: Floats = field(default_factory=lambda: np.zeros((2, 0)))

    def update(self, fit: RewardFit, inputs: Floats, rounds: Rounds, new: Bools) -> None:
        """Check `fit` on the `new` ones among `rounds`, whose steps have these `inputs`."""
        seen = np.bincount(rounds.run, ~new).astype(np.int64)
        # Blocks are longer than the lags' spread, so that most of the noise of when a reward arrives cancels.
        blocks = in_blocks(rounds, fit.lags, 1 + 2 * fit.lags.spread, cut_at=seen)
        held_out = blocks.members @ ~new == 0
        if not held_out.any():
            return
        constant = rounds.constant_reward()
        if constant and not fit.coefficients[1:].any() and np.isclose(constant, fit.mean, rtol=1e-6, atol=0):
            self.score, self.passed = 1.0, True  # nothing is left to explain
            return
        # Where returns come whole episodes late, even that longer episodes earn more is worth knowing.
        sizes = rounds.sizes if rounds.flushed.any() else np.full(new.size, rounds.sizes.mean())
        rewards = np.column_stack([fit.mean * sizes, rounds.steps @ fit.predict(inputs)])
        sums = blocks.sums(rounds, fit.mean * rounds.sizes.mean())
        errors = np.abs(sums - (blocks.shares @ rewards).T)[:, held_out]
        self._judge(
            np.hstack([self._errors, errors])[:, -max(_FEWEST_BLOCKS, errors.shape[1]) :],
            fit.lags.chances[0] / rounds.sizes.mean(),
        )

    def cross_validate(self, inputs: Floats, rounds: Rounds, layout: Layout) -> None:
        """If `rounds` are a few bags, check afresh by fitting to some and predicting the rest. Otherwise do nothing.

        Whole returns come so seldom that waiting for enough new ones would hold a good fit back for many episodes.
        Bags share no rewards, so any of them can be held out. The arguments are those of `fit_rewards`.
        """
        count = rounds.run.size
        if not (rounds.flushes.all() and _FOLDS <= count <= _FEW_BAGS) or rounds.constant_reward():
            return
        errors = np.zeros((2, count))
        for fold in range(_FOLDS):
            kept = np.arange(count) % _FOLDS != fold
            fit = fit_rewards(inputs[kept.repeat(rounds.sizes)], rounds.of_bags(kept), layout)
            rewards = np.array([fit.mean * rounds.sizes, rounds.steps @ fit.predict(inputs)])
            errors[:, ~kept] = np.abs(rounds.arrived - rewards)[:, ~kept]
        self._judge(errors, on_time=0.0)

    def _judge(self, errors: Floats, on_time: float) -> None:
        """Score the fit by these `errors`. The share `on_time` of the rewards arrives without delay."""
        self._errors = errors
        baseline, own = errors / (errors.max() or 1.0)
        self.score = float(1 - (own @ own) / (baseline @ baseline)) if baseline.any() else 0.0
        # A fit must explain more than what arrives on time would, or passing that on is better.
        bar = max(_LEAST_SCORE, on_time**2)
        self.passed = bool(self.score > bar and (self.passed or _is_clearly_positive(baseline - own)))


def _is_clearly_positive(gains: Floats) -> bool:
    count = gains.size
    if count < 3:
        return False
    return bool(gains.mean() > stdtrit(count - 1, 1 - _LEVEL) * gains.std(ddof=1) / np.sqrt(count))
