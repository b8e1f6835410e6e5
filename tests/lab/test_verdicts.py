"""A verdict is given only where the data support it. Otherwise the log is described, or refused with the evidence."""

import json
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from seqtask_envs import InputError
from seqtask_lab import evaluate, lags, learn, plan, simulated_series, simulated_trial
from seqtask_lab.cli import app
from seqtask_lab.inference.log_checks.catalogue import CHECKS
from tests.helpers import ROOT, public_data
from tests.lab import simulated_logs as logs
from tests.lab.simulated_logs import AB, B_LESS_A, FIXED, HARD, SERIES, SOUND, STATED, drawn, uniform

VERDICTS = re.compile(r"better|worse|separated|ahead|brings|recommended|personalis|best", re.IGNORECASE)
PLAN = {"horizon": 200, "deploy_horizon": 20_000, **AB}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def assert_covers(name, count, least):
    refused, covered = logs.outcomes(HARD[name], count)
    assert (refused | covered).mean() >= least


@pytest.mark.parametrize("name", HARD)
def test_an_interval_covers_or_the_log_is_refused(name):
    """Under a true rate of 0.95, 20 logs give fewer than 16 once in 400 times."""
    assert_covers(name, 20, 0.8)


@pytest.mark.long
@pytest.mark.parametrize("name", HARD)
def test_an_interval_covers_or_the_log_is_refused_at_length(name):
    assert_covers(name, 600, 0.92)


def test_sound_logs_get_their_answer():
    assert sum(logs.refusals(name, 8) for name in SOUND) <= 1


@pytest.mark.long
@pytest.mark.parametrize("name", SOUND)
def test_at_most_one_sound_log_in_a_hundred_is_refused(name):
    assert logs.refusals(name, 400) <= 4


def one_arm_lost_failures(random):
    table = {"arm": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [150_133, 50_045, 142_751, 50_045], "p": 0.5}
    return pd.DataFrame(table)


def an_adaptive_trial_lost_rows(random):
    log = logs.batched_thompson(random, [0.3] * 100, floor=0.3)
    return log[(log["arm"] == 0) | (random.random(len(log)) < 0.85)]


def spending(random):
    """Arm 1 makes more people buy, and they spend less. In all it gains 4."""
    log = drawn(random, np.full(4000, 0.5), lambda arm: 0.2 + 0.4 * arm)
    return log.assign(bought=log["y"], y=log["y"] * random.normal(40 - 20 * log["arm"], 3))


def statuses(random, word="pending"):
    log = uniform(random, base=0.5)
    status = np.where(log["y"], "cured", "ill")
    return log.assign(status=np.where((log["arm"] == 1) & (random.random(len(log)) < 0.3), word, status))


def daily_totals(random):
    """Arm 1 costs 2 on its own day, and brings 8 three days later."""
    log = logs.series(random, np.full(730, 0.5), lambda time: 50 + 0 * time, block=1, effect=8)
    return log.assign(y=log["y"] - 2 * log["arm"]).drop(columns=["draw"])


def slow_totals(random):
    log = logs.series(random, np.full(730, 0.5), lambda time: 50 + 0 * time, block=1)
    later = np.convolve(log["arm"], np.append(0, np.full(10, 1.0)))[: len(log)]
    dates = pd.date_range("2024-01-01", periods=len(log))
    return log.assign(y=log["y"] + later, date=dates).sample(frac=1, random_state=0)


def strata(random):
    """79 schools, of which one has no pupil in arm 0."""
    school = np.arange(79).repeat(60)
    arm = np.where(school == 13, 1, random.integers(2, size=school.size))
    return pd.DataFrame({"school": school, "arm": arm, "y": random.normal(900 + 16 * arm, 70), "p": 0.5})


