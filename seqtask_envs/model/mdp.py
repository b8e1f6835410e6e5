"""Finite episodic MDPs as plain data: what an agent is told of one, and the truth that scoring reads."""

from typing import NamedTuple

import numpy as np

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints

MAX_STAGES = 10_000
_MOST_WORK = 2_000_000_000  # multiplications in one backward induction


class MDPShape(NamedTuple):
    """What an agent is told of a finite MDP's episodes. It says nothing of the transitions or the rewards.

    Attributes:
        stages: The most steps in an episode, H.
        states: The number of states.
        shows_stage: Whether the observation is `stage * states + state`, and every episode has all its stages, as in
            seqtask's MDPs. Otherwise it is the state alone, and an episode may terminate early.
        whole_returns: Whether the env pays an episode's return as one sum, and not each step's reward.
        shows_last_state: Whether an episode's last step shows the state that it led to. In `LinearMDP-v0` it shows the
            next episode's first state instead.
    """

    stages: int
    states: int
    shows_stage: bool = False
    whole_returns: bool = False
    shows_last_state: bool = True


class FiniteMDP(NamedTuple):
    """The truth of a finite MDP under one task, which is all that exact scoring needs of any env.

    Attributes:
        start: The probability of each first state.
        transitions: The probabilities `[state][action][next state]`. What a row lacks of 1 is the probability that the
            episode terminates there.
        rewards: The mean rewards `[state][action]`.
        stages: The most steps in an episode.
    """

    start: Floats
    transitions: Floats
    rewards: Floats
    stages: int


def check_size(stages: int, states: int, actions: int) -> None:
    """Raise `InputError` if an MDP with so many `stages`, `states` and `actions` is too large to plan in exactly."""
    checks.integer("stages (the most steps in an episode)", stages, 1, MAX_STAGES)
    checks.size("a table of states × actions × states", states * actions * states)
    checks.size("a table of stages × states × actions", stages * states * actions)
    checks.size("planning over stages × states × actions × states", stages * states**2 * actions, _MOST_WORK)


def played_actions(allowed: Bools) -> Ints:
    """Return the action that an env plays for each `[state][action]`: itself if `allowed`, or the first that is."""
    return np.where(allowed, np.arange(allowed.shape[1]), allowed.argmax(axis=1)[:, None])


def successors_of(transitions: Floats) -> tuple[Ints, Floats]:
    """Return the possible next states of each row of `transitions`, and their probabilities, as `[state][action][k]`.

    A row's next states rise. Rows with fewer than the most are padded at the end with probabilities of 0.
    """
    width = max(int(np.count_nonzero(transitions, axis=-1).max()), 1)
    successors = np.argsort(transitions == 0, axis=-1, kind="stable")[..., :width].copy()
    return successors, np.take_along_axis(transitions, successors, axis=-1)
