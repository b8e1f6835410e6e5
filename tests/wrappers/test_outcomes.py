"""`Outcomes`, which gives any env an outcome vector."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

import agents
import wrappers
from seqtask_envs import InputError
from tests.helpers import SWAP, play, roll


def whole_step(observation, action, next_observation, reward):
    return np.concatenate([observation, np.ravel(action), next_observation, [reward]])


def pole_and_cart(observation, action, next_observation, reward):
    return reward, next_observation[0]


class Overwriting(gym.ObservationWrapper):
    """It hands out one array again and again, as some simulators do."""

    def observation(self, observation):
        self.array = getattr(self, "array", observation)
        self.array[:] = observation
        return self.array


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize("inner", [Overwriting, gym.wrappers.Autoreset])
def test_the_function_sees_each_step(name, inner):
    env = wrappers.RecordLog(wrappers.Outcomes(inner(gym.make(name, max_episode_steps=7)), whole_step))
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(20):
        if any(env.step(env.action_space.sample())[2:4]) and inner is Overwriting:
            env.reset()
    log = env.log
    steps = np.column_stack([log.observations, log.actions, log.next_observations, log.rewards])
    assert len(log) >= 18
    assert np.array_equal(log.outcomes, steps)


def test_a_second_task_under_delay_gets_its_outcomes_only_late():
    env = wrappers.TaskSwitch(wrappers.Outcomes(gym.make("CartPole-v1"), pole_and_cart), SWAP, at=2)
    prompt = [step[2] for step in play(env, agents.FixedPolicy(env, 1), 5)]
    late = play(wrappers.DelayedReward(env, 1), agents.FixedPolicy(env, 1), 5)
    assert prompt[:2] == [1, 1]
    assert all(0 < abs(reward) < 0.1 for reward in prompt[2:])
    assert [step[2] for step in late] == [0, *prompt[:4]]
    assert not any("outcome" in step[3] for step in late)


def test_a_named_function_survives_json():
    env = wrappers.Outcomes(gym.make("CartPole-v1"), "tests.wrappers.test_outcomes:pole_and_cart")
    assert roll(gym.make(EnvSpec.from_json(env.spec.to_json())), 30, seed=0) == roll(env, 30, seed=0)


@pytest.mark.parametrize(
    ("env", "function", "message"),
    [
        (gym.make("CartPole-v1"), lambda observation: 1, r"must take \(observation, action"),
        (gym.make("CartPole-v1"), 3, r"must take \(observation, action"),
        (gym.make("CartPole-v1"), "nowhere:nothing", "names no function"),
        (gym.make("CartPole-v1"), lambda *step: [np.nan], "finite"),
        (gym.make("CartPole-v1"), lambda *step: None, "only numbers"),
        (gym.make("CartPole-v1"), lambda _, action, *rest: [0] * (1 + action), "at first, and now"),
        (gym.make("TwoTaskMDP-v0"), whole_step, "another library's env"),
        (wrappers.DelayedReward(gym.make("CartPole-v1"), 1), whole_step, "inside any"),
    ],
)
def test_bad_input(env, function, message):
    with pytest.raises(InputError, match=message):
        roll(wrappers.Outcomes(env, function), 5, seed=0)
