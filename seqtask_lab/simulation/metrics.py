"""The metrics that an experiment measures: regrets and rewards, pulls, and a user's own functions of the log."""

import inspect
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from agents import IPWLearner, SampleMeanLearner
from agents.core.interface import Learner
from agents.offline.tallies import WEIGHTED, Tallies, TallyLearner
from seqtask_envs.model.schedule import Schedule
from seqtask_envs.scoring.regret import Scorer, scorer_of
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, ratio
from seqtask_envs.support.spaces import Env, index_count
from seqtask_envs.support.warnings import warn
from seqtask_envs.theory.exploration import worst_case_gap
from seqtask_envs.theory.robust import robust_rows, worst_case_rows
from seqtask_lab.simulation.returns import ReturnMetrics, ReturnOptions
from seqtask_lab.simulation.run import LATER, Fitted, Keeps, Run
from wrappers.core.stack import own_env

PULLS = "pulls"
MOST_ACTIONS_COUNTED = 1000

Metric = Callable[..., object]  # from a `Log`, and the `env` if it has that parameter, to a number


def keywords_for(metric: Metric, env: Env | None) -> dict[str, Env | None]:
    """Return the keywords that a user's `metric` is called with besides the log: `env`, if it has that parameter."""
    return {"env": env} if "env" in inspect.signature(metric).parameters else {}


class Extras(NamedTuple):
    """What an experiment asks to have measured, beyond the defaults.

    Attributes:
        pulls: Whether to count the pulls of each action.
        own: The user's own functions, by name.
        returns: The returns that it names, and the number of episodes that sample one.
        fit_at: Whether the offline learner is fitted at `"every"` checkpoint or only the `"last"`. None stands for
            the last where its policy has no exact score, since such fits are costly, and otherwise for every one.
    """

    pulls: bool = False
    own: Mapping[str, Metric] = {}
    returns: ReturnOptions = ReturnOptions()
    fit_at: str | None = None

    @property
    def keeps(self) -> Keeps:
        """What a run must keep for these metrics."""
        return Keeps(pulls=self.pulls, log=bool(self.own))

    def names(self, n_actions: int) -> list[str]:
        """Return the names of these metrics, on an env with `n_actions` actions."""
        if not self.pulls:
            return list(self.own)
        checks.integer(
            "metrics: the number of Discrete actions to count pulls of", n_actions, 1, MOST_ACTIONS_COUNTED
        )
        return [*(f"{PULLS}_{action}" for action in range(n_actions)), *self.own]

    def take(self, run: Run, env: Env) -> dict[str, Floats]:
        """Return each of these metrics' value in each lane of `run`, which is a run on `env`."""
        values = {}
        if self.pulls:
            values = {f"{PULLS}_{action}": counts for action, counts in enumerate(run.pulls().T)}
        for name, metric in self.own.items():
            given = keywords_for(metric, env.unwrapped)
            answers = (metric(run.log(lane), **given) for lane in range(run.regret.size))
            values[name] = np.array([checks.reward(f"the metric {name}", answer) for answer in answers])
        return values


Column = tuple[str, int]  # a metric, and the round at which it is measured


class Probes(NamedTuple):
    """The measurements of one run that need more than the run itself.

    Attributes:
        returns: Gives those of `episode_return` and `evaluation_return` that apply.
        fit: Fits the offline learner to the run so far, given the scorer of the later task.
        sample_later: Fits it where there is no such scorer, and gives its policy's sampled return.
    """

    returns: Callable[[], dict[str, float]]
    fit: Callable[[Scorer], Fitted]
    sample_later: Callable[[], float]


BUILT_IN = (
    "cumulative_regret", "cumulative_reward", "simple_regret", "objective", "task_regret", "robust_simple_regret",
    "worst_case_simple_regret", "worst_case_objective",
)  # fmt: skip


