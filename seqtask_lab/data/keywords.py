"""The keywords that say how to read a log, which `learn`, `evaluate`, `plan` and `lags` share."""

from collections.abc import Sequence
from typing import TypedDict

from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_envs.support.pending import Length, read_window
from seqtask_lab.data.contexts import Bins, Names, names_of
from seqtask_lab.data.times import Moment

# The two assumptions that change how a log is read. The list of checks has them all.
UNCONFOUNDED = "unconfounded"
MISSING_AT_RANDOM = "missing-at-random"

COLUMN_KEYWORDS = ("propensity", "treatment_probability", "person", "count", "trials", "where", "time")
_EXCLUSIVE = (("count", "trials"), ("randomised", "floor"))


class Reading(TypedDict, total=False):
    """How to read a log, beyond its context, action and reward.

    Attributes:
        propensity: The column with the probability of the action taken. By default a column called `propensity`, if
            nothing else is said of the design; `""` ignores that column.
        treatment_probability: Or, with two actions, the column with the probability of the treatment.
        treatment: The treatment's label, unless the actions are 0 and 1 or no and yes.
        bins: For a continuous context column, a number of equally filled bins, or a list of edges.
        drop_missing: Leave out the rows with a missing outcome, context or action. Otherwise they are an error.
        missing: Codes that stand for a missing value, such as -99.
        decimal: `"."` or `","`, where a file is ambiguous.
        encoding: Of a text file that is not in UTF-8, UTF-16 or Windows-1252.
        sheet: Of a workbook with several that fit.
        randomised: The probabilities were constant in each context. Without a column, they are the observed shares.
        floor: The least probability that any action had, in an adaptive design.
        person: A column. Rows with one value in it are dependent.
        count: A column: each row stands for that many alike.
        trials: Or a column: each row's reward is the successes in that many trials.
        where: A condition. Only the rows that meet it are kept.
        time: The column that says when each action was taken, as a date or a number.
        window: The longest that an outcome can take to come, such as `"7d"`, or a number in the units of `time`. Only
            the rows whose window had closed are used.
        as_of: When the outcomes were collected; by default the last time in the log.
        assume: The names of checks to go on past, on your word. Each refusal gives its name.
    """

    propensity: str | None
    treatment_probability: str | None
    treatment: str | None
    bins: Bins | None
    drop_missing: bool
    missing: Sequence[str | float] | str | float | None
    decimal: str | None
    encoding: str | None
    sheet: str | None
    randomised: bool
    floor: float | None
    person: str | None
    count: str | None
    trials: str | None
    where: str | None
    time: str | None
    window: Length | None
    as_of: Moment | None
    assume: Names


def check_keywords(reading: Reading) -> None:
    """Raise `InputError` for keywords that are unknown, of the wrong type, or at odds with each other."""
    checks.keys("keywords", reading, Reading.__annotations__)
    for name in COLUMN_KEYWORDS:
        if not isinstance(reading.get(name), str | None):
            raise InputError(
                f"{name} must be text, such as a column's name, not {checks.brief(reading.get(name))}"
            )
    for name in ("drop_missing", "randomised"):
        checks.flag(name, reading.get(name, False))
    for first, second in _EXCLUSIVE:
        if reading.get(first) and reading.get(second) is not None:
            raise InputError(f"--{first} and --{second} contradict each other; give one of them")
    window = reading.get("window")
    if window is not None:
        read_window(window)
    elif reading.get("as_of") is not None:
        raise InputError("--as-of needs --window, the longest that an outcome can take to come")


def assumed_names(reading: Reading) -> tuple[str, ...]:
    return tuple(name.strip().lower().replace("_", "-") for name in names_of("assume", reading.get("assume")))
