"""The commands for simulated experiments and bundled studies: `run`, `list`, `show`, `reproduce` and `audit`."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import seqtask_lab
from seqtask_lab import studies
from seqtask_lab.cli import output
from seqtask_lab.cli.output import Json
from seqtask_lab.support.wording import number, with_error

if TYPE_CHECKING:
    import pandas as pd

Source = Annotated[
    str,
    Argument(metavar="STUDY_OR_FILE", help="An experiment file, or the name of a study from seqtask list."),
]
Workers = Annotated[
    int | None,
    Option(
        metavar="N",
        help="How many cores to use. By default all, but one for your own Python.",
    ),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the folder's results instead of resuming.")]

_SHOWN = ("cumulative_regret", "simple_regret", "worst_case_simple_regret", "robust_simple_regret")
_MOST_ROWS = 24


def run(
    source: Source,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for the results [default: results/NAME].")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Run a simulated experiment, or resume it."""
    out = out or Path("results") / Path(source).stem
    with contextlib.redirect_stdout(sys.stderr):  # what a user's agent prints is not part of the answer
        result = seqtask_lab.run(
            source, workers, out=out, scheduler=scheduler, overwrite=overwrite, progress=True
        )
    if json:
        output.as_json({"out": str(out), "summary": result.summary, "warnings": result.warnings})
        return
    _print_summary(result.summary, result.experiment.get("metrics", []))
    print(f"\nMeans ± standard errors of {result.experiment['replicates']:,} simulated replicates.")
    print(f"All checkpoints: {out / 'summary.csv'}\nFigure: {out / 'regret.png'}")


def _print_summary(summary: "pd.DataFrame", named: list[object]) -> None:
    """Print each agent's metrics at the last checkpoint, and at a tenth and a hundredth of it if there is room.

    Where there is regret, a return is printed only if it was `named` in the experiment's metrics.
    """
    from seqtask_lab.experiments.tables import readable
    from seqtask_lab.simulation.run import RETURNS

    keys = [*summary.columns[6:], "agent"]
    present = set(summary["metric"])
    shown = ["cumulative_reward", *RETURNS]
    if "cumulative_regret" in present:
        shown = [*_SHOWN, *(name for name in RETURNS if name in named)]
    metrics = [metric for metric in shown if metric in present]
    groups = summary[summary["metric"].isin(metrics)].groupby(keys, sort=False)
    rows = []
    for labels, part in groups:
        cells = {(r.metric, r.step): with_error(r.mean, r.se) for r in part.itertuples()}
        last = part["step"].max()
        factors = (100, 10, 1) if 3 * len(groups) <= _MOST_ROWS else (1,)
        steps = [last // f for f in factors if (metrics[0], last / f) in cells]
        rows += [
            [*map(readable, labels), f"{step:,}", *(cells.get((metric, step), "") for metric in metrics)]
            for step in steps
        ]
    output.table([*keys, "step", *metrics], rows, left=len(keys))


def list_studies(json: Json = False) -> None:
    """List the bundled studies."""
    titles = {name: studies.experiment(name)["title"] for name in studies.names()}
    if json:
        output.as_json({"studies": [{"name": name, "title": title} for name, title in titles.items()]})
    else:
        output.table(["study", "shows"], titles.items(), left=2)


def show(
    study: Annotated[str, Argument(help="The name of a study from seqtask list.")], json: Json = False
) -> None:
    """Print a study's experiment file, to copy and edit."""
    from seqtask_envs.support import checks

    text = studies.path(checks.choice("study", study, studies.names())).read_text("utf-8")
    if json:
        output.as_json({"name": study, "experiment": studies.experiment(study), "text": text})
    else:
        print(text, end="")


def reproduce(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the report and the results.")] = Path(
        "report"
    ),
    quick: Annotated[
        bool, Option("--quick", help="Use fewer replicates; some claims may be undecided.")
    ] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Run every bundled study, and check the papers' claims."""
    claims = seqtask_lab.reproduce(
        out, quick=quick, workers=workers, scheduler=scheduler, overwrite=overwrite, progress=True
    )
    if json:
        output.as_json({"report": str(out / "report.html"), "claims": claims})
        return
    output.table(["verdict", "claim"], zip(claims["verdict"], claims["claim"], strict=True), left=2)
    undecided = (claims["verdict"] == "undecided").sum()
    doubt = f", and {undecided} would need more replicates to decide" if undecided else ""
    print(f"\n{claims['holds'].sum()} of {len(claims)} claims hold{doubt}. Report: {out / 'report.html'}")


def audit(source: Source, json: Json = False) -> None:
    """Check whether regret can stay bounded under unknown delays."""
    from seqtask_lab.auditing.auditor import quantities

    found = seqtask_lab.audit(source)
    if json:
        output.as_json(found)
        return
    if found.settings:
        rows = [
            (a.setting, a.verdict.split(":")[0], number(a.kappa), number(a.graves_lai))
            for a in found.settings
        ]
        output.table(["setting", "delay-proof", "kappa", "Graves-Lai"], rows, left=2)
        output.paragraph(found.setting, "The hardest: ")
    output.paragraph(found.verdict, "Is bounded, delay-proof regret possible? ")
    print()
    output.table(["quantity", "value"], quantities(found))
    output.caveats(found)


COMMANDS: dict[str, Callable[..., None]] = {
    "run": run,
    "list": list_studies,
    "show": show,
    "reproduce": reproduce,
    "audit": audit,
}
