"""Writing a file so that it is replaced in one step, or not at all."""

import contextlib
import os
import re
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path

from seqtask_envs.support.checks import InputError

PathLike = str | os.PathLike[str]

_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")


@contextlib.contextmanager
def atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` in one step if the block succeeds.

    A symbolic link stays, and its target is replaced. An existing file keeps its mode and, where that is allowed, its
    owner and group.
    """
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise InputError(f"{path} is a folder; give a file name")
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a device or a pipe, which saving would replace; give a file name")
    target.parent.mkdir(parents=True, exist_ok=True)
    old = target.stat() if target.exists() else None
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        if old is not None:  # the old file may be private, so the new one is too while it is written
            partial.touch(0o600)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if old is not None:
            _copy_permissions(old, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _copy_permissions(old: os.stat_result, path: Path) -> None:
    if hasattr(os, "chown"):
        for owner in (-1, old.st_uid):  # the group alone first, which an ordinary user may keep
            with contextlib.suppress(OSError):
                os.chown(path, owner, old.st_gid)
    path.chmod(stat.S_IMODE(old.st_mode))


def remove_partial_files(folder: Path) -> None:
    """Delete the temporary files that `atomically` left in `folder` when its process was killed."""
    for path in folder.glob(".*.partial"):
        if _PARTIAL.fullmatch(path.name):
            path.unlink()
