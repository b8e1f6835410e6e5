"""A problem: the hidden truth. Only envs and scoring read it."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqtask_envs import checks
from seqtask_envs.arrays import Floats, Ints
from seqtask_envs.checks import InputError
from seqtask_envs.task import Task, TaskSpec

NOISES = ("bernoulli", "gaussian", "resampled")
MAX_ENUMERATED_OUTCOMES = 16
_SOBOL_POINTS_LOG2 = 14


@dataclass(frozen=True, eq=False)
class Problem:
    """Outcome laws and context weights. An episodic MDP is a problem whose contexts are (stage, state).

    Attributes:
        means: `[context][action][outcome]`.
        weights: The law of the context; in an MDP, of the first state.
        noise: One of `NOISES`. Bernoulli and Gaussian coordinates are independent.
        transitions: `[context][action][next state]` in an MDP.
        rows: The outcome vectors to resample, sorted by cell.
        row_starts: Where each cell's rows start, and where the last one's end.
    """

    means: Floats
    weights: Floats
    noise: str = "bernoulli"
    sigma: float = 0.0
    transitions: Floats | None = None
    rows: Floats | None = None
    row_starts: Ints | None = None

    @property
    def stages(self) -> int:
        return len(self.means) // len(self.weights)

    def mean_rewards(self, task: Task) -> Floats:
        """`[context][action]`: exact, but for a reward function under Gaussian noise (Sobol' quadrature)."""
        if not callable(task.reward):
            return task.score(self.means)
        if self.rows is not None and self.row_starts is not None:
            totals = np.add.reduceat(task.score(self.rows), self.row_starts[:-1])
            return np.asarray(totals / np.diff(self.row_starts)).reshape(self.means.shape[:2])
        cells = self.means.reshape(-1, self.means.shape[-1])
        if self.noise == "bernoulli":
            corners = self._corners()
            rewards = task.score(corners)
            values = [np.where(corners, mean, 1 - mean).prod(axis=1) @ rewards for mean in cells]
        else:
            from scipy.stats import norm, qmc

            checks.size(
                "the mean of a reward function under Gaussian noise", len(cells) << _SOBOL_POINTS_LOG2
            )
            points = qmc.Sobol(cells.shape[1], scramble=False).random_base2(_SOBOL_POINTS_LOG2)
            noise = self.sigma * norm.ppf(points + 0.5 / len(points))
            values = [task.score(mean + noise).mean() for mean in cells]
        return np.reshape(values, self.means.shape[:2])

    def _corners(self) -> Floats:
        outcomes = self.means.shape[-1]
        checks.integer("with a reward function, the number of outcomes", outcomes, 1, MAX_ENUMERATED_OUTCOMES)
        return np.array(list(itertools.product((0.0, 1.0), repeat=outcomes)))

    def task(self, spec: TaskSpec | Task, field: str = "task", **known: Any) -> Task:
        """The task that `spec` describes, told the reward's range or noise level but no mean."""
        contexts, actions, outcomes = self.means.shape
        task = Task(actions, contexts, reward=np.eye(1, outcomes)[0], **known).amend(spec, field)
        weights = None if callable(task.reward) else task.reward
        if weights is not None and weights.size != outcomes:
            raise InputError(f"{field}.reward has {weights.size} weights for {outcomes} outcomes")
        if self.noise == "gaussian":
            return task.replace(
                sigma=self.sigma * (1.0 if weights is None else float(np.linalg.norm(weights)))
            )
        if self.rows is not None:
            extremes = task.score(self.rows)
        elif weights is None:
            extremes = task.score(self._corners())
        else:
            extremes = task.score(np.array([weights < 0, weights > 0], dtype=float)) * self.stages
        return task.replace(reward_range=(float(extremes.min()), float(extremes.max())))


def context_law(weights: Any, contexts: int, field: str = "context_weights") -> Floats:
    if weights is None:
        return np.full(contexts, 1 / contexts)
    return checks.distribution(field, weights, "context", length=contexts)


def check_noise(field: str, means: Floats, noise: str, sigma: float) -> float:
    """Check means against their noise. Returns the standard deviation to use."""
    sigma = checks.positive("sigma", sigma)
    if checks.choice("noise", noise, NOISES[:2]) == "gaussian":
        return sigma
    outside = (means < -1e-12) | (means > 1 + 1e-12)
    checks.refuse_cells(field, means, outside, 'a Bernoulli mean must be in [0, 1] (or use noise="gaussian")')
    return 0.0
