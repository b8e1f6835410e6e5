"""Formatting numbers, intervals and tables for a reader, as plain text, LaTeX or Markdown."""

import math
import re
import unicodedata
from collections.abc import Sequence

TextRows = Sequence[Sequence[str]]  # the header first; the first column is text, and the rest are numbers

_LATEX = {sign: "\\" + sign for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}",
    "<": "$<$", ">": "$>$", "[": "{[}", "]": "{]}", "*": "{*}",
    "±": r"$\pm$", "−": "$-$", "×": r"$\times$", "≤": r"$\le$", "≥": r"$\ge$", "′": "$'$", "√": r"$\surd$",
    "∞": r"$\infty$",
}  # fmt: skip
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_MINUS = re.compile(r"(?<![\w-])-(?=\d)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$]")


def printable(text: object) -> str:
    """Return `text` as a string with spaces in place of control characters, which a terminal would act on."""
    return _CONTROL.sub(" ", str(text))


def number(value: float | None) -> str:
    """Format `value` to four significant digits, or in full from 10,000 to 10¹². None and NaN give "-"."""
    if value is None or math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 10_000 <= abs(value) < 1e12 else f"{value:.4g}"


def with_error(mean: float, error: float) -> str:
    """Format "`mean` ± `error`", with both rounded at the second significant digit of the standard error."""
    if not error > 1e-9 * abs(mean):
        return number(mean)
    if error >= 1e6:
        return f"{mean:.4g} ± {error:.2g}"
    places = max(1 - math.floor(math.log10(error)), 0)
    return f"{mean:,.{places}f} ± {error:,.{places}f}" if places < 9 else f"{mean:.4g} ± {error:.2g}"


def percent(share: float) -> str:
    """Format a `share` such as 0.25 as a percentage, with more digits near 100% so that it does not round up."""
    return f"{100 * share:.3g}%" if share < 0.999 else f"{100 * share:g}%"


def span(interval: tuple[float, float]) -> str:
    """Format an `interval` as "low to high", or as "unknown" if an end is not finite."""
    return (
        f"{number(interval[0])} to {number(interval[1])}" if all(map(math.isfinite, interval)) else "unknown"
    )


def compared(interval: tuple[float, float], above: str, below: str, neither: str) -> str:
    """Return `above` if the whole `interval` is above 0, `below` if it is below 0, and otherwise `neither`."""
    if interval[0] > 0:
        return above
    return below if interval[1] < 0 else neither


def _latex_sign(sign: str) -> str:
    script = unicodedata.decomposition(sign).partition(" ")[0]
    if script in ("<sub>", "<super>"):
        inner = "".join(map(_latex_sign, unicodedata.normalize("NFKC", sign)))
        return rf"\text{script[1:-1]}script{{{inner}}}"
    if sign not in _GREEK:
        return _LATEX.get(sign, sign)
    name = unicodedata.name(sign).split()[-1].replace("LAMDA", "LAMBDA")
    return f"$\\{name.lower() if sign.islower() else name.title()}$"


def latex_text(text: str) -> str:
    """Return `text` on one line, with LaTeX's special characters escaped."""
    return "".join(map(_latex_sign, _MINUS.sub("−", " ".join(text.split()))))


def latex_table(rows: TextRows) -> str:
    """Return `rows`, whose cells are already LaTeX, as a `tabular` for the booktabs package."""
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    opening = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def as_latex(rows: TextRows) -> str:
    """Return `rows` as a LaTeX `tabular` for the booktabs package, with special characters escaped."""
    return latex_table([list(map(latex_text, row)) for row in rows])


def markdown_text(text: str) -> str:
    """Return `text` on one line, with Markdown's special characters escaped."""
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def markdown_table(rows: TextRows) -> str:
    """Return `rows`, whose cells are already Markdown, as a table."""
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|---|" + "---:|" * (len(rows[0]) - 1), *body, ""])


def as_markdown(rows: TextRows) -> str:
    """Return `rows` as a Markdown table, with special characters escaped."""
    return markdown_table([list(map(markdown_text, row)) for row in rows])


TABLE_FORMATS = {"latex": as_latex, "markdown": as_markdown}
