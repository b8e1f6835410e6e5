"""Regression through an unknown delay: what arrives in a round is explained by a weighted mean of earlier features.

Lags are pooled in bins [e_j, e_j+1) that double in length, with weights w_j ≥ 0. Let u_tj be the mean feature of the
rounds that lie in bin j before round t, and c_tj the share of those rounds that exist. With the total Y_t of n_t
arrivals,

    x_t = Σ_j w_j u_tj / Σ_j w_j c_tj,    V = Σ n_t x_t x_tᵀ,    b = Σ Y_t x_t,    θ = (V + I / 4)⁻¹ b

A refit starts from the w that best explain the counts, and then twice fits θ to w, and w to θ and the counts. Where
only sums are seen, n_t is the expected count, and a count only says whether the sum was not 0.
"""

from typing import NamedTuple

import numpy as np

from agents.core.kernels import fill
from agents.shared.solving import (
    Quadratic,
    factorise,
    make_quadratic,
    minimise_non_negative,
    solve_lower,
    solve_upper,
)
from seqtask_envs.jit import kernel, square
from seqtask_envs.support.arrays import Floats, Ints

MAX_DIMENSION = 256
RIDGE = 0.25
_SMOOTHING = 10.0  # the penalty on each weight's distance from an equal share
_ALTERNATIONS = 2
_LEAST_PRESENT = 1e-6
_SQUARES, _ROWS = range(2)


class Moments(NamedTuple):
    """The sufficient statistics for fitting the weight of each bin of lags by least squares."""

    products: Floats  # [bin][bin]
    responses: Floats  # [bin]
    squares: Floats  # [1]


class LagFit(NamedTuple):
    """The history of each lane, with a row for each round from 1, and what has been fitted to it.

    After `halve`, a row stands for several rounds and is treated as one. It has their mean feature, and the total of
    what arrived in them; or, where only sums are seen, the mean of that.
    """

    counted: bool  # whether each arrival is seen
    prefixes: Floats  # [lane][round][d]: the sums of the features so far
    arrived: Floats  # [lane][round][total, count]
    first: Ints  # [lane]: the first round with an arrival, or 0
    bins: Ints  # [lane]: how many there are; none before the first refit
    edges: Ints  # [lane][bin + 1]
    weights: Floats  # [lane][bin]
    gram: Floats  # [lane][d][d]: the lower triangle of V
    response: Floats  # [lane][d]: b
    residuals: Floats  # [lane][Σ Y² / n, rows]
    # Scratch arrays:
    factor: Floats  # [d][d]
    theta: Floats  # [d]
    mixed: Floats  # [d]: x
    row: Floats  # [bin]
    explained: Floats  # [round]: θ times each of one lane's prefixes
    of_counts: Moments
    of_totals: Moments
    quadratic: Quadratic


def start_lag_fit(lanes: int, dimension: int, memory: int, counted: bool) -> LagFit:
    """Return an empty `LagFit` for so many `lanes`, with features of this `dimension` and room for `memory` rows.

    `counted` says whether the number of arrivals is seen, and not only their sum.
    """
    most = memory.bit_length() + 3

    def moments() -> Moments:
        return Moments(np.zeros((most, most)), np.zeros(most), np.zeros(1))

    return LagFit(
        counted=counted,
        prefixes=np.zeros((lanes, memory + 1, dimension)),
        arrived=np.zeros((lanes, memory + 1, 2)),
        first=np.zeros(lanes, np.int64),
        bins=np.zeros(lanes, np.int64),
        edges=np.zeros((lanes, most + 1), np.int64),
        weights=np.zeros((lanes, most)),
        gram=np.zeros((lanes, dimension, dimension)),
        response=np.zeros((lanes, dimension)),
        residuals=np.zeros((lanes, 2)),
        factor=np.zeros((dimension, dimension)),
        theta=np.zeros(dimension),
        mixed=np.zeros(dimension),
        row=np.zeros(most),
        explained=np.zeros(memory + 1),
        of_counts=moments(),
        of_totals=moments(),
        quadratic=make_quadratic(most),
    )


