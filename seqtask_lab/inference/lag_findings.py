"""What `lags` finds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from seqtask_lab.inference.findings import Findings
from seqtask_lab.support import pages
from seqtask_lab.support.wording import compared, number, percent, span

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Effect:
    """What one period of an action brings beyond one of the baseline.

    Attributes:
        total: Within the maximum lag, with its `interval`.
        curve: Within 0, 1, 2, … periods, with an interval for each in `band`.
    """

    action: str
    total: float
    interval: tuple[float, float]
    curve: list[float]
    band: list[tuple[float, float]]


@dataclass(frozen=True, kw_only=True)
class Lags(Findings):
    """What `lags` returns.

    Attributes:
        effects: One for each action but the baseline; none if the log has no design.
        draws: How many times an action was drawn at random.
        block_length: The periods for which to hold each draw in the next experiment.
    """

    effects: list[Effect]
    baseline: str
    max_lag: int
    periods: int
    draws: int
    block_length: int
    confidence: float

    def _draw(self, ax: "Axes | None") -> "Figure":
        from seqtask_lab.support import plotting

        figure, axes = plotting.grid(1, 1, ax)
        panel = axes[0, 0]
        looks = plotting.styles(effect.action for effect in self.effects)
        lags = range(self.max_lag + 1)
        for effect in self.effects:
            reach = [(high - low) / 2 for low, high in effect.band]
            plotting.band(panel, lags, effect.curve, reach, effect.action, looks[effect.action])
        panel.axhline(0, color="0.4", linewidth=0.8)
        plotting.scale(panel, "x", lags, spread=float("inf"))
        panel.set(
            xlabel="Periods after the action", ylabel=plotting.wrapped(f"Extra {self.reward} so far", 35)
        )
        note = f"Bands are {100 * self.confidence:g}% intervals at each lag."
        return plotting.finish(figure, f"What one period brings beyond one of {self.baseline}", note, ax)

    def _clause(self, effect: Effect) -> str:
        verb = compared(effect.interval, "brings more", "brings less", "is not shown to bring more or less")
        return (
            f"{effect.action} {verb} {self.reward} than one of {self.baseline} (the difference is "
            f"{number(effect.total)}, and plausibly {span(effect.interval)})"
        )

    def _verdict(self) -> pages.Page:
        return pages.Page(
            title=f"The effect on {self.reward} over time",
            answer=f"One period of {'; one of '.join(map(self._clause, self.effects))}.",
            details=[
                f"These are the totals within {self.max_lag:,} periods of the action, from {self.periods:,} periods "
                f"and {self.draws:,} random draws. “Plausibly” means a {percent(self.confidence)} confidence interval."
            ],
            figure=self.figure,
            table=[
                ["Action", f"Extra {self.reward}", f"{percent(self.confidence)} interval"],
                *([effect.action, number(effect.total), span(effect.interval)] for effect in self.effects),
            ],
        )
