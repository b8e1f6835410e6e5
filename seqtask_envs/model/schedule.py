"""`Schedule`: which task and which truth hold in each round of an episode; and `make_task`, which builds its tasks."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from seqtask_envs.delays.delay_model import DelayModel
from seqtask_envs.model.policy_class import ColumnPolicyClass
from seqtask_envs.model.problem import Problem
from seqtask_envs.model.stacks import DELAY_KEYS
from seqtask_envs.model.task import Task, TaskSpec
from seqtask_envs.model.trees import check_search, width_of
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.warnings import warn

NEVER = checks.MAX_ROUNDS * 4

Tasks = Sequence[TaskSpec | Task]

_ROWS_IN_A_GROUP = 10
_FEW_GROUPS = 16


@dataclass(frozen=True)
class Shift:
    """A change of the truth: from round `at` on, outcomes are drawn from `problem`."""

    at: int
    problem: Problem


@dataclass(frozen=True)
class Schedule:
    """The plan of an episode: its length, and the task and the truth in each of its rounds.

    Attributes:
        problem: The truth before any shift.
        tasks: The tasks, in the order in which they start.
        starts: The round at which each task starts. One that starts at `NEVER` holds only through `set_phase`.
        rounds: The length of an episode.
        online_rounds: How many of those rounds an agent learns in. In the rest it deploys a frozen policy.
        deploys: Whether simple regret is scored, under the last task.
        shifts: The changes of the truth, in the order of their rounds.
        radius: How far all the shifts together may move the means of one context.
        carries_clock: Whether `starts` count the rounds of all episodes together.
    """

    problem: Problem
    tasks: tuple[Task, ...]
    starts: tuple[int, ...]
    rounds: int
    online_rounds: int
    deploys: bool = False
    shifts: tuple[Shift, ...] = ()
    radius: float = 0.0
    carries_clock: bool = False

    def index_at(self, clock: int) -> int:
        """Return the index of the task that holds in round `clock`."""
        return bisect.bisect_right(self.starts, clock) - 1

    def problem_at(self, clock: int) -> Problem:
        """Return the truth in round `clock`, after any shifts up to then."""
        return next((shift.problem for shift in reversed(self.shifts) if shift.at <= clock), self.problem)

    def problem_of(self, index: int) -> Problem:
        """Return the truth when task `index` starts. A last task that is deployed comes after all the shifts."""
        return self.problem_at(NEVER if self.deploys and index == len(self.tasks) - 1 else self.starts[index])

    def next_change(self, clock: int, earlier: int = 0) -> int:
        """Return the first round after `clock` with another task or another truth, or else the end of the episode.

        `earlier` counts the rounds of past episodes, if the clock is carried.
        """
        following = self.index_at(earlier + clock) + 1
        starts = [start - earlier for start in self.starts[following : following + 1]]
        shifts = [shift.at for shift in self.shifts if shift.at > clock]
        return min([self.rounds, *starts, *shifts])

    def online_stretches(self, rounds: int) -> list[tuple[int, int]]:
        """Split the first `rounds` rounds into ranges (first, stop) that each have one task and one truth.

        If `rounds` goes beyond the online phase, that phase's last range is extended.
        """
        firsts = [0]
        while (change := self.next_change(firsts[-1])) < min(rounds, self.online_rounds):
            firsts.append(change)
        return list(pairwise([*firsts, rounds]))


def switch_rounds(at: int | Sequence[int] | None, n_tasks: int) -> tuple[int, ...]:
    """Return the first round of each of `n_tasks` tasks, from the argument `at` of `TaskSwitch`."""
    if at is None:
        return (0,) + (NEVER,) * (n_tasks - 1)
    if checks.rank(at) == 0:
        every = checks.integer("at", at, 1)
        return tuple(range(0, every * n_tasks, every))
    rounds = [checks.integer("at", step) for step in checks.entries("at", at)]
    given = len(rounds)
    if len(rounds) == n_tasks - 1:
        rounds.insert(0, 0)
    if len(rounds) != n_tasks or rounds[0] != 0:
        raise InputError(f"at needs {n_tasks - 1} rounds, one for each task after the first, not {given}")
    if any(later <= earlier for earlier, later in pairwise(rounds)):
        raise InputError(f"at must rise and start above 0, not {checks.brief(at)}")
    return tuple(rounds)


def task_list(tasks: Tasks) -> Tasks:
    """Return the user's `tasks`, or raise `InputError` if that is not a non-empty list."""
    if not isinstance(tasks, list | tuple) or not tasks:
        raise InputError(f"tasks must be a non-empty list of tasks, not {checks.brief(tasks)}")
    return tasks


