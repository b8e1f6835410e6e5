"""The envs of a vector env whose episodes began together. There is one cohort, unless some are reset alone."""

from dataclasses import dataclass

import numpy as np

from seqtask_envs.runtime.engine import Engine
from seqtask_envs.runtime.infos import ManyEnvs, take_step
from seqtask_envs.support.arrays import Bools, Floats, Ints
from seqtask_envs.support.spaces import Info


@dataclass
class Cohort:
    members: Ints
    engine: Engine
    steps: int = 0
    ended: bool = False

    def opening(self) -> Info:
        return {"next_task": np.full(self.members.size, self.engine.index)}

    def restart(self) -> Info:
        self.engine.restart()
        self.steps = 0
        self.ended = False
        return self.opening()

    def step(self, actions: Ints, limit: int | None) -> tuple[Floats, Info]:
        """`actions` are those of all the envs. `limit` is the most steps in an episode."""
        self.engine.lanes.actions[:] = actions[self.members]
        self.steps += 1
        rewards, over, info = take_step(self.engine, ManyEnvs(self.members.size), self.steps == limit)
        self.ended = over or self.steps == limit
        return rewards, info


def cut_down(cohorts: list[Cohort], chosen: Bools) -> list[Cohort]:
    """The cohorts with only the chosen envs."""
    parts = []
    for cohort in cohorts:
        keep = chosen[cohort.members]
        if keep.all():
            parts.append(cohort)
        elif keep.any():
            parts.append(Cohort(cohort.members[keep], cohort.engine.subset(keep), cohort.steps, cohort.ended))
    return parts
