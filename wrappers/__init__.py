"""seqtask's Gymnasium wrappers, which switch tasks, shift means, delay rewards, contaminate delays and record logs."""

from wrappers.bagged_reward import BaggedReward
from wrappers.contaminated_delay import ContaminatedDelay
from wrappers.delayed_reward import DelayedReward
from wrappers.inferred_reward import InferredReward
from wrappers.outcomes import Outcomes
from wrappers.record_log import RecordLog
from wrappers.shift_means import ShiftMeans
from wrappers.task_switch import TaskSwitch

__all__ = [
    "BaggedReward",
    "ContaminatedDelay",
    "DelayedReward",
    "InferredReward",
    "Outcomes",
    "RecordLog",
    "ShiftMeans",
    "TaskSwitch",
]
