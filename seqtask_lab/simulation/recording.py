"""What a run keeps of each round: a learner's tallies or counts, the pulls of each action, or the whole log.

The bundled learners need only tallies, whose memory does not grow with the horizon. Any other is fitted to the log.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from agents.core.interface import Learner
from agents.offline.planning import PlanningLearner, add_dataset
from agents.offline.tallies import PLAIN, TallyLearner, TallyRows, is_only_tallies, tally, tally_dataset
from agents.shared.experience import Counts, Episodes
from seqtask_envs.engine.delay_queue import ORIGIN_STEP
from seqtask_envs.jit import Handle, Linked, call, kernel
from seqtask_envs.model.dataset import ALWAYS, Dataset
from seqtask_envs.model.log import Log
from seqtask_envs.model.schedule import Schedule
from seqtask_envs.model.task import Task
from seqtask_envs.scoring.regret import Scorer
from seqtask_envs.support.arrays import Floats, Ints
from seqtask_envs.support.checks import InputError
from seqtask_lab.simulation.run import Fitted, Run

FLUSH = 1  # the request for rewards that an episode's end adds to its last round; 0 is for a new round


class RoundRecord(NamedTuple):
    """One round as a log would have it: what each lane did, and the records of reward and outcomes that arrived."""

    contexts: Ints
    actions: Ints
    probabilities: Floats  # [action][lane]
    late: bool  # if not, record i is lane i's own
    arrived: Ints  # [1]: how many
    lanes: Ints  # [arrival]
    records: Floats  # [reward, then each outcome][arrival]


@kernel
def feed_both(first: Handle, second: Handle, request: int) -> int:
    """Run two kernels that record the simulation's rounds with the same `request`, so that they act as one."""
    call(first, request)
    return call(second, request)


class Feed(Protocol):
    """Anything that the compiled loop shows each round to."""

    def link(self, record: RoundRecord) -> Linked:
        """Return a linked kernel that takes in the arrays of `record` each time that it is run."""


class ActionStreaks(NamedTuple):
    """Each lane's last action, and for how many rounds in a row it has been played."""

    actions: Ints
    rounds: Ints


class TallyFeed:
    """A `Feed` that adds each round to the tallies of a bundled `learner`, for so many `lanes`."""

    def __init__(self, learner: TallyLearner, lanes: int) -> None:
        self._learner = learner
        self.tallies = learner.start_tallies(learner.task, lanes)
        self._streaks = ActionStreaks(np.full(lanes, -1), np.full(lanes, ALWAYS))

    def link(self, record: RoundRecord) -> Linked:
        """Return a linked kernel that scores `record` under the learner's task, and adds it to the tallies."""
        weights = self._learner.task.weights
        if weights is None or weights.size >= len(record.records):
            raise InputError(
                f"{type(self._learner).__name__} has a task whose reward does not fit the env's outcomes"
            )
        room = record.lanes.size
        rows = TallyRows(
            lanes=record.lanes,
            contexts=np.zeros(room, np.int64) if record.late else record.contexts,
            actions=np.zeros(room, np.int64) if record.late else record.actions,
            rewards=np.zeros(room),
            propensities=np.ones(room),
            probabilities=np.zeros((0, 0)) if record.late else record.probabilities,
            stood=np.zeros(room, np.int64) if record.late else self._streaks.rounds,
        )
        needs = self.tallies.kind != PLAIN and not record.late, self.tallies.settle > 0
        adding = Linked(tally, self.tallies, rows)
        return Linked(_feed_rows, record, weights.copy(), self._streaks, rows, *needs, adding)

    def fitted(self, scorer: Scorer) -> Fitted:
        """Return the learner's policy for each lane, from the tallies so far. They need no `scorer`."""
        return Fitted(self._learner.policies(self.tallies, self._learner.task), self.tallies)


