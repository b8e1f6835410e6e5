"""The result of the benchmark, loading a stored one, and the baselines' results that ship with seqtask."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config
from seqtask_lab.benchmarking import result_file, tables
from seqtask_lab.benchmarking import tracks as current
from seqtask_lab.benchmarking.comparison import Comparison
from seqtask_lab.benchmarking.scores import Scores, shared_tracks
from seqtask_lab.support import files, pages

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BASELINE_RESULTS = Path(__file__).with_name("baseline_results")

Rival: TypeAlias = "BenchmarkResult | files.PathLike"


class BenchmarkResult(Scores):
    """One agent's scores on the benchmark, with methods that show them beside the baselines' scores.

    `benchmark` and `load_benchmark` return one. A replicate's score is `1 - online_loss - later_loss`, which is 0 for
    uniform play and 1 for the optimum, and is never clipped. A problem's score is the mean of its replicates, a track's
    the mean of its problems, and the whole the mean of the tracks that were played. Intervals come from a stratified
    bootstrap (Agarwal et al., 2021), and are the same on every call.

    Attributes:
        name: The agent's name in tables and figures.
        version: The version of the benchmark's problems. Results of different versions cannot be compared.
        split: `"test"` or `"tune"`.
        replicates: A DataFrame with the columns `track, problem, replicate, online_loss, later_loss, score`.
        left_out: For each track that the agent did not play, the reason.
        warnings: The warnings that the envs, the agent and its learner gave.
        outline: What each track and problem tests, and how long it is, as they were in that version.
    """

    def table(self, format: str = "text", *, rivals: Sequence[Rival] | None = None, by: str = "track") -> str:
        """Return a table of scores with 95% intervals, and a note that says what they cover.

        Args:
            format: `"text"`, `"markdown"`, or `"latex"` for a `tabular` that needs the booktabs package.
            rivals: The agents to show beside this one, each a result, a baseline's name or the path of a stored
                result. By default, every shipped baseline that played one of this agent's tracks.
            by: `"track"` gives each agent a row, best first among those that played the same tracks. `"problem"` gives
                each problem a row, with this agent's losses and the best rival's score.

        Raises:
            InputError: If a rival is of another version or split, or shares no track with this agent.
        """
        layouts = {"track": tables.by_track, "problem": tables.by_problem}
        return layouts[checks.choice("by", by, layouts)](self, self._rivals(rivals)).written(format)

    def plot(self, *, rivals: Sequence[Rival] | None = None) -> "Figure":
        """Draw the share of runs that score above each threshold, with a panel for each track, and return the figure.

        This is the performance profile of Agarwal et al. (2021). A higher curve is better.

        Args:
            rivals: The agents to draw beside this one, as in `table`. By default, four shipped baselines on each
                track: the best two, a middling one and the worst.
        """
        from seqtask_lab.benchmarking.profiles import ProfilePlotter

        return ProfilePlotter(self, self._rivals(rivals), few=rivals is None).figure()

    def compare(self, other: Rival) -> Comparison:
        """Return this agent's score minus another's, with a 95% interval, on the tracks that both played.

        Replicates with the same index share an instance, so they are paired. That usually makes the interval narrower
        than the two agents' own intervals suggest.

        Args:
            other: A result, a baseline's name or the path of a stored result.

        Raises:
            InputError: If it is of another version or split, or shares no track with this agent.
        """
        return Comparison(self, _found("other", other))

    def page(self) -> str:
        """Return one self-contained HTML page, with the table, the profiles, and where it lost on each problem."""
        from seqtask_lab.benchmarking.page import as_html

        return as_html(self, self._rivals(None))

    def save(self, path: files.PathLike) -> None:
        """Write the result as one JSON file, which `load_benchmark` reads.

        Args:
            path: The file to write, or an existing folder, which gets a `benchmark.json`.
        """
        result_file.write(self, path)

    def as_json(self) -> Config:
        """Return what `seqtask benchmark --json` prints: the scores as plain data, without the replicates."""
        return {
            **{key: getattr(self, key) for key in ("name", "version", "split", "score", "interval")},
            "tracks": self.tracks.to_dict("records"),
            "problems": self.problems.to_dict("records"),
            "left_out": self.left_out,
            "warnings": self.warnings,
        }

    def _rivals(self, given: Sequence[Rival] | None) -> list["BenchmarkResult"]:
        """Return the results that `given` names, or else the baselines, having checked that they are comparable."""
        if given is None:
            baselines = shipped(self.split) if self.version == current.VERSION else []
            found = [each for each in baselines if set(each.played) & set(self.played)]
        else:
            is_single = isinstance(given, str | os.PathLike | Scores)
            found = [
                _found("rivals", each) for each in ([given] if is_single else checks.entries("rivals", given))
            ]
        for rival in found:
            shared_tracks(self, rival)
        return [rival for rival in dict.fromkeys(found) if rival is not self]

    def __repr__(self) -> str:
        warnings = (tables.paragraph(f"Warning: {warning}") for warning in self.warnings)
        return "".join([self.table(), *warnings]).rstrip()

    def _repr_html_(self) -> str:
        table = tables.by_track(self, self._rivals(None))
        rows = [table.header, *([tables.in_words(cell) for cell in row] for row in table.rows)]
        answer = f"It scores {tables.in_words(self.estimate(self.played))} on {', '.join(self.played)}."
        return pages.for_notebook(pages.Page(self.name, answer, table.notes, None, rows, self.warnings))


def load_benchmark(path: files.PathLike) -> BenchmarkResult:
    """Load a stored result of the benchmark, even one of another version.

    Args:
        path: The file that `BenchmarkResult.save` wrote, or the folder that was given to `benchmark` as `out`.

    Raises:
        InputError: If the file is missing, damaged, over 4 MB, or of a later format.
    """
    file = result_file.file_at(path)
    stored = result_file.read(file)
    try:
        return BenchmarkResult(**stored)
    except InputError as error:
        raise InputError(f"{file} is damaged: {error}") from None


@functools.cache
def _results_in(folder: Path) -> list[BenchmarkResult]:
    return sorted(map(load_benchmark, folder.glob("*.json")), key=lambda result: result.name)


def shipped(split: str = "test") -> list[BenchmarkResult]:
    """Return the shipped baselines' results on one `split`, in order of name. Only the test split has any."""
    return [
        each
        for each in _results_in(BASELINE_RESULTS)
        if (each.split, each.version) == (split, current.VERSION)
    ]


def _found(field: str, given: object) -> BenchmarkResult:
    """Return the result that is `given` as itself, as a baseline's name or as a path. A name wins over a path."""
    if isinstance(given, BenchmarkResult):
        return given
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{field}: give a result, a baseline's name or a path, not {checks.brief(given)}")
    baselines = {each.name: each for each in shipped()}
    if isinstance(given, str) and given in baselines:
        return baselines[given]
    if isinstance(given, str) and not os.path.exists(given):
        raise InputError(
            f"{field}: {checks.brief(given)} is neither a baseline nor a file or folder; "
            f"{checks.suggestion(given, baselines)}"
        )
    return load_benchmark(given)
