"""The experiment format: reading a file or a dict, validating it, and expanding its cases and sweep into settings.

Only the overall shape is validated here. Envs, wrappers and agents check their own keywords when they are built.
"""

import itertools
import json
import math
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import gymnasium as gym
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config, plain_dict
from seqtask_envs.support.warnings import warn
from seqtask_lab import studies
from seqtask_lab.data.text_files import decode
from seqtask_lab.simulation.run import SCORINGS
from seqtask_lab.support import files

FORMAT_VERSION = 1
MAX_REPLICATES = 100_000_000
MAX_CHECKPOINTS = 100_000
MAX_EVALUATION_EPISODES = 1_000_000
FITS = ("every", "last")

Source = files.PathLike | Mapping[str, object]
DEFAULT_TABLES: Config = {"base": {"kind": "ucb"}, "offline": {"kind": "sample_mean"}}

MAX_FILE_BYTES = 20_000_000
MAX_DEPTH = 32

_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|#.*""")
_LONG_KEY = re.compile(rf"(?:\.[\w \t-]*+){{{MAX_DEPTH}}}")
_LINE_NUMBER = re.compile(
    r"line (\d+),? column \d+(?:\)| \(char \d+\))$"
)  # as tomllib and json end a message
_TOO_DEEP = f"its dicts and lists are nested more than {MAX_DEPTH} deep"

MAX_SETTINGS = 2_000


def _integer(low: int, high: int) -> BeforeValidator:
    """Return a validator that accepts whole numbers from `low` to `high`."""
    return BeforeValidator(lambda value: checks.integer("it", value, low, high))


Checkpoints = Annotated[
    list[Annotated[int, _integer(1, checks.MAX_ROUNDS)]], Field(min_length=1, max_length=MAX_CHECKPOINTS)
]


EnvTable = Annotated[Config, BeforeValidator(lambda env: {"id": env} if isinstance(env, gym.Env) else env)]


class Case(BaseModel):
    """A named variation of an experiment.

    Its `env` is merged into the experiment's, even if it has another id. Its `wrappers`, `agents` and `checkpoints`
    replace the experiment's. Its `set` gives single keywords by their paths, as a sweep does.
    """

    model_config = ConfigDict(extra="forbid")

    name: str
    env: EnvTable = {}
    wrappers: list[Config] | None = None
    agents: list[Config] | None = None
    checkpoints: Checkpoints | None = None
    set: Config = {}


class Experiment(BaseModel):
    """A validated experiment, with a field for each top-level key of an experiment file."""

    model_config = ConfigDict(extra="forbid")

    format_version: Annotated[int, _integer(1, FORMAT_VERSION)] = FORMAT_VERSION
    title: str = ""
    seed: Annotated[int, _integer(0, 2**128)] = 0
    replicates: Annotated[int, _integer(1, MAX_REPLICATES)] = 100
    checkpoints: Checkpoints | None = None
    scoring: Annotated[str, BeforeValidator(lambda value: checks.choice("it", value, SCORINGS))] | None = None
    metrics: list[object] | None = None
    evaluation_episodes: Annotated[int, _integer(1, MAX_EVALUATION_EPISODES)] | None = None
    fit_at: Annotated[str, BeforeValidator(lambda value: checks.choice("it", value, FITS))] | None = None
    prior: object = None
    env: EnvTable = {}
    wrappers: list[Config] = []
    agents: list[Config] = []
    cases: list[Case] = []
    sweep: Config = {}


def load(source: Source) -> tuple[Experiment, Path | None]:
    """Read and validate an experiment.

    Args:
        source: The path of a TOML or JSON file, a bundled study's name, or a dict.

    Returns:
        The experiment, and the absolute path of its file, which is None for a dict.
    """
    if isinstance(source, Mapping):
        _check_depth("experiment", source)
        return _validate(plain_dict(source)), None
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"experiment must be a path, a study's name or a dict, not {checks.brief(source)}")
    path = Path(source)
    if not path.is_file():
        if str(source) not in studies.names():
            hint = "" if path.suffix else f" or study; {checks.suggestion(source, studies.names())}"
            raise InputError(f"{source}: no such file{hint}")
        path = studies.path(str(source))
    return _validate(_read_file(path)), path.resolve()


