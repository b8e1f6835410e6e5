"""The result of an experiment, and saving it to and loading it from a results folder."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config
from seqtask_lab.experiments import tables
from seqtask_lab.experiments.folder import REPLICATES, SUMMARY, current_file
from seqtask_lab.experiments.manifest import MANIFEST, read_manifest
from seqtask_lab.experiments.tables import LineNamer, main_metrics, metric_title
from seqtask_lab.support import files, pages, wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from seqtask_lab.experiments.figures import FigureOptions, ResultPlotter


class Result:
    """The measurements of an experiment, with methods that turn them into tables and figures.

    `run` and `load_result` return one. They pass `replicates` and `bounds` as functions, so that each replicate's
    measurements and the theoretical bounds are only loaded or computed when they are needed.

    Attributes:
        summary: A DataFrame with one row for each agent, setting, metric and step. Its columns are `agent, metric,
            step, mean, se, replicates`, followed by `case` and each swept path, if there are any.
        experiment: The experiment as a dict, with its defaults filled in.
        warnings: The warnings that its envs, agents and learners gave.
        unit: What its checkpoints count: `"round"`, `"episode"` or `"step"`.
    """

    def __init__(
        self,
        summary: pd.DataFrame,
        experiment: Config,
        replicates: Callable[[], pd.DataFrame],
        bounds: Callable[[], list[Config]],
        warnings: Sequence[str] = (),
        unit: str = "round",
    ) -> None:
        self.summary = summary
        self.experiment = experiment
        self.warnings = list(warnings)
        self.unit = unit
        self._replicates = replicates
        self._bounds = functools.cache(bounds)

    @functools.cached_property
    def replicates(self) -> pd.DataFrame:
        """A DataFrame of every replicate's value: like `summary`, with `replicate` and `value` for its statistics."""
        return self._replicates()

    def table(
        self,
        metric: str | Sequence[str],
        step: int | None = None,
        format: str = "latex",
        *,
        baseline: str | None = None,
        transpose: bool = False,
    ) -> str:
        """Return a table of means ± standard errors as text, with a row for each agent and a column for each setting.

        Args:
            metric: The name of a metric, or a list of names.
            step: The checkpoint to show; by default each setting's last.
            format: `"latex"`, for a `tabular` that needs the booktabs package, or `"markdown"`.
            baseline: An agent's name, to show the other agents' paired differences from it.
            transpose: Give each setting a row, and each agent a column.
        """
        write = wording.TABLE_FORMATS[checks.choice("format", format, wording.TABLE_FORMATS)]
        summary = self.summary if baseline is None else self.compare(baseline)
        given = [metric] if isinstance(metric, str) else checks.entries("metric", metric)
        metrics = [tables.measured_metric(name, summary) for name in given]
        rows = tables.table_cells(
            summary, metrics, step, LineNamer(self.summary, in_full=baseline is not None)
        )
        if baseline is not None:
            rows[0][0] = f"Difference from {baseline}"
        elif transpose:
            rows[0][0] = ""
        return write(list(zip(*rows, strict=True)) if transpose else rows)

    def compare(self, baseline: str) -> pd.DataFrame:
        """Return each other agent's paired differences from a baseline agent, as a DataFrame like `summary`.

        All agents meet the same contexts, noise and delays in a replicate, so the differences are taken replicate by
        replicate. Their standard errors allow for that pairing, and cannot be computed from those in `summary`.

        Args:
            baseline: The name of the agent whose values are subtracted.
        """
        return tables.paired_differences(self.summary, self.replicates, baseline)

    def plot(
        self,
        metric: str | None = None,
        x: str = "step",
        *,
        ax: "Axes | None" = None,
        **options: "Unpack[FigureOptions]",
    ) -> "Figure":
        """Draw one metric, with a line for each agent and a panel for each setting, and return the figure.

        Args:
            metric: The metric on the y axis; by default the cumulative regret.
            x: What is on the x axis: `"step"`, a swept path, `"case"` or another metric. For all but `"step"`, the
                values at the last checkpoint are drawn.
            ax: Your own Axes to draw on. It holds one setting, so choose one with `where`.
            options: See `FigureOptions`.
        """
        return self._plotter(options, ax).plot(metric, x)

    def figures(
        self, *names: str, ax: "Axes | None" = None, **options: "Unpack[FigureOptions]"
    ) -> dict[str, "Figure"]:
        """Draw the standard figures, as `seqtask run` saves them, and return them in a dict by name.

        Args:
            names: Any of `"regret"`, `"sweep"`, `"frontier"` and `"tasks"`; by default all that apply.
            ax: Your own Axes to draw on. It holds one figure of one setting.
            options: See `FigureOptions`.
        """
        return pages.Gallery(self._plotter(options, ax).figures(names))

    def _plotter(self, options: "FigureOptions", ax: "Axes | None") -> "ResultPlotter":
        from seqtask_lab.experiments.figures import ResultPlotter

        return ResultPlotter(
            self.summary, self.experiment.get("title", ""), self._bounds(), options, ax, self.unit
        )

    def _headline(self) -> tuple[str, list[list[str]]]:
        """Return a caption and a table of the main metrics, for printing the result."""
        count = self.summary["replicates"].iloc[0]
        metrics = main_metrics(self.summary)
        measured = metric_title(" and ".join(metrics))
        caption = (
            f"{measured} at the last checkpoint: means ± standard errors of {count:,} simulated replicates."
        )
        return caption, tables.table_cells(self.summary, metrics, None, LineNamer(self.summary))

    def __repr__(self) -> str:
        caption, (header, *rows) = self._headline()
        text = pd.DataFrame(rows, columns=header).to_string(index=False, max_rows=40, max_cols=9)
        return "\n".join([caption, text, *(f"Warning: {warning}" for warning in self.warnings)])

    def _repr_html_(self) -> str:
        caption, table = self._headline()
        page = pages.Page(
            title=self.experiment.get("title") or "Result",
            answer="",
            details=[caption],
            figure=lambda: self.figures("regret", title="")["regret"],
            table=table,
            warnings=self.warnings,
            assumptions=(),
        )
        return pages.for_notebook(page)


