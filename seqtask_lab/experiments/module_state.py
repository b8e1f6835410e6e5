"""Digests of the variables in a user's modules, which can change a result although no file has changed."""

import argparse
import contextlib
import dis
import functools
import hashlib
import inspect
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace

import numpy as np

from seqtask_envs.support.sources import is_ours

_MOST_DEPTH = 60
_ADDRESS = re.compile(r"0x[0-9a-fA-F]+")
# Where decorators, methods, properties, Numba and `functools.partial` keep what they wrap
_WRAPPED = ("__wrapped__", "__func__", "fget", "func", "py_func", "args", "keywords")
_INSTALLED = tuple(
    os.path.join(os.path.realpath(folder), "")
    for folder in (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
)


def is_users_file(file: object) -> bool:
    """Whether this is the path of a Python source file outside the Python installation."""
    is_source = isinstance(file, str) and os.path.isabs(file) and file.endswith(".py")
    return is_source and not os.path.realpath(str(file)).startswith(_INSTALLED)


def is_users_module(module: object) -> bool:
    """Whether this is a module of Python source from outside both seqtask and the Python installation."""
    return (
        isinstance(module, ModuleType)
        and is_users_file(vars(module).get("__file__"))
        and not is_ours(module.__name__)
    )


def variable_digests(roots: Mapping[str, object]) -> dict[str, str]:
    """A digest of each of these classes and functions, and of each module variable that their code can reach.

    The keys are such as `my_agents.EPSILON`. The code is followed through the user's own functions and classes, so a
    variable that only the rest of a script reads is left out.
    """
    digests: dict[str, str] = {}
    waiting = dict(roots)
    while waiting:
        name, value = waiting.popitem()
        if name not in digests:
            digests[name] = hashlib.sha256(repr(_describe(value, waiting, ())).encode()).hexdigest()[:16]
    return digests


def _describe(value: object, found: dict[str, object], path: tuple[int, ...]) -> object:
    """Plain data that stands for a value in any process. The variables that its code reads are added to `found`."""
    if isinstance(value, str | bytes | int | float | None):
        return value
    if id(value) in path or len(path) > _MOST_DEPTH:
        return None
    describe = functools.partial(_describe, found=found, path=(*path, id(value)))
    if isinstance(value, Mapping):
        return [describe(pair) for pair in list(value.items())]
    if isinstance(value, list | tuple):
        return list(map(describe, value))
    if isinstance(value, set | frozenset):
        return sorted(repr(describe(item)) for item in value)
    if isinstance(value, FunctionType) and _is_users(value):
        found.update(_variables_read(value))
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
        return describe([value.__code__, value.__defaults__, value.__kwdefaults__, cells])
    if isinstance(value, CodeType):
        return describe([value.co_code, value.co_consts, value.co_names])
    if isinstance(value, type):
        members = [item for kind in value.__mro__ if _is_users(kind) for item in vars(kind).items()]
        return value.__qualname__, describe(
            [item for item in members if callable(item[1]) or item[0][:2] != "__"]
        )
    if _is_users(type(value)) or isinstance(value, SimpleNamespace | argparse.Namespace):
        return describe([type(value), getattr(value, "__dict__", None)])
    if inner := [
        getattr(value, name) for name in _WRAPPED if inspect.getattr_static(value, name, None) is not None
    ]:
        return describe(inner)
    with contextlib.suppress(TypeError, ValueError, RuntimeError):  # a tensor may not convert
        if hasattr(type(value), "__array__") and (array := np.asarray(value)).dtype != object:
            return array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    return _ADDRESS.sub("", repr(value))  # another library's object, which usually shows its settings


def _is_users(thing: FunctionType | type) -> bool:
    """A decorator from a library gives its function the user's module name, so a function goes by its globals."""
    name = thing.__globals__.get("__name__") if isinstance(thing, FunctionType) else thing.__module__
    return is_users_module(sys.modules.get(str(name)))


def _variables_read(function: FunctionType) -> dict[str, object]:
    """The globals that a function reads, and the variables of the user's other modules that it names."""
    instructions = list(_instructions(function.__code__))
    words = {each.argval for each in instructions if isinstance(each.argval, str)}
    names = {each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    module = function.__globals__["__name__"].removeprefix("_own_")
    variables = {f"{module}.{name}": function.__globals__.get(name) for name in names}
    others = [
        *variables.values(),
        *(sys.modules.get(each.argval) for each in instructions if each.opname == "IMPORT_NAME"),
    ]
    for other in others:
        if isinstance(other, ModuleType) and is_users_module(other):
            named = {f"{other.__name__}.{word}": vars(other)[word] for word in words & vars(other).keys()}
            others += [value for name, value in named.items() if name not in variables]
            variables |= named
    return {name: value for name, value in variables.items() if not isinstance(value, ModuleType)}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
