"""`BanditEnv`, the Gymnasium env that plays a whole run of rounds as one episode."""

import copy
from typing import SupportsIndex

import gymnasium as gym
import numpy as np

from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.engine import rendering
from seqtask_envs.engine.engine import Engine
from seqtask_envs.engine.infos import OneEnv
from seqtask_envs.engine.scored_env import ScoredEnv
from seqtask_envs.model.problem import Problem
from seqtask_envs.model.schedule import Schedule, phase_index
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools
from seqtask_envs.support.spaces import Discrete, Info, Observation

_ONE_ENV = OneEnv()


class BanditEnv(ScoredEnv):
    """The base class of seqtask's bandits: a Gymnasium env that plays a schedule of tasks on a hidden problem.

    It can also compute any policy's exact regret. Get it from under any wrappers with `unwrap`.

    - An **observation** is the context's group under the policy class in force, which is 0 if the class is
      context-free. In `FeatureBandit-v0` it is the visible features.
    - An **action** is an index. A forbidden action is replaced by the first allowed one.
    - The **reward** is the task's function of the outcome vector. Under delay it is the sum of what arrived.
    - An **episode** is truncated at the horizon, and never terminated.

    Args:
        schedule: The hidden problem, and the tasks that are played on it in turn.
        delay: How rewards are delayed, or None if they come at once.
        render_mode: `"ansi"`, `"rgb_array"` or None.
    """

    def __init__(self, schedule: Schedule, delay: DelayModel | None, render_mode: str | None) -> None:
        super().__init__(schedule, delay, render_mode)
        population = schedule.problem.population
        self.observation_space = (
            Discrete(schedule.tasks[0].n_contexts) if population is None else copy.deepcopy(population.space)
        )
        self._pulls = [0] * self._n_actions
        self._last_reward = 0.0

    def reconfigure(self, schedule: Schedule, delay: DelayModel | None) -> None:
        """Replace the `schedule` and the `delay` model, as wrappers do. The env needs a reset afterwards."""
        super().reconfigure(schedule, delay)
        self._engine: Engine | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        """Start an episode, and return the first observation and an `info` that names the first task.

        Args:
            seed: Seeds the contexts, outcomes and delays. Without it, the random streams go on from the last episode.
            options: Accepted as Gymnasium requires, and not used.
        """
        seeds = self._seeds_at_reset(seed)
        if seeds is not None:
            self._engine = Engine(self.schedule, self.delay_model, seeds, self._pinned)
        else:
            assert self._engine is not None
            self._engine.restart(self.may_be_cut)
        self._pulls = [0] * self._n_actions
        self._last_reward = 0.0
        return _observation(self._engine), {"next_task": self._engine.index}

    def step(self, action: SupportsIndex) -> tuple[Observation, float, bool, bool, Info]:
        """Play `action`, and return the next observation, the reward, `terminated`, `truncated` and `info`."""
        engine = self._engine
        if engine is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        engine.lanes.actions[0] = checks.index("action", action, self._n_actions)
        self._last_reward, truncated, info = engine.step(_ONE_ENV, self.count_step())
        self._pulls[info["action"]] += 1
        return _observation(engine), self._last_reward, False, truncated, info

    def render(self) -> rendering.Frame | None:
        """Return text or an image of each action's pulls and the episode's progress, as `render_mode` says."""
        clock = self._engine.clock if self._engine else 0
        view = rendering.View(self.schedule, clock, self.task_index, self._pulls, self._last_reward)
        return None if self.render_mode is None else rendering.draw(view, self.render_mode)

    def _running_engine(self) -> Engine | None:
        """Return the engine if an episode is under way, and otherwise None."""
        return self._engine if self._engine and self._engine.clock < self.schedule.rounds else None

    @property
    def task_index(self) -> int:
        """The index of the task of the next step."""
        if engine := self._running_engine():
            return engine.index
        if self._engine is not None:
            return self._engine.first_index
        return self.schedule.index_at(0) if self._pinned is None else self._pinned

    @property
    def pending(self) -> int:
        """The number of rewards in flight."""
        return self._engine.line.pending if self._engine and self._engine.line else 0

    @property
    def lost(self) -> int:
        """The number of rewards since the last seeded reset that will never arrive."""
        return self._engine.line.lost if self._engine and self._engine.line else 0

    def set_phase(self, phase: int | str | None) -> Observation:
        """Hold one task from now on, across resets, whatever the schedule says.

        Args:
            phase: An index, `"online"` or `"deploy"`. None returns to the schedule.

        Returns:
            The pending observation under the new policy class, or None before the first reset.
        """
        self._pinned = None if phase is None else phase_index(phase, len(self.schedule.tasks))
        if self._engine is None:
            return None
        self._engine.pinned = self._pinned
        self._engine.enter()
        return _observation(self._engine)

    def action_masks(self) -> Bools:
        """Return which actions are allowed at the pending observation, as sb3-contrib's `MaskablePPO` expects."""
        task = self.task
        context = self._engine.lanes.coming[0] if self._engine and task.n_contexts > 1 else 0
        return np.array(task.allowed[task.groups[context]])

    def _present_problem(self) -> Problem:
        engine = self._running_engine()
        return super()._present_problem() if engine is None else engine.problem


def _observation(engine: Engine) -> Observation:
    if engine.problem.population is None:
        return engine.lanes.observations.item(0)
    return engine.observations()[0]
