"""A job: one agent on one env, which can run any range of an experiment's replicates."""

import contextlib
import sys
from functools import partial
from typing import NamedTuple

import numpy as np

from agents.catalogue import ONLINE
from agents.core.driven_agent import states_for
from agents.core.interface import Agent, Learner, has_exact_probabilities
from agents.episodic.fixed_plans import as_episodic
from agents.exploring.greedy_policy import without_exploration
from agents.offline.learner import OfflineLearner
from agents.offline.planning import PlanningLearner
from agents.offline.tallies import TallyLearner
from seqtask_envs.delays import Fixed
from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.engine.streams import replicate_seeds
from seqtask_envs.model.task import Task
from seqtask_envs.model.wrapped_tasks import as_one_task, require_own_rewards, tasks_of
from seqtask_envs.scoring.regret import Scorer
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, Words
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Env
from seqtask_envs.support.warnings import collect_warnings, warn
from seqtask_lab.experiments.building import Recipe
from seqtask_lab.simulation.compiled_run import CompiledRun
from seqtask_lab.simulation.copying import copy_for_replicate
from seqtask_lab.simulation.memory import block_lanes, lane_bytes
from seqtask_lab.simulation.metrics import Column, Extras, MetricRecorder, Probes
from seqtask_lab.simulation.planned_run import PlannedRun
from seqtask_lab.simulation.recording import CountFeed, TallyFeed, fit_on_logs
from seqtask_lab.simulation.returns import ReturnMetrics
from seqtask_lab.simulation.run import EPISODE, EVALUATION, LATER, Fitted, Run, Tick
from seqtask_lab.simulation.runner import (
    Runner,
    choose_runner,
    seed_global_generators,
    users_python,
)
from seqtask_lab.simulation.scored_run import ScoredRun
from seqtask_lab.simulation.stepped_run import ForeignRun, Replicate
from wrappers.core.stack import own_env


class Measuring(NamedTuple):
    """How an agent is measured: at which rounds, from which seed, with which scoring and optional metrics."""

    checkpoints: tuple[int, ...]
    seed: int
    scoring: str | None = None
    extras: Extras = Extras()


class Measured(NamedTuple):
    """The metrics of some replicates, and the warnings that running them gave."""

    values: Floats  # [replicate][column]
    warnings: list[str]


def ignore(steps: int) -> None:
    """Do nothing with a count of `steps`. It is the `Tick` of a run that nobody watches."""


