"""The arguments that an agent was built with, as plain data that a journal can keep and compare."""

import functools
import hashlib
import inspect
import math
from collections.abc import Callable, Mapping

import numpy as np

from seqtask_envs.support.plain import Table

_NOT_SETTINGS = ("env", "seed")
_MOST_LISTED = 100


def settings_of(agent: object) -> Table:
    """The name of an agent's class, and its constructor's arguments other than the env and the seed."""
    return {"class": type(agent).__name__, **vars(agent).get("_constructor_arguments", {})}


def keeping_settings(constructor: Callable[..., None]) -> Callable[..., None]:
    """Wrap an agent's `__init__` so that `settings_of` can report its arguments, with their defaults filled in."""
    signature = inspect.signature(constructor)

    @functools.wraps(constructor)
    def construct(agent: object, /, *arguments: object, **keywords: object) -> None:
        constructor(agent, *arguments, **keywords)
        bound = signature.bind(agent, *arguments, **keywords)
        bound.apply_defaults()
        # A subclass's constructor returns last, so its arguments replace those that it gave its parent's.
        vars(agent)["_constructor_arguments"] = _described(dict(list(bound.arguments.items())[1:]))

    return construct


def _described(value: object) -> object:
    """A large array stands as its digest, and an object that is not data, such as an env, as its type's name."""
    if isinstance(value, np.ndarray | np.generic):
        if value.size > _MOST_LISTED:
            return hashlib.sha256(value.tobytes()).hexdigest()
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    if isinstance(value, Mapping):
        return {str(name): _described(item) for name, item in value.items() if name not in _NOT_SETTINGS}
    if hasattr(value, "act") and hasattr(value, "__dict__") and not isinstance(value, type):
        return settings_of(value)
    return getattr(value, "__name__", "an object")
