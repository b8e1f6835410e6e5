"""How much memory a replicate needs, and so how many to run together."""

import gymnasium as gym
import loky
import numpy as np

from agents.core.driven_agent import block_states, nested_agents
from seqtask_envs.model.recorder import loggable_space, stack_elements
from seqtask_envs.model.task import Task
from seqtask_envs.support.spaces import Env, Space, is_index
from seqtask_lab.support import machine
from wrappers.core.stack import delay_layers, own_env

MOST_LANES = 504  # rows of exactly 4 KiB would fight over the same cache sets
MOST_LANES_IN_NUMPY = 4088  # each call costs Python the same however many it serves

_FEWEST_LANES = 168  # with fewer, the cost of each block and round outweighs what the cache saves
_CACHED_CELLS = 1 << 16  # contexts × actions × lanes: a block's tables should stay in the processor's cache
_MOST_BLOCK_BYTES = 1 << 30
_QUEUE_SLACK = 8  # spare slots and buckets, and the copies made while the queue grows
_TABLES = 10  # of contexts × actions: tallies, a later task's state, and what fitting makes on the way


def lane_bytes(env: Env, agent: object, rounds: int, logged: bool) -> int:
    """Return an upper estimate of the bytes that one replicate of `agent` needs for so many `rounds` on `env`.

    It counts the agent's state, the tallies, the rewards in flight, and the log if the run is `logged`.
    """
    own = own_env(env)
    contexts, actions, outcomes = own.schedule.problem.means.shape if own else (1, 1, 1)
    total = 1024 + 8 * _TABLES * contexts * actions + _state_bytes(agent)
    for layer in delay_layers(env):
        waiting = layer.delay_model.in_flight(rounds)
        total += int(_QUEUE_SLACK * 8 * (3 + outcomes) * max(waiting, 256))
    if logged:
        total += rounds * (own.schedule.problem.stages if own else 1) * 8 * 3 * (6 + actions + outcomes)
        total += rounds * 4 * (_element_bytes(env.observation_space) + _element_bytes(env.action_space))
    states = block_states(agent)
    if states is not None and states.carries_rows:
        total += rounds * 8 * 4 * (6 + actions + outcomes + states.tasks[0].n_features)
    return int(total)


def block_lanes(lane_bytes: int, task: Task, in_numpy: bool) -> int:
    """Return how many replicates of `lane_bytes` each to run together under `task`, which affects no result.

    An agent that runs `in_numpy` gets more, since each call into Python costs the same however many it serves.
    """
    cells = task.n_contexts * task.n_actions * (1 + len(task.columns)) ** 2
    cached = _CACHED_CELLS // cells // 16 * 16
    best = MOST_LANES_IN_NUMPY if in_numpy else int(np.clip(cached, _FEWEST_LANES, MOST_LANES))
    affordable = min(_MOST_BLOCK_BYTES, machine.free_memory() // (4 * loky.cpu_count())) // lane_bytes
    return max(min(best, affordable), 1)


def _element_bytes(space: Space) -> int:
    """Return the bytes of an element of `space` in a log, or 0 if it is an index or is not kept."""
    kept = None if is_index(space) else loggable_space(space)
    return 0 if kept is None else stack_elements(kept, []).itemsize * gym.spaces.flatdim(kept)


def _state_bytes(agent: object) -> int:
    """Return the size of the arrays of a one-lane agent that have an axis of length 1, as those with a lane axis do."""
    attributes = [value for each in nested_agents(agent) for value in vars(each).values()]
    states = block_states(agent)
    arrays = (value for value in attributes if isinstance(value, np.ndarray))
    return 0 if states is None else _lane_arrays((states.state, *arrays))


def _lane_arrays(value: object) -> int:
    if isinstance(value, tuple):
        return sum(map(_lane_arrays, value))
    return value.nbytes if isinstance(value, np.ndarray) and 1 in value.shape else 0
