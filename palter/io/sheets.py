"""Sheets for people to fill in, and logs that are only ever appended to."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from palter._core.errors import FileError, warn
from palter.io import grids
from palter.io.files import FilePath, as_path, atomically, require_version, trying_to, write_csv
from palter.states.tables.coding import Advice

#: The version of the sheets' keys and of the logs' lines.
FORMAT_VERSION = 1
_LONGEST_CELL = 32_767


def in_use(path: Path) -> FileError:
    """The error for a file that must not be replaced, as it may hold someone's work."""
    python = "Use another name, or overwrite=True."
    shell = "It is of another batch, so run again with another --out: the replies are cached."
    return FileError(Advice.of(f"{path} exists, and may be in use.", python, shell))


def identify(*parts: Any) -> str:
    """An id that follows from the content. Its letter keeps a spreadsheet from seeing a number."""
    return "i" + hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


def write_sheet(table: pd.DataFrame, path: FilePath, overwrite: bool) -> None:
    """Write xlsx or CSV, by the name. A file that is there may hold someone's work."""
    path = as_path(path)
    if path.exists() and not overwrite:
        raise in_use(path)
    if path.suffix.lower() != ".xlsx":
        write_csv(table, path)
        return
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment

    book = Workbook()
    sheet = book.active
    for row, values in enumerate([table.columns, *table.itertuples(index=False)], 1):
        for column, value in enumerate(values, 1):
            text = ILLEGAL_CHARACTERS_RE.sub(" ", str(value))
            if len(text) > _LONGEST_CELL:
                raise FileError(f"Row {row} is too long for a workbook's cell. Save it as CSV.")
            cell = sheet.cell(row, column, text or None)
            cell.data_type = "s"  # or a leading "=" would make it a formula
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            width = sheet.column_dimensions[cell.column_letter]
            width.width = min(max(width.width, len(text) + 2), 110)
    with atomically(path) as scratch:
        book.save(scratch)


def append(record: Mapping[str, Any], path: FilePath) -> None:
    """Add one line of JSON in a single write, and wait until it is on the disk."""
    path = as_path(path)
    line = json.dumps({"format_version": FORMAT_VERSION, **record}, allow_nan=False) + "\n"
    with trying_to("write", path), path.open("ab+", buffering=0) as file:
        file.seek(max(0, file.tell() - 1))
        whole = file.read(1) in {b"", b"\n"}
        data = (line if whole else "\n" + line).encode()
        if (written := file.write(data)) != len(data):
            file.truncate(file.tell() - written)
            raise OSError("the disk is full")
        os.fsync(file.fileno())


def require_appendable(path: FilePath) -> None:
    """Check that a log can be written, before any work is done that would be lost."""
    path = as_path(path)
    if path.is_file() and path.stat().st_size and not is_json(path, (b'{"format_version"',)):
        raise FileError(f"{path} is not a palter log. Use another name.")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise FileError(f"Cannot write {path}. Check that its folder exists and is writable.")


def is_json(path: Path, starts: tuple[bytes, ...] = (b"{",)) -> bool:
    """Whether a file `starts` as lines of JSON do, whatever its encoding."""
    with trying_to("read", path), path.open("rb") as file:
        return file.read(64).translate(None, b"\0\xef\xbb\xbf\xff\xfe \t\r\n").startswith(starts)


def numbered_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """The lines of a file of JSON lines that are not blank."""
    lines = enumerate(re.split(r"\r\n?|\n", grids.read_text(path, encoding)), 1)
    return ((number, line) for number, line in lines if line.strip())


def read_log(path: Path) -> list[dict[str, Any]]:
    """The records. A line that a crash cut short is skipped, with a warning."""
    records, torn = [], []
    for number, line in numbered_lines(path):
        try:
            record = json.loads(line)
        except ValueError:
            torn.append(number)
            continue
        if not isinstance(record, dict) or "format_version" not in record:
            raise FileError(f"Line {number} of {path} is not from a palter log.")
        require_version(record.pop("format_version"), FORMAT_VERSION, path)
        records.append(record)
    if torn:
        warn(f"Skipped {len(torn)} damaged line(s) of {path}, starting at line {torn[0]}.")
    return records
