"""Whatever stands between an env and a Stable-Baselines3 model, its score and its log are those of the env."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers as standard
from gymnasium.vector import AutoresetMode
from stable_baselines3 import A2C, DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)

import seqtask_lab
import wrappers.vector
from agents.sb3 import LogCallback, SB3Agent, action_probabilities
from seqtask_envs import InputError, Log
from tests.helpers import Skip, play
from wrappers import DelayedReward, RecordLog
from wrappers.sb3 import SB3VecEnv

SHORT = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "seed": 0}
LEARNS = {"n_steps": 64, "batch_size": 64, "n_epochs": 4, "learning_rate": 3e-3, "gamma": 0, "seed": 0}
FAR = {"features": [[100.0], [102.0]], "labels": [0, 1]}


def far_features():
    return gym.make("seqtask_envs:FeatureBandit-v0", **FAR)


def flip(env):
    return standard.TransformAction(env, lambda action: 1 - action, None)


def shifted(envs):
    return standard.vector.VectorizeTransformObservation(
        envs, standard.TransformObservation, func=lambda row: row - 101, observation_space=None
    )


def logged(model, steps):
    model.learn(steps, callback=(callback := LogCallback()))
    return callback.log


def assert_same_steps(log, plain):
    """A `VecEnv` has rewards in single precision, and cannot end an episode in both ways at once."""
    for name in ("observations", "next_observations", "actions", "episodes", "terminated", "contexts"):
        assert np.array_equal(getattr(log, name), getattr(plain, name)), name
    assert log.rewards == pytest.approx(plain.rewards)
    assert log.outcomes == pytest.approx(plain.outcomes)


@pytest.fixture(scope="module")
def normalised():
    return PPO("MlpPolicy", VecNormalize(DummyVecEnv([far_features])), **LEARNS).learn(768)


def test_a_model_under_vec_normalize_is_scored_on_what_it_was_trained_on(normalised):
    env = far_features().unwrapped
    seen = normalised.get_env().obs_rms.count
    assert env.regret(normalised) == env.regret(SB3Agent(normalised, deterministic=True)) == 0
    assert env.regret(SB3Agent(normalised)) < 0.05
    assert action_probabilities(normalised, FAR["features"]).argmax(axis=1).tolist() == [0, 1]
    assert {reward for _, _, reward, _ in play(env, SB3Agent(normalised, deterministic=True), 20)} == {1}
    assert normalised.get_env().obs_rms.count == seen


def test_a_saved_model_needs_its_statistics(normalised, tmp_path):
    normalised.save(tmp_path / "ppo.zip")
    normalised.get_env().save(tmp_path / "statistics.pkl")
    DQN("MlpPolicy", VecNormalize(DummyVecEnv([far_features])), buffer_size=99).learn(8).save(
        tmp_path / "dqn.zip"
    )
    DQN("MlpPolicy", far_features(), buffer_size=99).learn(8).save(tmp_path / "raw.zip")
    env = far_features().unwrapped
    experiment = {"env": env, "agents": [{"kind": "sb3", "path": str(tmp_path / "ppo.zip")}]}
    for use in (
        lambda: env.regret(PPO.load(tmp_path / "ppo.zip")),
        lambda: env.regret(PPO.load(tmp_path / "ppo.zip", far_features())),
        lambda: SB3Agent(DQN.load(tmp_path / "dqn.zip")),
        lambda: seqtask_lab.run(experiment),
    ):
        with pytest.raises(InputError, match="trained under VecNormalize"):
            use()
    statistics = VecNormalize.load(tmp_path / "statistics.pkl", DummyVecEnv([far_features]))
    assert env.regret(PPO.load(tmp_path / "ppo.zip", statistics)) == 0
    assert env.regret(DQN.load(tmp_path / "raw.zip")) == 0.5


@pytest.mark.parametrize(
    "make",
    [
        lambda: flip(standard.NormalizeObservation(Rewrites(far_features()))),
        lambda: standard.DtypeObservation(
            gym.make("FeatureBandit-v0", features=[[0.9], [1]], labels=[0, 1]), np.int32
        ),
        lambda: standard.FlattenObservation(flip(gym.make("TwoTaskOnline-v0", means=[[1, 0], [0, 1]]))),
        lambda: SB3VecEnv(shifted(gym.make_vec("FeatureBandit-v0", 1, **FAR))),
    ],
)
def test_a_model_under_gymnasiums_wrappers_is_scored_through_them(make):
    env = make()
    model = PPO("MlpPolicy", env, **LEARNS).learn(768)
    scorer = env.env.unwrapped.single if isinstance(env, SB3VecEnv) else env.unwrapped
    assert scorer.regret(model) == 0
    assert scorer.regret(SB3Agent(model)) < 0.05


class Rewrites(gym.Wrapper):
    def __init__(self, env, action=int, observation=np.copy):
        super().__init__(env)
        self.functions = action, observation

    def step(self, action):
        observation, reward, *rest = self.env.step(self.functions[0](action))
        return self.functions[1](observation), 2 * reward, *rest


class Halves(VecEnvWrapper):
    def reset(self):
        return self.venv.reset() / 2

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations / 2, rewards / 2, dones, infos


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: VecFrameStack(DummyVecEnv([far_features]), 2), "stacked frames"),
        (lambda: standard.FrameStackObservation(far_features(), 2), "FrameStackObservation"),
        (lambda: standard.DelayObservation(far_features(), 1), "DelayObservation"),
        (lambda: Halves(DummyVecEnv([far_features])), "Halves"),
        (lambda: standard.StickyAction(far_features(), 0.5), "StickyAction"),
        (lambda: Rewrites(far_features(), action=lambda action: 1 - action), "Rewrites"),
        (lambda: Rewrites(far_features(), observation=np.negative), "Rewrites"),
        (
            lambda: standard.TransformObservation(
                env := far_features(), lambda x: x + env.np_random.random(), None
            ),
            "does not always give the same result",
        ),
    ],
)
def test_a_model_without_an_exact_score_is_refused(make, message):
    model = PPO("MlpPolicy", make(), **SHORT)
    for policy in (lambda: model, lambda: SB3Agent(model)):
        with pytest.raises(InputError, match=message):
            far_features().unwrapped.regret(policy())


def test_an_agent_stacks_and_normalises_as_its_env_did():
    envs = VecNormalize(VecFrameStack(VecMonitor(DummyVecEnv([lambda: gym.make("CartPole-v1")])), 3))
    model = PPO("MlpPolicy", envs, **SHORT).learn(64)
    envs.training = False
    envs.seed(3)
    inputs, agent, env = envs.reset(), SB3Agent(model, seed=0), gym.make("CartPole-v1")
    seen, ends = env.reset(seed=3)[0], 0
    for _ in range(80):
        expected = model.policy.get_distribution(model.policy.obs_to_tensor(inputs)[0]).distribution.probs
        assert agent.probabilities(seen) == pytest.approx(expected.detach().numpy()[0], abs=1e-7)
        action = agent.act(seen)
        inputs = envs.step(np.array([action]))[0]
        seen, *rest = env.step(action)
        agent.observe(seen, *rest)
        if rest[1]:
            seen, ends = env.reset()[0], ends + 1
    assert ends > 1


@pytest.mark.parametrize(
    "wrap",
    [
        lambda envs: VecNormalize(envs, clip_obs=0.5),
        lambda envs: VecFrameStack(envs, 3),
        lambda envs: VecNormalize(VecFrameStack(envs, 3)),
        Halves,
    ],
)
@pytest.mark.parametrize(
    ("algorithm", "name"), [(PPO, "CartPole-v1"), (DQN, "FeatureBandit-v0"), (SAC, "Pendulum-v1")]
)
def test_the_log_is_the_envs_own(algorithm, name, wrap):
    envs = [RecordLog(gym.make(name, max_episode_steps=12)) for _ in range(2)]
    settings = SHORT if algorithm is PPO else {"buffer_size": 99, "seed": 0}
    inner = DummyVecEnv([lambda env=env: env for env in envs])
    assert_same_steps(
        logged(algorithm("MlpPolicy", wrap(inner), **settings), 64), Log.join([env.log for env in envs])
    )
    assert "step_wait" not in vars(inner)


def test_an_evaluation_on_the_training_env_ends_the_episode():
    envs = VecNormalize(DummyVecEnv([lambda: gym.make("CartPole-v1")]))
    callbacks = [
        EvalCallback(envs, n_eval_episodes=1, eval_freq=5, verbose=0, warn=False),
        LogCallback(),
        LogCallback(),
    ]
    PPO("MlpPolicy", envs, **SHORT).learn(16, callback=callbacks)
    assert callbacks[1].log == callbacks[2].log
    assert callbacks[1].log.episodes.tolist() == [0] * 5 + [1] * 5 + [2] * 5 + [3]


@pytest.mark.parametrize("algorithm", [A2C, DQN])
def test_an_episode_ends_where_the_env_is_replaced(algorithm):
    first, second = (RecordLog(gym.make("CartPole-v1")) for _ in range(2))
    model = algorithm(
        "MlpPolicy", first, seed=0, **({"n_steps": 4} if algorithm is A2C else {"buffer_size": 99})
    )
    callback = LogCallback()
    model.learn(4, callback).learn(4, callback, reset_num_timesteps=False)
    model.set_env(second)
    model.learn(4, callback, reset_num_timesteps=False)
    assert callback.log.episodes.tolist() == [0] * 8 + [1] * 4
    assert_same_steps(callback.log, Log.join([first.log, second.log]))


def flipped_bandit():
    return flip(gym.make("seqtask_envs:TwoTaskOnline-v0", means=[[1, 0]]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: DummyVecEnv([flipped_bandit]),
        lambda: SubprocVecEnv([flipped_bandit], "fork"),
        lambda: SB3VecEnv(gym.vector.SyncVectorEnv([flipped_bandit])),
        lambda: SB3VecEnv(gym.vector.AsyncVectorEnv([flipped_bandit], context="fork")),
    ],
)
def test_a_log_under_renamed_actions_has_the_models_own(make):
    envs = make()
    log = logged(PPO("MlpPolicy", envs, **SHORT), 16)
    envs.close()
    assert log.actions.tolist() == log.rewards.tolist()
    assert log.propensities == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    "kind", [gym.vector.SyncVectorEnv, functools.partial(gym.vector.AsyncVectorEnv, context="fork")]
)
def test_a_vector_log_under_renamed_actions_has_the_agents_own(kind):
    envs = wrappers.vector.RecordLog(kind([flipped_bandit]))
    envs.reset(seed=0)
    for action in (0, 1, 1):
        envs.record_probabilities([[0.25, 0.75]])
        envs.step([action])
    envs.close()
    assert (envs.log.actions.tolist(), envs.log.propensities.tolist()) == ([0, 1, 1], [0.25, 0.75, 0.75])


def test_envs_in_other_processes_are_logged_from_their_first_observation():
    def log(kind):
        envs = VecFrameStack(VecNormalize(kind([lambda: gym.make("CartPole-v1")])), 2)
        found = logged(PPO("MlpPolicy", envs, **SHORT), 32)
        envs.close()
        return found

    assert log(functools.partial(SubprocVecEnv, start_method="fork")) == log(DummyVecEnv)


def test_what_other_processes_hide_is_refused():
    envs = SubprocVecEnv([lambda: Skip(flipped_bandit())], "fork")
    model = PPO("MlpPolicy", envs, **SHORT)
    with pytest.raises(InputError, match="several steps for one"):
        logged(model, 16)
    with pytest.raises(InputError, match="in another process"):
        flipped_bandit().unwrapped.regret(model)
    envs.close()


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_shared_buffer_does_not_overwrite_stored_observations(mode):
    def make():
        return gym.make("TwoTaskOnline-v0", means=[[1, 0], [0, 1]], horizon=9)

    envs = SB3VecEnv(gym.vector.SyncVectorEnv([make] * 2, copy=False, autoreset_mode=mode))
    stored = PPO("MlpPolicy", envs, gamma=0, **SHORT).learn(32).rollout_buffer
    assert np.array_equal(stored.observations.ravel() == stored.actions.ravel(), stored.rewards.T.ravel())


@pytest.mark.parametrize("wrap", [standard.vector.NormalizeReward, standard.vector.NormalizeObservation])
def test_gymnasiums_vector_normalisation_is_refused(wrap):
    if "reset" not in vars(wrap):
        pytest.skip("in this Gymnasium, a reset leaves the wrapper's statistics alone")
    with pytest.raises(InputError, match="VecNormalize"):
        SB3VecEnv(wrap(gym.make_vec("CartPole-v1", 2, "sync")))


@pytest.mark.parametrize(
    ("env", "checkpoints"),
    [
        ({"id": "CartPole-v1"}, [400]),
        ({"id": "LinearMDP-v0", "horizon": 100, "stages": 4}, [100]),
        ({"id": "TwoTaskBandit-v0", "horizon": 400}, [400]),
    ],
)
@pytest.mark.parametrize("mixed", [False, True])
def test_an_experiment_follows_the_schedules_of_learn(env, checkpoints, mixed, monkeypatch):
    rates = []
    on_step = DQN._on_step
    monkeypatch.setattr(DQN, "_on_step", lambda model: (on_step(model), rates.append(model.exploration_rate)))
    settings = {"exploration_fraction": 0.5, "learning_starts": 1000, "buffer_size": 500}
    agent = {"kind": "sb3", "algorithm": "DQN", "settings": settings}
    agent = {"kind": "mixed", "base": agent} if mixed else agent
    seqtask_lab.run({"env": env, "checkpoints": checkpoints, "agents": [agent], "replicates": 1}, workers=1)
    DQN("MlpPolicy", "CartPole-v1", **settings).learn(400)
    assert rates[:400] == pytest.approx(rates[400:])
    assert (rates[99], rates[199]) == pytest.approx((0.525, 0.05))


def test_a_seed_among_the_settings_is_not_dropped():
    with pytest.raises(InputError, match=r"settings\.seed"):
        seqtask_lab.run(
            {"env": {"id": "TwoTaskBandit-v0"}, "agents": [{"kind": "sb3", "settings": {"seed": 1}}]}
        )


def test_a_model_keeps_its_logger(capsys):
    env = gym.make("TwoTaskOnline-v0")
    model = PPO("MlpPolicy", env, verbose=1, **SHORT)
    play(env, agent := SB3Agent(model, learn=True), 20)
    capsys.readouterr()
    model.learn(16)
    assert "total_timesteps" in capsys.readouterr().out
    model.set_logger(own := Logger(None, []))
    play(env, agent, 20)
    assert (model.logger, own.name_to_value) == (own, {})


def test_a_monitor_inside_the_delay_reports_what_was_delivered():
    keywords = {
        "env_kwargs": {"means": [[1, 1]], "horizon": 10},
        "wrapper_kwargs": {"delay": 4, "on_end": "drop"},
    }
    envs = make_vec_env("TwoTaskOnline-v0", wrapper_class=DelayedReward, **keywords)
    envs.reset()
    assert [envs.step(np.zeros(1, int))[3][0] for _ in range(10)][-1]["episode"]["r"] == 6
    assert evaluate_policy(PPO("MlpPolicy", envs), envs, 2) == (6, 0)


def test_hindsight_replay_works_through_the_adapter():
    envs = SB3VecEnv(gym.vector.SyncVectorEnv([lambda: BitFlippingEnv(4)] * 2))
    model = DQN("MultiInputPolicy", envs, replay_buffer_class=HerReplayBuffer, buffer_size=999, seed=0)
    assert model.learn(140)._n_updates > 0
