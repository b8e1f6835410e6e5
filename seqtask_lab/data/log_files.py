"""seqtask's own logs as tables: saving and loading a `Log`, and preparing a saved log or a journal for analysis.

A saved log is one plain table in Parquet or CSV, with the format version in a column. `docs/reference/formats.md` lists
the columns.
"""

import base64
import contextlib
import dataclasses
import math
import re
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from pyarrow import parquet

from seqtask_envs.model.log import UNLOGGED, Log, cannot_sum_to_one
from seqtask_envs.model.log_checks import require_bandit_log
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, Numbers
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.columns import read_numbers
from seqtask_lab.data.sources import read_table
from seqtask_lab.data.table import FileOptions, OwnLog, RawTable, key, label
from seqtask_lab.support import files

if TYPE_CHECKING:
    from agents.live.contents import Contents

FORMAT_VERSION = 2  # version 2 adds transitions, origins, bags, and actions that are not indices
VERSION_COLUMN = "format_version"
ARRIVAL_COLUMN = "is_arrival"
_INDICES = {"episode": "episodes", "task": "tasks", "context": "contexts"}
_OBSERVATIONS = {"observation": "observations", "next_observation": "next_observations"}
_LEAST_DATABASE = 512  # bytes
_ALL, _NONE = slice(None), slice(0)
_NUMBERS_AT_ONCE = 2_000_000
_ROWS_SEEN = 50_000  # how many rows of a saved log are examined to tell whether its actions affect the state
# SQLite gives these errors only for a file that is a database.
_DATABASE_ERRORS = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_CORRUPT", "SQLITE_READONLY")
_ENDS = ("terminated", "truncated")
_RANGE = ("reward_low", "reward_high")

MOST_COLUMNS = 256  # a larger observation or action, such as an image, is stored in one cell

_ELEMENT_TYPE = re.compile(r"(bool|u?int(?:8|16|32|64)|float(?:16|32|64))\[((?:\d+(?:x\d+)*)?)\]")

_SAVED_LOG_COLUMNS = (VERSION_COLUMN, "step", "task", "context", "action", "propensity")


def to_frame(log: Log, rows: slice = _ALL, arrivals: slice = _ALL) -> pd.DataFrame:
    """Convert `log` to a DataFrame in the saved format, with a row for each step.

    Under delay the steps are followed by a row for each arrival, which holds the outcomes. The slices `rows` and
    `arrivals` select a part of the steps and of the arrivals.
    """
    numbers = np.arange(*rows.indices(len(log)))
    actions = log.actions[rows]
    steps: dict[str, ArrayLike] = {"step": numbers}
    steps |= {} if log.ids is None else {"id": log.ids[rows]}
    steps |= {title: getattr(log, name)[rows] for title, name in _INDICES.items()}
    steps |= {"action": actions} if log.has_indexed_actions else _elements_to_columns("action", actions)
    propensities = (
        log.probabilities[numbers, actions] if log.has_indexed_actions else np.full(numbers.size, np.nan)
    )
    steps |= {"reward": log.rewards[rows], "propensity": propensities}
    steps |= {f"probability_{action}": column for action, column in enumerate(log.probabilities[rows].T)}
    earned = log.outcomes[rows if log.arrival_steps is None else arrivals]
    outcomes = {f"outcome_{place}": column for place, column in enumerate(earned.T)}
    transitions: dict[str, ArrayLike] = {}
    for name in _ENDS:
        if getattr(log, name) is not None:
            transitions[name] = getattr(log, name)[rows].astype(np.int8)
    for title, name in _OBSERVATIONS.items():
        if getattr(log, name) is not None:
            transitions |= _elements_to_columns(title, getattr(log, name)[rows])
    if log.arrival_steps is None:
        frame = pd.DataFrame(steps | outcomes | transitions)
    else:
        played = pd.DataFrame(steps | transitions)
        whole = dict.fromkeys(played.select_dtypes("integer").columns.drop("step"), "Int64")
        arrived = pd.DataFrame({"step": log.arrival_steps[arrivals]} | outcomes)
        if log.origins is not None:
            arrived["origin"] = pd.array(log.origins[arrivals], "Int64")
        frame = pd.concat([played.astype(whole), arrived], ignore_index=True).copy()
        frame.insert(1, ARRIVAL_COLUMN, (np.arange(len(frame)) >= len(played)).astype(np.int8))
    is_plain = log.has_indexed_actions and not transitions and log.origins is None and not log.bagged
    version = 1 if is_plain else FORMAT_VERSION
    if log.bagged:
        frame = frame.assign(bagged=np.int8(1))
    ends = dict(zip(_RANGE, log.reward_range or (), strict=False))
    return frame.assign(**ends, **{VERSION_COLUMN: np.int8(version)})


