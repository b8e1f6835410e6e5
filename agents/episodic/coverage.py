"""Whole episodes that seek what is least visited, as in the reward-free exploration of Ménard et al. (2021).

With the probability α, an episode follows the optimal policy of the estimated transitions P̂ for the reward 1 / √n(s,
a), in which an untried action is worth all the steps left. Uniform exploration reaches a far state with a probability
that falls exponentially in its depth; this plan heads for it.
"""

import math

import numpy as np

from agents.core.episodic_agent import EpisodicAgent
from agents.core.interface import Agent, choose_by_arguments, source_of_tasks
from agents.core.plan_follower import mdp_of
from agents.episodic.fixed_plans import as_episodic
from agents.episodic.mixing import EpisodicWrapper, with_plan
from agents.exploring.turn_taking import TurnTaking
from agents.shared.exploration_rate import Alpha, ExplorationRate
from seqtask_envs.model.wrapped_tasks import Source, tasks_of
from seqtask_envs.scoring.policies import Plans
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError


def covering_plan(agent: EpisodicAgent) -> Floats:
    """Return the policy that seeks the states and actions that `agent` has visited least."""
    visits = agent.counts.visits
    rewards = np.where(visits > 0, 1 / np.sqrt(np.maximum(visits, 1)), math.inf)
    return agent.backward_induction(rewards, agent.counts.transitions(), most=1.0).policy


class _Coverer(EpisodicAgent):
    """The agent that plays the exploring episodes around a base that does not plan."""

    def plan(self) -> Floats:
        return covering_plan(self)


class CoverageExploration(EpisodicWrapper):
    """Spends the share α of the episodes on seeking what is least visited, and follows `base` in the rest.

    Which plan an episode follows is drawn at its start, and the propensities are those of that plan.

    Args:
        base: The agent to go around. An `EpisodicAgent` learns from every episode, and runs in the fast simulator.
            Any other agent sits out the exploring episodes, unless it can learn from actions that it did not choose.
        alpha: A number, `"paper"` or a function of the episode, as in `MixedExploration`.
        seed: Seeds the actions. By default it is the base's seed.
        decay: With it, α in episode t is min(1, alpha · t^(−decay)), and `alpha` may exceed 1.
        until: The last episode that explores. By default every episode may.
        env: An env or a `Task`. It is needed only if `base` is a plain Python agent without a `task` or `env`
            attribute.
    """

    def __init__(
        self,
        base: Agent,
        alpha: Alpha = 0.1,
        seed: int | None = None,
        *,
        decay: float = 0.0,
        until: int | None = None,
        env: Source | None = None,
    ) -> None:
        planning = as_episodic(base)
        if planning is None:
            raise InputError(f"{type(self).__name__} needs an EpisodicAgent as its base")
        super().__init__(planning, ExplorationRate(alpha, decay, until), seed)

    def mix(self, plans: Plans, alpha: float) -> Plans:
        """Return the base's `plans` with the covering plan beside them, whose probability is `alpha`."""
        return with_plan(plans, covering_plan(self), alpha)


def _around_any_agent(
    base: Agent, alpha: Alpha, seed: int | None, decay: float, until: int | None, env: Source | None
) -> Agent | None:
    """Return what `CoverageExploration` is with these arguments, if its base does not plan whole episodes."""
    if as_episodic(base) is not None:
        return None
    source = source_of_tasks(base, env)
    mdp_of(tasks_of(source)[0][0], "CoverageExploration")
    return TurnTaking(base, _Coverer, ExplorationRate(alpha, decay, until), seed, source)


choose_by_arguments(CoverageExploration, _around_any_agent)