class Job:
    """One agent on one env, ready to run any range of replicates.

    Building a job checks everything that can be checked before the work starts. A replicate's result depends only on
    the experiment's seed and the replicate's index.

    Args:
        env: The env with its wrappers.
        online: How to build the agent.
        offline: How to build the offline learner, if there is one.
        measuring: The checkpoints, seed and metrics.

    Attributes:
        runner: Which loop runs it, and what that keeps.
        lanes: How many replicates that loop runs at a time.
        is_slow: Whether a replicate may take long enough to be worth saving alone, as one that trains a network does.
        board: The metrics, and the columns that they fill.
        lane_bytes: An upper estimate of one replicate's memory.
    """

    def __init__(
        self,
        env: Env,
        online: Recipe,
        offline: Recipe | None,
        measuring: Measuring,
    ) -> None:
        self.env = env
        self.rounds = measuring.checkpoints[-1]
        self._offline = offline
        self._measuring = measuring
        self._task = as_one_task(env)
        self._later = later_task(env)
        own = own_env(env)
        steps = self.rounds if own is None else own.schedule.online_rounds * own.schedule.problem.stages
        self._online = online = online.training_for(steps)
        if own is not None and self._task.altered.rewards:
            warn("a wrapper changes the rewards, and regret is still scored in the env's own")
        agent = online.build(self._task, 0)
        learner = None if offline is None else self._learner(0)
        if offline is not None:
            checks.call(offline.field, self._check_pair, agent, learner)
        extras = measuring.extras
        self._returns = checks.call(
            self.field, ReturnMetrics, env, agent, learner is not None, extras.returns, extras.own
        )
        self.board = MetricRecorder(env, learner, measuring.checkpoints, extras, self._returns)
        # A function that returns one object every time would pass what it learnt from one replicate to the next.
        is_function = not isinstance(online.make, type) and online.make not in ONLINE.values()
        self._copies_agent = is_function and online.build(self._task, 0) is agent
        keeps = extras.keeps._replace(returns=EPISODE in self._returns.names)
        keeps = keeps._replace(log=keeps.log or self._returns.samples_later)
        self.runner = runner = choose_runner(env, agent, learner, self._later, keeps)
        is_sampled = not self._returns.scorers and not {EVALUATION, LATER}.isdisjoint(self._returns.names)
        may_train = own is None and "torch" in sys.modules
        self.is_slow = is_sampled or may_train or hasattr(without_exploration(agent), "sb3_model")
        logged = runner.keeps.log or (keeps.pulls and not (runner.compiled or runner.planned))
        self.lane_bytes = lane_bytes(env, agent, self.rounds, logged)
        self.lanes = block_lanes(self.lane_bytes, self._task, runner.calls_back) if runner.compiled else 1

    @property
    def field(self) -> str:
        """The agent's place in the experiment, such as `agents[0]`, for messages."""
        return self._online.field

    def _learner(self, seed: int) -> Learner:
        assert self._offline is not None
        learner = self._offline.build(self._later, seed)
        if not isinstance(learner, Learner):
            raise InputError(f"{self._offline.field}: {type(learner).__name__} needs the method fit")
        return learner

    def _check_pair(self, agent: Agent, learner: Learner) -> None:
        if isinstance(learner, OfflineLearner):
            if self._later.feedback == "aggregated":
                name = type(learner).__name__
                raise InputError(
                    f'{name} needs each arrival apart, and mode="aggregated" gives only their sum, as do bags '
                    "and a delay in episodes"
                )
            if learner.task.signature("reward", "policy_class") != self._later.signature(
                "reward", "policy_class"
            ):
                raise InputError(f"{type(learner).__name__} must be built from the task that it is given")
            require_own_rewards(self._later)
            learner.check_task(self._later)
            learner.check_steps(self._later)
            learner.check_size(self._later, self.rounds)
            learner.check_data(self._later.is_anonymous, has_exact_probabilities(agent))
        if isinstance(learner, TallyLearner):
            learner.start_tallies(learner.task, 1)

    def run(self, first: int, stop: int, tick: Tick = ignore, stepped: bool = False) -> Measured:
        """Run the replicates from `first` up to `stop`, and tell `tick` of the steps as they are done.

        `stepped` asks for the Gymnasium loop even where the compiled one would do.
        """
        seeds = replicate_seeds(self._measuring.seed, first, stop)
        runner = self.runner
        if stepped:
            learner = None if self._offline is None else self._learner(0)
            agent = self._online.build(self._task, 0)
            runner = choose_runner(self.env, agent, learner, self._later, runner.keeps, stepped=True)
        lanes = 1 if stepped else self.lanes
        blocks = []
        with (
            users_python() if runner.in_python else contextlib.nullcontext(),
            collect_warnings() as warnings,
        ):
            for start in range(0, seeds.size, lanes):
                blocks.append(self._run_block(runner, seeds[start : start + lanes], tick))
        return Measured(np.concatenate(blocks), warnings)

    def _run_block(self, runner: Runner, seeds: Words, tick: Tick) -> Floats:
        """Run one replicate for each of `seeds`, and return their metrics as `[replicate][column]`."""
        tick(0)
        if runner.in_python:
            seed_global_generators(int(seeds[0]))
        tallies = self._learner(0) if runner.tallied else None
        feed: TallyFeed | CountFeed | None = None
        if isinstance(tallies, TallyLearner | PlanningLearner):
            feed = TallyFeed(tallies, seeds.size) if isinstance(tallies, TallyLearner) else CountFeed(tallies)
        run = self._start_run(runner, seeds, feed, tick)
        seed = int(seeds[0])
        probes = Probes(
            returns=partial(self._returns.take, run, seed, tick),
            fit=partial(self._fit_on_logs, run, seeds) if feed is None else feed.fitted,
            sample_later=partial(self._returns.of_learner, run, self._learner, self._later, seed, tick),
        )
        return checks.call(self.field, self._measure, run, probes)

    def _fit_on_logs(self, run: Run, seeds: Words, scorer: Scorer) -> Fitted:
        """Fit a new learner to each lane of `run`, and leave the global generators as the agent had them."""
        with users_python():
            seed_global_generators(int(seeds[0]) + 2**32)
            return fit_on_logs([self._learner(seed) for seed in seeds.tolist()], self._later, run, scorer)

    def _start_run(self, runner: Runner, seeds: Words, feed: TallyFeed | CountFeed | None, tick: Tick) -> Run:
        seed = int(seeds[0])
        scoring = self._measuring.scoring
        build = partial(self._online.build, self._task, seed)
        if runner.compiled_env is not None:
            assert not isinstance(feed, CountFeed)
            states = states_for(build, seeds)
            return CompiledRun(runner.compiled_env, states, feed, self.rounds, scoring, tick, runner.keeps)
        assert not isinstance(feed, TallyFeed)
        own = own_env(self.env)
        agent = copy_for_replicate(build(), seed) if self._copies_agent else build()
        if isinstance(own, MDPEnv) and (planning := as_episodic(agent)):
            if runner.planned:
                return PlannedRun(own, planning, seed, feed, self.rounds, tick, runner.keeps)
            agent = planning
        # Each replicate gets a copy of the env, since a wrapper's statistics outlive a reset.
        env = copy_for_replicate(self.env, seed, shared=[] if own is None else [own.schedule])
        if relabel_from := getattr(without_exploration(agent), "relabel_from", None):
            relabel_from(env)
        replicate = Replicate(env, self._task, agent, seed, tick, runner.keeps, feed)
        if own is None:
            return ForeignRun(replicate, self._returns.scorers)
        return ScoredRun(replicate, self._later, scoring)

    def _measure(self, run: Run, probes: Probes) -> Floats:
        taken: dict[Column, Floats] = {}
        for stop in self.board.stops:
            run.advance(stop)
            taken |= self.board.take(run, probes, stop)
        return self.board.table(taken)


def later_task(env: Env) -> Task:
    """Return the last task of `env`, as a learner meets it in a log. On seqtask's envs, that is in their own terms."""
    later = tasks_of(env, any_actions=True)[0][-1]
    own = own_env(env)
    if own is None:
        return later
    if not isinstance(own, MDPEnv) and later.episode_delay not in (None, Fixed(0)):
        raise InputError(
            'this env\'s one episode is the whole run, so under unit="episode" no reward would arrive; count the '
            "delay in steps"
        )
    late = {name: getattr(later, name) for name in ("delay", "feedback", "bagged", "episode_delay")}
    return own.tasks[-1].replace(**late) if later.altered else later
