"""Finding a grid's header, and saying so wherever it is in doubt."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from palter._core.errors import FileError, listing, warn
from palter._core.values import (
    as_yes_no,
    fold,
    is_date,
    is_missing,
    says_no_number,
    split_unit,
    tidy,
)
from palter.io.cell_types import amount
from palter.states.tables import coding

#: How far down the header may be.
_HEAD_ROWS = 100
#: A first row is in doubt if a row of values would be as odd less often than this.
_ODD = 0.1
_TOTALS = re.compile(r"((grand |sub-?)?totals?|sum|average|mean)( \(.*\))?:?")
_COMMENT = re.compile("#|//|```|sep=")
_YEAR = re.compile(r"(19|20)\d\d")


def filled_cells(table: pd.DataFrame) -> np.ndarray:
    """Which cells hold anything but spaces."""
    filled = np.zeros(table.shape, dtype=bool)
    for position, (_, column) in enumerate(table.items()):
        places, cells = coding.distinct_cells(column)
        filled[:, position] = np.array([bool(tidy(str(cell))) for cell in cells] + [False])[places]
    return filled


def with_header(grid: pd.DataFrame, path: Path, header: Sequence[int]) -> pd.DataFrame:
    """The rows below the header, under its names. With no `header` rows given, it is looked for."""
    lengths = grid.attrs.pop("lengths", ())  # or pandas would copy them at every step
    filled = filled_cells(grid)
    if not filled.any():
        raise FileError(f"{path} is empty.")
    if header and (header[-1] > len(grid) or not filled[header[0] - 1].any()):
        raise FileError(f"{path} has no header at {grid.index.name} {header[-1]}.")
    top = header[0] - 1 if header else _find(grid, filled, path)
    start = header[-1] if header else top + 1
    body, used = grid.iloc[start:], filled[top] | filled[start:].any(axis=0)
    left_out = _repeats(body.loc[:, filled[top]], grid.iloc[top][filled[top]], bool(header), path)
    names = [tidy(str(n)) if f else "" for n, f in zip(grid.iloc[top], filled[top], strict=True)]
    if top < len(lengths):
        width = lengths[top]
        if _has_row_names(body, filled[start:], width):
            names, used[0] = ["", *names[:-1]], True
            _warn_of_split_numbers(body[filled[start:, 0]], path)
        elif (longer := np.asarray(filled[start:, width:].any(axis=1))).any():
            # If most rows are longer, it is the header that lacks a name.
            shifted = 2 * longer.sum() <= filled[start:].any(axis=1).sum()
            cause = (
                f"In {path}, {coding.locate(body, longer)} has more cells than the header, line "
                f"{top + 1}{', and is left out' * bool(shifted)}. Put quotes around text that "
                "holds the separator, or name the right line with"
            )
            warn(_with_option(cause, "N"))
            if shifted:
                left_out = left_out | longer
                used = filled[top] | filled[start:][~left_out].any(axis=0)
    names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    table = body.set_axis(names, axis=1).loc[~left_out, used]
    rows = table[filled[start:][~left_out].any(axis=1)]
    if not header and _opens_with_names(rows[:_HEAD_ROWS]):
        cause = (
            f"In {path}, {grid.index.name} {rows.index[0]} looks like more of the header, but is "
            f"read as values. If it does hold values, name {top + 1} alone as the header. If not, "
            "list the header's rows with"
        )
        warn(_with_option(cause, top + 1, rows.index[0]))
    _warn_of_footer(rows, path)
    return table


def _with_option(text: str, *rows: object) -> coding.Advice:
    """A message that ends with the option that names the header's `rows`."""
    listed = list(map(str, rows))
    in_python = f"[{', '.join(listed)}]" if len(rows) > 1 else listed[0]
    return coding.Advice.of(text, f"header={in_python}.", f"--header {','.join(listed)}.")


def _repeats(body: pd.DataFrame, names: pd.Series, agreed: bool, path: Path) -> np.ndarray:
    """Which rows only repeat the header, as where files were joined.

    None does if half of the names are also values in other rows. Unless the header was `agreed`,
    that may mean that there is none.
    """
    same = (body == names).to_numpy()
    again, where = same.all(axis=1), f"{body.index.name} {names.name}"
    also_values = same[~again].any(axis=0)
    if 2 * also_values.sum() >= len(names):
        if not agreed:
            cause = (
                f"Took {where} of {path} for the header, though {listing(names[also_values], 3)} "
                "is also a value. Put names above it, or pass"
            )
            warn(_with_option(cause, names.name))
        return np.zeros_like(again)
    if again.any() and (len(names) == 1 or again.sum() > max(1, _ODD * len(body))):
        cause = (
            f"In {path}, {coding.locate(body, again)} is left out, as it repeats the header. If "
            f"{where} holds values, put other names above it, and pass"
        )
        warn(_with_option(cause, "N"))
    return again


def _folded(rows: pd.DataFrame) -> list[list[str]]:
    return np.where(filled_cells(rows), rows.map(fold), "").tolist()


def _find(grid: pd.DataFrame, filled: np.ndarray, path: Path) -> int:
    start, unit = int(filled.any(axis=1).argmax()), grid.index.name
    rows = _folded(grid.iloc[start : start + _HEAD_ROWS])
    top = _header_row(rows)
    if top is None or _is_a_case(rows[top], rows[top + 1 :]):
        first = start + (top or 0) + 1
        cause = (
            f"{path} has no header: {unit} {first} looks like values. Put the features' names "
            "above them, or if these are the names, pass"
        )
        raise FileError(_with_option(cause, first))
    widths = filled[start : start + top + 1].sum(axis=1)
    if top and (widths[:top].max() >= widths[top] or widths[top - 1] >= max(2, widths[top] - 1)):
        cause = (
            f"Took {unit} {start + top + 1} of {path} for the header, and left out all above it. "
            f"Name another {unit}, or agree with"
        )
        warn(_with_option(cause, start + top + 1))
    return start + top


