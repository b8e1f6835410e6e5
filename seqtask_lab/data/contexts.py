"""Context columns as one index, with continuous ones cut into bins."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from seqtask_envs import checks
from seqtask_envs.arrays import Floats, Ints
from seqtask_envs.checks import InputError
from seqtask_lab.data import cells
from seqtask_lab.data.tables import Table, key

MAX_CONTEXTS = 5_000
_BIN = re.compile(r"\[ *(-inf|[-+\d.e]+) *, *(\+?inf|[-+\d.e]+) *\)")


def names_of(field: str, value: Any) -> list[str]:
    names = [] if value is None else [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{field} must be a name or a list of names, not {checks.brief(value)}")
    return list(dict.fromkeys(names))


def ends_of(labels: Sequence[str]) -> list[tuple[float, float]] | None:
    """The ends that bins' labels state, or None if they are other labels."""
    matches = [_BIN.fullmatch(text) for text in labels]
    try:
        return [(float(match[1]), float(match[2])) for match in matches if match] if all(matches) else None
    except ValueError:
        return None


def bins_of(bins: Any) -> dict[str, Any]:
    if not isinstance(bins, Mapping | None):
        raise InputError(
            f'bins must be a table such as {{"age": 4}} or {{"age": [40, 60]}}, not {checks.brief(bins)}'
        )
    return dict(bins or {})


def edges_for(field: str, values: Floats, spec: Any) -> Floats:
    if checks.rank(spec) == 0:
        count = checks.integer(field, spec, 1, 1000)
        edges = np.unique(np.quantile(values, np.arange(1, count) / count, method="higher"))
        return np.asarray(edges[edges > values.min()])
    edges = checks.table(field, spec, "edge") if len(spec) else np.zeros(0)
    if (np.diff(edges) <= 0).any():
        raise InputError(f"{field}: the edges must rise, not {checks.brief(spec)}")
    return edges


def _column(table: Table, name: str, spec: Any) -> tuple[Ints, list[str]]:
    advice = f"if it is continuous, cut it into bins with --bins {name}=4 (in Python, bins={{{name!r}: 4}})"
    if spec is None:
        codes, labels = cells.labels(table, name, MAX_CONTEXTS, advice)
        if cells.look_continuous(labels, len(table)):
            raise InputError(
                f"{table.name}: {name} has {len(labels):,} different numbers in {len(table):,} rows; {advice}"
            )
        return codes, labels
    values = cells.numbers(table, name)
    if not np.isfinite(values).all():
        raise InputError(f"{table.where(int(np.argmin(np.isfinite(values))))}: {name} is missing")
    edges = edges_for(f"bins[{name!r}]", values, spec)
    ends = ["-inf", *map(cells.label, edges.tolist()), "inf"]
    return np.searchsorted(edges, values, side="right"), [f"[{low}, {high})" for low, high in pairwise(ends)]


def read_contexts(
    table: Table, names: list[str], bins: Mapping[str, Any]
) -> tuple[Ints, list[tuple[str, ...]]]:
    """Each row's context, and each context's labels. Only combinations that occur are contexts."""
    specs = {key(name): spec for name, spec in bins.items()}
    if stray := [name for name in bins if key(name) not in map(key, names)]:
        raise InputError(f"bins: {stray[0]!r} is not one of the context columns")
    codes = np.zeros(len(table), np.int64)
    combinations: list[tuple[str, ...]] = [()]
    for name in names:
        own, labels = _column(table, name, specs.get(key(name)))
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
