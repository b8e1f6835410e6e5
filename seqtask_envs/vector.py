"""Every id as a native vector env. With the same seeds it gives the steps that `SyncVectorEnv` gives."""

import functools
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from seqtask_envs import ENVS, checks, rendering
from seqtask_envs.arrays import Bools, Ints
from seqtask_envs.arrivals import describe_lanes
from seqtask_envs.base import BanditEnv, PlainSpec, told
from seqtask_envs.checks import InputError
from seqtask_envs.delays.line import DelayModel
from seqtask_envs.engine import Engine
from seqtask_envs.schedule import Schedule, phase_index
from seqtask_envs.streams import seed_words
from seqtask_envs.task import Task

MAX_ENVS = 1_000_000
Info = dict[str, Any]


@dataclass
class _Cohort:
    """Envs whose episodes began together. There is only one, unless some envs are reset without the others."""

    members: Ints
    engine: Engine
    steps: int = 0
    ended: bool = False

    def restart(self) -> Info:
        self.engine.restart()
        self.steps, self.ended = 0, False
        return self.opening()

    def opening(self) -> Info:
        return {"next_task": np.full(self.members.size, self.engine.index)}


def reset_mask(options: dict[str, Any] | None, count: int) -> Bools:
    mask = np.asarray((options or {}).get("reset_mask", np.ones(count, bool)))
    if mask.dtype != bool or mask.shape != (count,):
        raise InputError(f"reset_mask must be {count} booleans, not {checks.brief(mask)}")
    return mask


def seed_list(seed: Any, count: int) -> list[int | None]:
    """As in Gymnasium, one seed s stands for s, s + 1, and so on."""
    if checks.rank(seed) == 0:
        first = None if seed is None else checks.integer("seed", seed, 0, 2**128 - count)
        return [None] * count if first is None else list(range(first, first + count))
    if len(seed) != count:
        raise InputError(f"seed must be one number, or a list of {count}, not of {len(seed)}")
    return list(seed)


