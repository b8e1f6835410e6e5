"""Tables as people save them: CSV, TSV, Parquet and spreadsheets, or a DataFrame."""

import csv
import datetime
import io
import itertools
import os
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from seqtask_envs import checks
from seqtask_envs.arrays import Ints
from seqtask_envs.checks import InputError
from seqtask_lab import files
from seqtask_lab.text import as_utf8

MAX_BYTES, MAX_SHEET_BYTES = 4_000_000_000, 200_000_000
_HEADER_ROWS, _HEAD_BYTES = 50, 1 << 20
_DELIMITERS = ",;\t|"


def key(name: Any) -> str:
    """What two spellings of a name share, whatever their case and spacing."""
    text = (
        unicodedata.normalize("NFKC", str(files.unshield(name))).replace("\ufeff", "").replace("\u200b", "")
    )
    return re.sub(r"[\s_]+", "_", text.strip().casefold())


@dataclass(frozen=True)
class Format:
    """What a file cannot always say about itself."""

    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {checks.brief(self.decimal)}")


@dataclass(frozen=True)
class Table:
    """The rows that are not blank. The cells of a text file are still text.

    Attributes:
        places: Each row's place in the source, counted in `unit`s.
        delimiter: Of a text file; otherwise empty.
    """

    name: str
    header: list[str]
    columns: dict[int, pd.Series]
    places: Any
    unit: str
    delimiter: str = ""
    decimal: str | None = None

    def __len__(self) -> int:
        return len(self.places)

    def where(self, row: int) -> str:
        if self.unit == "index":
            return f"{self.name}, row {self.places[row]}"
        return f"{self.name}, {self.unit} {self.places[row]}" + f" (data row {row + 1})" * (
            self.unit != "row"
        )

    def matches(self, name: str) -> list[int]:
        for spell in (str, key, lambda text: re.sub(r"(?<=\w)[-.]?_?(?=\w)", "", key(text))):
            if found := [place for place, title in enumerate(self.header) if spell(title) == spell(name)]:
                return found
        return []

    def column(self, name: str) -> pd.Series:
        if not (found := self.matches(name)):
            known = [title for title in self.header if title.strip()]
            raise InputError(f"{self.name} has no column {name!r}; {checks.suggestion(name, known)}")
        if len(found) > 1:
            titles = " and ".join(repr(self.header[place]) for place in found)
            raise InputError(f"{self.name} has more than one column for {name!r}: {titles}")
        return self.columns[found[0]]

    def take(self, rows: Any) -> "Table":
        columns = {place: column[rows] for place, column in self.columns.items()}
        return Table(
            self.name, self.header, columns, self.places[rows], self.unit, self.delimiter, self.decimal
        )


def read_table(source: Any, wanted: Collection[str], form: Format, what: str = "log") -> Table:
    """The header is the row that has most of the `wanted` names."""
    if isinstance(source, pd.DataFrame):
        frame = (
            source.reset_index()
            if any(n is not None and n not in source for n in source.index.names)
            else source
        )
        table = _from_frame(frame, f"the {what}", source.index, "index", form)
    elif isinstance(source, str | os.PathLike):
        table = _from_file(str(source), wanted, form)
    else:
        raise InputError(f"{what} must be a DataFrame or a path, not {checks.brief(source)}")
    return table


def _from_frame(frame: pd.DataFrame, name: str, places: Any, unit: str, form: Format) -> Table:
    columns = {place: frame.iloc[:, place].reset_index(drop=True) for place in range(frame.shape[1])}
    table = Table(name, [str(title) for title in frame.columns], columns, places, unit, "", form.decimal)
    filled = np.zeros(len(frame), bool)
    for column in columns.values():
        if not filled.all():
            filled |= column.notna().to_numpy()
    return table if filled.all() else table.take(filled)


def _from_file(name: str, wanted: Collection[str], form: Format) -> Table:
    content = files.read_bytes(name, MAX_BYTES)
    if content.startswith(b"\x1f\x8b"):
        content = _unzipped(content, name)
    if content.startswith(b"PAR1"):
        try:
            frame = pd.read_parquet(_arrow_file(content))
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(f"{name} is a damaged Parquet file: {error}") from None
        frame = frame.reset_index(drop=not any(n and n not in frame for n in frame.index.names))
        return _from_frame(frame, name, np.arange(1, len(frame) + 1), "row", form)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _from_workbook(content, name, wanted, form)
    content = as_utf8(content, name, form.encoding).removesuffix(b"\x1a")
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return _from_text(content, name, wanted, form)


def _arrow_file(content: bytes | memoryview) -> pa.BufferReader:
    """A copy that Arrow owns. If its threads let go of Python's bytes while Python exits, the process aborts."""
    buffer = pa.allocate_buffer(len(content))
    pa.FixedSizeBufferWriter(buffer).write(content)
    return pa.BufferReader(buffer)


def _unzipped(content: bytes, name: str) -> bytes:
    try:
        stream = zlib.decompressobj(wbits=31)
        content = stream.decompress(content, MAX_BYTES)
    except zlib.error as error:
        raise InputError(f"{name} is a damaged gzip file: {error}") from None
    if not stream.eof or stream.unused_data:
        raise InputError(f"{name} is cut short, has several parts, or unpacks to above {MAX_BYTES:,} bytes")
    return content


