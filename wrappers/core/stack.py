"""The base class of our single-env wrappers, and finding our envs and delays in a stack of wrappers."""

from typing import Protocol, cast

import gymnasium as gym

from seqtask_envs.delays.delay_model import DelayModel, Lateness
from seqtask_envs.engine.scored_env import ScoredEnv
from seqtask_envs.model.stacks import describe_stack
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import plain_dict
from seqtask_envs.support.spaces import Action, Env, Info, Observation, VectorEnv, layers
from seqtask_envs.vector import BanditVectorEnv

Transition = tuple[Observation, float, bool, bool, Info]
OwnEnv = ScoredEnv | BanditVectorEnv


class Wrapper(gym.Wrapper[Observation, Action, Observation, Action], gym.utils.RecordConstructorArgs):
    """A wrapper around `env` whose `arguments` are recorded as plain data, so that its spec survives JSON."""

    def __init__(self, env: Env, **arguments: object) -> None:
        if not isinstance(env, gym.Env):
            kind = type(env).__name__
            raise InputError(
                f"env must be a single Gymnasium env, not {kind}; wrappers.vector takes vector envs"
            )
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **plain_dict(arguments))
        gym.Wrapper.__init__(self, env)


class DelayLayer(Protocol):
    """A delayed env or a delay wrapper, whose delay model can be replaced."""

    delay_model: DelayModel

    def set_delay_model(self, model: DelayModel) -> None:
        """Use the delay `model` from the next reset on."""


def delay_layers(env: Env | VectorEnv) -> list[DelayLayer]:
    """Return the layers of `env` that delay rewards, outermost first."""
    return [cast(DelayLayer, layer) for layer in layers(env) if vars(layer).get("delay_model") is not None]


def lateness_of(env: Env | VectorEnv) -> tuple[Lateness, ...]:
    """Return the kind of each delay or bag in `env`, outermost first, without any delay's distribution.

    It looks inside the single envs of a `SyncVectorEnv` or an `AsyncVectorEnv` too. Reset the latter before asking.
    """
    kinds = describe_stack(env).lateness
    if kinds is None:
        raise InputError(
            "the envs of this vector env differ in their kinds of delay or bag; give all the same"
        )
    return kinds


def own_env(env: Env | VectorEnv) -> OwnEnv | None:
    """Return the seqtask env inside all the wrappers of `env`, or None if that is another library's env."""
    bottom = env.unwrapped
    return bottom if isinstance(bottom, OwnEnv) else None
