"""The offline learners. Each is a formula over the tallies."""

import numpy as np

from agents.offline import OfflineLearner, ratio
from agents.tallies import Tallies
from seqtask_envs import checks
from seqtask_envs.arrays import Floats, greedy, sum_groups
from seqtask_envs.checks import InputError
from seqtask_envs.task import Source, Task
from seqtask_envs.theory.robust import robust_rows

SETTLED = 0.95


class SampleMeanLearner(OfflineLearner):
    """The plain mean of each cell. It needs no propensities, and is the default."""


class IPWLearner(OfflineLearner):
    """Σ w y / Σ w in each cell, with w = 1 / propensity (Xu, Zhang and Murphy, 2024, equations 49 to 51)."""

    _weighted = True

    def _cells(self, tallies: Tallies, task: Task) -> Floats:
        return ratio(tallies.weighted_totals, tallies.weights)


class DoublyRobustLearner(OfflineLearner):
    """The average of m + [A = a] (y − m) / π_t(a), weighted by √π_t(a), where m is the cell's mean so far.

    Scoring starts after a cell's first visit. If a log has only the propensity of the action taken, the
    weights are equal.
    """

    _augmented = True

    def _cells(self, tallies: Tallies, task: Task) -> Floats:
        return ratio(tallies.weighted_totals, tallies.weights, ratio(tallies.totals, tallies.counts))


class PessimisticLearner(OfflineLearner):
    """The plain mean less `scale` standard errors: mean − scale · σ / √n.

    σ is the task's sigma, or half its reward range.
    """

    def __init__(self, env: Source, scale: float = 1.0, seed: int | None = None) -> None:
        self._scale = checks.number("scale", scale, 0)
        super().__init__(env, seed)

    def _values(self, tallies: Tallies, task: Task) -> Floats:
        visits = tallies.counts.sum(axis=-1, keepdims=True) * (tallies.counts > 0)
        spread = np.sqrt(sum_groups(ratio(visits**2, tallies.counts, 0.0), task.groups))
        error = task.noise_scale * ratio(spread, sum_groups(visits, task.groups), 0.0)
        return super()._values(tallies, task) - self._scale * error


class RobustLearner(OfflineLearner):
    """The policy with the least worst-case regret when the plain means may shift by `radius` (section 5)."""

    def __init__(self, env: Source, radius: float, seed: int | None = None) -> None:
        self._radius = checks.number("radius", radius, 0)
        super().__init__(env, seed)

    def _policies(self, tallies: Tallies, task: Task) -> Floats:
        values = np.where(task.allowed, self._values(tallies, task), -np.inf)
        unseen = np.isinf(values).all(axis=-1, keepdims=True)
        return robust_rows(np.where(unseen & task.allowed, 0.0, values), self._radius)


class LeastSquaresLearner(OfflineLearner):
    """The greedy policy of the least-squares fit in the task's model class, averaged over tied fits."""

    def _tallies(self, task: Task, lanes: int) -> Tallies:
        if task.models is None or task.n_groups != task.n_contexts:
            raise InputError("LeastSquaresLearner needs a task with a model class and the full policy class")
        return super()._tallies(task, lanes)

    def _policies(self, tallies: Tallies, task: Task) -> Floats:
        assert task.models is not None
        means = task.models.means
        gains = np.einsum("lxa,mxa->lm", 2 * tallies.totals, means) - np.einsum(
            "lxa,mxa->lm", tallies.counts, means**2
        )
        return np.asarray(np.einsum("lm,mxa->lxa", greedy(gains), greedy(means, task.allowed)))


class BlockLearner(OfflineLearner):
    """For anonymous delays: credits an arrival to an action only if that action has stood for `settle` rounds.

    An anonymous outcome does not say which context earned it, so the policy ignores the context.

    Args:
        settle: By default the delay within which 95% of the rewards that arrive do so, by the stated model.
    """

    _for_delay = True

    def __init__(self, env: Source, settle: int | None = None, seed: int | None = None) -> None:
        self._given_settle = None if settle is None else checks.integer("settle", settle)
        super().__init__(env, seed)

    def _settle(self, task: Task) -> int:
        if self._given_settle is not None:
            return self._given_settle
        arriving = [law for law in set(task.delay or ()) if law.never < 1]
        waits = [law.quantile(np.array([SETTLED * (1 - law.never)]))[0] for law in arriving]
        return int(min(max(waits, default=0), checks.MAX_ROUNDS))

    def _values(self, tallies: Tallies, task: Task) -> Floats:
        pooled = ratio(tallies.totals.sum(axis=1), tallies.counts.sum(axis=1))
        return np.repeat(pooled[:, None], task.n_groups, axis=1)
