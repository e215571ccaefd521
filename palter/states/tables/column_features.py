"""Which feature a column of a table makes, or why it makes none."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from palter._core.errors import InputError, listing, warn
from palter._core.values import (
    YES_NO,
    all_yes_no,
    as_number,
    as_quantity,
    as_yes_no,
    fold,
    is_date,
    split_unit,
    units_of,
)
from palter.states.features import WIDE, FeatureSpace, Ordered, in_unit, number_feature
from palter.states.tables.coding import (
    Advice,
    NotFeaturesError,
    distinct_cells,
    floats,
    listed,
    locate,
    spellings,
    unit_of,
)

#: With more values than this, a column is a number or a raw category, unless declared categorical.
MAX_VALUES = 12


_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|pid|uuid|index)$|^unnamed: \d+$)|[a-z]I[dD]$")


#: An amount such as "€13,620", perhaps with a mark that could be decimal or part thousands.
_IN_DOUBT = re.compile(r"[^\w\s]{0,2} ?\d{1,3}(,\d{3})? ?\W?")

_AMOUNT = re.compile(r"(?i)(\W{0,3}|(usd|eur|gbp|chf) ?)\d[\d.,' ]*(e[+-]?\d+)?\W{0,2}")

_COLUMN_FIX = (
    "Choose the features with columns=[...], or bin a column first. To keep one as it is, "
    "declare it with .astype('category')."
)

_IDLE = _EMPTY, _CONSTANT, _DATES = "is empty", "is always", "holds dates"


def infer_space(frame: pd.DataFrame, weighted: bool = False, raw: bool = False) -> FeatureSpace:
    """Make a feature of every column, or say which columns are not features and why.

    In a `weighted` table a row stands for many cases, so no value need occur twice. A `raw` table
    may have numbers and text with many values, and loses its constant columns, and those of too
    many dates, with a warning.
    """
    found = features_of(frame, weighted, raw)
    causes = {name: why for name, why in found.items() if isinstance(why, str)}
    idle = {name: why for name, why in causes.items() if why.startswith(_IDLE)}
    if raw and len(idle) < len(found):
        causes = {name: why for name, why in causes.items() if name not in idle}
    if causes:
        raise NotFeaturesError(f"Not every column is a feature: {reasons(causes)}.", _COLUMN_FIX)
    if idle:
        warn(f"Left out, as they tell nothing: {reasons(idle)}.")
    for name in frame.drop(columns=list(idle)).select_dtypes(["object", "string"]):
        warn_of_mixed_units(name, found[name])
        if words := [word for word in _among_amounts(found[name]) if not str(word)[0].isdigit()]:
            warn(
                f"The column {name!r} has {listing(words, 3)} among numbers, so it is read as "
                "categories. If that is no value, empty those cells. If it is, declare the column "
                "categorical."
            )
    return FeatureSpace.of({name: each for name, each in found.items() if name not in idle})


def is_raw(frame: pd.DataFrame, weighted: bool = False) -> bool:
    """Whether some column is a number, or text with many repeated values."""
    return any(
        not isinstance(_values_of(column, weighted, raw=True), str)
        and isinstance(_values_of(column, weighted, raw=False), str)
        for _, column in frame.items()
    )


def features_of(
    frame: pd.DataFrame, weighted: bool = False, raw: bool = False
) -> dict[str, tuple[Hashable, ...] | str]:
    """For each column, its values as a feature, or the reason why it is not one."""
    if frame.empty:
        raise InputError(f"The table has no {'rows' if len(frame.columns) else 'columns'}.")
    found = {name: _values_of(frame[name], weighted, raw) for name in frame.columns}
    features = {name: each for name, each in found.items() if not isinstance(each, str)}
    return found | {name: in_unit(each, unit_of(frame[name])) for name, each in features.items()}


def usable_features(frame: pd.DataFrame) -> tuple[dict[str, Any], dict[str, str]]:
    """The values of each column of a raw table that is a feature, and why each other is none."""
    found = features_of(frame, raw=True)
    skipped = {name: why for name, why in found.items() if isinstance(why, str)}
    return {name: each for name, each in found.items() if name not in skipped}, skipped


def warn_of_mixed_units(name: Any, cells: Iterable[Any]) -> None:
    """Say why a column of numbers with several units is text."""
    if mixed := _mixed_units(cells):
        cause = f"The column {name!r} {mixed}, so it stays text. Write it in one unit, or"
        warn(Advice.of(cause, "declare it with .astype('category').", "leave it as categories."))


def _mixed_units(cells: Iterable[Any]) -> str:
    """The reason that names a column's several units, or "". Those of "1A" and "2B" are codes."""
    units = units_of(cells)
    lettered = all(re.fullmatch("[A-Za-z]?", unit) for unit in units)
    if len(units) < 2 or lettered:
        return ""
    return f"mixes the units {listing(filter(None, units), 6)}" + " and no unit" * ("" in units)


def _among_amounts(values: Collection[Any]) -> list[Any]:
    """The values that are no amounts, if most are. Those may have units or currency signs."""
    others = [value for value in values if not _AMOUNT.fullmatch(str(split_unit(value)[0]))]
    return others if len(values) - len(others) > max(2, len(others)) else []


