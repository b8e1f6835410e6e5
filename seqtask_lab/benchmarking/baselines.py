"""The baselines whose results ship with seqtask, and how each is run."""

from typing import NamedTuple

from seqtask_envs.support.plain import Config
from seqtask_lab.benchmarking.tracks import TRACKS
from seqtask_lab.benchmarking.training import Train


class Baseline(NamedTuple):
    """A baseline: its `tracks`, its `agent` table or `train` function, and its `replicates` if it plays only some."""

    tracks: tuple[str, ...]
    agent: Config | None = None
    train: Train | None = None
    replicates: int | None = None


BASELINES = {
    "Uniform": Baseline(tuple(TRACKS), {"kind": "uniform"}),
}