@kernel
def _feed_rows(
    record: RoundRecord,
    weights: Floats,
    streaks: ActionStreaks,
    rows: TallyRows,
    needs_propensities: bool,
    needs_streaks: bool,
    adding: Handle,
    request: int,
) -> int:
    """Make the rows that `Dataset.from_log` would make of this round, and add them to the tallies."""
    count = record.arrived[0]
    actions = record.actions
    if needs_streaks and request != FLUSH:
        for lane in range(actions.size):
            changed = 0 <= streaks.actions[lane] != actions[lane]
            streaks.rounds[lane] = 0 if changed else streaks.rounds[lane] + 1
            streaks.actions[lane] = actions[lane]
    for row in range(count):
        rows.rewards[row] = 0.0
    for outcome in range(weights.size):
        weight = weights[outcome]
        values = record.records[1 + outcome]
        for row in range(count):
            rows.rewards[row] += weight * values[row]
    if record.late:
        for row in range(count):
            owner = np.uint64(record.lanes[row])
            rows.contexts[row] = record.contexts[owner]
            rows.actions[row] = actions[owner]
            rows.stood[row] = streaks.rounds[owner]
    if needs_propensities:
        for lane in range(count):
            rows.propensities[lane] = record.probabilities[actions[lane], lane]
    return call(adding, count)


class CountFeed:
    """Counts an MDP's steps under the task of a planning `learner`, so that no log has to be kept for it."""

    def __init__(self, learner: PlanningLearner) -> None:
        self._learner = learner
        self._task = task = learner.task
        assert task.mdp is not None
        self._counts = Counts(task.mdp, task.n_actions)

    def add(self, episodes: Episodes, outcomes: Floats) -> None:
        """Count the steps of `episodes`, with the rewards that their `outcomes[step][outcome]` have under the task."""
        rewards = self._task.score(outcomes)
        self._counts.add(
            episodes.states, episodes.actions, rewards, episodes.next_states, episodes.terminated
        )

    def add_log(self, log: Log) -> None:
        """Count the steps of `log`."""
        data = Dataset.from_log(log, self._task)
        self._learner.check_dataset(data)
        add_dataset(self._counts, data)

    def fitted(self, scorer: Scorer) -> Fitted:
        """Return the learner's policy from the counts so far, in the form of `scorer`."""
        return Fitted(self._learner.plan(self._counts, self._task).reshape(1, *scorer.gaps.shape), None)


class PullCounter:
    """A `Feed` that counts each lane's actions under `task`, in `counts[lane][context][action]`.

    Unless `by_context`, all are counted in one context.
    """

    def __init__(self, task: Task, lanes: int, by_context: bool = True) -> None:
        self.counts = np.zeros((lanes, task.n_contexts if by_context else 1, task.n_actions))

    def link(self, record: RoundRecord) -> Linked:
        """Return a linked kernel that counts the actions in `record`."""
        return Linked(_count_pulls, self.counts, record.contexts, record.actions)


@kernel
def _count_pulls(counts: Floats, contexts: Ints, actions: Ints, request: int) -> int:
    if request != FLUSH:
        for lane in range(actions.size):
            context = contexts[lane] if counts.shape[1] > 1 else 0
            counts[lane, np.uint64(context), np.uint64(actions[lane])] += 1
    return 0


class Trace(NamedTuple):
    """The arrays that hold each lane's log. A lane sends one record a round, so no more than that many arrive."""

    rounds: Ints  # [1]
    contexts: Ints  # [lane][round]
    actions: Ints  # [lane][round]
    probabilities: Floats  # [lane][round][action]
    arrived: Ints  # [lane]
    arrival_steps: Ints  # [lane][arrival]
    origins: Ints  # [lane][arrival]; it has no arrivals unless rewards are attributed
    records: Floats  # [lane][arrival][reward, then each outcome]


@kernel
def _trace_round(trace: Trace, record: RoundRecord, request: int) -> int:
    if request != FLUSH:
        now = trace.rounds[0]
        for lane in range(record.actions.size):
            trace.contexts[lane, now] = record.contexts[lane]
            trace.actions[lane, now] = record.actions[lane]
            for action in range(record.probabilities.shape[0]):
                trace.probabilities[lane, now, action] = record.probabilities[action, lane]
        trace.rounds[0] += 1
    for arrival in range(record.arrived[0]):
        lane = record.lanes[arrival]
        place = trace.arrived[lane]
        trace.arrived[lane] += 1
        trace.arrival_steps[lane, place] = trace.rounds[0] - 1
        if trace.origins.size:
            origin = record.records[ORIGIN_STEP, arrival] if record.late else trace.rounds[0] - 1
            trace.origins[lane, place] = origin
        for field in range(trace.records.shape[2]):
            trace.records[lane, place, field] = record.records[field, arrival]
    return 0


