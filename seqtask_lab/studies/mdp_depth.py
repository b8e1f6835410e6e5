"""Checks on how the depth of a corridor changes what each way of exploring gains for the same cumulative regret."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from seqtask_envs.support.arrays import Floats
from seqtask_lab.experiments.result import Result
from seqtask_lab.studies.evidence import Claim, Evidence, every, listed, mean
from seqtask_lab.studies.mdp_trade_off import COVERAGE, UNIFORM, over_variants

QUICK_REPLICATES = 12
SMALL = 0.005  # a tenth of the gap ε


def claims(data: Evidence) -> Iterator[Claim]:
    """Check that uniform exploration fails with depth and coverage does not, and where the former is enough."""
    shallow, _, deep = depths = "depth 2", "depth 4", "depth 8"
    one_departure = "depth 8, leave 0.1"
    steps, episodes = UNIFORM

    def later(agent: str, case: str) -> Floats:
        return over_variants(data, "simple_regret", agent, case)

    settings = [(agent, case) for agent in data.names("agent") for case in depths] + [(steps, one_departure)]
    costs = [mean(over_variants(data, "cumulative_regret", *setting)) for setting in settings]
    covered = {case: mean(later(COVERAGE, case)) for case in depths}
    yield Claim(
        "Depth: for the same cumulative regret, coverage serves the later task at every depth",
        f"Each cumulative regret is 1,250 ± 10%, and coverage's simple regret over both variants is under {SMALL}",
        listed({**covered, "cumulative regret": f"{min(costs)} to {max(costs)}"}),
        every(cost.within(1125, 1375) for cost in costs)
        & every(each.below(SMALL) for each in covered.values()),
        "depth",
    )
    yield Claim(
        "Depth: uniform episodes fail in a deep corridor",
        f"At depth 8 their simple regret is over {SMALL}, and more than at depth 2",
        listed({case: mean(later(episodes, case)) for case in depths}),
        mean(later(episodes, deep)).above(SMALL)
        & mean(later(episodes, deep) - later(episodes, shallow)).above(0),
        "depth",
    )
    yield Claim(
        "Depth: uniform steps fall behind even at depth 2, which takes two departures from the first task's policy",
        "Their simple regret is more than coverage's at every depth",
        listed({case: mean(later(steps, case)) for case in depths}),
        every(mean(later(steps, case) - later(COVERAGE, case)).above(0) for case in depths),
        "depth",
    )
    yield Claim(
        "Depth: in a shallow corridor, coverage has little to add to uniform episodes",
        f"At depth 2 their simple regret is under {SMALL} too",
        str(mean(later(episodes, shallow))),
        mean(later(episodes, shallow)).below(SMALL),
        "depth",
    )
    yield Claim(
        "Depth: uniform steps fail with the number of departures from the first task's policy, not with the depth",
        "At depth 8 their simple regret is less with leave = 0.1, where one departure reaches the far end",
        listed({case: mean(later(steps, case)) for case in (deep, one_departure)}),
        mean(later(steps, deep) - later(steps, one_departure)).above(0),
        "depth",
    )


def figures(result: Result) -> dict[str, Figure]:
    """Draw the simple regret of `result` in each corridor."""
    return {"depth": result.plot("simple_regret", x="case", xlabel="Corridor", yscale="linear")}
