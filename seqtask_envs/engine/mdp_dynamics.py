"""The dynamics of `TwoTaskMDP-v0` and `DelayedMDP-v0`, written once for the envs and the simulator."""

from typing import NamedTuple

import numpy as np

from seqtask_envs.engine.streams import STRIDE, Purpose, normal, open_streams, uniform
from seqtask_envs.jit import kernel
from seqtask_envs.model.mdp import played_actions, successors_of
from seqtask_envs.model.problem import Problem
from seqtask_envs.model.task import Task
from seqtask_envs.support.arrays import Floats, Ints, Words

BEGIN = -1  # in place of an action: draw an episode's first state

_STATES, _OUTCOMES = range(2)  # places in `Walker.streams`


class MDPWorld(NamedTuple):
    """An MDP under one task, as arrays for the kernels."""

    start: Floats  # [state]
    successors: Ints  # [state][action][k]: the possible next states
    chances: Floats  # [state][action][k]: their probabilities
    means: Floats  # [state][action][outcome]
    is_gaussian: bool
    sigma: float
    reward_weights: Floats  # [outcome]; zeros if the reward is a function
    played: Ints  # [state][action]: the action itself, or its replacement if it is forbidden


class Walker(NamedTuple):
    """Where one env is in an MDP, and what its last step gave."""

    streams: Words  # of the states, and of the outcomes
    state: Ints  # [1]
    record: Floats  # the reward, then each outcome


def make_mdp_world(problem: Problem, task: Task) -> MDPWorld:
    """Return the `MDPWorld` of `problem` under `task`. Its arrays are copies, so no later edit can reach a kernel."""
    assert problem.transitions is not None
    states = len(problem.weights)
    return MDPWorld(
        problem.weights.copy(),
        *successors_of(problem.transitions),
        means=problem.means[:states].copy(),
        is_gaussian=problem.noise == "gaussian",
        sigma=float(problem.sigma),
        reward_weights=np.zeros(problem.n_outcomes) if task.weights is None else task.weights.copy(),
        played=played_actions(task.allowed[:states]),
    )


def make_walker(seeds: Words, outcomes: int) -> Walker:
    """Return a `Walker` with random streams from the one word in `seeds`, and room for so many `outcomes`."""
    streams = np.concatenate(
        [open_streams(seeds, purpose) for purpose in (Purpose.CONTEXTS, Purpose.OUTCOMES)]
    )
    return Walker(streams, np.zeros(1, np.int64), np.zeros(1 + outcomes))


@kernel
def pick(probabilities: Floats, streams: Words, which: int) -> int:
    """Draw an index from `probabilities` with the next number of `streams[which]`.

    If rounding leaves the number beyond their sum, the last possible index takes it.
    """
    word = streams[which]
    streams[which] = word + STRIDE
    for index in range(probabilities.size):
        if probabilities[index] >= 1.0:  # most rows are certain, and computing the number is slow
            return index
    left = uniform(word)
    picked = 0
    for index in range(probabilities.size):
        if probabilities[index] > 0.0:
            picked = index
            left -= probabilities[index]
            if left < 0.0:
                break
    return picked


@kernel
def begin(world: MDPWorld, walker: Walker) -> int:
    """Put `walker` in a first state, and return that."""
    state = pick(world.start, walker.streams, _STATES)
    walker.state[0] = state
    return state


@kernel
def move(world: MDPWorld, walker: Walker, action: int) -> int:
    """Play an allowed `action`: draw the outcomes into `walker.record`, move `walker` on, and return its new state."""
    state, played = np.uint64(walker.state[0]), np.uint64(action)  # unsigned indices are faster
    word = walker.streams[_OUTCOMES]
    reward = 0.0
    for outcome in range(world.reward_weights.size):
        value = world.means[state, played, outcome]
        if world.is_gaussian:
            value += world.sigma * normal(word)
        elif value != 0.0:
            value = 1.0 if uniform(word) < value else 0.0
        word += STRIDE
        walker.record[1 + outcome] = value
        reward += world.reward_weights[outcome] * value
    walker.streams[_OUTCOMES] = word
    walker.record[0] = reward
    place = pick(world.chances[state, played], walker.streams, _STATES)
    following = world.successors[state, played, np.uint64(place)]
    walker.state[0] = following
    return int(following)


@kernel
def walk(world: MDPWorld, walker: Walker, action: int) -> int:
    """Call `begin` if `action` is `BEGIN`, and otherwise `move`."""
    return begin(world, walker) if action == BEGIN else move(world, walker, action)
