"""Turning an experiment into jobs: one for each distinct agent and env, built and checked before any work starts.

With a `prior`, each replicate runs on a fresh random instance of the env, so mean regret is Bayesian regret.
"""

import contextlib
import hashlib
import inspect
import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from seqtask_envs.engine.mdp_env import MDPEnv
from seqtask_envs.engine.streams import replicate_seed
from seqtask_envs.model.wrapped_tasks import tasks_of
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config, plain_dict
from seqtask_envs.support.spaces import Env
from seqtask_envs.support.warnings import collect_warnings, warn
from seqtask_lab.experiments import schema
from seqtask_lab.experiments.building import Recipe, build_env, extra_metrics, offline_recipe, online_recipe
from seqtask_lab.experiments.job import Job, Measured, Measuring, ignore
from seqtask_lab.experiments.schema import Setting, check_distinct, expand
from seqtask_lab.experiments.user_code import UserFiles
from seqtask_lab.simulation.returns import exact_scorers
from seqtask_lab.simulation.run import Tick
from wrappers.core.stack import delay_layers, own_env

DISTRIBUTIONS = (
    "uniform",
    "normal",
    "beta",
    "gamma",
    "dirichlet",
    "integers",
)  # methods of NumPy's Generator

_PRIOR_STREAM = (
    0x1257A7CE  # salts the seed, so that an agent's `default_rng(seed)` cannot redraw the instance
)

Sampler = Callable[[np.random.Generator], object]


@dataclass(frozen=True)
class _KeywordDistributions:
    """A prior in the form that a file gives: a NumPy distribution for each of some keywords of the env."""

    tables: Config

    def __call__(self, random: np.random.Generator) -> Config:
        drawn = {}
        for name in sorted(self.tables):  # so that their order does not matter
            field = f"prior.{name}"
            distribution, keywords = checks.by_kind(
                field,
                self.tables[name],
                {distribution: getattr(random, distribution) for distribution in DISTRIBUTIONS},
            )
            size = keywords.get("size", 1)
            lengths = size if isinstance(size, list) else [size]
            checks.size(field, math.prod(checks.integer(f"{field}.size", length, 1) for length in lengths))
            try:
                drawn[name] = distribution(**keywords)
            except (TypeError, ValueError, OverflowError) as error:
                raise InputError(f"{field}: {error}") from None
        return drawn


def prior_sampler(prior: object, user_files: UserFiles) -> Sampler:
    """Return a function that draws env keywords from `prior`: a dict of distributions, a function or its name."""
    if isinstance(prior, dict):
        return _KeywordDistributions(prior)
    if not (callable(prior) or (isinstance(prior, str) and ":" in prior)):
        raise InputError(
            f"prior must be a dict of distributions, a function or module:function, not {checks.brief(prior)}"
        )
    function = user_files.maker("prior", prior, {})
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise InputError("prior: the function must take one argument, a NumPy Generator") from None
    return function


@dataclass(frozen=True)
class PriorInstances:
    """The random env of each replicate under a prior.

    An instance depends only on the seed and the replicate's index, so all agents meet the same instances.

    Attributes:
        env: The env's id and its fixed keywords.
        wrappers: The wrappers that go around each instance.
        draw: Draws the other keywords from a NumPy `Generator`.
        seed: The experiment's seed.
        user_files: Resolves references to the user's classes and files.
    """

    env: Config
    wrappers: list[Config]
    draw: Sampler
    seed: int
    user_files: UserFiles

    def build(self, replicate: int) -> Env:
        """Draw and build the env of the replicate with this index."""
        own_seed = replicate_seed(self.seed, replicate)
        drawn = self.draw(np.random.default_rng([_PRIOR_STREAM, own_seed]))
        if not isinstance(drawn, Mapping):
            raise InputError(f"prior must give a dict of the env's keywords, not {checks.brief(drawn)}")
        if both := sorted(set(drawn) & set(self.env)):
            raise InputError(f"prior draws {both[0]}, which env sets too; leave it out of one")
        try:
            return build_env(self.env | plain_dict(drawn), self.wrappers, self.user_files)
        except InputError as error:
            raise InputError(f"the instance that prior drew for replicate {replicate}: {error}") from None


