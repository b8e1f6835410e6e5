"""The tasks of any env, as an agent outside all its wrappers meets them.

Other libraries' wrappers may change actions, observations or rewards and leave `info` as it was. A task's `altered`
records which, and the checks here raise `InputError` where an agent relies on something that was changed.
"""

import functools
import operator
from dataclasses import replace
from typing import Literal

import gymnasium as gym

from seqtask_envs.model.alterations import Alterations, alterations_of
from seqtask_envs.model.mdp import MDPShape
from seqtask_envs.model.policy_class import ColumnPolicyClass
from seqtask_envs.model.stacks import ALL_KEYS, StackInfo, as_changed, time_limit
from seqtask_envs.model.task import Task
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Discrete, Env, Info, Layer, index_count, is_index, layers

Source = Task | Env


def _stated_tasks(layer: Layer) -> tuple[Task, ...]:
    """Return the tasks that one layer of an env states, if any."""
    tasks = getattr(layer, "tasks", None)
    return tasks if isinstance(tasks, tuple) and all(isinstance(task, Task) for task in tasks) else ()


def resets_in_steps(env: Env) -> bool:
    """Return whether `env` has an `Autoreset` wrapper, under which the step after an episode only resets it."""
    return any(isinstance(layer, gym.wrappers.Autoreset) for layer in layers(env))


def task_from_spaces(env: Env) -> Task:
    """Return a task for an `env` that states none. `Discrete` observations are contexts; any others are one context."""
    space = env.observation_space
    task = Task(index_count(env.action_space) or 1, int(space.n) if isinstance(space, Discrete) else 1)
    altered = Alterations(resets=resets_in_steps(env))
    return task.replace(observation_space=space, altered=altered, info_keys=frozenset())


def has_indexed_actions(source: Source) -> bool:
    """Return False if `source`, an env or a task, has other actions than those of a `Discrete` space from 0."""
    return not isinstance(source, Task | gym.Env) or is_index(source.action_space)


def tasks_of(source: Source, any_actions: bool = False) -> tuple[tuple[Task, ...], int]:
    """Return the tasks of `source`, an env or a task, as an agent meets them, and the index of the one in force.

    Unless the caller can play `any_actions`, it raises `InputError` if the actions are not `Discrete` from 0.
    """
    if not (any_actions or has_indexed_actions(source)):
        raise InputError(
            f"the env's action space must be Discrete from 0, not {source.action_space}. Other actions can be played "
            "by Uniform, a Stable-Baselines3 model or an agent of your own, and by MixedExploration around those"
        )
    if isinstance(source, Task):
        return (source, *source.following), 0
    if not isinstance(source, gym.Env):
        raise InputError(f"an agent is built from a Gymnasium env or a Task, not {checks.brief(source)}")
    outside: list[Layer] = []
    for layer in layers(source):
        if tasks := _stated_tasks(layer):
            changes = functools.reduce(operator.or_, map(alterations_of, outside), Alterations())
            index = layer.get_wrapper_attr("task_index") if len(tasks) > 1 else 0  # type: ignore[union-attr]
            return tuple(_with_shape(_seen_through(task, changes, source), source) for task in tasks), index
        outside.append(layer)
    return (_with_shape(task_from_spaces(source), source),), 0


def _with_shape(task: Task, env: Env) -> Task:
    """Return `task` with the action space of `env`, and with an `mdp` if `env` is another library's finite MDP."""
    if not (task.has_indexed_actions and is_index(env.action_space)):
        task = task.replace(action_space=env.action_space)
    if not task.has_indexed_actions:
        return task
    if task.horizon is not None or not isinstance(task.observation_space, Discrete):
        return task
    limit = time_limit(env)
    return task if limit is None else task.replace(mdp=MDPShape(limit, task.n_contexts))


