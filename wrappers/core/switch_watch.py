"""Noticing a task switch that cannot come."""

from collections.abc import Sequence

from seqtask_envs.model.schedule import NEVER
from seqtask_envs.support.cautions import Once
from seqtask_envs.support.checks import InputError

_USE_TOTAL = 'to count across episodes, pass clock="total"'


class SwitchWatch:
    """Follows the episodes under a `TaskSwitch`, and raises `InputError` once a scheduled switch plainly cannot come.

    Args:
        starts: The step at which each task starts.
        carries_clock: Whether those count across episodes.
    """

    def __init__(self, starts: Sequence[int], carries_clock: bool) -> None:
        self._starts = [start for start in starts if 0 < start < NEVER]
        self._carries_clock = carries_clock
        self._steps = 0  # of the present episode
        self._ended = False
        self._truncated = False
        # These describe the whole episodes in a row after each of which the clock went back to 0.
        self._total = 0
        self._longest = 0
        self._cut_at_longest = 0
        self._once = Once()

    def check_limit(self, limit: int | None) -> None:
        """Raise `InputError` if episodes of at most `limit` steps never reach some switch."""
        if limit is not None and not self._carries_clock and self._starts and self._starts[-1] >= limit:
            raise InputError(
                f"at: a task starts at step {self._starts[-1]:,} of an episode, but episodes are cut off after "
                f"{limit:,} steps; {_USE_TOTAL}"
            )

    def step(self, terminated: bool, truncated: bool, cut: bool = False) -> None:
        """Count a step. `cut` says that a time limit outside is ending the episode."""
        if self._ended:  # the env has reset itself, which takes no seed
            self.reset(restarts_clock=not self._carries_clock)
        self._steps += 1
        self._ended = terminated or truncated
        self._truncated = (truncated or cut) and not terminated

    def reset(self, restarts_clock: bool) -> None:
        """Note a reset. `restarts_clock` is False if the count of steps goes on, or if `set_phase` holds a task."""
        steps, ended, truncated = self._steps, self._ended or self._truncated, self._truncated
        self._steps, self._ended, self._truncated = 0, False, False
        if not restarts_clock or (self._carries_clock and not ended):
            self._total = self._longest = self._cut_at_longest = 0
            return
        if steps > self._longest:
            self._longest, self._cut_at_longest = steps, 0
        self._total += steps
        self._cut_at_longest += truncated and steps == self._longest
        if self._cut_at_longest > 2:
            self.check_limit(self._longest)
        missed = [start for start in self._starts if self._longest <= start < self._total]
        if missed and self._carries_clock:
            raise InputError(
                f'clock="total" counts from the last reset with a seed, and every reset has had one, so after '
                f"{self._total:,} steps the switch at step {missed[0]:,} has not come. Seed only the first reset"
            )
        if missed:
            self._once.warn(
                f"TaskSwitch counts steps within an episode, and no episode has yet lasted until the switch at step "
                f"{missed[0]:,}; {_USE_TOTAL}"
            )
