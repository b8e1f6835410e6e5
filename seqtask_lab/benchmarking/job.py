"""A benchmark job: one entrant on one problem, in the form that the experiments' runner can run anywhere."""

import numpy as np

from seqtask_envs.support.checks import InputError
from seqtask_envs.support.warnings import collect_warnings
from seqtask_lab.benchmarking.entrants import Entrant
from seqtask_lab.benchmarking.scoring import Trial
from seqtask_lab.experiments.job import Measured, ignore
from seqtask_lab.simulation.run import TOTALS_ONLY, Tick
from seqtask_lab.simulation.runner import Runner


def described(error: Exception) -> str:
    """Return the message of `error`, after its type unless it is an `InputError`, whose message stands alone."""
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


class ProblemJob:
    """Runs any range of one problem's replicates, each on its own instance. Its columns are the two losses.

    Args:
        entrant: The agent or the `train` function.
        trial: One replicate of the problem.
        split: The name of the split.
        is_slow: Whether a replicate may take long enough to be worth saving alone.
    """

    env = None
    field = "the agent"

    def __init__(self, entrant: Entrant, trial: Trial, split: str, is_slow: bool) -> None:
        self.problem = trial.problem
        self.rounds = trial.budget
        self.is_slow = is_slow
        self.lanes = 1
        self.runner = Runner(None, False, False, TOTALS_ONLY)  # Python builds each instance
        self._entrant = entrant
        self._split = split

    def run(self, first: int, stop: int, tick: Tick = ignore) -> Measured:
        """Run the replicates from `first` up to `stop`, and tell `tick` of the steps as they are done."""
        rows = []
        with collect_warnings() as warnings:
            for replicate in range(first, stop):
                trial = Trial(self.problem, self._split, replicate)
                try:
                    rows.append(trial.losses(self._entrant.play(trial, tick)))
                except Exception as error:
                    kind = InputError if isinstance(error, InputError) else RuntimeError
                    where = f"on the problem {self.problem.name}, in replicate {replicate}"
                    raise kind(f"{where}: {described(error)}") from error
        return Measured(np.array(rows), warnings)
