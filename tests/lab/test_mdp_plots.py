"""The figures of experiments in MDPs."""

import numpy as np
import pytest

import seqtask_lab
from seqtask_envs import InputError

CORRIDOR = {"id": "TwoTaskMDP-v0", "depth": 2, "horizon": 40}
# From state 0, action 0 leads to state 1 and action 1 to state 2. Only the latter pays the later task.
FORK = {
    "id": "TwoTaskMDP-v0",
    "transitions": np.eye(4)[[[1, 2], [3, 3], [3, 3], [3, 3]]].tolist(),
    "means": [[[0, 0]] * 2, [[1, 0]] * 2, [[0, 1]] * 2, [[0, 0]] * 2],
    "stages": 3,
    "horizon": 30,
}


def two_goals(state, action, next_state, reward):
    return reward, next_state == 2


def arrows(panel):
    """Each arrow's two cells as (column, row), and its width."""
    return {
        tuple(map(tuple, np.round(each._posA_posB).tolist())): each.get_linewidth() for each in panel.patches
    }


def numbers(panel):
    return [text.get_text() for text in panel.texts]


def test_the_grid_has_each_agents_visits_and_later_moves_and_no_sink():
    agents = [{"kind": "fixed", "policy": 0, "name": "$left$"}, {"kind": "uniform"}]
    left, uniform, _ = seqtask_lab.plot_grid({"env": FORK, "agents": agents}, replicates=2).axes
    assert (left.get_title(), left.title.get_parse_math()) == ("$left$", False)
    assert numbers(left) == ["30", "30", "0"]
    assert arrows(left) == {((0, 0), (1, 0)): pytest.approx(3.6)}
    assert left.get_xlabel() == "Cumulative regret 0\nSimple regret 1"
    assert arrows(uniform) == {((0, 0), (0, 1)): pytest.approx(3.6)}
    assert uniform.get_xlabel().endswith("Simple regret 0")


def test_the_grid_shows_the_replicates_that_run_measures():
    agents = [{"kind": "mixed", "offline": {"kind": "planning", "pessimism": 3}}, {"kind": "psrl"}]
    experiment = {"env": CORRIDOR, "agents": agents, "replicates": 3, "sweep": {"agents.0.alpha": [0.1, 0.9]}}
    rows = seqtask_lab.run(experiment).table(["cumulative_regret", "simple_regret"], format="markdown")
    panels = seqtask_lab.plot_grid(experiment, replicates=3).axes[:-1]
    assert [panel.get_title() for panel in panels] == ["mixed\nalpha = 0.1", "psrl", "mixed\nalpha = 0.9"]
    for panel in panels:
        now, later = (line.partition(" regret ")[2] for line in panel.get_xlabel().splitlines())
        assert f"| {panel.get_title().replace(chr(10), ', ')} | {now} | {later} |" in rows


def test_a_lakes_grid_counts_the_states_that_end_an_episode():
    experiment = {
        "env": {"id": "FrozenLake-v1", "desc": ["SFG"], "is_slippery": False, "max_episode_steps": 4},
        "wrappers": [
            {"kind": "outcomes", "function": two_goals},
            {"kind": "task_switch", "tasks": [{"reward": [1, 0]}, {"reward": [0, 1]}]},
        ],
        "agents": [{"kind": "fixed", "policy": 2}],
        "checkpoints": [20],
    }
    panel = seqtask_lab.plot_grid(experiment, replicates=1).axes[0]
    assert numbers(panel) == ["10", "10", "10"]
    assert set(arrows(panel)) == {((0, 0), (1, 0)), ((1, 0), (2, 0))}


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"env": {"id": "TwoTaskBandit-v0"}}, {}, "needs a finite MDP"),
        ({"env": {"id": "DelayedMDP-v0"}}, {}, "needs an env with a later task"),
        ({"env": CORRIDOR | {"depth": 399}}, {}, "number of states"),
        ({"sweep": {"env.depth": list(range(1, 14))}}, {}, "number of agents"),
        ({"prior": {"epsilon": {"kind": "uniform", "high": 0.1}}}, {}, "cannot have a prior"),
        ({}, {"columns": 0}, "columns"),
        ({}, {"replicates": 0}, "replicates"),
    ],
)
def test_what_the_grid_cannot_draw(changes, options, message):
    with pytest.raises(InputError, match=message):
        seqtask_lab.plot_grid({"env": CORRIDOR, "agents": [{"kind": "uniform"}]} | changes, **options)


def test_the_trade_off_has_a_labelled_line_for_each_agent_through_its_own_values():
    sweep = {"agents.0.alpha, agents.1.alpha": [[0.1, 0.01], [0.3, 0.03], [0.9, 0.09]]}
    agents = [{"kind": "mixed"}, {"kind": "coverage"}, {"kind": "psrl"}]
    result = seqtask_lab.run({"env": CORRIDOR, "agents": agents, "sweep": sweep, "replicates": 2})
    figures = result.figures("frontier", "sweep")
    (panel,) = figures["frontier"].axes
    assert [len(line.lines[0].get_xdata()) for line in panel.containers] == [3, 3, 1]
    assert numbers(panel) == ["alpha = 0.1", "alpha = 0.9", "alpha = 0.01", "alpha = 0.09"]
    assert figures["sweep"].axes[0].get_xlabel() == "Alpha (agents.0.alpha)"


@pytest.mark.parametrize(
    ("env", "title"),
    [(CORRIDOR, "Episode"), ({"id": "FrozenLake-v1"}, "Step"), ({"id": "DelayedBandit-v0"}, "Round")],
)
def test_the_axis_says_what_the_checkpoints_count(env, title):
    experiment = {"env": env, "agents": [{"kind": "uniform"}], "replicates": 1, "checkpoints": [5, 10]}
    assert seqtask_lab.run(experiment).plot().axes[0].get_xlabel() == title