def _header(rows: Iterable[Sequence[Any]], wanted: Collection[str]) -> tuple[tuple[int, int], int]:
    """How well the best of the first rows serves as a header, and its index."""
    names = {re.sub(r"[-._]", "", key(name)) for name in wanted}
    scores = []
    for row in itertools.islice(rows, _HEADER_ROWS):
        cells = {re.sub(r"[-._]", "", key(cell)) for cell in row} - {""}
        scores.append((len(names & cells), min(len(cells), 2)))
    return (max(scores), scores.index(max(scores))) if scores else ((0, 0), 0)


def _from_text(content: bytes, name: str, wanted: Collection[str], form: Format) -> Table:
    if not content.strip():
        raise InputError(f"{name} is empty")
    lines = content[:_HEAD_BYTES].split(b"\n", _HEADER_ROWS)[:_HEADER_ROWS]
    texts = [line.decode(errors="ignore") for line in lines]
    try:
        parsed = {
            d: [next(csv.reader([text], delimiter=d, skipinitialspace=True)) for text in texts]
            for d in _DELIMITERS
        }
    except csv.Error as error:
        raise InputError(f"{name} is not a table: {error}") from None
    delimiter = max(parsed, key=lambda d: _header(parsed[d], wanted)[0])
    start = _header(parsed[delimiter], wanted)[1]
    body = memoryview(content)[sum(map(len, lines[: start + 1])) + start + 1 :]
    header = parsed[delimiter][start]
    count = content.count(b"\n") - start - content.endswith(b"\n")
    regular = texts[start].count('"') % 2 == 0 and f'{delimiter} "'.encode() not in content
    if regular and (quick := _regular_rows(body, delimiter, len(header), count)) is not None:
        columns, filled = quick
        table = Table(
            name, header, columns, np.arange(start + 2, start + 2 + count), "line", delimiter, form.decimal
        )
        return table if filled.all() else table.take(filled)
    stream = io.StringIO(content[sum(map(len, lines[:start])) + start :].decode())
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, places = [], [start + 1]
    try:
        for row in reader:
            rows.append(row)
            places.append(start + reader.line_num + 1)
    except csv.Error as error:
        raise InputError(
            f"{name}, line {places[-1]}: a quotation mark is not closed properly ({error})"
        ) from None
    return _from_rows(rows, np.array(places[1:-1], np.int64), name, "line", delimiter, form)


def _regular_rows(
    body: memoryview, delimiter: str, width: int, count: int
) -> tuple[dict[int, pd.Series], Any] | None:
    """The quick way, if every line is one row of the header's width."""
    names = [str(place) for place in range(width)]
    try:
        table = arrow_csv.read_csv(
            _arrow_file(body),
            arrow_csv.ReadOptions(column_names=names),
            arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    filled = np.zeros(table.num_rows, bool)
    for column in table.columns:
        if not filled.all():
            filled |= compute.utf8_length(compute.utf8_trim_whitespace(column)).to_numpy() > 0
    columns = {place: pd.Series(column, dtype="str") for place, column in enumerate(table.columns)}
    return (columns, filled) if table.num_rows == count else None


def _from_rows(
    rows: list[list[Any]], places: Ints, name: str, unit: str, delimiter: str, form: Format
) -> Table:
    """The first row is the header. Short rows end in empty cells."""
    header, kept, filled = [str(title) for title in rows[0]], [], []
    for row, place in zip(rows[1:], places, strict=True):
        if any(str(cell).strip() for cell in row[len(header) :]):
            raise InputError(
                f"{name}, {unit} {place} has {len(row)} cells, but the header has {len(header)}; "
                f"a value with {delimiter!r} in it needs quotation marks"
            )
        filled.append(any(str(cell).strip() for cell in row))
        kept += [row + [""] * (len(header) - len(row))] * filled[-1]
    columns = {place: pd.Series([row[place] for row in kept], dtype=object) for place in range(len(header))}
    return Table(name, header, columns, places[np.array(filled, bool)], unit, delimiter, form.decimal)


def _from_workbook(content: bytes, name: str, wanted: Collection[str], form: Format) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    if len(content) > MAX_SHEET_BYTES:
        raise InputError(
            f"{name} has {len(content):,} bytes; the limit for a workbook is {MAX_SHEET_BYTES:,}"
        )
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        titles = (
            book.sheet_names if form.sheet is None else [checks.choice("sheet", form.sheet, book.sheet_names)]
        )
        sheets = {title: book.get_sheet_by_name(title).to_python(skip_empty_area=False) for title in titles}
    except CalamineError as error:
        raise InputError(f"{name} is not a workbook that can be read: {error}") from None
    headers = {title: _header(rows, wanted) for title, rows in sheets.items() if rows}
    if not headers:
        raise InputError(f"{name} is empty")
    best = [title for title, (score, _) in headers.items() if score == max(headers.values())[0]]
    if len(best) > 1 and headers[best[0]][0][0]:
        raise InputError(
            f"{name}: the sheets {', '.join(map(repr, best))} all have these columns; choose one with sheet"
        )
    start = headers[best[0]][1]
    rows = [[_cell(value) for value in row] for row in sheets[best[0]][start:]]
    return _from_rows(rows, np.arange(start + 2, start + 1 + len(rows)), name, "sheet row", "", form)


def _cell(value: Any) -> Any:
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.date | datetime.time) else value
