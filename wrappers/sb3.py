"""Stable-Baselines3 `VecEnv`s: an adapter from Gymnasium's vector envs, and `InferredReward`. It needs `sb3`."""

import copy
from collections.abc import Iterable

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate
from numpy.typing import NDArray

from seqtask_envs.engine.batching import split_info
from seqtask_envs.support.arrays import Bools
from seqtask_envs.support.checks import InputError, needing
from seqtask_envs.support.spaces import Action, Info, Layer, Observation, VectorEnv, layers
from seqtask_envs.vector import BanditVectorEnv
from wrappers.vector.base import VectorWrapper, autoreset_mode, require_arrays_and_dict

with needing("sb3"):
    from stable_baselines3.common.vec_env import VecEnv

    from wrappers.core.vec_inferred_reward import VecInferredReward

__all__ = ["SB3VecEnv", "VecInferredReward"]

Indices = int | Iterable[int] | None

_RESET_BY_MASK = (BanditVectorEnv, SyncVectorEnv, AsyncVectorEnv)
_RESET_SOME_RIGHTLY = (
    gym.vector.VectorWrapper.reset,
    gym.vector.VectorObservationWrapper.reset,
    gym.wrappers.vector.RecordEpisodeStatistics.reset,
)
_ANSWER_FOR_EACH = ("action_masks", "set_phase", "render")


class _KeptMask(dict[str, object]):
    """Reset options from which `reset_mask` cannot be popped.

    Gymnasium's vector envs pop it, and a wrapper that looks for it afterwards then starts every env afresh.
    """

    def pop(self, key: str, *default: object) -> object:
        return self[key] if key == "reset_mask" else super().pop(key, *default)