class BanditVectorEnv(PlainSpec, gym.vector.VectorEnv[Any, Any, Any]):
    """
    Args:
        autoreset_mode: Gymnasium's `"NextStep"`, `"SameStep"` or `"Disabled"`.
        max_episode_steps: Truncates episodes, as `TimeLimit` does.

    The other keywords are the single env's. `single` is such an env, for exact scoring.
    """

    def __init__(
        self,
        make: Any,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **keywords: Any,
    ) -> None:
        self.num_envs = checks.integer("num_envs", num_envs, 1, MAX_ENVS)
        name = getattr(autoreset_mode, "value", autoreset_mode)
        self._mode = AutoresetMode(
            checks.choice("autoreset_mode", name, [mode.value for mode in AutoresetMode])
        )
        self._limit = (
            None if max_episode_steps is None else checks.integer("max_episode_steps", max_episode_steps, 1)
        )
        self.single: BanditEnv = make(**keywords)
        self.schedule, self.delay_model = self.single.schedule, self.single.delay_model
        self.metadata = {**self.single.metadata, "autoreset_mode": self._mode}
        self.render_mode = self.single.render_mode
        self.single_observation_space = self.single.observation_space
        self.single_action_space = self.single.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._n_actions = self.schedule.tasks[0].n_actions
        self._pinned: int | None = None
        self._cohorts: list[_Cohort] = []

    def reconfigure(self, schedule: Schedule, delay: DelayModel | None) -> None:
        self.single.reconfigure(schedule, delay)
        self.schedule, self.delay_model, self._cohorts, self._pinned = schedule, delay, [], None

    def set_delay_model(self, model: DelayModel) -> None:
        self.reconfigure(self.schedule, model)

    @property
    def tasks(self) -> tuple[Task, ...]:
        return told(self.schedule.tasks, self.delay_model)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Ints, Info]:
        seeds, mask = seed_list(seed, self.num_envs), reset_mask(options, self.num_envs)
        if not (self._cohorts or mask.all()):
            raise gym.error.ResetNeeded("reset all the envs once before using reset_mask")
        if options and "phase" in options:
            self.set_phase(options["phase"])
        if seeds[0] is not None:
            super().reset(seed=checks.integer("seed", seeds[0], 0, 2**128))
        if not self._cohorts:
            spare = self.np_random.integers(2**63, size=self.num_envs, dtype=np.int64).tolist()
            seeds = [other if own is None else own for own, other in zip(seeds, spare, strict=True)]
        renewed = mask & np.array([own is not None for own in seeds])
        words = seed_words(*(seeds[index] for index in np.flatnonzero(renewed)))
        kept, restarted = self._parts(~mask), self._parts(mask & ~renewed)
        for cohort in restarted:
            cohort.restart()
        if words.size:
            restarted.append(
                _Cohort(np.flatnonzero(renewed), Engine(self.schedule, self.delay_model, words, self._pinned))
            )
        self._cohorts = kept + restarted
        return self._observations(), self._batch([(cohort, cohort.opening()) for cohort in restarted])

    def _parts(self, chosen: Bools) -> list[_Cohort]:
        """The cohorts, cut down to the chosen envs."""
        parts = [(cohort, chosen[cohort.members]) for cohort in self._cohorts]
        return [
            c if keep.all() else _Cohort(c.members[keep], c.engine.subset(keep), c.steps, c.ended)
            for c, keep in parts
            if keep.any()
        ]

    def step(self, actions: Any) -> tuple[Ints, Any, Bools, Bools, Info]:
        if not self._cohorts:
            raise gym.error.ResetNeeded("call reset() before step()")
        if self._mode is AutoresetMode.DISABLED and any(cohort.ended for cohort in self._cohorts):
            raise gym.error.ResetNeeded(
                'autoreset is disabled: call reset(options={"reset_mask": ...}) on ended envs'
            )
        actions = checks.indices("actions", actions, self.num_envs, self._n_actions)
        rewards, truncated = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)
        infos: list[tuple[_Cohort, Info]] = []
        finals: list[tuple[_Cohort, Info]] = []
        for cohort in self._cohorts:
            if cohort.ended:
                infos.append((cohort, cohort.restart()))
                continue
            rewards[cohort.members], info = self._play(cohort, actions[cohort.members])
            if cohort.ended:
                truncated[cohort.members] = True
                if self._mode is AutoresetMode.SAME_STEP:
                    finals.append((cohort, info))
                    info = {"final_obs": cohort.engine.lanes.observations.astype(object)} | cohort.restart()
            infos.append((cohort, info))
        info = self._batch(infos)
        if finals:
            info |= {"final_info": self._batch(finals), "_final_info": truncated.copy()}
        return self._observations(), rewards, np.zeros(self.num_envs, bool), truncated, info

    def _play(self, cohort: _Cohort, actions: Ints) -> tuple[Any, Info]:
        engine, lanes, count = cohort.engine, cohort.engine.lanes, actions.size
        lanes.actions[:], task = actions, engine.index
        over = engine.step()
        cohort.steps += 1
        cohort.ended = over or cohort.steps == self._limit
        info = {
            "context": lanes.contexts.copy(),
            "action": lanes.actions.copy(),
            "task": np.full(count, task),
            "next_task": np.full(count, engine.first_index if over else engine.index),
        }
        if self.delay_model is None:
            return lanes.record[0], info | {"outcome": lanes.record[1:].T.copy()}
        arrived = (np.arange(count), lanes.record[:1]) if engine.line is None else engine.line.arrivals(over)
        rewards, entries = describe_lanes(*arrived, count, self.delay_model.mode)
        return rewards, info | entries

    def _batch(self, parts: list[tuple[_Cohort, Info]]) -> Info:
        """Gymnasium's form: an array for each key, and under `_key` a mask of the envs that gave it."""
        batch: Info = {}
        for cohort, info in parts:
            for key, values in info.items():
                if len(values) == self.num_envs:
                    batch[key], batch[f"_{key}"] = values, np.ones(self.num_envs, bool)
                    continue
                if key not in batch:
                    blank = None if values.dtype == object else 0
                    batch[key] = np.full((self.num_envs, *values.shape[1:]), blank, values.dtype)
                    batch[f"_{key}"] = np.zeros(self.num_envs, bool)
                batch[key][cohort.members], batch[f"_{key}"][cohort.members] = values, True
        return batch

    def _observations(self) -> Ints:
        observations = np.zeros(self.num_envs, np.int64)
        for cohort in self._cohorts:
            observations[cohort.members] = cohort.engine.lanes.observations
        return observations

    def set_phase(self, phase: int | str | None) -> Ints:
        """Hold a task in every env; `None` returns to the schedule. Returns the pending observations."""
        self._pinned = None if phase is None else phase_index(phase, len(self.schedule.tasks))
        self.single.set_phase(phase)
        for cohort in self._cohorts:
            cohort.engine.pinned = self._pinned
            cohort.engine.enter()
        return self._observations()

    def action_masks(self) -> Bools:
        masks = np.tile(self.single.action_masks(), (self.num_envs, 1))
        for cohort in self._cohorts:
            masks[cohort.members] = cohort.engine.task.allowed[cohort.engine.lanes.observations]
        return masks

    def render(self) -> Any:
        """A frame for each env, showing its clock, its task and its last action."""
        if self.render_mode is None:
            return None
        draw, frames = rendering.text if self.render_mode == "ansi" else rendering.image, {}
        for cohort in self._cohorts:
            engine = cohort.engine
            for member, action in zip(cohort.members.tolist(), engine.lanes.actions.tolist(), strict=True):
                pulls = [int(other == action and cohort.steps > 0) for other in range(self._n_actions)]
                frames[member] = draw(rendering.View(self.schedule, engine.clock, engine.index, pulls, None))
        return tuple(frames[member] for member in sorted(frames))


def __getattr__(name: str) -> Any:
    """`seqtask_envs.vector:TwoTaskBandit` is the vector entry point of `TwoTaskBandit-v0`, and so on."""
    for entry_point in ENVS.values():
        if entry_point.endswith(f":{name}"):
            return functools.partial(BanditVectorEnv, load_env_creator(entry_point))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
