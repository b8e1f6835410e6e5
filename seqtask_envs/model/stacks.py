"""Reading `info` safely through a stack of wrappers, any of which may be another library's.

Another env's `info` may use seqtask's keys for something else, and a wrapper may make an entry untrue or skip steps.
So an entry is read only if one of our envs or wrappers wrote it. The one exception is another env's outcome vector,
if it gives one at every step.
"""

import inspect
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from seqtask_envs.delays.delay_model import Lateness
from seqtask_envs.model.alterations import Alterations, alterations_of, is_opaque, repeats_steps
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.spaces import WHOLE_OBSERVATION, Env, Info, Layer, layers

DELAY_KEYS = frozenset(
    ["arrivals", "arrived_outcomes", "aggregated", "origins", "origin_tasks", "origin_features", "own_step"]
)
ALL_KEYS = DELAY_KEYS | {"context", "action", "task", "next_task", "outcome", WHOLE_OBSERVATION}

_STEPS_WATCHED = 50

# For each of our envs and wrappers, the outermost wrapper through which it was last reset
_OUTERMOST: "weakref.WeakKeyDictionary[InfoWriter, weakref.ref[Env]]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class StackInfo:
    """What an env and its wrappers put in `info`, as code outside all of them finds it.

    Attributes:
        keys: The keys that seqtask wrote, and that no wrapper has since made untrue.
        repeater: The name of a wrapper that takes several steps for one, and so passes on only the last one's `info`.
        hides_columns: Whether some task hides columns of a `Box` observation.
        reward_range: The least and greatest reward under the first task, if the env is ours and bounds its rewards.
        bagged: Whether an arrival is the sum of several steps' rewards: a bag, or an episode's return.
        lateness: The kind of each delay or bag, outermost first. None if the envs of a vector env differ in that.
    """

    keys: frozenset[str] = frozenset()
    repeater: str = ""
    hides_columns: bool = False
    reward_range: tuple[float, float] | None = None
    bagged: bool = False
    lateness: tuple[Lateness, ...] | None = ()

    def without(self, *keys: str) -> "StackInfo":
        """Return a copy that marks these `keys` of `info` as no longer reliable."""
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


OWN_ENV = StackInfo(ALL_KEYS)


def repeated_steps_error(repeater: str, reader: str) -> InputError:
    """Return the error for the wrapper `repeater`, which takes several steps for one, unseen by `reader`."""
    return InputError(
        f"{repeater} takes several steps for one and passes on only the last one's info, so {reader} would lose the "
        "other steps' outcomes or late rewards. Repeat the actions outside every seqtask wrapper, or inside them all "
        "on an env that gives no outcome vector in info"
    )


def own_entries(info: Info, keys: frozenset[str] | None) -> Info:
    """Return the entries of `info` under `keys`, or all of them if `keys` is None."""
    if keys is None:
        return info
    own = {key: value for key, value in info.items() if key in keys}
    if "own_action" in info:  # an exploring agent tells the agent inside it which action was played
        own["action"] = info["own_action"]
    return own


class OutcomeReader:
    """Reads the outcome vector that another library's env gives in `info`, if it gives one.

    The first step decides whether it does. Under the usual key, `"outcome"`, only a list or an array of numbers
    counts, so a status such as `"fell"` or a numeric code is left alone. Under a key that the user has named, one
    number counts too.

    Args:
        reader: Who is reading, for error messages.
        repeater: The name of a wrapper inside that takes several steps for one, if there is one.
        key: The key that the user has named, if any.
    """

    def __init__(self, reader: str, repeater: str = "", key: str | None = None) -> None:
        self._reader = reader
        self._repeater = repeater
        self._is_named = key is not None
        self.key = "outcome" if key is None else key
        self.size: int | None = None  # 0 once the env is known to give none

    def read(self, info: Info) -> Floats | None:
        """Return the outcome vector in a step's `info`, or None if the env gives none."""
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
    """Picks out the entries of each step's `info` that have seqtask's meaning.

    Args:
        stack: What the `info` of the env and its wrappers holds.
        reader: Who is reading, for error messages.
    """

    def __init__(self, stack: StackInfo, reader: str) -> None:
        stack.require_single_steps(reader)
        self._keys = None if stack.keys == ALL_KEYS else stack.keys
        self._outcomes = None if stack.reports_each_step else OutcomeReader(reader, stack.repeater)

    @property
    def reads_foreign_outcomes(self) -> bool:
        """Whether another library's env gives outcome vectors, or may yet turn out to."""
        return self._outcomes is not None and self._outcomes.size != 0

    def read(self, info: Info) -> Info:
        """Return seqtask's entries of `info`. Call it once for each step, except one that only resets the env."""
        own = own_entries(info, self._keys)
        if self._outcomes is not None and (outcome := self._outcomes.read(info)) is not None:
            own["outcome"] = outcome
        return own


