"""A one-step learner takes a bandit's log, however its contexts move, and refuses an MDP's."""

import gymnasium as gym
import numpy as np
import pytest

import agents
import seqtask_lab
from seqtask_envs import InputError, Log, Task
from tests.helpers import play
from wrappers import RecordLog, TaskSwitch

MOVES = "the actions change the next state.*export_minari"


def recorded(env, steps, watched=True):
    env = RecordLog(env)
    agent = agents.Uniform(env, seed=0)
    if watched:
        env.watch(agent)
    play(env, agent, steps)
    return env


@pytest.mark.parametrize("learner", [agents.SampleMeanLearner, agents.IPWLearner])
def test_frozen_lake_is_refused(learner):
    env = recorded(gym.make("FrozenLake-v1", is_slippery=False), 500)
    with pytest.raises(InputError, match=MOVES):
        learner(env).fit(env.log)


@pytest.mark.parametrize("watched", [False, True])
@pytest.mark.parametrize(
    ("name", "learner"),
    [
        ("FrozenLake-v1", agents.SampleMeanLearner),
        ("CliffWalking-v1", agents.PessimisticLearner),
        ("Blackjack-v1", agents.SampleMeanLearner),
        ("CartPole-v1", agents.RidgeLearner),
        ("MountainCar-v0", agents.RidgeLearner),
        ("LinearMDP-v0", agents.LagLearner),
    ],
)
def test_other_mdps_are_refused(name, learner, watched):
    env = recorded(gym.make(name), 3000, watched)
    with pytest.raises(InputError, match=MOVES):
        learner(env).fit(env.log)


def test_a_two_phase_agent_and_the_commands_refuse_them_too(tmp_path):
    env = gym.make("FrozenLake-v1", is_slippery=False)
    with pytest.raises(InputError, match=MOVES):
        play(env, agents.TwoPhaseAgent(agents.UCB(env, seed=0), agents.SampleMeanLearner(env)), 2000)
    seqtask_lab.save_log(recorded(env, 500).log, tmp_path / "log.csv")
    with pytest.raises(InputError, match=MOVES):
        seqtask_lab.learn(tmp_path / "log.csv", context="context", action="action", reward="reward")


def bandit_log(kind, rows, random):
    """The contexts move by themselves, and the policy follows them, the time, or the last context."""
    time = np.arange(rows + 1) / rows
    contexts = {
        "independent": random.integers(4, size=rows + 1),
        "rare": (random.random(rows + 1) < 0.01) * 1,
        "sticky": np.cumsum(random.random(rows + 1) < 0.2) % 3,
        "drifting": (random.random(rows + 1) < time) * 1,
        "cycle": np.arange(rows + 1) % 7,
    }[kind]
    lean = np.where(
        kind == "rare", 0.01, 0.05 + 0.7 * time[:-1] + 0.2 * (contexts[:-1] == np.roll(contexts[:-1], 1))
    )
    columns = np.column_stack(
        [contexts + random.normal(size=rows + 1) / 10, np.sin(40 * time), random.lognormal(size=rows + 1)]
    )
    steps = {"actions": random.random(rows) < lean, "outcomes": np.zeros(rows), "terminated": np.zeros(rows)}
    for probabilities in (np.column_stack([1 - lean, lean]), np.full((rows, 2), np.nan)):
        yield Task(2, 7), Log(contexts[:-1], probabilities=probabilities, **steps)
        yield Task(2), Log(np.zeros(rows), probabilities=probabilities, observations=columns[:-1], **steps)


@pytest.mark.parametrize("kind", ["independent", "rare", "sticky", "drifting", "cycle"])
def test_a_bandits_log_is_not_refused(kind):
    random = np.random.default_rng(0)
    for rows in (5, 40, 300, 3000, 40_000):
        for task, log in bandit_log(kind, rows, random):
            assert agents.SampleMeanLearner(task).fit(log).policy().shape == (task.n_contexts, 2)


def test_a_warm_start_from_choices_that_the_task_cannot_see_is_refused():
    """Pooled, action 1 would look the better, since it was played where rewards are high. It is worse on average."""
    env = gym.make("TwoTaskOnline-v0", means=[[0.4, 0.0], [0.8, 0.9]], horizon=1000)
    env = TaskSwitch(env, [{}, {"policy_class": "context_free"}], at=900)
    with pytest.raises(InputError, match="chosen by contexts or columns that this task cannot see"):
        play(env, agents.WarmStart(agents.UCB(env, seed=0)), 1000)
    agent = agents.UCB(env.unwrapped.tasks[1], scale=0)
    agent.warm_start(recorded(env, 900).log)
    assert agent.probabilities(0).tolist() == [1, 0]


@pytest.mark.parametrize("probabilities", [[0.2, 0.2], [0.9, 0.9], [0.7, 0.7, np.nan]])
def test_a_log_needs_probabilities_that_sum_to_one(probabilities):
    with pytest.raises(InputError, match="must sum to 1"):
        Log([0], [0], [probabilities], [1])


def test_rounded_and_unknown_probabilities_are_taken():
    assert Log([0, 0], [0, 0], [[0.33] * 3, [0.2, np.nan, np.nan]], [1, 1]).propensities.tolist() == [
        0.33,
        0.2,
    ]


def test_a_stored_log_with_such_probabilities_opens_and_cannot_be_learnt_from(tmp_path):
    (tmp_path / "log.csv").write_text(
        "step,episode,task,context,action,reward,propensity,probability_0,probability_1,outcome_0,format_version\n"
        "0,0,0,0,1,,0.2,0.2,0.2,1.0,1\n"
    )
    log = seqtask_lab.load_log(tmp_path / "log.csv")
    assert log.probabilities.tolist() == [[0.2, 0.2]]
    with pytest.raises(InputError, match="must sum to 1"):
        agents.IPWLearner(Task(2)).fit(log)


@pytest.mark.parametrize("epsilon", [0.02, 0.2])
@pytest.mark.parametrize("period", [7, 24, 100])
def test_a_cycle_that_the_policy_follows_is_not_refused(period, epsilon):
    random = np.random.default_rng(0)
    time = np.arange(2000) % period
    lean = np.where(time >= 0.7 * period, 1 - epsilon, epsilon)
    steps = {"actions": random.random(2000) < lean, "outcomes": np.zeros(2000), "terminated": np.zeros(2000)}
    for probabilities in (np.column_stack([1 - lean, lean]), np.full((2000, 2), np.nan)):
        for columns in (time[:, None] * 1.0, np.column_stack([time, random.random(2000)])):
            log = Log(np.zeros(2000), probabilities=probabilities, observations=columns, **steps)
            assert agents.SampleMeanLearner(Task(2)).fit(log).policy().tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize("end", ["terminated", "truncated"])
def test_a_policy_that_follows_the_episodes_clock_is_not_refused(end):
    time = np.arange(2000)
    ends = {"terminated": np.zeros(2000), end: time % 20 == 19}
    log = Log(np.zeros(2000), time % 2, np.full((2000, 2), np.nan), time % 2, episodes=time // 20, **ends)
    assert agents.SampleMeanLearner(Task(2)).fit(log).act(0) == 1
