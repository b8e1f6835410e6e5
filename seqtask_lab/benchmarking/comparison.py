"""The paired difference between two agents' scores on the benchmark."""

import math

import pandas as pd

from seqtask_lab.benchmarking import tables
from seqtask_lab.benchmarking.intervals import Estimate, average, resampled_difference
from seqtask_lab.benchmarking.scores import Scores, distinct_names, shared_tracks
from seqtask_lab.support import wording

_PLACES = 3
_STORED_PLACES = 9  # a stored score is exact to this many, so a smaller difference is no evidence


class Comparison:
    """One agent's score minus another's, on the tracks that both played. `BenchmarkResult.compare` returns one.

    Attributes:
        difference: The difference of their mean scores over those tracks.
        interval: Its 95% interval, whose ends are NaN if either agent has only one replicate of a problem.
        tracks: A DataFrame with the columns `track, difference, low, high`.
        left_out: For each track that only one of them played, that agent's name.
    """

    def __init__(self, first: Scores, second: Scores) -> None:
        differences = {
            track: average(
                resampled_difference(scores, second.runs(track)[problem], problem)
                for problem, scores in first.runs(track).items()
            )
            for track in shared_tracks(first, second)
        }
        names = distinct_names([first, second])
        self._names = names[first], names[second]
        self._notes = [
            f"{tables.heading(first)}: differences of simulated scores, with 95% intervals from a paired bootstrap.",
            *tables.replicates_note(names, list(differences)),
        ]
        self.difference, low, high = average(differences.values()).estimate()
        self.interval = (low, high)
        self.tracks = pd.DataFrame(
            [(track, *each.estimate()) for track, each in differences.items()],
            columns=["track", "difference", "low", "high"],
        )
        self.left_out = {
            track: name for agent, name in names.items() for track in agent.played if track not in differences
        }

    def _verdict(self) -> str:
        first, second = self._names
        low, high = (round(end, _STORED_PLACES) for end in self.interval)
        if math.isnan(low):
            return f"One replicate of a problem cannot tell {first} from {second}."
        return wording.compared(
            (low, high),
            f"{first} scores higher than {second}.",
            f"{first} scores lower than {second}.",
            f"These replicates show no clear difference between {first} and {second}.",
        )

    def __repr__(self) -> str:
        estimates = [(track, Estimate(*rest)) for track, *rest in self.tracks.to_numpy()]
        if len(estimates) > 1:
            estimates.append(("Mean", Estimate(self.difference, *self.interval)))
        rows: list[list[tables.Cell]] = [[name, tables.in_words(each, _PLACES)] for name, each in estimates]
        alone = ", ".join(f"{track} (only {name} played it)" for track, name in self.left_out.items())
        notes = [*self._notes, f"Tracks left out: {alone}."] if alone else self._notes
        table = tables.Table(["Track", " minus ".join(self._names)], rows, notes)
        return f"{tables.paragraph(self._verdict())}\n{table.written('text')}".rstrip()
