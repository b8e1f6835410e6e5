import functools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv

import seqtask_lab
import wrappers.vector
from agents import IPWLearner
from agents.sb3 import LogCallback, SB3Agent, action_probabilities
from seqtask_envs import InputError
from tests.helpers import IDS, STACKS, build, play, python, row
from wrappers.sb3 import SB3VecEnv

MEANS = [[0.6, 0.4], [0.4, 0.6]]
SETTINGS = {"n_steps": 64, "batch_size": 256, "n_epochs": 4, "learning_rate": 1e-3, "seed": 0}
SHORT = {
    PPO: {"n_steps": 32, "batch_size": 32, "n_epochs": 1},
    A2C: {"n_steps": 32},
    DQN: {"learning_starts": 48, "buffer_size": 500},
}


@pytest.mark.parametrize("name", [*IDS, *STACKS])
def test_all_three_train_with_no_glue(name):
    for algorithm, settings in SHORT.items():
        model = algorithm("MlpPolicy", build(name) if name in STACKS else name, seed=0, **settings)
        before = model.policy.parameters_to_vector()
        assert not np.array_equal(model.learn(64).policy.parameters_to_vector(), before)


@pytest.mark.parametrize(("delay", "gamma"), [(0, 0), (3, 0.9)])
def test_ppo_learns_the_best_action_in_each_context(delay, gamma):
    envs = gym.make_vec("TwoTaskOnline-v0", 8, means=MEANS)
    late = wrappers.vector.DelayedReward(envs, delay) if delay else envs
    model = PPO("MlpPolicy", SB3VecEnv(late), gamma=gamma, **SETTINGS).learn(40_960 if delay else 20_480)
    assert action_probabilities(model, [0, 1]).diagonal().min() > 0.95
    assert envs.single.regret(SB3Agent(model)) < 0.01
    assert envs.single.regret(model) == 0


def test_every_id_works_in_spawned_workers():
    """Each worker steps every id, which saves starting a process for each."""
    envs = SubprocVecEnv([functools.partial(gym.make, "seqtask_envs:DelayedBandit-v0", delay=0)], "spawn")
    envs.reset()
    assert len(envs.step(np.array([0]))[3][0]["arrivals"]) == 1
    envs.close()

    def make():
        import gymnasium

        for name in IDS:
            env = gymnasium.make(f"seqtask_envs:{name}")
            env.reset(seed=0)
            env.step(0)
        return gymnasium.make("seqtask_envs:DelayedBandit-v0", noise="gaussian")

    spawned = gym.vector.AsyncVectorEnv([make] * 2, context="spawn")
    native = gym.make_vec("DelayedBandit-v0", 2, noise="gaussian")
    arrivals = [
        (env.reset(seed=0), [env.step([0, 1])[4]["arrivals"].tolist() for _ in range(60)])[1]
        for env in (spawned, native)
    ]
    spawned.close()
    assert arrivals[0] == arrivals[1]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_adapter_gives_the_steps_of_dummy_vec_env(mode):
    keywords = {"horizon": 7, "deploy_horizon": 3}
    ours = SB3VecEnv(gym.make_vec("TwoTaskBandit-v0", 3, autoreset_mode=mode, **keywords))
    traces = []
    for envs in (ours, make_vec_env("TwoTaskBandit-v0", 3, env_kwargs=keywords)):
        envs.seed(5)
        trace = [envs.reset().tolist()]
        for step in range(35):
            if step == 22:
                trace.append(envs.env_method("set_phase", "deploy"))
            *parts, infos = envs.step(np.array([0, 1, step % 2]))
            ends = [
                (int(info.get("terminal_observation", -1)), info.get("TimeLimit.truncated", False))
                for info in infos
            ]
            trace.append(
                ([part.tolist() for part in parts], ends, [info["outcome"].tolist() for info in infos])
            )
        traces.append(trace)
    assert traces[0] == traces[1]
    assert np.shape(ours.env_method("action_masks")) == (3, 2)


def test_a_monitor_outside_the_delay_logs_what_was_delivered():
    env = Monitor(
        wrappers.DelayedReward(Monitor(gym.make("TwoTaskOnline-v0", means=[[1, 1]], horizon=10)), 4, "drop")
    )
    env.reset(seed=0)
    assert [env.step(0) for _ in range(10)][-1][4]["episode"]["r"] == 6