def _validate(content: Config) -> Experiment:
    """Return `content` as an `Experiment`, or raise `InputError` naming one field that is wrong."""
    if isinstance(version := content.get("format_version"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"format_version {version} comes from a later seqtask; this one reads {FORMAT_VERSION}"
        )
    try:
        return Experiment.model_validate(content)
    except ValidationError as errors:
        error = min(errors.errors(), key=lambda each: each["type"] != "extra_forbidden")
    *parents, last = error["loc"] or ["experiment"]
    if error["type"] == "extra_forbidden":
        known = (Case if parents else Experiment).model_fields
        checks.keys(_field(parents) or "experiment", [str(last)], known)
    reason = error["msg"].removeprefix("Value error, ")
    if last in ("agents", "wrappers", "cases") and error["type"] == "list_type":
        reason = f"it must be a list of tables; in TOML write [[{last}]], with double brackets"
    if last == "env" and error["type"] == "dict_type":
        reason = 'it must be a dict such as {"id": "TwoTaskBandit-v0"}, or a single env, and not a vector env'
    if parents[-1:] == ["agents"] and error["type"] == "dict_type":
        reason = (
            'each replicate builds its own agent, so give a dict such as {"kind": "ucb"} or {"kind": MyClass}'
        )
    raise InputError(f"{_field(error['loc'])}: {reason}")


def _field(location: Sequence[int | str]) -> str:
    """Spell pydantic's location of an error as a path, such as `agents[0].kind`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


def read_table(source: str) -> Config:
    """Return an agent's dict, from the command-line argument `source`.

    An argument that starts with a brace is JSON or an inline TOML table. Any other is the path of a TOML or JSON file.
    """
    if not source.lstrip().startswith("{"):
        if not Path(source).is_file():
            raise InputError(f"{source}: no such file")
        return _read_file(Path(source), "an agent needs a kind")
    try:
        table: Config = (
            json.loads(source)
            if re.match(r'\s*\{\s*"[^"]*"\s*:', source)
            else _from_toml(f"it = {source}")["it"]
        )
    except (ValueError, RecursionError) as error:
        raise InputError(f"{checks.brief(source)} is not valid TOML or JSON: {error}") from None
    _check_depth("the table", table)
    return table


def _read_file(path: Path, needs: str = "an experiment needs an env and at least one agent") -> Config:
    """Parse a file as JSON if it starts with a brace, and otherwise as TOML. If it is empty, say what it `needs`."""
    text, warnings = decode(files.read_bytes(path, MAX_FILE_BYTES), str(path))
    for warning in warnings:
        warn(warning)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        content: Config = json.loads(text) if text.lstrip().startswith("{") else _from_toml(text)
    except (ValueError, RecursionError) as error:
        place = _LINE_NUMBER.search(str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else None
        quoted = "" if line is None else f". That line is {checks.brief(line)}"
        raise InputError(f"{path} is not valid TOML or JSON: {error}{quoted}") from None
    if not content:
        raise InputError(f"{path} is empty; {needs}")
    _check_depth(str(path), content)
    return content


def _from_toml(text: str) -> Config:
    """Parse TOML. Very long dotted keys raise first, since tomllib's cost grows with their length squared."""
    if _LONG_KEY.search(_STRING_OR_COMMENT.sub("_", text)):
        raise ValueError(_TOO_DEEP)
    return tomllib.loads(text)


def _check_depth(name: str, content: object) -> None:
    """Raise if `content` is nested over `MAX_DEPTH` deep, since the code that walks it later is recursive."""
    level = [content]
    for _ in range(MAX_DEPTH):
        parts = {id(part): part for holder in level for part in _parts(holder)}
        level = [part for part in parts.values() if isinstance(part, dict | list | tuple)]
    if level:
        raise InputError(f"{name}: {_TOO_DEEP}")


def _parts(holder: object) -> Iterable[object]:
    if isinstance(holder, Mapping):
        return holder.values()
    return holder if isinstance(holder, list | tuple) else ()


@dataclass(frozen=True)
class Setting:
    """One combination of a case and swept values: an env, and the agents to run on it.

    Attributes:
        labels: The case's name and each swept value, which become columns of the summary. The other attributes are the
            experiment's keys of the same names, with the case and the swept values applied.
    """

    labels: Config
    env: Config
    wrappers: list[Config]
    agents: list[Config]
    prior: object
    checkpoints: list[int] | None

    @property
    def where(self) -> str:
        """A prefix that names this setting in an error message, such as `with env.xi = 0.9: `."""
        return "".join(f"with {key} = {checks.brief(value)}: " for key, value in self.labels.items())


def expand(experiment: Experiment) -> list[Setting]:
    """Return a setting for each combination of the `experiment`'s cases and swept values."""
    axes = dict(itertools.starmap(_sweep_axis, _flatten(experiment.sweep, "")))
    cases = experiment.cases or [Case(name="")]
    if (count := len(cases) * math.prod(map(len, axes.values()))) > MAX_SETTINGS:
        raise InputError(f"sweep: {count:,} settings are too many; the limit is {MAX_SETTINGS:,}")
    check_distinct("cases", "name", [case.name for case in cases])
    settings = []
    for case, rows in itertools.product(cases, itertools.product(*axes.values())):
        swept = dict(zip(itertools.chain(*axes), itertools.chain(*rows), strict=True))
        settings.append(_setting(experiment, case, swept))
    return settings


def _setting(experiment: Experiment, case: Case, swept: Config) -> Setting:
    """Apply one case, and then one value for each swept path, to the experiment."""
    parts: Config = {
        "env": experiment.env | case.env,
        "wrappers": experiment.wrappers if case.wrappers is None else case.wrappers,
        "agents": experiment.agents if case.agents is None else case.agents,
        "prior": experiment.prior,
    }
    for field, values in (("set", dict(_flatten(case.set, ""))), ("sweep", swept)):
        for path, value in values.items():
            part, *keys = _path_keys(field, path)
            parts[part] = _assign(parts[part], keys, value, f"{field}.{path}")
    labels: Config = {"case": case.name} if experiment.cases else {}
    for path, value in swept.items():
        labels[path] = label_of(value)
    return Setting(labels, **parts, checkpoints=case.checkpoints or experiment.checkpoints)


def label_of(value: object) -> object:
    """Return a swept `value` as a summary stores it: text and numbers unchanged, and anything else as JSON."""
    if isinstance(value, str | int | float):
        return value
    return json.dumps(value, default=str)


def check_distinct(field: str, what: str, values: Sequence[object]) -> None:
    """Raise `InputError` at `field` if any of `values` appears twice. `what` is the message's word for a value."""
    seen = set()
    for value in values:
        if repr(value) in seen:
            raise InputError(f"{field}: the {what} {checks.brief(value)} appears twice")
        seen.add(repr(value))


def _flatten(table: Config, prefix: str) -> Iterator[tuple[str, object]]:
    """Yield each dotted path and its value. TOML reads an unquoted `env.horizon` as nested dicts."""
    for key, value in table.items():
        if isinstance(value, dict) and "kind" not in value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _sweep_axis(key: str, values: object) -> tuple[tuple[str, ...], list[list[object]]]:
    """Return the paths of one sweep entry, and a row of values for each step. Comma-joined paths move together."""
    paths = tuple(path.strip() for path in key.split(","))
    if not isinstance(values, list) or not values:
        raise InputError(f"sweep.{key} must be a non-empty list of values, not {checks.brief(values)}")
    if len(values) <= MAX_SETTINGS:
        check_distinct(f"sweep.{key}", "value", values)
    if paths[1:] and not all(isinstance(row, list) and len(row) == len(paths) for row in values):
        raise InputError(f"sweep.{key}: each value must be a list of {len(paths)}, one for each path")
    return paths, values if paths[1:] else [[value] for value in values]


def _path_keys(field: str, path: str) -> list[str]:
    """Split a dotted path into its keys, and raise unless it can name a keyword."""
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
    """Return a copy of `holder` with `value` at the path `keys`. A list is entered by an index, a name or `*`."""
    if not keys:
        return value
    key = keys[0]
    if isinstance(holder, dict):
        known = DEFAULT_TABLES | holder if "kind" in holder else holder
        if keys[1:] and key not in known:
            raise InputError(f"{field}: there is no dict named {key!r}; {checks.suggestion(key, known)}")
        return holder | {key: _assign(known.get(key), keys[1:], value, field)}
    if not isinstance(holder, list):
        raise InputError(f"{field}: {checks.brief(holder)} is not a dict or a list, so it has no {key!r}")
    names = [item.get("name", item.get("kind")) if isinstance(item, dict) else None for item in holder]
    places = [i for i, name in enumerate(names) if key in ("*", str(i), name)]
    if not places:
        raise InputError(
            f"{field}: {key!r} matches none of the {len(holder)} entries; give a name, an index from 0, or *"
        )
    return [_assign(item, keys[1:], value, field) if i in places else item for i, item in enumerate(holder)]
