"""Policy files: the log's context and action columns, and `probability`. A missing row means 0."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from seqtask_envs import checks
from seqtask_envs.arrays import Floats, Ints
from seqtask_envs.checks import InputError
from seqtask_lab import files
from seqtask_lab.data import cells
from seqtask_lab.data.contexts import bins_of, edges_for, ends_of
from seqtask_lab.data.log_files import write_frame
from seqtask_lab.data.observations import MAX_CELLS, Observations
from seqtask_lab.data.tables import Format, Table, key, read_table

PROBABILITY = "probability"
_ROUNDING = 0.011  # three thirds, typed as 0.33


def policy_frame(data: Observations, table: Floats) -> pd.DataFrame:
    """A row for every context and action."""
    if PROBABILITY in map(key, (*data.context_names, data.action_name)):
        raise InputError(f"a policy has a column {PROBABILITY!r} of its own, so rename the log's")
    rows = [(*context, action) for context in data.context_labels for action in data.action_labels]
    frame = pd.DataFrame(rows, columns=[*data.context_names, data.action_name])
    return frame.assign(**{PROBABILITY: table.ravel()})


def save_policy(policy: pd.DataFrame, path: files.PathLike) -> None:
    """Write `.csv` or `.parquet`. A label that a spreadsheet would run as a formula stays text."""
    if not isinstance(policy, pd.DataFrame) or PROBABILITY not in policy:
        raise InputError(
            f"policy must be a DataFrame with a {PROBABILITY!r} column, such as learn(...).policy"
        )
    write_frame(path, policy)


class Policy:
    """A policy file, which may use any of the context columns."""

    def __init__(self, source: Any, context: list[str], action: str) -> None:
        self._table = table = read_table(source, [*context, action, PROBABILITY], Format(), "policy")
        self._chances = cells.numbers(table, PROBABILITY)
        if len(table) == 0:
            raise InputError(f"{table.name} has no rows")
        if (bad := ~((self._chances >= 0) & (self._chances <= 1 + 1e-9))).any():
            row = int(bad.argmax())
            value = "missing" if np.isnan(self._chances[row]) else f"{self._chances[row]:g}"
            raise InputError(f"{table.where(row)}: {PROBABILITY} is {value}; it must be in [0, 1]")
        self._actions = cells.labels(table, action, MAX_CELLS, "is it a policy?")
        used = [name for name in context if table.matches(name)]
        self._contexts = {name: cells.labels(table, name, MAX_CELLS, "is it a policy?") for name in used}

    def refine(self, log: Table, bins: Any) -> dict[str, Any]:
        """The user's `bins`, also cut at the policy's edges. A count that the policy already reaches adds none."""
        specs = bins_of(bins)
        for name, (_, labels) in self._contexts.items():
            if (ends := ends_of(labels)) is None or ends_of([cells.label(log.column(name).iloc[0])]):
                continue
            edges = np.setdiff1d(ends, [-np.inf, np.inf])
            for spec in [specs.pop(given) for given in list(specs) if key(given) == key(name)]:
                if checks.rank(spec) or checks.integer(f"bins[{name!r}]", spec, 1) > edges.size + 1:
                    values = cells.numbers(log, name)
                    edges = np.union1d(edges, edges_for(f"bins[{name!r}]", values[np.isfinite(values)], spec))
            specs[name] = edges.tolist()
        return specs

    def align(self, data: Observations) -> tuple[Observations, Floats, Ints]:
        """The log, with any action that only the policy has; the policy as a table; and each context's rule."""
        codes, labels = self._actions
        names = _in_log(data.action_name, labels, data.action_labels)
        played = {names[code] for code in codes[self._chances > 0]}
        for name in (new := sorted(played - set(data.action_labels), key=cells.order))[:5]:
            hint = checks.suggestion(name, data.action_labels)
            warnings.warn(
                f"the policy's {data.action_name} {name!r} is never in the log; {hint}", stacklevel=2
            )
        data = replace(data, action_labels=data.action_labels + new)
        checks.size("contexts × actions", data.shape[0] * data.shape[1], MAX_CELLS)
        columns, logged = [], []
        for name, (own, texts) in self._contexts.items():
            seen = [context[data.context_names.index(name)] for context in data.context_labels]
            spelt = _in_log(name, texts, list(set(seen)))
            columns.append([spelt[code] for code in own])
            logged.append(_within(seen, spelt))
        keys = [tuple(column[context] for column in logged) for context in range(data.shape[0])]
        rules = self._rules(columns, [names[code] for code in codes])
        places = {name: place for place, name in enumerate(data.action_labels)}
        table = np.zeros(data.shape)
        unused = [name for name in data.context_names if name not in self._contexts]
        for context, row in enumerate(table):
            for action, chance in rules.get(keys[context], {}).items():
                if chance > 0:
                    row[places[action]] = chance
            if abs(row.sum() - 1) > _ROUNDING:
                raise InputError(
                    f"{self._table.name}: the probabilities for {data.describe(context)} sum to {row.sum():g}, not 1"
                    + "; it has no row for that context" * (not row.any())
                    + f"; it has no column {' or '.join(unused)}" * bool(unused and row.sum() > 1)
                )
        groups = pd.factorize(pd.Series(keys))[0].astype(np.int64)
        return data, table / table.sum(axis=1, keepdims=True), groups

    def _rules(self, columns: list[list[str]], actions: list[str]) -> dict[tuple[str, ...], dict[str, float]]:
        rules: dict[tuple[str, ...], dict[str, float]] = {}
        for row, (*context, action) in enumerate(zip(*columns, actions, strict=True)):
            if action in (rule := rules.setdefault(tuple(context), {})):
                raise InputError(
                    f"{self._table.where(row)}: the action {action!r} appears twice in one context. If the policy "
                    f"depends on another of its columns ({', '.join(self._table.header)}), give that with --context"
                )
            rule[action] = self._chances[row]
        return rules


def _within(logged: list[str], labels: list[str]) -> list[str]:
    """Each of the log's bins as the policy's bin that holds it. Other labels stay as they are."""
    if (inner := ends_of(logged)) is None or (outer := ends_of(labels)) is None:
        return logged
    return [
        next(
            (
                label
                for label, (start, end) in zip(labels, outer, strict=True)
                if start <= low and high <= end
            ),
            text,
        )
        for text, (low, high) in zip(logged, inner, strict=True)
    ]


def _in_log(column: str, labels: list[str], logged: list[str]) -> list[str]:
    """Each label as the log spells it."""
    spellings: dict[str, list[str]] = {}
    for text in logged:
        spellings.setdefault(cells.loose(text), []).append(text)
    matched = []
    for text in labels:
        near = spellings.get(cells.loose(text), [text])
        if len(near) > 1 and text not in near:
            raise InputError(f"the policy's {column} {text!r} could be the log's {near[0]!r} or {near[1]!r}")
        matched.append(text if text in near else near[0])
    return matched
