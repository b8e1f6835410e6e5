"""When each decision was made, and which decisions are old enough for their outcomes to be complete."""

import datetime
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.pending import Length, read_window
from seqtask_lab.data.numbers import read_numbers
from seqtask_lab.data.periods import date_formats
from seqtask_lab.data.table import Table

Moment = str | float | datetime.date


class Times(NamedTuple):
    """A number for each row: Unix seconds if the column `has_dates`, and otherwise the column's own."""

    values: Floats
    has_dates: bool


def read_times(table: Table, name: str) -> Times:
    """Read a column of dates or numbers, in which none is missing. A date without an offset is taken to be in UTC."""
    column = table.column(name)
    if column.dtype.kind == "M":
        return _complete(table, name, Times(_seconds(pd.to_datetime(column, utc=True)), True))
    first = str(column.iloc[0]).strip()
    if re.fullmatch(r"[-+]?[\d.,]+", first) and not re.fullmatch(r"(19|20)\d{6}|\d+\.\d+\.\d+", first):
        return _complete(table, name, Times(read_numbers(table, name), False))
    if not re.search(r"\d\d", first) or first.startswith(("b'", 'b"', "[", "{")):
        return _complete(table, name, Times(np.full(len(table), np.nan), True))
    codes, values = pd.factorize(column.astype(str), use_na_sentinel=False)
    texts = pd.Series(values).str.strip()
    known = table.date_formats.get(table.title(name))
    readings = {}
    for form in [known] if known else date_formats(first):
        readings[form] = _seconds(pd.to_datetime(texts, format=form, errors="coerce", utc=True))
        if form == "ISO8601" and not np.isnan(readings[form]).any():
            break
    whole = [each for each in readings.values() if not np.isnan(each).any()]
    if any((each != whole[0]).any() for each in whole):
        raise InputError(
            f"{table.name}: in {name}, {first!r} may have the day or the month first; write dates as 2024-01-31"
        )
    best = min(readings, key=lambda form: np.isnan(readings[form]).sum())
    table.date_formats[table.title(name)] = best
    return _complete(table, name, Times(readings[best][codes], True))


def _seconds(dates: pd.Series) -> Floats:
    since = dates - pd.Timestamp(0, unit="s", tz="UTC")
    return np.asarray(since.dt.total_seconds().to_numpy(float, na_value=np.nan))


def _complete(table: Table, name: str, times: Times) -> Times:
    unknown = ~np.isfinite(times.values)
    if unknown.any():
        row = int(unknown.argmax())
        raise InputError(
            f"{table.where(row)}: {name} is {checks.brief(table.column(name).iloc[row])}, and a time must be a number "
            "or a date such as 2024-01-31"
        )
    return times


def closed_rows(table: Table, time: str | None, length: Length, as_of: Moment | None) -> Bools:
    """The rows whose outcome window had closed at `as_of`, which by default is the last time in the log.

    A journal or a saved log needs no `time`: a window that is a number counts its decisions.
    """
    window = read_window(length)
    if time is None and table.own is None:
        raise InputError("--window needs --time, the column that says when each action was taken")
    name = time or ("time" if window.is_time else "step")
    times = read_times(table, name)
    if window.is_time != times.has_dates:
        kind, example = (
            ("dates", "with a unit, such as 7d") if times.has_dates else ("numbers", "a bare number too")
        )
        raise InputError(f"{name} holds {kind}, so the window must be {example}, not {checks.brief(length)}")
    end = float(times.values.max())
    if as_of is not None:
        end = _moment(as_of, times.has_dates)
    elif table.own is not None and times.has_dates:
        end = max(end, table.own.last_time)
    closed = times.values + window.length <= end
    if not closed.any():
        raise InputError(
            f"{table.name}: no row's window of {length} has closed yet. If the outcomes were collected later than the "
            f"last {name} in the log, give that time with --as-of"
        )
    return closed


def _moment(value: Moment, is_date: bool) -> float:
    try:
        if not is_date:
            return checks.number("as_of", float(value))  # type: ignore[arg-type]
        return float(pd.to_datetime(str(value).strip(), format="ISO8601", utc=True).timestamp())
    except (ValueError, TypeError):
        kind = "a date such as 2024-01-31" if is_date else "a number"
        raise InputError(f"as_of must be {kind}, as the log's times are, not {checks.brief(value)}") from None
