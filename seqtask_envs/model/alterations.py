"""Finding out what another library's wrapper changes: an env's actions, its observations or its rewards.

A wrapper's class and spaces usually tell. Where they do not, a copy of the wrapper is run on a few hundred inputs, to
tell one that only converts a type, as `int(action)` does, from one that changes a meaning. Only this module does such
probing.
"""

import copy
import weakref
from dataclasses import dataclass
from typing import SupportsFloat

import gymnasium as gym
import numpy as np

from seqtask_envs.model.relabelling import Relabeller
from seqtask_envs.support.sources import is_ours
from seqtask_envs.support.spaces import Action, Env, Info, Layer, Observation, index_count, spaces_of

_ACTION_WRAPPERS = (gym.ActionWrapper, gym.vector.VectorActionWrapper)
_OBSERVATION_WRAPPERS = (gym.ObservationWrapper, gym.vector.VectorObservationWrapper)
_REWARD_WRAPPERS = (
    gym.RewardWrapper,
    gym.wrappers.NormalizeReward,
    gym.vector.VectorRewardWrapper,
    gym.wrappers.vector.NormalizeReward,
)
# The attribute that holds each wrapper's number of steps. They go by name, since the last is Stable-Baselines3's.
_REPEATERS = {
    "RepeatAction": "num_repeats",
    "MaxAndSkipObservation": "_skip",
    "AtariPreprocessing": "frame_skip",
    "MaxAndSkipEnv": "_skip",
}
MONITOR_MODULE = "stable_baselines3.common.monitor"
_FEWEST_TRIALS = 256  # so that a wrapper that changes a value only now and then is seen to

_PROBED: "weakref.WeakKeyDictionary[Layer, bool]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Alterations:
    """What other libraries' wrappers change between an env and the agent. It is true if they change anything.

    Such wrappers leave `info` as it was, so its entries stay in the env's own terms.

    Attributes:
        actions: An action of the agent's may be played as a different action of the env's.
        observations: The agent's observations may differ from the env's.
        rewards: The agent's rewards may differ from the env's.
        resets: The step after an episode ignores its action and only resets the env, as under `Autoreset`.
        origins: Attributed rewards name the actions or observations that earned them in other terms than the agent's.
        hidden_columns: The task hides columns of observations that a wrapper then changes.
    """

    actions: bool = False
    observations: bool = False
    rewards: bool = False
    resets: bool = False
    origins: bool = False
    hidden_columns: bool = False

    @property
    def actions_or_observations(self) -> bool:
        """Whether a policy in the agent's terms may mean something else to the env."""
        return self.actions or self.observations

    def __or__(self, other: "Alterations") -> "Alterations":
        return Alterations(**{name: flag or vars(other)[name] for name, flag in vars(self).items()})

    def __bool__(self) -> bool:
        return any(vars(self).values())


def repeats_steps(layer: Layer) -> bool:
    """Return whether `layer` is a well-known wrapper that takes several steps for one. `StepGuard` finds others."""
    counts = (_REPEATERS.get(kind.__name__) for kind in type(layer).__mro__)
    return any(getattr(layer, count, 1) != 1 for count in counts if count is not None)


def alterations_of(layer: Layer) -> Alterations:
    """Return what the single wrapper `layer` changes. A bare env changes nothing.

    Nor does a wrapper that only converts a type. Nor does `StickyAction`: it plays another action under that action's
    own index, which `info["action"]` reports truly.
    """
    if not isinstance(layer, gym.Wrapper | gym.vector.VectorWrapper):
        return Alterations()
    observations, actions = spaces_of(layer)
    inner_observations, inner_actions = spaces_of(layer.env)
    if isinstance(layer, gym.wrappers.DtypeObservation | gym.wrappers.StickyAction):
        return Alterations()
    if isinstance(layer, gym.wrappers.FlattenObservation) and observations == inner_observations:
        return Alterations()
    return Alterations(
        actions=actions != inner_actions
        or (isinstance(layer, _ACTION_WRAPPERS) and not _keeps_indices(layer)),
        observations=observations != inner_observations
        or (isinstance(layer, _OBSERVATION_WRAPPERS) and not _keeps_indices(layer)),
        rewards=isinstance(layer, (*_REWARD_WRAPPERS, Relabeller)) or repeats_steps(layer),
        resets=isinstance(layer, gym.wrappers.Autoreset),
    )


def is_opaque(layer: Layer) -> bool:
    """Return whether `layer` is a wrapper with a `step` or `reset` of its own, of which seqtask knows nothing."""
    if not isinstance(layer, gym.Wrapper):
        return False
    modules = (type(layer).step.__module__, type(layer).reset.__module__)
    return not all(is_ours(name) or name.startswith(("gymnasium.", MONITOR_MODULE)) for name in modules)


def may_alter_unseen(layer: Layer) -> bool:
    """Return whether a wrapper may change observations or actions in its own `step`, which no space shows."""
    return (
        isinstance(layer, gym.Wrapper)
        and is_opaque(layer)
        and not alterations_of(layer)
        and not _passes_through(layer)
    )


def _keeps_indices(wrapper: Layer) -> bool:
    """Return whether an `ActionWrapper` or an `ObservationWrapper` gives back every index as it is."""
    if wrapper not in _PROBED:
        _PROBED[wrapper] = isinstance(wrapper, gym.ActionWrapper | gym.ObservationWrapper) and _probe_indices(
            wrapper
        )
    return _PROBED[wrapper]


def _probe_indices(wrapper: Env) -> bool:
    """Pass indices through a copy of `wrapper`, since the original may count its calls or draw random numbers."""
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
    """A wrapper that keeps the last action that came in, and the last observation that went out."""

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.observation = copy.deepcopy(observation)
        return observation, info

    def step(self, action: Action) -> tuple[Observation, SupportsFloat, bool, bool, Info]:
        result = self.env.step(action)
        self.action, self.observation = action, copy.deepcopy(result[0])
        return result


def _passes_through(wrapper: gym.Wrapper[Observation, Action, Observation, Action]) -> bool:
    """Return whether a copy of `wrapper`, on a copy of the bare env, leaves observations and actions alone."""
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
