"""Backward induction in an estimated MDP: the one compiled routine that every episodic agent and learner plans with.

With k steps left, and V the value of each state with k − 1 left,

    Q(s, a) = min(k · most, r(s, a) + Σ P(s' | s, a) V(s') − penalty(s, a) · √(noise² + Var V(s')))

A reward of +∞ thus makes an action as good as any can be, and one of −∞ rules it out. A state with no action left is
worth k · least.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from agents.shared.experience import Counts
from seqtask_envs.jit import Linked, kernel, square
from seqtask_envs.support.arrays import TIE, Bools, Floats, Ints
from seqtask_envs.support.checks import InputError

_LEAST, _MOST, _NOISE = range(3)  # places in `constants`
_SPARSE = 4  # a list is faster than a table if at most one in so many transitions is possible
_ALL = -1  # in place of the length of that list


class Solution(NamedTuple):
    """The result of backward induction.

    Attributes:
        values: The optimal Q-values, as `[stage][state][action]`.
        policy: Probabilities of the same shape, which are uniform over the best allowed actions.
    """

    values: Floats
    policy: Floats


class _Tables(NamedTuple):
    rewards: Floats  # [state][action]
    transitions: Floats  # [state][action][next state]
    penalties: Floats  # [state][action]
    allowed: Bools  # [state][action]
    constants: Floats
    # A cell is `state * actions + action`. Where few transitions are possible, those are listed: the cell, the next
    # state and the chance of each. Otherwise `chances` has all of them, as [next state][cell].
    cells: Ints
    successors: Ints
    chances: Floats
    moments: Floats  # [the mean of the next state's value, and of its square][cell]
    ones: Floats  # [state]: their mean under a row of the transitions is that row's sum
    state_values: Floats  # [stage, and one more of zeros][state]
    solution: Solution


class Planner:
    """Solves MDPs of so many `stages` by backward induction, among the actions that are `allowed[state][action]`."""

    def __init__(self, stages: int, allowed: Bools) -> None:
        states, actions = shape = allowed.shape
        size = states * actions * states
        self._tables = _Tables(
            rewards=np.zeros(shape),
            transitions=np.zeros((states, actions, states)),
            penalties=np.zeros(shape),
            allowed=np.array(allowed),
            constants=np.zeros(3),
            cells=np.zeros(size // _SPARSE, np.int64),
            successors=np.zeros(size // _SPARSE, np.int64),
            chances=np.zeros(size),
            moments=np.zeros((2, allowed.size)),
            ones=np.ones(states),
            state_values=np.zeros((stages + 1, states)),
            solution=Solution(np.zeros((stages, *shape)), np.zeros((stages, *shape))),
        )
        self._solve = Linked(_solve, self._tables, work=stages * size)

    def solve(
        self,
        rewards: ArrayLike,
        transitions: ArrayLike,
        least: float = 0.0,
        most: float = math.inf,
        penalties: Floats | float = 0.0,
        noise: float = 0.0,
    ) -> Solution:
        """Return the solution of the equation at the top of this module, whose symbols are the arguments.

        `transitions` may have a last column for the episode's end, which is worth 0.
        """
        tables = self._tables
        states, actions = tables.rewards.shape
        rewards, transitions = np.asarray(rewards), np.asarray(transitions)
        if rewards.shape != (states, actions) or transitions.shape not in (
            (states, actions, states),
            (states, actions, states + 1),
        ):
            raise InputError(
                f"backward induction needs rewards of the shape {(states, actions)} and transitions of the shape "
                f"{(states, actions, states)}, not {rewards.shape} and {transitions.shape}"
            )
        tables.rewards[...] = rewards
        tables.transitions[...] = transitions[..., :states]
        tables.penalties[...] = penalties
        constants = tables.constants
        constants[_LEAST], constants[_MOST], constants[_NOISE] = least, most, noise
        if self._solve.run(0):
            raise InputError(
                "backward induction met NaN, transitions that are negative or add up to more than 1, or a reward of "
                "+inf with no bound on the rewards; a count of 0 may have been divided by"
            )
        return Solution(tables.solution.values.copy(), tables.solution.policy.copy())

    def cautious_policy(self, counts: Counts, pessimism: float = 0.0, noise: float = 0.0) -> Floats:
        """Return the optimal policy of the MDP that `counts` estimate, among the actions that have been tried.

        Each Q-value is lowered by `pessimism` standard errors, if a reward's standard deviation is `noise`. A state in
        which nothing was tried is worth 0 for each step left, or the lowest mean reward if that is less.
        """
        least = counts.mean_rewards().min(initial=0.0)
        penalties = pessimism / np.sqrt(np.maximum(counts.visits, 1))
        rewards = counts.mean_rewards(untried=-math.inf)
        return self.solve(rewards, counts.transitions(), least, math.inf, penalties, noise).policy


@kernel
def _solve(tables: _Tables, request: int) -> int:
    """Fill `tables.solution`. Return 1 if the input makes no sense, and otherwise 0."""
    faults = 0
    possible = 0
    for chance in tables.transitions.flat:
        faults += int(not chance >= 0.0)
        possible += int(chance != 0.0)
    listed = _arrange(tables, possible)
    _expect(tables, listed, tables.ones, 0)
    for total in tables.moments[0]:
        faults += int(total > 1.000001)
    penalised = 0
    for penalty in tables.penalties.flat:
        penalised |= int(penalty != 0.0)
    values = tables.solution.values
    stages, states, actions = values.shape
    for stage in range(stages - 1, -1, -1):
        left = stages - stage
        most = left * tables.constants[_MOST]
        for moment in range(1 + penalised):
            _expect(tables, listed, tables.state_values[stage + 1], moment)
        for state in range(states):
            best = -math.inf
            for action in range(actions):
                value = _backup(tables, state, action)
                faults += int(math.isnan(value))
                value = min(value, most) if tables.allowed[state, action] else -math.inf
                values[stage, state, action] = value
                best = max(best, value)
            faults += int(best == math.inf)
            tables.state_values[stage, state] = best if best > -math.inf else left * tables.constants[_LEAST]
            _share_among_best(
                values[stage, state], tables.allowed[state], best, tables.solution.policy[stage, state]
            )
    return int(faults > 0)


@kernel
def _arrange(tables: _Tables, possible: int) -> int:
    """Write out the transitions, of which so many are `possible`. Return how many are listed, or else `_ALL`."""
    states, actions = tables.rewards.shape
    is_sparse = possible <= tables.cells.size
    count = 0
    for state in range(states):
        for action in range(actions):
            cell = state * actions + action
            for following in range(states):
                chance = tables.transitions[state, action, following]
                if not is_sparse:
                    tables.chances[np.uint64(following * states * actions + cell)] = chance
                elif chance != 0.0:
                    tables.cells[count] = cell
                    tables.successors[count] = following
                    tables.chances[count] = chance
                    count += 1
    return count if is_sparse else _ALL


@kernel
def _expect(tables: _Tables, listed: int, later: Floats, moment: int) -> None:
    """Fill one row of `tables.moments` from the next stage's values, `later`. Both ways add in the same order."""
    out = tables.moments[moment]
    for cell in range(out.size):
        out[cell] = 0.0
    for place in range(listed):
        value = later[np.uint64(tables.successors[place])]
        out[np.uint64(tables.cells[place])] += tables.chances[place] * (square(value) if moment else value)
    if listed == _ALL:
        for following in range(later.size):
            value = square(later[following]) if moment else later[following]
            for cell in range(out.size):
                out[cell] += tables.chances[np.uint64(following * out.size + cell)] * value


@kernel
def _backup(tables: _Tables, state: int, action: int) -> float:
    """Return the Q-value of an `action` in a `state` before it is capped, from `tables.moments`."""
    cell = np.uint64(state * tables.rewards.shape[1] + action)
    mean = tables.moments[0, cell]
    penalty = tables.penalties[state, action]
    if penalty != 0.0:
        variance = max(tables.moments[1, cell] - square(mean), 0.0)
        mean -= penalty * math.sqrt(square(tables.constants[_NOISE]) + variance)
    return float(tables.rewards[state, action] + mean)


@kernel
def _share_among_best(values: Floats, allowed: Bools, best: float, out: Floats) -> None:
    """Write to `out` equal probabilities for the `allowed` actions whose `values` are `best`, up to rounding."""
    least = best - TIE * abs(best)
    count = 0.0
    for action in range(out.size):  # with no branch, since which action is best cannot be predicted
        out[action] = int(allowed[action]) & int(values[action] >= least)
        count += out[action]
    share = 1.0 / max(count, 1.0)
    for action in range(out.size):
        out[action] *= share
