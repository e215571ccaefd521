"""Reading a Series, a DataFrame or a DataArray by its labels, in whatever order they come.

Row numbers are no labels, so what has only those is read by position. Where a table could be meant
either way, a warning says which way it was read.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from palter._core import checks
from palter._core.errors import InputError, UnknownNameError, listing, warn
from palter._core.values import plain
from palter.states.features import OMITTED, Feature

#: The names that pandas and xarray give to an axis that had none.
_UNNAMED = re.compile(r"None|(dim|row|col|level)_\d+")


@dataclass(frozen=True)
class Axis:
    """An axis of a wanted array. `find` gives a label's position along it, or `None`."""

    name: str
    size: int
    find: Callable[[Any], int | None] = lambda label: None

    @classmethod
    def of_feature(cls, feature: Feature) -> "Axis":
        def find(label: Any) -> int | None:
            code = feature.code(label) if feature.has(label) else OMITTED
            return None if code == OMITTED else code

        return cls(feature.name, len(feature.values), find)

    @classmethod
    def of_names(cls, name: str, labels: Sequence[Any]) -> "Axis":
        places = {str(label): place for place, label in enumerate(labels)}
        return cls(name, len(labels), lambda label: places.get(str(label)))


def as_pandas(table: Any) -> Any:
    """A DataArray of one or two dimensions as a Series or a DataFrame. All else stays as it is."""
    return table.to_pandas() if isinstance(table, xr.DataArray) and table.ndim in (1, 2) else table


def is_numbered(index: pd.Index) -> bool:
    """Whether an index only counts from 0, as the default one does."""
    return index.dtype.kind in "iu" and index.equals(pd.RangeIndex(len(index)))


def has_names(values: Any) -> bool:
    """Whether this is a Series whose labels are text."""
    return isinstance(values, pd.Series) and values.index.inferred_type in {"string", "categorical"}


def members(given: Any, what: str) -> dict[Any, Any]:
    """Nouns by label: those of a mapping or of a Series with names, or else "0", "1" and so on."""
    if isinstance(given, Mapping) or (has_names(given) and given.index.is_unique):
        return dict(given.items())
    return {str(i): each for i, each in enumerate(checks.sequence(given, what))}


def over_states(table: Any, features: Sequence[Feature], what: str, *last: Axis) -> Any:
    """`arranged`, for a table with an axis or a level for each feature, or one for all states."""
    indexes = _indexes(table)
    if indexes is None:
        return table
    axes = [Axis.of_feature(feature) for feature in features]
    states = Axis("state", math.prod(axis.size for axis in axes))
    if sum(index.nlevels for index in indexes) == len(axes) + len(last):
        grid = arranged(table, [*axes, *last], what)
        return grid.reshape(states.size, -1) if last else grid
    return arranged(table, [states, *last], what)


def arranged(table: Any, axes: Sequence[Axis], what: str) -> Any:
    """A labelled table as an array along `axes`, with 0 for whatever it leaves out.

    Anything without labels is returned as it is, for the caller to check.
    """
    indexes = _indexes(table)
    if indexes is None:
        return table
    if sum(index.nlevels for index in indexes) != len(axes):
        indexes = [index.to_flat_index() for index in indexes]
    levels = [(d, i.get_level_values(n)) for d, i in enumerate(indexes) for n in range(i.nlevels)]
    if len(levels) != len(axes):
        names = listing(axis.name for axis in axes)
        raise InputError(f"{what} must be labelled by {names}, but its shape is {table.shape}.")
    shape, cells = [axis.size for axis in axes], np.zeros(table.shape, np.int64)
    order = _paired([level for _, level in levels], axes, what)
    for (dimension, level), number in zip(levels, order, strict=True):
        if isinstance(table, xr.DataArray) and table.dims[dimension] not in table.coords:
            level = pd.RangeIndex(len(level))
        places = _places(level, axes[number], what, alone=indexes[dimension].nlevels == 1)
        np.moveaxis(cells, dimension, -1)[...] += places * math.prod(shape[number + 1 :])
    if not pd.Index(cells.ravel()).is_unique:
        raise InputError(f"{what} has two entries with the same labels. Give each once.")
    result = np.zeros(math.prod(shape))
    result[cells] = checks.array(table, what)
    return result.reshape(shape)


def _indexes(table: Any) -> list[pd.Index] | None:
    """The labels along each dimension, or `None` for something that cannot have any."""
    if isinstance(table, xr.DataArray):
        return [table.get_index(dimension) for dimension in table.dims]
    return list(table.axes) if isinstance(table, pd.Series | pd.DataFrame) else None


