"""The bundled studies. Each is an experiment file here, and a module of the same name with its claims."""

import importlib
import tomllib
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from seqtask_envs.support.plain import Config

_FOLDER = Path(__file__).parent

SECTIONS = {
    "The task changes (Xu, Zhang and Murphy, 2024)": (
        "two-task",
        "frontier",
        "rates",
        "regimes",
        "shift",
        "relu",
        "relu-exploration",
    ),
    "Rewards arrive late and anonymous (Kang and Kumar, 2024)": (
        "contamination",
        "two-worlds",
        "st2c-bandit",
        "st2c-contextual",
        "st2c-mdp",
        "span-condition",
    ),
    "Anonymous delay with no model class": ("misspecified", "lag-thompson"),
    "Both together": ("both-together",),
    "Features and sequences of tasks": ("features", "warm-start", "targeted"),
    "Episodic MDPs": ("mdp-trade-off", "mdp-depth", "lag-psrl"),
}


def names() -> list[str]:
    """Return the names of the bundled studies, in the order of the report."""
    return [name for section in SECTIONS.values() for name in section]


def path(name: str) -> Path:
    """Return the path of the experiment file of the study `name`."""
    return _FOLDER / f"{name}.toml"


def experiment(name: str) -> "Config":
    """Return the experiment of the study `name`, as a new dict."""
    return tomllib.loads(path(name).read_text("utf-8"))


def analysis(name: str) -> ModuleType:
    """Import the module of the study `name`, which has its function `claims` and its `QUICK_REPLICATES`.

    If a claim names a figure that is not a standard one, the module's function `figures` draws it from the result.
    """
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
