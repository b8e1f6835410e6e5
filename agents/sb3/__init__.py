"""Stable-Baselines3 models as agents, and their training as a log. It needs the `sb3` extra."""

from seqtask_envs.support.checks import needing

with needing("sb3"):
    from agents.sb3.agent import SB3Agent
    from agents.sb3.callback import LogCallback
    from agents.sb3.distributions import action_probabilities
    from agents.sb3.learner import SB3Learner
    from agents.sb3.relabelling import RelabelCallback

__all__ = ["LogCallback", "RelabelCallback", "SB3Agent", "SB3Learner", "action_probabilities"]
