"""Tables of benchmark scores, by track or by problem, and their text, Markdown and LaTeX forms."""

import math
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len, set_cell_size

from seqtask_envs.support import checks
from seqtask_lab.benchmarking.intervals import Estimate, resampled_mean
from seqtask_lab.benchmarking.scores import Scores, distinct_names
from seqtask_lab.support import wording

Cell = str | Estimate  # an empty string is a blank

_WIDTH = 100
_WIDEST_CELL = 46
_SCALE = "Uniform play scores 0, and the optimum 1"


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

    Only agents that played the same tracks can be ranked. So those with the most tracks come first, and the best come
    first among agents with the same ones.
    """
    names = distinct_names([own, *rivals] if own else rivals)
    first = next(iter(names))
    tracks = (
        own.played
        if own
        else [track for track in first.outline if any(track in each.played for each in names)]
    )

    def rank(agent: Scores) -> tuple[int, list[bool], float]:
        lacks = [track not in agent.played for track in tracks]
        return sum(lacks), lacks, -agent.estimate([track for track in tracks if track in agent.played]).value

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
        f"The scores are those of {own.name}. Each is 1 minus the loss while learning (online) and the loss in "
        "deployment (later).",
        *_left_out_note(own, own.played),
        *replicates_note(shown, own.played),
    ]
    return Table(["Problem", "Score", "Online loss", "Later loss", "Best rival"][: len(rows[0])], rows, notes)


def best_rival(rivals: Sequence[Scores], track: str, problem: str) -> Scores | None:
    """Return the one of `rivals` with the highest score on this `problem` of a `track`, or None if none played it."""
    entered = (rival for rival in rivals if track in rival.played)
    return max(entered, key=lambda rival: rival.runs(track)[problem].mean(), default=None)


def scale_note(scores: Scores, tracks: Sequence[str]) -> str:
    """Return sentences that give the version and split of `scores`, and say what a score on these `tracks` means."""
    reference = " (in control, a reference return)" * ("control" in tracks)
    return f"{heading(scores)}: simulated scores with 95% bootstrap intervals. {_SCALE}{reference}."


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
    listed = ", ".join(f"{' and '.join(agents)} ({where})" for where, agents in short.items())
    return [f"Fewer replicates than the track's own: {listed}."] if short else []


def paragraph(text: str) -> str:
    """Wrap `text` for a terminal, and end it with a new line."""
    return textwrap.fill(wording.printable(text), _WIDTH, break_on_hyphens=False) + "\n"


def _as_text(table: Table) -> str:
    """Lay out `table` in 100 columns. A wider one is cut into blocks of columns, each without its blank rows."""
    rows = [table.header, *([in_words(cell) for cell in row] for row in table.rows)]
    if table.marked is not None:
        for place, row in enumerate(rows := [row.copy() for row in rows], -1):
            row[0] = ("> " if place == table.marked else "  ") + row[0]
    rows = [[_shortened(wording.printable(cell)) for cell in row] for row in rows]
    widths = np.array([[cell_len(cell) for cell in row] for row in rows]).max(axis=0)
    for count in range(1, len(widths)):
        blocks = np.array_split(np.arange(1, len(widths)), count)
        if all(widths[0] + (widths[block] + 2).sum() <= _WIDTH for block in blocks):
            break
    lines = []
    for block in blocks:
        for row in (row for row in rows if any(row[column] for column in block)):
            cells = (" " * (widths[column] + 2 - cell_len(row[column])) + row[column] for column in block)
            lines.append((set_cell_size(row[0], widths[0]) + "".join(cells)).rstrip())
        lines.append("")
    return "\n".join([*lines, paragraph(" ".join(table.notes))])


def _shortened(text: str) -> str:
    """Cut the middle out of a long `text`, since names often differ at their ends."""
    if cell_len(text) <= _WIDEST_CELL:
        return text
    half = _WIDEST_CELL // 2 - 2
    return f"{set_cell_size(text, half)}...{set_cell_size(text[::-1], half)[::-1]}"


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
    return f"{tabular}\\par\\smallskip\n{{\\footnotesize {write(notes)}\\par}}\n"


_FORMATS = {"text": _as_text, "markdown": _as_markdown, "latex": _as_latex}
