"""What the offline learners share: fit on a log, and then act with a frozen policy."""

import warnings
from typing import Any, Self

import numpy as np

from agents.driver import KernelAgent
from agents.fixed import TableState
from agents.tallies import Tallies, replay, start_tallies
from seqtask_envs import checks
from seqtask_envs.arrays import Floats, greedy, sum_groups
from seqtask_envs.checks import InputError
from seqtask_envs.log import Log
from seqtask_envs.task import Source, Task, TaskSpec, tasks_of


def ratio(totals: Floats, counts: Floats, empty: Any = -np.inf) -> Floats:
    return np.where(counts > 0, totals / np.where(counts > 0, counts, 1), empty)


def _rescaled(old: Task, new: Task, rewards: Floats) -> Task:
    """A table gives a reward but not its noise. That follows from the weights, or from the rewards in the log."""
    if callable(old.reward) or callable(new.reward) or not old.reward.any() or old.sigma is None:
        unchanged = rewards.size == 0 or np.array_equal(old.reward, new.reward)  # type: ignore[arg-type]
        return new if unchanged else new.replace(reward_range=(float(rewards.min()), float(rewards.max())))
    return new.replace(sigma=old.sigma * float(np.linalg.norm(new.reward) / np.linalg.norm(old.reward)))


class OfflineLearner(KernelAgent):
    """Estimates each cell's reward under a later task, and takes the best policy in that task's class.

    A group's value is the average of its contexts' estimates, weighted by how often each was seen. A cell
    without data borrows the action's mean in its group. An action never seen in a group is not chosen, and
    ties are uniform, so a group that was never seen gets the uniform policy.

    Args:
        env: An env, whose last task is the one to learn, or a `Task`.
    """

    _compiled = False
    _weighted = _augmented = False
    _for_delay = False

    def __init__(self, env: Source, seed: int | None = None) -> None:
        self._table: Floats | None = None
        self.estimates: Floats | None = None
        """After `fit`, each action's estimated reward `[context][action]`; −∞ where there are no data."""
        tasks = tasks_of(env)[0]
        self._position = len(tasks) - 1
        super().__init__(tasks[-1].replace(following=()), seed)

    def _start(self, task: Task, lanes: int) -> TableState:
        return TableState(np.zeros(task.allowed.shape) if self._table is None else self._table)

    def _prepare(self, observation: Any, group: int, acting: bool) -> bool:
        if self._table is None:
            raise InputError(f"{type(self).__name__} has no policy yet; call fit(log, task) first")
        return True

    def _settle(self, task: Task) -> int:
        return 0

    def _tallies(self, task: Task, lanes: int) -> Tallies:
        shape = lanes, task.n_contexts, task.n_actions
        return start_tallies(shape, self._weighted, self._augmented, self._settle(task))

    def _cells(self, tallies: Tallies, task: Task) -> Floats:
        """Estimates `[lane][context][action]`."""
        return ratio(tallies.totals, tallies.counts)

    def _values(self, tallies: Tallies, task: Task) -> Floats:
        """Estimates `[lane][group][action]`."""
        cells = self._cells(tallies, task)
        if task.n_groups == task.n_contexts:
            return cells
        visits = tallies.counts.sum(axis=-1, keepdims=True) * (tallies.counts > 0)
        totals = sum_groups(visits * np.where(visits > 0, cells, 0), task.groups)
        return ratio(totals, sum_groups(visits, task.groups))

    def _policies(self, tallies: Tallies, task: Task) -> Floats:
        """`[lane][group][action]`."""
        return greedy(self._values(tallies, task), task.allowed)

    def _accept(self, delayed: bool, has_propensities: bool) -> None:
        """Refuse data that the learner cannot use."""
        name = type(self).__name__
        if self._weighted or self._augmented:
            if delayed:
                raise InputError(
                    f"{name} cannot weight a late reward, whose origin no log keeps; use BlockLearner"
                )
            if not has_propensities:
                raise InputError(
                    f"{name} needs exact propensities. There are none for Thompson sampling, for a forbidden action "
                    "that was replaced, or in an experiment under another library's wrapper; use SampleMeanLearner"
                )
        elif delayed and not self._for_delay:
            warnings.warn(
                f"{name} credits each late reward to the action of the round in which it arrives, which mixes "
                "the actions up; BlockLearner allows for the delay",
                stacklevel=3,
            )

    def fit(self, log: Log, task: Task | TaskSpec | None = None) -> Self:
        """Learn a policy for `task`, by default the one that the learner was built for."""
        described = task is not None and not isinstance(task, Task)
        task = self.task if task is None else self.task.amend(task)
        if not isinstance(log, Log):
            raise InputError(f"log must be a Log, not {checks.brief(log)}")
        if log.probabilities.shape[1] != task.n_actions or (log.contexts >= task.n_contexts).any():
            raise InputError(
                f"the log does not fit the task's {task.n_contexts} contexts and {task.n_actions} actions"
            )
        self._accept(log.arrival_steps is not None, not np.isnan(log.propensities).any())
        tallies = self._tallies(task, 1)
        steps = np.arange(len(log)) if log.arrival_steps is None else log.arrival_steps
        rewards = task.score(log.outcomes) if steps.size else np.zeros(0)
        if described:
            task = _rescaled(self.task, task, rewards)
        chances = np.zeros((len(log), 0)) if np.isnan(log.probabilities).any() else log.probabilities
        replay(tallies, log.contexts, log.actions, log.propensities, chances, steps, rewards)
        return self._adopt(tallies, task)

    def _adopt(self, tallies: Tallies, task: Task) -> Self:
        self._fitted, self._table = tallies, self._policies(tallies, task)[0]
        self.estimates = self._values(tallies, task)[0][task.groups]
        self._tasks, self._states = (task,), []
        self.set_task(0)
        return self
