"""Exact optimal policies and regret (Xu, Zhang and Murphy, 2024, Definitions 1 and 2).

One round's regret is Σ_g P(g) Σ_a π(a|g) gap(g, a), over the groups g of a policy class. In an MDP a round is an
episode, g is a stage with a state, P(g) is the probability that π visits it, and the gaps are V* − Q*. The kernels here
are the only code for that sum: the simulator calls them round by round, and `Scorer` calls them on whole policies. A
*lane* is one of the policies, or replicates, that are scored side by side.
"""

import weakref
from typing import NamedTuple

import numpy as np

from seqtask_envs.jit import Linked, kernel
from seqtask_envs.model.mdp import FiniteMDP, played_actions, successors_of
from seqtask_envs.model.policy_class import GroupedProblem
from seqtask_envs.model.problem import Problem, action_values
from seqtask_envs.model.task import Task
from seqtask_envs.scoring.policies import Plans, Policy, feature_table, plans_of, policy_table
from seqtask_envs.support.arrays import Bools, Floats, Ints, greedy, ratio, sum_groups
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.warnings import warn

DRAWN = -1  # in place of a group: each lane's policy is that of the context that it drew

_SCORERS: "weakref.WeakKeyDictionary[Problem, dict[object, Scorer]]" = weakref.WeakKeyDictionary()


class RegretTotals(NamedTuple):
    """The arrays that the regret kernels read and add to. They hold the truth, so no agent's kernel receives them."""

    weights: Floats  # [group]; in an MDP, the probability of each first state
    gaps: Floats  # [group][action]
    groups: Ints  # [context]
    successors: Ints  # [state][action][k]: the possible next states; empty in a bandit
    chances: Floats  # [state][action][k]: their probabilities
    visits: Floats  # [context][lane], in an MDP
    rows: Ints  # [lane]: scratch space for where its gaps start
    regret: Floats  # [lane]


@kernel
def _add_group_regret(totals: RegretTotals, policy: Floats, group: int) -> None:
    regret = totals.regret
    for action in range(policy.shape[0]):
        cost = totals.weights[group] * totals.gaps[group, action]
        if cost != 0.0:
            for lane in range(regret.size):
                regret[lane] += cost * policy[action, lane]


@kernel
def _is_zero(values: Floats) -> bool:
    for lane in range(values.size):  # noqa: SIM110  # machine code has no generators
        if values[lane] != 0.0:
            return False
    return True


@kernel
def _add_state_regret(totals: RegretTotals, policy: Floats, context: int) -> None:
    """Add one MDP state's regret. Call it for the contexts in order, since each passes its visits to the next stage."""
    regret = totals.regret
    states = totals.weights.size
    visits = totals.visits[context]
    state = context % states
    following = context - state + states
    if context < states:
        for lane in range(regret.size):
            visits[lane] = totals.weights[context]
    if _is_zero(visits):
        return
    for action in range(policy.shape[0]):
        if _is_zero(policy[action]):
            continue
        for lane in range(regret.size):
            regret[lane] += visits[lane] * policy[action, lane] * totals.gaps[context, action]
        if following < totals.visits.shape[0]:
            for place in range(totals.chances.shape[2]):
                move = totals.chances[state, action, place]
                later = totals.visits[following + totals.successors[state, action, place]]
                for lane in range(regret.size):
                    later[lane] += visits[lane] * policy[action, lane] * move
    for lane in range(regret.size):
        visits[lane] = 0.0


@kernel
def _add_weighted_regret(totals: RegretTotals, policy: Floats, group: int) -> None:
    if totals.chances.size:
        _add_state_regret(totals, policy, group)
    else:
        _add_group_regret(totals, policy, group)


@kernel
def _add_drawn_regret(totals: RegretTotals, policy: Floats, contexts: Ints) -> None:
    for lane in range(contexts.size):
        totals.rows[lane] = totals.groups[np.uint64(contexts[lane])] * policy.shape[0]
    for action in range(policy.shape[0]):
        for lane in range(contexts.size):
            gap = totals.gaps.flat[np.uint64(totals.rows[lane] + action)]
            totals.regret[lane] += gap * policy[action, lane]


