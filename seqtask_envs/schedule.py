"""Which task and which outcome law hold in each round of an episode."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from seqtask_envs import checks
from seqtask_envs.checks import InputError
from seqtask_envs.problem import Problem
from seqtask_envs.task import Task

NEVER = checks.MAX_ROUNDS * 4


@dataclass(frozen=True)
class Shift:
    """From round `at` the truth is `problem`, within `radius` of the old means in each context."""

    at: int
    problem: Problem
    radius: float


@dataclass(frozen=True)
class Schedule:
    """An episode's plan.

    Attributes:
        starts: The round at which each task starts. A task that never starts can be set by hand.
        rounds: The length of an episode.
        online_rounds: How many of them an agent learns in. In the rest it deploys a frozen policy.
        deploys: Whether simple regret is scored, under the last task.
    """

    problem: Problem
    tasks: tuple[Task, ...]
    starts: tuple[int, ...]
    rounds: int
    online_rounds: int
    deploys: bool = False
    shift: Shift | None = None

    def index_at(self, clock: int) -> int:
        return bisect.bisect_right(self.starts, clock) - 1

    def problem_at(self, clock: int) -> Problem:
        return self.shift.problem if self.shift and clock >= self.shift.at else self.problem

    def problem_of(self, index: int) -> Problem:
        """The truth when task `index` starts. The last task always follows the shift, if it is deployed."""
        return self.problem_at(NEVER if self.deploys and index == len(self.tasks) - 1 else self.starts[index])

    def next_change(self, clock: int) -> int:
        """The first round after `clock` with another task or law, or the end of the episode."""
        later = self.starts[self.index_at(clock) + 1 :][:1]
        shift = [self.shift.at] if self.shift and self.shift.at > clock else []
        return min([self.rounds, *later, *shift])

    def online_stretches(self, rounds: int) -> list[tuple[int, int]]:
        """The first and the stop of each run of rounds with one task and law. The last online run goes on."""
        firsts = [0]
        while (change := self.next_change(firsts[-1])) < min(rounds, self.online_rounds):
            firsts.append(change)
        return list(pairwise([*firsts, rounds]))


def switch_rounds(at: Any, n_tasks: int) -> tuple[int, ...]:
    """Each task's first round, from `TaskSwitch`'s `at`."""
    if at is None:
        return (0,) + (NEVER,) * (n_tasks - 1)
    if checks.rank(at) == 0:
        every = checks.integer("at", at, 1)
        return tuple(range(0, every * n_tasks, every))
    rounds = [checks.integer("at", step) for step in at]
    if len(rounds) == n_tasks - 1:
        rounds.insert(0, 0)
    if len(rounds) != n_tasks or rounds[0] != 0:
        raise InputError(f"at needs {n_tasks - 1} rounds, one for each task after the first, not {len(at)}")
    if any(later <= earlier for earlier, later in pairwise(rounds)):
        raise InputError(f"at must rise and start above 0, not {checks.brief(at)}")
    return tuple(rounds)


def task_list(tasks: Any) -> Sequence[Any]:
    if not isinstance(tasks, list | tuple) or not tasks:
        raise InputError(f"tasks must be a non-empty list of tasks, not {checks.brief(tasks)}")
    return tasks


def phase_index(phase: int | str, n_tasks: int) -> int:
    """A task's index, from itself or from `"online"` (the first) or `"deploy"` (the last)."""
    if isinstance(phase, str):
        return 0 if checks.choice("phase", phase, ("online", "deploy")) == "online" else n_tasks - 1
    return checks.index("phase", phase, n_tasks)
