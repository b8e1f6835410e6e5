"""A shift of the means within an L1 ball (Xu, Zhang and Murphy, 2024, equation 7)."""

from typing import Any

import gymnasium as gym

from seqtask_envs import checks
from seqtask_envs.checks import InputError
from seqtask_envs.shifting import shifted
from wrappers.stack import Wrapper, schedule_holder


def install_shift(
    env: Any, radius: float, shift: Any, policy: Any, at: int | None, instance_seed: int
) -> None:
    if (holder := schedule_holder(env)) is None:
        raise InputError("ShiftMeans needs a seqtask env, since it moves the means of its problem")
    schedule = holder.schedule
    if at is None:
        at = min(schedule.starts[-1], schedule.rounds) if len(schedule.tasks) > 1 else schedule.rounds // 2
    at = checks.integer("at", at, 0, schedule.rounds)
    holder.reconfigure(shifted(schedule, radius, shift, policy, at, instance_seed), holder.delay_model)


class ShiftMeans(Wrapper):
    """Moves the means of a seqtask env with one outcome. Nothing announces the shift.

    Args:
        at: The first shifted round; by default the start of the last task, or halfway if there is only one.

    The other arguments are those of `ShiftingBandit`.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        radius: float,
        shift: Any = "worst_case",
        policy: Any = None,
        at: int | None = None,
        instance_seed: int = 0,
    ) -> None:
        super().__init__(env, radius=radius, shift=shift, policy=policy, at=at, instance_seed=instance_seed)
        install_shift(env, radius, shift, policy, at, instance_seed)
