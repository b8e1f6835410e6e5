"""The dynamics of every env, written once for single envs, vector envs and the simulator."""

from typing import NamedTuple

import numpy as np

from seqtask_envs.engine.streams import STRIDE, Purpose, advance, normals, open_streams, uniform
from seqtask_envs.jit import kernel
from seqtask_envs.model.mdp import played_actions
from seqtask_envs.model.problem import Problem
from seqtask_envs.model.task import Task
from seqtask_envs.support.arrays import Floats, Ints, Words, aligned

BERNOULLI, GAUSSIAN, RESAMPLED = range(3)
OPENING = -1  # in place of a stage: only draw an episode's first contexts

_NOISES = {"bernoulli": BERNOULLI, "gaussian": GAUSSIAN, "resampled": RESAMPLED}
_FEW_STATES = 12  # up to here a scan on the vector units beats a table
_MOST_GUIDES = 1 << 20


class World(NamedTuple):
    """A problem under one task, as arrays for the kernels. A *cell* is `context * n_actions + action`."""

    noise: int
    sigma: float
    stages: int
    means: Floats  # [outcome][cell]; the rows, [outcome][row], when resampling
    row_starts: Ints
    thresholds: Floats  # cumulative distributions of the next state: [cell][state], then the first state's
    guides: Ints  # for each equal part of [0, 1), the least first state that a draw in it can give
    reward_weights: Floats
    groups: Ints
    restricted: bool  # whether any action is forbidden
    played: Ints  # [context][action]: the action itself, or its replacement if it is forbidden
    lane_stride: int = 0  # the number of cells, if each lane has means of its own


class Lanes(NamedTuple):
    """The state of a block of envs that share a clock."""

    context_streams: Words
    outcome_streams: Words
    contexts: Ints  # of the step just played
    coming: Ints  # the contexts of the next step
    observations: Ints
    actions: Ints
    scratch: Ints
    draws: Floats
    record: Floats  # [reward, then each outcome][lane]; in an MDP the reward is the return so far


def make_world(problem: Problem, task: Task) -> World:
    """Return the `World` of `problem` under `task`. Its arrays are copies, so no later edit can reach a kernel."""
    contexts, actions, outcomes = problem.means.shape
    distributions = problem.weights[None]
    if problem.transitions is not None:
        distributions = np.concatenate([problem.transitions.reshape(contexts * actions, -1), distributions])
    thresholds = distributions.cumsum(axis=1)
    thresholds[thresholds >= thresholds[:, -1:]] = 1.0  # rounding must not reach a state of probability 0
    parts = min(4 << len(problem.weights).bit_length(), _MOST_GUIDES)  # a power of 2, so their ends are exact
    values = problem.means.reshape(-1, outcomes) if problem.rows is None else problem.rows
    played = played_actions(task.allowed)
    groups = task.groups.copy() if problem.population is None else np.zeros(contexts, np.int64)
    return World(
        noise=_NOISES[problem.noise],
        sigma=float(problem.sigma),
        stages=problem.stages,
        means=np.array(values.T, np.float64, order="C"),
        row_starts=np.array(() if problem.row_starts is None else problem.row_starts, np.int64),
        thresholds=thresholds,
        guides=np.searchsorted(thresholds[-1], np.arange(parts) / parts, side="right"),
        reward_weights=np.zeros(outcomes) if task.weights is None else task.weights.copy(),
        groups=groups,
        restricted=not task.allowed.all(),
        played=played[groups],
    )


def make_lanes(seeds: Words, outcomes: int) -> Lanes:
    """Return `Lanes` for one env for each of `seeds`, with room for so many `outcomes`."""
    return Lanes(
        context_streams=open_streams(seeds, Purpose.CONTEXTS),
        outcome_streams=open_streams(seeds, Purpose.OUTCOMES),
        contexts=np.zeros(seeds.size, np.int64),
        coming=np.zeros(seeds.size, np.int64),
        observations=np.zeros(seeds.size, np.int64),
        actions=aligned(seeds.shape).view(np.int64),
        scratch=np.zeros(seeds.size, np.int64),
        draws=aligned(seeds.shape),
        record=aligned((1 + outcomes, seeds.size)),
    )


