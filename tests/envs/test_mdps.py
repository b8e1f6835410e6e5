"""`TwoTaskMDP-v0` and `DelayedMDP-v0` as Gymnasium envs."""

import gymnasium as gym
import minari
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO

import agents
import seqtask_lab
import wrappers
from seqtask_envs import ExactScores, InputError
from tests.helpers import MDP_IDS, NEVER, SWAP, play

# Action 1 leads to state 1, which pays the second outcome; action 0 leads to state 0, which pays the first.
MOVES = [[[1, 0], [0, 1]]] * 2
TWO_ROOMS = {"transitions": MOVES, "means": [[[1, 0]] * 2, [[0, 1]] * 2], "stages": 3}
LATE_ROOMS = {"transitions": MOVES, "means": [[0, 0], [1, 1]], "stages": 3}


def episode(env, *actions):
    env.reset()
    return [env.step(action) for action in actions]


def returns(env, policies):
    env.reset(seed=0)
    return [sum(step[1] for step in episode(env, *actions)) for actions in policies]


@pytest.mark.parametrize(
    ("name", "keywords", "values"),
    [
        ("TwoTaskMDP-v0", {}, [0.6, 0.449158]),
        ("TwoTaskMDP-v0", {"variant": "P_bar"}, [0.6, 0.408326]),
        ("TwoTaskMDP-v0", {"preset": "grid"}, [0.699999, 0.490985]),
        ("TwoTaskMDP-v0", {"preset": "grid", "variant": "P_bar"}, [0.699999, 0.4499997]),
        ("TwoTaskMDP-v0", {"depth": 2, "epsilon": 0.1}, [0.6, 0.9**2 * 0.6]),
        ("DelayedMDP-v0", {}, [2.121857]),
        ("DelayedMDP-v0", {"preset": "decoy"}, [2.121857]),
        ("DelayedMDP-v0", {"preset": "river"}, [2.319530]),
    ],
)
def test_the_presets_optimal_values(name, keywords, values):
    env = gym.make(name, **keywords)
    found = [ExactScores(env, task).optimal_return for task in range(len(values))]
    assert found == pytest.approx(values, abs=1e-6)


def test_the_myopic_policy_of_span():
    env = gym.make("DelayedMDP-v0").unwrapped
    myopic = np.eye(2)[(env.task.features[:4] @ [4, 2, 9]).argmax(axis=1)]
    assert env.regret(myopic) == pytest.approx(0.179464, abs=1e-6)


def test_an_episode_shows_its_stage_and_terminates():
    env = gym.make("TwoTaskMDP-v0", **TWO_ROOMS)
    assert env.reset(seed=0) == (0, {"next_task": 0})
    steps = episode(env, 1, 0, 1)
    assert [step[:4] for step in steps] == [
        (3, 1.0, False, False),
        (4, 0.0, False, False),
        (5, 1.0, True, False),
    ]
    assert [step[4]["context"] for step in steps] == [0, 3, 4]
    assert [step[4]["outcome"].tolist() for step in steps] == [[1, 0], [0, 1], [1, 0]]
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_the_task_changes_after_the_horizon_and_stays():
    env = gym.make("TwoTaskMDP-v0", **TWO_ROOMS, horizon=2, deploy_horizon=1)
    assert returns(env, [(0, 0, 0)] * 5) == [3, 3, 0, 0, 0]
    assert returns(env, [(0, 0, 0)]) == [3]  # a seed starts afresh
    assert [step[4]["next_task"] for step in episode(env, 0, 0, 0)] == [0, 0, 1]
    env.unwrapped.set_phase("online")
    assert returns(env, [(0, 0, 0)] * 4) == [3] * 4


@pytest.mark.parametrize("clock", ["episode", "total"])
def test_task_switch_counts_episodes(clock):
    tasks = [*SWAP, {"reward": lambda outcome: 5 * outcome[0], "actions": [[0, 1], [0]]}]
    env = wrappers.TaskSwitch(
        gym.make("TwoTaskMDP-v0", **TWO_ROOMS, horizon=2), tasks, at=[1, 7], clock=clock
    )
    assert returns(env, [(1, 1, 1)] * 9) == [1, *[2] * 6, 10, 10]
    assert ExactScores(env).optimal_return == 15


def test_steps_follow_the_tables():
    random = np.random.default_rng(0)
    moves, means = random.dirichlet(np.ones(3), (3, 2)), random.random((3, 2, 2))
    start = [0.2, 0, 0.8]
    env = wrappers.RecordLog(gym.make("TwoTaskMDP-v0", transitions=moves, means=means, start=start, stages=2))
    play(env, agents.Uniform(env, seed=0), 6000)
    log = env.log

    def follows(draws, chances):
        return (
            np.abs(draws.mean(axis=0) - chances)
            <= 4 * np.sqrt(np.subtract(1, chances) * chances / len(draws))
        ).all()

    assert follows(np.eye(3)[log.contexts[::2]], start)
    for state, action in np.ndindex(3, 2):
        rows = (log.contexts % 3 == state) & (log.actions == action)
        assert follows(np.eye(3)[log.next_observations[rows] % 3], moves[state, action])
        assert follows(log.outcomes[rows], means[state, action])


