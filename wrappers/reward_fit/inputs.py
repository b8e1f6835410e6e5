"""Turning a step into the row of numbers that its reward is a function of."""

from collections.abc import Callable, Sequence

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import ArrayLike

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import MAX_FEATURES, Action, Discrete, Observation, Space
from wrappers.reward_fit.features import NUMBERS, Layout

FeatureFunction = Callable[[Observation, Action, Observation], ArrayLike]

_ASK = (
    "pass features=function, where function(observation, action, next_observation) returns a few numbers that "
    "the reward depends on"
)


class StepInputs:
    """Encodes the steps of an env with this `observation_space` and `action_space`.

    A `Discrete` value is kept as an index, and any other is flattened. The user's function of a step, `features`,
    replaces the observations and any action that is not `Discrete`.

    Attributes:
        layout: What a row holds.
        width: The length of a row. With `features`, it is None until that has been called.
    """

    def __init__(
        self, observation_space: Space, action_space: Space, features: FeatureFunction | None
    ) -> None:
        if features is not None and not callable(features):
            raise InputError(f"features must be a function, not {checks.brief(features)}; {_ASK}")
        self._observations, self._actions, self._features = observation_space, action_space, features
        actions = int(action_space.n) if isinstance(action_space, Discrete) else 0
        self.width: int | None = None
        if features is not None:
            self.layout = Layout(0, actions, MAX_FEATURES)
            return
        observed = _size("observations", observation_space)
        numbers = 2 * observed + _size("actions", action_space)
        if numbers > MAX_FEATURES:
            raise InputError(
                f"a step's observation, action and next observation hold {numbers:,} numbers, and InferredReward "
                f"takes at most {MAX_FEATURES:,}; {_ASK}"
            )
        states = int(observation_space.n) if isinstance(observation_space, Discrete) else 0
        self.layout, self.width = Layout(states, actions, observed), NUMBERS + numbers

    def row(
        self, observation: Observation, action: Action, following: Observation, terminated: bool
    ) -> Floats:
        """Return the inputs of the step that `action` took from `observation` to the `following` one."""
        index, numbers = _encoded("action", self._actions, action)
        if self._features is None:
            state, before = _encoded("observation", self._observations, observation)
            next_state, after = _encoded("next observation", self._observations, following)
            row = np.concatenate([(state, index, next_state, terminated), before, after, numbers])
        else:
            values = self._features(observation, action, following)
            row = np.append((0, index, 0, terminated), checks.table("features", np.ravel(values), "feature"))
            checks.size("the result of features", row.size - NUMBERS, MAX_FEATURES)
            self.width = self.width or row.size
            if row.size != self.width:
                raise InputError(
                    f"features returned {row.size - NUMBERS} numbers, not {self.width - NUMBERS}"
                )
        if not np.abs(row).max() <= checks.LARGEST:
            raise InputError(
                f"an observation or action is not finite, or is too large: {checks.brief(row[NUMBERS:])}"
            )
        return row

    def rows(
        self, observations: Observation, actions: Action, following: Observation, terminated: ArrayLike | None
    ) -> Floats:
        """Return `row` for each step of these batches."""
        parts = [
            singles("observations", self._observations, observations),
            singles("actions", self._actions, actions),
            singles("next_observations", self._observations, following),
        ]
        parts.append(
            [False] * len(parts[0]) if terminated is None else np.ravel(terminated).astype(bool).tolist()
        )
        if len(set(map(len, parts))) > 1:
            raise InputError(
                f"the batches must have one length, not {', '.join(str(len(part)) for part in parts)}"
            )
        rows = [self.row(*step) for step in zip(*parts, strict=True)]
        return np.array(rows).reshape(len(rows), self.width or NUMBERS)


def singles(field: str, space: Space, batch: Observation) -> Sequence[Observation]:
    """Return the elements of `space` in a `batch`, which is a list of them, or as a vector env gives them."""
    try:
        return batch if isinstance(batch, list) else list(iterate(batch_space(space), batch))
    except (TypeError, KeyError, IndexError, ValueError):
        raise InputError(
            f"{field} must be a batch, with one entry for each step, not {checks.brief(batch)}"
        ) from None


def _encoded(field: str, space: Space, value: Observation) -> tuple[int, Floats]:
    """Return the index of `value` if `space` is `Discrete`, and otherwise 0; and its numbers if it is not."""
    if isinstance(space, Discrete):
        return checks.index(field, value - space.start if space.start else value, int(space.n)), np.zeros(0)
    if not isinstance(space, gym.spaces.Box):
        return 0, np.asarray(gym.spaces.flatten(space, value), np.float64)
    numbers = np.asarray(value, np.float64).ravel()
    if numbers.size != space.low.size:
        raise InputError(f"each {field} must have the shape {space.shape}, not {np.shape(value)}")
    return 0, numbers


def _size(field: str, space: Space) -> int:
    """Return how many numbers `_encoded` gives for `space`, or raise `InputError` if it is no use to flatten it."""
    if _has_image(space):
        raise InputError(f"the {field} are images, and InferredReward cannot fit a reward to pixels; {_ASK}")
    if not space.is_np_flattenable:
        raise InputError(f"the {field}, in {space}, have no fixed number of entries; {_ASK}")
    return 0 if isinstance(space, Discrete) else gym.spaces.flatdim(space)


def _has_image(space: Space) -> bool:
    if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        return any(map(_has_image, space.values() if isinstance(space, gym.spaces.Dict) else space))
    return isinstance(space, gym.spaces.Box) and len(space.shape) >= (2 if space.dtype == np.uint8 else 3)
