"""What a benchmark problem and a track are, and how a problem gives each replicate an instance of its own."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from seqtask_envs.engine.streams import replicate_seed
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.plain import Config

SPLITS = ("test", "tune")

# For each bandit, the table that has an axis of actions, and which axis that is
_ACTION_AXES = {
    "TwoTaskBandit-v0": ("means", 1),
    "DelayedBandit-v0": ("means", 0),
    "StructuredBandit-v0": ("models", 1),
    "LinearContextualBandit-v0": ("features", 1),
}
_MDPS = ("TwoTaskMDP-v0", "DelayedMDP-v0")
_MDP_TABLES = ("transitions", "means", "features")  # each is [state][action]...

_INSTANCE_STREAM = (
    0xBE7C4  # salts the seed, so that an agent's `default_rng(seed)` cannot redraw the instance
)


class Returns(NamedTuple):
    """The mean returns of an episode, under one task, that score 0 and 1 where the optimum cannot be computed."""

    uniform: float
    reference: float


@dataclass(frozen=True)
class Instance:
    """The env that one replicate of a problem plays.

    Attributes:
        env: The env's `id` and its keywords, as in an experiment. seqtask's envs are given by their tables and never
            by a preset, so that their actions can be shuffled. The problem supplies their horizons.
        wrappers: The wrappers, innermost first, as in an experiment.
        returns: On another library's env, the `Returns` of the first task, and of the later one if there is one.
    """

    env: Config
    wrappers: list[Config] = field(default_factory=list)
    returns: tuple[Returns, ...] = ()


@dataclass(frozen=True)
class BenchmarkProblem:
    """A family of instances that tests one thing.

    Attributes:
        name: A short name, which no other problem of any track has.
        tests: One or two sentences that tell a reader what it tests.
        draw: Draws an instance, given a NumPy `Generator` and the name of the split.
        horizon: The length of the online phase, in a bandit's rounds or else in episodes.
        deployment: For how many rounds or episodes the later task's policy counts; 0 if the task does not change.
    """

    name: str
    tests: str
    draw: Callable[[np.random.Generator, str], Instance]
    horizon: int
    deployment: int = 0

    def seed(self, split: str) -> int:
        """Return the seed from which the replicates of this problem, on one `split`, get their own."""
        return zlib.crc32(f"{self.name} {split}".encode())

    def instance(self, split: str, replicate: int) -> Instance:
        """Return the instance that every agent meets in this `replicate`, with any discrete actions shuffled."""
        own_seed = replicate_seed(self.seed(split), replicate)
        random = np.random.default_rng([_INSTANCE_STREAM, own_seed])
        drawn = self.draw(random, split)
        if drawn.returns:
            return drawn
        horizons = {"horizon": self.horizon} | (
            {"deploy_horizon": self.deployment} if self.deployment else {}
        )
        return replace(drawn, env=drawn.env | _shuffled_tables(drawn.env, random) | horizons)


@dataclass(frozen=True)
class Track:
    """A set of problems that share a difficulty and a kind of env.

    Attributes:
        name: The name that users choose it by.
        tests: A sentence that says what its problems have in common.
        problems: Its problems, which count equally.
        replicates: How many times each problem is played.
    """

    name: str
    tests: str
    problems: tuple[BenchmarkProblem, ...]
    replicates: int


def _shuffled_tables(env: Config, random: np.random.Generator) -> dict[str, Floats]:
    """Return the tables of `env` with the actions in a random order, which in an MDP differs from state to state."""
    if env["id"] in _MDPS:
        states, actions = np.shape(env["transitions"])[:2]
        orders = random.permuted(np.tile(np.arange(actions), (states, 1)), axis=1)
        rows = np.arange(states)[:, None]
        return {name: np.asarray(env[name])[rows, orders] for name in _MDP_TABLES if name in env}
    name, axis = _ACTION_AXES[env["id"]]
    return {name: random.permutation(np.asarray(env[name]), axis=axis)}
