"""`plot_grid`, which draws an MDP's states as a grid: where each agent went, and where its later policy goes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from agents.core.interface import Learner
from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.model.log import Log
from seqtask_envs.model.wrapped_tasks import tasks_of
from seqtask_envs.scoring.finite_mdps import ExactScores
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config
from seqtask_envs.support.spaces import Env
from seqtask_envs.support.warnings import warn
from seqtask_lab.experiments import schema, tables
from seqtask_lab.experiments.building import offline_recipe, online_recipe
from seqtask_lab.experiments.design import ExperimentDesign
from seqtask_lab.experiments.job import Job, Measuring
from seqtask_lab.simulation.metrics import Extras
from seqtask_lab.simulation.returns import exact_scorers
from seqtask_lab.support import plotting
from seqtask_lab.support.wording import with_error

MAX_PANELS = 12
MAX_STATES = 400

_MOST_NUMBERED_COLUMNS = 6
_FAINTEST = 0.03  # moves an episode, below which no arrow is drawn
_SHADES = ListedColormap(colormaps["Blues"](np.linspace(0.08, 0.62, 128)))
_ARROWS = "#A63A00"


class _Played(NamedTuple):
    """What the replicates of one agent did, and the policies that its learner made of their logs."""

    visits: Floats  # [state], as a mean over the replicates
    moves: Floats  # [state][action][next state][whether the episode ended], as a sum
    policies: Floats  # [replicate][stage][state][action]
    start: Floats
    regrets: str


def plot_grid(experiment: schema.Source, *, replicates: int = 5, columns: int | None = None) -> Figure:
    """Run a few replicates of an experiment in a finite MDP, and draw its states as a grid for each agent.

    A cell's shade and number are the agent's mean visits to that state. The arrows are the moves of the policy that
    the offline learner then makes of the log, for the later task. An arrow is wider the more often its move is made,
    over the stages and the replicates, by the transition frequencies in that agent's logs. A state that pays nothing
    and is never left is not drawn.

    Args:
        experiment: As in `run`, with at most 12 agents over all its settings. The env needs a later task, exact scores
            and at most 400 states, as `TwoTaskMDP-v0` has, or FrozenLake inside a `TaskSwitch`.
        replicates: How many of the experiment's replicates to run, from its first.
        columns: How many states are drawn side by side, in the order of their numbers. By default it is the width of a
            preset or of FrozenLake's map, and otherwise the states fill a square.

    Example:
        >>> env = {"id": "TwoTaskMDP-v0", "preset": "grid", "horizon": 50}
        >>> figure = plot_grid({"env": env, "agents": [{"kind": "psrl"}, {"kind": "coverage"}]}, replicates=2)
    """
    replicates = checks.integer("replicates", replicates, 1, 1000)
    if columns is not None:
        columns = checks.integer("columns", columns, 1, MAX_STATES)
    design = ExperimentDesign(experiment)
    if design.experiment.prior is not None:
        raise InputError("plot_grid draws one MDP, so the experiment cannot have a prior")
    chosen = _distinct_agents(design)
    checks.integer("plot_grid: the number of agents over all settings", len(chosen), 1, MAX_PANELS)
    jobs = [job for _, _, job in chosen]
    for job in jobs:
        _check(job)
    played = [_play(design, job.env, table, job.rounds, replicates) for _, table, job in chosen]
    layouts = [_layout(job.env, each.visits.size, columns) for job, each in zip(jobs, played, strict=True)]
    figure, panels = _panels(len(jobs), layouts)
    counts = np.concatenate([each.visits[shown] for each, (_, shown) in zip(played, layouts, strict=True)])
    most = max(counts.max(), 10)
    shades = LogNorm(np.clip(counts.min(), 1, most / 10), most)
    for panel, (title, _, _), each, layout in zip(panels, chosen, played, layouts, strict=True):
        _draw(panel, each, *layout, shades)
        panel.set_title(title, fontsize=10)
        panel.set_xlabel(each.regrets, fontsize=9)
    figure.colorbar(
        ScalarMappable(shades, _SHADES), ax=panels, label="Visits", shrink=0.7, aspect=30, pad=0.02
    )
    note = f"Means of {replicates:,} replicates, ± 1 standard error." if replicates > 1 else "One replicate."
    figure.supxlabel(
        f"Simulated. {note}\nArrows are the later policy's moves; a wider one is made more often.",
        fontsize=8,
    )
    return plotting.finish(figure, design.experiment.title, legend=False)


def _distinct_agents(design: ExperimentDesign) -> list[tuple[str, Config, Job]]:
    """Return each agent's title, entry and job in each setting. One that a sweep leaves alone is listed once."""
    entries = [entry for setting in schema.expand(design.experiment) for entry in enumerate(setting.agents)]
    found = {}
    for series, (place, table) in zip(design.series, entries, strict=True):
        own = ("agents.*.", f"agents.{place}.", f"agents.{series.agent}.")
        labels = ", ".join(
            str(value) if path == "case" else f"{tables.keyword_name(path)} = {tables.readable(value)}"
            for path, value in series.labels.items()
            if path.startswith(own) or not path.startswith("agents.")
        )
        title = "\n".join(plotting.wrapped(line, 34) for line in (series.agent, labels) if line)
        found[title, series.key] = title, table, design.jobs[series.key]
    return list(found.values())


