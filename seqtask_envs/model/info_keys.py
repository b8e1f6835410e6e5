"""Telling seqtask's entries of `info` from another env's entries that merely have the same names.

An entry is ours if one of our envs or wrappers wrote it. The one entry that another library's env may supply is its
outcome vector, and only if it gives one at every step.
"""

from dataclasses import dataclass, replace

import numpy as np

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import WHOLE_OBSERVATION, Info

DELAY_KEYS = frozenset(
    ["arrivals", "arrived_outcomes", "aggregated", "origins", "origin_tasks", "origin_features", "own_step"]
)
ALL_KEYS = DELAY_KEYS | {"context", "action", "task", "next_task", "outcome", WHOLE_OBSERVATION}


@dataclass(frozen=True)
class Stack:
    """What an env and its wrappers put in `info`, as code outside all of them finds it.

    Attributes:
        keys: The keys that seqtask wrote, and that no wrapper has since made untrue.
        repeater: The name of a wrapper that takes several steps for one, and so passes on only the last one's `info`.
        hides_columns: Whether some task hides columns of a `Box` observation.
        reward_range: The least and greatest reward under the first task, if the env is ours and bounds its rewards.
    """

    keys: frozenset[str] = frozenset()
    repeater: str = ""
    hides_columns: bool = False
    reward_range: tuple[float, float] | None = None

    def without(self, *keys: str) -> "Stack":
        """The same stack, with these keys no longer to be read."""
        return replace(self, keys=self.keys.difference(keys))

    @property
    def reports_each_step(self) -> bool:
        """Whether `info` has outcomes or arrivals, which a wrapper that repeats steps would lose."""
        return not self.keys.isdisjoint(("outcome", "arrivals"))

    @property
    def loses_hidden_columns(self) -> bool:
        """Whether a task hides columns, and a wrapper that changes observations leaves no way to read them."""
        return self.hides_columns and WHOLE_OBSERVATION not in self.keys

    def require_single_steps(self, reader: str) -> None:
        """Raise `InputError` if a wrapper is known to lose outcomes or arrivals before `reader` gets them."""
        if self.repeater and self.reports_each_step:
            raise repeated_steps_error(self.repeater, reader)


OWN_ENV = Stack(ALL_KEYS)


def repeated_steps_error(repeater: str, reader: str) -> InputError:
    """The error for a wrapper that takes several steps for one, between `reader` and the entries that it needs."""
    return InputError(
        f"{repeater} takes several steps for one and passes on only the last one's info, so {reader} would lose the "
        "other steps' outcomes or late rewards. Repeat the actions outside every seqtask wrapper, or inside them all "
        "on an env that gives no outcome vector in info"
    )


def own_entries(info: Info, keys: frozenset[str] | None) -> Info:
    """The entries of `info` under `keys`, or all of them if `keys` is None."""
    if keys is None:
        return info
    own = {key: value for key, value in info.items() if key in keys}
    if "own_action" in info:  # an exploring agent tells the agent inside it which action was played
        own["action"] = info["own_action"]
    return own


class OutcomeReader:
    """Reads the outcome vector that another library's env gives in `info`, if it gives one.

    The first step decides. Under the usual key, `"outcome"`, only a list or an array of numbers counts, so a status
    such as `"fell"` or a numeric code is left alone. Under a key that the user has named, one number counts
    too.

    Args:
        reader: Who is reading, for error messages.
        repeater: As in `Stack`.
        key: The key that the user has named, if any.
    """

    def __init__(self, reader: str, repeater: str = "", key: str | None = None) -> None:
        self._reader = reader
        self._repeater = repeater
        self._is_named = key is not None
        self.key = "outcome" if key is None else key
        self.size: int | None = None  # 0 once the env is known to give none

    def read(self, info: Info) -> Floats | None:
        """The step's outcome vector, or None if the env gives none."""
        if self.size == 0:
            return None
        outcome = _as_vector(info.get(self.key), self._is_named)
        if self.size is None:
            self._decide(outcome, info)
        elif outcome is None or outcome.size != self.size:
            found = checks.brief(info[self.key]) if self.key in info else "missing"
            raise InputError(
                f"info[{self.key!r}] held {self.size} numbers at the first step, so {self._reader} took it for the "
                f"outcome vector, and now it is {found}. Give that many numbers at every step, or rename the key if "
                "it means something else"
            )
        return outcome

    def _decide(self, outcome: Floats | None, info: Info) -> None:
        if outcome is None and self._is_named and self.key in info:
            raise InputError(
                f"outcome_key: info[{self.key!r}] must hold numbers, not {checks.brief(info[self.key])}"
            )
        if outcome is None and self.key != "outcome":
            raise InputError(
                f"outcome_key: the env's info has no {self.key!r}; {checks.suggestion(self.key, map(str, info))}"
            )
        if outcome is not None and self._repeater:
            raise repeated_steps_error(self._repeater, self._reader)
        self.size = 0 if outcome is None else outcome.size


def _as_vector(value: object, allows_scalar: bool) -> Floats | None:
    try:
        array = np.asarray(value)
    except ValueError:  # a ragged list
        return None
    if array.dtype.kind not in "biuf" or array.size == 0 or (array.ndim == 0 and not allows_scalar):
        return None
    return array.astype(np.float64).ravel()


class InfoReader:
    """Gives the entries of each step's `info` that mean what seqtask means by them.

    Args:
        stack: The env and wrappers that the `info` comes from.
        reader: Who is reading, for error messages.
    """

    def __init__(self, stack: Stack, reader: str) -> None:
        stack.require_single_steps(reader)
        self._keys = None if stack.keys == ALL_KEYS else stack.keys
        self._outcomes = None if stack.reports_each_step else OutcomeReader(reader, stack.repeater)

    @property
    def reads_foreign_outcomes(self) -> bool:
        """Whether another library's env gives outcome vectors, or may yet turn out to."""
        return self._outcomes is not None and self._outcomes.size != 0

    def read(self, info: Info) -> Info:
        """Call it once for each step, but not for a step that only resets the env."""
        own = own_entries(info, self._keys)
        if self._outcomes is not None and (outcome := self._outcomes.read(info)) is not None:
            own["outcome"] = outcome
        return own
