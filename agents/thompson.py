"""Thompson sampling (Thompson, 1933): play the action with the largest draw from its posterior.

Bounded rewards are rescaled to [0, 1], with the posterior Beta(1 + total, 1 + pulls − total). Gaussian
rewards have a flat prior, so each action is tried once and then drawn from N(mean, σ² / pulls).
"""

import math
from typing import Any, NamedTuple

from agents.counts import Counts, count, start_counts
from agents.driver import KernelAgent
from agents.family import Family, check_range, family_of, rescale
from agents.kernels import Turn, favour_best, policy, update
from seqtask_envs.arrays import Floats
from seqtask_envs.compiled import kernel
from seqtask_envs.streams import fork, normal, uniform
from seqtask_envs.task import Task


class ThompsonState(NamedTuple):
    counts: Counts
    family: Family


@kernel
def gamma(word: Any, shape: float) -> float:
    """A Gamma(shape) draw for a shape of at least 1 (Marsaglia and Tsang, 2000)."""
    centre = shape - 1.0 / 3.0
    while True:
        word = fork(word, 2)
        z = normal(word)
        cube = (1.0 + z / math.sqrt(9.0 * centre)) ** 3
        level = math.log(1.0 - uniform(fork(word, 1)))
        if cube > 0 and level < z * z / 2 + centre * (1.0 - cube + math.log(cube)):
            return centre * cube


@policy.register
def _policy(state: ThompsonState, turn: Turn, group: int, out: Floats) -> None:
    counts, family = state.counts, state.family
    for action in range(out.shape[0]):
        for lane in range(out.shape[1]):
            pulls = counts.pulls[group, action, lane]
            mean = counts.totals[group, action, lane] / max(pulls, 1.0)
            word = fork(turn.streams[lane], group * out.shape[0] + action)
            if family.sigma > 0:
                out[action, lane] = (
                    mean + family.sigma * normal(word) / math.sqrt(pulls) if pulls else math.inf
                )
            else:
                successes = pulls * rescale(family, mean)
                wins, losses = (
                    gamma(fork(word, 0), 1 + successes),
                    gamma(fork(word, 1), 1 + pulls - successes),
                )
                out[action, lane] = wins / (wins + losses)
    favour_best(turn, group, out)


@update.register
def _update(state: ThompsonState, turn: Turn) -> None:
    count(state.counts, turn)


class ThompsonSampling(KernelAgent):
    """Thompson sampling in each group. Its probabilities have no closed form, so it reports None."""

    _exact = False

    def _start(self, task: Task, lanes: int) -> ThompsonState:
        return ThompsonState(start_counts(task, lanes), family_of(task))

    def _check(self, arrivals: Any) -> None:
        check_range("ThompsonSampling", self.task, self._tasks, arrivals)
