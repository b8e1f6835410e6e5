"""The episodic agents against naive transcriptions, and the contract that they are written to."""

import collections
import copy
import math

import gymnasium as gym
import numpy as np
import pytest

import agents
import seqtask_lab
import wrappers
from agents.catalogue import ONLINE
from agents.sb3 import SB3Agent
from seqtask_envs import ExactScores, InputError
from tests.agents.test_lags import naive_refit
from tests.helpers import EPISODIC, GEOMETRIC, SWAP, play

RANDOM = np.random.default_rng(1)
STATES, ACTIONS, STAGES = 4, 3, 3
TABLES = {
    "transitions": RANDOM.dirichlet(np.full(STATES, 0.3), (STATES, ACTIONS)),
    "means": RANDOM.random((STATES, ACTIONS, 2)),
    "stages": STAGES,
}


def small(**keywords):
    return gym.make("TwoTaskMDP-v0", **TABLES | keywords)


def two_goals(**switch):
    def outcomes(state, action, following, reward):
        return reward, following == 12

    lake = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=8)
    return wrappers.TaskSwitch(wrappers.Outcomes(lake, outcomes), SWAP, **switch)


def best_of(values):
    best = np.isclose(values, np.max(values), rtol=1e-11, atol=0)
    return best / best.sum()


def induct(q_value, states=STATES, actions=ACTIONS, stages=STAGES):
    """The policy of `q_value(state, action, later values, steps left)`. A state with no action is worth 0."""
    later, policy = np.zeros(states), []
    for left in range(1, stages + 1):
        values = np.array([[q_value(s, a, later, left) for a in range(actions)] for s in range(states)])
        policy.insert(0, [best_of(row) for row in values])
        later = np.where(np.isfinite(values).any(axis=1), values.max(axis=1), 0)
    return np.array(policy)


class Tally:
    """Every step so far, by state and action."""

    def __init__(self, states=STATES):
        self.states, self.steps = states, collections.defaultdict(list)

    def add(self, state, action, reward, following):
        self.steps[state % self.states, action].append((reward, following % self.states))

    def n(self, s, a):
        return len(self.steps[s, a])

    def total(self, s, a):
        return sum(reward for reward, _ in self.steps[s, a])

    def nexts(self, s, a):
        return [following for _, following in self.steps[s, a]]

    def draw_transitions(self, random, actions=ACTIONS):
        cells = np.ndindex(self.states, actions)
        counts = [np.bincount(self.nexts(s, a), minlength=self.states) for s, a in cells]
        draws = random.standard_gamma(np.reshape(counts, (self.states, actions, -1)) + 1 / self.states)
        return draws / draws.sum(axis=-1, keepdims=True)


def psrl(tally, episode, random):
    noise = random.standard_normal((STATES, ACTIONS))
    moves = tally.draw_transitions(random)

    def q_value(s, a, later, left):
        n = tally.n(s, a)
        return (
            (tally.total(s, a) + 0.5) / (n + 1)
            + math.sqrt(0.25 / (n + 1)) * noise[s, a]
            + moves[s, a] @ later
        )

    return induct(q_value)


def ucbvi(tally, episode, random):
    def q_value(s, a, later, left):
        if not (n := tally.n(s, a)):
            return left
        bonus = math.sqrt(math.log(episode + 1) / (2 * n))
        return min(left, tally.total(s, a) / n + later[tally.nexts(s, a)].mean() + bonus)

    return induct(q_value)


def cover(tally):
    return induct(
        lambda s, a, later, left: (
            tally.n(s, a) ** -0.5 + later[tally.nexts(s, a)].mean() if tally.n(s, a) else left
        )
    )


def planning(tally, pessimism):
    def q_value(s, a, later, left):
        if not (n := tally.n(s, a)):
            return -math.inf
        values = later[tally.nexts(s, a)]
        return tally.total(s, a) / n + values.mean() - pessimism * math.sqrt((0.25 + values.var()) / n)

    return induct(q_value)


