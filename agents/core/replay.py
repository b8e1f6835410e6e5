"""Teaching an agent rows from earlier, for a warm start. Both drivers do it through this."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from agents.core.asking import Decisions, Feedback
from agents.core.port import Port
from agents.core.task_states import TaskStates
from seqtask_envs.model.dataset import Dataset
from seqtask_envs.model.log import Log
from seqtask_envs.model.log_checks import refuse_hidden_choices
from seqtask_envs.model.task import Task
from seqtask_envs.runtime.compiling import kernel
from seqtask_envs.runtime.linking import Handle, Linked, call
from seqtask_envs.runtime.streams import STRIDE, mix
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, Ints, Words
from seqtask_envs.support.checks import InputError


class Rows(NamedTuple):
    groups: Ints  # [row][lane]
    features: Floats  # [row][column][lane]
    actions: Ints  # [row][lane]
    rewards: Floats  # [row][lane]
    probabilities: Floats  # [row][action][lane]


@kernel
def _teach_rows(
    rows: Rows, streams: Words, decisions: Decisions, feedback: Feedback, agent: Handle, count: int
) -> int:
    lanes = decisions.actions.size
    for row in range(count):
        for lane in range(lanes):
            decisions.observations[lane] = rows.groups[row, lane]
            decisions.actions[lane] = rows.actions[row, lane]
            decisions.spent[lane] = streams[row, lane]
            feedback.rewards[lane] = rows.rewards[row, lane]
            feedback.arrivals.rewards[lane] = rows.rewards[row, lane]
            for column in range(rows.features.shape[1]):
                decisions.features[column, lane] = rows.features[row, column, lane]
            for action in range(rows.probabilities.shape[1]):
                decisions.probabilities[action, lane] = rows.probabilities[row, action, lane]
        call(agent, lanes)
    return count


def refuse_unteachable(states: TaskStates) -> None:
    learner = states.innermost
    if not learner.algorithm.traits.warm_starts or learner.algorithm.traits.needs_outcomes:
        raise InputError(
            f"{learner.name} learns from its own sequence of actions, so it cannot start from a log"
        )
    if "rewards" in learner.tasks[0].altered:
        raise InputError(
            "a wrapper changes the rewards, and a log's outcomes are not changed with them; take it off"
        )


def replay(states: TaskStates, logs: Sequence[Log], first: int = 0) -> None:
    """Teach each lane its log from the row `first` on, scored under the task in force.

    The rows go to the innermost agent, so an agent that explores around it keeps to its own schedule.
    """
    learner = states.innermost
    if not isinstance(logs[0], Log):
        raise InputError(f"log must be a Log, not {checks.brief(logs[0])}")
    for log in logs:
        refuse_hidden_choices(log.checked(), learner.tasks[learner.index])
    # The actions' own streams stay where they are.
    streams = mix(learner.streams) + STRIDE * np.arange(len(logs[0].paired()), dtype=np.uint64)[first:, None]
    teach_logs(learner, logs, streams, first)
    states.enter(states.index)


def teach_logs(states: TaskStates, logs: Sequence[Log], streams: Words, first: int = 0) -> None:
    """`streams[row][lane]` stand for those that the actions were drawn from."""
    task = states.tasks[states.index]
    traits = [each.algorithm.traits for each in states.chain()]
    reads_features = task.n_features > 0 and any(each.reads == "features" for each in traits)
    lanes = [_lane_rows(log, task, reads_features, first) for log in logs]
    rows = Rows._make(np.stack(parts, axis=-1) for parts in zip(*lanes, strict=True))
    if rows.rewards.size == 0:
        return
    assert streams.shape == rows.rewards.shape
    for each, reward in itertools.product(states.chain(), np.unique(rows.rewards).tolist()):
        each.algorithm.check_reward(reward)
    if any(each.needs_propensities for each in traits) and np.isnan(rows.probabilities).any():
        raise InputError(
            f"{states.innermost.name} weights each reward by its propensity, and the log has none"
        )
    port = Port(states.name, states.state, task, streams[0].copy(), np.zeros(len(logs), np.int64), 0)
    states.has_learnt = True
    port.run(Linked(_teach_rows, rows, streams, port.decisions, port.feedback, port.agent), len(rows.rewards))


def _lane_rows(log: Log, task: Task, reads_features: bool, first: int) -> Rows:
    data = Dataset.from_log(log, task)
    if data.delayed:
        raise InputError("the log was recorded under delay, so its outcomes are not paired with actions")
    features = data.checked_features(task) if reads_features else np.zeros((len(data), 0))
    rows = Rows(task.groups[data.contexts], features, data.actions, data.rewards, log.paired().probabilities)
    return Rows._make(part[first:] for part in rows)


class Carrier:
    """Brings the state of each task that comes into force up to date with the rows that it has not seen."""

    def __init__(self, states: TaskStates) -> None:
        self._states = states
        self._slot = states.innermost.slot
        self._seen: dict[int, int] = {}

    def catch_up(self, logs: Callable[[], Sequence[Log]]) -> None:
        """Call it whenever another task has come into force. `logs` gives each lane's rows so far."""
        slot = self._states.innermost.slot
        if slot != self._slot:
            kept = logs()
            self._seen[self._slot] = len(kept[0])
            replay(self._states, kept, self._seen.get(slot, 0))
            self._slot = slot
