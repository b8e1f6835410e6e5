"""`Problem`: the hidden truth of an env, which only envs and scoring read, and exact values and visits in an MDP."""

import functools
import itertools
from dataclasses import dataclass, replace
from typing import Protocol

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.model.trees import cuts_of
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints, read_only

MAX_ENUMERATED_OUTCOMES = 16
_SOBOL_POINTS_LOG2 = 14


@dataclass(frozen=True, eq=False)
class Population:
    """The finite set of rows from which a feature bandit draws its contexts.

    Attributes:
        features: The values `[row][column]`.
        names: The name of each column.
    """

    features: Floats
    names: tuple[str, ...]

    @functools.cached_property
    def cuts(self) -> tuple[Floats, ...]:
        """For each column, the values at which a policy tree may split it."""
        return tuple(read_only(cuts_of(column)) for column in self.features.T)

    @functools.cached_property
    def space(self) -> gym.spaces.Box:
        """The observation space. It includes 0 in every column, since 0 stands for a hidden value."""
        reach = np.maximum(np.abs(self.features).max(axis=0), 1.0)
        return gym.spaces.Box(-reach, reach, dtype=np.float64)


def numbered_columns(count: int) -> tuple[str, ...]:
    """Return the default names of `count` columns: x0, x1 and so on."""
    return tuple(f"x{column}" for column in range(count))


class RewardMapping(Protocol):
    """The part of a task that turns outcomes into rewards."""

    @property
    def weights(self) -> Floats | None:
        """The weight of each outcome, or None if the reward is a function."""

    def score(self, outcomes: Floats) -> Floats:
        """Return the reward of each outcome vector along the last axis of `outcomes`."""


@dataclass(frozen=True, eq=False)
class Problem:
    """The true distributions of an env's contexts and outcomes.

    An episodic MDP is a problem whose contexts are the pairs (stage, state).

    Attributes:
        means: The mean outcomes `[context][action][outcome]`.
        weights: The probability of each context; in an MDP, of each first state.
        noise: `"bernoulli"` or `"gaussian"`, with independent coordinates; or `"resampled"` from `rows`.
        sigma: The standard deviation of Gaussian noise.
        transitions: In an MDP, the probabilities `[context][action][next state]`. If they do not depend on the stage,
            the first stage's rows are enough.
        rows: The outcome vectors to resample, sorted by cell, which is a context with an action.
        row_starts: Where each cell's rows start, and where the last one's end.
        population: The features of each context, if agents observe those and not an index.
    """

    means: Floats
    weights: Floats
    noise: str = "bernoulli"
    sigma: float = 0.0
    transitions: Floats | None = None
    rows: Floats | None = None
    row_starts: Ints | None = None
    population: Population | None = None

    @property
    def stages(self) -> int:
        """The number of steps in one round: 1 in a bandit, and the episode's length in an MDP."""
        return len(self.means) // len(self.weights)

    @property
    def n_outcomes(self) -> int:
        """The length of the outcome vector."""
        return int(self.means.shape[-1])

    def mean_rewards(self, task: RewardMapping) -> Floats:
        """Return the mean rewards `[context][action]` under `task`.

        They are exact, except for a reward function under Gaussian noise, whose mean comes from Sobol' quadrature.
        """
        if task.weights is not None:
            return task.score(self.means)
        if self.rows is not None and self.row_starts is not None:
            totals = np.add.reduceat(task.score(self.rows), self.row_starts[:-1])
            return np.asarray(totals / np.diff(self.row_starts)).reshape(self.means.shape[:2])
        cells = self.means.reshape(-1, self.n_outcomes)
        if self.noise == "bernoulli":
            corners = self._corners()
            rewards = task.score(corners)
            values = [np.where(corners, mean, 1 - mean).prod(axis=1) @ rewards for mean in cells]
        else:
            from scipy.stats import norm, qmc

            checks.size(
                "the mean of a reward function under Gaussian noise", len(cells) << _SOBOL_POINTS_LOG2
            )
            points = qmc.Sobol(self.n_outcomes, scramble=False).random_base2(_SOBOL_POINTS_LOG2)
            noise = self.sigma * norm.ppf(points + 0.5 / len(points))
            values = [task.score(mean + noise).mean() for mean in cells]
        return np.reshape(values, self.means.shape[:2])

    def state_rewards(self, task: RewardMapping) -> Floats:
        """Return an MDP's mean rewards `[state][action]` under `task`, which are the same at every stage."""
        return replace(self, means=self.means[: len(self.weights)]).mean_rewards(task)

    def reward_range(self, task: RewardMapping) -> tuple[float, float]:
        """Return the least and greatest reward of one step under `task`, if the noise is not Gaussian."""
        if self.rows is not None:
            extremes = task.score(self.rows)
        elif task.weights is None:
            extremes = task.score(self._corners())
        else:
            extremes = task.score(np.array([task.weights < 0, task.weights > 0], dtype=float))
        return float(extremes.min()), float(extremes.max())

    def _corners(self) -> Floats:
        checks.integer(
            "with a reward function, the number of outcomes", self.n_outcomes, 1, MAX_ENUMERATED_OUTCOMES
        )
        return np.array(list(itertools.product((0.0, 1.0), repeat=self.n_outcomes)))