def test_gaussian_noise_has_its_sigma():
    env = wrappers.RecordLog(gym.make("TwoTaskMDP-v0", **TWO_ROOMS, noise="gaussian", sigma=2))
    play(env, agents.FixedPolicy(env, 0), 3000)
    assert env.log.outcomes.mean(axis=0) == pytest.approx([1, 0], abs=4 * 2 / 3000**0.5)
    assert env.log.outcomes.std(axis=0) == pytest.approx([2, 2], abs=4 * 2 / 6000**0.5)


def test_costs_can_be_exact():
    env = gym.make(
        "TwoTaskMDP-v0", **LATE_ROOMS | {"means": [[-3, -3], [2.5, 2.5]]}, noise="gaussian", sigma=0
    )
    assert returns(env, [(1, 0, 0)]) == [-3.5]
    assert env.unwrapped.task.reward_range == (-4, 4)


def test_a_return_arrives_whole_some_episodes_later():
    env = gym.make("DelayedMDP-v0", **LATE_ROOMS, delay=2, horizon=2)
    assert returns(env, [(1, 1, 1), (1, 0, 0), (0, 0, 0), (0, 0, 0), (1, 1, 1)]) == [0, 0, 2, 1, 0]
    assert env.unwrapped.pending == 2
    episode(env, 0, 0, 0)
    steps = episode(env, 1, 1, 1)
    assert [(step[1], step[4]["arrivals"]) for step in steps] == [(0, ()), (0, ()), (2, (2.0,))]
    assert not any("outcome" in step[4] for step in steps)
    assert returns(env, [(0, 0, 0)] * 3) == [0, 0, 0]  # a seed discards what was in flight


def test_sums_alone_show_no_arrivals():
    env = gym.make("DelayedMDP-v0", **LATE_ROOMS, delay=0, mode="aggregated")
    *_, (_, reward, _, _, info) = episode(env, 1, 1, 1)
    assert (reward, "arrivals" in info) == (2, False)


def test_no_return_is_lost_when_an_episode_is_cut_short():
    limited = gym.make("DelayedMDP-v0", **LATE_ROOMS, delay=1, max_episode_steps=2)
    assert returns(limited, [(1, 1), (0, 0)]) == [0, 1]
    abandoned = gym.make("DelayedMDP-v0", **LATE_ROOMS, delay=0)
    assert returns(abandoned, [(1, 1), (0, 0, 0)]) == [0, 1]


def test_the_delay_wrappers_go_around_both():
    rooms = gym.make("TwoTaskMDP-v0", **TWO_ROOMS)
    assert [step[1] for step in episode(wrappers.DelayedReward(rooms, 1), 0, 0, 0)] == [0, 1, 2]
    assert returns(wrappers.DelayedReward(rooms, 1, unit="episode"), [(0, 0, 0), (1, 1, 1)]) == [0, 3]
    late = gym.make("DelayedMDP-v0", **LATE_ROOMS, delay=1)
    assert returns(wrappers.DelayedReward(late, 1, unit="episode"), [(1, 1, 1)] * 3) == [0, 0, 2]
    lossy = wrappers.ContaminatedDelay(late, 1.0, NEVER)
    assert (returns(lossy, [(1, 1, 1)] * 3), lossy.unwrapped.lost) == ([0, 0, 0], 3)


@pytest.mark.parametrize(
    ("name", "missed"), list(zip(MDP_IDS, ["never begins", "never arrive"], strict=True))
)
def test_seeding_every_reset_is_pointed_out(name, missed):
    env = gym.make(name)

    def seed_every_episode():
        for seed in range(101):
            env.reset(seed=seed)
            while not env.step(0)[2]:
                pass

    with pytest.warns(UserWarning, match=missed):
        seed_every_episode()


@pytest.mark.parametrize("name", MDP_IDS)
def test_each_env_of_a_vector_keeps_its_own_run(name):
    envs = gym.make_vec(name, 2, horizon=3, wrappers=[wrappers.RecordLog])
    envs.reset(seed=5)
    for _ in range(60):
        envs.step(np.ones(2, int))
    for seed, copy in enumerate(envs.envs, 5):
        single = wrappers.RecordLog(gym.make(name, horizon=3))
        play(single, agents.FixedPolicy(single, 1), len(copy.log), seed)
        assert copy.log == single.log


