"""Turns a failure that is not a bug into one message and an exit status."""

import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import typer

from seqtask_lab.cli.output import printable
from seqtask_lab.shadowing import ShadowedError, refuse_shadows

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130
_RESUME = "; finished work is kept, and the same command resumes"


def _stop(status: int, message: str) -> NoReturn:
    print(printable(message), file=sys.stderr)
    raise typer.Exit(status)


def _is_bad_input(error: Exception) -> bool:
    from seqtask_envs.checks import InputError
    from seqtask_envs.extras import MissingExtraError

    paths = (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError)
    return isinstance(error, (InputError, MissingExtraError, ShadowedError, *paths))


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    resumes = _RESUME if command.__name__ in ("run", "reproduce") else ""

    @functools.wraps(command)
    def guard(*args: Any, **keywords: Any) -> None:
        said: set[str] = set()

        def show(message: Any, *details: Any) -> None:
            if str(message) not in said:
                said.add(str(message))
                print(printable(f"warning: {message}"), file=sys.stderr)

        with warnings.catch_warnings():
            warnings.showwarning = show  # type: ignore[assignment]
            try:
                refuse_shadows()
                command(*args, **keywords)
            except KeyboardInterrupt:
                _stop(INTERRUPTED, f"interrupted{resumes}")
            except BrokenPipeError:
                raise
            except Exception as error:
                if _is_bad_input(error):
                    _stop(BAD_INPUT, f"error: {error}")
                if isinstance(error, OSError | MemoryError):
                    _stop(FAILED, f"error: {error or 'out of memory'}{resumes}")
                raise

    return guard