@kernel
def halve(fit: LagFit, lane: int) -> None:
    """Merge each two rows of a full history into one, which frees its second half. Fit the lags again afterwards."""
    share = 1.0 if fit.counted else 0.5
    for row in range(1, fit.prefixes.shape[1] // 2 + 1):
        for entry in range(fit.theta.size):
            fit.prefixes[lane, row, entry] = fit.prefixes[lane, 2 * row, entry] / 2
        for field in range(2):
            pair = fit.arrived[lane, 2 * row - 1, field] + fit.arrived[lane, 2 * row, field]
            fit.arrived[lane, row, field] = share * pair
    fit.first[lane] = (fit.first[lane] + 1) // 2


@kernel
def _rounds_in(fit: LagFit, lane: int, place: int, now: int) -> tuple[int, int, int]:
    """Return (before, last, length): in round `now`, the bin `place` holds the rounds after `before` up to `last`."""
    near = fit.edges[lane, place]
    far = fit.edges[lane, place + 1]
    return max(now - far, 0), max(now - near, 0), far - near


@kernel
def absorb(fit: LagFit, lane: int, now: int) -> None:
    """Add the round `now` of `lane` to V and b, under the present weights of the lags."""
    total = fit.arrived[lane, now, 0]
    count = fit.arrived[lane, now, 1]
    if fit.counted and count == 0:
        return
    mixed = fit.mixed
    fill(mixed, 0.0)
    mass = 0.0
    present = 0.0
    for place in range(fit.bins[lane]):
        weight = fit.weights[lane, place]
        if weight > 0:
            before, last, length = _rounds_in(fit, lane, place, now)
            share = weight / length
            mass += weight
            present += share * (last - before)
            earlier = fit.prefixes[lane, before]
            later = fit.prefixes[lane, last]
            for entry in range(mixed.size):
                mixed[entry] += share * (later[entry] - earlier[entry])
    if present <= _LEAST_PRESENT * mass:
        return
    count = count if fit.counted else present / mass
    for entry in range(mixed.size):
        mixed[entry] /= present
    add_row(fit, lane, mixed, total, count)


@kernel
def add_row(fit: LagFit, lane: int, feature: Floats, total: float, count: float) -> None:
    """Add to V and b of `lane` the `total` of `count` arrivals, each of which is explained by this `feature`."""
    if count == 0:
        return
    for entry in range(feature.size):
        if feature[entry] != 0.0:  # most of an MDP's states and actions are not met
            fit.response[lane, entry] += total * feature[entry]
            weighted = count * feature[entry]
            products = fit.gram[lane, entry]
            for other in range(entry + 1):
                products[other] += weighted * feature[other]
    fit.residuals[lane, _SQUARES] += square(total) / count
    fit.residuals[lane, _ROWS] += 1


@kernel
def estimate(fit: LagFit, lane: int) -> float:
    """Set `theta` for `lane`, and `factor` to the Cholesky factor of V + I / 4. Return the variance of the noise."""
    size = fit.theta.size
    for row in range(size):
        fit.theta[row] = fit.response[lane, row]
        for column in range(row + 1):
            fit.factor[row, column] = fit.gram[lane, row, column]
        fit.factor[row, row] += RIDGE
    factorise(fit.factor, size)
    solve_lower(fit.factor, fit.theta, size)
    unexplained = fit.residuals[lane, _SQUARES]
    for row in range(size):
        unexplained -= square(fit.theta[row])
    solve_upper(fit.factor, fit.theta, size)
    return float((max(unexplained, 0.0) + 1) / (fit.residuals[lane, _ROWS] + 4))


@kernel
def refit(fit: LagFit, lane: int, rounds: int) -> int:
    """Fit the weights, V and b afresh to the first `rounds` rounds. Something must have arrived in them."""
    _set_edges(fit, lane, rounds)
    for stage in range(1 + _ALTERNATIONS):
        if stage:
            estimate(fit, lane)
        _measure(fit, lane, rounds, of_totals=stage > 0)
        _fit_weights(fit, lane, rounds, with_totals=stage > 0)
        fill(fit.gram[lane], 0.0)
        fill(fit.response[lane], 0.0)
        fill(fit.residuals[lane], 0.0)
        for now in range(1, rounds + 1):
            absorb(fit, lane, now)
    return 0


@kernel
def _set_edges(fit: LagFit, lane: int, rounds: int) -> None:
    """Set the bins' edges to 0, 1, 2, 4 and so on up to `rounds`. Two more at the first arrival catch a fixed delay."""
    edge = 0
    count = 0
    while edge < rounds:
        following = 1
        while following <= edge:
            following *= 2
        for extra in (fit.first[lane], fit.first[lane] - 1):
            if edge < extra < following:
                following = extra
        edge = following
        count += 1
        fit.edges[lane, count] = edge
    fit.bins[lane] = count


@kernel
def _measure(fit: LagFit, lane: int, rounds: int, of_totals: bool) -> None:
    """Add up the moments of the regression of the counts on c, or with `of_totals` that of the totals on u · θ.

    In the second, what the mean reward accounts for is taken from both sides.
    """
    moments = fit.of_totals if of_totals else fit.of_counts
    fill(moments.products, 0.0)
    fill(moments.responses, 0.0)
    fill(moments.squares, 0.0)
    arrived = fit.arrived[lane]
    mean = 0.0
    if of_totals and fit.counted:
        count = 0.0
        for now in range(1, rounds + 1):
            mean += arrived[now, 0]
            count += arrived[now, 1]
        mean /= count
    for now in range(1, rounds + 1):
        target = arrived[now, 0] - mean * arrived[now, 1] if of_totals else arrived[now, 1]
        moments.squares[0] += square(target)
        if of_totals:
            explained = 0.0
            for entry in range(fit.theta.size):
                explained += fit.theta[entry] * fit.prefixes[lane, now, entry]
            fit.explained[now] = explained
        for place in range(fit.bins[lane]):
            before, last, length = _rounds_in(fit, lane, place, now)
            value = float(last - before)
            if of_totals:
                value = fit.explained[last] - fit.explained[before] - mean * value
            fit.row[place] = value / length
            moments.responses[place] += fit.row[place] * target
            for other in range(place + 1):
                moments.products[place, other] += fit.row[place] * fit.row[other]


@kernel
def _misfit(moments: Moments, weights: Floats, size: int) -> float:
    """Return the sum of the squared errors of the first `size` of `weights`."""
    total = moments.squares[0]
    for row in range(size):
        total += weights[row] * (moments.products[row, row] * weights[row] - 2 * moments.responses[row])
        for column in range(row):
            total += 2 * weights[row] * moments.products[row, column] * weights[column]
    return float(max(total, 0.0))


@kernel
def _fit_weights(fit: LagFit, lane: int, rounds: int, with_totals: bool) -> None:
    """Fit the lags' weights to the counts, and perhaps the totals, each by the inverse of its present variance."""
    size = fit.bins[lane]
    weights = fit.weights[lane]
    counts_worth = 1.0
    totals_worth = 0.0
    if with_totals:
        if fit.counted:
            counts_worth = 1 / max(_misfit(fit.of_counts, weights, size) / rounds, 0.01)
        else:
            counts_worth = 0.0
            mass = _mass(weights, size)
            for place in range(size):
                weights[place] /= mass
        totals_worth = (rounds + 4) / (_misfit(fit.of_totals, weights, size) + 1)
    problem = fit.quadratic
    for row in range(size):
        problem.target[row] = _SMOOTHING / size + counts_worth * fit.of_counts.responses[row]
        problem.target[row] += totals_worth * fit.of_totals.responses[row]
        for column in range(row + 1):
            entry = counts_worth * fit.of_counts.products[row, column]
            entry += totals_worth * fit.of_totals.products[row, column]
            problem.matrix[row, column] = problem.matrix[column, row] = entry
        problem.matrix[row, row] += _SMOOTHING
    minimise_non_negative(problem, weights, size)
    if _mass(weights, size) <= 1e-9:
        fill(weights, 1 / size)


@kernel
def _mass(weights: Floats, size: int) -> float:
    total = 0.0
    for place in range(size):
        total += weights[place]
    return total
