"""A log with a policy to evaluate on it, and perhaps a baseline to compare that with."""

from typing import NamedTuple

import numpy as np

from seqtask_envs.support.arrays import Floats, Ints, ratio
from seqtask_lab.data.contexts import Names, bins_of, context_columns
from seqtask_lab.data.keywords import Reading
from seqtask_lab.data.labelled import LabelledLog
from seqtask_lab.data.own_logs import own_contexts
from seqtask_lab.data.policies import PolicyFile
from seqtask_lab.data.reading import LogSource, action_and_reward, open_log, read_rows
from seqtask_lab.data.rewards import Bounds
from seqtask_lab.data.sources import TableSource

LOGGED = "logged"


class Rules(NamedTuple):
    """A policy on a log's contexts.

    Attributes:
        groups: `[context]`: which of its rules applies.
        name: What to call it in a sentence.
        is_typed: Whether it was given as `always:LABEL`, and not as a table that `learn` may have written.
    """

    table: Floats  # [context][action]
    groups: Ints
    name: str
    is_typed: bool


class Question(NamedTuple):
    """A log, a policy and perhaps a baseline. If that is the logged policy, it has the shares in each context."""

    log: LabelledLog
    policy: Rules
    baseline: Rules | None = None
    against_logged: bool = False

    @property
    def contrast(self) -> Floats:
        """`[context][action]`: the policy less the baseline, if there is one."""
        return self.policy.table if self.baseline is None else self.policy.table - self.baseline.table


def read_question(
    log: LogSource,
    policy: TableSource,
    baseline: TableSource | None,
    context: Names,
    action: str | None,
    reward: str | None,
    reward_range: Bounds | None,
    reading: Reading,
) -> Question:
    """Read the arguments of `evaluate`. A context column that a policy depends on is used even if it was not given."""
    given = context_columns(context)
    table = open_log(log, [action, *(given or ()), reward], reading)
    action, reward = action_and_reward(table, action, reward, reading)
    against_logged = isinstance(baseline, str) and baseline == LOGGED
    files = [PolicyFile(policy, table, own_contexts(table, reading) if given is None else given, str(action))]
    if baseline is not None and not against_logged:
        files.append(PolicyFile(baseline, table, files[0].context, str(action), "baseline"))
    bins = bins_of(reading.get("bins"), files[-1].context)
    for each in files:
        bins = dict(each.refine(table, bins))
    may_lack = [name for each in files for name in each.may_lack]
    rows = read_rows(
        table, files[-1].context, action, [reward], reading | {"bins": bins}, may_lack, reward_range
    )
    other = files[1].align(rows) if len(files) > 1 else None
    rows, own, groups = files[0].align(rows)
    question = Question(rows, Rules(own, groups, files[0].description, files[0].is_typed))
    if against_logged:
        counts = rows.by_row().sums()
        shares = ratio(counts, counts.sum(axis=1, keepdims=True), 0.0)
        return question._replace(
            baseline=Rules(shares, groups, "what was done in the log", True), against_logged=True
        )
    if other is None:
        return question
    # The policy may have actions of its own.
    padded = np.pad(other.table, ((0, 0), (0, own.shape[1] - other.table.shape[1])))
    return question._replace(baseline=Rules(padded, other.groups, files[1].description, files[1].is_typed))
