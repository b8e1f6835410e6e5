"""Run simulated experiments, and analyse the logs of real ones.

The exports are listed in `__init__.pyi`. Each is imported on first use, so that the `seqtask` command starts quickly.
"""

import lazy_loader

from seqtask_lab.support.shadowing import refuse_shadows

__version__ = "0.2.0"

_import_export, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    """Import an export, after checking that no other module hides the packages `agents` and `wrappers`."""
    if name in __all__:
        refuse_shadows()
    return _import_export(name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
