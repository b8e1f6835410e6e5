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
from seqtask_lab.inference import intervals
from seqtask_lab.inference.design import Collection, examine, is_fixed, possible_cells
from seqtask_lab.inference.findings import shared_fields
from seqtask_lab.inference.learned import Learned
from seqtask_lab.inference.log_checks.case import Case
from seqtask_lab.inference.log_checks.catalogue import verify
from seqtask_lab.inference.thin_cells import (
    beaten_in,
    contexts_help,
    scores_for_all,
    too_few_rows,
    without_cells,
)

_Ends = tuple[Floats, Floats]  # the lower and upper ends of each cell's interval

_PER_PERSON = "Each person counts once in each context and action, as one row with the mean of their rewards."
_NARROWER = (
    "These intervals hold however often you look, and for all actions at once. If the number of rows was fixed in "
    "advance, seqtask evaluate --final can tell two actions apart with fewer rows."
)
_NO_RANGE = (
    "For intervals, give the least and greatest possible reward with --reward-range LOW HIGH. Or, if the number of "
    "rows was fixed in advance, compare two actions with seqtask evaluate --final."
)


def _by_person(data: Dataset) -> Dataset:
    """One row for each person in each cell, with their mean reward there, so that a cell's rows are independent."""
    if data.people is None:
        return data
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
    confidence: float,
) -> Learned:
    """Choose an action for each context. By default all get one, unless the contexts are shown to help."""
    delta = intervals.error_rate(confidence)
    data = rows.dataset()
    collection = examine(rows, data)
    fixed = is_fixed(rows, data)
    if data.people is not None and data.propensities is not None and not fixed:
        raise InputError("with --person and probabilities that vary, use --learner tree, or evaluate --final")
    data = _by_person(data)
    bounds = rows.rewards[0].bounds
    task = Task(
        data.n_actions, data.n_contexts, reward_range=bounds or (data.rewards.min(), data.rewards.max())
    )
    chosen, name = _build(learner or ("ipw" if collection.needs_weights else "sample_mean"), task, radius)
    if chosen.needs_propensities and data.propensities is None:
        raise InputError(f"the learner {name} needs --propensity, --treatment-probability or --randomised")
    notes = []
    counts = data.sums()
    too_few = too_few_rows(counts)
    if too_few.any() and not callable(learner):  # a user's own learner makes its own choice
        task = without_cells(task, too_few)
        notes.append(f"too few rows to be chosen: {rows.describe_cells(too_few)}")
    if not counts.all():
        notes.append(f"never logged, and so never chosen: {rows.describe_cells(counts == 0)}")
    learnt, fit = chosen.solve(data, task)
    table = np.asarray(learnt)
    ends, favourable = _cell_ends(rows, collection, delta)
    single = None
    if learner is None and not np.allclose(table, table[0]) and not contexts_help(data, fixed):
        table, single = _towards_one_action(rows, data, table, collection)
        if pooled := np.count_nonzero((table != learnt).any(axis=1)):
            notes = [
                f"{pooled:,} groups get the action with the highest overall average, as none is shown to beat it"
            ]
    contexts, if_favoured = (_verdicts(rows, data, table, fit.estimates, each) for each in (ends, favourable))
    is_stable = contexts["separated"].equals(if_favoured["separated"])
    assumed = verify(Case(rows, is_weighted=collection.needs_weights, is_stable=is_stable))
    assumptions = intervals.assumptions(intervals.method_by_cell(collection), rows, collection)
    return Learned(
        **shared_fields(
            rows,
            [*assumed, *([] if rows.people is None else [_PER_PERSON]), *assumptions],
            [_NO_RANGE] if bounds is None else [] if contexts["separated"].all() else [_NARROWER],
            [*notes, *fit.warnings],
        ),
        policy=policy_frame(rows, table),
        contexts=contexts,
        interval=(-np.inf, np.inf)
        if bounds is None
        else intervals.policy_interval(data, table, ends, bounds),
        confidence=confidence,
        learner=name,
        single_action=None if single is None else rows.action_labels[single],
    )


def _cell_ends(rows: LabelledLog, collection: Collection, delta: float) -> tuple[_Ends, _Ends]:
    """Each cell's interval, whatever the pending outcomes; and the ends that those outcomes could at best give it."""
    bounds = rows.rewards[0].bounds
    if bounds is None:
        unbounded = np.full((len(rows.context_labels), len(rows.action_labels)), np.inf)
        return (-unbounded, unbounded), (-unbounded, unbounded)
    allows_drift = collection is not Collection.PLAIN
    found = [
        intervals.cell_intervals(
            _by_person(rows.completed(reward).dataset()),
            bounds,
            delta,
            collection.needs_weights,
            allows_drift,
        )
        for reward in (bounds[:1] if rows.unknown is None else bounds)
    ]
    return (found[0][0], found[-1][1]), (found[-1][0], found[0][1])


def _towards_one_action(
    rows: LabelledLog, data: Dataset, policy: Floats, collection: Collection
) -> tuple[Floats, int | None]:
    """Give every context the best action for all, except where it had no chance or is shown to be beaten.

    Returns:
        The new policy, and that action if no context is shown to need another.
    """
    single = int(scores_for_all(data).argmax())
    beaten = beaten_in(data if collection.needs_weights else replace(data, propensities=None), single)
    keeps_own = beaten | ~possible_cells(rows, data)[:, single]
    return np.where(
        keeps_own[:, None], policy, np.eye(data.n_actions)[single]
    ), None if beaten.any() else single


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
    rows: LabelledLog, data: Dataset, policy: Floats, estimates: Floats | None, ends: _Ends
) -> pd.DataFrame:
    """For a learner without estimates, the best action is its likeliest, with its plain mean."""
    low, high = ends
    best = policy.argmax(axis=1)
    if estimates is None:
        estimates = ratio(data.sums(data.rewards), data.sums())
    else:
        best = np.where(policy > 0, np.maximum(estimates, -checks.LARGEST), -np.inf).argmax(axis=1)
    estimates = np.where(np.isfinite(estimates), estimates, np.nan)
    contexts = np.arange(data.n_contexts)
    labels = np.array(rows.action_labels, object)
    others = np.where(np.arange(data.n_actions) == best[:, None], -np.inf, high)
    alone = data.n_actions == 1
    rivals = np.lexsort((np.nan_to_num(estimates, nan=-np.inf), others)).T[-1]
    return pd.DataFrame(
        {
            "context": [rows.describe(context) for context in range(data.n_contexts)],
            "rows": data.sums().sum(axis=1).astype(np.int64),
            "best": labels[best],
            "estimate": estimates[contexts, best],
            "low": low[contexts, best],
            "high": high[contexts, best],
            "rival": None if alone else labels[rivals],
            "rival_high": np.nan if alone else others.max(axis=1),
            "separated": False if alone or not rows.has_design else low[contexts, best] > others.max(axis=1),
        }
    )
