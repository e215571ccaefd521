"""Which feature a column of a table makes, or why it makes none."""

import re
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from palter._algebra.features import WIDE, FeatureSpace, Ordered, number_feature
from palter._core.errors import InputError, listing, warn
from palter._core.values import (
    YES_NO,
    all_yes_no,
    as_number,
    as_yes_no,
    fold,
    plain,
)
from palter._tables.coding import NotFeaturesError, distinct_cells, locate, spellings

#: With more values than this, a column is a number or a raw category, unless declared categorical.
MAX_VALUES = 12


_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|pid|uuid|index)$|^unnamed: \d+$)|[a-z]I[dD]$")


_COLUMN_FIX = (
    "Choose the features with columns=[...], or bin a column first. To keep one as it is, "
    "declare it with .astype('category')."
)

_EMPTY, _CONSTANT = "is empty", "is always"


def infer_space(frame: pd.DataFrame, weighted: bool = False, raw: bool = False) -> FeatureSpace:
    """Make a feature of every column, or say which columns are not features and why.

    In a `weighted` table a row stands for many cases, so no value need occur twice. A `raw` table
    may have numbers and text with many values, and loses its constant columns with a warning.
    """
    found = features_of(frame, weighted, raw)
    causes = {name: why for name, why in found.items() if isinstance(why, str)}
    idle = {name: why for name, why in causes.items() if why.startswith((_EMPTY, _CONSTANT))}
    if raw and len(idle) < len(found):
        causes = {name: why for name, why in causes.items() if name not in idle}
    if causes:
        raise NotFeaturesError(f"Not every column is a feature: {reasons(causes)}.", _COLUMN_FIX)
    if idle:
        warn(f"Left out, as they tell nothing: {reasons(idle)}.")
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
    return {name: _values_of(frame[name], weighted, raw) for name in frame.columns}


def reasons(causes: Mapping[str, Any]) -> str:
    """Why each of some columns is no feature, for a message."""
    return "; ".join(f"{name!r} {why}" for name, why in causes.items())


def _values_of(column: pd.Series, weighted: bool, raw: bool) -> tuple[Hashable, ...] | str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        declared = tuple(map(plain, column.cat.categories))
        numbers = {fold(value) for value in declared if not isinstance(value, str)}
        once = tuple(v for v in declared if not (isinstance(v, str) and fold(v) in numbers))
        return YES_NO if all_yes_no(declared) else Ordered(once) if column.cat.ordered else once
    named_as_id = bool(_ID_NAME.search(str(column.name)))
    if column.dtype.kind in "iuf" and not named_as_id and column.nunique() > WIDE:
        return _number(column, column.dropna().to_numpy(float), raw)  # in one pass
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
    read = [as_number(value) for value in meant]
    filled = np.array([value is not None for value in meant] + [False])[places]
    texts = np.array([isinstance(value, str) for value in read] + [False])[places]
    numeric = all(isinstance(value, Real) for value in values)
    unrepeated = len(values) == filled.sum() > 2 and not weighted
    many = len(values) > MAX_VALUES
    fractions = numeric and any(value % 1 for value in values)
    if (fractions or many) and all(isinstance(v, Real) for v in read if v is not None):
        return _number(column, np.array(read, float)[places[filled]], raw)
    if unrepeated:
        return "has another value in every row, like an id or a measurement"
    if many and not (raw and (weighted or 2 * len(values) <= filled.sum())):
        if 0 < texts.sum() <= filled.sum() / 2:
            return _stray(column, texts)
        return f"has {len(values):,} different values, like an id or a measurement"
    # Single letters beside other text are more likely grades or codes than yes and no.
    words = [v for v in values if v not in others and (len(str(v)) > 1 or isinstance(v, bool))]
    both = {as_yes_no(value) for value in values} >= {True, False}
    counting = numeric or all(str(value)[0].isdigit() for value in values)  # such as 0, 1 and 2+
    if others and not counting and not many and (words or both):
        where = locate(column, places == meant.index(others[0]))
        return f"mixes yes/no with {listing(others, 3)} ({where})"
    measured = sum(isinstance(value, Real) for value in read) > MAX_VALUES
    if texts.any() and (measured or texts.sum() <= filled.sum() / 10):
        return _stray(column, texts)
    return tuple(sorted(values, key=None if numeric else fold))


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
