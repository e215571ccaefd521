"""The one reader of users' tables."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from palter._algebra import coding
from palter._core import checks
from palter._core.errors import FileError
from palter._core.values import as_number, as_yes_no, fold, tidy
from palter.io import grids
from palter.io.files import FilePath, as_path, reading

#: How far down the header may be.
_HEAD_ROWS = 100


def read_table(
    source: FilePath | pd.DataFrame,
    *,
    columns: Iterable[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    keep_blank_rows: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet file, or clean a DataFrame in the same way.

    The separator, the encoding and a title above the header are worked out. Yes/no columns become
    booleans, however they were spelled, and an empty cell stays empty. Blank rows are dropped; in a
    table of utterances a blank row is silence, so read that with `keep_blank_rows=True`.

    Args:
        source: A file or a DataFrame.
        columns: The columns to keep. By default, all.
        sheet: The sheet of an xlsx file to read.
        encoding: A text file's encoding, if it is worked out wrongly.
        keep_blank_rows: Whether to keep rows with no filled cell.

    Example:
        >>> import palter as pt
        >>> import pandas as pd
        >>> pt.read_table(pd.DataFrame({"quiet": ["Yes", "no", "Y"]}))["quiet"].tolist()
        [True, False, True]
    """
    table = read_numbered(source, columns, sheet, encoding, keep_blank_rows)
    from_text = not isinstance(source, pd.DataFrame) and table.index.name in {"line", "row"}
    return table.reset_index(drop=True) if from_text else table


def read_numbered(
    source: FilePath | pd.DataFrame,
    columns: Iterable[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    keep_blank_rows: bool = False,
    as_text: bool = False,
) -> pd.DataFrame:
    """`read_table`, with the file's own line or row numbers as the index.

    `as_text` leaves the cells as they are, for columns in which a 1 is not a yes.
    """
    raw = source if isinstance(source, pd.DataFrame) else _open(as_path(source), sheet, encoding)
    raw = raw.rename(columns=lambda name: tidy(str(name)))
    kept = np.ones(len(raw), dtype=bool) if keep_blank_rows else _filled(raw).any(axis=1)
    raw = coding.select(raw[kept], columns)
    checks.distinct(raw.columns, "column")
    if as_text:
        return raw
    return pd.DataFrame({name: _typed(raw[name]) for name in raw.columns}, index=raw.index)


def _open(path: Path, sheet: str | None, encoding: str | None) -> pd.DataFrame:
    """Read a file as the kind that its first bytes show, as its name is often wrong."""
    with reading(path), path.open("rb") as file:
        grids.require_size(path.stat().st_size, grids.MAX_BYTES, "bytes", path)
        raw = file.read(grids.MAX_BYTES + 1)
    grids.require_size(len(raw), grids.MAX_BYTES, "bytes or more", path)  # a pipe has no size
    if raw.startswith(b"PAR1"):
        return grids.parquet_frame(path, raw)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise FileError(f"{path} is an old or password-protected workbook. Save it as xlsx or CSV.")
    if raw.startswith(b"PK\x03\x04"):
        return _with_header(grids.sheet_grid(path, raw, sheet), path)
    return _with_header(grids.text_grid(raw, path, encoding), path)


def _filled(table: pd.DataFrame) -> np.ndarray:
    """Which cells hold anything but spaces."""
    filled = np.zeros(table.shape, dtype=bool)
    for position, (_, column) in enumerate(table.items()):
        places, cells = coding.distinct_cells(column)
        filled[:, position] = np.array([bool(tidy(str(cell))) for cell in cells] + [False])[places]
    return filled


def _with_header(grid: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The rows below the header, under its names."""
    filled = _filled(grid)
    if not filled.any():
        raise FileError(f"{path} is empty.")
    start = int(filled.any(axis=1).argmax())
    rows = slice(start, start + _HEAD_ROWS)
    head = np.where(filled[rows], grid.iloc[rows].map(fold), "").tolist()
    top = _header_row(head)
    if top is None:
        raise FileError(
            f"{path} has no header: {grid.index.name} {start + 1} already holds values. "
            "Put the features' names above them."
        )
    top += start
    names = [
        tidy(str(name)) if named else f"Unnamed: {position}"
        for position, (name, named) in enumerate(zip(grid.iloc[top], filled[top], strict=True))
    ]
    body = grid.iloc[top + 1 :]
    again = (body == grid.iloc[top]).to_numpy()[:, filled[top]].all(axis=1)  # joined files
    return body.set_axis(names, axis=1).loc[~again, filled[top:].any(axis=0)]


def _header_row(rows: list[list[str]]) -> int | None:
    """Find the header: the fullest row above the first row of values.

    Of equally full rows, it is the first after a blank row.
    """
    widths = [sum(map(bool, row)) for row in rows]
    best = None
    for i, (row, width) in enumerate(zip(rows, widths, strict=True)):
        values = sum(
            as_yes_no(cell) is not None
            or isinstance(as_number(cell), int | float)
            or any(later[j] == cell and later != row for later in rows[i + 1 :])
            for j, cell in enumerate(row)
            if cell
        )
        under_header = best is not None and widths[best] >= width
        if 2 * width > max(widths[i:]) and width and 2 * values + under_header > width:
            break
        if best is None or width + (not widths[i - 1] and not values) > widths[best]:
            best = i
    return best


def _typed(column: pd.Series) -> Any:
    """A column as booleans, numbers or tidy text, whichever all its cells can be."""
    binary = pd.api.types.is_numeric_dtype(column.dtype) and column.dropna().isin([0, 1]).all()
    if not (binary or pd.api.types.is_string_dtype(column.dtype)):
        return column.array
    places, cells = coding.distinct_cells(column)
    meant = coding.spellings(places, cells)
    numbers = [as_number(value) for value in meant]
    given = [number for number, value in zip(numbers, meant, strict=True) if value is not None]
    if all(as_yes_no(number) is not None for number in given):
        values, kinds = [n if n is None else as_yes_no(n) for n in numbers], ("bool", "boolean")
    elif all(isinstance(number, int | float) for number in given):
        whole = all(isinstance(number, int) for number in given)
        values, kinds = numbers, ("int64", "Int64") if whole else ("float64", "float64")
    else:
        values, kinds = meant, ("object", "object")
    typed = pd.Series([*values, None], dtype=kinds[1]).take(places)
    return typed.array if typed.hasnans else typed.to_numpy(kinds[0])
