"""The columns that a tree may split on: numbers or labels, with or without missing values."""

import math
from typing import NamedTuple

import numpy as np

from seqtask_envs.support.arrays import Floats, Ints
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.contexts import MISSING, bin_labels
from seqtask_lab.data.labels import distinct, lacking, read_labels
from seqtask_lab.data.numbers import read_numbers
from seqtask_lab.data.table import Table

MAX_LABELS = 50
_BINS = 32


class Feature(NamedTuple):
    """Each row is in one level: a label, a bin between rounded `edges`, or last of all `MISSING`."""

    name: str
    levels: list[str]
    codes: Ints
    edges: Floats | None
    numbers: Floats | None  # NaN where one is missing


def read_feature(table: Table, name: str) -> Feature:
    """A column with only two values is taken for labels, whatever they are."""
    title = table.title(name) if len(table.matches(name)) == 1 else name
    try:
        numbers = read_numbers(table, name)
    except InputError as error:
        if len(distinct(table, name)[1]) > MAX_LABELS:
            raise InputError(
                f"the feature {name} must hold numbers, or at most {MAX_LABELS} different labels; give a date as a "
                f"number of days. {error}"
            ) from None
        return _labelled(table, title)
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    present = ~np.isnan(numbers)
    few = np.unique(numbers[present]).size <= 2 and len(distinct(table, name)[1]) <= MAX_LABELS
    if few or table.value_labels.get(title):
        return _labelled(table, title)
    edges = _rounded_edges(numbers[present])
    codes = np.where(present, np.searchsorted(edges, numbers, side="right"), edges.size + 1)
    levels = bin_labels(edges.tolist())
    return Feature(title, levels if present.all() else [*levels, MISSING], codes, edges, numbers)


def _labelled(table: Table, name: str) -> Feature:
    advice = "group the rare ones, to use it as a feature"
    present = ~lacking(table, name, MAX_LABELS, advice)
    own, levels = read_labels(table.take(present), name, MAX_LABELS, advice)
    codes = np.full(len(table), len(levels))
    codes[present] = own
    return Feature(name, levels if present.all() else [*levels, MISSING], codes, None, None)


def _rounded_edges(values: Floats) -> Floats:
    """Each value if there are few; otherwise quantiles, as round as their distance from their neighbours allows."""
    edges = np.unique(values)
    if edges.size > _BINS:
        marks = np.unique(np.quantile(values, np.arange(_BINS + 1) / _BINS, method="higher"))
        rooms = np.minimum(np.diff(marks)[:-1], np.diff(marks)[1:])
        digits = [-math.floor(math.log10(room)) for room in rooms]
        rounded = [round(mark, places) for mark, places in zip(marks[1:-1].tolist(), digits, strict=True)]
        edges = np.unique(rounded or edges[1:2])
    return np.asarray(edges[edges > values.min()])
