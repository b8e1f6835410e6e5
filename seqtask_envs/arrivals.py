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
    info: dict[str, Any] = {"aggregated": True} if mode == "aggregated" else {}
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
    order = np.lexsort((*records[::-1], lanes)) if len(records) > 1 else np.argsort(lanes)
    sizes = np.bincount(lanes, minlength=count)
    starts, rewards = sizes.cumsum() - sizes, np.zeros(count)
    keys = ["arrivals"] + ["arrived_outcomes"] * (outcomes > 0) + ["origins"] * (mode == "attributed")
    info = {key: np.empty(count, object) for key in keys}
    for column in info.values():
        column.fill(())
    for size in np.flatnonzero(np.bincount(sizes)[1:]) + 1:  # lanes with equally many arrivals make one table
        chosen = np.flatnonzero(sizes == size)
        table = records[:, order[starts[chosen] + np.arange(size)[:, None]]]  # [field][arrival][lane]
        arrivals = _tuples(np.sort(table[0], axis=0).tolist())
        rewards[chosen] = table[0].sum(axis=0) if size < 3 else list(map(math.fsum, arrivals))
        info["arrivals"][chosen] = arrivals
        for key in keys[1:]:
            part = table[-ORIGIN_FIELDS:].astype(np.int64) if key == "origins" else table[1 : 1 + outcomes]
            info[key][chosen] = _tuples([_tuples(fields) for fields in part.swapaxes(0, 1).tolist()])
    return rewards, {"aggregated": np.ones(count, bool)} if mode == "aggregated" else info


def _tuples(rows: list[Any]) -> Any:
    """An object array with a tuple for each column."""
    return np.fromiter(zip(*rows, strict=True), object, len(rows[0]))
