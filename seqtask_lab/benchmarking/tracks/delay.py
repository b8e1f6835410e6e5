"""The track `delay`: bandits whose rewards arrive late and anonymous (Kang and Kumar, 2024)."""

from functools import partial

import numpy as np

from seqtask_envs.model import presets
from seqtask_envs.support.plain import Config
from seqtask_lab.benchmarking.problems import BenchmarkProblem, Instance, Track
from seqtask_lab.benchmarking.tracks import parts

ROUNDS = 2048
MEANS = (0.8, 0.65, 0.5, 0.35, 0.2)


def _five_actions(random: np.random.Generator, split: str, delay: Config) -> Instance:
    return Instance({"id": "DelayedBandit-v0", "means": parts.jittered(random, MEANS), **delay})


def _one_of(random: np.random.Generator, models: list[list[float]]) -> Instance:
    truth = int(random.integers(len(models)))
    return Instance({"id": "StructuredBandit-v0", "models": models, "truth": truth, **parts.GEOMETRIC})


def _rotations(random: np.random.Generator, split: str) -> Instance:
    means = parts.jittered(random, MEANS)
    return _one_of(random, [np.roll(means, shift).tolist() for shift in range(len(means))])


def _twins(random: np.random.Generator, split: str) -> Instance:
    shared, low, high = parts.jittered(random, (0.5, 0.3, 0.7)).tolist()
    return _one_of(random, [[shared, low], [shared, high]])


def _counter_example(random: np.random.Generator, split: str) -> Instance:
    """Draw the counter-example. One θ stays the other's reverse, which is what makes their mixtures the same."""
    tables = presets.CONTEXTUAL["counter_example"]
    theta = parts.jittered(random, tables["thetas"][0])
    drawn = {"thetas": np.array([theta, theta[::-1]]), "truth": int(random.integers(2))}
    return Instance({"id": "LinearContextualBandit-v0", **tables, **drawn, **parts.GEOMETRIC})


_problem = partial(BenchmarkProblem, horizon=ROUNDS)

TRACK = Track(
    "delay",
    "Bandits whose rewards arrive late, and do not say which action earned them.",
    (
        _problem(
            "delay-base",
            "There are 5 actions, with means from about 0.2 to 0.8. The delay is geometric with a mean of 50 rounds.",
            partial(_five_actions, delay=parts.GEOMETRIC),
        ),
        _problem(
            "delay-fixed",
            "The delay has no spread: it is always 50 rounds, so each reward can be traced to its action.",
            partial(_five_actions, delay=parts.FIXED),
        ),
        _problem(
            "delay-heavy-tail",
            "The delay is Pareto, with a median of 50 rounds and an infinite mean.",
            partial(_five_actions, delay=parts.HEAVY_TAILED),
        ),
        _problem(
            "delay-contaminated",
            "The stated delay is wrong for a fifth of the rewards: 10% take up to 1,000 rounds, and 10% are lost.",
            partial(_five_actions, delay=parts.CONTAMINATED),
        ),
        _problem(
            "delay-sums",
            "Only the sum of each round's arrivals is seen, so a reward of 0 looks the same as no arrival.",
            partial(_five_actions, delay=parts.SUMS_ALONE),
        ),
        _problem(
            "delay-none",
            "The delay is 0, so it is best to ignore it. This measures what an agent's caution costs.",
            partial(_five_actions, delay=parts.NO_DELAY),
        ),
        _problem(
            "delay-models",
            "The agent is told 5 candidate models, one of which is true. Every action tells them all apart.",
            _rotations,
        ),
        _problem(
            "delay-twin-models",
            "The agent is told 2 candidate models of 2 actions. They agree on the action that one of them prefers, "
            "so an agent that only follows its best guess may never learn that it is wrong.",
            _twins,
        ),
        _problem(
            "delay-counter-example",
            "A linear bandit with 2 contexts and 2 candidate models. The span condition of Kang and Kumar (2024) "
            "holds, yet under one model's best policy both predict the same mixture of rewards. The two models "
            "agree in one context, so about half of the score needs no data.",
            _counter_example,
        ),
    ),
    replicates=64,
)