def episodes_of(env, agent, count):
    """Before each episode, yield its number and the steps of the last one, as (context, action, reward, next, info)."""
    observation, steps = env.reset(seed=0)[0], []
    for number in range(1, count + 1):
        yield number, steps
        steps, ended = [], False
        while not ended:
            action = agent.act(observation)
            following, reward, terminated, truncated, info = env.step(action)
            agent.observe(following, reward, terminated, truncated, info)
            steps.append((observation, action, reward, following, info | {"terminated": terminated}))
            observation, ended = following, terminated or truncated
        observation = env.reset()[0]


AROUND = {
    "alone": (lambda base: base, lambda plan, tally: ([1], [plan])),
    "steps": (
        lambda base: agents.MixedExploration(base, 0.3),
        lambda plan, tally: ([1], [0.7 * plan + 0.3 / ACTIONS]),
    ),
    "episodes": (
        lambda base: agents.MixedExploration(base, 0.3, per="episode"),
        lambda plan, tally: ([0.7, 0.3], [plan, np.full_like(plan, 1 / ACTIONS)]),
    ),
    "coverage": (
        lambda base: agents.CoverageExploration(base, 0.3),
        lambda plan, tally: ([0.7, 0.3], [plan, cover(tally)]),
    ),
}


@pytest.mark.parametrize(
    ("kind", "naive", "around"),
    [(agents.UCBVI, ucbvi, "alone"), *((agents.PSRL, psrl, name) for name in AROUND)],
)
def test_a_planner_is_its_transcription(kind, naive, around):
    env, (wrap, mix) = small(), AROUND[around]
    base = kind(env, seed=0)
    random, tally, due = copy.deepcopy(base.rng), Tally(), 1
    agent = wrap(base)
    followed = collections.Counter()
    for number, steps in episodes_of(env, agent, 230):
        for step in steps:
            tally.add(*step[:4])
        if number == due:
            weights, plans = mix(naive(tally, number, random), tally)
            due += math.ceil(number / 100)
        assert agent.plans_for(None).weights == pytest.approx(weights)
        assert np.allclose(agent.plans_for(None).policies, plans)
        matches = [np.allclose(agent.policy(), plan.reshape(-1, ACTIONS)) for plan in plans]
        assert any(matches)
        followed[matches.index(True)] += sum(matches) == 1
    share = followed[1] / followed.total()
    assert share == pytest.approx(1 - weights[0], abs=4 * math.sqrt(0.21 / followed.total()))


@pytest.mark.parametrize(
    ("make", "gamma"), [(small, 1), (lambda: gym.make("CliffWalking-v1", max_episode_steps=9), 0.99)]
)
def test_q_learning_is_its_transcription(make, gamma):
    env = make()
    agent = agents.QLearning(env, epsilon=0.2, learning_rate=0.3, seed=0)
    q, due = np.zeros((env.observation_space.n, env.action_space.n)), 1
    for number, steps in episodes_of(env, agent, 130):
        for seen, action, reward, following, info in steps:
            q[seen, action] += 0.3 * (
                reward + gamma * q[following].max() * (not info["terminated"]) - q[seen, action]
            )
        if number == due:
            policy = 0.8 * np.array([best_of(row) for row in q]) + 0.2 / q.shape[1]
            due += math.ceil(number / 100)
        assert np.allclose(agent.policy(), policy)


@pytest.mark.parametrize("preset", ["span", "river"])
def test_naive_lag_psrl_is_its_transcription(preset):
    env = gym.make("DelayedMDP-v0", preset=preset, delay=GEOMETRIC)
    agent = agents.LagPSRL(env, lags=False, seed=0)
    stages, features = agent.stages, features_of(agent)
    random, tally, due = copy.deepcopy(agent.rng), Tally(), 1
    gram, response, squares, rows = np.eye(features.shape[-1]) / 4, 0, 0, 0
    for number, steps in episodes_of(env, agent, 60):
        for step in steps:
            tally.add(*step[:4])
        if steps and (count := len(steps[-1][4]["arrivals"])):
            x, y = (
                sum(features[step[0] % 4, step[1]] for step in steps) / stages**0.5,
                steps[-1][2] / stages**0.5,
            )
            gram, response, squares, rows = (
                gram + count * np.outer(x, x),
                response + y * x,
                squares + y**2 / count,
                rows + 1,
            )
        if number == due:
            theta = np.linalg.solve(gram, response + np.zeros(len(gram)))
            spread = 1.5 * math.sqrt((max(squares - np.sum(response * theta), 0) + 1) / (rows + 4))
            theta += spread * np.linalg.solve(np.linalg.cholesky(gram).T, random.standard_normal(len(gram)))
            rewards, moves = features @ theta, tally.draw_transitions(random, 2)
            plan = induct(lambda s, a, later, left: rewards[s, a] + moves[s, a] @ later, 4, 2, stages)  # noqa: B023
            due += math.ceil(math.sqrt(number))
        assert np.allclose(agent.policy(), plan.reshape(-1, 2))


