"""A spreadsheet's sheet as a table."""

import io
import posixpath
import re
import zipfile
from collections.abc import Collection
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from seqtask_envs.support import checks
from seqtask_envs.support.checks import InputError
from seqtask_lab.data.table import Format, Table, find_header

MAX_SHEET_BYTES = 200_000_000

_MOST_EMPTY_CELLS = 8_000_000
_CELL = re.compile(rb'<(?:\w+:)?c\b[^>]*?\br="([A-Z]{1,3})(\d+)"([^>]*)(?<!/)>')


def read_workbook(content: bytes, name: str, wanted: Collection[str], form: Format) -> Table:
    if len(content) > MAX_SHEET_BYTES:
        raise InputError(
            f"{name} has {len(content):,} bytes; the limit for a workbook is {MAX_SHEET_BYTES:,}"
        )
    _refuse_large(content, name)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        titles = (
            book.sheet_names if form.sheet is None else [checks.choice("sheet", form.sheet, book.sheet_names)]
        )
        with_errors = _survey(content, name, titles)
        sheets = {title: book.get_sheet_by_name(title).to_python(skip_empty_area=False) for title in titles}
    except CalamineError as error:
        raise InputError(f"{name} is not a workbook that can be read: {error}") from None
    headers = {title: find_header(rows, wanted) for title, rows in sheets.items() if rows}
    if not headers:
        raise InputError(f"{name} is empty")
    best = [title for title, (score, _) in headers.items() if score == max(headers.values())[0]]
    (matched, _), start = headers[best[0]]
    if len(best) > 1 and matched:
        raise InputError(
            f"{name}: the sheets {', '.join(map(repr, best))} all have these columns; choose one with sheet"
        )
    header, *rows = sheets[best[0]][start:]
    places = np.arange(start + 2, start + 2 + len(rows))
    filled = np.array([any(str(cell).strip() for cell in row) for row in rows], bool)
    columns = [pd.Series([row[place] for row in rows], dtype=object) for place in range(len(header))]
    table = Table(name, list(map(str, header)), columns, pd.Index(places), "sheet row", form)
    if broken := [str(place) for place in places[~filled] if (best[0], place) in with_errors]:
        table.warn(
            f"{name}: left out the sheet rows that hold only errors such as #REF!: {checks.some(broken)}"
        )
    return table.take(filled)


def _refuse_large(content: bytes, name: str) -> None:
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(part.file_size for part in archive.infolist())
        checks.size(f"{name}, unpacked,", size, 20 * MAX_SHEET_BYTES)


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """The file in an xlsx archive that holds each sheet, by the sheet's title. Another kind of archive has none."""
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: posixpath.join("/xl", link.attrib["Target"]).lstrip("/") for link in links}
    return {
        sheet.attrib["name"]: targets[link]
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for attribute, link in sheet.attrib.items()
        if attribute.endswith("}id")
    }


def _survey(content: bytes, name: str, titles: Collection[str]) -> set[tuple[str, int]]:
    """The sheet and row of each error in these sheets of an xlsx file, which calamine reads as an empty cell.

    It would also fill in every cell up to the farthest, so a lone one far away is refused first.
    """
    rows_with_errors: set[tuple[str, int]] = set()
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return rows_with_errors
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for title, part in _sheet_parts(archive).items():
            if title not in titles:
                continue
            count = height = 0
            letters = {b"A"}
            for cell in _CELL.finditer(archive.read(part)):
                count += 1
                height = max(height, int(cell[2]))
                letters.add(cell[1])
                if b't="e"' in cell[0]:
                    rows_with_errors.add((title, int(cell[2])))
            last = max(letters, key=lambda text: (len(text), text))
            width = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(last)))
            if width * height > _MOST_EMPTY_CELLS + 10 * count:
                raise InputError(
                    f"{name}: the sheet {title!r} reaches to column {last.decode()} and row {height:,} with only "
                    f"{count:,} cells filled; delete the stray ones, name another sheet, or save the table as CSV"
                )
    return rows_with_errors
