"""Running chunks on a Dask cluster. Jobs and results travel as messages, so no disk needs to be shared."""

import contextlib
import functools
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from typing import TYPE_CHECKING

from seqtask_envs.support.checks import InputError
from seqtask_envs.support.warnings import warn
from seqtask_lab.experiments.job import Measured
from seqtask_lab.experiments.pools import (
    Chunk,
    Work,
    check_versions,
    pickle_job,
    run_chunks,
    run_pickled_job,
    versions,
)

if TYPE_CHECKING:
    from distributed import Client as Client
else:
    Client = object  # Dask is an extra, and is imported only when a cluster is used.

CONNECT_SECONDS = 5
WORKERLESS_SECONDS = 60
_CHECK_SECONDS = 1
_MAX_PENDING = 10_000


@contextlib.contextmanager
def connected(scheduler: str | Client) -> Iterator[Client]:
    """Yield a Dask client for `scheduler`, after checking that its workers have this process's versions.

    `scheduler` is an address, or a client, which is then left open.
    """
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
    """Raise if a worker's versions differ from ours, and warn if there are no workers yet.

    Dask itself is asked for Python's version, since a worker on another Python cannot run the code that we send.
    """

    def installed() -> dict[str, str]:  # pickled by value, so that a worker without seqtask can run it
        try:
            from seqtask_lab.experiments.pools import versions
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
        warn("the scheduler has no workers yet; waiting for them")


class _ClusterMonitor:
    """Notices when the scheduler has gone, or when the last worker has left.

    A cluster that has not had any worker yet may be waiting in a batch queue, so it gets no time limit.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        self._checked = time.monotonic()
        self._last_seen = self._checked if client.nthreads() else None
        self._warned = False

    def check(self) -> None:
        """Warn when every worker has left; raise `ConnectionError` if none returns or the scheduler has gone."""
        now = time.monotonic()
        if now - self._checked < _CHECK_SECONDS:
            return
        self._checked = now
        if self._client.status != "running":
            raise ConnectionError("the cluster stopped working (its scheduler has gone)")
        if self._client.nthreads():
            self._last_seen = now
            self._warned = False
        elif self._last_seen is not None:
            if now - self._last_seen > WORKERLESS_SECONDS:
                raise ConnectionError(f"the cluster has had no workers for {WORKERLESS_SECONDS} seconds")
            if not self._warned:
                warn(f"every worker has left the cluster; waiting {WORKERLESS_SECONDS} seconds for another")
                self._warned = True


def run_on_cluster(work: Work, client: Client) -> None:
    """Run all the work on the Dask cluster of `client`. If a worker dies, the scheduler runs its chunks elsewhere.

    Raises:
        ConnectionError: If the scheduler goes away, or if the cluster is left without workers for too long.
    """
    import distributed

    # A task, unlike scattered data, is computed again when the worker that held it is lost.
    pickled = functools.cache(
        lambda key: client.submit(bytes, pickle_job(work.jobs[key], work.modules), pure=False)
    )
    executor = client.get_executor(pure=False)
    monitor = _ClusterMonitor(client)

    def submit(chunk: Chunk) -> Future[Measured]:
        future: Future[Measured] = executor.submit(
            run_pickled_job, versions(), pickled(chunk.key), chunk.first, chunk.stop
        )
        return future

    keys = sorted(work.jobs, key=lambda key: work.jobs[key].runner.in_python)
    chunks = work.chunks(keys, max(sum(client.nthreads().values()), 1), whole_batches=False)
    try:
        run_chunks(chunks, submit, work.collect_and_tick, _MAX_PENDING, monitor.check)
    except (CancelledError, distributed.KilledWorker) as error:
        raise ConnectionError(f"the cluster stopped working ({error})") from None
    finally:
        if client.status == "running":
            with contextlib.suppress(OSError):  # The scheduler may have gone in the meantime.
                executor.shutdown(wait=False)
