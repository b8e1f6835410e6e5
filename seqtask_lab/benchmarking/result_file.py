"""The JSON file that stores a benchmark result."""

import json
from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config
from seqtask_lab.benchmarking.scores import COLUMNS, LOSSES, ProblemOutline, Scores, TrackOutline
from seqtask_lab.support import files
from seqtask_lab.support.wording import printable

FORMAT = "seqtask benchmark"
FORMAT_VERSION = 1
FILE_NAME = "benchmark.json"
MAX_BYTES = 4_000_000

_DECIMALS = 10

_Text = Annotated[str, AfterValidator(printable)]
_Count = Annotated[int, Field(ge=0)]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class _Problem(_Strict):
    tests: _Text
    horizon: _Count
    deployment: _Count
    online_loss: Annotated[list[float], Field(min_length=1)]
    later_loss: list[float]


class _Track(_Strict):
    tests: _Text
    replicates: _Count
    problems: Annotated[dict[_Text, _Problem], Field(max_length=100)]


class _File(_Strict):
    format: str
    format_version: Annotated[int, Field(ge=1)]
    name: str
    version: _Count
    split: str
    left_out: dict[_Text, str]
    warnings: list[str]
    tracks: Annotated[dict[_Text, _Track], Field(max_length=24)]


def write(scores: Scores, path: files.PathLike) -> None:
    """Write `scores` to the file at `path` atomically, or to `benchmark.json` if `path` is a folder."""
    tracks: Config = {name: track._asdict() | {"problems": {}} for name, track in scores.outline.items()}
    for (track, problem), rows in scores.replicates.groupby(["track", "problem"], sort=False):
        in_order = rows.sort_values("replicate")
        losses = {name: [round(loss, _DECIMALS) or 0 for loss in in_order[name]] for name in LOSSES}
        tracks[track]["problems"][problem] = scores.outline[track].problems[problem]._asdict() | losses
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **{key: getattr(scores, key) for key in ("name", "version", "split", "left_out", "warnings")},
        "tracks": tracks,
    }
    files.write_bytes(file_at(path), json.dumps(content, separators=(",", ":")).encode() + b"\n")


def file_at(path: files.PathLike) -> Path:
    """Return `path`, or the `benchmark.json` in it if it is a folder."""
    return Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)


def read(file: Path) -> Config:
    """Return the arguments of `Scores` that are stored in `file`. Raises `InputError` if it has no such content."""
    stored = _parsed(file)
    rows, outline = [], {}
    for name, track in stored.tracks.items():
        problems = {}
        for key, problem in track.problems.items():
            if len(problem.online_loss) != len(problem.later_loss):
                raise InputError(f"{file} is damaged: the two lists of losses of {key} differ in length")
            losses = zip(problem.online_loss, problem.later_loss, strict=True)
            rows += [(name, key, replicate, *pair) for replicate, pair in enumerate(losses)]
            problems[key] = ProblemOutline(problem.tests, problem.horizon, problem.deployment)
        outline[name] = TrackOutline(track.tests, track.replicates, problems)
    plain = stored.model_dump(exclude={"format", "format_version", "tracks"})
    return plain | {"replicates": pd.DataFrame(rows, columns=COLUMNS), "outline": outline}


def _parsed(file: Path) -> _File:
    text = files.read_bytes(file, MAX_BYTES)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{file} is damaged, or is not a benchmark result: it is not JSON ({error})"
        ) from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(
            f"{file} is not a stored benchmark result; give the {FILE_NAME} that `out` or `save` wrote"
        )
    if isinstance(version := content.get("format_version"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"{file} has format_version {version}, from a later seqtask; this one reads {FORMAT_VERSION}"
        )
    try:
        return _File.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        place = printable(".".join(map(str, fault["loc"])))
        raise InputError(f"{file} is damaged: {place}: {fault['msg']}") from None
