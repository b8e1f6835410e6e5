"""The gallery's pictures. Unlike `render`, they show the truth: each is drawn from the env's own problem."""

import io

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import seqtask_envs

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7")


def panels(figure, *titles, **options):
    axes = figure.subplots(1, len(titles), squeeze=False, **options)[0]
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(title, fontsize=11)
        panel.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("Mean reward")
    return axes


def rewards(env, task):
    """The true means `[context][action]` under the task with that index."""
    return env.schedule.problem_of(task).mean_rewards(env.tasks[task])


def action_legend(figure, panel):
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)


def bars(panel, means, groups, actions=None):
    """A cluster of bars for each row of `means`, with a star on its best action."""
    width = 0.8 / means.shape[1]
    places = np.arange(len(means))[:, None] + width * (np.arange(means.shape[1]) + 0.5) - 0.4
    for action, column in enumerate(means.T):
        label = actions[action] if actions else f"action {action}"
        panel.bar(places[:, action], column, 0.9 * width, color=COLOURS[action], label=label)
    best = np.arange(len(means)), means.argmax(axis=1)
    panel.plot(places[best], means[best] + 0.08 * means.max(), "k*", markersize=9, label="best")
    panel.set_xticks(range(len(means)), groups)
    panel.margins(y=0.1)


def two_tasks(figure, env):
    axes = panels(figure, "First task: context hidden", "Second task: context seen", sharey=True)
    bars(axes[0], env.schedule.problem.weights[None] @ rewards(env, 0), ["any context"])
    bars(axes[1], rewards(env, 1), ["context 0", "context 1"])
    action_legend(figure, axes[0])
    return axes


def one_phase(figure, env):
    panel = two_tasks(figure, env)[int(env.schedule.starts[1] > 0)]
    panel.axhspan(0, panel.get_ylim()[1], color="white", alpha=0.85, zorder=3)
    panel.text(0.5, 0.5, "not played", transform=panel.transAxes, ha="center", zorder=4)


def shift(figure, env):
    axes = panels(figure, "While learning", "After the shift", sharey=True)
    for task, panel in enumerate(axes):
        bars(panel, rewards(env, task), [""])
        panel.set_xticks([])
    action_legend(figure, axes[0])


def numbers(panel, table, **labels):
    """A table of mean rewards as shaded cells, blank where it is NaN."""
    panel.imshow(table, cmap="Blues", aspect="auto", vmin=np.nanmin(table) - 0.2, vmax=np.nanmax(table) * 2.2)
    for (row, column), value in np.ndenumerate(table):
        if not np.isnan(value):
            panel.text(column, row, f"{value:.2g}".replace("-", "−"), ha="center", va="center", fontsize=9)
    panel.set(xticks=range(table.shape[1]), yticks=range(len(table)), **labels)


def sequence(figure, env):
    (panel,) = panels(figure, "Mean reward of the two actions that each task allows")
    offers = [np.where(task.allowed[0], rewards(env, 0)[0], np.nan) for task in env.tasks[:-1]]
    numbers(panel, np.array(offers), xlabel="Action", ylabel="Task, in order")


def features(figure, env):
    axes = panels(figure, "Seen in both tasks", "Hidden in the first task", sharey=True)
    rows, means = env.schedule.problem.population.features, rewards(env, 0)
    for panel, column in zip(axes, (0, 3), strict=True):
        values = np.unique(rows[:, column])
        curves = np.array([means[rows[:, column] == value].mean(axis=0) for value in values])
        for action, curve in enumerate(curves.T):
            panel.plot(
                values, curve, "--" if action % 2 else "-", color=COLOURS[action], label=f"action {action}"
            )
        panel.set(xlabel=f"Column {column}", xticks=[-1, 0, 1])
    action_legend(figure, axes[0])


def log(figure, env):
    axes = panels(figure, "First task: attendance", "Second task: satisfaction", sharey=True)
    for task, panel in enumerate(axes):
        bars(panel, rewards(env, task), [label for (label,) in env.context_labels], env.action_labels)
    action_legend(figure, axes[0])


