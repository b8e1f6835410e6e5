"""Warnings as part of an answer."""

import contextlib
import warnings
from collections.abc import Iterator


@contextlib.contextmanager
def collected() -> Iterator[list[str]]:
    """Yields a list that holds, once the block ends, the text of each `UserWarning` given in it."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield notes
    notes += dict.fromkeys(str(each.message) for each in caught if each.category is UserWarning)
    for each in caught:
        if each.category is not UserWarning:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)


def some(items: list[str], most: int = 5) -> str:
    return "; ".join(items[:most]) + f"; and {len(items) - most:,} more" * (len(items) > most)
