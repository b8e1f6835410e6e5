"""seqtask's wrappers for Gymnasium vector envs: task switches, shifts, late rewards and logs.

Each takes the arguments of the single wrapper of its name, except that `TaskSwitch` has no `outcome_key`.
"""

from wrappers.vector.delayed_reward import BaggedReward, DelayedReward
from wrappers.vector.inferred_reward import InferredReward
from wrappers.vector.reconfiguring import ContaminatedDelay, ShiftMeans, TaskSwitch
from wrappers.vector.record_log import RecordLog

__all__ = [
    "BaggedReward",
    "ContaminatedDelay",
    "DelayedReward",
    "InferredReward",
    "RecordLog",
    "ShiftMeans",
    "TaskSwitch",
]