def corridor(figure, env):
    (panel,) = panels(figure, "What stopping in each state pays")
    for task, label in enumerate(("first task", "second task")):
        pay = env.schedule.problem.state_rewards(env.tasks[task])[:-1].max(axis=1)
        panel.bar(np.arange(pay.size) + 0.36 * task - 0.18, pay, 0.34, color=COLOURS[task], label=label)
    panel.set_xticks(range(pay.size), ["start", *range(1, pay.size - 1), "far end"])
    panel.set_xlabel("State along the corridor →")
    action_legend(figure, panel)


def late(figure, env, rounds=12):
    """Uniform play, with an arrow from each round to the one in which its reward arrives."""
    stages = env.schedule.problem.stages
    unit, pay = ("Round", "reward") if stages == 1 else ("Episode", "return")
    random, prompt = np.random.default_rng(0), gym.make(env.spec.id, delay=0)
    prompt.reset(seed=0)
    earned = np.zeros(rounds)
    for step in range(rounds * stages):
        _, reward, terminated, _, _ = prompt.step(int(random.integers(prompt.action_space.n)))
        earned[step // stages] += reward
        if terminated:
            prompt.reset()
    due = np.arange(rounds) + env.task.delay[0].sample(rounds, random).astype(int)
    arrived = np.bincount(due, earned, rounds)[:rounds]

    (panel,) = panels(figure, f"Simulated play: each {pay} is seen only when it arrives")
    for start, end in enumerate(due):
        stop = (
            (end, 0.14)
            if end < rounds
            else (rounds - 0.4, 0.86 - 0.72 * (rounds - 0.4 - start) / (end - start))
        )
        arrow = {"arrowstyle": "->", "color": COLOURS[0] if earned[start] else "0.75"}
        panel.annotate("", stop, (start, 0.86), arrowprops=arrow)
        for height, value in ((1, earned[start]), (0, arrived[start])):
            panel.text(start, height, f"{value:g}", ha="center", va="center", bbox={"color": "0.92"})
    panel.set(xlim=(-0.6, rounds - 0.3), ylim=(-0.2, 1.2), xticks=range(rounds), xlabel=unit, ylabel="")
    panel.set_yticks([0, 1], ["seen", "earned"])


def models(figure, env):
    (panel,) = panels(figure, "Mean rewards under each model that the agent is told")
    means = env.task.models.means
    numbers(panel, means.reshape(len(means), -1), xlabel="Action", ylabel="")
    true = [np.allclose(each, rewards(env, 0)) for each in means]
    panel.set_yticklabels([f"model {index}" + " (true)" * flag for index, flag in enumerate(true)])
    if means.shape[1] > 1:
        panel.set_xticklabels([f"context {x}\naction {a}" for x, a in np.ndindex(means.shape[1:])])
        panel.set_xlabel("")


def linear_mdp(figure, env):
    problem = env.schedule.problem
    pay = problem.state_rewards(env.task)
    left, right = panels(figure, "What each step pays", "Where each step leads")
    states = [f"state {state}" for state in range(len(pay))]
    bars(left, pay, states)
    numbers(right, problem.transitions[: len(pay)].reshape(-1, len(pay)), xlabel="Chance of the next state")
    right.set_yticklabels([f"state {state}, action {action}" for state, action in np.ndindex(pay.shape)])
    action_legend(figure, left)


PAINTERS = {
    "TwoTaskBandit-v0": two_tasks,
    "TwoTaskOnline-v0": one_phase,
    "TwoTaskDeploy-v0": one_phase,
    "ShiftingBandit-v0": shift,
    "ReluTaskSequence-v0": sequence,
    "FeatureBandit-v0": features,
    "LogBandit-v0": log,
    "TwoTaskMDP-v0": corridor,
    "DelayedBandit-v0": late,
    "StructuredBandit-v0": models,
    "LinearContextualBandit-v0": models,
    "LinearMDP-v0": linear_mdp,
    "DelayedMDP-v0": late,
}


def draw(folder):
    """Write each env's picture, with few colours so that the file is small."""
    folder.mkdir(exist_ok=True)
    for name in seqtask_envs.ENVS:
        figure = Figure(figsize=(5.4, 2.5), layout="constrained")
        PAINTERS[name](figure, gym.make(name).unwrapped)
        figure.savefig(drawn := io.BytesIO(), dpi=150)
        Image.open(drawn).convert("RGB").quantize(64).save(folder / f"{name}.png", optimize=True)
