"""Running an experiment."""

import contextlib
import functools
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from seqtask_envs import checks
from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_lab import files
from seqtask_lab.experiments import chunks, cluster, result
from seqtask_lab.experiments.bounds import lower_bounds
from seqtask_lab.experiments.design import Design
from seqtask_lab.experiments.folder import CHUNKS, Folder, locked, new_manifest
from seqtask_lab.experiments.schema import Source
from seqtask_lab.progress import Watch, progress_bar
from seqtask_lab.threads import cores

MAX_STEPS = 10**14
MAX_WORKERS = 4096


def run(
    experiment: Source,
    workers: int | None = None,
    *,
    out: files.PathLike | None = None,
    scheduler: Any = None,
    client: Any = None,
    overwrite: bool = False,
    progress: bool = False,
) -> result.Result:
    """Run an experiment. Its numbers do not depend on where or in how many pieces it runs.

    Args:
        experiment: A file, a bundled study's name, or a file's content as a dict.
        workers: The cores to use; by default all.
        out: A results folder. Work that it already holds for this experiment is reused.
        scheduler: The address of a Dask scheduler to run on.
        client: Or a Dask client.
        overwrite: Replace what `out` holds.
        progress: Show a bar on standard error.
    """
    if scheduler is not None and client is not None:
        raise InputError("give a scheduler or a client, not both")
    remote = scheduler if client is None else client
    watch = functools.partial(progress_bar, "Simulating" if progress else "")
    return execute(experiment, workers, out, remote, overwrite, watch, draw=True)


def execute(
    experiment: Source,
    workers: int | None,
    out: files.PathLike | None,
    scheduler: Any,
    overwrite: bool,
    watch: Watch,
    draw: bool,
) -> result.Result:
    """`run`, with any watcher of its progress, and a choice of whether to save figures."""
    workers = cores() if workers is None else checks.integer("workers", workers, 1, MAX_WORKERS)
    design = Design(experiment)
    _refuse_too_large(design, workers if scheduler is None else 0, None if out is None else Path(out))
    with contextlib.ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(cluster.connected(scheduler))
        if out is None:
            return _tabulate(design, _compute(design, None, client, workers, watch))
        stack.enter_context(locked(Path(out)))
        manifest = new_manifest(design.resolved, design.surroundings.digests)
        folder = Folder(Path(out), manifest, overwrite)
        finished = _tabulate(design, _compute(design, folder, client, workers, watch))
        result.save(finished, folder, manifest, draw)
        return finished


def _compute(
    design: Design, folder: Folder | None, client: Any, workers: int, watch: Watch
) -> dict[str, Floats]:
    """Each job's values `[replicate][column]`."""
    jobs, count = design.jobs, design.experiment.replicates
    values = {key: np.empty((count, len(job.board.columns))) for key, job in jobs.items()}
    missing = {key: np.ones(count, bool) for key in jobs}
    for key, first, saved in folder.saved_chunks() if folder else ():
        if key in jobs and first < count:
            values[key][first : first + len(saved)] = saved[: count - first]
            missing[key][first : first + len(saved)] = False

    def collect(chunk: chunks.Chunk, found: Floats) -> None:
        values[chunk.key][chunk.first : chunk.stop] = found
        if folder is not None:
            folder.save_chunk(chunk.key, chunk.first, found)

    steps = sum(int(missing[key].sum()) * job.rounds for key, job in jobs.items())
    with watch(steps, count * sum(job.rounds for job in jobs.values()) - steps) as tick:
        if client is None:
            chunks.run_here(jobs, chunks.cut(jobs, missing, workers), workers, collect, tick)
        else:
            work = chunks.cut(jobs, missing, max(sum(client.nthreads().values()), 1))
            cluster.run_on(client, jobs, work, design.surroundings.local_modules, collect, tick)
    for key, job in jobs.items():
        job.board.finish(values[key])
    return values


def _tabulate(design: Design, values: dict[str, Floats]) -> result.Result:
    series = [(s.agent, s.labels, design.jobs[s.key].board.columns, values[s.key]) for s in design.series]
    summary = result.summarise(series)
    replicates = functools.partial(result.spread, summary, [each[-1] for each in series])
    return result.Result(summary, design.resolved, replicates, functools.partial(lower_bounds, design))


def _refuse_too_large(design: Design, workers: int, out: Path | None) -> None:
    count, jobs = design.experiment.replicates, design.jobs.values()
    numbers = count * sum(len(design.jobs[series.key].board.columns) for series in design.series)
    advice = f"it keeps {numbers:,} numbers, so use fewer replicates, checkpoints or settings"
    running = workers * max(job.lane_bytes * min(job.lanes, count) for job in jobs)
    table = numbers * (24 if out is None else 96 + 16 * len(design.series[0].labels))
    if running + table > (free := psutil.virtual_memory().available):
        cause = (
            advice
            if table > running
            else "most of that is rewards in flight or a log, so shorten the horizon"
        )
        raise InputError(
            f"the experiment needs about {_size(running + table)} of memory, and {_size(free)} is free: {cause}"
        )
    if out is not None:
        saved = sum(path.stat().st_size for path in out.glob(f"{CHUNKS}/*.chunk"))
        nearest = next(path for path in (out.resolve(), *out.resolve().parents) if path.exists())
        if (needed := 20 * numbers + 1_000_000 - saved) > (free := shutil.disk_usage(nearest).free):
            raise InputError(
                f"the results need about {_size(needed)} of disk, and {out} has {_size(free)} free: {advice}"
            )
    if (steps := count * sum(job.rounds for job in jobs)) > MAX_STEPS:
        raise InputError(
            f"the experiment has {steps:.3g} steps (replicates × horizon); the limit is {MAX_STEPS:.0e}"
        )


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"
