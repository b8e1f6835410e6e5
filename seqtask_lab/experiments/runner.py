"""Running an experiment."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from seqtask_envs.support import cautions, checks
from seqtask_envs.support.checks import InputError
from seqtask_lab.experiments import chunks, cluster
from seqtask_lab.experiments.bounds import lower_bounds
from seqtask_lab.experiments.chunk_store import ChunkStore
from seqtask_lab.experiments.cluster import Client
from seqtask_lab.experiments.design import Design
from seqtask_lab.experiments.folder import Folder, locked
from seqtask_lab.experiments.job import Measured
from seqtask_lab.experiments.limits import refuse_too_large
from seqtask_lab.experiments.manifest import new_manifest
from seqtask_lab.experiments.processes import sharing
from seqtask_lab.experiments.result import Result, load_result, save
from seqtask_lab.experiments.schema import Source
from seqtask_lab.experiments.summary import Measurements, spread, summarise
from seqtask_lab.support import files, machine
from seqtask_lab.support.progress import Watch, progress_bar

MAX_WORKERS = 4096


def run(
    experiment: Source,
    workers: int | None = None,
    *,
    out: files.PathLike | None = None,
    scheduler: str | Client | None = None,
    client: Client | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Result:
    """Run an experiment. Its numbers do not depend on where or in how many pieces it runs.

    Args:
        experiment: A file, a bundled study's name, or a file's content as a dict.
        workers: The cores to use; by default all.
        out: A results folder. Work that it already holds for this experiment is reused.
        scheduler: The address of a Dask scheduler to run on.
        client: Or a Dask client.
        overwrite: Replace the result that `out` holds, once the new one is finished.
        progress: Show a bar on standard error.

    Example:
        >>> env = {"id": "TwoTaskBandit-v0", "change": "reward", "horizon": 100}
        >>> result = run({"env": env, "agents": [{"kind": "ucb"}, {"kind": "uniform"}]})
        >>> print(result.table("cumulative_regret", format="markdown"))
        | Agent | Cumulative regret |
        |---|---:|
        | ucb | ... |
        | uniform | 12.5 |
    """
    if scheduler is not None and client is not None:
        raise InputError("give a scheduler or a client, not both")
    remote = scheduler if client is None else client
    watch = functools.partial(progress_bar, "Simulating" if progress else "")
    return execute(experiment, workers, out, remote, overwrite, watch, draw=True, warn=cautions.warn)


def execute(
    experiment: Source,
    workers: int | None,
    out: files.PathLike | None,
    scheduler: str | Client | None,
    overwrite: bool,
    watch: Watch,
    draw: bool,
    warn: Callable[[str], None] | None = None,
) -> Result:
    """`run`, with any watcher of its progress, and a choice of whether to save figures.

    `warn` is given each of the result's warnings as soon as it is known.
    """
    workers = machine.cores() if workers is None else checks.integer("workers", workers, 1, MAX_WORKERS)
    design = Design(experiment)
    if warn is not None:
        for text in design.warnings:
            warn(text)
    refuse_too_large(design, workers if scheduler is None else 0, None if out is None else Path(out))
    with contextlib.ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(cluster.connected(scheduler))
        compute = functools.partial(_compute, design, client, workers, watch)
        result = compute(None) if out is None else _in_folder(Path(out), design, overwrite, draw, compute)
    if warn is not None:
        for text in result.warnings:
            if text not in design.warnings:
                warn(text)
    return result


def _in_folder(
    out: Path, design: Design, overwrite: bool, draw: bool, compute: Callable[[ChunkStore], Result]
) -> Result:
    with locked(out):
        manifest = new_manifest(design.resolved, design.user_files.inputs(), design.user_files.variables())
        folder = Folder(out, manifest, design.user_files.paths, overwrite)
        if folder.has_result and (not draw or (out / "regret.png").exists()):
            return load_result(out)
        store = ChunkStore(folder.chunks)
        if not folder.keeps_chunks:
            store.clear()
        folder.begin()
        result = compute(store)
        after = {"variables_after": design.user_files.variables()}
        folder.publish(lambda staged: save(result, draw, staged) | after)
        return result


def _compute(
    design: Design, client: Client | None, workers: int, watch: Watch, store: ChunkStore | None
) -> Result:
    jobs = design.jobs
    count = design.experiment.replicates
    values = {key: np.empty((count, len(job.board.columns))) for key, job in jobs.items()}
    missing = {key: np.ones(count, bool) for key in jobs}
    warnings: set[str] = set()

    def take(key: str, first: int, measured: Measured) -> None:
        if key in jobs and first < count:
            stop = min(first + len(measured.values), count)
            values[key][first:stop] = measured.values[: stop - first]
            missing[key][first:stop] = False
            warnings.update(measured.warnings)

    def collect(chunk: chunks.Chunk, measured: Measured) -> None:
        take(chunk.key, chunk.first, measured)
        if store is not None:
            store.save(chunk.key, chunk.first, measured)

    if store is not None:
        for saved in store.saved():
            take(*saved)
    steps = sum(int(missing[key].sum()) * job.rounds for key, job in jobs.items())
    to_do = {key: flags.copy() for key, flags in missing.items()}
    with watch(steps, count * sum(job.rounds for job in jobs.values()) - steps) as tick:
        if client is None:
            counts = {key: int(flags.sum()) for key, flags in to_do.items()}
            with sharing(jobs, counts, workers, design.user_files.local_modules) as processes:
                chunks.run_here(
                    processes, chunks.cut(jobs, to_do, workers, local=True), workers, collect, tick
                )
        else:
            work = chunks.cut(jobs, to_do, max(sum(client.nthreads().values()), 1), local=False)
            cluster.run_on(client, jobs, work, design.user_files.local_modules, collect, tick)
    for key, job in jobs.items():
        job.board.finish(values[key])
    series = [
        Measurements(s.agent, s.labels, jobs[s.key].board.columns, values[s.key]) for s in design.series
    ]
    summary = summarise(series)
    return Result(
        summary=summary,
        experiment=design.resolved,
        replicates=functools.partial(spread, summary, series),
        bounds=functools.partial(lower_bounds, design),
        warnings=[*design.warnings, *sorted(warnings.difference(design.warnings))],
    )
