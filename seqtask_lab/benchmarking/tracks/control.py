"""The track `control`: late rewards and later tasks with continuous observations and actions, for deep RL.

The optimum is not known exactly here, so a score of 1 is the mean return of a controller that knows the physics and
the goal. On Pendulum it is greedy for value iteration on a grid of 128 angles, 129 speeds and 9 torques. The puck is
pushed by 20 (goal − position) − 2 velocity, clipped to the range of the actions. Each stated return is the mean of at
least 50,000 simulated episodes, and tests/lab/test_benchmark_control.py recomputes it.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from gymnasium.wrappers import TimeLimit

from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.plain import Config
from seqtask_lab.benchmarking.problems import BenchmarkProblem, Instance, Returns, Track
from seqtask_lab.benchmarking.tracks.puck import Puck

_PENDULUM_STEPS = 128
_PUCK_STEPS = 32
_CENTRE = 0.1  # where a later task follows, the puck starts this near to the centre, and otherwise anywhere


class _Goal(NamedTuple):
    """Where the puck should go, and the returns of the task of going there."""

    position: tuple[float, float]
    returns: Returns


class _Split(NamedTuple):
    """One split's physics, goals and returns. `goal` has the returns from any start, and `from_centre` its others."""

    gravity: float
    pendulum: Returns
    inertia: float
    goal: _Goal
    from_centre: Returns
    later_goals: dict[str, _Goal]


_SPLITS = {
    "test": _Split(
        gravity=10.0,
        pendulum=Returns(-788.1, -139.2),
        inertia=0.75,
        goal=_Goal((0.45, 0.3), Returns(-28.85, -4.99)),
        from_centre=Returns(-19.3, -1.73),
        later_goals={
            "far": _Goal((-0.4, -0.55), Returns(1.15, 27.42)),
            "near": _Goal((0.55, -0.1), Returns(2.4, 27.81)),
        },
    ),
    "tune": _Split(
        gravity=9.0,
        pendulum=Returns(-777.7, -131.1),
        inertia=0.7,
        goal=_Goal((0.5, 0.2), Returns(-28.83, -4.58)),
        from_centre=Returns(-19.37, -1.67),
        later_goals={
            "far": _Goal((-0.6, -0.35), Returns(1.1, 27.57)),
            "near": _Goal((0.5, -0.2), Returns(2.79, 28.71)),
        },
    ),
}


def _late_pendulum(lateness: Config, random: np.random.Generator, split: str) -> Instance:
    """Return Pendulum behind the wrapper `lateness`. Nothing is drawn, as no constant torque holds it up."""
    values = _SPLITS[split]
    env = {"id": "Pendulum-v1", "g": values.gravity, "max_episode_steps": _PENDULUM_STEPS}
    return Instance(env, [lateness], (values.pendulum,))


def _late_puck(lateness: Config, random: np.random.Generator, split: str) -> Instance:
    """Draw a puck that starts anywhere, behind the wrapper `lateness`."""
    values = _SPLITS[split]
    return Instance(_puck(random, values, 1.0), [lateness], (values.goal.returns,))


def _two_goals(which: str, random: np.random.Generator, split: str) -> Instance:
    """Draw a puck that starts at the centre, and whose later task is to reach the "near" or the "far" goal."""
    values = _SPLITS[split]
    later = values.later_goals[which]
    switch = {"kind": "task_switch", "tasks": [{"reward": [1, 0]}, {"reward": [0, 1]}]}
    return Instance(_puck(random, values, _CENTRE, later), [switch], (values.from_centre, later.returns))


def _puck(
    random: np.random.Generator, values: _Split, start_range: float, later: _Goal | None = None
) -> Config:
    """Draw the env, with its goals and its wiring each turned or mirrored at random, which changes no stated return."""
    layout, wiring = _symmetry(random), _symmetry(random)
    later_goal = None if later is None else layout @ later.position
    puck = Puck(layout @ values.goal.position, values.inertia, wiring, start_range, later_goal)
    return {"id": TimeLimit(puck, _PUCK_STEPS)}


def _symmetry(random: np.random.Generator) -> Floats:
    """Draw the matrix of one of a square's eight symmetries."""
    return random.permutation(np.diag(random.choice([-1.0, 1.0], 2)))


TRACK = Track(
    "control",
    "Late rewards or a later task, with continuous observations and actions.",
    (
        BenchmarkProblem(
            "pendulum-fixed",
            "Pendulum, with every reward exactly 20 steps late.",
            partial(_late_pendulum, {"kind": "delayed_reward", "delay": 20}),
            horizon=64,
        ),
        BenchmarkProblem(
            "pendulum-spread",
            "Pendulum, with geometric delays of 20 steps on average, so that rewards arrive out of order.",
            partial(_late_pendulum, {"kind": "delayed_reward", "delay": {"kind": "geometric", "mean": 20}}),
            horizon=64,
        ),
        BenchmarkProblem(
            "puck-sums",
            "A puck must be pushed to a goal. Rewards are 8 to 24 steps late, carry over into the next episode, and "
            "show only as each step's sum.",
            partial(
                _late_puck,
                {
                    "kind": "delayed_reward",
                    "delay": {"kind": "uniform", "low": 8, "high": 24},
                    "on_end": "carry",
                    "mode": "aggregated",
                },
            ),
            horizon=128,
        ),
        BenchmarkProblem(
            "puck-return",
            "A puck must be pushed to a goal, and an episode's whole return is paid in its last step.",
            partial(_late_puck, {"kind": "bagged_reward"}),
            horizon=128,
        ),
        BenchmarkProblem(
            "puck-far-goal",
            "The later task pays only around a second goal, on the side of the table that the first task avoids.",
            partial(_two_goals, "far"),
            horizon=128,
            deployment=256,
        ),
        BenchmarkProblem(
            "puck-near-goal",
            "The later task's goal is beside the first, so learning the first task already visits it. Exploring for "
            "it is a waste.",
            partial(_two_goals, "near"),
            horizon=128,
            deployment=256,
        ),
    ),
    replicates=5,
)
