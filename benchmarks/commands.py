"""Whole commands, in fresh processes."""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from measure import at_most, in_a_process, race
from pyarrow import csv

import seqtask_lab

COLUMNS = {"context": "site", "action": "arm", "reward": "y", "reward_range": (0, 1), "propensity": "p"}
SMALL = 'replicates = 100\nenv = {id = "TwoTaskBandit-v0", horizon = 1000}\nagents = [{kind = "ucb"}]\n'


def seqtask(*arguments, **environment):
    start = time.perf_counter()
    command = [sys.executable, "-m", "seqtask_lab", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return time.perf_counter() - start


def start_up():
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "small.toml").write_text(SMALL)
        times, _ = race(
            help=lambda: seqtask("--help"),
            run=lambda: seqtask("run", file, "--out", Path(folder) / uuid.uuid4().hex),
        )
    yield at_most("seconds for seqtask --help", times["help"], 0.15)
    yield at_most("seconds for a second small run, figures included", times["run"], 3.9)


def cold():
    """Each with an empty compile cache."""
    commands = {
        "run two-task --out {}": 19,
        "plan --horizon 100000 --deploy-horizon 1000000 --gap 0.05 --sigma 0.5": 18,
        "reproduce --quick --out {}": 290,
        "reproduce --out {}": 535,
    }
    for command, limit in commands.items():
        with tempfile.TemporaryDirectory() as folder:
            seconds = seqtask(
                *(word.format(f"{folder}/out") for word in command.split()), NUMBA_CACHE_DIR=folder
            )
        yield at_most(
            f"seconds for {command.split(' --out')[0].split(' --horizon')[0]}, compilation included",
            seconds,
            limit,
        )


def _write_log(folder, rows, random):
    """Write a simulated log and a policy as CSV files, and return their paths."""
    log, policy = Path(folder) / "log.csv", Path(folder) / "policy.csv"
    policy.write_text("site,arm,probability\n" + "".join(f"site {i},{i % 5},1\n" for i in range(20)))
    sites = pa.array([f"site {i}" for i in range(20)]).take(random.integers(20, size=rows))
    numbers = {
        "arm": random.integers(5, size=rows),
        "p": random.uniform(0.19, 0.21, rows),
        "y": random.random(rows),
        "who": random.integers(rows // 5, size=rows),
    }
    csv.write_csv(pa.table({"site": sites, **numbers}), log)
    return log, policy


def csv_files():
    with tempfile.TemporaryDirectory() as folder:
        log, policy = _write_log(folder, 2_000_000, np.random.default_rng(0))
        evaluate = partial(seqtask_lab.evaluate, policy=policy, **COLUMNS)
        times, _ = race(3, file=lambda: evaluate(log), arrow=lambda: evaluate(csv.read_csv(log).to_pandas()))
    yield at_most(
        "time to evaluate a CSV of 2 million rows / Arrow's read_csv and evaluate",
        times["file"] / times["arrow"],
        2,
    )


def large_logs():
    measured = []
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for rows in (1_000_000, 10_000_000):
            log, policy = _write_log(folder, rows, random)
            call = f"seqtask_lab.evaluate({str(log)!r}, {str(policy)!r}, **{COLUMNS})"
            measured.append(min(in_a_process(f"import seqtask_lab; {call}") for _ in range(2)))
            if rows == 1_000_000:
                lines = log.read_text().split("\n")
                lines[rows // 2] += ","
                log.write_text("\n".join(lines))
                ragged = min(in_a_process(f"import seqtask_lab; {call}") for _ in range(2))
        compared = call.replace("**", "baseline='always:0', person='who', final=True, floor=0.19, **")
        seconds, peak = in_a_process(f"import seqtask_lab; {compared}")
    yield at_most("time for a million rows with one trailing comma / none", ragged[0] / measured[0][0], 1.35)
    yield at_most("seconds for 10 million rows with a baseline and people", seconds, 65)
    yield at_most("GB for that", peak / 1e9, 4.1)
    yield at_most("seconds to evaluate a CSV of 10 million rows", measured[1][0], 37)
    yield at_most("GB to evaluate it", measured[1][1] / 1e9, 3.5)
    yield at_most("its time / that of 1 million rows", measured[1][0] / measured[0][0], 11)
