"""Tables of benchmark scores, by track or by problem, and their text, Markdown and LaTeX forms."""

import io
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from seqtask_envs.support import checks
from seqtask_lab.benchmarking.intervals import Estimate, resampled_mean
from seqtask_lab.benchmarking.scores import Scores, distinct_names
from seqtask_lab.support import wording

Cell = str | Estimate  # an empty string is a blank

_WIDTH = 100
_NARROWEST_NAME = 14


class Table(NamedTuple):
    """A table that has no format yet.

    Attributes:
        header: The titles of the columns.
        rows: The rows, each of which starts with its name.
        notes: The sentences that go under it.
        marked: The index of the row to highlight, if there is one.
    """

    header: list[str]
    rows: list[list[Cell]]
    notes: list[str]
    marked: int | None = None

    def written(self, format: str) -> str:
        """Return the table and its notes in the `format` `"text"`, `"markdown"` or `"latex"`."""
        return _FORMATS[checks.choice("format", format, _FORMATS)](self)


def decimal(value: float, places: int = 2) -> str:
    """Format a score to a number of decimal `places`, with no minus sign if it rounds to 0."""
    return f"{value:z.{places}f}" if abs(value) < 1e5 else f"{value:.2e}"


def brackets(estimate: Estimate, places: int = 2) -> str:
    """Format the interval of `estimate` to a number of decimal `places`, as "[low, high]" or "[unknown]"."""
    ends = ", ".join(decimal(end, places) for end in estimate[1:])
    return "[unknown]" if math.isnan(estimate.low) else f"[{ends}]"


def in_words(cell: Cell, places: int = 2) -> str:
    """Format a `cell` as plain text, with any numbers to a number of decimal `places`."""
    return cell if isinstance(cell, str) else f"{decimal(cell.value, places)} {brackets(cell, places)}"


def by_track(own: Scores | None, rivals: Sequence[Scores]) -> Table:
    """Return a table with a row for each agent, and a column for each track that `own` played, or that any did.

    Only agents that played the same tracks can be ranked. So those that played all of them come first, and the others
    follow in groups with the same tracks. Each group has its best agent first.
    """
    names = distinct_names([own, *rivals] if own else rivals)
    first = next(iter(names))
    tracks = (
        own.played
        if own
        else [track for track in first.outline if any(track in each.played for each in names)]
    )

    def rank(agent: Scores) -> tuple[list[bool], float]:
        lacks = [track not in agent.played for track in tracks]
        return lacks, -agent.estimate([track for track in tracks if track in agent.played]).value

    columns = [(track, [track]) for track in tracks] + [("Mean", tracks)] * (len(tracks) > 1)
    agents = sorted(names, key=rank)
    rows: list[list[Cell]] = [
        [
            names[agent],
            *(agent.estimate(some) if set(some) <= set(agent.played) else "" for _, some in columns),
        ]
        for agent in agents
    ]
    notes = [scale_note(first, tracks)]
    if len(tracks) > 1:
        blanks = ", and is blank for an agent that lacks one" * any("" in row for row in rows)
        notes.append(f"Mean is over the {len(tracks)} tracks shown{blanks}.")
    notes += _left_out_note(first, tracks) + replicates_note(names, tracks)
    return Table(["Agent", *(title for title, _ in columns)], rows, notes, agents.index(own) if own else None)


def by_problem(own: Scores, rivals: Sequence[Scores]) -> Table:
    """Return a table with a row for each problem that `own` played: its score, its losses and the best of `rivals`."""
    names = distinct_names([own, *rivals])
    rows: list[list[Cell]] = []
    shown = {own: own.name}
    for row in own.problems.itertuples():
        score = resampled_mean(own.runs(row.track)[row.problem], row.problem).estimate()
        later = decimal(row.later_loss) if own.outline[row.track].problems[row.problem].deployment else ""
        rows.append([f"{row.track}: {row.problem}", score, decimal(row.online_loss), later])
        if best := best_rival(rivals, row.track, row.problem):
            shown[best] = names[best]
            rows[-1].append(f"{names[best]}: {decimal(best.runs(row.track)[row.problem].mean())}")
        elif rivals:
            rows[-1].append("")
    notes = [
        scale_note(own, own.played),
        f"The scores are those of {own.name}. Each is 1 minus the loss while learning (Online) and the loss in "
        "deployment (Later).",
        *_left_out_note(own, own.played),
        *replicates_note(shown, own.played),
    ]
    return Table(["Problem", "Score", "Online", "Later", "Best rival"][: len(rows[0])], rows, notes)


def best_rival(rivals: Sequence[Scores], track: str, problem: str) -> Scores | None:
    """Return the one of `rivals` with the highest score on this `problem` of a `track`, or None if none played it."""
    entered = (rival for rival in rivals if track in rival.played)
    return max(entered, key=lambda rival: rival.runs(track)[problem].mean(), default=None)


def scale_note(scores: Scores, tracks: Sequence[str]) -> str:
    """Return sentences that give the version and split of `scores`, and say what a score on these `tracks` means."""
    reference = " (in control, a reference return)" * ("control" in tracks)
    return (
        f"{heading(scores)}: simulated scores with 95% bootstrap intervals. Uniform play throughout, deployment "
        f"included, scores 0, and the optimum 1{reference}."
    )


