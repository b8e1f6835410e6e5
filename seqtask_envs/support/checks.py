"""Validation of users' input, and the errors that it raises.

A check takes `field`, the name by which its message calls the input, and returns the value in the type that the code
needs. Otherwise it raises `InputError`.
"""

import contextlib
import difflib
import inspect
import math
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import SupportsIndex, TypeVar

import numpy as np

from seqtask_envs.support.arrays import Bools, Floats, Ints, read_only
from seqtask_envs.support.plain import Config

T = TypeVar("T")

MAX_CELLS = 10_000_000
MAX_ROUNDS = 10**15
LARGEST = 1e100  # of a reward or its noise, so that sums of squares stay finite
SMALLEST = 1e-100  # of a noise level or a range that is not 0, since algorithms divide by its square


_LIBRARIES = {"sb3": "Stable-Baselines3", "sklearn": "scikit-learn", "minari": "Minari"}


class InputError(ValueError):
    """Raised for input that seqtask cannot use. The message names the cause."""


def brief(value: object) -> str:
    """Return the repr of `value`, shortened to fit in a message."""
    text = repr(value.tolist() if isinstance(value, np.generic | np.ndarray) else value)
    return text if len(text) <= 60 else text[:57] + "..."


def some(items: Sequence[str], most: int = 5) -> str:
    """Join the first `most` of `items` for a message, with a count of the rest."""
    listed = "; ".join(items[:most])
    return listed if len(items) <= most else f"{listed}; and {len(items) - most:,} more"


def suggestion(word: object, known: Iterable[str]) -> str:
    """Return a hint for a mistyped `word`: the nearest of the `known` words, or else a list of them."""
    words = {name.lower(): name for name in known}
    near = difflib.get_close_matches(str(word).lower(), words, n=1)
    if near:
        return f"did you mean {words[near[0]]!r}?"
    return "choose from " + ", ".join(list(words.values())[:50]) if words else "nothing can be given here"


def choice(field: str, value: object, known: Collection[str]) -> str:
    """Check that `value` is one of the `known` strings."""
    if not isinstance(value, str) or value not in known:
        raise InputError(f"{field}: unknown value {brief(value)}; {suggestion(value, known)}")
    return value


def keys(field: str, given: Iterable[str], known: Collection[str]) -> None:
    """Check that each of the `given` keys is among the `known` ones."""
    for key in given:
        if key not in known:
            raise InputError(f"{field}: unknown key {key!r}; {suggestion(key, known)}")


