"""From an experiment to a decision: differences, the shapes of real exports, trees and reports."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special
from typer.testing import CliRunner

from seqtask_envs import InputError
from seqtask_lab import evaluate, learn, plan, save_policy, simulated_series, simulated_trial
from seqtask_lab.cli import app
from tests.helpers import public_data
from tests.lab.simulated_logs import AB, B_LESS_A, uniform

BY_AGE = pd.DataFrame(
    {"age_group": ["50 and over", "under 50"], "reminder": ["Call", "Text"], "probability": 1}
)
TRIAL = {"action": "reminder", "reward": "satisfied", "context": "age_group", "propensity": "propensity"}
COVARIATES = ["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]


def said(found):
    return " ".join(found.warnings)


def thompson(random, logs, gain=0.0, floor=0.05, rows=2000, base=0.4, means_of=None):
    seen = np.ones((logs, 2, 2))
    steps = []
    for _ in range(rows):
        counts = seen.sum(axis=2)
        means = seen[..., 1] / counts
        spread = np.sqrt((means * (1 - means) / (counts + 1)).sum(axis=1))
        chance = np.clip(special.ndtr((means[:, 1] - means[:, 0]) / spread), floor, 1 - floor)
        arm = 1 * (random.random(logs) < chance)
        reward = 1 * (random.random(logs) < (means_of(arm) if means_of else base + gain * arm))
        seen[range(logs), arm, reward] += 1
        steps.append([arm, reward, np.where(arm, chance, 1 - chance)])
    return [pd.DataFrame(log, columns=["arm", "y", "p"]) for log in np.transpose(steps, (2, 0, 1))]


def people(random, gain=0.05, by_person=False):
    person = np.tile(np.arange(40), 50)
    arm = random.integers(2, size=40)[person] if by_person else random.integers(2, size=2000)
    means = 0.4 + 0.1 * random.integers(2, size=2000) + random.uniform(-0.2, 0.2, 40)[person]
    means += (arm - 0.5) * random.uniform(-0.3, 0.3, 40)[person] + gain * arm
    return pd.DataFrame({"who": person, "arm": arm, "y": 1 * (random.random(2000) < means), "p": 0.5})


def test_exact_intervals_on_the_simulated_trial():
    trial = simulated_trial()
    floor = trial["propensity"].min()
    found = evaluate(trial, BY_AGE, baseline="always:Text", final=True, floor=floor, **TRIAL)
    assert found.method == "dr"
    assert found.interval == pytest.approx((0.778005, 0.862584), abs=1e-6)
    assert found.difference_interval == pytest.approx((0.124665, 0.210137), abs=1e-6)


def test_the_exact_interval_on_open_bandit():
    log = pd.read_csv(public_data("open-bandit/random_men.csv"))
    policy = pd.DataFrame([(item % 3 + 1, item) for item in range(34)], columns=["position", "item_id"])
    policy["probability"] = 1 / policy.groupby("position")["item_id"].transform("size")
    columns = {
        "context": "position",
        "action": "item_id",
        "reward": "click",
        "propensity": "propensity_score",
    }
    assert evaluate(log, policy, final=True, **columns).interval == pytest.approx(
        (0.001690, 0.005944), abs=1e-6
    )


@pytest.mark.parametrize(
    ("reward", "effect", "error"), [("visit", 0.076590, 0.003386), ("spend", 0.76983, 0.14525)]
)
def test_hillstrom_agrees_with_the_textbook(reward, effect, error):
    keywords = {"action": "segment", "reward": reward, "randomised": True, "final": True}
    found = evaluate(
        public_data("hillstrom/hillstrom.csv"), "always:Mens E-Mail", baseline="always:No E-Mail", **keywords
    )
    assert found.difference == pytest.approx(effect, abs=error / 10)
    assert np.ptp(found.difference_interval) == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_hillstrom_with_seven_covariates():
    log = pd.read_csv(public_data("hillstrom/hillstrom.csv"))
    keywords = {"action": "segment", "reward": "visit", "randomised": True}
    tree = learn(log, learner="tree", feature=COVARIATES, final=True, **keywords)
    assert tree.gain_interval[1] >= 0
    assert len(tree.rules) <= 4
    cells = {"context": COVARIATES, "bins": {"recency": 3, "history": 4}}
    by_cell = learn(log[:32_000], **cells, **keywords)
    assert by_cell.single_action == "Mens E-Mail"
    sparse = evaluate(log[:32_000].sample(frac=1, random_state=0), "always:Mens E-Mail", **cells, **keywords)
    assert sparse.interval[0] < 0.183 < sparse.interval[1]


@pytest.mark.parametrize(
    ("logs", "keywords", "gain", "method", "width"),
    [
        (lambda random: [uniform(random, 0.2) for _ in range(150)], {}, 0.2, "dr", 0.086),
        (lambda random: thompson(random, 150, floor=0.01), {"floor": 0.01}, 0, "dr", 0.137),
        (lambda random: [uniform(random, 0, 4000, 0.005, 0.9) for _ in range(150)], {}, 0, "dr", 0.0196),
        (
            lambda random: [people(random, by_person=True) for _ in range(150)],
            {"person": "who"},
            0.05,
            "dr",
            0.207,
        ),
    ],
    ids=["uniform", "Thompson", "clicks", "people"],
)
def test_coverage_and_width(logs, keywords, gain, method, width):
    found = [
        evaluate(log, propensity="p", final=True, **keywords, **B_LESS_A)
        for log in logs(np.random.default_rng(0))
    ]
    low, high = np.array([each.difference_interval for each in found]).T
    assert {each.method for each in found} == {method}
    assert ((low <= gain) & (gain <= high)).mean() >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(found))
    assert np.median(high - low) == pytest.approx(width, rel=0.1)


@pytest.mark.parametrize("order", [["arm"], ["y"], ["y", "arm"]])
def test_a_sorted_file_gives_the_same_answer(order):
    log = uniform(np.random.default_rng(0), 0.2)
    found = evaluate(log.sort_values(order), randomised=True, final=True, **B_LESS_A)
    assert found.difference == pytest.approx(np.diff(log.groupby("arm")["y"].mean())[0], abs=0.002)


def test_the_default_is_paired_and_valid_at_any_time():
    trial = simulated_trial()
    found = evaluate(trial, BY_AGE, baseline="always:Text", **TRIAL)
    other = evaluate(trial, "always:Text", **TRIAL)
    assert found.difference == pytest.approx(found.dm - other.dm)
    assert 0 < found.difference_interval[0] < found.difference < found.difference_interval[1]
    assert np.ptp(found.difference_interval) < 0.6 * (np.ptp(found.interval) + np.ptp(other.interval))
    assert "give --floor" in found.advice[0]
    assert evaluate(trial, BY_AGE, baseline=BY_AGE, **TRIAL).difference_interval == (0, 0)
    unfloored = evaluate(trial, BY_AGE, baseline="always:Text", final=True, **TRIAL)
    assert (unfloored.difference_interval, "give --floor" in unfloored.reason) == (
        found.difference_interval,
        True,
    )


@pytest.mark.parametrize("final", [False, True])
def test_the_logged_policy_as_a_baseline(final):
    log = uniform(np.random.default_rng(0), 0.2, 20_000, share=0.8)
    found = evaluate(log, "always:1", baseline="logged", propensity="p", final=final, **AB)
    assert found.difference == pytest.approx(log["y"][log["arm"] == 1].mean() - log["y"].mean(), abs=5e-4)
    assert 0 < found.difference_interval[0] < 0.04 < found.difference_interval[1]


@pytest.fixture
def forms():
    """One experiment as rows, as counts, and as successes in trials."""
    random = np.random.default_rng(0)
    rows = (
        uniform(random, 0.1, 3000)
        .assign(site=random.integers(2, size=3000))
        .sort_values(["site", "arm", "y"])
    )
    counts = rows.value_counts().reset_index(name="n")
    trials = rows.groupby(["site", "arm", "p"])["y"].agg(y="sum", n="size").reset_index()
    return [(rows, {}), (counts, {"count": "n"}), (trials, {"trials": "n"})]


@pytest.mark.parametrize(
    "keywords",
    [{"randomised": True}, {"randomised": True, "final": True}, {"propensity": "p", "method": "weighted"}],
)
def test_a_table_of_counts_evaluates_as_its_rows(forms, keywords):
    found = [evaluate(log, context="site", **shape, **keywords, **B_LESS_A) for log, shape in forms]
    numbers = [
        [each.rows, each.dm, each.ess or 0, *each.interval, *each.difference_interval] for each in found
    ]
    assert numbers[1:] == [pytest.approx(numbers[0])] * 2


@pytest.mark.parametrize("learner", ["sample_mean", "ipw", "pessimistic"])
def test_a_table_of_counts_learns_as_its_rows(forms, learner):
    found = [
        learn(log, context="site", learner=learner, propensity="p", **shape, **AB).contexts
        for log, shape in forms
    ]
    for other in found[1:]:
        pd.testing.assert_frame_equal(other, found[0])


@pytest.mark.optimised
def test_a_table_of_counts_plans_as_its_rows(forms):
    found = [
        plan(log, horizon=20, deploy_horizon=100, randomised=True, **shape, **AB) for log, shape in forms
    ]
    assert [(each.sigma, each.objective) for each in found[1:]] == [
        pytest.approx((found[0].sigma, found[0].objective))
    ] * 2


def test_trials_are_not_expanded():
    log = pd.DataFrame({"arm": ["A", "B"], "visitors": [9e12, 1e12], "y": [27e10, 5e10]})
    found = learn(log, trials="visitors", randomised=True, **AB)
    assert found.contexts[["best", "separated"]].to_numpy().tolist() == [["B", True]]


def test_repeated_rows_make_no_false_winner():
    random = np.random.default_rng(0)
    logs = [
        pd.DataFrame({"who": range(40), "arm": random.integers(2, size=40), "y": random.integers(2, size=40)})
        for _ in range(20)
    ]
    logs = [log.loc[log.index.repeat(200)] for log in logs]
    assert any(
        learn(log, randomised=True, assume="independent", **AB).contexts["separated"].any() for log in logs
    )
    assert not any(
        learn(log, person="who", randomised=True, **AB).contexts["separated"].any() for log in logs
    )


def test_where_keeps_rows():
    trial = simulated_trial()
    kept = evaluate(trial, "always:Call", where="age_group == 'under 50'", **TRIAL)
    assert kept == evaluate(trial[trial["age_group"] == "under 50"], "always:Call", **TRIAL)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"person": "nobody", "final": True}, "no column 'nobody'"),
        ({"person": "blank", "final": True}, "a person in no row"),
        ({"person": "who"}, "needs --final"),
        ({"person": "who", "final": True, "assume": "unconfounded"}, "probabilities are unknown"),
        ({"trials": "none"}, "counts successes"),
        ({"count": "p"}, "whole number"),
        ({"count": "who", "trials": "who"}, "contradict"),
        ({"randomised": True, "floor": 0.1}, "contradict"),
        ({"floor": 0.1}, "needs --propensity"),
        ({"floor": 0.4, "propensity": "p"}, "below the floor"),
        ({"randomised": True, "propensity": "wobbly"}, "--randomised says"),
        ({"baseline": "always:2"}, "baseline's arm '2' is never in the log"),
        ({"where": "who > 10**6"}, "no row"),
        ({"where": "who"}, "must be a condition"),
        ({"where": "arm < 2", "propensity": "p"}, "no longer apply"),
        ({"method": "dr"}, "needs --final"),
        ({"report": "log.csv"}, "ends in .html"),
    ],
)
def test_refusals(keywords, message):
    random = np.random.default_rng(0)
    log = uniform(random, rows=200, share=0.3).assign(
        who=range(200), blank=None, wobbly=random.uniform(0.3, 0.7, 200)
    )
    with pytest.raises(InputError, match=message):
        evaluate(log.assign(none=log["who"] % 2), **B_LESS_A | keywords)


@pytest.fixture
def clinic():
    """B is better for those over 60 or of unknown age, and at the site <b>."""
    random = np.random.default_rng(0)
    age = np.where(random.random(8000) < 0.1, np.nan, random.uniform(20, 80, 8000))
    site = random.choice(["north", "<b>", "$south$", None], 8000)
    arm = random.choice(["A", "B"], 8000)
    suits = ~(age < 60) | (site == "<b>")
    reward = random.random(8000) < 0.2 + 0.5 * (suits == (arm == "B"))
    return pd.DataFrame({"age": age, "site": site, "noise": random.random(8000), "arm": arm, "y": reward * 1})


TREE = {"learner": "tree", "feature": ["age", "site", "noise"], "randomised": True, "final": True, **AB}


@pytest.mark.parametrize("order", [None, "arm"])
def test_a_tree_finds_the_rules_and_saves_them_as_a_policy(clinic, tmp_path, order):
    found = learn(clinic.sort_values(order) if order else clinic, **TREE)
    (cut,) = {float(word) for rule in found.rules for word in rule.replace(":", "").split() if word.isdigit()}
    assert abs(cut - 60) <= 1
    assert "or more (or missing)" in " ".join(found.rules)
    assert found.personalise
    assert found.gain == pytest.approx(0.5 * 0.45, abs=np.ptp(found.gain_interval))
    save_policy(found.policy, tmp_path / "policy.csv")
    value = evaluate(clinic, tmp_path / "policy.csv", randomised=True, **AB)
    assert value.dm == pytest.approx(0.7, abs=0.03)


def test_noise_is_not_personalised():
    random = np.random.default_rng(0)
    logs = [
        uniform(random, 0.05, 600).assign(a=random.random(600), b=random.integers(9, size=600))
        for _ in range(30)
    ]
    found = [learn(log, **TREE | {"feature": ["a", "b"]}) for log in logs]
    assert sum(each.personalise for each in found) <= 2
    assert (
        np.mean([each.gain for each in found]) < 0.005
    )  # on the rows that it was learnt on, it would be about 0.06


def test_a_tree_from_counts_and_from_people(clinic):
    counts = (
        clinic.assign(age=clinic["age"] // 10 * 10)
        .value_counts(["age", "site", "arm", "y"], dropna=False)
        .reset_index()
    )
    assert learn(counts, count="count", **TREE | {"feature": ["age", "site"]}).personalise
    once = learn(clinic[:1500], **TREE)
    repeated = clinic.assign(who=clinic.index).loc[clinic.index[:1500].repeat(9)]
    assert np.ptp(learn(repeated, person="who", **TREE).gain_interval) == pytest.approx(
        np.ptp(once.gain_interval), rel=0.2
    )


def test_a_real_difference_between_cells_is_not_called_thin():
    assert learn(simulated_trial(), **TRIAL).single_action is None


@pytest.mark.parametrize(
    ("command", "answer", "key"),
    [
        (
            "learn log.csv --action arm --reward y --learner tree --feature age --feature site "
            "--randomised --final",
            "Personalising helps",
            "rules",
        ),
        (
            "learn log.csv --action arm --reward y --context site --drop-missing --randomised",
            "differs between the groups",
            "policy",
        ),
        (
            "evaluate log.csv --action site --reward y --drop-missing --policy always:<b> --baseline logged "
            "--randomised",
            "Always &lt;b&gt;",
            "difference_interval",
        ),
        (
            "lags series.csv --action campaign --reward signups --period date --max-lag 9 "
            "--baseline always:Old --block block --randomised",
            "New brings more",
            "effects",
        ),
        pytest.param(
            "plan --gap 1 --sigma 1 --horizon 20 --deploy-horizon 5000",
            "at random in",
            "alpha",
            marks=pytest.mark.optimised,
        ),
    ],
)
def test_reports(clinic, tmp_path, monkeypatch, command, answer, key):
    monkeypatch.chdir(tmp_path)
    clinic.to_csv("log.csv")
    simulated_series().to_csv("series.csv")
    printed = CliRunner().invoke(app, [*command.split(), "--report", "page.html"], catch_exceptions=False)
    assert "Report: page.html" in printed.stdout
    page = (tmp_path / "page.html").read_text("utf-8")
    assert answer in page.split('<p class="answer">')[1].split("</p>")[0]
    assert page.count("src=") == page.count('src="data:image/png') == 1
    assert not any(text in page for text in ("<b>", "′", "α", "σ"))
    assert json.loads(CliRunner().invoke(app, [*command.split(), "--json"]).stdout)[key]


FIXED = {"randomised": True, "final": True, **B_LESS_A}


@pytest.mark.parametrize("values", [np.linspace(2.5, 3.5, 28), np.arange(140, 168), [0.03, 0.04]])
def test_averages_and_totals_are_not_taken_for_counts(values):
    table = pd.DataFrame({"arm": np.arange(len(values)) % 2, "y": values, "n": 5000})
    with pytest.raises(InputError, match="--trials"):
        evaluate(table, count="n", **FIXED)
    ratings = pd.DataFrame({"arm": [0, 1] * 5, "y": np.arange(10) // 2 + 1, "n": 500})
    assert evaluate(ratings, count="n", **FIXED).difference == pytest.approx(0, abs=1e-9)


def test_trials_of_one_person_are_refused():
    random = np.random.default_rng(0)

    def refused(rates):
        views = random.poisson(20, 400) + 1
        table = pd.DataFrame({"arm": np.arange(400) % 2, "n": views, "y": random.binomial(views, rates)})
        try:
            evaluate(table, trials="n", **FIXED)
        except InputError as error:
            return "independent trials" in str(error)
        return False

    assert refused(random.beta(0.5, 3, 400))
    assert sum(refused(rate) for rate in [0.002, 0.3] * 25) <= 1


def test_an_ignored_column_of_a_policy_is_named():
    log = uniform(np.random.default_rng(0)).assign(channel=["Web", "Phone"] * 1000)
    policy = pd.DataFrame({"channel": ["Web"], "arm": [1], "probability": [1]})
    with pytest.raises(InputError, match="column channel is ignored"):
        evaluate(log, policy, randomised=True, **AB)


def test_a_tree_does_not_win_on_its_own_rows():
    random = np.random.default_rng(0)
    keywords = {"randomised": True, "final": True, **AB}
    wins = []
    for _ in range(20):
        log = pd.DataFrame(random.normal(size=(2000, 4)), columns=list("uvwy")).assign(
            arm=random.integers(2, size=2000)
        )
        tree = learn(log, learner="tree", feature=list("uvw"), depth=2, **keywords)
        found = evaluate(log, tree.policy, baseline=f"always:{tree.single_action}", **keywords)
        wins.append(found.difference_interval[0] > 0)
    assert sum(wins) <= 2


@pytest.mark.parametrize("convert", [str, pd.Timestamp, lambda day: f"{day}T23:00:00-08:00"])
def test_where_compares_dates(convert):
    log = uniform(np.random.default_rng(0), rows=400)
    log["day"] = [convert(day) for day in ("2024-01-09", "2024-01-14", "2024-01-15", "2024-02-01")] * 100
    assert evaluate(log, where="day >= '2024-01-15'", **FIXED).rows == 200
    assert evaluate(log, where="day < '2024-01-10' or day > '2024-01-20'", **FIXED).rows == 200
    with pytest.raises(InputError, match="'soon', which is not a date"):
        evaluate(log, where="day < 'soon'", **FIXED)
    with pytest.raises(InputError, match="'15/01/2024', not a date"):
        evaluate(log.assign(day="15/01/2024"), where="day < '2024-01-15'", **FIXED)


@pytest.mark.parametrize(
    ("keywords", "hint"),
    [
        ({"where": "y = 1"}, "mean ==\\?"),
        ({"where": "(y > 0) & (p > 0)"}, "mean and"),
        ({"where": "y in (0, 1)"}, "== with or"),
        ({"baseline": "0"}, "write always:0"),
    ],
)
def test_habits_from_elsewhere_get_a_hint(keywords, hint):
    with pytest.raises(InputError, match=hint):
        evaluate(uniform(np.random.default_rng(0)), **FIXED | keywords)


def test_one_action_for_all_is_one_rule_however_many_contexts():
    log = uniform(np.random.default_rng(0), 0.2).assign(x=np.arange(2000) % 20)
    assert evaluate(log, context="x", **FIXED).method == "dr"
