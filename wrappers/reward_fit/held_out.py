"""Checking each fit on arrivals that it was not fitted to, and deciding whether its rewards are to be used."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import stdtrit

from seqtask_envs.support.arrays import Bools, Floats, Ints
from wrappers.reward_fit.features import Layout
from wrappers.reward_fit.fit import RewardFit, fit_rewards
from wrappers.reward_fit.rounds import Rounds, in_blocks

_FEWEST_BLOCKS = 12  # a score with fewer is filled up from the checks before it
_FEWEST_EPISODES = 8  # and so is a test
_ENDLESS = 1 / 3  # an episode with more than this share of the window's steps counts anew at each check
_FOLDS = 5
_FEW_RUNS = 40
_LEVEL = 0.05  # over the number of episodes: the test is repeated at each fit, and can be stricter with more
_LEAST_SCORE = 0.01
_FAIR_GAIN = 0.1  # an episode's gain is the difference of its two errors over their sum


@dataclass
class HeldOutCheck:
    """Compares a fit's errors on new arrivals with those of a constant reward that has the same lags.

    A fit starts to be used once it is better in a t-test, and is used until it is better no longer.
    Each episode is one observation of that test, since something hidden may move all of an episode's errors together.

    Attributes:
        score: The share of the constant's squared error that the fit removes; None before the first check.
        passed: Whether the fit's rewards are to be used.
    """

    score: float | None = None
    passed: bool = False
    # The absolute errors that count, as [the constant, the fit][block], and both totals for each of the latest episodes
    _errors: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    _totals: dict[tuple[int, int], Floats] = field(default_factory=dict)
    _checks: int = 0

    def update(self, fit: RewardFit, inputs: Floats, rounds: Rounds, new: Bools) -> None:
        """Check `fit` on the `new` ones among `rounds`, whose steps have these `inputs`."""
        errors, firsts = _block_errors(fit, inputs, rounds, new)
        if not firsts.size:
            return
        constant = rounds.constant_reward()
        if constant and not fit.coefficients[1:].any() and np.isclose(constant, fit.mean, rtol=1e-6, atol=0):
            self.score, self.passed = 1.0, True  # nothing is left to explain
            return
        self._judge(errors, firsts, rounds, fit)

    def cross_validate(self, inputs: Floats, rounds: Rounds, layout: Layout) -> None:
        """If no fit has passed and `rounds` are a few episodes, fit to some of them and check on the rest.

        Waiting for enough new episodes would hold a good fit back for long. Where rewards carry over into later
        episodes, none can be held out, and this does nothing. The arguments are those of `fit_rewards`.
        """
        episodes, places = np.unique(rounds.episode, return_inverse=True)
        carries = np.diff(places)[np.diff(rounds.run) == 0].any() or rounds.headless.all()
        few = episodes.size >= _FOLDS and rounds.lengths.size <= _FEW_RUNS
        if self.passed or carries or not few or rounds.constant_reward():
            return
        found = []
        for fold in range(_FOLDS):
            kept = places % _FOLDS != fold
            fit = fit_rewards(inputs[kept.repeat(rounds.sizes)], rounds.of_runs(kept), layout)
            found.append(_block_errors(fit, inputs, rounds, ~kept))
        errors, firsts = (np.hstack(parts) for parts in zip(*found, strict=True))
        if firsts.size:
            self._errors, self._totals = np.zeros((2, 0)), {}
            self._judge(errors[:, firsts.argsort()], np.sort(firsts), rounds, fit)

    def _judge(self, errors: Floats, firsts: Ints, rounds: Rounds, fit: RewardFit) -> None:
        """Take in the results of `_block_errors` for `fit` on `rounds`, and decide whether the fit has passed."""
        self._errors = np.hstack([self._errors, errors])[:, -max(_FEWEST_BLOCKS, firsts.size) :]
        baseline, own = self._errors / (self._errors.max() or 1.0)
        self.score = float(1 - (own @ own) / (baseline @ baseline)) if baseline.any() else 0.0
        # A fit must explain more than what arrives on time would, or passing that on is better.
        scores = self.score > max(_LEAST_SCORE, (fit.lags.chances[0] / rounds.sizes.mean()) ** 2)
        self._add_to_episodes(errors, firsts, rounds)
        baseline, own = np.transpose(list(self._totals.values()))
        gains = (baseline - own) / np.maximum(baseline + own, np.finfo(float).tiny)
        if self.passed:  # one episode unlike any before can sink the score, so that alone does not stop a fit
            self.passed = bool(scores or gains.mean() > _FAIR_GAIN)
        else:
            self.passed = bool(scores and _is_clearly_positive(gains))

    def _add_to_episodes(self, errors: Floats, firsts: Ints, rounds: Rounds) -> None:
        self._checks += 1
        episodes, places = np.unique(rounds.episode, return_inverse=True)
        endless = np.bincount(places, rounds.sizes) > _ENDLESS * rounds.sizes.sum()
        totals = np.array([np.bincount(places[firsts], own) for own in errors], np.float64)
        checked = np.unique(places[firsts])
        for place in checked:
            key = int(episodes[place]), self._checks if endless[place] else 0
            self._totals[key] = self._totals.pop(key, 0.0) + totals[:, place]
        self._totals = dict(list(self._totals.items())[-max(_FEWEST_EPISODES, checked.size) :])


def _block_errors(fit: RewardFit, inputs: Floats, rounds: Rounds, new: Bools) -> tuple[Floats, Ints]:
    """Return the absolute errors `[the constant, the fit][block]` in the `new` rounds, and each block's first round."""
    seen = np.bincount(rounds.run, ~new).astype(np.int64)
    # Blocks are longer than the lags' spread, so that most of the noise of when a reward arrives cancels.
    blocks = in_blocks(rounds, fit.lags, 1 + 2 * fit.lags.spread, cut_at=seen)
    held_out = blocks.members @ ~new == 0
    # Where returns come whole episodes late, even that longer episodes earn more is worth knowing.
    sizes = rounds.sizes if rounds.flushed.any() else np.full(new.size, rounds.sizes.mean())
    rewards = np.column_stack([fit.mean * sizes, rounds.steps @ fit.predict(inputs)])
    sums = blocks.sums(rounds, fit.mean * rounds.sizes.mean())
    firsts = blocks.members.indices[blocks.members.indptr[:-1]].astype(np.int64)
    return np.abs(sums - (blocks.shares @ rewards).T)[:, held_out], firsts[held_out]


def _is_clearly_positive(gains: Floats) -> bool:
    count = gains.size
    if count < 3:
        return False
    return bool(gains.mean() > stdtrit(count - 1, 1 - _LEVEL / count) * gains.std(ddof=1) / np.sqrt(count))
