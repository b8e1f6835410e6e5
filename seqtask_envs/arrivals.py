"""How arrivals appear in `info`: as sorted tuples, whose order says nothing and which survive batching."""

import math
from typing import Any

import numpy as np

from seqtask_envs.arrays import Floats, Ints

ORIGIN_FIELDS = 3  # an attributed record ends with the round, observation and action that earned it


def describe(records: Floats, mode: str, outcomes: int = 0) -> tuple[float, dict[str, Any]]:
    """One lane's reward and info entries, from its records `[field][arrival]`."""
    rows = sorted(records.T.tolist())
    rewards = tuple([row[0] for row in rows])
    info: dict[str, Any] = {}
    if mode != "aggregated":
        info["arrivals"] = rewards
        if outcomes:
            info["arrived_outcomes"] = tuple([tuple(row[1 : 1 + outcomes]) for row in rows])
    if mode == "attributed":
        info["origins"] = tuple([tuple(map(int, row[-ORIGIN_FIELDS:])) for row in rows])
    return math.fsum(rewards), info


def describe_lanes(
    lanes: Ints, records: Floats, count: int, mode: str, outcomes: int = 0
) -> tuple[Floats, dict[str, Any]]:
    """`describe` for every lane: the rewards, and an object array of tuples for each key."""
    order = np.lexsort((*records[::-1], lanes))
    records = records[:, order]
    ends = np.bincount(lanes, minlength=count).cumsum().tolist()
    spans = list(map(slice, [0, *ends[:-1]], ends))

    def split(items: list[Any]) -> Any:
        return np.fromiter(map(tuple(items).__getitem__, spans), object, count)

    rewards = split(records[0].tolist())
    info: dict[str, Any] = {}
    if mode != "aggregated":
        info["arrivals"] = rewards
        if outcomes:
            info["arrived_outcomes"] = split(list(zip(*records[1 : 1 + outcomes].tolist(), strict=True)))
    if mode == "attributed":
        info["origins"] = split(list(zip(*records[-ORIGIN_FIELDS:].astype(np.int64).tolist(), strict=True)))
    return np.fromiter(map(math.fsum, rewards), float, count), info
