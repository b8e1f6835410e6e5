import math
import random
from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest

import seqtask_lab
from seqtask_envs import InputError
from seqtask_lab.simulation import evaluation
from tests.helpers import row
from wrappers import DelayedReward


class Dial(gym.Env):
    """Pays the action, for five steps. It shows 100 plus the step's number."""

    observation_space = gym.spaces.Box(0, 200, (1,))
    action_space = gym.spaces.Box(0, 10, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.array([100], np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.array([100 + self.steps], np.float32), float(action[0]), self.steps == 5, False, {}


class Turner:
    """Plays its count of finished episodes, and would greedily play 7."""

    def __init__(self, task):
        self.episodes = 0

    def act(self, observation):
        return np.array([self.episodes], np.float32)

    def observe(self, observation, reward, terminated, truncated, info):
        self.episodes += terminated

    def greedy_action(self, observation):
        return np.array([7], np.float32)


class MeanAction:
    """Plays the mean of the logged actions, and turns the dial up if it is ever shown a reward."""

    fits = 0

    def __init__(self, task):
        pass

    def fit(self, log, task):
        MeanAction.fits += 1
        self.action = log.actions.mean(axis=0)

    def act(self, observation):
        return self.action

    def observe(self, observation, reward, *rest):
        self.action = self.action + bool(reward)


def run(env, agent, checkpoints, **more):
    env = {"id": env} if isinstance(env, str) else env
    agent = agent if isinstance(agent, dict) else {"kind": agent}
    return seqtask_lab.run(
        {"env": env, "agents": [agent], "checkpoints": checkpoints, "replicates": 2} | more
    )


def means(result, metric):
    return result.summary.query("metric == @metric")["mean"].tolist()


LATE = {"kind": "delayed_reward", "delay": 3, "on_end": "drop"}
TASKS = [
    {"kind": "outcomes", "function": lambda observation, action, following, reward: (reward, 1)},
    {"kind": "task_switch", "tasks": [{"reward": [2, 0]}, {"reward": [-1, 10]}]},
]
HIDING = {
    "nothing": [],
    "delay": [LATE],
    "two delays": [LATE, LATE | {"on_end": "carry"}],
    "contamination": [LATE, {"kind": "contaminated_delay", "epsilon": 0.5, "outlier": 9}],
    "episodes": [{"kind": "delayed_reward", "delay": 2, "unit": "episode"}],
    "bags": [{"kind": "bagged_reward", "every": 2}],
    "inferred": [LATE, {"kind": "inferred_reward"}],
    "normalised outside": [LATE, {"kind": gym.wrappers.NormalizeReward}],
    "clipped inside": [{"kind": gym.wrappers.ClipReward, "max_reward": 0.5}, LATE],
}


@pytest.mark.parametrize("wrappers", HIDING.values(), ids=HIDING)
def test_returns_are_of_the_true_reward(wrappers):
    result = run(Dial(), Turner, [4, 12, 14, 25], wrappers=wrappers, evaluation_episodes=2)
    assert means(result, "episode_return") == pytest.approx([math.nan, 2.5, math.nan, 15], nan_ok=True)
    assert means(result, "evaluation_return") == [35] * 4
    assert result.warnings == []


def test_each_return_is_under_its_own_task():
    wrappers = [TASKS[0], TASKS[1] | {"at": 10, "clock": "total"}, LATE]
    agent = {"kind": Turner, "offline": MeanAction}
    result = run(Dial(), agent, [10, 15], wrappers=wrappers, evaluation_episodes=3, fit_at="every")
    assert means(result, "episode_return") == [5, 40]
    assert means(result, "evaluation_return") == [70, 15]
    assert means(result, "later_return") == [47.5, 45]


def test_a_sampled_learner_is_fitted_once_by_default(monkeypatch):
    monkeypatch.setattr(MeanAction, "fits", 0)
    result = run(Dial(), {"kind": Turner, "offline": MeanAction}, [5, 10, 15], wrappers=TASKS)
    assert (MeanAction.fits, means(result, "later_return")) == (2, [45])
    assert "Later return" in repr(result)
    panel = result.plot("later_return").axes[0]
    assert (panel.get_xlabel(), len(panel.containers)) == ("Step", 1)  # its one point has an error bar
    with pytest.raises(InputError, match="name it in the experiment's metrics"):
        result.table("evaluation_return")


def test_a_checkpoint_without_an_episode_is_explained_and_drawn():
    with pytest.warns(UserWarning, match="ended no episode"):
        result = run(Dial(), "uniform", [2, 5, 10], metrics=["episode_return"])
    assert "| - |" in result.table("episode_return", 2, "markdown")
    assert np.isnan(result.plot("episode_return").axes[0].lines[0].get_ydata()).tolist() == [
        True,
        False,
        False,
    ]


def test_a_normalisers_statistics_are_frozen_at_their_present_values():
    class Watcher(Turner):
        def greedy_action(self, observation):
            seen.append(observation.item())
            return super().greedy_action(observation)

    seen = []
    run(gym.wrappers.NormalizeObservation(Dial()), Watcher, [10], evaluation_episodes=2, replicates=1)
    trained = gym.wrappers.NormalizeObservation(Dial())
    for _ in range(2):
        trained.reset()
        for _ in range(5):
            trained.step([0])
    trained.reset()
    expected = (np.arange(100, 105) - trained.obs_rms.mean) / np.sqrt(trained.obs_rms.var)
    assert seen == pytest.approx([*expected, *expected], abs=1e-4)


class Restless:
    """It draws from the global generators, and changes whenever it is asked about a new observation."""

    def __init__(self, task, seed=None):
        self.rng = np.random.default_rng(seed)
        self.liking = defaultdict(float)

    def probabilities(self, observation):
        self.liking[round(observation[2], 1)] += self.rng.random() + random.random()
        return [0.5, 0.5]

    def act(self, observation):
        return int(sum(self.liking.values()) + 2 * self.rng.random() + np.random.random()) % 2  # noqa: NPY002

    def observe(self, *step):
        pass

    def fit(self, log, task):
        self.liking[0] = np.random.random()  # noqa: NPY002


SMALL = {"policy_kwargs": {"net_arch": [8]}, "batch_size": 8, "learning_starts": 20, "train_freq": 8}


@pytest.mark.parametrize(
    ("name", "agent"),
    [
        ("CartPole-v1", {"kind": Restless, "offline": Restless}),
        pytest.param("CartPole-v1", {"kind": "lin_ucb"}, marks=pytest.mark.long),
        ("CartPole-v1", {"kind": "mixed", "base": {"kind": "sb3", "algorithm": "DQN", "settings": SMALL}}),
        ("Pendulum-v1", {"kind": "sb3", "algorithm": "SAC", "settings": SMALL, "offline": MeanAction}),
    ],
)
def test_results_do_not_depend_on_the_checkpoints(name, agent):
    env = gym.make(name, max_episode_steps=15)
    env = DelayedReward(gym.wrappers.NormalizeObservation(env), {"kind": "geometric", "mean": 2})
    unmeasured = run(env, {key: value for key, value in agent.items() if key != "offline"}, [70])
    once, often = (
        run(env, agent, steps, evaluation_episodes=2, fit_at="every") for steps in ([70], [7, 33, 70])
    )

    def last(result, *metrics):
        return result.replicates.query("step == 70 and metric in @metrics")["value"].tolist()

    assert last(often, "cumulative_reward") == last(unmeasured, "cumulative_reward")
    assert last(once, "episode_return") == last(unmeasured, "episode_return")
    assert (
        last(often, "evaluation_return", "later_return")
        == last(once, "evaluation_return", "later_return")
        != []
    )


class Opaque(gym.Wrapper):
    def step(self, action):
        return self.env.step(action)


@pytest.mark.parametrize(
    ("env", "rounds"),
    [
        ({"id": "FrozenLake-v1", "desc": ["SF", "HG"], "max_episode_steps": 4}, 300),
        ({"id": "TwoTaskMDP-v0", "preset": "corridor", "depth": 2, "horizon": 60}, 60),
    ],
)
def test_sampled_returns_agree_with_exact_ones(env, rounds):
    agent = {"kind": "q_learning", "offline": "planning"}
    exact = run(env, agent, [rounds], replicates=1).summary
    metrics = ["evaluation_return", "later_return"]
    sampled = run(
        env,
        agent,
        [rounds],
        replicates=1,
        wrappers=[{"kind": Opaque}],
        metrics=metrics,
        evaluation_episodes=800,
    ).summary
    for metric in metrics:
        value = row(exact, metric, rounds)["mean"]
        assert value > 0.3
        assert row(sampled, metric, rounds)["mean"] == pytest.approx(value, abs=4 * 0.5 / 800**0.5)


def test_an_mdp_with_its_own_delay_has_true_returns():
    env = {"id": "DelayedMDP-v0", "preset": "river", "horizon": 40}
    late, prompt = (
        run(env | {"delay": delay}, "uniform", [10, 40], metrics=["episode_return"]) for delay in (50, 0)
    )
    first, both = means(prompt, "cumulative_reward")
    assert means(late, "episode_return") == pytest.approx([first / 10, (both - first) / 30])
    assert means(late, "cumulative_reward") == [0, 0] != [first, both]


def test_an_endless_episode_does_not_hang(monkeypatch):
    monkeypatch.setattr(evaluation, "MOST_STEPS", 50)
    with pytest.warns(UserWarning, match="max_episode_steps"):
        result = run("CliffWalking-v1", {"kind": "fixed", "policy": 0}, [5], metrics=["evaluation_return"])
    assert math.isnan(*means(result, "evaluation_return"))


def test_a_vector_reward_needs_weights():
    class Twofold(Dial):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, np.array([reward, 1.0]), *rest

    with pytest.raises(InputError, match="weigh them with the wrapper task_switch"):
        run(Twofold(), Turner, [10])
    summed = gym.wrappers.NormalizeReward(gym.wrappers.TransformReward(Twofold(), sum))
    assert means(run(summed, Turner, [10]), "episode_return") == [7.5]


@pytest.mark.parametrize(
    ("env", "agent", "more", "message"),
    [
        ("TwoTaskBandit-v0", "ucb", {"metrics": ["episode_return"]}, "one episode is a whole run"),
        ("CartPole-v1", "uniform", {"metrics": ["later_return"]}, "give this agent one"),
        (
            "CartPole-v1",
            "thompson",
            {"metrics": ["evaluation_return"]},
            "does not say what its greedy policy is",
        ),
        (
            Dial(),
            "uniform",
            {"metrics": ["evaluation_return"], "wrappers": [TASKS[0], TASKS[1] | {"at": 2}]},
            "changes within each episode",
        ),
        (Dial(), "uniform", {"evaluation_episodes": 0}, "evaluation_episodes"),
        (Dial(), "uniform", {"fit_at": "first"}, "fit_at"),
        (Dial(), "uniform", {"metrics": ["episode_returns"]}, '"episode_return"'),
    ],
)
def test_what_cannot_be_measured_is_refused(env, agent, more, message):
    with pytest.raises(InputError, match=message):
        run(env, agent, [10], **more)


def test_a_wrapper_that_needs_the_delay_is_named_in_evaluation():
    class Counting(gym.Wrapper):
        def step(self, action):
            *step, info = self.env.step(action)
            return *step, info | {"count": len(info["arrivals"])}

    late = [{"kind": "delayed_reward", "delay": 2}, {"kind": Counting}]
    experiment = {"env": {"id": "CartPole-v1"}, "wrappers": late, "agents": [{"kind": "uniform"}]}
    with pytest.raises(InputError, match=r"reads info\['arrivals'\].*without the delay"):
        seqtask_lab.run(experiment | {"checkpoints": [20], "replicates": 1, "evaluation_episodes": 1})


def test_a_feature_agent_is_evaluated_on_its_last_steps_task_as_the_next_begins():
    def returns(at):
        tasks = [{"reward": [1, 0]}, {"reward": [0, 1]}]
        switch = {"kind": "task_switch", "tasks": tasks, "at": [at], "clock": "total"}
        outcomes = {"kind": "outcomes", "function": lambda seen, action, following, reward: (reward, action)}
        experiment = {
            "env": {"id": "CartPole-v1"},
            "wrappers": [outcomes, switch],
            "agents": [{"kind": "lin_ucb"}],
        }
        result = seqtask_lab.run(
            experiment | {"checkpoints": [60], "replicates": 3, "evaluation_episodes": 2}
        )
        return result.replicates.query("metric == 'evaluation_return'")["value"].tolist()

    assert returns(at=60) == returns(at=100)
