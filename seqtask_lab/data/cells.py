"""Columns as numbers or as labels. Nothing is guessed where two readings differ."""

import datetime
import math
import re
import unicodedata
import warnings
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from seqtask_envs import checks
from seqtask_envs.arrays import Floats, Ints
from seqtask_envs.checks import InputError
from seqtask_lab import files
from seqtask_lab.data.tables import Table

TRUTHS = dict.fromkeys(("true", "yes", "y", "t", "wahr", "vrai", "verdadero", "ja", "oui"), 1.0)
TRUTHS |= dict.fromkeys(("false", "no", "n", "f", "falsch", "faux", "falso", "nein", "non"), 0.0)
_MISSING = {"", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "missing", ".", "-", "?"}
_SPELLINGS = str.maketrans(
    {"−": "-", "–": "-", "’": "", "'": "", " ": "", "$": "", "€": "", "£": "", "¥": ""}
)
_FEW_VALUES, _FEW_ROWS = 30, 10  # more numbers than this, with fewer rows each than this, are continuous
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^\d{mark}]\d*)?") for mark in ".,"}


def _text(value: Any) -> str:
    return unicodedata.normalize("NFKC", str(value)).strip().casefold()


def _factorised(table: Table, name: str) -> tuple[Ints, list[Any]]:
    """Codes into the distinct values, with None for a null."""
    try:
        codes, values = pd.factorize(table.column(name), use_na_sentinel=False)
    except (TypeError, pa.ArrowException):
        raise InputError(
            f"{table.name}: the column {name!r} holds lists or tables, not single values"
        ) from None
    return codes, [
        None if null else value for value, null in zip(values.tolist(), pd.isna(values), strict=True)
    ]


def numbers(table: Table, name: str) -> Floats:
    """Yes and no count as 1 and 0, and 45% as 0.45. A missing value is NaN."""
    column = table.column(name)
    if column.dtype.kind in "biuf":
        return np.asarray(column.to_numpy(dtype=float, na_value=np.nan))
    if column.dtype == "str" and (quick := _plain_numbers(table, column)) is not None:
        return quick
    codes, values = _factorised(table, name)
    texts = {
        i: _text(value).translate(_SPELLINGS) for i, value in enumerate(values) if not isinstance(value, Real)
    }
    mark = table.decimal or _decimal_mark(table, name, list(texts.values()))
    result = np.array(
        [_parse(texts[i], mark) if i in texts else float(v) for i, v in enumerate(values)], object
    )
    if unread := [i for i, value in enumerate(result) if value is None]:
        row = int(np.argmax(codes == unread[0]))
        raise InputError(
            f"{table.where(row)}: {name} is {checks.brief(values[unread[0]])}, which is not a number"
        )
    shares = [text.endswith("%") for text in texts.values()]
    if any(shares) and (
        bare := [i for i, v in enumerate(result) if v > 1 and not texts.get(i, "").endswith("%")]
    ):
        row = int(np.argmax(codes == bare[0]))
        raise InputError(
            f"{table.where(row)}: {name} is {values[bare[0]]}, but other rows have a % sign; use it in all"
        )
    return np.asarray(result.astype(float)[codes])