def time_limit(env: Env) -> int | None:
    """Return the most steps that a `TimeLimit` in `env` allows an episode, or None if there is no such wrapper."""
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit)]
    return min(limits, default=None)


def only_resets_next(env: Env) -> bool:
    """Return whether Gymnasium's `Autoreset`, somewhere in `env`, will spend the next step on a reset."""
    for layer in layers(env):
        if isinstance(layer, gym.wrappers.Autoreset):
            return bool(layer.autoreset)
        if repeats_steps(layer):  # real steps follow the reset
            return False
    return False


class InfoWriter:
    """The base of seqtask's envs and wrappers that write entries of `info`.

    Some names start with `seqtask_`, since vector envs look them up by name through other libraries' wrappers.
    """

    _steps_taken = 0
    _time_limits: "Sequence[gym.wrappers.TimeLimit[object, object]]" = ()  # those outside this layer
    may_be_cut = False  # whether a wrapper outside might end an episode in some other way

    def seqtask_reports(self, inner: StackInfo) -> StackInfo:
        """Return what `info` holds outside this layer, given that it holds `inner` inside."""
        raise NotImplementedError

    def seqtask_stack(self) -> StackInfo:
        """Return what `info` holds outside all the wrappers around this layer, for a caller in another process."""
        outermost = _OUTERMOST[self]() if self in _OUTERMOST else None
        return describe_stack(self if outermost is None else outermost)  # type: ignore[arg-type]

    def seqtask_steps(self) -> int:
        """Return the number of steps that the innermost seqtask layer of this stack has taken in all."""
        return [layer for layer in layers(self) if isinstance(layer, InfoWriter)][-1]._steps_taken  # type: ignore[arg-type]

    def seqtask_tasks(self) -> bytes:
        """Return the tasks of this stack, pickled so that a reward that is a lambda can reach another process."""
        stated = (getattr(layer, "tasks", None) for layer in layers(self))  # type: ignore[arg-type]
        return bytes(cloudpickle.dumps(next(filter(None, stated), ())))

    def look_outwards(self) -> None:
        """Find the wrappers around this layer, which may end its episodes. Call it in `reset`.

        Gymnasium gives an env no reference to its wrappers, and a `TimeLimit` ends an episode without telling the env
        inside it. But their `reset` methods are the ones that are calling ours, so they are on the call stack.
        """
        callers = []
        frame = inspect.currentframe()
        while frame is not None:
            if frame.f_code.co_name == "reset":
                callers.append(frame.f_locals.get("self"))
            frame = frame.f_back
        outside: list[Env] = []
        for layer in reversed(callers):
            while isinstance(layer, gym.Wrapper) and layer is not self:  # type: ignore[comparison-overlap]
                outside.append(layer)
                layer = layer.env
            if layer is self:
                break
            outside = []
        if outside:
            _OUTERMOST[self] = weakref.ref(outside[0])
        self._time_limits = [layer for layer in outside if isinstance(layer, gym.wrappers.TimeLimit)]
        self.may_be_cut = any(map(is_opaque, outside))

    def count_step(self) -> bool:
        """Count a step, and return whether a `TimeLimit` outside is taking the last step of its episode."""
        self._steps_taken += 1
        for limit in self._time_limits:  # noqa: SIM110 (a generator would slow every step)
            if (limit._elapsed_steps or 0) + 1 >= limit._max_episode_steps:
                return True
        return False


