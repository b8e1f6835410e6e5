"""UCB1 (Auer, Cesa-Bianchi and Fischer, 2002).

    index(a) = mean(a) + scale · √(2 ln t / pulls(a))

t is the round, from 1, and an unpulled action has an infinite index. Ties are uniform.
"""

import math
from typing import NamedTuple

from agents.counts import Counts, count, start_counts
from agents.driver import KernelAgent
from agents.kernels import Turn, favour_best, policy, update
from seqtask_envs import checks
from seqtask_envs.arrays import Floats
from seqtask_envs.task import Source, Task


class UCBState(NamedTuple):
    counts: Counts
    scale: float


@policy.register
def _policy(state: UCBState, turn: Turn, group: int, out: Floats) -> None:
    bonus = 2.0 * state.scale**2 * math.log(state.counts.rounds[0] + 1.0)
    for action in range(out.shape[0]):
        pulls, totals = state.counts.pulls[group, action], state.counts.totals[group, action]
        for lane in range(pulls.size):
            index = (totals[lane] + math.sqrt(bonus * pulls[lane])) / pulls[lane]
            out[action, lane] = index if pulls[lane] > 0 else math.inf
    favour_best(turn, group, out)


@update.register
def _update(state: UCBState, turn: Turn) -> None:
    count(state.counts, turn)


class UCB(KernelAgent):
    """UCB1 in each group of the policy class. Under delay it is the naive agent that ignores the delay.

    Args:
        scale: Multiplies the bonus. 1 suits rewards in [0, 1].
    """

    def __init__(self, env: Source, scale: float = 1.0, seed: int | None = None) -> None:
        self._scale = checks.number("scale", scale, 0, 1e100)
        super().__init__(env, seed)

    def _start(self, task: Task, lanes: int) -> UCBState:
        return UCBState(start_counts(task, lanes), self._scale)
