"""A file or a DataFrame as a table. Each format goes to its own library's reader."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import os
import re
import zipfile
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.decoding import decode, unknown_encoding
from seqtask_lab.data.table import Format, Table
from seqtask_lab.data.text_tables import read_text
from seqtask_lab.data.workbooks import read_workbook
from seqtask_lab.support import files

MAX_BYTES = 4_000_000_000

TableSource: TypeAlias = pd.DataFrame | files.PathLike

_ZIP = b"PK\x03\x04"
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_SAS_RECORD = 80  # bytes
_STATA = (b"<stata_dta>", *(bytes([version, order, 1]) for version in (113, 114, 115) for order in (1, 2)))


def _arrow_file(content: bytes) -> pa.BufferReader:
    """A copy that Arrow owns. If its threads let go of Python's bytes while Python exits, the process aborts."""
    buffer = pa.allocate_buffer(len(content))
    pa.FixedSizeBufferWriter(buffer).write(content)
    return pa.BufferReader(buffer)


def _read_arrow(
    read: Callable[[pa.BufferReader], pd.DataFrame], content: bytes, name: str, form: Format
) -> Table:
    return _from_frame(read(_arrow_file(content)), name, "row", form)


def _read_sas_or_spss(reader: str, content: bytes, name: str, form: Format) -> Table:
    """Read a file with the pyreadstat function named `reader`. Numbers stay numbers, with their labels beside them."""
    import pyreadstat

    if reader == "read_xport" and len(content) % _SAS_RECORD:
        raise InputError(f"{name} is a SAS transport file that has been cut short; copy or export it again")
    try:
        frame, about = getattr(pyreadstat, reader)(io.BytesIO(content), encoding=_iconv_name(form.encoding))
    except UnicodeError:
        raise InputError(f"{name} has text that is not in UTF-8; give its encoding, such as latin1") from None
    table = _from_frame(frame, name, "row", form)
    table.value_labels.update(about.variable_value_labels)
    return table


def _iconv_name(encoding: str | None) -> str | None:
    """The name by which pyreadstat knows one of Python's encodings."""
    try:
        return encoding and codecs.lookup(encoding).name.removesuffix("-sig").replace("_", "-")
    except LookupError:
        raise unknown_encoding(encoding) from None


def _read_stata(content: bytes, name: str, form: Format) -> Table:
    """Its numbers stay numbers, with their labels beside them."""
    with pd.read_stata(io.BytesIO(content), convert_categoricals=False, iterator=True) as reader:
        table = _from_frame(reader.read(), name, "row", form)
        label_sets = reader.value_labels()
        for title, chosen in zip(reader.variable_labels(), reader._lbllist, strict=True):
            table.value_labels[title] = {
                float(code): text for code, text in label_sets.get(chosen, {}).items()
            }
    return table


_UNPACKERS = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open}
_UNPACKERS |= {b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)}
# For each binary format, the bytes that such a file starts with, and its reader
_READERS: dict[str, tuple[tuple[bytes, ...], Callable[[bytes, str, Format], Table]]] = {
    "Parquet": ((b"PAR1",), partial(_read_arrow, pd.read_parquet)),
    "Feather": ((b"ARROW1",), partial(_read_arrow, pd.read_feather)),
    "SAS transport": ((b"HEADER RECORD*******LIB",), partial(_read_sas_or_spss, "read_xport")),
    "SAS": ((bytes(12) + b"\xc2\xea\x81\x60",), partial(_read_sas_or_spss, "read_sas7bdat")),
    "SPSS": ((b"$FL2", b"$FL3"), partial(_read_sas_or_spss, "read_sav")),
    "Stata": (_STATA, _read_stata),
}


