"""The benchmark's track `control`: its env, its stated returns, and its deep baselines."""

import functools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.ndimage import map_coordinates
from scipy.optimize import minimize

from seqtask_envs import InputError
from seqtask_envs.model.stacks import time_limit
from seqtask_envs.model.wrapped_tasks import tasks_of
from seqtask_lab.benchmarking.budgeted_env import BudgetedEnv
from seqtask_lab.benchmarking.deep_baselines import HELD_STEPS, repaired_sac
from seqtask_lab.benchmarking.problems import SPLITS
from seqtask_lab.benchmarking.tracks.control import TRACK
from seqtask_lab.benchmarking.tracks.puck import Puck
from seqtask_lab.experiments.building import build_env
from seqtask_lab.experiments.user_code import UserFiles
from seqtask_lab.experiments.workers import limited_threads
from wrappers import RecordLog
from wrappers.catalogue import WRAPPERS

PROBLEMS = {problem.name: problem for problem in TRACK.problems}
ROUNDING = 0.005  # of the puck's stated returns


@functools.cache
def pendulum_controller(gravity, angles=128, speeds=129, torques=9):
    """Return the policy that is greedy for value iteration on a grid, with bilinear interpolation."""
    choices = np.linspace(-2, 2, torques)

    def action_values(values, angle, speed):
        angle, speed = angle[..., None], speed[..., None]
        cost = angle**2 + 0.1 * speed**2 + 0.001 * choices**2
        speed = np.clip(speed + 0.05 * (1.5 * gravity * np.sin(angle) + 3 * choices), -8, 8)
        cell = (angle + 0.05 * speed + np.pi) / (2 * np.pi) * angles, (speed + 8) / 16 * (speeds - 1)
        return map_coordinates(values, cell, order=1, mode="grid-wrap") - cost

    grid = np.meshgrid(
        np.linspace(-np.pi, np.pi, angles, endpoint=False), np.linspace(-8, 8, speeds), indexing="ij"
    )
    values = np.zeros((angles, speeds))
    for _ in range(100):
        values = action_values(values, *grid).max(axis=-1)

    def act(seen):
        return choices[
            action_values(values, np.arctan2(seen[..., 1], seen[..., 0]), seen[..., 2]).argmax(-1), None
        ]

    return act


def puck_controller(puck, task):
    goal = (puck.goal, puck.later_goal)[task]
    return lambda seen: puck.wiring.T @ np.clip(20 * (goal - seen[:2]) - 2 * seen[2:], -1, 1)


def reference(env, task):
    inner = env.unwrapped
    return puck_controller(inner, task) if isinstance(inner, Puck) else pendulum_controller(inner.g)


def uniform(env, task):
    random = np.random.default_rng([env.np_random_seed, 1])
    return lambda seen: env.action_space.high * random.uniform(-1, 1, env.action_space.shape)


def undelayed(instance):
    return build_env(instance.env, [], UserFiles(None))


def episode_return(env, policy, seed, task=0):
    """Return what one episode of `env` pays under `task`, when `policy(env, task)` gives the function that acts."""
    seen, _ = env.reset(seed=seed)
    act, total, truncated = policy(env, task), 0.0, False
    while not truncated:
        seen, reward, _, truncated, info = env.step(act(seen))
        total += info["outcome"][task] if task else reward
    return total


def returns(problem, split, policy, episodes, task=0):
    """Return one episode's return on each of so many instances."""
    envs = (undelayed(problem.instance(split, replicate)) for replicate in range(episodes))
    return np.array([episode_return(env, policy, seed, task) for seed, env in enumerate(envs)])


def standard_error(values):
    return values.std(ddof=1) / np.sqrt(len(values))


