"""Cutting the work into chunks, and running them on this machine's cores."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple

import numpy as np

from seqtask_envs.arrays import Bools, Floats
from seqtask_lab.experiments.job import Job
from seqtask_lab.simulation.compiled_run import Tick
from seqtask_lab.threads import Stopper

_COMPILED_STEPS, _PYTHON_STEPS = 20_000_000, 50_000  # about half a second of work
_MOST_BLOCKS, _FEWEST_LANES = 256, 8


class Chunk(NamedTuple):
    key: str
    first: int
    stop: int


Collect = Callable[[Chunk, Floats], None]


def cut(jobs: Mapping[str, Job], missing: Mapping[str, Bools], workers: int) -> Iterator[Chunk]:
    """Chunks that cover the missing replicates, compiled jobs first. Their bounds do not affect results."""
    shares = workers // math.gcd(workers, len(jobs)) if len(jobs) < workers * 4 else 1
    for key, job in sorted(jobs.items(), key=lambda item: not item[1].compiled):
        steps = _COMPILED_STEPS if job.compiled else _PYTHON_STEPS
        size = job.lanes * int(np.clip(steps // (job.rounds * job.lanes), 1, _MOST_BLOCKS))
        share = -(-int(missing[key].sum()) // shares)
        size = min(
            size, max(-(-share // _FEWEST_LANES), 1) * _FEWEST_LANES if job.compiled else max(share, 1)
        )
        bounds = np.flatnonzero(np.diff(missing[key], prepend=False, append=False)).reshape(-1, 2).tolist()
        for start, end in bounds:
            yield from (Chunk(key, first, min(first + size, end)) for first in range(start, end, size))


def run_here(
    jobs: Mapping[str, Job], chunks: Iterator[Chunk], workers: int, collect: Collect, tick: Tick
) -> None:
    stopper = Stopper()

    def heed(steps: int) -> None:
        stopper.heed()
        tick(steps)

    running: dict[Future[Floats], Chunk] = {}
    with stopper.pool(workers) as pool:
        while True:
            for chunk in itertools.islice(chunks, 2 * workers - len(running)):
                running[pool.submit(jobs[chunk.key].run, chunk.first, chunk.stop, heed)] = chunk
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                collect(running.pop(future), future.result())
