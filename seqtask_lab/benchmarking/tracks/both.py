"""The track `both`: bandits whose task changes, and whose outcomes arrive late and anonymous."""

from functools import partial

import numpy as np

from seqtask_envs.support.plain import Config
from seqtask_lab.benchmarking.problems import BenchmarkProblem, Instance, Track
from seqtask_lab.benchmarking.tracks import parts

ROUNDS = 2048
DEPLOYMENT = 16 * ROUNDS


def _delayed(env: Config, delay: Config) -> Instance:
    return Instance(env, [{"kind": "delayed_reward", "on_end": "drop", **delay}])


def _reward(
    random: np.random.Generator, split: str, later_gap: float = 0.1, delay: Config = parts.GEOMETRIC
) -> Instance:
    return _delayed(parts.reward_change(random, actions=4, later_gap=later_gap), delay)


def _policy_class(random: np.random.Generator, split: str) -> Instance:
    return _delayed(parts.policy_class_change(random, contexts=4), parts.GEOMETRIC)


_problem = partial(BenchmarkProblem, horizon=ROUNDS, deployment=DEPLOYMENT)

TRACK = Track(
    "both",
    "Bandits whose task changes while outcomes arrive late and anonymous, so scattered trials teach little.",
    (
        _problem(
            "both-base",
            "The reward changes. One of 4 actions leads by about 0.8 now, and any may lead by 0.1 in a deployment 16 "
            "times as long. The delay is geometric with a mean of 50 rounds.",
            _reward,
        ),
        _problem(
            "both-small-gap",
            "The later gap is 0.05 in place of 0.1. It takes more trials to find, and is worth less.",
            partial(_reward, later_gap=0.05),
        ),
        _problem(
            "both-policy-class",
            "The policy class changes in place of the reward. The worse of 2 actions is far better in 1 of 4 "
            "contexts, and an arrival does not say which context earned it.",
            _policy_class,
        ),
        _problem(
            "both-fixed",
            "The delay has no spread: it is always 50 rounds, so each outcome can be traced to its action.",
            partial(_reward, delay=parts.FIXED),
        ),
        _problem(
            "both-heavy-tail",
            "The delay is Pareto, with a median of 50 rounds and an infinite mean.",
            partial(_reward, delay=parts.HEAVY_TAILED),
        ),
        _problem(
            "both-contaminated",
            "The stated delay is wrong for a fifth of the outcomes: 10% take up to 1,000 rounds, and 10% are lost.",
            partial(_reward, delay=parts.CONTAMINATED),
        ),
        _problem(
            "both-long-deployment",
            "The deployment is 64 times as long as the online phase, in place of 16, so heavy exploration pays.",
            _reward,
            deployment=64 * ROUNDS,
        ),
        _problem(
            "both-short-deployment",
            "The deployment is only a quarter as long as the online phase, so it is best to ignore the later task.",
            _reward,
            deployment=ROUNDS // 4,
        ),
    ),
    replicates=64,
)
