"""ODAAF, after Pike-Burke, Agrawal, Szepesvári and Grünewälder (2018).

In phase m, with Δ = 2^(−m), ℓ = max(ln(T Δ²), 1) and mean delay d,

    n_m = ⌈(√(2ℓ) + √(2ℓ + 8Δℓ/3 + 6Δmd))² / Δ²⌉.

Each active action is played in one stretch until it has n_m counted rounds, and is credited all that arrives.
Actions more than Δ below the best average are dropped. The leader is then played for n_m − n_(m−1) rounds
that are not counted.

The formula is for means in [0, 1], in units of twice the noise scale. Larger means make every missing or extra
arrival count for more. So once an average exceeds 2 such units, what was counted while the first rewards were
still on their way is dropped, and d becomes at least the largest average times the swing in the number in flight.

These formulas define this agent, and the tests hold it to them. They have not been compared with the paper's, so its
regret bound is not claimed.
"""

import math
from typing import NamedTuple

import numpy as np

from agents.core import Query, Step
from agents.core.compiled_agent import CompiledAgent
from agents.core.kernels import play_choice
from agents.delayed.blocks import BLIND, shuffled_actions
from seqtask_envs.jit import kernel, square
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints
from seqtask_envs.support.checks import InputError

_LARGE_MEAN = 2.0


class ODAAFState(NamedTuple):
    """The state of `ODAAF`: each replicate's phase, actions not yet eliminated and average rewards."""

    horizon: float
    unit: float
    mean_delay: float
    swing: float  # how far the number of rewards in flight may differ between the two ends of a stretch
    order: Ints  # [place][lane]: the allowed actions
    choices: Ints  # [lane]
    phases: Ints  # [lane]
    delays: Floats  # [lane]: d
    targets: Floats  # [lane]: n_m
    bridge: Floats  # [lane]: uncounted rounds to go
    warm: Bools  # [lane]: whether the first counts have been dropped
    active: Bools  # [action][lane]
    counts: Floats
    totals: Floats

    def choose(self, query: Query, out: Floats) -> None:
        """Write to `out` a probability of 1 for the action that each lane is playing."""
        play_choice(self.choices, out)

    def learn(self, step: Step) -> None:
        """Credit the reward of `step` unless it falls in a bridge, and move on where a stretch has ended."""
        for lane in range(step.actions.size):
            if self.bridge[lane] > 0:
                self.bridge[lane] -= 1
                finished = self.bridge[lane] == 0
            else:
                self.counts[step.actions[lane], lane] += 1
                self.totals[step.actions[lane], lane] += step.rewards[lane]
                finished = self.counts[self.choices[lane], lane] >= self.targets[lane]
            if finished:
                _allow_for_large_means(self, lane)
                _move_on(self, lane)


@kernel
def counted_rounds(horizon: float, phase: int, delay: float) -> float:
    """Return n_m, the counted rounds that an action needs by the end of `phase`, given `horizon` and mean `delay`."""
    if phase == 0:
        return 0.0
    gap = 0.5**phase
    level = max(math.log(horizon * square(gap)), 1.0)
    root = math.sqrt(2 * level) + math.sqrt(2 * level + 8 * gap * level / 3 + 6 * gap * phase * delay)
    return float(np.ceil(square(root) / square(gap)))


@kernel
def _allow_for_large_means(state: ODAAFState, lane: int) -> None:
    least = math.inf
    most = -math.inf
    for action in state.order[:, lane]:
        if state.active[action, lane] and state.counts[action, lane] > 0:
            mean = state.totals[action, lane] / state.counts[action, lane] / state.unit
            least = min(least, mean)
            most = max(most, mean)
    size = max(most, -least)
    if size <= _LARGE_MEAN or state.mean_delay == 0:
        return
    state.delays[lane] = max(state.delays[lane], size * state.swing, (most - least) * state.mean_delay)
    if not state.warm[lane]:
        state.warm[lane] = True
        for action in state.order[:, lane]:
            state.counts[action, lane] = 0.0
            state.totals[action, lane] = 0.0


