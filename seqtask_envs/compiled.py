"""How kernels are compiled, chosen by state type, and cached on disk.

Kernels work on a block of replicates, the *lanes*, which is the innermost loop so that it runs on the
processor's vector units. They never allocate and never check input: callers validate first.
There is no `fastmath`, because one flipped tie changes a trajectory.
"""

import contextlib
import functools
import gc
import hashlib
import os
import pickle
import shutil
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps
from numba.extending import overload, register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Without Numba's runtime no array is reference-counted, which would cost more than most kernels do.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_PACKAGES = ("seqtask_envs", "agents", "seqtask_lab")
_COMPILATIONS: dict[Any, Any] = {}
_UNUSED_SECONDS = 30 * 24 * 3600


def kernel(function: F) -> F:
    """A function that compiled code may call. From Python it runs as it is written."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def inlined(function: F) -> F:
    """A `kernel` that is called in an inner loop, where passing its arrays would cost more than its work."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def entry(function: F) -> F:
    """A compiled function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        with contextlib.suppress(RuntimeError):  # Numba found no folder that it may write to
            cache = FunctionCache(function)
            cache._cache_file = _Store(f"{function.__module__}.{function.__qualname__}")
            dispatcher._cache = cache
    return cast(F, dispatcher)


def bind(function: F, *example: Any) -> F:
    """The machine code of an `entry` for arguments typed like `example`, skipping dispatch on each call."""
    return function if numba.config.DISABLE_JIT else cast(F, compilation(function, example).entry_point)


def compilation(function: Any, example: tuple[Any, ...]) -> Any:
    """Numba's result for these argument types. Its own look-up takes milliseconds on nested tuples."""
    if (key := (function, _kinds(example))) not in _COMPILATIONS:
        signature, collecting = tuple(map(numba.typeof, example)), gc.isenabled()
        gc.disable()  # the compiler makes millions of objects, and scanning them again and again slows it
        try:
            function.compile(signature)
        finally:
            if collecting:
                gc.enable()
        _COMPILATIONS[key] = function.overloads[signature]
    return _COMPILATIONS[key]


def _kinds(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return (
            value.dtype,
            value.ndim,
            value.flags.c_contiguous,
            value.flags.f_contiguous,
            value.flags.writeable,
        )
    return (type(value), *map(_kinds, value)) if isinstance(value, tuple) else type(value)


class Generic(Protocol):
    def __call__(self, *args: Any) -> None: ...

    def register(self, function: F, /) -> F: ...


def by_state(default: Callable[..., None]) -> Generic:
    """Like `functools.singledispatch` on a named tuple, in Python and in compiled code alike."""
    generic = functools.singledispatch(default)

    @overload(generic, jit_options=_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
    def choose(*args: Any) -> Any:
        return generic.dispatch(args[0].instance_class)

    return cast(Generic, generic)


def source_key(root: Path = Path(__file__).parent.parent) -> str:
    """A digest of all that compiled code depends on. Numba's own cache misses edits in other files."""
    digest = hashlib.sha256(
        repr((sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK)).encode()
    )
    for package in _PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            source = path.read_bytes()
            if any(
                mark in source for mark in (b"@kernel", b"@inlined", b"@entry", b".register", b"NamedTuple")
            ):
                digest.update(source)
    return digest.hexdigest()[:20]


@functools.cache
def _folder() -> Path:
    """This version's cache folder, outside the install. Folders unused for a month are removed."""
    home = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(home) / "seqtask" / source_key()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        for other in folder.parent.glob("?" * len(folder.name)):
            if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(other)
    return folder


def _is_ours(argument: Any) -> bool:
    if not hasattr(argument, "instance_class"):
        return True
    return argument.instance_class.__module__.split(".")[0] in _PACKAGES and all(
        map(_is_ours, argument.types)
    )


class _Store:
    """One checksummed file for each signature. With no shared index, processes cannot race."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _path(self, key: Any) -> Path:
        if not all(_is_ours(argument) for argument in key[0]):
            raise OSError("the digest of our sources does not cover another package's kernels")
        return _folder() / f"{self.name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}"

    def load(self, key: object) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        return pickle.loads(content[32:]) if hashlib.sha256(content[32:]).digest() == content[:32] else None

    def save(self, key: object, data: object) -> None:
        with contextlib.suppress(OSError):  # a read-only or full disk costs only the next compilation
            path, content = self._path(key), dumps(data)
            partial = path.with_name(uuid.uuid4().hex)
            partial.write_bytes(hashlib.sha256(content).digest() + content)
            partial.replace(path)