def gap_errors(tallies: Tallies, sigma: float) -> Floats:
    """Return each lane's standard error of the difference between two actions' estimates, for noise `sigma`."""
    variances = ratio(np.ones(1), tallies.counts, np.inf)
    if tallies.kind == WEIGHTED:
        variances = ratio(tallies.squared_weights, tallies.weights**2, np.inf)
    return np.asarray(sigma * np.sqrt(variances.sum(axis=(0, 2))))


def worst_case_simple_regret(errors: Floats) -> Floats:
    """Return each run's simple regret ε Φ(−ε / s), at the gap ε that makes their mean greatest.

    `errors` are the runs' standard errors s of the gap. The result is NaN if no run saw both actions.
    """
    if not np.isfinite(errors).any():
        return np.full(errors.shape, np.nan)
    gap = worst_case_gap(errors)
    return np.asarray(gap * special.ndtr(-gap / errors))


def _has_worst_case(schedule: Schedule, learner: Learner) -> bool:
    """Return whether the worst case over gaps has a closed form, as in Table 2 of Xu, Zhang and Murphy (2024).

    That needs Gaussian noise, and actions that cannot depend on the outcome that counts later.
    """
    if not isinstance(learner, TallyLearner) or type(learner) not in (SampleMeanLearner, IPWLearner):
        return False
    if learner.task.feedback != "immediate":
        return False
    problem = schedule.problem
    tasks = schedule.tasks
    if problem.noise != "gaussian" or problem.means.shape[:2] != (1, 2) or schedule.shifts or len(tasks) != 2:
        return False
    first = tasks[0].weights
    later = tasks[1].weights
    if first is None or later is None or schedule.starts[1] < schedule.online_rounds:
        return False
    return bool(first @ later == 0 and later.any() and tasks[1].allowed.all())


