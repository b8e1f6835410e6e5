"""Building a `Log` step by step, from the observations, rewards and `info` that an env returns."""

import math
from array import array
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.model.log import UNLOGGED, Log
from seqtask_envs.model.stacks import OWN_ENV, InfoReader, StackInfo
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Numbers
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


class StepResult(NamedTuple):
    """The next observation and the end flags that a step returned."""

    observation: Observation
    terminated: bool
    truncated: bool


def loggable_space(space: Space) -> Space | None:
    """Return the part of `space` that a log can hold, or None if there is none.

    That is any space of arrays with one shape. Of a `Dict` or a `Tuple` it is the members of a fixed size, and so not
    a graph, a sequence or MiniGrid's mission.
    """
    if space.shape is not None:
        return space
    if isinstance(space, gym.spaces.Dict):
        named = [
            (name, part) for name, member in space.items() if (part := _loggable_member(member)) is not None
        ]
        return gym.spaces.Dict(named) if named else None
    if isinstance(space, gym.spaces.Tuple):
        parts = [part for member in space if (part := _loggable_member(member)) is not None]
        return gym.spaces.Tuple(parts) if parts else None
    return None


def _loggable_member(space: Space) -> Space | None:
    return (
        space
        if isinstance(space, gym.spaces.Text | gym.spaces.OneOf) and space.is_np_flattenable
        else loggable_space(space)
    )


def _loggable_element(space: Space, element: Observation) -> Observation:
    """Return the element without the members that `loggable_space` leaves out."""
    if isinstance(space, gym.spaces.Dict):
        members = ((name, member, element[name]) for name, member in space.items())
        return {
            name: _loggable_element(member, part)
            for name, member, part in members
            if _loggable_member(member) is not None
        }
    if isinstance(space, gym.spaces.Tuple):
        pairs = zip(space, element, strict=True)
        return tuple(
            _loggable_element(member, part) for member, part in pairs if _loggable_member(member) is not None
        )
    return element


def as_array(space: Space, element: Observation, field: str) -> Numbers:
    """Return an `element` of `space` as a new array, since an env may overwrite its own. Errors name `field`."""
    try:
        if space.shape is None:
            return np.array(gym.spaces.flatten(space, element))
        array = np.array(element)
        return array.astype(array.dtype if array.dtype.kind == "f" else space.dtype).reshape(space.shape)
    except (TypeError, ValueError, KeyError, IndexError):
        raise InputError(f"{field} {checks.brief(element)} does not fit {space}") from None


def stack_elements(space: Space, arrays: list[Numbers]) -> Numbers:
    """Stack `arrays`, elements of `space`, into one array, which has the right shape and type even with no rows."""
    if arrays:
        return np.array(arrays)
    flat = space if space.shape is not None else gym.spaces.flatten_space(space)
    return np.zeros((0, *(flat.shape or ())), flat.dtype)


class ObservationRecorder:
    """Keeps the observations of a run, which are elements of `space`, and what followed each.

    Within an episode, a step's next observation is the following step's own, so that is stored once.
    """

    def __init__(self, space: Space) -> None:
        kept = loggable_space(space)
        assert kept is not None
        self._space = kept
        self._whole_space = None if kept == space else space
        self._observations: list[Numbers] = []
        self._following: list[Numbers] = []
        self._ends: list[tuple[bool, bool]] = []
        self._continues = False

    def add(self, observation: Observation, sequel: StepResult | None) -> None:
        """Record a step's `observation` and its result, `sequel`. Give one with every step, or with none."""
        seen = self._as_array(observation)
        if sequel is not None:
            following = self._as_array(sequel.observation)
            if self._continues:
                self._following[-1] = seen
            self._following.append(following)
            self._ends.append((bool(sequel.terminated), bool(sequel.truncated)))
            self._continues = not (sequel.terminated or sequel.truncated)
        self._observations.append(seen)

    def _as_array(self, observation: Observation) -> Numbers:
        if self._whole_space is not None:
            observation = _loggable_element(self._whole_space, observation)
        return as_array(self._space, observation, "the observation")

    def end_episode(self) -> None:
        """Note that the next observation starts a new episode."""
        self._continues = False

    def columns(self) -> dict[str, Numbers | Bools]:
        """Return what has been recorded, as keywords of `Log`."""
        columns: dict[str, Numbers | Bools] = {
            "observations": stack_elements(self._space, self._observations)
        }
        if len(self._ends) == len(self._observations):
            terminated, truncated = np.array(self._ends, bool).reshape(-1, 2).T
            following = stack_elements(self._space, self._following)
            columns |= {"next_observations": following, "terminated": terminated, "truncated": truncated}
        return columns


