"""The next task's policy from a log, and how sure the data are of it."""

from collections.abc import Callable
from typing import Unpack

from agents.offline.learner import OfflineLearner
from seqtask_envs.model import trees
from seqtask_envs.model.task import Task
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.contexts import Names, context_columns, names_of
from seqtask_lab.data.features import Feature, read_feature
from seqtask_lab.data.keywords import Reading
from seqtask_lab.data.labelled import LabelledLog
from seqtask_lab.data.own_logs import own_contexts
from seqtask_lab.data.reading import LogSource, action_and_reward, open_log, read_rows
from seqtask_lab.inference import intervals
from seqtask_lab.inference.cell_learning import learn_by_cell
from seqtask_lab.inference.learned import Learned
from seqtask_lab.inference.log_checks.catalogue import check_names
from seqtask_lab.inference.tree_learning import learn_tree
from seqtask_lab.support import files, pages

LEARNERS = ("sample_mean", "ipw", "doubly_robust", "pessimistic", "robust", "tree")


def learn(
    log: LogSource,
    *,
    action: str | None = None,
    reward: str | None = None,
    context: Names = None,
    learner: str | Callable[[Task], OfflineLearner] | None = None,
    radius: float | None = None,
    reward_range: tuple[float, float] | None = None,
    confidence: float = 0.95,
    feature: Names = None,
    depth: int | None = None,
    final: bool = False,
    report: files.PathLike | None = None,
    **reading: Unpack[Reading],
) -> Learned:
    """Learn the best policy that depends on the `context` columns alone.

    Args:
        learner: `"sample_mean"`, `"ipw"`, `"doubly_robust"`, `"pessimistic"`, `"robust"` or `"tree"`; or one's own
            `OfflineLearner` class. By default the first, unless the propensities call for weights; then the second.
            The default gives one action to all, unless choosing by context is shown to help.
        context: A journal or a saved log supplies its own, unless this is an empty list.
        final: The number of rows did not depend on the results. A tree needs that; other learners make no use of it.
        radius: For the robust learner, how far each context's means may shift in all.
        feature: For a tree, the columns that it may split on, beside the context columns. They may lack values.
        depth: Of a tree: 1, or by default 2.

    The other arguments are those of `evaluate`.

    Example:
        >>> from seqtask_lab import simulated_trial
        >>> found = learn(simulated_trial(), context="age_group", action="reminder", reward="satisfied")
        >>> found.contexts["best"].tolist()
        ['Call', 'Text']
    """
    intervals.error_rate(confidence)
    if learner is not None and not callable(learner):
        learner = checks.choice("learner", str(learner).replace("-", "_"), LEARNERS)
    if (learner == "robust") != (radius is not None):
        raise InputError("radius goes with the robust learner: give both or neither")
    features = names_of("feature", feature)
    contexts = context_columns(context)
    check_names(reading)
    checks.flag("final", final)
    if learner != "tree" and (features or depth is not None):
        raise InputError("--feature and --depth go with --learner tree")
    if learner == "tree" and not (features or contexts):
        raise InputError("the learner tree needs --feature, for each column that it may split on")
    levels = checks.integer("depth", trees.MAX_DEPTH if depth is None else depth, 1, trees.MAX_DEPTH)
    pages.check_path(report, log)
    table = open_log(log, [action, *(contexts or ()), *features, reward], reading)
    action, reward = action_and_reward(table, action, reward, reading)
    columns = list(dict.fromkeys([*features, *(contexts or ())]))
    contexts = own_contexts(table, reading) if contexts is None else contexts
    rows = read_rows(table, contexts, action, [reward], reading, reward_range=reward_range)
    if learner == "tree":
        found = learn_tree(rows, _features(rows, columns), levels, confidence, final)
    else:
        found = learn_by_cell(rows, learner, radius, confidence)
    if report is not None:
        pages.save(found, report)
    return found


def _features(rows: LabelledLog, names: list[str]) -> list[Feature]:
    table = rows.table
    outcomes = rows.columns["outcome"]
    for name in names:
        if table.matches(name) and table.matches(name) == table.matches(rows.action_name):
            raise InputError(f"{name!r} cannot be both the action and a feature")
        if table.matches(name) and [table.matches(name)] == list(map(table.matches, outcomes)):
            raise InputError(
                f"{name!r} cannot be both the outcome and a feature, which must precede the action"
            )
    return [read_feature(table, name) for name in names]
