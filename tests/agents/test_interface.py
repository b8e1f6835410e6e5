import pickle
import random

import gymnasium as gym
import numpy as np
import pytest

import agents
from agents.catalogue import ONLINE
from seqtask_envs import InputError, Task
from tests.helpers import EPISODIC, play, reward_change

AROUND = {
    "mixed": {"alpha": 0.2},
    "count_floor": {"floor": 5},
    "block_exploration": {"length": 5},
    "targeted": {},
    "batched": {"every": 4},
    "warm_start": {},
}


@pytest.mark.parametrize("kind", [kind for kind in ONLINE if kind not in ("sb3", *EPISODIC)])
def test_every_bundled_agent_passes_the_checker(kind):
    def make(task, seed):
        keywords = {"fixed": {"policy": [0.3, 0.7]}, "exp3": {"clip": (-1, 2)}, **AROUND}.get(kind, {})
        return ONLINE[kind](agents.UCB(task) if kind in AROUND else task, seed=seed, **keywords)

    prompt = kind in ("targeted", "warm_start")
    assert (
        agents.check_agent(make, gym.make("TwoTaskBandit-v0" if prompt else "LinearContextualBandit-v0"))
        is None
    )


class Honest:
    def __init__(self, task, seed=None):
        self.task, self.random = task, random.Random(seed)

    def act(self, observation):
        return self.random.randrange(2)

    def observe(self, *step):
        pass


class OutOfRange(Honest):
    def act(self, observation):
        return 2


class Lying(Honest):
    def probabilities(self, observation):
        return [0.9, 0.1]


class Unseeded(Honest):
    def act(self, observation):
        return random.randrange(2)


@pytest.mark.parametrize(
    ("agent", "message"), [(OutOfRange, "from 0 to 1"), (Lying, "do not follow"), (Unseeded, "one seed")]
)
def test_the_checker_finds_faults(agent, message):
    agents.check_agent(Honest)
    with pytest.raises(AssertionError, match=message):
        agents.check_agent(agent)


def test_an_untried_action_is_tried_and_ties_are_uniform():
    agent = agents.UCB(Task(3), seed=0)
    assert agent.probabilities(0).tolist() == [1 / 3] * 3
    for _ in range(5):
        agent.act(0)
        agent.observe(0, 1.0, info={"action": 1})
    assert agent.probabilities(0).tolist() == [0.5, 0, 0.5]


def test_rewards_one_then_zero_average_a_half():
    agent = agents.UCB(Task(3), scale=0, seed=0)
    for action, reward in ((0, 1), (0, 0), (1, 0.5), (2, 0.49)):
        agent.act(0)
        agent.observe(0, reward, info={"action": action})
    assert agent.probabilities(0).tolist() == [0.5, 0.5, 0]


def test_bad_input_leaves_the_agent_unchanged():
    agent = agents.MixedExploration(agents.UCB(Task(2, 2)), seed=0)
    with pytest.raises(InputError, match="before act"):
        agent.observe(0, 1.0)
    with pytest.raises(InputError, match="observation"):
        agent.act(2)
    agent.act(0)
    before = pickle.dumps(agent)
    with pytest.raises(InputError, match="reward must be a finite number"):
        agent.observe(0, float("nan"))
    assert pickle.dumps(agent) == before


def test_default_seeds_are_independent():
    first, second = (
        [agent.act(0) for _ in range(100)] for agent in (agents.Uniform(Task(2)), agents.Uniform(Task(2)))
    )
    assert first != second


def test_an_agent_keeps_no_way_to_the_truth():
    stored = pickle.dumps(agents.RestartingST2C(gym.make("StructuredBandit-v0")))
    assert not any(name in stored for name in (b"Problem", b"Schedule", b"StructuredBandit"))


def test_mixing_around_a_plain_agent_and_a_scheduled_alpha():
    env = reward_change()
    assert agents.MixedExploration(Honest(env.unwrapped.task)).probabilities(0) is None
    assert agents.MixedExploration(agents.ThompsonSampling(env)).probabilities(0) is None
    for keywords in ({"alpha": lambda t: 1 / t}, {"alpha": 1, "decay": 1}):
        agent = agents.MixedExploration(agents.FixedPolicy(env, 0), seed=0, **keywords)
        play(env, agent, 4)
        assert agent.probabilities(0) == pytest.approx([0.9, 0.1])


def test_a_count_floor_comes_first():
    env = gym.make("TwoTaskOnline-v0", means=[[0.9, 0.1, 0.1]])
    actions = [
        step[1] for step in play(env, agents.CountFloor(agents.FixedPolicy(env, 0), [0, 7, 3], seed=0), 50)
    ]
    assert np.bincount(actions[:10]).tolist() == [0, 7, 3]
    assert set(actions[10:]) == {0}


@pytest.mark.parametrize("agent", [agents.ST2C, agents.RestartingST2C])
def test_st2c_warns_and_refuses(agent):
    with pytest.warns(UserWarning, match="kappa = 0"):
        agent(gym.make("LinearContextualBandit-v0", preset="counter_example"))
    with pytest.raises(InputError, match="needs a finite model class"):
        agent(gym.make("DelayedBandit-v0"))
    built = agent(gym.make("StructuredBandit-v0"))
    built.act(0)
    with pytest.raises(InputError, match="impossible under every model"):
        built.observe(0, 0.5, info={"arrivals": (0.5,)})


@pytest.mark.parametrize("steps", [100, 300])
def test_the_checker_passes_a_sound_agent_in_whichever_phase_it_stops(steps):
    assert agents.check_agent(agents.UCB, steps=steps) is None
