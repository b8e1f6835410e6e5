"""Context columns as one index, with continuous ones cut into bins."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

import numpy as np

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.labels import lacking, look_continuous, read_labels
from seqtask_lab.data.numbers import read_numbers
from seqtask_lab.data.spelling import label
from seqtask_lab.data.table import Table, key

MAX_CONTEXTS = 5_000
MISSING = "(missing)"  # the label in a policy for the rows that lack a value

BinSpec = int | Sequence[float]  # a number of equally filled bins, or their edges
Bins = Mapping[str, BinSpec]
Names = str | Sequence[str] | None

_BIN = re.compile(r"\[ *(-inf|[-+\d.e]+) *, *(\+?inf|[-+\d.e]+) *\)")


def names_of(field: str, value: object) -> list[str]:
    names = [] if value is None else [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{field} must be a name or a list of names, not {checks.brief(value)}")
    return list(dict.fromkeys(names))


def context_columns(context: Names) -> list[str] | None:
    """The context columns that were given, or None if nothing was. An empty name stands for no column."""
    return None if context is None else list(filter(None, names_of("context", context)))


def ends_of(labels: Sequence[str]) -> list[tuple[float, float]] | None:
    """The ends that bins' labels state, or None if they are other labels. `MISSING` must not be among them."""
    matches = [_BIN.fullmatch(text) for text in labels]
    try:
        return [(float(match[1]), float(match[2])) for match in matches if match] if all(matches) else None
    except ValueError:
        return None


def bins_of(bins: Bins | None, context: Sequence[str]) -> dict[str, BinSpec]:
    """By each column's `key`."""
    if not isinstance(bins, Mapping | None):
        raise InputError(
            f'bins must be a table such as {{"age": 4}} or {{"age": [40, 60]}}, not {checks.brief(bins)}'
        )
    for name in bins or ():
        if key(name) not in map(key, context):
            raise InputError(f"bins: {name!r} is not one of the context columns")
    return {key(name): spec for name, spec in (bins or {}).items() if spec is not None}


def edges_for(field: str, values: Floats, spec: BinSpec) -> Floats:
    if checks.rank(spec) == 0:
        count = checks.integer(field, spec, 1, 1000)
        edges = np.unique(np.quantile(values, np.arange(1, count) / count, method="higher"))
        return np.asarray(edges[edges > values.min()])
    edges = checks.table(field, spec, "edge") if np.size(spec) else np.zeros(0)
    if (np.diff(edges) <= 0).any():
        raise InputError(f"{field}: the edges must rise, not {checks.brief(spec)}")
    return edges


def _advice(name: str) -> str:
    return f"if it is continuous, cut it into bins with --bins {name}=4 (in Python, bins={{{name!r}: 4}})"


def context_is_missing(table: Table, name: str, binned: bool) -> Bools:
    if binned:
        return ~np.isfinite(read_numbers(table, name))
    return lacking(table, name, MAX_CONTEXTS, _advice(name))


def bin_labels(edges: Sequence[float]) -> list[str]:
    return [f"[{low}, {high})" for low, high in pairwise(["-inf", *map(label, edges), "inf"])]


def _with_missing(table: Table, name: str, spec: BinSpec | None) -> tuple[Ints, list[str]]:
    present = ~context_is_missing(table, name, spec is not None)
    own, labels = _column(table.take(present), name, spec) if present.any() else (np.zeros(0, np.int64), [])
    codes = np.full(len(table), len(labels))
    codes[present] = own
    return codes, [*labels, MISSING]


def _column(table: Table, name: str, spec: BinSpec | None) -> tuple[Ints, list[str]]:
    if spec is None:
        codes, labels = read_labels(table, name, MAX_CONTEXTS, _advice(name))
        if look_continuous(labels, len(table)):
            raise InputError(
                f"{table.name}: {name} has {len(labels):,} different numbers in {len(table):,} rows; {_advice(name)}"
            )
        return codes, labels
    values = read_numbers(table, name)
    edges = edges_for(f"bins[{name!r}]", values, spec)
    return np.searchsorted(edges, values, side="right"), bin_labels(edges.tolist())


def read_contexts(
    table: Table, names: list[str], bins: Bins, may_lack: Collection[str] = ()
) -> tuple[Ints, list[tuple[str, ...]]]:
    """Each row's context, and each context's labels. Only combinations that occur are contexts.

    No row may lack a value, except in the columns `may_lack`, and `bins` is as `bins_of` gives it.
    """
    codes = np.zeros(len(table), np.int64)
    combinations: list[tuple[str, ...]] = [()]
    for name in names:
        own, labels = (_with_missing if name in may_lack else _column)(table, name, bins.get(key(name)))
        joint = codes * len(labels) + own
        seen = np.bincount(joint) > 0
        if seen.sum() > MAX_CONTEXTS:
            raise InputError(
                f"context: the columns make {seen.sum():,} contexts, and the limit is {MAX_CONTEXTS:,}; use fewer"
            )
        codes = (seen.cumsum() - 1)[joint]
        combinations = [
            (*combinations[j // len(labels)], labels[j % len(labels)]) for j in np.flatnonzero(seen)
        ]
    return codes, combinations
