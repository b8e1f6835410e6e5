"""Posterior sampling for reinforcement learning (Osband, Russo and Van Roy, 2013).

Each plan is the optimal policy of one MDP drawn from the posterior. With S states, and rewards from 0 to 1,

    P(· | s, a) ~ Dirichlet(moves + 1 / S),    r(s, a) ~ N((Σ rewards + ½) / (n + 1), ¼ / (n + 1))
"""

import numpy as np

from agents.core.episodic_agent import EpisodicAgent
from seqtask_envs.support.arrays import Floats


def draw_transitions(moves: Floats, rng: np.random.Generator) -> Floats:
    """Draw transitions with `rng`, from the Dirichlet posterior after `moves[state][action][next state]`."""
    draws = rng.standard_gamma(moves + 1 / moves.shape[-1])
    return np.asarray(draws / draws.sum(axis=-1, keepdims=True))


class PSRL(EpisodicAgent):
    """Posterior sampling: follows the optimal policy of an MDP drawn from the posterior, and then draws again.

    The prior of each mean reward is normal, with the centre of `reward_range` as its mean and half of that range as its
    standard deviation. Late rewards are credited to the episode in which they arrive; `LagPSRL` allows for the delay.

    Args:
        env: A finite MDP, of which only the tasks are read, or a `Task`.
        seed: Seeds the draws and the actions. With None, every agent gets independent streams.
        reward_range: The least and greatest reward of a step, if the env does not state them; see `EpisodicAgent`.
    """

    def plan(self) -> Floats:
        """Draw an MDP from the posterior, and return its optimal policy."""
        low, high = self.reward_range
        noise = self.noise_scale
        prior = (2 * noise / (high - low)) ** 2 if high > low else 1.0  # how many rewards the prior is worth
        weights = self.counts.visits + prior
        means = (self.counts.rewards + prior * (low + high) / 2) / weights
        rewards = means + noise / np.sqrt(weights) * self.rng.standard_normal(means.shape)
        return self.backward_induction(rewards, draw_transitions(self.counts.moves, self.rng)).policy

    def greedy_plan(self) -> Floats:
        """Return the optimal policy of the estimated MDP, among the actions that have been tried."""
        return self.empirical_plan()
