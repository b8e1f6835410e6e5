"""`Task`: everything that an agent may know about an env, and nothing of the hidden truth."""

import copy
from collections.abc import Callable, Mapping, Sequence

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.delays import Delay
from seqtask_envs.delays.delay_model import MODES
from seqtask_envs.delays.distribution import DelaySpecs, make_delay, per_action
from seqtask_envs.model.alterations import Alterations
from seqtask_envs.model.mdp import MDPShape
from seqtask_envs.model.model_class import ModelClass
from seqtask_envs.model.policy_class import (
    COLUMN_KEYS,
    BlindPolicyClass,
    ColumnPolicyClass,
    PolicyClass,
    make_policy_class,
)
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints
from seqtask_envs.support.checks import Immutable, InputError
from seqtask_envs.support.spaces import MAX_FEATURES, Discrete, Space, box_size, is_index

RewardFunction = Callable[[Floats], float]
TaskSpec = Mapping[str, object]

SPEC_KEYS = ("reward", "policy_class", "actions", *COLUMN_KEYS)
_OPTIONAL = (
    "sigma",
    "horizon",
    "deploy_horizon",
    "models",
    "features",
    "delay",
    "episode_delay",
    "context_weights",
    "info_keys",
    "mdp",
)
_CLASS_KEYS = (
    "policy_class",
    "actions",
    *COLUMN_KEYS,
)  # checked together, since actions are allowed by group
_FIELDS = (
    *_OPTIONAL,
    *_CLASS_KEYS,
    "reward",
    "reward_range",
    "feedback",
    "bagged",
    "observation_space",
    "action_space",
    "following",
    "altered",
)


