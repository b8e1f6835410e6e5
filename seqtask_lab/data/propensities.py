"""The probability of each row's action, from the column that states it."""

import numpy as np

from seqtask_envs.support import checks
from seqtask_envs.support.arrays import Bools, Floats, Ints
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.numbers import read_numbers
from seqtask_lab.data.spelling import label, loose
from seqtask_lab.data.table import Table, key


def read_propensities(
    table: Table,
    actions: Ints,
    labels: list[str],
    own: str | None,
    of_treatment: str | None,
    treatment: object,
) -> Floats | None:
    """From the column `own`, or from the probability of the treatment."""
    if own is not None and of_treatment is not None:
        raise InputError("give a propensity column or a treatment-probability column, not both")
    name = of_treatment if own is None else own
    if name is None:
        return None
    stated = read_numbers(table, name)
    propensities = (
        stated if own is not None else np.where(_treated(labels, treatment)[actions], stated, 1 - stated)
    )
    usable = (propensities >= checks.SMALLEST) & (stated >= 0) & (stated <= 1)
    if not usable.all():
        row = int(usable.argmin())
        value = "missing" if np.isnan(stated[row]) else f"{stated[row]:g}"
        raise InputError(
            f"{table.where(row)}: {name} is {value}, but the propensity of an action that was taken must be "
            "above 0 and at most 1"
        )
    return propensities


def _treated(labels: list[str], treatment: object) -> Bools:
    spelt = [loose(text) for text in labels]
    if len(labels) > 2:
        raise InputError(
            f"a treatment probability needs two actions, and the log has {len(labels)}; give a propensity"
        )
    if treatment is None and not set(spelt) <= {"0.0", "1.0"}:
        raise InputError(f"say which of {' and '.join(map(repr, labels))} is the treatment, with --treatment")
    wanted = loose(label(1 if treatment is None else treatment))
    if treatment is not None and wanted not in spelt:
        raise InputError(f"treatment: no action is {treatment!r}; {checks.suggestion(treatment, labels)}")
    return np.array([text == wanted for text in spelt])


def read_probabilities(table: Table, actions: Ints, labels: list[str], propensities: Floats) -> Floats | None:
    """`[row][action]`, which a log of seqtask's own has, if they agree with the propensities that were asked for."""
    if table.own is None:
        return None
    places = {text: str(place) for place, text in enumerate(table.own.actions)}
    names = [f"probability_{places.get(text, text)}" for text in labels]
    if not set(map(key, table.header)).issuperset(names):
        return None
    probabilities = np.column_stack([read_numbers(table, name) for name in names])
    agree = np.allclose(probabilities[np.arange(actions.size), actions], propensities)
    return probabilities if agree and (probabilities >= 0).all() else None
