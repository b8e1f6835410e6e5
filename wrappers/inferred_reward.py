"""`InferredReward`: each step's own reward, estimated from rewards that arrive late and anonymous."""

import copy

import gymnasium as gym

from seqtask_envs.model.alterations import Alterations
from seqtask_envs.model.stacks import InfoWriter, StackInfo, as_changed, describe_stack, only_resets_next
from seqtask_envs.model.wrapped_tasks import resets_in_steps
from seqtask_envs.support.spaces import Action, Env, Info, Observation, spaces_of
from wrappers.core.inferring import WINDOW, InferenceMixin, require_steady_rewards
from wrappers.core.stack import Transition, Wrapper
from wrappers.reward_fit.inputs import FeatureFunction


class InferredReward(Wrapper, InferenceMixin, InfoWriter):
    """Replaces late rewards with an estimate of what each step itself earned, so that any RL code can learn from them.

    It fits the reward, as a function of the observation, the action and the next observation, to the sums that have
    arrived. It is not told the delay's distribution, and sees no undelayed reward. Each fit is checked on arrivals that
    it was not fitted to, and while fits fail that check, a step's reward is what arrived. If a fit misses a
    part of the reward and the delay is short, that part is paid as it arrives, on top of the estimate.

    `info` gains `"arrived_reward"`, `"held_out_score"` (0 before the first check), and, for `relabel`,
    `"paid_reward"`, `"reward_record"` and `"reward_version"`. Under a `TaskSwitch`, each task has a fit of its own.

    Args:
        env: An env under `DelayedReward` or `BaggedReward`, or one of seqtask's delayed envs.
        features: A function of (observation, action, next observation) that returns up to 1,024 numbers for the
            reward to be fitted to. Images need one. By default the numbers are those three themselves.
        window: The number of latest steps that are kept and fitted to, from 600 to 250,000.

    Example:
        >>> import gymnasium as gym
        >>> from wrappers import DelayedReward
        >>> env = InferredReward(DelayedReward(gym.make("CartPole-v1"), delay=50))
        >>> observation, info = env.reset(seed=0)
        >>> for step in range(1000):
        ...     observation, reward, terminated, truncated, info = env.step(step % 2)
        ...     if terminated:
        ...         observation, info = env.reset()
        >>> env.is_inferring, reward
        (True, 1.0)
    """

    def __init__(self, env: Env, features: FeatureFunction | None = None, window: int = WINDOW) -> None:
        super().__init__(env, features=features, window=window)
        self._inspect(describe_stack(env))
        require_steady_rewards(env)
        self._start_inferring(spaces_of(env), 1, features, window)
        self._resets_itself = resets_in_steps(env)
        self._observation: Observation = None

    def seqtask_reports(self, inner: StackInfo) -> StackInfo:
        """Return what `info` holds outside this wrapper, given that it holds `inner` inside. For internal use.

        :meta private:
        """
        return as_changed(inner, Alterations(rewards=True))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        """Reset the env with `seed` and `options`. The fit and the steps in the window are kept."""
        observation, info = self.env.reset(seed=seed, options=options)
        self.look_outwards()
        self._note_reset(0, seeded=seed is not None)
        self._observation = copy.deepcopy(observation)
        return observation, info

    def step(self, action: Action) -> Transition:
        """Play `action`, and return the step with its inferred reward."""
        if self._observation is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        only_resets = self._resets_itself and only_resets_next(self.env)
        observation, arrived, terminated, truncated, info = self.env.step(action)
        cut = self.count_step()
        before, self._observation = self._observation, copy.deepcopy(observation)
        if only_resets:
            return observation, float(arrived), terminated, truncated, info
        inputs = self._inputs.row(before, action, observation, terminated)
        rewards, added = self._infer(
            {0: (inputs, float(arrived), bool(terminated or truncated or cut), info)}
        )
        return observation, float(rewards[0]), terminated, truncated, info | added[0]
