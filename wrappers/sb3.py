"""A Gymnasium vector env as a Stable-Baselines3 `VecEnv`. It needs the `sb3` extra."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from seqtask_envs.checks import InputError
from seqtask_envs.extras import needing_sb3
from seqtask_envs.vector import BanditVectorEnv
from wrappers.stack import layers
from wrappers.vector.base import autoreset_mode, split

with needing_sb3():
    from stable_baselines3.common.vec_env import VecEnv

__all__ = ["SB3VecEnv"]

_RESET_BY_MASK = (BanditVectorEnv, gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv)


class SB3VecEnv(VecEnv):
    """`PPO("MlpPolicy", SB3VecEnv(gym.make_vec(id, 8)))`. Attributes and methods belong to all the envs at once."""

    def __init__(self, env: gym.vector.VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(env, gym.vector.VectorEnv):
            raise InputError(f"env must be a Gymnasium vector env, not {type(env).__name__}")
        self.env, self._resets_itself = env, autoreset_mode(env) is AutoresetMode.SAME_STEP
        if not (self._resets_itself or isinstance(env.unwrapped, _RESET_BY_MASK)):
            raise InputError(
                "this vector env needs same-step autoreset, since it may not reset some envs alone"
            )
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Any:
        seed: Any = None if self._seeds[0] is None else list(self._seeds)
        observations, info = self.env.reset(seed=seed, options=self._options[0] or None)
        self.reset_infos = split(info, self.num_envs)
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        last, rewards, terminated, truncated, info = self.env.step(self._actions)
        ended, infos, observations = terminated | truncated, split(info, self.num_envs), last
        if ended.any() and not self._resets_itself:
            last = np.array(last)
            observations = self.env.reset(options={"reset_mask": ended.copy()})[0]
        for env in np.flatnonzero(ended):
            own, cut = infos[env], bool(truncated[env] and not terminated[env])
            seen = np.asarray(own.get("final_obs", last[env]))
            infos[env] = {
                **own.get("final_info", own),
                "terminal_observation": seen,
                "TimeLimit.truncated": cut,
            }
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.env.close()

    def _owner(self, name: str) -> Any:
        stack = [*layers(self.env), getattr(self.env.unwrapped, "single", None)]
        if (owner := next((layer for layer in stack if hasattr(layer, name)), None)) is None:
            raise AttributeError(f"{self.env} has no attribute {name!r}")
        return owner

    def _of_each(self, name: str) -> Any:
        """Gymnasium's own vector env, if `name` belongs to the single envs inside it; otherwise None."""
        inside = hasattr(self.env.unwrapped, "call") and not any(
            hasattr(layer, name) for layer in layers(self.env)
        )
        return self.env.unwrapped if inside else None

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if envs := self._of_each(attr_name):
            values = envs.get_attr(attr_name)
            return [values[env] for env in self._get_indices(indices)]
        return [getattr(self._owner(attr_name), attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._need_all(attr_name, indices)
        if envs := self._of_each(attr_name):
            envs.set_attr(attr_name, [value] * self.num_envs)
        else:
            setattr(self._owner(attr_name), attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **keywords: Any) -> list[Any]:
        if method_name != "action_masks":
            self._need_all(method_name, indices)
        if envs := self._of_each(method_name):
            answers = envs.call(method_name, *args, **keywords)
            return [answers[env] for env in self._get_indices(indices)]
        answer = getattr(self._owner(method_name), method_name)(*args, **keywords)
        for_each = method_name in ("action_masks", "set_phase", "render") and answer is not None
        return [answer[env] if for_each else answer for env in self._get_indices(indices)]

    def _need_all(self, name: str, indices: Any) -> None:
        if len(set(self._get_indices(indices))) < self.num_envs:
            raise InputError(
                f"{name} applies to all the envs of a Gymnasium vector env, so indices must be None"
            )

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> Any:
        return self.env.render()
