"""`Dataset`: the rows that an offline learner learns from, whether a simulation, an agent or a file gave them."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from seqtask_envs.model.log import Log
from seqtask_envs.model.task import Task
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints, Numbers
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import MAX_FEATURES, Discrete

ALWAYS = 2**62  # how long a log's first action counts as having stood
_FLAT = ("contexts", "actions", "rewards", "propensities", "stood", "counts", "people", "terminated")
_COLUMNS = (*_FLAT, "probabilities", "features", "next_observations", "controls")


class ArrivalTimeline(NamedTuple):
    """Every round of a log whose rewards came late and anonymous, and the round in which each reward arrived."""

    actions: Ints  # [round]
    arrivals: Ints  # [row]
    contexts: Ints  # [round]
    features: Floats | None  # [round][column]


@dataclass(frozen=True, eq=False)
class Dataset:
    """The input of an offline learner: one row for each reward, in order, scored under the task to be learnt.

    Args:
        n_contexts: The number of contexts.
        n_actions: The number of actions.
        contexts: Each row's true context, from 0. `task.groups[contexts]` is what a policy may observe.
        actions: Each row's action, from 0.
        rewards: Each row's reward.
        propensities: The probability of each row's action; None if any is unknown.
        probabilities: The probabilities of all actions, `[row][action]`; None if any is unknown.
        delayed: Whether the rewards came late and anonymous. Each row's context and action are then those of the
            round in which its reward arrived, which need not have earned it.
        stood: For how many rounds before each row the same action had been played; None if that is unknown.
        features: The observations `[row][column]`, with 0 in the columns that the task hides; None if it observes no
            features.
        timeline: If `delayed`, every round's context and action, and the round in which each row arrived.
        counts: How many identical rows each row stands for; None means one each.
        people: If some rows are dependent, such as one person's, a number for each row that those share. The numbers
            run from 0 in the order of appearance.
        next_observations: What followed each row's step, if the log has its transitions and is not `delayed`: the next
            context, or with features the next row of those. Otherwise None.
        terminated: Whether each row's step ended its episode, other than by a time limit; None along with the last.
        controls: If the actions are not indices, as in a `Box`, each row's action; `actions` is then all 0.
    """

    n_contexts: int
    n_actions: int
    contexts: Ints
    actions: Ints
    rewards: Floats
    propensities: Floats | None = None
    probabilities: Floats | None = None
    delayed: bool = False
    stood: Ints | None = None
    features: Floats | None = None
    timeline: ArrivalTimeline | None = None
    counts: Floats | None = None
    people: Ints | None = None
    next_observations: Numbers | None = None
    terminated: Bools | None = None
    controls: Numbers | None = None

    def __post_init__(self) -> None:
        for name in _COLUMNS:
            if (column := getattr(self, name)) is not None:
                vars(self)[name] = np.asarray(column)
        self.check()

    def check(self) -> None:
        """Raise `InputError` if a column has the wrong shape or a value out of range.

        The arrays can be edited, so call it again before compiled code reads them.
        """
        rows = (len(self),)
        shapes = dict.fromkeys(_FLAT, rows)
        for name, shape in {**shapes, "probabilities": (*rows, self.n_actions)}.items():
            column = getattr(self, name)
            if column is not None and column.shape != shape:
                raise InputError(f"the dataset's {name} has the shape {column.shape}, and needs {shape}")
        for name, size in (("contexts", self.n_contexts), ("actions", self.n_actions)):
            indices = getattr(self, name)
            if len(self) and (indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= size):
                raise InputError(f"the dataset's {name} must be whole numbers from 0 to {size - 1}")
        too_large = ~(np.abs(self.rewards) <= checks.LARGEST)
        checks.refuse_cells("rewards", self.rewards, too_large, f"it must be within ±{checks.LARGEST:g}")
        if self.propensities is not None:
            usable = (self.propensities >= checks.SMALLEST) & (self.propensities <= 1 + 1e-6)
            checks.refuse_cells(
                "propensities", self.propensities, ~usable, "it must be above 0 and at most 1"
            )

    @classmethod
    def from_log(cls, log: Log, task: Task) -> "Dataset":
        """Return a log's rows, with their outcomes scored as rewards of a task.

        Args:
            log: The log. If its late rewards are attributed, each is paired with the step that earned it.
                If they are bags or returns, there is a row for every step, with the sum of what arrived in it.
            task: The task to be learnt.
        """
        if not isinstance(log, Log):
            raise InputError(f"log must be a Log, not {checks.brief(log)}")
        attributed = log.origins is not None
        log = log.checked().paired()
        contexts = np.zeros(len(log), np.int64) if task.n_features else log.contexts
        if log.has_indexed_actions != task.has_indexed_actions:
            raise InputError(f"the log's actions are not those of the task's {task.action_space}")
        controls = None if log.has_indexed_actions else log.actions
        if controls is not None:
            unknown = np.full((len(log), 1), np.nan)
            log = dataclasses.replace(log, actions=np.zeros(len(log), np.int64), probabilities=unknown)
        if log.probabilities.shape[1] != task.n_actions or (contexts >= task.n_contexts).any():
            raise InputError(
                f"the log does not fit the task's {task.n_contexts} contexts and {task.n_actions} actions"
            )
        if log.bagged:
            log = _summed_by_step(log, task)
        delayed = log.arrival_steps is not None
        following = None if delayed else _next_observations(log, task)
        steps = np.arange(len(log)) if log.arrival_steps is None else log.arrival_steps
        return cls(
            n_contexts=task.n_contexts,
            n_actions=task.n_actions,
            contexts=contexts[steps],
            actions=log.actions[steps],
            rewards=_rewards(log, task) if steps.size else np.zeros(0),
            propensities=None if delayed or np.isnan(log.propensities).any() else log.propensities,
            probabilities=None if delayed or np.isnan(log.probabilities).any() else log.probabilities,
            delayed=delayed,
            stood=None if attributed else _rounds_stood(log.actions)[steps],
            features=_features(log.observations, task, steps),
            timeline=ArrivalTimeline(
                log.actions, steps, contexts, _features(log.observations, task, np.arange(len(log)))
            )
            if delayed
            else None,
            next_observations=following,
            terminated=None if following is None else log.terminated,
            controls=None if controls is None else controls[steps],
        )

    def checked_features(self, task: Task) -> Floats:
        """Return `features` with the columns that `task` hides set to 0, or raise `InputError` if they are unusable."""
        return self._checked_rows("features", task)

    def checked_transitions(self, task: Task) -> tuple[Floats, Floats, Bools]:
        """Return `features`, `next_observations` and `terminated`, checked for `task` as in `checked_features`."""
        following = self._checked_rows("next_observations", task)
        return self.checked_features(task), following, self._checked_ends()

    def checked_moves(self) -> tuple[Ints, Ints, Bools]:
        """Return `contexts`, `next_observations` and `terminated`, or raise `InputError` unless those are contexts."""
        self.check()
        following = np.asarray(self.next_observations)
        is_index = following.shape == (len(self),) and following.dtype.kind in "iu"
        if not is_index or ((following < 0) | (following >= self.n_contexts)).any():
            raise InputError(
                f"the log's next observations must be whole numbers from 0 to {self.n_contexts - 1}"
            )
        return self.contexts, following, self._checked_ends()

    def checked_controls(self, task: Task) -> Floats:
        """Return `controls`, or raise `InputError` unless each is in the `Box` of the actions of `task`."""
        space = task.action_space
        assert isinstance(space, Box)
        if self.controls is None or self.controls.shape != (len(self), *space.shape):
            raise InputError(f"the log's actions are not those of the task's {space}")
        controls = self.controls.astype(np.float64)
        rounding = 1e-6 * (space.high - space.low)
        inside = (controls >= space.low - rounding) & (controls <= space.high + rounding)
        reason = (
            f"it must be within {space}; record the log inside any wrapper that clips or rescales actions"
        )
        checks.refuse_cells("the log's actions", controls, ~inside, reason)
        return controls

    def _checked_ends(self) -> Bools:
        if self.terminated is None or not np.isin(self.terminated, (0, 1)).all():
            raise InputError("the dataset's terminated must be true or false in each row")
        return self.terminated.astype(bool)

    def _checked_rows(self, name: str, task: Task) -> Floats:
        rows = getattr(self, name)
        if rows is None or rows.shape != (len(self), task.n_features):
            raise InputError(
                f"the log has no observations with the task's {task.n_features:,} columns; RecordLog keeps them"
            )
        rows = rows.astype(np.float64)
        usable = np.abs(rows) <= checks.LARGEST
        checks.refuse_cells(name, rows, ~usable, f"it must be a number within ±{checks.LARGEST:g}")
        return task.policy_class.hide(rows)

    def __len__(self) -> int:
        return len(self.actions)

    @functools.cached_property
    def size(self) -> int:
        """The number of rewards that the rows stand for, which is the sum of `counts` if there are any."""
        return len(self) if self.counts is None else int(self.counts.sum())

    def total(self, values: Floats) -> float:
        """Return the sum of `values`, one for each row, weighted by the rows' counts."""
        return float(values.sum() if self.counts is None else values @ self.counts)

    def mean(self, values: Floats) -> float:
        """Return the mean of `values`, one for each row, weighted by the rows' counts."""
        return self.total(values) / self.size

    def take(self, rows: Bools | Ints) -> "Dataset":
        """Return a dataset of the `rows` given by flags or indices. It has no `timeline`."""
        columns = {name: getattr(self, name) for name in _COLUMNS}
        kept = {name: column[rows] for name, column in columns.items() if column is not None}
        return dataclasses.replace(self, timeline=None, **kept)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of contexts and of actions."""
        return self.n_contexts, self.n_actions

    @functools.cached_property
    def cells(self) -> Ints:
        """Each row's context and action as one index, `context * n_actions + action`."""
        return self.contexts * self.n_actions + self.actions

    def sums(self, values: Floats | None = None) -> Floats:
        """Return the totals `[context][action]` of `values`, one for each row; by default, the numbers of rewards."""
        if self.counts is not None:
            values = self.counts if values is None else self.counts * values
        totals = np.bincount(self.cells, values, self.n_contexts * self.n_actions)
        return totals.reshape(self.shape).astype(np.float64)