class Recorder:
    """Builds a `Log` from one env's steps.

    Args:
        actions: The number of actions, or their space.
        stack: What may be read from the `info` of the env that the steps come from.
        space: The observation space, if observations are to be kept.
    """

    def __init__(self, actions: int | Space, stack: StackInfo = OWN_ENV, space: Space | None = None) -> None:
        self._n_actions = actions if isinstance(actions, int) else index_count(actions)
        self._action_space = None if isinstance(actions, int) or self._n_actions else actions
        if self._action_space is not None and loggable_space(self._action_space) != self._action_space:
            raise InputError(f"a log cannot keep the actions of {actions}")
        self._other_actions: list[Numbers] = []
        self._transitions = (
            None if space is None or loggable_space(space) is None else ObservationRecorder(space)
        )
        self._reward_ranges: set[tuple[float, float] | None] = set()
        self._bagged = False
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

    def follow(self, stack: StackInfo) -> None:
        """Read the `info` of the coming steps as that of the env and wrappers that `stack` describes."""
        if self._transitions is not None and stack.loses_hidden_columns:
            raise InputError(
                "a task hides columns of the observations, and a wrapper then changes them, so the log could not hold "
                "the hidden columns for a later task. Record inside that wrapper, or change the features "
                "before you make the env"
            )
        self._info = InfoReader(stack, "the log")
        self._reward_ranges.add(stack.reward_range)
        self._bagged |= stack.bagged

    def add(
        self,
        context: int,
        action: Action,
        probabilities: Floats | list[float] | None,
        reward: ArrayLike,
        info: Info,
        observation: Observation = None,
        sequel: StepResult | None = None,
    ) -> None:
        """Record one step.

        Args:
            context: The context, which is used if `info` does not give the true one.
            action: The action chosen, which is used if `info` does not give the one played.
            probabilities: The policy's probability of each action, or None if they are unknown.
            reward: The step's reward. A vector is recorded as the outcome, and the reward as NaN.
            info: The step's `info`.
            observation: The observation acted on, if observations are kept.
            sequel: The next observation and the end flags, if those are kept.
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
        """Note a step that is not recorded, so that its late reward is not credited to an earlier step.

        The earlier step is one that had the same `info["own_step"]`.
        """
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
        """Start a new episode, unless the present one has no steps yet."""
        if self._transitions is not None:
            self._transitions.end_episode()
        if self._indices and self._indices[-1] == self._episode:
            self._episode += 1

    def log(self) -> Log:
        """Return the steps recorded so far, as a new `Log`."""
        contexts, actions, tasks, episodes = np.array(self._indices, np.int64).reshape(-1, 4).T
        return Log(
            contexts=contexts,
            actions=actions
            if self._action_space is None
            else stack_elements(self._action_space, self._other_actions),  # type: ignore[arg-type]
            probabilities=np.array(self._probabilities).reshape(len(self), self._n_actions),
            outcomes=np.array(self._outcomes).reshape(-1, self._n_outcomes or 1),
            rewards=np.array(self._rewards),
            tasks=tasks,
            episodes=episodes,
            arrival_steps=np.array(self._arrival_steps, np.int64) if self._delayed else None,
            origins=np.array(self._origins, np.int64) if self._delayed and self._attributed else None,
            reward_range=next(iter(self._reward_ranges)) if len(self._reward_ranges) == 1 else None,
            bagged=self._bagged and self._delayed,
            **({} if self._transitions is None else self._transitions.columns()),  # type: ignore[arg-type]
        )


def _outcomes(rewards: list[float], info: Info) -> list[list[float]]:
    """Return the step's own outcome vector, or under delay those that arrived, as a list of vectors."""
    if has_arrivals(info):
        return info.get("arrived_outcomes") or [[arrival] for arrival in info["arrivals"]]
    outcome = np.asarray(info.get("outcome", rewards)).ravel()
    return [outcome.tolist() if outcome.dtype.kind in "biuf" else rewards]


def _index(value: object, default: int) -> int:
    """Return `value` as a context's or a task's index, or `default` if something else is under that key of `info`."""
    if type(value) is int:
        return value
    if not isinstance(value, int | float | np.integer | np.floating | np.ndarray) or np.ndim(value):
        return default
    return int(value) if value % 1 == 0 else default