def features_of(agent):
    return np.eye(8).reshape(4, 2, 8) if agent.task.features is None else agent.task.features[:4]


@pytest.mark.parametrize("mode", ["anonymous", "aggregated"])
def test_lag_psrl_fits_the_lag_regression_of_its_episodes(mode):
    class EveryEpisode(agents.LagPSRL):
        def plan_length(self):
            return 1

    env = gym.make("DelayedMDP-v0", delay=GEOMETRIC, mode=mode)
    agent = EveryEpisode(env, seed=0)
    rows, checked = [], 0
    for _, steps in episodes_of(env, agent, 110):
        if steps:
            total = steps[-1][2]
            count = len(steps[-1][4]["arrivals"]) if mode == "anonymous" else total != 0
            rows.append(
                (sum(features_of(agent)[step[0] % 4, step[1]] for step in steps) / 2, total / 2, count)
            )
            features, totals, counts = (np.array(column, float) for column in zip(*rows, strict=True))
            if counts.any() and len(rows) - 1 - np.argmax(counts > 0) in (41, 61, 92):  # ⌈8 · 1.5^k⌉
                assert agent._regression.draw(0.0) == pytest.approx(
                    naive_refit(features, totals, counts, mode == "anonymous")
                )
                checked += 1
    assert checked == 3


@pytest.mark.parametrize("steps", [9, 300])
@pytest.mark.parametrize("pessimism", [0, 1])
def test_the_planning_learner_is_its_transcription(pessimism, steps, tmp_path):
    env = wrappers.RecordLog(small())
    play(env, agents.Uniform(env, seed=0), steps)
    seqtask_lab.save_log(env.log, tmp_path / "log.csv")
    log, tally = seqtask_lab.load_log(tmp_path / "log.csv"), Tally()
    for step in zip(log.contexts, log.actions, log.outcomes[:, 1], log.next_observations, strict=True):
        tally.add(*step)
    learner = agents.PlanningLearner(env, pessimism).fit(log)
    assert np.allclose(learner.policy(), planning(tally, pessimism).reshape(-1, ACTIONS))


def test_an_unseen_state_is_no_escape_from_costs():
    env = wrappers.RecordLog(gym.make("CliffWalking-v1", max_episode_steps=30))
    for actions in ([0, *[1] * 11, 2], [0, 0]):  # the shortest way, and a walk that stops in a new state
        env.reset(seed=0)
        for action in actions:
            env.step(action)
    assert ExactScores(env).expected_return(agents.PlanningLearner(env).fit(env.log)) == -13


@pytest.mark.parametrize("make", [lambda: small(horizon=300), lambda: two_goals(at=2400, clock="total")])
def test_two_phase_agent_deploys_the_plan_and_fits_once(make):
    class Counted(agents.PlanningLearner):
        fits = 0

        def learn(self, data, task):
            self.fits += 1
            return super().learn(data, task)

    env = wrappers.RecordLog(make())
    agent = agents.TwoPhaseAgent(agents.CoverageExploration(agents.PSRL(env, seed=0), 0.5), Counted(env))
    play(env, agent, 3300)
    scores = ExactScores(env, "deploy")
    assert agent.offline.fits == 1
    assert scores.regret(agent) < 0.1 * scores.regret(np.full(env.action_space.n, 1 / env.action_space.n))
    assert not np.isnan(agent.log.probabilities).any()
    returns = np.bincount(env.log.episodes, env.log.rewards)[-101:-1]
    assert returns.mean() == pytest.approx(scores.expected_return(agent), abs=4 * returns.std() / 10 + 1e-9)


