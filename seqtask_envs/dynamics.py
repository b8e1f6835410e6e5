"""The dynamics of every env, written once for single envs, vector envs and the simulator."""

from typing import NamedTuple

import numpy as np

from seqtask_envs.arrays import Floats, Ints, Words
from seqtask_envs.compiled import entry, kernel
from seqtask_envs.problem import NOISES, Problem
from seqtask_envs.streams import STRIDE, advance, normals, uniform
from seqtask_envs.task import Task

BERNOULLI, GAUSSIAN = NOISES.index("bernoulli"), NOISES.index("gaussian")
_FEW_STATES = 12  # up to here a scan on the vector units beats bisection


class World(NamedTuple):
    """A problem under one task. A cell is `context * n_actions + action`."""

    noise: int
    sigma: float
    stages: int
    means: Floats  # [outcome][cell]; the rows, [outcome][row], when resampling
    row_starts: Ints
    thresholds: Floats  # cumulative laws of the next state: [cell][state], then the first state's
    reward_weights: Floats
    groups: Ints
    played: Ints  # [context][action]: the action itself, or its replacement if it is forbidden
    lane_stride: int = 0  # the number of cells, if each lane has Gaussian means of its own


class Lanes(NamedTuple):
    """The state of a block of envs that share a clock."""

    context_streams: Words
    outcome_streams: Words
    contexts: Ints  # of the step just played
    coming: Ints  # the contexts of the next step
    observations: Ints
    actions: Ints
    scratch: Ints
    record: Floats  # [reward, then each outcome][lane]; in an MDP the reward is the return so far


def make_world(problem: Problem, task: Task) -> World:
    contexts, actions, outcomes = problem.means.shape
    laws = problem.weights[None]
    if problem.transitions is not None:
        laws = np.concatenate([problem.transitions.reshape(contexts * actions, -1), laws])
    thresholds = laws.cumsum(axis=1)
    thresholds[thresholds >= thresholds[:, -1:]] = 1.0  # rounding must not reach a state of probability 0
    values = problem.means.reshape(-1, outcomes) if problem.rows is None else problem.rows
    played = np.where(task.allowed, np.arange(actions), task.allowed.argmax(axis=1)[:, None])
    return World(
        NOISES.index(problem.noise),
        problem.sigma,
        problem.stages,
        np.ascontiguousarray(values.T),
        np.zeros(0, np.int64) if problem.row_starts is None else problem.row_starts,
        thresholds,
        np.zeros(outcomes) if callable(task.reward) else task.reward,
        task.groups,
        played[task.groups],
    )


def make_lanes(count: int, outcomes: int) -> Lanes:
    words, ints = np.zeros((2, count), np.uint64), np.zeros((5, count), np.int64)
    return Lanes(
        words[0], words[1], ints[0], ints[1], ints[2], ints[3], ints[4], np.zeros((1 + outcomes, count))
    )


@kernel
def draw_contexts(world: World, lanes: Lanes, stage: int) -> None:
    """Draw the contexts of a step at `stage`, and the observations that the policy class allows."""
    count, states = lanes.coming.size, world.thresholds.shape[1]
    if world.groups.size == 1:
        return
    first, coming, streams = stage * states, lanes.coming, lanes.context_streams
    for lane in range(count):
        coming[lane] = first
    if stage == 0 and states <= _FEW_STATES:
        for threshold in world.thresholds[-1, :-1]:
            for lane in range(count):
                coming[lane] += uniform(streams[lane]) >= threshold
    else:
        for lane in range(count):
            row = lanes.contexts[lane] * world.played.shape[1] + lanes.actions[lane] if stage else -1
            draw, low, high = uniform(streams[lane]), 0, states - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if draw >= world.thresholds[row, middle] else (low, middle)
            coming[lane] += low
    for lane in range(count):
        lanes.observations[lane] = world.groups[np.uint64(coming[lane])]
    advance(lanes.context_streams)


@kernel
def draw_outcomes(world: World, lanes: Lanes, stage: int) -> None:
    """Draw each lane's outcome vector and reward. The noise is the same whichever action was taken."""
    count, n_actions = lanes.actions.size, world.played.shape[1]
    streams, contexts, actions, rewards = (
        lanes.outcome_streams,
        lanes.contexts,
        lanes.actions,
        lanes.record[0],
    )
    for lane in range(count):
        contexts[lane] = lanes.coming[lane]
    if stage == 0:
        for lane in range(count):
            rewards[lane] = 0.0
    for outcome in range(world.means.shape[0]):
        means, values = world.means[outcome], lanes.record[1 + outcome]
        offset = np.uint64(outcome) * STRIDE
        if world.noise == BERNOULLI:
            for lane in range(count):
                values[lane] = means[np.uint64(contexts[lane] * n_actions + actions[lane])]
            for lane in range(count):
                values[lane] = 1.0 if uniform(streams[lane] + offset) < values[lane] else 0.0
        elif world.noise == GAUSSIAN:
            normals(streams, offset, values, lanes.scratch)
            for lane in range(count):
                mean = means[np.uint64(lane * world.lane_stride + contexts[lane] * n_actions + actions[lane])]
                values[lane] = mean + world.sigma * values[lane]
        else:
            for lane in range(count):
                cell = contexts[lane] * n_actions + actions[lane]
                first, rows = world.row_starts[cell], world.row_starts[cell + 1] - world.row_starts[cell]
                values[lane] = means[first + int(uniform(streams[lane]) * rows)]
        weight = world.reward_weights[outcome]
        for lane in range(count):
            rewards[lane] += weight * values[lane]
    used = np.uint64(world.means.shape[0]) * STRIDE
    for lane in range(count):
        streams[lane] += used


@entry
def play(world: World, lanes: Lanes, stage: int) -> None:
    """One step for any actions. The stage −1 only draws an episode's first contexts."""
    if stage >= 0:
        for lane in range(lanes.actions.size):
            lanes.actions[lane] = world.played[lanes.coming[lane], lanes.actions[lane]]
        draw_outcomes(world, lanes, stage)
    draw_contexts(world, lanes, (stage + 1) % world.stages)
