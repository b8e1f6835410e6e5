"""KL-UCB (Garivier and Cappé, 2011).

    index(a) = max {q : pulls(a) · KL(mean(a), q) ≤ ln t}

For Gaussian rewards that is mean + σ √(2 ln t / pulls).
"""

import math
from typing import Any, NamedTuple

from agents.counts import Counts, count, start_counts
from agents.driver import KernelAgent
from agents.family import Family, bernoulli_divergence, check_range, family_of, rescale
from agents.kernels import Turn, favour_best, policy, update
from seqtask_envs.arrays import Floats
from seqtask_envs.compiled import kernel
from seqtask_envs.task import Task


class KLUCBState(NamedTuple):
    counts: Counts
    family: Family


@kernel
def upper_bound(mean: float, level: float) -> float:
    """The q above `mean` with KL(mean, q) = level. KL is convex, so Newton's method descends onto it."""
    bound = min(mean + math.sqrt(level / 2), 1 - (1 - mean) * math.exp(-level / (1 - mean) - 1), 1 - 1e-15)
    for _ in range(50):
        excess = bernoulli_divergence(mean, bound) - level
        if excess < 1e-12:
            break
        bound -= excess * bound * (1 - bound) / (bound - mean)
    return bound


@policy.register
def _policy(state: KLUCBState, turn: Turn, group: int, out: Floats) -> None:
    counts, family, budget = state.counts, state.family, math.log(state.counts.rounds[0] + 1.0)
    for action in range(out.shape[0]):
        for lane in range(out.shape[1]):
            pulls, total = counts.pulls[group, action, lane], counts.totals[group, action, lane]
            if pulls == 0:
                out[action, lane] = math.inf
            elif family.sigma > 0:
                out[action, lane] = total / pulls + family.sigma * math.sqrt(2 * budget / pulls)
            else:
                out[action, lane] = upper_bound(rescale(family, total / pulls), budget / pulls)
    favour_best(turn, group, out)


@update.register
def _update(state: KLUCBState, turn: Turn) -> None:
    count(state.counts, turn)


class KLUCB(KernelAgent):
    """KL-UCB in each group of the policy class."""

    def _start(self, task: Task, lanes: int) -> KLUCBState:
        return KLUCBState(start_counts(task, lanes), family_of(task))

    def _check(self, arrivals: Any) -> None:
        check_range("KLUCB", self.task, self._tasks, arrivals)
