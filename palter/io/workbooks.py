"""From an xlsx workbook to a grid of cells.

calamine reads the values. The sheet's XML is consulted for the two things that it does not tell:
how large the sheet is before it is loaded, and which formulas were never computed.
"""

import datetime as dt
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
from openpyxl.utils import column_index_from_string
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from palter._core.errors import FileError, listing, unknown, warn
from palter._core.values import as_number
from palter.io import grids

_FORMULA = re.compile(rb"<(\w+:)?f[\s>/]")
#: The column and the row of a cell that is not empty.
_ADDRESS = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br\s*=\s*["']([A-Za-z]{1,3})(\d+)["'][^>]*(?<!/)>""")


def sheet_grid(path: Path, raw: bytes, sheet: str | None) -> pd.DataFrame:
    """The cells of the named sheet, or of the one visible sheet that has a table."""
    try:
        found = dict(_sheets(path, raw, sheet))
    except (CalamineError, zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, OSError) as error:
        raise FileError(f"{path} is not a whole xlsx workbook: {error}.") from None
    filled = {name: grid for name, grid in found.items() if grid.notna().any(axis=None)}
    wide = {name: grid for name, grid in filled.items() if (grid.count(axis=1) > 1).sum() > 1}
    tables = wide or filled
    if not tables:
        raise FileError(f"{path} is empty.")
    if len(tables) > 1:
        raise FileError(f"{path} has tables on the sheets {listing(tables)}. Name the one to read.")
    (grid,) = tables.values()
    return grid.set_axis(pd.RangeIndex(1, len(grid) + 1, name="row"))


def _sheets(path: Path, raw: bytes, sheet: str | None) -> Iterator[tuple[str, pd.DataFrame]]:
    archive = zipfile.ZipFile(io.BytesIO(raw))
    unpacked = sum(member.file_size for member in archive.infolist())
    grids.require_size(unpacked, grids.MAX_BYTES, "bytes when unpacked", path)
    parts, uncomputed = _contents(archive)
    book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
    if sheet is not None and sheet not in book.sheet_names:
        raise unknown("sheet", sheet, book.sheet_names)
    for page in book.sheets_metadata:
        wanted = page.visible == SheetVisibleEnum.Visible if sheet is None else page.name == sheet
        if not wanted or page.typ != SheetTypeEnum.WorkSheet:
            continue
        xml = archive.read(parts[page.name])
        height, width = _shape(xml)
        grids.require_size(height * width, grids.MAX_CELLS, "cells", path)
        cells = book.get_sheet_by_name(page.name, load_merged_cells=False)
        rows = cells.to_python(skip_empty_area=False)
        grid = pd.DataFrame([[_value(cell) for cell in row] for row in rows], dtype=object)
        if lacking := dict(_formulas_without_values(xml, uncomputed)):
            warn(
                f"On the sheet {page.name!r} of {path}, the formulas in {listing(lacking, 3)} have "
                "no stored value, and are read as text. Open the workbook in a spreadsheet and "
                "save it."
            )
            height, width = max(height, len(grid)), max(width, grid.shape[1])
            grid = grid.reindex(index=range(height), columns=range(width)).astype(object)
            for address, text in lacking.items():
                if found := re.fullmatch(r"([A-Za-z]{1,3})(\d+)", address):
                    grid.iat[int(found[2]) - 1, column_index_from_string(found[1]) - 1] = text
        yield page.name, grid


def _contents(archive: zipfile.ZipFile) -> tuple[dict[str, str], bool]:
    """Each sheet's file in the archive, and whether the workbook asks to be computed on loading."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.attrib["Target"] for link in links}
    parts = {
        page.attrib["name"]: targets[link][1:] if targets[link][0] == "/" else f"xl/{targets[link]}"
        for page in book.iterfind("{*}sheets/{*}sheet")
        for key, link in page.items()
        if key.endswith("}id") and link
    }
    flags = (each.get("fullCalcOnLoad", "") for each in book.iterfind("{*}calcPr"))
    return parts, any(flag.strip().lower() in {"1", "true"} for flag in flags)


def _shape(xml: bytes) -> tuple[int, int]:
    """The last row and column that are used. What a sheet declares of them is often wrong."""
    height, columns = 0, set()
    for found in _ADDRESS.finditer(xml):
        height = max(height, int(found[2]))
        columns.add(found[1].decode())
    return height, max(map(column_index_from_string, columns), default=0)


def _value(cell: Any) -> Any:
    """calamine gives "" for an empty cell, a float for every number, and a date for midnight."""
    if type(cell) is dt.date:
        return dt.datetime.combine(cell, dt.time())
    return as_number(cell) if isinstance(cell, float) else None if cell == "" else cell


def _formulas_without_values(xml: bytes, uncomputed: bool) -> Iterator[tuple[str, str]]:
    """The address and the text of each formula that has no stored value.

    Programs that leave a workbook `uncomputed` store either nothing for a formula, or 0.
    """
    for _, element in ElementTree.iterparse(io.BytesIO(xml)) if _FORMULA.search(xml) else ():
        if element.tag.rpartition("}")[2] != "row":
            continue
        for cell in element.iterfind("{*}c[{*}f]"):
            stored = cell.findtext("{*}v", cell.findtext("{*}is"))
            # A formula of text may well have come to "".
            none = stored is None or (not stored.strip() and cell.get("t", "n") == "n")
            blank = cell.get("t", "n") in {"n", "str"} and stored in {"", "0", "0.0"}
            if none or (uncomputed and blank):
                yield cell.get("r", "a cell"), f"={cell.findtext('{*}f')}"
        element.clear()
