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


def variable_digests(modules: Mapping[str, ModuleType]) -> dict[str, dict[str, str]]:
    """For each module, a digest of its functions, its class attributes, and the variables that some function mentions.

    Functions count, with their default arguments, since they can be replaced at run time. Other variables do not, since
    a script has many that no agent reads.
    """
    entries = {name: dict(_entries(module, module.__name__)) for name, module in modules.items()}
    names = {module.__name__ for module in modules.values()}
    mentioned = {
        word
        for values in entries.values()
        for value in values.values()
        if isinstance(value, FunctionType) and value.__module__ in names
        for word in _words(value.__code__)
    }
    return {
        name: {
            path: digest_of(value)
            for path, value in values.items()
            if path in mentioned or "." in path or isinstance(value, FunctionType)
        }
        for name, values in entries.items()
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
