"""The command `benchmark`, which scores an agent."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import seqtask_lab
from seqtask_lab.cli import output
from seqtask_lab.cli.experiments import Overwrite, Scheduler
from seqtask_lab.cli.output import Json
from seqtask_lab.support.wording import printable

_AGENT = (
    "A kind such as ucb; your own module:Class; a baseline's name, such as PPO; or an agent's table, as in "
    """'{kind = "mixed", alpha = 0.2}' or in a TOML or JSON file."""
)
_TRACK = "switch, delay, both, mdp-switch, mdp-delay or control; repeatable [default: all that the agent can play]."


def benchmark(
    agent: Annotated[str | None, Argument(metavar="AGENT", help=_AGENT, show_default=False)] = None,
    train: Annotated[
        str | None,
        Option(metavar="MODULE:FUNCTION", help="In place of AGENT, your function train(env, seed)."),
    ] = None,
    track: Annotated[list[str] | None, Option(metavar="NAME", help=_TRACK)] = None,
    split: Annotated[
        str, Option(metavar="NAME", help="test to report, or tune to choose settings.")
    ] = "test",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A folder for the result and its page, and to resume from.")
    ] = None,
    name: Annotated[str | None, Option(metavar="TEXT", help="What the tables call the agent.")] = None,
    format: Annotated[
        str, Option(metavar="NAME", help="Print the table as text, markdown or latex.")
    ] = "text",
    replicates: Annotated[
        int | None, Option(metavar="N", help="Play only N replicates of each problem.")
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="How many processes to use [default: 1].")
    ] = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Score an agent on a changing task and on late rewards, beside the baselines."""
    from seqtask_envs.support import checks
    from seqtask_lab.benchmarking.runner import PAGE
    from seqtask_lab.experiments.schema import read_table

    checks.choice("--format", format, ("text", "markdown", "latex"))
    is_table = agent is not None and (
        agent.lstrip().startswith("{") or agent.lower().endswith((".toml", ".json"))
    )
    with contextlib.redirect_stdout(sys.stderr):  # what a user's agent prints is not part of the answer
        result = seqtask_lab.benchmark(
            read_table(agent) if agent and is_table else agent,
            train=train,
            tracks=track or None,
            split=split,
            out=out,
            workers=workers,
            name=name,
            replicates=replicates,
            scheduler=scheduler,
            overwrite=overwrite,
        )
    if json:
        output.as_json(result.as_json())
        return
    print(result.table(format=format))
    if out is not None:
        print(f"Report: {printable(out / PAGE)}", file=sys.stdout if format == "text" else sys.stderr)
