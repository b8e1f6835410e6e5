"""Columns of dates and periods."""

import contextlib
import re
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, Ints
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.numbers import read_numbers
from seqtask_lab.data.spelling import is_missing, loose
from seqtask_lab.data.table import Table

_OFFSET = r"(?<=:\d\d)(Z|[+-]\d\d:?\d\d)$"
_DAYS = (
    "%m/%d/%y",
    "%d/%m/%y",
    "%d.%m.%y",
    "%d %b %Y",
    "%b %d, %Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%m/%d/%Y %I:%M:%S %p",
)
_MONTHS = ("%b-%y", "%b %Y", "%B %Y", "%m/%Y", "%Y%m")


def order_of_periods(table: Table, name: str) -> Ints:
    """The rows in the order of time, with no gap or repeat. 01/02/2024 is read in the way that leaves none."""
    readings = []
    for times in _readings(table, name):
        if not np.isnan(times).any():
            if _faults(times).size == 0:
                return np.argsort(times)
            readings.append(times)
    if not readings:
        raise _unreadable(table, name)
    times = min(readings, key=lambda each: _faults(each).size)
    found = _faults(times)
    earlier, later = np.argsort(times, kind="stable")[found[0] : found[0] + 2].tolist()
    shown = [checks.brief(str(table.column(name).iloc[row])) for row in (earlier, later)]
    if times[earlier] == times[later]:
        raise InputError(
            f"{table.where(later)}: {name} is {shown[1]} again; the log needs one row for each period"
        )
    raise InputError(
        f"{table.where(later)}: {name} jumps from {shown[0]} to {shown[1]}; the log needs a row for every period, "
        "with 0 where nothing arrived. If those periods do not count, as weekends may not, number the others"
    )


def _faults(times: Floats) -> Ints:
    """The places, in the order of time, after which there is a gap or a repeat."""
    steps = np.diff(np.sort(times))
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else 1.0
    return np.flatnonzero(~np.isclose(steps, usual, rtol=1e-3, atol=0))


def _readings(table: Table, name: str) -> Iterator[Floats]:
    column = table.column(name)
    if isinstance(column.dtype, pd.PeriodDtype):
        yield np.where(column.isna(), np.nan, pd.PeriodIndex(column).asi8)
    elif column.dtype.kind != "M":
        with contextlib.suppress(InputError):
            yield read_numbers(table, name)
    texts = column.astype(str).str.strip().reset_index(drop=True)
    local = texts.str.replace(_OFFSET, "", regex=True)
    for form in date_formats(local[0]):
        dates = pd.to_datetime(local, format=form, errors="coerce")
        yield _seconds(dates)
        if dates.dt.day.nunique() == 1 or dates.dt.is_month_end.all():
            yield (12 * dates.dt.year + dates.dt.month).to_numpy(float, na_value=np.nan)
    # Hours are evenly spaced only in universal time, and days only by the local clock.
    yield _seconds(pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True))
    mondays = texts.str.replace(r"^(\d{4})-?W?(\d\d)$", r"\1 \2 1", regex=True)
    yield _seconds(pd.to_datetime(mondays, format="%G %V %u", errors="coerce"))


def _seconds(dates: pd.Series) -> Floats:
    return np.asarray((dates - dates.iloc[0]).dt.total_seconds().to_numpy(float, na_value=np.nan))


def date_formats(example: object) -> list[str]:
    """The formats to try: ISO's, those that the example suggests with month or day first, and spreadsheets'."""
    with warnings.catch_warnings(action="ignore"):
        guesses = [
            pd.tseries.api.guess_datetime_format(str(example), dayfirst=first) for first in (False, True)
        ]
    return list(dict.fromkeys(["ISO8601", *filter(None, guesses), *_DAYS, *_MONTHS]))


def _unreadable(table: Table, name: str) -> InputError:
    best = min(_readings(table, name), key=lambda times: np.isnan(times).sum())
    row = int(np.isnan(best).argmax())
    value = checks.brief(table.column(name).iloc[row])
    return InputError(
        f"{table.where(row)}: {name} is {value}, and a period must be a number or a date such as 2024-01-31"
    )


def compare_dates(table: Table, name: str, date: str) -> Floats:
    """−1 in the rows before `date`, 0 at it and 1 after it, by the clock as it is written; NaN where there is none."""
    texts = table.column(name).astype(str).str.strip().str.replace(_OFFSET, "", regex=True)
    limit = pd.to_datetime(re.sub(_OFFSET, "", date), format="ISO8601", errors="coerce")
    if pd.isna(limit):
        raise InputError(
            f"{name} is compared by order with {checks.brief(date)}, which is not a date such as 2024-01-31"
        )
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce")
    for row in np.flatnonzero(dates.isna() & table.column(name).notna()):
        text = texts.iloc[row]
        if text and not is_missing(loose(text)) and not table.is_coded_missing(text):
            raise InputError(
                f"{table.where(int(row))}: {name} is {checks.brief(text)}, not a date such as 2024-01-31"
            )
    seconds: Floats = (dates - limit).dt.total_seconds().to_numpy(float, na_value=np.nan)
    return np.asarray(np.sign(seconds))
