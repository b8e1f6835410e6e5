"""The forms in which a policy on features may be given, each turned into a table over a population's groups."""

import numpy as np

from seqtask_envs.model.feature_policy import FeaturePolicy
from seqtask_envs.model.task import Task
from seqtask_envs.scoring.policies import Policy, as_probabilities, model_rows, policy_table
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, Ints
from seqtask_envs.support.checks import InputError


def is_rule(policy: object) -> bool:
    """Whether it is a function, an agent or a model, and not a table."""
    return callable(policy) or hasattr(policy, "act") or hasattr(policy, "predict")


def feature_table(policy: Policy, task: Task, index: int | None, features: Floats, groups: Ints) -> Floats:
    """`[group][action]`, where `features` has each group's observation, and `groups` each row's group.

    A table has a row for each row of the population, or one for all.
    """
    if is_rule(policy):
        return probabilities_at(policy, task, index, features)
    if checks.rank(policy) < 2 or len(checks.entries("policy", policy)) == 1:
        return np.repeat(policy_table(policy, task), len(features), axis=0)
    table = checks.distribution("policy", policy, "row", "action", length=task.n_actions)
    if len(table) != groups.size:
        raise InputError(
            f"policy needs a row for each of the population's {groups.size:,}, not {len(table):,}"
        )
    by_group = table[np.unique(groups, return_index=True)[1]]
    if not np.allclose(table, by_group[groups], rtol=0, atol=1e-9):
        raise InputError("policy is outside the task's policy class: it depends on a hidden column")
    return by_group


def probabilities_at(policy: object, task: Task, index: int | None, features: Floats) -> Floats:
    """Of an agent, a model or a function, at each of these observations."""
    rows = _rows(policy, task, index, features.copy())
    if rows is None or rows[0] is None:
        raise InputError(f"policy: {type(policy).__name__} has no exact action probabilities to score")
    table = checks.distribution("policy", rows, "row", "action", length=task.n_actions)
    if len(table) != len(features):
        raise InputError(f"policy: it gave {len(table):,} rows for {len(features):,} observations")
    return table


def _rows(policy: object, task: Task, index: int | None, features: Floats) -> Floats | list[Floats] | None:
    if isinstance(policy, FeaturePolicy):
        return policy.probabilities_at(features)
    if hasattr(policy, "probabilities_for"):
        return policy.probabilities_for(index, features)  # type: ignore[no-any-return]
    if hasattr(policy, "probabilities") and not hasattr(policy, "sb3_model"):
        return [policy.probabilities(row) for row in features]
    if hasattr(policy, "predict") or hasattr(policy, "sb3_model"):
        return model_rows(policy, task, features, np.repeat(task.allowed, len(features), axis=0))
    if callable(policy) and not hasattr(policy, "act"):
        answers = map(policy, features)
        return [answer if np.ndim(answer) else as_probabilities(answer, task) for answer in answers]
    return None
