"""The track `both`."""

import numpy as np

from seqtask_lab.benchmarking.problems import BenchmarkProblem, Instance, Track


def _first(random: np.random.Generator, split: str) -> Instance:
    return Instance(
        {"id": "TwoTaskBandit-v0", "means": [[[0.7, 0.4], [0.3, 0.6]]]},
        [{"kind": "delayed_reward", "delay": 20}],
    )


TRACK = Track(
    "both",
    "Its problems.",
    (BenchmarkProblem("both-first", "It tests the basic case.", _first, 2048, 2048),),
    64,
)