class Task(Immutable):
    """What an agent is told: the actions and contexts, how outcomes make a reward, and which policies it may use.

    A task holds none of the true means. It is immutable; `replace` returns a changed copy.

    Args:
        n_actions: The number of actions.
        n_contexts: The number of contexts.
        reward: A weight for each entry of the outcome vector, or a function from that vector to the reward.
        policy_class: `"full"`, `"context_free"`, or a group for each context. An agent observes only the group.
        actions: The allowed actions: one list, or a list for each context. By default all are allowed.
        reward_range: The least and greatest reward. If `sigma` is given, only episodic agents use it, as a bound on
            a step's mean reward.
        sigma: The reward's standard deviation, if its noise is Gaussian.
        horizon: The number of rounds in the online phase, T.
        deploy_horizon: The number of rounds in the deployment phase, T'.
        models: A finite class of models, one of which is true.
        features: Known features, `[context][action][d]`.
        delay: The distribution of the delay that the agent is told, or a list with one for each action.
        feedback: How rewards come: `"immediate"`; or late and `"anonymous"` (each without its origin), `"aggregated"`
            (only their sum) or `"attributed"` (each with its origin). By default it is anonymous if `delay` is given.
        context_weights: The probability of each context, or of each first state of an MDP.

    Attributes:
        allowed: Flags `[group][action]` that say which actions are allowed.
        action_space: The env's action space. Unless that is `Discrete` from 0, `n_actions` is 1 and means nothing.
        bagged: Whether a wrapper adds up several steps' rewards before they arrive, into bags or episodes' returns.
            `feedback` is then `"aggregated"`, and `delay` is None, since no delay in steps describes that.
        episode_delay: Under `DelayedReward(unit="episode")`, the stated distribution of the delay in episodes.
        following: The env's later tasks, if this task is given to an agent in place of the env.
        altered: What other libraries' wrappers change between the env and the agent, as flags such as
            `altered.actions`, `altered.observations` and `altered.rewards`.
        info_keys: On another library's env, the keys of `info` that seqtask's wrappers write. None stands for all.
        mdp: The numbers of `stages` and `states`, if the env is a finite MDP whose episodes have a known greatest
            length; otherwise None.
    """

    n_actions: int
    n_contexts: int
    reward: Floats | RewardFunction
    policy_class: PolicyClass
    allowed: Bools
    reward_range: tuple[float, float]
    sigma: float | None
    horizon: int | None
    deploy_horizon: int | None
    models: ModelClass | None
    features: Floats | None
    delay: tuple[Delay, ...] | None
    feedback: str
    bagged: bool
    episode_delay: Delay | None
    context_weights: Floats | None
    observation_space: Space
    action_space: Space
    following: tuple["Task", ...]
    altered: Alterations
    info_keys: frozenset[str] | None
    mdp: MDPShape | None = None

    _instead = "use task.replace(...) for a changed copy, or give the env its tasks when you make it"

    def __init__(
        self,
        n_actions: int,
        n_contexts: int = 1,
        *,
        reward: ArrayLike | RewardFunction = (1.0,),
        policy_class: str | Sequence[int | str] | PolicyClass = "full",
        actions: Sequence[int] | Sequence[Sequence[int]] | None = None,
        reward_range: Sequence[float] = (0.0, 1.0),
        sigma: float | None = None,
        horizon: int | None = None,
        deploy_horizon: int | None = None,
        models: ModelClass | None = None,
        features: ArrayLike | None = None,
        delay: DelaySpecs | None = None,
        feedback: str | None = None,
        context_weights: ArrayLike | None = None,
    ) -> None:
        n_actions = checks.integer("n_actions", n_actions, 1)
        n_contexts = checks.integer("n_contexts", n_contexts, 1)
        checks.size("contexts × actions", n_contexts * n_actions)
        self._store(n_actions=n_actions, n_contexts=n_contexts, action_space=Discrete(n_actions))
        self._check_and_store(
            reward=reward,
            policy_class=policy_class,
            actions=actions,
            reward_range=reward_range,
            sigma=sigma,
            horizon=horizon,
            deploy_horizon=deploy_horizon,
            models=models,
            features=features,
            delay=delay,
            context_weights=context_weights,
            feedback=feedback or ("immediate" if delay is None else "anonymous"),
            observation_space=Discrete(n_contexts),
            bagged=False,
            episode_delay=None,
            following=(),
            altered=Alterations(),
            info_keys=None,
        )

    def _check_and_store(self, **fields: object) -> None:
        """Store the checked `fields` in a task that is still being built."""
        checked = {
            name: self._checked(name, value) for name, value in fields.items() if name not in _CLASS_KEYS
        }
        if checked.get("delay") and "feedback" not in fields and self.feedback == "immediate":
            checked["feedback"] = "anonymous"
        if not fields.keys().isdisjoint(_CLASS_KEYS):
            checked |= self._class_and_mask(fields)
        self._store(**checked)

    def _checked(self, name: str, value: object) -> object:
        if value is None and name in _OPTIONAL:
            return None
        shape = self.n_contexts, self.n_actions
        match name:
            case "reward":
                return value if callable(value) else checks.table(name, value, "outcome")
            case "reward_range":
                return checks.reward_range(value)
            case "sigma":
                return checks.spread(name, value)
            case "horizon":
                return checks.integer(name, value, 1)
            case "deploy_horizon":
                return checks.integer(name, value)
            case "models":
                return _checked_models(value, shape)
            case "features":
                return _checked_features(value, shape)
            case "context_weights":
                return checks.distribution(name, value, "context")
            case "delay":
                return per_action(name, value, self.n_actions)
            case "episode_delay":
                return make_delay(value, name)
            case "bagged":
                return checks.flag(name, value)
            case "feedback":
                return checks.choice(name, value, ("immediate", *MODES))
            case "following":
                return tuple(self._on_same_spaces(name, task) for task in checks.entries(name, value))
        return value

    def _class_and_mask(self, fields: TaskSpec) -> dict[str, object]:
        present = vars(self).get("policy_class")
        spec = fields.get("policy_class", present)
        if isinstance(present, ColumnPolicyClass):
            spec = present.amended(fields)
        elif given := [name for name in COLUMN_KEYS if fields.get(name) is not None]:
            raise InputError(f"{given[0]} is for a task of FeatureBandit-v0; here, give policy_class")
        space = vars(self).get("observation_space")
        if (
            isinstance(spec, str)
            and spec == "context_free"
            and isinstance(space, gym.spaces.Box)
            and self.n_features
        ):
            spec = BlindPolicyClass(space)
        policy_class = make_policy_class(spec, self.n_contexts)
        if "actions" in fields:
            mask = _action_mask(fields["actions"], (self.n_contexts, self.n_actions))
        else:
            mask = self.allowed[self.groups]
        return {"policy_class": policy_class, "allowed": _mask_by_group(mask, policy_class.groups)}

    def _on_same_spaces(self, field: str, other: object) -> "Task":
        if not isinstance(other, Task) or (other.n_contexts, other.n_actions) != (
            self.n_contexts,
            self.n_actions,
        ):
            raise InputError(f"{field} must have {self.n_contexts} contexts and {self.n_actions} actions")
        widths = [
            len(task.policy_class.names) if isinstance(task.policy_class, ColumnPolicyClass) else 0
            for task in (self, other)
        ]
        if widths[0] != widths[1]:
            raise InputError(f"{field} must be a task on {widths[0] or 'no'} feature columns")
        return other

    @property
    def groups(self) -> Ints:
        """For each context, the index of its group, which is what the agent observes there."""
        return self.policy_class.groups

    @property
    def n_groups(self) -> int:
        """The number of groups of contexts that the policy class tells apart."""
        return self.policy_class.n_groups

    @property
    def has_indexed_actions(self) -> bool:
        """Whether the actions are the indices 0 to `n_actions` − 1, and not, say, the elements of a `Box`."""
        return is_index(self.action_space)

    @property
    def n_features(self) -> int:
        """The number of entries in an observation if it is a `Box`, and 0 if it is the index of a context."""
        return box_size(self.observation_space) if self.n_contexts == 1 else 0

    @property
    def n_origin_features(self) -> int:
        """The number of features of its own observation that a late reward arrives with; 0 unless it is attributed."""
        return self.n_features if self.feedback == "attributed" and self.n_features <= MAX_FEATURES else 0

    @property
    def columns(self) -> tuple[int, ...]:
        """The indices of the features that a policy may see."""
        if isinstance(self.policy_class, ColumnPolicyClass):
            return self.policy_class.columns
        return tuple(range(self.n_features))

    @property
    def form(self) -> str:
        """The form that a policy on features must have: `"any"`, `"linear"` or `"tree"`."""
        return self.policy_class.form if isinstance(self.policy_class, ColumnPolicyClass) else "any"

    @property
    def depth(self) -> int | None:
        """The greatest depth of a policy tree, or None if the form is not `"tree"`."""
        return self.policy_class.depth if isinstance(self.policy_class, ColumnPolicyClass) else None

    @property
    def weights(self) -> Floats | None:
        """The reward's weight for each outcome, or None if the reward is a function."""
        return None if callable(self.reward) else self.reward

    @property
    def is_anonymous(self) -> bool:
        """Whether rewards come late and without their origins."""
        return self.feedback in ("anonymous", "aggregated")

    def delays_in_steps(self, reader: str, remedy: str) -> tuple[Delay, ...]:
        """Return the stated delay of each action; none if there is none. Raise `InputError` if the task is `bagged`.

        Args:
            reader: Who needs the delay, for the error message.
            remedy: What the user can do instead, with which the message ends.
        """
        if self.bagged:
            raise InputError(
                f"{reader} needs the delay of each reward in steps, and here rewards arrive added up, in bags or as "
                f"whole episodes' returns; {remedy}"
            )
        return self.delay or ()

    @property
    def noise_scale(self) -> float:
        """A sub-Gaussian scale of the reward: `sigma` if it is known, and otherwise half the reward's range."""
        return self.sigma if self.sigma is not None else (self.reward_range[1] - self.reward_range[0]) / 2

    def score(self, outcomes: Floats) -> Floats:
        """Return the reward that this task gives to each outcome vector.

        Args:
            outcomes: An array whose last axis holds the outcome vectors.
        """
        if callable(self.reward):
            rows = outcomes.reshape(-1, outcomes.shape[-1])
            rewards = np.array([float(self.reward(row.copy())) for row in rows])
            usable = np.abs(rewards) <= checks.LARGEST
            if not usable.all():
                row = checks.brief(rows[usable.argmin()])
                raise InputError(f"reward: the function is not finite, or is too large, at the outcome {row}")
            return rewards.reshape(outcomes.shape[:-1])
        if outcomes.shape[-1] != self.reward.size:
            raise InputError(f"reward has {self.reward.size} weights for {outcomes.shape[-1]} outcomes")
        total = np.zeros(outcomes.shape[:-1])
        for column, weight in enumerate(self.reward):  # the order of the compiled sum, so ties agree
            total += weight * outcomes[..., column]
        return total

    def replace(self, **fields: object) -> "Task":
        """Return a copy of the task with some fields changed.

        Args:
            **fields: Any keywords of the constructor but `n_actions` and `n_contexts`. A task of `FeatureBandit-v0`
                also takes `columns`, `form` and `depth`.
        """
        if "n_actions" in fields or "n_contexts" in fields:
            raise InputError("replace cannot change a task's n_actions or n_contexts; build a new Task")
        checks.keys("Task", fields, _FIELDS)
        other = copy.copy(self)
        other._check_and_store(**fields)
        return other

    def amend(self, spec: "TaskSpec | Task", field: str = "task") -> "Task":
        """Return the task that a dict describes, on this task's contexts and actions.

        Unlike in `replace`, a policy class or a list of actions that the dict leaves out goes back to its default.

        Args:
            spec: A dict with any of `reward`, `policy_class`, `actions`, `columns`, `form` and `depth`; or a `Task`
                on the same contexts and actions, which is returned as it is.
            field: What error messages call `spec`.
        """
        if isinstance(spec, Task):
            return self._on_same_spaces(field, spec)
        if not isinstance(spec, Mapping):
            raise InputError(
                f"{field} must be a dict with any of {', '.join(SPEC_KEYS)}, not {checks.brief(spec)}"
            )
        checks.keys(field, spec, SPEC_KEYS)
        return checks.call(field, self.replace, **{"policy_class": "full", "actions": None, **spec})

    def signature(self, *parts: str) -> tuple[object, ...]:
        """Return a hashable key that is equal for tasks that agree in the given parts.

        Args:
            *parts: Any of `"reward"`, `"policy_class"` and `"actions"`.
        """
        keys = {
            "reward": id(self.reward) if self.weights is None else tuple(self.weights.tolist()),
            "policy_class": self.policy_class,
            "actions": self.allowed.tobytes(),
        }
        return tuple(keys[checks.choice("a part of a task", part, keys)] for part in parts)

    def same_reward_and_groups(self, other: "Task") -> bool:
        """Return whether an observation and a reward mean the same under this task and under `other`."""
        return self.signature("reward", "policy_class") == other.signature("reward", "policy_class")

    def __repr__(self) -> str:
        return (
            f"Task(n_actions={self.n_actions}, n_contexts={self.n_contexts}, "
            f"reward={checks.brief(self.reward)}, policy_class={self.policy_class!r})"
        )


