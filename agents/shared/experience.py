"""What an episodic agent learns from: the steps of finished episodes, and the counts that add them up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqtask_envs.jit import Linked, kernel
from seqtask_envs.model.mdp import MDPShape
from seqtask_envs.support.arrays import Bools, Floats, Ints
from seqtask_envs.support.checks import InputError

_ROOM = 8192  # steps that `Counts` adds in one call of its kernel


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


class _Steps(NamedTuple):
    states: Ints
    actions: Ints
    rewards: Floats
    next_states: Ints
    terminated: Bools


@kernel
def _add_steps(
    visits: Floats, rewards: Floats, moves: Floats, steps: _Steps, shows_last_state: bool, count: int
) -> int:
    """Add the first `count` of `steps` to the tables of `Counts`. Return 1, and add none, if any is outside them."""
    states, actions, columns = moves.shape
    faults = 0
    for step in range(count):
        faults |= int(not 0 <= steps.states[step] < states) | int(not 0 <= steps.next_states[step] < states)
        faults |= int(not 0 <= steps.actions[step] < actions)
    if faults:
        return 1
    for step in range(count):
        state, action = np.uint64(steps.states[step]), np.uint64(steps.actions[step])
        visits[state, action] += 1.0
        rewards[state, action] += steps.rewards[step]
        if columns > states and steps.terminated[step]:
            moves[state, action, states] += 1.0
        elif shows_last_state or not steps.terminated[step]:
            moves[state, action, np.uint64(steps.next_states[step])] += 1.0
    return 0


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
        self.visits = np.zeros((mdp.states, n_actions))
        self.rewards = np.zeros((mdp.states, n_actions))
        self.moves = np.zeros((mdp.states, n_actions, mdp.states + (not mdp.shows_stage)))
        self._steps = _Steps(*(np.zeros(_ROOM, kind) for kind in (np.int64, np.int64, float, np.int64, bool)))
        tables = self.visits, self.rewards, self.moves
        self._add = Linked(_add_steps, *tables, self._steps, mdp.shows_last_state)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self):  # the kernel adds to these very arrays
            vars(self)[name][...] = value
        else:
            super().__setattr__(name, value)

    def add(self, states: Ints, actions: Ints, rewards: Floats, next_states: Ints, terminated: Bools) -> None:
        """Count some steps, which are given by the arrays of the same names in `Episodes`."""
        count = len(states)
        if count > _ROOM:
            for first in range(0, count, _ROOM):
                part = slice(first, first + _ROOM)
                self.add(states[part], actions[part], rewards[part], next_states[part], terminated[part])
            return
        steps = self._steps
        steps.states[:count] = states
        steps.actions[:count] = actions
        steps.rewards[:count] = rewards
        steps.next_states[:count] = next_states
        steps.terminated[:count] = terminated
        if self._add.run(count):
            raise InputError(f"a step's state or action is outside the counts' shape, {self.visits.shape}")

    def mean_rewards(self, untried: float = 0.0) -> Floats:
        """Return the mean reward `[state][action]` so far, with the value `untried` where there has been no visit."""
        return np.where(self.visits > 0, self.rewards / np.maximum(self.visits, 1), untried)

    def transitions(self) -> Floats:
        """Return the share of `moves` that went to each next state, with zeros where there has been no visit."""
        return np.asarray(self.moves / np.maximum(self.moves.sum(axis=-1, keepdims=True), 1))
