import gymnasium as gym
import numpy as np
import pytest

from agents import FixedPolicy
from tests.helpers import NEVER, play

DELAYED = ["DelayedBandit-v0", "StructuredBandit-v0", "LinearContextualBandit-v0", "LinearMDP-v0"]


@pytest.mark.parametrize("name", DELAYED)
def test_nothing_leaks_an_undelayed_reward(name):
    """With nothing arriving, two different truths must look the same."""
    other = {"means": [0.1, 0.9]} if name == DELAYED[0] else {"truth": 1}
    traces = [
        play(env, FixedPolicy(env, 1), 150) for env in (gym.make(name, delay=NEVER, **k) for k in ({}, other))
    ]
    assert traces[0] == traces[1]


def test_agents_are_told_the_stated_delay_only():
    task = gym.make("DelayedBandit-v0", delay=9, stated_delay=2).unwrapped.task
    assert [law.mean for law in task.delay] == [2, 2]


def test_a_seeded_reset_clears_long_delays():
    env = gym.make("DelayedBandit-v0", means=[1, 1], delay=20, on_end="carry", horizon=30)
    for _ in range(2):
        assert [step[2] for step in play(env, FixedPolicy(env, 0), 25)] == [0] * 20 + [1] * 5


def test_an_mdp_counts_its_delay_in_episodes():
    env = gym.make("LinearMDP-v0", delay=3)
    trace = play(env, FixedPolicy(env, 0), 12)
    assert [len(info["arrivals"]) for *_, info in trace] == [0] * 7 + [1, 0, 1, 0, 1]
    assert [observation // 2 for observation, *_ in trace] == [0, 1] * 6


@pytest.mark.parametrize(
    ("name", "noise"), [(DELAYED[2], "gaussian"), (DELAYED[3], "bernoulli"), (DELAYED[3], "gaussian")]
)
def test_stepping_gives_the_law_that_agents_assume(name, noise):
    count = 20_000
    envs = gym.make_vec(name, count, delay=0, noise=noise)
    models = envs.tasks[0].models
    for index, decision in enumerate(models.decisions):
        observations = envs.reset(seed=index * count)[0]
        for _ in range(models.stages):
            observations, rewards, *_ = envs.step(decision[observations])
        shares = np.bincount(np.searchsorted(models.edges, rewards), minlength=models.edges.size + 1) / count
        assert np.abs(shares - models.laws[3, index]).max() < 4 * 0.5 / count**0.5


def test_the_two_worlds_show_one_law():
    count, shares = 50_000, []
    for preset in ("world_a", "world_b"):
        envs = gym.make_vec("DelayedBandit-v0", count, preset=preset)
        envs.reset(seed=0)
        arrivals = [envs.step(np.zeros(count, int))[4]["arrivals"] for _ in range(6)][-1].tolist()
        shares.append([arrivals.count(kind) / count for kind in ((), (0.0,), (1.0,))])
    assert np.abs(np.array(shares) - [0.05, 0.49, 0.46]).max() < 4 * 0.5 / count**0.5
