"""Exploration mixed into an `EpisodicAgent`, by step or by episode. The base learns from every episode.

by step:     π(a | stage, s) = (1 − α) · base(a | stage, s) + α / K
by episode:  with the probability α the episode follows an exploring plan, and otherwise the base's
"""

from abc import abstractmethod

import numpy as np

from agents.core.episodic_agent import EpisodicAgent
from agents.core.interface import seed_of
from agents.shared.exploration_rate import ExplorationRate
from seqtask_envs.scoring.policies import Plans
from seqtask_envs.support.arrays import Floats, uniform_over


class EpisodicWrapper(EpisodicAgent):
    """The base class of agents that mix exploration into the plans of an `EpisodicAgent`, and plan again when it does.

    Args:
        base: The agent to go around.
        rate: The schedule of α, in which a round is an episode.
        seed: Seeds the actions. By default it is the base's seed.
    """

    def __init__(self, base: EpisodicAgent, rate: ExplorationRate, seed: int | None) -> None:
        self.base = base
        self._rate = rate
        self._inner = inner = base._follower
        rate.undecayed(inner.task, 1)
        self._set_up(inner.tasks, inner.index, seed_of(base) if seed is None else seed, inner)

    @abstractmethod
    def mix(self, plans: Plans, alpha: float) -> Plans:
        """Return the base's `plans` with exploration mixed in at the rate `alpha`."""

    def plan(self) -> Plans:
        """Return the base's plans, mixed with exploration at the rate of the coming episode."""
        return self.mix(self._inner.plans(), self._rate.at(self.task, self.n_episodes + 1))

    def plan_length(self) -> int:
        """Return for how many episodes both the base's plan and α stay the same."""
        return int(min(self._inner.remaining, self._rate.steady_rounds(self.n_episodes + 1)))

    def greedy_plan(self) -> Floats:
        """Return the base's greedy policy."""
        return self._inner.greedy_for(None)


def with_plan(plans: Plans, extra: Floats, alpha: float) -> Plans:
    """Return the mixture that follows the policy `extra` with the probability `alpha`, and otherwise `plans`."""
    policies = np.empty((len(plans.weights) + 1, *plans.policies.shape[1:]))
    policies[:-1], policies[-1] = plans.policies, extra
    return Plans(np.concatenate([(1 - alpha) * plans.weights, [alpha]]), policies)


class MixedSteps(EpisodicWrapper):
    """What `MixedExploration(base, per="step")` is around an `EpisodicAgent`: a step is uniform with probability α."""

    def mix(self, plans: Plans, alpha: float) -> Plans:
        """Return `plans` with the share `alpha` of each step's probability spread over the allowed actions."""
        return Plans(plans.weights, (1 - alpha) * plans.policies + alpha * uniform_over(self.allowed))


class MixedEpisodes(EpisodicWrapper):
    """What `MixedExploration(base, per="episode")` is around an `EpisodicAgent`: α of the episodes are uniform."""

    def mix(self, plans: Plans, alpha: float) -> Plans:
        """Return `plans` with a uniform plan beside them, whose probability is `alpha`."""
        return with_plan(plans, uniform_over(self.allowed), alpha)
