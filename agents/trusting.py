"""An agent that trusts the stated delay model, to show Theorem 4.1 of Kang and Kumar (2024).

In round t it expects w_a = Σ_k P(delay of a = k) · [a was played in round t − k] arrivals from action a. It
adds w_a to the action's count and shares the round's reward in proportion to w. With a fixed delay d, that
credits the reward to the action of round t − d. It plays the least IMED index, and rotates until every
action has a count.
"""

import math
from typing import NamedTuple

import numpy as np

from agents.driver import BlindAgent, need_arrivals
from agents.family import Family, family_of, imed_index
from agents.kernels import Turn, favour_best, fill, nth_allowed, policy, update
from seqtask_envs import checks
from seqtask_envs.arrays import Floats, Ints
from seqtask_envs.checks import InputError
from seqtask_envs.delays import Fixed
from seqtask_envs.task import Source, Task

LONGEST_LAG = 100_000
MOST_LAGS = 1024
_NEGLIGIBLE = 1e-6


class TrustingState(NamedTuple):
    family: Family
    per_arrival: bool
    lags: Ints
    chances: Floats  # [lag][action]
    rounds: Ints  # [1]
    history: Ints  # [round mod its length][lane]
    expected: Floats  # [action][lane]: w
    counts: Floats  # [action][lane]
    totals: Floats


@policy.register
def _policy(state: TrustingState, turn: Turn, group: int, out: Floats) -> None:
    rotating = nth_allowed(turn, group, state.rounds[0])
    for lane in range(out.shape[1]):
        best, unseen = -math.inf, False
        for action in range(out.shape[0]):
            if turn.allowed[group, action]:
                unseen |= state.counts[action, lane] == 0
                best = max(best, state.totals[action, lane] / max(state.counts[action, lane], 1e-300))
        for action in range(out.shape[0]):
            count = state.counts[action, lane]
            if unseen or count == 0:
                out[action, lane] = action == rotating
            else:
                out[action, lane] = -imed_index(state.family, count, state.totals[action, lane] / count, best)
    favour_best(turn, group, out)


@update.register
def _update(state: TrustingState, turn: Turn) -> None:
    now, length, lanes = state.rounds[0], state.history.shape[0], turn.actions.size
    everything, seen = turn.scratch[0], turn.scratch[1]
    fill(seen, 0.0)
    for arrival in range(turn.arrived[0]):
        seen[turn.arrival_lanes[arrival]] += 1
    for lane in range(lanes):
        state.history[now % length, lane], everything[lane] = turn.actions[lane], 0.0
    for index in range(state.lags.size):
        if state.lags[index] <= now:
            played = state.history[(now - state.lags[index]) % length]
            for lane in range(lanes):
                state.expected[played[lane], lane] += state.chances[index, played[lane]]
                everything[lane] += state.chances[index, played[lane]]
    for action in range(state.counts.shape[0]):
        for lane in range(lanes):
            expected = state.expected[action, lane]
            share = expected / everything[lane] if expected > 0 else 0.0
            state.counts[action, lane] += share * seen[lane] if state.per_arrival else expected
            state.totals[action, lane] += share * turn.rewards[lane]
            state.expected[action, lane] = 0.0
    state.rounds[0] = now + 1


class TrustingAgent(BlindAgent):
    """Credits rewards as the stated delay model says, on its 1,024 likeliest delays up to 100,000.

    Args:
        per_arrival: Count the rewards that arrived, and not those expected. This survives loss that does not
            depend on the reward.
    """

    def __init__(self, env: Source, per_arrival: bool = False, seed: int | None = None) -> None:
        self._per_arrival = checks.flag("per_arrival", per_arrival)
        super().__init__(env, seed)

    def _start(self, task: Task, lanes: int) -> TrustingState:
        if self._per_arrival:
            need_arrivals("TrustingAgent(per_arrival=True)", task)
        laws = task.delay or (Fixed(0),) * task.n_actions
        longest = max(law.quantile(np.array([(1 - law.never) * (1 - _NEGLIGIBLE)]))[0] for law in set(laws))
        tables = {law: law.pmf(np.arange(min(longest, LONGEST_LAG) + 1)) for law in set(laws)}
        chances = np.column_stack([tables[law] for law in laws])
        lags = np.sort(np.argsort(-chances.max(axis=1), kind="stable")[:MOST_LAGS])
        lags = lags[chances[lags].max(axis=1) > 0]
        if not chances[lags].any(axis=0).all():
            raise InputError(f"the stated delay of some action brings nothing within {LONGEST_LAG:,} rounds")
        history, tallies = np.zeros((lags[-1] + 1, lanes), np.int64), np.zeros((3, task.n_actions, lanes))
        rounds = np.zeros(1, np.int64)
        return TrustingState(
            family_of(task), self._per_arrival, lags, chances[lags], rounds, history, *tallies
        )
