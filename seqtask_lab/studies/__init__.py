"""The bundled studies. Each is an experiment file here, and a module of the same name with its claims."""

import tomllib
from pathlib import Path

_FOLDER = Path(__file__).parent


def names() -> list[str]:
    return sorted(file.stem for file in _FOLDER.glob("*.toml"))


def path(name: str) -> Path:
    return _FOLDER / f"{name}.toml"


def title(name: str) -> str:
    return str(tomllib.loads(path(name).read_text("utf-8"))["title"])
