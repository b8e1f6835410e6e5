"""The kinds that experiment files name."""

from collections.abc import Callable
from typing import Any

import wrappers

WRAPPERS: dict[str, Callable[..., Any]] = {
    "task_switch": wrappers.TaskSwitch,
    "shift_means": wrappers.ShiftMeans,
    "delayed_reward": wrappers.DelayedReward,
    "contaminated_delay": wrappers.ContaminatedDelay,
}
