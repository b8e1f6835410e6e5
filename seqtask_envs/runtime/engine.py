"""Runs a schedule on a block of lanes. A single env is an engine with one lane."""

import copy

import numpy as np

from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.model.problem import Problem
from seqtask_envs.model.schedule import NEVER, Schedule
from seqtask_envs.runtime import dynamics
from seqtask_envs.runtime.delay_line import DelayLine
from seqtask_envs.runtime.delay_queue import DELIVER, SEND
from seqtask_envs.runtime.dynamics import Lanes, World
from seqtask_envs.runtime.linking import Linked
from seqtask_envs.support.arrays import Bools, Floats, Ints, Words


class Engine:
    """The clock, the task in force, the random streams and the rewards in flight.

    Args:
        pinned: A task that holds whatever the schedule says.
        fields: How much of each record travels: 1 for the reward alone, more for the outcomes too. Fields
            beyond the outcomes are the caller's to fill. By default the outcomes travel if a later task needs them.
        depth: See `DelayLine`.
    """

    def __init__(
        self,
        schedule: Schedule,
        delay: DelayModel | None,
        seeds: Words,
        pinned: int | None = None,
        fields: int | None = None,
        depth: int = 0,
    ) -> None:
        self.schedule = schedule
        self.delay = delay
        self.pinned = pinned
        if fields is None:
            fields = 1 + schedule.problem.n_outcomes if schedule.deploys else 1
        self.fields = fields
        self.lanes = dynamics.make_lanes(seeds, max(schedule.problem.n_outcomes, fields - 1))
        self.line = None
        if delay is not None and (schedule.problem.stages > 1 or not delay.instant):
            self.line = DelayLine(delay, seeds, self.lanes.actions, self.lanes.record, fields, depth)
        self._worlds: dict[tuple[int, Problem], tuple[World, Linked]] = {}
        self.clock = 0
        self._earlier = 0  # the rounds of past episodes, if the schedule carries its clock
        self.restart()

    def restart(self, may_be_cut: bool = False) -> None:
        """Start an episode. The streams go on. `may_be_cut` is as in `DelayLine.abandon`."""
        if self.line is not None:
            self.line.abandon(may_be_cut=may_be_cut)
        self._earlier = self._carried_rounds()
        self.clock = 0
        self.enter()
        self.stage = self.play.run(dynamics.OPENING)

    def enter(self) -> None:
        """Put in force the task and law of the present round."""
        schedule = self.schedule
        last = NEVER if schedule.carries_clock else schedule.rounds - 1
        if self.pinned is None:
            self.index = schedule.index_at(self._earlier + min(self.clock, last))
            self.problem = schedule.problem_at(self.clock)
        else:
            self.index = self.pinned
            self.problem = schedule.problem_of(self.pinned)
        self.task = schedule.tasks[self.index]
        if (self.index, self.problem) not in self._worlds:
            self.set_world(dynamics.make_world(self.problem, self.task))
        self.world, self.play = self._worlds[self.index, self.problem]
        self.lanes.observations[:] = self.world.groups[self.lanes.coming]
        self.until = (
            schedule.next_change(self.clock, self._earlier) if self.clock < schedule.rounds else NEVER
        )
        self._scored_in_python = self.task.weights is None

    def set_world(self, world: World) -> None:
        self.world = world
        self.play = Linked(dynamics.play, world, self.lanes)
        self._worlds[self.index, self.problem] = world, self.play

    def step(self) -> bool:
        """Play `lanes.actions`, which must be in range. Returns whether the episode is over."""
        self.stage = self.play.run(self.stage)
        if self._scored_in_python:
            self.lanes.record[0] = self.task.score(self.lanes.record[1:].T)
        if self.line is not None:
            self.line.exchange(0 if self.stage else SEND + DELIVER)
        if self.stage:
            return False
        self.clock += 1
        if self.clock == self.until:
            self.enter()
        return self.clock >= self.schedule.rounds

    def observations(self) -> Ints | Floats:
        """Each lane's pending one: an index, or the visible columns of its row."""
        population = self.problem.population
        if population is None:
            return self.lanes.observations
        return self.task.policy_class.hide(population.features[self.lanes.coming])

    def arrivals(self, over: bool) -> tuple[Ints, Floats]:
        """The lanes and records that arrived in the last step."""
        if self.line is None:
            return np.arange(self.lanes.actions.size), self.lanes.record[: self.fields]
        return self.line.arrivals(over)

    @property
    def first_index(self) -> int:
        """The task that the next episode starts with."""
        return self.schedule.index_at(self._carried_rounds()) if self.pinned is None else self.pinned

    def _carried_rounds(self) -> int:
        return self._earlier + self.clock if self.schedule.carries_clock else 0

    def subset(self, keep: Bools) -> "Engine":
        """An engine that goes on with some of the lanes."""
        other = copy.copy(self)
        other.lanes = Lanes._make(np.ascontiguousarray(array[..., keep]) for array in self.lanes)
        other._worlds = {}
        other.set_world(self.world)
        if self.line is not None:
            other.line = self.line.subset(keep, other.lanes.actions, other.lanes.record)
        return other
