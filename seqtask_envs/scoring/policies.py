"""Turning a policy in any form (an action, an array, a function, an agent or a model) into action probabilities."""

import inspect
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.model.feature_policies import FeaturePolicy
from seqtask_envs.model.mdp import MDPShape
from seqtask_envs.model.task import Task
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Discrete, Observation, Space, box_size, index_count


class Actor(Protocol):
    """An agent, as scoring sees it. Its policy is the first it has of `policy_for`, `policy` and `probabilities`."""

    def act(self, observation: Observation) -> int:
        """Return the action for `observation`."""


class Predictor(Protocol):
    """A model with Stable-Baselines3's `predict`, whose deterministic policy is scored."""

    def predict(self, observation: Observation, deterministic: bool) -> tuple[ArrayLike, object]:
        """Return the action for `observation`, the most likely one if `deterministic`, and any hidden state."""


Policy = ArrayLike | Actor | Predictor | Callable[[Observation], ArrayLike]


class Plans(NamedTuple):
    """A policy for a whole episode of an MDP, as a mixture: the episode draws one of the plans, and follows it.

    Attributes:
        weights: The probability of each plan.
        policies: Each plan's probabilities, as `[plan][stage][state][action]`.
    """

    weights: Floats
    policies: Floats

    @classmethod
    def of(cls, policy: Floats) -> "Plans":
        """Return the mixture that always follows `policy[stage][state][action]`."""
        return cls(np.ones(1), policy[None])


def plans_of(policy: Policy | Plans, task: Task, index: int | None = None) -> Plans:
    """Return a policy in any form as the `Plans` of an episode in the MDP of `task`.

    Besides the forms of `policy_table`, `policy` may be an array `[stage][state][action]` on any env. An agent
    that plans whole episodes gives its plans for the task `index`, through its method `plans_for`.
    """
    assert task.mdp is not None
    shape = task.mdp.stages, task.mdp.states, task.n_actions
    owner = getattr(
        policy, "__self__", policy
    )  # such an agent's `act` answers only for the stage that it is at
    plans = ask(index) if (ask := getattr(owner, "plans_for", None)) else policy
    if not isinstance(plans, Plans):
        given = cast(Policy, policy)
        if checks.rank(given) == 3:
            plans = Plans.of(checks.distribution("policy", given, "stage", "state", "action"))
        else:
            table = policy_table(given, task, index)[task.groups]
            plans = Plans.of(np.broadcast_to(table.reshape(-1, *shape[1:]), shape))
    if plans.policies.shape[1:] != shape:
        raise InputError(
            f"policy must have the shape {shape}, as [stage][state][action], not {plans.policies.shape[1:]}"
        )
    return plans


def policy_table(policy: Policy, task: Task, index: int | None = None) -> Floats:
    """Return the probabilities `[group][action]` of a policy on the finite contexts of `task`.

    `policy` is an action, one row of probabilities for all contexts, a row for each context or for each group, an
    agent, a model, or a function from an observation to an action or to probabilities. An agent that has a policy for
    each task gives that of the task `index`. In seqtask's MDPs it may also be `[state][action]` or
    `[stage][state][action]`, and in any finite MDP a list with an action for each state.
    """
    rows = _probabilities_by_observation(policy, task, index)
    if checks.rank(rows) == 0:
        rows = as_probabilities(rows, task)
    if checks.rank(rows) == 1:
        rows = [as_probabilities(action, task) for action in rows] if _lists_actions(rows, task) else [rows]  # type: ignore[attr-defined]
    if task.mdp is not None and task.mdp.shows_stage:
        rows = _for_each_stage(rows, task.mdp)
    table = checks.distribution("policy", rows, "context", "action", length=task.n_actions)
    if len(table) == task.n_contexts:
        by_group = table[np.unique(task.groups, return_index=True)[1]]
        if np.abs(table - by_group[task.groups]).max() > 1e-9:
            raise InputError(
                "policy is outside the task's policy class: it differs within a group of contexts"
            )
        return by_group
    if len(table) not in (1, task.n_groups):
        raise InputError(f"policy needs a row for each of the {task.n_contexts} contexts, not {len(table)}")
    return np.broadcast_to(table, (task.n_groups, task.n_actions)).copy()