class SB3VecEnv(VecEnv):
    """Presents a Gymnasium vector env as a Stable-Baselines3 `VecEnv`.

    Use it as in `PPO("MlpPolicy", SB3VecEnv(gym.make_vec(id, 8)))`. Setting an attribute, or calling a method that
    changes something, applies to all the envs at once.

    Args:
        env: A native seqtask vector env, a `SyncVectorEnv`, an `AsyncVectorEnv`, or any vector env with same-step
            autoreset.
    """

    def __init__(self, env: VectorEnv) -> None:
        if not isinstance(env, gym.vector.VectorEnv):
            raise InputError(f"env must be a Gymnasium vector env, not {type(env).__name__}")
        self.env = env
        self._resets_itself = autoreset_mode(env) is AutoresetMode.SAME_STEP
        self._resets_by_mask = isinstance(env.unwrapped, _RESET_BY_MASK)
        if not (self._resets_itself or self._resets_by_mask):
            raise InputError(
                "this vector env may not be able to reset some of its envs alone; make it with "
                'vectorization_mode="sync", or with same-step autoreset'
            )
        for layer in layers(env):
            _check_wrapper(layer, self._resets_itself)
        self.pending_observations: Observation = None
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Observation:
        """Reset all the envs, with the seeds and options given to `seed` and `set_options`; return the observations."""
        seeds = None if self._seeds[0] is None else list(self._seeds)
        options = self._options
        alike = all(repr(own) == repr(options[0]) for own in options)
        if not (alike or self._resets_by_mask):
            raise InputError(
                "set_options: this vector env cannot reset its envs one by one, so give one dict for all"
            )
        observations, info = self.env.reset(seed=seeds, options=options[0] if alike and options[0] else None)  # type: ignore[arg-type]
        self.reset_infos = split_info(info, self.num_envs)
        if not alike:
            for env, own in enumerate(options):
                observations = self._reset_some(np.arange(self.num_envs) == env, seeds, own)
        self._reset_seeds()
        self._reset_options()
        return self._keep_and_copy(observations)

    def _keep_and_copy(self, observations: Observation) -> Observation:
        """Keep `observations` and return a copy, since a model holds it while the env may overwrite its array."""
        self.pending_observations = observations
        return copy.deepcopy(observations)

    def _reset_some(self, mask: Bools, seeds: list[int | None] | None, options: Info) -> Observation:
        observations, info = self.env.reset(seed=seeds, options=_KeptMask(options, reset_mask=mask.copy()))  # type: ignore[arg-type]
        infos = split_info(info, self.num_envs)
        for env in np.flatnonzero(mask):
            self.reset_infos[env] = infos[env]
        return observations

    def step_async(self, actions: Action) -> None:
        """Store `actions`, one for each env, for `step_wait` to play."""
        self._actions = actions

    def step_wait(self) -> tuple[Observation, NDArray[np.float32], Bools, list[Info]]:
        """Play the stored actions and reset the envs that end. Return observations, rewards, end flags and infos."""
        observations, rewards, terminated, truncated, info = self.env.step(self._actions)
        ended = terminated | truncated
        infos = split_info(info, self.num_envs)
        if ended.any():
            last = list(iterate(self.env.observation_space, observations))
            for env in np.flatnonzero(ended):
                infos[env] = _final_info(infos[env], last[env], bool(truncated[env] and not terminated[env]))
            if not self._resets_itself:
                observations = self._reset_some(ended, None, {})
        return self._keep_and_copy(observations), rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        """Close the vector env."""
        self.env.close()

    def _owner(self, name: str) -> object:
        stack = [*layers(self.env), getattr(self.env.unwrapped, "single", None)]
        owner = next((layer for layer in stack if hasattr(layer, name)), None)
        if owner is None:
            raise AttributeError(f"{self.env} has no attribute {name!r}")
        return owner

    def _holder_of_single_envs(self, name: str) -> SyncVectorEnv | AsyncVectorEnv | None:
        """Return Gymnasium's own vector env if `name` belongs to the single envs inside it, and otherwise None."""
        bottom = self.env.unwrapped
        outside = any(hasattr(layer, name) for layer in layers(self.env))
        return bottom if isinstance(bottom, SyncVectorEnv | AsyncVectorEnv) and not outside else None

    def has_attr(self, attr_name: str) -> bool:
        """Return whether the vector env, or every single env inside it, has the attribute `attr_name`."""
        if envs := self._holder_of_single_envs(attr_name):
            return all(envs.call("has_wrapper_attr", attr_name))
        return super().has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: Indices = None) -> list[object]:
        """Return the attribute `attr_name` for each of the envs in `indices`; by default for all."""
        envs = self._holder_of_single_envs(attr_name)
        if envs is None:
            return [getattr(self._owner(attr_name), attr_name) for _ in self._get_indices(indices)]
        if not self.has_attr(attr_name):  # an error in a worker process would end it
            raise AttributeError(f"{self.env} has no attribute {attr_name!r}")
        values = envs.call("get_wrapper_attr", attr_name)  # Gymnasium's `get_attr` would call a method
        return [values[env] for env in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: object, indices: Indices = None) -> None:
        """Set the attribute `attr_name` to `value` in all the envs. `indices` must be None, or name them all."""
        self._require_all_envs(attr_name, indices)
        if envs := self._holder_of_single_envs(attr_name):
            envs.set_attr(attr_name, [value] * self.num_envs)
        else:
            setattr(self._owner(attr_name), attr_name, value)

    def env_method(
        self, method_name: str, *args: object, indices: Indices = None, **keywords: object
    ) -> list[object]:
        """Call the method `method_name` with `args` and `keywords`, and return a result for each env in `indices`.

        The call reaches all the envs, so `indices` may leave some out only for `action_masks`, `compute_reward` and
        `relabel`.
        """
        if method_name not in ("action_masks", "compute_reward", "relabel"):  # these change nothing
            self._require_all_envs(method_name, indices)
        if envs := self._holder_of_single_envs(method_name):
            answers = envs.call(method_name, *args, **keywords)
            return [answers[env] for env in self._get_indices(indices)]
        answer = getattr(self._owner(method_name), method_name)(*args, **keywords)
        for_each = method_name in _ANSWER_FOR_EACH and answer is not None
        return [answer[env] if for_each else answer for env in self._get_indices(indices)]

    def _require_all_envs(self, name: str, indices: Indices) -> None:
        if len(set(self._get_indices(indices))) < self.num_envs:
            raise InputError(
                f"{name} applies to all the envs of a Gymnasium vector env, so indices must be None"
            )

    def env_is_wrapped(self, wrapper_class: type, indices: Indices = None) -> list[bool]:
        """Return False for each env in `indices`, whatever `wrapper_class` is: single envs are not examined."""
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> list[NDArray[np.uint8] | None]:
        """Return a rendered frame of each env, or None for each if the envs do not render."""
        frames = self.env.render()
        return [None] * self.num_envs if frames is None else [np.asarray(frame) for frame in frames]


def _check_wrapper(layer: Layer, resets_itself: bool) -> None:
    """Raise `InputError` for a vector wrapper that the adapter cannot drive correctly."""
    require_arrays_and_dict(layer, "SB3VecEnv")
    if resets_itself or not isinstance(layer, gym.vector.VectorWrapper) or isinstance(layer, VectorWrapper):
        return
    if type(layer).reset not in _RESET_SOME_RIGHTLY:
        raise InputError(
            f"SB3VecEnv resets each env alone when its episode ends, and {type(layer).__name__} may then start every "
            "env afresh. To normalise, use Stable-Baselines3's VecNormalize around SB3VecEnv; otherwise make the "
            "vector env with same-step autoreset"
        )


def _final_info(info: Info, last: Observation, cut_short: bool) -> Info:
    """Return the `info` of an episode's last step as SB3 expects it, with any keys added beside `final_info`."""
    observation = copy.deepcopy(info.pop("final_obs", last))
    final = info.pop("final_info", {})
    return {
        **info,
        **final,
        "terminal_observation": observation
        if isinstance(observation, dict | tuple)
        else np.asarray(observation),
        "TimeLimit.truncated": cut_short,
    }
