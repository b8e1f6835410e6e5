"""Telling a wrapper that only converts a type, as `int(action)` does, from one that changes a meaning."""

import copy
import weakref
from typing import SupportsFloat

import gymnasium as gym
import numpy as np

from seqtask_envs.support.spaces import Action, Env, Info, Observation, VectorEnv, index_count

_FEWEST_TRIALS = 256  # so that a wrapper that changes a value only now and then is seen to

_KNOWN: "weakref.WeakKeyDictionary[Env | VectorEnv, bool]" = weakref.WeakKeyDictionary()


def keeps_indices(wrapper: Env | VectorEnv) -> bool:
    """Whether an `ActionWrapper` or an `ObservationWrapper` gives back every index as it is."""
    if wrapper not in _KNOWN:
        _KNOWN[wrapper] = isinstance(wrapper, gym.ActionWrapper | gym.ObservationWrapper) and _tries_out(
            wrapper
        )
    return _KNOWN[wrapper]


def _tries_out(wrapper: Env) -> bool:
    """On a copy, since a wrapper may count its calls or draw random numbers."""
    part = "action" if isinstance(wrapper, gym.ActionWrapper) else "observation"
    space = getattr(wrapper, f"{part}_space")
    count = index_count(space)
    if not count or space != getattr(wrapper.env, f"{part}_space"):  # type: ignore[attr-defined]
        return False
    indices = np.arange(max(count, _FEWEST_TRIALS)) % count
    try:
        convert = getattr(copy.deepcopy(wrapper), part)
        return all(convert(index) == index for index in indices)
    except Exception:  # the user's code may need a running episode, or hold what cannot be copied
        return False


class _Spy(gym.Wrapper[Observation, Action, Observation, Action]):
    """Keeps the last action that came in, and the last observation that went out."""

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.observation = copy.deepcopy(observation)
        return observation, info

    def step(self, action: Action) -> tuple[Observation, SupportsFloat, bool, bool, Info]:
        result = self.env.step(action)
        self.action, self.observation = action, copy.deepcopy(result[0])
        return result


def passes_through(wrapper: gym.Wrapper[Observation, Action, Observation, Action]) -> bool:
    """Whether a copy of a wrapper, around a copy of the bare env, leaves observations and Discrete actions alone."""
    try:
        spy = _Spy(copy.deepcopy(wrapper.unwrapped))
        trial = copy.deepcopy(wrapper, {id(wrapper.env): spy})
        observation = trial.reset(seed=0)[0]
        for action in np.random.default_rng(0).integers(index_count(spy.action_space), size=_FEWEST_TRIALS):
            if not np.array_equal(observation, spy.observation):
                return False
            observation, _, terminated, truncated, _ = trial.step(action)
            if spy.action != action:
                return False
            if terminated or truncated:
                observation = trial.reset()[0]
    except Exception:  # the user's code may need the wrappers inside it, or hold what cannot be copied
        return False
    return True
