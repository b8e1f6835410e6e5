"""The Graves-Lai constant of each setting that has one, for the line C ln n on regret plots."""

import functools
import math
from typing import Any

import numpy as np

from seqtask_envs import theory
from seqtask_envs.schedule import Schedule
from seqtask_lab.experiments.design import Design
from wrappers.stack import schedule_holder


def truth_of(schedule: Schedule) -> int:
    """The index of the true model in the first task's class."""
    models = schedule.tasks[0].models
    assert models is not None
    return int(np.abs(models.means - schedule.problem.means[..., 0]).max(axis=(1, 2)).argmin())


def graves_lai_of(schedule: Schedule) -> float | None:
    """None unless one task and one law hold throughout, on a model class or on plain arms."""
    problem, task = schedule.problem, schedule.tasks[schedule.index_at(0)]
    if schedule.next_change(0) < schedule.online_rounds or callable(task.reward) or not task.allowed.all():
        return None
    if task.models is not None:
        return theory.graves_lai(task.models, truth_of(schedule)) if task.reward.tolist() == [1] else None
    one_coin = problem.noise == "bernoulli" and task.reward[task.reward != 0].tolist() == [1]
    if not (one_coin or (problem.noise == "gaussian" and task.sigma and task.n_groups == task.n_contexts)):
        return None
    total, means = 0.0, problem.mean_rewards(task)
    for group in range(task.n_groups):
        weights = problem.weights * (task.groups == group)
        if weights.any():
            total += theory.graves_lai_unstructured(
                weights @ means / weights.sum(), problem.noise, task.sigma or 1
            )
    return total


def lower_bounds(design: Design) -> list[dict[str, Any]]:
    constant = functools.cache(lambda holder: holder and graves_lai_of(holder.schedule))
    found = {
        repr(s.labels): (s.labels, constant(schedule_holder(design.jobs[s.key].env))) for s in design.series
    }
    return [{"labels": labels, "constant": c} for labels, c in found.values() if c and math.isfinite(c)]