@pytest.mark.parametrize("split", SPLITS)
def test_episodes_have_one_length_and_the_budgets_suit_deep_rl(split):
    budgets = []
    for problem in TRACK.problems:
        instance = pickle.loads(pickle.dumps(problem.instance(split, 0)))
        env = build_env(instance.env, instance.wrappers, UserFiles(None))
        assert isinstance(env.observation_space, gym.spaces.Box)
        assert isinstance(env.action_space, gym.spaces.Box)
        env.reset(seed=0)
        steps = [env.step(env.action_space.high) for _ in range(time_limit(env))]
        assert [step[2:4] for step in steps] == [(False, False)] * (len(steps) - 1) + [(False, True)]
        assert all(step[0] in env.observation_space for step in steps)
        tasks = tasks_of(env, any_actions=True)[0]
        assert len(tasks) == len(instance.returns) == 1 + bool(problem.deployment)
        assert (tasks[0].feedback == "immediate") == bool(problem.deployment)
        budgets.append(problem.horizon * len(steps))
    assert all(budget % 2048 == 0 for budget in budgets)
    assert sum(budgets) <= 36_864


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_splits_have_different_physics(name):
    def speed(split):
        env = undelayed(PROBLEMS[name].instance(split, 0))
        env.reset(seed=0)
        return np.linalg.norm(env.step(env.action_space.high)[0][2:])

    assert abs(speed("test") - speed("tune")) > 0.01


@pytest.mark.parametrize("episodes", [50, pytest.param(500, marks=pytest.mark.long)])
@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("pendulum-fixed", 0),
        ("puck-sums", 0),
        ("puck-far-goal", 0),
        ("puck-far-goal", 1),
        ("puck-near-goal", 1),
    ],
)
def test_the_stated_returns_are_those_of_uniform_play_and_of_the_controller(name, task, split, episodes):
    stated = PROBLEMS[name].instance(split, 0).returns[task]
    for policy, value in ((uniform, stated.uniform), (reference, stated.reference)):
        # Uniform play seldom reaches a later goal, so its mean is near normal only over more episodes.
        played = returns(
            PROBLEMS[name], split, policy, episodes * (4 if task and policy is uniform else 1), task
        )
        assert played.mean() == pytest.approx(value, abs=4 * standard_error(played) + ROUNDING)


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(
    "names",
    [
        ("pendulum-fixed", "pendulum-spread"),
        ("puck-sums", "puck-return"),
        ("puck-far-goal", "puck-near-goal"),
    ],
)
def test_problems_with_one_first_task_state_one_return(names, split):
    first, second = (PROBLEMS[name].instance(split, 0).returns[0] for name in names)
    assert first == second


@pytest.mark.long
@pytest.mark.parametrize("split", SPLITS)
def test_a_grid_twice_as_fine_gains_little_on_pendulum(split):
    problem = PROBLEMS["pendulum-fixed"]
    fine = returns(problem, split, lambda env, task: pendulum_controller(env.unwrapped.g, 256, 257, 17), 200)
    gains = fine - returns(problem, split, reference, 200)
    stated = problem.instance(split, 0).returns[0]
    assert gains.mean() + 4 * standard_error(gains) < 0.01 * (stated.reference - stated.uniform)


@pytest.mark.long
@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(("name", "task"), [("puck-sums", 0), ("puck-far-goal", 1)])
def test_optimising_the_pucks_actions_gains_little_on_the_controller(name, task, split):
    instance = PROBLEMS[name].instance(split, 0)
    env = undelayed(instance)
    seen, actions = env.reset(seed=0)[0], []
    for _ in range(time_limit(env)):
        actions.append(reference(env, task)(seen))
        seen = env.step(actions[-1])[0]

    def loss(numbers):
        rows = iter(numbers.reshape(-1, 2))
        return -episode_return(env, lambda env, task: lambda seen: next(rows), 0, task)

    start = np.ravel(actions)
    best = minimize(loss, start, bounds=[(-1, 1)] * start.size, options={"maxfun": 2000})
    stated = instance.returns[task]
    assert loss(start) - best.fun < 0.01 * (stated.reference - stated.uniform)


