"""The benchmark's tables and its picture, for the README and the manual. They are made from the shipped results."""

from matplotlib.ticker import MultipleLocator

from seqtask_lab.benchmarking.result import shipped
from seqtask_lab.benchmarking.scores import Scores
from seqtask_lab.benchmarking.tables import by_track, decimal
from seqtask_lab.benchmarking.tracks import TRACKS, VERSION
from seqtask_lab.support.plotting import finish, grid, save_figure, styles

# On each track: what it is, the standard agent that ignores the difficulty, and our remedy
PAIRS = {
    "switch": ("bandits, a later task", "UCB", "UCB + uniform"),
    "delay": ("bandits, late rewards", "UCB", "LagThompson"),
    "both": ("bandits, both", "UCB", "UCB + blocks"),
    "mdp-switch": ("MDPs, a later task", "PSRL", "PSRL + coverage"),
    "mdp-delay": ("MDPs, late returns", "PSRL", "LagPSRL"),
    "control": ("deep RL, either", "SAC", "SAC + remedies"),
}


def estimate(name, track):
    return next(result for result in shipped() if result.name == name).estimate([track])


def headline():
    rows = ["| Track | Ignoring the difficulty | Our remedy | PPO |", "|---|---|---|--:|"]
    for track, (_, *names) in PAIRS.items():
        cells = [f"{decimal(estimate(name, track).value)} {name}" for name in names]
        rows.append(f"| `{track}` | {' | '.join(cells)} | {decimal(estimate('PPO', track).value)} |")
    return "\n".join(rows) + "\n"


def baselines():
    """A table for each kind of env, since few agents play more than one, and then one note for them all."""
    tables = []
    for tracks in (list(PAIRS)[:3], list(PAIRS)[3:5], ["control"]):
        parts = {each.name: each.replicates[each.replicates["track"].isin(tracks)] for each in shipped()}
        scores = [Scores(name, VERSION, "test", rows) for name, rows in parts.items() if len(rows)]
        tables.append(by_track(None, scores)._replace(notes=[]).written("markdown").strip())
    notes = by_track(None, shipped()).notes
    return "\n\n".join([*tables, f"{notes[0]} {notes[-1]}"]) + "\n"


def problems():
    sections = []
    for track in TRACKS.values():
        rows = [
            f"| `{each.name}` | {each.tests} | {each.horizon:,} | {f'{each.deployment:,}' if each.deployment else ''} |"
            for each in track.problems
        ]
        head = f"### {track.name}\n\n{track.tests} Each problem has {track.replicates} replicates.\n"
        sections.append(
            "\n".join(
                [head, "| Problem | What it tests | Horizon | Deployment |", "|---|---|--:|--:|", *rows, ""]
            )
        )
    return "\n".join(sections)


TABLES = {"headline": headline, "baselines": baselines, "problems": problems}


def draw(path):
    figure, ((panel,),) = grid(1, 1)
    looks = styles(["Our remedy", "Ignoring the difficulty"])
    for place, (track, (_, ignoring, remedy)) in enumerate(PAIRS.items()):
        for name, (label, look) in zip((remedy, ignoring), looks.items(), strict=True):
            value, low, high = estimate(name, track)
            reach = [[value - low], [high - value]]
            look = look | {"fillstyle": "full", "markersize": 7, "linestyle": "none"}
            panel.errorbar([value], [-place], xerr=reach, label=label, **look)
            at, side = (high + 0.012, "left") if name == remedy else (low - 0.012, "right")
            panel.text(at, -place, name, ha=side, va="center", fontsize=9, color=look["color"])
    panel.set_yticks(
        [-place for place in range(len(PAIRS))], [f"{track}: {what}" for track, (what, *_) in PAIRS.items()]
    )
    panel.set(
        xlim=(-0.1, 1.05), ylim=(0.5 - len(PAIRS), 0.5), xlabel="Score: 0 is uniform play, and 1 the optimum"
    )
    panel.xaxis.set_major_locator(MultipleLocator(0.25))
    panel.tick_params(axis="y", length=0)
    figure.set_size_inches(8, 3.1)
    save_figure(finish(figure), path)
