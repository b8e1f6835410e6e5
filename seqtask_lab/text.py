"""Users' bytes as text, whichever program saved them."""

import codecs

from seqtask_envs.checks import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def as_utf8(content: bytes, name: str, encoding: str | None = None) -> bytes:
    """UTF-8 without a byte-order mark. What is neither that nor UTF-16 or UTF-32 is read as Windows-1252."""
    if encoding is None:
        encoding = next((codec for mark, codec in _MARKS if content.startswith(mark)), None)
    if encoding is None and b"\0" in (head := content[:512]):
        if head.count(0) < len(head) // 4:
            raise InputError(f"{name} is not a text file")
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    if encoding is None:
        try:
            content.isascii() or content.decode()
            return content.removeprefix(codecs.BOM_UTF8)
        except UnicodeDecodeError:
            encoding = "cp1252"
    try:
        return content.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
    except LookupError:
        raise InputError(f"encoding: {encoding!r} is not known; try utf-8, cp1250 or shift_jis") from None
    except UnicodeError:
        raise InputError(
            f"{name} is not text in {encoding}; save it as UTF-8, or give its encoding"
        ) from None
