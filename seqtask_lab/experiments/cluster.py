"""Running chunks on Dask distributed. Jobs and results travel as messages, so no disk is shared."""

import contextlib
import functools
import hashlib
import itertools
import pickle
import sys
import warnings
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

import seqtask_lab
from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_lab.experiments.chunks import Chunk, Collect
from seqtask_lab.experiments.job import Job
from seqtask_lab.simulation.compiled_run import Tick

CONNECT_SECONDS = 5
_MOST_SUBMITTED = 10_000


@functools.cache
def _code_digest() -> str:
    root, digest = Path(seqtask_lab.__file__).parent.parent, hashlib.sha256()
    for package in ("seqtask_envs", "wrappers", "agents", "seqtask_lab"):
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:8]


def version() -> str:
    """The release and a digest of its code, since two checkouts can share a number."""
    return f"{seqtask_lab.__version__} (code {_code_digest()})"


@contextlib.contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A client whose workers all run this version. One that was passed in stays open."""
    try:
        import distributed
    except ImportError:
        raise InputError(
            'a scheduler needs Dask: in the seqtask checkout run pip install ".[cluster]"'
        ) from None
    with contextlib.ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, distributed.Client):
            try:
                client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError, TypeError, RuntimeError) as error:
                raise InputError(f"cannot reach the scheduler at {scheduler}: {error}") from None
            stack.callback(client.close)
        _check_workers(client)
        yield client


def _check_workers(client: Any) -> None:
    def installed() -> str:  # a closure travels whole, so a worker without seqtask can run it
        try:
            from seqtask_lab.experiments.cluster import version
        except ImportError as error:
            return f"missing ({error})"
        return version()

    found = client.run(installed, on_error="return")
    for worker, theirs in found.items():
        if not isinstance(theirs, OSError):  # a worker that has just left is no obstacle
            _compare(f"the worker {worker}", theirs, version())
    if not found:
        warnings.warn("the scheduler has no workers yet; waiting for them", stacklevel=2)


def _compare(who: str, theirs: Any, ours: str) -> None:
    if theirs != ours:
        raise InputError(
            f"{who} has seqtask version {theirs}, but this run has {ours}; install the same on both"
        )


def _run_chunk(expected: str, packed: bytes, first: int, stop: int) -> Floats:
    _compare("a worker that joined later", version(), expected)
    try:
        job: Job = pickle.loads(packed)
    except ImportError as error:
        raise InputError(f"a worker lacks a module that the experiment needs: {error}") from None
    with warnings.catch_warnings(action="ignore"):  # the client gave them when it built the job
        return job.run(first, stop)


def _pack(job: Job, local_modules: Collection[str]) -> bytes:
    import cloudpickle  # type: ignore[import-untyped]

    with contextlib.ExitStack() as stack:
        for name in local_modules:
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return bytes(cloudpickle.dumps(job))


def run_on(
    client: Any,
    jobs: Mapping[str, Job],
    chunks: Iterator[Chunk],
    local_modules: Collection[str],
    collect: Collect,
    tick: Tick,
) -> None:
    """If a worker dies, the scheduler runs its chunks elsewhere."""
    import distributed

    # A task, unlike scattered data, is made again when the worker that held it is lost.
    packed = functools.cache(lambda key: client.submit(bytes, _pack(jobs[key], local_modules), pure=False))
    running: dict[Any, Chunk] = {}
    finished = distributed.as_completed(loop=client.loop)
    try:
        while True:
            for chunk in itertools.islice(chunks, _MOST_SUBMITTED - len(running)):
                future = client.submit(
                    _run_chunk, version(), packed(chunk.key), chunk.first, chunk.stop, pure=False
                )
                running[future] = chunk
                finished.add(future)
            if not running:
                return
            future = next(finished)
            chunk = running.pop(future)
            collect(chunk, future.result())
            tick((chunk.stop - chunk.first) * jobs[chunk.key].rounds)
    except (CancelledError, distributed.KilledWorker) as error:
        raise ConnectionError(f"the cluster stopped working ({error})") from None
    finally:
        with contextlib.suppress(Exception):
            if running and client.status == "running":
                client.cancel(list(running))
