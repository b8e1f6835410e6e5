"""Rewards from expressions over a table's columns."""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.expressions import Date, Expression, Term
from seqtask_lab.data.labels import compare
from seqtask_lab.data.numbers import read_numbers
from seqtask_lab.data.periods import compare_dates
from seqtask_lab.data.spelling import TRUTHS, folded
from seqtask_lab.data.table import Table, key

Bounds = tuple[float, float]

_MOST_FLAGS = 12


class Reward(NamedTuple):
    text: str
    values: Floats
    bounds: (
        Bounds | None
    )  # known if they were stated, or the expression is a condition or uses only 0/1 columns


def parse_reward(table: Table, text: str, field: str = "reward") -> Expression:
    """An expression whose columns the table has."""
    try:
        expression = Expression(text, field, is_column=isinstance(text, str) and _is_title(table, text))
        for name in expression.columns:
            table.column(name)
    except InputError as error:
        awkward = [title for title in table.header if title.strip() and not title.isidentifier()]
        bare = [title for title in awkward if title in str(text) and f"`{title}`" not in str(text)]
        if not bare:
            raise
        raise InputError(f"{error}. Put the name in backticks, as in `{max(bare, key=len)}`") from None
    return expression


def _is_title(table: Table, text: str) -> bool:
    """`Q1 - 1` is spelt much like a column `Q1_1`, but is arithmetic if there is a column `Q1`."""
    if key(text) in map(key, table.header):
        return True
    subtracts = "-" in text and any(table.matches(part.strip()) for part in text.split("-") if part.strip())
    return bool(table.matches(text)) and not subtracts


class Outcomes:
    """The terms that some expressions are made of, read from a table.

    Args:
        labelled: The context and action columns, in which a word such as NA is a label.

    Attributes:
        assumptions: Sentences that say how labels were turned into numbers.
    """

    def __init__(self, table: Table, expressions: Sequence[Expression], labelled: Collection[str]) -> None:
        self._expressions = expressions
        self.terms: dict[Term, Floats] = {}
        self.assumptions: list[str] = []
        self._named = [
            (name, word) for each in expressions for name, word in each.terms if isinstance(word, str)
        ]
        for expression in expressions:
            for name, word in expression.terms:
                if word is None and (name, word) not in self.terms:
                    self.terms[name, word] = read_numbers(table, name)
                    _note_codes(table, name)
                elif isinstance(word, Date):
                    self.terms[name, word] = compare_dates(table, name, word.text)
                elif word is not None and (name, word) not in self.terms:
                    is_outcome = table.matches(name) not in map(table.matches, labelled)
                    self.terms[name, word] = self._compare(
                        table, name, word, is_outcome, len(expression.terms) == 1
                    )

    def _compare(self, table: Table, name: str, word: str, is_outcome: bool, alone: bool) -> Floats:
        answers = [text for column, text in self._named if column == name]
        values, others = compare(table, name, word, answers if is_outcome else None)
        listed = checks.some(list(map(repr, others)), 10)
        if not (values == 1).any():
            truth = TRUTHS.get(folded(word))
            misspelt = truth is None or truth in (TRUTHS.get(folded(text)) for text in others)
            if alone and len(others) > 1 and misspelt:
                raise InputError(
                    f"{table.name}: {name} is never {word!r}, so the reward never varies; it is {listed}"
                )
            table.warn(f"{name} is never {word!r} in these rows; it is {listed or 'always missing'}")
        elif others and is_outcome:
            self.assumptions.append(f"In {name} == {word!r}, these labels count as 0: {listed}.")
        return values

    def lacking(self) -> dict[str, Bools]:
        """For each column, the rows in which it is missing."""
        return {name: np.isnan(values) for (name, _), values in self.terms.items()}

    def set_aside_missing(self) -> Bools:
        """Flag the rows that lack an outcome, and give them another row's as a stand-in."""
        absent = np.logical_or.reduce(list(self.lacking().values()))
        if not absent.all():
            self.terms = {
                term: np.where(absent, values[absent.argmin()], values) for term, values in self.terms.items()
            }
        return np.asarray(absent)

    def keep(self, rows: Bools) -> None:
        self.terms = {term: values[rows] for term, values in self.terms.items()}

    def rewards(self, table: Table) -> list[Reward]:
        flags = {term for term, values in self.terms.items() if ((values == 0) | (values == 1)).all()}
        rewards = []
        for expression in self._expressions:
            values = np.asarray(expression(lambda name, word: self.terms[name, word]), np.float64)
            usable = np.abs(values) < checks.LARGEST
            if not usable.all():
                row = int(usable.argmin())
                raise InputError(
                    f"{table.where(row)}: the reward {expression.text} is {values[row]:g}, not a usable number"
                )
            rewards.append(Reward(expression.text, values, _bounds(expression, flags)))
        return rewards


