"""Drawing a result's figures from its summary, and the options that a user may set for them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypedDict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, Objects
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config, plain
from seqtask_lab.experiments import tables
from seqtask_lab.experiments.schema import label_of
from seqtask_lab.experiments.tables import SUMMARY_COLUMNS, at_step, main_metrics
from seqtask_lab.support import plotting

SCALES = ("linear", "log", "symlog")

MAX_PANELS = 12
_PANELS_IN_A_ROW = 3
_AXES_OPTIONS = ("xlabel", "ylabel", "xscale", "yscale", "xlim", "ylim")


class FigureOptions(TypedDict, total=False):
    """The keyword options of `Result.plot` and `Result.figures`.

    Attributes:
        agents: The names of the agents to draw; by default all.
        where: The settings to draw, as a value for `case` or for a swept path, such as `{"env.horizon": 1000}`.
        step: The last checkpoint to draw.
        title: The figure's title; by default the experiment's.
        xlabel: The title of the x axis.
        ylabel: The title of the y axis.
        xscale: `"linear"`, `"log"` or `"symlog"`; by default logarithmic if the values span a wide range.
        yscale: The same choice for the y axis.
        xlim: The two ends of the x axis.
        ylim: The two ends of the y axis.
        errors: How many standard errors a band reaches on each side of the mean; by default 2.
        legend: Whether to draw the legend.
        bound: Whether to draw the lower bound on regret, where one is known.
        figsize: The width and height in inches.
    """

    agents: Sequence[str]
    where: Mapping[str, object]
    step: int
    title: str
    xlabel: str
    ylabel: str
    xscale: str
    yscale: str
    xlim: tuple[float, float]
    ylim: tuple[float, float]
    errors: float
    legend: bool
    bound: bool
    figsize: tuple[float, float]


def _check_options(options: FigureOptions) -> None:
    checks.keys("the figure's options", options, FigureOptions.__annotations__)
    checks.number("errors", options.get("errors", 2), 0)
    for name in ("xscale", "yscale"):
        checks.choice(name, options.get(name, "log"), SCALES)


def _chosen_rows(summary: pd.DataFrame, options: FigureOptions) -> pd.DataFrame:
    """Return the rows of `summary` that the options `agents`, `where` and `step` select."""
    rows = summary
    if (agents := options.get("agents")) is not None:
        known = dict.fromkeys(summary["agent"])
        names = [
            checks.choice("agents", name, known) for name in ([agents] if isinstance(agents, str) else agents)
        ]
        rows = rows[rows["agent"].isin(names)]
    for column, value in options.get("where", {}).items():
        checks.choice("where", column, [name for name in summary if name not in SUMMARY_COLUMNS])
        texts = summary[column].map(tables.readable)
        wanted = checks.choice(
            f"where: {column}", tables.readable(label_of(plain(value))), dict.fromkeys(texts)
        )
        rows = rows[texts[rows.index] == wanted]
    if (step := options.get("step")) is not None:
        rows = rows[rows["step"] <= at_step(rows, step)["step"].iloc[0]]
    if rows.empty:
        raise InputError(
            "nothing is left to draw: none of the chosen `agents` ran in the settings that `where` selects"
        )
    return rows


class ResultPlotter:
    """Draws figures of a result.

    Args:
        summary: The result's summary.
        title: The experiment's title.
        bounds: The Graves-Lai constant of each setting that has one, from `lower_bounds`.
        options: The user's choice of rows and of appearance.
        ax: The user's own Axes to draw on, or None for new figures.
        unit: What the checkpoints count, such as `"episode"`.
    """

    def __init__(
        self,
        summary: pd.DataFrame,
        title: str,
        bounds: list[Config],
        options: FigureOptions,
        ax: Axes | None,
        unit: str = "round",
    ) -> None:
        self._title = title
        self._unit = unit
        _check_options(options)
        self._choices = options
        self._ax = ax
        self._bounds = bounds if options.get("bound", True) else []
        self._errors = options.get("errors", 2)
        self._labels = tables.label_columns(summary)
        self._line_names = tables.LineNamer(summary)
        self._everything = tables.in_order(summary, self._labels)
        self._rows = tables.in_order(_chosen_rows(summary, options), self._labels)

    def figures(self, names: Sequence[str]) -> dict[str, Figure]:
        """Return the standard figures with these `names`, or all that apply if there are no names."""
        rows = self._rows
        metrics = main_metrics(rows)
        curves = metrics if self._ax is None else metrics[:1]
        plotters = {"regret": partial(self._curves, curves, "step")}
        if numeric := [
            name for name in self._labels if rows[name].dtype.kind in "if" and rows[name].nunique() > 1
        ]:
            plotters["sweep"] = partial(self._curves, curves, numeric[-1])
        if len(metrics) > 1 and ("frontier" in names or self._has_many_points(metrics)):
            plotters["frontier"] = partial(self._frontier, metrics)
        if (rows["metric"] == "task_regret").any():
            plotters["tasks"] = partial(self._curves, ["task_regret"], "task")
        if self._ax is not None and len(names) != 1:
            raise InputError(f"ax holds one figure, so name one of {', '.join(plotters)}")
        chosen = [checks.choice("figure", name, plotters) for name in names or plotters]
        return {name: self._finish(plotters[name]()) for name in chosen}

    def plot(self, metric: str | None, x: str) -> Figure:
        """Return a figure of `metric` against `x`, as `Result.plot` describes."""
        rows = self._rows
        metrics = dict.fromkeys(rows["metric"])
        metric = main_metrics(rows)[0] if metric is None else tables.measured_metric(metric, rows)
        swept = [name for name in rows if name not in SUMMARY_COLUMNS]
        if checks.choice("x", x, ["step", *swept, *metrics]) in metrics:
            return self._finish(self._frontier([x, metric]))
        return self._finish(self._curves([metric], x))

    def _finish(self, figure: Figure) -> Figure:
        """Add the title and legend, and apply the options. Only titles from the options are parsed as maths."""
        options = self._choices
        if "figsize" in options:  # first too, since the legend's columns follow the width
            figure.set_size_inches(options["figsize"])
        note = f"Simulated. Means of {self._rows['replicates'].iloc[0]:,} replicates"
        note += f", ± {self._errors:g} standard errors." if self._errors else "."
        plotting.finish(
            figure, "" if "title" in options else self._title, note, self._ax, options.get("legend", True)
        )
        if "figsize" in options:
            figure.set_size_inches(options["figsize"])
        if title := options.get("title"):
            (figure.suptitle if self._ax is None else self._ax.set_title)(title)
        for panel in figure.axes if self._ax is None else [self._ax]:
            panel.set(**{name: value for name, value in options.items() if name in _AXES_OPTIONS})
            panel.xaxis.label.set_parse_math("xlabel" in options)
            panel.yaxis.label.set_parse_math("ylabel" in options)
        return figure

    def _last(self, metrics: list[str]) -> pd.DataFrame:
        return tables.at_last_step(self._rows[self._rows["metric"].isin(metrics)], self._labels)

    def _has_many_points(self, metrics: list[str]) -> bool:
        last = self._last(metrics)
        settings, lines = tables.split_labels(self._labels)
        points = self._line_names(last, settings, lines, "step").groupby(tables.row_names(last, settings))
        return bool(points.nunique().max() > 2)

    def _styles(self, drawn: pd.Series, lines: list[str]) -> dict[str, Config]:
        """Return each line's style, which stays the same whichever other lines are drawn."""
        if len(self._rows) == len(self._everything):
            return plotting.styles(drawn)
        apart = [name for name in self._labels if name not in lines]
        return plotting.styles([*self._line_names(self._everything, apart, lines, "step"), *drawn])

    def _scale(self, panel: Axes, which: str, values: ArrayLike, spread: float) -> None:
        """Choose an axis's scale, unless the user has. Limits that reach 0 rule out a logarithmic one."""
        ends = self._choices.get("xlim", ()) if which == "x" else self._choices.get("ylim", ())
        if f"{which}scale" not in self._choices:
            reaches_zero = any(end is not None and end <= 0 for end in ends)
            plotting.scale(panel, which, values, np.inf if reaches_zero else spread)

    def _curves(self, metrics: list[str], x: str) -> Figure:
        """Draw `metrics` against `x`: the step, the task, or a label, for which the last checkpoint is used."""
        rows = self._rows[self._rows["metric"].isin(metrics)]
        others = self._labels
        if x == "task":
            rows = rows.assign(task=rows.groupby(["agent", *others]).cumcount() + 1)
        elif x != "step":
            rows = self._last(metrics)
            others = [name for name in others if rows.groupby(x)[name].nunique().max() > 1]
        settings, lines = tables.split_labels(others)
        rows = rows.assign(line=self._line_names(rows, settings, lines, x))
        rows = rows.drop_duplicates([*settings, "line", "metric", x])
        ticks = [] if rows[x].dtype.kind in "if" else list(tables.in_order(rows, [x])[x].unique())
        rows = rows.assign(place=rows[x].map(ticks.index) if ticks else rows[x])
        looks = self._styles(rows["line"], lines)
        figure, stacks = _layout(rows, settings, len(metrics), self._ax)
        for setting, stack in stacks:
            for metric, panel in zip(metrics, stack, strict=True):
                part = setting[setting["metric"] == metric].sort_values("place", kind="stable")
                for name, line in part.groupby("line", sort=False):
                    self._draw_line(panel, line, name, looks[name])
                heights = rows.loc[rows["metric"] == metric, "mean"].to_numpy()
                if (metric, x) == ("cumulative_regret", "step"):
                    heights = np.append(heights, self._draw_bound(panel, part, settings))
                if ticks:
                    texts = [plotting.wrapped(tables.readable(tick), 14) for tick in ticks]
                    panel.set_xticks(range(len(ticks)), texts, parse_math=False)
                else:
                    self._scale(panel, "x", part[x], np.inf if x == "task" else 15)
                self._scale(panel, "y", heights, 30)
                panel.set(xlabel=self._x_title(x), ylabel=tables.metric_title(metric))
        return figure

    def _draw_line(self, panel: Axes, line: pd.DataFrame, name: str, look: Config) -> None:
        """Draw the rows of one `line` in its band. A point with no measured neighbour has no band, so it gets a bar."""
        reach = self._errors * line["se"]
        plotting.band(panel, line["place"], line["mean"], reach, name, look)
        alone = line["mean"].notna() & line["mean"].shift(1).isna() & line["mean"].shift(-1).isna()
        if alone.any():
            points = line[alone]
            panel.errorbar(
                points["place"],
                points["mean"],
                reach[alone].fillna(0),
                fmt="none",
                color=look["color"],
                capsize=4,
            )

    def _x_title(self, x: str) -> str:
        """Name the column `x`, with its path if another agent's keyword takes other values in step with it."""
        if x == "step":
            return self._unit.capitalize()
        rows = self._everything
        partners = [name for name in rows if name.startswith("agents.") and name not in self._labels]
        is_ambiguous = x.startswith("agents.") and any(
            name.split(".")[1] != x.split(".")[1]
            and not rows[name].equals(rows[x])
            and rows.groupby(x)[name].nunique().max() == 1
            for name in partners
        )
        return tables.keyword_name(x).capitalize() + (f" ({x})" if is_ambiguous else "")

    def _draw_bound(self, panel: Axes, rows: pd.DataFrame, settings: list[str]) -> Floats:
        """Draw the setting's lower bound and return its heights, which are empty if it has no bound."""
        here = rows.iloc[0]
        for bound in self._bounds:
            if all(here[name] in (bound["labels"][name], str(bound["labels"][name])) for name in settings):
                steps = np.unique(rows["step"])
                heights: Floats = bound["constant"] * np.log(np.maximum(steps, 2))
                panel.plot(steps, heights, ":", color="0.35", label="C ln n, the asymptotic lower bound")
                return heights
        return np.zeros(0)

    def _frontier(self, metrics: list[str]) -> Figure:
        """Draw one metric's last value against another's, joining an agent's points along a sweep of its keywords.

        The two ends of each line are labelled with their swept values.
        """
        last = self._last(metrics)
        looks = plotting.styles(self._everything["agent"])
        settings, lines = tables.split_labels(self._labels)
        figure, stacks = _layout(last, settings, 1, self._ax)
        for setting, (panel,) in stacks:
            for place, (name, rows) in enumerate(setting.groupby("agent", sort=False)):
                named = rows.assign(line=self._line_names(rows, settings, lines, "step"))
                distinct = named.drop_duplicates(["line", "metric"])
                now, later = (distinct[distinct["metric"] == metric] for metric in metrics)
                if len(now) == len(later):
                    panel.errorbar(
                        now["mean"],
                        later["mean"],
                        xerr=self._errors * now["se"].fillna(0),
                        yerr=self._errors * later["se"].fillna(0),
                        label=plotting.legend_label(name),
                        **looks[name] | {"markersize": 5},
                    )
                    # Neighbouring lines take opposite sides, so that their labels seldom meet.
                    offset, across, up = (-4, "right", "top") if place % 2 else (4, "left", "bottom")
                    for end in (0, -1) if len(now) > 1 else ():
                        panel.annotate(
                            plotting.wrapped(now["line"].iloc[end].removeprefix(f"{name}, "), 24),
                            (now["mean"].iloc[end], later["mean"].iloc[end]),
                            xytext=(offset, offset), textcoords="offset points", ha=across, va=up,
                            color=looks[name]["color"], fontsize=7, parse_math=False,
                        )  # fmt: skip
            for axis, metric in zip("xy", metrics, strict=True):
                points = last[last["metric"] == metric]
                # A logarithmic axis stretches a bar that reaches 0, so it then needs a wider range to be worth it.
                reaches_zero = ((points["mean"] > 0) & (points["mean"] <= self._errors * points["se"])).any()
                self._scale(panel, axis, points["mean"], 100 if reaches_zero else 5)
            panel.set(xlabel=tables.metric_title(metrics[0]), ylabel=tables.metric_title(metrics[1]))
        return figure


