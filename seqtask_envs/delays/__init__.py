"""Laws of the delay between an action and the arrival of its reward, and their contamination."""

from seqtask_envs.delays.catalogue import make_delay
from seqtask_envs.delays.composite import ByReward, Mixture, Trimmed
from seqtask_envs.delays.contamination import contaminate
from seqtask_envs.delays.empirical import Empirical
from seqtask_envs.delays.families import Fixed, Geometric, LogNormal, Never, Pareto, Poisson, Uniform
from seqtask_envs.delays.law import Delay

__all__ = [
    "ByReward",
    "Delay",
    "Empirical",
    "Fixed",
    "Geometric",
    "LogNormal",
    "Mixture",
    "Never",
    "Pareto",
    "Poisson",
    "Trimmed",
    "Uniform",
    "contaminate",
    "make_delay",
]
