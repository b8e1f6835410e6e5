import gymnasium as gym
import numpy as np
import pytest

import agents
import wrappers
from seqtask_envs import InputError, Log, Task
from tests.helpers import play

# context, action, probability of action 0, reward
ROWS = np.array(
    [[0, 0, 0.5, 1], [0, 1, 0.9, 0.6], [0, 0, 0.1, 0], [0, 0, 0.8, 1], [1, 1, 0.5, 0.2], [0, 1, 0.5, 0.6]]
)
LOG = Log(ROWS[:, 0], ROWS[:, 1], np.column_stack([ROWS[:, 2], 1 - ROWS[:, 2]]), ROWS[:, 3])
TASK = Task(2, 3)


def test_plain_means_leave_out_what_was_never_seen():
    learner = agents.SampleMeanLearner(TASK).fit(LOG)
    assert learner.estimates[:2] == pytest.approx(np.array([[2 / 3, 0.6], [-np.inf, 0.2]]))
    assert learner.policy().tolist() == [[1, 0], [0, 1], [0.5, 0.5]]
    assert learner.act(1) == 1


def test_ipw():
    assert agents.IPWLearner(TASK).fit(LOG).estimates[0] == pytest.approx([(2 + 1.25) / (2 + 10 + 1.25), 0.6])


def test_doubly_robust():
    terms, weights = [1, 1 + (0 - 1) / 0.1, 0.5 + (1 - 0.5) / 0.8, 2 / 3], np.sqrt([0.9, 0.1, 0.8, 0.5])
    assert agents.DoublyRobustLearner(TASK).fit(LOG).estimates[0, 0] == pytest.approx(
        np.average(terms, weights=weights)
    )


def test_pessimism():
    found = agents.PessimisticLearner(TASK, scale=2).fit(LOG).estimates[0]
    assert found == pytest.approx([2 / 3 - 1 / 3**0.5, 0.6 - 1 / 2**0.5])


def test_robust():
    gap = 2 / 3 - 0.6
    assert agents.RobustLearner(TASK, radius=0.5).fit(LOG).policy()[0] == pytest.approx(
        [0.5 + gap, 0.5 - gap]
    )


def test_the_later_task_sets_the_reward_the_groups_and_the_actions():
    learner = agents.SampleMeanLearner(TASK)
    assert (
        learner.fit(LOG, {"reward": [-1], "policy_class": "context_free"}).policy().tolist() == [[0, 1]] * 3
    )
    assert learner.estimates[0, 1] == pytest.approx(-(5 * 0.6 + 0.2) / 6)
    assert learner.fit(LOG, {"reward": [1], "actions": [1]}).policy().tolist() == [[0, 1]] * 3


def test_the_block_learner_waits_for_an_action_to_settle():
    log = Log(
        np.zeros(8),
        [0] * 4 + [1] * 4,
        np.full((8, 2), 0.5),
        [1, 1, 1, 1, 0, 0],
        arrival_steps=np.arange(2, 8),
    )
    assert agents.BlockLearner(Task(2, delay=2)).fit(log).estimates.tolist() == [[1, 0]]
    with pytest.raises(InputError, match="cannot weight a late reward"):
        agents.IPWLearner(Task(2)).fit(log)


def test_refusals():
    with pytest.raises(InputError, match="call fit"):
        agents.SampleMeanLearner(TASK).act(0)
    with pytest.raises(InputError, match="needs exact propensities"):
        agents.TwoPhaseAgent(agents.ThompsonSampling(TASK), agents.IPWLearner(TASK))


@pytest.mark.parametrize("noise", [{}, {"sigma": 0.5}])
def test_pessimism_follows_the_scale_of_a_new_reward(noise):
    learner = agents.PessimisticLearner(Task(2, 3, **noise))
    plain = learner.fit(LOG).estimates
    assert learner.fit(LOG, {"reward": [100]}).estimates == pytest.approx(100 * plain)


def test_a_mixture_follows_each_fit_of_its_learner():
    mixed = agents.MixedExploration(learner := agents.SampleMeanLearner(TASK), 0.2)
    for weight, chances in ((1, [0.9, 0.1]), (-1, [0.1, 0.9])):
        learner.fit(LOG, {"reward": [weight]})
        assert mixed.probabilities(0) == pytest.approx(chances)
    learner.fit(LOG, {"policy_class": "context_free"})
    with pytest.raises(InputError, match="another policy class"):
        mixed.act(0)


class Signs(gym.Env):
    """Action 0 earns the observation, which is mostly positive and yet negative on average."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (1,), np.float64), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = self.np_random.choice([1.0, -9.0], 1, p=[0.7, 0.3])
        return self.seen, {}

    def step(self, action):
        return self.seen, float(self.seen[0] * (action == 0)), True, False, {}


@pytest.mark.parametrize("make", [agents.RegressionLearner, agents.FittedQLearner])
def test_a_context_free_task_on_another_librarys_box_is_learnt_blind(make):
    env = wrappers.RecordLog(wrappers.TaskSwitch(Signs(), [{}, {"policy_class": "context_free"}]))
    play(env, agents.Uniform(env, seed=0), 400)
    learner = make(env, seed=0).fit(env.log)
    assert learner.act(env.get_wrapper_attr("set_phase")("deploy")) == 1
