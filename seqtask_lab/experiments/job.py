"""A job: one agent on one env, for any range of replicates."""

import copy
import threading
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

from agents.around import runs_compiled
from agents.catalogue import OFFLINE
from agents.checker import brief_task
from agents.driver import need_arrivals
from agents.offline import OfflineLearner
from seqtask_envs import checks
from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_envs.streams import replicate_seeds
from seqtask_envs.task import tasks_of
from seqtask_lab.experiments.building import Recipe
from seqtask_lab.simulation.compiled_run import CompiledRun, Tick, course_of
from seqtask_lab.simulation.footprint import lane_bytes
from seqtask_lab.simulation.metrics import Scoreboard
from seqtask_lab.simulation.stepped_run import SteppedRun
from seqtask_lab.threads import cores
from wrappers.stack import schedule_holder

MOST_LANES = 504  # rows of exactly 4 KiB would fight over the same cache sets
_BLOCK_BYTES = min(1 << 30, psutil.virtual_memory().total // (4 * cores()))
_PLAIN_PYTHON = threading.Lock()  # users' agents need not be safe in threads, which could not speed them up


class Job:
    """Building one checks everything that can be checked before the work starts.

    A replicate's result depends on the seed and its index alone.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        online: Recipe,
        offline: Recipe | None,
        checkpoints: tuple[int, ...],
        seed: int,
    ) -> None:
        self.env, self._online, self._offline, self._seed = env, online, offline, seed
        self.rounds = checkpoints[-1]
        self._task, holder = brief_task(env), schedule_holder(env)
        agent, learner = online.build(self._task, 0), None
        if offline is not None:
            learner = offline.build(tasks_of(env)[0][-1], 0)
            checks.call(offline.field, _check_pair, agent, learner)
        bundled = runs_compiled(agent) and (learner is None or type(learner) in OFFLINE.values())
        self._course = course_of(env) if bundled else None
        self.compiled = self._course is not None
        self._agent: Any = agent if self.compiled else None
        self._learner: Any = learner if self.compiled else None
        self.board = Scoreboard(holder and holder.schedule, learner, checkpoints)
        self.lane_bytes = lane_bytes(
            env, self._agent, self.rounds, logged=not self.compiled and bool(learner)
        )
        self.lanes = int(np.clip(_BLOCK_BYTES // self.lane_bytes, 1, MOST_LANES)) if self.compiled else 1

    def run(self, first: int, stop: int, tick: Tick = lambda steps: None) -> Floats:
        """`[replicate][column]`. `tick` is told of the steps done, and may raise to stop the work."""
        seeds, blocks = replicate_seeds(self._seed, first, stop), []
        if self._course is not None:
            for start in range(0, seeds.size, self.lanes):
                agent = copy.deepcopy(self._agent, {id(task): task for task in self._agent._tasks})
                run = CompiledRun(self._course, agent, self._learner, seeds[start : start + self.lanes], tick)
                run.reserve(self.rounds)
                blocks.append(self.board.measure(run))
            return np.concatenate(blocks)
        with _PLAIN_PYTHON:
            env = copy.deepcopy(self.env)
            for seed in seeds.tolist():
                tick(0)
                learner = self._offline and self._offline.build(tasks_of(env)[0][-1], seed)
                stepped = SteppedRun(env, self._online.build(self._task, seed), learner, seed, tick)
                blocks.append(checks.call(self._online.field, self.board.measure, stepped))
        return np.concatenate(blocks)


def _check_pair(agent: Any, learner: Any) -> None:
    if not hasattr(learner, "fit"):
        raise InputError(f"{type(learner).__name__} needs the method fit")
    if isinstance(learner, OfflineLearner):
        need_arrivals(type(learner).__name__, learner.task)
        exact = getattr(agent, "_exact", True) and hasattr(getattr(agent, "base", agent), "probabilities")
        learner._accept(learner.task.feedback != "immediate", exact)
        learner._tallies(learner.task, 1)
