"""A few rules from the first half of a log, and their gain over one action for all on the second half."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from agents.offline.scores import doubly_robust_scores, earlier_predictions
from seqtask_envs.model import trees
from seqtask_envs.model.dataset import Dataset
from seqtask_envs.model.regression import Ridge
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Floats, Ints
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.features import Feature
from seqtask_lab.data.labelled import LabelledLog
from seqtask_lab.data.rewards import Bounds
from seqtask_lab.inference import fixed_horizon, intervals
from seqtask_lab.inference.cell_models import Predictions
from seqtask_lab.inference.design import is_fixed
from seqtask_lab.inference.findings import shared_fields
from seqtask_lab.inference.halves import halves, in_fair_order
from seqtask_lab.inference.learned import Learned
from seqtask_lab.inference.log_checks.case import Case
from seqtask_lab.inference.log_checks.catalogue import verify
from seqtask_lab.inference.rules import Encoding

_LEAST_ROWS = 10  # of each action, in each half


def learn_tree(
    log: LabelledLog,
    features: Sequence[Feature],
    depth: int,
    confidence: float,
    final: bool,
) -> Learned:
    """Learn a tree of at most `depth` levels on the features. `final` says that the log's size was fixed in advance."""
    data = log.dataset()
    possible = log.rewards[0].bounds
    if data.propensities is None:
        raise InputError("the learner tree needs --propensity, --treatment-probability or --randomised")
    if not final:
        raise InputError(
            "a tree's gain is judged by an interval that holds only if the number of rows was fixed in advance; if it "
            "was, add --final. To look as often as you like, leave out --learner tree and give the columns with "
            "--context"
        )
    if (data.propensities == 1).any():
        raise InputError(
            f"{log.table.where(int(np.argmax(log.propensities == 1)))}: the propensity is 1, and a tree needs every "
            "action to have had a chance in every row; leave out such rows with --where"
        )
    encoding = Encoding(features)
    cuts = encoding.cuts()
    trees.check_search(len(data) // 2, len(cuts), data.n_actions, depth, trees.width_of(cuts))
    # Each row of the table is a context of its own, by which its features are found.
    by_row = replace(
        log, contexts=np.arange(log.actions.size), context_labels=[()] * log.actions.size
    ).dataset()
    first, second = halves(in_fair_order(by_row, is_fixed(log, data)))
    _check_halves(log, first, second)
    ridge = Ridge(regressors := encoding.regressors(first.contexts), data.n_actions)
    ridge.add(regressors, first.actions, first.rewards, first.counts)
    model = ridge.fit()
    scores = _scores(first, regressors, model(regressors))
    names = [features[axis.feature].name for axis in encoding.axes]
    tree = trees.best_tree(
        encoding.places(first.contexts), scores, cuts, depth, np.ones(data.n_actions, bool), names
    )
    single = int(scores.sum(axis=0).argmax())
    room = np.zeros((len(second), 2))
    if log.unknown is not None and possible is not None:
        room = log.unknown[second.contexts, None] * (np.array(possible) - second.rewards[:, None])
    judge = _Judge(
        second, model(encoding.regressors(second.contexts)), room, intervals.error_rate(confidence)
    )
    policy = tree.probabilities_at(encoding.places(second.contexts))
    interval = judge.measure(policy).interval
    gain, gain_interval, is_stable = judge.measure(policy - np.eye(data.n_actions)[single])
    assumed = verify(Case(log, is_weighted=True, is_stable=is_stable))
    rules = encoding.rules(tree)
    leaves = []
    for rule in rules:
        part = judge.among(np.flatnonzero(encoding.passes(rule, second.contexts)))
        estimate, ends, _ = part.measure(np.tile(np.eye(data.n_actions)[rule.action], (len(part.data), 1)))
        best = log.action_labels[rule.action]
        leaves.append(
            (encoding.in_words(rule), part.data.size, best, estimate, *fixed_horizon.clipped(ends, possible))
        )
    assumptions = [
        *assumed,
        f"The rules were learnt on one half of the {'rows' if data.people is None else 'people'}, and measured on the "
        "other. Every action had a chance in every row, and the features were known before the action.",
        "The number of rows did not depend on the results.",
        *fixed_horizon.assumptions(data)[1:],
        intervals.NO_CARRY_OVER,
    ]
    return Learned(
        **shared_fields(log, assumptions),
        policy=encoding.policy_frame(rules, log.action_name, log.action_labels),
        contexts=pd.DataFrame(leaves, columns=["context", "rows", "best", "estimate", "low", "high"]),
        interval=fixed_horizon.clipped(interval, possible),
        confidence=confidence,
        learner="tree",
        rules=[
            f"If {leaf[0]}: {leaf[2]}" if len(leaves) > 1 else f"For everyone: {leaf[2]}" for leaf in leaves
        ],
        single_action=log.action_labels[single],
        gain=gain,
        gain_interval=gain_interval,
        personalise=gain_interval[0] > 0,
    )


def _check_halves(log: LabelledLog, *parts: Dataset) -> None:
    for part in parts:
        counts = np.bincount(part.actions, part.counts, part.n_actions)
        if counts.min() < _LEAST_ROWS:
            raise InputError(
                f"a tree is learnt on one half of the log and judged on the other, and one half has {counts.min():g} "
                f"rows of {checks.brief(log.action_labels[counts.argmin()])}; each action needs {_LEAST_ROWS} in both"
            )


def _scores(data: Dataset, regressors: Floats, fitted: Floats) -> Floats:
    """`[row][action]`. A table of counts has no earlier rows, so its model is the one `fitted` on all."""
    assert data.propensities is not None
    if data.counts is not None:
        return data.counts[:, None] * doubly_robust_scores(
            fitted, data.actions, data.rewards, data.propensities
        )
    predictions = earlier_predictions(regressors, data.actions, data.rewards, data.n_actions)
    return doubly_robust_scores(predictions, data.actions, data.rewards, data.propensities)


class _Measure(NamedTuple):
    estimate: float
    interval: Bounds  # which holds whatever the pending outcomes are
    is_stable: bool = True  # whether those outcomes cannot change whether it lies above 0


class _Judge:
    """Held-out rows, with what a model that never saw them predicts for each action.

    Args:
        room: `[row][down, up]`: how far a pending row's true reward may lie from its stand-in.
    """

    def __init__(self, data: Dataset, predictions: Floats, room: Floats, delta: float) -> None:
        self.data = data
        self._predictions = predictions
        self._room = room
        self._delta = delta

    def among(self, rows: Ints) -> "_Judge":
        return _Judge(self.data.take(rows), self._predictions[rows], self._room[rows], self._delta)

    def measure(self, contrast: Floats) -> _Measure:
        """Estimate the mean of `contrast[row][action]` times the reward. With no spread, the interval is unbounded."""
        if len(self.data) == 0:
            return _Measure(math.nan, (-math.inf, math.inf))
        if not contrast.any():
            return _Measure(0.0, (0.0, 0.0))
        taken = np.arange(len(self.data)), self.data.actions
        predictions = Predictions((contrast * self._predictions).sum(axis=1), self._predictions[taken])
        terms = fixed_horizon.doubly_robust(self.data, contrast[taken], predictions)
        low, high = fixed_horizon.guarded_interval(self.data, terms, self._delta) or (-math.inf, math.inf)
        down, up = np.sort(terms.coefficients[:, None] * self._room).sum(axis=0).tolist()
        return _Measure(terms.estimate, (low + down, high + up), (low + down > 0) == (low + up > 0))
