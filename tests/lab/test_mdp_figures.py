"""Figures for MDPs from an independent prototype, each with its standard error, met within 4 standard errors."""

from unittest import mock

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import seqtask_lab
from agents import PlanningLearner
from agents.shared.experience import Counts
from seqtask_envs import ExactScores
from seqtask_lab.studies.evidence import estimate
from tests.helpers import agrees, row

pytestmark = pytest.mark.optimised

EPISODES = 100_000
REDRAWS = 20
MIXES = {
    "step": {"kind": "mixed"},
    "random": {"kind": "mixed", "per": "episode"},
    "cover": {"kind": "coverage"},
}
DELAYS = {
    "none": 0,
    "fixed": 500,
    "geometric": {"kind": "geometric", "mean": 50},
    "Pareto": {"kind": "pareto", "scale": 10, "shape": 0.5},
}
LAG_AGENTS = {"lags": {}, "sums": {"counts": False}, "naive": {"lags": False}}


def cells(table, in_ci=()):
    return [
        pytest.param(
            *key, figures, id="-".join(map(str, key)), marks=() if key in in_ci else pytest.mark.long
        )
        for key, figures in table.items()
    ]


def sampled(values):
    return row_of(np.mean(values), np.std(values, ddof=1) / np.sqrt(len(values)))


def row_of(mean, error):
    return pd.Series({"mean": mean, "se": error})


def played(env, base, mix, alpha, replicates):
    """Each replicate's cumulative regret, and the counts that its learner was given."""
    experiment = {
        "env": {"id": "TwoTaskMDP-v0", "horizon": EPISODES, **env},
        "agents": [{"kind": base} if mix == "none" else {**MIXES[mix], "base": base, "alpha": alpha}],
        "replicates": replicates,
        "checkpoints": [EPISODES],
    }
    with mock.patch.object(PlanningLearner, "plan", autospec=True, side_effect=PlanningLearner.plan) as plan:
        rows = seqtask_lab.run(experiment, 1).replicates
    counts = [call.args[1] for call in plan.call_args_list]
    assert len(counts) == replicates
    return rows.loc[rows["metric"] == "cumulative_regret", "value"].to_numpy(), counts


def simple_regrets(keywords, logs, pessimism=0):
    """Each log's mean simple regret over fresh draws of the second outcome, on which no action depended."""
    env = gym.make("TwoTaskMDP-v0", **keywords)
    learner, scores = PlanningLearner(env, pessimism), ExactScores(env, "deploy")
    means = env.unwrapped.schedule.problem.means[: learner.task.mdp.states, :, 1]
    random = np.random.default_rng(0)
    redrawn = Counts(learner.task.mdp, means.shape[1])
    regrets = np.zeros((len(logs), REDRAWS))
    for place, draw in np.ndindex(regrets.shape):
        redrawn.visits, redrawn.moves = logs[place].visits, logs[place].moves
        redrawn.rewards = random.binomial(redrawn.visits.astype(int), means).astype(float)
        regrets[place, draw] = scores.regret(learner.plan(redrawn, learner.task))
    return regrets.mean(axis=1)


