"""What has arrived, round by round, and which rounds' rewards each arrival may hold.

A *round* is the unit in which the delay counts: a step, a bag or an episode. A *run* is a sequence of rounds that no
reward leaves: an episode, or, where rewards carry over, all that one env has played since it was seeded.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from seqtask_envs.support.arrays import Bools, Floats, Ints

UNBOUNDED = (-np.inf, np.inf)
_MOST_REACHED = 48  # of blocks, by one reward


class Lags(NamedTuple):
    """An estimate of the delay's distribution.

    Attributes:
        chances: The chance that a reward arrives so many rounds late, from 0.
        delivered: The chance that it is not lost. What `chances` lack of this arrives only when a run is flushed.
    """

    chances: Floats
    delivered: float

    @property
    def span(self) -> tuple[int, int]:
        """The least and the greatest lag that has a chance."""
        possible = np.flatnonzero(self.chances)
        return (int(possible[0]), int(possible[-1])) if possible.size else (0, 0)

    @property
    def spread(self) -> int:
        """The width of the shortest range of lags that holds half of `chances`, which outliers hardly change."""
        by_then = self.chances.cumsum()
        ends = by_then.searchsorted(by_then - self.chances + by_then[-1] / 2)
        return int((ends - np.arange(ends.size))[ends < ends.size].clip(0).min())


@dataclass(frozen=True)
class Rounds:
    """The rounds of some runs, one run after another.

    Attributes:
        sizes: The number of steps in each round.
        arrived: The sum that arrived in each round.
        counts: The number of rewards in that sum, or None if it was not shown.
        run: The index of each round's run, from 0.
        episode: A number that each round shares with the other rounds of its episode.
        flushed: For each run, whether its last round delivered all that was in flight.
        headless: For each run, whether its first rounds are missing, so that rewards of unknown steps arrive in it.
        bounds: The least and the greatest reward of one step that has been seen to arrive.
    """

    sizes: Ints
    arrived: Floats
    counts: Floats | None
    run: Ints
    episode: Ints
    flushed: Bools
    headless: Bools
    bounds: tuple[float, float] = UNBOUNDED

    @cached_property
    def lengths(self) -> Ints:
        """The number of rounds in each run."""
        return np.bincount(self.run)

    @cached_property
    def age(self) -> Ints:
        """The number of rounds before each round in its run."""
        starts: Ints = self.lengths.cumsum() - self.lengths
        return np.arange(self.run.size) - starts.take(self.run)

    @cached_property
    def flushes(self) -> Bools:
        """Whether each round delivered all that was in flight."""
        return np.asarray(self.flushed[self.run] & (self.age == self.lengths[self.run] - 1))

    @cached_property
    def steps(self) -> sparse.csc_array:
        """The matrix `[round][step]` that adds up the steps of each round."""
        owners = np.repeat(np.arange(self.sizes.size), self.sizes)
        return sparse.csc_array((np.ones(owners.size), owners, np.arange(owners.size + 1)))

    @cached_property
    def mean_arrival(self) -> float:
        """The mean of a reward that has arrived; with sums alone, of what has arrived in a round."""
        return float(
            self.arrived.mean() if self.counts is None else self.arrived.sum() / max(self.counts.sum(), 1)
        )

    @cached_property
    def typical_arrival(self) -> float:
        """The median over the rounds of the mean reward that arrived in each; 0 with sums alone."""
        if self.counts is None or not self.counts.any():
            return 0.0
        return float(np.median(self.arrived[self.counts > 0] / self.counts[self.counts > 0]))

    def of_runs(self, kept: Bools) -> "Rounds":
        """Return the `kept` ones of these rounds, which must make up whole runs."""
        counts = None if self.counts is None else self.counts[kept]
        runs, run = np.unique(self.run[kept], return_inverse=True)
        own = self.sizes[kept], self.arrived[kept], counts, run, self.episode[kept]
        return Rounds(*own, self.flushed[runs], self.headless[runs], self.bounds)

    def constant_reward(self) -> float:
        """Return the reward that every step has evidently earned, as on CartPole, or 0 if there is no such number."""
        size, alike = self.sizes[0], not np.ptp(self.sizes)
        if alike and self.counts is not None:
            totals, steps = self.arrived[self.counts > 0], size * self.counts[self.counts > 0]
        elif (
            alike and size > 1 and not self.flushed.any()
        ):  # sums of late episodes, from the first to arrive on
            totals = self.arrived[self.age >= self.age[self.arrived != 0].min(initial=self.age.size)]
            steps = np.full(totals.size, size, np.float64)
        else:
            whole = self.flushed & ~self.headless
            totals = np.bincount(self.run, self.arrived)[whole].astype(np.float64)
            steps = np.bincount(self.run, self.sizes)[whole].astype(np.float64)
        each = totals / steps
        return float(each[0]) if each.size > 2 and np.allclose(each, each[0], rtol=1e-6, atol=0) else 0.0


class Blocks(NamedTuple):
    """The arrivals added up over blocks of rounds. Each block is one equation for the rewards.

    Attributes:
        shares: The chance `[block][round]` that a round's reward arrives in a block.
        members: The matrix `[block][round]` that adds up the rounds of each block.
    """

    shares: sparse.csr_array
    members: sparse.csr_array

    def sums(self, rounds: Rounds, worth: float) -> Floats:
        """Return what arrived in each block, less the luck in how many rewards did, if each is `worth` so much."""
        sums: Floats = self.members @ rounds.arrived
        if rounds.counts is not None:
            sums -= worth * (self.members @ rounds.counts - self.shares.sum(axis=1))
        return sums


def in_blocks(rounds: Rounds, lags: Lags, length: int, cut_at: Ints | None = None) -> Blocks:
    """Cut each run into blocks of `length` rounds or more, and work out where the rewards arrive if `lags` is right.

    A block starts at each run's age in `cut_at`, by default 0. Blocks that no known round reaches are left out, and so
    are those that a headless run's missing rounds may reach.
    """
    least, greatest = lags.span
    length = max(length, 1 + (greatest - least) // _MOST_REACHED)
    padding = np.zeros_like(rounds.lengths) if cut_at is None else -cut_at % length
    lengths = rounds.lengths + padding
    counts = -(-lengths // length)  # of blocks, in each run
    run = rounds.run[:, None]
    time, offset, last = rounds.age[:, None] + padding[run], (counts.cumsum() - counts)[run], counts[run] - 1

    # A reward may arrive in a few blocks in a row, and what is left of its chance goes to the flush.
    reached = (time + least) // length + np.arange(-(-(greatest - least) // length) + 1)
    ends = np.minimum((reached + 1) * length, lengths[run])
    by_then = np.append(0, lags.chances.cumsum())[np.minimum(ends - time, lags.chances.size)]
    left = np.maximum(lags.delivered - by_then[:, -1:], 0) * rounds.flushed[run]
    chances = np.hstack([np.diff(by_then, prepend=0), left])
    places = offset + np.hstack([np.minimum(reached, last), last])
    kept = chances > 1e-9
    shape = (counts.sum(), run.size)
    shares = sparse.csr_array((chances[kept], (places[kept], kept.nonzero()[0])), shape=shape)

    own = (offset + time // length).ravel()
    members = sparse.csr_array((np.ones(run.size), (own, np.arange(run.size))), shape=shape)
    unknown = rounds.headless[rounds.run] & ((rounds.age < greatest) | rounds.flushes)
    usable = np.flatnonzero((shares.sum(axis=1) > 1e-3) & (members @ unknown == 0))
    return Blocks(shares[usable], members[usable])