def test_two_phase_agent_is_scored_before_the_later_task_begins():
    env = two_goals()
    agent = agents.TwoPhaseAgent(agents.Uniform(env, seed=0), agents.PlanningLearner(env))
    play(env, agent, 600)
    assert ExactScores(env, "deploy").regret(agent) == 0
    assert ExactScores(env, "online").regret(agent) == ExactScores(env, "online").regret([0.25] * 4)


def test_a_new_reward_is_learnt_afresh_on_the_known_transitions():
    env = small(horizon=200)
    agent = agents.UCBVI(env, seed=0)
    play(env, agent, 200 * STAGES - 1)
    before = env.unwrapped.regret(agent)
    agent.observe(*env.step(agent.act(env.unwrapped.observation)))
    assert (agent.counts.visits.sum(), agent.counts.moves.sum(), agent.n_episodes) == (0, 200 * STAGES, 0)
    assert env.unwrapped.regret(agent, "online") == before
    assert env.unwrapped.simple_regret(agent) == env.unwrapped.simple_regret([1 / 3] * 3)


@pytest.mark.parametrize("kind", EPISODIC)
@pytest.mark.parametrize(
    "make",
    [
        lambda: small(
            horizon=20, tasks=[{"actions": [0, 2]}, {"reward": [0, 1], "actions": [[1], [0, 1], [2], [1, 2]]}]
        ),
        lambda: gym.make("DelayedMDP-v0", mode="aggregated"),
        lambda: gym.make("LinearMDP-v0"),
        lambda: wrappers.DelayedReward(gym.make("FrozenLake-v1", max_episode_steps=9), 2, unit="episode"),
    ],
)
def test_every_episodic_agent_passes_the_checker(kind, make):
    def build(task, seed):
        return ONLINE[kind](agents.PSRL(task, seed) if kind == "coverage" else task, seed=seed)

    assert agents.check_agent(build, make(), steps=200) is None


def test_only_real_moves_are_counted():
    linear = gym.make("LinearMDP-v0", stages=3)
    agent = agents.PSRL(linear, seed=0)
    play(linear, agent, 30)
    assert (agent.counts.visits.sum(), agent.counts.moves.sum()) == (30, 20)

    lake = gym.wrappers.Autoreset(gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=4))
    agent, observation = agents.QLearning(lake, epsilon=1, seed=0), lake.reset(seed=0)[0]
    for step in range(300):
        observation, *rest = lake.step(agent.act(observation))
        agent.observe(observation, *rest)
        if step % 23 == 0:  # a loop that cuts an episode short
            observation = lake.reset()[0]
    assert agent.counts.moves[..., 16].sum() > 5
    for state, action, following in np.argwhere(agent.counts.moves):
        ((_, really, _, ends),) = lake.unwrapped.P[state][action]
        assert state not in (5, 7, 11, 12, 15)
        assert following == (16 if ends else really)


@pytest.mark.parametrize("kind", [agents.PSRL, agents.UCBVI])
def test_rewards_in_other_units_give_the_same_play(kind):
    def actions(weight):
        env = small(tasks=[{"reward": [weight, 0]}])
        return [step[1] for step in play(env, kind(env, seed=0), 300)]

    assert actions(1) == actions(1024) == actions(1 / 1024)


def test_the_rate_of_exploration_follows_its_schedule():
    env = small()
    for schedule, rate in [
        ({"alpha": 2, "decay": 0.5}, lambda episode: min(1, 2 / episode**0.5)),
        ({"alpha": 0.4, "until": 202}, lambda episode: 0.4 * (episode <= 202)),
        ({"alpha": lambda episode: episode % 2 / 2}, lambda episode: episode % 2 / 2),
    ]:
        agent = agents.CoverageExploration(agents.PSRL(env, seed=0), **schedule)
        assert all(
            agent.plans_for(None).weights[1] == pytest.approx(rate(number))
            for number, _ in episodes_of(env, agent, 210)
        )


