"""Exact optimal policies and regret (Xu, Zhang and Murphy, 2024, Definitions 1 and 2)."""

from typing import Any

import numpy as np

from seqtask_envs import checks
from seqtask_envs.arrays import Floats, greedy, sum_groups
from seqtask_envs.checks import InputError
from seqtask_envs.problem import Problem
from seqtask_envs.task import Task, is_index


def action_values(rewards: Floats, transitions: Floats | None) -> Floats:
    """Optimal Q-values `[...][context][action]` by backward induction. In a bandit, the rewards."""
    if transitions is None:
        return rewards
    states = transitions.shape[-1]
    values = rewards.copy()
    for first in range(len(transitions) - 2 * states, -1, -states):
        later = values[..., first + states : first + 2 * states, :].max(axis=-1)
        step = transitions[first : first + states]
        values[..., first : first + states, :] += np.einsum("san,...n->...sa", step, later)
    return values


def occupancy(policy: Floats, weights: Floats, transitions: Floats | None) -> Floats:
    """The probability that a round under `policy[...][context][action]` visits each context."""
    states = len(weights)
    visits = np.zeros(policy.shape[:-1])
    visits[..., :states] = weights
    if transitions is not None:
        for first in range(0, len(transitions) - states, states):
            now = slice(first, first + states)
            visits[..., first + states : first + 2 * states] = np.einsum(
                "...s,...sa,san->...n", visits[..., now], policy[..., now, :], transitions[now]
            )
    return visits


class Scorer:
    """Scores policies of one task on one problem.

    A policy's regret is Σ_g P(g) Σ_a π(a|g) gap(g, a), over the groups g of the task's policy class.
    A forbidden action has the gap of the first allowed one, which the env plays in its place.
    """

    def __init__(self, problem: Problem, task: Task) -> None:
        self.task, self.transitions = task, problem.transitions
        values = action_values(problem.mean_rewards(task), problem.transitions)
        self.weights = problem.weights
        if problem.transitions is None:
            weights = problem.weights[:, None]
            mass = sum_groups(weights, task.groups)
            values = sum_groups(weights * values, task.groups) / np.where(mass > 0, mass, 1)
            self.weights = mass[:, 0]
        self.optimal = greedy(values, task.allowed)
        fallback = np.take_along_axis(values, task.allowed.argmax(axis=1)[:, None], axis=1)
        values = np.where(task.allowed, values, fallback)
        self.gaps: Floats = np.where(self.optimal > 0, 0.0, values.max(axis=1, keepdims=True) - values)

    def regret(self, policy: Floats) -> Floats:
        """One round's regret of `policy[...][group][action]`."""
        visits = occupancy(policy, self.weights, self.transitions)
        return np.asarray((visits * (policy * self.gaps).sum(axis=-1)).sum(axis=-1))


def policy_table(policy: Any, task: Task, index: int | None = None) -> Floats:
    """`[group][action]` from a table, one row for all contexts, an action, an agent, a model or a function.

    A table has a row for each context or for each observation. A function maps an observation to an action
    or to probabilities. A model is anything with Stable-Baselines3's `predict`, taken as deterministic.
    An agent that has a policy for each task gives that of the task `index`.
    """
    actions = np.eye(task.n_actions)
    if index is not None and hasattr(policy, "_under"):
        policy = policy._under(index)
    space: Any = getattr(getattr(policy, "model", policy), "observation_space", task.observation_space)
    if not (is_index(space) and space.n >= task.n_groups):
        raise InputError(f"policy: the model observes {space}, and the env gives {task.observation_space}")
    if hasattr(policy, "predict"):
        policy = [actions[policy.predict(np.int64(g), deterministic=True)[0]] for g in range(task.n_groups)]
    elif hasattr(policy, "act"):
        table = policy.policy() if hasattr(policy, "policy") else None
        if table is None and hasattr(policy, "probabilities"):
            table = [policy.probabilities(group) for group in range(task.n_groups)]
        if table is None or table[0] is None:
            raise InputError(f"policy: {type(policy).__name__} has no exact action probabilities to score")
        policy = table
    elif callable(policy):
        rows = [policy(group) for group in range(task.n_groups)]
        policy = [r if np.ndim(r) else actions[checks.index("policy", r, task.n_actions)] for r in rows]
    if checks.rank(policy) == 0:
        policy = actions[checks.index("policy", policy, task.n_actions)]
    if checks.rank(policy) == 1:
        policy = [policy]
    table = checks.distribution("policy", policy, "context", "action", length=task.n_actions)
    if len(table) == task.n_contexts:
        by_group = table[np.unique(task.groups, return_index=True)[1]]
        if not np.allclose(table, by_group[task.groups], rtol=0, atol=1e-9):
            raise InputError(
                "policy is outside the task's policy class: it differs within a group of contexts"
            )
        return by_group
    if len(table) not in (1, task.n_groups):
        raise InputError(f"policy needs a row for each of the {task.n_contexts} contexts, not {len(table)}")
    return np.broadcast_to(table, (task.n_groups, task.n_actions)).copy()
