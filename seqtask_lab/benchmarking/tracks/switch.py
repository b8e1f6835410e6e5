"""The track `switch`: bandits whose log must also serve a later task (Xu, Zhang and Murphy, 2024)."""

from functools import partial

import numpy as np

from seqtask_lab.benchmarking.problems import BenchmarkProblem, Instance, Track
from seqtask_lab.benchmarking.tracks import parts

ROUNDS = 2048
DEPLOYMENT = 32 * ROUNDS


def _reward(
    random: np.random.Generator,
    split: str,
    actions: int = 2,
    later_gap: float = 0.05,
    first_gap: float = 0.8,
    contexts: int = 1,
) -> Instance:
    return Instance(parts.reward_change(random, actions, later_gap, first_gap, contexts))


def _policy_class(random: np.random.Generator, split: str) -> Instance:
    return Instance(parts.policy_class_change(random, contexts=128))


_problem = partial(BenchmarkProblem, horizon=ROUNDS, deployment=DEPLOYMENT)

TRACK = Track(
    "switch",
    "Bandits whose task changes: what an agent logs while it earns now must also choose a good policy for later.",
    (
        _problem(
            "switch-base",
            "The reward changes. One of 2 actions leads by about 0.8 now, and either may lead by 0.05 in a deployment "
            "32 times as long, so the action that is poor now is worth some trials.",
            _reward,
        ),
        _problem(
            "switch-small-gap",
            "The later gap is 0.03 in place of 0.05. It takes more trials to find, and is worth less.",
            partial(_reward, later_gap=0.03),
        ),
        _problem(
            "switch-large-gap",
            "The later gap is 0.1 in place of 0.05. A few more trials find it, and missing it costs twice as much.",
            partial(_reward, later_gap=0.1),
        ),
        _problem(
            "switch-cheap-trials",
            "The first task's gap is about 0.4 in place of 0.8, so a trial of the poor action costs half as much.",
            partial(_reward, first_gap=0.4),
        ),
        _problem(
            "switch-four-actions",
            "There are 4 actions in place of 2. Three are poor now, and any of the four may be the best later.",
            partial(_reward, actions=4),
        ),
        _problem(
            "switch-contexts",
            "There are 2 contexts in place of 1, each with its own best action in each task.",
            partial(_reward, contexts=2),
        ),
        _problem(
            "switch-policy-class",
            "The policy class changes in place of the reward: only the later policy may use the context. The action "
            "that is worse on average is far better in 32 of the 128 contexts.",
            _policy_class,
        ),
        _problem(
            "switch-long-deployment",
            "The deployment is 128 times as long as the online phase, in place of 32, so heavy exploration pays.",
            _reward,
            deployment=128 * ROUNDS,
        ),
        _problem(
            "switch-short-deployment",
            "The deployment is only as long as the online phase, so it is best to ignore the later task.",
            _reward,
            deployment=ROUNDS,
        ),
    ),
    replicates=96,
)
