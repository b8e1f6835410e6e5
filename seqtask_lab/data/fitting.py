"""The offline learners on a user's log."""

from dataclasses import replace
from typing import Any

import numpy as np

from agents.catalogue import OFFLINE
from agents.offline import OfflineLearner, ratio
from agents.tallies import replay
from seqtask_envs.arrays import Floats, Ints, greedy
from seqtask_envs.checks import InputError
from seqtask_envs.task import Task
from seqtask_lab.data.observations import Observations


def fit(data: Observations, kind: str, bounds: tuple[float, float], **keywords: Any) -> tuple[Floats, Floats]:
    """The policy and the estimates, both `[context][action]`."""
    task, rows = Task(data.shape[1], data.shape[0], reward_range=bounds), data.actions.size
    learner: OfflineLearner = OFFLINE[kind](task, **keywords)
    if data.propensities is None and (learner._weighted or learner._augmented):
        raise InputError(f"the learner {kind} needs --propensity or --treatment-probability")
    chances = np.ones(rows) if data.propensities is None else data.propensities
    tallies = learner._tallies(task, 1)
    propensities, rewards = (
        np.require(each, float, ["C", "W"]) for each in (chances, data.rewards[0].values)
    )
    replay(tallies, data.contexts, data.actions, propensities, np.zeros((rows, 0)), np.arange(rows), rewards)
    return learner._policies(tallies, task)[0], learner._values(tallies, task)[0]


def looks_fitted(
    data: Observations, policy: Floats, groups: Ints, bounds: tuple[float, float], thorough: bool
) -> bool:
    """Whether the policy could have been learnt on these rows, by context or by the `groups` that it tells apart."""
    firsts = np.unique(groups, return_index=True)[1]
    if firsts.size < groups.size:
        labels = [data.context_labels[context] for context in firsts]
        pooled = replace(data, contexts=groups[data.contexts], context_labels=labels)
        if _is_best(pooled, policy[firsts], bounds, thorough):
            return True
    return _is_best(data, policy, bounds, thorough)


def _is_best(data: Observations, policy: Floats, bounds: tuple[float, float], thorough: bool) -> bool:
    """Whether in every context the policy favours what the plain means do; if `thorough`, what any learner does."""
    counts, favoured = data.sums(), greedy(policy) > 0
    if favoured.all() or not ((counts > 0).sum(axis=1) > 1).any():
        return False
    if greedy(ratio(data.sums(data.rewards[0].values), counts))[favoured].all():
        return True
    kinds = ("pessimistic", "ipw", "doubly_robust") if thorough else ()
    return any(fit(data, kind, bounds)[0][favoured].all() for kind in kinds)
