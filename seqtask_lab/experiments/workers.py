"""What a worker process needs besides its jobs: a limit on its threads, and a way to report its progress."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection

import threadpoolctl

_THREADS = "OMP_NUM_THREADS"
_REPORT_SECONDS = 0.2


def environment() -> dict[str, str]:
    """Return the variables that give a new process the threads that `limited_threads` allows."""
    # If the user has asked for more, PyTorch's idle threads must not spin on other workers' cores.
    return {_THREADS: os.environ.get(_THREADS, "1"), "OMP_WAIT_POLICY": "passive"}


@contextlib.contextmanager
def limited_threads() -> Iterator[None]:
    """Within the block, PyTorch, BLAS and OpenMP have one thread each, unless the user has set `OMP_NUM_THREADS`.

    Workers would otherwise fight for the cores. The calling process has the same limit, since the number of threads
    changes how sums are rounded, and results must not depend on where they are computed.
    """
    with contextlib.ExitStack() as restoring:
        if _THREADS not in os.environ:
            if torch := sys.modules.get("torch"):
                restoring.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(1)
            restoring.enter_context(threadpoolctl.threadpool_limits(1))
        yield


class _Reporter:
    """Sends a worker's counts of steps to the calling process. Each message is small enough to be written whole."""

    def __init__(self) -> None:
        self.pipe: Connection | None = None
        self._unsent = 0
        self._sent_at = 0.0

    def tick(self, steps: int) -> None:
        self._unsent += steps
        if self._unsent and time.monotonic() - self._sent_at > _REPORT_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self.pipe is not None and self._unsent:
            self.pipe.send(self._unsent)
        self._unsent, self._sent_at = 0, time.monotonic()


REPORTER = _Reporter()  # it sends nothing unless `start_worker` has run in this process


def start_worker(pipe: Connection) -> None:
    """Prepare a new worker process, which is to report its steps through `pipe`."""
    signal.signal(
        signal.SIGINT, signal.SIG_IGN
    )  # Ctrl-C reaches the workers too, but the calling process stops them.
    REPORTER.pipe = pipe
