"""Adding up the rewards of several steps, for `BaggedReward` and for a delay in episodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqtask_envs.engine.delay_line import AbandonedEpisodes
from seqtask_envs.support.arrays import Bools, Floats
from seqtask_envs.support.checks import InputError


class RewardRecords(NamedTuple):
    """One reward with its outcomes from each env, as `records[field][env]`. The `absent` envs send none."""

    records: Floats
    absent: Bools | None = None

    def sized(self, fields: int) -> Floats:
        """Return `records`, after checking that each has so many `fields`, as the first did."""
        if len(self.records) != fields:
            raise InputError('info["outcome"] must have the same length in every step')
        return self.records


class OpenBags:
    """The sum of each env's rewards, and of its outcome vectors, since its last bag was closed.

    Args:
        envs: The number of envs.
        every: The steps after which a bag closes, or None if only the end of an episode closes it.

    Attributes:
        dropped: The number of bags that a reset has discarded.
    """

    def __init__(self, envs: int, every: int | None) -> None:
        self.dropped = 0
        self._every = every
        self._sums: Floats | None = None  # [field][env], once the number of fields is known
        self._filled = np.zeros(envs, bool)  # around a delay, nothing may have arrived
        self._steps = np.zeros(envs, np.int64)
        self._clock = 0
        self._episodes = AbandonedEpisodes(envs)

    @property
    def pending(self) -> int:
        """The number of open bags that hold a reward."""
        return int(self._filled.sum())

    def add(self, batches: Sequence[RewardRecords], ended: Bools | bool, idle: Bools | None) -> Bools:
        """Add one step's `batches` of rewards, and return flags for the envs whose bag must now be closed.

        `ended` marks the envs whose episode ends in this step, and `idle` those that only reset in it.
        """
        for batch in batches:
            if self._sums is None:
                self._sums = np.zeros_like(batch.records)
            present = True if batch.absent is None else ~batch.absent
            np.add(self._sums, batch.sized(len(self._sums)), out=self._sums, where=present)
            self._filled |= present
        self._clock += 1
        self._steps += 1 if idle is None else ~idle
        self._episodes.ended += int(np.count_nonzero(ended))
        return np.asarray((self._steps == (self._every or -1)) | ended)

    def close(self, envs: Bools) -> list[RewardRecords]:
        """Empty the bags of `envs`, and return their sums as one batch; or as none, if no reward has come yet."""
        self._steps[envs] = 0
        if self._sums is None:
            return []
        sums = RewardRecords(self._sums.copy(), ~(envs & self._filled))
        self._sums[:, envs] = 0
        self._filled[envs] = False
        return [sums]

    def abandon(self, envs: Bools, seeded: Bools, may_be_cut: bool) -> None:
        """Drop the open bags of the `envs` that are reset. Raise `InputError` if most episodes are cut short so.

        Those that are `seeded` start afresh, and do not count as cut short. `may_be_cut` is as in `AbandonedEpisodes`.
        """
        owed = int((self._filled & envs & ~seeded).sum())
        self._episodes.note_reset(owed, self._clock, may_be_cut, "it")
        self.dropped += int((self._filled & envs).sum())
        self.close(envs)