class Stubborn:
    """A plain agent that always takes action 0, and would credit any reward to it."""

    def __init__(self):
        self.observed = 0

    def act(self, observation):
        return 0

    def observe(self, *step):
        self.observed += 1


@pytest.mark.parametrize(
    "wrap",
    [lambda *base, **more: agents.MixedExploration(*base, per="episode", **more), agents.CoverageExploration],
)
def test_any_agent_can_take_turns_with_an_explorer(wrap):
    env, base = gym.make("TwoTaskMDP-v0"), Stubborn()
    trace = play(env, wrap(base, 0.25, seed=0, env=env), 9 * 400)
    explored = (np.reshape([step[1] for step in trace], (400, 9)) != 0).any(axis=1)
    assert explored.mean() == pytest.approx(0.25, abs=4 * math.sqrt(0.25 * 0.75 / 400))
    assert 9 * (400 - explored.sum()) >= base.observed >= 9 * (400 - explored.sum() - 10)
    assert (sum(step[0] == 88 for step in trace) > 20) == (wrap is agents.CoverageExploration)  # the far end


def test_a_deep_agent_learns_from_the_exploring_episodes():
    from stable_baselines3 import DQN

    env = gym.make("CartPole-v1")
    model = DQN("MlpPolicy", env, seed=0, buffer_size=200, learning_starts=1000)
    agent = agents.MixedExploration(SB3Agent(model, seed=0, learn=True), 1.0, per="episode", env=env)
    actions = [step[1] for step in play(env, agent, 100)]
    assert model.replay_buffer.actions[:100].ravel().tolist() == actions


class Planned(agents.EpisodicAgent):
    def __init__(self, env, answer):
        super().__init__(env)
        self.answer = answer

    def plan(self):
        return self.answer(self)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda agent: np.ones((STATES, ACTIONS)), "must sum to 1, not 3"),
        (lambda agent: np.full((STATES, ACTIONS), np.nan), "is nan"),
        (
            lambda agent: np.zeros((STAGES, STATES), int),
            r"\[stage\]\[state\]\[action\] of the shape \(3, 4, 3\)",
        ),
        (lambda agent: agent.backward_induction(agent.counts.rewards, agent.counts.moves + 1), "more than 1"),
        (lambda agent: None, "it gave None"),
        (lambda agent: np.eye(ACTIONS)[[2] * STATES], "forbids"),
        (
            lambda agent: agent.backward_induction(agent.counts.rewards * np.nan, agent.counts.moves),
            "met NaN",
        ),
        (
            lambda agent: agent.backward_induction(agent.counts.rewards.T, agent.counts.moves),
            "rewards of the shape",
        ),
        (lambda agent: agent.backward_induction(agent.counts.rewards, agent.counts.moves), "of the shape"),
    ],
)
def test_a_plan_is_checked(answer, message):
    with pytest.raises(InputError, match=message):
        Planned(small(tasks=[{"actions": [0, 1]}]), answer).act(0)


def test_bad_steps_change_nothing():
    env = small()
    agent, twin = agents.PSRL(env, seed=0), agents.PSRL(env, seed=0)
    with pytest.raises(InputError, match="before act"):
        agent.observe(0, 0.0)
    with pytest.raises(InputError, match="observation must be from 0 to 11"):
        agent.act(12)
    assert agent.act(0) == twin.act(0)
    for step, message in [
        ((4, np.nan), "finite"),
        ((99, 0.0), "observation"),
        ((4, 0.0, False, False, 3), "info"),
    ]:
        with pytest.raises(InputError, match=message):
            agent.observe(*step)
    for each in (agent, twin):
        each.observe(4, 1.0, False, True)
    assert [step[1] for step in play(env, agent, 60)] == [step[1] for step in play(env, twin, 60)]


