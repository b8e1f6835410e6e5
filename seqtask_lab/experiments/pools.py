"""Cutting jobs into chunks of replicates, and running the chunks on this machine.

Compiled jobs run in threads, since the compiled loop releases the GIL. Jobs that run Python stay in the calling thread,
unless the user asks for several workers; then they are pickled and sent to new processes. `cluster.py` runs chunks on
Dask through the same loop, `run_chunks`.
"""

import contextlib
import importlib
import io
import itertools
import math
import multiprocessing
import pickle
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import cloudpickle
import loky
import numpy as np
from gymnasium.utils import EzPickle

import seqtask_lab
from seqtask_envs.support.arrays import Bools
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.sources import source_digest
from seqtask_envs.support.spaces import Env
from seqtask_lab.experiments.job import Measured
from seqtask_lab.experiments.manifest import NUMERICAL_LIBRARIES
from seqtask_lab.experiments.user_code import users_modules
from seqtask_lab.experiments.workers import REPORTER, environment, limited_threads, start_worker
from seqtask_lab.simulation.copying import (
    branch_generator,
    copy_env,
    generator_classes,
    is_frame_clock,
    set_attributes,
    take_apart,
)
from seqtask_lab.simulation.run import Tick
from seqtask_lab.simulation.runner import Runner, users_python
from seqtask_lab.support import machine
from seqtask_lab.support.progress import Stopper

POLL_SECONDS = 0.5

_COMPILED_CHUNK_STEPS = 20_000_000
_PYTHON_CHUNK_STEPS = 50_000
_MAX_CHUNK_BLOCKS = 256
_MIN_LANES = 8
_PROCESS_BYTES = 1_000_000_000  # the free memory that each worker process needs
_IDLE_SECONDS = 30  # An idle worker then ends, so none is left behind if the calling process is killed.


class Runnable(Protocol):
    """What is needed of a job in order to run it anywhere. The members are those of an experiment's `Job`."""

    runner: Runner
    lanes: int
    rounds: int
    is_slow: bool

    @property
    def env(self) -> Env | None:
        """The env that each replicate copies, or None if each builds its own."""

    @property
    def field(self) -> str:
        """What messages call the agent."""

    def run(self, first: int, stop: int, tick: Tick = ...) -> Measured:
        """Run the replicates from `first` up to `stop`, and tell `tick` of the steps as they are done."""


class Chunk(NamedTuple):
    """Replicates `first` to `stop - 1` of the job with this `key`."""

    key: str
    first: int
    stop: int


