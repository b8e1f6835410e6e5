"""Bags and delays in episodes on other libraries' envs, and under Stable-Baselines3."""

import gymnasium as gym
import numpy as np
import pytest

import wrappers.vector
from tests.wrappers.test_bags import bag, episodes
from wrappers import RecordLog, TaskSwitch
from wrappers.core.stack import lateness_of

FORMS = pytest.mark.parametrize(("wrap", "wait"), [(bag(7), 0), (episodes(1), 1)], ids=["bag", "episodes"])


def returns(log):
    """The sum of the rewards in each episode that ended."""
    ends = log.episodes[log.terminated | log.truncated]
    return np.bincount(log.episodes, log.rewards)[ends].tolist()


def assert_returns_arrive(outside, inside, wait):
    earned = returns(inside)
    assert len(earned) > 2
    assert np.any(earned)
    assert returns(outside) == pytest.approx([0] * wait + earned[: len(earned) - wait])
    assert (outside.bagged, inside.bagged) == (True, False)


def make(name):
    if name == "deep-sea-treasure-v0":
        env = pytest.importorskip("mo_gymnasium").make(name)
        return TaskSwitch(env, [{"reward": [1, 0]}, {"reward": [0, 1]}], at=100, clock="total")
    if package := {"Hopper-v5": "mujoco", "MiniGrid-Empty-5x5-v0": "minigrid"}.get(name):
        pytest.importorskip(package)
    keywords = {"FrozenLake-v1": {"desc": ["SF", "HG"]}, "Pendulum-v1": {"max_episode_steps": 30}}
    return gym.make(name, **keywords.get(name, {}))


@FORMS
@pytest.mark.filterwarnings("ignore:.*precision")
@pytest.mark.parametrize(
    "name",
    [
        "CartPole-v1",
        "Pendulum-v1",
        "FrozenLake-v1",
        "Hopper-v5",
        "MiniGrid-Empty-5x5-v0",
        "deep-sea-treasure-v0",
    ],
)
def test_every_return_arrives(name, wrap, wait, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log file
    env = RecordLog(wrap(inside := RecordLog(make(name))))
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(1000 if "MiniGrid" in name else 200):
        *_, terminated, truncated, info = env.step(env.action_space.sample())
        assert not any("reward" in key or key in ("outcome", "x_velocity") for key in info)
        if terminated or truncated:
            env.reset()
    assert_returns_arrive(env.log, inside.log, wait)


@FORMS
def test_single_wrappers_in_other_processes(wrap, wait):
    envs = wrappers.vector.RecordLog(gym.make_vec("CartPole-v1", 2, "async", wrappers=[RecordLog, wrap]))
    try:
        envs.reset(seed=0)
        for _ in range(60):
            envs.step([0, 1])
        assert lateness_of(envs) == lateness_of(wrap(gym.make("CartPole-v1")))
        assert_returns_arrive(envs.logs[1], envs.unwrapped.call("log")[1], wait)
    finally:
        envs.close()


@FORMS
@pytest.mark.filterwarnings("ignore:.*(symmetric|infinity)")
@pytest.mark.parametrize("monitor_inside", [False, True])
def test_sb3s_checker_and_monitor(wrap, wait, monitor_inside):
    pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.env_checker import check_env
    from stable_baselines3.common.monitor import Monitor

    check_env(wrap(make("Pendulum-v1")))
    env = wrap(Monitor(make("CartPole-v1"))) if monitor_inside else Monitor(wrap(make("CartPole-v1")))
    env.reset(seed=0)
    reported = []
    while len(reported) < 3:
        *_, terminated, _, info = env.step(0)
        if terminated:
            reported.append(info["episode"]["r"])
            env.reset()
    assert reported == ([0] * wait + [11, 9, 9])[:3]


@FORMS
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_ppo_trains_on_the_sums_through_the_adapter(wrap, wait, mode):
    sb3 = pytest.importorskip("stable_baselines3")
    from agents.sb3 import LogCallback
    from wrappers.sb3 import SB3VecEnv

    envs = gym.make_vec("CartPole-v1", 2, "sync", vector_kwargs={"autoreset_mode": mode})
    outside = wrappers.vector.RecordLog(wrap(inside := wrappers.vector.RecordLog(envs), wrappers.vector))
    model = sb3.PPO("MlpPolicy", SB3VecEnv(outside), n_steps=160, n_epochs=1, seed=0)
    model.learn(320, callback := LogCallback())
    assert model.rollout_buffer.rewards[:, 1].tolist() == outside.logs[1].rewards.tolist()
    assert_returns_arrive(outside.logs[1], inside.logs[1], wait)
    assert callback.log.bagged
    assert np.array_equal(callback.log.outcomes, outside.log.outcomes)


@FORMS
def test_sac_stores_only_the_sums(wrap, wait):
    sb3 = pytest.importorskip("stable_baselines3")

    env = RecordLog(wrap(inside := RecordLog(make("Pendulum-v1"))))
    settings = {"buffer_size": 240, "train_freq": 20, "batch_size": 16, "policy_kwargs": {"net_arch": [8]}}
    model = sb3.SAC("MlpPolicy", env, seed=0, **settings).learn(240)
    assert model.replay_buffer.rewards[:, 0] == pytest.approx(env.log.rewards)
    assert np.count_nonzero(env.log.rewards) == (7 if wait else 40)
    assert_returns_arrive(env.log, inside.log, wait)
