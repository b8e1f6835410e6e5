"""The commands that analyse a log, and what they print: `plan`, `learn`, `evaluate` and `lags`."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar, Unpack, cast

from typer import Argument, Option

import seqtask_lab
from seqtask_lab.cli import log_flags as flags
from seqtask_lab.cli import output
from seqtask_lab.cli.output import Json, interval
from seqtask_lab.support.wording import number, percent, printable, with_error

if TYPE_CHECKING:
    from seqtask_lab import Evaluation, Lags, Learned, Plan, Reading
    from seqtask_lab.inference.findings import Findings

_Found = TypeVar("_Found", bound="Findings")

_MOST_CONTEXTS = 50
_FIGURE_ENDINGS = (".png", ".pdf", ".svg")


def _parse_count(text: str) -> float:
    """Read a number that may be written as 1000, 1_000, 1,000 or 1e3."""
    return float(text.replace(",", ""))


@flags.with_reading_flags()
def plan(
    log: Annotated[
        Path | None,
        Argument(metavar="[LOG]", help="The log of a pilot study. Without one, give --gap and --sigma."),
    ] = None,
    *,
    horizon: Annotated[
        float, Option(parser=_parse_count, metavar="T", help="How many decisions the experiment will make.")
    ],
    deploy_horizon: Annotated[
        float,
        Option(
            parser=_parse_count,
            metavar="T2",
            help="How many decisions the policy learnt from it will then make.",
        ),
    ],
    gap: Annotated[
        float | None, Option(help="Your guess of the difference between two actions' average rewards.")
    ] = None,
    sigma: Annotated[float | None, Option(help="Your guess of the reward's standard deviation.")] = None,
    context: flags.Context = None,
    action: flags.Action = None,
    reward: flags.Reward = None,
    next_reward: Annotated[
        list[str] | None,
        Option(
            metavar="EXPRESSION", help="A reward that may matter after the experiment. Repeat it for more."
        ),
    ] = None,
    next_context: Annotated[
        list[str] | None,
        Option(
            metavar="COL,COL",
            help="A set of columns that the next policy may depend on, or '' for none. Repeat it for more sets.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            "--out",
            "--figure",
            metavar="FILE",
            help="Save a figure of the cost now against the cost later, as PNG, PDF or SVG.",
        ),
    ] = None,
    algorithm: Annotated[
        str,
        Option(metavar="NAME", help="How the experiment will assign actions: ucb, or thompson with a floor."),
    ] = "ucb",
    batch: Annotated[
        int, Option(metavar="N", help="How many decisions are made between updates of that algorithm.")
    ] = 1,
    delay: Annotated[
        int, Option(metavar="ROUNDS", help="How many more decisions are made before an outcome is known.")
    ] = 0,
    seed: Annotated[int, Option(help="The seed of the simulation's random numbers.")] = 0,
    report: flags.Report = None,
    json: Json = False,
    **reading: Unpack["Reading"],
) -> None:
    """Recommend how much an experiment should explore."""
    flags.check_output_path(log, out, _FIGURE_ENDINGS)
    found = seqtask_lab.plan(
        log=log,
        horizon=cast(int, horizon),  # plan checks that both are whole numbers
        deploy_horizon=cast(int, deploy_horizon),
        gap=gap,
        sigma=sigma,
        context=context,
        action=action,
        reward=reward,
        next_reward=next_reward,
        next_context=[
            [name.strip() for name in each.split(",") if name.strip()] for each in next_context or ()
        ],
        algorithm=algorithm,
        batch=batch,
        delay=delay,
        seed=seed,
        report=report,
        **reading,
    )
    _save_figure(found, out)
    if json:
        output.as_json(found)
        return
    _print_answer(found, functools.partial(_print_choices, where=" in each context" if context else ""))
    if out or found.means is None:
        print(
            f"Figure: {out}"
            if out
            else "Add --figure frontier.png to draw the cost now against the cost later."
        )
    output.caveats(found, report)


@flags.with_reading_flags()
def learn(
    log: flags.LogFile,
    action: flags.Action = None,
    reward: flags.Reward = None,
    context: flags.Context = None,
    reward_range: flags.Range = None,
    out: Annotated[
        Path | None, Option(metavar="POLICY.csv", help="Save the policy, as CSV or Parquet.")
    ] = None,
    learner: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="How to learn: sample_mean, tree, ipw, doubly_robust, pessimistic or robust. By default it is chosen "
            "to suit the log.",
        ),
    ] = None,
    feature: Annotated[
        list[str] | None,
        Option(
            metavar="COL", help="With --learner tree: a column that the rules may use. Repeat it for more."
        ),
    ] = None,
    depth: Annotated[
        int | None,
        Option(metavar="N", help="With --learner tree: the most conditions in a rule, 1 or by default 2."),
    ] = None,
    radius: Annotated[
        float | None,
        Option(help="With --learner robust: how far each context's average rewards may shift in all."),
    ] = None,
    final: flags.Final = False,
    confidence: flags.Confidence = 0.95,
    report: flags.Report = None,
    json: Json = False,
    **reading: Unpack["Reading"],
) -> None:
    """Learn from a log which action to give to whom."""
    flags.check_output_path(log, out, (".csv", ".parquet"))
    found = seqtask_lab.learn(
        log,
        action=action,
        reward=reward,
        context=context,
        reward_range=reward_range,
        learner=learner,
        feature=feature,
        depth=depth,
        radius=radius,
        final=final,
        confidence=confidence,
        report=report,
        **reading,
    )
    if out is not None:
        seqtask_lab.save_policy(found.policy, out)
    if json:
        output.as_json(found)
        return
    _print_answer(found, _print_learned)
    if out is not None:
        print(f"Policy: {out}" + ("" if found.means is None else ", which only follows the logged averages"))
    elif found.means is None:
        print("Add --out policy.csv to save the policy.")
    output.caveats(found, report)


@flags.with_reading_flags()
def evaluate(
    log: flags.LogFile,
    policy: Annotated[
        str,
        Option(
            metavar="POLICY.csv",
            help="The policy to evaluate: a file, or always:LABEL to give everyone one action.",
        ),
    ],
    action: flags.Action = None,
    reward: flags.Reward = None,
    baseline: Annotated[
        str | None,
        Option(
            metavar="POLICY.csv",
            help="A policy to compare it with: a file, always:LABEL, or logged for what the log did.",
        ),
    ] = None,
    context: flags.Context = None,
    reward_range: flags.Range = None,
    final: flags.Final = False,
    confidence: flags.Confidence = 0.95,
    method: Annotated[
        str,
        Option(
            metavar="NAME", help="The kind of interval: cells, weighted_cells, weighted, or with --final dr."
        ),
    ] = "auto",
    report: flags.Report = None,
    json: Json = False,
    **reading: Unpack["Reading"],
) -> None:
    """Estimate a policy's average reward, or compare two policies."""
    found = seqtask_lab.evaluate(
        log,
        policy,
        action=action,
        reward=reward,
        baseline=baseline,
        context=context,
        reward_range=reward_range,
        final=final,
        confidence=confidence,
        method=method,
        report=report,
        **reading,
    )
    if json:
        output.as_json(found)
        return
    _print_answer(found, _print_evaluation)
    output.caveats(found, report)


