"""The user's own code in an experiment: importing what `module:Class` names, and noticing when any of it changes.

A results folder is reused only if the user's source files, the libraries that they import, and the module variables
that their code reads are all unchanged. `UserFiles.inputs` covers the first two, and `UserFiles.variables` the third.

Two shorter ways would give wrong answers. `modulefinder` fails on a package with no `__init__.py`. A hash of a pickle
differs between processes wherever there is a set of strings, and misses a module that is imported inside a function.
"""

import argparse
import ast
import contextlib
import dis
import functools
import hashlib
import importlib
import importlib.metadata
import importlib.util
import inspect
import itertools
import os
import re
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace

import gymnasium as gym
import numpy as np

from agents.core.interface import Maker
from seqtask_envs import ENVS
from seqtask_envs.delays import Delay
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.sources import is_ours
from seqtask_envs.support.warnings import warn
from seqtask_lab.support import files

_REFERENCE = re.compile(r"[^\W\d][\w.]*:[^\W\d]\w*")
_OUR_NAMES = ("agents", "wrappers")
# Each module's spec, which a reload replaces, and its digest when that spec was first seen.
_IMPORTED: dict[Path, tuple[object, str]] = {}

_MAX_DEPTH = 60
_ADDRESS = re.compile(r"0x[0-9a-fA-F]+")
# Where decorators, methods, properties, Numba and `functools.partial` keep what they wrap
_WRAPPED = ("__wrapped__", "__func__", "fget", "func", "py_func", "args", "keywords")
_INSTALLED = tuple(
    os.path.join(os.path.realpath(folder), "")
    for folder in (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
)


class UserFiles:
    """Resolves an experiment's references to the user's modules and files, and records what the results depend on.

    Args:
        experiment_file: The experiment's file, if it has one. References are looked up beside it, and then in the
            working folder.

    Attributes:
        digests: A digest of each module and file that was used, so that an edit is noticed on resuming.
        paths: The paths of those files, and of the experiment's own.
        local_modules: The names of the modules found in those two folders, which a cluster's workers do not have.
    """

    def __init__(self, experiment_file: Path | None) -> None:
        self.paths = [] if experiment_file is None else [experiment_file]
        self._folders = list(dict.fromkeys([*(path.parent for path in self.paths), Path.cwd()]))
        self.digests: dict[str, str] = {}
        self.local_modules: set[str] = set()
        self._imported: set[str] = set()  # the top-level names of the other modules that are used
        # The classes and functions that the experiment names, and its envs' registrations
        self._objects: dict[str, object] = {}

    def variables(self) -> dict[str, str]:
        """Return a digest of the present value of each variable that the experiment's classes and functions read."""
        return _variable_digests(self._objects)

    def inputs(self) -> dict[str, str]:
        """Return a digest of each file that the experiment uses, and the version of each library that it imports."""
        libraries = importlib.metadata.packages_distributions() if self._imported else {}
        versions = {
            f"the version of {library}": importlib.metadata.version(library)
            for name in sorted(self._imported)
            for library in libraries.get(name, ())
        }
        return self.digests | versions

    def file(self, field: str, name: object) -> Path:
        """Find and record the file `name`. If there is none, raise `InputError` naming the experiment's `field`."""
        found = [folder / name for folder in self._folders if isinstance(name, str | Path)]
        if not (path := next((path for path in found if path.is_file()), None)):
            raise InputError(f"{field}: no such file {checks.brief(name)}")
        self._note(str(name), path)
        return path

    def _note(self, name: str, path: Path) -> None:
        if name not in self.digests:
            self.digests[name] = files.digest(path)
            self.paths.append(path)

    def maker(self, field: str, kind: object, bundled: Mapping[str, Maker]) -> Maker:
        """Return the class or function that `kind` stands for, and record its code.

        Args:
            field: Its place in the experiment, for error messages.
            kind: A key of `bundled`, `"module:Class"`, or the class or function itself.
            bundled: seqtask's own classes by name.
        """
        if not callable(kind):
            if not (isinstance(kind, str) and ":" in kind):
                return bundled[checks.choice(field, kind, bundled)]
            if not _REFERENCE.fullmatch(kind):
                raise InputError(f"{field} must have the form module:Class, not {checks.brief(kind)}")
            module_name, name = kind.split(":")
            module = self._import(field, module_name)
            if not callable(kind := getattr(module, name, None)):
                public = [known for known in vars(module) if not known.startswith("_")]
                raise InputError(
                    f"{field}: {module_name} has no class {name!r}; {checks.suggestion(name, public)}"
                )
        self.describe(kind)
        return kind

    def function(self, field: str, value: object) -> Maker:
        """Return the user's function that `value` is, or names as `"module:function"`, at `field`; and record it."""
        if not (callable(value) or (isinstance(value, str) and ":" in value)):
            raise InputError(f"{field} must be a function or module:function, not {checks.brief(value)}")
        return self.maker(field, value, {})

    def with_own_classes(self, field: str, value: object) -> object:
        """Return the `value` at `field` with each nested `kind` of the form `module:Class` replaced by that class."""
        if isinstance(value, list) and _holds_a_table(value):
            return [self.with_own_classes(f"{field}[{place}]", item) for place, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        table = {key: self.with_own_classes(f"{field}.{key}", item) for key, item in value.items()}
        if isinstance(table.get("kind"), str) and ":" in table["kind"]:  # type: ignore[operator]
            table["kind"] = self.maker(f"{field}.kind", table["kind"], {})
        return table

    def note_env(self, field: str, name: str) -> None:
        """Record the code and the registration of the env with the id `name`, given at `field`, unless it is ours.

        For an id such as `module:Env-v0`, the module is imported first.
        """
        module_name, _, bare = name.rpartition(":")
        if module_name and not is_ours(module_name):
            self._note_module(self._import(field, module_name))
        spec = gym.registry.get(bare)
        if spec is not None and bare not in ENVS:
            self._objects[f"the registration of {bare}"] = (
                spec.kwargs,
                spec.max_episode_steps,
                spec.additional_wrappers,
            )
        entry_point = getattr(spec, "entry_point", None)
        if isinstance(entry_point, str):
            entry_module, _, attribute = entry_point.partition(":")
            if not is_ours(entry_module):
                self._note_module(module := self._import(field, entry_module))
                self._objects[f"{entry_module}.{attribute}"] = getattr(module, attribute, None)
        elif entry_point is not None:
            self.describe(entry_point)

    def _import(self, field: str, name: str) -> ModuleType:
        top, *rest = name.split(".")
        folder = next((f for f in self._folders if (f / f"{top}.py").is_file() or (f / top).is_dir()), None)
        try:
            if folder is not None and top in _OUR_NAMES and not (folder / "seqtask_envs").is_dir():
                top = _import_under_alias(top, folder)
            elif folder is not None and str(folder) not in sys.path:
                sys.path.append(str(folder))
            importlib.invalidate_caches()
            module = importlib.import_module(".".join([top, *rest]))
        except Exception as error:
            raise InputError(f"{field}: importing {name} failed: {type(error).__name__}: {error}") from error
        if folder is not None and not (folder / "seqtask_envs").is_dir() and top != "__main__":
            self.local_modules.add(top)
        return module

    def describe(self, value: object) -> str:
        """Return a name for the Python object `value`, and record the module that defines it.

        An object that cannot be imported by name, such as a lambda or an env, is recorded with a random digest. A
        results folder is then never reused, since a change to the object could not be noticed.
        """
        if isinstance(value, Delay):
            self.describe(type(value))
        if isinstance(value, functools.partial) and _is_plain([value.args, value.keywords]):
            function = self.describe(value.func)
            if ":" in function:
                return function + repr((*value.args, *sorted(value.keywords.items())))
        module = sys.modules.get(getattr(value, "__module__", None) or "")
        name = getattr(value, "__qualname__", type(value).__name__)
        source = getattr(module, "__file__", None)
        if module is None or not os.path.isfile(source or "") or getattr(module, name, None) is not value:
            self.digests.setdefault(f"the Python object {name}", uuid.uuid4().hex)
            return name
        if not is_ours(module.__name__):
            self._note_module(module)
            self._objects[f"{module.__name__.removeprefix('_own_')}.{name}"] = value
        return f"{module.__name__}:{name}"

    def _note_module(self, module: ModuleType) -> None:
        if os.path.isfile(file := getattr(module, "__file__", None) or ""):  # a piped script's is "<stdin>"
            self._note_source(module.__name__, Path(file))

    def _note_source(self, name: str, path: Path) -> None:
        """Record a module's file, and those of the user's modules that it imports, even inside a function."""
        shown = name.removeprefix("_own_")
        if shown in self.digests:
            return
        self._note(shown, path)
        module = sys.modules.get(name)
        spec = getattr(module, "__spec__", None)
        first_spec, digest = _IMPORTED.get(path, (spec, self.digests[shown]))
        if (
            module is None
            or (first_spec is not None and first_spec is not spec)
            or digest == self.digests[shown]
        ):
            _IMPORTED[path] = spec, self.digests[shown]
        else:
            warn(f"{path} has changed since it was imported, so its old code runs; reload it")
            _IMPORTED[path] = spec, digest
            self.digests[shown] = uuid.uuid4().hex
            return
        is_own = _is_users_file(str(path))
        if not is_own:
            self._imported.add(name.partition(".")[0])
        for other in _imported_names(name, path) if path.suffix == ".py" else ():
            if file := _source_in(self._folders, other):
                if other in sys.modules:
                    self.local_modules.add(other.partition(".")[0])
                self._note_source(other, file)
            elif is_own and not is_ours(other):
                self._imported.add(other.partition(".")[0])
                if file := _source_in(_users_folder_of(other), other):
                    self._note_source(other, file)


def _is_plain(value: object) -> bool:
    """Return whether `value` holds only numbers and text, in lists, tuples and dicts, so that `repr` shows it all."""
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))  # type: ignore[call-overload]
    return type(value) in (str, int, float, bool, type(None))


