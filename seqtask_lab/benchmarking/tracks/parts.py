"""What the finite tracks share: a jitter for the means, bandits with two tasks, delays, and a shuffle of states."""

import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.plain import Config

JITTER = 0.03


def jittered(random: np.random.Generator, means: ArrayLike) -> Floats:
    """Return `means`, each moved by its own uniform amount of at most `JITTER`."""
    return np.add(means, random.uniform(-JITTER, JITTER, np.shape(means)))


def later_level(random: np.random.Generator) -> float:
    """Draw the level of a later task's means. It varies widely, so one mean alone does not say if it is the best."""
    return random.uniform(0.35, 0.65)


def reward_change(
    random: np.random.Generator, actions: int, later_gap: float, first_gap: float = 0.8, contexts: int = 1
) -> Config:
    """Draw a bandit whose reward changes from its first outcome to its second.

    Args:
        random: The source of the draws.
        actions: The number of actions.
        later_gap: By how much one action leads the others in the later task. All are equally likely to be that one.
        first_gap: By about how much one action leads the others in the first task.
        contexts: The number of contexts. Each has its own leaders, and both tasks' policies may tell them apart.
    """
    first_leads, later_leads = np.eye(actions)[random.integers(actions, size=(2, contexts))] - 0.5
    first = jittered(random, 0.5 + first_gap * first_leads)
    later = later_level(random) + later_gap * later_leads
    return {"id": "TwoTaskBandit-v0", "means": np.stack([first, later], axis=-1)}


def policy_class_change(random: np.random.Generator, contexts: int) -> Config:
    """Draw a bandit with two actions, whose policy must ignore the context at first and may use it later.

    One action leads by about 0.8 in three quarters of the `contexts`, and the other does in the rest.
    """
    leaders = (random.permutation(contexts) < contexts // 4).astype(int)
    means = jittered(random, 0.1 + 0.8 * np.eye(2)[leaders])
    tasks = [{"policy_class": "context_free"}, {"policy_class": "full"}]
    return {"id": "TwoTaskBandit-v0", "means": means[..., None], "tasks": tasks}


def with_shuffled_states(random: np.random.Generator, mdp: Config) -> Config:
    """Return the keywords of `mdp` with its states in a random order, so that a state's number says nothing of it."""
    order = random.permutation(len(mdp["start"]))
    tables = {name: mdp[name][order] for name in ("means", "features", "start") if name in mdp}
    return mdp | tables | {"transitions": mdp["transitions"][order][..., order]}


# The delays of the tracks `delay`, `both` and `mdp-delay`, as the keywords of an env or of `DelayedReward`
_STATED = {"kind": "geometric", "mean": 50}
GEOMETRIC: Config = {"delay": _STATED}
FIXED: Config = {"delay": 50}
HEAVY_TAILED: Config = {"delay": {"kind": "pareto", "scale": 50 / 3, "shape": 0.5}}  # the median is 50
CONTAMINATED: Config = {
    "stated_delay": _STATED,
    "delay": {
        "kind": "mixture",
        "components": [_STATED, {"kind": "uniform", "low": 0, "high": 1000}, {"kind": "never"}],
        "weights": [0.8, 0.1, 0.1],
    },
}
SUMS_ALONE: Config = {"delay": _STATED, "mode": "aggregated"}
NO_DELAY: Config = {"delay": 0}
