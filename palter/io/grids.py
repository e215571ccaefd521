"""From a file to a grid of cells, numbered by line, with no header yet."""

import csv
import io
import re
from collections import Counter
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import Any, Literal

import chardet
import pandas as pd

from palter._core.errors import FileError, TooLargeError, warn
from palter._core.optional import require
from palter.io.files import trying_to
from palter.states.tables.coding import Advice

#: The largest file, and the most that a workbook may unpack to.
MAX_BYTES = 256_000_000
#: The most cells of a sheet or a Parquet file, which can be far larger than the file suggests.
MAX_CELLS = 100_000_000

#: In a short table, chardet takes a "£" or an "ñ" for a sign of other code pages than this one.
_ODDS = {"Windows-1252": 4}
_SEPARATORS = ",;\t|"
#: The line under the header of a table in Markdown, or of one that a database has printed.
_RULE = re.compile(r"^(?=.*---)(?=.*[|+])[-|+: ]+$", re.MULTILINE)
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 2_000_000
_QUOTED = re.compile(rf'(?<![^{_SEPARATORS}\r\n]) *+"(?:[^"]++|"")*+" *(?![^{_SEPARATORS}\r\n])')
_JSON = re.compile(r'((```|//).*\n)?[\s\[]*\{\s*"[^"\n]*"\s*:')
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|table)\b", re.IGNORECASE)
#: How R's write.table begins by default: quoted names, with spaces between the cells.
_SPACED = re.compile(r'"[^"\n]*"(( "[^"\n]*")+\n|\n"[^"\n]*" (?:"|[^\s,;|]+\n))')


def require_size(size: int, limit: int, unit: str, path: Path) -> None:
    if size > limit:
        raise TooLargeError(
            f"{path} holds {size:,} {unit}, and the limit is {limit:,}. "
            "Keep only the columns that you need, or load it yourself and pass the DataFrame."
        )


def read_bytes(path: Path) -> bytes:
    """All of a file that is within the limit."""
    with trying_to("read", path), path.open("rb") as file:
        require_size(path.stat().st_size, MAX_BYTES, "bytes", path)
        raw = file.read(MAX_BYTES + 1)
    require_size(len(raw), MAX_BYTES, "bytes or more", path)  # a pipe has no size
    return raw


def read_text(path: Path, encoding: str | None) -> str:
    return decode(read_bytes(path), path, encoding).lstrip("\ufeff")


def text_grid(raw: bytes, path: Path, encoding: str | None) -> pd.DataFrame:
    """A text file's cells. Its `attrs` hold the `separator`, and the first rows' `lengths`."""
    text = decode(raw, path, encoding).replace("\ufeff", "").rstrip("\x1a")
    if "\x00" in text:
        line = text.count("\n", 0, text.index("\x00")) + 1
        raise FileError(
            f"{path} is not a table: line {line} has a NUL byte, which text does not. Save it as "
            "CSV, TSV, xlsx or Parquet."
        )
    if kind := "JSON" if _JSON.match(text) else "HTML or XML" if _MARKUP.match(text) else "":
        raise FileError(f"{path} is {kind}. Load it with pandas, and pass the DataFrame.")
    if not text.strip():
        raise FileError(f"{path} is empty.")
    text = _RULE.sub("", text.replace("\r\n", "\n").replace("\r", "\n"), count=1)
    if _SPACED.match(text):
        text = re.sub(r'("[^"\n]*")| ', lambda found: found[1] or "\t", text)
    sample = _QUOTED.sub("cell", text[:_SAMPLE_CHARACTERS])  # whose lines are no rows
    lines = sample.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    widths = {sep: [line.count(sep) + bool(line) for line in lines] for sep in _SEPARATORS}
    separator = max(_SEPARATORS, key=lambda sep: _regularity(widths[sep]))
    openers = {line.partition(separator)[0] for line in lines} - {""}
    quoting = _quoting(text, separator, _regularity(widths[separator])[1], openers, path)
    lengths = widths[separator]
    if quoting == csv.QUOTE_NONE:
        lengths = [line.count("\t") + 1 for line in text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]]
    rows = (text if quoting == csv.QUOTE_NONE else _QUOTED.sub("", text)).split("\n")
    width = max(*lengths, *(row.count(separator) for row in rows)) + 1
    if width > max(lengths) + 1:  # one stray line makes every row as wide
        require_size(len(rows) * width, MAX_CELLS, "cells", path)
    del rows
    verbatim: dict[str, Any] = {"dtype": object, "na_filter": False, "skip_blank_lines": False}
    dialect: dict[str, Any] = {"sep": separator, "quoting": quoting, "skipinitialspace": True}
    try:
        grid = pd.read_csv(io.StringIO(text), names=range(width), **dialect, **verbatim)
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise FileError(f"Cannot read {path}: {cause}. Check its quotes and separators.") from None
    grid.attrs = {"separator": separator, "lengths": tuple(lengths)}
    return grid.set_axis(pd.RangeIndex(1, len(grid) + 1, name="line"))


