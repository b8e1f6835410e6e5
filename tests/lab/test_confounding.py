"""Logs that break an assumption: an interval still covers, or the log is refused."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from agents import UCB, DoublyRobustLearner, MixedExploration
from seqtask_envs import InputError
from seqtask_lab import evaluate, learn, plan, simulated_trial
from tests.helpers import play, reward_change
from wrappers import RecordLog

COLUMNS = {"action": "treat", "reward": "y", "treatment_probability": "p"}
TREAT_ALL = pd.DataFrame({"treat": [1], "probability": [1]})


@pytest.fixture
def stratified():
    """The old do worse and are treated more often. Treatment adds 0.1 for all, so treating all is worth 0.55."""
    random = np.random.default_rng(0)
    age = random.uniform(20, 80, 8000)
    chance = np.where(age >= 50, 0.8, 0.2)
    treat = random.random(age.size) < chance
    reward = random.random(age.size) < np.where(age >= 50, 0.2, 0.7) + 0.1 * treat
    return pd.DataFrame({"age": age, "p": chance, "treat": treat * 1, "y": reward * 1})


def test_a_stratum_that_is_left_out_is_noticed_and_weighted_for(stratified):
    found, learned = evaluate(stratified, TREAT_ALL, **COLUMNS), learn(stratified, **COLUMNS)
    assert found.dm < 0.45 < found.interval[0] < 0.55 < found.interval[1]
    assert (learned.learner, learned.contexts["best"].tolist()) == ("ipw", ["1"])
    assert learned.interval == found.interval
    assert not learn(stratified, learner="sample_mean", **COLUMNS).contexts["separated"].any()
    assert found.method == "weighted_cells"


def test_the_users_bins_cut_the_policys_finer(stratified):
    policy = pd.DataFrame({"age": ["[-inf,65)", "[65, inf)"], "treat": 1, "probability": 1})
    found = evaluate(stratified, policy, context="age", bins={"age": [50]}, **COLUMNS)
    assert (found.method, found.dm) == ("cells", pytest.approx(0.55, abs=4 * 0.01))


def test_a_learnt_policy_is_recognised_under_more_context_columns():
    random = np.random.default_rng(0)
    noise = pd.DataFrame(
        {name: random.integers(size, size=3000) for name, size in zip("xzay", (100, 2, 5, 2), strict=True)}
    )
    columns = {"action": "a", "reward": "y", "propensity": "p"}
    noise["p"] = 0.2
    found = evaluate(noise, learn(noise, context="x", **columns).policy, context=["x", "z"], **columns)
    assert found.interval[0] < 0.5 < found.interval[1]
    assert any("optimistic" in warning for warning in found.warnings)


def said(answer):
    return " ".join(answer.warnings)


def test_a_hidden_stratum_that_a_pretest_would_miss():
    random = np.random.default_rng(0)
    covered = 0
    for _ in range(100):
        well = random.random(500) < 0.5
        chance = np.where(well, 0.95, 0.05)
        log = {
            "p": chance,
            "treat": random.random(500) < chance,
            "y": random.random(500) < np.where(well, 0.8, 0.2),
        }
        low, high = evaluate(pd.DataFrame(log) * 1, TREAT_ALL, **COLUMNS).interval
        covered += low <= 0.5 <= high
    assert covered >= 93


def test_bins_that_hide_the_allocation(stratified):
    columns = {
        "context": "age",
        "bins": {"age": 2},
        "action": "treat",
        "reward": "y",
        "assume": "unconfounded",
    }
    for found in (evaluate(stratified, TREAT_ALL, **columns), learn(stratified, **columns)):
        assert "only from the bin" in " ".join(found.assumptions)


def test_shares_and_rewards_that_both_move_with_the_rows():
    random = np.random.default_rng(0)
    late = np.arange(40_000) >= 20_000
    arm = random.random(late.size) < np.where(late, 0.9, 0.1)
    log = pd.DataFrame({"arm": arm, "y": random.random(late.size) < np.where(late, 0.04, 0.1) + 0.01 * arm})
    with pytest.raises(InputError, match="both the actions' shares and y move"):
        learn(log, action="arm", reward="y", assume="unconfounded")


def test_rows_that_could_not_be_treated():
    random = np.random.default_rng(0)
    reachable = random.random(5000) < 0.8
    treat = reachable & (random.random(5000) < 0.6)
    log = pd.DataFrame({"treat": treat, "y": random.random(5000) < 0.1 + 0.5 * reachable, "p": 0.6})
    with pytest.raises(InputError, match="the stated probabilities give about 40%"):
        learn(log, **COLUMNS)
    assert said(learn(log[reachable], **COLUMNS)) == ""


def test_the_command_and_the_class_are_one_learner():
    env = RecordLog(reward_change(horizon=300))
    env.watch(agent := MixedExploration(UCB(env, seed=0), 0.2))
    play(env, agent, 300)
    columns = {"action": "action", "reward": "outcome_1", "propensity": "propensity"}
    found = learn(env.log, learner="doubly_robust", **columns).contexts["estimate"].item()
    assert found == pytest.approx(DoublyRobustLearner(env).fit(env.log).estimates.max(), rel=1e-12)


def test_a_plan_warns_that_it_adds_rewards_in_other_units():
    pilot = simulated_trial().assign(spend=lambda rows: 80 * rows["satisfied"] + 5)
    columns = {"horizon": 50, "deploy_horizon": 100, "action": "reminder", "reward": "attended"}
    assert "added as they are" in said(plan(pilot, next_reward="spend", **columns))


def test_threads_keep_their_own_warnings(stratified):
    def warned(name):
        return evaluate(stratified, TREAT_ALL, missing=name, **COLUMNS).warnings

    hook = warnings.showwarning
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(warned, "uv" * 15)) == [warned("u"), warned("v")] * 15
    assert warned("u") != warned("v")
    assert warnings.showwarning is hook


@pytest.mark.parametrize("arms", [2, 6, 8])
def test_sound_logs_raise_no_alarm_when_sorted_by_action_or_rounded(arms):
    random = np.random.default_rng(0)
    for _ in range(20):
        treat = np.sort(random.integers(arms, size=4000))
        log = pd.DataFrame({"treat": treat, "y": random.random(4000) < 0.3, "p": round(1 / arms + 1e-9, 2)})
        found = evaluate(log, TREAT_ALL, action="treat", reward="y", propensity="p")
        assert found.method == "cells"


def test_a_deterministic_design_is_not_weighted():
    log = pd.DataFrame({"treat": np.arange(400) % 2, "y": np.random.default_rng(0).random(400) < 0.3, "p": 1})
    stated = evaluate(log, TREAT_ALL, action="treat", reward="y", propensity="p")
    assert stated.interval == evaluate(log, TREAT_ALL, action="treat", reward="y").interval
