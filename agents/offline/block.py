"""The offline learner for anonymous delays that relies on long blocks of one action."""

import numpy as np

from agents.offline.tallies import (
    Tallies,
    TallyLearner,
)
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, ratio

_SETTLED = 0.95  # the share of the arriving rewards that the default `settle` waits for


class BlockLearner(TallyLearner):
    """Learns the best action under an anonymous delay, from the rewards that arrive late in a block of one action.

    A reward is credited to the action being played only if that action has been unchanged for `settle` rounds, and is
    otherwise discarded. An anonymous reward does not say which context earned it, so the policy ignores the context.

    Args:
        env: An env, whose last task is the one to learn, or a `Task`.
        settle: The rounds to wait after each change of action. By default it is the delay within which 95% of the
            rewards that ever arrive do so, by the task's stated delay distribution.
        seed: The seed of the random numbers that `act` uses.
    """

    allows_for_delay = True

    def __init__(self, env: Source, settle: int | None = None, seed: int | None = None) -> None:
        self._settle = None if settle is None else checks.integer("settle", settle)
        super().__init__(env, seed)

    def start_tallies(self, task: Task, lanes: int) -> Tallies:
        """Return empty sums for `task` and `lanes` replicates, which skip the rows of an unsettled action."""
        settle = _default_settle(task) if self._settle is None else self._settle
        return super().start_tallies(task, lanes)._replace(settle=settle)

    def group_values(self, tallies: Tallies, task: Task) -> Floats:
        """Return the means `[lane][group][action]`, pooled over all contexts unless `task` attributes its rewards."""
        if task.feedback == "attributed":
            return super().group_values(tallies, task)
        pooled = ratio(tallies.totals.sum(axis=-1), tallies.counts.sum(axis=-1)).T
        return np.repeat(pooled[:, None], task.n_groups, axis=1)


def _default_settle(task: Task) -> int:
    """Return the default `settle`: the largest 95% quantile of the stated delays, among the rewards that arrive."""
    stated = task.delays_in_steps("BlockLearner", "pass settle, in steps")
    arriving = [delay for delay in set(stated) if delay.never < 1]
    waits = [delay.quantile(np.array([_SETTLED * (1 - delay.never)]))[0] for delay in arriving]
    return int(min(max(waits, default=0), checks.MAX_ROUNDS))
