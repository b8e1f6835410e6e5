"""The commands on a user's own log: learn, evaluate and lags."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

import seqtask_lab
from seqtask_lab.cli import log_flags as flags
from seqtask_lab.cli import log_output, output
from seqtask_lab.cli.output import Json


def learn(
    log: flags.LogFile,
    action: flags.Action = None,
    reward: flags.Reward = None,
    context: flags.Context = None,
    bins: flags.Bins = None,
    reward_range: flags.Range = None,
    out: Annotated[Path | None, Option(metavar="POLICY.csv", help="Save the policy.")] = None,
    learner: Annotated[
        str | None,
        Option(metavar="NAME", help="sample_mean, tree, ipw, doubly_robust, pessimistic or robust."),
    ] = None,
    feature: Annotated[
        list[str] | None, Option(metavar="COL", help="A column that a tree may split on; repeat for more.")
    ] = None,
    depth: Annotated[int | None, Option(metavar="N", help="Of a tree: 1 or 2.")] = None,
    radius: Annotated[
        float | None, Option(help="For the robust learner: how far the means may shift.")
    ] = None,
    confidence: flags.Confidence = 0.95,
    randomised: flags.Randomised = False,
    propensity: flags.Propensity = None,
    treatment_probability: flags.OfTreatment = None,
    treatment: flags.Treatment = None,
    floor: flags.Floor = None,
    final: flags.Final = False,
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
    """Learn the next task's policy from a log."""
    keywords = flags.keywords_of(locals(), "out")
    flags.refuse_replacing(log, out, (".csv", ".parquet"))
    found = seqtask_lab.learn(**keywords)
    if out is not None:
        seqtask_lab.save_policy(found.policy, out)
    if json:
        output.as_json(found)
        return
    log_output.print_answer(found, log_output.print_learned)
    if out is not None:
        print(f"Policy: {out}" + ("" if found.means is None else ", which only follows the logged averages"))
    elif found.means is None:
        print("Add --out policy.csv to save the policy.")
    output.caveats(found, report)


def evaluate(
    log: flags.LogFile,
    policy: Annotated[str, Option(metavar="POLICY.csv", help="The policy to evaluate, or always:LABEL.")],
    action: flags.Action = None,
    reward: flags.Reward = None,
    baseline: Annotated[
        str | None, Option(metavar="POLICY.csv", help="One to compare it with, or logged.")
    ] = None,
    context: flags.Context = None,
    bins: flags.Bins = None,
    reward_range: flags.Range = None,
    confidence: flags.Confidence = 0.95,
    method: Annotated[str, Option(metavar="NAME", help="cells, weighted_cells, weighted or dr.")] = "auto",
    randomised: flags.Randomised = False,
    propensity: flags.Propensity = None,
    treatment_probability: flags.OfTreatment = None,
    treatment: flags.Treatment = None,
    floor: flags.Floor = None,
    final: flags.Final = False,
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
    """Estimate a policy's mean reward, and its difference from another's."""
    found = seqtask_lab.evaluate(**flags.keywords_of(locals()))
    if json:
        output.as_json(found)
        return
    log_output.print_answer(found, log_output.print_evaluation)
    output.caveats(found, report)


def lags(
    log: flags.LogFile,
    period: Annotated[str, Option(metavar="COL", help="The column of dates or numbers.")],
    max_lag: Annotated[int, Option(metavar="L", help="The most periods that an effect may take.")],
    baseline: Annotated[str, Option(metavar="always:LABEL", help="The action to compare with.")],
    action: flags.Action = None,
    reward: flags.Reward = None,
    block: Annotated[str | None, Option(metavar="COL", help="The periods that one draw set.")] = None,
    figure: Annotated[
        Path | None, Option(metavar="FILE", help="Save the delay curves as PNG, PDF or SVG.")
    ] = None,
    confidence: flags.Confidence = 0.95,
    randomised: flags.Randomised = False,
    propensity: flags.Propensity = None,
    treatment_probability: flags.OfTreatment = None,
    treatment: flags.Treatment = None,
    where: flags.Where = None,
    assume: flags.Assume = None,
    drop_missing: flags.DropMissing = False,
    missing: flags.Missing = None,
    decimal: flags.Decimal = None,
    encoding: flags.Encoding = None,
    sheet: flags.Sheet = None,
    report: flags.Report = None,
    json: Json = False,
) -> None:
    """Estimate each action's effect and its delay, from each period's total."""
    keywords = flags.keywords_of(locals(), "figure")
    flags.refuse_replacing(log, figure, (".png", ".pdf", ".svg"))
    found = seqtask_lab.lags(**keywords)
    if figure is not None:
        from seqtask_lab.support.plotting import save_figure

        save_figure(found.figure(), figure)
    if json:
        output.as_json(found)
        return
    log_output.print_answer(found, log_output.print_lags)
    if figure or found.means is None:
        print(f"Figure: {figure}" if figure else "Add --figure curve.png to draw the delay.")
    output.caveats(found, report)


COMMANDS: dict[str, Callable[..., None]] = {"learn": learn, "evaluate": evaluate, "lags": lags}
