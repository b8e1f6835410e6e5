"""The best action in each context, and how sure the rows are of it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from agents.catalogue import OFFLINE
from agents.offline.learner import OfflineLearner
from seqtask_envs.model.dataset import Dataset
from seqtask_envs.model.task import Task
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, ratio
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.labelled import LabelledLog
from seqtask_lab.data.policies import policy_frame
from seqtask_lab.inference import estimators, intervals
from seqtask_lab.inference.design import examine, is_fixed
from seqtask_lab.inference.learned import Learned
from seqtask_lab.inference.thin_cells import thin_cell_warnings, too_few_rows, without_cells


def _by_person(data: Dataset) -> Dataset:
    """One row for each person in each cell, with their mean reward there, so that a cell's rows are independent."""
    assert data.people is not None
    _, firsts, owners = np.unique(
        data.people * data.sums().size + data.cells, return_index=True, return_inverse=True
    )
    counts = np.ones(len(data)) if data.counts is None else data.counts
    means = np.bincount(owners, counts * data.rewards) / np.bincount(owners, counts)
    return replace(data.take(firsts), rewards=means, counts=None)


def learn_by_cell(
    rows: LabelledLog,
    learner: str | Callable[[Task], OfflineLearner] | None,
    radius: float | None,
    reward_range: tuple[float, float] | None,
    confidence: float,
) -> Learned:
    delta = intervals.error_rate(confidence)
    reward = rows.rewards[0].text
    data = rows.dataset()
    bounds, range_warnings = intervals.reward_bounds(rows.rewards[0], reward_range)
    collection = examine(rows, data, reward)
    warnings = [*rows.warnings, *range_warnings, *collection.warnings]
    fixed = is_fixed(rows, data)
    per_person = []
    if data.people is not None:
        if data.propensities is not None and not fixed:
            raise InputError(
                "with --person and probabilities that vary, use --learner tree, or evaluate --final"
            )
        data = _by_person(data)
        per_person = [
            "Each person counts once in each context and action, as one row with the mean of their rewards."
        ]
    if learner is None and collection.needs_weights:
        learner = "ipw"
        reason = (
            "are biased"
            if collection.confounded
            else "may be biased where the propensities vary from row to row"
        )
        warnings.append(f"the learner is ipw, since plain means {reason}")
    task = Task(data.n_actions, data.n_contexts, reward_range=bounds)
    chosen, name = _build(learner or "sample_mean", task, radius)
    if chosen.needs_propensities:
        if data.propensities is None:
            raise InputError(
                f"the learner {name} needs --propensity, --treatment-probability or --randomised"
            )
        warnings += estimators.scale_warnings(data, 1 / (data.n_actions * data.propensities))
    method = "weighted_cells" if collection.needs_weights else "cells"
    if method == "cells" or not chosen.needs_propensities:
        warnings += collection.plain_warnings
    counts = data.sums()
    ends = intervals.cell_intervals(data, bounds, delta, weighted=method == "weighted_cells")
    too_few = too_few_rows(counts)
    if too_few.any() and not callable(learner):  # a user's own learner makes its own choice
        task = without_cells(task, too_few)
        warnings.append(f"too few rows to be chosen: {rows.describe_cells(too_few)}")
    learnt, fit = chosen.solve(data, task)
    table = np.asarray(learnt)
    if not counts.all():
        warnings.append(f"never logged, and so never chosen: {rows.describe_cells(counts == 0)}")
    warnings += thin_cell_warnings(data, table, fixed)
    if data.n_actions == 1:
        warnings.append(f"the log has only one action, {rows.action_labels[0]!r}")
    return Learned(
        policy=policy_frame(rows, table),
        contexts=_verdicts(rows, data, table, fit.estimates, ends),
        interval=intervals.policy_interval(data, table, ends, bounds),
        confidence=confidence,
        learner=name,
        assumptions=[*per_person, *intervals.assumptions(method, bounds, rows)],
        warnings=list(dict.fromkeys([*warnings, *fit.warnings])),
    )


def _build(
    learner: str | Callable[[Task], OfflineLearner], task: Task, radius: float | None
) -> tuple[OfflineLearner, str]:
    keywords = {} if radius is None else {"radius": radius}
    built = learner(task) if callable(learner) else OFFLINE[learner](task, **keywords)
    if not isinstance(built, OfflineLearner):
        raise InputError(
            f"learner must be a name or a subclass of OfflineLearner, and it gave {checks.brief(built)}"
        )
    return built, learner if isinstance(learner, str) else type(built).__name__


def _verdicts(
    rows: LabelledLog, data: Dataset, policy: Floats, estimates: Floats | None, ends: tuple[Floats, Floats]
) -> pd.DataFrame:
    """For a learner without estimates, the best action is its likeliest, with its plain mean."""
    low, high = ends
    best = policy.argmax(axis=1)
    if estimates is None:
        estimates = ratio(data.sums(data.rewards), data.sums())
    else:
        best = np.where(policy > 0, estimates, -np.inf).argmax(axis=1)
    contexts = np.arange(data.n_contexts)
    labels = np.array(rows.action_labels, object)
    others = np.where(np.arange(data.n_actions) == best[:, None], -np.inf, high)
    alone = data.n_actions == 1
    return pd.DataFrame(
        {
            "context": [rows.describe(context) for context in range(data.n_contexts)],
            "rows": data.sums().sum(axis=1).astype(np.int64),
            "best": labels[best],
            "estimate": estimates[contexts, best],
            "low": low[contexts, best],
            "high": high[contexts, best],
            "rival": None if alone else labels[others.argmax(axis=1)],
            "rival_high": np.nan if alone else others.max(axis=1),
            "separated": False if alone else low[contexts, best] > others.max(axis=1),
        }
    )