def _check(job: Job) -> None:
    """Raise `InputError` unless the env of `job` can be drawn, and has a later policy to draw."""
    scores = checks.call("plot_grid needs a finite MDP with exact scores", ExactScores, job.env)
    if ("later_return", job.rounds) not in job.board.columns:
        raise InputError(
            "plot_grid needs an env with a later task, whose policy an offline learner can learn"
        )
    checks.integer("plot_grid: the number of states", scores.scorer.weights.size, 1, MAX_STATES)


def _play(design: ExperimentDesign, env: Env, table: Config, rounds: int, replicates: int) -> _Played:
    """Run the agent that `table` describes on `env`, and keep what the figure needs of each replicate's log."""
    keywords = {key: value for key, value in table.items() if key != "name"}
    offline = offline_recipe("offline", keywords.pop("offline", "planning"), design.user_files)
    online = online_recipe("agents", keywords, design.user_files, env)
    scorer, later = exact_scorers(env)[-1], tasks_of(env)[0][-1]
    states = scorer.weights.size
    visits = np.zeros(states)
    moves = np.zeros((states, later.n_actions, states, 2))
    policies: list[Floats] = []

    def later_regret(log: Log) -> float:
        assert log.terminated is not None
        assert later.mdp is not None
        here, following = log.contexts % states, np.asarray(log.next_observations, np.int64) % states
        ended = log.terminated & (not later.mdp.shows_stage)
        np.add.at(visits, np.concatenate([here, following[ended]]), 1.0)
        np.add.at(moves, (here, log.actions, following, ended.astype(int)), 1.0)
        learner = offline.build(later, len(policies))
        assert isinstance(learner, Learner)
        learner.fit(log, later)
        policies.append(scorer.table(learner))
        return float(scorer.regret(policies[-1][None])[0])

    extras = Extras(own={"later_regret": later_regret})
    job = Job(
        env, online, None, Measuring((rounds,), design.experiment.seed, design.experiment.scoring, extras)
    )
    measured = job.run(0, replicates)
    for text in measured.warnings:
        warn(text)
    lines = []
    for metric, title in (("cumulative_regret", "Cumulative regret"), ("later_regret", "Simple regret")):
        values = measured.values[:, job.board.columns.index((metric, rounds))]
        error = values.std(ddof=1) / np.sqrt(replicates) if replicates > 1 else np.nan
        lines.append(f"{title} {with_error(values.mean(), error)}")
    by_stage = np.reshape(policies, (replicates, -1, states, later.n_actions))
    return _Played(visits / replicates, moves, by_stage, scorer.weights, "\n".join(lines))


