"""Timing on a machine whose speed drifts: the functions compared take turns."""

import json
import statistics
import subprocess
import sys
import time
from timeit import timeit
from typing import NamedTuple

import numpy as np

ROUNDS = 5


class Row(NamedTuple):
    """One measurement, with the limit that it must keep to."""

    name: str
    value: float
    limit: str
    met: bool

    HEADER = "| Measure | Value |\n|---|---:|"

    def __str__(self):
        return f"| {self.name} | {brief(self.value)} |"

    def failure(self):
        return f"{self.name} is {brief(self.value)}, and must be {self.limit}"


def brief(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def at_least(name, value, limit):
    return Row(name, value, f"at least {limit}", value >= limit)


def at_most(name, value, limit):
    return Row(name, value, f"at most {limit}", value <= limit)


def race(rounds=ROUNDS, **runs):
    """Each function's least time and its answer. The first call, which may compile, is not timed."""
    answers = {name: run() for name, run in runs.items()}
    times = dict.fromkeys(runs, float("inf"))
    for _ in range(rounds):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            times[name] = min(times[name], time.perf_counter() - start)
    return times, answers


def paired(rounds, top, bottom):
    """The median ratio of two functions' times, side by side. A best time would favour the shorter one."""
    top(), bottom()
    return statistics.median(timeit(top, number=1) / timeit(bottom, number=1) for _ in range(rounds))


def cpu_time(function, *arguments):
    """The CPU seconds that one call takes, and its answer."""
    start = time.process_time()
    answer = function(*arguments)
    return time.process_time() - start, answer


def in_a_process(code):
    """The seconds that `code` takes in a fresh interpreter, and the peak of its memory in bytes."""
    report = "print([line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')][0])"
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\n{report}"], check=True, capture_output=True, text=True
    )
    return time.perf_counter() - start, 1024 * json.loads(done.stdout.splitlines()[-1])


def regrets(result):
    rows = result.replicates.query("metric == 'cumulative_regret'")
    return rows.loc[rows["step"] == rows["step"].max(), "value"].to_numpy()


def same_regret(name, ours, *others):
    errors = [
        abs(each.mean() - ours.mean()) / ours.std() / np.sqrt(1 / each.size + 1 / ours.size)
        for each in others
    ]
    return at_most(f"{name}: standard errors between regrets (ours {ours.mean():.1f})", max(errors), 4)
