"""Checks that a log's rows can be learnt from as separate one-step decisions.

Both checks ask whether the action is associated with something that it should be independent of. Rows are compared only
with their neighbours in time in the same state, so that a policy and an env which both drift do not look associated.
"""

import math
import zlib

import numpy as np

from seqtask_envs.model.log import Log
from seqtask_envs.model.policy_class import ColumnPolicyClass
from seqtask_envs.model.task import Task
from seqtask_envs.support.arrays import Floats, Ints, Numbers, ratio
from seqtask_envs.support.checks import InputError

_FALSE_ALARMS = 1e-5  # about the largest probability that a sound log fails a check
_LEAST_CORRELATION = 0.05  # centring within blocks can itself leave one of up to 1 / _BLOCK
_STRONG_CORRELATION = 0.5
_LEAST_RANDOMNESS = 30  # of the choices' variance, added over the rows
_LEAST_VISITS = 8  # to each observation on average, for them to count as finite states
_BLOCK = 32
_MOST_ROWS = 50_000
_MOST_COLUMNS = 32  # of observations, and of actions


def require_bandit_log(log: Log, learner: str, task: Task | None = None) -> None:
    """Raise `InputError` if the log's actions affect the next state or the episode's end, as they do in an MDP.

    If `task` is of one of our envs, it says whether they do. Otherwise `log` is tested, if it has transitions or
    episodes. `learner` names the caller in the message.
    """
    if task is not None and task.context_weights is not None:
        moves = task.context_weights.size < task.n_contexts
    elif task is not None and isinstance(task.policy_class, ColumnPolicyClass):
        moves = False
    else:
        is_sequence = log.terminated is not None or bool(log.episodes.any())
        moves = log.has_indexed_actions and is_sequence and len(log) > 2 and _actions_move_the_state(log)
    if moves:
        raise ignores_next_states(learner)


def ignores_next_states(learner: str) -> InputError:
    """Return the error for a bandit learner, whose name is `learner`, that is to learn from an MDP's log."""
    return InputError(
        f"in this log the actions change the next state, and {learner} weighs only each step's own reward, so it "
        "would ignore where an action leads. Use a multi-step learner: PlanningLearner for finite states, "
        "FittedQLearner for Box observations, or an offline RL library through seqtask_lab.export_minari"
    )


def require_unconfounded(log: Log, task: Task) -> None:
    """Raise `InputError` if the actions in `log` depend on contexts or columns that `task` cannot see.

    The plain means of its rows would then be biased under that task.
    """
    rows = slice(_MOST_ROWS)
    hidden = np.setdiff1d(np.arange(task.n_features), task.columns)[:_MOST_COLUMNS]
    if len(log) > 2 and task.n_groups < task.n_contexts and log.contexts.max() < task.n_contexts:
        contexts = log.contexts[rows]
        depends = _are_associated(
            task.groups[contexts], _indicators(log.actions[rows]), _indicators(contexts)
        )
    elif (
        len(log) > 2
        and hidden.size
        and log.observations is not None
        and log.observations[0].size == task.n_features
    ):
        features = _flat(log.observations[rows])
        visible = features[:, task.columns[:_MOST_COLUMNS]]
        choices = _residuals(_indicators(log.actions[rows]), visible)
        depends = _are_associated(
            np.zeros(len(features), np.int64), choices, _clipped_residuals(features[:, hidden], visible)
        )
    else:
        return
    if depends:
        raise InputError(
            "the log's actions were chosen by contexts or columns that this task cannot see, so their mean rewards "
            "would mislead it. Leave the warm start out, so that this task starts afresh"
        )


def _actions_move_the_state(log: Log) -> bool:
    count = min(len(log) - 1, _MOST_ROWS)
    rows = np.arange(count)
    choices = _indicators(log.actions[rows])
    stated = log.probabilities[rows][:, _commonest(log.actions[rows])]
    # What known probabilities leave of a choice is pure chance, however the policy acts.
    is_chance = bool((stated * (1 - stated)).sum() >= _LEAST_RANDOMNESS)
    if is_chance:
        choices = choices - stated
    visited = _finite_states(log, count + 1)
    states = np.zeros(count, np.int64) if visited is None else visited[rows]
    # Episodes that are all of one length end by the clock, with which a policy's actions may also go.
    if log.terminated is not None and np.unique(np.unique(log.episodes, return_counts=True)[1][:-1]).size > 1:
        ends = log.terminated[rows, None].astype(np.float64)
        if _are_associated(states, choices, ends):
            return True
    rows = rows[log.episodes[rows] == log.episodes[rows + 1]]
    if rows.size < 3:
        return False
    if visited is not None:
        following = visited[rows + 1]
        moves = [
            following != states[rows],
            np.sign(following - states[rows]),
            following / max(following.max(), 1),
        ]
        return _are_associated(states[rows], choices[rows], np.column_stack(moves))
    assert log.observations is not None
    columns = _most_changing_columns(log.observations[: count + 1])
    surprises = _clipped_residuals(_minus_usual_successor(columns[rows + 1], columns[rows]), columns[rows])
    if is_chance:
        return _are_associated(states[rows], choices[rows], surprises)
    # A policy and the next observation may both be curved functions of this one, which a line leaves correlated.
    return _are_associated(
        states[rows], _residuals(choices[rows], columns[rows]), surprises, _STRONG_CORRELATION
    )


