"""The track `mdp-delay`."""

import numpy as np

from seqtask_envs.model import mdp_presets
from seqtask_lab.benchmarking.problems import BenchmarkProblem, Instance, Track


def _first(random: np.random.Generator, split: str) -> Instance:
    return Instance({"id": "DelayedMDP-v0", "delay": 20, **mdp_presets.span()})


TRACK = Track(
    "mdp-delay",
    "Its problems.",
    (BenchmarkProblem("mdp-delay-first", "It tests the basic case.", _first, 1024),),
    32,
)
