import dataclasses
import random
import tomllib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

import agents
import seqtask_lab
import wrappers
from agents.sb3 import SB3Learner
from seqtask_envs import InputError
from tests.helpers import ROOT, SWAP

LONG = pytest.mark.long
SMALL = {"policy_kwargs": {"net_arch": [16, 16]}, "batch_size": 32, "learning_rate": 0.01}


class Aim(gym.Env):
    """One step, whose outcomes are best at the actions 11 and 13, in a range that is far from the model's own."""

    observation_space = gym.spaces.Box(0, 1, (1, 1))
    action_space = gym.spaces.Box(10, 14, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones((1, 1), np.float32), {}

    def step(self, action):
        outcome = -((action[0] - np.array([11.0, 13.0])) ** 2)
        action[:] = 0  # an env may do so
        return np.ones((1, 1), np.float32), outcome[0], True, False, {"outcome": outcome}


class Stay(gym.Env):
    """Action 0 pays 1 and goes on, action 1 pays 1.5 and ends the episode, and action 2 pays 9 and ends it."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, (1.0, 1.5, 9.0)[action], action > 0, False, {}


def stay():
    return gym.wrappers.TimeLimit(Stay(), 1)


def aim(**switch):
    return wrappers.TaskSwitch(Aim(), SWAP, **switch)


def uniform_log(env, steps=200):
    env = wrappers.RecordLog(env)
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(steps):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
    return env.log


def q_values(model):
    with torch.no_grad():
        if hasattr(model, "q_net"):
            return model.q_net(torch.zeros(1))[0].numpy()
        return model.quantile_net(torch.zeros(1))[0].mean(axis=0).numpy()


def test_box_actions_are_learnt_in_the_envs_units_from_a_saved_log(tmp_path):
    seqtask_lab.save_log(uniform_log(aim()), tmp_path / "log.parquet")
    learner = SB3Learner(aim(), settings=SMALL, steps=300, seed=0)
    observation = np.ones((1, 1), np.float32)
    action = learner.fit(seqtask_lab.load_log(tmp_path / "log.parquet")).act(observation)
    assert action in Aim.action_space
    assert abs(action[0] - 13) < 0.5
    assert learner.probabilities(observation) is None


@pytest.mark.parametrize(
    "algorithm", ["TD3", *(pytest.param(name, marks=LONG) for name in ("DDPG", "TQC", "CrossQ"))]
)
def test_other_algorithms_critics_peak_at_the_best_action(algorithm):
    steps = (
        1000 if algorithm == "CrossQ" else 300
    )  # the running means of its batch normalisation settle slowly
    model = SB3Learner(aim(), algorithm, SMALL, steps, seed=0).fit(uniform_log(aim())).model
    actions = np.arange(10, 14.5, dtype=np.float32)[:, None]
    model.policy.set_training_mode(False)
    values = model.critic(torch.ones(5, 1, 1), torch.as_tensor(model.policy.scale_action(actions)))
    values = values if algorithm == "TQC" else torch.stack(values, dim=1)
    assert actions[values.mean(dim=(1, 2)).argmax()] == 13


@pytest.mark.parametrize(
    ("algorithm", "more"), [("DQN", {}), ("QRDQN", {"policy_kwargs": {"net_arch": [16], "n_quantiles": 5}})]
)
def test_values_go_on_past_a_time_limit_but_not_through_a_forbidden_action(algorithm, more):
    """Staying is worth 1 / (1 − γ) = 2, and 1 if truncation ends it or the target network is never updated."""
    learner = SB3Learner(stay(), algorithm, SMALL | {"gamma": 0.5} | more, steps=300, seed=0)
    learner.fit(uniform_log(stay()), {"actions": [0, 1]})
    np.testing.assert_allclose(q_values(learner.model)[:2], [2, 1.5], atol=0.1)
    assert learner.policy().tolist() == [[1, 0, 0]]


def test_a_return_over_several_steps_stops_at_a_time_limit():
    env = gym.make("MountainCar-v0", max_episode_steps=2)
    learner = SB3Learner(env, settings=SMALL | {"n_steps": 3, "gamma": 0.5}, steps=1, seed=0)
    sample = learner.fit(uniform_log(env, 20)).model.replay_buffer.sample(100)
    assert set(sample.rewards.ravel().tolist()) == {-1, -1.5}
    assert not sample.dones.any()


def test_an_action_that_the_log_lacks_is_never_played():
    data = agents.Dataset.from_log(uniform_log(stay()), SB3Learner(stay()).task.replace(reward=[-1]))
    with pytest.warns(UserWarning, match=r"no step with the actions \[0\]"):
        learner = SB3Learner(stay(), settings=SMALL, steps=60, seed=0).fit(data.take(data.actions > 0))
    assert learner.act(0) == learner.model.predict(0, deterministic=True)[0] == 1


def test_sacs_target_interval_counts_gradient_steps(monkeypatch):
    updates = []
    monkeypatch.setattr("stable_baselines3.sac.sac.polyak_update", lambda *given: updates.append(given[2]))
    model = (
        SB3Learner(aim(), "SAC", SMALL | {"target_update_interval": 4}, steps=10)
        .fit(uniform_log(aim()))
        .model
    )
    assert (model._n_updates, updates.count(model.tau)) == (10, 3)


def test_the_seed_fixes_the_fit_and_nothing_of_the_users_is_changed():
    log = uniform_log(aim())

    def generators():
        numpy = np.random.get_state()[1].tolist()  # noqa: NPY002
        return random.getstate(), numpy, torch.get_rng_state().tolist()

    before = generators()
    first, again, other = (
        SB3Learner(aim(), settings=SMALL, steps=5, seed=seed).fit(log).act([[1]])
        for seed in (2**100, 2**100, 1)
    )
    assert first == again != other
    assert generators() == before
    assert SMALL["policy_kwargs"] == {"net_arch": [16, 16]}


def test_two_phase_agent_takes_box_actions():
    env = aim(at=200, clock="total")
    agent = agents.TwoPhaseAgent(agents.Uniform(env, seed=0), SB3Learner(env, "SAC", SMALL, 300))
    env.reset(seed=0)
    rewards = []
    for _ in range(203):
        step = env.step(agent.act(env.reset()[0]))
        agent.observe(*step)
        rewards.append(step[1])
    np.testing.assert_allclose(-((agent.log.actions[:, 0] - 11.0) ** 2), rewards[:200], atol=1e-5)
    assert min(rewards[200:]) > -0.25


def changed(log, name, value):
    column = getattr(log, name).copy()
    column[7] = value
    return dataclasses.replace(log, **{name: column})


@pytest.mark.parametrize(
    ("spoil", "task", "message"),
    [
        (lambda log: dataclasses.replace(log, outcomes=log.rewards), None, "lacks the outcomes"),
        (
            lambda log: dataclasses.replace(log, outcomes=log.rewards),
            {"reward": lambda y: y[1]},
            "lacks the outcomes",
        ),
        (
            lambda log: uniform_log(wrappers.DelayedReward(aim(), 3, on_end="carry")),
            None,
            "late and anonymous",
        ),
        (lambda log: dataclasses.replace(log, next_observations=None), None, "next observation"),
        (lambda log: changed(log, "observations", np.nan), None, r"features\[7"),
        (lambda log: changed(log, "actions", np.nan), None, r"actions\[7"),
        (lambda log: changed(log, "actions", 0), None, "must be within Box"),
        (
            lambda log: dataclasses.replace(log, actions=np.tile(log.actions, 2)),
            None,
            "actions are not those",
        ),
        (lambda log: uniform_log(stay()), None, "actions are not those"),
        (lambda log: log, {"reward": [1e20, 0]}, "single precision"),
        (lambda log: uniform_log(aim(), 0), None, "no step"),
    ],
)
def test_a_log_that_cannot_serve_raises_before_any_training(spoil, task, message):
    with pytest.raises(InputError, match=message):
        SB3Learner(aim(), settings=SMALL, steps=10**12).fit(spoil(uniform_log(aim(), 20)), task)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SB3Learner(aim(), "PPO"), "on-policy"),
        (lambda: SB3Learner(aim(), "DQN"), "cannot be built"),
        (lambda: SB3Learner(aim(), settings={"learning_rat": 1}), "learning_rate"),
        (lambda: SB3Learner(aim(), settings={"optimize_memory_usage": True}), "plain replay buffer"),
        (lambda: SB3Learner(stay(), settings={"target_update_interval": 10_000}), "counts gradient steps"),
        (lambda: SB3Learner(aim(), steps=0), "steps"),
        (lambda: SB3Learner(gym.make("Blackjack-v1")), "FlattenObservation"),
        (lambda: SB3Learner(aim()).model, "call fit"),
        (
            lambda: SB3Learner(aim(), "SAC", SMALL | {"learning_rate": 1e30}, 5, 0).fit(uniform_log(aim())),
            "diverged",
        ),
    ],
)
def test_bad_arguments_raise(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_it_is_an_experiments_offline_learner():
    offline = {"kind": "sb3", "settings": SMALL, "steps": 300}
    result = seqtask_lab.run(
        {
            "env": aim(),
            "agents": [{"kind": "uniform", "offline": offline}],
            "checkpoints": [200],
            "replicates": 1,
            "metrics": ["later_return"],
        }
    )
    assert -0.25 < result.summary.set_index("metric")["mean"]["later_return"] <= 0


@pytest.mark.parametrize("name", ["trade-off", "controls"])
def test_the_valley_experiments_run(name, monkeypatch):
    monkeypatch.chdir(ROOT / "examples" / "valley")
    experiment = tomllib.loads(Path(f"{name}.toml").read_text("utf-8"))
    experiment["env"]["max_episode_steps"] = 10
    for agent in experiment["agents"]:
        agent["offline"]["steps"] = 1
    summary = seqtask_lab.run(experiment | {"replicates": 1, "checkpoints": [10]}).summary
    assert {"episode_return", "later_return", "steps_outside"} <= set(summary["metric"])
    assert summary["mean"].notna().all()


def test_it_is_scored_exactly_in_a_finite_mdp():
    env = {"id": "FrozenLake-v1", "desc": ["SFG"], "is_slippery": False, "max_episode_steps": 2}
    offline = {"kind": "sb3", "settings": SMALL | {"gamma": 0.5}, "steps": 200}
    experiment = {"env": env, "agents": [{"kind": "uniform", "offline": offline}], "checkpoints": [400]}
    summary = seqtask_lab.run(experiment | {"replicates": 1}).summary.set_index("metric")["mean"]
    assert (summary["later_return"], summary["simple_regret"]) == (1, 0)
