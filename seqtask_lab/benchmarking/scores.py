"""One agent's scores on the benchmark: its replicates, and their means over problems, tracks and the whole."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_lab.benchmarking import tracks as current
from seqtask_lab.benchmarking.intervals import Estimate, Resampled, average, resampled_mean
from seqtask_lab.benchmarking.problems import SPLITS
from seqtask_lab.support.wording import printable

MAX_REPLICATES = 100_000  # of all problems together
LOSSES = ["online_loss", "later_loss"]
COLUMNS = ["track", "problem", "replicate", *LOSSES]

_LARGEST_LOSS = 1e30  # so that a variance can be squared


class ProblemOutline(NamedTuple):
    """What a result remembers of a `BenchmarkProblem`, so that it can be shown after the benchmark has changed."""

    tests: str
    horizon: int
    deployment: int


class TrackOutline(NamedTuple):
    """What a result remembers of a `Track`: its sentence, its full number of replicates, and its problems by name."""

    tests: str
    replicates: int
    problems: dict[str, ProblemOutline]


class Scores:
    """The numbers in a `BenchmarkResult`, which documents them. Tables, figures and pages are made from this class."""

    def __init__(
        self,
        name: str,
        version: int,
        split: str,
        replicates: pd.DataFrame,
        left_out: Mapping[str, str] | None = None,
        warnings: Sequence[str] = (),
        outline: Mapping[str, TrackOutline] | None = None,
    ) -> None:
        self.name = printable(name)
        self.version = version
        self.split = checks.choice("split", split, SPLITS)
        self.warnings = [printable(warning) for warning in warnings]
        self.outline = dict(_current_outline(version) if outline is None else outline)
        self.replicates = _checked(replicates, self.outline)
        self._scores: dict[str, dict[str, Floats]] = {}
        for (track, problem), scores in self.replicates.groupby(["track", "problem"], sort=False)["score"]:
            self._scores.setdefault(track, {})[problem] = scores.to_numpy(copy=True)
        self.left_out = {
            track: printable((left_out or {}).get(track, "it was not chosen"))
            for track in self.outline
            if track not in self._scores
        }
        self._resampled: dict[str, Resampled] = {}

    @property
    def played(self) -> list[str]:
        """The names of the tracks that the agent played, in the benchmark's order."""
        return list(self._scores)

    @property
    def score(self) -> float:
        """The mean of the scores of the tracks that the agent played."""
        return self.estimate(self.played).value

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `score`. Its ends are NaN if a problem has only one replicate."""
        return self.estimate(self.played)[1:]

    @functools.cached_property
    def tracks(self) -> pd.DataFrame:
        """A DataFrame with the columns `track, score, low, high`: each track's score and its 95% interval."""
        rows = [(track, *self.estimate([track])) for track in self.played]
        return pd.DataFrame(rows, columns=["track", "score", "low", "high"])

    @functools.cached_property
    def problems(self) -> pd.DataFrame:
        """A DataFrame of means, with the columns `track, problem, score, se, online_loss, later_loss, replicates`."""
        return self.replicates.groupby(["track", "problem"], sort=False, as_index=False).agg(
            score=("score", "mean"),
            se=("score", "sem"),
            online_loss=("online_loss", "mean"),
            later_loss=("later_loss", "mean"),
            replicates=("score", "size"),
        )

    def runs(self, track: str) -> dict[str, Floats]:
        """Return the score of every replicate on a `track` that the agent played, by the name of the problem."""
        return self._scores[track]

    def estimate(self, tracks: Sequence[str]) -> Estimate:
        """Return the mean score over these `tracks`, all of which the agent played, with its 95% interval."""
        for track in set(tracks) - set(self._resampled):
            runs = self.runs(track).items()
            self._resampled[track] = average(resampled_mean(scores, problem) for problem, scores in runs)
        return average(self._resampled[track] for track in tracks).estimate()


def shared_tracks(first: Scores, second: Scores) -> list[str]:
    """Return the tracks that both agents played. Raises `InputError` if there is none, or their problems differ."""
    refusal = f"{checks.brief(first.name)} and {checks.brief(second.name)} cannot be compared"
    if first.version != second.version:
        raise InputError(
            f"{refusal}: they played versions {first.version} and {second.version} of the benchmark, which have "
            "different problems; run the older one again"
        )
    if first.split != second.split:
        raise InputError(
            f"{refusal}: they played the {first.split} and {second.split} splits, which have different instances"
        )
    shared = [track for track in first.played if track in second.played]
    if not shared:
        raise InputError(
            f"{refusal}: they share no track, since one played {', '.join(first.played)} and the other "
            f"{', '.join(second.played)}"
        )
    for track in shared:
        if _lengths(first.outline[track]) != _lengths(second.outline[track]):
            raise InputError(f"{refusal}: their problems on the track {track} differ in name or in length")
    return shared


def distinct_names(agents: Iterable[Scores]) -> dict[Scores, str]:
    """Return a name for each of `agents`, in which any that repeats an earlier name is marked as a rival."""
    names: dict[Scores, str] = {}
    for agent in agents:
        name, repeats = agent.name, 0
        while name in names.values():
            repeats += 1
            name = f"{agent.name} (rival{f' {repeats}' if repeats > 1 else ''})"
        names.setdefault(agent, name)
    return names


def _lengths(track: TrackOutline) -> dict[str, tuple[int, int]]:
    return {name: (problem.horizon, problem.deployment) for name, problem in track.problems.items()}


def _current_outline(version: int) -> dict[str, TrackOutline]:
    if version != current.VERSION:
        raise InputError(f"this seqtask has version {current.VERSION} of the benchmark, not {version}")
    return {
        name: TrackOutline(
            track.tests,
            track.replicates,
            {each.name: ProblemOutline(each.tests, each.horizon, each.deployment) for each in track.problems},
        )
        for name, track in current.TRACKS.items()
    }


def _checked(replicates: pd.DataFrame, outline: Mapping[str, TrackOutline]) -> pd.DataFrame:
    """Return `replicates` in the outline's order and with their scores, if they are finite and make whole tracks."""
    if replicates.empty:
        raise InputError("a benchmark result needs the replicates of at least one track")
    checks.size("a benchmark result", len(replicates), MAX_REPLICATES)
    frame = replicates[COLUMNS].astype({"replicate": int} | dict.fromkeys(LOSSES, float))
    groups = dict(list(frame.sort_values("replicate").groupby(["track", "problem"], observed=True)))
    played = {track for track, _ in groups}
    keys = [(track, problem) for track in outline if track in played for problem in outline[track].problems]
    for track, problem in sorted(groups.keys() ^ set(keys)):
        fault = "is not in" if (track, problem) in groups else "is missing from"
        raise InputError(f"the problem {checks.brief(problem)} {fault} the track {checks.brief(track)}")
    for (_, problem), rows in groups.items():
        if not np.array_equal(rows["replicate"], np.arange(len(rows))):
            raise InputError(f"the replicates of {problem} must be numbered 0, 1, 2 and so on, once each")
        for name in LOSSES:
            losses = rows[name].to_numpy()
            reason = f"a loss must be a number within ±{_LARGEST_LOSS:g}"
            checks.refuse_cells(f"{problem}: {name}", losses, ~(np.abs(losses) <= _LARGEST_LOSS), reason)
    frame = pd.concat([groups[key] for key in keys], ignore_index=True)
    return frame.assign(score=1 - frame["online_loss"] - frame["later_loss"])