def test_the_callback_logs_propensities_at_the_time_of_each_action():
    class Watching(LogCallback):
        def _on_step(self):
            seen.append(self.locals["log_probs"].exp().numpy())
            return super()._on_step()

    seen, env = [], gym.make_vec("TwoTaskOnline-v0", 8, means=[[[0.9, 0.1], [0.1, 0.9]]])
    PPO("MlpPolicy", SB3VecEnv(env), gamma=0, **SETTINGS).learn(2048, callback := Watching())
    assert callback.log.propensities == pytest.approx(np.transpose(seen).ravel(), abs=1e-6)
    assert np.ptp(callback.log.probabilities[:, 0]) > 0.05
    assert env.single.simple_regret(IPWLearner(env.single).fit(callback.log)) == 0


def test_the_callback_logs_dqn_as_epsilon_greedy():
    model = DQN(
        "MlpPolicy", "TwoTaskOnline-v0", learning_starts=50, exploration_final_eps=0.4, train_freq=50, seed=0
    )
    log = model.learn(1500, callback := LogCallback()) and callback.log
    assert set(log.propensities[:50]) == {0.5}
    assert set(log.propensities[200:].round(9)) == {0.2, 0.8}
    assert (log.propensities[200:] < 0.5).mean() == pytest.approx(0.2, abs=4 * 0.4 / 1300**0.5)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (PPO, {"n_steps": 128, "n_epochs": 4, "learning_rate": 2e-3}),
        (A2C, {"n_steps": 16, "learning_rate": 3e-3}),
        (DQN, {"train_freq": 16, "learning_rate": 3e-3}),
    ],
)
def test_a_model_learns_behind_act_and_observe(algorithm, settings):
    env = gym.make("TwoTaskOnline-v0", means=[[0.9, 0.1], [0.1, 0.9]])
    agent = SB3Agent(
        algorithm("MlpPolicy", env, gamma=0, seed=0, **settings), seed=0, learn=True, total_timesteps=1000
    )
    play(env, agent, 1000)
    assert env.unwrapped.regret(pickle.loads(pickle.dumps(agent))) < 0.1


def test_models_in_an_experiment_file(tmp_path):
    model = PPO("MlpPolicy", env := gym.make("TwoTaskOnline-v0"), seed=0)
    model.save(tmp_path / "model.zip")
    (tmp_path / "e.toml").write_text(
        'replicates = 2\nenv = {id = "TwoTaskOnline-v0", horizon = 100}\n'
        '[[agents]]\nname = "saved"\nkind = "sb3"\npath = "model.zip"\noffline = {kind = "ipw"}\n'
        '[[agents]]\nname = "new"\nkind = "sb3"\nalgorithm = "A2C"\nsettings = {gamma = 0}\n'
    )
    summary = seqtask_lab.run(tmp_path / "e.toml").summary
    frozen = row(summary, "cumulative_regret", 100, agent="saved")["mean"]
    assert frozen == pytest.approx(env.unwrapped.cumulative_regret(SB3Agent(model), 100))
    assert row(summary, "cumulative_regret", 100, agent="new")["se"] > 0


def test_without_the_extra_the_message_says_how_to_install_it():
    code = "import sys; sys.modules['stable_baselines3'] = None; import agents, wrappers.vector; import agents.sb3"
    assert 'pip install ".[sb3]"' in python("-c", code).stderr


def test_a_trained_model_goes_on_learning_as_an_agent():
    model = PPO("MlpPolicy", env := gym.make("TwoTaskOnline-v0"), **SHORT[PPO]).learn(32)
    before = model.policy.parameters_to_vector()
    play(env, SB3Agent(model, learn=True), 32)
    assert not np.array_equal(model.policy.parameters_to_vector(), before)
    with pytest.raises(InputError, match="the model observes Discrete"):
        gym.make("TwoTaskOnline-v0", means=[[0.5, 0.5]] * 3).unwrapped.regret(model)


@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
def test_the_adapter_sets_the_phase(mode):
    envs = SB3VecEnv(gym.make_vec("TwoTaskBandit-v0", 2, vectorization_mode=mode))
    envs.reset()
    envs.env_method("set_phase", "deploy")
    assert [info["task"] for info in envs.step(np.zeros(2, int))[3]] == envs.get_attr("task_index") == [1, 1]
