"""Giving each column a type, from all of its cells and from how its table writes numbers."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import warn
from palter._core.values import (
    all_yes_no,
    as_number,
    as_yes_no,
    fold,
    says_no_number,
    split_unit,
    units_of,
)
from palter.states.tables import coding
from palter.states.tables.column_features import warn_of_mixed_units

_CURRENCY = r"(?:[$€£¥₹₩]|usd|eur|gbp|chf)"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+(]?) ?(?P<before>{_CURRENCY}?) ?(?P<inner>[-(]?)"
    rf"(?P<digits>[\d.,](?:[\d.,' ]*\d)?(?:e[+-]?\d{{1,3}})?)"
    rf" ?(?P<after>{_CURRENCY}?)(?P<end>[-)]?)"
)
#: For each decimal mark, the digits of a number that is written with it.
_DIGITS = {
    mark: re.compile(
        rf"(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}(?:[{other}' ]\d{{3}}){{1,4}}"
        rf"|{lakhs}(?=[{mark}]\d))"
        rf"(?:[{mark}](\d+))?(e.+)?"
    )
    for mark, other, lakhs in ((".", ",", r"[1-9]\d?(?:,\d\d){1,5},\d{3}|"), (",", ".", ""))
}
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}
_PARTNERS = {"n": "y", "f": "t", "t": "f"}


def amount(cell: Any, decimal: str) -> Any:
    """The number in a cell such as "$1,200.50" or "(3.5)", or `None` if it holds none."""
    if not isinstance(cell, str):
        return as_number(cell) if isinstance(cell, int | float | Decimal) else None
    if fold(cell) in {"inf", "-inf"}:  # as pandas and R write an infinite regret
        return float(fold(cell))
    parts = _parts(cell)
    digits = parts and _DIGITS[decimal].fullmatch(parts["digits"])
    if not parts or not digits:
        return None
    sign = _SIGNS.get(parts["sign"] + parts["inner"] + parts["end"])
    whole = re.sub(r"\D", "", digits[1])
    return sign and as_number(sign * float(f"{whole}.{digits[2] or 0}{digits[3] or ''}"))


def _parts(text: str) -> re.Match[str] | None:
    return _AMOUNT.fullmatch(fold(text).replace("−", "-").replace("’", "'"))


class _Column:
    """A column's distinct `cells`, each row's place among them, and their `readings` as numbers.

    There is a reading for each decimal mark under which all the cells are numbers, once any one
    `unit` that they share is taken off.
    """

    def __init__(self, source: pd.Series) -> None:
        self.source, (self.places, self.cells) = source, coding.distinct_cells(source)
        amounts = [None if says_no_number(cell) else cell for cell in self.cells]
        amounts = amounts if any(amounts) else self.cells
        self.readings, self.unit = _readings(amounts), ""
        if not self.readings and len(units := units_of(amounts)) == 1:
            self.readings, self.unit = _readings([split_unit(c)[0] for c in amounts]), units[0]
        if self.readings:
            self.cells = amounts

    def numbers(self, decimal: str | None) -> list[Any] | None:
        """The cells as numbers, if they can all be that. An ambiguous column gets a warning."""
        first, *others = self.readings.values() or [None]
        if not others or others == [first]:
            return first
        if decimal:
            return self.readings[decimal]
        point, comma = self.readings["."], self.readings[","]
        place = next(i for i, pair in enumerate(zip(point, comma, strict=True)) if len({*pair}) > 1)
        cell = self.cells[place]
        # No one writes "45,000 km" for 45 km.
        thousands = self.unit and any(",000" in str(c) for c in self.cells)
        if thousands or re.search("[$£]", cell):
            return point
        text = "," in cell and not self.unit
        doubtful = "," in cell or "€" in cell or (self.unit and ".000" in cell)
        if doubtful or self.source.attrs.get("separator") == ";":
            cause = (
                f"In {self.source.name!r}, {cell!r} "
                f"({coding.locate(self.source, self.places == place)}) may mean {point[place]} or "
                f"{comma[place]}. It is {'left as text' if text else 'read as the first'}. "
                "Give the decimal mark with"
            )
            warn(coding.Advice.of(cause, "decimal=, as in read_table.", "--decimal."))
        return None if text else point


def _readings(cells: list[Any]) -> dict[str, list[Any]]:
    readings: dict[str, list[Any]] = {".": [], ",": []}
    for cell in cells:
        empty = as_number(cell) is None
        for mark in list(readings):
            readings[mark].append(None if empty else amount(cell, mark))
            if readings[mark][-1] is None and not empty:
                del readings[mark]
        if not readings:
            # Typed by hand, as "1,5" beside "2.5": each cell must be plain on its own.
            plain = all(isinstance(as_number(each), int | float | None) for each in cells)
            return {"": [as_number(each) for each in cells]} if plain else {}
    written = [parts for cell in cells if isinstance(cell, str) and (parts := _parts(cell))]
    currencies = {parts["before"] + parts["after"] for parts in written} - {""}
    whole = not currencies and all(parts["digits"].isdigit() for parts in written)
    grades = whole and any(parts["end"] for parts in written)  # such as "2-" and "(1)"
    return {} if grades or len(currencies) > 1 else readings


def typed(table: pd.DataFrame, decimal: str | None = None) -> pd.DataFrame:
    """Each column as booleans, numbers or tidy text, whichever all its cells can be.

    Where a cell such as "1,234" can be two numbers, `decimal` decides, or else the other columns.
    Failing that, "1.234" is a fraction, with a warning if it is in euros or between semicolons.
    The result's `attrs["units"]` has each unit that was taken off a column.
    """
    if decimal is not None:
        checks.choice(decimal, "decimal mark", [".", ","])
    columns = {name: _Column(each) for name, each in table.items() if _needs_typing(each)}
    marks = {next(iter(each.readings)) for each in columns.values() if len(each.readings) == 1}
    if table.attrs.get("separator") == ",":
        marks.discard(",")  # "1,2" is more likely a list there
    decimal = decimal or (marks.pop() if marks in ({"."}, {","}) else None)
    letters = {fold(c) for each in columns.values() if len(each.cells) < 9 for c in each.cells}
    arrays = {name: each.array for name, each in table.items()}
    units = {name: unit for name, each in table.items() if (unit := coding.unit_of(each))}
    for name, column in columns.items():
        numbers = column.numbers(decimal)
        arrays[name] = _array(column, numbers, letters)
        if numbers is None:
            warn_of_mixed_units(name, column.cells)
        elif column.unit:
            units[name] = column.unit
    result = pd.DataFrame(arrays, index=table.index)
    result.attrs = {"units": units} if units else {}
    return result


def _needs_typing(column: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(column.dtype):
        return bool(column.dropna().isin([0, 1, np.nan]).all())
    return pd.api.types.is_string_dtype(column.dtype)


def _array(column: _Column, numbers: list[Any] | None, letters: set[str]) -> Any:
    values = coding.spellings(column.places, column.cells) if numbers is None else numbers
    given = {fold(as_number(value)) for value in values if value is not None}
    # A column of only "f" is a code, unless some "t" in the table shows that it means false.
    code = len(given) == 1 and any(_PARTNERS[each] not in letters for each in given & {*_PARTNERS})
    if all_yes_no(given) and not code and not column.unit:
        values, kinds = [as_yes_no(as_number(value)) for value in values], ("bool", "boolean")
    elif numbers is not None:
        whole = all(isinstance(number, int | None) for number in numbers)
        kinds = ("int64", "Int64") if whole else ("float64", "float64")
    else:
        kinds = ("object", "object")
    array = pd.Series([*values, None], dtype=kinds[1]).take(column.places)
    return array.array if array.hasnans else array.to_numpy(kinds[0])


def spelled_alike(names: pd.Series) -> pd.Series:
    """Names that differ only in case or spacing, each in its commonest spelling."""
    places, cells = coding.distinct_cells(names)
    meant = pd.Series([*coding.spellings(places, cells), None], dtype=object)
    return meant.take(places).set_axis(names.index)
