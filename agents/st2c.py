"""Simply-Test-to-Commit (Kang and Kumar, 2024, Algorithm 1).

Play the decision π of the hypothesis h. In round n, switch to a model g if

    Σ_arrivals ln q(g, π) / q(h, π)  >  2 ln n + λ Σ_rounds δ_π,

where q is the law of one arrival, δ_π is the max-contamination of π and λ = 2 / √β. The sums run over all
past arrivals and rounds. The test is strict, since at n = 1 "≥" admits every model on no data, and the
likeliest g is taken, with ties at random.
"""

import math
from typing import NamedTuple

import numpy as np

from agents.hypotheses import Belief, HypothesisAgent, absorb, adopt, count_arrivals, follow, log_ratio
from agents.kernels import Turn, policy, update
from seqtask_envs.arrays import Floats
from seqtask_envs.compiled import kernel
from seqtask_envs.streams import fork, uniform
from seqtask_envs.task import Task
from seqtask_envs.theory.informativeness import contamination


class ST2CState(NamedTuple):
    belief: Belief
    weight: float  # λ
    plays: Floats  # [decision][lane]
    penalty: Floats  # [decision][lane]: Σ δ


@policy.register
def _policy(state: ST2CState, turn: Turn, group: int, out: Floats) -> None:
    follow(state.belief, group, out)


@kernel
def _test(state: ST2CState, turn: Turn, lane: int) -> None:
    belief = state.belief
    own = belief.hypothesis[lane]
    threshold = 2 * math.log(belief.rounds[0]) + state.weight * state.penalty[belief.decision_of[own], lane]
    best, challenger, ties = -math.inf, own, 0
    for model in range(belief.decision_of.size):
        evidence = log_ratio(belief, lane, model) if model != own else -math.inf
        ties = 1 if evidence > best else ties + (evidence == best)
        if evidence > best or (evidence == best and uniform(fork(turn.streams[lane], model)) * ties < 1):
            best, challenger = evidence, model
    belief.slack[lane] = threshold - best  # the threshold never falls while the decision stands
    if best > threshold:
        adopt(belief, lane, challenger)


@update.register
def _update(state: ST2CState, turn: Turn) -> None:
    belief, arrivals, now = state.belief, turn.scratch[0], state.belief.rounds[0] + 1
    if not absorb(belief, turn):
        return
    for lane in range(arrivals.size):
        arrivals[lane] = count_arrivals(belief, lane)
        state.plays[belief.decision_of[belief.hypothesis[lane]], lane] += 1
    for decision in range(state.plays.shape[0]):
        for lane in range(arrivals.size):
            state.penalty[decision, lane] += contamination(now - state.plays[decision, lane], arrivals[lane])
    for lane in range(arrivals.size):
        if belief.slack[lane] <= 0:
            _test(state, turn, lane)


class ST2C(HypothesisAgent):
    """ST2C as printed. Its regret is bounded but heavy-tailed; `RestartingST2C` is the one to deploy."""

    def _start(self, task: Task, lanes: int) -> ST2CState:
        shape = len(self._models.decisions), lanes
        return ST2CState(self._belief(lanes), self._models.penalty_weight, np.zeros(shape), np.zeros(shape))
