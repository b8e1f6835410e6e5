"""The next task's policy from a log, and how sure the data are of it."""

import warnings
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from seqtask_envs import checks
from seqtask_envs.arrays import Floats
from seqtask_envs.checks import InputError
from seqtask_lab.data import diagnostics, notes
from seqtask_lab.data.contexts import names_of
from seqtask_lab.data.evaluation import ASSUMPTIONS, cell_intervals, error_rate
from seqtask_lab.data.fitting import fit
from seqtask_lab.data.observations import Observations, Reading, open_log, read_observations, reward_bounds
from seqtask_lab.data.policies import policy_frame

LEARNERS = ("sample_mean", "ipw", "doubly_robust", "pessimistic", "robust")


@dataclass(frozen=True)
class Learned:
    """
    Attributes:
        policy: The context and action columns, as text, and `probability`.
        contexts: For each context: its `rows`, the `best` action with its `estimate` and interval (`low`,
            `high`), the `rival` whose interval reaches highest (`rival_high`), and whether the two are `separated`.
        interval: For the policy's mean reward. It allows for the policy having been learnt on these rows.
    """

    policy: pd.DataFrame
    contexts: pd.DataFrame
    interval: tuple[float, float]
    confidence: float
    learner: str
    assumptions: list[str]
    warnings: list[str]


def learn(
    log: Any,
    *,
    action: str,
    reward: str,
    context: str | list[str] | None = None,
    learner: str | None = None,
    radius: float | None = None,
    reward_range: tuple[float, float] | None = None,
    confidence: float = 0.95,
    **reading: Unpack[Reading],
) -> Learned:
    """Learn the best policy that depends on the `context` columns alone.

    Args:
        learner: `"sample_mean"`, `"ipw"`, `"doubly_robust"`, `"pessimistic"` or `"robust"`. By default the
            first, unless the propensities show that plain means are biased; then the second.
        radius: For the robust learner, how far each context's means may shift in all.

    The other arguments are those of `evaluate`.
    """
    delta, names = error_rate(confidence), names_of("context", context)
    if learner is not None:
        learner = checks.choice("learner", str(learner).replace("-", "_"), LEARNERS)
    if (learner == "robust") != (radius is not None):
        raise InputError("radius goes with the robust learner: give both or neither")
    with notes.collected() as said:
        data = read_observations(
            open_log(log, [*names, action, reward], reading), names, action, [reward], reading
        )
        bounds = reward_bounds(data.rewards[0], reward_range)
        biased = diagnostics.confounded(data)
        if biased and learner is None:
            warnings.warn("the learner is ipw, since plain means are biased", stacklevel=2)
        learner = learner or ("ipw" if biased else "sample_mean")
        if data.propensities is not None and learner in ("ipw", "doubly_robust"):
            diagnostics.warn_of_scale(1 / (data.shape[1] * data.propensities))
        table, estimates = fit(data, learner, bounds, **({} if radius is None else {"radius": radius}))
        low, high = cell_intervals(data, bounds, delta, biased)
        counts = data.sums()
        if unseen := [data.describe(*cell) for cell in np.argwhere(counts == 0)]:
            warnings.warn(f"never logged, and so never chosen: {notes.some(unseen)}", stacklevel=2)
        if data.shape[1] == 1:
            warnings.warn(f"the log has only one action, {data.action_labels[0]!r}", stacklevel=2)
    shares = table * counts.sum(axis=1, keepdims=True) / counts.sum()
    interval = max(float((shares * low).sum()), bounds[0]), min(float((shares * high).sum()), bounds[1])
    stated = [
        f"Rewards lie in [{bounds[0]:g}, {bounds[1]:g}].",
        *ASSUMPTIONS["weighted_cells" if biased else "cells"],
    ]
    return Learned(
        policy_frame(data, table),
        _verdicts(data, estimates, low, high),
        interval,
        confidence,
        learner,
        stated,
        said,
    )


def _verdicts(data: Observations, estimates: Floats, low: Floats, high: Floats) -> pd.DataFrame:
    contexts, best, labels = (
        np.arange(data.shape[0]),
        estimates.argmax(axis=1),
        np.array(data.action_labels, object),
    )
    others = np.where(np.arange(data.shape[1]) == best[:, None], -np.inf, high)
    alone = data.shape[1] == 1
    return pd.DataFrame(
        {
            "context": [data.describe(context) for context in range(data.shape[0])],
            "rows": np.bincount(data.contexts),
            "best": labels[best],
            "estimate": estimates[contexts, best],
            "low": low[contexts, best],
            "high": high[contexts, best],
            "rival": None if alone else labels[others.argmax(axis=1)],
            "rival_high": np.nan if alone else others.max(axis=1),
            "separated": (low[contexts, best] > others.max(axis=1)) & (not alone),
        }
    )