@pytest.mark.parametrize("split", SPLITS)
def test_the_first_tasks_best_policy_shows_the_near_goal_and_nothing_of_the_far_one(split):
    def first_policy(env, task):
        return reference(env, 0)

    assert returns(PROBLEMS["puck-far-goal"], split, first_policy, 10, task=1).max() == 0
    assert returns(PROBLEMS["puck-near-goal"], split, first_policy, 10, task=1).min() > 3


def test_replicates_meet_every_symmetry_of_the_goal_and_of_the_wiring():
    pucks = [
        undelayed(PROBLEMS["puck-sums"].instance("tune", replicate)).unwrapped for replicate in range(600)
    ]
    assert len({(*puck.goal, *puck.wiring.flat) for puck in pucks}) == 8 * 8


def test_a_push_moves_the_puck_until_a_wall_stops_it():
    puck = Puck((0.3, -0.34), 0.5, [[0, -1], [1, 0]], 0.0, later_goal=(0, 0.31))
    puck.reset(seed=0)
    seen, reward, _, _, info = puck.step([5, 0])  # clipped to 1, and wired to y
    assert seen == pytest.approx([0, 0.06, 0, 0.5])
    assert reward == pytest.approx(-0.5)
    assert info["outcome"] == pytest.approx([-0.5, 0.5])
    assert puck.step([0, 1])[0] == pytest.approx([-0.06, 0.09, -0.5, 0.25])
    for _ in range(12):
        seen, _, _, _, info = puck.step([0, 1])
    assert seen == pytest.approx([-1, 0.12, 0, 0], abs=1e-4)
    assert info["outcome"][1] == 0


def test_the_puck_passes_gymnasiums_checks():
    puck = Puck((0.5, 0.2), 0.7, np.eye(2), 1.0)
    check_env(puck, skip_render_check=True)
    assert puck.step([0, 0])[-1] == {}


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (0.5, "shape"),
        ([[0, 1]], "shape"),
        ([1], "2 numbers"),
        ([0, np.nan], "finite"),
        ([np.inf, 0], "finite"),
        (None, "only numbers"),
    ],
)
def test_a_bad_action_is_refused_and_leaves_the_puck_where_it_was(action, cause):
    puck = Puck((0.5, 0.2), 0.7, np.eye(2), 1.0)
    start, _ = puck.reset(seed=0)
    with pytest.raises(InputError, match=f"action.*{cause}"):
        puck.step(action)
    assert np.array_equal(puck.step([0, 0])[0], start)


def remedy_log(name, episodes):
    """Return the undelayed log of the remedy's first `episodes` on a problem's puck."""
    instance = PROBLEMS[name].instance("tune", 0)
    recorded = RecordLog(undelayed(instance))
    env = recorded
    for table in instance.wrappers:
        env = WRAPPERS[table["kind"]](env, **{key: table[key] for key in table.keys() - {"kind"}})
    handed = BudgetedEnv(env, 0, episodes * time_limit(env), lambda info: None)
    with limited_threads():
        assert repaired_sac(handed, 0) is None
    assert handed.steps == handed.budget
    return recorded.log


@pytest.mark.parametrize(("name", "exploring"), [("puck-far-goal", 4), ("puck-return", 0)])
def test_the_remedy_explores_in_the_last_quarter_only_where_a_later_task_follows(name, exploring):
    blocks = remedy_log(name, 16).actions.reshape(16, -1, HELD_STEPS, 2)
    is_held = (blocks == blocks[:, :, :1]).all(axis=(1, 2, 3))
    assert is_held.tolist() == [False] * (16 - exploring) + [True] * exploring
    assert len(np.unique(blocks[is_held])) == blocks[is_held].size // HELD_STEPS


@pytest.mark.long
def test_the_remedy_learns_from_returns_alone():
    problem = PROBLEMS["puck-return"]
    last = remedy_log(problem.name, problem.horizon).rewards.reshape(problem.horizon, -1).sum(axis=1)[-32:]
    assert last.mean() - 4 * standard_error(last) > np.mean(problem.instance("tune", 0).returns[0])
