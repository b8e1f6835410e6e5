"""`InferredReward` for a Stable-Baselines3 `VecEnv`. Users import it from `wrappers.sb3`."""

import copy
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, unwrap_vec_normalize

from seqtask_envs.scoring.sb3_models import describe_vec_env
from seqtask_envs.support.arrays import Bools
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Info, Observation
from wrappers.core.inferring import WINDOW, InferenceMixin
from wrappers.reward_fit.inputs import FeatureFunction, singles


class VecInferredReward(VecEnvWrapper, InferenceMixin):
    """Replaces the late rewards of a `VecEnv` with estimates, as `wrappers.InferredReward` does, from one shared fit.

    Use it as in `VecNormalize(VecInferredReward(make_vec_env(make_delayed_env, 8)))`.

    Args:
        venv: A `VecEnv` whose envs have a delay or a bag. Any `VecNormalize` goes outside this wrapper.
        features: A function of one env's (observation, action, next observation) that returns up to 1,024 numbers for
            the reward to be fitted to. Images need one.
        window: The number of latest steps that are kept and fitted to, of all the envs together.
    """

    def __init__(self, venv: VecEnv, features: FeatureFunction | None = None, window: int = WINDOW) -> None:
        if not isinstance(venv, VecEnv):
            raise InputError(f"venv must be a Stable-Baselines3 VecEnv, not {type(venv).__name__}")
        if unwrap_vec_normalize(venv) is not None:
            raise InputError(
                "VecNormalize keeps changing the scale of what arrives, so put it outside, as in "
                "VecNormalize(VecInferredReward(venv))"
            )
        super().__init__(venv)
        self._inspect(describe_vec_env(self.unwrapped))
        self._start_inferring((self.observation_space, self.action_space), self.num_envs, features, window)
        self._seeded = False

    def _keep(self, observations: Observation) -> None:
        self._observations = singles("observations", self.observation_space, copy.deepcopy(observations))

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Give the envs the seeds from `seed` on, for their next reset, and return those."""
        self._seeded = True
        return self.venv.seed(seed)

    def reset(self) -> Observation:
        """Reset all the envs, and return their observations. The fit and the window are kept."""
        observations = self.venv.reset()
        self._inspect(
            describe_vec_env(self.unwrapped)
        )  # envs in other processes know their wrappers only now
        for env in range(self.num_envs):
            self._note_reset(env, self._seeded)
        self._seeded = False
        self._keep(observations)
        return observations

    def step_async(self, actions: Action) -> None:
        """Start to play `actions`, one for each env."""
        self._played = singles("actions", self.action_space, actions)
        self.venv.step_async(actions)

    def step_wait(self) -> tuple[Observation, NDArray[np.float32], Bools, list[Info]]:
        """Finish the step, and return the observations, the inferred rewards, the end flags and the infos."""
        observations, arrived, ended, infos = self.venv.step_wait()
        before = self._observations
        self._keep(observations)
        steps = {}
        for env, info in enumerate(infos):
            following = info["terminal_observation"] if ended[env] else self._observations[env]
            terminated = ended[env] and not info.get("TimeLimit.truncated", False)
            inputs = self._inputs.row(before[env], self._played[env], following, terminated)
            steps[env] = inputs, arrived[env], bool(ended[env]), info
        rewards, added = self._infer(steps)
        infos = [info | entries for info, entries in zip(infos, added, strict=True)]
        return observations, rewards.astype(np.float32), ended, infos

    def has_attr(self, attr_name: str) -> bool:
        """Return whether the envs have the attribute `attr_name`. They have `relabel` through this wrapper."""
        return attr_name == "relabel" or self.venv.has_attr(attr_name)

    def env_method(
        self, method_name: str, *args: object, indices: int | Iterable[int] | None = None, **keywords: object
    ) -> list[object]:
        """Call the method `method_name` with `args` and `keywords`, and return a result for each env in `indices`."""
        if method_name != "relabel":
            return self.venv.env_method(method_name, *args, indices=indices, **keywords)
        return [self.relabel(*args, **keywords) for _ in self._get_indices(indices)]  # type: ignore[arg-type]
