"""A policy's value on a log: point estimates, and an interval that survives adaptive collection."""

import functools
from typing import NamedTuple, Unpack

import numpy as np

from seqtask_envs.model.dataset import Dataset
from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.contexts import Names
from seqtask_lab.data.keywords import Reading
from seqtask_lab.data.labelled import LabelledLog
from seqtask_lab.data.questions import Question, read_question
from seqtask_lab.data.reading import LogSource
from seqtask_lab.data.sources import TableSource
from seqtask_lab.inference import answers, estimators, fixed_horizon, intervals
from seqtask_lab.inference.answers import Answer
from seqtask_lab.inference.design import Collection, examine, possible_cells
from seqtask_lab.inference.evaluated import Evaluation
from seqtask_lab.inference.final import obstacle
from seqtask_lab.inference.findings import shared_fields
from seqtask_lab.inference.log_checks.case import Case
from seqtask_lab.inference.log_checks.catalogue import FIXED_POLICY, check_names, verify
from seqtask_lab.inference.optimism import Selection, selection_of
from seqtask_lab.support import files, pages

METHODS = ("auto", "cells", "weighted_cells", "weighted", "dr")

_MANY_CELLS = 8
# For how many policies at once a large-sample interval is widened to hold: if betting could take over, and if not.
_MOST_CANDIDATES = 1e3, 1e12
_OPTIMISTIC = (
    "the policy plays what did best in these same rows. If it was learnt on them, the point estimates are optimistic; "
    "the interval allows for that"
)
_NOT_FINAL = "the number of rows may have depended on the results"
_LEARNT_HERE = "the policy seems to have been learnt on these rows"
_MORE_ROWS = "More rows would narrow the interval: four times as many would about halve its width."
_WHAT_IT_BOUNDS = {
    "cells": "The interval bounds the mean of each context and action",
    "weighted_cells": "The interval bounds each context and action by weighted rewards, as plain means may be biased",
    "weighted": "The interval bounds the weighted rewards, as the policy uses many cells",
}


def evaluate(
    log: LogSource,
    policy: TableSource,
    *,
    action: str | None = None,
    reward: str | None = None,
    context: Names = None,
    reward_range: tuple[float, float] | None = None,
    confidence: float = 0.95,
    method: str = "auto",
    baseline: TableSource | None = None,
    final: bool = False,
    report: files.PathLike | None = None,
    **reading: Unpack[Reading],
) -> Evaluation:
    """Estimate a policy's mean reward, and its difference from a baseline's.

    If nothing says how the actions were allocated, the answer only describes the log. If the rows contradict what
    was stated, it raises `InputError` with the evidence.

    Args:
        log: A DataFrame, a file or a `Log`. A journal or a saved log supplies the next four arguments and its design.
        policy: A DataFrame or file with the action column, `probability`, and any of the context columns; or
            `"always:LABEL"`.
        action: The column of actions.
        reward: A column, or an expression over columns. More of it is taken to be better.
        context: The context columns.
        reward_range: The least and greatest possible reward. Without `final` there is no interval unless this
            is given, or the reward is a condition or is made of columns of 0s and 1s.
        confidence: The coverage of the intervals.
        method: Of the interval; `"auto"` chooses by the design. `"cells"` bounds each cell's mean, `"weighted_cells"`
            bounds each by its weighted rewards, and `"weighted"` bounds the policy's weighted rewards. With `final`,
            `"dr"` is the doubly robust interval.
        baseline: Another policy to compare with, or `"logged"` for the one that collected the log.
        final: The number of rows did not depend on the results, so that the narrower method `"dr"` applies.
        report: An HTML file to write the answer to.
        reading: See `Reading`: `propensity`, `randomised`, `window`, `assume` and more.

    Example:
        >>> from seqtask_lab import simulated_trial
        >>> columns = {"action": "reminder", "reward": "satisfied", "propensity": "propensity"}
        >>> found = evaluate(simulated_trial(), "always:Call", baseline="always:Text", floor=0.1, final=True, **columns)
        >>> [round(end, 3) for end in found.difference_interval]
        [-0.148, -0.003]
    """
    delta = intervals.error_rate(confidence)
    _check_flags(method, checks.flag("final", final), reading)
    pages.check_path(report, log)
    question = read_question(log, policy, baseline, context, action, reward, reward_range, reading)
    rows = question.log
    data = rows.dataset()
    if method not in ("auto", "cells") and data.propensities is None:
        raise InputError(f"method: {method!r} needs propensities")
    weights = estimators.importance_weights(data, question.policy.table)
    estimates = estimators.estimate(data, question.policy.table, weights)
    judged = _judge(question, data, method, final, delta) if rows.has_design else _describe(question, delta)
    notes = [*_unlogged_notes(question, data), *estimators.overlap_notes(data, weights, estimates.ess)]
    found = Evaluation(
        **estimates._asdict(),
        **judged.answer._asdict(),
        **shared_fields(rows, judged.assumptions, judged.advice, [*notes, *judged.notes]),
        method=judged.method,
        reason=judged.reason,
        confidence=confidence,
        reward_range=rows.rewards[0].bounds or answers.UNBOUNDED,
        rows=rows.known().dataset().size,
        policy=question.policy.name,
        baseline=None if question.baseline is None else question.baseline.name,
    )
    if report is not None:
        pages.save(found, report)
    return found


