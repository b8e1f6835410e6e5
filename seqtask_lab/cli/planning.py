"""The command plan."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import seqtask_lab
from seqtask_lab.cli import log_flags as flags
from seqtask_lab.cli import log_output, output
from seqtask_lab.cli.output import Json
from seqtask_lab.support.wording import number, with_error

if TYPE_CHECKING:
    from seqtask_lab.planning.plan import Plan


def _count(text: str) -> float:
    """1000, 1_000, 1,000 or 1e3."""
    return float(text.replace(",", ""))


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
    context: flags.Context = None,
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
    algorithm: Annotated[str, Option(metavar="NAME", help="ucb, or thompson with a floor.")] = "ucb",
    batch: Annotated[int, Option(metavar="N", help="The rounds between updates.")] = 1,
    delay: Annotated[int, Option(metavar="ROUNDS", help="Until an outcome returns.")] = 0,
    seed: Annotated[int, Option(help="Seeds the simulation.")] = 0,
    bins: flags.Bins = None,
    randomised: flags.Randomised = False,
    propensity: flags.Propensity = None,
    treatment_probability: flags.OfTreatment = None,
    treatment: flags.Treatment = None,
    floor: flags.Floor = None,
    person: flags.Person = None,
    count: flags.Count = None,
    trials: flags.Trials = None,
    where: flags.Where = None,
    time: flags.Time = None,
    window: flags.Window = None,
    as_of: flags.AsOf = None,
    assume: flags.Assume = None,
    drop_missing: flags.DropMissing = False,
    missing: flags.Missing = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    sheet: flags.Sheet = None,
    report: flags.Report = None,
    json: Json = False,
) -> None:
    """Say how much to explore."""
    keywords = flags.keywords_of(locals(), "out")
    flags.refuse_replacing(log, out, (".png", ".pdf", ".svg"))
    keywords["next_context"] = [
        [name.strip() for name in each.split(",") if name.strip()] for each in next_context or ()
    ]
    found = seqtask_lab.plan(**keywords)
    if out is not None:
        from seqtask_lab.support.plotting import save_figure

        save_figure(found.figure(), out)
    if json:
        output.as_json(found)
        return
    log_output.print_answer(
        found, functools.partial(_print_choices, where=" in each context" if context else "")
    )
    if out or found.means is None:
        print(f"Figure: {out}" if out else "Add --figure frontier.png to draw the frontier.")
    output.caveats(found, report)


def _print_choices(found: "Plan", where: str) -> None:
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
