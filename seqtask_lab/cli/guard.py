"""Report bad input, interruptions and system errors as one message and an exit status, without a traceback."""

import functools
import re
import sys
import warnings
from collections.abc import Callable
from typing import NoReturn

import typer

from seqtask_lab.support.shadowing import ShadowedError, refuse_shadows
from seqtask_lab.support.wording import printable

BAD_INPUT = 2
FAILED = 1
INTERRUPTED = 130
_MISSING_GLYPH = re.compile(r"Glyph \d+ .* missing from")
_RESUME = "; finished work is kept, and the same command resumes"


def _stop(status: int, message: str) -> NoReturn:
    """Print `message` and any notes of the exception being handled on standard error, and exit with `status`."""
    for line in (message, *getattr(sys.exception(), "__notes__", ())):
        print(printable(line), file=sys.stderr)
    raise typer.Exit(status)


def _is_bad_input(error: Exception) -> bool:
    """Return whether the user can correct `error` by changing an argument, a file or the installation."""
    from seqtask_envs.support.checks import InputError, MissingExtraError

    paths = (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError)
    return isinstance(error, (InputError, MissingExtraError, ShadowedError, *paths))


def _shortened(warning: str) -> str:
    """Return the text to show for `warning`. Matplotlib's warnings for each missing glyph all get the same text."""
    if _MISSING_GLYPH.match(warning):
        return (
            "some glyphs of a figure's text are missing from the font, and are drawn as boxes; "
            "name a font that has them as font.family in a matplotlibrc file"
        )
    return warning


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` to print each warning once, and to turn an expected failure into a message and an exit status.

    The status is 2 for bad input, 130 for an interruption, and 1 for a lack of memory or another system error. Any
    other exception is a bug, and keeps its traceback.
    """
    resumes = _RESUME if command.__name__ in ("run", "reproduce") else ""

    @functools.wraps(command)
    def guard(*args: object, **keywords: object) -> None:
        said: set[str] = set()

        def show(message: Warning | str, *details: object) -> None:
            text = _shortened(str(message))
            if text not in said:
                said.add(text)
                print(printable(f"warning: {text}"), file=sys.stderr)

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
                if isinstance(error, MemoryError):
                    detail = f" ({error})" if str(error) else ""
                    _stop(FAILED, f"error: out of memory{detail}{resumes}")
                if isinstance(error, OSError):
                    _stop(FAILED, f"error: {str(error) or type(error).__name__}{resumes}")
                raise

    return guard
