"""`Log`: the record of a run, with whole outcome vectors so that a later task can score it under its own reward."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import ArrayLike

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints, Numbers
from seqtask_envs.support.checks import InputError

UNLOGGED = -1
_ROUNDING = 0.005  # of a probability that was written with two decimals
TRANSITIONS = ("observations", "next_observations", "terminated", "truncated")


@dataclass(frozen=True, eq=False)
class Log:
    """The record of a run, with one row for each step: the context, the action, its probabilities and the outcomes.

    It keeps whole outcome vectors, so a later task can score it under its own reward. Two logs are equal if they
    agree in all that both have recorded, apart from `ids`.

    Args:
        contexts: The true contexts, whatever the policy class hid.
        actions: The actions played. Where they are not indices, each is a row of numbers, and `probabilities` has no
            columns.
        probabilities: The policy's probabilities `[step][action]` when it acted; NaN where they are not known.
        outcomes: The outcome vectors `[step][outcome]`, or under delay `[arrival][outcome]`.
        rewards: What the agent received at each step; by default NaN.
        tasks: The index of each step's task; by default 0.
        episodes: The index of each step's episode; by default 0.
        arrival_steps: Under delay, the step at which each row of `outcomes` arrived; otherwise None.
        observations: The observations acted on, with any columns that the policy class hid. A `Dict` or a `Tuple` is
            flattened, without its members of no fixed size. This and the next three are None if they were not
            recorded.
        next_observations: The observation that followed each step.
        terminated: Whether each step ended its episode.
        truncated: Whether the episode was cut off after each step.
        origins: Where late rewards are attributed, the step that earned each row of `outcomes`, or −1 if that step is
            not in the log; otherwise None.
        ids: In the log of a `LiveAgent`, each decision's id; otherwise None.
        reward_range: The least and greatest reward that the first task allows, or None if that is not known.
        bagged: Whether each row of `outcomes` is the sum over several steps, as under `BaggedReward` or a delay in
            episodes. It needs `arrival_steps`.
    """

    contexts: Ints
    actions: Ints
    probabilities: Floats
    outcomes: Floats
    rewards: Floats = field(default=None)  # type: ignore[arg-type]
    tasks: Ints = field(default=None)  # type: ignore[arg-type]
    episodes: Ints = field(default=None)  # type: ignore[arg-type]
    arrival_steps: Ints | None = None
    observations: Numbers | None = None
    next_observations: Numbers | None = None
    terminated: Bools | None = None
    truncated: Bools | None = None
    origins: Ints | None = None
    ids: Ints | None = None
    reward_range: tuple[float, float] | None = None
    bagged: bool = False

    def __post_init__(self) -> None:
        steps = len(self.actions)
        columns = vars(self)
        for name in ("contexts", "tasks", "episodes"):
            columns[name] = _indices(name, np.zeros(steps) if columns[name] is None else columns[name])
        if self.arrival_steps is not None:
            columns["arrival_steps"] = _indices("arrival_steps", self.arrival_steps)
        for name, rank in (("probabilities", 2), ("outcomes", 2), ("rewards", 1)):
            columns[name] = _numbers(
                name, np.full(steps, np.nan) if columns[name] is None else columns[name], rank
            )
        columns["actions"] = (_indices if self.has_indexed_actions else _elements)("actions", self.actions)
        for name in TRANSITIONS:
            if columns[name] is not None:
                columns[name] = (_elements if name.endswith("observations") else _flags)(name, columns[name])
        if self.ids is not None:
            columns["ids"] = _indices("ids", self.ids)
        if self.reward_range is not None:
            columns["reward_range"] = checks.reward_range(self.reward_range)
        for name in ("contexts", "probabilities", "rewards", "tasks", "episodes", "ids", *TRANSITIONS):
            if columns[name] is not None and len(columns[name]) != steps:
                raise InputError(f"log.{name} has {len(columns[name])} rows for {steps} actions")
        columns["bagged"] = checks.flag("bagged", self.bagged)
        self._check_outcomes()
        if self.origins is not None:
            columns["origins"] = self._checked_origins()
        if self.has_indexed_actions:
            self._check_probabilities()

    @property
    def has_indexed_actions(self) -> bool:
        """Whether the actions are indices, as from a `Discrete` space, and not rows of numbers."""
        return bool(self.probabilities.shape[1])

    def _check_outcomes(self) -> None:
        arrivals = self.arrival_steps
        if len(self.outcomes) != len(self if arrivals is None else arrivals):
            raise InputError("log.outcomes needs a row for each step, or under delay for each arrival")
        if self.bagged and (arrivals is None or self.origins is not None):
            raise InputError(
                "log.bagged needs arrival_steps and no origins, since a sum belongs to no one step"
            )
        if arrivals is not None and ((np.diff(arrivals) < 0).any() or (arrivals >= len(self)).any()):
            raise InputError("log.arrival_steps must not fall, and must lie within the log")
        checks.refuse_cells("log.outcomes", self.outcomes, ~np.isfinite(self.outcomes), "it must be finite")

    def _checked_origins(self) -> Ints:
        origins = _indices("origins + 1", _numbers("origins", np.asarray(self.origins), 1) + 1) - 1
        if self.arrival_steps is None or origins.shape != self.arrival_steps.shape:
            raise InputError("log.origins needs an entry for each of arrival_steps")
        known = origins[origins != UNLOGGED]
        if (origins > self.arrival_steps).any() or np.unique(known).size < known.size:
            raise InputError("log.origins must name each step at most once, and none later than the arrival")
        return origins

    def paired(self) -> "Log":
        """Return a log without delay, of the steps whose attributed outcomes have arrived, each with its outcome.

        A log whose rewards are not attributed is returned as it is.
        """
        if self.origins is None:
            return self
        arrivals = np.flatnonzero(self.origins != UNLOGGED)
        arrivals = arrivals[np.argsort(self.origins[arrivals])]
        steps = self.origins[arrivals]
        names = ("contexts", "actions", "probabilities", "tasks", "episodes", "ids", *TRANSITIONS)
        columns = {name: getattr(self, name)[steps] for name in names if getattr(self, name) is not None}
        return Log(outcomes=self.outcomes[arrivals], reward_range=self.reward_range, **columns)

    def _check_probabilities(self) -> None:
        table = self.probabilities
        checks.refuse_cells("log.probabilities", table, (table < 0) | (table > 1 + 1e-6), "not in [0, 1]")
        if (self.actions >= table.shape[1]).any():
            raise InputError(f"log.probabilities needs a column for each action up to {self.actions.max()}")
        off = cannot_sum_to_one(table)
        if off.any():
            raise InputError(
                f"log.probabilities[{off.argmax()}] sums to {np.nansum(table[off.argmax()]):g}, and a row must sum to "
                "1; give NaN for a probability that is not known"
            )
        taken = self.propensities
        checks.refuse_cells(
            "log.propensities", taken, taken == 0, "an action that was taken must have had some chance"
        )

    def checked(self) -> "Log":
        """Return a copy that has been validated again, since a log's arrays can be edited."""
        return dataclasses.replace(self)

    @classmethod
    def join(cls, logs: "Sequence[Log]") -> "Log":
        """Return one log with the steps of several, whose episodes are numbered apart.

        Args:
            logs: The logs, in order. They must have the same actions, and be all delayed or all undelayed.
        """
        logs = [log for log in logs if len(log)] or logs[:1]
        if len({(log.probabilities.shape[1], log.arrival_steps is None) for log in logs}) != 1:
            raise InputError(
                "Log.join needs at least one log, and they must have the same actions, and be all delayed or none"
            )
        columns = [each.name for each in fields(cls) if each.name not in ("reward_range", "bagged")]
        names = [name for name in columns if all(getattr(log, name) is not None for log in logs)]
        parts: dict[str, list[Floats]] = {name: [] for name in names}
        offsets = {"episodes": 0, "arrival_steps": 0}
        for log in logs:
            for name, part in parts.items():
                column = getattr(log, name)
                if name == "origins":
                    column = np.where(column == UNLOGGED, UNLOGGED, column + offsets["arrival_steps"])
                part.append(column + offsets[name] if name in offsets else column)
            offsets["episodes"] += int(log.episodes.max(initial=0)) + 1
            offsets["arrival_steps"] += len(log)
        parts["outcomes"] = [rows for rows in parts["outcomes"] if len(rows)] or parts["outcomes"]
        for name, part in parts.items():
            if len({rows.shape[1:] for rows in part}) > 1:
                raise InputError(f"the logs' {name} differ in shape")
        shared = logs[0].reward_range if len({log.reward_range for log in logs}) == 1 else None
        joined = {name: np.concatenate(part) for name, part in parts.items()}
        bagged = any(log.bagged for log in logs)
        return cls(**joined, reward_range=shared, bagged=bagged)  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.actions)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Log) or (self.arrival_steps is None) != (other.arrival_steps is None):
            return False
        names = [each.name for each in fields(self) if each.name != "ids"]
        pairs = ((getattr(self, name), getattr(other, name)) for name in names)
        return all(
            mine is None or theirs is None or np.array_equal(mine, theirs, equal_nan=True)
            for mine, theirs in pairs
        )

    @property
    def propensities(self) -> Floats:
        """For each step, the probability of the action that was taken; NaN where it is not known."""
        if not self.has_indexed_actions:
            return np.full(len(self), np.nan)
        return self.probabilities[np.arange(len(self)), self.actions]


