"""What happens when the task changes and outcomes arrive late and anonymous."""

from collections.abc import Iterator

from seqtask_lab.studies.evidence import Claim, Evidence, listed, mean, ratio

QUICK_REPLICATES = 200
MIXING, BLOCKS, GAP = "uniform mixing, plain means", "blocks, block learner", 0.05


def claims(data: Evidence) -> Iterator[Claim]:
    mixing = {
        f"mean delay {d}": mean(data("simple_regret", MIXING, mean=d, alpha=0.4)) for d in data.levels("mean")
    }
    prompt, *late = mixing.values()
    yield Claim(
        "Both together: delay stops uniform mixing from serving the next task",
        f"With α = 0.4, simple regret is under 2% of the gap ({GAP}) without delay, and over 10% with it",
        listed(mixing),
        prompt.below(0.02 * GAP) and all(each.above(0.1 * GAP) for each in late),
        "frontier",
    )
    blocks = {
        f"mean delay {d}": mean(data("simple_regret", BLOCKS, mean=d, length=2000))
        for d in data.levels("mean")
    }
    cost = ratio(*(data("cumulative_regret", agent, mean=200, length=2000) for agent in (BLOCKS, MIXING)))
    yield Claim(
        "Both together: exploring in blocks serves the next task under every delay, and costs less",
        "With blocks of 2,000, simple regret is under 5% of the gap, for less cumulative regret than mixing",
        listed({**blocks, "share of mixing's regret": cost}),
        all(each.below(0.05 * GAP) for each in blocks.values()) and cost.below(1),
        "frontier",
    )
    short, enough = (mean(data("simple_regret", BLOCKS, mean=d, length=500)) for d in (200, 20))
    yield Claim(
        "Both together: a block must outlast the delay, so delay moves the frontier towards more regret",
        "Blocks of 500 leave under 10% of the gap at a mean delay of 20, and over 40% at 200",
        listed({"mean delay 20": enough, "mean delay 200": short}),
        enough.below(0.1 * GAP) and short.above(0.4 * GAP),
        "frontier",
    )
