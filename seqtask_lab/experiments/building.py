"""Building envs, agents, learners and metrics from the dicts that describe them in an experiment.

Throughout, `field` is a dict's place in the experiment, such as `agents[0]`, which error messages name. `user_files`
resolves `module:Class` references and file names, and records them for the manifest.
"""

import contextlib
import importlib.metadata
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace

import gymnasium as gym

from agents.catalogue import OFFLINE, ONLINE
from agents.core.compiled_agent import AgentWrapper
from agents.core.driven_agent import DrivenAgent
from agents.core.interface import Agent, Maker, seed_keyword
from agents.episodic.mixing import EpisodicWrapper
from seqtask_envs import ENVS
from seqtask_envs.engine.scored_env import ScoredEnv
from seqtask_envs.model.task import Task
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config, plain_dict
from seqtask_envs.support.spaces import Env
from seqtask_lab.experiments.schema import DEFAULT_TABLES, Experiment
from seqtask_lab.experiments.user_code import UserFiles
from seqtask_lab.simulation.copying import copy_env
from seqtask_lab.simulation.metrics import BUILT_IN, PULLS, Extras, Metric, keywords_for
from seqtask_lab.simulation.returns import ReturnOptions
from seqtask_lab.simulation.run import RETURNS
from wrappers.catalogue import WRAPPERS
from wrappers.core.stack import own_env

_BASE_SEED_MASK = 0x5BD1E995


def build_env(env: Config, wrappers: list[Config], user_files: UserFiles) -> Env:
    """Build an env with its wrappers.

    Args:
        env: The env's `id`, which may be an env object, and the keywords for `gym.make`.
        wrappers: Each wrapper's `kind` and keywords, innermost first.
        user_files: Resolves references to the user's classes and files.
    """
    keywords = dict(env)
    name = keywords.pop("id", None)
    built = _copy_of(name, keywords) if isinstance(name, gym.Env) else _make_by_id(name, keywords, user_files)
    for index, table in enumerate(wrappers):
        field = f"wrappers[{index}]"
        make, keywords = _maker_and_keywords(field, table, WRAPPERS, user_files)
        if make in WRAPPERS.values():
            keywords = _with_own_classes(field, keywords, user_files)
        if make is WRAPPERS["outcomes"] and "function" in keywords:
            keywords["function"] = user_files.function(f"{field}.function", keywords["function"])
        wrapped = checks.call(field, make, built, **keywords)
        if not isinstance(wrapped, gym.Env):
            raise InputError(f"{field}: the wrapper returned {checks.brief(wrapped)}, which is not an env")
        built = wrapped
    return built


def _copy_of(env: Env, keywords: Config) -> Env:
    """Return a deep copy of the user's env object, so that the run never changes the original."""
    if keywords:
        raise InputError(
            f"env.{next(iter(keywords))}: an env object is made already, so it takes no keywords; give its id instead"
        )
    own = own_env(env)
    if isinstance(own, ScoredEnv) and own.held_phase is not None:
        raise InputError(
            "env: set_phase has fixed it to one phase, but an experiment runs them all; call set_phase(None) first"
        )
    return copy_env(env)


def _make_by_id(name: object, keywords: Config, user_files: UserFiles) -> Env:
    if not isinstance(name, str):
        raise InputError(f"env.id is needed: one of {', '.join(ENVS)}, or another Gymnasium id")
    if ":" not in name:
        checks.choice("env.id", name, [*ENVS, *gym.registry])
    user_files.note_env("env.id", name)
    if name.split(":")[-1] in ENVS:
        if "max_episode_steps" in keywords:
            raise InputError("env.max_episode_steps: set the horizon, or the checkpoints, instead")
        if isinstance(keywords.get("log"), str):
            keywords["log"] = user_files.file("env.log", keywords["log"])
        keywords = _with_own_classes("env", keywords, user_files)
    try:
        return gym.make(name, **{"disable_env_checker": True, **keywords})
    except (ValueError, TypeError, ImportError, gym.error.Error) as error:
        raise InputError(f"env: {error}") from None


def _with_own_classes(field: str, keywords: Config, user_files: UserFiles) -> Config:
    return {key: user_files.with_own_classes(f"{field}.{key}", value) for key, value in keywords.items()}


def _maker_and_keywords(
    field: str, table: object, kinds: Mapping[str, Maker], user_files: UserFiles
) -> tuple[Maker, Config]:
    """Split an entry into the class that its `kind` names and its other keywords. A bare kind is accepted too."""
    table = {"kind": table} if isinstance(table, str | type) else table
    if not isinstance(table, dict) or "kind" not in table:
        raise InputError(
            f"{field} must be a dict (a TOML table) with a 'kind' ({', '.join(kinds)}), not {checks.brief(table)}"
        )
    keywords = dict(table)
    return user_files.maker(f"{field}.kind", keywords.pop("kind"), kinds), keywords


