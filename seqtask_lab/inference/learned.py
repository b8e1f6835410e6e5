"""What `learn` finds, and how it reads to someone who is no statistician."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from seqtask_lab.inference.findings import Findings
from seqtask_lab.support import pages
from seqtask_lab.support.wording import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NAMED = 3
_MOST_DRAWN = 16
_MOST_LISTED = 200


@dataclass(frozen=True, kw_only=True)
class Learned(Findings):
    """What `learn` returns.

    With no design, the policy follows the logged means and nothing is `separated`. If the reward's range is not
    known, the intervals are infinite, except for a tree's.

    Attributes:
        policy: The context and action columns, as text, and `probability`.
        contexts: For each context: its `rows`, the `best` action with its `estimate` and interval (`low`,
            `high`), the `rival` whose interval reaches highest (`rival_high`), and whether the two are `separated`.
            For a tree, there is a row for each rule, measured on the held-out rows, and no rival.
        interval: For the policy's mean reward. It allows for the policy having been learnt on these rows.
        single_action: The best for everyone. Other learners than a tree set it only if choosing by context is not
            shown to help, and the policy then gives it to all.
        rules: A tree's, in words. This and the rest are None for the other learners.
        gain: The tree's mean reward less that action's, on the held-out rows, with its `gain_interval`.
        personalise: Whether that interval lies above 0.
    """

    policy: pd.DataFrame
    contexts: pd.DataFrame
    interval: tuple[float, float]
    confidence: float
    learner: str
    rules: list[str] | None = None
    single_action: str | None = None
    gain: float | None = None
    gain_interval: tuple[float, float] | None = None
    personalise: bool | None = None

    def _draw(self, ax: "Axes | None") -> "Figure":
        from seqtask_lab.support import plotting

        drawn = self.contexts.nlargest(_MOST_DRAWN, "rows").sort_index()
        rows = [
            (f"{row.context}: {row.best}", row.estimate, (row.low, row.high)) for row in drawn.itertuples()
        ]
        panels = [(rows, f"Average {self.reward} under the chosen action", False)]
        if self.gain is not None and self.gain_interval is not None:
            gain = f"The rules, less {self.single_action} for everyone", self.gain, self.gain_interval
            panels.insert(0, ([gain], f"Gain in {self.reward}; 0 is none", True))
        title = f"Estimates with {percent(self.confidence)} intervals"
        return plotting.interval_figure(panels, title, ax, self.is_rate)

    def _verdict(self) -> pages.Page:
        level = percent(self.confidence)
        is_tree = self.rules is not None
        largest = self.contexts.nlargest(_MOST_LISTED, "rows").sort_index()
        details = []
        if self._has_intervals:
            details.append(
                f"Under this policy the average {self.reward} is plausibly {self._levels(self.interval)}. “Plausibly” "
                f"means a {level} confidence interval."
            )
        if len(self.contexts) > _MOST_DRAWN:
            details.append(
                f"The figure has the {_MOST_DRAWN} largest groups, and the table the {len(largest)} largest."
            )
        table = [
            [
                "For",
                "Give",
                "Held-out rows" if is_tree else "Rows",
                f"Average {self.reward}",
                f"{level} interval",
            ]
        ]
        for row in largest.itertuples():
            figures = f"{row.rows:,}", self._level(row.estimate), self._levels((row.low, row.high))
            table.append([row.context, row.best, *figures])
        return pages.Page(
            title=f"Which action to give, for {self.reward}",
            answer=self._tree_sentence() if is_tree else self._cell_sentence(),
            details=details,
            figure=self.figure,
            table=table,
            table_title="The rules",
            text_columns=2,
        )

    @property
    def _has_intervals(self) -> bool:
        return all(map(math.isfinite, self.interval))

    def _tree_sentence(self) -> str:
        assert self.rules is not None
        assert self.gain is not None
        assert self.gain_interval is not None
        single = f"giving {self.single_action} to everyone"
        if len(self.rules) == 1:
            return f"Personalising is not shown to help: no rule found more {self.reward} than {single}."
        verdict, verb = ("helps", "raise") if self.personalise else ("is not shown to help", "change")
        return (
            f"Personalising {verdict}: compared with {single}, the rules below {verb} "
            f"{self.reward} by {self._change(self.gain)} (plausibly {self._changes(self.gain_interval)})."
        )

    def _cell_sentence(self) -> str:
        contexts = self.contexts
        first = contexts.iloc[0]
        clear = int(contexts["separated"].sum())
        if self.single_action is not None:
            return (
                f"Choosing by group is not shown to help, so the policy gives everyone {self.single_action}, which had "
                f"the highest average {self.reward} overall."
            )
        sureness = "but no lead can be judged without the reward's range"
        if len(contexts) == 1:
            if self._has_intervals:
                sureness = "and is clearly ahead" if clear else f"but {first.rival} may be as good"
            lead = f"{first.best} did best, with an average {self.reward} of {self._level(first.estimate)}"
            return f"{lead}, and is the only action." if first.rival is None else f"{lead}, {sureness}."
        if self._has_intervals:
            where = {0: "none of them", len(contexts): "each"}.get(
                clear, f"{clear:,} of the {len(contexts):,}"
            )
            sureness = f"{'and' if clear else 'but'} its lead is clear in {where}"
        if contexts["best"].nunique() == 1:
            return f"{first.best} did best for {self.reward} in every group, {sureness}."
        choices = "; ".join(
            f"{row.best} for {row.context}" for row in contexts.head(_MOST_NAMED).itertuples()
        )
        named = f" ({choices})" if len(contexts) <= _MOST_NAMED else ""
        return f"The leading action for {self.reward} differs between the groups{named}, {sureness}."