@kernel
def add_regret(totals: RegretTotals, policy: Floats, contexts: Ints, group: int) -> int:
    """Add to `totals` the regret of `policy[action][lane]` in one `group`, weighted by the group's probability.

    If `group` is `DRAWN`, add the regret in each lane's own context, from `contexts`. That has the same mean as the
    sum over all the groups.
    """
    if group == DRAWN:
        _add_drawn_regret(totals, policy, contexts)
    else:
        _add_weighted_regret(totals, policy, group)
    return 0


@kernel
def add_regret_of_answers(
    totals: RegretTotals, policies: Floats, contexts: Ints, groups: Ints, request: int
) -> int:
    """Call `add_regret` for each of `policies[answer][action][lane]`, with its `contexts` and `groups`."""
    for answer in range(groups.size):
        add_regret(totals, policies[answer], contexts[answer], groups[answer])
    return 0


@kernel
def add_regret_of_policies(totals: RegretTotals, policies: Floats, n_groups: int) -> int:
    """Add to `totals` one round's regret of `policies[group][action][lane]`, over the `n_groups` groups."""
    for group in range(n_groups):
        _add_weighted_regret(totals, policies[group], group)
    return 0


class Scorer:
    """Computes the exact regret of policies under one `task` on one `problem`. Get one from `scorer_of`.

    Attributes:
        groups: A label for each context, such that a policy acts alike wherever it is the same.
        features: Each group's observation, `[group][column]`; there are no columns if that is an index.
        optimal: The best policy in the task's class, `[group][action]`.
        gaps: How much less each action earns than `optimal`, `[group][action]`. It may be negative under a form that
            limits the policy. A forbidden action has the gap of the first allowed one, which the env plays in its
            place.
        bounds: A lower and an upper bound on the value of the best policy in the class. Where they
            differ, `optimal` is worth the upper one.
    """

    _moves = (
        np.zeros((0, 0, 0), np.int64),
        np.zeros((0, 0, 0)),
    )  # an MDP's next states, and their probabilities

    def __init__(self, problem: Problem, task: Task) -> None:
        self.task = task
        self.groups = task.policy_class.partition(problem)
        masses = sum_groups(problem.weights[:, None], self.groups)
        values = ratio(
            sum_groups(problem.weights[:, None] * problem.mean_rewards(task), self.groups), masses, 0.0
        )
        self.weights = masses[:, 0]
        self.features = np.zeros((len(values), 0))
        if problem.population is not None:
            firsts = np.unique(self.groups, return_index=True)[1]
            self.features = task.policy_class.hide(problem.population.features[firsts])
        grouped = GroupedProblem(values, self.weights, self.features)
        self.optimal, attained = task.policy_class.best_policy(grouped, task.allowed)
        self._set_gaps(values, task.allowed, attained)

    def _set_gaps(self, values: Floats, allowed: Bools, attained: float | None = None) -> None:
        """Set `gaps` and `bounds` from the actions' `values`. `attained` is a lower bound, if the best is not known."""
        values = np.take_along_axis(values, played_actions(allowed), axis=1)
        best = np.where(self.optimal > 0, values, -np.inf).max(axis=1, keepdims=True)
        self.gaps: Floats = np.where(self.optimal > 0, 0.0, best - values)
        most = float(self.weights @ best[: self.weights.size, 0])
        self.bounds = most if attained is None else attained, most

    def table(self, policy: Policy, index: int | None = None) -> Floats:
        """Return the probabilities `[group][action]` of a `policy` in any form; see `policy_table` for `index`."""
        if self.features.size:
            return feature_table(policy, self.task, index, self.features, self.groups)
        return policy_table(policy, self.task, index)

    def totals(self, regret: Floats) -> RegretTotals:
        """Return the arrays with which the regret kernels add to `regret[lane]`."""
        successors, chances = self._moves
        return RegretTotals(
            weights=self.weights.copy(),
            gaps=self.gaps.copy(),
            groups=self.groups.copy(),
            successors=successors.copy(),
            chances=chances.copy(),
            visits=np.zeros((len(self.gaps) if chances.size else 0, regret.size)),
            rows=np.zeros(regret.size, np.int64),
            regret=regret,
        )

    def regret(self, policy: Floats) -> Floats:
        """Return one round's regret of each of `policy[...][group][action]`."""
        shape = np.shape(policy)
        if shape[-2:] != self.gaps.shape:
            raise InputError(f"policy must be an array of the shape {self.gaps.shape}, not {shape}")
        policies = np.array(
            np.reshape(policy, (-1, *self.gaps.shape)).transpose(1, 2, 0), np.float64, order="C"
        )
        regret = np.zeros(policies.shape[-1])
        self.linked(policies, regret).run(len(policies))
        return regret.reshape(shape[:-2])

    def linked(self, policies: Floats, regret: Floats) -> Linked:
        """Return a kernel that adds the regret of `policies[group][action][lane]` to `regret[lane]` whenever it is run.

        Run it with the number of groups.
        """
        totals = self.totals(regret)
        work = policies.size * (1 + totals.chances.shape[-1])
        return Linked(add_regret_of_policies, totals, policies, work=work)

    def regret_of(self, policy: Policy, index: int | None = None) -> float:
        """Return one round's regret of a `policy` in any form; see `policy_table` for `index`."""
        return float(self.regret(self.table(policy, index)))


