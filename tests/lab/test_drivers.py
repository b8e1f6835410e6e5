"""For one seed the compiled loop and the Gymnasium loop take the same actions."""

import gymnasium as gym
import numpy as np
import pytest

import agents
import seqtask_lab
from agents.catalogue import ONLINE
from seqtask_envs.engine.delay_line import DelayLine
from seqtask_envs.engine.streams import replicate_seeds
from seqtask_lab.experiments.design import ExperimentDesign
from tests.helpers import EPISODIC, GEOMETRIC, NEVER, SWAP, assert_same, both_ways, play

ROUNDS = 150
KEYWORDS = {
    "fixed": {"policy": [0.3, 0.7]},
    "exp3": {"clip": (-1, 2)},
    "count_floor": {"floor": 9},
    "batched": {"every": 9},
    "block_exploration": {"length": 9},
}
GAUSSIAN = {"id": "TwoTaskOnline-v0", "change": "reward", "noise": "gaussian", "horizon": ROUNDS}
CONTEXTS = {
    "id": "TwoTaskOnline-v0",
    "means": np.random.default_rng(0).random((3, 3, 2)).tolist(),
    "horizon": ROUNDS,
}


def late(**keywords):
    return {"kind": "delayed_reward", "delay": GEOMETRIC, **keywords}


@pytest.mark.parametrize(
    "kind", [kind for kind in ONLINE if kind not in ("sb3", "targeted", "warm_start", *EPISODIC)]
)
def test_every_bundled_agent(kind):
    columns = both_ways(
        {"id": "LinearContextualBandit-v0", "horizon": ROUNDS}, {"kind": kind, **KEYWORDS.get(kind, {})}
    )
    assert_same(
        columns, *["cumulative_reward"] * (kind in ("thompson", "lag_thompson"))
    )  # it has no probabilities to score


@pytest.mark.parametrize("kind", ["st2c", "restarting_st2c", "ucb"])
def test_an_mdp(kind):
    assert_same(both_ways({"id": "LinearMDP-v0", "horizon": 600}, {"kind": kind}), "cumulative_reward")


@pytest.mark.parametrize(
    "offline", ["sample_mean", "ipw", "doubly_robust", "pessimistic", {"kind": "robust", "radius": 0.3}]
)
def test_every_offline_learner(offline):
    tasks = [
        {"reward": [1, 0], "policy_class": [0, 0, 1]},
        {"reward": [1, -2], "policy_class": [0, 1, 1], "actions": [0, 2]},
    ]
    assert_same(both_ways(CONTEXTS | {"tasks": tasks}, {"kind": "mixed", "alpha": 0.3, "offline": offline}))


@pytest.mark.parametrize(
    ("env", "wrappers", "agent"),
    [
        (GAUSSIAN, [], {"kind": "mixed", "offline": "ipw"}),
        (
            CONTEXTS,
            [{"kind": "task_switch", "tasks": [*SWAP, {"actions": [1, 2]}], "at": 40}],
            {"kind": "mixed"},
        ),
        ({"id": "ShiftingBandit-v0", "horizon": ROUNDS}, [], {"kind": "ucb"}),
        ({"id": "LogBandit-v0", "horizon": ROUNDS}, [], {"kind": "ucb"}),
        ({"id": "TwoTaskDeploy-v0", "deploy_horizon": 40}, [], {"kind": "ucb"}),
        (
            {"id": "ReluTaskSequence-v0", "task_horizon": 5},
            [],
            {"kind": "confidence_set", "offline": "least_squares"},
        ),
        (
            {"id": "DelayedBandit-v0", "horizon": ROUNDS},
            [{"kind": "shift_means", "radius": 0.4}],
            {"kind": "ucb"},
        ),
        ({"id": "DelayedBandit-v0", "horizon": ROUNDS, "preset": "world_a"}, [], {"kind": "trusting"}),
        ({"id": "DelayedBandit-v0", "horizon": ROUNDS, "delay": 0}, [late()], {"kind": "ucb"}),
        (CONTEXTS, [late(mode="attributed", on_end="drop")], {"kind": "ucb"}),
        (GAUSSIAN, [late(mode="aggregated")], {"kind": "ucb"}),
        (GAUSSIAN, [late(delay=0)], {"kind": "ucb", "offline": {"kind": "block", "settle": 2}}),
        (
            GAUSSIAN,
            [
                late(delay=[GEOMETRIC, {"kind": "pareto"}]),
                {"kind": "contaminated_delay", "epsilon": 0.2, "outlier": NEVER},
            ],
            {"kind": "block_exploration", "length": 30, "offline": {"kind": "block", "settle": 5}},
        ),
    ],
)
def test_envs_and_wrappers(env, wrappers, agent):
    assert_same(both_ways(env, agent, wrappers))


@pytest.mark.optimised
@pytest.mark.parametrize(
    ("env", "kind"),
    [(GAUSSIAN, "mixed"), ({"id": "StructuredBandit-v0", "horizon": ROUNDS}, "restarting_st2c")],
)
def test_on_the_vector_units(env, kind):
    assert_same(both_ways(env, {"kind": kind}, replicates=37))


def test_a_replicate_can_be_replayed_by_hand():
    result = seqtask_lab.run({"seed": 5, "replicates": 3, "env": GAUSSIAN, "agents": [{"kind": "ucb"}]})
    seed, env = int(replicate_seeds(5, 2, 3)[0]), gym.make(**GAUSSIAN)
    total = sum(step[2] for step in play(env, agents.UCB(env, seed=seed), ROUNDS, seed))
    assert result.replicates.query("metric == 'cumulative_reward' and replicate == 2")["value"].iloc[
        -1
    ] == pytest.approx(total)


def test_a_queue_that_outgrows_its_room_loses_nothing(monkeypatch):
    delay = {"kind": "mixture", "components": [256 * k for k in range(1, 9)], "weights": [1 / 8] * 8}
    env = {"id": "DelayedBandit-v0", "means": [1, 1], "delay": delay, "horizon": 5000, "on_end": "flush"}
    (job,) = ExperimentDesign({"env": env, "agents": [{"kind": "ucb"}], "checkpoints": [5000]}).jobs.values()
    monkeypatch.setattr(DelayLine, "reserve", lambda line, rounds: None)
    assert set(job.run(0, 20).values[:, 1]) == {5000}
