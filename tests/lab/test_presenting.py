"""Tables, paired differences and figures of a result."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure

import seqtask_lab
from seqtask_envs import InputError

ODD = "50% α_1 & [b]|$x$"
DELAYS = [{"kind": "geometric", "mean": mean} for mean in (100, 5, 20)]


@pytest.fixture(scope="module")
def fixed():
    """Its regrets are known: action 1 loses 0.1 a round."""
    agents = [{"kind": "fixed", "policy": 1, "name": ODD}, {"kind": "uniform"}]
    env = {"id": "DelayedBandit-v0", "horizon": 100}
    return seqtask_lab.run({"env": env, "agents": agents, "replicates": 3, "sweep": {"env.delay": DELAYS}})


@pytest.fixture(scope="module")
def swept():
    env = {"id": "TwoTaskBandit-v0", "change": "reward", "horizon": 200}
    agents = [{"kind": "mixed"}, {"kind": "ucb"}]
    sweep = {"env.xi": [0.25, 0.1], "agents.0.alpha": [0.5, 0, 0.1]}
    return seqtask_lab.run({"env": env, "agents": agents, "replicates": 40, "sweep": sweep})


def test_markdown_has_readable_settings_in_numeric_order(fixed):
    assert fixed.table("cumulative_regret", 50, "markdown").splitlines() == [
        "| Agent | delay = geometric (mean 5) | delay = geometric (mean 20) | delay = geometric (mean 100) |",
        "|---|---:|---:|---:|",
        r"| 50% α\_1 \& \[b\]\|\$x\$ | 5 | 5 | 5 |",
        "| uniform | 2.5 | 2.5 | 2.5 |",
    ]
    assert "| delay = geometric (mean 20) | 10 | 5 |" in fixed.table(
        "cumulative_regret", None, "markdown", transpose=True
    )


def test_latex_keeps_names_as_text(fixed):
    lines = fixed.table("cumulative_regret").splitlines()
    assert lines[0] == r"\begin{tabular}{lrrr}"
    assert lines[4] == r"50\% $\alpha$\_1 \& {[}b{]}\textbar{}\$x\$ & 10 & 10 & 10 \\"
    assert r"uniform & $-$5 & $-$5 & $-$5 \\" in fixed.table("cumulative_regret", baseline=ODD)


def test_an_agent_that_a_sweep_does_not_touch_has_one_row(swept):
    rows = [line.split(" | ")[0] for line in swept.table("simple_regret", format="markdown").splitlines()[2:]]
    assert rows == ["| mixed, alpha = 0", "| mixed, alpha = 0.1", "| mixed, alpha = 0.5", "| ucb"]


def test_differences_are_paired_within_each_setting(swept):
    found = swept.compare("ucb")
    assert list(found) == list(swept.summary)
    assert set(found["agent"]) == {"mixed"}
    assert not found.loc[found["agents.0.alpha"] == 0, ["mean", "se"]].to_numpy().any()
    where = "metric == 'cumulative_reward' and step == 200 and `env.xi` == 0.1 and `agents.0.alpha` == 0.1"
    values = swept.replicates.query(where).pivot(index="replicate", columns="agent", values="value")
    differences = values["mixed"] - values["ucb"]
    assert found.query(where)[["mean", "se"]].to_numpy()[0] == pytest.approx(
        [differences.mean(), differences.sem()]
    )
    assert differences.sem() < np.hypot(*swept.summary.query(where)["se"]) / 1.5


def test_a_saved_result_gives_the_same_tables(tmp_path):
    sweep = {"env.delay": [0, *DELAYS]}
    agents = [{"kind": "ucb", "name": "=NA"}, {"kind": "uniform"}]
    result = seqtask_lab.run(
        {"env": {"id": "DelayedBandit-v0"}, "agents": agents, "sweep": sweep}, out=tmp_path
    )
    loaded = seqtask_lab.load_result(tmp_path)
    assert loaded.compare("=NA").equals(result.compare("=NA"))
    assert loaded.table("cumulative_regret") == result.table("cumulative_regret")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.table("regret"), "metric: unknown"),
        (lambda result: result.table("simple_regret", 7), "checkpoints are 10; 20"),
        (lambda result: result.table("simple_regret", format="html"), "format: unknown"),
        (lambda result: result.compare("UCB"), "did you mean 'ucb'"),
        (lambda result: result.plot(colour="red"), "unknown key 'colour'"),
        (lambda result: result.plot(where={"env.xi": 3}), "where: env.xi"),
        (lambda result: result.plot(ax=Figure().subplots()), "where={'env.xi': 0.1}"),
        (lambda result: result.figures(ax=Figure().subplots()), "name one of"),
    ],
)
def test_bad_requests(swept, call, message):
    with pytest.raises(InputError, match=message):
        call(swept)


def test_drawing_on_ones_own_axes(swept):
    figure = Figure()
    other, ax = figure.subplots(2)
    options = {"where": {"env.xi": 0.1}, "agents": ["mixed"], "yscale": "log", "title": "$mine"}
    assert swept.plot("objective", "agents.0.alpha", ax=ax, **options) is figure
    (line,) = ax.lines
    rows = swept.summary.query(
        "agent == 'mixed' and metric == 'objective' and step == 200 and `env.xi` == 0.1"
    )
    assert line.get_xydata().tolist() == sorted(rows[["agents.0.alpha", "mean"]].to_numpy().tolist())
    assert (ax.get_yscale(), ax.get_title(), ax.get_xlabel()) == ("log", "$mine", "Alpha")
    assert [*other.lines, *figure.legends, *figure.texts] == []


def test_swept_tables_make_readable_panels_and_ticks(fixed, tmp_path):
    names = [f"geometric (mean {mean})" for mean in (5, 20, 100)]
    figure = fixed.figures(figsize=(7, 3))["regret"]
    assert [panel.get_title() for panel in figure.axes] == [f"delay = {name}" for name in names]
    assert figure.get_size_inches().tolist() == [7, 3]
    (panel,) = fixed.plot(x="env.delay").axes
    assert [" ".join(tick.get_text().split()) for tick in panel.get_xticklabels()] == names
    figure.savefig(tmp_path / "a.pdf")
    assert b"/Type3" not in (tmp_path / "a.pdf").read_bytes()


def test_an_answer_shows_users_text_as_text_and_still_pickles():
    trial = seqtask_lab.simulated_trial().replace({"reminder": {"Call": "<b>Call"}})
    found = seqtask_lab.evaluate(
        trial, "always:<b>Call", baseline="always:Text", action="reminder", reward="attended"
    )
    html = pickle.loads(pickle.dumps(found))._repr_html_()
    assert "&lt;b&gt;Call" in html
    assert "<b>Call" not in html
    ax = Figure().subplots()
    found.figure(ax)
    assert tuple(ax.lines[0].get_xdata()) == found.difference_interval


def test_a_table_of_differences_says_whose_keyword_is_swept(swept):
    lines = swept.table("objective", format="markdown", baseline="mixed").splitlines()
    assert lines[0].startswith("| Difference from mixed |")
    assert lines[3].startswith("| ucb, agents.0.alpha = 0.1 |")


def test_a_swept_keyword_that_does_nothing_keeps_its_rows():
    agents = [{"kind": "mixed", "name": "α₁"}]
    sweep = {"agents.0.until": [1000, 500]}
    result = seqtask_lab.run(
        {"env": {"id": "DelayedBandit-v0"}, "agents": agents, "sweep": sweep, "replicates": 2}
    )
    lines = result.table("cumulative_regret").splitlines()
    assert [line.split(" & ")[0] for line in lines[4:6]] == [
        rf"$\alpha$\textsubscript{{1}}, until = {until}" for until in (500, 1000)
    ]


def test_a_line_keeps_its_look_and_given_titles_may_hold_maths(swept):
    together, alone = Figure().subplots(2)
    swept.plot(ax=together, where={"env.xi": 0.1}, bound=False)
    swept.plot(
        ax=alone, where={"env.xi": 0.1}, agents=["ucb"], bound=False, ylabel="$R_T$", ylim=(0, None), step=50
    )
    colours = {line.get_label(): line.get_color() for line in together.lines}
    assert [line.get_color() for line in alone.lines] == [colours["ucb"]]
    assert alone.yaxis.label.get_parse_math()
    assert (alone.get_ylim()[0], alone.lines[0].get_xdata().max()) == (0, 50)


def test_a_result_says_which_metric_it_shows(fixed):
    assert repr(fixed).startswith("Cumulative regret at the last checkpoint")


def test_agents_that_are_swept_together_are_named_by_their_own_values():
    agents = [{"kind": "mixed"}, {"kind": "count_floor"}]
    sweep = {"agents.0.alpha, agents.1.floor": [[0.1, 3], [0.2, 7]]}
    result = seqtask_lab.run(
        {"env": {"id": "TwoTaskOnline-v0"}, "agents": agents, "sweep": sweep, "replicates": 2}
    )
    table = result.table("cumulative_regret", format="markdown")
    assert all(name in table for name in ("mixed, alpha = 0.2", "floor, floor = 3", "floor, floor = 7"))
