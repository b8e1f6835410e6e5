"""Growing a log step by step, from what an env reports."""

import math
from array import array

import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.model.info_keys import OWN_ENV, InfoReader, Stack
from seqtask_envs.model.log import UNLOGGED, Log
from seqtask_envs.model.transitions import Sequel, Transitions, as_array, kept_part, stacked
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, Numbers
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import (
    WHOLE_OBSERVATION,
    Action,
    Info,
    Observation,
    Space,
    has_arrivals,
    index_count,
)


class Recorder:
    """Builds a `Log` from one env's steps.

    Args:
        actions: How many there are, or their space.
        stack: The env and wrappers that the steps come from, which says what may be read from their `info`.
        space: Of the observations, if those are to be kept.
    """

    def __init__(self, actions: int | Space, stack: Stack = OWN_ENV, space: Space | None = None) -> None:
        self._n_actions = actions if isinstance(actions, int) else index_count(actions)
        self._action_space = None if isinstance(actions, int) or self._n_actions else actions
        if self._action_space is not None and kept_part(self._action_space) != self._action_space:
            raise InputError(f"a log cannot keep the actions of {actions}")
        self._other_actions: list[Numbers] = []
        self._transitions = None if space is None or kept_part(space) is None else Transitions(space)
        self._reward_ranges: set[tuple[float, float] | None] = set()
        self.follow(stack)
        self._n_outcomes = 0
        self._episode = 0
        self._delayed = False
        self._indices = array("q")  # each step's context, action, task and episode
        self._arrival_steps = array("q")
        self._origins = array("q")  # for each arrival, the row that earned it
        # The row of each step whose reward is awaited, by the number that its origin will have
        self._rows: dict[int, int] = {}
        self._attributed = True
        self._probabilities = array("d")
        self._outcomes = array("d")
        self._rewards = array("d")

    def follow(self, stack: Stack) -> None:
        """Take the coming steps from this env and its wrappers."""
        if self._transitions is not None and stack.loses_hidden_columns:
            raise InputError(
                "a task hides columns of the observations, and a wrapper then changes them, so the log could not hold "
                "the hidden columns for a later task. Record inside that wrapper, or change the features "
                "before you make the env"
            )
        self._info = InfoReader(stack, "the log")
        self._reward_ranges.add(stack.reward_range)

    def add(
        self,
        context: int,
        action: Action,
        probabilities: Floats | list[float] | None,
        reward: ArrayLike,
        info: Info,
        observation: Observation = None,
        sequel: Sequel | None = None,
    ) -> None:
        """Record a step. `context` and `action` are used where `info` does not give the true ones.

        A reward that is a vector is the outcome, and is no reward until a task scores it.
        """
        info = self._info.read(info)
        rewards = [reward] if type(reward) is float else np.ravel(reward).tolist()
        outcomes = _outcomes(rewards, info)
        played = action
        if self._action_space is not None:
            kept = as_array(self._action_space, action, "the action")
            played = 0
        elif "action" in info:
            played = checks.index('info["action"]', info["action"], self._n_actions)
        chances = [math.nan] * self._n_actions
        if probabilities is not None and played == action:
            chances = list(probabilities)
        self._check(chances, outcomes)
        indices = _index(info.get("context"), context), played, _index(info.get("task"), 0), self._episode
        if self._transitions is not None:
            self._transitions.add(info.get(WHOLE_OBSERVATION, observation), sequel)
        if self._action_space is not None:
            self._other_actions.append(kept)
        for outcome in outcomes:
            self._n_outcomes = len(outcome)
            self._outcomes.extend(outcome)
            self._arrival_steps.append(len(self._rewards))
        if self._attributed:
            self._note_origins(info)
        self._delayed = self._delayed or "aggregated" in info or has_arrivals(info)
        self._indices.extend(indices)
        self._probabilities.extend(chances)
        self._rewards.append(rewards[0] if len(rewards) == 1 else math.nan)

    def _note_origins(self, info: Info) -> None:
        self._attributed = "origins" in info and "own_step" in info
        if self._attributed:
            self._rows[int(info["own_step"])] = len(self)
            self._origins.extend(self._rows.pop(step, UNLOGGED) for step, _, _ in info["origins"])

    def pass_over(self, info: Info) -> None:
        """A step that is not recorded, whose reward must not be taken for that of an earlier one with its number."""
        self._rows.pop(info.get("own_step", UNLOGGED), None)

    def _check(self, chances: list[float], outcomes: list[list[float]]) -> None:
        if len(chances) != self._n_actions:
            raise InputError(f"probabilities needs {self._n_actions} entries, not {len(chances)}")
        for outcome in outcomes:
            expected = self._n_outcomes or len(outcomes[0])
            if len(outcome) != expected:
                raise InputError(f"the outcome vector had {expected} entries, and now has {len(outcome)}")
            if not all(map(math.isfinite, outcome)):
                raise InputError(f"an outcome must be finite, not {checks.brief(outcome)}")

    def __len__(self) -> int:
        return len(self._rewards)

    def end_episode(self) -> None:
        if self._transitions is not None:
            self._transitions.end_episode()
        if self._indices and self._indices[-1] == self._episode:
            self._episode += 1

    def log(self) -> Log:
        contexts, actions, tasks, episodes = np.array(self._indices, np.int64).reshape(-1, 4).T
        return Log(
            contexts=contexts,
            actions=actions
            if self._action_space is None
            else stacked(self._action_space, self._other_actions),  # type: ignore[arg-type]
            probabilities=np.array(self._probabilities).reshape(len(self), self._n_actions),
            outcomes=np.array(self._outcomes).reshape(-1, self._n_outcomes or 1),
            rewards=np.array(self._rewards),
            tasks=tasks,
            episodes=episodes,
            arrival_steps=np.array(self._arrival_steps, np.int64) if self._delayed else None,
            origins=np.array(self._origins, np.int64) if self._delayed and self._attributed else None,
            reward_range=next(iter(self._reward_ranges)) if len(self._reward_ranges) == 1 else None,
            **({} if self._transitions is None else self._transitions.columns()),  # type: ignore[arg-type]
        )


def _outcomes(rewards: list[float], info: Info) -> list[list[float]]:
    """The step's own outcome vector; under delay, those that arrived."""
    if has_arrivals(info):
        return info.get("arrived_outcomes") or [[arrival] for arrival in info["arrivals"]]
    outcome = np.asarray(info.get("outcome", rewards)).ravel()
    return [outcome.tolist() if outcome.dtype.kind in "biuf" else rewards]


def _index(value: object, default: int) -> int:
    """A context or a task's index, unless a wrapper or the caller has put something else under its key."""
    if type(value) is int:
        return value
    if not isinstance(value, int | float | np.integer | np.floating | np.ndarray) or np.ndim(value):
        return default
    return int(value) if value % 1 == 0 else default
