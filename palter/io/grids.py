"""From a file to a grid of cells, numbered by line, with no header yet."""

import csv
import io
import itertools
import re
import zipfile
from collections import Counter
from pathlib import Path

import charset_normalizer
import pandas as pd

from palter._core.errors import FileError, TooLargeError, listing, unknown
from palter._core.optional import require

#: The largest file, and the most that a workbook may unpack to.
MAX_BYTES = 256_000_000
#: The most cells of a sheet or a Parquet file, which can be far larger than the file suggests.
MAX_CELLS = 100_000_000

_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_SEPARATORS = ",;\t|"
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 2_000_000
_QUOTED = re.compile(rf'(?<![^{_SEPARATORS}\r\n])"(?:[^"]++|"")*+"(?![^{_SEPARATORS}\r\n])')


def require_size(size: int, limit: int, unit: str, path: Path) -> None:
    if size > limit:
        raise TooLargeError(
            f"{path} holds {size:,} {unit}, and the limit is {limit:,}. "
            "Keep only the columns that you need, or load it yourself and pass the DataFrame."
        )


def text_grid(raw: bytes, path: Path, encoding: str | None) -> pd.DataFrame:
    text = decode(raw, path, encoding).lstrip("\ufeff").rstrip("\x1a")
    if "\x00" in text:
        raise FileError(f"{path} is not a table. Save it as CSV, TSV, xlsx or Parquet.")
    if not text.strip():
        raise FileError(f"{path} is empty.")
    sample = _QUOTED.sub("cell", text[:_SAMPLE_CHARACTERS])  # whose lines are no rows
    lines = list(itertools.islice(io.StringIO(sample, newline=None), _SAMPLE_LINES))
    try:
        widths = {
            sep: [len(row) for row in csv.reader(lines, delimiter=sep)] for sep in _SEPARATORS
        }
        separator = max(_SEPARATORS, key=lambda sep: _regularity(widths[sep]))
        grid = pd.read_csv(
            io.StringIO(text, newline=None),
            sep=separator,
            names=range(max(widths[separator]) + 1),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise FileError(f"Cannot read {path}: {cause}. Check its quotes and separators.") from None
    return grid.set_axis(pd.RangeIndex(1, len(grid) + 1, name="line"))


def decode(raw: bytes, path: Path, encoding: str | None) -> str:
    if encoding is not None:
        try:
            return raw.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise FileError(f"Cannot read {path} as {encoding}: {error}.") from None
    guess = charset_normalizer.from_bytes(raw, cp_isolation=_ENCODINGS, threshold=0.5).best()
    if guess is None:
        raise FileError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. If it is a table, name its "
            "encoding, or save it as CSV UTF-8, xlsx or Parquet."
        )
    return str(guess)


def _regularity(widths: list[int]) -> tuple[int, int]:
    """How table-like a split is: how many lines have the commonest number of cells, and that
    number.

    A split into single cells scores (0, 0).
    """
    width, lines = Counter(reversed([width for width in widths if width])).most_common(1)[0]
    return (lines, width) if width > 1 else (0, 0)


def sheet_grid(path: Path, raw: bytes, sheet: str | None) -> pd.DataFrame:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        require_size(unpacked, MAX_BYTES, "bytes when unpacked", path)
        book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
        if sheet is not None and sheet not in book.sheetnames:
            raise unknown("sheet", sheet, book.sheetnames)
        grids = {}
        for page in book.worksheets:
            if page.title == sheet or (sheet is None and page.sheet_state == "visible"):
                page.reset_dimensions()  # what some programs declare is wrong
                rows = list(page.iter_rows(values_only=True))
                width = max(map(len, rows), default=0)
                require_size(len(rows) * width, MAX_CELLS, "cells", path)
                padded = [[*row, *[None] * (width - len(row))] for row in rows]
                grids[page.title] = pd.DataFrame(padded, dtype=object)
    except (zipfile.BadZipFile, KeyError, SyntaxError, OSError) as error:
        raise FileError(f"{path} is not a whole xlsx workbook: {error}.") from None
    filled = {name: grid for name, grid in grids.items() if grid.notna().any(axis=None)}
    tables = {
        name: g for name, g in filled.items() if (g.notna().sum(axis=1) > 1).sum() > 1
    } or filled
    if not tables:
        raise FileError(f"{path} is empty.")
    if len(tables) > 1:
        raise FileError(
            f"{path} has tables on the sheets {listing(tables)}. Name the sheet to read."
        )
    (grid,) = tables.values()
    return grid.set_axis(pd.RangeIndex(1, len(grid) + 1, name="row"))


def parquet_frame(path: Path, raw: bytes) -> pd.DataFrame:
    pyarrow, parquet = (require(name, f"Reading {path}") for name in ("pyarrow", "pyarrow.parquet"))
    try:
        file = parquet.ParquetFile(io.BytesIO(raw))
        require_size(file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS, "cells", path)
        return file.read().to_pandas()
    except (pyarrow.ArrowException, OSError) as error:
        raise FileError(f"{path} is not a whole Parquet file: {error}") from None
