"""Effects from a log of totals."""

import contextlib

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import signal

import agents
import seqtask_lab
from seqtask_envs import InputError
from tests.helpers import play
from wrappers import RecordLog

COLUMNS = {
    "period": "t",
    "action": "arm",
    "reward": "y",
    "baseline": "always:0",
    "block": "draw",
    "propensity": "p",
}
SERIES = {
    "period": "date",
    "action": "campaign",
    "reward": "signups",
    "baseline": "always:Old",
    "max_lag": 10,
}
SERIES |= {"block": "block", "propensity": "propensity"}


def world(random, length, drift=False, rule=None, delays=(5, 5), periods=2000):
    """Each period has Binomial(20, 0.3 + 0.1 A) outcomes with geometric delays, so action 1 brings 2 more."""
    totals = np.zeros(periods)
    if drift:
        shocks = random.normal(0, 2, periods) * np.append(1, np.full(periods - 1, np.sqrt(1 - 0.98**2)))
        totals += signal.lfilter([1], [1, -0.98], shocks)
    arms, chances = np.zeros(periods, int), np.full(periods, 0.5)

    def send(first, stop):
        counts = random.binomial(20, 0.3 + 0.1 * arms[first:stop])
        sent = np.arange(first, stop).repeat(counts)
        due = sent + random.geometric(1 / (1 + np.take(delays, arms[sent]))) - 1
        np.add.at(totals, due[due < periods], 1)

    if rule is None:
        arms[:] = random.integers(2, size=periods // length).repeat(length)
    for first in range(0, periods if rule else 0, length):
        favoured = arms[first - 1] if first else None
        if rule == "greedy":
            tried = np.bincount(arms[:first], minlength=2)
            favoured = (
                (np.bincount(arms[:first], totals[:first], 2) / tried).argmax() if tried.all() else None
            )
        chance = 0.5 if favoured is None else 0.2 + 0.6 * favoured
        arms[first : first + length] = arm = random.random() < chance
        chances[first : first + length] = chance if arm else 1 - chance
        if rule == "greedy":
            send(first, first + length)
    if rule != "greedy":
        send(0, periods)
    return pd.DataFrame(
        {"t": range(periods), "draw": np.arange(periods) // length, "arm": arms, "p": chances, "y": totals}
    )


CASES = {
    "plain, each period": ({"length": 1}, 1.88),
    "plain": ({"length": 20}, 0.59),
    "drift": ({"length": 40, "drift": True}, 2.62),
    "greedy": ({"length": 40, "drift": True, "rule": "greedy"}, 3.43),
    "sticky": ({"length": 1, "drift": True, "rule": "sticky"}, 3.80),
    "unequal delays": ({"length": 40, "delays": (1, 5)}, 0.47),
}


def intervals(keywords, logs):
    """Those of the logs that pass the checks, which refuse about one in a thousand."""
    random = np.random.default_rng(0)
    found = []
    for _ in range(logs):
        with contextlib.suppress(InputError):
            found.append(
                seqtask_lab.lags(world(random, **keywords), max_lag=20, **COLUMNS).effects[0].interval
            )
    assert len(found) >= 0.99 * logs
    return np.array(found)


@pytest.mark.parametrize("case", ["plain", "greedy"])
def test_coverage_and_width(case):
    keywords, width = CASES[case]
    low, high = intervals(keywords, 120).T
    assert ((low <= 2) & (high >= 2)).mean() >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / 120)
    assert np.median(high - low) == pytest.approx(width, rel=0.1)


def test_the_curve_and_a_lag_that_is_too_short():
    log = world(np.random.default_rng(0), 1, periods=40_000)
    found = seqtask_lab.lags(log, max_lag=5, **COLUMNS)
    (effect,) = found.effects
    errors = np.ptp(effect.band, axis=1) / 3.92
    assert (np.abs(effect.curve - 2 * (1 - (5 / 6) ** np.arange(1, 7))) < 4 * errors).all()
    assert "still rising" in " ".join(found.warnings)
    assert found.block_length == 10
    assert not seqtask_lab.lags(log, max_lag=40, **COLUMNS).warnings


def test_three_actions_with_only_the_propensity_of_the_one_taken():
    random = np.random.default_rng(0)
    laws = random.dirichlet([9, 9, 9], 6000)
    arms = (random.random((6000, 1)) > laws.cumsum(axis=1)).sum(axis=1)
    totals = np.roll(arms, 2) + 10 * laws[:, 1] + random.normal(size=6000)
    log = pd.DataFrame({"t": range(6000), "arm": arms, "p": laws[range(6000), arms], "y": totals})
    for gain, effect in enumerate(seqtask_lab.lags(log, max_lag=3, **COLUMNS | {"block": None}).effects, 1):
        assert effect.total == pytest.approx(gain, abs=np.ptp(effect.interval))


def test_our_own_delayed_log():
    env = RecordLog(gym.make("DelayedBandit-v0", means=[0.9, 0.1], delay=3, horizon=3000))
    env.watch(agent := agents.Uniform(env, seed=0))
    play(env, agent, 3000)
    columns = {
        "period": "step",
        "action": "action",
        "baseline": "always:0",
        "propensity": "propensity",
        "max_lag": 6,
    }
    (effect,) = seqtask_lab.lags(env.log, reward="outcome_0", **columns).effects
    assert effect.curve == pytest.approx([0] * 3 + [-0.8] * 4, abs=np.ptp(effect.interval))


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%m/%d/%Y", "%Y%m%d", "%d %b %Y", "%d.%m.%y", "%Y-%m-%dT00:00:00+01:00"]
)
def test_dates_in_any_form_and_order(form):
    series = seqtask_lab.simulated_series()
    written = series.assign(date=pd.to_datetime(series["date"]).dt.strftime(form)).sample(
        frac=1, random_state=0
    )
    assert seqtask_lab.lags(written, **SERIES).effects == seqtask_lab.lags(series, **SERIES).effects