def _lists_actions(row: object, task: Task) -> bool:
    """Return whether a flat `row` has an action for each state or context of an MDP, and not their probabilities."""
    numbers = np.asarray(row)
    if (
        task.mdp is None
        or numbers.dtype.kind not in "iu"
        or numbers.size not in (task.mdp.states, task.n_contexts)
    ):
        return False
    return bool(numbers.size != task.n_actions or numbers.sum() != 1)


def _for_each_stage(rows: object, mdp: MDPShape) -> object:
    """Return `rows` for each context of `mdp`, if they are given by state or by stage and state."""
    if checks.rank(rows) == 3:
        table = checks.table("policy", rows, "stage", "state", "action")
        if table.shape[:2] != mdp[:2]:
            raise InputError(
                f"policy[stage][state] needs {mdp.stages} stages and {mdp.states} states, not {table.shape}"
            )
        return table.reshape(-1, table.shape[-1])
    listed = checks.entries("policy", rows)
    return list(listed) * mdp.stages if len(listed) == mdp.states else rows


def _probabilities_by_observation(policy: Policy, task: Task, index: int | None) -> object:
    space = task.observation_space
    first = int(space.start) if isinstance(space, Discrete) else 0
    observations = range(first, first + task.n_groups)
    if hasattr(policy, "predict") or hasattr(policy, "sb3_model"):
        return model_rows(policy, task, np.array(observations), task.allowed)
    if hasattr(policy, "act"):
        return _agent_probabilities(policy, observations, index)
    if callable(policy):
        answers = [policy(seen) for seen in observations]
        return [answer if np.ndim(answer) else as_probabilities(answer, task) for answer in answers]
    return policy


def model_rows(policy: object, task: Task, observations: Ints | Floats, masks: Bools) -> Floats:
    """Return the probabilities `[observation][action]` of a model with `predict`, or of an `SB3Agent`.

    `observations` are the env's own under `task`, and `masks` flags the actions allowed at each. A Stable-Baselines3
    model gets each observation as it would have in training, through its env's wrappers.
    """
    model = getattr(policy, "sb3_model", policy)
    if not hasattr(model, "get_vec_normalize_env"):
        _check_space(getattr(model, "observation_space", None), task)
        actions = _predicted_actions(cast(Predictor, model), observations, masks)
        return np.array([as_probabilities(action, task) for action in actions])
    from seqtask_envs.scoring.sb3_models import GymWrappers, ModelInputs, of_env

    inputs = ModelInputs(model)  # type: ignore[arg-type]
    shown = list(observations)
    played = np.arange(task.n_actions)
    if not task.altered.actions_or_observations:  # otherwise the task is in the wrappers' terms already
        wrappers = GymWrappers(model)  # type: ignore[arg-type]
        _check_space(wrappers.observation_space, task)
        shown, played = wrappers.observations(shown), wrappers.actions(task.n_actions)
    batch = inputs.convert(shown)[0]
    if policy is model:
        each = [of_env(batch, row) for row in range(len(shown))]
        chosen = played[
            np.array(_predicted_actions(cast(Predictor, model), each, masks[:, played]), np.int64)
        ]
        return np.array([as_probabilities(action, task) for action in chosen])
    rows = np.zeros((len(shown), task.n_actions))
    np.add.at(rows.T, played, np.transpose([policy.probabilities(seen) for seen in shown]))  # type: ignore[attr-defined]
    return rows


def _check_space(observed: Space | None, task: Task) -> None:
    if observed is None:
        return
    if box_size(observed) != task.n_features or not (
        task.n_features or index_count(observed) >= task.n_groups
    ):
        raise InputError(f"policy: the model observes {observed}, and the env gives {task.observation_space}")


