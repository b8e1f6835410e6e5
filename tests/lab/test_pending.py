"""A journal or a saved log brings its own design, and outcomes that have not come yet bias nothing."""

import datetime
import itertools

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import agents
from agents import LiveAgent
from seqtask_envs import InputError, Task
from seqtask_lab import evaluate, learn, load_log, plan, save_log
from tests.helpers import play
from tests.lab.simulated_logs import AB, B_LESS_A, FIXED, conversions
from wrappers import RecordLog

ONE_LESS_ZERO = {"policy": "always:1", "baseline": "always:0"}


def journal(path, agent):
    live = LiveAgent(agent, path)
    live._journal._connection.execute("PRAGMA synchronous = OFF")
    return live


@pytest.fixture(scope="module")
def contextual(tmp_path_factory):
    """Each action is best in one context, and on average they are equal."""
    path = tmp_path_factory.mktemp("contextual") / "trial.db"
    random = np.random.default_rng(0)
    with journal(path, agents.ClippedThompson(Task(2, 2), 0.05, seed=0)) as live:
        for context in random.integers(2, size=3000):
            decision = live.decide(context)
            live.record(decision.id, random.random() < [[0.3, 0.1], [0.6, 0.8]][context][decision.action])
    return path


@pytest.mark.parametrize("form", ["journal", "log", "csv"])
@pytest.mark.parametrize("keywords", [{}, {"final": True}, {"context": []}])
def test_a_journal_or_its_saved_log_brings_its_design(contextual, tmp_path, form, keywords):
    save_log(load_log(contextual), tmp_path / "log.csv")
    source = {"journal": contextual, "log": load_log(contextual), "csv": tmp_path / "log.csv"}[form]
    found = evaluate(source, **ONE_LESS_ZERO, **keywords)
    assert found.difference_interval[0] < 0 < found.difference_interval[1]
    assert abs(found.difference) < 4 * 0.04
    assert (found.method == "dr") == ("final" in keywords)


def test_learn_uses_a_journals_contexts_unless_told_not_to(contextual):
    assert learn(contextual).contexts["best"].tolist() == ["0", "1"]
    assert learn(contextual, context=[]).contexts["separated"].tolist() == [False]


def test_a_journal_without_propensities_is_still_unconfounded(tmp_path):
    random = np.random.default_rng(0)
    task = Task(2, 2, reward_range=(0, 10))
    with journal(tmp_path / "trial.db", agents.ThompsonSampling(task, seed=0)) as live:
        for context in random.integers(2, size=1000):
            decision = live.decide(context)
            live.record(decision.id, random.uniform(0, 2) + 7 * decision.action)
    found = evaluate(tmp_path / "trial.db", "always:1")
    assert (found.means, found.reward_range) == (None, (0, 10))
    assert 7 < found.interval[0] < 8 < found.interval[1]
    assert evaluate(tmp_path / "trial.db", "always:1", context=[]).means is not None


def test_a_recorded_log_brings_its_rewards_range(tmp_path):
    tasks = [{"reward": [1, 0.5]}, {"reward": [0, 1]}]
    env = RecordLog(gym.make("TwoTaskBandit-v0", means=[[[0.2, 0.2], [0.7, 0.7]]], tasks=tasks, horizon=400))
    env.watch(agent := agents.Uniform(env, seed=0))
    play(env, agent, 400)
    save_log(env.log, tmp_path / "log.parquet")
    found = evaluate(tmp_path / "log.parquet", **ONE_LESS_ZERO)
    assert found.reward_range == (0, 1.5)
    assert 0 < found.difference_interval[0] < 0.75 < found.difference_interval[1]
    play(env, agent, 450)
    with pytest.raises(InputError, match="several tasks"):
        evaluate(env.log, **ONE_LESS_ZERO)


def serve(live, decisions, delay_of, rates=(0.2, 0.24)):
    """`delay_of(step, action, converted)` is the decisions until an outcome is recorded, or None for never."""
    random = np.random.default_rng(0)
    due = {}
    for step in range(decisions):
        decision = live.decide()
        converted = random.random() < rates[decision.action]
        if (delay := delay_of(step, decision.action, converted)) is not None:
            due.setdefault(step + delay, []).append((decision.id, converted))
        for outcome in due.pop(step, ()):
            live.record(*outcome)


def slow_conversions(step, action, converted):
    return (50, 1750)[action] if converted else 2000


@pytest.fixture
def live(tmp_path):
    with journal(tmp_path / "trial.db", agents.Uniform(Task(2), seed=0)) as opened:
        opened.path = tmp_path / "trial.db"
        yield opened


