"""Problems, tasks, delay models and Gymnasium environments. Importing this package registers the ids."""

from typing import TYPE_CHECKING, Any

from gymnasium.envs.registration import register

from seqtask_envs.checks import InputError
from seqtask_envs.lazy import load_export

if TYPE_CHECKING:
    from seqtask_envs.log import Log
    from seqtask_envs.models import ModelClass
    from seqtask_envs.task import Task

__all__ = ["InputError", "Log", "ModelClass", "Task"]

_EXPORTS = {"Log": "log", "ModelClass": "models", "Task": "task"}

ENVS = {
    "TwoTaskBandit-v0": "two_task:TwoTaskBandit",
    "TwoTaskOnline-v0": "two_task:TwoTaskOnline",
    "TwoTaskDeploy-v0": "two_task:TwoTaskDeploy",
    "ShiftingBandit-v0": "shifting:ShiftingBandit",
    "ReluTaskSequence-v0": "relu:ReluTaskSequence",
    "DelayedBandit-v0": "delayed:DelayedBandit",
    "StructuredBandit-v0": "delayed:StructuredBandit",
    "LinearContextualBandit-v0": "linear:LinearContextualBandit",
    "LinearMDP-v0": "linear:LinearMDP",
}

for _id, _target in ENVS.items():
    register(
        _id,
        entry_point=f"seqtask_envs.{_target}",
        vector_entry_point=f"seqtask_envs.vector:{_target.split(':')[1]}",
    )


def __getattr__(name: str) -> Any:
    return load_export(__name__, _EXPORTS, name)
