"""The env that the benchmark hands to a `train` function. It shows only what an agent may see, and counts the steps."""

import copy
from collections.abc import Callable
from typing import NoReturn

import gymnasium as gym
import numpy as np

from seqtask_envs.model.stacks import InfoWriter, StackInfo, describe_stack
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import tasks_of
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Env, Info, Observation, index_count
from wrappers.core.stack import Transition

_LEAST_OVERRUN = 1024  # steps that a last rollout may always take past the budget


class BudgetedEnv(gym.Env[Observation, Action], InfoWriter):
    """One replicate of a benchmark problem, for any RL code to step until its `budget` is spent.

    It is not a wrapper, so neither `unwrapped` nor `get_wrapper_attr` leads to the truth. Nothing that the code does
    can start the run again: the benchmark has seeded it, and a `reset` within an episode lets that episode go on.

    Args:
        env: The replicate's env with its wrappers, not yet reset.
        seed: Seeds `env`.
        budget: The number of steps in the online phase.
        on_step: Is called after each step with its `info`.

    Attributes:
        budget: The number of steps to take.
        tasks: The first task, and the later one if there is one. Each holds only what an agent may know.
        is_late: Whether rewards come late here, so that `InferredReward` has something to repair.
        task_index: Always 0, since the later task is never played here.
    """

    def __init__(self, env: Env, seed: int, budget: int, on_step: Callable[[Info], None]) -> None:
        self.metadata = {"render_modes": []}
        self.observation_space = copy.deepcopy(env.observation_space)
        self.action_space = copy.deepcopy(env.action_space)
        self.budget = self._budget = budget
        self.tasks: tuple[Task, ...] = tasks_of(env, any_actions=True)[0]
        self.task_index = 0
        self._env = env
        self._on_step = on_step
        self._stack = describe_stack(env)
        self.is_late = not all(kind.instant for kind in self._stack.lateness or ())
        self._n_actions = index_count(env.action_space)
        self._overrun = max(_LEAST_OVERRUN, budget // 4)
        self._has_overrun = False
        self._observation, self._first_info = env.reset(seed=seed)
        self._has_ended = False
        self._needs_reset = True
        self._last_seeding: tuple[int, int] | None = None  # the seed, and the steps taken by then

    @property
    def task(self) -> Task:
        """The task that is being played."""
        return self.tasks[0]

    @property
    def steps(self) -> int:
        """The number of steps taken so far."""
        return self._steps_taken

    @property
    def finished(self) -> bool:
        """Whether the budget is spent."""
        return self._steps_taken >= self._budget

    def seqtask_reports(self, inner: StackInfo) -> StackInfo:
        """Return what this env puts in `info`, and the kind of any lateness. For internal use.

        :meta private:
        """
        return self._stack

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        """Start the next episode if the last has ended, and return the pending observation.

        Args:
            seed: Seeds only `np_random`, from which the env draws nothing.
            options: Accepted as Gymnasium requires, and not used.
        """
        super().reset(seed=seed)
        if seed is not None:
            if self._last_seeding == (seed - 1, self.steps):  # as a vector env seeds its envs
                raise InputError("the benchmark's env stands in a vector env more than once; use num_envs=1")
            self._last_seeding = seed, self.steps
        if self._has_ended:
            self._observation = self._env.reset()[0]
        self._has_ended = self._needs_reset = False
        return copy.copy(self._observation), dict(self._first_info)

    def step(self, action: Action) -> Transition:
        """Play `action`, and return the step as an agent sees it. The budget's last step always ends an episode."""
        if self._needs_reset:
            raise gym.error.ResetNeeded("call reset() before the first step, and after an episode has ended")
        if self._steps_taken == self._budget + self._overrun:
            self._has_overrun = True
            self.check_spending()
        observation, reward, terminated, truncated, info = self._env.step(self._checked(action))
        self._observation = copy.copy(observation)
        self._has_ended = self._needs_reset = terminated or truncated
        self._steps_taken += 1
        self._on_step(info)
        if self._steps_taken == self._budget:
            truncated = not terminated
            if len(self.tasks) > 1:  # any further steps are under the first task too
                self._observation = self._env.get_wrapper_attr("set_phase")(0)
        return observation, float(reward), terminated, truncated, info

    def _checked(self, action: Action) -> Action:
        if self._n_actions:
            return checks.index("action", action, self._n_actions)
        return checked_box_action(action, self.action_space.shape)

    def check_spending(self) -> None:
        """Raise `InputError` unless the budget is spent, and was overrun by no more than a last rollout may.

        :meta private:
        """
        advice = (
            'Step the env for env.get_wrapper_attr("budget") steps, or until env.get_wrapper_attr("finished")'
        )
        if self._has_overrun:
            raise InputError(
                f"train went more than {self._overrun:,} steps past its budget of {self._budget:,}. {advice}; "
                "if it trains in rollouts, make them shorter. Every step counts, so do not evaluate on this env"
            )
        if not self.finished:
            raise InputError(
                f"train returned after {self.steps:,} of its budget of {self._budget:,} steps. {advice}. Steps of "
                "another env or in another process do not count. A Gymnasium vector env spends steps on resets, unless "
                "it has autoreset_mode=gym.vector.AutoresetMode.SAME_STEP"
            )

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "the benchmark's env cannot be copied or pickled, since a copy's steps would not be counted; "
            "train on this one env, in this process"
        )


def checked_box_action(action: Action, shape: tuple[int, ...] | None) -> Action:
    """Return `action` as an array, or raise `InputError` unless it is one of finite numbers with this `shape`."""
    array = np.array(action)
    if array.shape != shape or array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise InputError(
            f"action must be an array of finite numbers of the shape {shape}, not {checks.brief(action)}"
        )
    return array
