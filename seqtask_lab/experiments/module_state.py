"""Digests of the variables in a user's modules, which can change a result although no file has changed."""

import inspect
import os
import site
import sysconfig
from collections.abc import Iterator, Mapping
from types import CellType, CodeType, FunctionType, ModuleType

from seqtask_envs.support.sources import is_ours

_INSTALLED = tuple(
    os.path.join(os.path.realpath(folder), "")
    for folder in (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
)


def is_users_module(module: object) -> bool:
    """Whether this is a module of Python source from outside both seqtask and the Python installation."""
    file = getattr(module, "__dict__", {}).get("__file__")
    if not (
        isinstance(module, ModuleType)
        and isinstance(file, str)
        and os.path.isabs(file)
        and file.endswith(".py")
    ):
        return False
    return not is_ours(module.__name__) and not os.path.realpath(file).startswith(_INSTALLED)


def variable_digests(modules: Mapping[str, ModuleType]) -> dict[str, str]:
    """A digest of each class attribute in these modules, and of each variable that one of their functions mentions.

    The keys are such as `my_agents.EPSILON`. Functions count too, with their default arguments, since they can be
    replaced at run time.
    """
    entries = {
        f"{name}.{path}": value
        for name, module in modules.items()
        for path, value in _entries(module, module.__name__)
    }
    in_classes = {path for path in entries if isinstance(entries.get(path.rpartition(".")[0]), type)}
    names = {module.__name__ for module in modules.values()}
    functions = [
        value for value in entries.values() if isinstance(value, FunctionType) and value.__module__ in names
    ]
    mentioned = {word for function in functions for word in _words(function.__code__)}
    return {
        path: digest_of(value)
        for path, value in entries.items()
        if path.rpartition(".")[2] in mentioned or path in in_classes or isinstance(value, FunctionType)
    }


def _entries(holder: ModuleType | type, module: str) -> Iterator[tuple[str, object]]:
    """The variables of a module, and the attributes of the classes that it defines, by their dotted names."""
    for name, value in list(vars(holder).items()):
        value = value.fget if isinstance(value, property) else value
        value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
        if isinstance(value, FunctionType):
            yield name, value
        elif isinstance(value, type) and value.__module__ == module and isinstance(holder, ModuleType):
            yield name, value
            yield from ((f"{name}.{inner}", part) for inner, part in _entries(value, module))
        elif not (name.startswith("__") or isinstance(value, ModuleType) or inspect.isdatadescriptor(value)):
            yield name, value


def _words(code: CodeType) -> Iterator[str]:
    """The names and the strings in a function, by either of which it might reach a variable."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words(constant)
        elif isinstance(constant, str):
            yield constant


def digest_of(value: object) -> str:
    """A digest that is the same in every process for equal values."""
    import joblib

    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
        constants = [each for each in value.__code__.co_consts if not isinstance(each, CodeType)]
        data = [each for each in cells if not callable(each)]
        value = (
            value.__qualname__,
            value.__code__.co_code,
            constants,
            value.__defaults__,
            value.__kwdefaults__,
            data,
        )
    try:
        return str(joblib.hash(value))
    except (
        Exception
    ):  # what cannot be pickled, such as an open file or a lock, holds no setting that can be compared
        return type(value).__name__