def write_frame(path: files.PathLike, frame: pd.DataFrame, more: Iterable[pd.DataFrame] = ()) -> None:
    """Write `frame`, and then the rows of the frames in `more`, as CSV or Parquet according to the suffix of `path`."""
    kind = checks.choice(f"{path}: the file name's ending", Path(path).suffix.lower(), (".csv", ".parquet"))
    if kind == ".csv":
        files.write_csv(path, frame, more)
        return
    first = pa.Table.from_pandas(frame, preserve_index=False)
    with files.atomically(path) as partial, parquet.ParquetWriter(partial, first.schema) as writer:
        writer.write_table(first)
        for part in more:
            writer.write_table(pa.Table.from_pandas(part, preserve_index=False).cast(first.schema))


def save_log(log: Log, path: files.PathLike) -> None:
    """Save a log as a Parquet or CSV file, which `load_log`, `learn` and `evaluate` can read.

    The file appears complete or not at all. It is written a few megabytes at a time, so a large log needs little extra
    memory.

    Args:
        log: The log to save.
        path: The file, whose name must end in `.parquet` or `.csv`. An existing file is replaced.
    """
    if not isinstance(log, Log):
        raise InputError(f"log must be a Log, not {checks.brief(log)}")
    log = log.checked()
    columns = (log.actions, log.probabilities, log.outcomes, log.observations, log.next_observations)
    numbers = sum(math.prod(column.shape[1:]) for column in columns if column is not None)
    size = max(_NUMBERS_AT_ONCE // numbers, 1)
    parts = [(slice(first, first + size), _NONE) for first in range(0, max(len(log), 1), size)]
    if log.arrival_steps is not None:
        parts += [(_NONE, slice(first, first + size)) for first in range(0, len(log.outcomes), size)]
    frames = (to_frame(log, *part) for part in parts)
    write_frame(path, next(frames), frames)


def load_log(path: files.PathLike) -> Log:
    """Load a `Log` from a file that `save_log` wrote, or from a `LiveAgent`'s journal.

    Args:
        path: The file.

    Raises:
        InputError: If the file is damaged, is some other table, or has a later format version.
    """
    if is_database(Path(path)):
        return read_journal(Path(path)).log
    table = read_table(path, [VERSION_COLUMN, *_INDICES, "action"], FileOptions())
    return _log_from_table(table)


def _log_from_table(table: RawTable) -> Log:
    """Rebuild the `Log` that `to_frame` turned into `table`."""
    path = table.name
    if not table.matches(VERSION_COLUMN):
        raise InputError(
            f"{path} has no {VERSION_COLUMN} column, so save_log did not write it; to analyse another table, "
            "give it to learn or evaluate"
        )
    versions = read_numbers(table, VERSION_COLUMN)
    odd = ~np.isin(versions, range(1, FORMAT_VERSION + 1))
    if odd.any():
        version = versions[odd][0]
        if np.isnan(version):
            raise InputError(f"{table.where(int(odd.argmax()))}: the row is cut short")
        raise InputError(
            f"{path} has {VERSION_COLUMN} {version:g}; this seqtask reads up to {FORMAT_VERSION}"
        )
    steps = arrivals = table
    if delayed := bool(table.matches(ARRIVAL_COLUMN)):
        arrived = read_numbers(table, ARRIVAL_COLUMN) == 1
        steps = table.take(~arrived)
        arrivals = table.take(arrived)
    if (off := read_numbers(steps, "step") != np.arange(len(steps))).any():
        raise InputError(
            f"{steps.where(int(off.argmax()))}: expected step {off.argmax()}; rows are missing or out of order"
        )
    indexed = bool(table.matches("action")) or not table.matches("action_type")
    actions = read_numbers(steps, "action") if indexed else _elements_from_columns(steps, "action")
    probabilities = _numbered_columns(steps, "probability") if indexed else np.zeros((len(steps), 0))
    # A stored row need not sum to 1. It opens as it is, and raises an error where the log is used.
    unsound = ((probabilities >= 0) & (probabilities <= 1)).all(axis=1) & cannot_sum_to_one(probabilities)
    log = checks.call(
        path,
        Log,
        **{name: read_numbers(steps, title) for title, name in _INDICES.items()},
        rewards=read_numbers(steps, "reward"),
        **{name: _elements_from_columns(steps, title) for title, name in _OBSERVATIONS.items()},
        **{name: read_numbers(steps, name) for name in _ENDS if table.matches(name)},
        actions=np.zeros(0) if actions is None else actions,
        probabilities=np.where(unsound[:, None], np.nan, probabilities),
        outcomes=_numbered_columns(arrivals, "outcome"),
        arrival_steps=read_numbers(arrivals, "step") if delayed else None,
        origins=read_numbers(arrivals, "origin") if table.matches("origin") else None,
        ids=read_numbers(steps, "id") if table.matches("id") else None,
        reward_range=_stored_reward_range(table),
        bagged=bool(table.matches("bagged")) and bool((read_numbers(table, "bagged") == 1).any()),
    )
    log.probabilities[unsound] = probabilities[unsound]
    return log


def _stored_reward_range(table: RawTable) -> tuple[float, float] | None:
    """Return the least and greatest reward that a saved log's first task allows, or None if it does not say."""
    if len(table) == 0 or not all(map(table.matches, _RANGE)):
        return None
    low, high = (float(read_numbers(table.take(np.arange(len(table)) == 0), name)[0]) for name in _RANGE)
    return (low, high) if low <= high else None


def refuse_multi_step(table: RawTable) -> None:
    """Raise `InputError` if `table` is a saved log whose actions affect the next state.

    A saved log that has been edited and no longer loads is not checked, and is analysed like any other table.
    """
    if not (table.matches(VERSION_COLUMN) and table.matches("terminated")):
        return
    try:
        log = _log_from_table(
            table if table.matches(ARRIVAL_COLUMN) else table.take(np.arange(len(table)) < _ROWS_SEEN)
        )
    except InputError:
        return
    require_bandit_log(log, "this analysis")


def _numbered_columns(table: RawTable, stem: str) -> Floats:
    count = sum(bool(re.fullmatch(rf"{stem}_\d+", key(title))) for title in table.header)
    return np.column_stack([read_numbers(table, f"{stem}_{place}") for place in range(max(count, 1))])


def is_database(path: Path) -> bool:
    """Return whether `path` is an SQLite file.

    SQLite opens it, since opening and closing it here would release the locks of a `LiveAgent` in this process.
    """
    if not path.is_file() or path.stat().st_size < _LEAST_DATABASE:  # a pipe can be read only once
        return False
    try:
        with contextlib.closing(
            sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
        ) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return str(getattr(error, "sqlite_errorname", "")).startswith(_DATABASE_ERRORS)
    return True


def read_journal(path: Path) -> "Contents":
    """Return the contents of the `LiveAgent` journal at `path`."""
    # Imported here, since LogBandit-v0 must work where a user's own agents.py hides ours.
    from agents.live import journal

    return journal.read_journal(path)


def _elements_to_columns(stem: str, elements: Numbers) -> dict[str, ArrayLike]:
    """Flatten observations or actions into the columns `stem_0`, `stem_1` and so on, or `stem_bytes` if they are large.

    The column `stem_type` records their type and shape, such as `float32[84x84]`.
    """
    shape = elements.shape[1:]
    flat = elements.reshape(len(elements), math.prod(shape))
    columns: dict[str, ArrayLike] = {}
    if flat.shape[1] > MOST_COLUMNS:
        ordered = flat.astype(flat.dtype.newbyteorder("<"))
        columns[f"{stem}_bytes"] = [base64.b64encode(row.tobytes()).decode() for row in ordered]
    else:
        wide = flat.astype(np.float64 if flat.dtype.kind == "f" else np.int64)
        columns = {f"{stem}_{place}": column for place, column in enumerate(wide.T)}
    return columns | {f"{stem}_type": [f"{elements.dtype.name}[{'x'.join(map(str, shape))}]"] * len(elements)}


def _elements_from_columns(table: RawTable, stem: str) -> Numbers | None:
    """Rebuild the array that `_elements_to_columns` stored under `stem`, or return None if there is none."""
    if not table.matches(f"{stem}_type") or len(table) == 0:
        return None
    stated = table.column(f"{stem}_type").iloc[0]
    match = _ELEMENT_TYPE.fullmatch(str(stated))
    if match is None:
        raise InputError(
            f"{table.where(0)}: {stem}_type is {checks.brief(stated)}, and not one such as float32[4]"
        )
    kind = np.dtype(match[1])
    shape = [int(size) for size in match[2].split("x") if size]
    if math.prod(shape) <= MOST_COLUMNS:
        flat = np.array([read_numbers(table, f"{stem}_{place}") for place in range(math.prod(shape))]).T
        if kind.kind != "f" and np.isnan(flat).any():
            raise InputError(f"{table.where(int(np.isnan(flat).any(axis=1).argmax()))}: {stem} is missing")
        return flat.astype(kind).reshape(len(table), *shape)
    rows = []
    for row, text in enumerate(table.column(f"{stem}_bytes")):
        try:
            rows.append(np.frombuffer(base64.b64decode(text), kind.newbyteorder("<")).reshape(shape))
        except (ValueError, TypeError):
            raise InputError(f"{table.where(row)}: {stem}_bytes is damaged") from None
    return np.array(rows, kind)


def is_saved_log(table: RawTable) -> bool:
    """Return whether `table` has the columns that `save_log` writes."""
    return all(len(table.matches(name)) == 1 for name in _SAVED_LOG_COLUMNS)


def saved_log_table(table: RawTable, in_totals: bool, with_deployed: bool) -> RawTable:
    """Convert the table of a saved log to one with a row for each step, ready for analysis.

    Args:
        table: The saved log as it was read.
        in_totals: Under delay, whether a row gets the sums of the outcomes that arrived in its step. Otherwise it gets
            the outcomes that its step earned, which are missing if they have not arrived.
        with_deployed: Whether to keep the decisions of a deployed policy, in a log that was saved from a journal.
    """
    if not in_totals:
        refuse_multi_step(table)
    own = OwnLog(reward_range=_stored_reward_range(table))
    if not table.matches(ARRIVAL_COLUMN):
        return dataclasses.replace(table, own=own)
    log = _log_from_table(table)
    assert log.arrival_steps is not None
    if in_totals:
        sums = np.column_stack(
            [np.bincount(log.arrival_steps, column, len(log)) for column in log.outcomes.T]
        )
        frame = to_frame(
            dataclasses.replace(
                log, outcomes=sums.astype(np.float64), arrival_steps=None, origins=None, bagged=False
            )
        )
        own = OwnLog()
        if np.ptp(log.episodes):
            table.warn("the log has several episodes, which are taken as one series")
    elif log.origins is None:
        raise InputError(
            f"{table.name} was recorded under delay, so its outcomes are not paired with actions; use seqtask lags"
        )
    else:
        frame = _by_decision(log, _rewards_of_arrivals(log))
        own = own._replace(may_be_pending=True, is_journal=log.ids is not None)
        if own.is_journal and not with_deployed:
            frame = _without_deployed(frame, table.warnings)
    return dataclasses.replace(
        read_table(frame, (), table.options), name=table.name, warnings=table.warnings, own=own
    )


def _rewards_of_arrivals(log: Log) -> Floats | None:
    """Recover each arrival's reward from a delayed log, which stores only each step's total.

    Return None unless the reward is a weighted sum of the outcomes.
    """
    assert log.arrival_steps is not None
    sums = np.column_stack([np.bincount(log.arrival_steps, column, len(log)) for column in log.outcomes.T])
    steps = np.isfinite(log.rewards) & (log.tasks == 0)
    weights = np.linalg.lstsq(sums[steps], log.rewards[steps])[0].round(10)
    if not steps.any() or not np.allclose(sums[steps] @ weights, log.rewards[steps]):
        return None
    return np.where(log.tasks[log.origins] == 0, log.outcomes @ weights, np.nan)


def _without_deployed(frame: pd.DataFrame, warnings: list[str]) -> pd.DataFrame:
    deployed = frame["task"] > 0
    if deployed.any():
        warnings.append(
            f"left out {deployed.sum():,} decisions of a deployed policy, which were not randomised. To use them, "
            'choose rows by their task, as in --where "task == 1"'
        )
    return frame[~deployed]


def _by_decision(log: Log, rewards: Floats | None) -> pd.DataFrame:
    """Return a row for each step of an attributed `log`, with the outcomes that the step earned.

    `rewards` has an entry for each arrival; if it is None, the frame has no reward column.
    """
    assert log.origins is not None
    logged = log.origins != UNLOGGED
    values = np.full((len(log), 1 + log.outcomes.shape[1]), np.nan)
    values[log.origins[logged], 1:] = log.outcomes[logged]
    blank = dataclasses.replace(log, outcomes=np.zeros_like(values[:, 1:]), arrival_steps=None, origins=None)
    frame = to_frame(blank).assign(
        **{f"outcome_{place}": column for place, column in enumerate(values.T[1:])}
    )
    if rewards is None:
        return frame.drop(columns="reward")
    values[log.origins[logged], 0] = rewards[logged]
    return frame.assign(reward=values[:, 0])


def journal_table(path: Path, options: FileOptions, in_totals: bool, with_deployed: bool) -> RawTable:
    """Read a journal as a table with a row for each decision, labelled as the agent labelled them.

    The outcomes of a pending decision are missing.

    Args:
        path: The journal.
        options: The user's options for reading it.
        in_totals: Whether the caller wants each period's totals. A journal has none, so that raises `InputError`.
        with_deployed: Whether to keep the decisions of a deployed policy, which were not randomised.
    """
    contents = read_journal(path)
    log = contents.log
    if in_totals:
        raise InputError(f"{path} is a journal, whose outcomes are paired with their actions; use evaluate")
    if len(log.outcomes) == 0:
        raise InputError(f"{path} has {len(log):,} decisions, and no outcome yet")
    labels = contents.settings.get("labels", {})
    frame = _by_decision(log, contents.rewards).assign(time=pd.to_datetime(contents.times, unit="s"))
    named = {text: f"outcome_{place}" for place, text in enumerate(labels.get("outcomes", ()))}
    if log.observations is not None:
        named |= {text: f"observation_{place}" for place, text in enumerate(labels.get("contexts", ()))}
    elif "contexts" in labels:
        frame["context"] = np.array(labels["contexts"], object)[log.contexts]
    if "actions" in labels:
        frame["action"] = np.array(labels["actions"], object)[log.actions]
    for text, column in named.items():
        frame["reward" if key(text) == "reward" else text] = frame[column]
    frame = frame.set_axis(log.ids)[~contents.left_out]
    warnings = []
    if contents.left_out.any():
        warnings.append(
            f"left out {contents.left_out.sum():,} decisions that LiveAgent.deploy was told to leave out"
        )
    if not with_deployed:
        frame = _without_deployed(frame, warnings)
    weights = contents.settings["task"]["reward"]
    is_one_outcome = isinstance(weights, list) and np.count_nonzero(weights) == 1 == sum(weights)
    reward = labels["outcomes"][weights.index(1)] if is_one_outcome and "outcomes" in labels else "reward"
    own = OwnLog(
        is_journal=True,
        may_be_pending=True,
        reward=reward,
        reward_range=None if "reward" in map(key, named) and key(reward) != "reward" else log.reward_range,
        actions=tuple(map(label, labels.get("actions", ()))),
        last_time=contents.last_time,
    )
    table = read_table(frame, (), options)
    return dataclasses.replace(table, name=str(path), unit="decision", warnings=warnings, own=own)
