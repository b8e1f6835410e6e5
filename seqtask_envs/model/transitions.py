"""Keeping the observations of a run, and its actions where those are not indices."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Numbers
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Observation, Space


class Sequel(NamedTuple):
    """What followed a step."""

    observation: Observation
    terminated: bool
    truncated: bool


def kept_part(space: Space) -> Space | None:
    """The part of a space that a log can hold, or None if there is none.

    That is any space of arrays with one shape. Of a `Dict` or a `Tuple` it is the members of a fixed size, and so not
    a graph, a sequence or MiniGrid's mission.
    """
    if space.shape is not None:
        return space
    if isinstance(space, gym.spaces.Dict):
        named = [(name, part) for name, member in space.items() if (part := _kept_member(member)) is not None]
        return gym.spaces.Dict(named) if named else None
    if isinstance(space, gym.spaces.Tuple):
        parts = [part for member in space if (part := _kept_member(member)) is not None]
        return gym.spaces.Tuple(parts) if parts else None
    return None


def _kept_member(space: Space) -> Space | None:
    return (
        space
        if isinstance(space, gym.spaces.Text | gym.spaces.OneOf) and space.is_np_flattenable
        else kept_part(space)
    )


def _kept_element(space: Space, element: Observation) -> Observation:
    """The element without the members that `kept_part` leaves out."""
    if isinstance(space, gym.spaces.Dict):
        members = ((name, member, element[name]) for name, member in space.items())
        return {
            name: _kept_element(member, part)
            for name, member, part in members
            if _kept_member(member) is not None
        }
    if isinstance(space, gym.spaces.Tuple):
        pairs = zip(space, element, strict=True)
        return tuple(
            _kept_element(member, part) for member, part in pairs if _kept_member(member) is not None
        )
    return element


def as_array(space: Space, element: Observation, field: str) -> Numbers:
    """A copy, since an env may write in its array again."""
    try:
        if space.shape is None:
            return np.array(gym.spaces.flatten(space, element))
        array = np.array(element)
        return array.astype(array.dtype if array.dtype.kind == "f" else space.dtype).reshape(space.shape)
    except (TypeError, ValueError, KeyError, IndexError):
        raise InputError(f"{field} {checks.brief(element)} does not fit {space}") from None


def stacked(space: Space, arrays: list[Numbers]) -> Numbers:
    if arrays:
        return np.array(arrays)
    flat = space if space.shape is not None else gym.spaces.flatten_space(space)
    return np.zeros((0, *(flat.shape or ())), flat.dtype)


class Transitions:
    """Within an episode a step's next observation is the following step's own, so that is kept once."""

    def __init__(self, space: Space) -> None:
        kept = kept_part(space)
        assert kept is not None
        self._space = kept
        self._whole_space = None if kept == space else space
        self._observations: list[Numbers] = []
        self._following: list[Numbers] = []
        self._ends: list[tuple[bool, bool]] = []
        self._continues = False

    def add(self, observation: Observation, sequel: Sequel | None) -> None:
        """Give a `sequel` with every step, or with none."""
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
            observation = _kept_element(self._whole_space, observation)
        return as_array(self._space, observation, "the observation")

    def end_episode(self) -> None:
        self._continues = False

    def columns(self) -> dict[str, Numbers | Bools]:
        """As `Log` takes them."""
        columns: dict[str, Numbers | Bools] = {"observations": stacked(self._space, self._observations)}
        if len(self._ends) == len(self._observations):
            terminated, truncated = np.array(self._ends, bool).reshape(-1, 2).T
            following = stacked(self._space, self._following)
            columns |= {"next_observations": following, "terminated": terminated, "truncated": truncated}
        return columns
