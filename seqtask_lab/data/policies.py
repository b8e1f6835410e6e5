"""Policy files: the log's context and action columns, and `probability`. A missing row means 0."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from seqtask_envs import checks
from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_lab import files
from seqtask_lab.data import cells
from seqtask_lab.data.contexts import edges_of
from seqtask_lab.data.log_files import write_frame
from seqtask_lab.data.observations import MAX_CELLS, Observations
from seqtask_lab.data.tables import Format, key, read_table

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

    @property
    def bins(self) -> dict[str, list[float]]:
        """The edges of the columns that the policy has in bins."""
        edges = {name: edges_of(labels) for name, (_, labels) in self._contexts.items()}
        return {name: found for name, found in edges.items() if found is not None}

    def align(self, data: Observations) -> tuple[Observations, Floats]:
        """The log, with any action that only the policy has, and the policy as `[context][action]`."""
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
        used = [data.context_names.index(name) for name in self._contexts]
        columns = []
        for place, (name, (own, texts)) in zip(used, self._contexts.items(), strict=True):
            spelt = _in_log(name, texts, list({context[place] for context in data.context_labels}))
            columns.append([spelt[code] for code in own])
        rules = self._rules(columns, [names[code] for code in codes])
        places = {name: place for place, name in enumerate(data.action_labels)}
        table = np.zeros(data.shape)
        unused = [name for name in data.context_names if name not in self._contexts]
        for context, row in enumerate(table):
            for action, chance in rules.get(tuple(data.context_labels[context][i] for i in used), {}).items():
                if chance > 0:
                    row[places[action]] = chance
            if abs(row.sum() - 1) > _ROUNDING:
                raise InputError(
                    f"{self._table.name}: the probabilities for {data.describe(context)} sum to {row.sum():g}, not 1"
                    + "; it has no row for that context" * (not row.any())
                    + f"; it has no column {' or '.join(unused)}" * bool(unused and row.sum() > 1)
                )
        return data, table / table.sum(axis=1, keepdims=True)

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
