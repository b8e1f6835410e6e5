"""sb3-contrib's algorithms, other observation spaces, and the whole of SB3's `VecEnv`."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode
from packaging.version import Version
from sb3_contrib import QRDQN, TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from agents.sb3 import LogCallback, SB3Agent, action_probabilities
from seqtask_envs import InputError
from tests.helpers import play
from wrappers.sb3 import SB3VecEnv

SHORT = {"n_steps": 16, "batch_size": 16, "seed": 0}


def logged(model, steps):
    callback = LogCallback()
    model.learn(steps, callback=callback)
    return callback.log


def test_masked_actions_have_no_probability():
    env = gym.make("TwoTaskOnline-v0", means=[[0.5] * 3], tasks=[{"actions": [1, 2]}])
    model = MaskablePPO("MlpPolicy", env, **SHORT)
    assert logged(model, 16).probabilities == pytest.approx(np.tile([0, 0.5, 0.5], (16, 1)), abs=0.01)
    assert env.unwrapped.regret(model) == 0
    with pytest.raises(InputError, match="masks"):
        SB3Agent(model)


def test_a_recurrent_models_probabilities_are_those_that_it_acted_on():
    env = gym.make("TwoTaskOnline-v0", horizon=7)
    model = RecurrentPPO(
        "MlpLstmPolicy", env, learning_rate=0.03, policy_kwargs={"lstm_hidden_size": 8}, **SHORT
    )
    log = logged(model, 32)
    assert log.propensities[16:] == pytest.approx(np.exp(model.rollout_buffer.log_probs.ravel()), rel=1e-4)
    assert len(play(env, SB3Agent(model), 10)) == 10


@pytest.mark.parametrize(
    "make",
    [
        lambda env: QRDQN("MlpPolicy", env, learning_starts=8, buffer_size=99, seed=0),
        lambda env: TRPO("MlpPolicy", env, **SHORT),
    ],
)
def test_other_algorithms_are_logged_and_trained(make):
    env = gym.make("TwoTaskOnline-v0")
    assert logged(make(env), 32).probabilities.sum(axis=1) == pytest.approx(np.ones(32))
    model = make(env)
    before = model.policy.parameters_to_vector()
    play(env, SB3Agent(model, learn=True), 32)
    assert not np.array_equal(model.policy.parameters_to_vector(), before)


def test_a_model_without_discrete_actions_has_no_probabilities():
    model = SAC("MlpPolicy", "Pendulum-v1", buffer_size=9)
    assert SB3Agent(model).probabilities(np.zeros(3)) is None
    with pytest.raises(InputError, match="Discrete actions"):
        action_probabilities(model, [np.zeros(3)])


class Noisy(FlattenExtractor):
    def __init__(self, space):
        super().__init__(space)
        self.flatten = torch.nn.Sequential(self.flatten, torch.nn.BatchNorm1d(2), torch.nn.Dropout(0.5))


def test_a_network_is_scored_in_evaluation_mode():
    env = gym.make("TwoTaskOnline-v0")
    model = PPO("MlpPolicy", env, policy_kwargs={"features_extractor_class": Noisy}, **SHORT).learn(16)
    for policy in (SB3Agent(model), model):
        assert len({env.unwrapped.simple_regret(policy) for _ in range(9)}) == 1
        assert model.policy.training


def test_training_by_episodes_takes_as_many_gradient_steps_as_learn():
    def model():
        settings = {
            "train_freq": (3, "episode"),
            "gradient_steps": -1,
            "learning_starts": 0,
            "buffer_size": 99,
        }
        return DQN("MlpPolicy", gym.make("TwoTaskOnline-v0", horizon=10), batch_size=4, seed=0, **settings)

    stepped = model()
    play(gym.make("TwoTaskOnline-v0", horizon=10), SB3Agent(stepped, learn=True), 90)
    assert stepped._n_updates == model().learn(90)._n_updates == 90


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_episode_statistics_survive(mode):
    if mode is AutoresetMode.SAME_STEP and Version(gym.__version__) < Version("1.4"):
        pytest.skip("this Gymnasium's own wrapper misses an episode's first step in that mode")
    envs = gym.make_vec("CartPole-v1", 4, "sync", vector_kwargs={"autoreset_mode": mode})
    envs = SB3VecEnv(gym.wrappers.vector.RecordEpisodeStatistics(envs))
    envs.seed(0)
    envs.reset()
    returns = np.zeros(4)
    pairs = []
    for actions in np.random.default_rng(0).integers(2, size=(150, 4)):
        _, rewards, ended, infos = envs.step(actions)
        returns += rewards
        pairs += [(infos[env]["episode"]["r"], returns[env]) for env in np.flatnonzero(ended)]
        returns[ended] = 0
    reported, counted = zip(*pairs, strict=True)
    assert len(pairs) > 12
    assert reported == counted


def test_dict_observations():
    def in_a_dict(env):
        space = gym.spaces.Dict({"state": env.observation_space})
        return gym.wrappers.TransformObservation(env, lambda seen: {"state": seen}, space)

    envs = SB3VecEnv(gym.make_vec("CartPole-v1", 2, "sync", wrappers=[in_a_dict]))
    log = logged(PPO("MultiInputPolicy", envs, **SHORT), 96)
    assert (len(log), log.episodes.max() > 1) == (96, True)


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_attributes_and_methods_of_the_envs(mode):
    envs = SB3VecEnv(gym.make_vec("TwoTaskBandit-v0", 2, mode))
    assert (envs.has_attr("set_phase"), envs.has_attr("nothing")) == (True, False)
    envs.env_method("set_phase", "deploy")
    envs.reset()
    assert [info["task"] for info in envs.step(np.zeros(2, int))[3]] == [1, 1]


def test_each_env_gets_its_own_options():
    envs = SB3VecEnv(gym.make_vec("CartPole-v1", 2, "sync"))
    envs.set_options([{"low": 0.01, "high": 0.01}, {"low": -0.02, "high": -0.02}])
    assert envs.reset()[:, 0].tolist() == pytest.approx([0.01, -0.02])


@pytest.mark.skipif(Version(np.__version__) < Version("2.1"), reason="NumpyToTorch needs NumPy 2.1")
def test_arrivals_become_tensors():
    envs = gym.make_vec("DelayedBandit-v0", 2, means=[1, 1], delay=1)
    envs = gym.wrappers.vector.NumpyToTorch(envs)
    envs.reset(seed=0)
    rewards = [envs.step(torch.zeros(2, dtype=torch.int64))[1] for _ in range(2)]
    assert torch.stack(rewards).tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    "make",
    [
        lambda envs: MaskablePPO("MlpPolicy", envs, **SHORT),
        lambda envs: RecurrentPPO("MlpLstmPolicy", envs, policy_kwargs={"lstm_hidden_size": 8}, **SHORT),
        lambda envs: QRDQN("MlpPolicy", envs, learning_starts=8, buffer_size=99, seed=0),
    ],
)
def test_under_vec_normalize_the_log_and_the_score_are_the_envs_own(make):
    env = gym.make("FeatureBandit-v0", features=[[100.0], [102.0]], labels=[0, 1])
    model = make(envs := VecNormalize(DummyVecEnv([lambda: env])))
    log = logged(model, 32)
    assert np.array_equal(log.rewards, log.actions == (log.observations[:, 0] == 102))
    inputs = envs.normalize_obs(np.array([[100.0], [102.0]]))
    wrong = [model.predict(row, deterministic=True)[0] != label for label, row in enumerate(inputs)]
    assert env.unwrapped.regret(model) == np.mean(wrong)
