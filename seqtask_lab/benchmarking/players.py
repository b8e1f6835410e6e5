"""What it takes to enter the benchmark, and how an agent does. `training.py` has the other way, a `train` function."""

from typing import Protocol

from agents.catalogue import ONLINE
from seqtask_envs.support.plain import Config
from seqtask_envs.support.warnings import warn
from seqtask_lab.benchmarking.deep_baselines import LATER_LEARNER
from seqtask_lab.benchmarking.scoring import Regrets, Trial
from seqtask_lab.experiments.building import Recipe, offline_recipe, online_recipe
from seqtask_lab.experiments.design import offline_table
from seqtask_lab.experiments.job import Job, Measuring
from seqtask_lab.experiments.user_code import UserFiles
from seqtask_lab.simulation.run import EPISODE, LATER, PLAYED, Tick

_ROUNDS_TRIED = 3


class Player(Protocol):
    """Whatever is being scored, made ready for one problem."""

    @property
    def is_slow(self) -> bool:
        """Whether a replicate may take long enough to be worth saving alone."""

    def try_out(self, trial: Trial) -> None:
        """Play the first few steps of `trial`, so as to raise if it cannot be played."""

    def play(self, trial: Trial, tick: Tick) -> Regrets:
        """Play all of `trial`, tell `tick` of the steps as they are done, and return the regrets."""


def learner_for(trial: Trial, given: object, user_files: UserFiles) -> Recipe | None:
    """Return the offline learner that was `given`, or else the default one; None if `trial` has no later task."""
    if not trial.problem.deployment:
        return None
    table = offline_table("agent", trial.env, given) or LATER_LEARNER
    return offline_recipe("the offline learner", table, user_files)


class AgentPlayer:
    """An agent, which is run as an experiment would run it.

    Args:
        table: The agent's `kind` and keywords, and perhaps its `offline` learner.
        trial: One replicate of the problem, from which the defaults are chosen.
        user_files: Resolves references to the user's classes and files.
    """

    def __init__(self, table: Config, trial: Trial, user_files: UserFiles) -> None:
        keywords = dict(table)
        given = keywords.pop("offline", None)
        self._online = online_recipe("agent", keywords, user_files, trial.env)
        stays_uniform = self._online.make is ONLINE["uniform"] and given is None  # it is what scores 0
        self._offline = None if stays_uniform else learner_for(trial, given, user_files)
        runner = self._whole_job(trial).runner
        self.is_slow = not (runner.compiled or runner.planned)

    def _job(self, trial: Trial, rounds: int, offline: Recipe | None) -> Job:
        return Job(trial.env, self._online, offline, Measuring((rounds,), trial.seed, PLAYED))

    def _whole_job(self, trial: Trial) -> Job:
        return self._job(trial, trial.budget if trial.returns else trial.problem.horizon, self._offline)

    def try_out(self, trial: Trial) -> None:
        """Play the first few steps of `trial`, so as to raise if it cannot be played."""
        self._job(trial, _ROUNDS_TRIED, None).run(0, 1)

    def play(self, trial: Trial, tick: Tick) -> Regrets:
        """Play all of `trial`, tell `tick` of the steps as they are done, and return the regrets."""
        job = self._whole_job(trial)
        steps = trial.budget // job.rounds
        measured = job.run(trial.replicate, trial.replicate + 1, lambda rounds: tick(rounds * steps))
        for text in measured.warnings:
            warn(text)
        values = {
            metric: float(value)
            for (metric, _), value in zip(job.board.columns, measured.values[0], strict=True)
        }
        if trial.returns:
            online = trial.problem.horizon * (trial.returns[0].reference - values[EPISODE])
        else:
            online = values["cumulative_regret"]
        if self._offline is None:
            return Regrets(online, trial.uniform.later)
        return Regrets(
            online, trial.returns[1].reference - values[LATER] if trial.returns else values["simple_regret"]
        )
