"""Logs in Parquet and CSV. Both hold one plain table, with the format version in a column."""

import contextlib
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

from seqtask_envs.model.log import Log, misses_one
from seqtask_envs.model.log_checks import refuse_moving_states
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.element_columns import from_columns, to_columns
from seqtask_lab.data.numbers import read_numbers
from seqtask_lab.data.sources import read_table
from seqtask_lab.data.table import Format, Table, key
from seqtask_lab.support import files

if TYPE_CHECKING:
    from agents.live.contents import Contents

FORMAT_VERSION = 2  # it adds transitions, origins, and actions that are not indices
VERSION_COLUMN = "format_version"
ARRIVAL_COLUMN = "is_arrival"
_INDICES = {"episode": "episodes", "task": "tasks", "context": "contexts"}
_OBSERVATIONS = {"observation": "observations", "next_observation": "next_observations"}
_LEAST_DATABASE = 512  # bytes
_ALL, _NONE = slice(None), slice(0)
_NUMBERS_AT_ONCE = 2_000_000
_ROWS_SEEN = 50_000  # of a saved log, to tell whether its actions move the state
# The errors that only a database gives
_DATABASE_ERRORS = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_CORRUPT", "SQLITE_READONLY")
_ENDS = ("terminated", "truncated")
_RANGE = ("reward_low", "reward_high")


def to_frame(log: Log, rows: slice = _ALL, arrivals: slice = _ALL) -> pd.DataFrame:
    """A row for each step. Under delay these are followed by a row for each arrival, which holds the outcomes.

    `rows` and `arrivals` choose some of the steps and some of the arrivals.
    """
    numbers = np.arange(*rows.indices(len(log)))
    actions = log.actions[rows]
    steps: dict[str, ArrayLike] = {"step": numbers}
    steps |= {} if log.ids is None else {"id": log.ids[rows]}
    steps |= {title: getattr(log, name)[rows] for title, name in _INDICES.items()}
    steps |= {"action": actions} if log.has_indexed_actions else to_columns("action", actions)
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
            transitions |= to_columns(title, getattr(log, name)[rows])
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
    version = 1 if log.has_indexed_actions and not transitions and log.origins is None else FORMAT_VERSION
    ends = dict(zip(_RANGE, log.reward_range or (), strict=False))
    return frame.assign(**ends, **{VERSION_COLUMN: np.int8(version)})


def write_frame(path: files.PathLike, frame: pd.DataFrame, more: Iterable[pd.DataFrame] = ()) -> None:
    """Write `frame`, and then the rows of `more`, as CSV or Parquet according to the file's name."""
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
    """Write a `.parquet` or `.csv` file. It appears whole or not at all, and is written a few megabytes at a time."""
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
    """Read what `save_log` wrote, or a `LiveAgent`'s journal."""
    if is_database(Path(path)):
        return read_journal(Path(path)).log
    table = read_table(path, [VERSION_COLUMN, *_INDICES, "action"], Format())
    return from_table(table)


def from_table(table: Table) -> Log:
    path = table.name
    if not table.matches(VERSION_COLUMN):
        raise InputError(
            f"{path} has no {VERSION_COLUMN} column, so save_log did not write it; learn and evaluate take any table"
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
    actions = read_numbers(steps, "action") if indexed else from_columns(steps, "action")
    probabilities = _numbered(steps, "probability") if indexed else np.zeros((len(steps), 0))
    # A stored row need not sum to 1. It opens as it is, and raises an error where the log is used.
    unsound = ((probabilities >= 0) & (probabilities <= 1)).all(axis=1) & misses_one(probabilities)
    log = checks.call(
        path,
        Log,
        **{name: read_numbers(steps, title) for title, name in _INDICES.items()},
        rewards=read_numbers(steps, "reward"),
        **{name: from_columns(steps, title) for title, name in _OBSERVATIONS.items()},
        **{name: read_numbers(steps, name) for name in _ENDS if table.matches(name)},
        actions=np.zeros(0) if actions is None else actions,
        probabilities=np.where(unsound[:, None], np.nan, probabilities),
        outcomes=_numbered(arrivals, "outcome"),
        arrival_steps=read_numbers(arrivals, "step") if delayed else None,
        origins=read_numbers(arrivals, "origin") if table.matches("origin") else None,
        ids=read_numbers(steps, "id") if table.matches("id") else None,
        reward_range=reward_range_of(table),
    )
    log.probabilities[unsound] = probabilities[unsound]
    return log


def reward_range_of(table: Table) -> tuple[float, float] | None:
    """The least and greatest reward that a saved log's first task allows, if the log says."""
    if len(table) == 0 or not all(map(table.matches, _RANGE)):
        return None
    low, high = (float(read_numbers(table.take(np.arange(len(table)) == 0), name)[0]) for name in _RANGE)
    return (low, high) if low <= high else None


def refuse_multi_step(table: Table) -> None:
    """Raise `InputError` if this is a saved log whose actions move the state. An edited one is left to its columns."""
    if not (table.matches(VERSION_COLUMN) and table.matches("terminated")):
        return
    try:
        log = from_table(
            table if table.matches(ARRIVAL_COLUMN) else table.take(np.arange(len(table)) < _ROWS_SEEN)
        )
    except InputError:
        return
    refuse_moving_states(log, "this analysis")


def _numbered(table: Table, stem: str) -> Floats:
    count = sum(bool(re.fullmatch(rf"{stem}_\d+", key(title))) for title in table.header)
    return np.column_stack([read_numbers(table, f"{stem}_{place}") for place in range(max(count, 1))])


def is_database(path: Path) -> bool:
    """Whether it is an SQLite file. SQLite is asked, as closing the file ourselves would drop a live agent's locks."""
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
    # Imported here, since LogBandit-v0 must work where a user's own agents.py hides ours.
    from agents.live import journal

    return journal.read_journal(path)
