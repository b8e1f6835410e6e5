"""The shapes that exports have beyond one row for each decision: filters, people, counts and trials."""

import numpy as np
import pandas as pd

from seqtask_envs.support.arrays import Bools, Floats, Ints
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.labels import distinct
from seqtask_lab.data.numbers import read_numbers
from seqtask_lab.data.rewards import Outcomes, Reward, parse_reward
from seqtask_lab.data.spelling import MISSING_PATTERN
from seqtask_lab.data.table import Table

MAX_COUNT = 1e15


def condition(table: Table, text: str) -> tuple[Floats, list[str]]:
    """1 in the rows that meet it, NaN where that is unknown, and otherwise 0; and the columns that it uses."""
    expression = parse_reward(table, text, "where")
    outcomes = Outcomes(table, [expression], expression.columns)
    met = np.asarray(expression(lambda name, word: outcomes.terms[name, word]), np.float64)
    if not np.isin(met[~np.isnan(met)], (0, 1)).all():
        raise InputError(
            f"where must be a condition, such as age >= 50, and {text!r} gives other numbers than 0 and 1"
        )
    if not (met == 1).any():
        raise InputError(f"where: no row of {table.name} meets {text!r}")
    return met, expression.columns


def _identities(table: Table, name: str) -> tuple[Ints, pd.Series]:
    """Codes into the different values, as text. There may be millions, so nothing is done value by value."""
    column = table.column(name)
    if column.dtype == object:
        distinct(table.take(np.arange(len(table)) < 100), name)  # it refuses lists
    codes, values = pd.factorize(column, use_na_sentinel=False)
    if isinstance(next(iter(values.dropna()), None), bytes):
        values = values.map(bytes.hex, na_action="ignore")
    texts = pd.Series(values).astype("string[pyarrow]").fillna("").str.strip()
    return codes, texts.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)


def person_is_missing(table: Table, name: str) -> Bools:
    codes, texts = _identities(table, name)
    absent = texts.str.lower().str.fullmatch(MISSING_PATTERN).to_numpy(bool).copy()
    for place in np.flatnonzero(texts.str.lower().isin([code.lower() for code in table.form.missing])):
        absent[place] = table.is_coded_missing(texts.iloc[place])
    if absent.all():
        raise InputError(f"{table.name}: {name} names a person in no row")
    return np.asarray(absent[codes])


def read_people(table: Table, name: str) -> Ints:
    """Numbered in the order in which they first appear."""
    codes, texts = _identities(table, name)
    people = np.asarray(pd.factorize(texts)[0], np.int64)[codes]
    if people.max() == 0:
        raise InputError(f"{table.name}: {name} names only one person, and an interval needs many")
    return people


def read_counts(table: Table, name: str) -> Floats:
    """NaN where one is missing."""
    counts = read_numbers(table, name)
    odd = ~np.isnan(counts) & ~((counts >= 0) & (np.floor(counts) == counts))
    if odd.any():
        row = int(odd.argmax())
        raise InputError(
            f"{table.where(row)}: {name} is {counts[row]:g}, and it must be a whole number from 0"
        )
    if not 0 < np.nansum(counts) <= MAX_COUNT:
        raise InputError(
            f"{table.name}: {name} adds up to {np.nansum(counts):g}, and must be from 1 to {MAX_COUNT:g}"
        )
    return counts


def as_shares(table: Table, reward: Reward, trials: Floats, name: str) -> Reward:
    """A reward that counts successes, as their share of the trials."""
    values = reward.values
    odd = ~((values >= 0) & (np.floor(values) == values) & (values <= trials))
    if odd.any():
        row = int(odd.argmax())
        raise InputError(
            f"{table.where(row)}: {reward.text} is {values[row]:g} and {name} is {trials[row]:g}; with --trials the "
            "reward counts successes, so it must be a whole number from 0 to the trials"
        )
    return Reward(reward.text, values / np.maximum(trials, 1), (0.0, 1.0))