@flags.with_reading_flags(without=("bins", "floor", "person", "count", "trials", "time", "window", "as_of"))
def lags(
    log: Annotated[
        Path, Argument(metavar="LOG", help="A table with a row for each period: its action and its total.")
    ],
    period: Annotated[str, Option(metavar="COL", help="The column with each period's date or number.")],
    max_lag: Annotated[
        int, Option(metavar="L", help="The most periods after an action in which to look for its effect.")
    ],
    baseline: Annotated[str, Option(metavar="always:LABEL", help="The action to compare the others with.")],
    action: flags.Action = None,
    reward: flags.Reward = None,
    block: Annotated[
        str | None,
        Option(metavar="COL", help="The column that names the random draw, if one draw set several periods."),
    ] = None,
    figure: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save a figure of how each effect builds up, as PNG, PDF or SVG."),
    ] = None,
    confidence: flags.Confidence = 0.95,
    report: flags.Report = None,
    json: Json = False,
    **reading: Unpack["Reading"],
) -> None:
    """Estimate each action's effect and its delay from totals."""
    flags.check_output_path(log, figure, _FIGURE_ENDINGS)
    found = seqtask_lab.lags(
        log,
        period=period,
        max_lag=max_lag,
        baseline=baseline,
        action=action,
        reward=reward,
        block=block,
        confidence=confidence,
        report=report,
        **reading,
    )
    _save_figure(found, figure)
    if json:
        output.as_json(found)
        return
    _print_answer(found, _print_lags)
    if figure or found.means is None:
        print(f"Figure: {figure}" if figure else "Add --figure curve.png to draw how each effect builds up.")
    output.caveats(found, report)


