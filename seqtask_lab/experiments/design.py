"""An experiment made ready to run: every setting built and checked, with equal jobs shared."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from seqtask_envs.checks import InputError
from seqtask_lab.experiments import schema
from seqtask_lab.experiments.building import build_env, offline_recipe, online_recipe
from seqtask_lab.experiments.job import Job
from seqtask_lab.experiments.schema import Table
from seqtask_lab.experiments.settings import Setting, expand, refuse_repeats
from seqtask_lab.experiments.user_code import Surroundings
from wrappers.stack import delay_layers, schedule_holder


@dataclass(frozen=True)
class Series:
    """One agent in one setting, and the key of the job that gives its numbers."""

    agent: str
    labels: Table
    key: str


class Design:
    """
    Attributes:
        resolved: The experiment with its defaults filled in, as JSON holds it.
    """

    def __init__(self, source: schema.Source) -> None:
        self.experiment, folder = schema.load(source)
        self.surroundings = Surroundings(folder)
        self.jobs: dict[str, Job] = {}
        self.series: list[Series] = []
        self._envs: dict[str, Any] = {}
        settings = expand(self.experiment)
        envs = [self._guarded(setting, self._env, setting) for setting in settings]
        horizons = [holder and holder.schedule.online_rounds for holder in map(schedule_holder, envs)]
        longest = max(horizons) if all(horizons) else None
        for setting, env, horizon in zip(settings, envs, horizons, strict=True):
            self._guarded(setting, self._add, setting, env, horizon, longest)
        self.resolved: Table = json.loads(self._text(self.experiment.model_dump(exclude_none=True)))

    @staticmethod
    def _guarded(setting: Setting, work: Any, *arguments: Any) -> Any:
        try:
            return work(*arguments)
        except InputError as error:
            raise InputError(f"{setting.where}{error}") from error.__cause__

    def _text(self, value: Any) -> str:
        return json.dumps(value, default=self.surroundings.describe)

    def _key(self, *parts: Any) -> str:
        """Equal for equal tables, in any order of keys. A Python object equals only itself."""

        def name(value: Any) -> str:
            described = self.surroundings.describe(value)
            return described if ":" in described else f"{described}@{id(value)}"

        return hashlib.sha256(json.dumps(parts, sort_keys=True, default=name).encode()).hexdigest()[:16]

    def _env(self, setting: Setting) -> Any:
        if (key := self._key(setting.env, setting.wrappers)) not in self._envs:
            self._envs[key] = build_env(setting.env, setting.wrappers, self.surroundings)
        return self._envs[key]

    def _add(self, setting: Setting, env: Any, horizon: int | None, longest: int | None) -> None:
        if not setting.agents:
            raise InputError("agents: the experiment needs at least one, under [[agents]]")
        checkpoints, env_key = (
            _checkpoints(setting.checkpoints, horizon, longest),
            self._key(setting.env, setting.wrappers),
        )
        names = [_name(f"agents[{index}]", table) for index, table in enumerate(setting.agents)]
        refuse_repeats("agents (give each its own name)", "name", names)
        for index, (name, table) in enumerate(zip(names, setting.agents, strict=True)):
            field, table = f"agents[{index}]", {key: value for key, value in table.items() if key != "name"}
            key = self._key(env_key, table, checkpoints, self.experiment.seed)
            if key not in self.jobs:
                offline = _offline_table(field, env, table.pop("offline", None))
                learner = offline and offline_recipe(f"{field}.offline", offline, self.surroundings)
                online = online_recipe(field, table, self.surroundings)
                self.jobs[key] = Job(env, online, learner, checkpoints, self.experiment.seed)
            self.series.append(Series(name, setting.labels, key))


def _name(field: str, table: Table) -> str:
    name = table.get("name", getattr(table.get("kind"), "__name__", str(table.get("kind"))))
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"{field}.name must be text, not {name!r}")
    return name


def _offline_table(field: str, env: Any, given: Any) -> Any:
    holder = schedule_holder(env)
    if holder is not None and holder.schedule.deploys:
        summed = any(layer.delay_model.mode == "aggregated" for layer in delay_layers(env))
        return given or (None if summed else schema.DEFAULT_TABLES["offline"])
    if given is not None:
        raise InputError(f"{field}.offline: this env has no later task to learn a policy for")
    return None


def _checkpoints(given: list[int] | None, horizon: int | None, longest: int | None) -> tuple[int, ...]:
    """By default 10, 20, 50, 100, ... and the horizon. Where horizons differ, each takes those that it reaches."""
    if given is None:
        if horizon is None:
            raise InputError(
                "checkpoints is needed on another suite's env: the last is the number of steps to run"
            )
        given = [digit * 10**power for power in range(1, len(str(horizon))) for digit in (1, 2, 5)] + [
            horizon
        ]
    elif longest is not None and max(given) > longest:
        raise InputError(
            f"checkpoints: {max(given):,} is beyond the online phase, whose horizon is {longest:,}"
        )
    return tuple(sorted({min(step, horizon or step) for step in given}))
