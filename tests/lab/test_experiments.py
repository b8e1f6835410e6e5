import csv
import json

import pandas as pd
import pytest

import seqtask_lab
from agents import UCB
from seqtask_envs import InputError
from seqtask_lab import studies
from seqtask_lab.experiments.design import ExperimentDesign
from tests.helpers import row

ENV = {"id": "TwoTaskBandit-v0", "horizon": 100}
SMALL = {"replicates": 20, "env": ENV, "agents": [{"kind": "ucb"}]}


class Plain:
    """UCB behind the Gymnasium loop."""

    def __init__(self, task, seed):
        agent = UCB(task, seed=seed)
        self.act, self.observe, self.probabilities = agent.act, agent.observe, agent.probabilities


def test_results_do_not_depend_on_workers_or_on_the_other_agents():
    alone = seqtask_lab.run(SMALL | {"replicates": 700}, workers=1).summary
    together = seqtask_lab.run(
        SMALL | {"replicates": 700, "agents": [{"kind": "mixed"}, {"kind": "ucb"}]}, workers=3
    )
    assert list(alone) == ["agent", "metric", "step", "mean", "se", "replicates"]
    assert together.summary.query("agent == 'ucb'").reset_index(drop=True).equals(alone)
    values = together.replicates.query("agent == 'ucb' and metric == 'simple_regret' and step == 100")[
        "value"
    ]
    assert row(alone, "simple_regret", 100)[["mean", "se"]].tolist() == pytest.approx(
        [values.mean(), values.sem()]
    )


def test_a_plain_python_agent_faces_the_same_luck():
    summary = seqtask_lab.run(SMALL | {"agents": [{"kind": "ucb"}, {"kind": Plain}]}).summary
    assert summary.query("agent == 'Plain'")["mean"].tolist() == pytest.approx(
        summary.query("agent == 'ucb'")["mean"].tolist()
    )


def test_a_reward_function_matches_its_weights():
    def second(reward):
        env = ENV | {"change": "reward", "tasks": [{"reward": [1, 0]}, {"reward": reward}]}
        return seqtask_lab.run(SMALL | {"env": env}).summary["mean"].tolist()

    assert second(lambda y: y[1] - y[0]) == pytest.approx(second([-1, 1]))


def test_another_suites_env_gives_its_reward():
    experiment = {
        "replicates": 2,
        "checkpoints": [80],
        "env": {"id": "CartPole-v1"},
        "agents": [{"kind": "uniform"}],
    }
    assert row(seqtask_lab.run(experiment).summary, "cumulative_reward", 80)["mean"] == 80


