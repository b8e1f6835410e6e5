"""`InferredReward` for any vector env, with one fit for all its envs."""

import copy

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

from seqtask_envs.engine.batching import Seeds, reset_mask, seed_list
from seqtask_envs.model.stacks import describe_stack
from seqtask_envs.support.spaces import Action, Info, Observation, VectorEnv, spaces_of
from wrappers.core.inferring import WINDOW, InferenceMixin, require_steady_rewards
from wrappers.reward_fit.inputs import FeatureFunction, singles
from wrappers.vector.base import VectorTransition, VectorWrapper, step_infos


class InferredReward(VectorWrapper, InferenceMixin):
    """Replaces the late rewards of a vector env with estimates, as `wrappers.InferredReward` does, from one shared fit.

    Args:
        env: A vector env in any autoreset mode, with a delay or a bag around it or around each of its envs.
        features: A function of one env's (observation, action, next observation) that returns up to 1,024 numbers for
            the reward to be fitted to. Images need one.
        window: The number of latest steps that are kept and fitted to, of all the envs together.
    """

    def __init__(self, env: VectorEnv, features: FeatureFunction | None = None, window: int = WINDOW) -> None:
        super().__init__(env)
        self._inspect(describe_stack(env))
        require_steady_rewards(env)
        self._start_inferring(spaces_of(env), self.num_envs, features, window)
        self._observations: list[Observation] = []

    def _keep(self, observations: Observation) -> None:
        self._observations = list(
            singles("observations", self.single_observation_space, copy.deepcopy(observations))
        )

    def reset(self, *, seed: Seeds = None, options: Info | None = None) -> tuple[Observation, Info]:
        """Reset the envs, or those in `options["reset_mask"]`, with `seed`. The fit and the window are kept."""
        mask = reset_mask(options, self.num_envs)
        seeds = seed_list(seed, self.num_envs)
        observations, info = self.env.reset(seed=seed, options=options)  # type: ignore[arg-type]
        if not self._observations and isinstance(self.unwrapped, AsyncVectorEnv):
            self._inspect(describe_stack(self.env))  # envs in other processes know their wrappers only now
        for env in np.flatnonzero(mask).tolist():
            self._note_reset(env, seeded=seeds[env] is not None)
        self._idle &= ~mask
        self._keep(observations)
        return observations, info

    def step(self, actions: Action) -> VectorTransition:
        """Play `actions`, and return the step with each env's inferred reward. A step that only resets earns 0."""
        if not self._observations:
            raise gym.error.ResetNeeded("call reset() before step()")
        observations, arrived, terminated, truncated, info = self.env.step(actions)
        before = self._observations
        self._keep(observations)
        ended = terminated | truncated
        closing = ended & (self._mode is AutoresetMode.SAME_STEP)
        played = singles("actions", self.single_action_space, actions)
        infos = step_infos(info, self.num_envs)
        steps = {}
        for env in np.flatnonzero(~self._idle).tolist():
            following = info["final_obs"][env] if closing[env] else self._observations[env]
            inputs = self._inputs.row(before[env], played[env], following, terminated[env])
            steps[env] = inputs, arrived[env], bool(ended[env]), infos[env]
        rewards = np.zeros(self.num_envs)
        rewards[~self._idle], added = self._infer(steps)
        info = dict(info)
        for env, entries in zip(steps, added, strict=True):
            self._add_info(info, {"final_info": entries} if closing[env] else entries, env)
        self._note_ends(ended)
        return observations, rewards, terminated, truncated, info