class PriorJob(Job):
    """A job whose env is drawn afresh from `instances` for each replicate. Its `env` is the first replicate's.

    The other arguments are those of `Job`.
    """

    def __init__(
        self, instances: PriorInstances, online: Recipe, offline: Recipe | None, measuring: Measuring
    ) -> None:
        super().__init__(instances.build(0), online, offline, measuring)
        self._instances = instances
        self._job_arguments = online, offline, measuring
        self.lanes = 1
        self.runner = self.runner._replace(compiled_env=None, calls_back=False)  # Python builds each instance

    def run(self, first: int, stop: int, tick: Tick = ignore, stepped: bool = False) -> Measured:
        """Run replicates `first` to `stop - 1` as `Job.run` does, but each on its own instance of the env."""
        rows = []
        with collect_warnings() as warnings:
            for replicate in range(first, stop):
                job = Job(self._instances.build(replicate), *self._job_arguments)
                if job.board.columns != self.board.columns or _horizon(job.env) != _horizon(self.env):
                    raise InputError(
                        f"prior: the instance of replicate {replicate} differs from the first in its horizon, "
                        "metrics or task switches; draw only keywords that leave those unchanged"
                    )
                measured = job.run(replicate, replicate + 1, tick, stepped)
                rows.append(measured.values)
                for text in measured.warnings:
                    warn(text)
        return Measured(np.concatenate(rows), warnings)


def _horizon(env: Env) -> int | None:
    own = own_env(env)
    return None if own is None else own.schedule.online_rounds


@dataclass(frozen=True)
class ResultSeries:
    """One agent in one setting: its name, the setting's labels, and the key of the job that computes its numbers."""

    agent: str
    labels: Config
    key: str


class ExperimentDesign:
    """An experiment that is ready to run, with every env, agent and learner built once and checked.

    Args:
        source: The path of an experiment file, a bundled study's name, or a dict.

    Attributes:
        experiment: The validated experiment.
        jobs: The jobs by key. A key is a digest of the job's env, agent, learner, checkpoints, metrics and seed.
        series: Each agent in each setting. Several share a job where a sweep does not affect the agent.
        user_files: The user's modules and files that the experiment depends on.
        resolved: The experiment with its defaults filled in, as JSON data.
        warnings: The warnings that its envs, agents and learners gave while they were built.
    """

    def __init__(self, source: schema.Source) -> None:
        self.jobs: dict[str, Job] = {}
        self.series: list[ResultSeries] = []
        self._envs: dict[str, Env] = {}
        with collect_warnings() as self.warnings:
            self.experiment, file = schema.load(source)
            self.user_files = UserFiles(file)
            self._extras = extra_metrics(self.experiment, self.user_files)
            settings = expand(self.experiment)
            envs = [self._env(setting) for setting in settings]
            horizons = [own.schedule.online_rounds if own else 0 for own in map(own_env, envs)]
            longest = max(horizons) if all(horizons) else 0
            for setting, horizon in zip(settings, horizons, strict=True):
                with _naming_errors(setting):
                    self._add(setting, _checkpoints(setting.checkpoints, horizon, longest))
            tables = self.experiment.model_dump(exclude_none=True)
            self.resolved: Config = json.loads(json.dumps(tables, default=self.user_files.describe))

    @property
    def unit(self) -> str:
        """What the checkpoints count: `"step"` or `"episode"` if they do so in every setting, or else `"round"`."""
        own = [own_env(env) for env in self._envs.values()]
        if all(env is None for env in own):
            return "step"
        return "episode" if all(isinstance(env, MDPEnv) for env in own) else "round"

    def _key(self, *parts: object) -> str:
        """Return a digest of `parts` that ignores the order of dict keys. An unnamed object equals only itself."""

        def name(value: object) -> str:
            described = self.user_files.describe(value)
            return described if ":" in described else f"{described}@{id(value)}"

        return hashlib.sha256(json.dumps(parts, sort_keys=True, default=name).encode()).hexdigest()[:16]

    def _env(self, setting: Setting) -> Env:
        """Return the setting's env, which is built only once. With a prior, it is the first replicate's."""
        key = self._key(setting.env, setting.wrappers, setting.prior)
        if key not in self._envs:
            with _naming_errors(setting):
                try:
                    if setting.prior is None:
                        self._envs[key] = build_env(setting.env, setting.wrappers, self.user_files)
                    else:
                        self._envs[key] = self._instances(setting).build(0)
                except InputError as error:
                    raise InputError(
                        f"{error}{self._shared_keywords(setting, str(error))}"
                    ) from error.__cause__
        return self._envs[key]

    def _shared_keywords(self, setting: Setting, message: str) -> str:
        """Return advice to append, if an error names a shared `env` keyword in a case that has another env."""
        shared = self.experiment.env
        is_named = any(repr(key) in message for key in shared if key != "id")
        if setting.env.get("id") == shared.get("id") or not is_named:
            return ""
        return (
            ". Every case gets the keywords of the shared env, so move that one into the cases that take it"
        )

    def _instances(self, setting: Setting) -> PriorInstances:
        draw = prior_sampler(setting.prior, self.user_files)
        return PriorInstances(setting.env, setting.wrappers, draw, self.experiment.seed, self.user_files)

    def _add(self, setting: Setting, checkpoints: tuple[int, ...]) -> None:
        """Add a series for each agent of the setting, and a job unless an equal one exists."""
        if not setting.agents:
            raise InputError("agents: the experiment needs at least one, under [[agents]]")
        env_key = self._key(setting.env, setting.wrappers, setting.prior)
        measuring = Measuring(checkpoints, self.experiment.seed, self.experiment.scoring, self._extras)
        names = [_name(f"agents[{index}]", table) for index, table in enumerate(setting.agents)]
        check_distinct("agents (give each its own name)", "name", names)
        for index, (name, table) in enumerate(zip(names, setting.agents, strict=True)):
            keywords = {key: value for key, value in table.items() if key != "name"}
            key = self._key(env_key, keywords, measuring, list(self._extras.own))  # metrics' order counts
            if key not in self.jobs:
                self.jobs[key] = self._job(
                    f"agents[{index}]", keywords, setting, self._envs[env_key], measuring
                )
            self.series.append(ResultSeries(name, setting.labels, key))

    def _job(self, field: str, keywords: Config, setting: Setting, env: Env, measuring: Measuring) -> Job:
        table = offline_table(field, env, keywords.pop("offline", None))
        offline = None if table is None else offline_recipe(f"{field}.offline", table, self.user_files)
        online = online_recipe(field, keywords, self.user_files, env)
        if setting.prior is None:
            return Job(env, online, offline, measuring)
        return PriorJob(self._instances(setting), online, offline, measuring)


