"""`Puck`: the small env of the track `control`, which SAC learns in a few thousand steps."""

import math

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import Action, Info

TOP_SPEED = 0.12  # the distance that a step covers along an axis, at a velocity of 1
LATER_RADIUS = 0.5

Vector = NDArray[np.float32]


class Puck(gym.Env[Vector, Vector]):
    """A puck slides on a square table with walls, and must be pushed to a goal that the observation does not show.

    The observation is its position and its velocity, (x, y, vx, vy), each from −1 to 1. The action is two numbers from
    −1 to 1, and is clipped to that range. The reward is minus the distance to the goal after the step. An episode
    starts at rest and never terminates, so the env needs a `TimeLimit`.

    Args:
        goal: The position of the goal.
        inertia: The share of its velocity that the puck keeps in each step. The push makes up the rest.
        wiring: The 2 × 2 matrix that turns an action into a push.
        start_range: Each coordinate of the start is uniform between minus this and this.
        later_goal: If given, `info["outcome"]` holds the reward and a second one, for a later task. That is 1 at this
            position, and falls evenly to 0 at a distance of `LATER_RADIUS`, so steps further away show nothing of it.
    """

    def __init__(
        self,
        goal: ArrayLike,
        inertia: float,
        wiring: ArrayLike,
        start_range: float,
        later_goal: ArrayLike | None = None,
    ) -> None:
        self.observation_space = gym.spaces.Box(-1, 1, (4,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self.goal = np.array(goal, float)
        self.inertia = inertia
        self.wiring = np.array(wiring, float)
        self.start_range = start_range
        self.later_goal = None if later_goal is None else np.array(later_goal, float)
        self._position, self._velocity = np.zeros((2, 2))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Vector, Info]:
        """Put the puck at rest at a random start. It takes a `seed`, and ignores any `options`."""
        super().reset(seed=seed)
        self._position = self.np_random.uniform(-self.start_range, self.start_range, 2)
        self._velocity = np.zeros(2)
        return self._observation(), {}

    def step(self, action: Action) -> tuple[Vector, float, bool, bool, Info]:
        """Push the puck by `action`. A wall stops its motion across that wall."""
        numbers = checks.table("action", action, "axis")
        if numbers.size != 2:
            raise InputError(f"action must have 2 numbers, not {numbers.size}")
        push = self.wiring @ numbers.clip(-1, 1)
        velocity = self.inertia * self._velocity + (1 - self.inertia) * push
        unstopped = self._position + TOP_SPEED * velocity
        self._position = unstopped.clip(-1, 1)
        self._velocity = np.where(self._position == unstopped, velocity, 0.0)
        reward = -math.dist(self._position, self.goal)
        info: Info = {}
        if self.later_goal is not None:
            closeness = 1 - math.dist(self._position, self.later_goal) / LATER_RADIUS
            info["outcome"] = np.array([reward, max(closeness, 0.0)])
        return self._observation(), reward, False, False, info

    def _observation(self) -> Vector:
        return np.concatenate([self._position, self._velocity], dtype=np.float32)
