import gymnasium as gym
import numpy as np
import pytest

from agents import UCB, IPWLearner, MixedExploration, SampleMeanLearner, ThompsonSampling
from seqtask_envs import InputError
from tests.helpers import SWAP, play, reward_change
from wrappers import DelayedReward, RecordLog, ShiftMeans, TaskSwitch


class TwoObjectives(gym.Env):
    """Action a pays 1 in coordinate a, as a vector reward or in info."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def __init__(self, in_info):
        self.in_info = in_info

    def reset(self, *, seed=None, options=None):
        return 2, {}

    def step(self, action):
        outcome = np.eye(2)[action]
        return (
            (2, 0.0, False, False, {"outcome": outcome}) if self.in_info else (2, outcome, False, False, {})
        )


@pytest.mark.parametrize("in_info", [False, True])
def test_a_schedule_on_another_suites_env(in_info):
    tasks = [
        {"reward": [1, 0], "policy_class": "context_free"},
        {"reward": [0, 5]},
        {"reward": lambda y: -y[0], "actions": [0]},
    ]
    env = TaskSwitch(TwoObjectives(in_info), tasks, at=[1, 2])
    assert env.reset()[0] == 0
    assert [env.step(1)[:2] for _ in range(3)] == [(2, 0), (2, 5), (2, -1)]


def test_switching_on_demand():
    env = TaskSwitch(reward_change(), SWAP, None)
    env.reset(seed=0)
    for phase in (0, 1, 0):
        env.set_phase(phase)
        for _ in range(10):
            _, reward, _, _, info = env.step(1)
            assert (info["task"], reward) == (phase, info["outcome"][phase])


def test_an_agent_follows_a_sequence_of_tasks():
    env = TaskSwitch(
        gym.make("TwoTaskOnline-v0", means=[[[1, 0], [0, 1]]], horizon=300), [*SWAP, SWAP[0]], at=100
    )
    actions = np.array([step[1] for step in play(env, UCB(env, seed=0), 300)]).reshape(3, 100)
    assert actions.mean(axis=1).round().tolist() == [0, 1, 0]


def test_a_bad_schedule():
    with pytest.raises(InputError, match="at must rise"):
        TaskSwitch(reward_change(), [*SWAP, SWAP[0]], at=[20, 10])


def test_the_log_keeps_what_the_observation_hid():
    env = RecordLog(gym.make("TwoTaskOnline-v0", horizon=60))
    env.watch(agent := MixedExploration(UCB(env), 0.2, seed=0))
    trace, log = play(env, agent, 100), env.log
    assert log.contexts.tolist() == [info["context"] for *_, info in trace]
    assert log.episodes.tolist() == [0] * 60 + [1] * 40
    assert set(log.propensities.round(9)) == {0.1, 0.5, 0.9}
    assert SampleMeanLearner(env).fit(log).estimates.shape == (2, 2)


def test_probabilities_that_do_not_exist_are_not_invented():
    env = RecordLog(reward_change())
    env.watch(agent := ThompsonSampling(env))
    play(env, agent, 5)
    assert np.isnan(env.log.probabilities).all()


def test_under_delay_the_log_has_only_what_arrived():
    env = RecordLog(DelayedReward(reward_change(), 4))
    play(env, UCB(env), 10)
    assert env.log.arrival_steps.tolist() == [4, 5, 6, 7, 8, 9]
    assert env.log.outcomes.shape == (6, 2)


def test_exact_scoring_follows_switches_and_shifts():
    env = TaskSwitch(gym.make("TwoTaskOnline-v0", means=[[[0.9, 0.1], [0.1, 0.9]]]), SWAP, at=[50]).unwrapped
    assert [
        env.cumulative_regret(0),
        env.cumulative_regret(1),
        env.cumulative_regret(0, 60),
    ] == pytest.approx([120, 40, 8])
    assert env.cumulative_regret([[[1, 0]]] * 50 + [[[0, 1]]] * 150) == 0

    env = ShiftMeans(gym.make("DelayedBandit-v0", means=[0.9, 0.1]), 1.6, shift=[-0.8, 0.8], at=50)
    play(env, UCB(env), 60)
    assert [env.unwrapped.cumulative_regret(0), env.unwrapped.regret(0)] == pytest.approx([120, 0.8])


def test_a_late_reward_may_lie_in_an_earlier_tasks_range():
    env = gym.make("TwoTaskBandit-v0", means=[[[0, 1], [0, 1]]], tasks=[{"reward": [1, -1]}, SWAP[0]])
    env = DelayedReward(env, 10)
    assert play(env, ThompsonSampling(env), 205)[-1][2] == -1
    assert (env.task.reward_range, env.task.feedback) == ((0, 1), "anonymous")


def test_a_log_of_sums_is_known_to_be_delayed():
    env = RecordLog(gym.make("DelayedBandit-v0", mode="aggregated"))
    env.watch(agent := UCB(env))
    play(env, agent, 20)
    with pytest.raises(InputError, match="cannot weight a late reward"):
        IPWLearner(env).fit(env.log)
