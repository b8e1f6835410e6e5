"""What `evaluate` finds, and how it reads to someone who is no statistician."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from seqtask_lab.inference.findings import Findings
from seqtask_lab.support import pages
from seqtask_lab.support.wording import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Evaluation(Findings):
    """A policy's mean reward. Without propensities `ipw`, `snipw`, `dr` and `ess` are None.

    With no design, `value` and `interval` only describe the logged rows that agree with the policy, and there is no
    `difference`. If the method needs the reward's range and that is not known, the intervals are infinite.

    Attributes:
        ipw: The mean of w r, where w is the policy's probability of the logged action over its propensity.
        snipw: Σ w r / Σ w; None if the log never has an action of the policy.
        dm: The direct estimate, from the mean of each context and action.
        dr: The doubly robust estimate: `dm` plus the mean of w (r − the cell's mean).
        ess: The effective sample size, (Σ w)² / Σ w².
        interval: It covers the value with probability `confidence`, under `assumptions`.
        method: Of the interval. `reason` says why it was used.
        reward_range: The least and greatest possible reward, which are infinite if they are not known.
        rows: How many decisions with an outcome were used.
        value: The estimate that goes with the interval.
        difference: The policy's mean reward less the baseline's, with its own `difference_interval`.
        policy: This and `baseline` are in words.
    """

    ipw: float | None
    snipw: float | None
    dm: float
    dr: float | None
    ess: float | None
    interval: tuple[float, float]
    confidence: float
    method: str
    reward_range: tuple[float, float]
    rows: int
    value: float = math.nan
    difference: float | None = None
    difference_interval: tuple[float, float] | None = None
    reason: str = ""
    policy: str = "the policy"
    baseline: str | None = None

    @property
    def _subject(self) -> str:
        return self.policy[0].upper() + self.policy[1:]

    def _draw(self, ax: "Axes | None") -> "Figure":
        from seqtask_lab.support import plotting

        panels = [([(self._subject, self.value, self.interval)], f"Average {self.reward}", False)]
        if self.difference is not None and self.difference_interval is not None:
            row = f"Difference from {self.baseline}", self.difference, self.difference_interval
            panels.insert(0, ([row], f"Difference in {self.reward}; 0 is none", True))
        title = f"Estimates with {percent(self.confidence)} intervals"
        return plotting.interval_figure(panels, title, ax, self.is_rate)

    def _comparison(self, difference: float, ends: tuple[float, float]) -> str:
        if ends[0] <= 0 <= ends[1]:
            return (
                f"{self._subject} is not shown to differ from {self.baseline} in {self.reward}: the difference is "
                f"{self._change(difference)}, and plausibly anything from {self._changes(ends)}."
            )
        relation, verb, sign = ("better", "raises", 1) if ends[0] > 0 else ("worse", "lowers", -1)
        low, high = sorted(sign * end for end in ends)
        return (
            f"{self._subject} is {relation} than {self.baseline}: it {verb} {self.reward} by "
            f"{self._change(sign * difference)} (plausibly {self._changes((low, high))})."
        )

    def _verdict(self) -> pages.Page:
        level = percent(self.confidence)
        value, ends = self._level(self.value), self._levels(self.interval)
        answer = f"{self._subject} gives an average {self.reward} of {value} (plausibly {ends})."
        details = [f"“Plausibly” means a {level} confidence interval, from {self.rows:,} rows. {self.reason}"]
        table = [["", "Estimate", f"{level} interval"], [self._subject, value, ends]]
        if self.difference is not None and self.difference_interval is not None:
            details.insert(0, answer)
            answer = self._comparison(self.difference, self.difference_interval)
            row = self._change(self.difference), self._changes(self.difference_interval)
            table.insert(1, [f"Difference from {self.baseline}", *row])
        if math.isinf(self.interval[0]):
            answer = (
                f"No verdict, since the range of {self.reward} is not known: {self.policy} has an estimated average of "
                f"{value}, with no interval."
            )
            details = [self.reason]
        return pages.Page(f"What the policy does for {self.reward}", answer, details, self.figure, table)
