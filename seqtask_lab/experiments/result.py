"""An experiment's numbers as tables, in memory and in a results folder."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyarrow import csv as arrow_csv

from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_lab import files
from seqtask_lab.experiments import folder as folders

SUMMARY_COLUMNS = ["agent", "metric", "step", "mean", "se", "replicates"]


class Result:
    """What `run` returns.

    Attributes:
        summary: One row for each agent, metric and step, with the columns `agent, metric, step, mean, se,
            replicates`; then `case` and one column for each swept keyword, if there are any.
        experiment: The experiment, with its defaults filled in.
    """

    def __init__(
        self,
        summary: pd.DataFrame,
        experiment: dict[str, Any],
        replicates: Callable[[], pd.DataFrame],
        bounds: Callable[[], list[dict[str, Any]]],
    ) -> None:
        self.summary, self.experiment = summary, experiment
        self._replicates, self._bounds = replicates, functools.cache(bounds)

    @functools.cached_property
    def replicates(self) -> pd.DataFrame:
        """Every replicate's `value`, with `replicate` in place of the summary's statistics."""
        return self._replicates()

    def figures(self, *names: str) -> dict[str, Any]:
        """Matplotlib figures by name; by default `regret`, and those of `sweep`, `frontier` and `tasks` that apply."""
        from seqtask_lab.experiments.figures import figures

        return figures(self.summary, self.experiment.get("title", ""), self._bounds(), names)


def summarise(
    series: Sequence[tuple[str, Mapping[str, Any], Sequence[tuple[str, int]], Floats]],
) -> pd.DataFrame:
    """From each series' agent, labels, columns and values `[replicate][column]`."""
    rows = []
    for agent, labels, columns, values in series:
        count = len(values)
        errors = values.std(axis=0, ddof=1) / np.sqrt(count) if count > 1 else np.full(len(columns), np.nan)
        for column, mean, error in zip(columns, values.mean(axis=0).tolist(), errors.tolist(), strict=True):
            rows.append((agent, *column, mean, error, count, *labels.values()))
    frame = pd.DataFrame(rows, columns=[*SUMMARY_COLUMNS, *series[0][1]])
    mixed = [name for name in series[0][1] if frame[name].dtype == object]
    return frame.astype(dict.fromkeys(mixed, str)) if mixed else frame


def spread(summary: pd.DataFrame, values: Sequence[Floats]) -> pd.DataFrame:
    """The per-replicate table, from the summary and the same series' values."""
    count = len(values[0])
    keys = summary.drop(columns=["mean", "se", "replicates"])
    keys = keys.astype(dict.fromkeys(keys.select_dtypes(exclude=["number", "bool"]), "category"))
    frame = keys.take(np.repeat(np.arange(len(keys)), count)).reset_index(drop=True)
    frame.insert(3, "replicate", np.tile(np.arange(count), len(keys)))
    frame.insert(4, "value", np.concatenate([each.T.ravel() for each in values]))
    return frame


def save(result: Result, folder: folders.Folder, manifest: dict[str, Any], draw: bool) -> None:
    from seqtask_lab.plotting import save_figure

    files.write_csv(folder.path / folders.SUMMARY, result.summary)
    with files.atomically(folder.path / folders.REPLICATES) as partial:
        result.replicates.to_parquet(partial, index=False)
    for name, figure in result.figures().items() if draw else ():
        for kind in ("png", "pdf"):
            save_figure(figure, folder.path / f"{name}.{kind}")
    texts = list(result.summary.select_dtypes(exclude=["number", "bool"]))
    folder.write_manifest(
        {**manifest, "complete": True, "text_columns": texts, "lower_bounds": result._bounds()}
    )


def load_result(folder: files.PathLike) -> Result:
    """Open a results folder."""
    path = Path(folder)
    manifest = folders.read_manifest(path)
    if not manifest.get("complete"):
        raise InputError(f"the run in {path} did not finish; run the same command again to resume it")
    texts = manifest["text_columns"]
    kinds = dict.fromkeys(texts, "string") | {"mean": "float64", "se": "float64"}
    summary = arrow_csv.read_csv(  # it reads every float back exactly, and "NA" as text
        path / folders.SUMMARY,
        parse_options=arrow_csv.ParseOptions(newlines_in_values=True),
        convert_options=arrow_csv.ConvertOptions(column_types=kinds),
    ).to_pandas()
    for name in texts:
        summary[name] = summary[name].map(files.unshield)
    replicates = functools.partial(pd.read_parquet, path / folders.REPLICATES)
    return Result(summary, manifest["experiment"], replicates, lambda: manifest["lower_bounds"])
