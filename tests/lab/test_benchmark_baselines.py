"""The shipped baselines are what a run gives, and show what the manual says that they show."""

import numpy as np
import pytest

import seqtask_lab
from seqtask_lab.benchmarking.baselines import BASELINES
from seqtask_lab.benchmarking.result import shipped
from seqtask_lab.benchmarking.scores import LOSSES
from seqtask_lab.benchmarking.tracks import TRACKS
from tests.manual import benchmark_tables, generated

SHIPPED = {result.name: result for result in shipped()}
NETWORKS = ("PPO", "DQN", "SAC", "SAC + remedies")
SAMPLE = [
    ("UCB", "switch"),
    ("LagThompson", "delay"),
    ("UCB + blocks", "both"),
    ("PSRL + coverage", "mdp-switch"),
    ("LagPSRL", "mdp-delay"),
    ("Uniform", "control"),
]


def test_every_baseline_ships_whole():
    assert SHIPPED.keys() == BASELINES.keys()
    for name, baseline in BASELINES.items():
        problems = SHIPPED[name].problems
        assert set(problems["track"]) == set(baseline.tracks)
        whole = problems["track"].map(lambda track: TRACKS[track].replicates)
        assert (problems["replicates"] == whole.clip(upper=baseline.replicates)).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "track"),
    [
        pytest.param(
            name, track, marks=pytest.mark.optimised if (name, track) in SAMPLE else pytest.mark.long
        )
        for name, baseline in BASELINES.items()
        for track in baseline.tracks
        if name not in NETWORKS
    ],
)
def test_the_first_replicate_of_each_problem_is_what_a_run_gives(name, track):
    fresh = seqtask_lab.benchmark(name, tracks=track, replicates=1, progress=False).replicates
    stored = SHIPPED[name].replicates.query("track == @track and replicate == 0")
    np.testing.assert_allclose(fresh[LOSSES], stored[LOSSES], atol=1e-6)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NETWORKS)
def test_a_networks_score_is_near_what_a_run_gives(name):
    """PyTorch rounds differently on other processors, and training magnifies that, so only the level is compared."""
    track = BASELINES[name].tracks[0]
    fresh = seqtask_lab.benchmark(name, tracks=track, replicates=1, progress=False)
    runs = SHIPPED[name].runs(track).values()
    error = np.sqrt(sum(scores.var(ddof=1) * (1 + 1 / scores.size) for scores in runs)) / len(runs)
    assert abs(fresh.score - SHIPPED[name].estimate([track]).value) < 4 * error


@pytest.mark.parametrize("track", TRACKS)
def test_the_remedy_is_clearly_ahead_and_leaves_room(track):
    _, ignoring, remedy = benchmark_tables.PAIRS[track]
    assert SHIPPED[remedy].estimate([track]).low > SHIPPED[ignoring].estimate([track]).high
    assert max(each.estimate([track]).value for each in SHIPPED.values() if track in each.played) < 0.9
    assert abs(SHIPPED["Uniform"].estimate([track]).value) < 0.02


@pytest.mark.long
@pytest.mark.parametrize("track", list(TRACKS)[:5])
def test_a_constant_action_scores_about_0(track):
    problems = seqtask_lab.benchmark({"kind": "fixed", "policy": 0}, tracks=track, progress=False).problems
    assert abs(problems["score"].mean()) < 3 * np.sqrt((problems["se"] ** 2).sum()) / len(problems)


@pytest.mark.parametrize("page", generated.WITH_SCORES, ids=lambda page: page.name)
def test_the_manual_shows_the_shipped_scores_and_the_present_problems(page):
    blocks = generated.BLOCK.findall(page.read_text("utf-8"))
    assert blocks
    for source, text in blocks:
        assert generated.block(source) == text