def _rewards(log: Log, task: Task) -> Floats:
    """Return the reward under `task` of each of the outcomes in `log`, or raise `InputError` if it needs others."""
    size = log.outcomes.shape[1]
    remedy = (
        "so the log lacks the outcomes that this task rewards. Record it outside the wrapper that gives them, such as "
        "Outcomes"
    )
    if task.weights is not None and size < task.weights.size:
        raise InputError(f"reward has {task.weights.size} weights for {size} outcomes, {remedy}")
    try:
        return task.score(log.outcomes)
    except IndexError as error:
        raise InputError(f"the reward function fails on {size} outcomes ({error}), {remedy}") from error


def _next_observations(log: Log, task: Task) -> Numbers | None:
    """Return each step's next context or next features, or None if `log` does not have those."""
    if log.observations is None or log.next_observations is None or log.terminated is None:
        return None
    space = task.observation_space
    if not isinstance(space, Discrete):
        return _features(log.next_observations, task, np.arange(len(log)))
    shows_contexts = log.observations.dtype.kind in "iu" and np.array_equal(
        log.observations - space.start, log.contexts
    )
    return np.asarray(log.next_observations - space.start, np.int64) if shows_contexts else None


def _features(observations: Numbers | None, task: Task, steps: Ints) -> Floats | None:
    if observations is None or not 0 < task.n_features <= MAX_FEATURES:
        return None
    if math.prod(observations.shape[1:]) != task.n_features:
        return None
    return task.policy_class.hide(observations[steps].reshape(-1, task.n_features).astype(np.float64))


def _summed_by_step(log: Log, task: Task) -> Log:
    """Return a bagged `log` with one arrival in each step, so that no learner takes a bag for one step's reward."""
    if task.weights is None:
        raise InputError(
            "the log has only sums of several steps' outcomes, from bags or a delay in episodes, and a reward function "
            "cannot be applied to a sum; give the reward as weights, or record inside that wrapper"
        )
    assert log.arrival_steps is not None
    sums = np.zeros((len(log), log.outcomes.shape[1] if len(log.outcomes) else task.weights.size))
    np.add.at(sums, log.arrival_steps, log.outcomes)
    return dataclasses.replace(log, outcomes=sums, arrival_steps=np.arange(len(log)))


def _rounds_stood(actions: Ints) -> Ints:
    steps = np.arange(actions.size)
    changed = np.diff(actions, prepend=actions[:1]) != 0
    return steps - np.maximum.accumulate(np.where(changed, steps, -ALWAYS))
