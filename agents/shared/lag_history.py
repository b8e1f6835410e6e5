"""The history that an online lag regression keeps, and the schedule on which it fits the lags again.

The lags are fitted again ⌈8 · 1.5^k⌉ rounds after the first arrival, for k = 0 to 20.

The history has a fixed number of rows. Whenever that is full, neighbouring rows are merged and the lags are fitted
again. A row then spans twice as many rounds, which is still far shorter than the time for which an agent holds a draw,
so a delay of any length can be learnt.
"""

from typing import NamedTuple

import numpy as np

from agents.core.kernels import fill
from agents.shared.lag_fit import LagFit, absorb, halve, refit, start_lag_fit
from seqtask_envs.jit import kernel
from seqtask_envs.support.arrays import Ints

MEMORY = 1 << 16  # rows of history
ROUNDS, STRIDE = range(2)  # places in `clock`

_REFITS = np.ceil(8 * 1.5 ** np.arange(21)).astype(np.int64)


class LagHistory(NamedTuple):
    """A lag regression for each lane, with its schedule.

    For each round, call `open_round`; add each lane's feature, divided by `clock[STRIDE]`, to the returned row of
    `fit.prefixes`; call `add_total`, and add to the row's count of arrivals if those are counted; then `close_round`.
    """

    fit: LagFit
    refits: Ints  # the rounds after the first arrival
    clock: Ints  # [rounds so far, the rounds in a row of the history]
    done: Ints  # [lane]: refits


def start_lag_history(lanes: int, dimension: int, counted: bool) -> LagHistory:
    """Return an empty `LagHistory`. The arguments are those of `start_lag_fit`."""
    fit = start_lag_fit(lanes, dimension, MEMORY, counted)
    return LagHistory(fit, _REFITS.copy(), np.array([0, 1]), np.zeros(lanes, np.int64))


@kernel
def open_round(history: LagHistory) -> int:
    """Count a new round, and return the row of the history that it belongs to."""
    fit = history.fit
    history.clock[ROUNDS] += 1
    now = history.clock[ROUNDS]
    stride = history.clock[STRIDE]
    row = (now + stride - 1) // stride
    if (now - 1) % stride == 0:
        for lane in range(history.done.size):
            fill(fit.arrived[lane, row], 0.0)
            for entry in range(fit.theta.size):
                fit.prefixes[lane, row, entry] = fit.prefixes[lane, row - 1, entry]
    return int(row)


@kernel
def add_total(history: LagHistory, lane: int, row: int, total: float, unit: float) -> None:
    """Add to a `row` of a `lane` the `total` that arrived in a round, in this `unit`, as `LagFit` describes that."""
    arrived = history.fit.arrived[lane, row]
    if history.fit.counted:
        arrived[0] += total / unit
    else:
        share = 1.0 / history.clock[STRIDE]
        arrived[0] += share * total / unit
        arrived[1] += share * (total != 0)


@kernel
def close_round(history: LagHistory, row: int) -> None:
    """End a round. If it finishes its `row`, take that into each lane's fit."""
    fit = history.fit
    is_finished = history.clock[ROUNDS] % history.clock[STRIDE] == 0
    for lane in range(history.done.size):
        if fit.first[lane] == 0 and fit.arrived[lane, row, 1] > 0:
            fit.first[lane] = row
        if is_finished:
            _update_fit(history, lane, row)
    if is_finished and row == fit.arrived.shape[1] - 1:
        history.clock[STRIDE] *= 2


@kernel
def _update_fit(history: LagHistory, lane: int, row: int) -> None:
    """Take in a finished row of the history: fit the lags again if that is due, and otherwise add it to V and b."""
    fit = history.fit
    done = history.done
    is_due = False
    waited = (row - fit.first[lane]) * history.clock[STRIDE]
    while fit.first[lane] and done[lane] < history.refits.size and waited >= history.refits[done[lane]]:
        done[lane] += 1
        is_due = True
    if row == fit.arrived.shape[1] - 1:
        halve(fit, lane)
        row //= 2
        is_due = fit.first[lane] > 0
    if is_due:
        refit(fit, lane, row)
    elif fit.bins[lane]:
        absorb(fit, lane, row)
