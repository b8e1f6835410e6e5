"""Print tables, paragraphs and JSON on standard output. Users' text is never interpreted as markup."""

import dataclasses
import math
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

from seqtask_lab.support.wording import number, printable

Json = Annotated[bool, typer.Option("--json", help="Print the answer as one JSON object, and nothing else.")]


def interval(ends: tuple[float, float]) -> str:
    """Format an interval's `ends` as `[low, high]`, or as `-` if either is not finite."""
    return f"[{number(ends[0])}, {number(ends[1])}]" if all(map(math.isfinite, ends)) else "-"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print `rows` under `header`. The first `left` columns are aligned to the left, and the rest to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for place, title in enumerate(header):
        grid.add_column(Text(printable(title)), justify="left" if place < left else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    with console.capture() as drawn:
        console.print(grid)
    print(*(line.rstrip() for line in drawn.get().splitlines()), sep="\n")


def paragraph(text: str, lead: str = "") -> None:
    """Print `lead` and then `text`, wrapped to 100 columns."""
    indent = " " * min(len(lead), 2)
    print(
        textwrap.fill(
            printable(lead + text),
            100,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
    )


def caveats(answer: object, report: object = None) -> None:
    """Print the path of the `report` if one was written, and then the advice, warnings and assumptions of `answer`."""
    if report is not None:
        print(f"Report: {printable(report)}")
    print()
    for name, lead in (("advice", "Advice: "), ("warnings", "Warning: "), ("assumptions", "Assumed: ")):
        for text in getattr(answer, name, ()):
            paragraph(text, lead)


def _plain(value: object) -> object:
    """Convert the dataclasses and DataFrames inside `value` to dicts and lists."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        value = {name: getattr(value, name) for name in ("answer", *names) if hasattr(value, name)}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.to_dict("records") if hasattr(value, "to_dict") else value


def as_json(answer: object) -> None:
    """Print `answer`, which is a dict or a result's dataclass, as one JSON object."""
    from seqtask_lab.support.files import to_json

    print(to_json(_plain(answer)))
