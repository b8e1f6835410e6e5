"""Train under late rewards, and write the table and the learning curves of docs/how-to/late-rewards.md.

Each run is kept in a file of its own, so the command resumes where it stopped, and several copies of it can share
the work. After changing the code, delete the files of the runs that the change affects.
"""

import argparse
import json
import re
from pathlib import Path

import filelock
import numpy as np
from deep_rl_runs import CHECKPOINTS, DELAYS, END, PROBLEMS, run
from matplotlib.figure import Figure
from scipy import stats

DOCS = Path(__file__).parents[1] / "docs"
PAGE = DOCS / "how-to" / "late-rewards.md"
IMAGE = DOCS / "images" / "late-rewards.png"
SEEDS = range(10, 15)  # 0 to 4 and 15 to 19 were for tuning
OWN_SEEDS = {("Pendulum, SAC", END): range(20, 25)}  # this row's results on SEEDS had a part in the design
METHODS = ("ignored", "spread", "inferred")
COLOURS = {"undelayed": "0.35", "ignored": "#d55e00", "spread": "#009e73", "inferred": "#0072b2"}


def path_of(folder, problem, delay, method, seed):
    """Return the file of one run. Runs that cannot differ share one: only inferring reads the counts."""
    if method != "inferred":
        delay = "" if method == "undelayed" else delay.removesuffix("; sums alone")
    return folder / (re.sub(r"\W+", "-", f"{problem} {delay} {method} {seed}").lower() + ".json")


def train(folder, only):
    """Make the runs that `folder` lacks, of those whose file names match the pattern `only`."""
    folder.mkdir(parents=True, exist_ok=True)
    for problem, delays in DELAYS.items():
        for delay, wrap in delays.items():
            for method in ("undelayed", *METHODS):
                for seed in OWN_SEEDS.get((problem, delay), SEEDS):
                    path = path_of(folder, problem, delay, method, seed)
                    if not re.search(only, path.name):
                        continue
                    try:
                        with filelock.FileLock(path.with_suffix(".lock"), timeout=0):
                            if not path.exists():
                                result = run(PROBLEMS[problem], wrap, method, seed)
                                path.with_suffix(".part").write_text(json.dumps(result))
                                path.with_suffix(".part").replace(path)
                                print(f"{path.stem}: {result['curve'][-1]:.1f}", flush=True)
                    except filelock.Timeout:
                        continue  # another copy is making it


def finished(folder):
    """Return `[method][seed][checkpoint]` for each problem and delay of which `folder` has every run."""
    cells = {}
    for problem, delays in DELAYS.items():
        for delay in delays:
            seeds = OWN_SEEDS.get((problem, delay), SEEDS)
            paths = {
                method: [path_of(folder, problem, delay, method, seed) for seed in seeds]
                for method in COLOURS
            }
            if all(path.exists() for own in paths.values() for path in own):
                cells[problem, delay] = {
                    method: np.array([json.loads(path.read_text())["curve"] for path in own])
                    for method, own in paths.items()
                }
            else:
                print(f"unfinished, and left out: {problem}; {delay}")
    return cells


def margin(values):
    """Return half the width of Student's 95% interval for the mean over the first axis."""
    return stats.t.ppf(0.975, len(values) - 1) * values.std(axis=0, ddof=1) / np.sqrt(len(values))


def with_margin(values):
    digits = int(abs(values.mean()) < 30)
    return f"{values.mean():,.{digits}f} ± {margin(values):,.{digits}f}".replace("-", "−")


def won_back(returns, method):
    """Return the share of the delay's cost that `method` wins back, with its margin by the delta method."""
    gain, cost = returns[method] - returns["ignored"], returns["undelayed"] - returns["ignored"]
    share = gain.mean() / cost.mean()
    return f"{100 * share:.0f} ± {100 * margin(gain - share * cost) / abs(cost.mean()):.0f}".replace("-", "−")


def table(cells):
    lines = [
        "| Env and agent | Delay | Undelayed | Ignored | Spread | Inferred | Won back by inferring, % |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for (problem, delay), curves in cells.items():
        returns = {method: curve[:, -1] for method, curve in curves.items()}
        figures = [*map(with_margin, returns.values()), won_back(returns, "inferred")]
        if any(line.startswith(f"| {problem} |") for line in lines):
            figures[0] = figures[0] if (problem, delay) in OWN_SEEDS else ""
            problem = ""
        lines.append(f"| {' | '.join([problem, delay, *figures])} |")
    return "\n".join(lines)


def draw(cells, columns=3):
    rows = -(-len(cells) // columns)
    figure = Figure(figsize=(3.2 * columns, 2.1 * rows + 0.6), layout="constrained")
    for place, ((problem, delay), curves) in enumerate(cells.items(), 1):
        ax = figure.add_subplot(rows, columns, place)
        steps = np.arange(1, CHECKPOINTS + 1) * PROBLEMS[problem].steps / CHECKPOINTS / 1000
        for method, curve in curves.items():
            style = "--" if method == "undelayed" else "-"
            ax.plot(steps, curve.mean(axis=0), style, color=COLOURS[method], label=method)
            ax.fill_between(
                steps, curve.min(axis=0), curve.max(axis=0), color=COLOURS[method], alpha=0.15, lw=0
            )
        if problem.startswith("CliffWalking"):  # a policy that keeps falling would flatten the rest
            ax.set_ylim(-150, 0)
        ax.set_title(f"{problem}\n{delay}", fontsize=9)
        ax.tick_params(labelsize=8)
        ax.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    figure.supxlabel("Thousands of steps", fontsize=10)
    figure.supylabel("True return of the greedy policy", fontsize=10)
    figure.savefig(IMAGE, dpi=100)


def publish(folder):
    """Write the finished cells into the manual."""
    if cells := finished(folder):
        block = re.compile(r"(?<=<!-- make deep-results -->\n).*?(?=<!-- end -->)", re.DOTALL)
        PAGE.write_text(block.sub(f"\n{table(cells)}\n\n", PAGE.read_text("utf-8")), "utf-8")
        draw(cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("results/deep-rl"), help="the folder for the runs")
    parser.add_argument("--only", default="", help="a pattern; make only the runs whose file names match")
    options = parser.parse_args()
    train(options.runs, options.only)
    publish(options.runs)


if __name__ == "__main__":
    main()
