"""Learning the policy that a live agent deploys, from the decisions whose outcomes can be relied on."""

import dataclasses
import time
from collections.abc import Sequence

import numpy as np

from agents.live.contents import Contents
from agents.offline.feature_learners import RidgeLearner
from agents.offline.learner import OfflineLearner
from agents.offline.learners import IPWLearner, SampleMeanLearner
from seqtask_envs.model.dataset import Dataset
from seqtask_envs.model.log import Log
from seqtask_envs.model.task import Task
from seqtask_envs.scoring.feature_tables import probabilities_at
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.pending import Length, choose_cut, read_window

_LEAST_EXPECTED = 10  # rows, at the least probability


def default_learner(log: Log, task: Task) -> OfflineLearner:
    """A ridge for features, and otherwise each cell's mean.

    If the probabilities varied, plain means would credit a drift to the action that was favoured at the time. The
    means are then weighted, provided that the least probability was large enough for weights to be of use.
    """
    if task.n_features:
        return RidgeLearner(task)
    chances = log.probabilities[log.tasks == 0]
    chances = chances[:, chances.any(axis=0)]
    can_weight = chances.size and chances[chances != 0].min() * len(chances) >= _LEAST_EXPECTED
    has_varied = can_weight and np.ptp(chances, axis=0).any() and (log.propensities[log.tasks == 0] < 1).all()
    return IPWLearner(task) if has_varied else SampleMeanLearner(task)


def usable_log(
    contents: Contents, learner: OfflineLearner, task: Task, left_out: Sequence[int], window: Length | None
) -> Log:
    """The log to learn `task` from, or `InputError` if pending or impossible outcomes could decide the policy.

    Args:
        left_out: The steps of decisions that are not to be used, beside those that the journal has flagged.
    """
    log = contents.log
    considered = (log.tasks == 0) & ~contents.left_out & _closed(contents, window)
    considered[list(left_out)] = False
    steps = np.flatnonzero(considered)
    pending = contents.pending[steps]
    cut = choose_cut(pending, bounded=task.sigma is None)
    if cut.recorded == 0:
        within = "" if window is None else " for a decision whose window has closed"
        raise InputError(f"no outcome has been recorded{within}, so there is nothing to learn a policy from")
    _refuse_impossible_rewards(_with_outcomes_of(log, steps), task)
    used = steps[: cut.decisions]
    if not cut.drops_most and (cut.has_few_unknown or _holds_whatever_comes(log, used, learner, task)):
        return _with_outcomes_of(log, used)
    if not cut.needs_unknown:
        return _with_outcomes_of(log, steps[: cut.before_oldest])
    way_on = (
        "Record them, with 0 where nothing happened. If outcomes are merely slow, pass window=, the longest that one "
        "can take. If they were lost at random, pass their ids, which pending_ids lists, as leave_out"
    )
    raise InputError(
        f"{pending.sum():,} of {steps.size:,} outcomes are pending, and only {cut.before_oldest:,} decisions precede "
        f"the oldest of those. The outcomes that came first may favour the quicker action. {way_on}"
    )


def _closed(contents: Contents, length: Length | None) -> Bools:
    """`[step]`: whether the decision's window has closed.

    While outcomes are pending, the service may have missed some, so time counts only up to the journal's last entry.
    """
    count = len(contents.log)
    if length is None:
        return np.ones(count, bool)
    window = read_window(length)
    if window.is_time:
        return contents.times + window.length <= (
            contents.last_time if contents.pending.any() else time.time()
        )
    return np.arange(count) + window.length <= count - 1


def _with_outcomes_of(log: Log, steps: Ints) -> Log:
    """The log as if only these decisions' outcomes had come."""
    assert log.origins is not None
    assert log.arrival_steps is not None
    kept = np.isin(log.origins, steps)
    return dataclasses.replace(
        log, outcomes=log.outcomes[kept], arrival_steps=log.arrival_steps[kept], origins=log.origins[kept]
    )


def _refuse_impossible_rewards(log: Log, task: Task) -> None:
    assert log.ids is not None
    assert log.origins is not None
    low, high = task.reward_range
    rewards = task.score(log.outcomes)
    outside = np.flatnonzero((rewards < low - 1e-9) | (rewards > high + 1e-9))
    if task.sigma is None and outside.size:
        listed = checks.some([f"{log.ids[log.origins[row]]} has {rewards[row]:g}" for row in outside])
        raise InputError(
            f"the new reward is outside the task's range [{low:g}, {high:g}] for some decisions: {listed}. Correct "
            "a mistake with amend. If they are right, deploy a Task with their reward_range, or with sigma"
        )


def _holds_whatever_comes(log: Log, steps: Ints, learner: OfflineLearner, task: Task) -> bool:
    """Whether the policy stays the same if each pending outcome among `steps` turns out as badly for it as can be."""
    assert log.origins is not None
    outcomes = np.zeros((len(log), log.outcomes.shape[1]))
    outcomes[log.origins] = log.outcomes
    complete = dataclasses.replace(log, outcomes=outcomes, arrival_steps=None, origins=None)
    data = Dataset.from_log(complete, task).take(steps)
    known = np.isin(steps, log.origins)

    def policy_at_each_row(rows: Dataset) -> Floats:
        policy = learner.solve(rows, task)[0]
        if callable(policy):
            return probabilities_at(policy, task, None, data.checked_features(task))
        return policy[task.groups[data.contexts]]

    chosen = policy_at_each_row(data.take(known))
    worst = np.where(chosen.argmax(axis=1) == data.actions, *task.reward_range)
    return np.allclose(
        chosen, policy_at_each_row(dataclasses.replace(data, rewards=np.where(known, data.rewards, worst)))
    )
