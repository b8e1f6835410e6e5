"""The wrappers by the `kind` that names each in an experiment file."""

from collections.abc import Callable

import wrappers
from seqtask_envs.support.spaces import Env

WRAPPERS: dict[str, Callable[..., Env]] = {
    "outcomes": wrappers.Outcomes,
    "task_switch": wrappers.TaskSwitch,
    "shift_means": wrappers.ShiftMeans,
    "delayed_reward": wrappers.DelayedReward,
    "bagged_reward": wrappers.BaggedReward,
    "contaminated_delay": wrappers.ContaminatedDelay,
    "inferred_reward": wrappers.InferredReward,
}
