"""An agent that trusts the stated delay model, to show Theorem 4.1 of Kang and Kumar (2024).

In round t it expects w_a = Σ_k P(delay of a = k) · [a was played in round t − k] arrivals from action a. It
adds w_a to the action's count and shares the round's reward in proportion to w. With a fixed delay d, that
credits the reward to the action of round t − d. It plays the least IMED index, and rotates until every
action has a count.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agents.core import Query, Step, favour_best
from agents.core.compiled_agent import CompiledAgent
from agents.core.kernels import fill
from agents.delayed.blocks import BLIND, shuffled_actions
from agents.shared.family import Family, family_of, imed_index
from seqtask_envs.delays import Delay, Fixed, Geometric
from seqtask_envs.jit import kernel
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import Source, require_unwrapped
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, Ints
from seqtask_envs.support.checks import InputError

LONGEST_LAG = 100_000
MOST_LAGS = 1024
_NEGLIGIBLE = 1e-6
_LEAST_EXPECTED = 1e-30
_LEAST_COUNT = 1e-300


class TrustingState(NamedTuple):
    """What `TrustingAgent` remembers between rounds.

    It holds the stated delays, the recent actions, and the counts and totals that have been credited to each
    action.
    """

    family: Family
    per_arrival: bool
    order: Ints  # [place][lane]: the allowed actions, in their rotation
    lags: Ints
    chances: Floats  # [lag][action]
    decays: Floats  # [action]: the share of w that lasts to the next round; 0 unless the delay is geometric
    rounds: Ints  # [1]
    history: Ints  # [round mod its length][lane]
    expected: Floats  # [action][lane]: w
    counts: Floats  # [action][lane]
    totals: Floats

    def choose(self, query: Query, out: Floats) -> None:
        """Write to `out` equal probabilities for the least IMED indices, or rotate until all actions have a count."""
        best = query.scratch[0]
        unseen = query.scratch[1]
        fill(best, -math.inf)
        fill(unseen, float(self.order.shape[0]))
        for action in range(out.shape[0]):
            for lane in range(best.size):
                count = self.counts[action, lane]
                mean = out[action, lane] = self.totals[action, lane] / max(count, _LEAST_COUNT)
                counted = (count > 0) & query.allowed[action, lane]
                best[lane] = max(best[lane], mean if counted else -math.inf)
                unseen[lane] -= counted
        rotating = self.order[self.rounds[0] % self.order.shape[0]]
        for action in range(out.shape[0]):
            for lane in range(best.size):
                count = max(self.counts[action, lane], _LEAST_COUNT)
                index = imed_index(self.family, count, out[action, lane], best[lane])
                turn = 1.0 if action == rotating[lane] else 0.0
                out[action, lane] = turn if unseen[lane] else -index
        favour_best(query, out)

    def learn(self, step: Step) -> None:
        """Share the reward of `step` among the actions in proportion to their expected arrivals."""
        everything = step.scratch[0]
        arrived = step.scratch[1]
        _expect(self, step.actions, everything)
        fill(arrived, 0.0)
        for lane in step.arrivals.lanes:
            arrived[lane] += 1
        for action in range(self.counts.shape[0]):
            for lane in range(step.actions.size):
                expected = self.expected[action, lane]
                share = expected / everything[lane] if expected > 0 else 0.0
                self.counts[action, lane] += share * arrived[lane] if self.per_arrival else expected
                self.totals[action, lane] += share * step.rewards[lane]
                kept = self.decays[action] * expected
                self.expected[action, lane] = kept if kept > _LEAST_EXPECTED else 0.0
        self.rounds[0] += 1


@kernel
def _expect(state: TrustingState, actions: Ints, everything: Floats) -> None:
    """Note this round's actions, and set `expected` and its sum over the actions."""
    now = state.rounds[0]
    length = state.history.shape[0]
    for lane in range(actions.size):
        state.history[now % length, lane] = actions[lane]
    for index in range(state.lags.size):
        if state.lags[index] <= now:
            played = state.history[(now - state.lags[index]) % length]
            for lane in range(actions.size):
                earlier = np.uint64(played[lane])
                state.expected[earlier, lane] += state.chances[index, earlier]
    fill(everything, 0.0)
    for action in range(state.expected.shape[0]):
        for lane in range(actions.size):
            everything[lane] += state.expected[action, lane]


class TrustingAgent(CompiledAgent):
    """Shares each reward among earlier actions as the stated delay model says, and so fails if that model is wrong.

    It uses a geometric distribution whole, and any other's 1,024 likeliest delays. It ignores the context.

    Args:
        env: An env, of which only the tasks are read, or a `Task`.
        per_arrival: Whether to count the rewards that arrived, and not those expected. This survives loss that does not
            depend on the reward.
        seed: Seeds the actions. With None, every agent gets an independent stream.
    """

    def __init__(self, env: Source, per_arrival: bool = False, seed: int | None = None) -> None:
        self._per_arrival = checks.flag("per_arrival", per_arrival)
        self.traits = BLIND._replace(needs_arrivals=self._per_arrival)
        super().__init__(env, seed)

    def start(self, task: Task, replicates: int) -> TrustingState:
        """Return an empty history for `task`, with one lane for each of the `replicates`."""
        if task.feedback != "immediate" and len(set(task.delay or ())) != 1:
            require_unwrapped(task, "TrustingAgent knows each action's delay", "actions")
        stated = task.delays_in_steps("TrustingAgent", "use LagThompson, which is not told the delay")
        distributions = stated or (Fixed(0),) * task.n_actions
        decays = np.array(
            [each.mean / (1 + each.mean) if type(each) is Geometric else 0.0 for each in distributions]
        )
        lags, chances = _likeliest_lags(
            [Fixed(0) if type(each) is Geometric else each for each in distributions]
        )
        shape = task.n_actions, replicates
        return TrustingState(
            family=family_of(task),
            per_arrival=self._per_arrival,
            order=shuffled_actions(self, task),
            lags=lags,
            chances=chances * (1 - decays),
            decays=decays,
            rounds=np.zeros(1, np.int64),
            history=np.zeros((lags[-1] + 1, replicates), np.int64),
            expected=np.zeros(shape),
            counts=np.zeros(shape),
            totals=np.zeros(shape),
        )


def _likeliest_lags(distributions: Sequence[Delay]) -> tuple[Ints, Floats]:
    """Return the likeliest lags of these distributions in rising order, and their probabilities `[lag][action]`."""
    longest = max(
        each.quantile(np.array([(1 - each.never) * (1 - _NEGLIGIBLE)]))[0] for each in set(distributions)
    )
    tables = {each: each.pmf(np.arange(min(longest, LONGEST_LAG) + 1)) for each in set(distributions)}
    chances = np.column_stack([tables[each] for each in distributions])
    lags = np.sort(np.argsort(-chances.max(axis=1), kind="stable")[:MOST_LAGS])
    lags = lags[chances[lags].max(axis=1) > 0]
    if not chances[lags].any(axis=0).all():
        raise InputError(f"the stated delay of some action brings nothing within {LONGEST_LAG:,} rounds")
    return lags, chances[lags]
