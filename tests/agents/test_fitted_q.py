import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

import agents
import seqtask_lab
import wrappers
from agents import Dataset, FittedQLearner
from seqtask_envs import InputError, Task
from tests.helpers import SWAP

FALLEN = np.radians(12)


def balance_or_topple(observation, action, following, reward):
    return reward, following[2] > FALLEN


def cartpole(**switch):
    return wrappers.TaskSwitch(wrappers.Outcomes(gym.make("CartPole-v1"), balance_or_topple), SWAP, **switch)


def uniform_log(env, steps, seed=0):
    env = wrappers.RecordLog(env)
    env.reset(seed=seed)
    for action in np.random.default_rng(seed).integers(env.action_space.n, size=steps):
        if any(env.step(action)[2:4]):
            env.reset()
    return env.log


def returns(env, agent, episodes):
    totals = np.zeros(episodes)
    for episode in range(episodes):
        observation, ended = env.reset(seed=100 + episode)[0], False
        while not ended:
            observation, *rest = env.step(agent.act(observation))
            agent.observe(observation, *rest)
            totals[episode] += rest[0]
            ended = rest[1] or rest[2]
    return totals


def box_task(n_actions, columns, **fields):
    return Task(n_actions, **fields).replace(observation_space=gym.spaces.Box(-np.inf, np.inf, (columns,)))


def random_data(rows=120):
    random = np.random.default_rng(0)
    return Dataset(
        1,
        3,
        np.zeros(rows, int),
        random.integers(3, size=rows),
        random.normal(size=rows) - 3,
        features=random.normal(size=(rows, 2)),
        next_observations=random.normal(size=(rows, 2)),
        terminated=random.random(rows) < 0.2,
    )


@pytest.fixture(scope="module")
def log():
    return uniform_log(cartpole(), 3000)


@pytest.mark.parametrize("allowed", [[0, 1, 2], [0, 2]])
def test_it_equals_a_naive_transcription(allowed):
    data = random_data()
    models = {}
    for _ in range(4):
        targets = data.rewards.copy()
        for row, following in enumerate(data.next_observations):
            if models and not data.terminated[row]:
                targets[row] += 0.8 * max(model.predict([following])[0] for model in models.values())
        models = {
            a: LinearRegression().fit(data.features[data.actions == a], targets[data.actions == a])
            for a in allowed
        }
    learner = FittedQLearner(box_task(3, 2, actions=allowed), LinearRegression(), 0.8, 4).fit(data)
    expected = np.full((len(data), 3), -np.inf)
    for action, model in models.items():
        expected[:, action] = model.predict(data.features)
    np.testing.assert_allclose(learner.q_values(data.features), expected)
    assert [learner.act(row) for row in data.features] == expected.argmax(axis=1).tolist()


@pytest.mark.parametrize("model", [None, LinearRegression()], ids=["default", "linear"])
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_one_hot_observations_give_the_exact_values_of_the_logged_mdp(model, unit):
    """The lake is slippery, and many episodes are cut short, which must not count as their ending."""
    lake = gym.make("FrozenLake-v1", desc=["SFF", "FHG"], max_episode_steps=5)
    env = gym.wrappers.FlattenObservation(lake)
    log = uniform_log(env, 3000)
    assert log.truncated.sum() > 100
    states, following = log.observations.argmax(axis=1), log.next_observations.argmax(axis=1)
    visits, exact = np.zeros((6, 4)), np.zeros((6, 4))
    np.add.at(visits, (states, log.actions), 1)
    for _ in range(200):
        sums = np.zeros((6, 4))
        np.add.at(
            sums, (states, log.actions), log.rewards + 0.8 * ~log.terminated * exact.max(axis=1)[following]
        )
        exact = sums / np.maximum(visits, 1)
    learner = FittedQLearner(env, model, gamma=0.8, iterations=70, seed=0).fit(log, {"reward": [unit]})
    np.testing.assert_allclose(learner.q_values(np.eye(6))[:4] / unit, exact[:4], atol=1e-6)


def test_the_defaults_learn_both_tasks_of_cartpole_from_a_saved_uniform_log(log, tmp_path):
    seqtask_lab.save_log(log, tmp_path / "log.parquet")
    loaded = seqtask_lab.load_log(tmp_path / "log.parquet")
    for index, task in enumerate(SWAP):
        env = cartpole()
        env.set_phase(index)
        learnt = returns(env, FittedQLearner(env, seed=0).fit(loaded, task), 10)
        uniform = returns(env, agents.Uniform(env, seed=0), 100)
        error = np.sqrt(learnt.var(ddof=1) / 10 + uniform.var(ddof=1) / 100)
        assert learnt.mean() - 4 * error > uniform.mean()


