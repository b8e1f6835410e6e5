"""Runs the benchmarks, or those named, and prints Markdown tables. It needs Linux and the dev extra."""

import sys

import commands
import families
import learners
import live
import python_agents
import simulator
import sizes
import stepping

PARTS = [
    families.families,
    simulator.rivals,
    simulator.own_agents,
    python_agents.plain_agents,
    python_agents.own_learners,
    simulator.cores,
    simulator.delays,
    simulator.scaling,
    sizes.growth,
    sizes.saving,
    learners.trees,
    learners.populations,
    live.journal,
    stepping.agents,
    stepping.envs,
    commands.start_up,
    commands.large_logs,
    commands.cold,
]

if __name__ == "__main__":
    parts = {part.__name__: part for part in PARTS}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"unknown: {', '.join(unknown)}; choose from {', '.join(parts)}")
    missed = False
    header = None
    for name in sys.argv[1:] or parts:
        for row in parts[name]():
            if header != row.HEADER:
                header = row.HEADER
                print(f"\n{header}")
            print(row, flush=True)
            missed |= not row.met
    sys.exit(missed)