def heading(scores: Scores) -> str:
    """Name the version and the split of the benchmark that `scores` come from."""
    return f"seqtask benchmark, version {scores.version}, {scores.split} split"


def _left_out_note(scores: Scores, tracks: Sequence[str]) -> list[str]:
    others = [track for track in scores.outline if track not in tracks]
    return [f"Tracks left out: {', '.join(others)}."] if others else []


def replicates_note(names: dict[Scores, str], tracks: Sequence[str]) -> list[str]:
    """Return a sentence naming the agents in `names` that played fewer replicates than `tracks` have, if any did."""
    short: dict[str, list[str]] = {}
    for agent, name in names.items():
        counts: dict[str, list[str]] = {}
        for track in (track for track in tracks if track in agent.played):
            count, full = min(map(len, agent.runs(track).values())), agent.outline[track].replicates
            if count < full:
                counts.setdefault(f"{count} of {full}", []).append(track)
        if counts:
            where = "; ".join(f"{count} on {', '.join(some)}" for count, some in counts.items())
            short.setdefault(where, []).append(name)
    listed = "; ".join(f"{', '.join(agents)} ({where})" for where, agents in short.items())
    return [f"Fewer replicates than the track's own: {listed}."] if short else []


def paragraph(text: str) -> str:
    """Wrap `text` for a terminal, and end it with a new line."""
    return textwrap.fill(wording.printable(text), _WIDTH, break_on_hyphens=False) + "\n"


def _as_text(table: Table) -> str:
    """Lay out `table` in 100 columns. Long names are folded, and many columns are cut into blocks of a few."""
    columns = np.arange(1, len(table.header))
    for count in columns:
        blocks = [_text_block(table, [0, *block]) for block in np.array_split(columns, count)]
        if all(least <= _WIDTH for _, least in blocks):
            break
    drawn = io.StringIO()
    console = Console(file=drawn, width=_WIDTH, color_system=None, force_jupyter=False, legacy_windows=False)
    for grid, _ in blocks:
        console.print(grid, "")
    lines = [line.rstrip() for line in drawn.getvalue().splitlines()]
    return "\n".join([*lines, paragraph(" ".join(table.notes))])


def _text_block(table: Table, columns: Sequence[int]) -> tuple[Grid, int]:
    """Return these `columns` of `table`, without the rows that are blank in them, and the least width they need."""
    rows = [[wording.printable(in_words(row[column])) for column in columns] for row in table.rows]
    grid = Grid(box=None, padding=(0, 1, 0, 0), pad_edge=False)
    is_marked = table.marked is not None
    least = 2 * is_marked - 2
    if is_marked:
        grid.add_column(width=1)
    for place, column in enumerate(columns):
        title = table.header[column]
        width = max(map(cell_len, [title, *(row[place] for row in rows)]))
        has_estimates = any(isinstance(row[column], Estimate) for row in table.rows)
        least += 2 + (width if has_estimates else min(width, _NARROWEST_NAME))
        label = Text(f" {title}" if place else title)
        grid.add_column(label, justify="right" if place else "left", overflow="fold", no_wrap=has_estimates)
    for place, row in enumerate(rows):
        if any(row[1:]):
            mark = [">" if place == table.marked else ""] if is_marked else []
            grid.add_row(*mark, Text(row[0]), *(Text(f" {cell}") for cell in row[1:]))
    return grid, least


def _marked_up(table: Table, write: Callable[[Cell], str], bold: str) -> list[list[str]]:
    """Return the header and rows with each cell passed through `write`, and the marked name put into `bold`."""
    rows = [[write(cell) for cell in row] for row in table.rows]
    if table.marked is not None:
        rows[table.marked][0] = bold % rows[table.marked][0]
    return [list(map(write, table.header)), *rows]


def _as_markdown(table: Table) -> str:
    def write(cell: Cell) -> str:
        return wording.markdown_text(cell) if isinstance(cell, str) else in_words(cell)

    return f"{wording.markdown_table(_marked_up(table, write, '**%s**'))}\n{write(' '.join(table.notes))}\n"


def _as_latex(table: Table) -> str:
    """Write the ends of each interval below and above the score, so that all the tracks fit across a page."""

    def write(cell: Cell) -> str:
        if isinstance(cell, str):
            return wording.latex_text(cell)
        value, low, high = map(decimal, cell)
        return f"${value}$ [unknown]" if math.isnan(cell.low) else rf"${value}_{{\,{low}}}^{{\,{high}}}$"

    notes = " ".join([*table.notes, "The small figures are the ends of the interval."])
    tabular = wording.latex_table(_marked_up(table, write, r"\textbf{%s}"))
    spacing = r"\small\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.3}"
    return f"{{{spacing}\n{tabular}}}\\par\\smallskip\n{{\\footnotesize {write(notes)}\\par}}\n"


_FORMATS = {"text": _as_text, "markdown": _as_markdown, "latex": _as_latex}
