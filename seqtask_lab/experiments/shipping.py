"""Sending a job to another process, on this machine or in a cluster."""

import contextlib
import importlib
import pickle
import sys
from collections.abc import Collection, Mapping

import cloudpickle

import seqtask_lab
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.sources import source_digest
from seqtask_lab.experiments.job import Job, Measured
from seqtask_lab.experiments.manifest import COMPUTING


def versions() -> dict[str, str]:
    """The versions of Python and of the packages that a replicate's numbers depend on.

    seqtask's includes a digest of its code, since two checkouts can share a version number.
    """
    return {
        "Python": "{}.{}".format(*sys.version_info),
        "seqtask": f"{seqtask_lab.__version__} (code {source_digest()[:8]})",
        **{name: importlib.import_module(name).__version__ for name in COMPUTING},
    }


def check_versions(who: str, theirs: Mapping[str, str], expected: Mapping[str, str]) -> None:
    """Raise `InputError` if any version that a worker reports is not the one expected."""
    for name, ours in expected.items():
        if theirs.get(name, ours) != ours:
            raise InputError(
                f"{who} has {name} version {theirs[name]}, but this run has {ours}; install the same on both"
            )


def pack(job: Job, local_modules: Collection[str]) -> bytes:
    """The user's own modules, and classes from a script or a notebook, travel with it."""
    with contextlib.ExitStack() as stack:
        for name in local_modules:
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return bytes(cloudpickle.dumps(job))


def run_chunk(expected: Mapping[str, str], packed: bytes, first: int, stop: int) -> Measured:
    check_versions("a worker that joined later", versions(), expected)
    try:
        job: Job = pickle.loads(packed)
    except ImportError as error:
        raise InputError(f"a worker lacks a module that the experiment needs: {error}") from None
    return job.run(first, stop)