def _seen_through(task: Task, changes: Alterations, env: Env) -> Task:
    """Return `task` as it looks outside the wrappers of `env`, which make `changes`."""
    if not changes:
        return task
    if changes.actions and not task.allowed.all():
        raise InputError(
            "a wrapper renames the actions, so the task's list of allowed ones no longer applies; "
            "take the wrapper off, or allow every action"
        )
    if task.feedback == "attributed" and changes.actions_or_observations:
        changes = replace(changes, origins=True)
    outer = task_from_spaces(env)
    counted = isinstance(env.observation_space, Discrete)
    moves_columns = changes.observations and isinstance(task.policy_class, ColumnPolicyClass)
    if moves_columns and len(task.columns) < task.n_features:
        changes = replace(changes, hidden_columns=True)
    if (
        moves_columns
        or outer.n_actions != task.n_actions
        or (counted and outer.n_contexts != task.n_contexts)
    ):
        late = ("feedback", "bagged", "episode_delay")
        same = ("reward", "reward_range", "sigma", "horizon", "deploy_horizon", "info_keys", *late)
        distributions = set(task.delay or ())
        delay = distributions.pop() if len(distributions) == 1 else None
        seen = outer.replace(delay=delay, **{name: getattr(task, name) for name in same})
    else:
        seen = task.replace(observation_space=env.observation_space)
    return seen.replace(altered=task.altered | changes)


def require_unwrapped(task: Task, reason: str, *parts: Literal["actions", "observations", "rewards"]) -> None:
    """Raise `InputError` if a wrapper changes one of `parts`, on whose meaning the caller relies.

    Args:
        task: The task as the agent meets it. With one context, changed observations do no harm, and are allowed.
        reason: The start of the message, such as "LinUCB knows the features". It goes on "in the env's own terms".
        parts: What must reach the agent unchanged.
    """
    changed = {
        "actions": task.altered.actions,
        "observations": task.altered.observations and task.n_contexts > 1,
        "rewards": task.altered.rewards,
    }
    for part in sorted(parts):
        if changed[part]:
            raise InputError(
                f"{reason} in the env's own terms, and a wrapper around the env changes its {part}; "
                "take that wrapper off"
            )


def require_own_rewards(task: Task) -> None:
    """Raise `InputError` if a wrapper changes the rewards of `task`, which is to be learnt from logged outcomes."""
    if task.altered.rewards:
        raise InputError(
            "a wrapper changes the rewards, but a learner scores the env's own outcomes, which that wrapper leaves "
            "as they are. To learn the env's own reward, build the learner from env.unwrapped; to learn another, give "
            "the env a task with that reward"
        )


def stack_of(task: Task) -> StackInfo:
    """Return what the `info` holds that an agent built for `task` is given."""
    keys = ALL_KEYS if task.info_keys is None else task.info_keys
    stack = StackInfo(keys, hides_columns=task.altered.hidden_columns, bagged=task.bagged)
    return as_changed(stack, task.altered)


def as_one_task(env: Env) -> Task:
    """Return the tasks of `env` as one `Task`, from which an agent can be built without access to the truth."""
    tasks, index = tasks_of(env, any_actions=True)
    if index:  # an env that opens with a later task never returns to an earlier one
        return tasks[index]
    return tasks[0].replace(following=tasks[1:])


class ResetSteps:
    """Recognises the steps in which Gymnasium's `Autoreset` ignores the action and only resets the env.

    `possible` says whether the env has that wrapper.
    """

    def __init__(self, possible: bool) -> None:
        self.possible = possible
        self._due = False

    def is_one(self, reward: object, ended: bool, info: Info) -> bool:
        """Return whether the step with this `reward` and `info`, which `ended` an episode or not, was only a reset.

        Call it for every step, in order, with seqtask's own entries of `info`, in which a reset shows too.
        """
        due = self._due or (self.possible and "next_task" in info)
        self._due = self.possible and ended
        return due and not ended and "task" not in info and isinstance(reward, float) and reward == 0
