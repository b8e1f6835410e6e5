"""The file that holds a fit: a NumPy `.npz` archive of plain arrays, with a format version."""

import zipfile
from pathlib import Path

import numpy as np

from seqtask_envs.support.atomic_files import PathLike, atomically
from seqtask_envs.support.checks import MAX_CELLS, InputError
from seqtask_envs.support.plain import Config
from wrappers.reward_fit.features import Features, Layout
from wrappers.reward_fit.fit import RewardFit
from wrappers.reward_fit.held_out import HeldOutCheck
from wrappers.reward_fit.rounds import Lags

FORMAT_VERSION = (
    1  # the coefficients belong to the features of `features.py`, so changing those needs a new version
)


def write_fit(path: PathLike, fit: RewardFit, check: HeldOutCheck, task: int) -> None:
    """Write `fit`, its `check` and the index of its `task` to `path`, which is replaced only once all is written."""
    scores = [] if check.score is None else [check.score]
    arrays: Config = {**vars(fit.features), **fit.lags._asdict(), "score": scores, "passed": check.passed}
    arrays |= {
        name: getattr(fit, name) for name in ("coefficients", "bounds", "mean", "steps", "pays_remainder")
    }
    with atomically(path) as partial, partial.open("wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, task=task, **arrays)


def read_fit(path: PathLike) -> tuple[RewardFit, HeldOutCheck, int]:
    """Return the fit in the file `path`, the result of its check, and the index of its task."""
    if not Path(path).is_file():
        raise InputError(f"there is no file {path}")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > 8 * MAX_CELLS:
                raise ValueError("it is far too large")
        with np.load(path, allow_pickle=False) as file:
            version = int(file["format_version"])
            if version <= FORMAT_VERSION:
                return *_from_arrays(dict(file)), int(file.get("task", 0))
    except (ValueError, TypeError, KeyError, IndexError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a file that save_fit wrote, or it is damaged: {error}") from None
    raise InputError(
        f"{path} has format version {version}, and this seqtask reads up to {FORMAT_VERSION}; upgrade it"
    )


def _from_arrays(arrays: dict[str, np.ndarray]) -> tuple[RewardFit, HeldOutCheck]:
    if not all(np.isfinite(array).all() for name, array in arrays.items() if name not in ("scale", "bounds")):
        raise ValueError("a number is not finite")
    layout = Layout(*arrays["layout"].tolist())
    features = Features(layout, *(arrays[name] for name in ("centre", "scale", "waves", "keys", "terminal")))
    if arrays["coefficients"].shape != features.structure()[0].shape or not (features.scale > 0).all():
        raise ValueError("the coefficients do not match the features")
    if arrays["chances"].ndim != 1 or not arrays["chances"].size:
        raise ValueError("it has no distribution of lags")
    lags = Lags(arrays["chances"], float(arrays["delivered"]))
    low, high = arrays["bounds"].tolist()
    if not low <= high:
        raise ValueError("its bounds are not in order")
    figures = float(arrays["mean"]), int(arrays["steps"]), bool(arrays.get("pays_remainder", False))
    fit = RewardFit(features, arrays["coefficients"], lags, (low, high), *figures)
    return fit, HeldOutCheck(next(iter(arrays["score"].tolist()), None), bool(arrays["passed"]))