class Tracer:
    """A `Feed` that keeps each lane's whole log.

    Args:
        schedule: The env's problem and tasks.
        lanes: The number of replicates.
        rounds: The most rounds that will be run.
        exact: Whether the agent's probabilities are the whole distribution of its actions, and so belong in the log.
        feedback: The delay's mode, or `"immediate"`.
    """

    def __init__(self, schedule: Schedule, lanes: int, rounds: int, exact: bool, feedback: str) -> None:
        self._starts = schedule.starts
        self._population = schedule.problem.population
        self._exact = exact
        self._delayed = feedback != "immediate"
        shape = lanes, rounds
        self._trace = Trace(
            rounds=np.zeros(1, np.int64),
            contexts=np.zeros(shape, np.int64),
            actions=np.zeros(shape, np.int64),
            probabilities=np.zeros((*shape, schedule.tasks[0].n_actions)),
            arrived=np.zeros(lanes, np.int64),
            arrival_steps=np.zeros(shape, np.int64),
            origins=np.zeros((lanes, rounds if feedback == "attributed" else 0), np.int64),
            records=np.zeros((*shape, 1 + schedule.problem.n_outcomes)),
        )

    def link(self, record: RoundRecord) -> Linked:
        """Return a linked kernel that appends `record` to the logs."""
        return Linked(_trace_round, self._trace, record)

    def log(self, lane: int) -> Log:
        """Return the log of one `lane`, as `RecordLog` would have it. The caller may keep or edit its arrays."""
        trace = self._trace
        rounds = int(trace.rounds[0])
        steps = trace.arrival_steps[lane, : trace.arrived[lane]]
        records = trace.records[lane, : trace.arrived[lane]]
        origins = trace.origins[lane, : trace.arrived[lane]].copy() if trace.origins.size else None
        if self._delayed and origins is None:
            # The queue's own order would tell their ages.
            records = records[np.lexsort((*records.T[::-1], steps))]
        probabilities = trace.probabilities[lane, :rounds]
        contexts = trace.contexts[lane, :rounds]
        return Log(
            contexts=contexts,
            actions=trace.actions[lane, :rounds],
            probabilities=probabilities.copy() if self._exact else np.full_like(probabilities, np.nan),
            outcomes=records[:, 1:].copy(),
            rewards=np.bincount(steps, records[:, 0], rounds).astype(np.float64),
            tasks=np.searchsorted(self._starts, np.arange(rounds), side="right") - 1,
            arrival_steps=steps if self._delayed else None,
            origins=origins,
            observations=None if self._population is None else self._population.features[contexts],
        )


def fit_on_logs(learners: Sequence[Learner], task: Task, run: Run, scorer: Scorer) -> Fitted:
    """Fit each of `learners` to the log of its lane of `run` so far, under `task`, whose `scorer` is given."""
    fits = [_fit_on_log(learner, run.log(lane), task, scorer) for lane, learner in enumerate(learners)]
    return fits[0] if len(fits) == 1 else Fitted(np.concatenate([fit.policies for fit in fits]), None)


def _fit_on_log(learner: Learner, log: Log, task: Task, scorer: Scorer) -> Fitted:
    if isinstance(learner, TallyLearner) and is_only_tallies(learner) and not task.n_features:
        data = Dataset.from_log(log, task)
        learner.check_data(data.delayed, data.propensities is not None)
        tallies = learner.start_tallies(task, 1)
        tally_dataset(tallies, data)
        return Fitted(learner.policies(tallies, task), tallies)
    learner.fit(log, task)
    return Fitted(scorer.table(learner)[None], None)
