"""A two-task bandit whose contexts are rows of features (Xu, Zhang and Murphy, 2024, section 1)."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.model import feature_problems
from seqtask_envs.model.log import Log
from seqtask_envs.model.noise import check_noise
from seqtask_envs.model.population import Population
from seqtask_envs.model.posing import pose_task
from seqtask_envs.model.problem import Problem
from seqtask_envs.model.regression import Regressor
from seqtask_envs.model.schedule import Tasks
from seqtask_envs.model.task import Task, TaskSpec
from seqtask_envs.scoring.scored_env import BanditEnv
from seqtask_envs.scoring.scorer import Scorer, scorer_of
from seqtask_envs.support import cautions, checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.two_task import two_task_schedule

_GRID_TASKS = ({"reward": [1, 0], "columns": [0, 1]}, {"reward": [1, 0]})


class FeatureBandit(BanditEnv):
    """Each round draws a row of a population, so regret is exact. An online phase is followed by a deployment.

    Observation:
        The row's features, with 0 in the columns that the task hides.

    Action, reward and episode end are those of `BaseEnv`. `action_labels` says what the actions stand for.

    Args:
        features: `[row][column]` or a DataFrame; by default a grid. It needs `means`, `labels` or `actions`.
        means: `[row][action][outcome]`.
        labels: `[row]`. The action that names the label earns 1, and the others 0.
        weights: The law of the row; uniform by default.
        noise: `"gaussian"` or `"bernoulli"`. Labels have none by default, and means have Gaussian noise.
        tasks: Two tables with `reward`, `actions`, `columns`, `form` and `depth`.
        actions: With `outcomes`, what was done in each row and what came of it. A model's predictions are the means.
        log: A `Log` in place of `features`, `actions` and `outcomes`.
        model: The scikit-learn regressor to fit to those; by default a ridge.
    """

    def __init__(
        self,
        features: ArrayLike | Mapping[str, ArrayLike] | None = None,
        means: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        noise: str | None = None,
        sigma: float = 0.5,
        tasks: Tasks | None = None,
        horizon: int = 200,
        deploy_horizon: int = 100,
        actions: ArrayLike | None = None,
        outcomes: ArrayLike | None = None,
        log: Log | None = None,
        model: Regressor | None = None,
        render_mode: str | None = None,
    ) -> None:
        sources = {"means": means, "labels": labels, "actions": actions, "log": log}
        given = [name for name, value in sources.items() if value is not None]
        _check_sources(given, features is not None, outcomes is not None, model is not None)
        if log is not None:
            features, actions, outcomes = feature_problems.decisions_in(log)
        noise = noise or ("gaussian" if labels is None else "bernoulli")
        if features is None:
            population, table = feature_problems.grid()
            self.action_labels: list[object] = list(range(table.shape[1]))
            tasks = _GRID_TASKS if tasks is None else tasks
        else:
            population = feature_problems.population_of(features)
            _check_order(
                features, {"means": means, "labels": labels, "actions": actions, "outcomes": outcomes}
            )
            table, self.action_labels = _means(population, means, labels, actions, outcomes, model)
        if actions is not None and noise == "bernoulli":
            table = np.clip(table, 0, 1)
        sigma = check_noise("means", table, noise, sigma)
        law = np.full(len(table), 1 / len(table))
        if weights is not None:
            law = checks.distribution("weights", weights, "row", length=len(table))
        problem = Problem(table, law, noise, sigma, population=population)
        super().__init__(two_task_schedule(problem, tasks, horizon, deploy_horizon), None, render_mode)

    def _scorer_for(self, task: int | str | TaskSpec | Task | None) -> Scorer:
        if not isinstance(task, Mapping | Task):
            return self.scorer(task)
        return scorer_of(self.schedule.problem, pose_task(self.schedule.problem, task))

    def optimal_value(self, task: int | str | TaskSpec | Task | None = None) -> float:
        """The mean reward of the best policy in a task's class. A task may also be given as a table.

        Where that can only be bracketed, it warns and gives the upper end, against which regret is scored.
        """
        return self._scorer_for(task).bounds[1]

    def optimal_bounds(self, task: int | str | TaskSpec | Task | None = None) -> tuple[float, float]:
        """Both ends of the bracket. They differ only for some linear classes."""
        with cautions.collected():
            return self._scorer_for(task).bounds


def _check_sources(given: list[str], has_features: bool, has_outcomes: bool, has_model: bool) -> None:
    if len(given) > 1:
        raise InputError(f"give {given[0]} or {given[1]}, not both")
    if given == ["log"] and has_features:
        raise InputError("give log or features, not both")
    if given and given != ["log"] and not has_features:
        raise InputError(f"{given[0]} needs features, with a row for each of its own")
    if has_features and not given:
        raise InputError("features needs means, labels, or actions and outcomes")
    if has_outcomes != (given == ["actions"]):
        raise InputError("actions and outcomes go together")
    if has_model and given not in (["actions"], ["log"]):
        raise InputError("model is fitted to a log, or to actions and outcomes; give those")


def _check_order(features: object, others: Mapping[str, object]) -> None:
    """pandas users expect rows to be matched by their index."""
    own = getattr(features, "index", None)
    for name, other in others.items():
        theirs = getattr(other, "index", None)
        if hasattr(own, "equals") and hasattr(theirs, "equals") and not own.equals(theirs):  # type: ignore[union-attr]
            raise InputError(
                f"features and {name} have different indices, so it is unclear which rows go together; pass "
                f"{name}.loc[features.index] to match them by index, or {name}.to_numpy() to match them by position"
            )


def _means(
    population: Population, means: object, labels: object, actions: object, outcomes: object, model: object
) -> tuple[Floats, list[object]]:
    rows = len(population.features)
    if labels is not None:
        return feature_problems.from_labels(labels, rows)
    if actions is not None:
        return feature_problems.from_decisions(population, actions, outcomes, model)
    table = feature_problems.given_means("means", means, rows)
    return table, list(range(table.shape[1]))