@pytest.mark.parametrize("name", MDP_IDS)
@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_stable_baselines3_learns_with_no_glue(name, algorithm):
    tables = LATE_ROOMS | {"delay": 0} if name.startswith("Delayed") else TWO_ROOMS | {"tasks": SWAP[1:]}
    env = gym.make(name, **tables)
    settings = {"n_steps": 96, "batch_size": 96} if algorithm is PPO else {"target_update_interval": 30}
    model = algorithm("MlpPolicy", env, learning_rate=0.003, seed=0, **settings).learn(480)
    assert (
        env.unwrapped.regret(model) == ExactScores(env).regret(model) == 0 < env.unwrapped.regret([0.5, 0.5])
    )


def test_an_undelayed_log_exports_to_minari(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = wrappers.RecordLog(gym.make("TwoTaskMDP-v0", **TWO_ROOMS))
    play(env, agents.FixedPolicy(env, 1), 6)
    seqtask_lab.export_minari(env.log, "rooms-v0", env, SWAP[1])
    episodes = [
        (each.observations.tolist(), each.rewards.tolist()) for each in minari.load_dataset("rooms-v0")
    ]
    assert episodes == [([0, 3, 5, 5], [0, 1, 1])] * 2


def test_returns_export_to_minari_only_without_delay(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    prompt, late = (
        wrappers.RecordLog(gym.make("DelayedMDP-v0", **LATE_ROOMS, delay=delay)) for delay in (0, 1)
    )
    for env in (prompt, late):
        play(env, agents.FixedPolicy(env, 1), 6)
    dataset = seqtask_lab.export_minari(prompt.log, "prompt-v0", prompt)
    assert [each.rewards.tolist() for each in dataset] == [[0, 0, 2]] * 2
    with pytest.raises(InputError, match="under delay"):
        seqtask_lab.export_minari(late.log, "late-v0", late)


BIG = np.broadcast_to(1 / 3000, (3000, 2, 3000))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"transitions": [[[1, 0], [0, 1]], [[1, 0], [0.5, 0.4]]]},
            r"sum to 1, not 0.9 as transitions\[1\]\[1\]",
        ),
        ({"transitions": [[[1, 0], [np.nan, 1]]] * 2}, r"transitions\[0\]\[1\]\[0\] is nan"),
        ({"transitions": [[[2, -1], [0, 1]]] * 2}, "cannot be negative"),
        ({"transitions": [[[1, 0, 0], [0, 1, 0]]] * 2}, "2 states and 3 next states"),
        ({"transitions": [[[1, 0], [0, 1]], [[0, 0], [0, 0]]]}, "terminal state"),
        ({"transitions": BIG}, "limit is 10,000,000"),
        ({"transitions": None}, "needs transitions"),
        ({"means": [[0, 0, 0], [1, 1, 1]]}, "means has the shape .* disagrees"),
        ({"means": [[0, np.nan], [1, 1]]}, r"means\[0\]\[1\] is nan"),
        ({"means": [[0, 2], [1, 1]]}, "Bernoulli mean"),
        ({"start": [1, 0, 0]}, "start needs 2 entries"),
        ({"start": 2}, "start must be from 0 to 1"),
        ({"stages": None}, "needs stages"),
        ({"stages": 0}, "stages must be at least 1"),
        ({"stages": 10**9}, "stages .* must be from 1 to 10,000"),
        ({"preset": "spam"}, "preset: unknown value"),
        ({"sigma": 1}, "sigma would have no effect"),
    ],
)
@pytest.mark.parametrize("name", MDP_IDS)
def test_bad_tables(name, changes, message):
    with pytest.raises(InputError, match=message):
        gym.make(name, **LATE_ROOMS | changes)


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("DelayedMDP-v0", LATE_ROOMS | {"features": [[[1], [1]], [[1], [1]]]}, "do not span the means"),
        ("DelayedMDP-v0", LATE_ROOMS | {"features": [[[1], [1]]]}, "features has the shape"),
        ("DelayedMDP-v0", TWO_ROOMS, "several outcomes"),
        ("DelayedMDP-v0", {"delay": [1, 2]}, "one distribution"),
        ("DelayedMDP-v0", {"mode": "attributed"}, "no single origin"),
        ("TwoTaskMDP-v0", TWO_ROOMS | {"variant": "P"}, "describes a preset"),
        (
            "TwoTaskMDP-v0",
            {"preset": "corridor", "means": np.zeros((10, 2, 10))},
            "rewards of each next state",
        ),
        ("TwoTaskMDP-v0", {"preset": "grid", "depth": 3}, "unknown key 'depth'"),
        ("TwoTaskMDP-v0", {"tasks": [{"policy_class": "context_free"}]}, "not the policy class"),
        ("TwoTaskMDP-v0", {"tasks": [{"actions": [[0]] * 3}]}, "each of the 10 states"),
    ],
)
def test_other_bad_keywords(name, keywords, message):
    with pytest.raises(InputError, match=message):
        gym.make(name, **keywords)
