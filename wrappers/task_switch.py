"""A sequence of tasks on one env."""

import bisect
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from seqtask_envs import checks
from seqtask_envs.arrays import Bools
from seqtask_envs.checks import InputError
from seqtask_envs.schedule import NEVER, phase_index, switch_rounds, task_list
from seqtask_envs.task import Task, is_index
from wrappers.stack import Wrapper, delay_layers, schedule_holder


def install_tasks(env: Any, tasks: Any, at: Any) -> Any:
    """Give the tasks to the seqtask env inside `env`, and return it; None for another suite's env."""
    if delay_layers(env):
        raise InputError(
            "TaskSwitch must go inside any delay, as in DelayedReward(TaskSwitch(env, ...), ...): a task scores "
            "an outcome when it is earned, and a delayed env no longer shows it. TwoTaskOnline-v0 takes any means."
        )
    if (holder := schedule_holder(env)) is None:
        return None
    old, starts = holder.schedule, switch_rounds(at, len(task_list(tasks)))
    if old.rounds <= starts[-1] < NEVER:
        raise InputError(f"at: round {starts[-1]:,} is not within the env's episode of {old.rounds:,} rounds")
    first = old.tasks[0]
    known = {"horizon": old.rounds, "deploy_horizon": first.deploy_horizon, "models": first.models}
    new = tuple(old.problem.task(spec, f"tasks[{i}]", **known) for i, spec in enumerate(tasks))
    holder.reconfigure(replace(old, tasks=new, starts=starts, online_rounds=old.rounds, deploys=True), None)
    return holder


class ForeignTasks:
    """Tasks on another suite's env: their schedule, and what each does to an observation and an action."""

    def __init__(self, observation_space: Any, action_space: Any, tasks: Any, at: Any) -> None:
        self.starts = switch_rounds(at, len(task_list(tasks)))
        self.discrete = is_index(action_space)
        self.indexed = is_index(observation_space)
        blank = Task(action_space.n if self.discrete else 1, observation_space.n if self.indexed else 1)
        blank = blank.replace(observation_space=observation_space)
        self.tasks = tuple(blank.amend(spec, f"tasks[{i}]") for i, spec in enumerate(tasks))
        classes = [spec.get("policy_class", "full") if isinstance(spec, dict) else "full" for spec in tasks]
        self.blind = [not self.indexed and name != "full" for name in classes]
        if any(self.blind) and not isinstance(observation_space, gym.spaces.Box):
            raise InputError("policy_class: only Discrete and Box observations can be hidden")
        if not self.discrete and any(isinstance(spec, dict) and "actions" in spec for spec in tasks):
            raise InputError("actions: only a Discrete action space can be limited")
        self.space = observation_space
        self.pinned: int | None = None

    def index_at(self, clock: int) -> int:
        return bisect.bisect_right(self.starts, clock) - 1 if self.pinned is None else self.pinned

    def hide(self, index: int, observation: Any) -> Any:
        if self.indexed:
            return int(self.tasks[index].groups[observation])
        return (
            np.clip(np.zeros_like(observation), self.space.low, self.space.high)
            if self.blind[index]
            else observation
        )

    def mask(self, index: int, observation: Any) -> Bools:
        return np.array(self.tasks[index].allowed[self.hide(index, observation) if self.indexed else 0])

    def play(self, index: int, observation: Any, action: Any) -> Any:
        if not self.discrete:
            return action
        mask = self.mask(index, observation)
        action = checks.index("action", action, mask.size)
        return action if mask[action] else int(mask.argmax())


class TaskSwitch(Wrapper):
    """Runs a sequence of tasks, on a schedule or on demand.

    On a seqtask env the tasks replace the env's own, and its exact scoring follows them. Any other env must
    report an outcome vector, in `info[outcome_key]` or as its reward.

    Args:
        tasks: Tables with `reward`, `policy_class` and `actions`.
        at: The round at which each task after the first starts, or one length for all the tasks. With None
            the first task holds until `set_phase` is called.
    """

    def __init__(
        self, env: gym.Env[Any, Any], tasks: Any, at: Any = None, outcome_key: str = "outcome"
    ) -> None:
        super().__init__(env, tasks=tasks, at=at, outcome_key=outcome_key)
        self._own = install_tasks(env, tasks, at)
        self._foreign = (
            None if self._own else ForeignTasks(env.observation_space, env.action_space, tasks, at)
        )
        self._key, self._clock = outcome_key, 0
        self._seen: Any = None

    @property
    def tasks(self) -> tuple[Task, ...]:
        return self._foreign.tasks if self._foreign else tuple(self._own.tasks)

    @property
    def task_index(self) -> int:
        return self._foreign.index_at(self._clock) if self._foreign else int(self._own.task_index)

    def set_phase(self, phase: int | str | None) -> Any:
        """Hold a task from now on, across resets; `None` returns to the schedule.

        Returns the pending observation under the new policy class, if an episode has begun.
        """
        if self._foreign is None:
            return self._own.set_phase(phase)
        self._foreign.pinned = None if phase is None else phase_index(phase, len(self.tasks))
        return None if self._seen is None else self._foreign.hide(self.task_index, self._seen)

    def action_masks(self) -> Bools:
        if self._foreign is None:
            return np.asarray(self._own.action_masks())
        return self._foreign.mask(self.task_index, 0 if self._seen is None else self._seen)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        observation, info = self.env.reset(seed=seed, options=options)
        if self._foreign is None:
            return observation, info
        self._clock, self._seen = 0, observation
        return self._foreign.hide(self.task_index, observation), {**info, "next_task": self.task_index}

    def step(self, action: Any) -> Any:
        if self._foreign is None or self._seen is None:
            return self.env.step(action)
        foreign, index, context = self._foreign, self.task_index, self._seen
        action = foreign.play(index, context, action)
        self._seen, reward, terminated, truncated, info = self.env.step(action)
        outcome = np.array(info.get(self._key, reward), dtype=np.float64, ndmin=1)
        task = self.tasks[index]
        if self._key not in info and not callable(task.reward) and outcome.size != task.reward.size:
            raise InputError(
                f"tasks[{index}].reward has {task.reward.size} weights, but the env has no info[{self._key!r}] "
                f"and its reward has {outcome.size} entries"
            )
        self._clock += 1
        observation = foreign.hide(self.task_index, self._seen)
        coming = foreign.index_at(0 if terminated or truncated else self._clock)
        info = {**info, "outcome": outcome, "task": index, "next_task": coming}
        if self._key != "outcome":
            info.pop(self._key, None)
        if foreign.indexed:
            info["context"] = int(context)
        if foreign.discrete:
            info["action"] = action
        return observation, float(task.score(outcome)), terminated, truncated, info