def _traffic(played: _Played) -> Floats:
    """Return how often in an episode the later policies move from each state to each other, on average."""
    shares = played.moves / np.maximum(played.moves.sum(axis=(2, 3), keepdims=True), 1)
    traffic = np.zeros((played.start.size,) * 2)
    for policy in played.policies:
        present = played.start
        for stage in policy:
            flows = np.einsum("s,sa,sate->ste", present, stage, shares)
            traffic += flows.sum(axis=2)
            present = flows[..., 0].sum(axis=0)
    return traffic / len(played.policies)


def _layout(env: Env, states: int, columns: int | None) -> tuple[int, Bools]:
    """Return how many of the `states` of `env` stand in a row, and which of them are drawn."""
    bottom = env.unwrapped
    if not isinstance(bottom, MDPEnv):
        return columns or getattr(bottom, "ncol", int(np.ceil(np.sqrt(states)))), np.ones(states, bool)
    problem = bottom.schedule.problem
    assert problem.transitions is not None
    stays = (problem.transitions[np.arange(states), :, np.arange(states)] == 1).all(axis=1)
    return columns or bottom.columns, ~stays | problem.means[:states].any(axis=(1, 2)) | (problem.weights > 0)


def _panels(count: int, layouts: Sequence[tuple[int, Bools]]) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` panels, each of which has room for the tallest of the `layouts`."""
    aspect = max((np.flatnonzero(shown)[-1] // columns + 1) / columns for columns, shown in layouts)
    most, width = (4, 2.6) if aspect > 0.4 else (2, 5.2)
    rows = -(-count // most)
    across = -(-count // rows)
    figure, axes = plotting.grid(rows, across)
    figure.set_size_inches(max(across * width + 1, 4.6), rows * (min(aspect, 2) * width + 0.9) + 0.8)
    for panel in axes.flat[count:]:
        panel.remove()
    return figure, list(axes.flat[:count])


def _draw(panel: Axes, played: _Played, columns: int, shown: Bools, shades: LogNorm) -> None:
    """Draw on `panel` the states that are `shown`, in so many `columns`, with their visits and the later moves."""
    states = np.flatnonzero(shown)
    down, along = np.divmod(np.arange(shown.size), columns)
    cells = np.full((down[states[-1]] + 1, columns), np.nan)
    cells[down[states], along[states]] = np.maximum(played.visits[states], 1)
    edges = np.arange(columns + 1) - 0.5, np.arange(len(cells) + 1) - 0.5
    panel.grid(False)
    panel.pcolormesh(*edges, cells, cmap=_SHADES, norm=shades, edgecolors="white", linewidth=1)
    panel.set(xticks=[], yticks=[], aspect="equal", ylim=(len(cells) - 0.5, -0.5))
    panel.spines[:].set_visible(False)
    if len(cells) == 1 or columns <= _MOST_NUMBERED_COLUMNS:
        for state in states:
            text = f"{played.visits[state]:,.0f}"
            panel.text(along[state], down[state], text, ha="center", va="center", fontsize=7, clip_on=True)
    traffic = _traffic(played) * np.outer(shown, shown) * (1 - np.eye(shown.size))
    for state, following in np.argwhere(traffic >= _FAINTEST):
        ends = np.array([[along[state], down[state]], [along[following], down[following]]], float)
        distance = np.linalg.norm(ends[1] - ends[0])
        direction = (ends[1] - ends[0]) / distance
        ends += 0.27 * np.array([direction, -direction])
        if distance > 1 or direction[0]:  # clear of the numbers, and of an arrow that comes back
            ends += 0.22 * np.array([-direction[1], direction[0]])
        weight = min(traffic[state, following], 1)
        arrow = FancyArrowPatch(
            *map(tuple, ends), arrowstyle="-|>", mutation_scale=6 + 5 * weight, linewidth=0.4 + 3.2 * weight,
            color=_ARROWS, shrinkA=0, shrinkB=0,
        )  # fmt: skip
        panel.add_patch(arrow)
