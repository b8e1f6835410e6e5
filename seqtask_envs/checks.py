"""Validation of users' input. Every message names the field."""

import difflib
import inspect
import math
import operator
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from seqtask_envs.arrays import Floats, Ints

T = TypeVar("T")

MAX_CELLS = 10_000_000
MAX_ROUNDS = 10**15


class InputError(ValueError):
    """Input that seqtask cannot use. The message names the cause."""


def brief(value: object) -> str:
    """A value's repr, short enough for a message."""
    text = repr(value.tolist() if isinstance(value, np.generic | np.ndarray) else value)
    return text if len(text) <= 60 else text[:57] + "..."


def suggestion(word: object, known: Iterable[str]) -> str:
    """The nearest known word, or else the list of them."""
    words = {name.lower(): name for name in known}
    near = difflib.get_close_matches(str(word).lower(), words, n=1)
    if near:
        return f"did you mean {words[near[0]]!r}?"
    return "choose from " + ", ".join(list(words.values())[:30]) if words else "none is taken here"


def choice(field: str, value: object, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise InputError(f"{field}: unknown value {brief(value)}; {suggestion(value, known)}")
    return value


def keys(field: str, given: Iterable[str], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            raise InputError(f"{field}: unknown key {key!r}; {suggestion(key, known)}")


def number(field: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{field} must be a finite number, not {brief(value)}")
    if not low <= float(value) <= high:
        bounds = f"at least {low:g}" if high == math.inf else f"in [{low:g}, {high:g}]"
        raise InputError(f"{field} must be {bounds}, not {brief(value)}")
    return float(value)


def positive(field: str, value: object) -> float:
    if (result := number(field, value)) <= 0:
        raise InputError(f"{field} must be above 0, not {brief(value)}")
    return result


def integer(field: str, value: Any, low: int = 0, high: int = MAX_ROUNDS) -> int:
    """A whole number from `low` to `high`. A float such as 1e5 counts as one."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        result = operator.index(None if isinstance(value, bool) else value)  # type: ignore[arg-type]
    except TypeError:
        raise InputError(f"{field} must be a whole number, not {brief(value)}") from None
    if not low <= result <= high:
        bounds = f"at least {low}" if result < low and high == MAX_ROUNDS else f"from {low} to {high:,}"
        raise InputError(f"{field} must be {bounds}, not {result:,}")
    return result


def flag(field: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{field} must be true or false, not {brief(value)}")
    return bool(value)


def index(field: str, value: Any, size: int) -> int:
    """An action or observation: an int, a NumPy scalar or an array of one element."""
    if type(value) is int and 0 <= value < size:
        return value
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    return integer(field, int(value) if isinstance(value, bool) else value, 0, size - 1)


def indices(field: str, values: Any, count: int, size: int) -> Ints:
    """`count` actions, each below `size`."""
    array = np.asarray(values)
    if array.size != count:
        raise InputError(f"{field} needs {count} entries, one for each env, not {array.size}")
    if array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= size:
        array = np.array([index(f"{field}[{i}]", value, size) for i, value in enumerate(array.flat)])
    return array.astype(np.int64, copy=False).reshape(count)


def size(what: str, count: int, limit: int = MAX_CELLS) -> None:
    if count > limit:
        raise InputError(f"{what} would need {count:,} entries; the limit is {limit:,}")


def table(field: str, value: object, *axes: str) -> Floats:
    """A finite, non-empty, rectangular array with the named axes."""
    shape = field + "".join(f"[{axis}]" for axis in axes)
    try:
        raw = np.asarray(value)
    except ValueError:
        raise InputError(f"{field} is ragged: every row of {shape} must have the same length") from None
    if raw.dtype.kind not in "biuf":
        raise InputError(f"{field} must hold only numbers, as {shape}, not {brief(value)}")
    if raw.ndim != len(axes) or raw.size == 0:
        raise InputError(f"{field} must be a non-empty table {shape}; its shape is {raw.shape}")
    size(field, raw.size)
    array = np.array(raw, dtype=np.float64, order="C")
    refuse_cells(field, array, ~np.isfinite(array), "it must be a finite number, not NaN or infinity")
    return array


def rank(value: object) -> int:
    """How deeply lists are nested, judged by first elements so that ragged input gets its own error."""
    if isinstance(value, list | tuple):
        return 1 + (rank(value[0]) if value else 0)
    return int(getattr(value, "ndim", 0))


def refuse_cells(field: str, array: Floats, bad: Any, reason: str) -> None:
    if bad.any():
        cell = tuple(np.argwhere(bad)[0])
        raise InputError(f"{field}{''.join(f'[{i}]' for i in cell)} is {array[cell]:g}: {reason}")


def distribution(field: str, value: object, *axes: str, length: int | None = None) -> Floats:
    """A table whose last axis holds probabilities that sum to 1."""
    array = table(field, value, *axes)
    if length is not None and array.shape[-1] != length:
        raise InputError(f"{field} needs {length} entries, one for each {axes[-1]}, not {array.shape[-1]}")
    refuse_cells(field, array, array < 0, "a probability cannot be negative")
    totals = array.sum(axis=-1, keepdims=True)
    if (off := np.abs(totals - 1) > 1e-6).any():
        raise InputError(f"{field} must sum to 1, not {totals[off][0]:.7g}")
    return np.asarray(array / totals)


def call(field: str, function: Callable[..., T], /, *args: Any, **keywords: Any) -> T:
    """Call `function`, naming `field` in the error for an unknown, missing or bad keyword."""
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


def by_kind(field: str, spec: object, kinds: Mapping[str, T]) -> tuple[T, dict[str, Any]]:
    """Split a table such as `{"kind": "fixed", "steps": 5}` into its registered class and its keywords."""
    if not isinstance(spec, Mapping) or "kind" not in spec:
        raise InputError(f"{field} must be a table with a 'kind' ({', '.join(kinds)}), not {brief(spec)}")
    keywords = dict(spec)
    return kinds[choice(f"{field}.kind", keywords.pop("kind"), kinds)], keywords


def plain(value: Any) -> Any:
    """The same value in lists, dicts and Python numbers, as JSON and Gymnasium specs need."""
    if isinstance(value, type) or hasattr(value, "columns"):  # a DataFrame would lose its header
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "to_dict") and not hasattr(value, "to_numpy"):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return value