def describe_stack(env: Layer) -> StackInfo:
    """Return what the `info` of a single or vector `env` holds. Reset an `AsyncVectorEnv` before asking."""
    *wrappers, bottom = layers(env)
    stack = StackInfo()
    if isinstance(bottom, SyncVectorEnv):
        stack = common_stack_info(map(describe_stack, bottom.envs))
    elif isinstance(bottom, AsyncVectorEnv) and all(bottom.call("has_wrapper_attr", "seqtask_stack")):
        stack = common_stack_info(bottom.call("seqtask_stack"))
    for layer in (bottom, *reversed(wrappers)):
        stack = layer.seqtask_reports(stack) if isinstance(layer, InfoWriter) else _through(layer, stack)
    return stack


def common_stack_info(stacks: Iterable[StackInfo]) -> StackInfo:
    """Return what the `info` of every env in a vector env holds, given the `stacks` of the single envs."""
    distinct = set(stacks)
    ranges = {stack.reward_range for stack in distinct}
    kinds = {stack.lateness for stack in distinct}
    return StackInfo(
        frozenset.intersection(*(stack.keys for stack in distinct)),
        max(stack.repeater for stack in distinct),
        any(stack.hides_columns for stack in distinct),
        ranges.pop() if len(ranges) == 1 else None,
        any(stack.bagged for stack in distinct),
        kinds.pop() if len(kinds) == 1 else None,
    )


def _through(layer: Layer, inner: StackInfo) -> StackInfo:
    """Return what `info` holds outside another library's wrapper, given that it holds `inner` inside."""
    stack = replace(inner, repeater=type(layer).__name__) if repeats_steps(layer) else inner
    return as_changed(stack, alterations_of(layer)) if stack.keys else stack


def as_changed(stack: StackInfo, changes: Alterations) -> StackInfo:
    """Return `stack` without the entries that a wrapper's `changes` to actions, observations or rewards make untrue."""
    if changes.rewards:
        stack = replace(stack, reward_range=None)
    if changes.actions:
        stack = stack.without("action")
    return stack.without(WHOLE_OBSERVATION) if changes.observations else stack


def steps_taken(env: Layer) -> Sequence[int]:
    """Return how many steps the innermost seqtask layer of each env in `env` has taken; empty if there is none."""
    *_, bottom = stack = list(layers(env))
    if isinstance(bottom, SyncVectorEnv | AsyncVectorEnv) and all(
        bottom.call("has_wrapper_attr", "seqtask_steps")
    ):
        return bottom.call("seqtask_steps")
    return [layer.seqtask_steps() for layer in stack if isinstance(layer, InfoWriter)][:1]


class StepGuard:
    """Raises `InputError` if a user's own wrapper takes several steps for one, so that outcomes or arrivals are lost.

    It watches only the first steps, since counting may mean asking other processes.

    Args:
        stack: What the `info` of the env that is stepped holds.
        reader: Who reads that `info`, for the error message.
        count: A function that returns the steps taken so far, as `steps_taken` does.
    """

    def __init__(self, stack: StackInfo, reader: str, count: Callable[[], Sequence[int]]) -> None:
        self._reader = reader
        self._count = count
        self._left = _STEPS_WATCHED if stack.reports_each_step else 0
        self._before: Sequence[int] = ()

    def before_step(self) -> None:
        """Record how many steps the inner env has taken, just before the outer one is stepped."""
        if self._left:
            self._before = self._count()

    def after_step(self, resetting: Bools | bool = False) -> None:
        """Raise `InputError` if an inner env took several steps since `before_step`, unless it was `resetting`."""
        if self._left:
            self._left -= 1
            if ((np.subtract(self._count(), self._before) > 1) & np.logical_not(resetting)).any():
                raise repeated_steps_error("A wrapper", self._reader)
