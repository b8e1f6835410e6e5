import pickle

import gymnasium as gym
import numpy as np
import pytest

import agents
from agents import UCB, SampleMeanLearner, TwoPhaseAgent, Uniform
from seqtask_envs import InputError, Task
from tests.helpers import SWAP, play
from wrappers import TaskSwitch

MEANS = [[[0.9, 0.1], [0.1, 0.9]]]


class Alternating:
    turn = 0

    def act(self, observation):
        return self.turn % 2

    def observe(self, *step):
        self.turn += 1


def test_a_two_phase_agent_pickles_and_then_deploys():
    env = gym.make("TwoTaskBandit-v0", means=[[[0.9, 0.1], [0.1, 0.9]]])
    agent = agents.TwoPhaseAgent(
        agents.MixedExploration(agents.UCB(env), 0.3, seed=0), agents.IPWLearner(env)
    )
    twin = pickle.loads(pickle.dumps(agent))
    actions = [step[1] for step in play(env, agent, 300)]
    assert actions == [step[1] for step in play(env, twin, 300)]
    assert set(actions[200:]) == {1}
    assert (len(agent.log), env.unwrapped.simple_regret(agent)) == (200, 0)


@pytest.mark.parametrize("name", ["TwoTaskBandit-v0", "TwoTaskOnline-v0"])
def test_each_task_scores_its_own_policy_after_the_episode(name):
    env = gym.make(name, means=MEANS)
    agent = TwoPhaseAgent(Uniform(env, seed=0), SampleMeanLearner(env))
    play(env, agent, env.unwrapped.schedule.rounds)
    assert agent.probabilities(0).tolist() == [0.5, 0.5]
    assert agent.policy().tolist() == [[0, 1]]
    assert env.unwrapped.simple_regret(agent) == 0
    assert env.unwrapped.regret(agent, "online") == pytest.approx(0.4)


def test_an_online_agent_is_scored_as_it_left_the_task():
    env = gym.make("TwoTaskBandit-v0", means=[[[1, 0], [0, 1]]])
    play(env, agent := UCB(env, scale=0, seed=0), 300)
    assert (env.unwrapped.simple_regret(agent), env.unwrapped.regret(agent, "online")) == (0, 0)
    assert agent.policy().tolist() == [[1, 0]]


@pytest.mark.parametrize(
    "online", [lambda env: Alternating(), lambda env: Uniform(env.tasks[0], seed=0), Uniform]
)
@pytest.mark.parametrize("before", [1, 2])
def test_it_deploys_in_the_last_task_whoever_knows_the_schedule(online, before):
    env = gym.make("TwoTaskOnline-v0", means=[[[1, 0], [0, 1]]], horizon=50 * (before + 1))
    env = TaskSwitch(env, [SWAP[0]] * before + [SWAP[1]], at=50)
    agent = TwoPhaseAgent(online(env), SampleMeanLearner(env))
    actions = [step[1] for step in play(env, agent, 50 * (before + 1))]
    assert (len(agent.log), set(actions[-50:])) == (50 * before, {1})


def test_a_deployment_with_no_online_phase_is_refused():
    env = gym.make("TwoTaskDeploy-v0")
    with pytest.raises(InputError, match="no online phase"):
        play(env, TwoPhaseAgent(UCB(env), SampleMeanLearner(env)), 2)


def test_a_live_agent_logs_groups_and_asks_for_contexts_when_it_needs_them():
    task = Task(2, 3, policy_class=[0, 0, 1])
    agent = TwoPhaseAgent(UCB(task, seed=0), SampleMeanLearner(task))
    for group in np.arange(20) % 2:
        agent.observe(0, float(agent.act(group) == group))
    with pytest.raises(InputError, match="so pass info="):
        agent.deploy({"policy_class": "full"})
    agent.deploy()
    assert agent.policy().tolist() == [[1, 0], [1, 0], [0, 1]]
