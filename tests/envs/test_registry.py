"""Gymnasium's and Stable-Baselines3's contracts, over every id and several stacks of wrappers."""

import copy
import inspect
import json
import pickle
import pkgutil
import re
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from seqtask_envs import ENVS
from tests.helpers import BANDIT_IDS, IDS, STACKS, build, python, roll

EVERY = [*IDS, *STACKS]
OURS = [name for name in EVERY if name != "cartpole"]


@pytest.mark.parametrize("name", OURS)
def test_both_checkers_are_silent(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*different from the unwrapped version")
        check_env(build(name) if name in STACKS else build(name).unwrapped)
        sb3_check_env(build(name))


@pytest.mark.parametrize("name", EVERY)
def test_spec_survives_json(name):
    env = build(name)
    text = env.spec.to_json()
    json.loads(text, parse_constant=pytest.fail)
    assert roll(gym.make(EnvSpec.from_json(text)), 450, seed=1) == roll(env, 450, seed=1)


def test_spec_survives_json_with_delay_objects_and_arrays():
    from seqtask_envs.delays import Empirical

    env = gym.make(
        "DelayedBandit-v0", means=np.array([0.2, 0.7]), delay=Empirical([1, 2, None]), horizon=np.int64(50)
    )
    assert roll(gym.make(EnvSpec.from_json(env.spec.to_json())), 80, seed=1) == roll(env, 80, seed=1)


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copies_continue_mid_episode(name, duplicate):
    env = build(name)
    roll(env, 17, seed=2)
    assert roll(duplicate(env), 330) == roll(env, 330)


@pytest.mark.parametrize("name", EVERY)
def test_a_seed_fixes_the_run_whatever_came_before(name):
    env = build(name)
    first = roll(env, 60, seed=3)
    np.random.seed(1)  # noqa: NPY002
    assert roll(env, 60, seed=3) == first != roll(env, 60, seed=4)


@pytest.mark.parametrize("name", BANDIT_IDS)
def test_an_episode_is_truncated_at_its_horizon_and_has_plain_types(name):
    env, infos = gym.make(name), []
    schedule = env.unwrapped.schedule
    length = schedule.rounds * schedule.problem.stages
    env.reset(seed=0)
    for step in range(1, length + 1):
        observation, reward, terminated, truncated, info = env.step(np.array(step % 2))
        assert observation in env.observation_space
        assert type(reward) is float
        assert terminated is False
        assert truncated is (step == length)
        infos.append(info)
    assert length >= 100
    assert len({id(info) for info in infos}) == length
    assert len({tuple((key, type(value)) for key, value in info.items()) for info in infos}) == 1
    assert "episode" not in infos[0]
    assert not hasattr(env.unwrapped, "compute_reward")


@pytest.mark.parametrize("name", IDS)
def test_rendering(name):
    for mode, kind in (("ansi", str), ("rgb_array", np.ndarray)):
        env = gym.make(name, render_mode=mode)
        env.reset(seed=0)
        before = env.render()
        roll(env, 20)
        assert isinstance(before, kind)
        assert not np.array_equal(before, env.render())


@pytest.mark.parametrize("name", IDS)
def test_rewards_lie_in_the_stated_range(name):
    env = gym.make(name)
    env.reset(seed=0)
    for step in range(100):
        task = env.unwrapped.task
        _, reward, terminated, _, info = env.step(step % task.n_actions)
        if terminated:
            env.reset()
        low, high = task.reward_range if task.sigma is None else (-np.inf, np.inf)
        assert all(low <= each <= high for each in info.get("arrivals", [reward]))


def test_importing_only_registers():
    code = "import sys, seqtask_envs; print({'numba', 'pandas', 'matplotlib', 'torch', 'agents'} & set(sys.modules))"
    assert python("-c", code).stdout.strip() == "set()"


@pytest.mark.parametrize("name", [name for name, target in ENVS.items() if target.startswith("seqtask_envs")])
def test_an_envs_docstring_has_gymnasiums_headings_and_every_argument(name):
    env_class = pkgutil.resolve_name(ENVS[name])
    description, _, arguments = inspect.cleandoc(env_class.__doc__).partition("\nArgs:\n")
    summary, *sections = description.split("\n.. rubric:: ")
    headings = [
        "Description",
        "Action Space",
        "Observation Space",
        "Rewards",
        "Starting State",
        "Episode End",
    ]
    assert summary.strip()
    assert [section.partition("\n")[0] for section in sections] == headings
    assert all(section.partition("\n")[2].strip() for section in sections)
    parameters = list(inspect.signature(env_class.__init__).parameters)[1:]
    assert re.findall(r"^    (\w+): ", arguments, re.MULTILINE) == parameters
