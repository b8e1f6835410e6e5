"""Measuring the true return of each episode, which delays and reward wrappers hide from the agent."""

import numpy as np

from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.support.spaces import Action, Env, Layer, layers
from wrappers import TaskSwitch
from wrappers.core.stack import Transition, own_env


class _Tap:
    """Takes the place of the `step` of one `layer` of an env, and adds up the rewards that it returns.

    A wrapper in its place would hide the layer's attributes from the wrappers outside.
    """

    def __init__(self, layer: Layer) -> None:
        self._step = layer.step
        self.total = 0.0
        self.has_vectors = False
        vars(layer)["step"] = self

    def __call__(self, action: Action) -> Transition:
        result: Transition = self._step(action)  # type: ignore[assignment]
        reward = result[1]
        if isinstance(reward, float | int):
            self.total += reward
        elif np.size(reward) == 1:
            self.total += np.asarray(reward).item()
        else:
            self.has_vectors = True
        return result


class _DelayedMDPTap(_Tap):
    """Adds up the undelayed rewards of one of seqtask's MDPs, `env`, whose delay is inside it."""

    def __init__(self, env: MDPEnv) -> None:
        self._env = env
        super().__init__(env)

    def __call__(self, action: Action) -> Transition:
        result: Transition = self._step(action)  # type: ignore[assignment]
        self.total += self._env.true_reward
        return result


class TrueReturns:
    """Watches `env` from inside its wrappers, and keeps the true returns of its episodes.

    The true reward is the task's under a `TaskSwitch`, and otherwise the innermost env's own. If that is a vector, it
    is the number that a wrapper first makes of it. Delays, `InferredReward` and `NormalizeReward` do not change it.
    """

    def __init__(self, env: Env) -> None:
        stack = list(layers(env))
        for layer in stack:
            if isinstance(vars(layer).get("step"), _Tap):  # it is a copy of a layer that was being watched
                del vars(layer)["step"]
        own = own_env(env)
        switches = [place for place, layer in enumerate(stack) if isinstance(layer, TaskSwitch)]
        source = switches[0] if switches and own is None else len(stack) - 1
        self._taps = (
            [_DelayedMDPTap(own)]
            if isinstance(own, MDPEnv) and own.delay_model is not None
            else [_Tap(layer) for layer in stack[source::-1]]
        )
        self._total = 0.0
        self._episodes = 0

    def begin_episode(self) -> None:
        """Start from 0. Call it after each reset, in which a wrapper may have taken steps of its own."""
        for tap in self._taps:
            tap.total = 0.0

    @property
    def so_far(self) -> float:
        """The sum of the true rewards since the last call of `begin_episode`, or else of all so far."""
        return next((tap.total for tap in self._taps if not tap.has_vectors), np.nan)

    def end_episode(self) -> None:
        """Count the episode that has just ended."""
        self._total += self.so_far
        self._episodes += 1

    def take_mean(self) -> float:
        """Return the mean return of the episodes that have ended since the last call, or NaN if none has."""
        total, episodes = self._total, self._episodes
        self._total, self._episodes = 0.0, 0
        return total / episodes if episodes else np.nan
