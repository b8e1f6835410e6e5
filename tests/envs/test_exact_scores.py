"""Exact returns and regret in finite MDPs, ours and other libraries'."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import DQN
from stable_baselines3.common.monitor import Monitor

import agents
import wrappers
from seqtask_envs import ExactScores, InputError
from tests.helpers import SWAP, Skip

TAXI = next(name for name in gym.registry if name.startswith("Taxi-v"))


def value_over_paths(model, start, policy, stage=0):
    """The mean return of `policy[stage][state][action]`, added up over every path of a model in the form of `P`."""
    if stage == len(policy):
        return 0.0
    return sum(
        weight * policy[stage][state][action] * chance
        * (reward + (0 if ends else value_over_paths(model, {following: 1}, policy, stage + 1)))
        for state, weight in start.items()
        for action, steps in enumerate(model[state])
        if policy[stage][state][action]
        for chance, following, reward, ends in steps
    )  # fmt: skip


def best_over_policies(model, start, stages, allowed):
    rows = np.eye(len(model[0]))
    return max(
        value_over_paths(model, start, rows[np.reshape(choices, (stages, -1))])
        for choices in itertools.product(*allowed * stages)
    )


class Published(gym.Env):
    """Someone else's env, which publishes its model."""

    def __init__(self, model, start):
        self.P, self.initial_state_distrib = model, start
        self.observation_space = gym.spaces.Discrete(len(model))
        self.action_space = gym.spaces.Discrete(len(model[0]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(np.argmax(np.cumsum(self.initial_state_distrib) > self.np_random.random()))
        return self.state, {}

    def step(self, action):
        draw = self.np_random.random()
        for chance, self.state, reward, ends in self.P[self.state][action]:  # noqa: B007, B020
            if (draw := draw - chance) < 0:
                break
        return self.state, reward, ends, False, {}


SIZES = st.sampled_from([(1, 2, 3), (2, 2, 1), (2, 2, 3), (2, 3, 2), (3, 2, 2)])


def sparse_rows(random, *shape):
    rows = (
        random.random(shape) * (random.random(shape) < 0.7)
        + np.eye(shape[-1])[random.integers(shape[-1])] / 10
    )
    return rows / rows.sum(axis=-1, keepdims=True)


@given(st.integers(0, 2**32), SIZES)
def test_our_scoring_is_brute_force_over_all_policies(seed, sizes):
    states, actions, stages = sizes
    random = np.random.default_rng(seed)
    moves, start = sparse_rows(random, states, actions, states), sparse_rows(random, states)
    means, weights = random.normal(size=(states, actions, 2)).round(), random.normal(size=2)
    allowed = [sorted({*random.integers(actions, size=3).tolist()}) for _ in range(states)]
    tasks = [{}, {"reward": weights, "actions": allowed}]
    env = gym.make(
        "TwoTaskMDP-v0",
        transitions=moves,
        means=means,
        start=start,
        stages=stages,
        tasks=tasks,
        noise="gaussian",
    )
    model = [
        [[(moves[s, a, n], n, means[s, a] @ weights, False) for n in range(states)] for a in range(actions)]
        for s in range(states)
    ]
    start = dict(enumerate(start))
    best = best_over_policies(model, start, stages, allowed)
    policy = sparse_rows(random, stages, states, actions)
    played = policy.copy()  # the env plays the first allowed action in place of a forbidden one
    for state, action in np.ndindex(states, actions):
        if action not in allowed[state]:
            played[:, state, allowed[state][0]] += played[:, state, action]
            played[:, state, action] = 0
    scores = ExactScores(env, "deploy")
    assert scores.optimal_return == pytest.approx(best)
    assert value_over_paths(model, start, scores.optimal_policy) == pytest.approx(best)
    assert env.unwrapped.simple_regret(policy) == pytest.approx(best - value_over_paths(model, start, played))


@given(st.integers(0, 2**32), SIZES)
def test_a_published_models_scoring_is_brute_force_too(seed, sizes):
    states, actions, stages = sizes
    random = np.random.default_rng(seed)

    def step(chance):
        return chance, int(random.integers(states)), random.normal(), bool(random.random() < 0.3)

    model = [[list(map(step, sparse_rows(random, 3))) for _ in range(actions)] for _ in range(states)]
    start = sparse_rows(random, states)
    scores = ExactScores(Published(model, start), horizon=stages)
    start = dict(enumerate(start))
    policy = sparse_rows(random, stages, states, actions)
    assert scores.optimal_return == pytest.approx(
        best_over_policies(model, start, stages, [range(actions)] * states)
    )
    assert scores.expected_return(policy) == pytest.approx(value_over_paths(model, start, policy))


def test_linear_mdp_has_the_same_scoring():
    env = gym.make("LinearMDP-v0", stages=3)
    problem = env.unwrapped.schedule.problem
    tables = {
        "transitions": problem.transitions[:2],
        "means": problem.means[:2, :, 0],
        "start": problem.weights,
    }
    twin = gym.make("DelayedMDP-v0", **tables, stages=3)
    policy = [[0.3, 0.7], [0.9, 0.1]]
    assert (
        ExactScores(env).regret(policy) == env.unwrapped.regret(policy) == twin.unwrapped.regret(policy) > 0
    )


def test_every_form_of_policy_has_one_score():
    env = gym.make("TwoTaskMDP-v0", preset="grid", horizon=10)
    by_state = np.eye(4)[np.where(np.arange(17) < 12, 1, 2)]  # down, and then right
    arrives = 0.9**6 * (1 + 6 * 0.1 + 21 * 0.1**2)  # with at most two slips
    forms = [
        by_state,
        by_state.argmax(axis=1),
        np.tile(by_state, (9, 1)),
        np.tile(by_state, (9, 1, 1)),
        lambda observation: int(by_state[observation % 17].argmax()),
        agents.FixedPolicy(env, by_state),
    ]
    for policy in forms:
        assert env.unwrapped.simple_regret(policy) == pytest.approx(0.490985 - 0.5 * arrives, abs=1e-6)
        assert env.unwrapped.cumulative_regret(policy) == pytest.approx(10 * env.unwrapped.regret(by_state))
    assert env.unwrapped.regret(by_state) == pytest.approx(0.7 - 0.2 * arrives, abs=1e-6)
    each_episode = [forms[2], env.unwrapped.optimal_policy()]
    assert env.unwrapped.cumulative_regret(each_episode) == pytest.approx(env.unwrapped.regret(by_state))
    with pytest.raises(InputError, match="shape"):
        ExactScores(env).regret(np.tile(by_state, (8, 1, 1)))


@pytest.mark.parametrize(
    ("name", "limit", "best"),
    [("FrozenLake-v1", 100, 0.744190), ("CliffWalking-v1", 20, -13), (TAXI, 20, 7.93)],
)
def test_gymnasiums_envs_earn_what_is_computed(name, limit, best):
    env = gym.make(name, max_episode_steps=limit)
    scores = ExactScores(env)
    assert scores.optimal_return == pytest.approx(best, abs=1e-6)
    policy = 0.9 * scores.optimal_policy + 0.1 / env.action_space.n
    random, totals = np.random.default_rng(0), np.zeros(400)
    for episode in range(totals.size):
        state = env.reset(seed=episode)[0]
        for table in policy.cumsum(axis=-1):
            state, reward, terminated, _, _ = env.step(int(np.argmax(table[state] > random.random())))
            totals[episode] += reward
            if terminated:
                break
    assert totals.mean() == pytest.approx(scores.expected_return(policy), abs=4 * totals.std() / 20)


def test_a_model_of_stable_baselines3_is_scored_by_its_predictions():
    env = Monitor(gym.make("FrozenLake-v1"))
    model = DQN("MlpPolicy", env, seed=0, buffer_size=10)
    table = np.eye(4)[model.predict(np.arange(16), deterministic=True)[0]]
    assert (
        ExactScores(env).regret(model)
        == ExactScores(env).regret(table)
        != ExactScores(env).regret([0.25] * 4)
    )


def second_goal(observation, action, next_observation, reward):
    return reward, next_observation == 12


def two_goals(function=second_goal, **switch):
    lake = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=5)
    return wrappers.TaskSwitch(wrappers.Outcomes(lake, function), SWAP, **switch)


def test_a_second_task_is_scored_whatever_the_delay():
    env = wrappers.RecordLog(wrappers.DelayedReward(two_goals(), 3, on_end="carry"))
    assert ExactScores(env).optimal_return == 0  # the first goal is six steps away
    assert ExactScores(env, horizon=6).optimal_return == 1
    assert (ExactScores(env, "deploy").regret(1), ExactScores(env, "deploy").regret(2)) == (0, 1)


class Windy(FrozenLakeEnv):
    def step(self, action):
        return super().step(action if self.np_random.random() < 0.95 else 3)


class Bonus(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward + (state == 4), *rest


class Limit(gym.wrappers.TimeLimit):
    def step(self, action):
        return super().step(0)


class Overstated(Published):
    """Its `step` and `reset` toss fair coins, whatever it publishes."""

    def __init__(self, moves, start):
        super().__init__([[[(moves, 0, 0, False), (1 - moves, 1, 0, True)]]] * 2, [start, 1 - start])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return int(self.np_random.integers(2)), {}

    def step(self, action):
        ends = bool(self.np_random.integers(2))
        return int(ends), 0, ends, False, {}


def lake():
    return gym.make("FrozenLake-v1")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gym.make("CliffWalking-v1"), "state a horizon"),
        (lambda: gym.make("CartPole-v1"), "publishes no model"),
        (lambda: gym.make("TwoTaskBandit-v0"), "is a bandit"),
        (lambda: gym.make(TAXI, fickle_passenger=True), "fickle"),
        (lambda: gym.wrappers.StickyAction(lake(), 0.3), "StickyAction may change the dynamics"),
        (lambda: gym.wrappers.TransformReward(lake(), abs), "TransformReward"),
        (lambda: wrappers.RecordLog(Skip(lake())), "Skip"),
        (lambda: Limit(lake(), 10), "Limit may change"),
        (lambda: gym.wrappers.StickyAction(gym.make("TwoTaskMDP-v0"), 0.3), "StickyAction"),
        (lambda: gym.make("TwoTaskMDP-v0", max_episode_steps=3), "have 9 steps"),
        (lambda: gym.wrappers.TimeLimit(Windy(is_slippery=False), 9), "does not follow its own model"),
        (lambda: gym.wrappers.TimeLimit(Bonus(), 9), "does not follow its own model"),
        (lambda: gym.wrappers.TimeLimit(Published([[[(0.5, 0, 0, False)]]], [1]), 9), "must sum to 1"),
        (lambda: gym.wrappers.TimeLimit(Published([[[(1, 0, 0, False)]]], None), 9), "initial_state_distrib"),
        (lambda: two_goals(lambda *step, random=np.random.default_rng(0): random.random(2)), "is random"),  # noqa: B008
        (lambda: gym.wrappers.TimeLimit(Overstated(0.6, 0.5), 9), "where P gives the probability"),
        (lambda: gym.wrappers.TimeLimit(Overstated(0.5, 0.6), 9), "episodes began in state"),
        (lambda: two_goals(at=2), "within each episode"),
        (lambda: wrappers.TaskSwitch(lake(), [{"policy_class": "context_free"}]), "hides states"),
    ],
)
def test_a_model_that_may_be_untrue_is_not_used(make, message):
    with pytest.raises(InputError, match=message):
        ExactScores(make())
