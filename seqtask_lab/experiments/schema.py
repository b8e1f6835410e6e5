"""The shape of an experiment. Envs, wrappers and agents check their own keywords."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import gymnasium as gym
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Table, plain_table
from seqtask_lab import studies
from seqtask_lab.experiments.parsing import read_experiment, refuse_deep_nesting
from seqtask_lab.simulation.run import SCORINGS
from seqtask_lab.support import files

FORMAT_VERSION = 1
MAX_REPLICATES = 100_000_000
MAX_CHECKPOINTS = 100_000

Source = files.PathLike | Mapping[str, object]
DEFAULT_TABLES: Table = {"base": {"kind": "ucb"}, "offline": {"kind": "sample_mean"}}


def _whole(low: int, high: int) -> BeforeValidator:
    return BeforeValidator(lambda value: checks.integer("it", value, low, high))


Checkpoints = Annotated[
    list[Annotated[int, _whole(1, checks.MAX_ROUNDS)]], Field(min_length=1, max_length=MAX_CHECKPOINTS)
]


EnvTable = Annotated[Table, BeforeValidator(lambda env: {"id": env} if isinstance(env, gym.Env) else env)]


class Case(BaseModel):
    """Parts that replace the experiment's own. `env` is merged into it, even if it has another id.

    `set` gives single keywords by their paths, as a sweep does.
    """

    model_config = ConfigDict(extra="forbid")

    name: str
    env: EnvTable = {}
    wrappers: list[Table] | None = None
    agents: list[Table] | None = None
    checkpoints: Checkpoints | None = None
    set: Table = {}


class Experiment(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: Annotated[int, _whole(1, FORMAT_VERSION)] = FORMAT_VERSION
    title: str = ""
    seed: Annotated[int, _whole(0, 2**128)] = 0
    replicates: Annotated[int, _whole(1, MAX_REPLICATES)] = 100
    checkpoints: Checkpoints | None = None
    scoring: Annotated[str, BeforeValidator(lambda value: checks.choice("it", value, SCORINGS))] | None = None
    metrics: list[object] | None = None
    prior: object = None
    env: EnvTable = {}
    wrappers: list[Table] = []
    agents: list[Table] = []
    cases: list[Case] = []
    sweep: Table = {}


def load(source: Source) -> tuple[Experiment, Path | None]:
    """The experiment in a file, a bundled study or a dict; and the file, if there is one."""
    if isinstance(source, Mapping):
        refuse_deep_nesting("experiment", source)
        return _validate(plain_table(source)), None
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"experiment must be a path, a study's name or a dict, not {checks.brief(source)}")
    path = Path(source)
    if not path.is_file():
        if str(source) not in studies.names():
            hint = "" if path.suffix else f" or study; {checks.suggestion(source, studies.names())}"
            raise InputError(f"{source}: no such file{hint}")
        path = studies.path(str(source))
    return _validate(read_experiment(path)), path.resolve()


def _validate(content: Table) -> Experiment:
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
        reason = 'it must be a table such as {"id": "TwoTaskBandit-v0"}, or one env, and not a vector of them'
    if parents[-1:] == ["agents"] and error["type"] == "dict_type":
        reason = 'each replicate builds its own agent, so give a table such as {"kind": "ucb"} or {"kind": MyClass}'
    raise InputError(f"{_field(error['loc'])}: {reason}")


def _field(location: Sequence[int | str]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
