"""A results folder: its lock, the chunks that let a run resume, and publishing a finished result atomically.

Only files that seqtask wrote are ever removed. A finished result is replaced only by one that extends it, or on
request.

`manifest.json` describes the finished result, or says that there is none yet. `chunks/manifest.json` describes the
run that the chunks belong to, which may be a newer one. A new result is written to `chunks/staged/` first, so that
either the old result or the new one is whole at every moment.
"""

import contextlib
import hashlib
import io
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config
from seqtask_envs.support.warnings import warn
from seqtask_lab.experiments.job import Measured
from seqtask_lab.experiments.manifest import (
    MANIFEST,
    is_same_experiment,
    read_manifest,
    what_changed,
    write_manifest,
)
from seqtask_lab.support import files

SUMMARY = "summary.csv"
REPLICATES = "replicates.parquet"
CHUNKS = "chunks"
FIGURES = ("regret", "sweep", "frontier", "tasks")

_STAGED = Path(CHUNKS, "staged")
RESULT_FILES = (SUMMARY, REPLICATES, *(f"{name}.{kind}" for name in FIGURES for kind in ("png", "pdf")))

_CHUNK_NAME = re.compile(r"([0-9a-f]{16})-(\d+)-(\d+)\.chunk")
_CHECKSUM_BYTES = 32


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Create the folder at `path` and hold its lock, or raise `InputError` if another run holds it.

    The operating system frees the lock if the process dies.
    """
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


def current_file(folder: Path, name: str) -> Path:
    """Return the path of the file `name` of the latest finished result in `folder`.

    It is still in the staging folder if the run was killed while moving its files into place.
    """
    staged = folder / _STAGED
    return staged / name if (staged / MANIFEST).exists() and (staged / name).exists() else folder / name


class ResultsFolder:
    """A results folder, checked against the run that is about to use it. Use it inside `locked`.

    The constructor raises `InputError` if the run would replace anything that it may not.

    Args:
        path: The folder.
        manifest: The manifest of the new run.
        inputs: The files that the run reads, which must never be replaced.
        overwrite: Whether the run may replace the results of a different experiment.
        names: The files that a finished run of this kind may have.

    Attributes:
        has_result: Whether the folder already holds exactly this run's result, unedited.
    """

    def __init__(
        self, path: Path, manifest: Config, inputs: Sequence[Path], overwrite: bool, names: Sequence[str]
    ) -> None:
        self.path = path
        self._names = names
        self.chunks = path / CHUNKS
        self._manifest = manifest
        self._move_into_place()
        self._check_inputs_are_safe(inputs)
        try:
            self._old = self._read(path, overwrite)
            self._plan(self._read(self.chunks, overwrite), overwrite)
        except InputError as error:
            raise InputError(f"{error}. Choose another folder, or pass --overwrite to replace them") from None
        self.has_result = self._is_same and not self._edited_or_missing()

    def _old_files(self) -> set[str]:
        """Return the names of the finished run's files. An older manifest lists none, and stands for all of them."""
        if self._old is None or not self._old.get("complete"):
            return set()
        return set(self._names).intersection(self._old.get("files", self._names))

    def _check_inputs_are_safe(self, inputs: Sequence[Path]) -> None:
        for name in (*self._names, MANIFEST):
            path = self.path / name
            if path.exists() and any(path.samefile(file) for file in inputs):
                raise InputError(
                    f"{path} is an input of the experiment, and would be replaced; choose another folder"
                )

    def _plan(self, chunked: Config | None, overwrite: bool) -> None:
        """Decide whether the run replaces, repeats or resumes what is stored. `chunked` is the chunks' manifest."""
        change = None if chunked is None else what_changed(chunked, self._manifest)
        interrupted = chunked is not None and not chunked["complete"]
        resumes_replacing = bool(
            chunked
            and chunked.get("replacing")
            and not change
            and is_same_experiment(chunked, self._manifest)
        )
        self._replacing = overwrite or resumes_replacing
        self._is_same = not self._replacing and self._holds_this_result()
        if interrupted and change and not (overwrite or self._is_same):
            raise InputError(f"{self.path} holds part of a different experiment: {change}")
        self._keeps_chunks = resumes_replacing or (chunked is not None and change is None and not overwrite)

    @staticmethod
    def _read(folder: Path, overwrite: bool) -> Config | None:
        try:
            return read_manifest(folder) if (folder / MANIFEST).exists() else None
        except InputError:
            if overwrite:
                return None
            raise

    def _holds_this_result(self) -> bool:
        """Return whether the finished result is this run's. Raise if this run would replace it without extending it."""
        old = self._old
        others = [
            name for name in self._names if name not in self._old_files() and (self.path / name).exists()
        ]
        if old is None and self.chunks.exists() and not (self.chunks / MANIFEST).exists():
            others.append(CHUNKS)
        finished = old and old.get("complete") and is_same_experiment(old, self._manifest)
        if others and not finished:
            raise InputError(f"{self.path} holds other results ({', '.join(others)})")
        if old is None:
            return False
        if change := what_changed(old, self._manifest):
            raise InputError(f"{self.path} holds the results of a different experiment: {change}")
        if not old.get("complete"):
            return False
        done = old["experiment"]["replicates"]
        asked = self._manifest["experiment"]["replicates"]
        if asked < done:
            raise InputError(
                f"{self.path} holds finished results of {done:,} replicates, and this run has only {asked:,}"
            )
        same = is_same_experiment(old, self._manifest)
        if edited := self._edited():
            finding = f"{self.path} holds results that were edited after the run ({', '.join(edited)})"
            if not same:
                raise InputError(finding)
            warn(f"{finding}. They are kept; delete them to have them written again")
        return same

    def _edited_or_missing(self) -> list[str]:
        digests = self._old.get("files", {}) if self._old else {}
        paths = {name: self.path / name for name in self._old_files()}
        return sorted(
            name
            for name, path in paths.items()
            if not path.exists() or files.digest(path) != digests.get(name)
        )

    def _edited(self) -> list[str]:
        return [name for name in self._edited_or_missing() if (self.path / name).exists()]

    def begin(self) -> "ChunkStore":
        """Record that the run has started, and return its chunks. Half-written files and other runs' chunks go."""
        store = ChunkStore(self.chunks)
        if not self._keeps_chunks:
            store.clear()
        for folder in (self.path, self.chunks, self.path / _STAGED):
            files.remove_partial_files(folder)
        for name in self._names:
            (self.path / _STAGED / name).unlink(missing_ok=True)
        write_manifest(self.chunks, self._manifest | {"replacing": self._replacing})
        if not self._old_files():
            write_manifest(self.path, self._manifest)
        return store

    def publish(self, write: Callable[[Path], Config]) -> None:
        """Stage the finished result, and then move it into place.

        Args:
            write: Saves the result's files in the folder that it is given, and returns entries to add to the manifest.
        """
        staged = self.path / _STAGED
        manifest: Config = self._manifest | write(staged) | {"complete": True}
        manifest["files"] = {
            name: files.digest(staged / name) for name in self._names if (staged / name).exists()
        }
        if self._is_same and self._old:  # only what is missing is put back, so that a user's edits stay
            for name in [name for name in manifest["files"] if (self.path / name).exists()]:
                (staged / name).unlink()
                del manifest["files"][name]
            manifest["files"] = self._old["files"] | manifest["files"]
        former = self._old_files() - set(manifest["files"])
        kept = former.intersection(self._edited())
        if kept:
            warn(
                f"{self.path}: {', '.join(sorted(kept))} may be yours, so it is kept, but this run did not write it"
            )
        manifest["outdates"] = sorted(former - kept)
        write_manifest(staged, manifest)
        self._move_into_place()

    def _move_into_place(self) -> None:
        """Move a completely staged result into the folder. It is safe to repeat after a kill."""
        staged = self.path / _STAGED
        if not (staged / MANIFEST).exists():
            return
        manifest = read_manifest(staged)
        for name in self._names:
            if (staged / name).exists():
                files.move(staged / name, self.path / name)
            elif name in manifest["outdates"]:
                (self.path / name).unlink(missing_ok=True)
        del manifest["outdates"]
        write_manifest(self.path, manifest)
        write_manifest(self.chunks, manifest)
        (staged / MANIFEST).unlink()
        with contextlib.suppress(OSError):  # someone else has put a file there
            staged.rmdir()