def cannot_sum_to_one(probabilities: Floats) -> Bools:
    """Flag the rows of `probabilities` that cannot sum to 1, even allowing for rounding and for NaN entries."""
    slack = min(_ROUNDING * probabilities.shape[1], 0.1)
    return np.asarray(
        (probabilities.sum(axis=1) < 1 - slack) | (np.nansum(probabilities, axis=1) > 1 + slack)
    )


def _numbers(name: str, values: ArrayLike, rank: int) -> Floats:
    """Return `values` as floats with `rank` axes. An array with one column may be given flat, and the reverse."""
    try:
        numbers = np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"log.{name} must be an array of numbers, not {checks.brief(values)}") from None
    if numbers.shape[1:] in ((), (1,)):
        return numbers.reshape(len(numbers), *[1] * (rank - 1))
    if numbers.ndim != rank:
        raise InputError(
            f"log.{name} has the shape {numbers.shape}; it needs {rank} axes, with the rows first"
        )
    return numbers


def _elements(name: str, values: ArrayLike) -> Numbers:
    """Return `values` as an array of a space's elements, keeping their own shape and type."""
    try:
        elements = np.asarray(values)
    except ValueError:
        raise InputError(f"log.{name} must have rows of one shape") from None
    if elements.ndim == 0 or elements.dtype.kind not in "biuf":
        raise InputError(f"log.{name} must be an array of numbers, not {checks.brief(values)}")
    return elements


def _flags(name: str, values: ArrayLike) -> Bools:
    numbers = _numbers(name, values, 1)
    checks.refuse_cells(f"log.{name}", numbers, ~np.isin(numbers, (0, 1)), "it must be true or false")
    return numbers.astype(bool)


def _indices(name: str, values: ArrayLike) -> Ints:
    is_flat = isinstance(values, np.ndarray) and values.dtype == np.int64 and values.ndim == 1
    if is_flat and np.asarray(values).view(np.uint64).max(initial=0) < 2**53:
        return np.array(values, np.int64)
    numbers = _numbers(name, values, 1)
    whole = (numbers >= 0) & (numbers == np.floor(numbers)) & (numbers < 2**53)
    checks.refuse_cells(f"log.{name}", numbers, ~whole, "it must be a whole number from 0")
    return numbers.astype(np.int64)
