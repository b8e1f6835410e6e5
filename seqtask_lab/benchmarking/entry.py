"""Checking what a user enters in the benchmark, and finding the tracks that it can play."""

import functools
import hashlib
import inspect
import json
from collections.abc import Callable, Mapping

from agents.catalogue import ONLINE
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Config, plain_dict
from seqtask_envs.support.warnings import collect_warnings
from seqtask_lab.benchmarking.baselines import BASELINES
from seqtask_lab.benchmarking.job import ProblemJob, error_text
from seqtask_lab.benchmarking.players import AgentPlayer, Player
from seqtask_lab.benchmarking.problems import BenchmarkProblem, Track
from seqtask_lab.benchmarking.scoring import Trial
from seqtask_lab.benchmarking.tracks import TRACKS, VERSION
from seqtask_lab.benchmarking.training import TrainPlayer
from seqtask_lab.experiments.user_code import UserFiles
from seqtask_lab.experiments.workers import limited_threads

Place = tuple[str, str]  # the names of a track and of one of its problems

_CONTINUOUS = "control"  # the one track whose observations and actions are not Discrete


class _CannotPlay(Exception):
    """Says on which problem an entry failed when it was tried out, and why. Its cause is the entry's own exception."""


class Entry:
    """An agent or a `train` function, checked. The arguments are those of `benchmark`.

    Attributes:
        name: What tables call it.
        described: The agent's table or the function's name, as JSON data.
        user_files: The user's modules and files that it depends on.
    """

    def __init__(self, agent: object, train: object, name: object) -> None:
        if (agent is None) == (train is None):
            raise InputError(
                "give either an agent or a train function" + ("" if agent is None else ", not both")
            )
        own_name: object = None
        if isinstance(agent, str) and agent in BASELINES:
            own_name, baseline = agent, BASELINES[agent]
            agent, train = baseline.agent, baseline.train
        self.user_files = UserFiles(None)
        self._new_player: Callable[[Trial, UserFiles], Player]
        if train is None:
            table = _table_of(agent)
            own_name = table.pop("name", own_name)
            code = self.user_files.maker("agent", table["kind"], ONLINE)
            self._new_player = functools.partial(AgentPlayer, table)
            entered: Config = {"agent": table}
        else:
            code = _checked_train(self.user_files.function("train", train))
            self._new_player = functools.partial(TrainPlayer, code)
            entered = {"train": code}
        self._is_train = train is not None
        self._code = code
        chosen = next(each for each in (name, own_name, _default_name(entered, code)) if each is not None)
        if not isinstance(chosen, str) or not chosen.strip():
            raise InputError(f"name must be text, not {checks.brief(chosen)}")
        self.name = chosen
        self.described: Config = json.loads(json.dumps(entered, default=self.user_files.describe))

    def key(self, problem: BenchmarkProblem, split: str) -> str:
        """Return a digest that names the stored work of this entry on one `problem` and `split`."""
        parts = json.dumps([self.described, VERSION, problem.name, split], sort_keys=True)
        return hashlib.sha256(parts.encode()).hexdigest()[:16]

    def jobs(self, chosen: list[str] | None, split: str) -> tuple[dict[Place, ProblemJob], dict[str, str]]:
        """Return a job for each problem of the `chosen` tracks, and the reason for each track that is left out.

        With None, the tracks that the entry cannot play are left out, unless a fault in its code may be the cause.
        Otherwise none is left out. A track that can neither be played nor left out raises `InputError`.
        """
        jobs: dict[Place, ProblemJob] = {}
        refusals: dict[str, _CannotPlay] = {}

        @functools.cache
        def can_play(name: str) -> bool:
            try:
                jobs.update(self._jobs_of(TRACKS[name], split))
            except _CannotPlay as refusal:
                refusals[name] = refusal
            return name not in refusals

        def may_be_left_out(name: str) -> bool:
            # Code that raises on one track, and plays another with the same kinds of spaces, probably has a fault.
            alike = [other for other in TRACKS if (other == _CONTINUOUS) == (name == _CONTINUOUS)]
            is_refused = isinstance(refusals[name].__cause__, InputError)
            return chosen is None and bool(jobs) and (is_refused or not any(map(can_play, alike)))

        for name in [name for name in chosen or TRACKS if not can_play(name)]:
            if not may_be_left_out(name):
                playable = ", ".join(filter(can_play, TRACKS))
                others = (
                    f"It can play {playable}" if playable else f"It can play no other track{self._hint()}"
                )
                raise InputError(
                    f"{self.name} cannot play the track {name}: {refusals[name]}. {others}"
                ) from refusals[name].__cause__
        return jobs, {name: str(refusal) for name, refusal in refusals.items()}

    def _jobs_of(self, track: Track, split: str) -> dict[Place, ProblemJob]:
        """Try the entry out on a `track`, and return its jobs, or raise `_CannotPlay`.

        A `train` function is tried on the first problem alone, since a call may be costly, or open a log of its own.
        """
        jobs: dict[Place, ProblemJob] = {}
        for problem in track.problems:
            trial = Trial(problem, split, 0)
            try:
                with collect_warnings(), limited_threads():  # the run itself gives the same warnings again
                    player = self._new_player(trial, self.user_files)
                    if not (self._is_train and jobs):
                        player.try_out(trial)
            except Exception as error:
                raise _CannotPlay(
                    f"on the problem {problem.name}, {error_text(error).rstrip('.')}"
                ) from error
            jobs[track.name, problem.name] = ProblemJob(player, trial, split)
        return jobs

    def _hint(self) -> str:
        if self._is_train or self._code in ONLINE.values():
            return ""
        return (
            ". An agent is built from a task, and has act(observation) and observe(observation, reward, terminated, "
            "truncated, info). If it is a function that steps an env itself, give it as train"
        )


def _table_of(agent: object) -> Config:
    """Return `agent`, a kind or a table, as a new table."""
    if isinstance(agent, Mapping) and "kind" in agent:
        return plain_dict(agent)
    if isinstance(agent, str) or (callable(agent) and (isinstance(agent, type) or not hasattr(agent, "act"))):
        return {"kind": agent}
    raise InputError(
        "each replicate builds its own agent, so give a kind such as \"ucb\", a class, or a dict with a 'kind' and its "
        f"keywords, not {checks.brief(agent)}"
    )


def _default_name(entered: Config, code: Callable[..., object]) -> str:
    """Return what to call an entry without a name: its algorithm, its kind, or the name of its `code`."""
    table = entered.get("agent", {})
    kind = table.get("algorithm", "PPO") if table.get("kind") == "sb3" else table.get("kind")
    if isinstance(kind, str) and ":" not in kind:
        return kind
    code = code.func if isinstance(code, functools.partial) else code
    name = getattr(code, "__name__", "agent")
    return code.__module__ if name == "train" and code.__module__ != "__main__" else name


def _checked_train(train: Callable[..., object]) -> Callable[..., object]:
    try:
        inspect.signature(train).bind(None, None)
    except TypeError:
        raise InputError("train must be a function of two arguments, the env and a seed") from None
    return train