class MDPScorer(Scorer):
    """Computes the exact regret of policies in a finite `mdp`, whose rewards are those of `task`.

    A round is one episode, and a group is `stage * states + state`, whether or not the env shows the stage.
    """

    def __init__(self, mdp: FiniteMDP, task: Task) -> None:
        states = len(mdp.start)
        allowed = task.allowed[task.groups[:states]]
        values = action_values(np.tile(mdp.rewards, (mdp.stages, 1)), mdp.transitions, allowed)
        played = np.arange(states)[:, None], played_actions(allowed)
        successors, chances = successors_of(mdp.transitions)
        self._moves = successors[played], chances[played]
        allowed = np.tile(allowed, (mdp.stages, 1))
        self.task = task
        self.groups = np.arange(len(values))
        self.weights = mdp.start
        self.features = np.zeros((len(values), 0))
        self.optimal = greedy(values, allowed)
        self._set_gaps(values, allowed)

    def table(self, policy: Policy, index: int | None = None) -> Floats:
        """Return the probabilities `[group][action]` of a `policy` that follows one plan, as a learner's does."""
        (plan,) = plans_of(policy, self.task, index).policies
        return np.asarray(plan.reshape(self.gaps.shape))

    def regret_of(self, policy: Policy | Plans, index: int | None = None) -> float:
        """Return one episode's regret of a `policy` in any form that `plans_of` takes, which also explains `index`."""
        weights, policies = plans_of(policy, self.task, index)
        return float(weights @ self.regret(policies.reshape(-1, *self.gaps.shape)))


def scorer_of(problem: Problem, task: Task) -> Scorer:
    """Return the `Scorer` of `task` on `problem`, and warn if the best policy's value is only bounded.

    With features, finding the best policy takes a search, so the scorer is cached for as long as the problem lives.
    """
    if problem.transitions is not None:
        states = len(problem.weights)
        rewards = problem.state_rewards(task)
        return MDPScorer(
            FiniteMDP(problem.weights, problem.transitions[:states], rewards, problem.stages), task
        )
    if problem.population is None:
        return Scorer(problem, task)
    known = _SCORERS.setdefault(problem, {})
    key = task.signature("reward", "policy_class", "actions")
    if key not in known:
        known[key] = Scorer(problem, task)
    least, most = known[key].bounds
    if least < most:
        warn(
            f"the best linear policy can only be bracketed: it is worth between {least:.6g} and {most:.6g}. Regret is "
            f"scored against the upper end, so it is overstated by at most {most - least:.3g} a round"
        )
    return known[key]
