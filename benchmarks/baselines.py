"""Runs the benchmark's baselines, or those named, and writes the results that ship in the package.

Finished work is kept in build/baselines, so it resumes if it is stopped. Delete that folder after changing the source.
"""

import argparse
import re
import time
from pathlib import Path

import seqtask_lab
from seqtask_lab.benchmarking.baselines import BASELINES
from seqtask_lab.benchmarking.result import BASELINE_RESULTS

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(BASELINES))
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    for name in arguments.names:
        baseline, stem, started = BASELINES[name], re.sub(r"\W+", "-", name.lower()), time.perf_counter()
        result = seqtask_lab.benchmark(
            name,
            tracks=baseline.tracks,
            replicates=baseline.replicates,
            workers=arguments.workers,
            out=Path("build", "baselines", stem),
        )
        result.save(BASELINE_RESULTS / f"{stem}.json")
        print(f"{name}: {result.score:.3f}, in {time.perf_counter() - started:.0f} s", flush=True)
