"""The commands on a user's own log: plan, learn and evaluate."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import seqtask_lab
from seqtask_lab.cli import output
from seqtask_lab.cli.output import Json, number

LogFile = Annotated[Path, Argument(metavar="LOG", help="A CSV, TSV, Parquet or xlsx file.")]
Context = Annotated[list[str] | None, Option(metavar="COL", help="A context column; repeat for more.")]
Action = Annotated[str, Option(metavar="COL", help="The column of actions.")]
Reward = Annotated[str, Option(metavar="EXPRESSION", help="A column, or arithmetic over columns.")]
Propensity = Annotated[str | None, Option(metavar="COL", help="The probability of the action taken.")]
OfTreatment = Annotated[str | None, Option(metavar="COL", help="Or the probability of action 1.")]
Treatment = Annotated[
    str | None, Option(metavar="LABEL", help="Which action is action 1, if they are words.")
]
Bins = Annotated[
    list[str] | None, Option(metavar="COL=N", help="Cut a context into N bins, or at edges: age=40,60,")
]
DropMissing = Annotated[bool, Option("--drop-missing", help="Leave out the rows with a missing outcome.")]
Decimal = Annotated[str | None, Option(metavar="MARK", help="The decimal mark, if the file is ambiguous.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="Unless it is UTF-8, UTF-16 or Windows-1252.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")]
Range = Annotated[
    tuple[float, float] | None, Option(metavar="LOW HIGH", help="The least and greatest possible reward.")
]
Confidence = Annotated[float, Option(help="The coverage of the intervals.")]

_MOST_CONTEXTS = 50


def _keywords(arguments: dict[str, Any], *own: str) -> dict[str, Any]:
    """A command's arguments as its function's: the flags have the keywords' names."""
    keywords = {name: value for name, value in arguments.items() if name not in ("json", *own)}
    return keywords | {"bins": dict(map(_bin, keywords["bins"] or ()))}


def _bin(text: str) -> tuple[str, Any]:
    column, _, spec = text.rpartition("=")
    try:
        return column, [float(edge) for edge in spec.split(",") if edge] if "," in spec else int(spec)
    except ValueError:
        raise BadParameter(
            f"{text!r} must be COL=N, or COL=EDGE,EDGE (for one edge, COL=EDGE,)", param_hint="--bins"
        ) from None


def _count(text: str) -> float:
    """1000, 1_000, 1,000 or 1e3."""
    return float(text.replace(",", ""))


def _interval(pair: tuple[float, float]) -> str:
    return f"[{number(pair[0])}, {number(pair[1])}]"


def _refuse_replacing(log: Path | None, out: Path | None, endings: tuple[str, ...]) -> None:
    if out is not None and out.suffix.lower() not in endings:
        raise BadParameter(f"{out} must end in {' or '.join(endings)}")
    if out is not None and log is not None and out.exists() and log.exists() and out.samefile(log):
        raise BadParameter(f"{out} is the log itself; choose another name")


def plan(
    horizon: Annotated[float, Option(parser=_count, metavar="T", help="The rounds of the online phase.")],
    deploy_horizon: Annotated[
        float, Option(parser=_count, metavar="T2", help="The rounds of the next policy.")
    ],
    log: Annotated[
        Path | None, Argument(metavar="[LOG]", help="A pilot log, in place of --gap and --sigma.")
    ] = None,
    gap: Annotated[float | None, Option(help="A guess of the gap between two actions' means.")] = None,
    sigma: Annotated[float | None, Option(help="A guess of the reward's standard deviation.")] = None,
    context: Context = None,
    action: Annotated[str | None, Option(metavar="COL", help="The column of actions.")] = None,
    reward: Annotated[str | None, Option(metavar="EXPRESSION", help="The present reward.")] = None,
    next_reward: Annotated[
        list[str] | None, Option(metavar="EXPRESSION", help="A reward that might come next; repeatable.")
    ] = None,
    next_context: Annotated[
        list[str] | None,
        Option(
            metavar="COL,COL", help="The columns that the next policy might use ('' for none); repeatable."
        ),
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "--figure", metavar="FILE", help="Save the frontier as PNG, PDF or SVG.")
    ] = None,
    seed: Annotated[int, Option(help="Seeds the simulation.")] = 0,
    propensity: Propensity = None,
    treatment_probability: OfTreatment = None,
    treatment: Treatment = None,
    bins: Bins = None,
    drop_missing: DropMissing = False,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    json: Json = False,
) -> None:
    """Say how much to explore."""
    keywords = _keywords(locals(), "out")
    _refuse_replacing(log, out, (".png", ".pdf", ".svg"))
    keywords["next_context"] = [
        [name.strip() for name in each.split(",") if name.strip()] for each in next_context or ()
    ]
    found = seqtask_lab.plan(**keywords)
    if out is not None:
        from seqtask_lab.plotting import save_figure

        save_figure(found.figure(), out)
    if json:
        output.as_json(found)
        return
    tried = found.frontier.set_index(["scheme", "amount"])
    where = " in each context" if context else ""
    choices = [
        ("no added exploration", "uniform mixture", 0),
        (f"alpha = {found.alpha:.3g} (recommended)", "uniform mixture", found.alpha),
        (
            f"at least {found.min_pulls:,} pulls of each action{where} (recommended)",
            "count floor",
            found.min_pulls,
        ),
        (f"alpha = {found.paper_alpha:.3g} (the paper's rule)", "uniform mixture", found.paper_alpha),
    ]
    rows = [(name, tried.loc[scheme, amount]) for name, scheme, amount in choices]
    output.table(
        ["UCB with", "regret now", "regret later", "objective"],
        [
            (
                name,
                number(t.cumulative_regret),
                number(deploy_horizon * t.simple_regret),
                output.with_error(t.objective, t.se),
            )
            for name, t in rows
        ],
    )
    print()
    if found.alpha:
        price = number(found.price_now) if found.price_now > 0 else "nothing measurable"
        output.paragraph(
            f"Playing uniformly in {100 * found.alpha:.3g}% of rounds costs {price} now and saves "
            f"{number(found.gain_later)} later. The minimum count is an alternative to that, not an addition."
        )
    else:
        print("UCB explores enough by itself: uniform play would cost more now than it saves later.")
    print(f"Figure: {out}" if out else "Add --figure frontier.png to draw the frontier.")
    output.caveats(found)


