"""Scoring one replicate: its regret in both phases, as shares of what uniform play loses on the same instance."""

from typing import NamedTuple

import numpy as np

from seqtask_envs.engine.scored_env import unwrap
from seqtask_envs.model.stacks import time_limit
from seqtask_lab.benchmarking.problems import BenchmarkProblem
from seqtask_lab.experiments.building import build_env
from seqtask_lab.experiments.user_code import UserFiles


class Regrets(NamedTuple):
    """The regret of the whole `online` phase, and that of one round or episode of the `later` task's policy."""

    online: float
    later: float = 0.0


class Trial:
    """One replicate of a problem, built: its env, and the scale on which its regrets are scored.

    Args:
        problem: The problem.
        split: The name of the split.
        replicate: The replicate's index.

    Attributes:
        env: The instance with its wrappers. It holds the truth, and is never stepped.
        seed: The seed of the problem on this split.
        returns: Each task's stated `Returns`; none where regret is exact.
        length: The steps in one round or episode.
        budget: The steps in the online phase.
        uniform: The `Regrets` of uniform play in both phases.
    """

    def __init__(self, problem: BenchmarkProblem, split: str, replicate: int) -> None:
        instance = problem.instance(split, replicate)
        self.problem = problem
        self.replicate = replicate
        self.seed = problem.seed(split)
        self.env = build_env(instance.env, instance.wrappers, UserFiles(None))
        self.returns = instance.returns
        if self.returns:
            self.length = time_limit(self.env) or 0
            first, *later = (each.reference - each.uniform for each in self.returns)
            self.uniform = Regrets(problem.horizon * first, *later)
        else:
            own = unwrap(self.env)
            self.length = own.schedule.problem.stages
            evenly = np.full(own.task.n_actions, 1 / own.task.n_actions)
            self.uniform = Regrets(own.cumulative_regret(evenly), own.simple_regret(evenly))
        self.budget = problem.horizon * self.length

    def losses(self, regrets: Regrets) -> tuple[float, float]:
        """Return what `regrets` cost online and in deployment, each as a share of what uniform play loses in all."""
        deployment = self.problem.deployment
        whole = self.uniform.online + deployment * self.uniform.later
        return regrets.online / whole, deployment * regrets.later / whole
