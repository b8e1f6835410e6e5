"""Columns as labels."""

import difflib
import itertools
import math
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.spelling import UNASSIGNED, folded, is_error, is_missing, is_number, label, loose, order
from seqtask_lab.data.table import Table

MAX_COMPARED = 100_000

_FEW_VALUES = 30  # more numbers than this,
_FEW_ROWS = 10  # with fewer rows each than this, are continuous
_NO_ACTION = ("multiple", "unassigned", "not assigned", "excluded")
_LIKELY_LABELS = ("na", "n/a", "-", "missing")


def distinct(
    table: Table, name: str, limit: int | None = None, advice: str = ""
) -> tuple[Ints, list[object]]:
    """Codes into the column's different values, with None for a null."""
    try:
        codes, values = pd.factorize(table.column(name), use_na_sentinel=False)
    except (TypeError, pa.ArrowException):
        raise InputError(
            f"{table.name}: the column {name!r} holds lists or tables, not single values"
        ) from None
    if limit is not None and len(values) > limit:
        raise InputError(
            f"{table.name}: {name} has {len(values):,} different values, and the limit is {limit:,}; {advice}"
        )
    return codes, [
        None if null else value for value, null in zip(values.tolist(), pd.isna(values), strict=True)
    ]


def _texts(table: Table, name: str, values: list[object]) -> list[str]:
    """Labels that differ only in the kind or number of their spaces are one. One that is missing is empty."""
    meanings = table.value_labels.get(table.title(name), {})
    shared = Counter(meanings.values())
    words = {label(number): text for number, text in meanings.items() if shared[text] == 1}
    alike: dict[str, str] = {}
    texts = []
    for written in map(label, values):
        text = words.get(written, written).strip()
        missing = table.is_coded_missing(written, text) or is_error(text)
        texts.append("" if missing else alike.setdefault(" ".join(text.split()), text))
    return texts


def lacking(table: Table, name: str, limit: int, advice: str) -> Bools:
    """The rows without a label. In a context or a feature, a word such as `unknown` is a label like any other."""
    codes, values = distinct(table, name, limit, advice)
    return np.array([not text for text in _texts(table, name, values)], bool)[codes]


def lacking_action(table: Table, name: str, limit: int, advice: str, drop_missing: bool) -> Bools:
    """The rows without an action.

    A word that often stands for a missing value, such as NA, is an action if it is about as common as the others, as
    a control arm would be. A rare one is missing if the actions are numbers or if `drop_missing`, and else in doubt.
    """
    codes, values = distinct(table, name, limit, advice)
    texts = _texts(table, name, values)
    counts = np.bincount(codes, minlength=len(texts))
    absent = np.array([not text for text in texts], bool)
    if table.own is not None:
        return np.asarray(absent[codes])
    absent |= np.array([folded(text) in UNASSIGNED for text in texts], bool)
    coded = np.array([is_missing(loose(text)) or folded(text) in _NO_ACTION for text in texts], bool)
    rare = coded & (2 * counts < counts[~coded].mean()) if not coded.all() else absent
    among_numbers = all(map(is_number, itertools.compress(texts, ~coded)))
    if drop_missing or among_numbers:
        absent |= rare
    for text, is_rare in zip(itertools.compress(texts, coded & ~absent), rare[coded & ~absent], strict=True):
        finding = (
            f"{name}: {text!r} is taken as a label. If it stands for a missing value, give it with --missing"
        )
        if is_rare:
            table.doubt(finding)
        elif among_numbers or folded(text) not in _LIKELY_LABELS:
            table.warn(finding)
    return np.asarray(absent[codes])


def read_labels(table: Table, name: str, limit: int, advice: str) -> tuple[Ints, list[str]]:
    """Codes into the sorted labels. "NA" and "None" are labels like any other; an empty cell is an error."""
    codes, values = distinct(table, name, limit, advice)
    texts = _texts(table, name, values)
    if "" in texts:
        raise InputError(f"{table.where(int(np.argmax(codes == texts.index(''))))}: {name} is missing")
    names = sorted(set(texts), key=order)
    spellings: dict[str, str] = {}
    for text in names:
        first = spellings.setdefault(loose(text.rstrip(".")), text)
        if first != text:
            table.doubt(
                f"{name} has both {first!r} and {text!r}, which are taken as different. Spell them alike"
            )
    places = {text: place for place, text in enumerate(names)}
    return np.array([places[text] for text in texts], np.int64)[codes], names


def look_continuous(texts: list[str], rows: int) -> bool:
    thin = len(texts) > _FEW_VALUES and rows < _FEW_ROWS * len(texts)
    return thin and all(map(is_number, texts))


class Comparison(NamedTuple):
    values: Floats  # 1 where the column has the word, 0 where it has another, and NaN where it is missing
    others: list[str]  # the labels that gave 0


def compare(table: Table, name: str, word: str, answers: Collection[str] | None) -> Comparison:
    """Compare a column of labels with a word.

    Args:
        answers: If the column is an outcome, the words that the reward names. Any other word that stands for a missing
            value, such as `NA` or `pending`, is then missing. `none` is always an answer.
    """
    codes, values = distinct(table, name, MAX_COMPARED, "only a column of labels can be compared with text")
    texts = _texts(table, name, values)
    spelt = [loose(text) for text in texts]
    wanted = loose(word)
    if wanted not in spelt and difflib.get_close_matches(wanted, spelt[:1000], cutoff=0.8):
        raise InputError(f"{table.name}: {name} is never {word!r}; {checks.suggestion(word, texts[:1000])}")
    results = [float(text == wanted) for text in spelt]
    for place, text in enumerate(spelt):
        if not text or (answers is not None and is_missing(text) and text not in map(loose, answers)):
            results[place] = math.nan
    others = {text for text, result in zip(texts, results, strict=True) if result == 0}
    return Comparison(np.array(results)[codes], sorted(others, key=order))