def test_a_journal_uses_the_decisions_before_the_oldest_pending_one(live):
    serve(live, 5000, slow_conversions)
    log = live.log().paired()
    rows = pd.DataFrame({"arm": log.actions, "y": log.outcomes[:, 0], "p": 0.5})
    assert np.diff(rows.groupby("arm")["y"].mean())[0] < -0.03
    earlier = rows[log.ids < live.pending_ids[0]]
    expected = evaluate(earlier, propensity="p", final=True, **B_LESS_A)
    found = evaluate(live.path, final=True, **ONE_LESS_ZERO)
    assert (found.rows, found.difference_interval) == (
        len(earlier),
        pytest.approx(expected.difference_interval),
    )
    assert found.difference_interval[0] < 0.04 < found.difference_interval[1]
    assert evaluate(live.log(), final=True, **ONE_LESS_ZERO).difference == found.difference
    assert learn(live.path).contexts["best"].tolist() == ["1"]
    live.deploy()
    assert live.decide().action == 1


def test_where_that_drops_most_outcomes_a_window_is_asked_for(live):
    serve(live, 2100, slow_conversions, rates=(0.5, 0.6))
    for command in (lambda: evaluate(live.path, **ONE_LESS_ZERO), lambda: learn(live.path)):
        with pytest.raises(InputError, match=r"--window.*--assume missing-at-random"):
            command()
    with pytest.raises(InputError, match="--window"):
        plan(live.path, horizon=100, deploy_horizon=100)
    with pytest.raises(InputError, match="window="):
        live.deploy()
    assert evaluate(live.path, window=2000, **ONE_LESS_ZERO).rows == 100
    assert evaluate(live.path, assume="missing-at-random", **ONE_LESS_ZERO).rows == 2100 - live.pending
    first = live.log().paired()
    means = [first.outcomes[:100][first.actions[:100] == action].mean() for action in (0, 1)]
    assert live.deploy(window=2000).estimates[0] == pytest.approx(means)


def test_a_journal_that_records_only_successes_is_refused(live):
    serve(live, 2000, lambda step, action, converted: 0 if converted else None)
    for keywords in ({}, {"window": 100}):
        with pytest.raises(InputError, match="with 0 where nothing happened"):
            evaluate(live.path, **ONE_LESS_ZERO, **keywords)
        with pytest.raises(InputError, match="with 0 where nothing happened"):
            live.deploy(**keywords)


@pytest.mark.parametrize("every", [1000, 40])
def test_outcomes_that_never_come_block_nothing_if_they_cannot_matter(live, every):
    serve(live, 3000, lambda step, action, converted: None if step % every == 3 else 0, rates=(0.2, 0.6))
    found = evaluate(live.path, final=True, **ONE_LESS_ZERO)
    assert found.rows > 0.95 * 3000
    assert found.difference_interval[0] > 0
    assert learn(live.path).contexts["separated"].all()
    live.deploy()
    assert live.probabilities().tolist() == [0, 1]
    lost = list(zip(live.pending_ids, live.log().actions[3::every], strict=True))
    for id, action in lost:
        live.record(id, 1 - action)
    worst = evaluate(live.path, final=True, **ONE_LESS_ZERO)
    assert found.difference_interval[0] == pytest.approx(worst.difference_interval[0], abs=0.002)


def test_outcomes_that_never_come_and_could_matter_are_refused(live):
    """Arm 0 loses a third of its successes, which makes the worse arm 1 look ahead."""
    serve(
        live,
        4000,
        lambda step, action, converted: None if converted > action and step % 3 == 0 else 0,
        (0.55, 0.5),
    )
    with pytest.raises(InputError, match="--assume missing-at-random"):
        evaluate(live.path, final=True, **ONE_LESS_ZERO)
    with pytest.raises(InputError, match="pending"):
        live.deploy()


def test_a_drift_does_not_decide_a_deployment(tmp_path):
    """Action 0 is always ahead by 0.1. Action 1 is favoured late, when both do better, and after a deployment."""
    random = np.random.default_rng(0)
    agent = agents.MixedExploration(
        agents.FixedPolicy(Task(2), 0), lambda step: 0.2 if step < 2000 else 1.0, seed=0
    )
    with journal(tmp_path / "trial.db", agent) as live:

        def serve_at(rate, decisions):
            for _ in range(decisions):
                decision = live.decide()
                live.record(decision.id, random.random() < rate - 0.1 * decision.action)

        serve_at(0.2, 2000)
        serve_at(0.7, 2000)
        assert live.deploy(learner=agents.SampleMeanLearner(Task(2))).estimates.argmax() == 1
        serve_at(1.0, 2000)
        assert live.deploy().estimates[0] == pytest.approx([0.45, 0.35], abs=4 * 0.02)
        assert live.probabilities().tolist() == [1, 0]
        assert evaluate(live.log(), **ONE_LESS_ZERO).rows == 4000


