"""When a log whose size was fixed in advance gets the doubly robust interval, and that interval."""

import math
from typing import NamedTuple

import numpy as np

from seqtask_envs.model.dataset import Dataset
from seqtask_envs.support.arrays import Bools, Floats
from seqtask_lab.data.labelled import LabelledLog
from seqtask_lab.data.rewards import Bounds
from seqtask_lab.inference import cell_models, diagnostics, fixed_horizon
from seqtask_lab.inference.design import is_fixed, possible_cells

_ENOUGH_EXPECTED = 10  # rows, at the least probability
_MOST_DISAGREEMENT = 0.5  # standard errors


class Estimate(NamedTuple):
    value: float
    interval: Bounds


def obstacle(log: LabelledLog, data: Dataset, needed: Bools) -> str | None:
    """Why the doubly robust interval does not apply to the cells that are `needed`, or None if it does."""
    if data.propensities is None:
        return "the probabilities are unknown; give --propensity, --treatment-probability or --randomised"
    if not is_fixed(log, data) and log.floor is None:
        if log.probabilities is not None:
            return "some action had no chance in some decisions"
        return "the probabilities vary, and the least that any action had is unknown; give --floor"
    unknown = needed & ~possible_cells(log, data)
    if unknown.any():
        return f"nothing shows that {log.describe_cells(unknown)} had a chance"
    # Under a fixed design, a rare action that neither policy uses does not matter.
    floor = log.floor or float(data.propensities.min(where=needed.ravel()[data.cells], initial=1))
    if floor * data.size < _ENOUGH_EXPECTED:
        return (
            f"at the least probability, {floor:.3g}, an action would have had under {_ENOUGH_EXPECTED} rows"
        )
    return None


def doubly_robust(
    data: Dataset, contrast: Floats, delta: float, fixed: bool, less_logged: bool = False
) -> Estimate | None:
    """Estimate the mean of `contrast[context][action]` times the reward. None if the rows are too few or too alike.

    The outcome model is fitted on earlier rows, which goes wrong if the file was sorted, as by the action. Under a
    `fixed` design it may as well be fitted on all the other rows, and that is done wherever the order is in doubt.
    """
    if not contrast.any():
        return Estimate(0.0, (0.0, 0.0))

    def terms_of(in_order: bool) -> fixed_horizon.Terms:
        predictions = cell_models.predict(data, contrast, in_order)
        return fixed_horizon.doubly_robust(data, contrast.ravel()[data.cells], predictions, less_logged)

    terms = terms_of(in_order=data.counts is None and not _is_plainly_sorted(data))
    if fixed and data.counts is None:
        free = terms_of(in_order=False)
        disagree = abs(terms.estimate - free.estimate) > _MOST_DISAGREEMENT * math.sqrt(free.variance)
        terms = free if disagree or diagnostics.is_sorted(data) else terms
    interval = fixed_horizon.guarded_interval(data, terms, delta)
    return None if interval is None else Estimate(terms.estimate, interval)


def _is_plainly_sorted(data: Dataset) -> bool:
    """Whether the rewards are in order, or the action changes far less often than even an adaptive design allows."""
    assert data.propensities is not None
    changes = np.count_nonzero(np.diff(data.actions))
    return changes < (1 - data.propensities).sum() / 4 or diagnostics.is_monotone_in_parts(data.rewards)
