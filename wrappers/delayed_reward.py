"""Late, anonymous rewards on any env (Kang and Kumar, 2024, section 3)."""

from typing import Any

import gymnasium as gym
import numpy as np

from seqtask_envs import checks
from seqtask_envs.arrivals import ORIGIN_FIELDS, describe
from seqtask_envs.base import told
from seqtask_envs.checks import InputError
from seqtask_envs.delays.line import DelayLine, DelayModel
from seqtask_envs.streams import seed_words
from seqtask_envs.task import Task, is_index, tasks_of
from wrappers.stack import Wrapper, delay_layers, schedule_holder, spawned_seeds

# Each would give away a reward before it arrives. "episode" is Monitor's and RecordEpisodeStatistics's return.
HIDDEN = ("outcome", "arrivals", "arrived_outcomes", "origins", "episode", "reward", "vector_reward")


def wrapper_model(
    env: Any, action_space: Any, delay: Any, stated_delay: Any, on_end: str, mode: str
) -> DelayModel:
    holder = schedule_holder(env)
    if holder is not None and holder.schedule.problem.stages > 1:
        raise InputError(
            "LinearMDP-v0 counts its delay in episodes, so give it delay=... and not DelayedReward"
        )
    if mode == "attributed" and not all(layer.delay_model.instant for layer in delay_layers(env)):
        raise InputError("mode: rewards that an inner delay has made anonymous cannot be attributed")
    return DelayModel.make(
        delay, stated_delay, int(action_space.n) if is_index(action_space) else None, on_end, mode
    )


class Ledger:
    """Counts of the rewards that a delay wrapper has handled."""

    _line: DelayLine | None = None

    @property
    def pending(self) -> int:
        """Rewards in flight. Since the last seeded reset, generated = delivered + pending + lost."""
        return self._line.pending if self._line else 0

    @property
    def lost(self) -> int:
        """Rewards with an infinite delay, and those dropped at an episode's end."""
        return self._line.lost if self._line else 0

    @property
    def dropped(self) -> int:
        return self._line.dropped if self._line else 0

    @property
    def delivered(self) -> int:
        return self._line.delivered if self._line else 0


class DelayedReward(Wrapper, Ledger):
    """Holds each reward back by a random number of steps. A step's reward is the sum of what arrives.

    `info["arrivals"]` has the arrivals as a sorted tuple. If the env reports outcome vectors, they travel with
    the rewards and come in `info["arrived_outcomes"]`. Around an env that is delayed already, the delays add.

    Args:
        delay: One law, or one for each action.
        on_end: What becomes of rewards in flight when an episode ends: `"flush"` delivers them in the last
            step, `"drop"` loses them, and `"carry"` lets them arrive in later episodes.
        mode: `"anonymous"`; `"aggregated"` for the sum alone; or `"attributed"`, which adds `info["origins"]`,
            the (step, observation, action) of each arrival, with −1 for what is not Discrete.
        stated_delay: The delay that agents are told; by default the true one.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        delay: Any,
        on_end: str = "flush",
        mode: str = "anonymous",
        stated_delay: Any = None,
    ) -> None:
        super().__init__(env, delay=delay, on_end=on_end, mode=mode, stated_delay=stated_delay)
        self.delay_model = wrapper_model(env, env.action_space, delay, stated_delay, on_end, mode)
        self.depth = len(delay_layers(env))
        self._n_actions = len(self.delay_model.true) if is_index(env.action_space) else 0
        self._indexed = is_index(env.observation_space)
        self._seeds: Any = None
        self._action = np.zeros(1, np.int64)
        self._steps = self._seen = self._outcomes = 0

    @property
    def tasks(self) -> tuple[Task, ...]:
        return told(tasks_of(self.env)[0], self.delay_model) if self._n_actions else ()

    @property
    def task(self) -> Task:
        """The task of the next step, with this delay stated."""
        if not self._n_actions:
            raise AttributeError("an env without Discrete actions has no task")
        return self.tasks[tasks_of(self.env)[1]]

    def set_delay_model(self, model: DelayModel) -> None:
        self.delay_model, self._line = model, None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        observation, info = self.env.reset(seed=seed, options=options)
        if seed is not None or self._seeds is None:
            self._seeds = spawned_seeds(self) if seed is None else seed_words(seed)
            self._line, self._steps = None, 0
        elif self._line is not None:
            self._line.abandon()
        if self.delay_model.on_end != "carry":
            self._steps = 0
        self._seen = int(observation) if self._indexed else -1
        return observation, info

    def _records(self, reward: Any, info: dict[str, Any]) -> list[list[float]]:
        """What this step sends: the reward, the outcomes if any, and the origin if it is attributed."""
        if self.depth and "arrivals" in info:
            outcomes = info.get("arrived_outcomes") or [()] * len(info["arrivals"])
            records = [
                [arrival, *outcome] for arrival, outcome in zip(info["arrivals"], outcomes, strict=True)
            ]
        else:
            if np.size(reward) != 1:
                raise InputError(
                    "DelayedReward needs a scalar reward; put a TaskSwitch inside it to score a vector"
                )
            reward = checks.number("the env's reward", float(np.asarray(reward).item()))
            records = [[reward, *np.ravel(info.get("outcome", ())).tolist()]]
        if self.delay_model.mode == "attributed":
            records[0] += [self._steps, self._seen, self._action[0] if self._n_actions else -1]
        return records

    def step(self, action: Any) -> Any:
        if self._seeds is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        if self._n_actions:
            action = checks.index("action", action, self._n_actions)
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self._n_actions:
            self._action[0] = checks.index('info["action"]', info.get("action", action), self._n_actions)
        records, mode = self._records(reward, info), self.delay_model.mode
        if self._line is None and records:
            self._line = DelayLine(self.delay_model, self._seeds, len(records[0]), self.depth)
            self._outcomes = len(records[0]) - 1 - ORIGIN_FIELDS * (mode == "attributed")
        arrived = np.zeros((1, 0))
        if self._line is not None:
            fields = len(self._line.wheel.arrivals)
            if any(len(record) != fields for record in records):
                raise InputError('info["outcome"] must have the same length in every step')
            for sent, record in enumerate(records or [[0.0] * fields]):
                self._line.exchange(self._action, np.array(record, np.float64)[:, None], len(records) - sent)
            arrived = self._line.arrivals(terminated or truncated)[1]
        reward, entries = describe(arrived, mode, self._outcomes)
        self._steps, self._seen = self._steps + 1, int(observation) if self._indexed else -1
        return (
            observation,
            reward,
            terminated,
            truncated,
            {k: v for k, v in info.items() if k not in HIDDEN} | entries,
        )
