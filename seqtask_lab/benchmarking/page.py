"""The HTML page of a benchmark result, which says for each problem what it tests and where the agent lost."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from seqtask_lab.benchmarking import tables
from seqtask_lab.benchmarking.intervals import Estimate, resampled_mean
from seqtask_lab.benchmarking.profiles import ProfilePlotter
from seqtask_lab.benchmarking.scores import ProblemOutline, Scores, distinct_names
from seqtask_lab.support import pages

_DPI = 150
_WEAKEST = 3
_NEGLIGIBLE = 0.02  # a total loss below this is not attributed to a phase


class _ProblemScore(NamedTuple):
    """How one agent did on one problem."""

    name: str
    score: Estimate
    online_loss: float
    later_loss: float


class _Problem(NamedTuple):
    track: str
    name: str
    outline: ProblemOutline
    own: _ProblemScore
    rival: _ProblemScore | None

    @property
    def where(self) -> str:
        """A sentence that says in which phase the agent lost."""
        online, later = self.own.online_loss, self.own.later_loss
        if max(online, later, online + later) < _NEGLIGIBLE:
            return "It lost next to nothing."
        if not self.outline.deployment:
            return "It lost online; this problem has no deployment."
        if online > 2 * later:
            return "It lost mostly online, while learning."
        return (
            "It lost mostly in deployment."
            if later > 2 * online
            else "It lost both online and in deployment."
        )


def _problem_score(agent: Scores, name: str, track: str, problem: str) -> _ProblemScore:
    means = agent.problems.set_index(["track", "problem"]).loc[track, problem]
    score = resampled_mean(agent.runs(track)[problem], problem).estimate()
    return _ProblemScore(name, score, means["online_loss"], means["later_loss"])


def as_html(own: Scores, baselines: Sequence[Scores]) -> str:
    """Return the page of the agent `own` among these `baselines`, as HTML that needs no other file."""
    names = distinct_names([own, *baselines])
    problems = []
    for track in own.played:
        for name, outline in own.outline[track].problems.items():
            best = tables.best_rival(baselines, track, name)
            rival = _problem_score(best, names[best], track, name) if best else None
            problems.append(_Problem(track, name, outline, _problem_score(own, own.name, track, name), rival))
    problems.sort(key=lambda problem: problem.own.score.value)
    plotter = ProfilePlotter(own, baselines, few=True)
    return pages.fill(
        Path(__file__).with_name("report.html"),
        result=own,
        heading=tables.heading(own),
        table=tables.by_track(own, baselines),
        problems=problems,
        weakest=problems[: min(_WEAKEST, len(problems) - 1)],
        pictures={track: pages.as_base64(plotter.panel(track), _DPI) for track in own.played},
        decimal=tables.decimal,
        brackets=tables.brackets,
    )
