"""Finding the class that `module:Class` names, and the files that an experiment's results depend on."""

import ast
import importlib
import importlib.metadata
import importlib.util
import itertools
import re
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType

import gymnasium as gym

from agents.core.building import Maker
from seqtask_envs import ENVS
from seqtask_envs.delays import Delay
from seqtask_envs.support import cautions, checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.sources import is_ours
from seqtask_lab.experiments.module_state import is_users_file, variable_digests
from seqtask_lab.support import files

_REFERENCE = re.compile(r"[^\W\d][\w.]*:[^\W\d]\w*")
_TAKEN = ("agents", "wrappers")
# Each module's spec, which a reload replaces, and its digest when that spec was first seen.
_IMPORTED: dict[Path, tuple[object, str]] = {}


class UserFiles:
    """Resolves an experiment's references, beside its file and then in the working folder.

    Attributes:
        digests: A digest of each module and file that was used, so that an edit is noticed on resuming.
        paths: Those files, and the experiment's own.
        local_modules: The modules found in those folders, which a cluster's workers do not have.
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
        """A digest of the present value of each variable that the experiment's classes and functions can reach."""
        return variable_digests(self._objects)

    def inputs(self) -> dict[str, str]:
        """A digest of each file that the experiment uses, and the version of each library that its code imports."""
        libraries = importlib.metadata.packages_distributions() if self._imported else {}
        versions = {
            f"the version of {library}": importlib.metadata.version(library)
            for name in sorted(self._imported)
            for library in libraries.get(name, ())
        }
        return self.digests | versions

    def file(self, field: str, name: object) -> Path:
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
        """A bundled kind, `module:Class`, or in Python the class itself."""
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

    def with_own_classes(self, field: str, value: object) -> object:
        """Keywords in which each table whose `kind` is `module:Class` has that class instead."""
        if isinstance(value, list) and _holds_a_table(value):
            return [self.with_own_classes(f"{field}[{place}]", item) for place, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        table = {key: self.with_own_classes(f"{field}.{key}", item) for key, item in value.items()}
        if isinstance(table.get("kind"), str) and ":" in table["kind"]:  # type: ignore[operator]
            table["kind"] = self.maker(f"{field}.kind", table["kind"], {})
        return table

    def note_env(self, field: str, name: str) -> None:
        """The code of another suite's env. For an id such as `module:Env-v0`, the module is imported first."""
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
            if folder is not None and top in _TAKEN and not (folder / "seqtask_envs").is_dir():
                top = _load_aside(top, folder)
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
        """The name of a Python object. One that its module's text does not fix never matches another."""
        if isinstance(value, Delay):
            self.describe(type(value))
        module = sys.modules.get(getattr(value, "__module__", None) or "")
        name = getattr(value, "__qualname__", type(value).__name__)
        source = getattr(module, "__file__", None)
        if module is None or source is None or getattr(module, name, None) is not value:
            self.digests.setdefault(f"the Python object {name}", uuid.uuid4().hex)
            return name
        if not is_ours(module.__name__):
            self._note_module(module)
            self._objects[f"{module.__name__.removeprefix('_own_')}.{name}"] = value
        return f"{module.__name__}:{name}"

    def _note_module(self, module: ModuleType) -> None:
        if file := getattr(module, "__file__", None):
            self._note_source(module.__name__, Path(file))

    def _note_source(self, name: str, path: Path) -> None:
        """Note a module's file, and the user's own modules that it imports, even in a function not yet called."""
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
            cautions.warn(f"{path} has changed since it was imported, so its old code runs; reload it")
            _IMPORTED[path] = spec, digest
            self.digests[shown] = uuid.uuid4().hex
            return
        is_own = is_users_file(str(path))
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


def _source_in(folders: Iterable[Path], name: str) -> Path | None:
    """The file of a module that is in one of these folders."""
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
    """The folder from which Python would import this module, unless it is installed. Nothing is imported."""
    try:
        spec = importlib.util.find_spec(name.partition(".")[0])
    except (ImportError, ValueError):
        return []
    if spec is None or not is_users_file(spec.origin):
        return []
    return [Path(str(spec.origin)).parents[1 if spec.submodule_search_locations else 0]]


def _holds_a_table(items: list[object]) -> bool:
    """Level by level, since it may be a large table of numbers."""
    while items and not any(isinstance(item, dict) for item in items):
        items = [part for item in items if isinstance(item, list) for part in item]
    return bool(items)


def _imported_names(module: str, path: Path) -> Iterator[str]:
    """Every name that its import statements could mean as a module, packages included."""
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


def _load_aside(top: str, folder: Path) -> str:
    """Import a user's own `agents` or `wrappers` under another name, since ours has that one."""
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