@kernel
def _move_on(state: ODAAFState, lane: int) -> None:
    """Go to the next action that is short of its target, or end the phase."""
    phase = state.phases[lane]
    state.targets[lane] = counted_rounds(state.horizon, phase, state.delays[lane])
    best = -math.inf
    for action in state.order[:, lane]:
        if state.active[action, lane]:
            if state.counts[action, lane] < state.targets[lane]:
                state.choices[lane] = action
                return
            if state.totals[action, lane] / state.counts[action, lane] > best:
                best = state.totals[action, lane] / state.counts[action, lane]
                state.choices[lane] = action
    for action in state.order[:, lane]:
        if state.totals[action, lane] / max(state.counts[action, lane], 1.0) < best - state.unit * 0.5**phase:
            state.active[action, lane] = False
    state.bridge[lane] = state.targets[lane] - counted_rounds(state.horizon, phase - 1, state.delays[lane])
    state.phases[lane] = phase + 1


class ODAAF(CompiledAgent):
    """ODAAF: successive elimination for delayed, aggregated, anonymous feedback with a known mean delay.

    It ignores the context, and needs a task with a horizon.

    Args:
        env: An env, of which only the tasks are read, or a `Task`.
        mean_delay: The mean delay in rounds. By default it is the largest mean of the stated delay model.
        seed: Seeds the actions. With None, every agent gets an independent stream.
    """

    traits = BLIND

    def __init__(self, env: Source, mean_delay: float | None = None, seed: int | None = None) -> None:
        self._mean_delay = (
            None if mean_delay is None else checks.number("mean_delay", mean_delay, 0, checks.MAX_ROUNDS)
        )
        super().__init__(env, seed)

    def start(self, task: Task, replicates: int) -> ODAAFState:
        """Return the initial state for `task`, with one lane for each of the `replicates`."""
        if task.horizon is None:
            raise InputError("ODAAF needs a task with a horizon")
        delay, swing = self._delay_and_swing(task, task.horizon)
        order = shuffled_actions(self, task)
        shape = task.n_actions, replicates
        return ODAAFState(
            horizon=float(task.horizon),
            unit=2 * task.noise_scale or 1.0,
            mean_delay=delay,
            swing=swing,
            order=order,
            choices=order[0].copy(),
            phases=np.ones(replicates, np.int64),
            delays=np.full(replicates, delay),
            targets=np.full(replicates, counted_rounds(task.horizon, 1, delay)),
            bridge=np.zeros(replicates),
            warm=np.zeros(replicates, bool),
            active=np.ones(shape, bool),
            counts=np.zeros(shape),
            totals=np.zeros(shape),
        )

    def _delay_and_swing(self, task: Task, horizon: int) -> tuple[float, float]:
        """Return the mean delay, and how far the number of rewards in flight may swing over a stretch.

        The swing is two standard deviations of a change in that number, plus the spread of its mean. The number has the
        mean Σ S(k) and the variance Σ S(k) (1 − S(k)), where S is the delay's survival function.
        """
        if self._mean_delay is not None:
            return self._mean_delay, 2 * math.sqrt(2 * self._mean_delay)
        distributions = set(task.delays_in_steps("ODAAF", "pass mean_delay, in steps"))
        means = [each.mean for each in distributions] or [0.0]
        if math.isinf(max(means)):
            raise InputError(
                "ODAAF needs a finite mean delay, and the stated one is infinite; pass mean_delay"
            )
        steps = np.unique(np.append(np.geomspace(1, horizon, 200).round(), 0))
        tails = [each.survival(steps[:-1]) for each in distributions]
        variance = max((float(tail * (1 - tail) @ np.diff(steps)) for tail in tails), default=0.0)
        return float(max(means)), 2 * math.sqrt(2 * variance) + max(means) - min(means)
