"""Runs a schedule on a block of lanes. A single env is an engine with one lane."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from seqtask_envs import dynamics
from seqtask_envs.arrays import Bools, Words
from seqtask_envs.compiled import bind
from seqtask_envs.delays.line import DelayLine, DelayModel
from seqtask_envs.delays.wheel import clear_arrivals
from seqtask_envs.dynamics import Lanes, World
from seqtask_envs.schedule import NEVER, Schedule
from seqtask_envs.streams import Purpose, open_streams


class Engine:
    """The clock, the task in force, the random streams and the rewards in flight.

    Args:
        pinned: A task that holds whatever the schedule says.
        fields: How much of each record travels: 1 for the reward alone, more for the outcomes too. Fields
            beyond the outcomes are the caller's to fill.
        depth: See `DelayLine`.
    """

    def __init__(
        self,
        schedule: Schedule,
        delay: DelayModel | None,
        seeds: Words,
        pinned: int | None = None,
        fields: int = 1,
        depth: int = 0,
    ) -> None:
        self.schedule, self.pinned = schedule, pinned
        self.lanes = dynamics.make_lanes(seeds.size, max(schedule.problem.means.shape[-1], fields - 1))
        self.lanes.context_streams[:] = open_streams(seeds, Purpose.CONTEXTS)
        self.lanes.outcome_streams[:] = open_streams(seeds, Purpose.OUTCOMES)
        self.stages = schedule.problem.stages
        self.line = None
        if delay is not None and (self.stages > 1 or not delay.instant):
            self.line = DelayLine(delay, seeds, fields, depth)
        self._worlds: dict[tuple[int, bool], World] = {}
        self._play: Callable[..., None] | None = None
        self.restart()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_play": None}

    def restart(self) -> None:
        """Start an episode. The streams go on."""
        self.clock = self.stage = 0
        if self.line is not None:
            self.line.abandon()
        self.enter()
        self._dynamics(-1)

    def enter(self) -> None:
        """Put in force the task and law of the present round."""
        schedule = self.schedule
        if self.pinned is None:
            self.index = schedule.index_at(min(self.clock, schedule.rounds - 1))
            problem = schedule.problem_at(self.clock)
        else:
            self.index, problem = self.pinned, schedule.problem_of(self.pinned)
        self.task, self.problem = schedule.tasks[self.index], problem
        key = (self.index, problem is schedule.problem)
        if key not in self._worlds:
            self._worlds[key] = dynamics.make_world(problem, self.task)
        self.world = self._worlds[key]
        self.lanes.observations[:] = self.task.groups[self.lanes.coming]
        self.until = schedule.next_change(self.clock) if self.clock < schedule.rounds else NEVER
        self._scored_in_python = callable(self.task.reward)

    def _dynamics(self, stage: int) -> None:
        if self._play is None:
            self._play = bind(dynamics.play, self.world, self.lanes, 0)
        self._play(self.world, self.lanes, stage)

    def step(self) -> bool:
        """Play `lanes.actions`, which must be in range. Returns whether the episode is over."""
        self._dynamics(self.stage)
        if self._scored_in_python:
            self.lanes.record[0] = self.task.score(self.lanes.record[1:].T)
        self.stage += 1
        if self.stage < self.stages:
            assert self.line is not None
            clear_arrivals(self.line.wheel)
            return False
        self.stage = 0
        if self.line is not None:
            self.line.exchange(self.lanes.actions, self.lanes.record)
        self.clock += 1
        if self.clock == self.until:
            self.enter()
        return self.clock >= self.schedule.rounds

    @property
    def first_index(self) -> int:
        """The task that the next episode starts with."""
        return self.schedule.index_at(0) if self.pinned is None else self.pinned

    def subset(self, keep: Bools) -> "Engine":
        """An engine that goes on with some of the lanes."""
        other = copy.copy(self)
        other.lanes = Lanes._make(np.ascontiguousarray(array[..., keep]) for array in self.lanes)
        other.line = self.line and self.line.subset(keep)
        return other
