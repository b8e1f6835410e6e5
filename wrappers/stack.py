"""Looking down a stack of wrappers, single or vector."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from seqtask_envs import checks
from seqtask_envs.arrays import Words
from seqtask_envs.checks import InputError
from seqtask_envs.streams import seed_words


class Wrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """A wrapper whose arguments are recorded as plain data, so that its spec survives JSON."""

    def __init__(self, env: gym.Env[Any, Any], **arguments: Any) -> None:
        if not isinstance(env, gym.Env):
            kind = type(env).__name__
            raise InputError(
                f"env must be a single Gymnasium env, not {kind}; wrappers.vector takes vector envs"
            )
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **checks.plain(arguments))
        gym.Wrapper.__init__(self, env)


def layers(env: Any) -> Iterator[Any]:
    """The env and all that it wraps, outermost first."""
    yield env
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield from layers(env.env)


def delay_layers(env: Any) -> list[Any]:
    return [layer for layer in layers(env) if vars(layer).get("delay_model") is not None]


def schedule_holder(env: Any) -> Any:
    """The seqtask env at the bottom of the stack, or None for another suite's env."""
    bottom = env.unwrapped
    return bottom if hasattr(bottom, "schedule") and hasattr(bottom, "reconfigure") else None


def spawned_seeds(env: Any, count: int = 1) -> Words:
    """Seeds for an unseeded first reset, which leave the env's own generator untouched."""
    generator = env.np_random[0] if isinstance(env.np_random, tuple) else env.np_random
    return seed_words(*generator.spawn(1)[0].integers(2**63, size=count, dtype=np.int64).tolist())