def equivalence_ids(tasks: Sequence[Task], *parts: str) -> list[int]:
    """Number `tasks` from 0, so that those which agree in `parts` (see `Task.signature`) share a number."""
    numbers: dict[tuple[object, ...], int] = {}
    return [numbers.setdefault(task.signature(*parts), len(numbers)) for task in tasks]


def _checked_features(value: object, shape: tuple[int, int]) -> Floats:
    table = checks.table("features", value, "context", "action", "d")
    _must_cover("features", table.shape[:2], shape)
    return table


def _checked_models(value: object, shape: tuple[int, int]) -> ModelClass:
    if not isinstance(value, ModelClass):
        raise InputError(f"models must be a ModelClass, not {checks.brief(value)}")
    _must_cover("models", value.means.shape[1:], shape)
    return value


def _must_cover(field: str, found: tuple[int, ...], shape: tuple[int, int]) -> None:
    if found != shape:
        raise InputError(f"{field} must cover {shape[0]} contexts and {shape[1]} actions")


def _action_mask(actions: object, shape: tuple[int, int]) -> Bools:
    """Return flags `[context][action]`, from None for all the actions, one list of them, or a list for each context."""
    contexts, n_actions = shape
    if actions is None:
        return np.ones(shape, bool)
    if checks.rank(actions) != 2:
        return np.tile(_mask_of_list(actions, n_actions), (contexts, 1))
    rows = checks.entries("actions", actions)
    if len(rows) != contexts:
        raise InputError(f"actions must be one list, or a list for each of the {contexts} contexts")
    return np.array([_mask_of_list(row, n_actions) for row in rows])


def _mask_of_list(row: object, n_actions: int) -> Bools:
    listed = checks.entries("actions", row) if checks.rank(row) == 1 else ()
    if not listed:
        raise InputError(f"actions must list at least one action, not {checks.brief(row)}")
    mask = np.zeros(n_actions, bool)
    mask[[checks.index("actions", action, n_actions) for action in listed]] = True
    return mask


def _mask_by_group(by_context: Bools, groups: Ints) -> Bools:
    mask = by_context[np.unique(groups, return_index=True)[1]]
    differing = (mask[groups] != by_context).any(axis=1)
    if differing.any():
        raise InputError(
            f"actions[{differing.argmax()}] differs from that of another context in its group; "
            "an agent observes only the group, so all its contexts must allow the same actions"
        )
    return mask