def test_a_window_in_time(live, monkeypatch):
    clock = itertools.count(1_700_000_000, 1800)
    monkeypatch.setattr("agents.live.journal.time.time", lambda: next(clock))
    serve(live, 100, lambda *_: 0, rates=(0.5, 0.5))  # a decision and its outcome take an hour
    monkeypatch.undo()
    assert evaluate(live.path, "always:1", window="2d").rows == 52
    assert live.deploy(window="2d").estimates[0] == pytest.approx(live.deploy().estimates[0])


def test_a_deployments_window_in_time(live, monkeypatch):
    clock = itertools.count(1_700_000_000, 1800)
    monkeypatch.setattr("agents.live.journal.time.time", lambda: next(clock))
    serve(live, 100, lambda step, *_: None if step == 99 else 0, rates=(0.5, 0.5))
    monkeypatch.undo()
    log = live.log()
    means = [log.outcomes[:52][log.actions[:52] == action].mean() for action in (0, 1)]
    for window in ("48 hours", datetime.timedelta(days=2), np.timedelta64(2, "D")):
        assert live.deploy(window=window).estimates[0] == pytest.approx(means)


def test_an_export_uses_the_rows_whose_window_has_closed():
    random = np.random.default_rng(0)
    exports = [conversions(random, 40_000, days=28) for _ in range(10)]
    naive = [evaluate(log, **B_LESS_A, **FIXED) for log in exports]
    assert sum(each.difference_interval[1] < 0 for each in naive) >= 7
    assert "Every outcome is complete" in " ".join(naive[0].assumptions)
    windowed = [evaluate(log, time="seen", window="14d", **B_LESS_A, **FIXED) for log in exports]
    assert sum(each.difference_interval[1] < 0 for each in windowed) <= 1
    assert "Every outcome is complete" not in " ".join(windowed[0].assumptions)


DAYS = pd.date_range("2024-01-10", periods=10).repeat(40)


@pytest.mark.parametrize(
    ("times", "window", "as_of", "days"),
    [
        (DAYS, "7d", None, 3),
        (DAYS, "1w", "2024-01-22", 6),
        (DAYS.strftime("%d/%m/%Y"), "7 days", None, 3),
        (DAYS.strftime("%Y%m%d").astype(int), "7d", None, 3),
        (DAYS.strftime("%Y-%m-%dT09:00:00+09:00"), "168h", datetime.date(2024, 1, 18), 2),
        (DAYS.day, 7, None, 3),
        (DAYS.day, "7", "30", 10),
    ],
)
def test_times_as_they_are_exported(times, window, as_of, days):
    random = np.random.default_rng(0)
    log = pd.DataFrame(
        {"t": times, "arm": random.integers(2, size=400), "y": random.integers(2, size=400) * 1.0}
    )
    log.loc[40 * days :, "y"] = np.nan  # those outcomes have not come
    keywords = {"time": "t", "window": window, "as_of": as_of, "randomised": True, **AB}
    assert learn(log.sample(frac=1, random_state=0), **keywords).contexts["rows"].tolist() == [40 * days]
    log.loc[5, "y"] = np.nan
    assert evaluate(log, "always:1", **keywords).rows == 40 * days - 1


@pytest.mark.parametrize(
    ("times", "keywords", "message"),
    [
        (DAYS, {"time": None}, "needs --time"),
        (DAYS, {"window": None, "as_of": "2024-02-01"}, "needs --window"),
        (DAYS, {"window": 7}, "with a unit"),
        (DAYS, {"window": "1m"}, "window must be"),
        (DAYS, {"window": "30d"}, "--as-of"),
        (DAYS, {"as_of": "soon"}, "as_of must be a date"),
        (DAYS.day, {}, "bare number"),
        (["01/02/2024", "02/02/2024"] * 200, {}, "day or the month"),
        (["2024-01-01", "later"] * 200, {}, "row 1: t is 'later'"),
    ],
)
def test_bad_windows(times, keywords, message):
    log = pd.DataFrame({"t": times, "arm": [0, 1] * 200, "y": 1})
    with pytest.raises(InputError, match=message):
        learn(log, **{"time": "t", "window": "7d", "randomised": True, **AB, **keywords})
