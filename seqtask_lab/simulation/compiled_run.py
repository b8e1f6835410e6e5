"""A block of replicates in the compiled loop. Its memory does not grow with the horizon."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from agents.driver import KernelAgent
from agents.kernels import Turn
from agents.offline import OfflineLearner
from agents.tallies import Tallies, start_tallies
from seqtask_envs.arrays import Floats, Words
from seqtask_envs.compiled import bind
from seqtask_envs.delays.line import DelayModel
from seqtask_envs.engine import Engine
from seqtask_envs.regret import Scorer
from seqtask_envs.schedule import Schedule
from seqtask_lab.simulation.linking import address
from seqtask_lab.simulation.loop import Keeper, Meter, Post, choose, respond, simulate
from wrappers.catalogue import WRAPPERS
from wrappers.stack import delay_layers, layers, schedule_holder

Tick = Callable[[int], None]

_WORK_PER_CALL = 1 << 24  # lanes × rounds × cells; a call returns within a moment, so Ctrl-C is heard
_TRANSPARENT = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker, *WRAPPERS.values())


@dataclass(frozen=True)
class Course:
    """What a stack of wrappers comes to: a schedule and at most one delay."""

    schedule: Schedule
    delay: DelayModel | None = None
    depth: int = 0


def is_transparent(env: Any) -> bool:
    """Whether this is one of our envs under none but our wrappers."""
    return schedule_holder(env) is not None and all(type(w) in _TRANSPARENT for w in list(layers(env))[:-1])


def course_of(env: Any) -> Course | None:
    """The env as the compiled loop runs it, or None if only the Gymnasium loop can."""
    if not is_transparent(env) or any(callable(task.reward) for task in env.unwrapped.schedule.tasks):
        return None
    models = [layer.delay_model for layer in delay_layers(env)]
    if not all(model.instant for model in models[1:]):
        return None
    return Course(env.unwrapped.schedule, models[0] if models else None, max(len(models) - 1, 0))


class CompiledRun:
    """One lane for each seed. `agent` is started afresh, and belongs to this run."""

    def __init__(
        self, course: Course, agent: KernelAgent, learner: OfflineLearner | None, seeds: Words, tick: Tick
    ) -> None:
        self._agent, self._learner, self._tick = agent, learner, tick
        schedule, count = course.schedule, seeds.size
        _, actions, outcomes = schedule.problem.means.shape
        self._mode = course.delay.mode if course.delay else "immediate"
        fields = 3 + outcomes if self._mode == "attributed" else 1 + outcomes * (learner is not None)
        self._engine = Engine(schedule, course.delay, seeds, None, fields, course.depth)
        agent._begin(seeds)
        self.regret, self.reward = np.zeros(count), np.zeros(count)
        self.tallies, weights = start_tallies((0, 0, 0), False, False, 0), np.zeros(0)
        if learner is not None:
            self.tallies, weights = learner._tallies(learner.task, count), np.asarray(learner.task.reward)
        self._keeper = Keeper(self.tallies, weights, np.zeros((count, actions)), np.zeros(count))
        self._simulate: Callable[..., int] | None = None
        self._enter()

    def _enter(self) -> None:
        """Take up the task and law in force."""
        engine, agent, count = self._engine, self._agent, self.regret.size
        if len(agent._tasks) > 1 and agent._index != engine.index:
            agent.set_task(engine.index)
        scorer = Scorer(engine.problem, engine.task)
        moves = np.zeros((0, 0, 0)) if scorer.transitions is None else scorer.transitions
        tables = (np.ascontiguousarray(table) for table in (scorer.weights, scorer.gaps, moves))
        room = np.zeros((len(moves), count)), np.zeros((engine.task.n_actions, count))
        self._meter = Meter._make((*tables, *room, self.regret, self.reward))
        self._turn = Turn(
            engine.task.allowed, agent._streams, np.zeros(count, np.int64), engine.lanes.actions,
            engine.lanes.record[0], np.array([count]), np.arange(count), engine.lanes.record[0],
            np.zeros((0, 2), np.int64), np.zeros((2, count)),
        )  # fmt: skip

    def reserve(self, rounds: int) -> None:
        if self._engine.line is not None:
            self._engine.line.reserve(rounds)

    def vary(self, means: Floats) -> None:
        """Give each lane its own Gaussian means `[lane][context][action]`. `regret` then no longer applies."""
        world = self._engine.world
        self._engine.world = world._replace(means=means.reshape(1, -1).copy(), lane_stride=means[0].size)

    def _connect(self) -> tuple[Post | None, Turn]:
        """Point the turn at the arrivals. The queue's arrays change as it grows."""
        line, turn = self._engine.line, self._turn
        if line is None:
            return None, turn
        wheel, separate = line.wheel, self._mode != "aggregated"
        if self._keeper.rewards.size < wheel.arrival_lanes.size:
            self._keeper = self._keeper._replace(rewards=np.zeros(wheel.arrival_lanes.size))
        turn = turn._replace(rewards=wheel.totals[0], arrival_rewards=wheel.totals[0])
        if separate:
            turn = turn._replace(arrival_lanes=wheel.arrival_lanes, arrival_rewards=wheel.arrivals[0])
        if self._mode == "attributed":
            turn = turn._replace(origins=np.zeros((wheel.arrival_lanes.size, 2), np.int64))
        return Post(separate, wheel, line.draws), turn

    def advance(self, stop: int) -> None:
        """Run to the end of round `stop`."""
        engine, count = self._engine, self.regret.size
        while engine.clock < stop:
            most = max(1, _WORK_PER_CALL // (count * self._meter.gaps.size))
            if engine.line is not None:
                most = min(most, engine.line.prepare())
            rounds = min(most, min(stop, engine.until) - engine.clock)
            post, turn = self._connect()
            parts = engine.world, engine.lanes, post, turn, self._meter, self._keeper
            if self._simulate is None:
                self._shared = (
                    address(choose, turn, self._meter, self._keeper, 0),
                    address(respond, *parts, 0),
                )
                self._simulate = bind(simulate, self._agent._state, *parts, *self._shared, rounds)
            done = self._simulate(self._agent._state, *parts, *self._shared, rounds)
            engine.clock += done
            if engine.clock == engine.schedule.rounds:
                self._end_episode()
            elif engine.clock == engine.until:
                engine.enter()
                self._enter()
            self._tick(done * count)

    def _end_episode(self) -> None:
        line, lanes = self._engine.line, self._engine.lanes
        if line is None or line.model.on_end != "flush":
            return
        late = line.end()
        np.add.at(self.reward, late.lanes, late.records[0])
        if self._learner is not None:
            late = late.where(self.tallies.waits[late.lanes] == 0)
            cells = late.lanes, lanes.contexts[late.lanes], lanes.actions[late.lanes]
            outcomes = late.records[1 : 1 + self._keeper.reward_weights.size]
            np.add.at(self.tallies.counts, cells, 1)
            np.add.at(self.tallies.totals, cells, self._learner.task.score(outcomes.T))

    def fitted(self) -> tuple[Floats, Tallies | None]:
        """The offline learner's policies `[lane][group][action]` on the data so far, and its tallies."""
        assert self._learner is not None
        return self._learner._policies(self.tallies, self._learner.task), self.tallies
