"""UCB on a confidence set in a finite function class (Xu, Zhang and Murphy, 2024, equation 13).

Fit f̂ by least squares, with ties at random. Keep the f with Σ_past (f − f̂)² ≤ β, and play the action with
the largest value under any of them. The paper leaves β open; here it is 8 σ² ln(N / 0.05).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.counts import Counts, count, start_counts
from agents.driver import KernelAgent
from agents.hypotheses import class_of
from agents.kernels import Turn, favour_best, fill, policy, update
from seqtask_envs import checks
from seqtask_envs.arrays import Bools, Floats
from seqtask_envs.compiled import kernel
from seqtask_envs.streams import fork, uniform
from seqtask_envs.task import Source, Task


class ConfidenceState(NamedTuple):
    counts: Counts
    values: Floats  # [context][action][function]
    beta: float
    frozen: bool
    outdated: Bools  # [1]
    upper: Floats  # [context][action][lane]
    sums: Floats  # [function]


@kernel
def _distances(state: ConfidenceState, lane: int, centre: int) -> None:
    """Set `sums` to Σ (f − f_centre)², or for a negative centre to the squared loss up to a constant."""
    fill(state.sums, 0.0)
    for group in range(state.values.shape[0]):
        for action in range(state.values.shape[1]):
            pulls, values = state.counts.pulls[group, action, lane], state.values[group, action]
            if pulls > 0:
                target = values[centre] if centre >= 0 else state.counts.totals[group, action, lane] / pulls
                for function in range(values.size):
                    state.sums[function] += pulls * (values[function] - target) ** 2


@kernel
def _refit(state: ConfidenceState, turn: Turn, lane: int) -> None:
    _distances(state, lane, -1)
    least, fit, ties = math.inf, 0, 0
    for function in range(state.sums.size):
        loss = state.sums[function]
        ties = 1 if loss < least else ties + (loss == least)
        if loss < least or (loss == least and uniform(fork(turn.streams[lane], function)) * ties < 1):
            least, fit = loss, function
    _distances(state, lane, fit)
    for group in range(state.values.shape[0]):
        for action in range(state.values.shape[1]):
            if turn.allowed[group, action]:
                upper = -math.inf
                for function in range(state.sums.size):
                    if state.sums[function] <= state.beta:
                        upper = max(upper, state.values[group, action, function])
                state.upper[group, action, lane] = upper


@policy.register
def _policy(state: ConfidenceState, turn: Turn, group: int, out: Floats) -> None:
    if state.outdated[0]:
        for lane in range(out.shape[1]):
            _refit(state, turn, lane)
        state.outdated[0] = False
    for action in range(out.shape[0]):
        for lane in range(out.shape[1]):
            out[action, lane] = state.upper[group, action, lane]
    favour_best(turn, group, out)


@update.register
def _update(state: ConfidenceState, turn: Turn) -> None:
    count(state.counts, turn)
    state.outdated[0] |= not state.frozen


class ConfidenceSetUCB(KernelAgent):
    """The optimistic agent of Theorem 4.

    Args:
        frozen: Fit only when a task starts. With False, fit after every step.
        beta: The squared radius of the confidence set.
        models: The class, as `[function][action]` or `[function][context][action]`, if the task has none.
    """

    def __init__(
        self,
        env: Source,
        frozen: bool = True,
        beta: float | None = None,
        models: Any = None,
        seed: int | None = None,
    ) -> None:
        self._frozen, self._models = checks.flag("frozen", frozen), models
        self._beta = None if beta is None else checks.number("beta", beta, 0)
        super().__init__(env, seed)

    def _state_for(self, task: Task) -> Any:
        state = super()._state_for(task)
        state.outdated[0] = True
        return state

    def _start(self, task: Task, lanes: int) -> ConfidenceState:
        means = class_of("ConfidenceSetUCB", task, self._models).means
        beta = 8 * task.noise_scale**2 * math.log(len(means) / 0.05) if self._beta is None else self._beta
        values, upper = np.ascontiguousarray(np.moveaxis(means, 0, -1)), np.zeros((*means.shape[1:], lanes))
        counts = start_counts(task, lanes)
        return ConfidenceState(
            counts, values, beta, self._frozen, np.ones(1, bool), upper, np.zeros(len(means))
        )
