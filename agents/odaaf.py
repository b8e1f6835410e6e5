"""ODAAF, after Pike-Burke, Agrawal, Szepesvári and Grünewälder (2018).

In phase m, with Δ = 2^(−m), ℓ = max(ln(T Δ²), 1) and mean delay d,

    n_m = ⌈(√(2ℓ) + √(2ℓ + 8Δℓ/3 + 6Δmd))² / Δ²⌉.

Each active action is played in one stretch until it has n_m counted rounds, and is credited all that arrives.
Actions more than Δ below the best average are dropped. The leader is then played for n_m − n_(m−1) rounds
that are not counted. The bridge's length, the first Δ and the cumulative average were not checked against
their paper.
"""

import math
from typing import NamedTuple

import numpy as np

from agents.driver import BlindAgent
from agents.kernels import Turn, play_choice, policy, update
from seqtask_envs import checks
from seqtask_envs.arrays import Bools, Floats, Ints
from seqtask_envs.checks import InputError
from seqtask_envs.compiled import kernel
from seqtask_envs.task import Source, Task

_PHASES = 30


class ODAAFState(NamedTuple):
    targets: Floats  # [phase]: n_m
    span: float
    choices: Ints  # [lane]
    phases: Ints  # [lane]
    bridge: Floats  # [lane]: uncounted rounds to go
    active: Bools  # [action][lane]
    counts: Floats
    totals: Floats


@policy.register
def _policy(state: ODAAFState, turn: Turn, group: int, out: Floats) -> None:
    play_choice(state.choices, out)


@kernel
def _move_on(state: ODAAFState, lane: int) -> None:
    """Go to the next action that is short of its target, or end the phase."""
    phase, best = state.phases[lane], -math.inf
    for action in range(state.active.shape[0]):
        if state.active[action, lane]:
            if state.counts[action, lane] < state.targets[phase]:
                state.choices[lane] = action
                return
            if state.totals[action, lane] / state.counts[action, lane] > best:
                best, state.choices[lane] = state.totals[action, lane] / state.counts[action, lane], action
    for action in range(state.active.shape[0]):
        if state.totals[action, lane] / max(state.counts[action, lane], 1.0) < best - state.span * 0.5**phase:
            state.active[action, lane] = False
    state.bridge[lane], state.phases[lane] = state.targets[phase] - state.targets[phase - 1], phase + 1


@update.register
def _update(state: ODAAFState, turn: Turn) -> None:
    for lane in range(turn.actions.size):
        if state.bridge[lane] > 0:
            state.bridge[lane] -= 1
            finished = state.bridge[lane] == 0
        else:
            state.counts[turn.actions[lane], lane] += 1
            state.totals[turn.actions[lane], lane] += turn.rewards[lane]
            finished = state.counts[state.choices[lane], lane] >= state.targets[state.phases[lane]]
        if finished:
            _move_on(state, lane)


class ODAAF(BlindAgent):
    """Successive elimination for delayed, aggregated, anonymous feedback.

    Args:
        mean_delay: By default the largest mean of the stated delay model.
    """

    def __init__(self, env: Source, mean_delay: float | None = None, seed: int | None = None) -> None:
        self._mean_delay = None if mean_delay is None else checks.number("mean_delay", mean_delay, 0)
        super().__init__(env, seed)

    def _start(self, task: Task, lanes: int) -> ODAAFState:
        delay = self._mean_delay
        if delay is None:
            delay = max((law.mean for law in set(task.delay or ())), default=0.0)
        if math.isinf(delay):
            raise InputError(
                "ODAAF needs a finite mean delay, and the stated one is infinite; pass mean_delay"
            )
        if task.horizon is None:
            raise InputError("ODAAF needs a task with a horizon")
        phase = np.arange(1, _PHASES)
        gap = 0.5**phase
        level = np.maximum(np.log(task.horizon * gap**2), 1)
        root = np.sqrt(2 * level) + np.sqrt(2 * level + 8 * gap * level / 3 + 6 * gap * phase * delay)
        shape = task.n_actions, lanes
        return ODAAFState(
            np.concatenate([[0], np.ceil(root**2 / gap**2)]),
            2 * task.noise_scale,
            np.full(lanes, task.allowed[0].argmax()),
            np.ones(lanes, np.int64),
            np.zeros(lanes),
            np.repeat(task.allowed[0][:, None], lanes, axis=1),
            np.zeros(shape),
            np.zeros(shape),
        )
