"""A user's log as arrays, from the names of its columns."""

import functools
import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

import numpy as np

from seqtask_envs import checks
from seqtask_envs.arrays import Floats, Ints
from seqtask_envs.checks import InputError
from seqtask_envs.log import Log
from seqtask_lab.data import cells, log_files
from seqtask_lab.data.contexts import bins_of, names_of, read_contexts
from seqtask_lab.data.expressions import Expression, mentioned
from seqtask_lab.data.tables import Format, Table, read_table

MAX_ACTIONS, MAX_CELLS = 2_000, 200_000
_MOST_FLAGS = 12
_TOTALS = ("total", "totals", "grand total", "sum", "average", "mean", "summe", "gesamt")


class Reading(TypedDict, total=False):
    """How to read a log, beyond its context, action and reward.

    Attributes:
        propensity: The column with the probability of the action taken.
        treatment_probability: Or, with two actions, the column with the probability of the treatment.
        treatment: The treatment's label, unless the actions are 0 and 1 or no and yes.
        bins: For a continuous context column, a number of equally filled bins, or a list of edges.
        drop_missing: Leave out the rows with a missing outcome, with a warning. Otherwise they are an error.
        decimal: `"."` or `","`, where a file is ambiguous.
        encoding: Of a text file that is not in UTF-8, UTF-16 or Windows-1252.
        sheet: Of a workbook with several that fit.
    """

    propensity: str | None
    treatment_probability: str | None
    treatment: str | None
    bins: Mapping[str, Any] | None
    drop_missing: bool
    decimal: str | None
    encoding: str | None
    sheet: str | None


class Reward(NamedTuple):
    text: str
    values: Floats
    bounds: tuple[float, float] | None  # known if the expression is a condition, or uses only 0/1 columns


@dataclass(frozen=True)
class Observations:
    context_names: list[str]
    context_labels: list[tuple[str, ...]]
    contexts: Ints
    action_name: str
    action_labels: list[str]
    actions: Ints
    rewards: list[Reward]
    propensities: Floats | None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.context_labels), len(self.action_labels)

    @functools.cached_property
    def cells(self) -> Ints:
        return self.contexts * self.shape[1] + self.actions

    def sums(self, values: Floats | None = None) -> Floats:
        """`[context][action]`: the totals of `values`, or the counts."""
        return (
            np.bincount(self.cells, values, self.shape[0] * self.shape[1]).reshape(self.shape).astype(float)
        )

    def describe(self, context: int, action: int | None = None) -> str:
        pairs = list(zip(self.context_names, self.context_labels[context], strict=True))
        pairs += [] if action is None else [(self.action_name, self.action_labels[action])]
        return ", ".join(f"{name} = {text}" for name, text in pairs) or "the one context"


def open_log(log: Any, names: Sequence[Any], reading: Reading) -> Table:
    """The log's table. `names` are the columns and expressions that will be asked of it."""
    checks.keys("keywords", reading, Reading.__annotations__)
    form = Format(reading.get("decimal"), reading.get("encoding"), reading.get("sheet"))
    texts = [*names, reading.get("propensity"), reading.get("treatment_probability")]
    wanted = [name for text in texts if isinstance(text, str) for name in mentioned(text[:1000])]
    table = read_table(log_files.to_frame(log) if isinstance(log, Log) else log, wanted, form)
    if table.matches(log_files.VERSION_COLUMN) and table.matches(log_files.ARRIVAL_COLUMN):
        raise InputError(
            f"{table.name} was recorded under delay, so its outcomes are not paired with actions"
        )
    if len(table) == 0:
        raise InputError(f"{table.name} has no rows")
    return table


def read_observations(
    table: Table, context: Any, action: Any, rewards: Sequence[str], reading: Reading
) -> Observations:
    names = names_of("context", context)
    if not isinstance(action, str):
        raise InputError(f"action must be a column's name, not {checks.brief(action)}")
    expressions = [
        Expression(text, is_column=isinstance(text, str) and bool(table.matches(text))) for text in rewards
    ]
    for name in (*names, action, *(name for expression in expressions for name in expression.columns)):
        table.column(name)
    if any(table.matches(name) == table.matches(action) for name in names):
        raise InputError(f"{action!r} cannot be both the action and a context")
    _refuse_totals(table, [*names, action])
    table, scored = _score(
        table, expressions, [*names, action], checks.flag("drop_missing", reading.get("drop_missing", False))
    )
    contexts, context_labels = read_contexts(table, names, bins_of(reading.get("bins")))
    actions, action_labels = cells.labels(table, action, MAX_ACTIONS, "is it the column of actions?")
    if cells.look_continuous(action_labels, len(table)):
        warnings.warn(
            f"{action} has {len(action_labels):,} different numbers, each taken as an action of its own",
            stacklevel=2,
        )
    checks.size("contexts × actions", len(context_labels) * len(action_labels), MAX_CELLS)
    propensities = _propensities(table, actions, action_labels, reading)
    return Observations(names, context_labels, contexts, action, action_labels, actions, scored, propensities)


def _refuse_totals(table: Table, names: list[str]) -> None:
    """A spreadsheet's last row of totals would pass for one more context or action."""
    for column in map(table.column, names if table.unit != "index" else ()):
        last = column.iloc[-1]
        if isinstance(last, str) and cells.loose(last).rstrip(":") in _TOTALS and (column == last).sum() == 1:
            raise InputError(f"{table.where(len(table) - 1)}: {last!r} looks like a row of totals; delete it")


