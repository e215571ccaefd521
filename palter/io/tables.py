"""The one reader of users' tables."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from palter._core import checks
from palter._core.errors import FileError, warn_unused
from palter._core.values import as_number, tidy
from palter.io import grids, workbooks
from palter.io.cell_types import typed
from palter.io.files import FilePath, as_path
from palter.io.headers import filled_cells, with_header
from palter.states.tables import coding

#: The row or rows of a file that hold its header, counted from 1.
Header = int | Iterable[int] | None
#: What the index is called where it numbers the lines of a text, or the rows of a sheet.
_NUMBERED = ("line", "row")
#: How gzip, bzip2, xz and zstd begin.
_COMPRESSED = (b"\x1f\x8b", b"BZh91AY&SY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


def read_table(
    source: FilePath | pd.DataFrame,
    *,
    columns: Iterable[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    keep_blank_rows: bool = False,
    header: Header = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet file, or clean a DataFrame in the same way.

    The separator, the encoding and a title above the header are worked out. Yes/no columns become
    booleans, however they were spelled, and an empty cell stays empty. Blank rows are dropped; in a
    table of utterances a blank row is silence, so read that with `keep_blank_rows=True`.
    Amounts such as "$1,200.50" and "1.200,50" become numbers, as does a column with one unit, such
    as "8GB" or "70%", which is kept in `.attrs["units"]`. Row names from R or pandas become the
    index, unless they only number the rows.

    Args:
        source: A file or a DataFrame.
        columns: The columns to keep. By default, all.
        sheet: The sheet of an xlsx file to read.
        encoding: A text file's encoding, if it is worked out wrongly.
        keep_blank_rows: Whether to keep rows with no filled cell.
        header: The line or row that holds the names, counted from 1 as a spreadsheet does. Of a
            list such as `[1, 2, 3]`, the first gives the names and the others are left out.
        decimal: The decimal mark, "." or ",", for cells such as "1,234" that can be two numbers.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> pt.read_table(pd.DataFrame({"quiet": ["Yes", "no", "Y"]}))["quiet"].tolist()
        [True, False, True]
    """
    options = {"sheet": sheet, "encoding": encoding, "header": header}
    raw, row_names = _cells(source, columns, keep_blank_rows, **options)
    table = typed(raw, decimal)
    if row_names is not None and not all(type(as_number(name)) is int for name in row_names):
        return table.set_axis(pd.Index([tidy(str(name)) for name in row_names]))
    from_text = not isinstance(source, pd.DataFrame) and table.index.name in _NUMBERED
    return table.reset_index(drop=True) if from_text else table


def read_numbered(source: FilePath | pd.DataFrame, **options: Any) -> pd.DataFrame:
    """A table's cells as they were written, with the file's line or row numbers as the index.

    The options are those of `read_table`, but for `decimal`.
    """
    return _cells(source, **options)[0]


def _cells(
    source: Any, columns: Iterable[str] | None = None, keep_blank_rows: bool = False, **options: Any
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The chosen cells, and the file's row names if it has any."""
    given = isinstance(source, pd.DataFrame)
    raw = coding.select(source if given else _open(as_path(source), **options), None)
    if options.get("header") is not None and raw.index.name not in _NUMBERED:
        warn_unused("header", "this table has names for its columns already")
    raw = raw.rename(columns=lambda name: tidy(str(name)))
    used = filled_cells(raw).any(axis=1)
    kept, row_names = raw if keep_blank_rows else raw[used], None
    unnamed = not given and list(raw.columns[:1]) == ["Unnamed: 0"]
    if unnamed and raw.shape[1] > 1 and raw.iloc[used, 0].is_unique:
        row_names, kept = kept.iloc[:, 0], kept.iloc[:, 1:] if columns is None else kept
    kept = coding.select(kept, columns)
    checks.distinct(kept.columns, "column")
    return kept, row_names


def _open(
    path: Path, sheet: str | None = None, encoding: str | None = None, header: Header = None
) -> pd.DataFrame:
    """Read a file as the kind that its first bytes show, as its name is often wrong."""
    listed = header if isinstance(header, Iterable) else [] if header is None else [header]
    rows = sorted(checks.whole(row, "header, which counts rows from 1,", 1) for row in listed)
    raw = grids.read_bytes(path)
    if raw.startswith(b"PAR1"):
        return grids.parquet_frame(path, raw)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise FileError(f"{path} is an old or password-protected workbook. Save it as xlsx or CSV.")
    zipped = raw.startswith(b"PK\x03\x04")
    if raw.startswith(_COMPRESSED) or (zipped and path.suffix.lower() == ".zip"):
        raise FileError(f"{path} is compressed. Unpack it, or load it with pandas.")
    if zipped:
        return with_header(workbooks.sheet_grid(path, raw, sheet), path, rows)
    return with_header(grids.text_grid(raw, path, encoding), path, rows)
