"""Running a block of replicates in the compiled loop. For a `BatchAgent`, the loop calls back into its NumPy."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from agents.core.buffers import AgentBuffers
from agents.core.replay import TaskCatchUp
from agents.core.sampling_kernels import ANONYMOUS, ATTRIBUTED, IMMEDIATE
from agents.core.task_states import TaskStates
from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.engine.base_env import BanditEnv
from seqtask_envs.engine.delay_queue import ARRIVED, ORIGIN_FIELDS
from seqtask_envs.engine.engine import Engine
from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.jit import NOTHING, Handle, Linked
from seqtask_envs.model.log import Log
from seqtask_envs.model.schedule import Schedule
from seqtask_envs.model.task import Task
from seqtask_envs.scoring.regret import add_regret, scorer_of
from seqtask_envs.support.arrays import Floats, Ints
from seqtask_envs.support.spaces import Env, layers
from seqtask_lab.simulation.kernels import (
    LoopPlan,
    Played,
    VisibleFeatures,
    ask_with_features,
    deliver_rewards_late,
    deliver_rewards_now,
    show_origins,
    show_outcomes,
    simulate,
)
from seqtask_lab.simulation.recording import (
    FLUSH,
    Feed,
    PullCounter,
    RoundRecord,
    Tracer,
    feed_both,
)
from seqtask_lab.simulation.run import TOTALS_ONLY, Keeps, Tick, scores_all_groups
from wrappers.catalogue import WRAPPERS
from wrappers.core.stack import delay_layers, own_env

_COMPILED = [wrapper for kind, wrapper in WRAPPERS.items() if kind != "inferred_reward"]
_TRANSPARENT = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker, *_COMPILED)


@dataclass(frozen=True)
class CompiledEnv:
    """An env and its wrappers, reduced to what the compiled loop needs: a schedule and at most one delay.

    `depth` counts the delays of zero that lie inside that one, and selects its random stream.
    """

    schedule: Schedule
    delay: DelayModel | None = None
    depth: int = 0


def is_transparent(env: Env) -> bool:
    """Return whether `env` is one of seqtask's, with its own `step` and `reset`, under none but seqtask's wrappers."""
    *wrappers, bottom = layers(env)
    ours = MDPEnv if isinstance(bottom, MDPEnv) else BanditEnv
    steps_as_ours = all(getattr(type(bottom), name) is getattr(ours, name) for name in ("step", "reset"))
    return steps_as_ours and all(type(wrapper) in _TRANSPARENT for wrapper in wrappers)


def compiled_env(env: Env) -> CompiledEnv | None:
    """Return `env` in the form that the compiled loop runs, or None if only the Gymnasium loop can run it."""
    own = own_env(env)
    if (
        not isinstance(own, BanditEnv)
        or not is_transparent(env)
        or any(task.weights is None for task in own.schedule.tasks)
    ):
        return None
    models = [layer.delay_model for layer in delay_layers(env)]
    if any(model.bagged for model in models) or not all(model.instant for model in models[1:]):
        return None
    return CompiledEnv(own.schedule, models[0] if models else None, max(len(models) - 1, 0))


_WORK_PER_CALL = 1 << 24  # lanes × rounds × answers; a call returns within a moment, so Ctrl-C is heard
_LEAST_WORK_IN_PYTHON = 1 << 14  # what a round is worth if it calls back
_ENTRIES_PER_ANSWER = 30  # about how many array entries a step goes through, for each probability
_KINDS = {"immediate": IMMEDIATE, "anonymous": ANONYMOUS, "aggregated": ANONYMOUS, "attributed": ATTRIBUTED}


class CompiledRun:
    """A `Run` of a block of replicates in the compiled loop, with one lane for each.

    Args:
        env: The problem, tasks and delay.
        states: The agent's states, from `states_for`. They belong to this run.
        feed: Is shown every round, as a learner's tallies are.
        rounds: The most rounds that will be run.
        scoring: `"all"`, `"drawn"` or None, as in `scores_all_groups`.
        tick: Is told of the steps done.
        keeps: Whether to keep the pulls and the logs.
    """

    def __init__(
        self,
        env: CompiledEnv,
        states: TaskStates,
        feed: Feed | None,
        rounds: int,
        scoring: str | None,
        tick: Tick,
        keeps: Keeps = TOTALS_ONLY,
    ) -> None:
        seeds = states.block
        assert seeds is not None
        assert can_run(env, states)
        self._states = states
        self._rounds = rounds
        self._scoring = scoring
        self._tick = tick
        self._mode = env.delay.mode if env.delay else "immediate"
        self._tracer = None
        if keeps.log or (states.carries_rows and len(states.tasks) > 1):
            self._tracer = Tracer(env.schedule, seeds.size, rounds, states.traits.exact, self._mode)
        self._counter = PullCounter(states.tasks[0], seeds.size, by_context=False) if keeps.pulls else None
        self._feeds: list[Feed] = [each for each in (feed, self._tracer, self._counter) if each is not None]
        self._catch_up = TaskCatchUp(states)
        fields = 1 if feed is None and not keeps.log else 1 + env.schedule.problem.n_outcomes
        if self._mode == "attributed":
            fields = 1 + env.schedule.problem.n_outcomes + ORIGIN_FIELDS
        self._engine = Engine(env.schedule, env.delay, seeds, None, fields, env.depth)
        if self._engine.line is not None:
            self._engine.line.reserve(rounds)
        self.regret = np.zeros(seeds.size)
        self.reward = np.zeros(seeds.size)
        self._enter()

    def vary(self, means: Floats) -> None:
        """Give each replicate its own true `means`, indexed `[replicate][context][action]`.

        `regret` then no longer applies.
        """
        engine = self._engine
        assert means.shape == (self.regret.size, *engine.world.played.shape)
        engine.set_world(engine.world._replace(means=means.reshape(1, -1).copy(), lane_stride=means[0].size))
        self._link()

    def _enter(self) -> None:
        """Link the agent and the regret to the task and outcome distribution that are now in force."""
        engine = self._engine
        states = self._states
        if len(states.tasks) > 1 and states.index != engine.index:
            states.enter(engine.index)
            states.forget_earlier()
            if states.carries_rows:
                self._catch_up.catch_up(lambda: [self.log(lane) for lane in range(self.regret.size)])
        scorer = scorer_of(engine.problem, engine.task)
        self._groups_asked = scorer.weights.size if scores_all_groups(self._scoring, engine.task) else 0
        self._visible = VisibleFeatures(scorer.groups, scorer.features) if scorer.features.size else None
        self._width = self._groups_asked if self._visible is None else 0
        self._buffers = AgentBuffers(
            states.name,
            states.state,
            engine.task.replace(feedback=self._mode),
            states.streams,
            engine.lanes.actions,
            0,
            asks_all=self._width > 1,
            n_outcomes=states.n_outcomes,
        )
        self._add_regret = Linked(
            add_regret, scorer.totals(self.regret), self._buffers.decisions.answer, engine.lanes.coming
        )
        self._link()

    def _link(self) -> None:
        """Join the parts into the loop, and again whenever the delay queue has been made anew."""
        engine = self._engine
        buffers = self._buffers
        lanes = engine.lanes
        meaning = self._states.meanings[self._states.index]
        ready = np.ones(1, np.int64)
        origins = buffers.decisions.observations if self._visible is None else lanes.contexts
        played = Played(origins, lanes.actions, lanes.record, meaning, self.reward, np.array([engine.clock]))
        if engine.line is None:
            deliver = Linked(deliver_rewards_now, played, buffers.feedback)
            record = self._round_record(
                np.array([self.reward.size]), np.arange(self.reward.size), lanes.record
            )
        else:
            self._queue = queue = engine.line.queue
            buffers.make_room(queue.arrival_lanes.size)
            summed = self._mode == "aggregated"
            deliver = Linked(
                deliver_rewards_late, played, buffers.feedback, queue, summed, ready, engine.line.linked
            )
            record = self._round_record(
                queue.counters[ARRIVED : ARRIVED + 1], queue.arrival_lanes, queue.arrivals
            )
        buffers.feedback.kind[0] = _KINDS[self._mode]
        plan = LoopPlan(engine.problem.stages, self._width, lanes.observations, ready)
        feed: Linked | Handle = NOTHING
        for each in self._feeds:
            linked = each.link(record)
            feed = linked if feed is NOTHING else Linked(feed_both, feed, linked)
        parts = *self._asking(), buffers.draw, engine.play, self._delivering(deliver), feed, buffers.teach
        work = (self._rounds - engine.clock) * self._work_per_round() * _ENTRIES_PER_ANSWER
        self._loop = Linked(simulate, plan, buffers.decisions, *parts, work=work)

    def _work_per_round(self) -> int:
        """Return how many probabilities a round asks for, weighted by the cost of any features."""
        engine = self._engine
        answers = self._buffers.decisions.answer.size * max(self._groups_asked, 1) * engine.problem.stages
        return answers * (1 + len(engine.task.columns)) ** 2

    def _asking(self) -> tuple[Linked, Linked | Handle]:
        """Return the parts that ask the agent and add up its regret. With features, the first does both."""
        buffers = self._buffers
        if self._visible is None:
            return buffers.ask, self._add_regret
        rows = self._engine.lanes.coming
        scores_all = self._groups_asked > 0
        shown = buffers.decisions.features
        return Linked(
            ask_with_features, self._visible, rows, shown, scores_all, buffers.ask, self._add_regret
        ), NOTHING

    def _delivering(self, deliver: Linked) -> Linked:
        """Return `deliver`, extended to show the agent any origins' features or outcomes that it needs."""
        feedback = self._buffers.feedback
        lanes = self._engine.lanes
        if self._visible is not None and self._mode == "attributed":
            return Linked(show_origins, self._visible, feedback.arrivals, deliver)
        if len(feedback.outcomes):
            return Linked(show_outcomes, lanes.contexts, lanes.record, feedback, deliver)
        return deliver

    def _round_record(self, count: Ints, owners: Ints, records: Floats) -> RoundRecord:
        lanes = self._engine.lanes
        return RoundRecord(
            contexts=lanes.contexts,
            actions=lanes.actions,
            probabilities=self._buffers.decisions.probabilities,
            late=self._engine.line is not None,
            arrived=count,
            lanes=owners,
            records=records,
        )

    def advance(self, stop: int) -> None:
        """Run every replicate to the end of round `stop`."""
        engine = self._engine
        assert stop <= min(self._rounds, engine.schedule.rounds)
        while engine.clock < stop:
            if engine.clock == engine.until:
                engine.enter()
                self._enter()
            if engine.line is not None:
                engine.line.prepare()
                if engine.line.queue is not self._queue:
                    self._link()
            work = self._work_per_round()
            if self._buffers.calls_python:
                work = max(8 * work, _LEAST_WORK_IN_PYTHON)
            rounds = min(max(_WORK_PER_CALL // work, 1), min(stop, engine.until) - engine.clock)
            # In Python the loop plays one round at a time, so that it can change to machine code between any two.
            done = self._buffers.run(self._loop, rounds if self._loop.is_compiled else 1)
            engine.clock += done
            if engine.clock == engine.schedule.rounds:
                self._end_episode()
            self._tick(done * self.regret.size)

    def _end_episode(self) -> None:
        line = self._engine.line
        if line is None or line.model.on_end != "flush":
            return
        late = line.end()
        np.add.at(self.reward, late.lanes, late.records[0])
        count = np.array([late.lanes.size])
        record = self._round_record(count, late.lanes, np.ascontiguousarray(late.records))
        for feed in self._feeds:
            flush = feed.link(record)
            (flush.compile() if self._loop.is_compiled else flush).run(FLUSH)

    def pulls(self) -> Floats:
        """Return how often each lane has played each action, as `[lane][action]`."""
        assert self._counter is not None
        return self._counter.counts[:, 0].copy()

    def log(self, lane: int) -> Log:
        """Return the log of one `lane` so far."""
        assert self._tracer is not None
        return self._tracer.log(lane)


def can_run(env: CompiledEnv, states: TaskStates) -> bool:
    """Return whether the compiled loop can run an agent with these `states` on `env`.

    The loop checks no observation or reward, so an agent that was built for other tasks than the env's must be stepped.
    """
    schedule = env.schedule
    played = schedule.tasks if len(states.tasks) > 1 else schedule.tasks[schedule.index_at(0) :]
    if states.n_outcomes and (
        env.delay or schedule.problem.population or states.n_outcomes != schedule.problem.n_outcomes
    ):
        return False
    if states.carries_rows and env.delay:
        return False
    return len(played) == len(states.tasks) and all(map(_alike, states.tasks, played))


def _alike(own: Task, task: Task) -> bool:
    parts = "reward", "policy_class", "actions"
    same_noise = (own.reward_range, own.sigma) == (task.reward_range, task.sigma)
    same_sizes = (own.n_actions, own.n_features) == (task.n_actions, task.n_features)
    return same_sizes and same_noise and own.signature(*parts) == task.signature(*parts)
