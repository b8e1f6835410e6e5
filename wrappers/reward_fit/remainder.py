"""The part of the reward that a fit misses, which is paid when it arrives.

An agent can learn from a reward that is only a few steps late. A fit that explains a part of such a reward must not
hide the rest, so a step then earns its prediction, plus what arrived in it, less what the fit expected to arrive. Over
time that adds up to what arrived, as does the correction in RUDDER (Arjona-Medina et al., 2019).
"""

import numpy as np

from seqtask_envs.support.arrays import Floats
from wrappers.reward_fit.rounds import Lags, Rounds, in_blocks

_DISCOUNT = 0.9  # for each step of waiting, since a later remainder is more noise to an agent and less signal
_NEGLIGIBLE = 0.01  # a discounted share of the rewards' variance
_BLOCK = 16  # times the lags' spread, so that few rewards cross a block's ends
_LUCK = 2.0  # errors up to so many times the variance that the delay causes are put down to the delay


def is_worth_paying(rounds: Rounds, lags: Lags, rewards: Floats) -> bool:
    """Return whether the `rewards` predicted for the `rounds` miss enough, and it arrives soon enough, to be paid."""
    weight = _DISCOUNT ** _typical_wait(rounds, lags)
    if weight < _NEGLIGIBLE:
        return False
    blocks = in_blocks(rounds, lags, 1 + _BLOCK * lags.spread)
    worth = 0.0 if rounds.counts is None else float(rewards.mean())
    errors = blocks.sums(rounds, worth) - blocks.shares @ rewards
    luck = (blocks.shares - blocks.shares.power(2)) @ (rewards - worth) ** 2
    missed = errors @ errors - _LUCK * luck.sum()
    explained = blocks.shares @ (rewards - rounds.sizes * rewards.sum() / rounds.sizes.sum())
    return bool(weight * missed > _NEGLIGIBLE * (abs(missed) + explained @ explained))


def _typical_wait(rounds: Rounds, lags: Lags) -> float:
    """Return the mean number of steps for which a step's reward waits, if it has the median lag or is flushed."""
    by_then = lags.chances.cumsum()
    median = by_then.searchsorted((lags.delivered if rounds.flushed.any() else by_then[-1]) / 2)
    left = rounds.lengths[rounds.run] - 1 - rounds.age
    waits = (
        left if median == by_then.size else np.where(rounds.flushed[rounds.run], left.clip(0, median), median)
    )
    return float(np.average(waits * rounds.sizes.mean() + (rounds.sizes - 1) / 2, weights=rounds.sizes))


class Advances:
    """The predicted rewards that one env has been paid, and that have yet to arrive."""

    def __init__(self) -> None:
        self._open = 0.0  # of the round that is under way
        self._due = np.zeros(1)  # in each round from this one on
        self._at_flush = 0.0

    def settle(self, advance: float, lags: Lags, closes: bool, flushes: bool) -> float:
        """Note a step's `advance`, and return how much of all the advances should arrive in that step.

        `closes` says whether the step ends its round, and `flushes` whether all that is in flight arrives in it.
        """
        self._open += advance
        if not closes:
            return 0.0
        due = np.zeros(max(self._due.size, lags.chances.size + 1))
        due[: self._due.size] = self._due
        due[: lags.chances.size] += self._open * lags.chances
        at_flush = self._at_flush + self._open * max(lags.delivered - lags.chances.sum(), 0)
        self._open = 0.0
        self._due, self._at_flush = (np.zeros(1), 0.0) if flushes else (due[1:], at_flush)
        return float(due.sum() + at_flush if flushes else due[0])