def test_two_phase_agent_fits_it_at_the_switch():
    env = cartpole(at=1000, clock="total")
    agent = agents.TwoPhaseAgent(agents.Uniform(env, seed=0), FittedQLearner(env, gamma=0.9))
    observation, _ = env.reset(seed=0)
    toppled = []
    for _ in range(1300):
        observation, *rest = env.step(agent.act(observation))
        agent.observe(observation, *rest)
        if rest[1]:
            toppled += [rest[0]] * rest[3]["task"]
            observation, _ = env.reset()
    assert len(agent.log) == 1000
    assert np.mean(toppled) > 0.5 + 4 * 0.5 / np.sqrt(len(toppled))


@pytest.mark.parametrize("model", [None, ExtraTreesRegressor(3)], ids=["default", "given"])
def test_the_seed_fixes_the_fit(model):
    data = random_data()
    first, again, other = (
        FittedQLearner(box_task(3, 2), model, iterations=3, seed=seed)
        .fit(data)
        .q_values(data.next_observations)
        for seed in (2**100, 2**100, 1)
    )
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize("model", [None, KNeighborsRegressor()], ids=["default", "given"])
def test_an_action_that_the_log_lacks_is_neither_played_nor_counted_on(model):
    data = random_data()
    data = dataclasses.replace(data, rewards=-np.ones(120), terminated=np.zeros(120, bool)).take(
        data.actions != 1
    )
    with pytest.warns(UserWarning, match=r"no step with the actions \[1\]"):
        learner = FittedQLearner(box_task(3, 2), model, gamma=0.5, iterations=3).fit(data)
    np.testing.assert_allclose(learner.q_values([0, 0]), [[-1.75, -np.inf, -1.75]])
    assert learner.probabilities(np.zeros(2)).tolist() == [0.5, 0, 0.5]


def test_the_default_trees_tell_apart_observations_that_single_precision_would_not():
    data = random_data(600)
    right = (data.features[:, 0] > 0) == (data.actions == 0)
    data = dataclasses.replace(data, features=data.features + 1e12, rewards=1.0 * right)
    learner = FittedQLearner(box_task(3, 2), gamma=0, seed=0).fit(data)
    assert learner.q_values(np.array([[1, 0], [-1, 0]]) + 1e12)[:, 0].round().tolist() == [1, 0]


def test_divergence_raises():
    """The example of Tsitsiklis and Van Roy (1996), in which a feature doubles."""
    column = np.array([[1.0], [2.0]])
    data = Dataset(
        1, 1, [0, 0], [0, 0], [1, 1], features=column, next_observations=[[2], [2]], terminated=[0, 0]
    )
    with pytest.raises(InputError, match="diverged"):
        FittedQLearner(box_task(1, 1), LinearRegression(fit_intercept=False)).fit(data)


def with_nan(log, name):
    spoilt = getattr(log, name).copy()
    spoilt[7, 1] = np.nan
    return dataclasses.replace(log, **{name: spoilt})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda log: uniform_log(wrappers.DelayedReward(cartpole(), 3), 50), "late and anonymous"),
        (lambda log: dataclasses.replace(log, next_observations=None), "needs each step's next observation"),
        (lambda log: with_nan(log, "observations"), r"features\[7"),
        (lambda log: with_nan(log, "next_observations"), r"next_observations\[7"),
        (lambda log: uniform_log(gym.make("CartPole-v1"), 50), "Outcomes"),
        (lambda log: uniform_log(cartpole(), 0), "no step"),
    ],
)
def test_a_log_that_cannot_serve_raises(log, spoil, message):
    with pytest.raises(InputError, match=message):
        FittedQLearner(cartpole()).fit(spoil(log))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: FittedQLearner(gym.make("FrozenLake-v1")), "PlanningLearner"),
        (lambda: FittedQLearner(gym.make("Pendulum-v1")), "Discrete"),
        (lambda: FittedQLearner(box_task(2, 1025)), "at most 1,024"),
        (lambda: FittedQLearner(cartpole(), gamma=1), "needs iterations"),
        (lambda: FittedQLearner(cartpole(), gamma=np.nan), "gamma"),
        (lambda: FittedQLearner(cartpole(), iterations=10**6), "iterations"),
        (lambda: FittedQLearner(cartpole(), LogisticRegression()), "classifier"),
        (lambda: FittedQLearner(box_task(3, 2)).fit(random_data(700_000)), "the limit is 2,000,000"),
        (lambda: FittedQLearner(box_task(3, 2), gamma=0).fit(random_data()).q_values([1, 2, 3]), "shape"),
    ],
)
def test_bad_arguments_raise(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_it_is_an_experiments_offline_learner():
    model = {"kind": "sklearn.neighbors:KNeighborsRegressor", "n_neighbors": 10}
    agent = {"kind": "uniform", "offline": {"kind": "fitted_q", "model": model, "gamma": 0.8}}
    result = seqtask_lab.run(
        {
            "env": {"id": cartpole()},
            "agents": [agent],
            "checkpoints": [1000],
            "replicates": 1,
            "evaluation_episodes": 20,
        }
    )
    assert result.summary.set_index("metric")["mean"]["later_return"] > 0.5 + 4 * 0.5 / np.sqrt(20)
