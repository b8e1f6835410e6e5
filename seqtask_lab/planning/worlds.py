"""The problems that a plan is tried on, and what a run's counts would cost in the later task."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from agents.offline import ratio
from seqtask_envs.arrays import Floats, Ints, greedy, sum_groups
from seqtask_envs.checks import InputError
from seqtask_lab.data.observations import Observations
from seqtask_lab.simulation.metrics import worst_case_simple_regret

PILOT_WORLDS = 48
_LATER_DRAWS = 200_000  # cells × draws for each scenario and world
_PRIOR_ROWS = 2


class Worlds(Protocol):
    """
    Attributes:
        means: The present reward, `[world][context][action]`, with Gaussian noise `sigma`.
        groups: The present policy class.
    """

    means: Floats
    weights: Floats
    groups: Ints
    sigma: float
    scenarios: list[str]

    def simple_regret(self, counts: Floats) -> Floats:
        """`[scenario][world][replicate]`, from the pulls `[world][replicate][context][action]`."""


class Guess:
    """Table 2 of Xu, Zhang and Murphy (2024): two actions, and a later reward with the gap that is hardest to see."""

    def __init__(self, gap: float, sigma: float) -> None:
        self.means, self.sigma = np.array([[[gap, 0.0]]]), sigma
        self.weights, self.groups = np.ones(1), np.zeros(1, np.int64)
        self.scenarios = ["another reward, with the worst gap"]

    def simple_regret(self, counts: Floats) -> Floats:
        errors = self.sigma * np.sqrt(ratio(np.ones(1), counts, np.inf).sum(axis=(-1, -2)))
        return worst_case_simple_regret(errors)[None]


@dataclass(frozen=True)
class Scenario:
    name: str
    reward: int  # an index into the observations' rewards
    groups: Ints


class Pilot:
    """Worlds drawn from a normal approximation to the posterior of every cell's means.

    A cell has one imagined row at the grand mean, and its covariance has two at the log's overall covariance, so
    a thin or empty cell is very uncertain. The later means are drawn given the present ones, and the later
    learner's errors are taken as Gaussian given its counts. Every candidate meets the same draws.
    """

    def __init__(self, data: Observations, groups: Ints, scenarios: list[Scenario], seed: int) -> None:
        self.groups, self._scenarios, self._seed = groups, scenarios, seed
        self.scenarios = [scenario.name for scenario in scenarios]
        for reward in data.rewards:
            if np.ptp(reward.values) == 0:
                raise InputError(
                    f"the reward {reward.text} never varies in the pilot, so its noise is unknown"
                )
        self._data, self._counts = data, data.sums()
        self.weights = self._counts.sum(axis=1) / self._counts.sum()
        variance = self._covariance(0, 0)
        self.sigma = float(np.sqrt((variance * self._counts).sum() / self._counts.sum()))
        half = np.random.default_rng(seed).standard_normal((PILOT_WORLDS // 2, *data.shape))
        self._surprise = np.concatenate([half, -half]) * np.sqrt(variance / (self._counts + 1))
        self.means = self._centre(0) + self._surprise
        self._laws = [self._later_law(scenario.reward) for scenario in scenarios]

    def _centre(self, reward: int) -> Floats:
        values = self._data.rewards[reward].values
        return np.asarray((self._data.sums(values) + values.mean()) / (self._counts + 1))

    def _covariance(self, first: int, second: int) -> Floats:
        a, b = (values - values.mean() for values in (self._data.rewards[i].values for i in (first, second)))
        within = self._data.sums(a * b) - ratio(self._data.sums(a) * self._data.sums(b), self._counts, 0.0)
        return np.asarray(
            (within + _PRIOR_ROWS * (a * b).mean()) / (np.maximum(self._counts - 1, 0) + _PRIOR_ROWS)
        )

    def _later_law(self, reward: int) -> tuple[Floats, Floats, Floats]:
        """The later means' centre in each world, their spread around it, and the variance of one row."""
        variance, shared = self._covariance(reward, reward), self._covariance(0, reward)
        slope = shared / self._covariance(0, 0)
        spread = np.sqrt(np.maximum(variance - slope * shared, 0) / (self._counts + 1))
        return self._centre(reward) + slope * self._surprise, spread, variance

    def simple_regret(self, counts: Floats) -> Floats:
        worlds, replicates = counts.shape[:2]
        draws = int(np.clip(_LATER_DRAWS // (8 * replicates * self._counts.size), 1, 512))
        regrets, random = (
            np.zeros((len(self._laws), worlds, replicates)),
            np.random.default_rng(self._seed + 1),
        )
        for world, pulls in enumerate(counts):
            truth_luck, error_luck = random.standard_normal((2, draws, *pulls.shape))
            for scenario, (centre, spread, variance), out in zip(
                self._scenarios, self._laws, regrets, strict=True
            ):
                means, groups = centre[world] + spread * truth_luck, scenario.groups
                values = sum_groups(self.weights[:, None] * means, groups)
                seen = self.weights[:, None] * (pulls > 0)
                errors = np.sqrt(ratio(variance, pulls, 0.0)) * error_luck
                # Each draw is used with both signs, which halves the noise of the comparison.
                for estimates in (means + errors, means - errors):
                    policy = greedy(ratio(sum_groups(seen * estimates, groups), sum_groups(seen, groups)))
                    out[world] += (values.max(axis=-1) - (policy * values).sum(axis=-1)).sum(axis=-1).mean(
                        axis=0
                    ) / 2
        return np.maximum(regrets, 0)
