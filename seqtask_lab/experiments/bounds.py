"""The Graves-Lai constant C of a setting, which regret plots show as the asymptotic lower bound C ln n."""

import functools
import math

import numpy as np

from seqtask_envs import theory
from seqtask_envs.model.schedule import Schedule
from seqtask_envs.support.plain import Config
from seqtask_lab.experiments.design import ExperimentDesign
from wrappers.core.stack import own_env


def true_model_index(schedule: Schedule) -> int:
    """Return the index of the model, in the `schedule`'s first model class, whose means are nearest the true ones."""
    models = schedule.tasks[0].models
    assert models is not None
    return int(np.abs(models.means - schedule.problem.means[..., 0]).max(axis=(1, 2)).argmin())


def contains_true_model(schedule: Schedule) -> bool:
    """Return whether the model class of the `schedule`'s first task contains the true model."""
    models = schedule.tasks[0].models
    assert models is not None
    return bool(
        np.allclose(
            models.means[true_model_index(schedule)], schedule.problem.means[..., 0], rtol=0, atol=1e-9
        )
    )


def is_stationary(schedule: Schedule) -> bool:
    """Return whether a `schedule` keeps one task and one outcome distribution throughout the online phase.

    The task must also have a linear reward, and allow every action.
    """
    task = schedule.tasks[schedule.index_at(0)]
    changes = schedule.next_change(0) < schedule.online_rounds
    return not changes and task.weights is not None and bool(task.allowed.all())


def graves_lai_constant(schedule: Schedule) -> float | None:
    """Return the Graves-Lai constant of a `schedule`, or None where it is not known.

    It is known for a stationary schedule with either a model class that contains the truth, or unstructured Bernoulli
    or Gaussian arms.
    """
    problem = schedule.problem
    task = schedule.tasks[schedule.index_at(0)]
    if not is_stationary(schedule) or task.weights is None or problem.population is not None:
        return None
    if task.models is not None:
        applies = task.weights.tolist() == [1] and contains_true_model(schedule)
        return theory.graves_lai(task.models, true_model_index(schedule)) if applies else None
    if task.features is not None or task.mdp is not None:
        return None
    one_coin = problem.noise == "bernoulli" and task.weights[task.weights != 0].tolist() == [1]
    if not (one_coin or (problem.noise == "gaussian" and task.sigma and task.n_groups == task.n_contexts)):
        return None
    total = 0.0
    means = problem.mean_rewards(task)
    for group in range(task.n_groups):
        weights = problem.weights * (task.groups == group)
        if weights.any():
            total += theory.graves_lai_unstructured(
                weights @ means / weights.sum(), problem.noise, task.sigma or 1
            )
    return total


def lower_bounds(design: ExperimentDesign) -> list[Config]:
    """Return the `labels` and the Graves-Lai `constant` of each setting of `design` that has a finite, positive one."""
    if design.experiment.prior is not None:
        return []
    constant_of = functools.cache(lambda own: None if own is None else graves_lai_constant(own.schedule))
    bounds = {}
    for series in design.series:
        constant = constant_of(own_env(design.jobs[series.key].env))
        if constant and math.isfinite(constant):
            bounds[repr(series.labels)] = {"labels": series.labels, "constant": constant}
    return list(bounds.values())