def _predicted_actions(model: Predictor, observations: Iterable[Observation], masks: Bools) -> list[object]:
    """Return the model's action at each observation, and restore the training mode that `predict` turns off."""
    network = getattr(model, "policy", None)
    training = getattr(network, "training", False)
    parameters = inspect.signature(model.predict).parameters
    if "deterministic" not in parameters and all(
        each.kind != each.VAR_KEYWORD for each in parameters.values()
    ):
        raise InputError(
            f"policy: {type(model).__name__}.predict is not in the manner of Stable-Baselines3; give a function from "
            "an observation to an action"
        )
    actions: list[object] = []
    for observation, allowed in zip(observations, masks, strict=True):
        keywords = {"action_masks": allowed.copy()} if "action_masks" in parameters else {}
        actions.append(model.predict(observation, deterministic=True, **keywords)[0])
    if training and network is not None:
        network.train()
    return actions


def _agent_probabilities(agent: object, observations: range, index: int | None) -> object:
    rows = None
    if index is not None and hasattr(agent, "policy_for"):
        rows = agent.policy_for(index)
    elif callable(policy := getattr(agent, "policy", None)):
        rows = policy()
    if rows is None and hasattr(agent, "probabilities"):
        rows = [agent.probabilities(seen) for seen in observations]
    if rows is None or rows[0] is None:
        raise InputError(f"policy: {type(agent).__name__} has no exact action probabilities to score")
    return rows


def as_probabilities(action: object, task: Task) -> Floats:
    """Return the row of probabilities that always plays `action`, among the actions of `task`."""
    row = np.zeros(task.n_actions)
    row[checks.index("policy", action, task.n_actions)] = 1.0
    return row


def is_rule(policy: object) -> bool:
    """Return whether `policy` is a function, an agent or a model, and not an action or an array of probabilities."""
    return callable(policy) or hasattr(policy, "act") or hasattr(policy, "predict")


def feature_table(policy: Policy, task: Task, index: int | None, features: Floats, groups: Ints) -> Floats:
    """Return the probabilities `[group][action]` of a policy on a population of features.

    `features` has each group's observation, and `groups` each row's group. A `policy` that is an array has a row for
    each row of the population, or one for all. `task` and `index` are as in `policy_table`.
    """
    if is_rule(policy):
        return probabilities_at(policy, task, index, features)
    if checks.rank(policy) < 2 or len(checks.entries("policy", policy)) == 1:
        return np.repeat(policy_table(policy, task), len(features), axis=0)
    table = checks.distribution("policy", policy, "row", "action", length=task.n_actions)
    if len(table) != groups.size:
        raise InputError(
            f"policy needs a row for each of the population's {groups.size:,} rows, not {len(table):,}"
        )
    by_group = table[np.unique(groups, return_index=True)[1]]
    if not np.allclose(table, by_group[groups], rtol=0, atol=1e-9):
        raise InputError("policy is outside the task's policy class: it depends on a hidden column")
    return by_group


def probabilities_at(policy: object, task: Task, index: int | None, features: Floats) -> Floats:
    """Return the probabilities `[row][action]` of an agent, a model or a function at each row of `features`.

    `task` and `index` are as in `policy_table`.
    """
    rows = _probabilities_on_features(policy, task, index, features.copy())
    if rows is None or rows[0] is None:
        raise InputError(f"policy: {type(policy).__name__} has no exact action probabilities to score")
    table = checks.distribution("policy", rows, "row", "action", length=task.n_actions)
    if len(table) != len(features):
        raise InputError(f"policy: it gave {len(table):,} rows for {len(features):,} observations")
    return table


def _probabilities_on_features(
    policy: object, task: Task, index: int | None, features: Floats
) -> Floats | list[Floats] | None:
    if isinstance(policy, FeaturePolicy):
        return policy.probabilities_at(features)
    if hasattr(policy, "policy_for"):
        return policy.policy_for(index, features)  # type: ignore[no-any-return]
    if hasattr(policy, "probabilities") and not hasattr(policy, "sb3_model"):
        return [policy.probabilities(row) for row in features]
    if hasattr(policy, "predict") or hasattr(policy, "sb3_model"):
        return model_rows(policy, task, features, np.repeat(task.allowed, len(features), axis=0))
    if callable(policy) and not hasattr(policy, "act"):
        answers = map(policy, features)
        return [answer if np.ndim(answer) else as_probabilities(answer, task) for answer in answers]
    return None
