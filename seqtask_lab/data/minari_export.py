"""Exporting a log as a Minari dataset, scored under any task, for offline RL libraries."""

import contextlib
import dataclasses
import re
import shutil
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from seqtask_envs.model.log import Log
from seqtask_envs.model.recorder import loggable_space, stack_elements
from seqtask_envs.model.schedule import phase_index
from seqtask_envs.model.stacks import describe_stack
from seqtask_envs.model.task import Task, TaskSpec
from seqtask_envs.model.wrapped_tasks import tasks_of
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Ints, Numbers
from seqtask_envs.support.checks import InputError, needing
from seqtask_envs.support.spaces import Discrete, Env, Observation, Space, index_count

if TYPE_CHECKING:
    from minari import MinariDataset

_DATASET_ID = re.compile(r"([\w-]+/)*[\w-]+-v\d+")


def export_minari(
    log: Log, dataset_id: str, env: Env, task: int | str | TaskSpec | Task = "deploy", **metadata: object
) -> "MinariDataset":
    """Write a log to Minari's local folder of datasets, with its rewards and observations as a chosen task gives them.

    An episode that the log leaves unfinished is marked as truncated.

    Args:
        log: A log with transitions, as `RecordLog` and `LogCallback` record it, and without delay.
        dataset_id: A name and a version that are not yet in use, such as `"cartpole/centred-v0"`.
        env: The env that was recorded, which supplies the spaces and tasks. Its spec is not stored, since its reward
            may differ from the dataset's.
        task: The task whose reward and policy class to use. It is the index or name of one of the env's tasks, by
            default the last; or a `Task`, or a dict that describes one.
        **metadata: Keywords for `minari.create_dataset_from_buffers`, such as `author` or `eval_env`.

    Returns:
        The new dataset.

    Raises:
        InputError: If the log does not fit the env, or if the dataset already exists.
    """
    with needing("minari"):
        import minari
        from minari.data_collector import EpisodeBuffer
        from minari.storage import get_dataset_path
    if not isinstance(dataset_id, str) or not _DATASET_ID.fullmatch(dataset_id):
        raise InputError(
            f'dataset_id must be a name and a version, such as "cartpole/centred-v0", not {checks.brief(dataset_id)}'
        )

    log = _checked_log(log, env)
    later = _scoring_task(env, task)
    rewards = later.score(log.outcomes)
    assert log.terminated is not None
    assert log.truncated is not None
    ended = log.terminated | log.truncated
    firsts = np.flatnonzero(ended[:-1] | (np.diff(log.episodes) != 0)) + 1
    episodes = []
    for steps in np.split(np.arange(len(log)), firsts):
        truncations = log.truncated[steps]
        truncations[-1] |= not ended[steps[-1]]
        episode = EpisodeBuffer(
            observations=_batch(
                env.observation_space, _observations(log, steps, later, env.observation_space)
            ),
            actions=_batch(env.action_space, log.actions[steps]),
            rewards=rewards[steps].tolist(),
            terminations=log.terminated[steps].tolist(),
            truncations=truncations.tolist(),
            infos={},
        )
        episodes.append(episode)
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    with warnings.catch_warnings(), _undone_on_failure(get_dataset_path(dataset_id)):
        warnings.filterwarnings("ignore", r"`\w+` is set to None|env_spec is None")
        try:
            return checks.call(
                "metadata",
                minari.create_dataset_from_buffers,
                dataset_id,
                episodes,
                **{"jpeg_encoding": False, **spaces, **metadata},
            )
        except ValueError as error:
            raise InputError(f"Minari refused {checks.brief(dataset_id)}: {error}") from None


@contextlib.contextmanager
def _undone_on_failure(folder: Path) -> Iterator[None]:
    """If the block raises, remove the parts of `folder` and its parents that it created, which would block a retry."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        yield
    except BaseException:
        if new:
            shutil.rmtree(new[-1], ignore_errors=True)
        raise


def _paid_at_once(log: Log, env: Env) -> Log:
    """Return a `log` of arrivals with an outcome for each step, or raise `InputError` unless the delay of `env` is 0.

    An MDP that pays whole returns then has each in its episode's last step, and zeros before.
    """
    kinds = describe_stack(env).lateness
    if not kinds or not all(kind.instant for kind in kinds):
        raise InputError("the log was recorded under delay, so its outcomes are not paired with actions")
    assert log.arrival_steps is not None
    outcomes = np.zeros((len(log), log.outcomes.shape[1]))
    np.add.at(outcomes, log.arrival_steps, log.outcomes)
    return dataclasses.replace(log, outcomes=outcomes, arrival_steps=None, origins=None, bagged=False)


def _checked_log(log: Log, env: Env) -> Log:
    if not isinstance(log, Log):
        raise InputError(f"log must be a Log, not {checks.brief(log)}")
    if not isinstance(env, gym.Env):
        raise InputError(f"env must be a single Gymnasium env, not {type(env).__name__}")
    if describe_stack(env).loses_hidden_columns:
        raise InputError(
            "a wrapper changes the observations, so the columns that another task shows cannot be recovered from "
            "them; record the env inside that wrapper"
        )
    if loggable_space(env.observation_space) != env.observation_space:
        raise InputError(
            f"a log keeps only the observations' parts of a fixed size, so it cannot fill {env.observation_space}; "
            "record the env behind a wrapper that leaves the other parts out, such as FilterObservation"
        )
    log = log.checked()
    if log.arrival_steps is not None:
        log = _paid_at_once(log, env)
    recorded = log.observations, log.next_observations, log.terminated, log.truncated
    if len(log) == 0 or any(column is None for column in recorded):
        raise InputError(
            "the log has no transitions; RecordLog and LogCallback keep them, if observations have a fixed size"
        )
    for name, space in (("observations", env.observation_space), ("actions", env.action_space)):
        shape = getattr(log, name).shape[1:]
        if shape != stack_elements(space, []).shape[1:]:
            raise InputError(f"the log's {name} have the shape {shape}, which does not fit the env's {space}")
    if log.probabilities.shape[1] != index_count(env.action_space):
        raise InputError(f"the log's actions are not those of the env's {env.action_space}")
    return log


def _scoring_task(env: Env, task: int | str | TaskSpec | Task) -> Task:
    if index_count(env.action_space):
        tasks = tasks_of(env)[0]
    else:
        tasks = env.get_wrapper_attr("tasks") if env.has_wrapper_attr("tasks") else (Task(1),)
    return tasks[-1].amend(task) if isinstance(task, Mapping | Task) else tasks[phase_index(task, len(tasks))]


def _observations(log: Log, steps: Ints, task: Task, space: Space) -> Numbers:
    """Return the observations of the episode with these `steps` as `task` shows them, including the final one."""
    assert log.observations is not None
    assert log.next_observations is not None
    seen = np.concatenate([log.observations[steps], log.next_observations[steps[-1:]]])
    if not isinstance(space, Discrete):
        return task.policy_class.hide(seen)  # type: ignore[arg-type]
    if task.n_contexts != space.n or task.altered.observations:
        return seen
    contexts = log.contexts[steps]
    # If a policy class hid the last context, the one before it stands in.
    last = seen[-1] - space.start if (seen[:-1] - space.start == contexts).all() else contexts[-1]
    return np.asarray(task.groups[np.append(contexts, last)] + space.start)


def _batch(space: Space, elements: Numbers) -> Observation:
    if space.shape is not None:
        return elements.astype(space.dtype)
    whole = [gym.spaces.unflatten(space, flat) for flat in elements]
    return concatenate(space, whole, create_empty_array(space, len(whole)))  # type: ignore[arg-type]