@contextlib.contextmanager
def _naming_errors(setting: Setting) -> Iterator[None]:
    """Prefix any `InputError` in the block with the setting's labels."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{setting.where}{error}") from error.__cause__


def _name(field: str, table: Config) -> str:
    name = table.get("name", getattr(table.get("kind"), "__name__", str(table.get("kind"))))
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"{field}.name must be text, not {name!r}")
    return name


def offline_table(field: str, env: Env, given: object) -> object:
    """Return the learner that was `given`, or a default that suits the env, or None if none is to run."""
    own = own_env(env)
    later = tasks_of(env, any_actions=True)[0]
    if own is None or (isinstance(own, MDPEnv) and own.schedule.deploys):
        has_default = len(later) > 1 and later[-1].feedback in ("immediate", "attributed")
        if given is None and has_default and (own is not None or exact_scorers(env)):
            return {"kind": "planning"}
        return given
    if own.schedule.deploys:
        delays = [layer.delay_model for layer in delay_layers(env)]
        summed = any(model.mode == "aggregated" or model.bagged for model in delays)
        default = schema.DEFAULT_TABLES["offline"]
        if any(model.mode == "anonymous" and model.holds_back for model in delays):
            default = {"kind": "lag"}
        elif own.schedule.problem.population is not None:
            default = {"kind": "tree" if own.schedule.tasks[-1].form == "tree" else "ridge"}
        return given or (None if summed else default)
    if given is not None:
        raise InputError(f"{field}.offline: this env has no later task to learn a policy for")
    return None


def _checkpoints(given: list[int] | None, horizon: int, longest: int) -> tuple[int, ...]:
    """Return the `given` checkpoints cut to a setting's `horizon`, or by default 10, 20, 50, ... and the horizon.

    `longest` is the longest horizon of any setting. Both are 0 for an env that is not seqtask's.
    """
    if given is None:
        if not horizon:
            raise InputError(
                "checkpoints is needed for an env that is not seqtask's: the last one is the number of steps to run"
            )
        given = [digit * 10**power for power in range(1, len(str(horizon))) for digit in (1, 2, 5)]
        given.append(horizon)
    elif longest and max(given) > longest:
        raise InputError(
            f"checkpoints: {max(given):,} is beyond the online phase, whose horizon is {longest:,}"
        )
    return tuple(sorted({min(step, horizon or step) for step in given}))
