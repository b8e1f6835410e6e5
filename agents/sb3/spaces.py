"""Giving a Stable-Baselines3 model the nearest spaces that it supports, for an env whose own it does not."""

import copy

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from seqtask_envs.model.recorder import loggable_space
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Env, Observation, Space, is_index

_SMALLEST_IMAGE = 36  # pixels a side, below which the default convolutional network cannot be built


class ModelSpaces(Env):
    """An env with no dynamics, from which a model can be built for an env with these `observations` and `actions`.

    Discrete actions are counted from 0. Observations that Stable-Baselines3 cannot take are flattened as in a log, so
    that a `Dict` loses its members of no fixed size, such as MiniGrid's mission.

    Attributes:
        unseen: The names of the members that the model does not see.
    """

    def __init__(self, observations: Space, actions: Space) -> None:
        self.observation_space = observations
        self.unseen: list[str] = []
        self._flattened: Space | None = None
        if not _is_supported(observations):
            self._flattened = kept = loggable_space(observations)
            if isinstance(observations, spaces.Dict) and isinstance(kept, spaces.Dict):
                self.unseen = [name for name in observations if name not in kept.spaces]
                observations = spaces.Dict([(name, observations[name]) for name in kept])
            if kept is None or kept != observations:
                raise InputError(
                    f"a Stable-Baselines3 model cannot observe {observations}, which has no fixed size"
                )
            self.observation_space = spaces.flatten_space(kept)
        self._actions = actions
        self._start = getattr(actions, "start", 0)
        if isinstance(actions, spaces.Discrete):
            self.action_space = spaces.Discrete(actions.n)
        elif isinstance(actions, spaces.MultiDiscrete):
            self.action_space = spaces.MultiDiscrete(actions.nvec.ravel())
        elif isinstance(actions, spaces.MultiBinary):
            self.action_space = spaces.MultiBinary(int(np.prod(actions.shape)))
        elif isinstance(actions, spaces.Box):
            self.action_space = copy.deepcopy(actions)  # a model seeds it
        else:
            raise InputError(f"a Stable-Baselines3 model cannot play the actions of {actions}")

    def observation_for_model(self, observation: Observation) -> Observation:
        """Return the env's `observation` as an element of `observation_space`."""
        return observation if self._flattened is None else spaces.flatten(self._flattened, observation)

    def action_for_env(self, action: Action) -> Action:
        """Return the model's `action` as an element of the env's action space."""
        if isinstance(self._actions, spaces.Discrete):
            return int(action) + int(self._start)
        return (np.reshape(action, self._actions.shape or ()) + self._start).astype(self._actions.dtype)

    def action_for_model(self, action: Action) -> Action:
        """Return the env's `action` as an element of `action_space`."""
        return np.reshape(np.asarray(action) - self._start, self.action_space.shape or ())


def _is_supported(space: Space, is_member: bool = False) -> bool:
    """Return whether the default policies take observations of `space`, which may be a member of a `Dict`."""
    if isinstance(space, spaces.Dict):
        return not is_member and all(_is_supported(member, is_member=True) for member in space.values())
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ndim == 1 and not space.start.any()
    if isinstance(space, spaces.Box):
        return not (is_member and is_image_space(space) and sorted(space.shape)[1] < _SMALLEST_IMAGE)
    return is_index(space) or isinstance(space, spaces.MultiBinary)