def with_known_range(table: Table, reward: Reward, stated: Bounds | None) -> Reward:
    """The reward with the range that the user has `stated`, or else the one that a journal or a saved log gives it."""
    least, most = float(reward.values.min()), float(reward.values.max())
    if stated is not None:
        ends = checks.table("reward_range", stated, "low, high")
        if ends.size != 2 or ends[0] >= ends[1]:
            raise InputError(f"reward_range must be a low and a higher value, not {checks.brief(stated)}")
        if least < ends[0] or most > ends[1]:
            raise InputError(
                f"reward_range: the rewards run from {least:g} to {most:g}, outside {checks.brief(stated)}"
            )
        return reward._replace(bounds=(float(ends[0]), float(ends[1])))
    own = table.own
    if (
        own is None
        or own.reward_range is None
        or not table.matches("reward")
        or read_numbers(table, "task").any()
    ):
        return reward
    earned = read_numbers(table, "reward")
    low, high = own.reward_range
    if low == high or (earned != reward.values)[~np.isnan(earned)].any():
        return reward
    outside = (earned < low - 1e-9) | (earned > high + 1e-9)
    if outside.any() and own.is_journal:
        row = int(outside.argmax())
        raise InputError(
            f"{table.where(row)}: the reward is {earned[row]:g}, outside the task's range [{low:g}, {high:g}]. Correct "
            "a mistake with LiveAgent.amend, or give the true range with --reward-range"
        )
    return reward if outside.any() else reward._replace(bounds=(min(low, least), max(high, most)))


def _note_codes(table: Table, name: str) -> None:
    """Say what a Stata or SPSS column's numbers stand for. They may run backwards, as 1 = yes and 2 = no do."""
    meanings = table.value_labels.get(table.title(name), {})
    truths = {TRUTHS.get(folded(text)): number for number, text in meanings.items()}
    if all(TRUTHS.get(folded(text)) == number for number, text in meanings.items()):
        return
    listed = checks.some([f"{number:g} = {text}" for number, text in meanings.items()], 10)
    finding = f"{name} is taken as its numbers, which stand for {listed}"
    if truths.get(1.0, np.inf) < truths.get(0.0, -np.inf):
        table.doubt(
            f"{finding}, so no counts for more than yes. Compare it with a label, as in {name} == 'yes'"
        )
    else:
        table.warn(finding)


def _bounds(expression: Expression, flags: set[Term]) -> Bounds | None:
    if expression.is_condition:
        return 0.0, 1.0
    terms = expression.terms
    if len(terms) > _MOST_FLAGS or not flags.issuperset(terms):
        return None
    corners = dict(
        zip(terms, np.array(list(itertools.product((0.0, 1.0), repeat=len(terms)))).T, strict=True)
    )
    values = np.asarray(expression(lambda name, word: corners[name, word]))
    return (
        (float(values.min()), float(values.max())) if np.isfinite(values).all() and np.ptp(values) else None
    )
