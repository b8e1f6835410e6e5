"""Gymnasium environments for bandits and MDPs whose task changes or whose rewards come late, and their data.

Importing this package registers the env ids with Gymnasium.
"""

import lazy_loader
from gymnasium.envs.registration import register

# The exports, listed in __init__.pyi, load on first use, so that registering the ids stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

ENVS = {
    "TwoTaskBandit-v0": "seqtask_envs.two_task:TwoTaskBandit",
    "TwoTaskOnline-v0": "seqtask_envs.two_task:TwoTaskOnline",
    "TwoTaskDeploy-v0": "seqtask_envs.two_task:TwoTaskDeploy",
    "ShiftingBandit-v0": "seqtask_envs.shifting:ShiftingBandit",
    "ReluTaskSequence-v0": "seqtask_envs.relu:ReluTaskSequence",
    "DelayedBandit-v0": "seqtask_envs.delayed:DelayedBandit",
    "StructuredBandit-v0": "seqtask_envs.delayed:StructuredBandit",
    "LinearContextualBandit-v0": "seqtask_envs.linear:LinearContextualBandit",
    "LinearMDP-v0": "seqtask_envs.linear:LinearMDP",
    "FeatureBandit-v0": "seqtask_envs.features:FeatureBandit",
    "TwoTaskMDP-v0": "seqtask_envs.mdp:TwoTaskMDP",
    "DelayedMDP-v0": "seqtask_envs.mdp:DelayedMDP",
    "LogBandit-v0": "seqtask_lab.data.log_env:LogBandit",  # it lives beside the code that reads logs
}

for _id, _target in ENVS.items():
    _module, _name = _target.split(":")
    # The envs whose episodes are an MDP's need no vector env of their own: `make_vec` steps copies of them.
    _vector = None if _module == "seqtask_envs.mdp" else f"seqtask_envs.vector:{_name}"
    register(_id, entry_point=_target, vector_entry_point=_vector)
