"""Running an experiment: `run`, and the steps that it takes from the design to the result."""

import contextlib
import functools
import shutil
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import loky
import numpy as np

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.warnings import warn
from seqtask_lab.experiments import cluster, pools
from seqtask_lab.experiments.bounds import lower_bounds
from seqtask_lab.experiments.cluster import Client
from seqtask_lab.experiments.design import ExperimentDesign
from seqtask_lab.experiments.folder import CHUNKS, RESULT_FILES, ChunkStore, ResultsFolder, locked
from seqtask_lab.experiments.job import Measured
from seqtask_lab.experiments.manifest import new_manifest
from seqtask_lab.experiments.result import Result, load_result, save_result
from seqtask_lab.experiments.schema import Source
from seqtask_lab.experiments.tables import SeriesValues, replicate_table, summarise
from seqtask_lab.support import files, machine
from seqtask_lab.support.progress import Watch, progress_bar

MAX_WORKERS = 4096

MAX_STEPS = 10**14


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
    """Run each agent of an experiment in each of its settings for many replicates, and return the measurements.

    The numbers do not depend on the number of workers, on where they run, or on whether the run was resumed.

    Args:
        experiment: The path of a TOML or JSON file, a bundled study's name, or a file's content as a dict.
        workers: The number of cores to use. By default, compiled agents use all cores, and Python code runs in the
            calling thread, where a debugger can reach it. With 2 or more, Python code is pickled and runs in that many
            new processes. With 1, everything runs in the calling thread.
        out: A folder to save the results in. Work that it already holds for this experiment is reused.
        scheduler: The address of a Dask scheduler to run on.
        client: A Dask client to run on, instead of `scheduler`.
        overwrite: Replace the result that `out` holds, once the new one is finished.
        progress: Show a progress bar on standard error.

    Raises:
        InputError: If the experiment is invalid or too large for this machine, if `out` holds a different
            experiment's results, or if an agent must go to a worker and cannot be pickled.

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
    return execute(experiment, workers, out, remote, overwrite, watch, draw=True, warn=warn)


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
    """Run an experiment as `run` does, with control over progress, figures and warnings.

    Args:
        experiment: As in `run`.
        workers: As in `run`.
        out: As in `run`.
        scheduler: A Dask scheduler's address or a Dask client; None runs on this machine.
        overwrite: As in `run`.
        watch: Opens the progress display, given the steps to run and the steps that are reused.
        draw: Whether to save figures in `out`.
        warn: Receives each of the result's warnings as soon as it is known.
    """
    if workers is not None:
        workers = checks.integer("workers", workers, 1, MAX_WORKERS)
    design = ExperimentDesign(experiment)
    if warn is not None:
        for text in design.warnings:
            warn(text)
    local_workers = (workers or loky.cpu_count()) if scheduler is None else 0
    _check_size(design, local_workers, None if out is None else Path(out))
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
    out: Path, design: ExperimentDesign, overwrite: bool, draw: bool, compute: Callable[[ChunkStore], Result]
) -> Result:
    """Return the result that `out` already holds, or else compute what is missing and publish it there."""
    with locked(out):
        jobs = [series.key for series in design.series]
        manifest = new_manifest(
            design.resolved, jobs, design.user_files.inputs(), design.user_files.variables()
        )
        folder = ResultsFolder(out, manifest, design.user_files.paths, overwrite, RESULT_FILES)
        if folder.has_result and (not draw or (out / "regret.png").exists()):
            return load_result(out)
        result = compute(folder.begin())
        after = {"variables_after": design.user_files.variables()}
        folder.publish(lambda staged: save_result(result, draw, staged) | after)
        return result


def _compute(
    design: ExperimentDesign,
    client: Client | None,
    workers: int | None,
    watch: Watch,
    store: ChunkStore | None,
) -> Result:
    """Run every replicate that `store` does not hold, saving each chunk there, and summarise them all."""
    jobs = design.jobs
    values = {
        key: np.empty((design.experiment.replicates, len(job.board.columns))) for key, job in jobs.items()
    }
    warnings = run_jobs(jobs, values, design.user_files.local_modules, client, workers, watch, store)
    for key, job in jobs.items():
        job.board.finish(values[key])
    series = [
        SeriesValues(s.agent, s.labels, jobs[s.key].board.columns, values[s.key]) for s in design.series
    ]
    summary = summarise(series)
    return Result(
        summary=summary,
        experiment=design.resolved,
        replicates=functools.partial(replicate_table, summary, series),
        bounds=functools.partial(lower_bounds, design),
        warnings=[*design.warnings, *sorted(warnings.difference(design.warnings))],
        unit=design.unit,
    )


def run_jobs(
    jobs: Mapping[str, pools.Runnable],
    values: Mapping[str, Floats],
    modules: Collection[str],
    client: Client | None,
    workers: int | None,
    watch: Watch,
    store: ChunkStore | None,
) -> set[str]:
    """Fill in each job's `values`, from `store` or else by running it, and return the warnings that the runs gave.

    Args:
        jobs: The jobs by key.
        values: For each key, an array `[replicate][column]` to fill, whose length is the number of replicates.
        modules: The user's modules that other processes need a copy of.
        client: A Dask client to run on; None runs on this machine.
        workers: As in `run`.
        watch: As in `execute`.
        store: Holds the chunks that are finished already, and receives each new one.
    """
    missing = {key: np.ones(len(values[key]), bool) for key in jobs}
    warnings: set[str] = set()

    def take(key: str, first: int, measured: Measured) -> None:
        if key in jobs and first < len(values[key]):
            stop = min(first + len(measured.values), len(values[key]))
            values[key][first:stop] = measured.values[: stop - first]
            missing[key][first:stop] = False
            warnings.update(measured.warnings)

    def collect(chunk: pools.Chunk, measured: Measured) -> None:
        take(chunk.key, chunk.first, measured)
        if store is not None:
            store.save(chunk.key, chunk.first, measured)

    if store is not None:
        for saved in store.saved():
            take(*saved)
    steps = sum(int(missing[key].sum()) * job.rounds for key, job in jobs.items())
    unfinished = {key: job for key, job in jobs.items() if missing[key].any()}
    to_do = {key: missing[key].copy() for key in unfinished}
    with watch(steps, sum(len(values[key]) * job.rounds for key, job in jobs.items()) - steps) as tick:
        work = pools.Work(unfinished, to_do, modules, collect, tick)
        if client is None:
            pools.run_locally(work, workers)
        else:
            cluster.run_on_cluster(work, client)
    return warnings


def _check_size(design: ExperimentDesign, workers: int, out: Path | None) -> None:
    """Raise `InputError` if the experiment needs more memory or disk than is free, or has too many steps."""
    count = design.experiment.replicates
    jobs = design.jobs.values()
    numbers = count * sum(len(design.jobs[series.key].board.columns) for series in design.series)
    advice = f"it keeps {numbers:,} numbers, so use fewer replicates, checkpoints or settings"
    running = workers * max(job.lane_bytes * min(job.lanes, count) for job in jobs)
    table = numbers * (24 if out is None else 96 + 16 * len(design.series[0].labels))
    if running + table > (free := machine.free_memory()):
        if running >= table:
            advice = (
                "most of that holds delayed rewards in flight or replicates' logs, so shorten the horizon"
            )
        raise InputError(
            f"the experiment needs about {_size(running + table)} of memory, and {_size(free)} is free: {advice}"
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
