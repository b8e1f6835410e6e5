"""A task: all that an agent may know."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from seqtask_envs import checks
from seqtask_envs.arrays import Bools, Floats, Ints
from seqtask_envs.checks import InputError

if TYPE_CHECKING:
    from seqtask_envs.delays import Delay
    from seqtask_envs.models import ModelClass

Reward = Sequence[float] | Floats | Callable[[Floats], float]
TaskSpec = Mapping[str, Any]
SPEC_KEYS = ("reward", "policy_class", "actions")
FEEDBACK = ("immediate", "anonymous", "aggregated", "attributed")


class Task:
    """A reward mapping and a policy class, with what else an agent is told. It holds no truth.

    Args:
        n_actions: The number of actions.
        n_contexts: The number of contexts.
        reward: Weights over the outcome vector, or a function of it.
        policy_class: `"full"`, `"context_free"`, or a group for each context. An agent observes the group.
        actions: The allowed actions: one list, or a list for each context. By default all.
        reward_range: The least and greatest reward, unless `sigma` is given.
        sigma: The reward's standard deviation, if its noise is Gaussian.
        horizon: The length of the online phase, T.
        deploy_horizon: The length of the deployment phase, T'.
        models: A finite class of models that holds the truth.
        features: Known features, `[context][action][d]`.
        delay: The stated delay model: one law, or one for each action.
        feedback: `"immediate"`, `"anonymous"`, `"aggregated"` or `"attributed"`.
    """

    def __init__(
        self,
        n_actions: int,
        n_contexts: int = 1,
        *,
        reward: Reward = (1.0,),
        policy_class: str | Sequence[Any] = "full",
        actions: Sequence[Any] | None = None,
        reward_range: Sequence[float] = (0.0, 1.0),
        sigma: float | None = None,
        horizon: int | None = None,
        deploy_horizon: int | None = None,
        models: "ModelClass | None" = None,
        features: Any = None,
        delay: Any = None,
        feedback: str | None = None,
    ) -> None:
        self.n_actions = checks.integer("n_actions", n_actions, 1)
        self.n_contexts = checks.integer("n_contexts", n_contexts, 1)
        checks.size("contexts × actions", self.n_contexts * self.n_actions)
        self.reward = reward if callable(reward) else checks.table("reward", reward, "outcome")
        self.groups = _groups(policy_class, self.n_contexts)
        self.n_groups = int(self.groups.max()) + 1
        self.allowed = _allowed(actions, self.groups, self.n_actions)
        bounds = checks.table("reward_range", reward_range, "low, high")
        if bounds.size != 2 or bounds[0] > bounds[1]:
            raise InputError(f"reward_range must be (low, high), not {checks.brief(reward_range)}")
        self.reward_range = (float(bounds[0]), float(bounds[1]))
        self.sigma = None if sigma is None else checks.number("sigma", sigma, 0)
        self.horizon = None if horizon is None else checks.integer("horizon", horizon, 1)
        self.deploy_horizon = (
            None if deploy_horizon is None else checks.integer("deploy_horizon", deploy_horizon)
        )
        self.models = models
        self.features = None if features is None else checks.table("features", features, *_FEATURE_AXES)
        for name, shaped in (("features", self.features), ("models", models.means[0] if models else None)):
            if shaped is not None and shaped.shape[:2] != (self.n_contexts, self.n_actions):
                raise InputError(f"{name} must cover {self.n_contexts} contexts and {self.n_actions} actions")
        self.delay: tuple[Delay, ...] | None = None
        if delay is not None:
            from seqtask_envs.delays.catalogue import per_action

            self.delay = per_action("delay", delay, self.n_actions)
        default = "immediate" if delay is None else "anonymous"
        self.feedback = checks.choice("feedback", feedback or default, FEEDBACK)
        self.observation_space: gym.Space[Any] = gym.spaces.Discrete(self.n_contexts)
        self.action_space = gym.spaces.Discrete(self.n_actions)
        self.following: tuple[Task, ...] = ()

    @property
    def noise_scale(self) -> float:
        """A sub-Gaussian scale of the reward: sigma, or half the range."""
        return self.sigma if self.sigma is not None else (self.reward_range[1] - self.reward_range[0]) / 2

    def score(self, outcomes: Floats) -> Floats:
        """The reward of each outcome vector along the last axis."""
        if callable(self.reward):
            rows = outcomes.reshape(-1, outcomes.shape[-1])
            rewards = np.array([float(self.reward(row.copy())) for row in rows])
            if not np.isfinite(rewards).all():
                row = rows[~np.isfinite(rewards)][0]
                raise InputError(f"reward: the function is not finite at the outcome {checks.brief(row)}")
            return rewards.reshape(outcomes.shape[:-1])
        if outcomes.shape[-1] != self.reward.size:
            raise InputError(f"reward has {self.reward.size} weights for {outcomes.shape[-1]} outcomes")
        total = np.zeros(outcomes.shape[:-1])
        for column, weight in enumerate(self.reward):  # the order of the compiled sum, so ties agree
            total += weight * outcomes[..., column]
        return total

    def replace(self, **fields: Any) -> "Task":
        """A copy with some attributes set, unchecked."""
        other = copy.copy(self)
        vars(other).update(fields)
        return other

    def amend(self, spec: "TaskSpec | Task", field: str = "task") -> "Task":
        """The task that a `{"reward", "policy_class", "actions"}` table gives on the same spaces."""
        if isinstance(spec, Task):
            if (spec.n_contexts, spec.n_actions) != (self.n_contexts, self.n_actions):
                raise InputError(f"{field} must have {self.n_contexts} contexts and {self.n_actions} actions")
            return spec
        if not isinstance(spec, Mapping):
            raise InputError(f"{field} must be a table with {', '.join(SPEC_KEYS)}, not {checks.brief(spec)}")
        checks.keys(field, spec, SPEC_KEYS)
        new = checks.call(field, Task, self.n_actions, self.n_contexts, **{"reward": self.reward, **spec})
        return self.replace(reward=new.reward, groups=new.groups, n_groups=new.n_groups, allowed=new.allowed)

    def same_reward_and_groups(self, other: "Task") -> bool:
        if callable(self.reward) or callable(other.reward):
            same = self.reward is other.reward
        else:
            same = np.array_equal(self.reward, other.reward)
        return same and np.array_equal(self.groups, other.groups)

    def __repr__(self) -> str:
        reward = self.reward if callable(self.reward) else self.reward.tolist()
        return (
            f"Task(n_actions={self.n_actions}, n_contexts={self.n_contexts}, reward={checks.brief(reward)}, "
            f"policy_class={checks.brief(self.groups)})"
        )


_FEATURE_AXES = ("context", "action", "d")
Source = Task | gym.Env[Any, Any]


def _groups(policy_class: Any, n_contexts: int) -> Ints:
    """Each context's observation: the rank of its group's label, or itself if no two share a group."""
    if isinstance(policy_class, str):
        full = checks.choice("policy_class", policy_class, ("full", "context_free")) == "full"
        return np.arange(n_contexts) if full else np.zeros(n_contexts, np.int64)
    if checks.rank(policy_class) != 1 or len(policy_class) != n_contexts:
        raise InputError(
            f"policy_class must be 'full', 'context_free' or a group for each of the {n_contexts} contexts, "
            f"not {checks.brief(policy_class)}"
        )
    if not all(isinstance(label, str) for label in policy_class):
        policy_class = [checks.integer("a group of policy_class", label) for label in policy_class]
    labels, groups = np.unique(policy_class, return_inverse=True)
    return np.arange(n_contexts) if labels.size == n_contexts else groups.astype(np.int64)


def _allowed(actions: Any, groups: Ints, n_actions: int) -> Bools:
    """The mask `[group][action]`."""
    allowed = np.full((groups.max() + 1, n_actions), actions is None)
    if actions is None:
        return allowed
    rows = actions if checks.rank(actions) == 2 else [actions] * groups.size
    if len(rows) != groups.size:
        raise InputError(f"actions must be one list, or a list for each of the {groups.size} contexts")
    for context, (group, row) in enumerate(zip(groups, rows, strict=True)):
        if checks.rank(row) != 1 or len(row) == 0:
            raise InputError(f"actions must list at least one action, not {checks.brief(row)}")
        mask = np.isin(np.arange(n_actions), [checks.index("actions", a, n_actions) for a in row])
        if allowed[group].any() and (allowed[group] != mask).any():
            raise InputError(f"actions[{context}] differs from that of another context in its group")
        allowed[group] = mask
    return allowed


def task_from_spaces(env: gym.Env[Any, Any]) -> Task:
    """The task of an env that states none: its Discrete observations are contexts, others are ignored."""
    actions, observations = env.action_space, env.observation_space
    if not isinstance(actions, gym.spaces.Discrete) or actions.start != 0:
        raise InputError(f"the env's action space must be Discrete from 0, not {actions}")
    task = Task(int(actions.n), int(observations.n) if is_index(observations) else 1)  # type: ignore[attr-defined]
    return task.replace(observation_space=observations)


def is_index(space: gym.Space[Any]) -> bool:
    return isinstance(space, gym.spaces.Discrete) and bool(space.start == 0)


def tasks_of(source: Source) -> tuple[tuple[Task, ...], int]:
    """The tasks that an env or a task announces, and the index of the one in force."""
    if isinstance(source, Task):
        return (source, *source.following), 0
    if not isinstance(source, gym.Env):
        raise InputError(f"an agent is built from a Gymnasium env or a Task, not {checks.brief(source)}")
    tasks = source.get_wrapper_attr("tasks") if source.has_wrapper_attr("tasks") else None
    if not (isinstance(tasks, tuple) and all(isinstance(task, Task) for task in tasks)):
        return (task_from_spaces(source),), 0
    return tasks, source.get_wrapper_attr("task_index") if source.has_wrapper_attr("task_index") else 0