def test_cases_and_sweeps():
    experiment = SMALL | {
        "agents": [{"name": "a", "kind": "mixed"}, {"name": "b", "kind": "ucb"}],
        "cases": [{"name": "wide", "set": {"env.xi": 0.2}}, {"name": "narrow", "env": {"xi": 0.1}}],
        "sweep": {"env": {"horizon": [10, 30]}, "agents.a.alpha, agents.a.until": [[1, 5], [1, 1000]]},
    }
    summary = seqtask_lab.run(experiment).summary
    assert list(summary)[6:] == ["case", "env.horizon", "agents.a.alpha", "agents.a.until"]
    for case, gap in (("wide", 0.2), ("narrow", 0.1)):
        found = row(summary, "cumulative_regret", 30, agent="a", case=case, horizon=30, until=1000)
        assert found["mean"] == pytest.approx(15 * gap)
    assert len(ExperimentDesign(experiment).jobs) == 12  # b is not swept, so it runs once for both


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"replicate": 5}, "unknown key 'replicate'; did you mean 'replicates'"),
        ({"replicates": 0}, "replicates: it must be from 1"),
        ({"replicates": True}, "replicates"),
        ({"seed": -1}, "seed"),
        ({"format_version": 2}, "later seqtask"),
        ({"checkpoints": [101]}, "checkpoints: 101 is beyond"),
        ({"env": {}}, r"env\.id is needed"),
        ({"env": {"id": "TwoTaskBandt-v0"}}, "did you mean 'TwoTaskBandit-v0'"),
        ({"env": ENV | {"epsilom": 0.1}}, "env.*did you mean 'epsilon'"),
        ({"agents": []}, "at least one"),
        ({"agents": {"kind": "ucb"}}, "double brackets"),
        ({"agents": [{"kind": "ubc"}]}, r"agents\[0\].kind.*did you mean 'ucb'"),
        ({"agents": [{"kind": "mixed", "alpha": 2}]}, r"agents\[0\]: alpha must be in \[0, 1\]"),
        (
            {"agents": [{"kind": "mixed", "base": {"kind": "ucb", "scal": 1}}]},
            r"agents\[0\].base.*did you mean 'scale'",
        ),
        ({"agents": [{"kind": "ucb"}] * 2}, "'ucb' appears twice"),
        ({"agents": [{"kind": "thompson", "offline": {"kind": "ipw"}}]}, "needs exact propensities"),
        ({"agents": [{"kind": "no_such_module:Agent"}]}, "importing no_such_module failed"),
        ({"wrappers": [{"kind": "delayed_reward"}]}, r"wrappers\[0\].*delay"),
        ({"sweep": {"env.xi": [0.1, 0.9]}}, "with env.xi = 0.9: env"),
        ({"sweep": {"agents.3.scale": [1]}}, "sweep.agents.3.scale"),
        (
            {"sweep": {f"env.{name}": list(range(1000)) for name in "abc"}},
            "1,000,000,000 settings.*limit is 2,000",
        ),
        (
            {"replicates": 10**8, "env": ENV | {"horizon": 10**4}, "checkpoints": list(range(1, 9999))},
            "GB of memory",
        ),
        ({"env": {"id": "DelayedBandit-v0", "delay": 10**11, "horizon": 10**12}}, "GB of memory.*in flight"),
        ({"env": ENV | {"horizon": 10**14}}, "steps.*the limit"),
    ],
)
def test_bad_input_is_refused_before_any_work(change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        seqtask_lab.run(SMALL | change, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_small_disk_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: type("Usage", (), {"free": 1000}))
    with pytest.raises(InputError, match=r"need about 1\.0 MB of disk"):
        seqtask_lab.run(SMALL, out=tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_windows_saves_them(encoding, tmp_path):
    text = 'title = "Café"\r\n[env]\r\nid = "TwoTaskBandit-v0"\r\n[[agents]]\r\nkind = "ucb"\r\n'
    (tmp_path / "e.toml").write_bytes(text.encode(encoding))
    assert ExperimentDesign(tmp_path / "e.toml").resolved["title"] == "Café"


def test_a_results_folder_holds_users_text_as_text(tmp_path):
    names = ["=1+1", r"_$\bad{$", "NA"]
    result = seqtask_lab.run(
        SMALL | {"title": "$^$", "agents": [{"name": n, "kind": "ucb"} for n in names]}, out=tmp_path
    )
    assert (tmp_path / "summary.csv").read_text().splitlines()[1].startswith("'=1+1,")
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "regret.pdf").read_bytes().startswith(b"%PDF")
    assert [text.get_text().strip() for text in result.figures()["regret"].legends[0].texts][:3] == names
    manifest, loaded = json.loads((tmp_path / "manifest.json").read_text()), seqtask_lab.load_result(tmp_path)
    assert (manifest["format_version"], manifest["versions"]["seqtask"]) == (1, seqtask_lab.__version__)
    assert manifest["lower_bounds"][0]["constant"] == pytest.approx(1.911, abs=1e-3)
    pd.testing.assert_frame_equal(loaded.summary, result.summary, check_exact=True)
    pd.testing.assert_frame_equal(loaded.replicates, result.replicates, check_exact=True)
    assert seqtask_lab.run(manifest["experiment"]).summary.equals(result.summary)


def test_every_study_file_is_listed():
    assert sorted(path.stem for path in studies.path("").parent.glob("*.toml")) == sorted(studies.names())


def test_a_sweep_reaches_tables_that_are_left_at_their_defaults():
    sweep = {"agents.0.base.scale": [0, 9], "agents.0.offline.kind": ["ipw"]}
    summary = seqtask_lab.run(SMALL | {"agents": [{"kind": "mixed"}], "sweep": sweep}).summary
    greedy, curious = (row(summary, "cumulative_regret", 100, scale=scale)["mean"] for scale in (0, 9))
    assert greedy < curious


@pytest.mark.parametrize("parts", [1500, 10_000])
def test_a_key_of_very_many_parts_is_refused(tmp_path, parts):
    (tmp_path / "e.toml").write_text("[sweep]\n" + ".".join("a" * parts) + " = 1\n")
    with pytest.raises(InputError, match="nested more than 32 deep"):
        seqtask_lab.run(tmp_path / "e.toml")


def test_an_agent_that_a_sweep_does_not_touch_is_drawn_once():
    experiment = {
        "env": {"id": "TwoTaskBandit-v0", "horizon": 50},
        "agents": [{"kind": "mixed"}, {"kind": "ucb"}],
        "sweep": {"agents.0.alpha": [0.1, 0.2, 0.3]},
        "replicates": 4,
    }
    legend = seqtask_lab.run(experiment).figures("regret")["regret"].legends[0]
    names = [text.get_text().strip() for text in legend.get_texts()]
    assert (len([name for name in names if "mixed" in name]), [name for name in names if "ucb" in name]) == (
        3,
        ["ucb"],
    )


def test_a_label_with_a_carriage_return_stays_text(tmp_path):
    experiment = {
        "env": {"id": "TwoTaskBandit-v0", "horizon": 10},
        "agents": [{"kind": "ucb", "name": "a\r=1+1"}],
    }
    result = seqtask_lab.run(experiment, out=tmp_path)
    assert seqtask_lab.load_result(tmp_path).summary.equals(result.summary)
    with (tmp_path / "summary.csv").open(newline="") as file:
        assert {cells[0] for cells in csv.reader(file)} == {"agent", "a\r=1+1"}


def test_a_result_carries_its_warnings(tmp_path):
    experiment = {
        "env": {"id": "TwoTaskOnline-v0", "horizon": 100},
        "wrappers": [{"kind": "delayed_reward", "delay": 50}],
        "agents": [{"kind": "block_exploration", "length": 10, "offline": "block"}],
    }
    with pytest.warns(UserWarning, match="discarded all the data"):
        result = seqtask_lab.run(experiment, out=tmp_path)
    assert seqtask_lab.load_result(tmp_path).warnings == result.warnings != []


def test_no_panel_is_empty_where_cases_have_different_metrics():
    study = studies.experiment("targeted")
    result = seqtask_lab.run(study | {"replicates": 2, "agents": study["agents"][1:]})
    assert [bool(panel.lines) for panel in result.figures("frontier")["frontier"].axes] == [True, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1\ntitle =\xa0'a'\n", r"line 2.*That line is .title =\\xa0"),
        ('{"seed": 1,\r\n// mine\r\n"title": "a"}', "line 2.*That line is '// mine'"),
        ("# nothing yet\n", "is empty"),
    ],
)
def test_a_file_that_does_not_parse_names_the_cause(tmp_path, text, message):
    (tmp_path / "e.txt").write_bytes(text.encode())
    with pytest.raises(InputError, match=message):
        seqtask_lab.run(tmp_path / "e.txt")
