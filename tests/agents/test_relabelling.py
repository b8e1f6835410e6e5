"""`RelabelCallback`, and `InferredReward` under Stable-Baselines3. Its models only collect steps, and never train."""

import runpy

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

import wrappers.vector
from agents.sb3 import RelabelCallback
from seqtask_envs import InputError
from tests.helpers import ROOT
from tests.wrappers.test_inferred_reward import Drift, truth
from wrappers import BaggedReward, DelayedReward, InferredReward, TaskSwitch
from wrappers.sb3 import SB3VecEnv, VecInferredReward


def collector(env, algorithm=SAC, buffer_size=2000):
    settings = {"learning_starts": 10**6, "train_freq": 10, "policy_kwargs": {"net_arch": [4]}}
    return algorithm("MlpPolicy", env, seed=0, buffer_size=buffer_size, **settings)


def stored(model):
    """The stored rewards, and what those steps of `Drift` earned."""
    buffer = model.replay_buffer
    size = buffer.size()
    observations, actions = buffer.observations[:size, :, -2:], buffer.actions[:size]
    return buffer.rewards[:size].ravel(), truth(observations.reshape(-1, 2), actions.reshape(-1, 1))


def late():
    return DelayedReward(Drift(), 17, "carry")


def switching(at=50):
    tasks = [{"reward": [1]}, {"reward": lambda outcome: -(outcome[0] ** 2)}]
    return TaskSwitch(Drift(), tasks, at=at, clock="total")


INFERRING = {
    "one env": (lambda: InferredReward(late()), 800),
    "a fit for each env": (lambda: make_vec_env(late, 2, wrapper_class=InferredReward), 1600),
    "shared, normalised and stacked": (
        lambda: VecNormalize(VecFrameStack(VecInferredReward(make_vec_env(late, 4)), 2)),
        800,
    ),
    "Gymnasium's vector env": (
        lambda: SB3VecEnv(wrappers.vector.InferredReward(gym.vector.SyncVectorEnv([late] * 4))),
        800,
    ),
}


@pytest.mark.parametrize("name", INFERRING)
def test_every_stored_step_gets_its_inferred_reward(name):
    make, steps = INFERRING[name]
    model = collector(make()).learn(steps, callback=RelabelCallback())
    rewards, earned = stored(model)
    assert np.mean((rewards - earned) ** 2) < 0.01 * earned.var()
    assert model.logger.name_to_value["rollout/held_out_score"] > 0.9


@pytest.mark.long
def test_what_arrived_is_put_back_once_the_fit_stops_predicting():
    env = InferredReward(late())
    model = collector(env).learn(500, callback=RelabelCallback())
    arrived = stored(model)[0].copy()
    model.learn(300, callback=RelabelCallback(), reset_num_timesteps=False)
    assert not np.allclose(stored(model)[0][:500], arrived)
    env.unwrapped.noise_only = True
    model.learn(500, callback=RelabelCallback(), reset_num_timesteps=False)
    assert np.array_equal(stored(model)[0][:500], arrived)


@pytest.mark.parametrize(
    "make",
    [
        switching,
        lambda: VecNormalize(make_vec_env(switching, 2)),
        pytest.param(lambda: make_vec_env(switching, 2, vec_env_cls=SubprocVecEnv), marks=pytest.mark.long),
    ],
)
def test_a_task_switch_rescores_a_buffer_that_has_wrapped_around(make):
    model = collector(make(), buffer_size=36)
    model.learn(40 * model.n_envs, callback=RelabelCallback())
    rewards, earned = stored(model)
    assert rewards == pytest.approx(earned, abs=1e-4)
    model.learn(20 * model.n_envs, callback=RelabelCallback(), reset_num_timesteps=False)
    rewards, earned = stored(model)
    assert rewards == pytest.approx(-(earned**2), abs=1e-3)
    model.env.close()


def test_a_saved_buffer_is_relabelled_after_set_phase(tmp_path):
    collector(switching(None)).learn(30, callback=RelabelCallback()).save_replay_buffer(tmp_path / "buffer")
    model = collector(env := switching(None))
    model.load_replay_buffer(tmp_path / "buffer")
    env.set_phase(1)
    rewards, earned = stored(model.learn(10, callback=RelabelCallback()))
    assert rewards.size == 40
    assert rewards == pytest.approx(-(earned**2), abs=1e-3)


def test_a_checkpoint_from_the_middle_of_a_rollout_resumes(tmp_path):
    checkpoints = CheckpointCallback(25, tmp_path, "at", save_replay_buffer=True)
    collector(switching()).learn(30, callback=[checkpoints, RelabelCallback()])
    model = collector(switching(at=5))
    model.load_replay_buffer(tmp_path / "at_replay_buffer_25_steps.pkl")
    rewards, earned = stored(model.learn(20, callback=RelabelCallback()))
    assert rewards.size == 44
    assert rewards == pytest.approx(-(earned**2), rel=1e-4, abs=1e-5)


def test_a_whole_lap_of_the_buffer_without_the_callback_is_noticed():
    model = collector(switching(), buffer_size=20).learn(20, callback=RelabelCallback())
    model.learn(20, reset_num_timesteps=False)
    with pytest.raises(InputError, match="without RelabelCallback"):
        model.learn(20, callback=RelabelCallback())


def test_a_switch_of_one_of_our_envs_is_followed():
    env = gym.make("TwoTaskOnline-v0", means=[[[1, 0], [0, 1]]])
    env = TaskSwitch(env, [{"reward": [1, 0]}, {"reward": [0, 1]}], at=25, clock="total")
    buffer = collector(env, DQN).learn(40, callback=RelabelCallback()).replay_buffer
    assert np.array_equal(buffer.rewards[:40, 0], buffer.actions[:40, 0, 0])


def test_relabelling_repairs_what_a_delay_does_to_learning():
    """A row of the manual's table, on fewer steps. The best path takes 13 steps, and never arriving costs 100."""
    runs = runpy.run_path(
        str(ROOT / "benchmarks" / "deep_rl_runs.py")
    )  # some libraries install a `benchmarks`
    problem = runs["PROBLEMS"]["CliffWalking, Q-learning"]._replace(steps=5000)
    ignored, inferred = (
        runs["train_table"](problem, wrap(DelayedReward(problem.make(), 10)), method, seed=0)[-1]
        for wrap, method in ((gym.Wrapper, "ignored"), (InferredReward, "inferred"))
    )
    assert ignored <= -100
    assert inferred > -20


class StopAt(BaseCallback):
    def _on_step(self):
        return self.num_timesteps != 55


def test_a_step_that_was_never_stored_leaves_no_record():
    model = collector(switching(), buffer_size=36).learn(100, callback=[RelabelCallback(), StopAt()])
    rewards, earned = stored(model)
    assert rewards == pytest.approx(-(earned**2), abs=1e-3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PPO("MlpPolicy", InferredReward(late())), "no replay buffer"),
        (lambda: collector(Drift()), "nothing to relabel"),
        (lambda: collector(TaskSwitch(Drift(), [{"reward": [1]}])), "nothing to relabel"),
        (lambda: collector(BaggedReward(switching())), "put InferredReward outside"),
        (lambda: collector(switching()).learn(10), "collected without RelabelCallback"),
        (
            lambda: collector(gym.wrappers.TransformReward(switching(), lambda r: 2 * r)),
            "changes the rewards",
        ),
        (lambda: VecInferredReward(VecNormalize(make_vec_env(late))), "put it outside"),
        (lambda: VecInferredReward(make_vec_env(Drift)), "nothing late"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make().learn(10, callback=RelabelCallback())
