"""An experiment drops no keyword, picks a learner that suits it, and reuses only what is still true."""

import re
import sys

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import seqtask_lab
from agents.catalogue import ONLINE
from seqtask_envs import InputError
from seqtask_lab.experiments import pools
from tests.helpers import python, row

OTHER_ENV = [{"name": "delayed", "env": {"id": "DelayedBandit-v0"}}]


def test_a_case_with_another_env_keeps_the_shared_keywords():
    experiment = {
        "env": {"id": "TwoTaskBandit-v0", "horizon": 5000},
        "agents": [{"kind": "uniform"}],
        "replicates": 2,
    }
    summary = seqtask_lab.run(experiment | {"cases": OTHER_ENV}).summary
    assert row(summary, "cumulative_regret", 5000)["mean"] == pytest.approx(250)
    with pytest.raises(InputError, match=r"unknown key 'xi'.*move that one into the cases"):
        seqtask_lab.run(experiment | {"env": {"id": "TwoTaskBandit-v0", "xi": 0.1}, "cases": OTHER_ENV})


@pytest.mark.parametrize(
    ("delay", "learner"),
    [
        ({"delay": 50}, "lag"),
        ({"delay": 0}, "sample_mean"),
        ({"delay": 50, "mode": "attributed"}, "sample_mean"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_default_learner_suits_the_delay(delay, learner):
    agent = {"kind": "block_exploration", "length": 200}
    summary = seqtask_lab.run(
        {
            "env": {"id": "TwoTaskOnline-v0", "means": [[[0.9, 0.2], [0.1, 0.8]]], "horizon": 1000},
            "wrappers": [{"kind": "delayed_reward", **delay}],
            "agents": [agent | {"name": "default"}, agent | {"name": "named", "offline": learner}],
            "replicates": 20,
        }
    ).summary.query("metric == 'simple_regret'")
    default, named = (rows["mean"].tolist() for _, rows in summary.groupby("agent"))
    assert default == named
    assert default[-1] == 0


@pytest.mark.parametrize(
    ("env", "blind"),
    [
        ({"id": "TwoTaskOnline-v0", "means": [[0.8, 0.2], [0.2, 0.8]]}, 0.3),
        ({"id": "FeatureBandit-v0"}, 0.17),
    ],
)
def test_the_default_learner_under_delay_uses_the_context(env, blind):
    """`blind` is the simple regret of the best policy that ignores it."""
    experiment = {
        "env": env | {"horizon": 3000},
        "agents": [{"kind": "uniform"}],
        "checkpoints": [3000],
        "replicates": 5,
    }
    summary = seqtask_lab.run(experiment | {"wrappers": [{"kind": "delayed_reward", "delay": 3}]}).summary
    assert row(summary, "simple_regret", 3000)["mean"] < blind / 4


@pytest.mark.optimised
@pytest.mark.parametrize(("delay", "mode"), [(70_000, "anonymous"), (140_001, "aggregated")])
def test_lag_thompson_learns_a_delay_longer_than_its_history(delay, mode):
    env = {"id": "DelayedBandit-v0", "means": [0.3, 0.7], "delay": delay, "mode": mode, "horizon": 300_000}
    experiment = {
        "env": env,
        "agents": [{"kind": "lag_thompson"}],
        "checkpoints": [200_000, 300_000],
        "replicates": 4,
    }
    summary = seqtask_lab.run(experiment).summary
    middle, end = (row(summary, "cumulative_regret", step)["mean"] for step in (200_000, 300_000))
    assert end - middle < 1000  # uniform play loses 20,000 over those rounds


MODULE = """
import functools, time
import numba, torch
import settings_elsewhere
ARM = DECORATED = 0
CONFIG = {"arm": 0, "schedule": lambda step: 1 / step}
WEIGHTS = torch.zeros(2)
CACHE = {"names": {"a", "b", "c"}}
UNUSED = time.time()

class Stubborn:
    arms = {"first": 0}

    def __init__(self, task, arm=0):
        self.arm, self.UNUSED = arm, None

    @functools.cached_property
    def configured(self):
        return CONFIG["arm"]

    def act(self, observation):
        CACHE[observation] = compiled
        own = self.arm or self.arms["first"] or self.configured
        return ARM or own or settings_elsewhere.ARM or helper() or int(WEIGHTS[0])

    def observe(self, *step):
        pass

@torch.no_grad()
def helper():
    return DECORATED

@numba.njit
def compiled():
    return 0

def report():
    return time.time() - UNUSED
"""
EXPERIMENT = {
    "env": {"id": "DelayedBandit-v0", "means": [0.8, 0.5], "horizon": 100},
    "agents": [{"kind": "stubborn:Stubborn"}],
    "replicates": 2,
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "stubborn.py").write_text(MODULE)
    (tmp_path / "library").mkdir()
    (tmp_path / "library" / "settings_elsewhere.py").write_text("ARM = 0\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "library")
    yield tmp_path
    for name in ("stubborn", "settings_elsewhere"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda module: setattr(module, "ARM", 1), "stubborn.ARM"),
        (lambda module: setattr(module, "DECORATED", 1), "stubborn.DECORATED"),
        (lambda module: module.CONFIG.update(arm=1), "stubborn.CONFIG"),
        (lambda module: module.WEIGHTS.add_(1), "stubborn.WEIGHTS"),
        (lambda module: module.Stubborn.arms.update(first=1), "stubborn.Stubborn"),
        (
            lambda module: setattr(module.Stubborn.__init__, "__defaults__", (1,)),
            "stubborn.Stubborn",
        ),
        (lambda module: setattr(module, "helper", lambda: 1), "stubborn.helper"),
        (lambda module: setattr(module.settings_elsewhere, "ARM", 1), "settings_elsewhere.ARM"),
    ],
)
def test_a_variable_changed_at_run_time_stops_a_folder_from_being_reused(project, change, name):
    def regret(**keywords):
        return row(seqtask_lab.run(EXPERIMENT, out="out", **keywords).summary, "cumulative_regret", 100)[
            "mean"
        ]

    assert regret() == 0
    sys.modules["stubborn"].UNUSED = 1
    assert regret() == 0
    change(sys.modules["stubborn"])
    with pytest.raises(InputError, match=f"{name} may have changed"):
        regret()
    assert regret(overwrite=True) == pytest.approx(30)


def test_another_process_reuses_the_folder(project):
    seqtask_lab.run(EXPERIMENT, out="out")
    written = (project / "out" / "summary.csv").stat().st_mtime_ns
    done = python(
        "-c",
        f"import seqtask_lab; seqtask_lab.run({EXPERIMENT}, out='out')",
        cwd=project,
        PYTHONPATH="library",
    )
    assert (done.stderr, (project / "out" / "summary.csv").stat().st_mtime_ns) == ("", written)


def test_an_env_registered_anew_stops_a_folder_from_being_reused(tmp_path, monkeypatch):
    experiment = {
        "env": {"id": "CartPole-v1"},
        "agents": [{"kind": "uniform"}],
        "checkpoints": [9],
        "replicates": 2,
    }
    seqtask_lab.run(experiment, out=tmp_path)
    monkeypatch.setattr(gym.spec("CartPole-v1"), "kwargs", {"sutton_barto_reward": True})
    with pytest.raises(InputError, match="the registration of CartPole-v1 may have changed"):
        seqtask_lab.run(experiment, out=tmp_path)


def test_a_wrappers_statistics_do_not_pass_between_replicates():
    env = gym.wrappers.NormalizeReward(gym.make("CartPole-v1"))
    experiment = {"env": env, "agents": [{"kind": "fixed", "policy": 0}], "checkpoints": [3], "replicates": 3}
    assert seqtask_lab.run(experiment, workers=1).replicates["value"].nunique() == 1


@pytest.mark.parametrize("name", ["Python", "numpy", "scipy", "numba", "gymnasium"])
def test_a_worker_with_other_versions_is_refused(name, monkeypatch):
    """The worker is a thread of this process, so it is the client's own report that is changed."""
    experiment = {"env": {"id": "TwoTaskBandit-v0"}, "agents": [{"kind": "uniform"}]}
    ours = pools.versions() | {name: "0.1"}
    monkeypatch.setattr("seqtask_lab.experiments.cluster.versions", lambda: ours)
    refusal = pytest.raises(InputError, match=rf"the worker .* has {name} version .* but this run has 0\.1")
    with Client(processes=False, n_workers=1, dashboard_address=None) as client, refusal:
        seqtask_lab.run(experiment, client=client)
    with pytest.raises(InputError, match=f"joined later has {name} version"):
        pools.run_pickled_job(ours, b"", 0, 1)


MDP = {"id": "LinearMDP-v0", "horizon": 5}
ONE_STATE = {"features": [[[1, 0], [0, 1]]], "next_state_laws": [[1], [1]], "truth": [0.3, 0.6]}
EPISODIC_MDPS = [{"id": name, "horizon": 5} for name in ("TwoTaskMDP-v0", "DelayedMDP-v0")]
WIDE = {"id": "DelayedBandit-v0", "means": np.linspace(0, 1, 300), "horizon": 5}


@pytest.mark.parametrize(
    "env", [MDP, MDP | {"preset": "twin"}, MDP | ONE_STATE, MDP | {"truth": [0.5, 0.5]}, WIDE, *EPISODIC_MDPS]
)
def test_an_audit_recommends_only_agents_that_run(env):
    found = seqtask_lab.audit({"env": env})
    words = set(re.findall(r"\w+", " ".join(found.advice)))
    kinds = [kind for kind, make in ONLINE.items() if make.__name__ in words or kind == "sb3" in words]
    summary = seqtask_lab.run(
        {"env": env, "agents": [{"kind": kind} for kind in kinds], "replicates": 1}
    ).summary
    assert set(summary["agent"]) == set(kinds)
    assert "LagThompson" not in " ".join([*found.advice, *found.warnings])
    assert env not in EPISODIC_MDPS or kinds == ["lag_psrl"]


def test_a_gaussian_mdp_that_is_too_deep_says_what_would_run():
    random = np.random.default_rng(0)
    keywords = {"features": random.dirichlet([1, 1], (5, 2)), "next_state_laws": random.dirichlet([1] * 5, 2)}
    keywords |= {"thetas": random.random((4, 2)), "noise": "gaussian", "stages": 10}
    with pytest.raises(InputError, match=r'at most 9 stages, or noise="bernoulli"; or leave thetas out'):
        gym.make("LinearMDP-v0", **keywords)
    for change in ({"stages": 9}, {"noise": "bernoulli"}, {"thetas": None, "truth": [0.1, 0.2]}):
        assert gym.make("LinearMDP-v0", **keywords | change).reset(seed=0)[0] < 5


@pytest.mark.parametrize("confidence", [1, 95, 0.05])
def test_a_confidence_level_out_of_range(confidence):
    with pytest.raises(InputError, match=r"at least 0\.5 and below 1, such as 0\.95"):
        seqtask_lab.learn(
            seqtask_lab.simulated_trial(), action="reminder", reward="attended", confidence=confidence
        )


def test_features_and_labels_in_different_orders_are_refused():
    features = pd.DataFrame({"x": [0.0, 1.0]})
    with pytest.raises(InputError, match=r"labels\.loc\[features\.index\]"):
        gym.make("FeatureBandit-v0", features=features, labels=pd.Series([1, 0], index=[1, 0]))
