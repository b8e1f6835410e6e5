"""A results folder: its lock, its manifest and the chunks that let a run resume."""

import contextlib
import hashlib
import importlib.metadata
import io
import json
import platform
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

import seqtask_lab
from seqtask_envs import checks
from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_lab import files

FORMAT_VERSION = 1
MANIFEST, SUMMARY, REPLICATES, CHUNKS = "manifest.json", "summary.csv", "replicates.parquet", "chunks"
FIGURES = ("regret", "sweep", "frontier", "tasks")
_PRODUCTS = (SUMMARY, REPLICATES, *(f"{name}.{kind}" for name in FIGURES for kind in ("png", "pdf")))
_CHUNK_NAME = re.compile(r"([0-9a-f]{16})-(\d+)-(\d+)\.chunk")
_MAY_DIFFER = ("replicates", "title", "format_version")
_PACKAGES = ("gymnasium", "numba", "numpy", "scipy", "pandas")


def new_manifest(experiment: dict[str, Any], digests: dict[str, str]) -> dict[str, Any]:
    versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
    return {
        "format_version": FORMAT_VERSION,
        "complete": False,
        "experiment": experiment,
        "inputs": digests,
        "versions": {"seqtask": seqtask_lab.__version__, "python": platform.python_version(), **versions},
    }


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(files.read_bytes(folder / MANIFEST, 1 << 30))
        version, _, _ = (
            int(manifest["format_version"]),
            dict(manifest["experiment"]),
            manifest["versions"]["seqtask"],
        )
    except InputError:
        raise
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / MANIFEST} is damaged, or is not seqtask's") from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format_version {version}, from a later seqtask; this one reads {FORMAT_VERSION}"
        )
    return dict(manifest)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """The operating system frees the lock if the process dies."""
    if path.exists() and not path.is_dir():
        raise InputError(f"out: {path} is a file; give a folder")
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another run is writing to {path}; wait for it, or choose another folder") from None
    try:
        yield
    finally:
        lock.release()


class Folder:
    """Use it under `locked`. It touches only files of the names that it writes."""

    def __init__(self, path: Path, manifest: dict[str, Any], overwrite: bool) -> None:
        self.path = path
        if overwrite:
            for old in self._chunks():
                old.unlink()
        else:
            try:
                self._refuse_others(manifest)
            except InputError as error:
                raise InputError(
                    f"{error}. Choose another folder, or pass --overwrite to replace them"
                ) from None
        self.write_manifest(manifest)
        for stale in (*path.glob(f".*{files.PARTIAL}"), *path.glob(f"{CHUNKS}/.*{files.PARTIAL}")):
            stale.unlink()
        for name in _PRODUCTS if overwrite else ():
            (path / name).unlink(missing_ok=True)

    def _refuse_others(self, manifest: dict[str, Any]) -> None:
        if not (self.path / MANIFEST).exists():
            if taken := [name for name in (*_PRODUCTS, CHUNKS) if (self.path / name).exists()]:
                raise InputError(f"{self.path} holds other results ({', '.join(taken)})")
            return
        old = read_manifest(self.path)
        before, after = (
            {key: value for key, value in each["experiment"].items() if key not in _MAY_DIFFER}
            | {"the version of seqtask": each["versions"]["seqtask"]}
            for each in (old, manifest)
        )
        change = _difference(before, after, "")
        edited = [
            name for name, digest in manifest["inputs"].items() if old.get("inputs", {}).get(name) != digest
        ]
        if change or edited:
            change = change or f"{edited[0]} may have changed"
            raise InputError(f"{self.path} holds the results of a different experiment: {change}")

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        files.write_bytes(self.path / MANIFEST, files.to_json(manifest).encode())

    def _chunks(self) -> list[Path]:
        return sorted(path for path in self.path.glob(f"{CHUNKS}/*") if _CHUNK_NAME.fullmatch(path.name))

    def save_chunk(self, key: str, first: int, values: Floats) -> None:
        """A SHA-256 digest of the name and content, and then the array in NumPy's format."""
        name, content = f"{key}-{first}-{first + len(values)}.chunk", io.BytesIO()
        np.save(content, values)
        digest = hashlib.sha256(name.encode() + content.getvalue()).digest()
        files.write_bytes(self.path / CHUNKS / name, digest + content.getvalue())

    def saved_chunks(self) -> Iterator[tuple[str, int, Floats]]:
        for path in self._chunks():
            content, (key, first, _) = path.read_bytes(), path.stem.split("-")
            if hashlib.sha256(path.name.encode() + content[32:]).digest() == content[:32]:
                yield key, int(first), np.load(io.BytesIO(content[32:]))
            else:
                warnings.warn(f"the chunk {path} is damaged; its replicates are run again", stacklevel=2)
                path.unlink()


def _difference(old: Any, new: Any, field: str) -> str | None:
    """The first field in which two experiments differ."""
    if old == new:
        return None
    parts = []
    if isinstance(old, dict) and isinstance(new, dict):
        parts = [(old.get(key), new.get(key), f"{field}.{key}".lstrip(".")) for key in {**old, **new}]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        parts = [(a, b, f"{field}[{index}]") for index, (a, b) in enumerate(zip(old, new, strict=True))]
    else:
        before, after = ("not set" if value is None else checks.brief(value) for value in (old, new))
        return f"{field} was {before} and is now {after}"
    return next(filter(None, (_difference(*part) for part in parts)), None)
