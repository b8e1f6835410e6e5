"""Running sums from which the offline learners are fitted, so that the simulator keeps no log."""

import math
from typing import Any, NamedTuple

import numpy as np

from seqtask_envs.arrays import Floats, Ints
from seqtask_envs.compiled import entry, inlined


class Tallies(NamedTuple):
    """Sums `[lane][context][action]` of the reward under the later task."""

    weighted: bool
    augmented: bool
    settle: int  # an arrival counts only once the action has stood for this many rounds
    counts: Floats
    totals: Floats
    weights: Floats
    weighted_totals: Floats
    squared_weights: Floats
    last_actions: Ints  # [lane]
    waits: Ints  # [lane]


def start_tallies(shape: tuple[int, int, int], weighted: bool, augmented: bool, settle: int) -> Tallies:
    extra = shape if weighted or augmented else (0, 0, 0)
    sums = np.zeros(shape), np.zeros(shape), np.zeros(extra), np.zeros(extra), np.zeros(extra)
    return Tallies(weighted, augmented, settle, *sums, np.full(shape[0], -1), np.zeros(shape[0], np.int64))


@inlined
def note_action(tallies: Tallies, lane: int, action: int) -> None:
    changed = 0 <= tallies.last_actions[lane] != action
    tallies.waits[lane] = tallies.settle if changed else max(tallies.waits[lane] - 1, 0)
    tallies.last_actions[lane] = action


@inlined
def add_plain(tallies: Tallies, lane: Any, context: int, action: int, reward: float) -> None:
    if tallies.waits[lane] == 0:
        cell = np.uint64(lane), np.uint64(context), np.uint64(action)
        tallies.counts[cell] += 1
        tallies.totals[cell] += reward


@inlined
def add_weighted(
    tallies: Tallies, lane: int, context: int, action: int, reward: float, propensity: float, chances: Floats
) -> None:
    """Call it before `add_plain`. `chances` is the whole probability vector, or empty if that is unknown."""
    if tallies.weighted:
        tallies.weights[lane, context, action] += 1 / propensity
        tallies.weighted_totals[lane, context, action] += reward / propensity
        tallies.squared_weights[lane, context, action] += 1 / propensity**2
        return
    for other in range(tallies.counts.shape[2]):
        cell = lane, context, other
        if tallies.counts[cell] > 0:
            mean = tallies.totals[cell] / tallies.counts[cell]
            weight = math.sqrt(chances[other]) if chances.size else 1.0
            tallies.weights[cell] += weight
            tallies.weighted_totals[cell] += weight * (
                mean + ((reward - mean) / propensity if other == action else 0)
            )


@entry
def replay(
    tallies: Tallies,
    contexts: Ints,
    actions: Ints,
    propensities: Floats,
    chances: Floats,
    steps: Ints,
    rewards: Floats,
) -> None:
    """Add a log to lane 0. Reward i arrived in step `steps[i]`."""
    arrival = 0
    for step in range(actions.size):
        context, action = contexts[step], actions[step]
        note_action(tallies, 0, action)
        while arrival < steps.size and steps[arrival] == step:
            if tallies.weighted or tallies.augmented:
                add_weighted(tallies, 0, context, action, rewards[arrival], propensities[step], chances[step])
            add_plain(tallies, 0, context, action, rewards[arrival])
            arrival += 1
