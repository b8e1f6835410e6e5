"""Writing files whole or not at all, and keeping users' text as text in them."""

import contextlib
import json
import math
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seqtask_envs import checks
from seqtask_envs.checks import InputError

PathLike = str | os.PathLike[str]
PARTIAL = ".partial"

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]\d+(\.\d+)?([eE][+-]?\d+)?")


@contextlib.contextmanager
def atomically(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` once the block has written it."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: PathLike, content: bytes) -> None:
    with atomically(path) as partial:
        partial.write_bytes(content)


def read_bytes(path: PathLike, limit: int) -> bytes:
    """A user's file, refused at once if it is missing or above `limit` bytes."""
    try:
        if (size := Path(path).stat().st_size) > limit:
            raise InputError(f"{path} has {size:,} bytes; the limit is {limit:,}")
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def shield(value: Any) -> Any:
    """An apostrophe before text that a spreadsheet would run as a formula. `unshield` undoes it."""
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return "'" + value if risky else value


def unshield(value: Any) -> Any:
    return value[1:] if isinstance(value, str) and value.startswith("'") and _FORMULA.match(value) else value


def write_csv(path: PathLike, frame: Any) -> None:
    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        safe[name] = frame[name].map(shield)
    with atomically(path) as partial:
        safe.rename(columns=shield).to_csv(partial, index=False, lineterminator="\n", compression=None)


def to_json(value: Any) -> str:
    """Strict JSON: what is not finite becomes null."""

    def strict(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: strict(part) for key, part in item.items()}
        if isinstance(item, list):
            return [strict(part) for part in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(strict(checks.plain(value)), indent=2, default=str)