def _save_figure(found: "Findings", path: Path | None) -> None:
    """Save an answer's figure to `path`, if one was given."""
    if path is not None:
        from seqtask_lab.support.plotting import save_figure

        save_figure(found.figure(), path)


def _print_answer(found: _Found, print_figures: Callable[[_Found], None]) -> None:
    """Print the one-sentence answer, and then call `print_figures`, or list the logged means if there is no verdict."""
    print(printable(found.answer), end="\n\n")
    if found.means is None:
        print_figures(found)
        return
    (header, *rows), (caution,) = found._page().table, found._page().details
    output.table([title[0].lower() + title[1:] for title in header], rows)
    print()
    output.paragraph(caution)


def _print_learned(found: "Learned") -> None:
    """Print the chosen action and its interval for each context, or for each rule of a tree."""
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


def _print_evaluation(found: "Evaluation") -> None:
    """Print the estimates and intervals, and why their method was used."""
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


def _print_lags(found: "Lags") -> None:
    """Print each action's total effect and its interval."""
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


def _print_choices(found: "Plan", where: str) -> None:
    """Print the regret of each way to explore that the plan compares. `where` qualifies a minimum count of pulls."""
    mixing = f"alpha = {found.alpha:.3g}" if found.floor is None else f"floor = {found.floor:.3g}"
    tried = found.frontier.set_index(["scheme", "amount"])
    choices = [("no added exploration", "uniform mixture", 0.0)]
    if found.alpha:
        choices.append((f"{mixing} (recommended)", "uniform mixture", found.alpha))
    if found.min_pulls:
        name = f"at least {found.min_pulls:,} pulls of each action{where} (recommended)"
        choices.append((name, "count floor", found.min_pulls))
    if found.floor is None:
        choices.append(
            (f"alpha = {found.paper_alpha:.3g} (the paper's rule)", "uniform mixture", found.paper_alpha)
        )
    rows = []
    for name, scheme, amount in choices:
        trial = tried.loc[scheme, amount]
        later = number(found.deploy_horizon * trial.simple_regret)
        objective = with_error(trial.objective, trial.se)
        rows.append((name, number(trial.cumulative_regret), later, objective, f"{trial.chance_best:.1%}"))
    agent = "UCB" if found.floor is None else "Thompson sampling"
    output.table([f"{agent} with", "regret now", "regret later", "objective", "best action later"], rows)
    print()
    alternative = " The minimum count is an alternative to that, not an addition." if found.min_pulls else ""
    output.paragraph(found._chances() + alternative)


COMMANDS: dict[str, flags.Command] = {"plan": plan, "learn": learn, "evaluate": evaluate, "lags": lags}