def learn(
    log: LogFile,
    action: Action,
    reward: Reward,
    context: Context = None,
    out: Annotated[Path | None, Option(metavar="POLICY.csv", help="Save the policy.")] = None,
    learner: Annotated[
        str | None, Option(help="sample_mean (the usual default), ipw, doubly_robust, pessimistic or robust.")
    ] = None,
    radius: Annotated[
        float | None, Option(help="For the robust learner: how far the means may shift.")
    ] = None,
    reward_range: Range = None,
    confidence: Confidence = 0.95,
    propensity: Propensity = None,
    treatment_probability: OfTreatment = None,
    treatment: Treatment = None,
    bins: Bins = None,
    drop_missing: DropMissing = False,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    json: Json = False,
) -> None:
    """Learn the next task's policy from a log."""
    keywords = _keywords(locals(), "out")
    _refuse_replacing(log, out, (".csv", ".parquet"))
    found = seqtask_lab.learn(**keywords)
    if out is not None:
        seqtask_lab.save_policy(found.policy, out)
    if json:
        output.as_json(found)
        return
    rows = [
        (
            c.context,
            c.best,
            f"{c.rows:,}",
            number(c.estimate),
            _interval((c.low, c.high)),
            "yes" if c.separated else f"no: {c.rival}",
        )
        for c in found.contexts.head(_MOST_CONTEXTS).itertuples()
    ]
    output.table(
        [
            "context",
            "best action",
            "rows",
            "estimate",
            f"{100 * confidence:g}% interval",
            "separated from the rest",
        ],
        rows,
        left=2,
    )
    if len(found.contexts) > _MOST_CONTEXTS:
        print(f"and {len(found.contexts) - _MOST_CONTEXTS:,} more contexts; --json has them all")
    print(f"\nThe policy's mean reward is in {_interval(found.interval)}.")
    print(f"Policy: {out}" if out else "Add --out policy.csv to save the policy.")
    output.caveats(found)


def evaluate(
    log: LogFile,
    policy: Annotated[Path, Option(metavar="POLICY.csv", help="The policy to evaluate.")],
    action: Action,
    reward: Reward,
    context: Context = None,
    reward_range: Range = None,
    confidence: Confidence = 0.95,
    method: Annotated[str, Option(help="Of the interval: auto, cells or weighted.")] = "auto",
    propensity: Propensity = None,
    treatment_probability: OfTreatment = None,
    treatment: Treatment = None,
    bins: Bins = None,
    drop_missing: DropMissing = False,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    json: Json = False,
) -> None:
    """Estimate a policy's mean reward from a log."""
    found = seqtask_lab.evaluate(**_keywords(locals()))
    if json:
        output.as_json(found)
        return
    rows = {
        f"{100 * confidence:g}% interval ({found.method})": _interval(found.interval),
        "inverse propensity weighting (IPW)": number(found.ipw),
        "self-normalised IPW": number(found.snipw),
        "direct method": number(found.dm),
        "doubly robust": number(found.dr),
        "effective sample size": number(found.ess),
        "rows": f"{found.rows:,}",
    }
    output.table(["estimate", "value"], rows.items())
    if found.ipw is None:
        print("\nThe weighted estimates need --propensity or --treatment-probability.")
    output.caveats(found)


COMMANDS: dict[str, Callable[..., None]] = {"plan": plan, "learn": learn, "evaluate": evaluate}