def _layout(
    rows: pd.DataFrame, panels: list[str], height: int, ax: Axes | None
) -> tuple[Figure, list[tuple[pd.DataFrame, Objects]]]:
    """Return a figure, and each setting's rows and `height` axes. The columns in `panels` identify a setting."""
    groups = list(rows.groupby(tables.row_names(rows, panels), sort=False))
    if ax is not None:
        if len(groups) > 1:
            example = {name: rows[name].tolist()[0] for name in panels}
            raise InputError(
                f"ax can show only one setting of the experiment, and this result has {len(groups)}; "
                f"choose one, as with where={example}"
            )
        figure, axes = plotting.grid(1, 1, ax)
        return figure, [(rows, axes[0])]
    shown = groups[:MAX_PANELS]
    columns = min(len(shown), _PANELS_IN_A_ROW)
    if len(shown) % 4 == 0:
        columns = 2 if len(shown) == 4 and height == 1 else 4
    if len(shown) == 1:
        figure, axes = plotting.grid(1, height)
        stacks = [axes[0]]
    else:
        figure, axes = plotting.grid(height * -(-len(shown) // columns), columns)
        stacks = list(axes.reshape(-1, height, columns).swapaxes(1, 2).reshape(-1, height))
    for (name, _), stack in zip(shown, stacks, strict=False):
        stack[0].set_title(plotting.wrapped(name, 42), fontsize=10)
    for stack in stacks[len(shown) :]:
        for panel in stack:
            panel.remove()
    if len(groups) > len(shown):
        figure.supylabel(f"The first {len(shown)} of {len(groups)} settings", fontsize=9)
    return figure, [(group, stack) for (_, group), stack in zip(shown, stacks, strict=False)]
