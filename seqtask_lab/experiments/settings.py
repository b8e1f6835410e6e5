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
from seqtask_lab.experiments.schema import Case, Experiment, Table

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
    axes = dict(_axes(experiment.sweep, ""))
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
        for path, value in zip(axes, values, strict=True):
            parts = _assign(parts, path.split("."), value, path)
            labels[path] = value if isinstance(value, str | int | float) else json.dumps(value, default=str)
        settings.append(Setting(labels, **parts, checkpoints=case.checkpoints or experiment.checkpoints))
    return settings


def refuse_repeats(field: str, what: str, values: list[Any]) -> None:
    seen = set()
    for value in values:
        if repr(value) in seen:
            raise InputError(f"{field}: the {what} {checks.brief(value)} appears twice")
        seen.add(repr(value))


def _axes(table: Table, prefix: str) -> Iterator[tuple[str, list[Any]]]:
    """TOML reads an unquoted `env.horizon` as nested tables, so both forms are taken."""
    for key, values in table.items():
        path = f"{prefix}{key}"
        if isinstance(values, dict):
            yield from _axes(values, path + ".")
            continue
        if not isinstance(values, list) or not values:
            raise InputError(f"sweep.{path} must be a non-empty list of values, not {checks.brief(values)}")
        root = checks.choice(f"sweep.{path}", path.split(".")[0], ("env", "wrappers", "agents"))
        if path.count(".") < (1 if root == "env" else 2):
            raise InputError(f"sweep.{path} must name a keyword, as env.horizon and agents.0.alpha do")
        refuse_repeats(f"sweep.{path}", "value", values)
        yield path, values


def _assign(holder: Any, keys: list[str], value: Any, path: str) -> Any:
    """A copy of `holder` with `value` at the end of `keys`. A list takes an index, a name or `*`."""
    if not keys:
        return value
    key, changed = keys[0], copy.copy(holder)
    if isinstance(holder, dict):
        if keys[1:] and key not in holder:
            raise InputError(f"sweep.{path}: there is no table {key!r}; {checks.suggestion(key, holder)}")
        changed[key] = _assign(holder.get(key), keys[1:], value, path)
        return changed
    if not isinstance(holder, list):
        raise InputError(f"sweep.{path}: {checks.brief(holder)} is not a table, so it has no {key!r}")
    names = [item.get("name", item.get("kind")) if isinstance(item, dict) else None for item in holder]
    if not (places := [i for i, name in enumerate(names) if key in ("*", str(i), name)]):
        raise InputError(
            f"sweep.{path}: {key!r} is not *, a name, or an index from 0 of the {len(holder)} there"
        )
    for place in places:
        changed[place] = _assign(holder[place], keys[1:], value, path)
    return changed
