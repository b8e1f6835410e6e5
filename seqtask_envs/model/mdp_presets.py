"""The named instances of `TwoTaskMDP-v0` and `DelayedMDP-v0`, each as the keywords that would give it as tables."""

import numpy as np

from seqtask_envs.model.mdp import check_size
from seqtask_envs.support import checks
from seqtask_envs.support.plain import Config

GRID_SIDE = 4
GRID_MOVES = (
    (0, -1),
    (1, 0),
    (0, 1),
    (-1, 0),
)  # in (row, column): left, down, right and up, as in FrozenLake
GRID_GOALS = ((0, 2), (3, 3))  # the near one and the far one


def corridor(epsilon: float, depth: int = 8, leave: float = 0.4) -> Config:
    """Return a corridor of the states 0 to `depth`, and a sink. Action 0 leaves it, and action 1 goes on.

    The first task is best served by leaving at once, and leaving later pays it `leave`. The second is best served at
    the far end, where action 1 pays it `epsilon` more than action 0.
    """
    depth = checks.integer("depth", depth, 1)
    check_size(depth + 1, depth + 2, 2)
    sink = depth + 1
    inside = np.arange(depth)
    transitions = np.zeros((depth + 2, 2, depth + 2))
    transitions[inside, 1, inside + 1] = 1 - 0.2 / depth
    transitions[..., sink] = 1 - transitions.sum(axis=-1)
    means = np.zeros((depth + 2, 2, 2))
    means[inside, 0] = checks.number("leave", leave), 0.2
    means[0, 0] = 0.6, 0.2
    means[depth] = (0.2, 0.5), (0.2, 0.5 + epsilon)
    return {"transitions": transitions, "means": means, "stages": depth + 1, "columns": depth + 2}


def grid(epsilon: float) -> Config:
    """Return a slippery 4 × 4 grid with two goals, and a sink. The state of a cell is `4 * row + column`.

    The first task is best served at the near goal. The far goal pays the second task `epsilon` more than the near one.
    """
    sink = GRID_SIDE**2
    transitions = np.zeros((sink + 1, len(GRID_MOVES), sink + 1))
    for state in range(sink):
        for action, step in enumerate(GRID_MOVES):
            row, column = np.clip(np.add(divmod(state, GRID_SIDE), step), 0, GRID_SIDE - 1)
            transitions[state, action, row * GRID_SIDE + column] += 0.9
            transitions[state, action, state] += 0.1
    near, far = (row * GRID_SIDE + column for row, column in GRID_GOALS)
    transitions[[near, far, sink]] = np.eye(sink + 1)[sink]
    means = np.zeros((sink + 1, len(GRID_MOVES), 2))
    means[near] = 0.7, 0.45
    means[far] = 0.2, 0.45 + epsilon
    return {"transitions": transitions, "means": means, "stages": 9, "columns": GRID_SIDE}


def span() -> Config:
    """Return a linear MDP whose optimal policy's features span all directions, as Kang and Kumar (2024) require."""
    features = [
        [(6, 4, 0), (0, 9, 1)],
        [(10, 0, 0), (5, 5, 0)],
        [(0, 7, 3), (0, 5, 5)],
        [(4, 0, 6), (3, 0, 7)],
    ]
    next_states = [(8, 2, 0, 0), (0, 0, 3, 7), (0, 4, 1, 5)]
    return {
        "transitions": np.matmul(features, next_states) / 100,
        "means": np.matmul(features, (4, 2, 9)) / 100,
        "features": np.divide(features, 10),
        "start": np.full(4, 0.25),
        "stages": 4,
    }


def decoy() -> Config:
    """Return `span` with a third, poor action whose feature is its own, so that the span condition fails."""
    tables = span()
    features = np.pad(tables["features"], ((0, 0), (0, 1), (0, 1)))
    features[:, 2, 3] = 1.0
    return tables | {
        "transitions": np.pad(tables["transitions"], ((0, 0), (0, 1), (0, 0)), constant_values=0.25),
        "means": np.pad(tables["means"], ((0, 0), (0, 1)), constant_values=0.1),
        "features": features,
    }


def river() -> Config:
    """Return a short RiverSwim (Strehl and Littman, 2008): a small reward downstream, and a large one upstream."""
    transitions = np.zeros((4, 2, 4))
    for state in range(4):
        transitions[state, 0, max(state - 1, 0)] = 1.0
        for step, chance in ((1, 0.6), (0, 0.3), (-1, 0.1)):
            transitions[state, 1, np.clip(state + step, 0, 3)] += chance
    means = np.zeros((4, 2))
    means[0, 0] = 0.1
    means[3, 1] = 0.9
    return {"transitions": transitions, "means": means, "stages": 8, "columns": 4}
