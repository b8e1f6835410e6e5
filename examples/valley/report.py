"""Runs both experiments, or reuses their results, and prints their means and draws the manual's figure.

python examples/valley/report.py results
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
from scipy import stats

import seqtask_lab

ALPHA = "agents.0.alpha"


def interval(values, digits=0):
    """Return the mean of `values` with the half-width of its 95% t interval."""
    half = stats.t.ppf(0.975, len(values) - 1) * values.sem()
    return f"{values.mean():.{digits}f} ± {half:.{digits}f}".replace("-", "−")


def by_replicate(result, *keys):
    """Return a table with a row for each replicate of each of `keys`, and a column for each metric."""
    return result.replicates.pivot(index=[*keys, "replicate"], columns="metric", values="value")


def main(folder):
    """Run the experiments into `folder`, print their tables, and save valley.png there."""
    result, controls = (
        seqtask_lab.run(Path(__file__).with_name(f"{name}.toml"), out=folder / name)
        for name in ("trade-off", "controls")
    )
    runs = by_replicate(result, "agent", ALPHA)
    rows = {f"α = {alpha:g} by step": runs.loc["by step", alpha] for alpha in (0, 0.5, 1)}
    rows["α = 0.5 by episode"] = runs.loc["by episode", 0]  # the sweep does not touch this agent
    for name, run in [*rows.items(), *by_replicate(controls, "case").groupby("case")]:
        cells = interval(run.episode_return, 1), interval(run.later_return, 1), interval(run.steps_outside)
        print(f"| {name} | {' | '.join(cells)} |")

    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.6), sharey=True, layout="constrained")
    curve = [rows[name].mean() for name in list(rows)[:3]]
    left.plot([each.episode_return for each in curve], [each.later_return for each in curve], color="0.7")
    for (name, run), marker in zip(rows.items(), "os^D", strict=True):
        means, halves = run.mean(), stats.t.ppf(0.975, len(run) - 1) * run.sem()
        point = means.episode_return, means.later_return
        left.errorbar(*point, halves.later_return, halves.episode_return, marker, label=name)
        right.plot(run.steps_outside, run.later_return, marker, alpha=0.7)
    left.set(xlabel="First task: mean return while learning", ylabel="Later task: return")
    left.set_title("Means, with 95% intervals")
    right.set(xlabel="Logged steps outside the valley", title="Each simulated run")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(folder / "valley.png", dpi=130)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
