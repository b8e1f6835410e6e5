"""A manifest: all that a run's numbers depend on, so that nothing stale is ever taken for them."""

import importlib.metadata
import json
import math
import platform
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import seqtask_lab
from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.plain import Table
from seqtask_envs.support.sources import source_digest
from seqtask_lab.support import files

FORMAT_VERSION = 1
MANIFEST = "manifest.json"

_MAY_DIFFER = ("replicates", "title", "format_version")
COMPUTING = ("gymnasium", "numba", "numpy", "scipy")  # the libraries that the numbers pass through


def new_manifest(experiment: Table, digests: Mapping[str, str], variables: Mapping[str, str]) -> Table:
    """As it will be read back. JSON has no NaN or infinity, so those are listed apart."""
    versions = {name: importlib.metadata.version(name) for name in (*COMPUTING, "pandas")}
    manifest = {
        "format_version": FORMAT_VERSION,
        "complete": False,
        "experiment": experiment,
        "non_finite": list(_non_finite(experiment)),
        "inputs": digests,
        "variables": variables,
        "code": source_digest(),
        "versions": {"seqtask": seqtask_lab.__version__, "python": platform.python_version(), **versions},
    }
    return dict(json.loads(files.to_json(manifest)))


def _non_finite(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list):
        for part in value:
            yield from _non_finite(part)
    elif isinstance(value, float) and not math.isfinite(value):
        yield str(value)


def read_manifest(folder: Path) -> Table:
    content = files.read_bytes(folder / MANIFEST, 1 << 30)
    try:
        manifest = dict(json.loads(content))
        version = int(manifest["format_version"])
        whole = isinstance(manifest["experiment"], dict) and "seqtask" in manifest["versions"]
    except (ValueError, KeyError, TypeError, RecursionError):
        whole = False
    if not whole:
        raise InputError(f"{folder / MANIFEST} is damaged, or is not seqtask's")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format_version {version}, from a later seqtask; this one reads {FORMAT_VERSION}"
        )
    return manifest


def write_manifest(folder: Path, manifest: Table) -> None:
    files.write_bytes(folder / MANIFEST, files.to_json(manifest).encode())


def what_changed(old: Table, new: Table) -> str | None:
    """Why a replicate of the old run might differ in the new one, which may have more agents; None if it cannot."""
    before, after = (
        {key: value for key, value in each["experiment"].items() if key not in _MAY_DIFFER}
        for each in (old, new)
    )
    kept = _without_added_agents(before, after)
    if change := _difference(before, kept, ""):
        return change
    has_more_agents = kept != after
    marks = (new | old)["non_finite"]
    if not (marks == new["non_finite"] or (has_more_agents and _is_subsequence(marks, new["non_finite"]))):
        return "a NaN or an infinity in it has changed"
    for name in ("seqtask", *COMPUTING):
        if change := _difference(old["versions"].get(name), new["versions"][name], f"the version of {name}"):
            return change
    if old.get("code") != new["code"]:
        return "seqtask's own code has changed since"
    digests = old.get("inputs", {})
    if has_more_agents:  # they may bring files of their own
        digests = new["inputs"] | digests
    edited = [name for name, digest in new["inputs"].items() if digests.get(name) != digest]
    # A run may itself fill a cache, or load a module, so a variable may also be as the old run left it.
    states = [old.get(key, {}) for key in ("variables", "variables_after")]
    for name, digest in sorted(new["variables"].items()):
        known = [state[name] for state in states if name in state]
        if known and digest not in known:
            edited.append(name)
    return f"{edited[0]} may have changed" if edited else None


def _is_subsequence(some: list[object], whole: list[object]) -> bool:
    rest = iter(whole)
    return all(item in rest for item in some)


def _without_added_agents(old: Table, new: Table) -> Table:
    """The new experiment with the old one's agents, wherever it has only gained some."""
    by_place = re.search(
        r"agents\W+\d", json.dumps([new.get("sweep"), [case.get("set") for case in new["cases"]]])
    )

    def kept(before: Table, after: Table) -> Table:
        agents = before.get("agents") or []
        present = after.get("agents") or []
        if agents and _is_subsequence(agents, present[: len(agents)] if by_place else present):
            return after | {"agents": agents}
        return after

    cases = new["cases"]
    if len(old.get("cases", ())) == len(cases):
        cases = list(map(kept, old.get("cases", ()), cases))
    return kept(old, new) | {"cases": cases}


def _difference(old: object, new: object, field: str) -> str | None:
    """The first field in which two experiments differ."""
    if old == new:
        return None
    if isinstance(old, dict) and isinstance(new, dict):
        parts = [(old.get(key), new.get(key), f"{field}.{key}".lstrip(".")) for key in {**old, **new}]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        parts = [(a, b, f"{field}[{index}]") for index, (a, b) in enumerate(zip(old, new, strict=True))]
    else:
        before, after = ("not set" if value is None else checks.brief(value) for value in (old, new))
        return f"{field} was {before} and is now {after}"
    return next(filter(None, (_difference(*part) for part in parts)), None)
