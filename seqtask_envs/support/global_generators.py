"""Leaving the global random generators of Python, NumPy and PyTorch as they were found."""

import contextlib
import random
import sys
from collections.abc import Iterator

import numpy as np


@contextlib.contextmanager
def keeping_global_generators() -> Iterator[None]:
    """Put the global generators back after the block, in which a model or a user's code may seed and use them."""
    with contextlib.ExitStack() as restoring:
        restoring.callback(random.setstate, random.getstate())
        restoring.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
            restoring.enter_context(torch.random.fork_rng(gpus))
        yield
