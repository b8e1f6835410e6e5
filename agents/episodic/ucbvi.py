"""Upper confidence bound value iteration (Azar, Osband and Munos, 2017), with a bonus that is small enough to use.

In episode k, with rewards from 0 to 1 and n visits to (s, a),

    Q(s, a) = min(steps left, r̂ + P̂ V + scale · √(ln(k + 1) / 2n)),    or the steps left if n = 0

The paper's bonus is larger by a factor of at least the horizon, so its bound on regret is not proved for this one.
"""

import math
from collections.abc import Sequence

import numpy as np

from agents.core.episodic_agent import EpisodicAgent
from seqtask_envs.model.wrapped_tasks import Source
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats


class UCBVI(EpisodicAgent):
    """Follows the optimal policy of the estimated MDP, with a bonus on the rewards of what it has seldom tried.

    Args:
        env: A finite MDP, of which only the tasks are read, or a `Task`.
        scale: Multiplies the bonus.
        seed: Seeds the actions. With None, every agent gets an independent stream.
        reward_range: The least and greatest reward of a step, if the env does not state them; see `EpisodicAgent`.
    """

    def __init__(
        self,
        env: Source,
        scale: float = 1.0,
        seed: int | None = None,
        *,
        reward_range: Sequence[float] | None = None,
    ) -> None:
        self.scale = checks.number("scale", scale, 0, checks.LARGEST)
        super().__init__(env, seed, reward_range=reward_range)

    def plan(self) -> Floats:
        """Return the optimal policy of the estimated MDP with its bonuses."""
        radius = self.scale * self.noise_scale * math.sqrt(2 * math.log(self.n_episodes + 2))
        bonus = radius / np.sqrt(np.maximum(self.counts.visits, 1))
        rewards = self.counts.mean_rewards(untried=math.inf) + bonus
        return self.backward_induction(rewards, self.counts.transitions(), most=self.reward_range[1]).policy

    def greedy_plan(self) -> Floats:
        """Return the optimal policy of the estimated MDP without bonuses, among the actions that have been tried."""
        return self.empirical_plan()
