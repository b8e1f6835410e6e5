"""The shape of an algorithm: a state, `policy` and `update`. Drivers do the sampling.

Arrays have the lane, one for each replicate, as their last axis.
"""

from typing import Any, NamedTuple

import numpy as np

from seqtask_envs.arrays import Bools, Floats, Ints, Words
from seqtask_envs.compiled import by_state, kernel
from seqtask_envs.streams import uniform


class Turn(NamedTuple):
    """All that an algorithm sees of a step."""

    allowed: Bools  # [group][action]
    streams: Words  # drivers draw the action from these; an algorithm may fork them
    groups: Ints  # the observations that were acted on
    actions: Ints  # the actions that were played
    rewards: Floats  # the sum of each lane's arrivals
    arrived: Ints  # [1]: how many arrivals there are; without delay, one for each lane
    arrival_lanes: Ints
    arrival_rewards: Floats
    origins: Ints  # [arrival][group, action] if rewards are attributed; otherwise empty
    scratch: Floats  # [2][lane]


@by_state
def policy(state: Any, turn: Turn, group: int, out: Floats) -> None:
    """Write to `out[action][lane]` the action probabilities at the observation `group`."""
    raise NotImplementedError(type(state).__name__)


@by_state
def update(state: Any, turn: Turn) -> None:
    """Learn from a step. The default is for algorithms that do not learn."""


@kernel
def fill(values: Floats, value: float) -> None:
    for index in range(values.size):
        values[index] = value


@kernel
def favour_best(turn: Turn, group: int, scores: Floats) -> None:
    """Turn `scores[action][lane]` into probabilities that are uniform over the allowed maximisers."""
    best, ties, lanes = turn.scratch[0], turn.scratch[1], scores.shape[1]
    for lane in range(lanes):
        best[lane], ties[lane] = -np.inf, 0.0
    for action in range(scores.shape[0]):
        if turn.allowed[group, action]:
            for lane in range(lanes):
                best[lane] = scores[action, lane] if scores[action, lane] > best[lane] else best[lane]
    for action in range(scores.shape[0]):
        hit = 1.0 if turn.allowed[group, action] else 0.0
        for lane in range(lanes):
            scores[action, lane] = hit if scores[action, lane] == best[lane] else 0.0
            ties[lane] += scores[action, lane]
    for lane in range(lanes):
        ties[lane] = 1.0 / ties[lane]
    for action in range(scores.shape[0]):
        for lane in range(lanes):
            scores[action, lane] *= ties[lane]


@kernel
def play_choice(choices: Ints, out: Floats) -> None:
    """Give each lane's chosen action the probability 1."""
    for action in range(out.shape[0]):
        for lane in range(out.shape[1]):
            out[action, lane] = 1.0 if choices[lane] == action else 0.0


@kernel
def count_allowed(turn: Turn, group: int) -> int:
    count = 0
    for action in range(turn.allowed.shape[1]):
        count += turn.allowed[group, action]
    return count


@kernel
def nth_allowed(turn: Turn, group: int, position: int) -> int:
    """The allowed actions in rotation."""
    position %= count_allowed(turn, group)
    action = -1
    while position >= 0:
        action += 1
        position -= turn.allowed[group, action]
    return action


@kernel
def sample(turn: Turn, group: int, chances: Floats) -> None:
    """Draw the action of each lane that observes `group`, by inverting the cumulative probabilities."""
    left, actions, groups = turn.scratch[0], turn.actions, turn.groups
    for lane in range(left.size):
        draw = uniform(turn.streams[lane])
        left[lane] = draw if groups[lane] == group else -1.0
    for action in range(chances.shape[0]):
        for lane in range(left.size):
            reached = (left[lane] >= 0.0) & (chances[action, lane] > 0.0)
            actions[lane] = action if reached else actions[lane]
            left[lane] -= chances[action, lane]
