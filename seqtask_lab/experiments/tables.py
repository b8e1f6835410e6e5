"""A result's tables: the summary, the replicates, paired differences, and readable names for their rows.

A *label* is a summary column that identifies a setting: `case`, or a swept path such as `env.horizon`. A swept dict or
list is stored there as JSON.
"""

import contextlib
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config
from seqtask_envs.support.warnings import warn
from seqtask_lab.simulation.run import RETURNS
from seqtask_lab.support.wording import with_error

SUMMARY_COLUMNS = ["agent", "metric", "step", "mean", "se", "replicates"]

_SIMPLE_REGRETS = ("robust_simple_regret", "worst_case_simple_regret", "simple_regret")

_NUMBER = re.compile(r"((?:(?<![\w.])-)?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
_PYTHON_OBJECT = re.compile(r"<(?:class '|function )(?:\S*\.)?(\w+|<lambda>)(?:'| at \w+)>")


class SeriesValues(NamedTuple):
    """Every replicate's measurements of one agent in one setting."""

    agent: str
    labels: Config
    columns: Sequence[tuple[str, int]]  # each one's metric and step
    values: Floats  # [replicate][column]


def summarise(series: Sequence[SeriesValues]) -> pd.DataFrame:
    """Return the summary: the mean and standard error over replicates, for each of `series`, metric and step."""
    rows = []
    for agent, labels, columns, values in series:
        count = len(values)
        errors = values.std(axis=0, ddof=1) / np.sqrt(count) if count > 1 else np.full(len(columns), np.nan)
        for column, mean, error in zip(columns, values.mean(axis=0).tolist(), errors.tolist(), strict=True):
            rows.append((agent, *column, mean, error, count, *labels.values()))
    frame = pd.DataFrame(rows, columns=[*SUMMARY_COLUMNS, *series[0].labels])
    mixed = [name for name in series[0].labels if frame[name].dtype == object]
    return frame.astype(dict.fromkeys(mixed, str)) if mixed else frame


def replicate_table(summary: pd.DataFrame, series: Sequence[SeriesValues]) -> pd.DataFrame:
    """Return a table with a row for each replicate of each row of `summary`, from the `series` that it summarises."""
    count = len(series[0].values)
    keys = summary.drop(columns=["mean", "se", "replicates"])
    keys = keys.astype(dict.fromkeys(keys.select_dtypes(exclude=["number", "bool"]), "category"))
    frame = keys.take(np.repeat(np.arange(len(keys)), count)).reset_index(drop=True)
    frame.insert(3, "replicate", np.tile(np.arange(count), len(keys)))
    frame.insert(4, "value", np.concatenate([each.values.T.ravel() for each in series]))
    return frame


def main_metrics(summary: pd.DataFrame) -> list[str]:
    """Return the metrics of `summary` to show first: one for the online phase, and any for the later task."""
    # Where cases differ in their metrics, the one that most of them have leaves no panel empty.
    counts = summary.drop(columns=["step", "mean", "se"]).drop_duplicates()["metric"].value_counts()
    later = sorted(
        (metric for metric in _SIMPLE_REGRETS if metric in counts), key=lambda metric: -counts[metric]
    )
    if "cumulative_regret" in counts:
        return ["cumulative_regret", *later[:1]]
    if (
        "later_return" in counts
    ):  # what exploring costs shows in the reward, and not in the greedy policy's return
        return ["cumulative_reward", "later_return"]
    return ["evaluation_return" if "evaluation_return" in counts else "cumulative_reward"]


def measured_metric(name: object, summary: pd.DataFrame) -> str:
    """Return `name`, or raise `InputError` unless `summary` has that metric."""
    known = dict.fromkeys(summary["metric"])
    if name in RETURNS and name not in known:
        raise InputError(
            f"metric: {name} was not measured; name it in the experiment's metrics, and run that again"
        )
    return checks.choice("metric", name, known)


def label_columns(summary: pd.DataFrame) -> list[str]:
    """Return the label columns of `summary`. Of columns that always change together, only the first is kept."""
    labels = [name for name in summary if name not in SUMMARY_COLUMNS]
    codes = {tuple(pd.factorize(summary[name])[0]): name for name in reversed(labels)}
    return [name for name in labels if name in codes.values()]


def split_labels(labels: list[str]) -> tuple[list[str], list[str]]:
    """Split `labels` into those that change the env, which make panels, and those of an agent, which make lines."""
    lines = [name for name in labels if name.startswith("agents.")]
    return [name for name in labels if name not in lines], lines


def keyword_name(path: str) -> str:
    """Return the keyword that a swept `path` sets, in words: `agents.0.base.scale` gives "base scale"."""
    leading = 1 if path.startswith(("env.", "prior.")) else 2
    return path.split(".", leading)[-1].replace(".", " ").replace("_", " ")


def metric_title(metric: str) -> str:
    """Return the name of a `metric` as a title: `cumulative_regret` gives "Cumulative regret"."""
    words = metric.replace("worst_case", "worst-case").replace("_", " ")
    return words[:1].upper() + words[1:]


def readable(value: object) -> str:
    """Return a swept `value` in words: `{"kind": "geometric", "mean": 50}` gives "geometric (mean 50)"."""
    if isinstance(value, str) and (value.startswith(("{", "[", '"')) or value == "null"):
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, str) and (named := _PYTHON_OBJECT.fullmatch(value)):
        return named[1]
    if isinstance(value, dict):
        parts = ", ".join(
            f"{key.replace('_', ' ')} {readable(part)}" for key, part in value.items() if key != "kind"
        )
        if "kind" not in value:
            return f"({parts})"
        return f"{readable(value['kind'])} ({parts})" if parts else readable(value["kind"])
    if isinstance(value, list):
        return f"({', '.join(map(readable, value))})"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _natural_sort_key(value: object) -> list[str | float]:
    """Split a value's text into alternating words and numbers, so that "mean 5" sorts before "mean 20"."""
    parts = _NUMBER.split(readable(value))
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def in_order(rows: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """Sort `rows` by their `labels`. Values that hold numbers ascend, and all others keep the experiment's order."""
    ranks = {}
    for name in labels:
        values = list(rows[name].unique())
        if name not in ("case", "agent") and any(len(_natural_sort_key(value)) > 1 for value in values):
            values.sort(key=_natural_sort_key)
        ranks[name] = rows[name].map({value: rank for rank, value in enumerate(values)})
    return rows.loc[pd.DataFrame(ranks).sort_values(labels, kind="stable").index] if labels else rows


def row_names(rows: pd.DataFrame, columns: list[str], in_full: bool = False) -> pd.Series:
    """Name each of `rows` by its values in `columns`, as in "ucb, scale = 2".

    A swept path is shortened to its keyword, unless that is ambiguous, or it is an agent's and `in_full` is true.
    """
    words = [keyword_name(column) for column in columns]
    titles = [
        column if (in_full and column.startswith("agents.")) or words.count(word) > 1 else word
        for column, word in zip(columns, words, strict=True)
    ]

    def name(values: tuple[object, ...]) -> str:
        return ", ".join(
            str(value) if column in ("agent", "case") else f"{title} = {readable(value)}"
            for column, title, value in zip(columns, titles, values, strict=True)
        )

    return pd.Series([name(tuple(row)) for row in rows[columns].to_numpy(object)], rows.index, dtype=object)


class LineNamer:
    """Names the lines of a figure or table: the agent, with the swept keywords that are its own or change its numbers.

    Args:
        summary: The whole summary, since a sweep may refer to an agent by its position.
        in_full: Whether to give whole paths, as is needed where the numbers depend on two agents.
    """

    def __init__(self, summary: pd.DataFrame, in_full: bool = False) -> None:
        self._in_full = in_full
        cases = [rows for _, rows in summary.groupby("case")] if "case" in summary else [summary]
        self._owners = {
            (agent, path)
            for rows in cases
            for place, agent in enumerate(rows["agent"].unique())
            for path in summary
            if path.startswith(("agents.*.", f"agents.{place}.", f"agents.{agent}."))
        }
        # Paths that are swept together have equal codes, and `label_columns` keeps only the first of them.
        self._codes = {
            path: tuple(pd.factorize(summary[path])[0]) for path in summary if path.startswith("agents.")
        }

    def _own_path(self, agent: object, label: str) -> str:
        """Return a path of the `agent`'s own that is swept together with `label`, or else `label`."""
        together = (path for path, codes in self._codes.items() if codes == self._codes[label])
        return (
            label
            if self._in_full
            else next((path for path in together if (agent, path) in self._owners), label)
        )

    def __call__(self, rows: pd.DataFrame, settings: list[str], lines: list[str], x: str) -> pd.Series:
        """Name each of `rows`. `settings` and `lines` come from `split_labels`, and `x` is the x axis's column."""
        found = pd.Series("", rows.index, dtype=object)
        for agent, own in rows.groupby("agent", sort=False):
            shown = [self._own_path(agent, label) for label in lines]
            for label in [label for label in shown if (agent, label) not in self._owners]:
                others = [name for name in shown if name != label]
                alike = own.groupby([*settings, *others, "metric", x], dropna=False)
                if (alike[["mean", "se"]].nunique() <= 1).all(axis=None):
                    shown = others
            found[own.index] = row_names(own, ["agent", *shown], self._in_full)
        return found


def at_last_step(rows: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """Return the `rows` at the last checkpoint of each agent in each setting, which `labels` identify."""
    return rows[rows["step"] == rows.groupby(["agent", *labels], dropna=False)["step"].transform("max")]


def table_cells(
    summary: pd.DataFrame, metrics: Sequence[str], step: int | None, line_names: LineNamer
) -> list[list[str]]:
    """Return the text of a table: a header, and then a row for each agent with a column for each setting and metric.

    Args:
        summary: The summary, or paired differences in the same form.
        metrics: The metrics to show.
        step: The checkpoint to show; None for each setting's last.
        line_names: Names the rows.
    """
    swept = label_columns(summary)
    settings, lines = split_labels(swept)
    rows = summary[summary["metric"].isin(metrics)]
    rows = rows.assign(line=line_names(rows, settings, lines, "step"))
    rows = at_last_step(rows, swept) if step is None else at_step(rows, step)
    rows = rows.assign(setting=row_names(rows, settings))
    texts = {(row.line, row.setting, row.metric): with_error(row.mean, row.se) for row in rows.itertuples()}
    present = {key[1:] for key in texts}
    ordered = in_order(rows, settings)["setting"].unique()
    columns = [(setting, metric) for setting in ordered for metric in metrics if (setting, metric) in present]
    header = ["Agent"]
    for setting, metric in columns:
        title = metric_title(metric) if len(metrics) > 1 or not setting else ""
        header.append(": ".join(filter(None, (setting, title))))
    agents = in_order(rows, ["agent", *lines])["line"].unique()
    return [header, *([agent, *(texts.get((agent, *column), "") for column in columns)] for agent in agents)]


def at_step(rows: pd.DataFrame, step: int) -> pd.DataFrame:
    """Return the `rows` at the checkpoint `step`, or raise `InputError` listing the checkpoints."""
    chosen = rows[rows["step"] == checks.integer("step", step)]
    if chosen.empty:
        steps = checks.some([f"{each:,}" for each in sorted(set(rows["step"]))], 20)
        raise InputError(f"step: nothing was measured at {step:,}; the checkpoints are {steps}")
    return chosen


def paired_differences(summary: pd.DataFrame, replicates: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """Return a table like `summary` of each other agent's `replicates` minus those of the agent named `baseline`."""
    checks.choice("baseline", baseline, dict.fromkeys(summary["agent"]))
    if summary["agent"].nunique() == 1:
        raise InputError(
            f"baseline: {baseline} is the only agent; to compare swept values, list each as an agent"
        )
    keys = ["metric", "step", *(name for name in summary if name not in SUMMARY_COLUMNS)]
    values = _values(summary, replicates, keys)
    places = summary[["agent", *keys]].assign(place=np.arange(len(summary)))
    is_baseline = places["agent"] == baseline
    pairs = places[~is_baseline].merge(
        places[is_baseline], how="left", on=keys, suffixes=("", "_of_baseline")
    )
    matched = pairs["place_of_baseline"].notna()
    if "case" in keys and (cases := set(summary["case"]) - set(summary.loc[is_baseline, "case"])):
        warn(
            f"the baseline agent {baseline} is not in every case of the experiment, so these cases are left out: "
            f"{checks.some(sorted(cases))}"
        )
    own = pairs.loc[matched, "place"].to_numpy()
    differences = values[own] - values[pairs.loc[matched, "place_of_baseline"].to_numpy(int)]
    count = values.shape[1]
    errors = differences.std(axis=1, ddof=1) / np.sqrt(count) if count > 1 else np.nan
    return summary.iloc[own].assign(mean=differences.mean(axis=1), se=errors).reset_index(drop=True)


def _values(summary: pd.DataFrame, replicates: pd.DataFrame, keys: list[str]) -> Floats:
    """Return the values as `[summary row][replicate]`. The user may have sorted or filtered either table."""
    columns = ["agent", *keys]
    places = summary[columns].astype(str).assign(place=np.arange(len(summary)))
    found = replicates[columns].astype(str).merge(places, how="left", on=columns)["place"]
    kept = found.notna().to_numpy()
    numbers, codes = np.unique(replicates["replicate"], return_inverse=True)
    values = np.full((len(summary), numbers.size), np.nan)
    values[found[kept].to_numpy(int), codes[kept]] = replicates["value"].to_numpy()[kept]
    return values
