"""A plan, and how it reads."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from seqtask_lab.inference.findings import Findings
from seqtask_lab.support import pages
from seqtask_lab.support.wording import number, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Plan(Findings):
    """Two ways to explore on top of the `algorithm`; use either. An objective is CR + T' · SR, in units of reward.

    A pilot with no design gives no plan: `alpha`, `min_pulls` and `worth_exploring` are None, and the figures NaN.

    Attributes:
        alpha: The share of rounds to play uniformly.
        objective: With `alpha`; `objective_se` is its standard error.
        min_pulls: Or, the least count for each action, in each context that the present policy tells apart.
        floor_objective: With `min_pulls`.
        paper_alpha: The three-regime rule of Xu, Zhang and Murphy (2024), which gives `paper_objective`.
        ucb_objective: With no added exploration.
        price_now: The regret that `alpha` adds in the online phase.
        gain_later: The regret that it saves in the deployment.
        sigma: The reward's standard deviation. The simulated UCB is `UCB(scale=2 * sigma)`.
        frontier: Every amount that was tried.
        floor: For Thompson sampling, `alpha` as the least probability of each action, for `ClippedThompson`.
        chance_best: With `alpha`, the chance that the next policy takes the best action; `ucb_chance_best` is without.
        worth_exploring: Whether some `alpha` beats none by more than the simulation's noise. If not, `alpha` is 0.
    """

    alpha: float | None = None
    objective: float = math.nan
    objective_se: float = math.nan
    min_pulls: int | None = None
    floor_objective: float = math.nan
    paper_alpha: float = math.nan
    paper_objective: float = math.nan
    ucb_objective: float = math.nan
    price_now: float = math.nan
    gain_later: float = math.nan
    sigma: float = math.nan
    frontier: pd.DataFrame = field(default_factory=pd.DataFrame)
    algorithm: str = "ucb"
    floor: float | None = None
    chance_best: float = math.nan
    ucb_chance_best: float = math.nan
    worth_exploring: bool | None = None
    horizon: int = 0
    deploy_horizon: int = 0

    def in_words(self) -> str:
        """The recommendation, and what it does for the next policy."""
        return self.answer if self.alpha is None else f"{self.answer} {self._chances()}"

    def _recommendation(self) -> str:
        if not self.alpha:
            return "Add no exploration: no amount beats none by more than the simulation's noise."
        advice = f"Choose the action at random in {percent(self.alpha)} of the rounds"
        if self.floor is not None:
            advice = f"Give every action a probability of at least {percent(self.floor)}"
        price = (
            f"about {number(self.price_now)} units of {self.reward}"
            if self.price_now > 0
            else "nothing measurable"
        )
        return f"{advice}, which costs {price} now and saves about {number(self.gain_later)} later."

    def _chances(self) -> str:
        without = f", against {self.ucb_chance_best:.1%} without" if self.worth_exploring else ""
        return f"The next policy then takes the best action with a chance of {self.chance_best:.1%}{without}."

    def _draw(self, ax: "Axes | None") -> "Figure":
        from seqtask_lab.planning.figure import frontier_figure

        assert self.alpha is not None
        assert self.min_pulls is not None
        return frontier_figure(
            self.frontier, self.alpha, self.min_pulls, self.paper_alpha, self.floor is not None, ax
        )

    def _verdict(self) -> pages.Page:
        choices = {
            "No added exploration": self.ucb_objective,
        }
        if self.worth_exploring:
            choices["The recommended exploration"] = self.objective
        if self.min_pulls:
            choices[f"At least {self.min_pulls:,} rounds of each action"] = self.floor_objective
        return pages.Page(
            title="How much to explore",
            answer=self._recommendation(),
            details=[
                self._chances(),
                f"The trial has {self.horizon:,} rounds, and its lessons then serve {self.deploy_horizon:,} more. "
                "The figures are simulated. They count the reward that is lost by not knowing the best action from the "
                "start.",
            ],
            figure=self.figure,
            table=[
                ["Design", "Reward lost in all"],
                *([name, number(lost)] for name, lost in choices.items()),
            ],
        )
