"""The figures of a result, drawn from its summary."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from seqtask_envs import checks
from seqtask_lab import plotting
from seqtask_lab.experiments.result import SUMMARY_COLUMNS

MOST_PANELS, _PANELS_IN_A_ROW = 12, 3
_LATER = ("robust_simple_regret", "worst_case_simple_regret", "simple_regret")


def figures(
    summary: pd.DataFrame, title: str, bounds: list[dict[str, Any]], names: Sequence[str]
) -> dict[str, Figure]:
    labels = _independent(summary, [name for name in summary if name not in SUMMARY_COLUMNS])
    present = set(summary["metric"])
    metrics = ["cumulative_regret" if "cumulative_regret" in present else "cumulative_reward"]
    metrics += [metric for metric in _LATER if metric in present][:1]
    rows = summary[summary["metric"].isin(metrics)]
    last = rows[rows["step"] == rows.groupby(["agent", *labels])["step"].transform("max")]
    note = f"Simulated. Means of {summary['replicates'].iloc[0]:,} replicates, ± 2 standard errors."
    painters = {"regret": partial(_curves, rows, metrics, labels, "step", bounds)}
    if numeric := [
        name for name in labels if summary[name].dtype.kind in "if" and summary[name].nunique() > 1
    ]:
        others = [name for name in labels if name != numeric[-1]]
        painters["sweep"] = partial(_curves, last, metrics, others, numeric[-1], [])
    if len(metrics) > 1 and _many_points(last, labels):
        painters["frontier"] = partial(_frontier, last, metrics, labels)
    if "task_regret" in present:
        tasks = summary[summary["metric"] == "task_regret"]
        tasks = tasks.assign(task=tasks.groupby(["agent", *labels]).cumcount() + 1)
        painters["tasks"] = partial(_curves, tasks, ["task_regret"], labels, "task", [])
    chosen = [checks.choice("figure", name, painters) for name in names or painters]
    return {name: plotting.finish(painters[name](), title, note) for name in chosen}


def _independent(summary: pd.DataFrame, labels: list[str]) -> list[str]:
    """Of the columns that move together, the first."""
    codes = {tuple(pd.factorize(summary[name])[0]): name for name in reversed(labels)}
    return [name for name in labels if name in codes.values()]


def _split(labels: list[str]) -> tuple[list[str], list[str]]:
    """The labels that change the env make panels, and those that change an agent make lines."""
    lines = [name for name in labels if name.startswith("agents.")]
    return [name for name in labels if name not in lines], lines


def _names(rows: pd.DataFrame, columns: list[str]) -> pd.Series:
    def name(values: tuple[Any, ...]) -> str:
        return ", ".join(
            str(value) if column in ("agent", "case") else f"{_keyword(column)} = {_value(value)}"
            for column, value in zip(columns, values, strict=True)
        )

    return pd.Series([name(tuple(row)) for row in rows[columns].to_numpy(object)], rows.index, dtype=object)


def _keyword(path: str) -> str:
    return path.split(".", 1 if path.startswith("env.") else 2)[-1].replace(".", " ").replace("_", " ")


def _value(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _many_points(last: pd.DataFrame, labels: list[str]) -> bool:
    panels, lines = _split(labels)
    return bool(_names(last, ["agent", *lines]).groupby(_names(last, panels)).nunique().max() > 2)


def _layout(
    rows: pd.DataFrame, panels: list[str], height: int
) -> tuple[Figure, list[tuple[pd.DataFrame, Any]]]:
    """A stack of `height` axes for each setting."""
    groups = list(rows.groupby(_names(rows, panels), sort=False))
    shown = groups[:MOST_PANELS]
    columns = (
        2 if len(shown) == 4 and height == 1 else min(len(shown), _PANELS_IN_A_ROW + (len(shown) % 4 == 0))
    )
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


def _title(metric: str) -> str:
    return metric.replace("worst_case", "worst-case").replace("_", " ").capitalize()


def _curves(
    rows: pd.DataFrame, metrics: list[str], labels: list[str], x: str, bounds: list[dict[str, Any]]
) -> Figure:
    panels, lines = _split(labels)
    rows = rows.assign(line=_names(rows, ["agent", *lines]))
    looks = plotting.styles(rows["line"])
    figure, settings = _layout(rows, panels, len(metrics))
    for setting, stack in settings:
        for metric, panel in zip(metrics, stack, strict=True):
            part = setting[setting["metric"] == metric].sort_values(x, kind="stable")
            for name, line in part.groupby("line", sort=False):
                plotting.band(panel, line[x], line["mean"], line["se"], name, looks[name])
            heights, here = rows.loc[rows["metric"] == metric, "mean"].to_numpy(), setting.iloc[0]
            known = [
                b["constant"]
                for b in bounds
                if all(here[p] in (b["labels"][p], str(b["labels"][p])) for p in panels)
            ]
            if known and metric == "cumulative_regret":
                steps = np.unique(part["step"])
                bound = known[0] * np.log(np.maximum(steps, 2))
                panel.plot(steps, bound, ":", color="0.35", label="C ln n, the asymptotic lower bound")
                heights = np.append(heights, bound)
            plotting.scale(panel, "x", part[x], spread=np.inf if x == "task" else 15)
            plotting.scale(panel, "y", heights)
            panel.set(xlabel="Round" if x == "step" else _keyword(x).capitalize(), ylabel=_title(metric))
    return figure


def _frontier(last: pd.DataFrame, metrics: list[str], labels: list[str]) -> Figure:
    """Each agent's final cumulative regret against its simple regret, joined along any sweep of its keywords."""
    looks = plotting.styles(last["agent"])
    figure, settings = _layout(last, _split(labels)[0], 1)
    for setting, (panel,) in settings:
        for name, rows in setting.groupby("agent", sort=False):
            now, later = (rows[rows["metric"] == metric] for metric in metrics)
            if len(now) == len(later):
                errors = {"xerr": 2 * now["se"].fillna(0), "yerr": 2 * later["se"].fillna(0)}
                panel.errorbar(
                    now["mean"], later["mean"], **errors, label=" " + name, **looks[name] | {"markersize": 5}
                )
        for axis, metric in zip("xy", metrics, strict=True):
            plotting.scale(panel, axis, last.loc[last["metric"] == metric, "mean"], spread=5)
        panel.set(xlabel=_title(metrics[0]), ylabel=_title(metrics[1]))
    return figure
