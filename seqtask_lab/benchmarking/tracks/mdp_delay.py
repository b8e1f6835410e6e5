"""The track `mdp-delay`: finite MDPs whose returns arrive late and anonymous (Kang and Kumar, 2024, section 5.2)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.plain import Config
from seqtask_lab.benchmarking.problems import BenchmarkProblem, Instance, Track
from seqtask_lab.benchmarking.tracks import parts

EPISODES = 2048
MEANS = ((0.1, 0.3), (0.7, 0.9))  # of the two actions in a poor state, and in a rich one
STEERING = 0.9  # the probability that an action leads to the state that it aims at


def _two_features(means: Floats) -> Floats:
    return np.stack([means, 1 - means], axis=-1)


def _four_features(means: Floats) -> Floats:
    return np.eye(means.size).reshape(*means.shape, -1)


def _ladder(
    random: np.random.Generator,
    split: str,
    stages: int = 3,
    delay: Config = parts.GEOMETRIC,
    features: Callable[[Floats], Floats] | None = None,
) -> Instance:
    """Draw an MDP with a poor and a rich state at each stage, in which each action aims at one of the next two.

    In half of the states before the last stage, the action that pays more aims at the poor state, so a greedy
    policy is not the best.

    Args:
        random: The source of the draws.
        split: The name of the split, which makes no difference to the family.
        stages: The number of steps in an episode.
        delay: The env's keywords for its delay.
        features: Turns one stage's means into the features that agents are told; by default they are told none.
            The features come in a random order, so they do not say which of them pays.
    """
    states = 2 * stages
    start = np.zeros(states)
    start[:2] = 0.5
    transitions = np.tile(start, (states, 2, 1))  # where the last stage leads does not matter
    aims = np.array([[STEERING, 1 - STEERING], [1 - STEERING, STEERING]])  # [action][poor or rich]
    for state, is_reversed in enumerate(random.permutation(states - 2) % 2):
        following = state // 2 * 2 + 2
        transitions[state] = 0
        transitions[state, :, following : following + 2] = aims[::-1] if is_reversed else aims

    means = parts.jittered(random, MEANS)
    tables = {"transitions": transitions, "means": np.tile(means, (stages, 1)), "start": start}
    if features is not None:
        tables["features"] = np.tile(random.permutation(features(means), axis=-1), (stages, 1, 1))
    return Instance(
        parts.with_shuffled_states(random, {"id": "DelayedMDP-v0", "stages": stages, **tables, **delay})
    )


_problem = partial(BenchmarkProblem, horizon=EPISODES)

TRACK = Track(
    "mdp-delay",
    "Finite MDPs in which an episode's return arrives whole, some episodes late, and does not say which earned it.",
    (
        _problem(
            "mdp-delay-base",
            "Each of 3 stages has a rich and a poor state, and the action that pays more may lead to the poor one. "
            "The delay is geometric with a mean of 50 episodes.",
            _ladder,
        ),
        _problem(
            "mdp-delay-deep",
            "An episode has 6 stages in place of 3, so twice as many decisions share one return.",
            partial(_ladder, stages=6),
        ),
        _problem(
            "mdp-delay-fixed",
            "The delay has no spread: it is always 50 episodes, so each return can be traced to its episode.",
            partial(_ladder, delay=parts.FIXED),
        ),
        _problem(
            "mdp-delay-heavy-tail",
            "The delay is Pareto, with a median of 50 episodes and an infinite mean.",
            partial(_ladder, delay=parts.HEAVY_TAILED),
        ),
        _problem(
            "mdp-delay-contaminated",
            "The stated delay is wrong for a fifth of the returns: 10% take up to 1,000 episodes, and 10% are lost.",
            partial(_ladder, delay=parts.CONTAMINATED),
        ),
        _problem(
            "mdp-delay-sums",
            "Only the sum of the returns that arrive after each episode is seen, and not how many there are.",
            partial(_ladder, delay=parts.SUMS_ALONE),
        ),
        _problem(
            "mdp-delay-none",
            "The delay is 0, so it is best to ignore it. This measures what an agent's caution costs.",
            partial(_ladder, delay=parts.NO_DELAY),
        ),
        _problem(
            "mdp-delay-span",
            "The agent is told 2 features in which the rewards are linear. The span condition of Kang and Kumar "
            "(2024) holds: at each stage, the best policy's features span both directions.",
            partial(_ladder, features=_two_features),
        ),
        _problem(
            "mdp-delay-no-span",
            "The agent is told 4 features in which the rewards are linear. The span condition fails: at each stage, "
            "the best policy's features span only 2 directions.",
            partial(_ladder, features=_four_features),
        ),
    ),
    replicates=48,
)
