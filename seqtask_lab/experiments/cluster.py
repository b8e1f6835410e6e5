"""Running chunks on Dask distributed. Jobs and results travel as messages, so no disk is shared."""

import contextlib
import functools
import itertools
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import CancelledError
from typing import Any

from seqtask_envs.support import cautions
from seqtask_envs.support.checks import InputError
from seqtask_lab.experiments.chunks import Chunk, Collect
from seqtask_lab.experiments.job import Job
from seqtask_lab.experiments.shipping import check_versions, pack, run_chunk, versions
from seqtask_lab.simulation.run import Tick

Client = Any  # of Dask, which is an extra

CONNECT_SECONDS = 5
WORKERLESS_SECONDS = 60
_POLL_SECONDS = 0.02
_CENSUS_SECONDS = 1
_MOST_SUBMITTED = 10_000


@contextlib.contextmanager
def connected(scheduler: str | Client) -> Iterator[Client]:
    """A client whose workers all have this process's versions. One that was passed in stays open."""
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


def _check_workers(client: Client) -> None:
    """Python's version is asked through Dask itself, since a worker on another Python cannot run code that we send."""

    def installed() -> dict[str, str]:  # a closure travels whole, so a worker without seqtask can run it
        try:
            from seqtask_lab.experiments.shipping import versions
        except ImportError as error:
            return {"seqtask": f"missing or different ({error})"}
        return versions()

    for worker, report in client.get_versions()["workers"].items():
        python = ".".join(report["host"]["python"].split(".")[:2])
        check_versions(f"the worker {worker}", {"Python": python}, versions())
    found = client.run(installed, on_error="return")
    for worker, theirs in found.items():
        if not isinstance(theirs, OSError):  # a worker that has just left is no obstacle
            reported = theirs if isinstance(theirs, dict) else {"seqtask": f"unknown ({theirs})"}
            check_versions(f"the worker {worker}", reported, versions())
    if not found:
        cautions.warn("the scheduler has no workers yet; waiting for them")


class _Census:
    """Notices when the last worker has left. A cluster that has had none yet may be waiting in a queue."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._taken = time.monotonic()
        self._last_seen = self._taken if client.nthreads() else None
        self._warned = False

    def take(self) -> None:
        now = time.monotonic()
        if now - self._taken < _CENSUS_SECONDS:
            return
        self._taken = now
        if self._client.status != "running":
            raise ConnectionError("the cluster stopped working (its scheduler has gone)")
        if self._client.nthreads():
            self._last_seen = now
            self._warned = False
        elif self._last_seen is not None:
            if now - self._last_seen > WORKERLESS_SECONDS:
                raise ConnectionError(f"the cluster has had no workers for {WORKERLESS_SECONDS} seconds")
            if not self._warned:
                cautions.warn(
                    f"every worker has left the cluster; waiting {WORKERLESS_SECONDS} seconds for another"
                )
                self._warned = True


def run_on(
    client: Client,
    jobs: Mapping[str, Job],
    chunks: Iterator[Chunk],
    local_modules: Collection[str],
    collect: Collect,
    tick: Tick,
) -> None:
    """If a worker dies, the scheduler runs its chunks elsewhere."""
    import distributed

    # A task, unlike scattered data, is made again when the worker that held it is lost.
    packed = functools.cache(lambda key: client.submit(bytes, pack(jobs[key], local_modules), pure=False))
    running: dict[distributed.Future, Chunk] = {}
    census = _Census(client)
    finished = distributed.as_completed(loop=client.loop)
    try:
        while True:
            for chunk in itertools.islice(chunks, _MOST_SUBMITTED - len(running)):
                future = client.submit(
                    run_chunk, versions(), packed(chunk.key), chunk.first, chunk.stop, pure=False
                )
                running[future] = chunk
                finished.add(future)
            if not running:
                return
            while not finished.has_ready():
                census.take()
                time.sleep(_POLL_SECONDS)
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
