"""Reading a user's log, from the names of its columns."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias, TypedDict

import numpy as np

from seqtask_envs.model.log import Log
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools
from seqtask_envs.support.checks import InputError
from seqtask_lab.data import allocation, log_files, shapes, strays, totals
from seqtask_lab.data.contexts import Bins, bins_of, context_is_missing, read_contexts
from seqtask_lab.data.expressions import MAX_LENGTH, Expression, mentioned
from seqtask_lab.data.labelled import LabelledLog
from seqtask_lab.data.labels import lacking, look_continuous, read_labels
from seqtask_lab.data.propensities import read_probabilities, read_propensities
from seqtask_lab.data.rewards import Outcomes, parse_reward
from seqtask_lab.data.sources import TableSource, read_table
from seqtask_lab.data.spelling import label
from seqtask_lab.data.table import Format, Table, key

MAX_ACTIONS = 2_000
MAX_CELLS = 200_000

LogSource: TypeAlias = TableSource | Log

_ACTION_ADVICE = "is it the column of actions?"
_NAMED = ("propensity", "treatment_probability", "person", "count", "trials", "where")
_EXCLUSIVE = (("count", "trials"), ("randomised", "floor"))


class Reading(TypedDict, total=False):
    """How to read a log, beyond its context, action and reward.

    Attributes:
        propensity: The column with the probability of the action taken.
        treatment_probability: Or, with two actions, the column with the probability of the treatment.
        treatment: The treatment's label, unless the actions are 0 and 1 or no and yes.
        bins: For a continuous context column, a number of equally filled bins, or a list of edges.
        drop_missing: Leave out the rows with a missing outcome, context or action, with a warning. Otherwise
            they are an error.
        missing: Codes that stand for a missing value, such as -99.
        decimal: `"."` or `","`, where a file is ambiguous.
        encoding: Of a text file that is not in UTF-8, UTF-16 or Windows-1252.
        sheet: Of a workbook with several that fit.
        randomised: The probabilities were constant in each context. Without a column, they are the observed shares.
        floor: The least probability that any action had, in an adaptive design.
        person: A column. Rows with one value in it are dependent.
        count: A column: each row stands for that many alike.
        trials: Or a column: each row's reward is the successes in that many trials.
        where: A condition. Only the rows that meet it are kept.
    """

    propensity: str | None
    treatment_probability: str | None
    treatment: str | None
    bins: Bins | None
    drop_missing: bool
    missing: Sequence[str | float] | str | float | None
    decimal: str | None
    encoding: str | None
    sheet: str | None
    randomised: bool
    floor: float | None
    person: str | None
    count: str | None
    trials: str | None
    where: str | None


def open_log(log: LogSource, names: Sequence[object], reading: Reading, in_totals: bool = False) -> Table:
    """The log's table. `names` are the action, and the other columns and expressions that will be asked of it.

    A log of seqtask's own with late outcomes gives each to the row that earned it, or `in_totals` to the row in which
    it arrived.
    """
    _check_keywords(reading)
    missing = reading.get("missing")
    codes = checks.entries("missing", missing) if checks.rank(missing) else [missing]
    form = Format(
        decimal=reading.get("decimal"),
        encoding=reading.get("encoding"),
        sheet=reading.get("sheet"),
        missing=tuple(label(code) for code in codes if code is not None),
    )
    if isinstance(log, str | os.PathLike) and log_files.is_database(Path(log)):
        by_task = "task" in map(key, mentioned((reading.get("where") or "")[:MAX_LENGTH]))
        return log_files.journal_table(Path(log), form, in_totals, with_deployed=by_task)
    texts = [*names, *map(reading.get, _NAMED)]
    wanted = [name for text in texts if isinstance(text, str) for name in mentioned(text[:MAX_LENGTH])]
    table = read_table(log_files.to_frame(log.checked()) if isinstance(log, Log) else log, wanted, form)
    if not in_totals:
        log_files.refuse_multi_step(table)
    if table.matches(log_files.VERSION_COLUMN) and table.matches(log_files.ARRIVAL_COLUMN):
        return log_files.without_delay(table, in_totals)
    return strays.without_repeated_headers(table, [name for name in wanted if len(table.matches(name)) == 1])


def _check_keywords(reading: Reading) -> None:
    checks.keys("keywords", reading, Reading.__annotations__)
    for name in _NAMED:
        if not isinstance(reading.get(name), str | None):
            raise InputError(
                f"{name} must be text, such as a column's name, not {checks.brief(reading.get(name))}"
            )
    for name in ("drop_missing", "randomised"):
        checks.flag(name, reading.get(name, False))
    for first, second in _EXCLUSIVE:
        if reading.get(first) and reading.get(second) is not None:
            raise InputError(f"--{first} and --{second} contradict each other; give one of them")


def read_log(
    log: LogSource, context: list[str], action: object, rewards: Sequence[str], reading: Reading
) -> LabelledLog:
    return read_rows(open_log(log, [action, *context, *rewards], reading), context, action, rewards, reading)


def read_rows(
    table: Table,
    context: list[str],
    action: object,
    rewards: Sequence[str],
    reading: Reading,
    may_lack: Collection[str] = (),
) -> LabelledLog:
    """In the context columns `may_lack`, a missing value is one more label."""
    if not isinstance(action, str):
        raise InputError(f"action must be a column's name, not {checks.brief(action)}")
    if len(table) == 0:
        raise InputError(f"{table.name} has no rows")
    expressions = [parse_reward(table, text) for text in rewards]
    labelled = [action, *context]
    for name in labelled:
        table.column(name)
    if any(table.matches(name) == table.matches(action) for name in context):
        raise InputError(f"{action!r} cannot be both the action and a context")
    totals.refuse_named_ends(table, labelled)
    bins = bins_of(reading.get("bins"), context)
    table = _filtered(table, action, expressions, reading)
    outcomes = Outcomes(table, expressions, labelled)
    gaps = outcomes.lacking()
    for name in context:
        if name not in may_lack:
            gaps[name] = context_is_missing(table, name, key(name) in bins) | gaps.get(name, False)
    gaps[action] = lacking(table, action, MAX_ACTIONS, _ACTION_ADVICE, numbered=True)
    roles = dict.fromkeys(context, "context") | {action: "action"}
    person = reading.get("person")
    if person is not None:
        gaps[person] = shapes.person_is_missing(table, person)
        roles[person] = "person"
    counted = reading.get("count") or reading.get("trials")
    counts = None if counted is None else shapes.read_counts(table, counted)
    if counted is not None and counts is not None:
        gaps = {name: rows & (counts != 0) for name, rows in gaps.items()} | {counted: np.isnan(counts)}
        roles[counted] = "count"
    kept = _whole_rows(table, gaps, roles, reading.get("drop_missing", False))
    if counts is not None:
        kept &= (counts > 0) | _has_successes(outcomes, reading)
        counts = counts[kept]
    table = table.take(kept)
    outcomes.keep(kept)
    scored = outcomes.rewards(table)
    if counts is not None and (trials := reading.get("trials")):
        scored = [shapes.as_shares(table, reward, counts, trials) for reward in scored]
    elif counts is not None:
        shapes.warn_of_summaries(table, scored[0], counts, str(counted))
    contexts, context_labels = read_contexts(table, context, bins, may_lack)
    actions, labels = read_labels(table, action, MAX_ACTIONS, _ACTION_ADVICE)
    used = {
        name: values if word is None else None
        for (name, word), values in outcomes.terms.items()
        if name not in labelled
    }
    if counted is not None and counts is not None:
        totals.refuse_sums(table, {counted: counts})
    else:
        totals.refuse_sums(table, {name: values for name, values in used.items() if values is not None})
        strays.check_rare_actions(table, action, actions, labels, used)
    if look_continuous(labels, len(table)):
        table.warn(f"{action} has {len(labels):,} different numbers, each taken as an action of its own")
    checks.size("contexts × actions", len(context_labels) * len(labels), MAX_CELLS)
    log = LabelledLog(
        context_names=context,
        context_labels=context_labels,
        contexts=contexts,
        action_name=action,
        action_labels=labels,
        actions=actions,
        rewards=scored,
        propensities=None,
        probabilities=None,
        binned=[name for name in context if key(name) in bins],
        assumptions=outcomes.zeros,
        table=table,
        people=None if person is None else shapes.read_people(table, person),
        counts=counts,
        in_trials=reading.get("trials") is not None,
    )
    return _with_allocation(log, reading)


def _has_successes(outcomes: Outcomes, reading: Reading) -> Bools | bool:
    """A row of no trials is left out, unless it claims successes, for which it is to be refused."""
    if reading.get("trials") is None:
        return False
    return np.asarray(np.logical_or.reduce([values > 0 for values in outcomes.terms.values()]))


def _filtered(table: Table, action: str, rewards: Sequence[Expression], reading: Reading) -> Table:
    text = reading.get("where")
    if text is None:
        return table
    met, names = shapes.condition(table, text)
    columns = list(map(table.matches, names))
    if table.matches(action) in columns and (
        reading.get("propensity") or reading.get("treatment_probability")
    ):
        raise InputError(
            f"--where chooses rows by {action}, so the propensities no longer apply; keep all the actions, and compare "
            "two with --policy and --baseline"
        )
    if any(table.matches(name) in columns for reward in rewards for name in reward.columns):
        table.warn("--where chooses rows by an outcome, so the actions' rows are no longer comparable")
    known = _whole_rows(table, {text: np.isnan(met)}, {text: "condition"}, reading.get("drop_missing", False))
    return table.take(known & (met == 1))


def _with_allocation(log: LabelledLog, reading: Reading) -> LabelledLog:
    table = log.table
    stated = reading.get("propensity"), reading.get("treatment_probability"), reading.get("treatment")
    propensities = read_propensities(table, log.actions, log.action_labels, *stated)
    if propensities is not None:
        probabilities = read_probabilities(table, log.actions, log.action_labels, propensities)
        log = replace(log, propensities=propensities, probabilities=probabilities)
    if reading.get("randomised") and propensities is None:
        shares = allocation.observed_shares(table, log.by_row())
        if len(table.matches("propensity")) == 1 and table.column("propensity").nunique() > shares.size:
            table.warn(
                "--randomised says that the probabilities were constant, but the log has a column of propensities that "
                "vary. If the design was adaptive, give --propensity and --floor instead"
            )
        log = replace(log, propensities=shares[log.contexts, log.actions], shares=shares)
    elif reading.get("randomised"):
        allocation.check_constant(table, log.by_row())
    floor = (
        None
        if reading.get("floor") is None
        else allocation.check_floor(table, log.by_row(), reading["floor"])
    )
    return replace(log, randomised=reading.get("randomised", False), floor=floor)


def _whole_rows(
    table: Table, gaps: Mapping[str, Bools], roles: Mapping[str, str], drop_missing: bool
) -> Bools:
    """`gaps` has, for each column, the rows in which it is missing. `roles` names those that are not outcomes."""
    broken = np.logical_or.reduce(list(gaps.values()))
    if broken.any():
        row = int(broken.argmax())
        name = next(name for name, rows in gaps.items() if rows[row])
        kinds = {roles.get(column, "outcome") for column, rows in gaps.items() if rows.any()}
        what = " or ".join(sorted(kinds, reverse=True))
        share = f"{broken.sum():,} of {len(table):,} rows"
        if not drop_missing or broken.all():
            pandas_did = table.unit == "index" and name in roles
            hint = ". pandas reads NA and None as missing unless keep_default_na=False" if pandas_did else ""
            raise InputError(
                f"{table.where(row)}: {name} is missing ({share} lack their {what}). Fill them in, or leave them out "
                f"with --drop-missing, which is fair only if they are missing at random{hint}"
            )
        table.warn(f"left out {share}, whose {what} is missing")
    return np.asarray(~broken)