# Cumulative regret; then simple regret × 1,000 of the plain learner, and of the pessimistic one under P.
# An error of 0.05 stands for one that was rounded to 0.0.
TWO_TASKS = {
    ("corridor", "PSRL", "none", 0.1): [(328, 12), (15.9, 0.6), (97, 6)],
    ("corridor", "PSRL", "step", 0.1): [(1265, 4), (13.9, 0.5), (31, 3)],
    ("corridor", "PSRL", "random", 0.1): [(1257, 4), (12.7, 0.4), (50, 3)],
    ("corridor", "PSRL", "cover", 0.1): [(3868, 6), (0, 0.05), (0, 0.05)],
    ("corridor", "UCBVI", "none", 0.1): [(1747, 15), (4.8, 0.3), (4.7, 0.4)],
    ("corridor", "UCBVI", "step", 0.1): [(2150, 7), (5.0, 0.3), (5.1, 0.3)],
    ("corridor", "UCBVI", "random", 0.1): [(2369, 11), (5.1, 0.4), (4.6, 0.3)],
    ("corridor", "UCBVI", "cover", 0.1): [(4622, 9), (0, 0.05), (0, 0.05)],
    ("grid", "PSRL", "none", 0.1): [(1337, 29), (29.7, 0.9), (27.9, 0.6)],
    ("grid", "PSRL", "step", 0.1): [(3778, 15), (17.5, 0.7), (24.5, 0.6)],
    ("grid", "PSRL", "random", 0.1): [(5854, 8), (26.3, 0.9), (28.5, 0.5)],
    ("grid", "PSRL", "cover", 0.1): [(6831, 4), (0.1, 0.1), (2.8, 0.2)],
    ("grid", "UCBVI", "none", 0.1): [(2594, 18), (4.9, 0.5), (12.0, 0.5)],
    ("grid", "UCBVI", "step", 0.1): [(6362, 7), (2.1, 0.3), (4.9, 0.3)],
    ("grid", "UCBVI", "random", 0.1): [(7025, 9), (7.4, 0.6), (12.0, 0.5)],
    ("grid", "UCBVI", "cover", 0.1): [(7338, 3), (0, 0.05), (0.6, 0.1)],
    ("corridor", "PSRL", "cover", 0.03): [(1328, 9), (0.6, 0.1)],
    ("grid", "PSRL", "cover", 0.05): [(3799, 6), (0.9, 0.3)],
    ("grid", "PSRL", "cover", 0.02): [(2051, 9), (7.1, 0.7)],
}


@pytest.mark.parametrize(
    ("preset", "base", "mix", "alpha", "figures"),
    cells(TWO_TASKS, in_ci=[("corridor", "PSRL", "cover", 0.03)]),
)
def test_two_tasks(preset, base, mix, alpha, figures):
    env = {"preset": preset}
    regrets, logs = played(env, base.lower(), mix, alpha, 20)
    agrees(sampled(regrets), *figures[0])
    variant = "P_bar" if preset == "grid" else "P"
    agrees(sampled(simple_regrets(env | {"variant": variant}, logs)), *figures[1], 1000)
    if figures[2:]:
        agrees(sampled(simple_regrets(env, logs, pessimism=1)), *figures[2], 1000)


@pytest.mark.long
def test_one_variant_flatters_each_learner_on_the_grid():
    _, logs = played({"preset": "grid"}, "psrl", "none", 0.1, 20)
    agrees(sampled(simple_regrets({"preset": "grid"}, logs)), 2.7, 0.2, 1000)
    agrees(sampled(simple_regrets({"preset": "grid", "variant": "P_bar"}, logs, pessimism=1)), 1.7, 0.3, 1000)


# The worst simple regret over the gaps times the root of cumulative regret, as printed; and the visits to the far end.
DEPTHS = {
    (mix, leave, depth): figures
    for (mix, leave), line in {
        ("none", 0.4): [("0.21", 97, 23), ("0.25", 125, 25), ("0.34", 120, 31), ("0.47", 146, 35)],
        ("step", 0.4): [("0.33", 270, 6), ("0.48", 121, 6), ("0.47", 111, 6), ("0.59", 98, 5)],
        ("random", 0.4): [("0.119", 2031, 11), ("0.22", 535, 4), ("0.54", 107, 14), ("0.58", 178, 38)],
        ("cover", 0.4): [("0.100", 6589, 13), ("0.115", 5809, 12), ("0.120", 5475, 18), ("0.122", 5445, 16)],
        ("step", 0.1): [("0.117", 3753, 19), ("0.127", 3214, 20), ("0.159", 2238, 34), ("0.196", 1485, 42)],
    }.items()
    for depth, figures in zip((2, 4, 8, 12), line, strict=True)
}


