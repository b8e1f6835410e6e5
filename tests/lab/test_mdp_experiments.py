"""Experiments in finite MDPs: the planned loop against the Gymnasium loop, and the exact metrics."""

import textwrap

import distributed
import gymnasium as gym
import numpy as np
import pytest

import agents
import seqtask_lab
import wrappers
from seqtask_envs import ExactScores, InputError
from seqtask_envs.engine.streams import replicate_seeds
from seqtask_lab.experiments.design import ExperimentDesign
from seqtask_lab.experiments.folder import ChunkStore
from seqtask_lab.simulation.planned_run import PlannedRun
from tests.helpers import GEOMETRIC, NEVER, SWAP, agrees, play, row

GRID = {"id": "TwoTaskMDP-v0", "preset": "grid", "horizon": 230, "noise": "gaussian"}
AGENTS = [
    {"kind": "psrl"},
    {"kind": "q_learning"},
    {"kind": "lag_psrl"},
    {"kind": "uniform"},
    {"kind": "coverage", "base": "ucbvi", "alpha": 0.3},
    {"kind": "mixed", "alpha": 0.3, "until": 150},
    {"kind": "mixed", "per": "episode", "base": {"kind": "coverage"}},
]


def job_of(**experiment):
    (job,) = ExperimentDesign(experiment).jobs.values()
    return job


def first_outcomes(log):
    return float(log.outcomes[:, 0] @ log.propensities + log.next_observations.sum() + log.episodes.sum())


@pytest.mark.parametrize(
    ("agent", "setting"),
    [
        *((agent, {"env": GRID}) for agent in AGENTS),
        (AGENTS[4], {"env": GRID, "metrics": ["pulls", first_outcomes]}),
        (
            AGENTS[4],
            {
                "env": GRID,
                "wrappers": [{"kind": "task_switch", "tasks": SWAP * 2, "at": 70}],
                "checkpoints": [70, 215],
            },
        ),
        (AGENTS[0], {"env": {"id": "DelayedMDP-v0", "horizon": 230}}),
        (AGENTS[2], {"env": {"id": "DelayedMDP-v0", "horizon": 230, "mode": "aggregated"}}),
        (
            AGENTS[2],
            {
                "env": {"id": "DelayedMDP-v0", "horizon": 1100},
                "wrappers": [{"kind": "contaminated_delay", "epsilon": 0.2, "outlier": NEVER}],
            },
        ),
    ],
)
def test_the_planned_loop_is_the_gymnasium_loop(agent, setting, monkeypatch):
    job = job_of(**setting, agents=[agent])
    stepped = job.run(0, 1, stepped=True).values
    monkeypatch.setattr(gym.wrappers.OrderEnforcing, "step", None)
    np.testing.assert_allclose(job.run(0, 1).values, stepped, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("kind", ["psrl", "uniform"])
def test_a_replicate_is_the_users_own_loop(kind):
    result = seqtask_lab.run({"env": GRID, "agents": [{"kind": kind}], "replicates": 1}).summary
    seed = int(replicate_seeds(0, 0, 1)[0])
    env = gym.make(**GRID)
    online = agents.PSRL(env, seed) if kind == "psrl" else agents.Uniform(env, seed)
    agent = agents.TwoPhaseAgent(online, agents.PlanningLearner(env))
    trace = play(env, agent, 9 * 230, seed)
    assert row(result, "cumulative_reward", 230)["mean"] == pytest.approx(sum(step[2] for step in trace))
    assert row(result, "simple_regret", 230)["mean"] == pytest.approx(env.unwrapped.simple_regret(agent))
    assert row(result, "later_return", 230)["mean"] == pytest.approx(
        ExactScores(env, 1).expected_return(agent)
    )


def test_checkpoints_and_long_plans_change_nothing():
    class Patient(agents.QLearning):
        def plan_length(self):
            return 5000  # more than gather before it learns

    def last(checkpoints):
        job = job_of(env=GRID | {"horizon": 11_000}, agents=[{"kind": Patient}], checkpoints=checkpoints)
        return [
            value
            for value, column in zip(job.run(0, 1).values[0], job.board.columns, strict=True)
            if column[1] == 11_000
        ]

    assert last([11_000]) == pytest.approx(last([1, 777, 5001, 11_000]))


def test_an_agent_sees_no_reward_before_it_arrives():
    seen = []

    class Spy(agents.PSRL):
        def learn(self, episodes):
            seen.append(episodes)

    env = gym.make("DelayedMDP-v0", delay=NEVER).unwrapped
    run = PlannedRun(env, Spy(env, 0), 0, None, 50, lambda done: None, seqtask_lab.simulation.run.Keeps())
    run.advance(50)
    episodes = agents.Episodes.join(seen)
    assert (len(episodes.totals), episodes.rewards.any(), episodes.totals.any(), episodes.arrivals.any()) == (
        50,
        0,
        0,
        0,
    )


def test_regret_is_that_of_the_mixture():
    env = gym.make("TwoTaskMDP-v0")
    best = ExactScores(env).optimal_policy
    base = {"kind": "fixed", "policy": best}
    result = seqtask_lab.run(
        {
            "env": env,
            "agents": [{"kind": "mixed", "per": "episode", "alpha": 0.2, "base": base}],
            "replicates": 2,
        }
    ).summary
    assert row(result, "cumulative_regret", 1000)["mean"] == pytest.approx(
        200 * env.unwrapped.regret([0.5, 0.5])
    )
    assert row(result, "evaluation_return", 1000)["mean"] == pytest.approx(0.6)


class Coin:
    def __init__(self, task, seed):
        self.random, self.n_actions = np.random.default_rng(seed), task.n_actions

    def act(self, observation):
        return int(self.random.integers(self.n_actions))

    def observe(self, *step):
        pass


def test_any_agents_regret_has_the_right_mean():
    env = {"id": "TwoTaskMDP-v0", "depth": 2, "horizon": 40}
    stack = [{"kind": gym.wrappers.FlattenObservation}]
    result = seqtask_lab.run(
        {"env": env, "wrappers": stack, "agents": [{"kind": Coin}], "replicates": 30}
    ).summary
    agrees(row(result, "cumulative_regret", 40), gym.make(**env).unwrapped.cumulative_regret([0.5, 0.5]), 0)
    assert set(result["metric"]) == {"cumulative_regret", "cumulative_reward", "simple_regret", "objective"}


def test_another_librarys_mdp_is_scored_exactly():
    lake = {"id": "FrozenLake-v1", "max_episode_steps": 1, "desc": ["SG"], "is_slippery": False}
    kinds = [{"kind": "uniform"}, {"kind": "q_learning", "epsilon": 1}, {"kind": Coin}]
    result = seqtask_lab.run({"env": lake, "agents": kinds, "checkpoints": [1, 60], "replicates": 8}).summary
    assert row(result, "evaluation_return", 60, agent="uniform")["mean"] == 0.25
    assert row(result, "evaluation_return", 60, agent="q_learning")["mean"] == 1
    regret, reward = (
        row(result, name, 60, agent="Coin")["mean"] for name in ("cumulative_regret", "cumulative_reward")
    )
    assert regret + reward == 60


def test_changed_dynamics_get_no_exact_score():
    sticky = [{"kind": gym.wrappers.StickyAction, "repeat_action_probability": 0.5}]
    experiment = {"env": {"id": "FrozenLake-v1"}, "wrappers": sticky, "checkpoints": [20], "replicates": 1}
    metrics = set(seqtask_lab.run(experiment | {"agents": [{"kind": "psrl"}]}).summary["metric"])
    assert "cumulative_reward" in metrics
    assert not metrics & {"cumulative_regret", "simple_regret", "evaluation_return"}


LAKE = """
checkpoints = [1200]
replicates = 4
env = { id = "FrozenLake-v1", is_slippery = false, max_episode_steps = 8 }
wrappers = [
  { kind = "outcomes", function = "goals:two_goals" },
  { kind = "task_switch", tasks = [{ reward = [1, 0] }, { reward = [0, 1] }] },
]
agents = [{ kind = "coverage", base = { kind = "fixed", policy = 2 } }]
sweep = { "agents.0.alpha" = [0, 0.5] }
"""


def test_frozen_lake_with_a_second_goal_from_a_file_resumed_and_on_dask(tmp_path, monkeypatch):
    (tmp_path / "goals.py").write_text(
        textwrap.dedent("""
            def two_goals(state, action, next_state, reward):
                return reward, next_state == 12
        """)
    )
    (tmp_path / "lake.toml").write_text(LAKE)
    whole = seqtask_lab.run(tmp_path / "lake.toml").summary
    assert row(whole, "later_return", 1200, alpha=0)["mean"] == 0
    assert row(whole, "later_return", 1200, alpha=0.5)["mean"] == 1

    def save_and_stop(*chunk, save=ChunkStore.save):
        save(*chunk)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ChunkStore, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            seqtask_lab.run(tmp_path / "lake.toml", out=tmp_path / "out")
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, **options) as hub, distributed.Client(hub) as client:
        assert seqtask_lab.run(tmp_path / "lake.toml", out=tmp_path / "out", client=client).summary.equals(
            whole
        )