def decode(raw: bytes, path: Path, encoding: str | None) -> str:
    """A file's text. If its encoding is neither named nor Unicode, a warning shows the guess."""
    if guessed := encoding is None:
        era, size = chardet.EncodingEra.MODERN_WEB, len(raw) or 1
        search = partial(chardet.detect_all, ignore_threshold=True, prefer_superset=True)
        found = search(raw, encoding_era=era, max_bytes=size)
        odds = [each["confidence"] * _ODDS.get(each["encoding"] or "", 1) for each in found]
        encoding = found[odds.index(max(odds))]["encoding"]
    encoding = encoding or "utf-8"
    try:
        text = raw.decode(encoding)
    except (LookupError, UnicodeError) as error:
        raise FileError(
            f"{path} is not text in {encoding}: {error}. If it is a table, name its encoding, or "
            "save it as CSV UTF-8, xlsx or Parquet."
        ) from None
    if guessed and not encoding.lower().startswith("utf") and not text.isascii():
        word = next(filterfalse(str.isascii, re.split(r"[,;|\t\r\n]", text)))[:60]
        cause = f"Took the encoding of {path} for {encoding}, which gives {word!r}. Name it with"
        warn(Advice.of(cause, "encoding=, if that is wrong.", "--encoding, if that is wrong."))
    return text


def _quoting(text: str, separator: str, width: int, openers: set[str], path: Path) -> Literal[0, 3]:
    """Whether quotes enclose cells. Many programs write tab-separated text with no such quotes.

    The lines of a quoted cell may be rows if each has the table's `width`, or if none is narrower
    and one begins with one of the `openers`, as other rows do.
    """
    sep = re.escape(separator)
    opened = re.compile(rf'(?<![^{sep}\n]) *+"(?:[^"]++|"")*+(" *(?![^{sep}\n]))?')
    for cell in opened.finditer(text) if '"' in text else ():
        if not cell[1] and separator == "\t":
            return csv.QUOTE_NONE
        if "\n" not in cell[0]:
            continue
        start, end = text.rfind("\n", 0, cell.start()) + 1, text.find("\n", cell.end())
        lines = text[start : None if end < 0 else end].split("\n")
        counts = [_QUOTED.sub("", line).count(separator) for line in lines if line.strip()]
        familiar = any(line.partition(separator)[0].rstrip('"') in openers for line in lines[1:])
        rowlike = set(counts) == {width - 1} or (familiar and min(counts) >= width - 1)
        if cell[1] and not rowlike:
            continue
        first = text.count("\n", 0, start) + 1
        where = f"In {path}, a quote on line {first} runs on to line {first + len(lines) - 1}"
        if not cell[1]:
            raise FileError(f"{where}, and closes no cell. Check its quotes.")
        if separator == "\t":
            warn(f"{where}. Each line is a whole row, so the file's quotes are read as text.")
            return csv.QUOTE_NONE
        warn(
            f"{where}. That is read as one cell, though each line could be a row. If they are "
            "rows, delete the stray quote."
        )
        break
    return csv.QUOTE_MINIMAL


def _regularity(widths: list[int]) -> tuple[int, int]:
    """How table-like a split is: how many lines have the commonest number of cells, and that
    number.

    A split into single cells scores (0, 0).
    """
    width, lines = Counter(reversed([width for width in widths if width])).most_common(1)[0]
    return (lines, width) if width > 1 else (0, 0)


def parquet_frame(path: Path, raw: bytes) -> pd.DataFrame:
    pyarrow, parquet = (require(name, f"Reading {path}") for name in ("pyarrow", "pyarrow.parquet"))
    try:
        file = parquet.ParquetFile(io.BytesIO(raw))
        require_size(file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS, "cells", path)
        # Beside a null, pandas would make floats of whole numbers, which rounds the long ones.
        unsigned = {pyarrow.uint64(): pd.UInt64Dtype()}
        return file.read().to_pandas(integer_object_nulls=True, types_mapper=unsigned.get)
    except (pyarrow.ArrowException, OSError) as error:
        raise FileError(f"{path} is not a whole Parquet file: {error}") from None
