"""The `seqtask` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import gc
import io
import sys
from typing import Annotated

import typer

import seqtask_lab
from seqtask_lab.cli import experiments, logs
from seqtask_lab.cli.benchmark import benchmark
from seqtask_lab.cli.guard import guarded
from seqtask_lab.cli.log_flags import GroupedCommand

app = typer.Typer(
    help="A Gymnasium suite for a changing task and for late rewards, in bandits, MDPs and deep RL. Score an agent, "
    "run experiments, or plan and analyse a real trial.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"seqtask {seqtask_lab.__version__}")
        raise typer.Exit


@app.callback()
def _global_flags(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Declare the options that come before any subcommand."""


for _name, _command in {"benchmark": benchmark, **experiments.COMMANDS, **logs.COMMANDS}.items():
    app.command(_name, cls=GroupedCommand)(guarded(_command))


def main() -> None:
    """Run the `seqtask` command on the program's arguments, with UTF-8 output."""
    # Windows would write a redirected stream in a code page that lacks α.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # The libraries create a million lasting objects as they load. Scanning them would take a fifth of a small run.
    gc.set_threshold(200_000)
    try:
        app(prog_name="seqtask")
    finally:
        gc.freeze()