@kernel
def _draw_first_states(world: World, streams: Words, draws: Floats, out: Ints) -> None:
    thresholds = world.thresholds[-1]
    for lane in range(out.size):
        draws[lane] = uniform(streams[lane])
    if thresholds.size <= _FEW_STATES:
        for lane in range(out.size):
            out[lane] = 0
        for state in range(thresholds.size - 1):
            threshold = thresholds[state]
            for lane in range(out.size):
                out[lane] += draws[lane] >= threshold
        return
    for lane in range(out.size):
        draw = draws[lane]
        state = world.guides[np.uint64(int(draw * world.guides.size))]
        # One step is nearly always enough, and this one has no branch to mispredict.
        state += draw >= thresholds[np.uint64(state)]
        while draw >= thresholds[np.uint64(state)]:
            state += 1
        out[lane] = state


@kernel
def _draw_next_states(world: World, lanes: Lanes, stage: int) -> None:
    states = world.thresholds.shape[1]
    for lane in range(lanes.coming.size):
        cell = lanes.contexts[lane] * world.played.shape[1] + lanes.actions[lane]
        draw = uniform(lanes.context_streams[lane])
        low = 0
        high = states - 1
        while low < high:
            middle = (low + high) // 2
            if draw >= world.thresholds[cell, middle]:
                low = middle + 1
            else:
                high = middle
        lanes.coming[lane] = stage * states + low


@kernel
def _draw_contexts(world: World, lanes: Lanes, stage: int) -> None:
    """Draw the contexts of a step at `stage`, and the observations that the policy class allows."""
    if world.groups.size == 1:
        return
    if stage == 0:
        _draw_first_states(world, lanes.context_streams, lanes.draws, lanes.coming)
    else:
        _draw_next_states(world, lanes, stage)
    for lane in range(lanes.coming.size):
        lanes.observations[lane] = world.groups[np.uint64(lanes.coming[lane])]
    advance(lanes.context_streams)


@kernel
def _draw_outcome(world: World, lanes: Lanes, outcome: int) -> None:
    """Draw one coordinate of each lane's outcome vector. The noise is the same whichever action was taken."""
    streams = lanes.outcome_streams
    contexts = lanes.contexts
    actions = lanes.actions
    n_actions = world.played.shape[1]
    means = world.means[outcome]
    values = lanes.record[1 + outcome]
    offset = np.uint64(outcome) * STRIDE
    if world.noise == BERNOULLI:
        for lane in range(values.size):
            values[lane] = means[
                np.uint64(lane * world.lane_stride + contexts[lane] * n_actions + actions[lane])
            ]
        for lane in range(values.size):
            values[lane] = 1.0 if uniform(streams[lane] + offset) < values[lane] else 0.0
    elif world.noise == GAUSSIAN:
        normals(streams, offset, values, lanes.scratch)
        for lane in range(values.size):
            mean = means[np.uint64(lane * world.lane_stride + contexts[lane] * n_actions + actions[lane])]
            values[lane] = mean + world.sigma * values[lane]
    else:
        for lane in range(values.size):
            cell = contexts[lane] * n_actions + actions[lane]
            rows = world.row_starts[cell + 1] - world.row_starts[cell]
            values[lane] = means[world.row_starts[cell] + int(uniform(streams[lane]) * rows)]


@kernel
def _draw_rewards(world: World, lanes: Lanes, stage: int) -> None:
    rewards = lanes.record[0]
    if stage == 0:
        for lane in range(rewards.size):
            rewards[lane] = 0.0
    for outcome in range(world.means.shape[0]):
        _draw_outcome(world, lanes, outcome)
        weight = world.reward_weights[outcome]
        values = lanes.record[1 + outcome]
        for lane in range(rewards.size):
            rewards[lane] += weight * values[lane]
    used = np.uint64(world.means.shape[0]) * STRIDE
    for lane in range(rewards.size):
        lanes.outcome_streams[lane] += used


@kernel
def play(world: World, lanes: Lanes, stage: int) -> int:
    """Play `lanes.actions` at a `stage` of `world`, draw the rewards and next contexts, and return the next stage."""
    if stage != OPENING:
        for lane in range(lanes.actions.size):
            lanes.contexts[lane] = lanes.coming[lane]
        if world.restricted:
            for lane in range(lanes.actions.size):
                lanes.actions[lane] = world.played[lanes.contexts[lane], lanes.actions[lane]]
        _draw_rewards(world, lanes, stage)
    following = stage + 1 if stage + 1 < world.stages else 0
    _draw_contexts(world, lanes, following)
    return following