def _check_flags(method: str, final: bool, reading: Reading) -> None:
    check_names(reading)
    if method == "root":
        raise InputError(
            "the method 'root' was removed, since it fails if rewards drift; leave out --method for 'dr'"
        )
    checks.choice("method", method, METHODS)
    if method != "auto" and final != (method == "dr"):
        raise InputError(f"the method {method!r} " + ("cannot go with --final" if final else "needs --final"))
    if reading.get("person") is not None and not final:
        raise InputError(
            "--person needs --final: the intervals that hold at any stopping time take the rows to be independent"
        )


class _Judgement(NamedTuple):
    answer: Answer
    method: str
    reason: str
    assumptions: list[str]
    advice: list[str]
    notes: list[str]


def _needed(question: Question) -> Bools:
    """`[context][action]`: the cells whose means the value or the difference rests on."""
    return np.asarray((question.policy.table > 0) | (question.contrast != 0))


def _describe(question: Question, delta: float) -> _Judgement:
    """With no design: the logged mean of the policy's cells, with an interval for that mean, and no difference."""
    rows = question.log
    verify(Case(rows, needed=_needed(question)))
    answer = answers.anytime_answer(question._replace(baseline=None), rows, Collection.PLAIN, "cells", delta)
    if rows.people is not None:
        answer = answer._replace(interval=answers.UNBOUNDED)
    return _Judgement(answer, "cells", "Nothing says how the actions were allocated.", [], [], [])


def _judge(question: Question, data: Dataset, method: str, final: bool, delta: float) -> _Judgement:
    """Choose the method from the design, check the log, and answer."""
    rows = question.log
    collection = examine(rows, data)
    selection = Selection() if FIXED_POLICY in rows.assumed else selection_of(question, data)
    why_not_final = obstacle(rows, data, _needed(question)) if final else _NOT_FINAL
    has_range = rows.rewards[0].bounds is not None
    can_bet = has_range and rows.people is None
    if why_not_final is None and selection.candidates > _MOST_CANDIDATES[not can_bet]:
        why_not_final = _LEARNT_HERE
    compute: answers.Compute = functools.partial(
        answers.doubly_robust_answer, question, selection=selection, delta=delta
    )
    if why_not_final is None and (answer := compute(rows)) is not None:
        answer, is_stable = answers.whatever_comes(question, answer, compute)
        assumed = verify(Case(rows, _needed(question), is_weighted=True, is_stable=is_stable))
        assumptions = [*assumed, *fixed_horizon.assumptions(data), intervals.NO_CARRY_OVER]
        return _Judgement(answer, "dr", _final_reason(rows, selection), assumptions, _final_advice(rows), [])
    why_not_final = why_not_final or "the rows that matter are too few, or their rewards never vary"
    is_leaked = why_not_final == _LEARNT_HERE and not can_bet
    is_leaked |= method == "weighted" and selection.flatters
    method = _anytime_method(question, "auto" if final else method, collection, selection)
    compute = functools.partial(
        answers.anytime_answer, question, collection=collection, method=method, delta=delta
    )
    answer, is_stable = answers.whatever_comes(question, compute(rows), compute)
    assumed = verify(Case(rows, _needed(question), None, method != "cells", is_leaked, is_stable))
    if rows.people is not None:
        raise InputError(f"--person needs the fixed-horizon method, but {why_not_final}")
    reason = f"{_WHAT_IT_BOUNDS[method]}. It holds at any stopping time, and is used because {why_not_final}."
    return _Judgement(
        answer,
        method,
        reason if has_range else _no_range(rows, why_not_final),
        [*assumed, *intervals.assumptions(method, rows, collection)],
        _anytime_advice(question, data, final),
        [_OPTIMISTIC] if selection.flatters else [],
    )


