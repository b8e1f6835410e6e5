"""What is measured in a run, and when."""

from typing import Any, Protocol

import numpy as np
from scipy import special

from agents import IPWLearner, SampleMeanLearner
from agents.offline import ratio
from agents.tallies import Tallies
from seqtask_envs.arrays import Floats
from seqtask_envs.regret import Scorer
from seqtask_envs.schedule import Schedule
from seqtask_envs.theory.exploration import worst_case_gap
from seqtask_envs.theory.robust import robust_rows, worst_case_rows

Column = tuple[str, int]


class Run(Protocol):
    regret: Floats
    reward: Floats

    def advance(self, stop: int) -> None: ...

    def fitted(self) -> tuple[Floats, Tallies | None]: ...


def gap_errors(tallies: Tallies, sigma: float) -> Floats:
    """Each lane's standard error of the difference between two actions' estimates, given its actions."""
    variances = ratio(np.ones(1), tallies.counts, np.inf)
    if tallies.weighted:
        variances = ratio(tallies.squared_weights, tallies.weights**2, np.inf)
    return np.asarray(sigma * np.sqrt(variances.sum(axis=(1, 2))))


def worst_case_simple_regret(errors: Floats) -> Floats:
    """Each run's ε Φ(−ε / s), at the gap ε that makes their mean greatest. Undefined if no run saw both actions."""
    if not np.isfinite(errors).any():
        return np.full(errors.shape, np.nan)
    gap = worst_case_gap(errors)
    return np.asarray(gap * special.ndtr(-gap / errors))


def _has_worst_case(schedule: Schedule, learner: Any) -> bool:
    """Whether this is Table 2 with Gaussian noise: the actions cannot depend on the outcome that counts later."""
    if type(learner) not in (SampleMeanLearner, IPWLearner) or learner.task.feedback != "immediate":
        return False
    problem, tasks = schedule.problem, schedule.tasks
    if problem.noise != "gaussian" or problem.means.shape[:2] != (1, 2) or schedule.shift or len(tasks) != 2:
        return False
    first, later = tasks[0].reward, tasks[1].reward
    if callable(first) or callable(later) or schedule.starts[1] < schedule.online_rounds:
        return False
    return bool(first @ later == 0 and later.any() and tasks[1].allowed.all())


class Scoreboard:
    """Drives a run from checkpoint to checkpoint and takes its metrics."""

    def __init__(self, schedule: Schedule | None, learner: Any, checkpoints: tuple[int, ...]) -> None:
        self._checkpoints = checkpoints
        self._task_ends: list[int] = []
        metrics = ["cumulative_reward"] if schedule is None else ["cumulative_regret", "cumulative_reward"]
        self._deploy_horizon = 0
        self._radius: float | None = None
        self._later: Scorer | None = None
        if schedule is not None:
            if starts := [start for start in schedule.starts if 0 < start < checkpoints[-1]]:
                self._task_ends = [*starts, checkpoints[-1]]
            if learner is not None:
                metrics += self._deployment_metrics(schedule, learner)
        self._metrics = metrics
        self.columns: list[Column] = [(metric, step) for metric in metrics for step in checkpoints]
        self.columns += [("task_regret", step) for step in self._task_ends]

    def _deployment_metrics(self, schedule: Schedule, learner: Any) -> list[str]:
        task, metrics = schedule.tasks[-1], ["simple_regret"]
        self._later = Scorer(schedule.problem_of(len(schedule.tasks) - 1), task)
        if task.deploy_horizon and schedule.starts[-1] == schedule.online_rounds:
            self._deploy_horizon = task.deploy_horizon
            metrics.append("objective")
        plain = not callable(task.reward) and task.allowed.all() and task.n_groups == task.n_contexts
        if schedule.shift is not None and plain:
            self._means = means = schedule.problem.mean_rewards(task)
            self._radius = radius = schedule.shift.radius * float(np.abs(np.asarray(task.reward)).sum())
            self._least = worst_case_rows(robust_rows(means, radius), means, radius).max()
            metrics.append("robust_simple_regret")
        if _has_worst_case(schedule, learner):
            metrics.append("worst_case_simple_regret")
            metrics += ["worst_case_objective"] * (self._deploy_horizon > 0)
        return metrics

    def measure(self, run: Run) -> Floats:
        """`[lane][column]`. The worst-case columns hold standard errors until `finish` sees all the lanes."""
        taken: dict[Column, Floats] = {}
        earlier, checkpoints, task_ends = run.regret.copy(), set(self._checkpoints), set(self._task_ends)
        for stop in sorted(checkpoints | task_ends):
            run.advance(stop)
            if stop in task_ends:
                taken["task_regret", stop], earlier = run.regret - earlier, run.regret.copy()
            if stop in checkpoints:
                taken |= {(metric, stop): values for metric, values in self._take(run).items()}
        return np.column_stack([taken[column] for column in self.columns])

    def _take(self, run: Run) -> dict[str, Floats]:
        values = {"cumulative_regret": run.regret.copy(), "cumulative_reward": run.reward.copy()}
        if self._later is None:
            return values
        policies, tallies = run.fitted()
        values["simple_regret"] = self._later.regret(policies)
        values["objective"] = run.regret + self._deploy_horizon * values["simple_regret"]
        if self._radius is not None:
            worst = worst_case_rows(policies, self._means, self._radius).max(axis=-1)
            values["robust_simple_regret"] = np.maximum(worst - self._least, 0)
        if "worst_case_simple_regret" in self._metrics and tallies is not None:
            errors = gap_errors(tallies, self._later.task.noise_scale)
            values["worst_case_simple_regret"] = values["worst_case_objective"] = errors
        return values

    def finish(self, values: Floats) -> None:
        """Complete, in place, the metrics that depend on every replicate."""
        place = {column: index for index, column in enumerate(self.columns)}
        for step in self._checkpoints:
            if (simple := place.get(("worst_case_simple_regret", step))) is not None:
                values[:, simple] = worst_case_simple_regret(values[:, simple])
                if (both := place.get(("worst_case_objective", step))) is not None:
                    values[:, both] = values[:, place["cumulative_regret", step]]
                    values[:, both] += self._deploy_horizon * values[:, simple]
