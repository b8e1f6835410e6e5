"""Running the benchmark: `benchmark`, and the steps that it takes from an entry to a result."""

import contextlib
import functools
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config
from seqtask_envs.support.warnings import warn
from seqtask_lab.benchmarking.entry import Entry
from seqtask_lab.benchmarking.problems import SPLITS
from seqtask_lab.benchmarking.result import BenchmarkResult
from seqtask_lab.benchmarking.result_file import FILE_NAME
from seqtask_lab.benchmarking.scores import COLUMNS, LOSSES
from seqtask_lab.benchmarking.tracks import TRACKS, VERSION
from seqtask_lab.benchmarking.training import Train
from seqtask_lab.experiments import cluster
from seqtask_lab.experiments.cluster import Client
from seqtask_lab.experiments.folder import CHUNKS, ResultsFolder, locked
from seqtask_lab.experiments.manifest import new_manifest
from seqtask_lab.experiments.runner import MAX_WORKERS, run_jobs
from seqtask_lab.support import files
from seqtask_lab.support.progress import progress_bar

PAGE = "report.html"


def benchmark(
    agent: str | Config | Callable[..., object] | None = None,
    *,
    train: Train | str | None = None,
    tracks: str | Iterable[str] | None = None,
    split: str = "test",
    out: files.PathLike | None = None,
    workers: int | None = None,
    name: str | None = None,
    replicates: int | None = None,
    scheduler: str | Client | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> BenchmarkResult:
    """Score an agent, or any RL code, on problems whose task changes or whose rewards arrive late.

    On each problem, uniform play scores 0 and the optimum scores 1. The result's table has our baselines beside yours.

    Args:
        agent: A `kind`, a table or a class, as in an experiment; or the name of a shipped baseline.
        train: In place of `agent`, a function `train(env, seed)`, or its name as `"module:function"`. It steps `env`
            for `env.get_wrapper_attr("budget")` steps, and may return a policy for the later task.
        tracks: Any of `"switch"`, `"delay"`, `"both"`, `"mdp-switch"`, `"mdp-delay"` and `"control"`. By default all
            that the agent can play; a warning and the result then name the others.
        split: `"test"` for the scores that you report, or `"tune"`, which has other instances and seeds.
        out: A folder for the result and for a page that explains it. Work that it already holds is reused.
        workers: The number of processes to run in. By default everything runs in the calling thread.
        name: What tables call the agent; by default the name of its kind, class or function.
        replicates: Play only this many of each problem's replicates, which is quicker and gives a wider interval.
        scheduler: The address of a Dask scheduler to run on, or a Dask client.
        overwrite: Replace what `out` holds, once the new result is finished.
        progress: Show a progress bar on standard error.

    Raises:
        InputError: If the agent cannot play a chosen track, if `train` does not keep to its budget, or if `out` holds
            a different run's results.
        RuntimeError: If the agent raises in a replicate. The message names the problem.

    Example:
        >>> result = benchmark("lag_thompson", tracks="delay", replicates=4, progress=False)
        >>> low, high = result.compare("UCB").interval
        >>> low > 0
        True
    """
    checks.choice("split", split, SPLITS)
    if workers is not None:
        workers = checks.integer("workers", workers, 1, MAX_WORKERS)
    if replicates is not None:
        replicates = checks.integer("replicates", replicates, 1)
    chosen = _chosen_tracks(tracks)
    entry = Entry(agent, train, name)
    jobs, left_out = entry.jobs(chosen, split)
    for track, reason in left_out.items():
        warn(f"the track {track} is left out, since {entry.name} cannot play it: {reason}")
    played = {track: min(replicates or checks.MAX_ROUNDS, TRACKS[track].replicates) for track, _ in jobs}
    keys = {place: entry.key(job.problem, split) for place, job in jobs.items()}
    values = {keys[place]: np.empty((played[place[0]], len(LOSSES))) for place in jobs}
    described = {
        "title": entry.name,
        "benchmark": VERSION,
        **entry.described,
        "split": split,
        "tracks": list(played),
        "replicates": max(played.values()),
    }
    user_files = entry.user_files
    manifest = new_manifest(described, list(values), user_files.inputs(), user_files.variables())
    with contextlib.ExitStack() as stack:
        client = None if scheduler is None else stack.enter_context(cluster.connected(scheduler))
        path = stack.enter_context(_spare_folder()) if out is None else Path(out)
        stack.enter_context(locked(path))
        folder = ResultsFolder(path, manifest, user_files.paths, overwrite, (FILE_NAME, PAGE))
        watch = functools.partial(progress_bar, "Scoring" if progress else "")
        by_key = {keys[place]: job for place, job in jobs.items()}
        warnings = run_jobs(by_key, values, user_files.local_modules, client, workers, watch, folder.begin())
        rows = [
            (*place, replicate, *losses)
            for place, key in keys.items()
            for replicate, losses in enumerate(values[key].tolist())
        ]
        result = BenchmarkResult(
            name=entry.name,
            version=VERSION,
            split=split,
            replicates=pd.DataFrame(rows, columns=COLUMNS),
            left_out=left_out,
            warnings=sorted(warnings),
        )
        if out is not None:
            folder.publish(lambda staged: _save(result, staged) | {"variables_after": user_files.variables()})
    for text in result.warnings:
        warn(text)
    return result


def _chosen_tracks(tracks: str | Iterable[str] | None) -> list[str] | None:
    """Return the `tracks` that were named, once each and in the benchmark's order, or None if none was."""
    if tracks is None:
        return None
    names = [tracks] if isinstance(tracks, str) or not isinstance(tracks, Iterable) else list(tracks)
    if not names:
        raise InputError(f"tracks must name at least one of {', '.join(TRACKS)}")
    for each in names:
        checks.choice("track", each, TRACKS)
    return [track for track in TRACKS if track in names]


def _save(result: BenchmarkResult, folder: Path) -> Config:
    result.save(folder / FILE_NAME)
    files.write_bytes(folder / PAGE, result.page().encode())
    return {}


@contextlib.contextmanager
def _spare_folder() -> Iterator[Path]:
    """Yield a temporary folder for a run that was given none. It is kept only if the run fails with work finished."""
    path = Path(tempfile.mkdtemp(prefix="seqtask-benchmark-"))
    is_kept = False
    try:
        yield path
    except BaseException as error:
        if is_kept := any(path.glob(f"{CHUNKS}/*.chunk")):
            error.add_note(f"The finished replicates are kept in {path}; give that folder as out to resume.")
        raise
    finally:
        if not is_kept:
            shutil.rmtree(path)
