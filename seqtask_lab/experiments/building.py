"""Envs and agents from their tables."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from agents.around import Around
from agents.catalogue import OFFLINE, ONLINE
from agents.checker import takes_seed
from agents.interface import Agent
from seqtask_envs import ENVS, checks
from seqtask_envs.checks import InputError
from seqtask_envs.task import Task
from seqtask_lab.experiments.schema import DEFAULT_TABLES, Table
from seqtask_lab.experiments.user_code import Surroundings
from wrappers.catalogue import WRAPPERS


def build_env(env: Table, wrappers: list[Table], surroundings: Surroundings) -> gym.Env[Any, Any]:
    keywords = dict(env)
    if not isinstance(name := keywords.pop("id", None), str):
        raise InputError(f"env.id is needed: one of {', '.join(ENVS)}, or another Gymnasium id")
    if ":" not in name:
        checks.choice("env.id", name, [*ENVS, *gym.registry])
    if name.split(":")[-1] in ENVS:
        if "max_episode_steps" in keywords:
            raise InputError("env.max_episode_steps: set the horizon, or the checkpoints, instead")
        if isinstance(keywords.get("log"), str):
            keywords["log"] = surroundings.file("env.log", keywords["log"])
    try:
        built = gym.make(name, **{"disable_env_checker": True, **keywords})
    except (InputError, TypeError, ImportError, gym.error.Error) as error:
        raise InputError(f"env: {error}") from None
    for index, table in enumerate(wrappers):
        make, keywords = _split(f"wrappers[{index}]", table, WRAPPERS, surroundings)
        built = checks.call(f"wrappers[{index}]", make, built, **keywords)
    return built


def _split(
    field: str, table: Any, kinds: dict[str, Callable[..., Any]], surroundings: Surroundings
) -> tuple[Callable[..., Any], Table]:
    table = {"kind": table} if isinstance(table, str) else table
    if not isinstance(table, dict) or "kind" not in table:
        raise InputError(
            f"{field} must be a table with a 'kind' ({', '.join(kinds)}), not {checks.brief(table)}"
        )
    keywords = dict(table)
    return surroundings.maker(f"{field}.kind", keywords.pop("kind"), kinds), keywords


@dataclass(frozen=True)
class Recipe:
    """How to build an agent from a task and a seed."""

    field: str
    make: Callable[..., Any]
    keywords: Table
    base: "Recipe | None" = None

    def build(self, task: Task, seed: int) -> Any:
        keywords = {**self.keywords, "seed": seed} if takes_seed(self.make) else dict(self.keywords)
        first: Any = task
        if self.base is not None:
            # A bundled base is driven by the outer agent's stream. Any other draws for itself, so differently.
            first = self.base.build(task, seed if self.base.make in ONLINE.values() else seed ^ 0x5BD1E995)
            if "env" in inspect.signature(self.make).parameters:
                keywords["env"] = task
        agent = checks.call(self.field, self.make, first, **keywords)
        if not isinstance(agent, Agent):
            raise InputError(f"{self.field}: {type(agent).__name__} needs the methods act and observe")
        return agent


def online_recipe(field: str, table: Any, surroundings: Surroundings) -> Recipe:
    make, keywords = _split(field, table, ONLINE, surroundings)
    if "seed" in keywords:
        raise InputError(f"{field}.seed: each replicate seeds its agent; set the experiment's seed instead")
    if make is ONLINE["sb3"] and isinstance(keywords.get("path"), str):
        keywords["path"] = surroundings.file(f"{field}.path", keywords["path"]).read_bytes()
    if not (isinstance(make, type) and issubclass(make, Around)):
        return Recipe(field, make, keywords)
    return Recipe(
        field,
        make,
        keywords,
        online_recipe(f"{field}.base", keywords.pop("base", DEFAULT_TABLES["base"]), surroundings),
    )


def offline_recipe(field: str, table: Any, surroundings: Surroundings) -> Recipe:
    return Recipe(field, *_split(field, table, OFFLINE, surroundings))