def _anytime_method(question: Question, asked: str, collection: Collection, selection: Selection) -> str:
    if asked == "cells" and collection is Collection.CONFOUNDED:
        return "weighted_cells"
    if asked != "auto":
        return asked
    has_many = question.log.propensities is not None and np.count_nonzero(question.policy.table) > _MANY_CELLS
    return "weighted" if has_many and not selection.flatters else intervals.method_by_cell(collection)


def _no_range(rows: LabelledLog, why_not_final: str) -> str:
    reward = rows.rewards[0]
    return (
        f"The interval must hold at any stopping time, because {why_not_final}. That needs the least and greatest "
        f"possible {reward.text}: the rows run from {reward.values.min():g} to {reward.values.max():g}, but a rare "
        "value may lie far outside."
    )


def _final_reason(rows: LabelledLog, selection: Selection) -> str:
    reason = "The number of rows was fixed in advance, so the interval is the doubly robust one."
    if rows.people is not None:
        reason += f" Each {rows.columns['person'][0]} counts as one draw."
    if selection.from_first_half:
        reason += " The policy may be a tree that was learnt on the first half, so only the second judges it."
    if selection.candidates > 1:
        reason += (
            f" The policy plays what did best in these rows, so the interval is widened to hold for all the "
            f"{selection.candidates:,.0f} that did about as well."
        )
    if selection.flatters:
        reason += f" If it was fixed beforehand, add --assume {FIXED_POLICY} for a narrower one."
    return reason


def _final_advice(rows: LabelledLog) -> list[str]:
    if rows.people is not None:
        return ["More people would narrow the interval. More rows for each help less."]
    return [_MORE_ROWS + ("" if rows.floor is None else " A higher floor would narrow it too.")]


def _anytime_advice(question: Question, data: Dataset, final: bool) -> list[str]:
    has_range = question.log.rewards[0].bounds is not None
    advice = (
        [] if has_range else ["Give the least and greatest possible reward with --reward-range LOW HIGH."]
    )
    if final:
        return advice or [_MORE_ROWS]
    why_not = obstacle(question.log, data, _needed(question))
    gain = "gives a narrower interval" if has_range else "needs no range"
    further = "" if why_not is None else f" At present {why_not}."
    return [*advice, f"If the number of rows was fixed in advance, --final {gain}.{further}"]


def _unlogged_notes(question: Question, data: Dataset) -> list[str]:
    """A note on the cells that the policy uses and that had no chance, which only `--assume overlap` lets through."""
    policy = question.policy.table
    unlogged = (policy > 0) & ~possible_cells(question.log, data)
    if not unlogged.any():
        return []
    share = (policy * data.sums().sum(axis=1, keepdims=True))[unlogged].sum() / data.size
    return [
        f"the policy plays what was never logged ({question.log.describe_cells(unlogged)}). For that {share:.1%} of "
        "its decisions the interval takes the whole reward range, and the point estimates are guesses"
    ]