def save_result(result: Result, draw: bool, folder: Path) -> Config:
    """Write the tables of `result` into `folder`, and its figures if `draw` is true.

    Returns:
        The entries that `load_result` needs in the manifest.
    """
    files.write_csv(folder / SUMMARY, result.summary)
    with files.atomically(folder / REPLICATES) as partial:
        result.replicates.to_parquet(partial, index=False)
    if draw:
        from seqtask_lab.support.plotting import save_figure

        for name, figure in result.figures().items():
            for kind in ("png", "pdf"):
                save_figure(figure, folder / f"{name}.{kind}")
    texts = list(result.summary.select_dtypes(exclude=["number", "bool"]))
    return {
        "text_columns": texts,
        "lower_bounds": result._bounds(),
        "warnings": result.warnings,
        "unit": result.unit,
    }


def load_result(folder: files.PathLike) -> Result:
    """Load the result that `run` saved in a results folder.

    Args:
        folder: The folder that was given as `out`.

    Raises:
        InputError: If the run did not finish, or if the folder's files are missing or damaged.
    """
    path = Path(folder)
    manifest = read_manifest(current_file(path, MANIFEST).parent)
    if not manifest.get("complete"):
        raise InputError(f"the run in {path} did not finish; run the same command again to resume it")
    summary = _read_summary(current_file(path, SUMMARY), manifest["text_columns"])

    def replicates() -> pd.DataFrame:
        if read_manifest(current_file(path, MANIFEST).parent).get("files") != manifest.get("files"):
            raise InputError(
                f"{path} has been replaced by another result since it was loaded; call load_result again"
            )
        file = current_file(path, REPLICATES)
        try:
            return pd.read_parquet(file)
        except (OSError, pa.ArrowException) as error:
            raise _unreadable(file, error) from None

    warnings = manifest.get("warnings", ())
    return Result(
        summary,
        manifest["experiment"],
        replicates,
        lambda: manifest["lower_bounds"],
        warnings,
        manifest.get("unit", "round"),
    )


def _read_summary(path: Path, texts: list[str]) -> pd.DataFrame:
    """Read summary.csv with Arrow, which restores every float exactly and keeps "NA" in the `texts` columns."""
    kinds = dict.fromkeys(texts, "string") | {"mean": "float64", "se": "float64"}
    try:
        summary = arrow_csv.read_csv(
            path,
            parse_options=arrow_csv.ParseOptions(newlines_in_values=True),
            convert_options=arrow_csv.ConvertOptions(column_types=kinds),
        ).to_pandas()
        for name in texts:
            summary[name] = summary[name].map(files.unescape_formula)
    except (OSError, KeyError, pa.ArrowInvalid) as error:
        raise _unreadable(path, error) from None
    return summary


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is missing or was changed ({error}); delete it and run the experiment again")
