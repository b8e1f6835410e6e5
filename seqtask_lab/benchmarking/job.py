"""A benchmark job: one player on one problem, in the form that the experiments' runner can run anywhere."""

import traceback

import numpy as np

from seqtask_envs.support.checks import InputError
from seqtask_envs.support.warnings import collect_warnings
from seqtask_lab.benchmarking.players import Player
from seqtask_lab.benchmarking.scoring import Trial
from seqtask_lab.experiments.job import Measured, ignore
from seqtask_lab.experiments.user_code import users_modules
from seqtask_lab.simulation.run import TOTALS_ONLY, Tick
from seqtask_lab.simulation.runner import Runner


def error_text(error: Exception) -> str:
    """Return the message of `error` for a user to read.

    An `InputError` names its own cause. For any other exception, the text also has its type, and the last line of the
    user's code that it passed through.
    """
    if isinstance(error, InputError):
        return str(error)
    users = users_modules()
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") in users
    ]
    where = f" (at line {frames[-1][1]} of {frames[-1][0].f_code.co_filename})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"


class ProblemJob:
    """Runs any range of one problem's replicates, each on its own instance. Its columns are the two losses.

    Args:
        player: The agent or the `train` function.
        trial: One replicate of the problem.
        split: The name of the split.
    """

    env = None
    field = "the agent"

    def __init__(self, player: Player, trial: Trial, split: str) -> None:
        self.problem = trial.problem
        self.rounds = trial.budget
        self.is_slow = player.is_slow
        self.lanes = 1
        self.runner = Runner(None, False, False, TOTALS_ONLY)  # Python builds each instance
        self._player = player
        self._split = split

    def run(self, first: int, stop: int, tick: Tick = ignore) -> Measured:
        """Run the replicates from `first` up to `stop`, and tell `tick` of the steps as they are done."""
        rows = []
        with collect_warnings() as warnings:
            for replicate in range(first, stop):
                trial = Trial(self.problem, self._split, replicate)
                try:
                    rows.append(trial.losses(self._player.play(trial, tick)))
                except Exception as error:
                    kind = InputError if isinstance(error, InputError) else RuntimeError
                    where = f"on the problem {self.problem.name}, in replicate {replicate}"
                    raise kind(f"{where}: {error_text(error)}") from error
        return Measured(np.array(rows), warnings)
