"""Stepping one env whose rewards are held back, for `DelayedReward` and `BaggedReward`."""

import gymnasium as gym
import numpy as np

from seqtask_envs.engine.infos import OneEnv
from seqtask_envs.model.alterations import MONITOR_MODULE
from seqtask_envs.model.schedule import with_stated_delay
from seqtask_envs.model.stacks import only_resets_next
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import resets_in_steps, tasks_of
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Env, Info, Observation, has_arrivals, layers
from wrappers.core.bags import RewardRecords
from wrappers.core.delaying import NEEDS_SCALAR, DelayMixin, records_of
from wrappers.core.stack import Transition, Wrapper

_ONE_ENV = OneEnv()


class LateWrapper(Wrapper, DelayMixin):
    """The base of the wrappers that hold back the rewards of a single `env`. Their `arguments` go into the spec."""

    def __init__(self, env: Env, **arguments: object) -> None:
        super().__init__(env, **arguments)
        self._resets_itself = resets_in_steps(env)
        self._monitor = next(
            (layer for layer in layers(env) if type(layer).__module__ == MONITOR_MODULE), None
        )
        self._paid = 0.0  # in the episode that the monitor is recording

    @property
    def tasks(self) -> tuple[Task, ...]:
        """The env's tasks, each with this wrapper's stated delay."""
        return with_stated_delay(tasks_of(self.env, any_actions=True)[0], self.delay_model)

    @property
    def task(self) -> Task:
        """The task of the next step, with this wrapper's stated delay."""
        tasks, index = tasks_of(self.env, any_actions=True)
        return with_stated_delay((tasks[index],), self.delay_model)[0]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        """Reset the env with `seed` and `options`. A seed also restarts the delays and discards rewards in flight."""
        assigned = self._generator_is_assigned(self.np_random)
        observation, info = self.env.reset(seed=seed, options=options)
        self.look_outwards()
        if not getattr(self._monitor, "rewards", None):
            self._paid = 0.0
        self._reset_lanes(np.ones(1, bool), [seed], self.np_random, assigned, observation)
        return observation, info

    def step(self, action: Action) -> Transition:
        """Play `action`, hold back its reward, and return the step with the sum of the rewards that arrive."""
        if self._seeds is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        played = 0
        if self._n_actions:
            played = action = checks.index("action", action, self._n_actions)
        only_resets = self._resets_itself and only_resets_next(self.env)
        self._guard.before_step()
        observation, earned, terminated, truncated, info = self.env.step(action)
        cut = self.count_step() and (self.delay_model.on_end == "flush" or self.delay_model.bagged)
        if only_resets and earned == 0:
            self._reset_lanes(np.ones(1, bool), [None], self.np_random, False, observation)
            return observation, 0.0, terminated, truncated, info
        self._guard.after_step()
        own = self._info.read(info)
        if self._n_actions and "action" in own:
            played = checks.index('info["action"]', own["action"], self._n_actions)
        rewards = np.asarray(earned)
        if rewards.size != 1:
            raise InputError(NEEDS_SCALAR.format(type(self).__name__))
        total = checks.reward("the env's reward", rewards)
        batches = [RewardRecords(np.array(record, np.float64)[:, None]) for record in records_of(total, own)]
        ended = bool(terminated or truncated or cut)
        self._watch_default_flush(total, ended)
        reward, arrived = self._exchange(
            _ONE_ENV, batches, played, own.get("task", 0), ended, relayed=has_arrivals(own)
        )
        self._note(observation, False)
        shown = self._hider.filter(info, total) | arrived
        self._paid += reward
        if self._monitor is not None and "episode" in info:  # `evaluate_policy` waits for this entry
            shown["episode"] = {**info["episode"], "r": self._paid}
            self._paid = 0.0
        return observation, reward, terminated, truncated, shown
