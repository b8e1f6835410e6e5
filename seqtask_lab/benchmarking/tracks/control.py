"""The track `control`."""

import numpy as np

from seqtask_lab.benchmarking.problems import BenchmarkProblem, Instance, Returns, Track


def _first(random: np.random.Generator, split: str) -> Instance:
    return Instance(
        {"id": "Pendulum-v1", "max_episode_steps": 128},
        [{"kind": "delayed_reward", "delay": 20}],
        (Returns(-790.0, -160.0),),
    )


TRACK = Track(
    "control",
    "Its problems.",
    (BenchmarkProblem("control-first", "It tests the basic case.", _first, 16),),
    5,
)
