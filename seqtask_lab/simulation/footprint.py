"""How much memory one replicate needs while it runs."""

from typing import Any

import numpy as np

from wrappers.stack import delay_layers, schedule_holder

_QUEUE_SLACK = 8  # spare slots and buckets, and the copies made while the queue grows


def lane_bytes(env: Any, agent: Any, rounds: int, logged: bool) -> int:
    """An upper estimate: the agent's state, the tallies, the rewards in flight, and the log if one is kept."""
    holder = schedule_holder(env)
    contexts, actions, outcomes = holder.schedule.problem.means.shape if holder else (1, 1, 1)
    total = 1024 + 8 * 10 * contexts * actions + _own_bytes(getattr(agent, "_state", None))
    for layer in delay_layers(env):
        waiting = layer.delay_model.in_flight(rounds)
        total += int(_QUEUE_SLACK * 8 * (3 + outcomes) * max(waiting, 256))
    return total + logged * rounds * 8 * 3 * (6 + actions + outcomes)


def _own_bytes(state: Any) -> int:
    """The arrays of a one-lane state that have an axis of length 1, as those with a lane axis do."""
    if isinstance(state, tuple):
        return sum(map(_own_bytes, state))
    return state.nbytes if isinstance(state, np.ndarray) and 1 in state.shape else 0
