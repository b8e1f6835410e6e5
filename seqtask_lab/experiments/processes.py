"""Sharing the jobs that run in Python, which threads cannot speed up, with more processes on this machine.

This process runs one such chunk at a time. Others start only once a chunk has waited a while, since starting takes a
second or two. The user's own modules travel as they now are, with any setting that was changed after import. What
stays behind, such as a global random state, is guarded against by a short sample, which they must repeat exactly.
"""

import contextlib
import random
import signal
import sys
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, wait

import numpy as np

from seqtask_envs.support import cautions
from seqtask_lab.experiments import shipping
from seqtask_lab.experiments.job import Job, Measured
from seqtask_lab.experiments.module_state import is_users_module
from seqtask_lab.simulation.run import Tick
from seqtask_lab.support import machine

PATIENCE_SECONDS = 0.5
FEWEST_STEPS = 10_000  # of a job that is worth sampling

_SAMPLE_ROUNDS = 500
_POLL_SECONDS = 0.02
_IDLE_SECONDS = 30  # after which a process ends, as it must if this one is killed
_PROCESS_BYTES = 500_000_000
_ENVIRONMENT = {"OMP_WAIT_POLICY": "passive"}  # PyTorch's idle threads would spin on the others' cores


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextlib.contextmanager
def _global_randomness_kept() -> Iterator[None]:
    """So that a sample uses up none of the numbers that a script has seeded."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002
    torch = sys.modules.get("torch")
    with torch.random.fork_rng(devices=[]) if torch else contextlib.nullcontext():
        yield
    random.setstate(python_state)
    np.random.set_state(numpy_state)  # noqa: NPY002


def _users_modules() -> list[str]:
    """Those loaded from outside the Python installation."""
    return [
        name
        for name, module in list(sys.modules.items())
        if is_users_module(module) and module.__name__ == name
    ]


class Processes:
    """Any number of threads may call `run`. Use it through `sharing`.

    Args:
        count: The most processes besides this one.
        shared: The keys of the jobs that they may get.
    """

    def __init__(
        self, jobs: Mapping[str, Job], shared: Collection[str], count: int, modules: Collection[str]
    ) -> None:
        self._jobs = jobs
        self._shared = set(shared) if count else set()
        self._count = count
        self._modules = modules
        self._turns = threading.Condition()
        # The chunks that wait to run here, by their job's place and their first replicate
        self._queue: list[tuple[int, int]] = []
        self._busy = False
        self._free = threading.Semaphore(count)
        self._books = threading.RLock()  # guards the fields below
        self._samples: dict[str, tuple[bytes, Measured]] = {}  # a short job, packed, and its numbers here
        self._repeats: dict[str, Future[Measured]] = {}
        self._packed: dict[str, bytes] = {}
        self._notices: list[str] = []
        self._pool = None
        self._waiting_since: float | None = None

    def run(self, key: str, first: int, stop: int, tick: Tick) -> Measured:
        job = self._jobs[key]
        if not job.in_python:
            return job.run(first, stop, tick)
        while not self._take_turn((list(self._jobs).index(key), first), key, tick):
            if measured := self._run_elsewhere(key, first, stop, tick):
                return measured
        try:
            self._take_samples()
            return job.run(first, stop, tick)
        finally:
            with self._turns:
                self._busy = False
                self._turns.notify_all()

    def _take_turn(self, ticket: tuple[int, int], key: str, tick: Tick) -> bool:
        """Wait to run here, in order, as on one core. Returns False instead once another process is free for it."""
        with self._turns:
            self._queue.append(ticket)
            try:
                while self._busy or ticket != min(self._queue):
                    self._turns.wait(_POLL_SECONDS)
                    tick(0)
                    if self._busy and self._may_send(key) and self._free.acquire(blocking=False):
                        return False
                self._busy = True
                return True
            finally:
                self._queue.remove(ticket)

    def _take_samples(self) -> None:
        """Of every job at once, since a long chunk would keep the others' samples waiting."""
        for key in self._shared - set(self._samples):
            with _global_randomness_kept():
                self._take_sample(key)

    def _take_sample(self, key: str) -> None:
        short = self._jobs[key].shortened(_SAMPLE_ROUNDS)
        try:
            self._packed[key] = shipping.pack(self._jobs[key], self._modules)
            packed = shipping.pack(short, self._modules)
        except Exception as error:  # pickling can raise anything
            self._keep_here(key, f"it cannot be sent to another process ({error})")
        else:
            self._samples[key] = packed, short.run(0, 1)

    def _may_send(self, key: str) -> bool:
        with self._books:
            if key not in self._shared or key not in self._samples:
                return False
            self._waiting_since = self._waiting_since or time.monotonic()
            if time.monotonic() - self._waiting_since < PATIENCE_SECONDS:
                return False
            packed, sample = self._samples[key]
            if key not in self._repeats:
                self._repeats[key] = self._submit(packed, 0, 1)
            repeat = self._repeats[key]
            if not repeat.done():
                return False
            if error := repeat.exception():
                self._keep_here(key, f"it fails in another process ({error})")
            elif not np.array_equal(repeat.result().values, sample.values, equal_nan=True):
                self._keep_here(
                    key,
                    "it gives other numbers in another process. Have it take `seed` and draw only from that, and "
                    "keep its settings in its keywords",
                )
            return key in self._shared

    def _run_elsewhere(self, key: str, first: int, stop: int, tick: Tick) -> Measured | None:
        """None if it is to run here after all, where any error has its own traceback."""
        try:
            future = self._submit(self._packed[key], first, stop)
            while not wait([future], timeout=5 * _POLL_SECONDS).done:
                tick(0)
        finally:
            self._free.release()
        if future.exception():
            with self._books:
                self._shared.discard(key)
            return None
        tick((stop - first) * self._jobs[key].rounds)
        return future.result()

    def _submit(self, packed: bytes, first: int, stop: int) -> Future[Measured]:
        import loky

        future: Future[Measured] = Future()
        try:
            with self._books:
                self._pool = pool = self._pool or loky.ProcessPoolExecutor(
                    self._count,
                    timeout=_IDLE_SECONDS,
                    initializer=_ignore_interrupts,
                    env=_ENVIRONMENT,
                )
                future = pool.submit(shipping.run_chunk, shipping.versions(), packed, first, stop)
        except (OSError, RuntimeError, AssertionError) as error:  # a daemon asserts that it has no children
            future.set_exception(error)
        return future

    def _keep_here(self, key: str, reason: str) -> None:
        with self._books:
            self._shared.discard(key)
            self._notices.append(f"{self._jobs[key].field} runs on one core, since {reason}")

    def give_warnings(self) -> None:
        """From the user's own thread, so that they point to the user's line."""
        while self._notices:
            cautions.warn(self._notices.pop(0))

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)


@contextlib.contextmanager
def sharing(
    jobs: Mapping[str, Job], replicates: Mapping[str, int], workers: int, modules: Collection[str]
) -> Iterator[Processes]:
    """`replicates` counts those of each job that are to be run, and `modules` are those that the experiment names."""
    shared = [
        key for key, job in jobs.items() if job.in_python and replicates[key] * job.rounds >= FEWEST_STEPS
    ]
    count = min(workers - 1, machine.free_memory() // (2 * _PROCESS_BYTES)) if shared else 0
    processes = Processes(jobs, shared, count, {*modules, *_users_modules()} if count else ())
    try:
        yield processes
    finally:
        processes.close()
