"""Fitting a reward function to late, anonymous sums.

A step's reward is taken to be linear in its features, r = Φθ, and one distribution of lags to serve all steps. That
distribution gives the chance P[b][s] that the reward of step s arrives in the block of steps b. The blocks' sums Y have

    mean PΦθ,    covariance ∝ diag(Pv) − ρ P diag(v) Pᵀ

where v is each reward's variance, of which the features explain the share ρ. The second term is there because a reward
arrives only once: what one block gains, its neighbours lose, so long sums are far less noisy than their parts. The fit
alternates between θ, by Bayesian regression under that covariance, and the lags, by non-negative least squares.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from seqtask_envs.support.arrays import Floats
from wrappers.reward_fit.features import NEXT_STATE, NUMBERS, STATE, Features, Layout
from wrappers.reward_fit.lags import estimate_lags, first_lags
from wrappers.reward_fit.regression import regress
from wrappers.reward_fit.remainder import is_worth_paying
from wrappers.reward_fit.rounds import Lags, Rounds, in_blocks

_ALTERNATIONS = 3
_EXPLAINED = 0.9  # ρ
_LEAST_VARIANCE = 0.2  # of a reward, as a share of the mean of their predicted variances
_MOST_BLOCKS = 4000  # beyond one for each run


@dataclass(frozen=True)
class RewardFit:
    """An estimate of each step's reward, and of how late it arrives.

    Attributes:
        features: The map from a step's inputs to its features.
        coefficients: The weight of each feature.
        lags: The estimated distribution of the delay.
        bounds: The range to which rewards are clipped, so that noise cannot make a step look better than any has been.
        mean: The mean reward of the steps that it was made from.
        steps: The number of those steps.
        pays_remainder: Whether it misses a part of the reward that arrives soon enough to be learnt from.
    """

    features: Features
    coefficients: Floats
    lags: Lags
    bounds: tuple[float, float]
    mean: float
    steps: int
    pays_remainder: bool = False

    def predict(self, inputs: Floats) -> Floats:
        """Return the reward of each step with these `inputs[step][column]`."""
        return self.features.times(inputs, self.coefficients).clip(*self.bounds)


def fit_rewards(inputs: Floats, rounds: Rounds, layout: Layout, earlier: Lags | None = None) -> RewardFit:
    """Fit the rewards of the steps with these `inputs[step][column]` to what arrived in their `rounds`.

    `layout` says what the inputs hold. The lags start from an `earlier` estimate if the runs' first rounds, which
    say most about them, are no longer at hand.
    """
    features = Features.adapted_to(inputs, layout)
    constant = rounds.constant_reward()
    mean = constant or rounds.mean_arrival / rounds.sizes.mean()
    if earlier is not None and rounds.headless.all():
        lags = earlier
    else:
        lags = first_lags(rounds, rounds.steps @ _signals(inputs, features))
    coefficients = np.zeros(features.structure()[0].size)
    coefficients[0] = mean
    rewards = mean * rounds.sizes.astype(np.float64)
    for alternation in range(0 if constant else _ALTERNATIONS):
        if alternation:
            lags = estimate_lags(rounds, rewards)
        coefficients = _deviations(features, inputs, rounds, lags, mean, _variances(rounds, rewards))
        coefficients[0] += mean
        if rounds.flushes.all():  # each round was paid in full, so there are no lags to learn
            break
        rewards = rounds.steps @ features.times(inputs, coefficients)
    fit = RewardFit(features, coefficients, lags, rounds.bounds, mean, len(inputs))
    if constant:
        return fit
    return replace(fit, pays_remainder=is_worth_paying(rounds, lags, rounds.steps @ fit.predict(inputs)))


def _signals(inputs: Floats, features: Features) -> Floats:
    """Return a few plain functions of each step, some of which are likely to move with its reward."""
    numbers = inputs[:, NUMBERS:] - features.centre
    stayed = inputs[:, STATE] == inputs[:, NEXT_STATE]
    return np.column_stack([inputs[:, :NUMBERS], stayed, numbers, numbers**2])


def _variances(rounds: Rounds, rewards: Floats) -> Floats:
    """Return v: how much noise each round's reward adds by arriving at a random time, in proportion."""
    squares = (rewards - rounds.typical_arrival) ** 2
    if rounds.sizes.max() > 1 or not np.ptp(rewards):
        return rounds.sizes.astype(np.float64)
    return np.asarray(_LEAST_VARIANCE + squares / squares.mean(), np.float64)


def _deviations(
    features: Features, inputs: Floats, rounds: Rounds, lags: Lags, mean: float, variances: Floats
) -> Floats:
    """Return the coefficients that give each reward's deviation from `mean`, if the `lags` are right."""
    groups, families = features.structure()
    length = 1 + max(lags.spread // 4, rounds.run.size // _MOST_BLOCKS)
    blocks = in_blocks(rounds, lags, length)
    shares = blocks.shares
    if not shares.shape[0]:
        return np.zeros(groups.size)
    targets = blocks.sums(rounds, rounds.typical_arrival) - mean * (shares @ rounds.sizes)
    scale = np.abs(targets).max() or 1.0
    table = np.column_stack([features.summed((shares @ rounds.steps).tocsc(), inputs), targets / scale])
    shared = shares @ sparse.diags_array(variances) @ shares.T
    covariance = (sparse.diags_array(shares @ variances) - _EXPLAINED * shared).tocsc()
    whitened = splu(covariance, permc_spec="NATURAL", diag_pivot_thresh=0).solve(table)
    return scale * regress(table.T @ whitened, len(table), groups, families)
