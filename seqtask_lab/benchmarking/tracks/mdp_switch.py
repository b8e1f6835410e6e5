"""The track `mdp-switch`."""

import numpy as np

from seqtask_envs.model import mdp_presets
from seqtask_lab.benchmarking.problems import BenchmarkProblem, Instance, Track


def _first(random: np.random.Generator, split: str) -> Instance:
    return Instance(
        {"id": "TwoTaskMDP-v0", **{k: v for k, v in mdp_presets.corridor(0.1, 3).items() if k != "columns"}}
    )


TRACK = Track(
    "mdp-switch",
    "Its problems.",
    (BenchmarkProblem("mdp-switch-first", "It tests the basic case.", _first, 1024, 1024),),
    32,
)
