"""Telling whether a policy was learnt on the very rows that it is evaluated on."""

from dataclasses import replace

import numpy as np

from agents import DoublyRobustLearner, IPWLearner, PessimisticLearner
from seqtask_envs.model.dataset import Dataset
from seqtask_envs.model.task import Task
from seqtask_envs.support.arrays import Floats, Ints, greedy, ratio
from seqtask_lab.inference.halves import halves, in_fair_order
from seqtask_lab.inference.intervals import Bounds
from seqtask_lab.inference.thin_cells import too_few_rows, without_cells


def looks_fitted(data: Dataset, policy: Floats, groups: Ints, bounds: Bounds, thorough: bool) -> bool:
    """Whether the policy could have been learnt on these rows, by context or by the `groups` that it tells apart."""
    firsts = np.unique(groups, return_index=True)[1]
    if firsts.size < groups.size:
        pooled = replace(data, n_contexts=firsts.size, contexts=groups[data.contexts])
        if _is_best(pooled, policy[firsts], bounds, thorough):
            return True
    return _is_best(data, policy, bounds, thorough)


def _is_best(data: Dataset, policy: Floats, bounds: Bounds, thorough: bool) -> bool:
    """Whether in every context the policy favours what the plain means do; if `thorough`, what any learner does."""
    counts = data.sums()
    favoured = greedy(policy) > 0
    if favoured.all() or not ((counts > 0).sum(axis=1) > 1).any():
        return False
    tasks = [Task(data.n_actions, data.n_contexts, reward_range=bounds)]
    if (too_few := too_few_rows(counts)).any():  # `learn` leaves those out, and other tools may not
        tasks.append(without_cells(tasks[0], too_few))
    if any(greedy(ratio(data.sums(data.rewards), counts), task.allowed)[favoured].all() for task in tasks):
        return True
    kinds = (PessimisticLearner, IPWLearner, DoublyRobustLearner) if thorough else ()
    learners = [kind(task) for kind in kinds for task in tasks if data.counts is None or kind.takes_counts]
    return any(np.asarray(learner.solve(data, learner.task)[0])[favoured].all() for learner in learners)


def looks_like_a_tree(data: Dataset, policy: Floats, fixed: bool) -> bool:
    """Whether each action did best where the policy plays it, in the half of the rows that a tree is learnt on."""
    actions, places = np.unique(policy.argmax(axis=1), return_inverse=True)
    if actions.size < 2 or policy.max(axis=1).min() < 1:
        return False
    pooled = replace(data, n_contexts=actions.size, contexts=places[data.contexts])
    first = halves(in_fair_order(pooled, fixed))[0]
    return _is_best(first, np.eye(data.n_actions)[actions], (0.0, 1.0), thorough=False)