def number(field: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """Check that `value` is a finite number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{field} must be a finite number, not {brief(value)}")
    if not low <= float(value) <= high:
        bounds = f"at least {low:g}" if high == math.inf else f"in [{low:g}, {high:g}]"
        raise InputError(f"{field} must be {bounds}, not {brief(value)}")
    return float(value)


def positive(field: str, value: object) -> float:
    """Check that `value` is a finite number above 0."""
    if (result := number(field, value)) <= 0:
        raise InputError(f"{field} must be above 0, not {brief(value)}")
    return result


def reward(field: str, value: object) -> float:
    """Check that `value` is a number, a flag or an array of one element, and is small enough to square."""
    if type(value) is float and -LARGEST <= value <= LARGEST:
        return value
    if hasattr(value, "item") and math.prod(getattr(value, "shape", ())) == 1:
        value = value.item()
    return number(field, int(value) if isinstance(value, bool) else value, -LARGEST, LARGEST)


def add_up(arrivals: Sequence[float], total: float) -> bool:
    """Return whether the reward `total` is the sum of its `arrivals`, to the precision of a 32-bit float."""
    exact = math.fsum(arrivals)
    return exact == total or abs(exact - total) <= 1e-6 * math.fsum(map(abs, arrivals))


def spread(field: str, value: object) -> float:
    """Check that `value`, a noise level or a width, is 0 or has a square that neither overflows nor vanishes."""
    result = number(field, value, 0, 2 * LARGEST)
    if 0 < result < SMALLEST:
        raise InputError(f"{field} is {result:g}, too small to compute with; rescale the rewards")
    return result


def integer(field: str, value: object, low: int = 0, high: int = MAX_ROUNDS) -> int:
    """Check that `value` is a whole number from `low` to `high`. A float such as 1e5 counts as one."""
    if type(value) is int and low <= value <= high:
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        if isinstance(value, bool) or not isinstance(value, SupportsIndex):
            raise TypeError
        result = operator.index(value)
    except TypeError:
        raise InputError(f"{field} must be a whole number, not {brief(value)}") from None
    if not low <= result <= high:
        bounds = f"at least {low}" if result < low and high == MAX_ROUNDS else f"from {low} to {high:,}"
        raise InputError(f"{field} must be {bounds}, not {result:,}")
    return result


def flag(field: str, value: object) -> bool:
    """Check that `value` is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{field} must be true or false, not {brief(value)}")
    return bool(value)


def index(field: str, value: object, size: int) -> int:
    """Check that `value` is an index below `size`, given as an int, a NumPy scalar or an array of one element."""
    if type(value) is int and 0 <= value < size:
        return value
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    return integer(field, int(value) if isinstance(value, bool) else value, 0, size - 1)


def indices(field: str, values: object, count: int, size: int) -> Ints:
    """Check that `values` holds an index below `size` for each of `count` envs."""
    array = np.asarray(values)
    if array.size != count:
        raise InputError(f"{field} needs {count} entries, one for each env, not {array.size}")
    if array.dtype.kind not in "iu" or array.min(initial=0) < 0 or array.max(initial=0) >= size:
        array = np.array([index(f"{field}[{i}]", value, size) for i, value in enumerate(array.flat)])
    return array.astype(np.int64, copy=False).reshape(count)


def size(what: str, count: int, limit: int = MAX_CELLS) -> None:
    """Raise `InputError` if `what` would need `count` entries, and that is more than `limit`."""
    if count > limit:
        raise InputError(f"{what} would need {count:,} entries; the limit is {limit:,}")


def table(field: str, value: object, *axes: str) -> Floats:
    """Check that `value` is a finite, non-empty, rectangular array with the named `axes`, and return a float copy."""
    shape = field + "".join(f"[{axis}]" for axis in axes)
    try:
        raw = np.asarray(value)
    except ValueError:
        raise InputError(f"{field} is ragged: every row of {shape} must have the same length") from None
    if raw.dtype.kind not in "biuf":
        raise InputError(f"{field} must hold only numbers, as {shape}, not {brief(value)}")
    if raw.ndim != len(axes) or raw.size == 0:
        raise InputError(f"{field} must be a non-empty array {shape}; its shape is {raw.shape}")
    size(field, raw.size)
    array = np.array(raw, dtype=np.float64, order="C")
    refuse_cells(field, array, ~np.isfinite(array), "it must be a finite number, not NaN or infinity")
    refuse_cells(field, array, np.abs(array) > LARGEST, f"the limit is ±{LARGEST:g}, so rescale it")
    return array


def reward_range(value: object) -> tuple[float, float]:
    """Check that `value` is a pair (low, high) of bounds on the reward."""
    bounds = table("reward_range", value, "low, high")
    if bounds.size != 2 or bounds[0] > bounds[1]:
        raise InputError(f"reward_range must be (low, high), not {brief(value)}")
    spread("the width of reward_range", bounds[1] - bounds[0])
    return float(bounds[0]), float(bounds[1])


def rows(field: str, value: object, *axes: str) -> Floats:
    """Check `value` as `table` does, but let the first of `axes` be left out if it has one entry."""
    return table(field, [value] if rank(value) == len(axes) - 1 else value, *axes)


def entries(field: str, value: object) -> Sequence[object]:
    """Check that `value` is a list, a tuple, a range or an array, and return its items."""
    if isinstance(value, list | tuple | range):
        return value
    if rank(value) > 0 and isinstance(value, Iterable):
        return list(value)
    raise InputError(f"{field} must be a list, not {brief(value)}")


def rank(value: object) -> int:
    """Return how many axes `value` has, judged by first elements so that ragged input can get its own error."""
    depth = 0
    while isinstance(value, list | tuple | range) and depth < 64:  # a list may hold itself
        depth += 1
        value = value[0] if value else None
    return depth + int(getattr(value, "ndim", 0))


def refuse_cells(field: str, array: Floats, bad: Bools, reason: str) -> None:
    """Raise `InputError` if any entry of `array` is flagged in `bad`, naming the first such entry and the `reason`."""
    if bad.any():
        cell = tuple(np.argwhere(bad)[0])
        raise InputError(f"{field}{''.join(f'[{i}]' for i in cell)} is {array[cell]:g}: {reason}")


def distribution(field: str, value: object, *axes: str, length: int | None = None) -> Floats:
    """Check that `value` is an array with the named `axes`, whose last holds `length` probabilities that sum to 1."""
    array = table(field, value, *axes)
    if length is not None and array.shape[-1] != length:
        raise InputError(f"{field} needs {length} entries, one for each {axes[-1]}, not {array.shape[-1]}")
    refuse_cells(field, array, array < 0, "a probability cannot be negative")
    totals = array.sum(axis=-1, keepdims=True)
    if (off := np.abs(totals - 1) > 1e-6).any():
        row = "".join(f"[{index}]" for index in np.argwhere(off)[0][:-1])
        raise InputError(
            f"{field} must sum to 1, not {totals[off][0]:.7g}" + (row and f" as {field}{row} does")
        )
    return np.asarray(array / totals)


def call(field: str, function: Callable[..., T], /, *args: object, **keywords: object) -> T:
    """Call `function` with `args` and `keywords`, naming `field` in the error for an unknown, missing or bad one."""
    signature = inspect.signature(function)
    if not any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values()):
        keys(field, keywords, list(signature.parameters)[len(args) :])
    try:
        signature.bind(*args, **keywords)
    except TypeError as error:
        raise InputError(f"{field}: {error}") from None
    try:
        return function(*args, **keywords)
    except InputError as error:
        raise InputError(f"{field}: {error}") from None