class ChunkStore:
    """The finished chunks of a run, kept in the folder `path` so that the run can resume.

    A chunk's file is named by its job's key and its range of replicates. It holds a SHA-256 checksum of that name and
    of the content, followed by the values and the warnings in NumPy's format.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def _paths(self) -> list[Path]:
        return sorted(path for path in self.path.glob("*") if _CHUNK_NAME.fullmatch(path.name))

    def clear(self) -> None:
        """Delete every chunk, and no other file."""
        for path in self._paths():
            path.unlink()

    def save(self, key: str, first: int, measured: Measured) -> None:
        """Store the `measured` replicates, numbered from `first`, of the job with this `key`."""
        name = f"{key}-{first}-{first + len(measured.values)}.chunk"
        content = io.BytesIO()
        np.save(content, measured.values)
        np.save(content, np.array(measured.warnings, str))
        files.write_bytes(self.path / name, _checksum(name, content.getvalue()) + content.getvalue())

    def saved(self) -> Iterator[tuple[str, int, Measured]]:
        """Yield each stored chunk's job key, first replicate and content. A damaged one is deleted with a warning."""
        for path in self._paths():
            whole = path.read_bytes()
            if _checksum(path.name, whole[_CHECKSUM_BYTES:]) == whole[:_CHECKSUM_BYTES]:
                key, first, _ = path.stem.split("-")
                content = io.BytesIO(whole[_CHECKSUM_BYTES:])
                yield key, int(first), Measured(np.load(content), np.load(content).tolist())
            else:
                warn(f"the chunk {path} is damaged; its replicates are run again")
                path.unlink()


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
