"""Each action's effect at each lag, from totals, trusting only the randomisation.

The totals are regressed on which action was played k periods before, for k up to the maximum lag. The instrument is
the surprise of each draw, ξ(a) = [A = a] − π(a), which no drift of the baseline can be correlated with. The variance
adds up over the draws, whose terms are a martingale's differences.

If the probabilities are not stated, they may have changed unnoticed, as in a ramp-up. A piecewise linear trend is then
taken out of everything, so that each draw is compared only with its neighbours in time.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from seqtask_envs.support.arrays import Floats, Ints
from seqtask_envs.support.checks import InputError

_STRAY_DRAWS = 2
_MOST_CONDITION = 1e10
_DRAWS_IN_A_PIECE = 8
_MOST_PIECES = 200


class Series(NamedTuple):
    """The periods in order. The actions are those other than the baseline."""

    totals: Floats
    played: Floats  # [period][action]: 0 or 1
    surprises: Floats  # [period][action]
    are_estimated: bool  # whether the probabilities behind the surprises are the log's own shares
    starts: Ints  # the first period of each draw
    fewest: int  # the least number of random draws that any action got, the baseline included
    draws: int  # how many were random
    rarest: str  # the label of the action that got the fewest


class LagModel:
    """`effects[action][lag]` is what one period of the action adds that many periods later."""

    def __init__(self, series: Series, max_lag: int) -> None:
        periods, others = series.played.shape
        clusters = (others + 1) * series.fewest / (1 + max_lag * series.draws / periods)
        pieces = _pieces(series, max_lag)
        self.degrees = clusters - (others + 1) - pieces
        regressors = _detrended(_lagged(series.played, max_lag), pieces)
        surprises = _detrended(series.surprises, pieces) if pieces else series.surprises
        instruments = _lagged(surprises, max_lag)
        cross = instruments.T @ regressors
        if self.degrees < 1 or np.linalg.cond(cross) > _MOST_CONDITION:
            advice = "Use a smaller --max-lag, or a longer log"
            if series.fewest <= _STRAY_DRAWS:
                advice = "If that label is a misspelling, correct it; otherwise use a longer log"
            raise InputError(
                f"there are too few draws for lags of up to {max_lag:,}: the rarest action, {series.rarest!r}, was "
                f"drawn {series.fewest:,} times in {periods:,} periods. {advice}"
            )
        centred = _detrended(series.totals, pieces)
        effects = np.linalg.solve(cross, instruments.T @ centred)
        errors = np.append(centred - regressors @ effects, np.zeros(max_lag))
        terms = surprises[:, :, None] * sliding_window_view(errors, max_lag + 1)[:, None]
        by_draw = np.add.reduceat(terms.reshape(periods, -1), series.starts)
        influence = np.linalg.solve(cross, by_draw.T) * np.sqrt(clusters / self.degrees)
        self.effects = effects.reshape(others, max_lag + 1)
        self._influence = influence.reshape(others, max_lag + 1, -1)

    def curves(self, first: int = 0) -> tuple[Floats, Floats]:
        """`[action][lag]`: the effects from the lag `first` on, added up; and their standard errors."""
        errors = np.linalg.norm(self._influence[:, first:].cumsum(axis=1), axis=2)
        return self.effects[:, first:].cumsum(axis=1), errors

    def quantile(self, delta: float) -> float:
        return float(-special.stdtrit(self.degrees, delta / 2))


def _pieces(series: Series, max_lag: int) -> int:
    """The number of straight pieces in the trend that is taken out, or 0 if the probabilities are known."""
    if not series.are_estimated:
        return 0
    most = min(series.draws // _DRAWS_IN_A_PIECE, len(series.totals) // (4 * (max_lag + 1)), _MOST_PIECES)
    return max(most, 1)


def _detrended(columns: Floats, pieces: int) -> Floats:
    """Each column less its least-squares fit by a line with this many straight pieces; with none, less its mean."""
    if pieces == 0:
        return np.asarray(columns - columns.mean(axis=0))
    from scipy.interpolate import make_lsq_spline

    times = np.linspace(0, 1, len(columns))
    knots = np.pad(np.linspace(0, 1, pieces + 1), 1, mode="edge")
    return np.asarray(columns - make_lsq_spline(times, columns, knots, k=1)(times))


def _lagged(columns: Floats, max_lag: int) -> Floats:
    """`[period][action and lag]`, with 0 before the log starts."""
    padded = np.vstack([np.zeros((max_lag, columns.shape[1])), columns])
    return np.array(sliding_window_view(padded, max_lag + 1, axis=0)[:, :, ::-1]).reshape(len(columns), -1)
