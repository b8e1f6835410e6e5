"""The track `delay`."""

import numpy as np

from seqtask_lab.benchmarking.problems import BenchmarkProblem, Instance, Track


def _first(random: np.random.Generator, split: str) -> Instance:
    return Instance({"id": "DelayedBandit-v0", "means": [0.7, 0.3], "delay": 20})


TRACK = Track(
    "delay", "Its problems.", (BenchmarkProblem("delay-first", "It tests the basic case.", _first, 2048),), 64
)
