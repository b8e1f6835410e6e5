"""The real MiniGrid, MO-Gymnasium, MuJoCo and Tianshou, used as their own manuals show."""

import gymnasium as gym
import numpy as np
import pytest

import seqtask_lab
import wrappers.vector
from agents import SampleMeanLearner, Uniform
from seqtask_envs import InputError
from tests.helpers import GEOMETRIC, play
from wrappers import DelayedReward, RecordLog, TaskSwitch


def test_minigrid_is_recorded_without_its_mission(tmp_path):
    pytest.importorskip("minigrid")
    env = RecordLog(gym.make("MiniGrid-Empty-5x5-v0"))
    trace = play(env, Uniform(env, seed=0), 1000)
    assert env.log.observations.tolist() == [
        [*np.eye(4)[seen["direction"]], *seen["image"].ravel()] for seen, *_ in trace
    ]
    seqtask_lab.save_log(env.log, tmp_path / "log.parquet")
    assert seqtask_lab.load_log(tmp_path / "log.parquet") == env.log
    with pytest.raises(InputError, match="the actions change the next state"):
        SampleMeanLearner(env).fit(env.log)
    with pytest.raises(InputError, match="parts of a fixed size"):
        seqtask_lab.export_minari(env.log, "grid-v0", env)


def test_minigrid_pays_only_at_the_end():
    pytest.importorskip("minigrid")
    env = DelayedReward(gym.make("MiniGrid-Empty-5x5-v0"), 20)
    with pytest.raises(InputError, match='on_end="carry"'):
        play(env, Uniform(env, seed=0), 5000)


@pytest.mark.filterwarnings("ignore:.*precision")
def test_mo_gymnasium_under_a_switch_and_a_delay():
    mo_gym = pytest.importorskip("mo_gymnasium")
    tasks = [{"reward": [1, 0]}, {"reward": [0, 1]}]
    plain = RecordLog(mo_gym.make("deep-sea-treasure-v0"))
    late = TaskSwitch(mo_gym.make("deep-sea-treasure-v0"), tasks, at=100, clock="total")
    late = RecordLog(DelayedReward(late, GEOMETRIC, "carry", "attributed"))
    for env in (plain, late):
        env.reset(seed=0)
        for action in np.random.default_rng(0).integers(4, size=300):
            if any(env.step(action)[2:4]):
                env.reset()
    arrived = np.sort(late.log.origins)
    assert arrived.size > 280
    assert np.array_equal(late.log.paired().outcomes, plain.log.outcomes[arrived])
    assert late.log.rewards.sum() == pytest.approx(plain.log.outcomes[arrived, 1 * (arrived >= 100)].sum())


@pytest.mark.filterwarnings("ignore:.*precision")
def test_a_vector_of_rewards_needs_a_task_in_both_delays():
    mo_gym = pytest.importorskip("mo_gymnasium")
    single = DelayedReward(mo_gym.make("deep-sea-treasure-v0"), 2)
    many = mo_gym.wrappers.vector.MOSyncVectorEnv([lambda: mo_gym.make("deep-sea-treasure-v0")] * 2)
    for env, action in ((single, 0), (wrappers.vector.DelayedReward(many, 2), [0, 0])):
        env.reset(seed=0)
        with pytest.raises(InputError, match="needs a scalar reward; put a TaskSwitch inside"):
            env.step(action)


def test_mujoco_does_not_give_its_reward_away(tmp_path, monkeypatch):
    pytest.importorskip("mujoco")
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log file
    plain, late = gym.make("HalfCheetah-v5"), DelayedReward(gym.make("HalfCheetah-v5"), 3)
    many = wrappers.vector.DelayedReward(gym.make_vec("HalfCheetah-v5", 2), 3)
    for env in (plain, late, many):
        env.reset(seed=0)
    earned = [0, 0, 0]
    for action in np.random.default_rng(0).uniform(-1, 1, (20, 6)).astype(np.float32):
        _, reward, _, _, whole = plain.step(action)
        earned.append(reward)
        _, paid, _, _, info = late.step(action)
        assert whole["reward_forward"] == whole["x_velocity"]
        assert (paid, info) == (earned[-4], {"x_position": whole["x_position"], "arrivals": info["arrivals"]})
        assert set(many.step(np.stack([action] * 2))[4]) == {
            "x_position",
            "_x_position",
            "arrivals",
            "_arrivals",
        }


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make("TwoTaskBandit-v0", horizon=20, deploy_horizon=10),
        lambda: gym.make("DelayedBandit-v0", horizon=30, mode="aggregated"),
        lambda: DelayedReward(gym.make("CartPole-v1"), GEOMETRIC, mode="aggregated"),
    ],
)
def test_tianshou_collects(make):
    pytest.importorskip("tianshou")
    from tianshou.algorithm.algorithm_base import RandomActionPolicy
    from tianshou.data import Collector, VectorReplayBuffer
    from tianshou.env import DummyVectorEnv

    envs = [RecordLog(make()) for _ in range(2)]
    buffer = VectorReplayBuffer(200, 2)
    collector = Collector(
        RandomActionPolicy(envs[0].action_space),
        DummyVectorEnv([lambda env=env: env for env in envs]),
        buffer,
    )
    collector.collect(n_step=200, reset_before_collect=True)
    assert buffer.rew.tolist() == [reward for env in envs for reward in env.log.rewards]
    assert buffer.rew.sum() > 0