@dataclass(frozen=True)
class Recipe:
    """Instructions for building a fresh agent or learner for each replicate.

    Attributes:
        field: Its place in the experiment, for error messages.
        make: Its class, or a function that builds it.
        keywords: The keywords for `make`. Each agent gets its own copy of any list or dict among them.
        base: For an agent that wraps another, the recipe of the inner agent.
    """

    field: str
    make: Maker
    keywords: Config
    base: "Recipe | None" = None

    def build(self, task: Task, seed: int) -> Agent:
        """Build the agent or learner for `task`, passing `seed` if its constructor takes one."""
        keywords = plain_dict(self.keywords) | seed_keyword(self.make, seed)
        first: Task | Agent = task
        if self.base is not None:
            first = self.base.build(task, seed if self.base.is_driven else seed ^ _BASE_SEED_MASK)
            if "env" in inspect.signature(self.make).parameters:
                keywords["env"] = task
        agent = checks.call(self.field, self.make, first, **keywords)
        if not isinstance(agent, Agent):
            raise InputError(f"{self.field}: {type(agent).__name__} needs the methods act and observe")
        return agent

    def training_for(self, steps: int) -> "Recipe":
        """Return this recipe with `steps` as the default training length of any Stable-Baselines3 model in it.

        The model's schedules, such as that of its learning rate, run over that length.
        """
        if self.make is ONLINE["sb3"]:
            return replace(self, keywords={"total_timesteps": steps, **self.keywords})
        return self if self.base is None else replace(self, base=self.base.training_for(steps))

    @property
    def is_driven(self) -> bool:
        """Whether it builds a `DrivenAgent`.

        As a base, such an agent draws from the outer agent's random stream. Any other base draws for itself, and so
        needs a seed of its own.
        """
        return isinstance(self.make, type) and issubclass(self.make, DrivenAgent)


def online_recipe(field: str, table: object, user_files: UserFiles, env: Env) -> Recipe:
    """Return the recipe for the agent that `table` describes at `field`, with its `base` agent if it wraps one.

    The default base is UCB. It is PSRL for `coverage`, and for `mixed` if `env` is a finite MDP that PSRL can play.
    """
    make, keywords = _maker_and_keywords(field, table, ONLINE, user_files)
    if "seed" in keywords:
        raise InputError(f"{field}.seed: each replicate seeds its agent; set the experiment's seed instead")
    if make is ONLINE["sb3"]:
        _note_versions(user_files, "stable-baselines3", "torch")
        if isinstance(keywords.get("path"), str):
            keywords["path"] = user_files.file(f"{field}.path", keywords["path"]).read_bytes()
    if not _takes_a_base(make):
        return Recipe(field, make, keywords)
    plans = make is ONLINE["coverage"] or (make is ONLINE["mixed"] and _suits_psrl(env))
    default = "psrl" if plans else DEFAULT_TABLES["base"]
    base = online_recipe(f"{field}.base", keywords.pop("base", default), user_files, env)
    return Recipe(field, make, keywords, base)


def _suits_psrl(env: Env) -> bool:
    try:
        ONLINE["psrl"](env)
    except InputError:
        return False
    return True


def _takes_a_base(make: Maker) -> bool:
    """Return whether `make` wraps an agent that it is given. A wrapper's subclass may build its own instead."""
    wraps = isinstance(make, type) and issubclass(make, AgentWrapper | EpisodicWrapper)
    return wraps and next(iter(inspect.signature(make).parameters), None) not in ("task", "env")


def offline_recipe(field: str, table: object, user_files: UserFiles) -> Recipe:
    """Return the recipe for the offline learner that `table` describes at `field`."""
    make, keywords = _maker_and_keywords(field, table, OFFLINE, user_files)
    if make is OFFLINE["sb3"]:
        _note_versions(user_files, "stable-baselines3", "torch")
    if make in (OFFLINE["regression"], OFFLINE["fitted_q"]):
        _note_versions(user_files, "scikit-learn")
        keywords = _with_own_classes(field, keywords, user_files)
    return Recipe(field, make, keywords)


def _note_versions(user_files: UserFiles, *libraries: str) -> None:
    """Record the versions of these libraries, so that an upgrade stops a results folder from being reused."""
    for library in libraries:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # building it will raise
            user_files.digests[library] = importlib.metadata.version(library)


def extra_metrics(experiment: Experiment, user_files: UserFiles) -> Extras:
    """Check the `metrics` of an `experiment`, and return them ready to be measured.

    Each entry is `"pulls"`, the name of a return, a function, `"module:function"`, or a dict with a `name` and such a
    function as its `kind`.
    """
    own: dict[str, Metric] = {}
    metrics = experiment.metrics or []
    named = tuple(name for name in RETURNS if name in metrics)
    for index, entry in enumerate(metrics):
        field = f"metrics[{index}]"
        table = entry if isinstance(entry, dict) else {"kind": entry}
        checks.keys(field, table, ("kind", "name"))
        if entry in (PULLS, *RETURNS):
            continue
        if isinstance(entry, str) and ":" not in entry:
            names = ", ".join(f'"{name}"' for name in (PULLS, *RETURNS))
            raise InputError(f"{field} must be {names}, a function or module:function, not {entry!r}")
        function = user_files.maker(field, table.get("kind"), {})
        name = table.get("name", getattr(function, "__name__", ""))
        if (
            not isinstance(name, str)
            or name in ("", "<lambda>", "step", *BUILT_IN, *named, *own)
            or name.startswith("pulls_")
        ):
            raise InputError(f'{field} needs a name of its own: give {{"name": ..., "kind": function}}')
        try:
            inspect.signature(function).bind(None, **keywords_for(function, None))
        except TypeError:
            raise InputError(f"{field}: {name} must take a Log, and at most `env` besides") from None
        own[name] = function
    return Extras(
        PULLS in metrics, own, ReturnOptions(named, experiment.evaluation_episodes), experiment.fit_at
    )