def reasons(causes: Mapping[str, Any]) -> str:
    """Why each of some columns is no feature, for a message."""
    return "; ".join(f"{name!r} {why}" for name, why in causes.items())


def _values_of(column: pd.Series, weighted: bool, raw: bool) -> tuple[Hashable, ...] | str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        declared = tuple(listed(column.cat.categories))
        numbers = {fold(value) for value in declared if not isinstance(value, str)}
        once = tuple(v for v in declared if not (isinstance(v, str) and fold(v) in numbers))
        return YES_NO if all_yes_no(declared) else Ordered(once) if column.cat.ordered else once
    named_as_id = bool(_ID_NAME.search(str(column.name)))
    if column.dtype.kind in "iuf" and not named_as_id and column.nunique() > WIDE:
        every = floats(column)  # in one pass. To Arrow, NaN is not null
        return _number(column, every[~np.isnan(every)], raw)
    places, cells = distinct_cells(column)
    meant = spellings(places, cells)
    values = list(dict.fromkeys(value for value in meant if value is not None))
    others = [value for value in values if as_yes_no(value) is None]
    if not values:
        return _EMPTY
    if named_as_id and others:
        return "looks like an id"
    if all_yes_no(values):
        return YES_NO
    if len(values) == 1:
        return f"{_CONSTANT} {values[0]!r}"
    units = units_of(values)
    unit = units[0] if len(units) == 1 else ""
    read = [as_number(value) for value in meant]
    read = [_quantity(value) if unit or not split_unit(value)[1] else value for value in read]
    filled = np.array([value is not None for value in meant] + [False])[places]
    texts = np.array([isinstance(value, str) for value in read] + [False])[places]
    numeric = all(isinstance(value, Real) for value in values)
    unrepeated = len(values) == filled.sum() > 2 and not weighted
    many = len(values) > MAX_VALUES
    fractions = (numeric or unit) and any(isinstance(v, Real) and v % 1 for v in read)
    if (fractions or many) and all(isinstance(v, Real) for v in read if v is not None):
        found = _number(column, np.array(read, float)[places[filled]], raw)
        return found if isinstance(found, str) else in_unit(found, unit)
    too_many = many and not (raw and (weighted or 2 * len(values) <= filled.sum()))
    if (unrepeated or too_many) and all(map(is_date, values)):
        return _DATES
    if (unrepeated or too_many) and (mixed := _mixed_units(values)):
        return mixed
    strays = set(_among_amounts(values))
    if strays and len(values) - len(strays) > MAX_VALUES:
        return _stray(column, np.array([value in strays for value in meant] + [False])[places])
    if unrepeated:
        return "has another value in every row, like an id or a measurement"
    if too_many:
        if 0 < texts.sum() <= filled.sum() / 2:
            return _stray(column, texts)
        if all(_IN_DOUBT.fullmatch(str(value)) for value in values):
            return f"has numbers such as {values[0]!r} as text, as its decimal mark is in doubt"
        return f"has {len(values):,} different values, like an id or a measurement"
    # Single letters beside other text are more likely grades or codes than yes and no.
    words = [v for v in values if v not in others and (len(str(v)) > 1 or isinstance(v, bool))]
    both = {as_yes_no(value) for value in values} >= {True, False}
    counting = numeric or all(str(value)[0].isdigit() for value in values)  # such as 0, 1 and 2+
    letters = all(len(str(value)) == 1 and str(value).isalpha() for value in values)
    if others and not (counting or letters or many) and (words or both):
        where = locate(column, places == meant.index(others[0]))
        return f"mixes yes/no with {listing(others, 3)} ({where})"
    measured = sum(isinstance(value, Real) for value in read) > MAX_VALUES
    if texts.any() and (measured or texts.sum() <= filled.sum() / 10):
        return _stray(column, texts)
    by_number = numeric or (unit and not texts.any())
    return tuple(sorted(values, key=_quantity if by_number else fold))


def _quantity(cell: Any) -> Any:
    """The number in a cell, whatever its unit, or else the cell."""
    number = as_quantity(cell)[0] if isinstance(cell, str) else None
    return cell if number is None else number


def _number(column: pd.Series, cells: np.ndarray, raw: bool) -> tuple[Hashable, ...] | str:
    """The values of a measurement, from its filled cells."""
    if not np.isfinite(cells).all():
        return "holds an infinite number"
    values = np.unique(cells)
    if not raw and (values % 1).any():
        return f"looks continuous ({listing(map(as_number, pd.unique(cells).tolist()), 3)})"
    counted = not values[0] % 1 and (np.diff(values) == 1).all()
    if len(values) == len(cells) and (counted or not raw):
        return "has another value in every row, like an id or a measurement"
    if not raw:
        return f"has {len(values):,} different values, like an id or a measurement"
    return number_feature(str(column.name), values).values


def _stray(column: pd.Series, texts: np.ndarray) -> str:
    return f"mixes numbers with {column[texts].iloc[0]!r} ({locate(column, texts)})"
