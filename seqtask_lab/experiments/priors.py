"""A fresh random instance of the env for each replicate, so that mean regret is Bayesian regret."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from seqtask_envs.runtime.streams import replicate_seeds
from seqtask_envs.support import cautions, checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Table, plain_table
from seqtask_envs.support.spaces import Env
from seqtask_lab.experiments.building import Recipe, build_env
from seqtask_lab.experiments.job import Job, Measured, Measuring, ignore
from seqtask_lab.experiments.user_code import UserFiles
from seqtask_lab.simulation.run import Tick
from wrappers.core.stack import own_env

LAWS = ("uniform", "normal", "beta", "gamma", "dirichlet", "integers")  # of NumPy's Generator

_INSTANCES = 0x1257A7CE  # in the seed, so that an agent's `default_rng(seed)` cannot draw the truth again

Draw = Callable[[np.random.Generator], object]


@dataclass(frozen=True)
class _Laws:
    """A prior as a file gives it: a law for each keyword."""

    tables: Table

    def __call__(self, random: np.random.Generator) -> Table:
        drawn = {}
        for name in sorted(self.tables):  # so that their order does not matter
            field = f"prior.{name}"
            law, keywords = checks.by_kind(
                field, self.tables[name], {law: getattr(random, law) for law in LAWS}
            )
            size = keywords.get("size", 1)
            lengths = size if isinstance(size, list) else [size]
            checks.size(field, math.prod(checks.integer(f"{field}.size", length, 1) for length in lengths))
            try:
                drawn[name] = law(**keywords)
            except (TypeError, ValueError, OverflowError) as error:
                raise InputError(f"{field}: {error}") from None
        return drawn


def draw_of(prior: object, user_files: UserFiles) -> Draw:
    """From a table of laws, a function, or `module:function`."""
    if isinstance(prior, dict):
        return _Laws(prior)
    if not (callable(prior) or (isinstance(prior, str) and ":" in prior)):
        raise InputError(
            f"prior must be a table of laws, a function or module:function, not {checks.brief(prior)}"
        )
    function = user_files.maker("prior", prior, {})
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise InputError("prior: the function must take one argument, a NumPy Generator") from None
    return function


@dataclass(frozen=True)
class Instances:
    """The env of each replicate. It depends on the seed and the replicate alone, so all agents meet the same."""

    env: Table
    wrappers: list[Table]
    draw: Draw
    seed: int
    user_files: UserFiles

    def build(self, replicate: int) -> Env:
        own_seed = int(replicate_seeds(self.seed, replicate, replicate + 1)[0])
        drawn = self.draw(np.random.default_rng([_INSTANCES, own_seed]))
        if not isinstance(drawn, Mapping):
            raise InputError(f"prior must give a dict of the env's keywords, not {checks.brief(drawn)}")
        if both := sorted(set(drawn) & set(self.env)):
            raise InputError(f"prior draws {both[0]}, which env sets too; leave it out of one")
        try:
            return build_env(self.env | plain_table(drawn), self.wrappers, self.user_files)
        except InputError as error:
            raise InputError(f"the instance that prior drew for replicate {replicate}: {error}") from None


class DrawnJob(Job):
    """Each replicate is a job of its own. `env` is the first one's."""

    def __init__(
        self, instances: Instances, online: Recipe, offline: Recipe | None, measuring: Measuring
    ) -> None:
        super().__init__(instances.build(0), online, offline, measuring)
        self._instances = instances
        self.lanes = 1
        self.calls_back = False
        self.in_python = True

    def shortened(self, rounds: int) -> "DrawnJob":
        with cautions.collected():
            return DrawnJob(self._instances, self._recipe, self._offline, self._measuring.shortened(rounds))

    def run(self, first: int, stop: int, tick: Tick = ignore, stepped: bool = False) -> Measured:
        rows = []
        with cautions.collected() as warnings:
            for replicate in range(first, stop):
                job = Job(self._instances.build(replicate), self._recipe, self._offline, self._measuring)
                if job.board.columns != self.board.columns or _horizon(job.env) != _horizon(self.env):
                    raise InputError(
                        f"prior: the instance of replicate {replicate} has another horizon, or other metrics or "
                        "switches, than the first; draw only what leaves those alike"
                    )
                measured = job.run(replicate, replicate + 1, tick, stepped)
                rows.append(measured.values)
                for text in measured.warnings:
                    cautions.warn(text)
        return Measured(np.concatenate(rows), warnings)


def _horizon(env: Env) -> int | None:
    own = own_env(env)
    return None if own is None else own.schedule.online_rounds
