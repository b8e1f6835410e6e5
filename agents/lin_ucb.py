"""LinUCB with one shared θ (Chu, Li, Reyzin and Schapire, 2011).

    index(x, a) = φᵀ V⁻¹ b + scale · √(φᵀ V⁻¹ φ),    V = ridge · I + Σ φ φᵀ,    b = Σ reward · φ

It ignores delay: a step's reward is credited to that step's features, unless rewards are attributed.
"""

import math
from typing import NamedTuple

import numpy as np

from agents.driver import KernelAgent
from agents.kernels import Turn, favour_best, policy, update
from seqtask_envs import checks
from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_envs.compiled import kernel
from seqtask_envs.task import Source, Task

MAX_DIMENSION = 256


class LinUCBState(NamedTuple):
    features: Floats  # [context][action][d]
    scale: float
    inverse: Floats  # [lane][d][d]
    response: Floats  # [lane][d]
    solved: Floats  # [d]: V⁻¹ φ


@kernel
def _solve(state: LinUCBState, lane: int, feature: Floats) -> float:
    """Set `solved`, and return φᵀ V⁻¹ φ."""
    variance = 0.0
    for row in range(feature.size):
        total = 0.0
        for column in range(feature.size):
            total += state.inverse[lane, row, column] * feature[column]
        state.solved[row] = total
        variance += total * feature[row]
    return max(variance, 0.0)


@kernel
def _learn(state: LinUCBState, lane: int, feature: Floats, reward: float) -> None:
    """The update of Sherman and Morrison."""
    shrink = 1.0 / (1.0 + _solve(state, lane, feature))
    for row in range(feature.size):
        state.response[lane, row] += reward * feature[row]
        for column in range(feature.size):
            state.inverse[lane, row, column] -= shrink * (state.solved[row] * state.solved[column])


@policy.register
def _policy(state: LinUCBState, turn: Turn, group: int, out: Floats) -> None:
    for action in range(out.shape[0]):
        for lane in range(out.shape[1]):
            index = state.scale * math.sqrt(_solve(state, lane, state.features[group, action]))
            for row in range(state.solved.size):
                index += state.solved[row] * state.response[lane, row]
            out[action, lane] = index
    favour_best(turn, group, out)


@update.register
def _update(state: LinUCBState, turn: Turn) -> None:
    if turn.origins.size:
        for arrival in range(turn.arrived[0]):
            feature = state.features[turn.origins[arrival, 0], turn.origins[arrival, 1]]
            _learn(state, turn.arrival_lanes[arrival], feature, turn.arrival_rewards[arrival])
        return
    for lane in range(turn.actions.size):
        _learn(state, lane, state.features[turn.groups[lane], turn.actions[lane]], turn.rewards[lane])


class LinUCB(KernelAgent):
    """LinUCB on the task's features."""

    def __init__(self, env: Source, scale: float = 1.0, ridge: float = 1.0, seed: int | None = None) -> None:
        self._scale, self._ridge = checks.number("scale", scale, 0), checks.positive("ridge", ridge)
        super().__init__(env, seed)

    def _start(self, task: Task, lanes: int) -> LinUCBState:
        if task.features is None or task.n_groups != task.n_contexts:
            raise InputError("LinUCB needs a task with features and the full policy class")
        size = checks.integer("the features' dimension", task.features.shape[-1], 1, MAX_DIMENSION)
        inverse = np.tile(np.eye(size) / self._ridge, (lanes, 1, 1))
        return LinUCBState(task.features, self._scale, inverse, np.zeros((lanes, size)), np.zeros(size))
