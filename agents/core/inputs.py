"""Checking the observations, rewards and `info` that `act` and `observe` are given, before any reaches a kernel."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextvars import ContextVar

import numpy as np

from agents.core.sampling_kernels import ANONYMOUS, ATTRIBUTED, IMMEDIATE
from agents.core.task_states import TaskStates
from seqtask_envs.model.policy_class import ColumnPolicyClass
from seqtask_envs.model.task import Task
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Discrete, Info, Observation, has_arrivals

# True while an agent that explores passes a step on to its base, whose own action may not have been played
ACTIONS_MAY_GO_UNPLAYED = ContextVar("actions_may_go_unplayed", default=False)

_SUSPICIOUS_STREAK = 50


class ObservationReader:
    """Checks the observations of one task, and turns each into its group and its features.

    Args:
        task: The task that the observations belong to.
        reads: What the agent reads of an observation, as in `Traits`.

    Attributes:
        columns: How many features are read.
        origin_columns: How many features are read of the observation that earned a late reward.
        ignores: Whether an observation holds something that the agent does not read.
    """

    def __init__(self, task: Task, reads: str) -> None:
        space = task.observation_space
        self._space = space
        self._names = task.policy_class.names if isinstance(task.policy_class, ColumnPolicyClass) else ()
        self._n_groups = task.n_groups
        self._n_contexts = task.n_contexts
        self._is_discrete = isinstance(space, Discrete)
        self._first = int(space.start) if isinstance(space, Discrete) else 0
        self._plain = 0 if self._first else task.n_groups  # the observations that are their own group
        self.columns = task.n_features if reads == "features" else 0
        self.origin_columns = task.n_origin_features if self.columns else 0
        hidden = not self._is_discrete and task.n_contexts == 1 and not task.altered.observations
        self.ignores = hidden and reads != "nothing" and not self.columns

    def group(self, observation: Observation) -> int:
        """Return the group that `observation` names, which is 0 if the task has only one."""
        if type(observation) is int and 0 <= observation < self._plain:
            return observation
        if self._is_discrete:
            if self._first:
                observation = (
                    checks.integer("observation", np.asarray(observation).item(), -(2**62)) - self._first
                )
            if self._n_groups > 1:
                return checks.index("observation", observation, self._n_groups)
            if observation is not None:
                checks.index("observation", observation, self._n_contexts)
        elif self._n_groups > 1:
            try:
                return checks.index("observation", observation, self._n_groups)
            except InputError as error:
                raise InputError(
                    f"{error}. This agent needs the index of the context, and a wrapper has turned that into "
                    f"{self._space}; take the wrapper off"
                ) from None
        return 0

    def features(self, observation: Observation) -> Floats | None:
        """Return `observation` as a vector of floats, or None if the agent reads no features."""
        if not self.columns:
            return None
        if hasattr(observation, "iloc") and set(map(str, observation.keys())) == set(
            self._names
        ):  # a row of pandas
            observation = observation.rename(str, axis=observation.ndim - 1)[list(self._names)]
        features = checks.table("observation", np.ravel(observation), "column")
        if features.size != self.columns:
            raise InputError(
                f"observation must have {self.columns} entries, as {self._space} has, not {features.size}"
            )
        return features


# One step's rewards: the kind of feedback, their sum, each arrival, and each one's group, action and features.
# It is a plain tuple, since making a named one would take a tenth of a step's time.
RewardBatch = tuple[int, float, Sequence[float], Sequence[tuple[int, int, Floats | None]]]


def read_rewards(
    states: TaskStates, index: int, reader: ObservationReader, reward: object, info: Info
) -> RewardBatch:
    """Check one step's `reward` and the arrivals in its `info`, for a decision that was made under the task `index`.

    An attributed reward that was earned under a task with another reward or policy class is left out.
    """
    total = checks.reward("reward", reward)
    if "arrivals" not in info or not has_arrivals(info):
        return ANONYMOUS if "aggregated" in info else IMMEDIATE, total, (total,), ()
    if states.tasks[index].bagged:  # an arrival is not one step's reward
        return ANONYMOUS, total, (total,), ()
    arrivals = [checks.reward("an arrival", arrival) for arrival in info["arrivals"]]
    if not checks.add_up(arrivals, total):
        if "origins" in info or states.traits.needs_arrivals:
            raise InputError(
                f'the reward {total:g} is not the sum of info["arrivals"], from which {states.name} learns; '
                "a wrapper that changes rewards must go inside the delay"
            )
        return ANONYMOUS, total, (total,), ()
    if "origins" not in info:
        return ANONYMOUS, total, arrivals, ()
    tasks = info.get("origin_tasks") if len(states.tasks) > 1 else None
    if tasks is None:
        tasks = [index] * len(arrivals)
    if not len(info["origins"]) == len(tasks) == len(arrivals):
        raise InputError('info["origins"] and info["origin_tasks"] must have an entry for each arrival')
    kept = []
    origins = []
    task = states.tasks[index]
    if reader.columns and task.feedback != "attributed":
        raise InputError(
            f"{states.name} reads features, so under attributed delay build it from the delayed env"
        )
    rows = info.get("origin_features", ()) if reader.origin_columns else [None] * len(arrivals)
    if len(rows) != len(arrivals):
        raise InputError(
            f'{states.name} reads features, so it needs info["origin_features"] for each arrival'
        )
    for arrival, (_, seen, action), earned_under, row in zip(
        arrivals, info["origins"], tasks, rows, strict=True
    ):
        if (
            states.meanings[checks.index("origin_tasks", earned_under, len(states.tasks))]
            == states.meanings[index]
        ):
            kept.append(arrival)
            group = reader.group(seen) if task.n_groups > 1 else 0
            origins.append(
                (
                    group,
                    checks.index("origins", action, task.n_actions),
                    None if row is None else reader.features(row),
                )
            )
    return ATTRIBUTED, total if len(kept) == len(arrivals) else math.fsum(kept), kept, origins


def read_outcome(name: str, task: Task, count: int, group: int, info: Info) -> tuple[int, Floats]:
    """Return the true context and the outcome vector in the `info` of a step whose observation was `group`.

    The vector must have `count` entries. `name` is the agent's, for messages.
    """
    if "outcome" not in info or ("context" not in info and task.n_groups < task.n_contexts):
        raise InputError(
            f'{name} learns from info["outcome"] and info["context"], so pass the env\'s info to observe'
        )
    outcome = checks.table('info["outcome"]', np.ravel(info["outcome"]), "outcome")
    if outcome.size != count:
        raise InputError(f'info["outcome"] must have {count} entries, not {outcome.size}')
    return checks.index('info["context"]', info.get("context", group), task.n_contexts), outcome


class PlayedActions:
    """Decides which action to credit when `info["action"]` is not the one that the agent chose.

    A safety rule or a person may override an action now and then, and the played action is then credited. A wrapper
    that renames the actions looks the same in one step, and shows itself only by doing so every time.

    Args:
        name: The agent's name, for messages.
        n_actions: The number of actions.

    Attributes:
        confirmed: The actions that have been reported as themselves at least once.
    """

    def __init__(self, name: str, n_actions: int) -> None:
        self._name = name
        self._n_actions = n_actions
        self.confirmed: set[int] = set()
        # For each action that is not confirmed, how often each other one was reported in its place
        self._replacements: defaultdict[int, Counter[int]] = defaultdict(Counter)

    def credit(self, chosen: int, reported: object) -> int:
        """Return the action to credit with a step in which the agent chose one action and `info` reported another."""
        played = checks.index('info["action"]', reported, self._n_actions)
        if played == chosen:
            self.confirmed.add(played)
        elif chosen not in self.confirmed and not ACTIONS_MAY_GO_UNPLAYED.get():
            self._replacements[chosen][played] += 1
            if self._is_always_replaced(played):
                raise InputError(
                    f'info["action"] always reports another action than the one that {self._name} chose, so a '
                    "wrapper seems to rename the actions. Make it a gymnasium.ActionWrapper, and build the agent from "
                    "the wrapped env; to learn from someone else's actions, use teach"
                )
            # If a safety rule always overrides an action, the agent must learn what choosing that action earns.
            if self._is_always_replaced(chosen):
                return chosen
        return played

    def _is_always_replaced(self, action: int) -> bool:
        """Return whether one other action has been played in place of `action` every time, and often."""
        others = self._replacements.get(action, Counter())
        return action not in self.confirmed and len(others) == 1 and others.total() >= _SUSPICIOUS_STREAK


def confirms(info: Info, task: Task, group: int, action: int) -> bool:
    """Return whether `info` shows that its step took `action` at the observation `group`."""
    if task.altered.actions or not np.array_equal(info.get("action"), action):  # type: ignore[arg-type]
        return False
    if task.n_groups == 1:
        return True
    context = checks.index('info["context"]', info.get("context", 0), task.n_contexts)
    return "context" in info and bool(task.groups[context] == group)
