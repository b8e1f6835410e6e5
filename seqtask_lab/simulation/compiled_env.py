"""What a stack of wrappers comes to, if the compiled loop can stand in for it."""

from dataclasses import dataclass

import gymnasium as gym

from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.model.schedule import Schedule
from seqtask_envs.model.stacks import layers
from seqtask_envs.runtime.base_env import BaseEnv
from seqtask_envs.support.spaces import Env
from wrappers.catalogue import WRAPPERS
from wrappers.core.stack import delay_layers, own_env

_TRANSPARENT = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker, *WRAPPERS.values())


@dataclass(frozen=True)
class CompiledEnv:
    """A schedule and at most one delay. `depth` counts the instant delays inside that one."""

    schedule: Schedule
    delay: DelayModel | None = None
    depth: int = 0


def is_transparent(env: Env) -> bool:
    """Whether this is one of our envs, stepping as ours do, under none but our wrappers."""
    *wrappers, bottom = layers(env)
    steps_as_ours = all(getattr(type(bottom), name) is getattr(BaseEnv, name) for name in ("step", "reset"))
    return steps_as_ours and all(type(wrapper) in _TRANSPARENT for wrapper in wrappers)


def compiled_env(env: Env) -> CompiledEnv | None:
    """None if only the Gymnasium loop can run it."""
    own = own_env(env)
    if own is None or not is_transparent(env) or any(task.weights is None for task in own.schedule.tasks):
        return None
    models = [layer.delay_model for layer in delay_layers(env)]
    if not all(model.instant for model in models[1:]):
        return None
    return CompiledEnv(own.schedule, models[0] if models else None, max(len(models) - 1, 0))
