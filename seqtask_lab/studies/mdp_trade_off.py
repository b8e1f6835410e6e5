"""Checks on which way of exploring an MDP best serves a later task at equal cumulative regret, and where it loses."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from seqtask_envs.support.arrays import Floats
from seqtask_lab.experiments.grid_figure import plot_grid
from seqtask_lab.experiments.result import Result
from seqtask_lab.studies.evidence import Claim, Evidence, every, listed, mean, ratio

QUICK_REPLICATES = 12
VARIANTS = ("P", "P_bar")
UNIFORM = ("uniform steps", "uniform episodes")
COVERAGE = "coverage"


def over_variants(data: Evidence, metric: str, agent: str, case: str) -> Floats:
    """Return each replicate's `metric` for `agent` in `case`, as the mean over both variants in `data`."""
    return np.asarray(np.mean([data(metric, agent, case=case, variant=each) for each in VARIANTS], axis=0))


def claims(data: Evidence) -> Iterator[Claim]:
    """Check that coverage beats uniform exploration at equal cost, and that simpler agents can match or beat it."""

    def now(agent: str, case: str) -> Floats:
        return over_variants(data, "cumulative_regret", agent, case)

    def later(agent: str, case: str) -> Floats:
        return over_variants(data, "simple_regret", agent, case)

    for case in data.names("case"):
        costs = [ratio(now(COVERAGE, case), now(agent, case)) for agent in UNIFORM]
        yield Claim(
            f"MDPs, {case}: at equal cumulative regret, coverage serves the later task better than uniform exploration",
            "Its cumulative regret is within 10% of each mixture's, and its simple regret over both variants is less",
            listed({agent: mean(later(agent, case)) for agent in (COVERAGE, *UNIFORM)})
            + f"; ratios of cumulative regret: {costs[0]} and {costs[1]}",
            every(cost.within(0.9, 1.1) for cost in costs)
            & every(mean(later(agent, case) - later(COVERAGE, case)).above(0) for agent in UNIFORM),
            "frontier",
        )
    objectives = {
        case: ratio(*(over_variants(data, "objective", agent, case) for agent in (COVERAGE, "PSRL")))
        for case in data.names("case")
    }
    yield Claim(
        "MDPs: coverage loses to PSRL alone if the later task is short",
        "With T′ = T / 10, its objective CR + T′ · SR is over 1.5 times PSRL's",
        listed(objectives),
        every(each.above(1.5) for each in objectives.values()),
        "frontier",
    )
    cost = ratio(now("UCBVI", "grid"), now("less coverage", "grid"))
    excess = mean(later("UCBVI", "grid") - later("less coverage", "grid"))
    yield Claim(
        "MDPs, grid: UCBVI with no added exploration rivals PSRL with coverage",
        "Its cumulative regret is within 10% of that of coverage with α = 0.03, and its simple regret over both "
        "variants is less than 0.01 higher, a fifth of the gap ε",
        listed({"ratio of cumulative regret": cost, "excess of simple regret": excess}),
        cost.within(0.9, 1.1) & excess.below(0.01),
        "frontier",
    )
    flattered, exposed = (data("simple_regret", "PSRL", case="grid", variant=each) for each in VARIANTS)
    yield Claim(
        "MDPs, grid: one variant alone flatters PSRL, whose later policy favours the far goal that it has seldom seen",
        "Its simple regret is less under P, where the far goal is the better, than under P̄",
        listed({"P": mean(flattered), "P̄": mean(exposed)}),
        mean(exposed - flattered).above(0),
        "grid",
    )


def figures(result: Result) -> dict[str, Figure]:
    """Draw the grid under PSRL and each mixture, for a sixth of the replicates of `result`."""
    experiment = result.experiment
    grid = experiment["cases"][1]
    drawn = {
        "env": experiment["env"] | grid["env"],
        "agents": grid["agents"][:4],
        "sweep": experiment["sweep"],
        "seed": experiment["seed"],
    }
    return {"grid": plot_grid(drawn, replicates=max(experiment["replicates"] // 6, 1))}