def _plain_numbers(table: Table, column: pd.Series) -> Floats | None:
    if table.decimal == "," or (table.decimal is None and table.delimiter == ";"):
        return None
    try:
        return np.asarray(pa.array(column).cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def _decimal_mark(table: Table, name: str, texts: list[str]) -> str:
    """A mark is the decimal one if some value cannot be read with it between thousands."""
    marked = [text.strip("%()") for text in texts if ("," in text or "." in text) and re.search(r"\d", text)]
    for mark, other in (".,", ",."):
        if any(mark in text and not _GROUPED[mark].fullmatch(text) for text in marked):
            return mark
        if any(text.count(other) > 1 and _GROUPED[other].fullmatch(text) for text in marked):
            return mark
    if doubtful := [text for text in marked if "," in text or table.delimiter == ";"]:
        raise InputError(
            f"{table.name}: in {name}, {doubtful[0]} may have a decimal mark or a thousands separator; "
            "give the decimal mark with --decimal (in Python, decimal=)"
        )
    return "."


def _parse(text: str, mark: str) -> float | None:
    if text in _MISSING:
        return math.nan
    if text in TRUTHS:
        return TRUTHS[text]
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    digits, other = text.removesuffix("%"), "," if mark == "." else "."
    if other in digits and not _GROUPED[other].fullmatch(digits):
        return None
    if not _DECIMAL.fullmatch(digits := digits.replace(other, "").replace(mark, ".")):
        return None
    return (
        float(digits + "e-2" if "e" not in digits else float(digits) / 100)
        if text.endswith("%")
        else float(digits)
    )


def label(value: Any) -> str:
    """A value as text without outer spaces; 1.0 is 1, and TRUE is True. A null is empty."""
    if value is None:
        return ""
    if isinstance(value, datetime.datetime):
        value = value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = unicodedata.normalize("NFC", str(files.unshield(value))).strip()
    if text.casefold() in ("true", "false"):
        return text.capitalize()
    return re.sub(r"^(-?\d+)[.,](0|00|0{4,})$", r"\1", text)


def loose(text: str) -> str:
    """What a label shares with its other spellings: in another case, or as another form of one number or flag."""
    text = " ".join(_text(text).split())
    if text in ("true", "false", "yes", "no"):
        return repr(TRUTHS[text])
    return (
        repr(float(text.replace(",", ".")))
        if _DECIMAL.fullmatch(text.replace(",", ".")) and len(text) < 16
        else text
    )


def order(text: str) -> tuple[int, float, str]:
    """Numbers first, by value."""
    return (0, float(text), text) if _DECIMAL.fullmatch(text) else (1, 0.0, text)


def labels(table: Table, name: str, limit: int, advice: str) -> tuple[Ints, list[str]]:
    """Codes into the sorted labels. "NA" and "None" are labels like any other; an empty cell is an error."""
    _refuse_many(table, name, limit, advice)
    codes, values = _factorised(table, name)
    alike: dict[str, str] = {}  # labels that differ only in the kind or number of their spaces are one
    texts = [alike.setdefault(" ".join(text.split()), text) for text in map(label, values)]
    if "" in texts:
        row = int(np.argmax(np.array([not text for text in texts])[codes]))
        hint = "; pandas reads NA and None as missing unless keep_default_na=False" * (table.unit == "index")
        raise InputError(f"{table.where(row)}: {name} is missing{hint}")
    names = sorted(set(texts), key=order)
    spellings: dict[str, str] = {}
    for text in names:
        if (first := spellings.setdefault(loose(text.rstrip(".")), text)) != text:
            warnings.warn(
                f"{name} has both {first!r} and {text!r}, which are taken as different", stacklevel=2
            )
    places = {text: place for place, text in enumerate(names)}
    return np.array([places[text] for text in texts], np.int64)[codes], names


def look_continuous(texts: list[str], rows: int) -> bool:
    thin = len(texts) > _FEW_VALUES and rows < _FEW_ROWS * len(texts)
    return thin and all(_DECIMAL.fullmatch(loose(text)) for text in texts)


def equals(table: Table, name: str, word: str, is_outcome: bool) -> Floats:
    """1 where the column has `word`, and otherwise 0. A missing outcome, such as NA, is NaN; "none" is an answer."""
    _refuse_many(table, name, 100_000, "only a column of labels can be compared with text")
    codes, values = _factorised(table, name)
    texts, wanted = [label(value) for value in values], loose(word)
    if wanted not in (spelt := [loose(text) for text in texts]):
        raise InputError(f"{table.name}: {name} is never {word!r}; {checks.suggestion(word, texts[:1000])}")
    missing = _MISSING - {"none", wanted} if is_outcome else {""}
    return np.array([math.nan if text in missing else text == wanted for text in spelt], float)[codes]


def _refuse_many(table: Table, name: str, limit: int, advice: str) -> None:
    try:
        distinct = int(table.column(name).nunique())
    except (TypeError, pa.ArrowException):  # `_factorised` names this fault
        return
    if distinct > limit:
        raise InputError(
            f"{table.name}: {name} has {distinct:,} different values, and the limit is {limit:,}; {advice}"
        )