def test_the_learner_is_told_the_action_that_was_played():
    tasks = [{"actions": [2]}, {}]
    env = wrappers.TaskSwitch(
        gym.make("FrozenLake-v1", desc=["SG"], is_slippery=False, max_episode_steps=1), tasks
    )
    result = seqtask_lab.run(
        {"env": env, "agents": [{"kind": Coin}], "checkpoints": [40], "replicates": 2}
    ).summary
    assert row(result, "later_return", 40)["mean"] == 1


@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        ({"env": GRID, "agents": [{"kind": "psrl", "offline": "sample_mean"}]}, "PlanningLearner"),
        (
            {
                "env": GRID,
                "wrappers": [{"kind": "delayed_reward", "delay": GEOMETRIC}],
                "agents": [{"kind": "psrl", "offline": "planning"}],
            },
            "late and anonymous",
        ),
        (
            {
                "env": GRID,
                "wrappers": [{"kind": gym.wrappers.TimeLimit, "max_episode_steps": 3}],
                "agents": AGENTS[:1],
            },
            "ended the episode",
        ),
        (
            {
                "env": {"id": "TwoTaskOnline-v0"},
                "wrappers": [{"kind": "delayed_reward", "delay": 1, "unit": "episode"}],
                "agents": [{"kind": "ucb"}],
            },
            "no reward would arrive",
        ),
    ],
)
def test_bad_experiments(experiment, message):
    with pytest.raises(InputError, match=message):
        seqtask_lab.run(experiment)


@pytest.mark.parametrize(
    ("name", "base"), [("FrozenLake-v1", "psrl"), ("TwoTaskMDP-v0", "psrl"), ("CliffWalking-v1", "ucb")]
)
def test_the_default_base_plans_where_it_can(name, base):
    jobs = (
        job_of(env={"id": name}, agents=[{"kind": "mixed", **given}], checkpoints=[60])
        for given in ({}, {"base": base})
    )
    np.testing.assert_array_equal(*(job.run(0, 1).values for job in jobs))
