"""Reading the steps of the innermost `VecEnv`, before `VecNormalize` or any other wrapper has changed them."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from stable_baselines3.common import vec_env

from seqtask_envs.model.stacks import StepGuard
from seqtask_envs.scoring.sb3_models import PASS_THROUGH, describe_vec_env
from seqtask_envs.support.arrays import Bools, Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Info, Observation

_TAPPED = ("reset", "step_async", "step_wait")


class VecStep(NamedTuple):
    """One step of every env. Steps that follow each other with no reset between have consecutive numbers."""

    number: int
    observations: Observation
    actions: Action
    rewards: Floats
    dones: Bools
    infos: list[Info]
    following: Observation


class StepTap:
    """Stands in for three methods of the innermost `VecEnv` until it is removed, and keeps the `last` step.

    It is not a `VecEnvWrapper`, since `EvalCallback` requires the training env to be wrapped as its own env is.

    Args:
        chain: The model's `VecEnv` and all that it wraps, outermost first.
        shown: The pending observations, as the outermost gave them.
    """

    def __init__(self, chain: Sequence[vec_env.VecEnv], shown: Observation) -> None:
        self._envs = envs = chain[-1]
        self.last: VecStep | None = None
        self._observations = copy.deepcopy(_pending_observations(chain, shown))
        self._guard = StepGuard(describe_vec_env(envs), "the log", partial(envs.env_method, "seqtask_steps"))
        self.next_number = 0
        self._own = {name: getattr(envs, name) for name in _TAPPED}
        vars(envs).update({name: getattr(self, name) for name in _TAPPED})

    @classmethod
    def on(cls, chain: Sequence[vec_env.VecEnv], shown: Observation) -> "StepTap":
        """The tap that another callback has put there already, or else a new one."""
        tap = getattr(chain[-1].step_wait, "__self__", None)
        return tap if isinstance(tap, cls) else cls(chain, shown)

    def remove(self) -> None:
        """Give the env its own methods back."""
        for name in _TAPPED:
            vars(self._envs).pop(name, None)

    def reset(self) -> Observation:
        observations = self._own["reset"]()
        self._observations = copy.deepcopy(observations)
        self.next_number += 1
        return observations

    def step_async(self, actions: Action) -> None:
        self._guard.before_step()
        self._actions = np.array(actions)
        self._own["step_async"](actions)

    def step_wait(self) -> tuple[Observation, Floats, Bools, list[Info]]:
        observations, rewards, dones, infos = self._own["step_wait"]()
        self._guard.after_step(dones)
        following = copy.deepcopy(observations)
        # Wrappers write their own form of the last observation into `info`.
        kept = [copy.deepcopy(info) if done else info for info, done in zip(infos, dones, strict=True)]
        self.last = VecStep(
            self.next_number, self._observations, self._actions, rewards.copy(), dones.copy(), kept, following
        )
        self.next_number += 1
        self._observations = following
        return observations, rewards, dones, infos


def _pending_observations(chain: Sequence[vec_env.VecEnv], shown: Observation) -> Observation:
    """The innermost env's observations before any step is tapped. `model.learn` resets it before a callback starts."""
    *wrappers, envs = chain
    if isinstance(envs, vec_env.DummyVecEnv):
        return envs._obs_from_buf()
    if hasattr(envs, "pending_observations"):
        return envs.pending_observations
    for wrapper in wrappers:  # envs in other processes keep theirs, so each wrapper is undone
        if isinstance(wrapper, vec_env.VecNormalize):
            shown = wrapper.old_obs
        elif isinstance(wrapper, vec_env.VecFrameStack):
            shown = _last_frame(shown, wrapper.venv.observation_space)
        elif isinstance(wrapper, vec_env.VecTransposeImage):
            shown = _channels_last(shown, wrapper.venv.observation_space)
        elif not isinstance(wrapper, PASS_THROUGH):
            raise InputError(
                f"LogCallback cannot read the first observations of envs in other processes through "
                f"{type(wrapper).__name__}; use a DummyVecEnv, or put RecordLog around each env"
            )
    return shown


def _last_frame(stacked: Observation, space: gym.Space[Observation]) -> Observation:
    if isinstance(space, gym.spaces.Dict):
        return {key: _last_frame(stacked[key], part) for key, part in space.items()}
    return stacked[(slice(None), *(slice(-size, None) for size in space.shape or ()))]


def _channels_last(images: Observation, space: gym.Space[Observation]) -> Observation:
    if isinstance(space, gym.spaces.Dict):
        return {key: _channels_last(images[key], part) for key, part in space.items()}
    return images if images.shape[1:] == space.shape else np.moveaxis(images, 1, -1)