def phase_index(phase: int | str, n_tasks: int) -> int:
    """Return the index among `n_tasks` that `phase` names: an index, `"online"` (first) or `"deploy"` (last)."""
    if isinstance(phase, str):
        return 0 if checks.choice("phase", phase, ("online", "deploy")) == "online" else n_tasks - 1
    return checks.index("phase", phase, n_tasks)


def make_task(problem: Problem, spec: TaskSpec | Task, field: str = "task", **known: object) -> Task:
    """Return the task that `spec` describes on `problem`, with what agents may know of that problem.

    That is the reward's range or noise level, the contexts' distribution and the keywords of `Task` in `known`, but
    no mean. Errors call the spec `field`.
    """
    contexts, actions, outcomes = problem.means.shape
    blank = Task(actions, contexts if problem.population is None else 1, reward=np.eye(1, outcomes)[0])
    if problem.population is None:
        blank = blank.replace(context_weights=problem.weights, **known)
        task = blank.amend(spec, field) if blank.mdp is None else _in_an_mdp(blank, spec, field)
    else:
        task = _on_features(problem, blank.replace(**known), spec, field)
    if task.weights is not None:
        if task.weights.size != outcomes:
            raise InputError(f"{field}.reward has {task.weights.size} weights for {outcomes} outcomes")
        checks.reward(f"{field}: the largest mean reward", np.abs(problem.mean_rewards(task)).max())
    if problem.noise != "gaussian":
        steps = problem.stages if task.mdp is not None and task.mdp.whole_returns else 1
        return checks.call(field, task.replace, reward_range=np.multiply(steps, problem.reward_range(task)))
    length = 1.0 if task.weights is None else float(np.linalg.norm(task.weights))
    return checks.call(field, task.replace, sigma=problem.sigma * length)


def _in_an_mdp(blank: Task, spec: TaskSpec | Task, field: str) -> Task:
    """Return the task that `spec` describes in the MDP of the task `blank`. Its `actions` may be listed by state."""
    assert blank.mdp is not None
    stages, states = blank.mdp[:2]
    if isinstance(spec, Mapping) and checks.rank(spec.get("actions")) == 2:
        rows = list(checks.entries("actions", spec["actions"]))
        if len(rows) != states:
            raise InputError(f"{field}.actions must be one list, or a list for each of the {states} states")
        spec = {**spec, "actions": rows * stages}
    task = blank.amend(spec, field).replace(mdp=blank.mdp)
    if task.n_groups < task.n_contexts:
        raise InputError(
            f"{field}: in an MDP a task may change the reward and the actions, but not the policy class, since the "
            "best policy that confuses some states cannot be found exactly"
        )
    if (task.allowed.reshape(stages, states, -1) != task.allowed[:states]).any():
        raise InputError(f"{field}: in an MDP, a state must allow the same actions at every stage")
    return task


def _on_features(problem: Problem, blank: Task, spec: TaskSpec | Task, field: str) -> Task:
    population = problem.population
    assert population is not None
    task = blank.replace(policy_class=ColumnPolicyClass(population.names, population.cuts)).amend(spec, field)
    # A given `Task` may be of another population.
    own = ColumnPolicyClass(population.names, population.cuts, task.columns, task.form, task.depth)
    rows = len(problem.weights)
    if own.depth is not None:
        bins = width_of(own.visible_cuts())
        checks.call(field, check_search, rows, len(own.columns), task.n_actions, own.depth, bins)
    if own.form == "any" and not own.visible.all():
        groups = own.partition(problem).max() + 1
        if groups > max(rows / _ROWS_IN_A_GROUP, _FEW_GROUPS):
            warn(
                f"{field}: the visible columns split the {rows:,} rows into {groups:,} groups, so the best policy of "
                "any form knows the hidden columns by heart, as no agent can. Bin the visible columns, or use "
                'form="tree"'
            )
    return task.replace(policy_class=own, observation_space=population.space)


def with_stated_delay(tasks: tuple[Task, ...], delay: DelayModel | None) -> tuple[Task, ...]:
    """Return `tasks` with the stated distributions and the mode of `delay` added, but never its true distributions."""
    if delay is None:
        return tasks
    keys = tasks[0].info_keys
    keys = None if keys is None else keys | DELAY_KEYS
    told: dict[str, object] = {"delay": delay.stated, "feedback": delay.mode}
    if delay.bagged or tasks[0].bagged:
        in_episodes = delay.stated[0] if delay.unit == "episode" else None
        told = {"delay": None, "feedback": "aggregated", "bagged": True, "episode_delay": in_episodes}
    return tuple(task.replace(info_keys=keys, **told) for task in tasks)
