"""ST2C with restarts. This variant is not in the paper.

An epoch is a stretch with one decision π. At its start, B rewards are still in flight, so at most B of its
arrivals are stale. Each arrival scores ln q(g, π) / q(h, π) for a challenger g against the hypothesis h.

    Reject h when, for some g, the scores without the B largest positive ones add up to ln((|F| − 1) / α).

Then move to the likeliest model not yet rejected. If none is left, forgive all but h and add ln 2 to the
threshold. By Ville's inequality the truth is rejected with probability at most α in an epoch.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.hypotheses import Belief, HypothesisAgent, absorb, adopt, count_arrivals, follow, log_ratio
from agents.kernels import Turn, policy, update
from seqtask_envs import checks
from seqtask_envs.arrays import Bools, Floats
from seqtask_envs.compiled import kernel
from seqtask_envs.task import Source, Task

_NEXT_ARRIVAL = 1e-9


class RestartingState(NamedTuple):
    belief: Belief
    rejected: Bools  # [lane][model]
    threshold: Floats  # [lane]
    stale: Floats  # [lane]: B
    earlier: Floats  # [lane]: arrivals in past epochs


@policy.register
def _policy(state: RestartingState, turn: Turn, group: int, out: Floats) -> None:
    follow(state.belief, group, out)


@kernel
def _stale_evidence(belief: Belief, lane: int, model: int, stale: float) -> float:
    """The sum of the `stale` largest positive scores."""
    own = belief.hypothesis[lane]
    logs, total, ceiling = belief.log_laws[belief.decision_of[own]], 0.0, math.inf
    while stale > 0 and ceiling > 0:
        top, count = 0.0, 0.0
        for place in range(logs.shape[1]):
            score = logs[model, place] - logs[own, place]
            if top <= score < ceiling:
                top, count = score, belief.histogram[place, lane] + (count if score == top else 0.0)
        total, stale, ceiling = total + top * min(count, stale), stale - count, top
    return total


@kernel
def _reject(state: RestartingState, lane: int) -> None:
    belief, rejected = state.belief, state.rejected[lane]
    own, left = belief.hypothesis[lane], 0
    rejected[own] = True
    for model in range(rejected.size):
        left += not rejected[model]
    if left == 0:
        state.threshold[lane] += math.log(2.0)
        for model in range(rejected.size):
            rejected[model] = model == own
    best, successor = -math.inf, own
    for model in range(rejected.size):
        if not rejected[model] and log_ratio(belief, lane, model) > best:
            best, successor = log_ratio(belief, lane, model), model
    adopt(belief, lane, successor)
    if belief.decision_of[successor] != belief.decision_of[own]:
        state.earlier[lane] += count_arrivals(belief, lane)
        state.stale[lane] = belief.rounds[0] - state.earlier[lane]
        for place in range(belief.histogram.shape[0]):
            belief.histogram[place, lane] = 0.0


@update.register
def _update(state: RestartingState, turn: Turn) -> None:
    belief = state.belief
    if not absorb(belief, turn):
        return
    for lane in range(belief.slack.size):
        if belief.slack[lane] >= 0:
            continue
        best = -math.inf
        for model in range(belief.decision_of.size):
            if model != belief.hypothesis[lane]:
                stale = _stale_evidence(belief, lane, model, state.stale[lane])
                best = max(best, log_ratio(belief, lane, model) - stale)
        belief.slack[lane] = max(state.threshold[lane] - best, _NEXT_ARRIVAL)
        if best >= state.threshold[lane]:
            _reject(state, lane)


class RestartingST2C(HypothesisAgent):
    """ST2C that tests each decision on its own arrivals. It needs no delay model and no β.

    Args:
        alpha: The chance of rejecting the truth in an epoch.
    """

    def __init__(
        self,
        env: Source,
        start: int | None = None,
        seed: int | None = None,
        models: Any = None,
        alpha: float = 0.01,
    ) -> None:
        self._alpha = checks.number("alpha", checks.positive("alpha", alpha), 0, 0.5)
        super().__init__(env, start, seed, models)

    def _start(self, task: Task, lanes: int) -> RestartingState:
        models = len(self._models)
        threshold = np.full(lanes, math.log(max(models - 1, 1) / self._alpha))
        rejected = np.zeros((lanes, models), bool)
        return RestartingState(self._belief(lanes), rejected, threshold, np.zeros(lanes), np.zeros(lanes))
