"""Atomic writes, reads within a size limit, and CSV and JSON output that other programs can read safely."""

import hashlib
import itertools
import json
import math
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from seqtask_envs.support.atomic_files import PathLike as PathLike
from seqtask_envs.support.atomic_files import atomically as atomically
from seqtask_envs.support.atomic_files import remove_partial_files as remove_partial_files
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import plain

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]\d+(\.\d+)?([eE][+-]?\d+)?")


def move(source: Path, path: Path) -> None:
    """Move the file `source` over `path` atomically, keeping the mode and any link of `path` as `atomically` does."""
    if not os.path.lexists(path):
        source.replace(path)
        return
    with atomically(path) as partial:
        shutil.copyfile(source, partial)
    source.unlink()


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write `content` to `path` atomically."""
    with atomically(path) as partial:
        partial.write_bytes(content)


def read_bytes(path: PathLike, limit: int) -> bytes:
    """Return the content of the file at `path`. Raises `InputError` if it is unreadable or over `limit` bytes."""
    try:
        if (size := Path(path).stat().st_size) > limit:
            raise InputError(f"{path} has {size:,} bytes; the limit is {limit:,}")
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def escape_formula(value: object) -> object:
    """Put an apostrophe before a text `value` that a spreadsheet would run as a formula; leave others unchanged."""
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def unescape_formula(value: object) -> object:
    """Remove the apostrophe that `escape_formula` put before `value`, if it put one."""
    return value[1:] if isinstance(value, str) and value.startswith("'") and _FORMULA.match(value) else value


def write_csv(path: PathLike, frame: "pd.DataFrame", more: Iterable["pd.DataFrame"] = ()) -> None:
    """Write a table to a CSV file atomically, escaping text that a spreadsheet would run as a formula.

    Lines end in CR LF if any text holds a CR, since Python quotes a cell only for the characters of the line ending.

    Args:
        path: The file to write.
        frame: The table, or its first part.
        more: Further parts, with the same columns and no text values that `frame` lacks.
    """
    texts = frame.select_dtypes(exclude=["number", "bool"])
    labels = itertools.chain(frame.columns, *(texts[name].unique() for name in texts))
    ending = "\r\n" if any("\r" in str(label) for label in labels) else "\n"
    with atomically(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        for part in itertools.chain([frame], more):
            safe = part.copy()
            for name in part.select_dtypes(exclude=["number", "bool"]):
                safe[name] = part[name].map(escape_formula)
            safe.rename(columns=escape_formula).to_csv(
                file, header=part is frame, index=False, lineterminator=ending
            )


def digest(path: Path) -> str:
    """Return the SHA-256 digest of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def to_json(value: object) -> str:
    """Return `value` as strict JSON, in which NaN and infinities become null."""
    return json.dumps(_finite(plain(value)), indent=2, default=str)


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _finite(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_finite(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
