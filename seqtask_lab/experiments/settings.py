"""Cases and sweeps, expanded into the settings that they stand for."""

import copy
import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from seqtask_envs import checks
from seqtask_envs.checks import InputError
from seqtask_lab.experiments.schema import DEFAULT_TABLES, Case, Experiment, Table

MAX_SETTINGS = 2_000


@dataclass(frozen=True)
class Setting:
    """One env with its agents. `labels` gives the case and the swept values, which become columns."""

    labels: Table
    env: Table
    wrappers: list[Table]
    agents: list[Table]
    checkpoints: list[int] | None

    @property
    def where(self) -> str:
        """The start of a message about this setting."""
        return "".join(f"with {key} = {checks.brief(value)}: " for key, value in self.labels.items())


def expand(experiment: Experiment) -> list[Setting]:
    axes = dict(itertools.starmap(_axis, _flat(experiment.sweep, "")))
    cases = experiment.cases or [Case(name="")]
    if (count := len(cases) * math.prod(map(len, axes.values()))) > MAX_SETTINGS:
        raise InputError(f"sweep: {count:,} settings are too many; the limit is {MAX_SETTINGS:,}")
    refuse_repeats("cases", "name", [case.name for case in cases])
    settings = []
    for case, values in itertools.product(cases, itertools.product(*axes.values())):
        same_id = (
            case.env.get("id", experiment.env.get("id")) == experiment.env.get("id")
            or "id" not in experiment.env
        )
        parts: Table = {
            "env": (experiment.env if same_id else {}) | case.env,
            "wrappers": experiment.wrappers if case.wrappers is None else case.wrappers,
            "agents": experiment.agents if case.agents is None else case.agents,
        }
        labels = {"case": case.name} if experiment.cases else {}
        swept = {
            path: value
            for paths, row in zip(axes, values, strict=True)
            for path, value in zip(paths, row, strict=True)
        }
        for path, value in dict(_flat(case.set, "")).items():
            parts = _assign(parts, _keys("set", path), value, f"set.{path}")
        for path, value in swept.items():
            parts = _assign(parts, _keys("sweep", path), value, f"sweep.{path}")
            labels[path] = value if isinstance(value, str | int | float) else json.dumps(value, default=str)
        settings.append(Setting(labels, **parts, checkpoints=case.checkpoints or experiment.checkpoints))
    return settings


def refuse_repeats(field: str, what: str, values: list[Any]) -> None:
    seen = set()
    for value in values:
        if repr(value) in seen:
            raise InputError(f"{field}: the {what} {checks.brief(value)} appears twice")
        seen.add(repr(value))


def _flat(table: Table, prefix: str) -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `env.horizon` as nested tables, so both forms are taken."""
    for key, value in table.items():
        if isinstance(value, dict) and "kind" not in value:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _axis(key: str, values: Any) -> tuple[tuple[str, ...], list[list[Any]]]:
    """Paths and a row of values for each step. Paths that are joined by commas move together."""
    paths = tuple(path.strip() for path in key.split(","))
    if not isinstance(values, list) or not values:
        raise InputError(f"sweep.{key} must be a non-empty list of values, not {checks.brief(values)}")
    if len(values) <= MAX_SETTINGS:
        refuse_repeats(f"sweep.{key}", "value", values)
    if paths[1:] and not all(isinstance(row, list) and len(row) == len(paths) for row in values):
        raise InputError(f"sweep.{key}: each value must be a list of {len(paths)}, one for each path")
    return paths, values if paths[1:] else [[value] for value in values]


def _keys(field: str, path: str) -> list[str]:
    keys = path.split(".")
    if len(keys) < (
        2 if checks.choice(f"{field}.{path}", keys[0], ("env", "wrappers", "agents")) == "env" else 3
    ):
        raise InputError(f"{field}.{path} must name a keyword, as env.horizon and agents.0.alpha do")
    return keys


def _assign(holder: Any, keys: list[str], value: Any, field: str) -> Any:
    """A copy of `holder` with `value` at the end of `keys`. A list takes an index, a name or `*`."""
    if not keys:
        return value
    key, changed = keys[0], copy.copy(holder)
    if isinstance(holder, dict):
        holder = (DEFAULT_TABLES if "kind" in holder else {}) | holder
        if keys[1:] and key not in holder:
            raise InputError(f"{field}: there is no table {key!r}; {checks.suggestion(key, holder)}")
        changed[key] = _assign(holder.get(key), keys[1:], value, field)
        return changed
    if not isinstance(holder, list):
        raise InputError(f"{field}: {checks.brief(holder)} is not a table, so it has no {key!r}")
    names = [item.get("name", item.get("kind")) if isinstance(item, dict) else None for item in holder]
    if not (places := [i for i, name in enumerate(names) if key in ("*", str(i), name)]):
        raise InputError(f"{field}: {key!r} is not *, a name, or an index from 0 of the {len(holder)} there")
    for place in places:
        changed[place] = _assign(holder[place], keys[1:], value, field)
    return changed
