"""The ways in which one value is written in a cell: as a label, as a flag, or as missing."""

import datetime
import re
import unicodedata

from seqtask_lab.support import files

TRUTHS = dict.fromkeys(("true", "yes", "y", "t", "wahr", "vrai", "verdadero", "ja", "oui"), 1.0)
TRUTHS |= dict.fromkeys(("false", "no", "n", "f", "falsch", "faux", "falso", "nein", "non"), 0.0)
DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")

# What A/B testing tools write for a user who saw several variants, or none.
UNASSIGNED = ("$multiple", "$multiple_variants", "__multiple__", "(not set)")
_NOT_YET = r"(?:.*[ _-])?(?:pending|awaiting|awaited|ongoing|tbd|in[ _-]progress|not[ _-]yet)(?:[ _-].*)?"
_NOT_KNOWN = (
    "na",
    "n/a",
    "nan",
    "<na>",
    "null",
    "missing",
    "unknown",
    "undefined",
    "not available",
    "not recorded",
)
_WORDS = "|".join(re.escape(word).replace("\\ ", " ") for word in (*UNASSIGNED, *_NOT_KNOWN))
# Beside the words: Stata's and SAS's .a to .z, a database's \N, and a spreadsheet's errors.
MISSING_PATTERN = rf"(?:|{_WORDS}|{_NOT_YET}|lost to follow[- ]?up|[-?]|\.[a-z_]?|\\n|#n/a|#[a-z/0]+[!?])"
_MISSING = re.compile(MISSING_PATTERN)
# A label such as "#sale!" has an error's form too, so here they are named: in English, German, Spanish and Dutch.
_ERROR = re.compile(r"\\n|#n/?[abdv]|#name\?|#(?:null|div/0|value|ref|num|spill|calc|error|wert|bezug|zahl)!")


def folded(value: object) -> str:
    return unicodedata.normalize("NFKC", str(value)).strip().casefold()


def is_missing(text: str) -> bool:
    """For `folded` text. "none" is missing among numbers, and an answer among labels, so the caller decides."""
    return _MISSING.fullmatch(text) is not None


def is_error(text: str) -> bool:
    """Whether a cell holds a spreadsheet's error, such as #N/A or #REF!, or a database's null. Neither is a label."""
    return _ERROR.fullmatch(folded(text)) is not None


def label(value: object) -> str:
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
    text = " ".join(folded(text).split())
    if text in ("true", "false", "yes", "no"):
        return repr(TRUTHS[text])
    number = text.replace(",", ".")
    return repr(float(number)) if DECIMAL.fullmatch(number) and len(text) < 16 else text


def is_number(text: str) -> bool:
    return DECIMAL.fullmatch(loose(text)) is not None


def order(text: str) -> tuple[int, float, str]:
    """Numbers first, by value."""
    return (0, float(text), text) if DECIMAL.fullmatch(text) else (1, 0.0, text)
