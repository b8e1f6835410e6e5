"""The flags that the commands on a log share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Protocol

import typer
from typer import Argument, BadParameter, Option
from typer.core import TyperCommand
from typer.models import OptionInfo

if TYPE_CHECKING:
    from seqtask_envs.support.plain import Table

_COLUMNS = "The log's columns"
_DESIGN = "How actions were allocated"
_ROWS = "What a row is"
_PENDING = "Outcomes that have not come yet"
_FILE = "Reading the file"


def _flag(group: str, text: str, metavar: str | None = None, *names: str) -> OptionInfo:
    """`group` is the heading under which --help lists it."""
    option: OptionInfo = Option(*names, help=text, metavar=metavar, rich_help_panel=group)
    return option


LogFile = Annotated[
    Path, Argument(metavar="LOG", help="A journal, or a table: CSV, xlsx, Parquet, Stata, SAS and more.")
]
Context = Annotated[list[str] | None, _flag(_COLUMNS, "A context column; repeat for more.", "COL")]
Action = Annotated[str | None, _flag(_COLUMNS, "The column of actions; a journal has its own.", "COL")]
Reward = Annotated[str | None, _flag(_COLUMNS, "A column, or arithmetic over columns.", "EXPRESSION")]
Bins = Annotated[
    list[str] | None, _flag(_COLUMNS, "Cut a context into N bins, or at edges: age=40,60", "COL=N")
]
Range = Annotated[
    tuple[float, float] | None, _flag(_COLUMNS, "The least and greatest possible reward.", "LOW HIGH")
]
Randomised = Annotated[
    bool, _flag(_DESIGN, "With constant probabilities in each context.", None, "--randomised")
]
Propensity = Annotated[
    str | None, _flag(_DESIGN, "The probability of the action taken [default: propensity].", "COL")
]
OfTreatment = Annotated[str | None, _flag(_DESIGN, "Or the probability of action 1.", "COL")]
Treatment = Annotated[str | None, _flag(_DESIGN, "Which action is action 1, if they are words.", "LABEL")]
Floor = Annotated[float | None, _flag(_DESIGN, "The least probability in an adaptive design.", "P")]
Final = Annotated[bool, _flag(_DESIGN, "The sample size did not depend on the results.", None, "--final")]
Person = Annotated[str | None, _flag(_ROWS, "Rows with one value here are dependent.", "COL")]
Count = Annotated[str | None, _flag(_ROWS, "A row stands for this many alike.", "COL")]
Trials = Annotated[str | None, _flag(_ROWS, "The reward is successes in this many trials.", "COL")]
Where = Annotated[str | None, _flag(_ROWS, "Keep only these rows.", "EXPRESSION")]
Time = Annotated[str | None, _flag(_PENDING, "When each action was taken.", "COL")]
Window = Annotated[
    str | None, _flag(_PENDING, "The longest that an outcome takes: 7d, or a number.", "LENGTH")
]
AsOf = Annotated[
    str | None, _flag(_PENDING, "When the outcomes were collected, if after the last row.", "TIME")
]
Assume = Annotated[list[str] | None, _flag(_DESIGN, "Go on past this check; repeat for more.", "NAME")]
DropMissing = Annotated[
    bool, _flag(_FILE, "Leave out the rows with a missing value.", None, "--drop-missing")
]
Missing = Annotated[list[str] | None, _flag(_FILE, "A code for a missing value; repeat for more.", "CODE")]
Decimal = Annotated[str | None, _flag(_FILE, "The decimal mark, if the file is ambiguous.", "MARK")]
Encoding = Annotated[str | None, _flag(_FILE, "Unless it is UTF-8, UTF-16 or Windows-1252.", "NAME")]
Sheet = Annotated[str | None, _flag(_FILE, "The workbook's sheet.", "NAME")]
Confidence = Annotated[float, Option(help="The coverage of the intervals.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Write the answer as a page.")]


class _Formatter(Protocol):
    """Click's, which some releases of Typer hold a copy of."""

    def section(self, name: str) -> AbstractContextManager[None]: ...

    def write_dl(self, rows: Sequence[tuple[str, str]]) -> None: ...


class GroupedCommand(TyperCommand):
    """Its help lists the flags under headings. Typer does that only through Rich, which is slow to load."""

    def format_options(self, ctx: typer.Context, formatter: _Formatter) -> None:  # type: ignore[override]
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                heading = (
                    getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
                )
                groups.setdefault(heading, []).append(record)
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def keywords_of(arguments: "Table", *own: str) -> "Table":
    """A command's arguments as its function's: the flags have the keywords' names."""
    keywords = {name: value for name, value in arguments.items() if name not in ("json", *own)}
    if "bins" in keywords:
        keywords["bins"] = dict(map(_bin, keywords["bins"] or ()))
    return keywords


def _bin(text: str) -> tuple[str, int | list[float]]:
    column, _, spec = text.rpartition("=")
    try:
        return column, [float(edge) for edge in spec.split(",") if edge] if "," in spec else int(spec)
    except ValueError:
        raise BadParameter(
            f"{text!r} must be COL=N, or COL=EDGE,EDGE (for one edge, COL=EDGE,)", param_hint="--bins"
        ) from None


def refuse_replacing(log: Path | None, out: Path | None, endings: tuple[str, ...]) -> None:
    if out is not None and out.suffix.lower() not in endings:
        raise BadParameter(f"{out} must end in {' or '.join(endings)}")
    if out is not None and log is not None and out.exists() and log.exists() and out.samefile(log):
        raise BadParameter(f"{out} is the log itself; choose another name")
