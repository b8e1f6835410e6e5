"""What an episodic agent learns from: the steps of finished episodes, and the counts that add them up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqtask_envs.model.mdp import MDPShape
from seqtask_envs.support.arrays import Bools, Floats, Ints


class Episodes(NamedTuple):
    """Some finished episodes. The first six arrays have an entry for each step, in the order of play.

    Attributes:
        stages: How many steps of its episode came before each step.
        states: The state in which each step was taken.
        actions: The action that was played.
        rewards: The reward that the agent received. Where rewards come added up, as whole returns or in bags, all that
            arrived during an episode is spread evenly over its steps.
        next_states: The state that the step led to.
        terminated: Whether nothing can follow the step. A time limit's last step is not marked.
        lengths: The number of steps in each episode.
        totals: The sum of the rewards that arrived during each episode. Without delay, that is its return.
        arrivals: How many whole returns make up each of `totals`; NaN if the env does not show that.
    """

    stages: Ints
    states: Ints
    actions: Ints
    rewards: Floats
    next_states: Ints
    terminated: Bools
    lengths: Ints
    totals: Floats
    arrivals: Floats

    @classmethod
    def join(cls, parts: "Sequence[Episodes]") -> "Episodes":
        """Return the episodes of all the `parts`, in order."""
        return parts[0] if len(parts) == 1 else cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def spread(self) -> "Episodes":
        """Return these episodes with each one's total spread evenly over its steps, as their `rewards`."""
        return self._replace(rewards=np.repeat(self.totals / self.lengths, self.lengths))


class Counts:
    """The sufficient statistics of the steps taken in a finite MDP, pooled over its stages.

    Args:
        mdp: The shape of the MDP.
        n_actions: The number of actions.

    Attributes:
        visits: How many steps took each action in each state, as `[state][action]`.
        rewards: The sum of those steps' rewards.
        moves: How many steps led to each state, as `[state][action][next state]`. If episodes can terminate early, one
            more column counts the steps that did so.
    """

    def __init__(self, mdp: MDPShape, n_actions: int) -> None:
        self._mdp = mdp
        self.visits = np.zeros((mdp.states, n_actions))
        self.rewards = np.zeros((mdp.states, n_actions))
        self.moves = np.zeros((mdp.states, n_actions, mdp.states + (not mdp.shows_stage)))

    def add(self, states: Ints, actions: Ints, rewards: Floats, next_states: Ints, terminated: Bools) -> None:
        """Count some steps, which are given by the arrays of the same names in `Episodes`."""
        cells = states * self.visits.shape[1] + actions
        np.add.at(self.visits.reshape(-1), cells, 1.0)
        np.add.at(self.rewards.reshape(-1), cells, rewards)
        if not self._mdp.shows_stage:
            next_states = np.where(terminated, self._mdp.states, next_states)
        elif not self._mdp.shows_last_state:
            cells, next_states = cells[~terminated], next_states[~terminated]
        np.add.at(self.moves.reshape(-1), cells * self.moves.shape[2] + next_states, 1.0)

    def mean_rewards(self, untried: float = 0.0) -> Floats:
        """Return the mean reward `[state][action]` so far, with the value `untried` where there has been no visit."""
        return np.where(self.visits > 0, self.rewards / np.maximum(self.visits, 1), untried)

    def transitions(self) -> Floats:
        """Return the share of `moves` that went to each next state, with zeros where there has been no visit."""
        return np.asarray(self.moves / np.maximum(self.moves.sum(axis=-1, keepdims=True), 1))