def test_months():
    series = seqtask_lab.simulated_series()
    monthly = series.assign(date=pd.date_range("1960", periods=len(series), freq="ME"))
    assert seqtask_lab.lags(monthly, **SERIES).effects == seqtask_lab.lags(series, **SERIES).effects


@pytest.mark.parametrize(
    ("edit", "keywords", "message"),
    [
        (lambda log: log.drop(5), {}, "jumps from '2024-01-05' to '2024-01-07'"),
        (lambda log: log.replace("2024-01-05", "2024-01-04"), {}, "'2024-01-04' again"),
        (lambda log: log.replace("2024-01-05", "soon"), {}, "row 4: date is 'soon'"),
        (lambda log: log.assign(block=log["block"] // 9), {}, "campaign changes inside one block"),
        (lambda log: log[:70], {}, "too few draws"),
        (lambda log: log, {"block": None}, "--block"),
        (lambda log: log, {"propensity": "", "assume": "unconfounded"}, "needs --propensity"),
        (lambda log: log, {"baseline": "always:Olf"}, "did you mean 'Old'"),
        (lambda log: log, {"max_lag": 10**6}, "max_lag"),
    ],
)
def test_refusals(edit, keywords, message):
    with pytest.raises(InputError, match=message):
        seqtask_lab.lags(edit(seqtask_lab.simulated_series()), **SERIES | keywords)


def test_alternating_blocks_are_not_randomised():
    series = seqtask_lab.simulated_series()
    series["campaign"] = np.where(series["block"] % 2, "Old", "New")
    with pytest.raises(InputError, match="follow a schedule"):
        seqtask_lab.lags(series, **SERIES | {"propensity": None, "randomised": True})


def _written(start, step, form):
    return pd.date_range(start, periods=120, freq=step).strftime(form)


@pytest.mark.parametrize(
    "periods",
    [
        _written("2023-05-01", "D", "%d %b %Y"),
        _written("2023-01-01", "D", "%d-%b-%y"),
        _written("2023-01-01", "h", "%m/%d/%Y %I:%M:%S %p"),
        *(_written("2013-01-01", "MS", form) for form in ("%b-%y", "%b %Y", "%m/%Y", "%Y%m")),
        *(_written("2020-01-06", "7D", form) for form in ("%G-W%V", "%G%V")),
        pd.date_range("2024-03-08", periods=120, freq="h", tz="America/New_York").astype(str),
        pd.period_range("2000Q1", periods=120, freq="Q"),
    ],
)
def test_periods_as_they_are_exported(periods):
    log = world(np.random.default_rng(0), 2, periods=120)
    clean = seqtask_lab.lags(log, max_lag=2, **COLUMNS)
    written = log.assign(t=periods)
    assert seqtask_lab.lags(written[::-1], max_lag=2, **COLUMNS).effects == clean.effects
    with pytest.raises(InputError, match="jumps from"):
        seqtask_lab.lags(written.drop(index=30), max_lag=2, **COLUMNS)
