"""Theorem 4.1 for every agent (Kang and Kumar, 2024)."""

from collections.abc import Iterator

from seqtask_lab.studies.evidence import Claim, Evidence, listed, mean

QUICK_REPLICATES = 32
GAPS = {"world A": 0.01, "world B": 0.04}


def claims(data: Evidence) -> Iterator[Claim]:
    shares = {
        agent: mean(sum(data.late_regret(agent, case=world) / gap for world, gap in GAPS.items()))  # type: ignore[arg-type]
        for agent in data.levels("agent")
    }
    yield Claim(
        "Theorem 4.1: if the loss depends on the reward, every agent has linear regret in one of two worlds",
        "The shares of late rounds on the wrong action, in world A and in world B, add up to 1 (within 4 errors)",
        listed(shares),
        all(abs(share.mean - 1) <= 4 * share.se + 1e-9 for share in shares.values()),
    )
