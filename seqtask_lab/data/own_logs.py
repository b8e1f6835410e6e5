"""Journals and saved logs as tables to analyse, with what they say of their own design."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

from seqtask_envs.model.log import UNLOGGED, Log
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_lab.data import log_files
from seqtask_lab.data.allocation import propensity_column
from seqtask_lab.data.contexts import MAX_CONTEXTS
from seqtask_lab.data.keywords import UNCONFOUNDED, Reading, assumed_names
from seqtask_lab.data.labels import distinct, look_continuous
from seqtask_lab.data.sources import read_table
from seqtask_lab.data.spelling import label
from seqtask_lab.data.table import Format, OwnLog, Table, key

_COLUMNS = (log_files.VERSION_COLUMN, "step", "task", "context", "action", "propensity")


def is_saved_log(table: Table) -> bool:
    """Whether the table has the columns that `save_log` writes."""
    return all(len(table.matches(name)) == 1 for name in _COLUMNS)


def saved_log_table(table: Table, in_totals: bool, with_deployed: bool) -> Table:
    """A saved log with one row for each step.

    Under delay a row has the step's own outcomes, which are missing if they have not come; or, if `in_totals`, the
    sums of the outcomes that arrived in that step. The log of a journal is read as the journal is.
    """
    if not in_totals:
        log_files.refuse_multi_step(table)
    own = OwnLog(reward_range=log_files.reward_range_of(table))
    if not table.matches(log_files.ARRIVAL_COLUMN):
        return dataclasses.replace(table, own=own)
    log = log_files.from_table(table)
    assert log.arrival_steps is not None
    if in_totals:
        sums = np.column_stack(
            [np.bincount(log.arrival_steps, column, len(log)) for column in log.outcomes.T]
        )
        frame = log_files.to_frame(
            dataclasses.replace(log, outcomes=sums.astype(np.float64), arrival_steps=None, origins=None)
        )
        own = OwnLog()
        if np.ptp(log.episodes):
            table.warn("the log has several episodes, which are taken as one series")
    elif log.origins is None:
        raise InputError(
            f"{table.name} was recorded under delay, so its outcomes are not paired with actions; seqtask lags takes it"
        )
    else:
        frame = _by_decision(log, _rewards_of_arrivals(log))
        own = own._replace(may_be_pending=True, is_journal=log.ids is not None)
        if own.is_journal and not with_deployed:
            frame = _without_deployed(frame, table.warnings)
    return dataclasses.replace(
        read_table(frame, (), table.form), name=table.name, warnings=table.warnings, own=own
    )


def _rewards_of_arrivals(log: Log) -> Floats | None:
    """Each arrival's reward, if that is a weighted sum of its outcomes. A delayed log has only each step's total."""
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
    """A row for each step of a log whose late outcomes name their steps. `rewards` has an entry for each arrival."""
    assert log.origins is not None
    logged = log.origins != UNLOGGED
    values = np.full((len(log), 1 + log.outcomes.shape[1]), np.nan)
    values[log.origins[logged], 1:] = log.outcomes[logged]
    blank = dataclasses.replace(log, outcomes=np.zeros_like(values[:, 1:]), arrival_steps=None, origins=None)
    frame = log_files.to_frame(blank).assign(
        **{f"outcome_{place}": column for place, column in enumerate(values.T[1:])}
    )
    if rewards is None:
        return frame.drop(columns="reward")
    values[log.origins[logged], 0] = rewards[logged]
    return frame.assign(reward=values[:, 0])


def journal_table(path: Path, form: Format, in_totals: bool, with_deployed: bool) -> Table:
    """A row for each decision of a journal, under its labels. A pending decision's outcomes are missing.

    The decisions of a deployed policy were not randomised, so they are left out unless `with_deployed`.
    """
    contents = log_files.read_journal(path)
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
        warnings.append(f"left out {contents.left_out.sum():,} decisions that deploy was told to leave out")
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
    table = read_table(frame, (), form)
    return dataclasses.replace(table, name=str(path), unit="decision", warnings=warnings, own=own)


def own_contexts(table: Table, reading: Reading) -> list[str]:
    """The column of contexts that comes with the design of a journal or a saved log, if it has several that recur."""
    if table.own is None:
        return []
    is_stated = reading.get("randomised") or UNCONFOUNDED in assumed_names(reading)
    if not (table.own.is_journal or is_stated or propensity_column(table, reading)):
        return []
    labels = list(map(label, distinct(table, "context")[1]))
    return ["context"] if 1 < len(labels) <= MAX_CONTEXTS and not look_continuous(labels, len(table)) else []
