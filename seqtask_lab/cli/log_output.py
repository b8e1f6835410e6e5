"""What the commands on a log print."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from seqtask_lab.cli import output
from seqtask_lab.cli.output import interval
from seqtask_lab.support.wording import number, percent

if TYPE_CHECKING:
    from seqtask_lab.inference.evaluated import Evaluation
    from seqtask_lab.inference.findings import Findings
    from seqtask_lab.inference.lag_findings import Lags
    from seqtask_lab.inference.learned import Learned

_Found = TypeVar("_Found", bound="Findings")

_MOST_CONTEXTS = 50


def print_answer(found: _Found, print_figures: Callable[[_Found], None]) -> None:
    """Print the answer on one line, and then the command's own figures, or with no design the logged means."""
    print(output.printable(found.answer), end="\n\n")
    if found.means is None:
        print_figures(found)
        return
    (header, *rows), (caution,) = found._page().table, found._page().details
    output.table([title[0].lower() + title[1:] for title in header], rows)
    print()
    output.paragraph(caution)


def print_learned(found: "Learned") -> None:
    header = ["context", "best action", "rows", "estimate", f"{percent(found.confidence)} interval"]
    shown = list(found.contexts.head(_MOST_CONTEXTS).itertuples())
    rows = [[c.context, c.best, f"{c.rows:,}", number(c.estimate), interval((c.low, c.high))] for c in shown]
    if found.rules is None:
        header.append("separated from the rest")
        for row, context in zip(rows, shown, strict=True):
            row.append("yes" if context.separated else f"no: {context.rival}")
    else:
        header[:3] = "if", "then", "held-out rows"
    output.table(header, rows, left=2)
    if len(found.contexts) > _MOST_CONTEXTS:
        print(f"and {len(found.contexts) - _MOST_CONTEXTS:,} more contexts; --json has them all")
    print()
    if all(map(math.isfinite, found.interval)):
        print(f"The policy's mean reward is in {interval(found.interval)}.")


def print_evaluation(found: "Evaluation") -> None:
    level = percent(found.confidence)
    rows = {}
    if found.difference_interval is not None:
        rows = {
            "difference from the baseline": number(found.difference),
            f"its {level} interval": interval(found.difference_interval),
        }
    rows |= {
        "the policy's value": number(found.value),
        f"its {level} interval ({found.method})": interval(found.interval),
        "inverse propensity weighting (IPW)": number(found.ipw),
        "self-normalised IPW": number(found.snipw),
        "direct method": number(found.dm),
        "doubly robust": number(found.dr),
        "effective sample size": number(found.ess),
        "rows": f"{found.rows:,}",
    }
    output.table(["estimate", "value"], rows.items())
    print()
    output.paragraph(found.reason, f"Method {found.method}: ")


def print_lags(found: "Lags") -> None:
    header = [
        "action",
        f"effect of one period over {found.baseline}",
        f"{percent(found.confidence)} interval",
    ]
    output.table(
        header, [(each.action, number(each.total), interval(each.interval)) for each in found.effects]
    )
    print(
        f"\nThat is within {found.max_lag:,} periods, from {found.draws:,} draws in {found.periods:,} periods."
    )
