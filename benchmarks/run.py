"""Runs the benchmarks, or those named, and prints Markdown tables. It needs Linux and the dev extra.

It fails if a row is past its regression limit, which stands beside that row's code.
"""

import sys

import commands
import episodic
import families
import first_steps
import inferring
import learners
import live
import python_agents
import scoring
import simulator
import sizes
import stepping

from seqtask_envs.jit import linking

PARTS = [
    families.families,
    simulator.rivals,
    simulator.own_agents,
    python_agents.plain_agents,
    python_agents.own_learners,
    simulator.cores,
    simulator.delays,
    simulator.scaling,
    episodic.planners,
    episodic.episodic_agents,
    episodic.episodic_growth,
    episodic.toy_text,
    sizes.growth,
    sizes.saving,
    learners.trees,
    learners.populations,
    live.journal,
    stepping.agents,
    stepping.envs,
    inferring.inferring,
    first_steps.first_steps,
    first_steps.first_episodes,
    commands.start_up,
    commands.csv_files,
    commands.large_logs,
    commands.cold,
    scoring.finite_tracks,
    scoring.control_track,
]

if __name__ == "__main__":
    parts = {part.__name__: part for part in PARTS}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"unknown: {', '.join(unknown)}; choose from {', '.join(parts)}")
    # Each untimed first call then leaves nothing to compile. `first_steps` times the default.
    linking.COMPILE_AFTER = 0
    failures = []
    header = None
    for name in sys.argv[1:] or parts:
        for row in parts[name]():
            if header != row.HEADER:
                header = row.HEADER
                print(f"\n{header}")
            print(row, flush=True)
            failures += [] if row.met else [row.failure()]
    sys.exit("\n".join(failures) or None)