def _finite_states(log: Log, count: int) -> Ints | None:
    """Return a number for the state in each of the first `count` rows, or None if observations seldom recur."""
    observations = log.observations
    if observations is None or (observations.ndim == 1 and observations.dtype.kind in "iu"):
        return log.contexts[:count]
    numbers: dict[int, int] = {}
    states = [numbers.setdefault(zlib.crc32(row.tobytes()), len(numbers)) for row in observations[:count]]
    return np.array(states) if _LEAST_VISITS * len(numbers) <= count else None


def _most_changing_columns(observations: Numbers) -> Floats:
    """Return the columns that change most often in the first rows."""
    flat = observations.reshape(len(observations), -1)
    changes = (flat[:1000][1:] != flat[:1000][:-1]).sum(axis=0)
    return _flat(flat[:, np.argsort(-changes, kind="stable")[:_MOST_COLUMNS]])


def _minus_usual_successor(following: Floats, present: Floats) -> Floats:
    """Subtract from each column with few values its usual successor, so that a cycle such as the weekday leaves 0."""
    rest = following.copy()
    for column in range(present.shape[1]):
        _, places, counts = np.unique(present[:, column], return_inverse=True, return_counts=True)
        if 2 * counts.size <= len(present):
            rest[:, column] -= (np.bincount(places, following[:, column]) / counts)[places]
    return np.where(np.abs(rest) > 1e-9 * np.abs(following).max(axis=0), rest, 0.0)


def _flat(observations: Numbers) -> Floats:
    return np.nan_to_num(observations.reshape(len(observations), -1).astype(np.float64), posinf=0, neginf=0)


def _commonest(values: Ints) -> Ints:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[:_MOST_COLUMNS]]


def _indicators(values: Ints) -> Floats:
    """Return a column of 0s and 1s for each of the commonest values."""
    return np.asarray(values[:, None] == _commonest(values), np.float64)


def _centred(table: Floats, firsts: Ints) -> Floats:
    """Subtract from each block of rows its mean. The blocks start at the rows `firsts`."""
    sizes = np.diff(firsts, append=len(table))
    return np.asarray(table - np.repeat(np.add.reduceat(table, firsts) / sizes[:, None], sizes, axis=0))


def _residuals(targets: Floats, inputs: Floats) -> Floats:
    """Return the residuals of regressing `targets` on `inputs`, with an intercept for each block of rows."""
    targets, inputs = (_centred(table, np.arange(0, len(table), _BLOCK)) for table in (targets, inputs))
    design = ratio(inputs, inputs.std(axis=0), 0.0)
    return np.asarray(targets - design @ np.linalg.lstsq(design, targets, rcond=1e-6)[0])


def _clipped_residuals(targets: Floats, inputs: Floats) -> Floats:
    """Return the residuals in units of two standard deviations, clipped to [−1, 1]; 0 where they are only rounding."""
    residuals = _residuals(targets, inputs)
    spread = residuals.std(axis=0)
    return np.clip(ratio(residuals, 2 * spread * (spread > 1e-5 * np.abs(targets).max(axis=0)), 0.0), -1, 1)


def _are_associated(states: Ints, choices: Floats, others: Floats, least: float = _LEAST_CORRELATION) -> bool:
    """Return whether some column of `choices` is correlated with one of `others`, in one state or over them all.

    Each covariance is compared with its permutation variance by Bernstein's inequality, which holds for rare events
    too. It must also amount to a correlation of `least`. The entries must lie in about [−1, 1].
    """
    order = np.argsort(states, kind="stable")
    states = states[order]
    visits = np.arange(states.size) - np.searchsorted(states, states)
    firsts = np.flatnonzero(visits % _BLOCK == 0)
    sizes = np.diff(firsts, append=states.size)

    def totals(by_block: Floats) -> Floats:
        """Sum the blocks' values for each state, and then for all states together."""
        by_state = np.add.reduceat(by_block, np.flatnonzero(visits[firsts] == 0))
        return np.vstack([by_state, by_state.sum(axis=0)])

    others = _centred(others[order].astype(np.float64), firsts)
    squares = np.add.reduceat(others**2, firsts)
    for choice in _centred(choices[order], firsts).T[:, :, None]:
        own_squares = np.add.reduceat(choice**2, firsts)
        covariance = np.abs(totals(np.add.reduceat(choice * others, firsts)))
        variance = totals(own_squares * squares / np.maximum(sizes - 1, 1)[:, None])
        evidence = ratio(covariance**2, 2 * (variance + covariance / 3), 0.0)
        needed = math.log(2 * covariance.size * choices.shape[1] / _FALSE_ALARMS)
        is_material = covariance > least * np.sqrt(totals(own_squares) * totals(squares))
        if ((evidence > needed) & is_material).any():
            return True
    return False
