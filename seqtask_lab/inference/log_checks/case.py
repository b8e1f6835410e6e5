"""A log under examination, with the facts about it that several checks share."""

import functools
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from seqtask_envs.model.dataset import Dataset
from seqtask_envs.support.arrays import Bools, Floats, Ints, ratio
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.labelled import LabelledLog
from seqtask_lab.data.series import Periods
from seqtask_lab.data.table import key
from seqtask_lab.data.times import read_times
from seqtask_lab.inference import diagnostics
from seqtask_lab.inference.log_checks.groups import Groups, randomised_groups

_MOST_CELLS = 2_000_000  # of the unused columns that are searched for groups; a longer log is sampled
_LEAST_SAMPLE = 50_000
# Titles of a column that says when the action was taken. Another date, such as `last_seen`, may be an outcome.
_TIME = re.compile(
    r"((assign|enrol|expos|randomi|entry|start|creat|sent)[a-z]*_?)?(date|day|week|month|period|time|timestamp|datetime)"
    r"|(assign|enrol|expos|randomi|creat|sent)[a-z]*_(at|on)|ts|dt"
)


class Timeline(NamedTuple):
    """Each row's time, as a number, and the column that gave it."""

    times: Floats
    name: str


@dataclass
class Case:
    """A log, and what a command means to conclude from it.

    Attributes:
        needed: `[context][action]`: the cells whose means the answer rests on, if particular ones are asked for.
        periods: For a log of totals, its order in time and its draws.
        is_weighted: Whether the answer weights each reward by its propensity, or else may use plain means.
        is_leaked: Whether a policy seems to have been learnt on these rows, and the interval cannot allow for that.
        is_stable: Whether the verdict is the same whatever the pending outcomes turn out to be.
    """

    log: LabelledLog
    needed: Bools | None = None
    periods: Periods | None = None
    is_weighted: bool = False
    is_leaked: bool = False
    is_stable: bool = False

    @functools.cached_property
    def rows(self) -> Dataset:
        """The log with a row for each of its table's."""
        return self.log.by_row()

    @functools.cached_property
    def chances(self) -> Floats:
        """Each row's propensity, or if there are none its action's share in its context."""
        if self.rows.propensities is not None:
            return self.rows.propensities
        counts = self.rows.sums()
        return np.asarray(ratio(counts, counts.sum(axis=1, keepdims=True), 0.0).ravel()[self.rows.cells])

    @functools.cached_property
    def unused(self) -> list[int]:
        """The places of the table's columns that have no role in the analysis. Our own logs' columns are known."""
        log = self.log
        names = [
            log.action_name,
            *log.context_names,
            *(name for each in log.columns.values() for name in each),
        ]
        used = {place for name in names for place in log.table.matches(name)}
        return [] if log.table.own else [place for place in range(len(log.table.header)) if place not in used]

    def codes(self, place: int, rows: Ints | slice = slice(None)) -> Ints:
        """A number for each different value in these rows of a column, and -1 where it is blank."""
        try:
            codes, values = pd.factorize(self.log.table.columns[place].iloc[rows])
        except (TypeError, pa.ArrowException):  # it holds lists
            return np.full(len(self.rows), -1)[rows]
        if values.dtype.kind not in "biufmM":
            codes = np.where(np.isin(codes, np.flatnonzero(values.astype(str).str.strip() == "")), -1, codes)
        return np.asarray(codes, np.int64)

    @functools.cached_property
    def groups(self) -> Groups | None:
        """An unused column whose values, and not the rows or the stated people, seem to have been randomised."""
        if self.periods is not None or (self.log.counts is not None and self.log.people is None):
            return None
        people = self.log.people
        rows = np.arange(len(self.rows)) if people is None else np.unique(people, return_index=True)[1]
        share = min(max(_MOST_CELLS / max(len(self.unused), 1), _LEAST_SAMPLE) / rows.size, 1.0)
        if share < 1:
            rows = rows[np.random.default_rng(0).random(rows.size) < share]
        sample = self.rows.take(rows)
        found = [
            randomised_groups(place, self.codes(place, rows), sample, self.chances[rows], share)
            for place in self.unused
        ]
        return min(filter(None, found), key=lambda groups: groups.values, default=None)

    @functools.cached_property
    def units(self) -> Ints | None:
        """For each row, a number for its person, group or block, if one draw may have set several rows."""
        if self.periods is not None:
            units = np.empty(len(self.rows), np.int64)
            units[self.periods.order] = np.searchsorted(
                self.periods.starts, np.arange(units.size), side="right"
            )
            return units
        return self.log.people if self.groups is None else self.codes(self.groups.place) + 1

    @functools.cached_property
    def timeline(self) -> Timeline | None:
        """The rows' times, from `--time` or from an unused column whose title says that it has them."""
        table = self.log.table
        if self.periods is not None:
            return Timeline(np.argsort(self.periods.order).astype(np.float64), "the periods")
        for name in self.log.columns["time"]:
            return Timeline(read_times(table, name).values, name)
        for name in filter(
            lambda title: _TIME.fullmatch(key(title)), map(table.header.__getitem__, self.unused)
        ):
            try:
                times = read_times(table, name)
            except InputError:
                continue
            if times.has_dates or not key(name).endswith("time"):  # a number of that name is often an outcome
                return Timeline(times.values, name)
        return None

    @functools.cached_property
    def order(self) -> Timeline | None:
        """The `timeline`, or failing that the order of the rows, unless they are counts or seem to have been sorted."""
        if self.timeline is not None:
            return self.timeline
        rows = self.rows
        if self.log.table.own is None and (
            rows.counts is not None or diagnostics.is_monotone_in_parts(rows.actions, rows.rewards)
        ):
            return None
        return Timeline(np.arange(len(rows), dtype=np.float64), "the order of the rows")

    def draws(self, times: Floats) -> Ints:
        """The first row of each of the `units`, or else every row, in the order of these times."""
        order = np.argsort(times, kind="stable")
        return (
            order
            if self.units is None
            else order[np.sort(np.unique(self.units[order], return_index=True)[1])]
        )
