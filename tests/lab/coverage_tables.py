"""The manual's tables of coverage, for `make results`. The tests run a part of each."""

import contextlib
from functools import partial

import numpy as np
import pandas as pd

from seqtask_envs import InputError
from seqtask_lab import evaluate
from tests.lab import simulated_logs
from tests.lab.simulated_logs import B_LESS_A, uniform
from tests.lab.test_decisions import people, thompson
from tests.lab.test_lags import CASES, intervals

LOGS = 500
SERIES = 1000
LAG_DESIGNS = {
    "plain, each period": "randomised each period",
    "plain": "randomised in blocks of 20",
    "drift": "a drifting baseline",
    "greedy": "drift, and mostly greedy",
    "sticky": "drift, and apt to repeat the last action",
    "unequal delays": "a different delay for each action",
}


def ucb(random, alpha, gain, skewed=False, rows=2000):
    pulls = np.zeros((LOGS, 2))
    totals = np.zeros((LOGS, 2))
    steps = []
    for step in range(1, rows + 1):
        bonus = np.sqrt(2 * np.log(step) / np.maximum(pulls, 1e-9))
        lead = np.diff(totals / np.maximum(pulls, 1) + bonus)[:, 0]
        chance = alpha / 2 + (1 - alpha) * (np.sign(lead) + 1) / 2
        arm = 1 * (random.random(LOGS) < chance)
        if skewed:
            reward = (1 + gain * arm) * random.lognormal(-0.5, 1, LOGS)
        else:
            reward = 1 * (random.random(LOGS) < 0.4 + gain * arm)
        pulls[range(LOGS), arm] += 1
        totals[range(LOGS), arm] += reward
        steps.append([arm, reward, np.where(arm, chance, 1 - chance)])
    return [pd.DataFrame(log, columns=["arm", "y", "p"]) for log in np.transpose(steps, (2, 0, 1))]


def in_contexts(random, gain):
    parts = thompson(random, 20 * LOGS, gain, rows=100)
    for first in range(0, len(parts), 20):
        log = pd.concat(parts[first : first + 20]).assign(x=np.arange(20).repeat(100))
        yield log.sort_index(kind="stable").reset_index(drop=True)


def adaptive_people(random, gain):
    """Each person has a Thompson sampler of their own."""
    count = 40 * LOGS
    level = random.uniform(-0.2, 0.2, count)
    own_effect = random.uniform(-0.3, 0.3, count)

    def means(arm):
        return 0.4 + 0.1 * random.integers(2, size=count) + level + (arm - 0.5) * own_effect + gain * arm

    parts = thompson(random, count, floor=0.1, rows=50, means_of=means)
    for first in range(0, count, 40):
        log = pd.concat(parts[first : first + 40]).assign(who=np.arange(40).repeat(50))
        yield log.sort_index(kind="stable").reset_index(drop=True)


def designs(random):
    """Each has its name, the true difference, what is said of the design, and the logs."""
    for gain in (0, 0.2):
        yield "uniform", gain, {}, (uniform(random, gain) for _ in range(LOGS))
    for floor, gain in ((0.05, 0), (0.05, 0.2), (0.01, 0)):
        yield f"Thompson, floor {floor}", gain, {"floor": floor}, thompson(random, LOGS, gain, floor)
    yield "Thompson, no floor", 0.2, {}, thompson(random, LOGS, 0.2, 0)[:100]
    for alpha in (0.1, 0.01):
        for gain in (0, 0.2):
            yield f"UCB, α = {alpha}", gain, {"floor": alpha / 2}, ucb(random, alpha, gain)
    yield "Thompson in 20 contexts", 0.1, {"floor": 0.05, "context": "x"}, in_contexts(random, 0.1)
    for share in (0.5, 0.9):
        yield (
            f"rare clicks, a share of {share}",
            0,
            {},
            (uniform(random, 0, 4000, 0.005, share) for _ in range(LOGS)),
        )
    yield "rare clicks, Thompson", 0.005, {"floor": 0.05}, thompson(random, LOGS, 0.005, 0.05, 4000, 0.005)
    yield "lognormal, uniform", 0.5, {}, ucb(random, 1, 0.5, skewed=True)
    yield "lognormal, UCB", 0, {"floor": 0.05}, ucb(random, 0.1, 0, skewed=True)
    for name, by_person in (("rows randomised", False), ("people randomised", True)):
        yield (
            f"people, {name}",
            0.05,
            {"person": "who"},
            (people(random, 0.05, by_person) for _ in range(LOGS)),
        )
    yield (
        "people, each with their own Thompson",
        0.05,
        {"person": "who", "floor": 0.1},
        adaptive_people(random, 0.05),
    )


def answered(function, logs):
    """The answers on the logs that pass the checks. A table of its own has the rate of false alarms."""
    logs = list(logs)
    answers = []
    for log in logs:
        with contextlib.suppress(InputError):
            answers.append(function(log))
    assert len(answers) >= 0.99 * len(logs)
    return answers


def summary(ends, truth):
    low, high = np.transpose(ends)
    return f"{((low <= truth) & (truth <= high)).mean():.3f} | {np.median(high - low):.3g}"


def differences():
    rows = ["| Design | True difference | Method | Coverage | Width |", "|---|---:|---|---:|---:|"]
    for name, gain, design, logs in designs(np.random.default_rng(0)):
        found = answered(partial(evaluate, propensity="p", final=True, **design, **B_LESS_A), logs)
        method = pd.Series([each.method for each in found]).mode()[0]
        ends = [each.difference_interval for each in found]
        rows.append(f"| {name} | {gain} | `{method}` | {summary(ends, gain)} |")
    return "\n".join([*rows, ""])


def lags():
    rows = [
        f"| {LAG_DESIGNS[name]} | {summary(intervals(case[0], SERIES), 2)} |" for name, case in CASES.items()
    ]
    return "\n".join(["| Design | Coverage | Width |", "|---|---:|---:|", *rows, ""])


def any_time():
    """For always playing the worse action."""
    rows = ["| α | Coverage | Width |", "|---|---:|---:|"]
    worse = partial(evaluate, policy="always:0", action="arm", reward="y", propensity="p")
    for alpha in (1, 0.1, 0.01, 0):
        logs = ucb(np.random.default_rng(0), alpha, 0.2, rows=1000)
        ends = [each.interval for each in answered(worse, logs)]
        rows.append(f"| {alpha} | {summary(ends, 0.4)} |")
    return "\n".join([*rows, ""])


def hard_designs():
    rows = ["| Design | Refused | Coverage of the rest |", "|---|---:|---:|"]
    for name, design in simulated_logs.HARD.items():
        refused, covered = simulated_logs.outcomes(design, LOGS)
        coverage = "" if refused.all() else f"{covered[~refused].mean():.3f}"
        rows.append(f"| {name} | {refused.mean():.3f} | {coverage} |")
    return "\n".join([*rows, ""])


def sound_logs():
    counts = {name: simulated_logs.refusals(name, LOGS) for name in simulated_logs.SOUND}
    rows = [f"| {name} | {count} |" for name, count in counts.items()]
    total = f"| all {LOGS * len(counts):,} logs | {sum(counts.values())} |"
    return "\n".join([f"| Log | Refused in {LOGS:,} |", "|---|---:|", *rows, total, ""])


TABLES = {
    "differences": differences,
    "lags": lags,
    "any-time": any_time,
    "hard-designs": hard_designs,
    "sound-logs": sound_logs,
}