def _score(
    table: Table, expressions: list[Expression], labelled: list[str], drop_missing: bool
) -> tuple[Table, list[Reward]]:
    read: dict[tuple[str, str | None], Floats] = {}

    def lookup(name: str, word: str | None) -> Floats:
        if (name, word) not in read:
            is_outcome = table.matches(name) not in map(table.matches, labelled)
            read[name, word] = (
                cells.numbers(table, name) if word is None else cells.equals(table, name, word, is_outcome)
            )
        return read[name, word]

    values = [expression(lookup) for expression in expressions]
    missing = np.any([np.isnan(column) for column in read.values()], axis=0)
    if missing.any():
        row, count = int(missing.argmax()), int(missing.sum())
        name = next(name for (name, _), column in read.items() if np.isnan(column[row]))
        if not drop_missing or missing.all():
            raise InputError(
                f"{table.where(row)}: {name} is missing ({count:,} of {len(table):,} rows lack an outcome). Fill "
                "them in, or leave them out with --drop-missing, which is fair only if they are missing at random"
            )
        warnings.warn(f"left out {count:,} of {len(table):,} rows, whose outcome is missing", stacklevel=2)
        table, values = table.take(~missing), [each[~missing] for each in values]
    for expression, each in zip(expressions, values, strict=True):
        if (bad := ~(np.abs(each) < 1e100)).any():
            row = int(bad.argmax())
            raise InputError(
                f"{table.where(row)}: the reward {expression.text} is {each[row]:g}, not a usable number"
            )
    flags = [name for name, column in read.items() if np.isin(column[~missing], (0, 1)).all()]
    return table, [
        Reward(e.text, each, _bounds(e, flags)) for e, each in zip(expressions, values, strict=True)
    ]


def _bounds(expression: Expression, flags: list[tuple[str, str | None]]) -> tuple[float, float] | None:
    if expression.is_condition:
        return 0.0, 1.0
    used: dict[tuple[str, str | None], float] = {}
    expression(lambda name, word: used.setdefault((name, word), 0.0))
    if len(used) > _MOST_FLAGS or not set(used) <= set(flags):
        return None
    corners = dict(zip(used, np.array(list(itertools.product((0.0, 1.0), repeat=len(used)))).T, strict=True))
    values = expression(lambda name, word: corners[name, word])
    return (float(values.min()), float(values.max())) if np.isfinite(values).all() else None


def _propensities(table: Table, actions: Ints, labels: list[str], reading: Reading) -> Floats | None:
    own, of_treatment = reading.get("propensity"), reading.get("treatment_probability")
    if own is not None and of_treatment is not None:
        raise InputError("give a propensity column or a treatment-probability column, not both")
    if (name := of_treatment if own is None else own) is None:
        return None
    stated = cells.numbers(table, name)
    chances = (
        stated
        if own is not None
        else np.where(_treated(labels, reading.get("treatment"))[actions], stated, 1 - stated)
    )
    if (bad := ~((chances >= 1e-100) & (stated >= 0) & (stated <= 1))).any():
        row = int(bad.argmax())
        value = "missing" if np.isnan(stated[row]) else f"{stated[row]:g}"
        raise InputError(
            f"{table.where(row)}: {name} is {value}, but the propensity of an action that was taken must be "
            "above 0 and at most 1"
        )
    return chances


def _treated(labels: list[str], treatment: Any) -> Any:
    spelt = [cells.loose(text) for text in labels]
    if len(labels) > 2:
        raise InputError(
            f"a treatment probability needs two actions, and the log has {len(labels)}; give a propensity"
        )
    if treatment is None and not set(spelt) <= {"0.0", "1.0"}:
        raise InputError(f"say which of {' and '.join(map(repr, labels))} is the treatment, with --treatment")
    wanted = cells.loose(cells.label(1 if treatment is None else treatment))
    if treatment is not None and wanted not in spelt:
        raise InputError(f"treatment: no action is {treatment!r}; {checks.suggestion(treatment, labels)}")
    return np.array(spelt) == wanted


def reward_bounds(reward: Reward, given: Any) -> tuple[float, float]:
    """The range that intervals rest on: the given one, the expression's, [0, 1], or at worst the observed one."""
    least, most = float(reward.values.min()), float(reward.values.max())
    if given is not None:
        bounds = checks.table("reward_range", given, "low, high")
        if bounds.size != 2 or bounds[0] >= bounds[1]:
            raise InputError(f"reward_range must be a low and a higher value, not {checks.brief(given)}")
        if least < bounds[0] or most > bounds[1]:
            raise InputError(
                f"reward_range: the rewards run from {least:g} to {most:g}, outside {checks.brief(given)}"
            )
        return float(bounds[0]), float(bounds[1])
    if reward.bounds is not None and reward.bounds[0] < reward.bounds[1]:
        return reward.bounds
    low, high = (
        (0.0, 1.0)
        if 0 <= least <= most <= 1
        else (min(least, 0.0), max(most, 0.0))
        if least == most
        else (least, most)
    )
    warnings.warn(
        f"the reward's range is taken to be [{low:g}, {high:g}], from the rows; if it can lie outside, the intervals "
        "are too narrow, so give --reward-range",
        stacklevel=2,
    )
    return low, high