def _source_in(folders: Iterable[Path], name: str) -> Path | None:
    """Return the source file of the module `name`, if it is in one of these `folders`."""
    loaded = getattr(sys.modules.get(name), "__file__", None)
    parts = name.removeprefix("_own_").split(".")
    for folder in folders:
        stem = folder.joinpath(*parts)
        for file in (stem / "__init__.py", stem.with_suffix(".py")):
            is_it = file.is_file() and (loaded is None or file.samefile(loaded))
            if is_it and not (folder / "seqtask_envs").is_dir():
                return file if loaded is None else Path(loaded)
    return None


def _users_folder_of(name: str) -> list[Path]:
    """Return a list of the folder that the module `name` would be imported from, or no folder if it is installed."""
    try:
        spec = importlib.util.find_spec(name.partition(".")[0])
    except (ImportError, ValueError):
        return []
    if spec is None or not _is_users_file(spec.origin):
        return []
    return [Path(str(spec.origin)).parents[1 if spec.submodule_search_locations else 0]]


def _holds_a_table(items: list[object]) -> bool:
    """Return whether nested lists hold a dict. It goes level by level, since they may hold very many numbers."""
    while items and not any(isinstance(item, dict) for item in items):
        items = [part for item in items if isinstance(item, list) for part in item]
    return bool(items)


