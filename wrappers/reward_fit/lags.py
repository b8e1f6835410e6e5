"""Estimating the delay's distribution from what has arrived, as a histogram whose bins adapt."""

from dataclasses import replace

import numpy as np
from scipy import fft
from scipy.optimize import nnls

from seqtask_envs.support.arrays import Floats, Ints
from wrappers.reward_fit.rounds import Lags, Rounds

MAX_LAG = 1024
_HALVINGS = 3
_REWEIGHTINGS = 4  # of the sums and the counts, each by its noise
_HEAVY = 0.2  # a bin with more of the chance is halved
_LIGHT = 0.004  # and one with less is emptied
_TAIL = 0.03  # long lags look alike and so collect noise; this much of the tail is cut off
_SMOOTHING = 30.0  # the penalty on the difference between neighbouring bins' chances
_STANDS_OUT = 10.0  # times the median lag's strength


def first_lags(rounds: Rounds, signals: Floats) -> Lags:
    """Return a first estimate, for which no rewards need be known. `signals[round][signal]` may bear on them."""
    lag, stands_out = _sharpest_lag(rounds, signals)
    if rounds.counts is not None and not (stands_out and rounds.headless.all()):
        return _histogram(rounds, np.full(rounds.run.size, rounds.mean_arrival), [lag])
    if stands_out:  # a step's observation is the last one's next observation, so `lag` may be one off
        lag = next((earliest for earliest in _earliest(rounds) if abs(earliest - lag) <= 1), lag)
        return Lags(np.eye(1, lag + 1, lag)[0], 1.0)
    something = rounds.arrived != 0  # in place of the counts
    proxy = replace(rounds, arrived=something / max(something.mean(), 1e-12))
    return _histogram(proxy, np.ones(something.size), [])


def estimate_lags(rounds: Rounds, rewards: Floats) -> Lags:
    """Return the distribution that best explains the sums and the counts, if the rounds earned these `rewards`."""
    return _histogram(rounds, rewards, [_sharpest_lag(rounds, rewards[:, None])[0]])


def _lag_count(rounds: Rounds) -> int:
    """Return the number of lags that `rounds` can tell something about."""
    lengths = (rounds.lengths - rounds.flushed) // np.where(rounds.headless, 3, 1)
    return int(np.clip(min(lengths.max(), rounds.run.size // 3), 1, MAX_LAG))


def _earliest(rounds: Rounds) -> list[int]:
    """Return the least age of a run at which something has arrived, in a list that is empty if nothing has."""
    something = (rounds.arrived if rounds.counts is None else rounds.counts) != 0
    ages = rounds.age[something & ~rounds.flushes & ~rounds.headless[rounds.run]]
    return [int(ages.min())] if ages.size else []


def _sharpest_lag(rounds: Rounds, signals: Floats) -> tuple[int, bool]:
    """Return the lag at which changes in the sums best follow changes in `signals`, and whether it stands out."""
    count = _lag_count(rounds)
    size = fft.next_fast_len(len(signals) + count, real=True)
    sums = fft.rfft(np.diff(rounds.arrived, prepend=0) * ~(rounds.flushes | (rounds.age == 0)), size)
    strength = np.zeros(count)
    for signal in signals.T:
        if (changes := np.diff(signal, prepend=signal[0])).any():
            changes /= np.abs(changes).max()
            products = fft.irfft(sums * fft.rfft(changes, size).conj(), size)[:count]
            strength += products**2 / (changes @ changes)
    return int(strength.argmax()), bool(strength.max() > _STANDS_OUT * np.median(strength))


def _histogram(rounds: Rounds, rewards: Floats, suspects: list[int]) -> Lags:
    """Regress the sums and the counts on the earlier `rewards`, with one chance for each bin of lags.

    The bins grow geometrically. The earliest arrival and each of the `suspects` get a bin of their own, which is how a
    fixed delay is found exactly.
    """
    count = _lag_count(rounds)
    whole = (rounds.flushed & ~rounds.headless)[rounds.run]
    delivered = 1.0 if rounds.counts is None or not whole.any() else min(rounds.counts[whole].mean(), 1.0)
    rows = np.flatnonzero(~rounds.flushes & ~(rounds.headless[rounds.run] & (rounds.age < count)))
    if not rows.size:
        return Lags(np.zeros(1), delivered)
    series = [(rewards, rounds.arrived)]  # each is what was sent and what was seen
    if (
        rounds.counts is not None
    ):  # with the mean taken out, the sums' noise is nearly independent of the counts'
        mean = rounds.mean_arrival
        series = [
            (rewards - mean, rounds.arrived - mean * rounds.counts),
            (np.ones(rewards.size), rounds.counts),
        ]
    least_noises = 1e-6 * np.array([np.mean(rounds.arrived**2) or 1.0, 1.0])[: len(series)]
    noises = np.maximum([np.var(seen[rows]) for _, seen in series], least_noises)

    alone = np.array([*suspects, *_earliest(rounds)])
    edges = np.concatenate([[0, count], np.sqrt(2) ** np.arange(21), alone, alone + 1])
    edges = np.unique(edges.round().clip(0, count)).astype(np.int64)
    for _ in range(_HALVINGS + 1):
        tables = [
            np.column_stack([_lagged(sent, rounds.age, rows, edges), seen[rows]]) for sent, seen in series
        ]
        moments = np.array([table.T @ table for table in tables])
        for _ in range(_REWEIGHTINGS):
            weights = _non_negative(np.tensordot(1 / noises, moments, 1))
            errors = np.append(weights, -1)
            noises = np.maximum(errors @ moments @ errors / rows.size, least_noises)
        widths = np.diff(edges)
        heavy = (weights > _HEAVY * weights.sum()) & (widths > 1)
        if not heavy.any():
            break
        edges = np.union1d(edges, (edges[:-1] + widths // 2)[heavy])

    total = weights.sum()
    weights[(weights < _LIGHT * total) | (weights[::-1].cumsum()[::-1] < _TAIL * total)] = 0
    if (
        rounds.counts is None and not whole.any()
    ):  # the rewards' scale and the chance of loss cannot be told apart
        total = delivered
    if weights.any():
        weights *= min(total, delivered) / weights.sum()
    return Lags(np.repeat(weights / widths, widths), delivered)


def _lagged(sent: Floats, age: Ints, rows: Ints, edges: Ints) -> Floats:
    """Return `[row][bin]`: what would arrive in the rounds `rows` if every lag were uniform on that bin."""
    before = np.append(0, sent.cumsum())
    reached = before[rows[:, None] + 1 - np.minimum(edges, age[rows, None] + 1)]
    return np.asarray(-np.diff(reached) / np.diff(edges), np.float64)


def _non_negative(moments: Floats) -> Floats:
    """Return the smooth weights w ≥ 0 that minimise |Xw − y|², given the `moments` [X y]ᵀ[X y]."""
    gram = moments[:-1, :-1]
    bins = len(gram)
    differences = np.diff(np.eye(bins + 1, bins), axis=0)  # the last is from a weight of 0 past the end
    root = np.linalg.cholesky(
        gram + _SMOOTHING * differences.T @ differences + 1e-13 * gram.trace() * np.eye(bins)
    )
    return np.asarray(nnls(root.T, np.linalg.solve(root, moments[:-1, -1]), maxiter=100 * bins)[0])
