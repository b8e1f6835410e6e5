"""Exports that load on first use, so that importing a package stays quick."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any


def load_export(package: str, modules: Mapping[str, str], name: str) -> Any:
    """Return `name` from the submodule of `package` that `modules` gives for it."""
    if name not in modules:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return getattr(import_module(f"{package}.{modules[name]}"), name)
