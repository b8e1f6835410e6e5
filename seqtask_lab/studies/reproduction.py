"""`reproduce`, which runs every study and reports on its claims in report.html and claims.csv."""

from collections.abc import Generator
from concurrent.futures import as_completed
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

import loky
import pandas as pd

import seqtask_lab
from seqtask_envs.support.checks import InputError
from seqtask_lab import studies
from seqtask_lab.experiments.cluster import Client
from seqtask_lab.experiments.folder import locked
from seqtask_lab.experiments.result import Result
from seqtask_lab.experiments.runner import execute
from seqtask_lab.studies.evidence import Claim, Evidence, Verdict
from seqtask_lab.support import files, pages
from seqtask_lab.support.progress import Stopper, progress_bar

REPORT = "report.html"
CLAIMS = "claims.csv"
STUDIES = "studies"


@dataclass(frozen=True)
class Chapter:
    """One study's part of the report: its claims, and the figures that they refer to."""

    name: str
    title: str
    replicates: int
    claims: list[Claim]
    pictures: dict[str, str]  # PNG in base 64


def reproduce(
    out: files.PathLike,
    *,
    quick: bool = False,
    workers: int | None = None,
    scheduler: str | Client | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> pd.DataFrame:
    """Run every bundled study, check the papers' claims against the results, and write a report.

    An interrupted call resumes from the results that are in `out` already, as `run` does.

    Args:
        out: The folder for report.html, claims.csv and each study's results.
        quick: Whether to use fewer replicates, which leaves more claims undecided.
        workers: The number of workers to simulate with, as for `run`.
        scheduler: A Dask scheduler's address, or a client, to simulate on.
        overwrite: Whether to replace other results that are in `out`.
        progress: Whether to show a progress bar.

    Returns:
        The table in claims.csv, with the columns `claim, expected, measured, holds, study, remark, verdict`. A verdict
        is `holds`, `does not hold`, or `undecided` if the simulation's noise leaves it open.
    """
    folder = Path(out)
    with locked(folder):
        taken = [name for name in (REPORT, CLAIMS) if (folder / name).exists()]
        if taken and not (overwrite or (folder / STUDIES).is_dir()):
            raise InputError(f"{folder} holds another {taken[0]}. Choose another folder, or pass --overwrite")
        found = {}
        running = closing(_results(folder, quick, workers, scheduler, overwrite))
        with progress_bar("Studies" if progress else "", len(studies.names())) as tick, running as results:
            for name, result in results:
                found[name] = _chapter(name, result)
                tick(1)
        chapters = {name: found[name] for name in studies.names()}
        table = pd.DataFrame(
            [_row(name, claim) for name, chapter in chapters.items() for claim in chapter.claims]
        )
        files.write_csv(folder / CLAIMS, table)
        files.write_bytes(folder / REPORT, _page(chapters, quick).encode())
    return table


def _row(study: str, claim: Claim) -> dict[str, object]:
    return {
        "claim": claim.claim,
        "expected": claim.expected,
        "measured": claim.measured,
        "holds": claim.verdict is Verdict.HOLDS,
        "study": study,
        "remark": claim.remark if claim.verdict is Verdict.FAILS else "",
        "verdict": claim.verdict.value,
    }


def _results(
    folder: Path, quick: bool, workers: int | None, scheduler: str | Client | None, overwrite: bool
) -> Generator[tuple[str, Result], None, None]:
    """Run the studies, and yield each one's name and result as it finishes.

    Unless `workers` is given, two run at once, from the two ends of the list, so that one simulates while the other
    compiles.
    """
    stopper = Stopper()
    names = studies.names()
    # The studies hold no code of a user's, so their Python may go to other processes where that repays starting them.
    study_workers = workers or (None if quick else loky.cpu_count())

    def run(name: str) -> tuple[str, Result]:
        experiment = studies.experiment(name)
        if quick:
            experiment["replicates"] = studies.analysis(name).QUICK_REPLICATES
        out = folder / STUDIES / name
        return name, execute(
            experiment,
            study_workers,
            out,
            scheduler,
            overwrite,
            lambda *_: nullcontext(stopper.raise_if_cancelled),
            draw=False,
        )

    order = dict.fromkeys(name for pair in zip(names, reversed(names), strict=True) for name in pair)
    with stopper.pool(1 if workers else 2) as pool:
        for future in as_completed([pool.submit(run, name) for name in order]):
            yield future.result()


def _chapter(name: str, result: Result) -> Chapter:
    analysis = studies.analysis(name)
    claims = list(analysis.claims(Evidence(result)))
    own = analysis.figures(result) if hasattr(analysis, "figures") else {}
    pictures = {}
    experiment = result.experiment
    for kind in dict.fromkeys(claim.figure for claim in claims):
        figure = own[kind] if kind in own else result.figures(kind)[kind]
        figure.suptitle("")
        pictures[kind] = pages.as_base64(figure, dpi=110)
    return Chapter(name, experiment["title"], experiment["replicates"], claims, pictures)


def _page(chapters: dict[str, Chapter], quick: bool) -> str:
    return pages.fill(
        Path(__file__).with_name("report.html"),
        sections={title: [chapters[name] for name in names] for title, names in studies.SECTIONS.items()},
        claims=[(chapter.name, claim) for chapter in chapters.values() for claim in chapter.claims],
        version=seqtask_lab.__version__,
        quick=quick,
        Verdict=Verdict,
    )