class MetricRecorder:
    """Decides which metrics apply to one agent on one env, and measures them.

    Args:
        env: The env.
        learner: The offline learner, if there is one.
        checkpoints: The rounds at which to measure, in rising order.
        extras: The optional metrics.
        returns: The returns that apply.

    Attributes:
        columns: The metric and round of each column of the results.
        stops: The rounds at which a run must pause for `take`: the checkpoints, and the end of each task.
    """

    def __init__(
        self,
        env: Env,
        learner: Learner | None,
        checkpoints: tuple[int, ...],
        extras: Extras,
        returns: ReturnMetrics,
    ) -> None:
        own = own_env(env)
        schedule = None if own is None else own.schedule
        self._env = env
        self._extras = extras
        self._checkpoints = checkpoints
        self._is_checkpoint = set(checkpoints)
        self._learner = learner
        self._task_ends: list[int] = []
        self._deploy_horizon = 0
        self._radius: float | None = None
        self._later: Scorer | None = None
        offline: list[str] = []  # the metrics of the learner
        if schedule is not None:
            if starts := [start for start in schedule.starts if 0 < start < checkpoints[-1]]:
                self._task_ends = [*starts, checkpoints[-1]]
            if learner is not None:
                offline = self._deployment_metrics(schedule, learner)
        elif learner is not None and returns.scorers:
            offline = ["simple_regret"]
            self._later = returns.scorers[-1]
        metrics = ["cumulative_regret"] if schedule or returns.scorers else []
        metrics += ["cumulative_reward", *offline, *returns.names]
        metrics += extras.names(index_count((env if own is None else own).action_space))
        offline += [LATER] if LATER in returns.names else []
        fit_at = extras.fit_at or ("last" if returns.samples_later else "every")
        fits = checkpoints if fit_at == "every" else checkpoints[-1:]
        self._fits_at = set(fits if offline else ())
        self._metrics = metrics
        self.columns: list[Column] = [
            (metric, step) for metric in metrics for step in (fits if metric in offline else checkpoints)
        ]
        self.columns += [("task_regret", step) for step in self._task_ends]
        self.stops = sorted({*checkpoints, *self._task_ends})

    def _deployment_metrics(self, schedule: Schedule, learner: Learner) -> list[str]:
        task = schedule.tasks[-1]
        metrics = ["simple_regret"]
        self._later = scorer_of(schedule.problem_of(len(schedule.tasks) - 1), task)
        if task.deploy_horizon and schedule.starts[-1] == schedule.online_rounds:
            self._deploy_horizon = task.deploy_horizon
            metrics.append("objective")
        plain = task.allowed.all() and task.n_groups == task.n_contexts
        if schedule.shifts and plain and task.weights is not None:
            self._means = means = schedule.problem.mean_rewards(task)
            self._radius = radius = schedule.radius * float(np.abs(task.weights).sum())
            self._least = worst_case_rows(robust_rows(means, radius), means, radius).max()
            metrics.append("robust_simple_regret")
        if _has_worst_case(schedule, learner):
            metrics.append("worst_case_simple_regret")
            if self._deploy_horizon:
                metrics.append("worst_case_objective")
        return metrics

    def take(self, run: Run, probes: Probes, stop: int) -> dict[Column, Floats]:
        """Measure `run`, which has just reached one of the `stops`, with the help of its `probes`."""
        values = {}
        if stop in self._is_checkpoint:
            values = self._of_learner(run, probes, stop) if stop in self._fits_at else {}
            values |= {name: np.array([value]) for name, value in probes.returns().items()}
            values |= {"cumulative_reward": run.reward.copy(), **self._extras.take(run, self._env)}
        values["cumulative_regret"] = run.regret.copy()
        return {(metric, stop): each for metric, each in values.items()}

    def table(self, taken: dict[Column, Floats]) -> Floats:
        """Arrange all that was `taken` from one run as `[lane][column]`.

        The worst-case columns hold standard errors until `finish` has seen every replicate.
        """
        totals = [taken["cumulative_regret", end] for end in self._task_ends]
        for end, regret in zip(self._task_ends, np.diff(totals, axis=0, prepend=0.0), strict=True):
            taken["task_regret", end] = regret
        return np.column_stack([taken[column] for column in self.columns])

    def _of_learner(self, run: Run, probes: Probes, step: int) -> dict[str, Floats]:
        if self._later is None:
            return {LATER: np.array([probes.sample_later()])}
        values = {}
        policies, tallies = probes.fit(self._later)
        if step == self._checkpoints[-1] and tallies is not None and isinstance(self._learner, TallyLearner):
            for text in self._learner.warnings(tallies):
                warn(text)
        values["simple_regret"] = self._later.regret(policies)
        if values["simple_regret"].min() < -1e-9 * np.abs(self._later.gaps).max():
            warn("a learnt policy beats the best in its task's class, so it lies outside that class")
        values[LATER] = self._later.bounds[1] - values["simple_regret"]
        values["objective"] = run.regret + self._deploy_horizon * values["simple_regret"]
        if self._radius is not None:
            worst = worst_case_rows(policies, self._means, self._radius).max(axis=-1)
            values["robust_simple_regret"] = np.maximum(worst - self._least, 0)
        if "worst_case_simple_regret" in self._metrics and tallies is not None:
            errors = gap_errors(tallies, self._later.task.noise_scale)
            values["worst_case_simple_regret"] = values["worst_case_objective"] = errors
        return values

    def finish(self, values: Floats) -> None:
        """Complete, in `values[replicate][column]`, the metrics that depend on every replicate."""
        place = {column: index for index, column in enumerate(self.columns)}
        for step in self._checkpoints:
            if (simple := place.get(("worst_case_simple_regret", step))) is not None:
                values[:, simple] = worst_case_simple_regret(values[:, simple])
                if (both := place.get(("worst_case_objective", step))) is not None:
                    values[:, both] = values[:, place["cumulative_regret", step]]
                    values[:, both] += self._deploy_horizon * values[:, simple]