def _header_row(rows: list[list[str]]) -> int | None:
    """The fullest row above the first row of values, or of equals the first after a blank row."""
    widths = [sum(map(bool, row)) for row in rows]
    best, to_beat = None, 0
    for i, (row, width) in enumerate(zip(rows, widths, strict=True)):
        below = [later for later in rows[i + 1 :] if later != row]
        values = sum(_fits(cell, {each[j] for each in below}) for j, cell in enumerate(row) if cell)
        usual = max(sorted(widths[i:])[:-1], default=0)  # one row may have cells too many
        if 2 * width > usual and 2 * values + (to_beat >= width) > width:
            break
        rival = 2 * to_beat > width and to_beat > 1
        if values and rival and width == max(widths[i:]):
            break
        after_gap = not widths[i - 1] and any(widths[i + 1 :])
        if best is None or (width + after_gap > to_beat and not (values and rival)):
            # The corner above row names is left empty.
            best, to_beat = i, width + (width > 1 and not row[0] and all(row[1 : width + 1]))
            to_beat -= width == 1 and bool(_COMMENT.match(row[0]))
    return best


def _is_a_case(row: list[str], below: list[list[str]]) -> bool:
    """Whether some column holds numbers or dates, and this row has one like them in each that does.

    A year is a name, unless it stands above years.
    """

    def shape(cell: str) -> str:
        number = _kind(str(split_unit(cell)[0])) == "number"
        return "date" if is_date(cell) else "number" if number else "text"

    alike = []
    for cell, *others in zip(row, *(each for each in below if each != row), strict=True):
        filled = [each for each in others if not is_missing(each)]
        shapes = set(map(shape, filled))
        if cell and shapes and "text" not in shapes:
            name = _YEAR.fullmatch(cell) and not all(map(_YEAR.fullmatch, filled))
            alike.append(shape(cell) in shapes and not name)
    return bool(alike) and all(alike)


def _kind(cell: str) -> str:
    if amount(cell, ".") is not None or amount(cell, ",") is not None:
        return "number"
    return "text" if as_yes_no(cell) is None else "letter" if len(cell) == 1 else "yes or no"


def _fits(cell: str, below: set[str]) -> bool:
    """Whether a cell is like those below it. "2020" above yes and no, or 1 and 2, is a name."""
    kind, below = _kind(cell), below - {""}
    if _YEAR.fullmatch(cell) and below and max(map(len, below)) < 3:
        return False
    return cell in below or (kind != "text" and (not below or kind in map(_kind, below)))


def _opens_with_names(rows: pd.DataFrame) -> bool:
    """Whether the first row is text of a kind that is rare below it, or names unnamed columns."""
    chance, votes = 1.0, []
    for position, column in enumerate(zip(*_folded(rows), strict=True)):
        if is_missing(column[0]) or says_no_number(column[0]):
            continue
        if _kind(column[0]) != "text":
            return False
        odd = [column.count(cell) == 1 and _kind(cell) == "text" for cell in column]
        share = sum(odd) / len(odd)
        if position and rows.columns[position].startswith("Unnamed: "):
            odd[0], share = True, 0  # as under a merged cell
        if len(column) > 3 and set(map(_kind, column[1:])) == {"number"}:
            share = 0  # as a unit above its amounts
        chance *= share if odd[0] else 1
        if not odd[0] or share < 0.5:  # ids and free text say nothing either way
            votes.append(odd[0])
    return chance < _ODD and 2 * sum(votes) >= len(votes)


def _has_row_names(body: pd.DataFrame, filled: np.ndarray, width: int) -> bool:
    """Whether each row opens with a name of its own that the header has no cell for, as in R."""
    used = filled.any(axis=1)
    if not used.any() or filled[:, width + 1 :].any():
        return False
    return filled[used, width].mean() > 0.5 and body.iloc[used, 0].is_unique


def _warn_of_split_numbers(rows: pd.DataFrame, path: Path) -> None:
    """Warn if what was taken for row names may be the start of numbers such as 245,000 or 12,5."""
    joined = (rows[0] + "," + rows[1])[:_HEAD_ROWS]
    counted = rows[0].tolist() == [str(n + 1) for n in range(len(rows))]
    if rows.attrs["separator"] == "," and not counted and set(map(_kind, joined)) == {"number"}:
        warn(
            f"Each row of {path} has a cell more than the header, so its first is taken for the "
            f"row's name. If {joined.iloc[0]!r} is one number, put quotes around such numbers."
        )


def _warn_of_footer(rows: pd.DataFrame, path: Path) -> None:
    """Warn if the last row holds totals, or a text that stands alone as no other row's does."""
    if len(rows) < 3:
        return
    last, near = rows.iloc[-1], rows[-_HEAD_ROWS:]
    *widths, width = filled_cells(near).sum(axis=1)
    apart = min(widths) > 1 or rows.index[-1] - rows.index[-2] > 1
    once = (fold(cell) for i, cell in enumerate(last) if (rows.iloc[:, i] == cell).sum() == 1)
    texts = [cell for cell in once if _kind(cell) == "text" and not is_missing(cell)]
    if any(map(_TOTALS.fullmatch, texts)):
        what = "a row of totals"
    elif width == 1 and any(_COMMENT.match(cell) or (apart and " " in cell) for cell in texts):
        what = "a note"
    else:
        return
    warn(
        f"In {path}, {rows.index.name} {rows.index[-1]} looks like {what}, but is read as a case. "
        "Delete it if it is none."
    )