def read_table(source: TableSource, wanted: Collection[str], form: Format, what: str = "log") -> Table:
    """The rows that are not blank. The header is the row that has most of the `wanted` names."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, f"the {what}", "index", form).without_blank_rows()
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{what} must be a DataFrame or a path, not {checks.brief(source)}")
    kind = "Parquet"
    try:
        if Path(source).is_dir():
            return _from_folder(Path(source), form).without_blank_rows()
        kind = "compressed"
        content = _unpacked(files.read_bytes(source, MAX_BYTES), str(source))
        for kind, (marks, read) in _READERS.items():  # noqa: B007
            if content.startswith(marks):
                return read(content, str(source), form).without_blank_rows()
        kind = "workbook"
        if content.startswith((_ZIP, _OLD_WORKBOOK)):
            return read_workbook(content, str(source), wanted, form)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each reader fails in ways of its own
        raise InputError(f"{source} is a damaged {kind} file: {error}") from None
    text, warnings = decode(content, str(source), form.encoding)
    del content
    table = _from_text(text, str(source), wanted, form)
    table.warnings.extend(warnings)
    return table.without_blank_rows()


def _unpacked(content: bytes, name: str) -> bytes:
    """A zip file is unpacked if it holds one file. One with more may be a workbook."""
    unpack = next((unpack for mark, unpack in _UNPACKERS.items() if content.startswith(mark)), None)
    if unpack is not None:
        stream = unpack(io.BytesIO(content))  # type: ignore[operator]
    elif content.startswith(_ZIP) and zipfile.is_zipfile(io.BytesIO(content)):
        archive = zipfile.ZipFile(io.BytesIO(content))
        parts = [
            part for part in archive.namelist() if not (part.endswith("/") or part.startswith("__MACOSX/"))
        ]
        if {"[Content_Types].xml", "mimetype"}.intersection(parts):
            return content
        if len(parts) != 1:
            raise InputError(
                f"{name} holds {len(parts)} files ({checks.some(parts)}); unpack it, and give one of them"
            )
        stream = archive.open(parts[0])
    else:
        return content
    unpacked = io.BytesIO()
    while block := stream.read(1 << 24):
        if unpacked.write(block) and unpacked.tell() > MAX_BYTES:
            raise InputError(f"{name} unpacks to more than {MAX_BYTES:,} bytes, which is the limit")
    return unpacked.getvalue()


def _from_folder(folder: Path, form: Format) -> Table:
    """A folder of Parquet files, in the natural order of their paths, since the order of rows may be that of time."""
    from pyarrow import dataset

    size = sum(
        path.stat().st_size for path in folder.rglob("*") if path.suffix in (".parquet", ".pq", ".parq")
    )
    if not 0 < size <= MAX_BYTES:
        raise InputError(
            f"{folder} is a folder, so it must hold Parquet files, of at most {MAX_BYTES:,} bytes in all"
        )
    found = dataset.dataset(folder, partitioning="hive")
    parts = sorted(found.get_fragments(), key=lambda part: _natural_order(part.path))
    ordered = dataset.FileSystemDataset(parts, found.schema, found.format, found.filesystem)
    return _from_frame(ordered.to_table().to_pandas(), str(folder), "row", form)


def _natural_order(path: str) -> list[int | str]:
    """A key that puts day=2 before day=10, and part-2 before part-10."""
    return [
        int(part) if place % 2 else part for place, part in enumerate(re.split(r"((?:(?<==)-)?[0-9]+)", path))
    ]


def _from_text(text: str, name: str, wanted: Collection[str], form: Format) -> Table:
    opening = "".join(text[:1000].split())
    if not opening and not text.strip():
        raise InputError(f"{name} is empty")
    if not opening.startswith(('{"', '[{"')):
        return read_text(text.encode(errors="replace"), name, wanted, form)
    try:
        rows = (
            json.loads(text)
            if opening[0] == "["
            else list(map(json.loads, filter(str.strip, text.split("\n"))))
        )
        frame = pd.DataFrame.from_records(rows)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{name} is neither JSON Lines nor a JSON list of rows: {error}") from None
    return _from_frame(frame, name, "row", form)


def _from_frame(frame: pd.DataFrame, name: str, unit: str, form: Format) -> Table:
    places = frame.index if unit == "index" else pd.Index(np.arange(1, len(frame) + 1))
    if levels := [title for title in frame.index.names if title is not None and title not in frame]:
        frame = frame.reset_index(levels)
    columns = [frame.iloc[:, place].reset_index(drop=True) for place in range(frame.shape[1])]
    return Table(name, list(map(str, frame.columns)), columns, places, unit, form)