def by_kind(field: str, spec: object, kinds: Mapping[str, T]) -> tuple[T, Config]:
    """Split a `spec` such as `{"kind": "fixed", "steps": 5}` into its entry of `kinds` and its other keywords."""
    if not isinstance(spec, Mapping) or "kind" not in spec:
        raise InputError(f"{field} must be a dict with a 'kind' ({', '.join(kinds)}), not {brief(spec)}")
    keywords = dict(spec)
    return kinds[choice(f"{field}.kind", keywords.pop("kind"), kinds)], keywords


class Immutable:
    """An object whose attributes cannot be assigned and whose arrays are read-only, in its copies and pickles too.

    A subclass's constructor stores the attributes with `_store`.
    """

    _instead = "build a new one"

    def _store(self, **attributes: object) -> None:
        for name, value in attributes.items():
            vars(self)[name] = read_only(value) if isinstance(value, np.ndarray) else value

    def __setstate__(self, state: Mapping[str, object]) -> None:
        self._store(**state)  # NumPy makes a copied or unpickled array writable again

    def __setattr__(self, name: str, value: object) -> None:
        raise InputError(
            f"a {type(self).__name__} is immutable, so its {name} cannot be set; {self._instead}"
        )


class MissingExtraError(ImportError):
    """Raised when an optional dependency is not installed."""


@contextlib.contextmanager
def needing(extra: str) -> Iterator[None]:
    """Turn an `ImportError` in the block into a `MissingExtraError` that says how to install `extra`."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {_LIBRARIES[extra]}, from the extra seqtask[{extra}]: in the seqtask checkout run "
            f'pip install ".[{extra}]" ({error})'
        ) from error