def context_distribution(weights: ArrayLike | None, contexts: int) -> Floats:
    """Return the user's `weights` checked as probabilities of so many `contexts`, or uniform ones if it is None."""
    if weights is None:
        return np.full(contexts, 1 / contexts)
    return checks.distribution("context_weights", weights, "context", length=contexts)


def check_noise(field: str, means: Floats, noise: str, sigma: float) -> float:
    """Check `noise` and `sigma`, and that Bernoulli `means` lie in [0, 1]. Return sigma, or 0 for Bernoulli noise.

    An error about the means calls them `field`.
    """
    sigma = checks.positive("sigma", sigma)
    if checks.choice("noise", noise, ("bernoulli", "gaussian")) == "gaussian":
        return checks.spread("sigma", sigma)
    outside = (means < -1e-12) | (means > 1 + 1e-12)
    checks.refuse_cells(field, means, outside, 'a Bernoulli mean must be in [0, 1] (or use noise="gaussian")')
    return 0.0


def action_values(rewards: Floats, transitions: Floats | None, allowed: Bools | None = None) -> Floats:
    """Return the optimal Q-values `[...][context][action]` of an MDP's mean `rewards`, by backward induction.

    `transitions` are as in `Problem`; in a bandit they are None, and the Q-values are the rewards themselves. Later
    steps take only the actions that are `allowed[state][action]`, by default all.
    """
    if transitions is None:
        return rewards
    states = transitions.shape[-1]
    values = rewards.copy()
    for first in range(rewards.shape[-2] - 2 * states, -1, -states):
        following = values[..., first + states : first + 2 * states, :]
        later = following.max(axis=-1, where=True if allowed is None else allowed, initial=-np.inf)
        step = transitions[first % len(transitions) :][:states]
        values[..., first : first + states, :] += np.einsum("san,...n->...sa", step, later)
    return values


def occupancy(policy: Floats, weights: Floats, transitions: Floats | None) -> Floats:
    """Return the probability that one round under `policy[...][context][action]` visits each context.

    `weights` and `transitions` are as in `Problem`, with the transitions of every stage.
    """
    states = len(weights)
    visits = np.zeros(policy.shape[:-1])
    visits[..., :states] = weights
    if transitions is not None:
        for first in range(0, len(transitions) - states, states):
            now = slice(first, first + states)
            visits[..., first + states : first + 2 * states] = np.einsum(
                "...s,...sa,san->...n", visits[..., now], policy[..., now, :], transitions[now]
            )
    return visits
