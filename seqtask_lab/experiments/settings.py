"""Cases and sweeps, expanded into the settings that they stand for."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Table
from seqtask_lab.experiments.parsing import MAX_DEPTH
from seqtask_lab.experiments.schema import DEFAULT_TABLES, Case, Experiment

MAX_SETTINGS = 2_000


@dataclass(frozen=True)
class Setting:
    """One env with its agents. `labels` gives the case and the swept values, which become columns."""

    labels: Table
    env: Table
    wrappers: list[Table]
    agents: list[Table]
    prior: object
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
    for case, rows in itertools.product(cases, itertools.product(*axes.values())):
        swept = dict(zip(itertools.chain(*axes), itertools.chain(*rows), strict=True))
        settings.append(_setting(experiment, case, swept))
    return settings


def _setting(experiment: Experiment, case: Case, swept: Table) -> Setting:
    parts: Table = {
        "env": experiment.env | case.env,
        "wrappers": experiment.wrappers if case.wrappers is None else case.wrappers,
        "agents": experiment.agents if case.agents is None else case.agents,
        "prior": experiment.prior,
    }
    for field, values in (("set", dict(_flat(case.set, ""))), ("sweep", swept)):
        for path, value in values.items():
            part, *keys = _keys(field, path)
            parts[part] = _assign(parts[part], keys, value, f"{field}.{path}")
    labels: Table = {"case": case.name} if experiment.cases else {}
    for path, value in swept.items():
        labels[path] = label_of(value)
    return Setting(labels, **parts, checkpoints=case.checkpoints or experiment.checkpoints)


def label_of(value: object) -> object:
    """A swept value as a summary keeps it."""
    if isinstance(value, str | int | float):
        return value
    return json.dumps(value, default=str)


def refuse_repeats(field: str, what: str, values: Sequence[object]) -> None:
    seen = set()
    for value in values:
        if repr(value) in seen:
            raise InputError(f"{field}: the {what} {checks.brief(value)} appears twice")
        seen.add(repr(value))


def _flat(table: Table, prefix: str) -> Iterator[tuple[str, object]]:
    """TOML reads an unquoted `env.horizon` as nested tables, so both forms are taken."""
    for key, value in table.items():
        if isinstance(value, dict) and "kind" not in value:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _axis(key: str, values: object) -> tuple[tuple[str, ...], list[list[object]]]:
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
    part = checks.choice(
        f"{field}.{checks.brief(path)[1:-1]}", keys[0], ("env", "wrappers", "agents", "prior")
    )
    if len(keys) > MAX_DEPTH:
        raise InputError(f"{field}: the path {checks.brief(path)} has more than {MAX_DEPTH} parts")
    if len(keys) < (2 if part in ("env", "prior") else 3):
        raise InputError(f"{field}.{path} must name a keyword, as env.horizon and agents.0.alpha do")
    return keys


def _assign(holder: object, keys: list[str], value: object, field: str) -> object:
    """A copy of `holder` with `value` at the end of `keys`. A list takes an index, a name or `*`."""
    if not keys:
        return value
    key = keys[0]
    if isinstance(holder, dict):
        known = DEFAULT_TABLES | holder if "kind" in holder else holder
        if keys[1:] and key not in known:
            raise InputError(f"{field}: there is no table {key!r}; {checks.suggestion(key, known)}")
        return holder | {key: _assign(known.get(key), keys[1:], value, field)}
    if not isinstance(holder, list):
        raise InputError(f"{field}: {checks.brief(holder)} is not a table, so it has no {key!r}")
    names = [item.get("name", item.get("kind")) if isinstance(item, dict) else None for item in holder]
    places = [i for i, name in enumerate(names) if key in ("*", str(i), name)]
    if not places:
        raise InputError(f"{field}: {key!r} is not *, a name, or an index from 0 of the {len(holder)} there")
    return [_assign(item, keys[1:], value, field) if i in places else item for i, item in enumerate(holder)]