def anonymous_log():
    env = wrappers.RecordLog(gym.make("DelayedMDP-v0"))
    play(env, agents.Uniform(env, seed=0), 100)
    return env


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: agents.PSRL(gym.make("TwoTaskBandit-v0")), "is a bandit"),
        (lambda: agents.PSRL(gym.make("CliffWalking-v1")), "max_episode_steps"),
        (lambda: agents.QLearning(gym.make("CartPole-v1")), "not a Discrete state"),
        (lambda: agents.PSRL(gym.wrappers.FlattenObservation(small())), "changes its observations"),
        (lambda: agents.PSRL(wrappers.DelayedReward(small(), 1, mode="attributed")), "origins"),
        (lambda: agents.LagPSRL(gym.make("FrozenLake-v1", desc=["SFFFFFFFG"] * 9)), "from 1 to 256"),
        (lambda: agents.LagPSRL(gym.make("DelayedMDP-v0", mode="aggregated"), counts=True), "only sums"),
        (lambda: agents.QLearning(small(), learning_rate=0), "above 0"),
        (lambda: agents.CoverageExploration(agents.PSRL(small()), 2), "alpha"),
        (lambda: agents.CoverageExploration(agents.UCB(gym.make("TwoTaskBandit-v0"))), "is a bandit"),
        (
            lambda: agents.MixedExploration(agents.UCB(gym.make("TwoTaskBandit-v0")), per="episode"),
            "whole run",
        ),
        (lambda: agents.MixedExploration(agents.PSRL(small()), per="episodes"), "did you mean 'episode'"),
        (lambda: agents.PlanningLearner(env := anonymous_log()).fit(env.log), "late and anonymous"),
        (
            lambda: agents.TwoPhaseAgent(agents.PSRL(env := anonymous_log()), agents.PlanningLearner(env)),
            "anonymous",
        ),
        (
            lambda: agents.TwoPhaseAgent(agents.PSRL(small()), agents.SampleMeanLearner(small())),
            "PlanningLearner",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("kind", [agents.PSRL, agents.UCBVI, agents.LagPSRL])
def test_a_small_sure_reward_does_not_hide_a_large_far_one(kind):
    moves = np.zeros((4, 2, 4))
    moves[:, 0, 0] = moves[np.arange(4), 1, [1, 2, 3, 3]] = 1
    means = np.zeros((4, 2))
    means[0, 0], means[3, 1] = 5, 10_000
    env = gym.make("TwoTaskMDP-v0", transitions=moves, means=means, stages=5, noise="gaussian", sigma=1)
    assert env.unwrapped.task.reward_range == (0, 16_384)
    for seed in range(5):
        agent = kind(env, seed=seed)
        play(env, agent, 5 * 200, seed)
        assert ExactScores(env).expected_return(agent.greedy_plan()) == 20_000


def test_a_range_can_be_stated_for_another_librarys_env():
    env = gym.make(
        "FrozenLake-v1", desc=["HSFFFG"], is_slippery=False, reward_schedule=(1000, 2, 0), max_episode_steps=4
    )
    for seed in range(5):
        agent = agents.PSRL(env, seed, reward_range=(0, 1000))
        play(env, agent, 2000, seed)
        assert ExactScores(env).expected_return(agent.greedy_plan()) == 1000


def test_a_plan_is_scored_whole_where_the_env_hides_the_stage():
    env = wrappers.RecordLog(gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=8))
    play(env, agents.CoverageExploration(agents.Uniform(env, seed=0), 1), 1000)
    learner = agents.PlanningLearner(env).fit(env.log)
    scores = ExactScores(env)
    assert [scores.expected_return(policy) for policy in (learner, learner.policy(), learner.act)] == [
        1,
        1,
        1,
    ]
    by_episode = agents.MixedExploration(learner, 0.25, per="episode", env=env)
    assert scores.regret(by_episode) == pytest.approx(0.25 * scores.regret([0.25] * 4))
    for base in (learner, agents.PSRL(env), by_episode):
        with pytest.raises(InputError, match="counts the stages itself"):
            agents.Batched(base, 5, env=env)


def test_the_log_of_another_mdp_is_not_learnt_from():
    env = wrappers.RecordLog(gym.make("TwoTaskMDP-v0", depth=2))
    play(env, agents.Uniform(env, seed=0), 30)
    with pytest.raises(InputError, match="not of this MDP"):
        agents.PlanningLearner(gym.make("TwoTaskMDP-v0", depth=3)).fit(env.log)