def before_and_after(random):
    log = logs.ramp(random, (0, 1))
    return log.assign(date=pd.Timestamp("2024-01-01") + pd.to_timedelta(log.index // 500, unit="W"))


def alternate_days(random):
    days = pd.date_range("2024-01-01", periods=60)
    return pd.DataFrame({"date": days, "arm": np.arange(60) % 2, "y": random.normal(size=60)})


def lopsided_contexts(random):
    x = random.permutation(3000) // 10
    return drawn(random, np.where(x % 2, 0.85, 0.15), lambda arm: 0.3 + 0.3 * (x % 2), x=x)


def decided_by_illness(random):
    ill = random.random(2000) < 0.5
    return drawn(random, 1.0 * ill, lambda arm: 0.7 - 0.4 * ill)


def with_labels(random, *labels):
    log = uniform(random)
    return log.assign(arm=np.where(np.arange(len(log)) % 30 == 0, labels[2], np.take(labels, log["arm"])))


def stepped_wedge(random, clinics):
    clinic, week = np.divmod(np.arange(clinics * 130) // 10, 13)
    arm = 1 * (week > random.permutation(clinics)[clinic] * 12 // clinics)
    return pd.DataFrame({"clinic": clinic, "week": week, "arm": arm, "y": random.normal(week / 10)})


def ramp_by_user(random):
    log = logs.ramp(random, (0.1, 0.5))
    dates = pd.date_range("2024-01-01", periods=len(log), freq="min").astype(str)
    return log.assign(RANDDT=dates).sample(frac=1, random_state=0)


def dirty_ids(random):
    log = logs.clusters(random, [5] * 1000)
    crossed = log.assign(arm=log["arm"] ^ (random.random(5000) < 0.07))
    return crossed.assign(user_id=log["user_id"].where(log["user_id"] % 5 > 0, -1))


def noisy_days(random):
    log = logs.days_in_trials(random)
    return log.assign(y=random.binomial(log["n"], 0.1 * random.lognormal(0, 0.2, len(log))))


def unequal_days(random):
    log = logs.days_in_trials(random)
    visitors = log["n"] // np.where(log["arm"], 9, 1)
    return log.assign(n=visitors, y=random.binomial(visitors, 0.1 + 0.05 * log["arm"]))


def running_days(random):
    log = logs.days_in_trials(random)
    return log.assign(**log.groupby("arm")[["n", "y"]].cumsum())


WORDS = {"policy": "always:new", "baseline": "always:old"}
# Each case: the log, the keywords, the name of the check, and what the refusal must say.
REFUSED = {
    "one arm lost failures": (
        one_arm_lost_failures,
        {"count": "n", **STATED},
        "probabilities",
        "200,178 of 392,974",
    ),
    "an adaptive trial lost rows": (
        an_adaptive_trial_lost_rows,
        {"propensity": "p"},
        "probabilities",
        "restore",
    ),
    "the probability of treatment, as the propensity": (
        lambda random: uniform(random, share=0.3).assign(propensity=0.3),
        {},
        "probabilities",
        "--treatment-probability",
    ),
    "people": (
        lambda random: logs.clusters(random, [20] * 200),
        STATED,
        "independent",
        "--person user_id",
    ),
    "people with two rows, shuffled": (
        lambda random: logs.clusters(random, [2] * 500).sample(frac=1, random_state=0),
        {"randomised": True},
        "independent",
        "--person user_id",
    ),
    "six sites were randomised": (
        lambda random: logs.clusters(random, [900] * 6),
        FIXED,
        "independent",
        "6 values",
    ),
    "sites above the stated people": (
        lambda random: logs.clusters(random, [40] * 30).assign(pupil=np.arange(1200) // 2),
        {"person": "pupil", **FIXED},
        "independent",
        "--person user_id",
    ),
    "people without their column": (
        lambda random: logs.clusters(random, [20] * 200).drop(columns="user_id"),
        FIXED,
        "independent",
        "runs with one arm",
    ),
    "rates that vary too much": (
        logs.sites_in_trials,
        {"trials": "n", **FIXED},
        "independent",
        "--person",
    ),
    "people with dirty ids": (dirty_ids, FIXED, "independent", "--person user_id"),
    "arms whose rates differ day by day": (
        noisy_days,
        {"trials": "n", **FIXED},
        "independent",
        "days or sites",
    ),
    "totals of unequal size": (unequal_days, FIXED, "counts", "--trials n"),
    "running totals": (running_days, {"trials": "n", **FIXED}, "counts", "running totals"),
    "a ramp in a file that is sorted by user": (ramp_by_user, FIXED, "unconfounded", "by RANDDT"),
    **{
        f"a stepped wedge of {count}": (
            partial(stepped_wedge, clinics=count),
            {"person": "clinic", **FIXED},
            "unconfounded",
            "by week",
        )
        for count in (6, 60)
    },
    "lost rows, called randomised": (
        lambda random: one_arm_lost_failures(random).rename(columns={"p": "propensity"}),
        {"count": "n", **FIXED},
        "probabilities",
        "200,178",
    ),
    "people numbered by arm": (
        lambda random: (
            logs.clusters(random, [20] * 200).eval("account = user_id + 1000 * arm").drop(columns="user_id")
        ),
        FIXED,
        "independent",
        "--person account",
    ),
    "daily totals of two regions": (
        lambda random: pd.concat(daily_totals(random).eval(f"x = {x}").eval("day = t") for x in (0, 1)),
        {"context": "x", **FIXED},
        "no-carry-over",
        "seqtask lags",
    ),
    "a filter that settles a part of the reward": (
        lambda random: spending(random).assign(cost=random.random(4000)),
        {"reward": "y - cost", "where": "bought == 1", **FIXED},
        "fair-filter",
        "settles",
    ),
    "averages in whole units": (
        lambda random: logs.averages(random).eval("y = y * 10 // 1").assign(day=np.arange(56) // 2),
        {"count": "n", **FIXED},
        "counts",
        "--trials",
    ),
    "averages as counts": (logs.averages, {"count": "n", **FIXED}, "counts", "--trials"),
    "totals as counts": (
        lambda random: pd.DataFrame({"arm": [0, 1], "y": [270, 310], "n": 9000}),
        {"count": "n", **FIXED},
        "counts",
        "--trials",
    ),
    "a filter on the outcome": (spending, {"where": "y > 0", **FIXED}, "fair-filter", "the outcome y"),
    "a filter that settles it": (
        spending,
        {"where": "bought == 1", **FIXED},
        "fair-filter",
        "something that settles",
    ),
    "outcomes that one arm lacks, dropped": (
        statuses,
        {"reward": "status == 'cured'", "drop_missing": True, **STATED},
        "missing-at-random",
        "0% of the rows of 0",
    ),
    "daily totals": (daily_totals, FIXED, "no-carry-over", "3 periods later.*seqtask lags"),
    "totals with a spread-out delay, shuffled": (slow_totals, FIXED, "no-carry-over", "seqtask lags"),
    "a stratum lacks the baseline": (
        strata,
        {"context": "school", **FIXED},
        "overlap",
        "school = 13, arm = 0",
    ),
    "the same, with stated probabilities": (
        strata,
        {"context": "school", "assume": ["probabilities"], **STATED},
        "overlap",
        "school = 13",
    ),
    "a mistyped action": (
        lambda random: uniform(random).replace({"arm": {0: "Control", 1: "Treatment"}}),
        {"policy": "always:Treatmnt", "baseline": None, **FIXED},
        "overlap",
        "did you mean 'Treatment'",
    ),
    "a stratum called randomised": (
        lambda random: logs.stratified(random).rename(columns={"p": "propensity"}),
        FIXED,
        "unconfounded",
        "Leave out --randomised",
    ),
    "a ramp called randomised": (
        lambda random: logs.ramp(random, (0.1, 0.5)),
        FIXED,
        "unconfounded",
        "ramp-up",
    ),
    "before and after": (before_and_after, FIXED, "unconfounded", "by date the share"),
    "alternate days": (alternate_days, FIXED, "unconfounded", "schedule"),
    "small contexts with their own shares": (
        lopsided_contexts,
        {"context": "x", **FIXED},
        "unconfounded",
        "smallest",
    ),
    "actions that no one drew": (
        decided_by_illness,
        {"propensity": "p"},
        "unconfounded",
        "propensities are 1",
    ),
    "drift with no probabilities": (
        lambda random: logs.ramp(random, (0.2, 0.8), (0.3, 0.6)),
        {"assume": ["unconfounded"]},
        "no-drift",
        "--propensity",
    ),
    "an action spelt in two ways": (
        lambda random: with_labels(random, "old", "new", "NEW"),
        FIXED | WORDS,
        "labels",
        "both 'NEW' and 'new'",
    ),
    "a context spelt in two ways": (
        lambda random: uniform(random).assign(site=["north", "North."] * 1000),
        {"context": "site", **FIXED},
        "labels",
        "Spell them alike",
    ),
    "a rare code as an action": (
        lambda random: with_labels(random, "old", "new", "unknown"),
        FIXED | WORDS,
        "labels",
        "--missing",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_contradiction_is_refused_and_can_be_assumed_away(case, random):
    simulate, keywords, name, evidence = REFUSED[case]
    log = simulate(random)
    with pytest.raises(InputError, match=f"{evidence}.*--assume {name} "):
        evaluate(log, **B_LESS_A | keywords)
    found = evaluate(log, **B_LESS_A | keywords | {"assume": [*keywords.get("assume", ()), name]})
    assert any(f"--assume {name})" in text for text in found.assumptions)


@pytest.mark.parametrize(
    "case", ["one arm lost failures", "people", "daily totals", "a filter on the outcome"]
)
def test_learn_and_plan_have_the_same_checks(case, random):
    simulate, keywords, name, _ = REFUSED[case]
    log = simulate(random)
    keywords = {key: value for key, value in keywords.items() if key != "final"}
    for command, own in ((learn, AB), (plan, PLAN)):
        with pytest.raises(InputError, match=f"--assume {name} "):
            command(log, **keywords, **own)


def test_the_manual_lists_every_check():
    manual = (ROOT / "docs" / "reference" / "logs.md").read_text("utf-8").split("### The checks")[1]
    assert re.findall(r"^\| `([\w-]+)` \|", manual, re.MULTILINE) == list(CHECKS)
    with pytest.raises(InputError, match="did you mean 'independent'"):
        learn(simulated_trial(), action="reminder", reward="attended", assume="independant")


def test_the_mend_that_a_refusal_names_gives_the_truth(random):
    assert evaluate(spending(random), **B_LESS_A | FIXED).difference == pytest.approx(4, abs=4 * 0.42)
    (effect,) = lags(daily_totals(random), randomised=True, **SERIES | {"block": None}).effects
    assert 0 < effect.interval[0] < 6 < effect.interval[1]
    low, high = evaluate(
        strata(random), context="school", where="school != 13", **B_LESS_A | FIXED
    ).difference_interval
    assert 5 < low < 16 < high < 27


def test_ids_that_are_bytes(random):
    log = logs.clusters(random, [5] * 100)
    ids = np.array([random.bytes(16) for _ in range(100)], object)[log["user_id"]]
    found = evaluate(log.assign(user_id=ids), person="user_id", **B_LESS_A | FIXED)
    assert found == evaluate(log, person="user_id", **B_LESS_A | FIXED)
    for keywords, message in (({}, "--person user_id"), ({"time": "user_id"}, "a time must be")):
        with pytest.raises(InputError, match=message):
            evaluate(log.assign(user_id=ids), **B_LESS_A | FIXED | keywords)


def test_a_filter_on_what_was_known_before_is_fair(random):
    log = uniform(random).assign(before=random.normal(size=2000))
    found = evaluate(log, where="before > 0", **B_LESS_A | FIXED | {"reward": "y - before"})
    assert found.rows == sum(log["before"] > 0)


@pytest.mark.parametrize(("stated", "refused"), [([0.333] * 3, False), ([0.33, 0.33, 0.34], True)])
def test_probabilities_that_sum_to_1_are_exact(stated, refused, random):
    log = logs.thirds(random).assign(p=stated * 2)
    if refused:
        with pytest.raises(InputError, match="--assume probabilities"):
            evaluate(log, count="n", **B_LESS_A | STATED)
    else:
        exact = evaluate(log.assign(p=1 / 3), count="n", **B_LESS_A | STATED)
        assert evaluate(log, count="n", **B_LESS_A | STATED).ipw == pytest.approx(exact.ipw, rel=1e-12)


@pytest.mark.parametrize("word", ["pending", "PENDING_REVIEW", "TBD", "lost to follow-up"])
def test_a_word_for_an_outcome_to_come_is_missing(word, random):
    log = statuses(random, word)
    with pytest.raises(InputError, match=f"status is missing, as '{word}'"):
        evaluate(log, **B_LESS_A | FIXED | {"reward": "status == 'cured'"})
    counted = evaluate(log, **B_LESS_A | FIXED | {"reward": f"status == 'cured' and status != '{word}'"})
    assert counted.rows == len(log)


@pytest.mark.parametrize("word", ["$multiple", "(not set)"])
def test_a_code_for_no_variant_is_no_action(word, random):
    log = with_labels(random, "old", "new", word)
    log.loc[log["arm"] == word, "y"] = 1
    with pytest.raises(InputError, match="arm is missing"):
        learn(log, randomised=True, **AB)
    assert set(learn(log, randomised=True, drop_missing=True, **AB).policy["arm"]) == {"old", "new"}


def test_a_column_called_propensity_is_used(random):
    log = logs.stratified(random, 40_000).rename(columns={"p": "Propensity"})
    assert evaluate(log, **B_LESS_A).difference == pytest.approx(-0.05, abs=4 * 0.006)
    assert learn(log, **AB).contexts["best"].tolist() == ["0"]
    assert evaluate(log, propensity="", **B_LESS_A).difference is None
    with pytest.raises(InputError, match="--propensity ''"):
        evaluate(log.assign(Propensity=70), **B_LESS_A)


COMMANDS = {
    "learn": "--context well",
    "evaluate": "--policy always:1 --baseline always:0 --final",
    "plan": "--horizon 200 --deploy-horizon 20000",
    "lags": "--period t --max-lag 3 --baseline always:0",
}


@pytest.mark.parametrize("command", COMMANDS)
def test_with_no_design_the_log_is_only_described(command, random, tmp_path):
    log = logs.stratified(random).drop(columns="p")
    log.to_csv(tmp_path / "log.csv", index_label="t")
    line = [
        command,
        str(tmp_path / "log.csv"),
        "--action",
        "arm",
        "--reward",
        "y",
        *COMMANDS[command].split(),
    ]
    printed = CliRunner().invoke(app, [*line, "--report", str(tmp_path / "page.html")])
    assert printed.exit_code == 0
    assert printed.stdout.startswith("No verdict")
    assert "--randomised" in printed.stdout
    page = re.sub(r"<img[^>]*>", "", (tmp_path / "page.html").read_text("utf-8"))
    assert not VERDICTS.search(printed.stdout + page)
    found = json.loads(CliRunner().invoke(app, [*line, "--json"]).stdout)
    assert [row["mean"] for row in found["means"]] == pytest.approx(log.groupby("arm")["y"].mean().tolist())
    assert not any(
        found.get(key) for key in ("difference", "difference_interval", "effects", "alpha", "min_pulls")
    )
    assert not any(row["separated"] for row in found.get("contexts", ()))


def test_assuming_no_confounding_gives_a_verdict(random):
    log = logs.stratified(random, 40_000, gain=-0.1).drop(columns="p")
    found = evaluate(log, context="well", assume="unconfounded", **B_LESS_A)
    assert found.difference_interval[0] < -0.1 < found.difference_interval[1] < 0
    assert found.answer.startswith("Always 1 is worse than always 0: it lowers y by ")


def test_a_refusal_has_the_exit_status_2(random, tmp_path):
    logs.clusters(random, [20] * 200).to_csv(tmp_path / "log.csv")
    line = ["learn", str(tmp_path / "log.csv"), "--action", "arm", "--reward", "y", "--randomised"]
    refused = CliRunner().invoke(app, [*line, "--out", str(tmp_path / "policy.csv")])
    assert (refused.exit_code, refused.stdout, (tmp_path / "policy.csv").exists()) == (2, "", False)
    assert "--assume independent)" in CliRunner().invoke(app, [*line, "--assume", "independent"]).stdout


@pytest.mark.parametrize(
    "rewards", [logs.jackpots, lambda random: uniform(random).assign(y=random.random(2000) / 50)]
)
def test_no_any_time_interval_without_a_range(rewards, random):
    log = rewards(random)
    found = evaluate(log, randomised=True, **B_LESS_A)
    assert found.interval == found.difference_interval == (-np.inf, np.inf)
    assert found.answer.startswith("No verdict")
    learned = learn(log.assign(y=log["y"] + 5 * log["arm"]), randomised=True, **AB)
    assert (learned.interval, learned.contexts["separated"].any()) == ((-np.inf, np.inf), False)
    assert all("--reward-range" in each.advice[0] for each in (found, learned))


def test_a_tree_needs_a_fixed_size_and_root_is_gone(random):
    log = uniform(random).assign(u=random.random(2000))
    with pytest.raises(InputError, match="add --final"):
        learn(log, learner="tree", feature="u", randomised=True, **AB)
    with pytest.raises(InputError, match="'root' was removed"):
        evaluate(log, method="root", **B_LESS_A | STATED)


def test_a_policy_learnt_on_the_same_rows_gets_an_interval_for_all_policies_or_none(random):
    log = logs.noise(random, 8, 4)
    policy = learn(log, context="x", learner="sample_mean", randomised=True, **AB).policy
    assert evaluate(log, policy, **AB, **FIXED).method == "cells"
    assert evaluate(log, policy, assume="fixed-policy", **AB, **FIXED).method == "dr"
    assert evaluate(logs.noise(random, 8, 4), policy, **AB, **FIXED).method == "dr"
    with pytest.raises(InputError, match="--assume fixed-policy"):
        evaluate(log, policy, method="weighted", randomised=True, **AB)
    unbounded = logs.noise(random, 50, 4, 5000).assign(y=random.normal(size=5000))
    learnt = learn(unbounded, context="x", learner="sample_mean", randomised=True, **AB).policy
    with pytest.raises(InputError, match="--assume fixed-policy"):
        evaluate(unbounded, learnt, **AB, **FIXED)
    as_baseline = evaluate(log, "always:0", baseline=policy, **AB, **FIXED)
    assert as_baseline.difference_interval[0] < 0 < as_baseline.difference_interval[1]


def test_a_clear_winner_keeps_its_narrow_interval(random):
    x = random.integers(4, size=8000)
    log = drawn(random, np.full(8000, 0.5), lambda arm: 0.3 + 0.3 * (arm == x % 2), x=x)
    policy = learn(log, context="x", randomised=True, **AB).policy
    assert evaluate(log, policy, **AB, **FIXED).interval == (
        evaluate(log, policy, assume="fixed-policy", **AB, **FIXED).interval
    )


@pytest.mark.parametrize(("contexts", "rows"), [(100, 8000), (6, 6000)])
def test_thin_contexts_get_one_action_for_all(contexts, rows, random):
    wrong = []
    for _ in range(20):
        log = uniform(random, 0.05, rows).assign(x=random.integers(contexts, size=rows))
        policy = learn(log, context="x", randomised=True, **AB).policy
        wrong.append(policy.query("arm == '0'")["probability"].mean())
    assert np.count_nonzero(wrong) <= 1


def test_contexts_that_matter_are_kept_though_each_is_thin(random):
    x = random.integers(100, size=6000)
    log = drawn(random, np.full(6000, 0.5), lambda arm: 0.35 + 0.25 * (arm == x % 2), x=x)
    found = learn(log, context="x", randomised=True, **AB)
    assert found.single_action is None
    assert np.mean(found.contexts["best"].astype(int) == np.arange(100) % 2) > 0.9


@pytest.mark.optimised
def test_a_plan_weights_a_pilot_that_a_stratum_allocated():
    """The arms are equal in each stratum, and plain means would put arm 1 far ahead."""
    rows = np.random.default_rng(0).permutation(4000)
    well = rows % 2 == 0

    def planned(share):
        chance = np.where(well, share, 1 - share)
        arm = rows // 2 % 10 < np.round(10 * chance)
        y = rows // 20 % 10 < np.where(well, 7, 3)
        log = pd.DataFrame({"arm": arm, "y": y, "p": np.where(arm, chance, 1 - chance)})
        return plan(log, propensity="p", **PLAN)

    assert planned(0.9).chance_best == pytest.approx(planned(0.5).chance_best, abs=0.08)
    assert planned(0.9).chance_best < 0.75


def weather(random, kinds):
    """Spells of weather that last some days, and are commoner in winter, when more people die anyway."""
    days = np.arange(1460)
    winter = np.cos(2 * np.pi * days / 365)
    felt = winter + np.convolve(random.normal(size=days.size), np.full(5, 0.5), "same")
    arm = np.digitize(felt, np.quantile(felt, np.arange(1, kinds) / kinds))
    spell = np.append(0, np.cumsum(np.diff(arm) != 0))
    return pd.DataFrame({"t": days, "arm": arm, "draw": spell, "week": days // 7, "y": 100 + 15 * winter})


@pytest.mark.parametrize("kinds", [2, 3])
@pytest.mark.parametrize("block", [None, "draw"])
def test_lags_says_nothing_of_the_weather(kinds, block, random):
    with pytest.raises(InputError, match=r"nobody drew.*--assume unconfounded"):
        lags(weather(random, kinds), randomised=True, **SERIES | {"block": block})


def test_lags_refuses_a_schedule_by_weekday(random):
    log = logs.series(random, np.full(364, 0.5), logs.trend, block=1)
    with pytest.raises(InputError, match="schedule"):
        lags(log.assign(arm=np.tile([1, 1, 0, 0, 1, 0, 0], 52)), randomised=True, **SERIES)


@pytest.mark.parametrize(("draws", "block"), [(26, 14), (365, 1)])
def test_lags_allows_for_a_ramp_that_no_test_can_see(draws, block):
    design = logs.SimulatedDesign(
        lambda random: logs.series(random, np.linspace(0.3, 0.6, draws), logs.trend, block),
        logs.total_effect(randomised=True),
        0,
    )
    refused, covered = logs.outcomes(design, 60)
    assert covered[~refused].mean() >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / (~refused).sum())


def test_hillstroms_difference_in_spend():
    columns = {"action": "segment", "reward": "spend", "baseline": "always:No E-Mail"}
    found = evaluate(public_data("hillstrom/hillstrom.csv"), "always:Mens E-Mail", **columns, **FIXED)
    assert [found.difference, *found.difference_interval] == pytest.approx([0.769, 0.482, 1.057], abs=5e-4)


def test_the_answer_comes_first_in_the_users_words(tmp_path):
    simulated_trial().to_csv(tmp_path / "trial.csv")
    simulated_series().to_csv(tmp_path / "series.csv")
    trial = [str(tmp_path / "trial.csv"), "--action", "reminder", "--reward", "satisfied"]
    series = [str(tmp_path / "series.csv"), "--action", "campaign", "--reward", "signups", "--period", "date"]
    lines = {
        "Always Call is worse than always Text: it lowers satisfied by ": [
            *(
                "evaluate",
                *trial,
                "--policy",
                "always:Call",
                "--baseline",
                "always:Text",
                "--floor",
                "0.1",
                "--final",
            )
        ],
        "The leading action for satisfied differs": ["learn", *trial, "--context", "age_group"],
        "One period of New brings more signups than one of Old": [
            *("lags", *series, "--block", "block", "--max-lag", "10", "--baseline", "always:Old")
        ],
    }
    for start, line in lines.items():
        first, blank, *_ = CliRunner().invoke(app, line).stdout.splitlines()
        assert first.startswith(start)
        assert (blank, ". " in first) == ("", False)
        assert json.loads(CliRunner().invoke(app, [*line, "--json"]).stdout)["answer"] == first
