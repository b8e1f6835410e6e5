"""A log: what happened, kept whole so that a later task can score it again."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from seqtask_envs import checks
from seqtask_envs.arrays import Floats, Ints
from seqtask_envs.checks import InputError


@dataclass(frozen=True, eq=False)
class Log:
    """One row for each step.

    Attributes:
        contexts: The true contexts, whatever the policy class hid.
        actions: The actions played.
        probabilities: `[step][action]` at the time of the action; NaN where none exist.
        outcomes: `[step][outcome]`. Under delay, `[arrival][outcome]`.
        rewards: What the agent received at each step.
        tasks: The index of each step's task.
        episodes: The index of each step's episode.
        arrival_steps: Under delay, the step at which each row of `outcomes` arrived; otherwise None.
    """

    contexts: Ints
    actions: Ints
    probabilities: Floats
    outcomes: Floats
    rewards: Floats = field(default=None)  # type: ignore[arg-type]
    tasks: Ints = field(default=None)  # type: ignore[arg-type]
    episodes: Ints = field(default=None)  # type: ignore[arg-type]
    arrival_steps: Ints | None = None

    def __post_init__(self) -> None:
        steps = len(self.actions)
        for name in ("contexts", "actions", "tasks", "episodes", "arrival_steps"):
            value = getattr(self, name)
            if value is not None or name != "arrival_steps":
                numbers = np.zeros(steps) if value is None else np.asarray(value, dtype=np.float64)
                bad = ~((numbers >= 0) & (numbers == np.floor(numbers)) & (numbers < 2**53))
                checks.refuse_cells(f"log.{name}", numbers, bad, "it must be a whole number from 0")
                object.__setattr__(self, name, numbers.astype(np.int64))
        for name in ("probabilities", "outcomes", "rewards"):
            value = getattr(self, name)
            numbers = (
                np.full(steps, np.nan) if value is None else np.ascontiguousarray(value, dtype=np.float64)
            )
            object.__setattr__(
                self, name, numbers if name == "rewards" or numbers.ndim > 1 else numbers[:, None]
            )
        for name in ("contexts", "probabilities", "rewards", "tasks", "episodes"):
            if len(getattr(self, name)) != steps:
                raise InputError(f"log.{name} has {len(getattr(self, name))} rows for {steps} actions")
        self._check_values()

    def _check_values(self) -> None:
        arrivals, chances = self.arrival_steps, self.probabilities
        if len(self.outcomes) != len(self if arrivals is None else arrivals):
            raise InputError("log.outcomes needs a row for each step, or under delay for each arrival")
        if arrivals is not None and ((np.diff(arrivals) < 0).any() or (arrivals >= len(self)).any()):
            raise InputError("log.arrival_steps must not fall, and must lie within the log")
        checks.refuse_cells("log.outcomes", self.outcomes, ~np.isfinite(self.outcomes), "it must be finite")
        checks.refuse_cells(
            "log.probabilities", chances, (chances < 0) | (chances > 1 + 1e-6), "not in [0, 1]"
        )
        if (self.actions >= chances.shape[1]).any():
            raise InputError(f"log.probabilities needs a column for each action up to {self.actions.max()}")
        taken = self.propensities
        checks.refuse_cells("log.propensities", taken, taken == 0, "an action that was taken had some chance")

    @classmethod
    def join(cls, logs: "Sequence[Log]") -> "Log":
        """One log after another, with their episodes kept apart."""
        logs = [log for log in logs if len(log)] or logs[:1]
        if len({(log.probabilities.shape[1], log.arrival_steps is None) for log in logs}) != 1:
            raise InputError(
                "logs must be at least one log, all with the same actions, and all delayed or none"
            )
        parts: dict[str, list[Any]] = {
            f.name: [] for f in fields(cls) if getattr(logs[0], f.name) is not None
        }
        offsets = {"episodes": 0, "arrival_steps": 0}
        for log in logs:
            for name, part in parts.items():
                part.append(getattr(log, name) + offsets.get(name, 0))
            offsets["episodes"] += int(log.episodes.max(initial=0)) + 1
            offsets["arrival_steps"] += len(log)
        parts["outcomes"] = [rows for rows in parts["outcomes"] if len(rows)] or parts["outcomes"]
        return cls(**{name: np.concatenate(part) for name, part in parts.items()})

    def __len__(self) -> int:
        return len(self.actions)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Log) or (self.arrival_steps is None) != (other.arrival_steps is None):
            return False
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return all(mine is None or np.array_equal(mine, theirs, equal_nan=True) for mine, theirs in pairs)

    @property
    def propensities(self) -> Floats:
        """The probability of each action that was taken."""
        return self.probabilities[np.arange(len(self)), self.actions]


class Recorder:
    """Grows a log step by step, from what an env reports."""

    def __init__(self, n_actions: int) -> None:
        self._n_actions, self._width, self._episode, self._delayed = n_actions, 0, 0, False
        self._unknown = [float("nan")] * n_actions
        self._indices, self._arrival_steps = array("q"), array("q")
        self._probabilities, self._outcomes, self._rewards = array("d"), array("d"), array("d")

    def add(self, context: int, action: int, probabilities: Any, reward: float, info: dict[str, Any]) -> None:
        """Record a step. `context` and `action` are used where `info` does not give the true ones."""
        delayed = "arrivals" in info
        if not delayed:
            rows = [np.ravel(info.get("outcome", reward)).tolist()]
        else:
            rows = info.get("arrived_outcomes") or [(arrival,) for arrival in info["arrivals"]]
        played = int(info.get("action", action))
        chances = self._unknown if probabilities is None or played != action else list(probabilities)
        if len(chances) != self._n_actions:
            raise InputError(f"probabilities needs {self._n_actions} entries, not {len(chances)}")
        if any(len(row) != (self._width or len(row)) for row in rows):
            raise InputError(f"the outcome vector had {self._width} entries, and now has {len(rows[0])}")
        if not np.isfinite(rows).all():
            raise InputError(f"an outcome must be finite, not {checks.brief(rows)}")
        for row in rows:
            self._width = len(row)
            self._outcomes.extend(row)
            self._arrival_steps.append(len(self._rewards))
        self._delayed |= delayed or "aggregated" in info
        self._indices.extend(
            (int(info.get("context", context)), played, int(info.get("task", 0)), self._episode)
        )
        self._probabilities.extend(chances)
        self._rewards.append(reward)

    def end_episode(self) -> None:
        if self._indices and self._indices[-1] == self._episode:
            self._episode += 1

    def log(self) -> Log:
        contexts, actions, tasks, episodes = np.array(self._indices, np.int64).reshape(-1, 4).T
        return Log(
            contexts,
            actions,
            np.array(self._probabilities).reshape(-1, self._n_actions),
            np.array(self._outcomes).reshape(-1, self._width or 1),
            np.array(self._rewards),
            tasks,
            episodes,
            np.array(self._arrival_steps, np.int64) if self._delayed else None,
        )