@pytest.mark.parametrize(("mix", "leave", "depth", "figures"), cells(DEPTHS))
def test_depth(mix, leave, depth, figures):
    env = {"depth": depth, "leave": leave}
    regrets, logs = played(env, "psrl", mix, 0.1, 20)
    printed, *visits = figures
    agrees(sampled([log.visits[depth].sum() for log in logs]), *visits)
    gaps = 0.005 * 2 ** (np.arange(12) / 2)
    worst = max((simple_regrets(env | {"epsilon": gap}, logs) for gap in gaps), key=np.mean)
    product = estimate(lambda later, now: later * now**0.5, worst, regrets)
    # The prototype's error, from 30 runs, is known only to be under 9%. It is taken from the spread of these 20.
    error = min(product.se * np.sqrt(20 / 30), 0.09 * float(printed))
    agrees(row_of(product.mean, product.se), float(printed), error)


def delayed(preset, delay, agent, replicates, checkpoints):
    env = {"id": "DelayedMDP-v0", "preset": preset, "delay": DELAYS[delay], "horizon": checkpoints[-1]}
    agents = [{"kind": "lag_psrl", **LAG_AGENTS[agent]}]
    experiment = {"env": env, "agents": agents, "replicates": replicates, "checkpoints": checkpoints}
    return seqtask_lab.run(experiment, 1).summary


LATE_RETURNS = {
    (preset, delay, agent): figure
    for (preset, delay), line in {
        ("span", "fixed"): [(124, 3), (160, 21), (1671, 76)],
        ("span", "geometric"): [(349, 20), (691, 49), (1086, 40)],
        ("span", "Pareto"): [(352, 23), (831, 64), (810, 33)],
        ("decoy", "fixed"): [(493, 8), (717, 43), (7296, 549)],
        ("decoy", "geometric"): [(573, 21), (1242, 48), (1462, 127)],
        ("decoy", "Pareto"): [(543, 18), (1164, 41), (1050, 51)],
        ("river", "fixed"): [(1107, 26), (2219, 148), (15_826, 847)],
        ("river", "geometric"): [(1189, 28), (2102, 52), (1685, 173)],
        ("river", "Pareto"): [(1031, 21), (1970, 46), (1032, 32)],
    }.items()
    for agent, figure in zip(LAG_AGENTS, line, strict=True)
} | {
    ("span", "none", "naive"): (42, 2),
    ("decoy", "none", "naive"): (86, 3),
    ("river", "none", "naive"): (76, 5),
}


@pytest.mark.parametrize(
    ("preset", "delay", "agent", "figure"),
    cells(LATE_RETURNS, in_ci=[("decoy", "fixed", "lags"), ("span", "geometric", "naive")]),
)
def test_late_returns(preset, delay, agent, figure):
    agrees(row(delayed(preset, delay, agent, 20, [10_000]), "cumulative_regret", 10_000), *figure)


LONG_RUNS = {
    ("span", "none", "lags"): [(45, 3), (48, 3), (53, 3)],
    ("span", "fixed", "lags"): [(127, 3)] * 3,
    ("span", "geometric", "lags"): [(301, 17), (656, 31), (1025, 46)],
    ("span", "geometric", "naive"): [(1022, 69), (4781, 134), (28_008, 873)],
    ("decoy", "none", "lags"): [(89, 4), (120, 6), (167, 12)],
    ("decoy", "fixed", "lags"): [(505, 15), (510, 15), (519, 15)],
    ("decoy", "geometric", "lags"): [(603, 31), (958, 46), (1415, 85)],
    ("decoy", "geometric", "naive"): [(1402, 155), (5962, 994), (31_357, 1976)],
}


@pytest.mark.parametrize(("preset", "delay", "agent", "figures"), cells(LONG_RUNS))
def test_late_returns_over_a_million_episodes(preset, delay, agent, figures):
    steps = [10**4, 10**5, 10**6]
    summary = delayed(preset, delay, agent, 6, steps)
    for step, figure in zip(steps, figures, strict=True):
        agrees(row(summary, "cumulative_regret", step), *figure)