def _imported_names(module: str, path: Path) -> Iterator[str]:
    """Yield every name that a source file's import statements could mean as a module, parent packages included."""
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # it cannot be imported, so nothing depends on it
        return
    for node in ast.walk(tree):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            levels = package.split(".") if package else []
            if node.level > len(levels):
                continue
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{name}" for name in names]
        for name in names:
            yield from itertools.accumulate(name.split("."), "{}.{}".format)


def _import_under_alias(top: str, folder: Path) -> str:
    """Import the user's own `agents` or `wrappers` under an alias, since seqtask has that name; return the alias."""
    alias = f"_own_{top}"
    single = folder / f"{top}.py"
    source, inside = (
        (single, None) if single.is_file() else (folder / top / "__init__.py", [str(folder / top)])
    )
    spec = importlib.util.spec_from_file_location(alias, source, submodule_search_locations=inside)
    assert spec is not None
    assert spec.loader is not None
    if getattr(sys.modules.get(alias), "__file__", None) != str(source):
        sys.modules[alias] = module = importlib.util.module_from_spec(spec)
        try:
            if source.is_file():
                spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[alias]
            raise
    return alias


def _is_users_file(file: object) -> bool:
    """Return whether `file` is the path of a Python source file outside the Python installation."""
    is_source = isinstance(file, str) and os.path.isabs(file) and file.endswith(".py")
    return is_source and not os.path.realpath(str(file)).startswith(_INSTALLED)


def users_modules() -> list[str]:
    """Return the names of the loaded modules that belong to neither seqtask nor the Python installation."""
    loaded = list(sys.modules.items())
    return [name for name, module in loaded if _is_users_module(module) and module.__name__ == name]


def _is_users_module(module: object) -> bool:
    """Return whether `module` is Python source from outside both seqtask and the Python installation."""
    return (
        isinstance(module, ModuleType)
        and _is_users_file(vars(module).get("__file__"))
        and not is_ours(module.__name__)
    )


def _variable_digests(roots: Mapping[str, object]) -> dict[str, str]:
    """Return a digest of each class and function in `roots`, and of each module variable that their code reads.

    The keys are names such as `my_agents.EPSILON`. The code is followed through the user's own functions and classes,
    so a variable that only the rest of a script reads is left out.
    """
    digests: dict[str, str] = {}
    waiting = dict(roots)
    while waiting:
        name, value = waiting.popitem()
        if name not in digests:
            digests[name] = hashlib.sha256(repr(_describe(value, waiting, ())).encode()).hexdigest()[:16]
    return digests


def _describe(value: object, found: dict[str, object], path: tuple[int, ...]) -> object:
    """Return plain data that represents `value` alike in any process, and add the variables that it reads to `found`.

    `path` holds the ids of the objects that contain it, so that a cycle ends.
    """
    if isinstance(value, str | bytes | int | float | None):
        return value
    if id(value) in path or len(path) > _MAX_DEPTH:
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
    """Return whether the user wrote a class or function. A function's globals decide, as `wraps` copies names."""
    name = thing.__globals__.get("__name__") if isinstance(thing, FunctionType) else thing.__module__
    return _is_users_module(sys.modules.get(str(name)))


def _variables_read(function: FunctionType) -> dict[str, object]:
    """Return the globals that a function reads, and the variables of the user's other modules that it names."""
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
        if isinstance(other, ModuleType) and _is_users_module(other):
            named = {f"{other.__name__}.{word}": vars(other)[word] for word in words & vars(other).keys()}
            others += [value for name, value in named.items() if name not in variables]
            variables |= named
    return {name: value for name, value in variables.items() if not isinstance(value, ModuleType)}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