def _paired(levels: Sequence[pd.Index], axes: Sequence[Axis], what: str) -> list[int]:
    """Which axis each level is: the one of its name, the first with its labels, or the next."""

    def named(level: pd.Index, axis: Axis) -> bool:
        return level.name == axis.name

    def fits(level: pd.Index, axis: Axis) -> bool:
        return level.dtype.kind not in "iu" and None not in map(axis.find, level.unique())

    free, found = list(range(len(axes))), dict[int, int]()

    def pair(rule: Callable[[pd.Index, Axis], bool]) -> None:
        for number, level in enumerate(levels):
            if number not in found and (options := [i for i in free if rule(level, axes[i])]):
                found[number] = options[0]
                free.remove(options[0])

    pair(named)
    rest = [level for number, level in enumerate(levels) if number not in found]
    in_order = zip(rest, (axes[i] for i in free), strict=True)
    if not all(level.dtype.kind in "iu" or fits(level, axis) for level, axis in in_order):
        pair(fits)
    strange = [level.name for level in rest if not _UNNAMED.fullmatch(str(level.name))]
    if strange and len(free) > 1:
        warn(
            f"{what} is labelled by {listing(strange)}, and was read in the order "
            f"{listing(axes[i].name for i in free)}. Give it those names to be sure."
        )
    pair(lambda level, axis: True)
    return [found[number] for number in range(len(levels))]


def _places(level: pd.Index, axis: Axis, what: str, *, alone: bool) -> np.ndarray:
    """Where each label belongs on the axis. `alone` is false for a level of a MultiIndex."""
    which, labels = level.factorize(use_na_sentinel=False)
    named = level.name == axis.name
    default = isinstance(level, pd.RangeIndex) and is_numbered(level) and not named
    found = [] if default else [axis.find(plain(label)) for label in labels]
    if not default and None not in found:
        return np.array(found, np.int64)[which]
    row_numbers = is_numbered(labels) or (labels.dtype.kind in "iu" and alone and not named)
    which = np.arange(len(level)) if alone else which
    size = len(level) if alone else len(labels)
    if not row_numbers and (size != axis.size or any(place is not None for place in found)):
        strange = [plain(each) for each, place in zip(labels, found, strict=True) if place is None]
        raise UnknownNameError(f"{what} has {listing(strange)}, which is no {axis.name!r}.")
    if size != axis.size:
        raise InputError(f"{what} needs {axis.size:,} entries for {axis.name!r}, not {size:,}.")
    doubtful = not is_numbered(labels) and any(place is not None for place in found)
    if doubtful or not (row_numbers and labels.is_monotonic_increasing):
        warn_of_position(what, labels)
    return which


def warn_of_position(what: str, labels: pd.Index) -> None:
    """Say that labels which could not be matched were set aside."""
    warn(
        f"{what} was read by position, as its labels ({listing(map(plain, labels), 4)}) could "
        "not be matched. If that is meant, give it with .to_numpy()."
    )


def aligned(states: pd.DataFrame, other: Any, what: str, first: str = "states") -> Any:
    """A table, a column or a list, with its rows in the order of the `states` that they are for."""
    if len(states) != len(other):
        raise InputError(
            f"There are {len(states):,} {first} but {len(other):,} {what}. Give one row for each. "
            "If silent rows were lost on reading, use read_table(..., keep_blank_rows=True)."
        )
    if not isinstance(other, pd.DataFrame | pd.Series) or states.index.equals(other.index):
        return other
    ours, theirs = states.index, other.index
    if ours.nlevels > 1 and None not in ours.names and set(ours.names) == set(theirs.names):
        theirs = theirs.reorder_levels(ours.names)
    ours, theirs = ours.to_flat_index(), theirs.to_flat_index()
    shared = ours.isin(theirs)
    by_position = "To pair them by position, use .reset_index(drop=True) on both."
    if ours.is_unique and shared.all():
        if is_numbered(theirs):
            warn(
                f"The {first} are in another order than the {what}, which are numbered from 0. "
                f"They were matched by row label. {by_position}"
            )
        return other.iloc[theirs.get_indexer(ours)]
    if not (is_numbered(ours) or is_numbered(theirs)):
        raise InputError(
            f"The {first} and the {what} have different row labels, or repeat some. Keep the "
            f"same rows of both. {by_position}"
        )
    if (ours[shared] != theirs[shared]).any():
        warn(
            f"The {first} and the {what} have different row labels, and were paired by position. "
            "That is wrong if they were filtered differently. If it is right, say so with "
            ".reset_index(drop=True) on both."
        )
    return other


def rows_of(given: Any, what: str) -> Any:
    """Something for each row: a table or a column with its labels, or else a tuple."""
    bare = isinstance(given, xr.DataArray) and given.ndim == 1 and not given.indexes
    given = given if bare else as_pandas(given)
    return given if isinstance(given, pd.DataFrame | pd.Series) else checks.sequence(given, what)


def column_for(states: pd.DataFrame, given: Any, what: str, first: str = "states") -> pd.Series:
    """A column or a list as a Series, with its rows in the order of `states`."""
    column = aligned(states, rows_of(given, f"The {what}"), what, first)
    if isinstance(column, pd.DataFrame):
        if column.shape[1] != 1:
            raise InputError(f"The {what} must be one column, not {column.shape[1]}.")
        return column.iloc[:, 0]
    return column if isinstance(column, pd.Series) else pd.Series(column, states.index)


def blank_rows(first: Any, *others: Any) -> pd.DataFrame:
    """A table with no columns and a row for each of `first`, to align the `others` with.

    A list has no row labels, so it takes those of the first of the others that has some.
    """
    for each in map(as_pandas, (first, *others)):
        if isinstance(each, pd.DataFrame | pd.Series) and len(each) == len(first):
            return pd.DataFrame(index=each.index)
    return pd.DataFrame(index=range(len(first)))
