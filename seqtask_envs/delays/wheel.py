"""The queue of rewards in flight: a hashed timing wheel shared by a block of lanes.

A reward due in round t waits in bucket t mod the wheel's size. The wheel is kept about as long as a lane's
queue, so sending and delivering cost O(1) and memory follows the rewards in flight.
"""

from typing import NamedTuple

import numpy as np

from seqtask_envs.arrays import Bools, Floats, Ints
from seqtask_envs.compiled import entry, kernel

FARTHEST = 2.0**52  # later than any run can reach, yet exact as a float; such a reward stays pending
CLOCK, FULLEST, CURSOR, LOST, ARRIVED = range(5)
_DUE, _LANE, _RECORD = range(3)


class Wheel(NamedTuple):
    counters: Ints
    fill: Ints  # [bucket]
    slots: Floats  # [bucket][slot][due, lane, reward, other fields]: side by side, for the cache
    arrival_lanes: Ints  # this round's arrivals
    arrivals: Floats  # [field][arrival]
    totals: Floats  # [sum, rounding error][lane]


class Draws(NamedTuple):
    """Delays drawn ahead from every law in use, since the laws are NumPy code."""

    delays: Floats  # [law][round][lane]
    laws: Ints  # [action][whether the reward is above the action's threshold]
    thresholds: Floats  # [action]
    chosen: Floats  # [lane]


class Entries(NamedTuple):
    due: Ints
    lanes: Ints
    records: Floats  # [field][entry]

    def where(self, keep: Bools) -> "Entries":
        return Entries(self.due[keep], self.lanes[keep], self.records[:, keep])


def make_wheel(entries: Entries, lanes: int, counters: Ints, reserved: int = 0) -> Wheel:
    """A wheel that holds `entries` or `reserved` for each lane, with room to spare in each bucket."""
    buckets = 1 << max(8, max(entries.due.size // lanes, reserved).bit_length())
    bucket = entries.due % buckets
    fill = np.bincount(bucket, minlength=buckets)
    counters[FULLEST] = fill.max()
    slots = int(max(1.25 * fill.max(), 1.5 * lanes + 4 * lanes**0.5)) + lanes + 4
    fields = len(entries.records)
    table, order = np.empty((buckets, slots, _RECORD + fields)), np.argsort(bucket, kind="stable")
    place = bucket[order], np.arange(order.size) - (np.cumsum(fill) - fill)[bucket[order]]
    table[place] = np.column_stack([entries.due, entries.lanes, *entries.records])[order]
    return Wheel(
        counters, fill, table, np.zeros(slots, np.int64), np.zeros((fields, slots)), np.zeros((2, lanes))
    )


def entries_of(wheel: Wheel) -> Entries:
    used = wheel.slots[np.arange(wheel.slots.shape[1]) < wheel.fill[:, None]].T
    return Entries(used[_DUE].astype(np.int64), used[_LANE].astype(np.int64), used[_RECORD:])


@kernel
def has_room(wheel: Wheel) -> bool:
    """Whether one more round fits, even if every lane's reward falls in the fullest bucket."""
    return bool(wheel.counters[FULLEST] + wheel.totals.shape[1] <= wheel.slots.shape[1])


@kernel
def send(wheel: Wheel, draws: Draws, actions: Ints, record: Floats) -> None:
    """Queue each lane's `record[field][lane]` with a delay from the law of its action and reward."""
    now, row, fullest, lost = wheel.counters[CLOCK], wheel.counters[CURSOR], wheel.counters[FULLEST], 0
    delays = draws.delays[0, row]
    if draws.delays.shape[0] > 1:
        delays = draws.chosen
        for lane in range(actions.size):
            high = int(record[0, lane] > draws.thresholds[actions[lane]])
            delays[lane] = draws.delays[draws.laws[actions[lane], high], row, lane]
    slots, fill, more = wheel.slots, wheel.fill, wheel.arrivals.shape[0] > 1
    for lane in range(actions.size):
        if delays[lane] == np.inf:
            lost += 1
            continue
        due = now + min(delays[lane], FARTHEST)
        bucket = np.uint64(int(due) & (fill.size - 1))
        slot = np.uint64(fill[bucket])
        fill[bucket] += 1
        fullest = max(fullest, fill[bucket])
        slots[bucket, slot, _DUE], slots[bucket, slot, _LANE] = due, lane
        slots[bucket, slot, _RECORD] = record[0, lane]
        if more:
            for field in range(1, wheel.arrivals.shape[0]):
                slots[bucket, slot, _RECORD + field] = record[field, lane]
    wheel.counters[CURSOR], wheel.counters[FULLEST] = row + 1, fullest
    wheel.counters[LOST] += lost


@kernel
def clear_arrivals(wheel: Wheel) -> None:
    wheel.counters[ARRIVED] = 0
    for lane in range(wheel.totals.shape[1]):
        wheel.totals[0, lane] = wheel.totals[1, lane] = 0.0


@kernel
def deliver(wheel: Wheel) -> None:
    """Take out what is due, add it up for each lane, and end the round.

    The sums carry their rounding errors (Knuth's two-sum), so they do not depend on the order of sending.
    """
    clear_arrivals(wheel)
    now = wheel.counters[CLOCK]
    bucket = now & (wheel.fill.size - 1)
    slots, totals, errors = wheel.slots[bucket], wheel.totals[0], wheel.totals[1]
    arrived, kept, more = np.uint64(0), np.uint64(0), wheel.arrivals.shape[0] > 1
    for slot in range(wheel.fill[bucket]):
        if slots[slot, _DUE] > now:
            for column in range(slots.shape[1]):
                slots[kept, column] = slots[slot, column]
            kept += np.uint64(1)
            continue
        lane, reward = np.uint64(int(slots[slot, _LANE])), slots[slot, _RECORD]
        wheel.arrival_lanes[arrived], wheel.arrivals[0, arrived] = lane, reward
        if more:
            for field in range(1, wheel.arrivals.shape[0]):
                wheel.arrivals[field, arrived] = slots[slot, _RECORD + field]
        arrived += np.uint64(1)
        total = totals[lane] + reward
        part = total - totals[lane]
        errors[lane] += (totals[lane] - (total - part)) + (reward - part)
        totals[lane] = total
    for each in range(totals.size):
        totals[each] += errors[each]
    wheel.fill[bucket] = kept
    wheel.counters[ARRIVED], wheel.counters[CLOCK] = arrived, now + 1


@entry
def exchange(wheel: Wheel, draws: Draws, actions: Ints, record: Floats, copies: int) -> bool:
    """Send the record if `copies` is 1 or more, then end the round unless more records follow."""
    if copies > 0:
        send(wheel, draws, actions, record)
    if copies <= 1:
        deliver(wheel)
    return has_room(wheel) and wheel.counters[CURSOR] < draws.delays.shape[1]
