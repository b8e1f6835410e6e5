"""Checks on where `LagPSRL` beats crediting the latest episode, where it does not, and that its regret grows."""

from collections.abc import Iterator

import numpy as np

from seqtask_lab.studies.evidence import Claim, Estimate, Evidence, every, listed, mean, ratio

QUICK_REPLICATES = 12
REGRET = "cumulative_regret"
LAGS = "LagPSRL"
SUMS = "LagPSRL, sums alone"
PRESETS = ("span", "decoy", "river")
SPREAD = ("geometric", "Pareto")


def claims(data: Evidence) -> Iterator[Claim]:
    """Check LagPSRL against the naive agent under each delay, with and without the counts of arrivals."""

    def share(case: str, agent: str = LAGS) -> Estimate:
        return ratio(data(REGRET, agent, case=case), data(REGRET, "naive", case=case))

    fixed = {preset: share(f"{preset}, fixed") for preset in PRESETS}
    yield Claim(
        "Late returns: under a long fixed delay, LagPSRL is far better than crediting the latest episode",
        "With a delay of 500 episodes, it has under a quarter of the naive agent's regret on each instance",
        listed(fixed),
        every(each.below(0.25) for each in fixed.values()),
    )
    spread = {
        case: share(case) for case in (f"{preset}, {delay}" for preset in PRESETS[:2] for delay in SPREAD)
    }
    yield Claim(
        "Late returns: under a spread delay, LagPSRL is better on the two instances that have features",
        "It has under 0.8 times the naive agent's regret",
        listed(spread),
        every(each.below(0.8) for each in spread.values()),
    )
    tie, loss = (share("river, Pareto", agent) for agent in (LAGS, SUMS))
    yield Claim(
        "Late returns: on river under a Pareto delay, LagPSRL only ties the naive agent, and loses from sums alone",
        "Its regret is 0.75 to 1.33 times the naive agent's, and over 1.33 times from sums alone",
        listed({LAGS: tie, SUMS: loss}),
        tie.within(0.75, 1.33) & loss.above(1.33),
    )
    cases = [f"{preset}, {delay}" for preset in PRESETS for delay in SPREAD]
    price = ratio(
        *(np.sum([data(REGRET, agent, case=case) for case in cases], axis=0) for agent in (SUMS, LAGS))
    )
    yield Claim(
        "Late returns: under a spread delay, seeing only the sums about doubles LagPSRL's regret",
        "Added over the three instances and both spread delays, it is 1.5 to 2.5 times that with counts",
        str(price),
        price.within(1.5, 2.5),
    )
    regrets = data.table(REGRET, LAGS, case=data.names("case")[-1])
    last = max(regrets)
    yield Claim(
        "Late returns: LagPSRL's regret keeps growing under a geometric delay, even where the span condition holds",
        "On span, it is over 1.3 times as much after ten times as many episodes",
        listed({f"{step:,} episodes": mean(regrets[step]) for step in (last // 10, last)}),
        ratio(regrets[last], regrets[last // 10]).above(1.3),
    )