@dataclass(frozen=True)
class Work:
    """The replicates that remain to be run, and where their results go.

    Attributes:
        jobs: Each job that has replicates left, by its key.
        missing: For each key, whether each replicate is still to be run.
        modules: The user's modules beside the experiment file or in the working folder.
        collect: Receives each finished chunk and its values, in the calling thread.
        tick: Receives the number of steps done since its last call, from any thread.
    """

    jobs: Mapping[str, Runnable]
    missing: Mapping[str, Bools]
    modules: Collection[str]
    collect: Callable[[Chunk, Measured], None]
    tick: Tick

    def chunks(self, keys: Collection[str], workers: int, whole_batches: bool = True) -> Iterator[Chunk]:
        """Yield chunks that cover the missing replicates of some jobs. Their bounds do not affect the results.

        Args:
            keys: The jobs to cut up.
            workers: How many chunks will run at once. If there are few jobs, each is shared among the workers.
            whole_batches: Never split a `BatchAgent`'s block, which costs Python about the same at any size.
        """
        shares = workers // math.gcd(workers, len(keys)) if len(keys) < workers * 4 else 1
        for key in keys:
            job, missing = self.jobs[key], self.missing[key]
            steps = _COMPILED_CHUNK_STEPS if job.runner.compiled else _PYTHON_CHUNK_STEPS
            most = 1 if job.is_slow else _MAX_CHUNK_BLOCKS
            size = job.lanes * int(np.clip(steps // (job.rounds * job.lanes), 1, most))
            if not (whole_batches and job.runner.calls_back):
                unit = _MIN_LANES if job.runner.compiled else 1
                size = min(size, math.ceil(missing.sum() / shares / unit) * unit)
            gaps = np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2).tolist()
            for start, end in gaps:
                yield from (Chunk(key, first, min(first + size, end)) for first in range(start, end, size))

    def collect_and_tick(self, chunk: Chunk, measured: Measured) -> None:
        """Collect a chunk that ran on a cluster, and report all of its steps as progress."""
        self.collect(chunk, measured)
        self.tick((chunk.stop - chunk.first) * self.jobs[chunk.key].rounds)


def run_chunks(
    chunks: Iterator[Chunk],
    submit: Callable[[Chunk], Future[Measured]],
    collect: Callable[[Chunk, Measured], None],
    max_pending: int,
    poll: Callable[[], None],
) -> None:
    """Submit chunks to an executor, and collect each one as it finishes.

    Args:
        chunks: The chunks to run.
        submit: Hands one chunk to the executor.
        collect: Receives each finished chunk and its values.
        max_pending: The most chunks that are submitted and not yet collected.
        poll: Is called at least every `POLL_SECONDS`, and may raise to stop the run.
    """
    pending: dict[Future[Measured], Chunk] = {}
    while True:
        pending |= {submit(chunk): chunk for chunk in itertools.islice(chunks, max_pending - len(pending))}
        if not pending:
            return
        poll()
        done = wait(pending, POLL_SECONDS, FIRST_COMPLETED).done
        for future in sorted(
            done, key=lambda each: each.exception() is not None
        ):  # an error must lose no result
            collect(pending.pop(future), future.result())


def run_locally(work: Work, workers: int | None) -> None:
    """Run all the work on this machine: first the compiled jobs, and then those that run Python.

    By default, compiled jobs get a thread for each core and Python jobs get the calling thread. With several `workers`,
    they get that many threads and that many processes. With one, everything runs in the calling thread.
    """
    compiled = [key for key, job in work.jobs.items() if not job.runner.in_python]
    python = [key for key, job in work.jobs.items() if job.runner.in_python]
    pickled = {}
    # Pickle first, so that an error comes before any work.
    if python and workers is not None and workers > 1:
        modules = {*work.modules, *users_modules()}
        pickled = {key: pickle_job(work.jobs[key], modules) for key in python}
    threads = workers or loky.cpu_count()
    if threads > 1:
        _run_in_threads(work, compiled, threads)
    else:
        _run_in_this_thread(work, compiled)
    if pickled:
        _run_in_processes(work, pickled, threads)
    elif python:
        with users_python(), limited_threads():
            _run_in_this_thread(work, python)


def _run_in_this_thread(work: Work, keys: Collection[str]) -> None:
    for chunk in work.chunks(keys, 1):
        work.collect(chunk, work.jobs[chunk.key].run(chunk.first, chunk.stop, work.tick))


def _run_in_threads(work: Work, keys: Collection[str], threads: int) -> None:
    stopper = Stopper()

    def tick(steps: int) -> None:
        stopper.raise_if_cancelled()
        work.tick(steps)

    def submit(chunk: Chunk) -> Future[Measured]:
        return executor.submit(work.jobs[chunk.key].run, chunk.first, chunk.stop, tick)

    with stopper.pool(threads) as executor:
        run_chunks(work.chunks(keys, threads), submit, work.collect, 2 * threads, lambda: work.tick(0))


def _run_in_processes(work: Work, pickled: Mapping[str, bytes], workers: int) -> None:
    """Run the pickled jobs in at most `workers` new processes.

    loky's reusable executor would not do: its processes keep the modules, working folder and environment variables of
    an earlier run, and so could silently run other code than the caller's.
    """
    replicates = sum(int(work.missing[key].sum()) for key in pickled)
    count = max(min(workers, replicates, machine.free_memory() // _PROCESS_BYTES), 1)
    reports, for_workers = multiprocessing.Pipe(duplex=False)
    executor = loky.ProcessPoolExecutor(
        count, timeout=_IDLE_SECONDS, initializer=start_worker, initargs=(for_workers,), env=environment()
    )

    def poll() -> None:
        steps = 0
        while reports.poll():
            steps += reports.recv()
        work.tick(steps)

    def submit(chunk: Chunk) -> Future[Measured]:
        future: Future[Measured] = executor.submit(
            run_pickled_job, versions(), pickled[chunk.key], chunk.first, chunk.stop
        )
        return future

    try:
        run_chunks(work.chunks(pickled, count), submit, work.collect, 2 * count, poll)
        poll()
    except BrokenExecutor as error:
        raise ChildProcessError(
            "a worker process died, perhaps for lack of memory; use fewer workers, or leave workers unset to run "
            "your Python code in this process"
        ) from error
    finally:
        executor.shutdown(kill_workers=True)
        reports.close()
        for_workers.close()


class _JobPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles a `job` to `file`, and lists the random generators that its replicates share, such as a module's own.

    Attributes:
        generators: Those that have been pickled so far. The env's are left out, since each replicate copies them.
    """

    def __init__(self, file: io.BytesIO, job: Runnable) -> None:
        super().__init__(file)
        self.generators: list[object] = []
        self._in_env: dict[int, object] = {}
        if job.env is not None:
            copy_env(job.env, self._in_env)
        self._kinds = generator_classes()

    def reducer_override(self, value: object) -> object:
        if isinstance(value, self._kinds) and id(value) not in self._in_env:
            self.generators.append(value)
        if isinstance(value, EzPickle):
            return *take_apart(value), None, None, set_attributes
        return (type(None), ()) if is_frame_clock(value) else super().reducer_override(value)


def pickle_job(job: Runnable, modules: Collection[str]) -> bytes:
    """Pickle a job for another process, with a copy of whatever it uses from these `modules`, a script or a notebook.

    Raises:
        InputError: If the job holds something that cannot be pickled.
    """
    with contextlib.ExitStack() as stack:
        for name in set(modules) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        try:
            file = io.BytesIO()
            pickler = _JobPickler(file, job)
            pickler.dump(job)
            pickler.dump(list(pickler.generators))
            return file.getvalue()
        except Exception as error:  # An object's own pickling code can raise anything.
            raise InputError(
                f"{job.field} cannot be sent to a worker, because it, its env or a metric cannot be pickled "
                f"({error}). Create that object inside a constructor, or run without workers or a cluster"
            ) from error


def run_pickled_job(expected: Mapping[str, str], pickled: bytes, first: int, stop: int) -> Measured:
    """In a worker, run replicates `first` to `stop - 1` of a pickled job, if its versions are the `expected` ones."""
    check_versions("a worker that joined later", versions(), expected)
    try:
        unpickler = pickle.Unpickler(io.BytesIO(pickled))
        job: Runnable = unpickler.load()
    except ImportError as error:
        raise InputError(f"a worker lacks a module that the experiment needs: {error}") from None
    for (
        generator
    ) in unpickler.load():  # every chunk gets the same copy, and would otherwise repeat the others
        branch_generator(generator, first)
    if not job.runner.in_python:
        return job.run(first, stop)
    with users_python(), limited_threads():
        measured = job.run(first, stop, REPORTER.tick)
        REPORTER.flush()
    return measured


def versions() -> dict[str, str]:
    """Return the versions of Python and of the packages that a replicate's numbers depend on.

    seqtask's version includes a digest of its code, since two checkouts can share a version number.
    """
    return {
        "Python": "{}.{}".format(*sys.version_info),
        "seqtask": f"{seqtask_lab.__version__} (code {source_digest()[:8]})",
        **{name: importlib.import_module(name).__version__ for name in NUMERICAL_LIBRARIES},
    }


def check_versions(worker: str, reported: Mapping[str, str], expected: Mapping[str, str]) -> None:
    """Raise `InputError`, naming the `worker`, if a version that it `reported` is not the `expected` one."""
    for name, ours in expected.items():
        if reported.get(name, ours) != ours:
            raise InputError(
                f"{worker} has {name} version {reported[name]}, but this run has {ours}; install the same on both"
            )
