"""From the columns of a DataFrame to features and integer codes, and back."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, UnknownNameError, listing, suggestion, unknown, warn
from palter._core.values import (
    all_quantities,
    as_number,
    fold,
    is_missing,
    meaning,
    plain,
    says_no_number,
    tidy,
)
from palter.states.features import OMITTED, Feature, FeatureSpace, Grown, Ordered

_FRAME_HINT = "Read a file with pt.read_table(path)."
#: pandas can do almost nothing with Arrow's views of text.
_VIEW = "_view[pyarrow]"
_EMPTY_FIX = "Fill them in, or leave those rows out with .dropna()."
_UNSEEN_FIX = "fit a 'rows' prior, or use .astype('category') before you split the table."


class TableProblem(InputError):
    """An unusable table. The cause stands alone so that the command line can offer its own fix."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause} {fix}".strip())
        self.cause = cause


class NotFeaturesError(TableProblem):
    """Some columns do not look like features."""


class EmptyCellsError(TableProblem):
    """Some cells are empty where a value is needed."""


class Advice(str):
    """A message that also has a form `for_shell`, with no Python in it."""

    for_shell: str

    @classmethod
    def of(cls, cause: str, python: str, shell: str) -> "Advice":
        text = cls(f"{cause} {python}")
        text.for_shell = f"{cause} {shell}"
        return text


def require_frame(frame: Any, what: str) -> None:
    checks.instance(frame, pd.DataFrame, what, _FRAME_HINT)
    checks.distinct(frame.columns, "column")


def select(frame: pd.DataFrame, columns: Iterable[str] | None) -> pd.DataFrame:
    """The named columns, or all of them."""
    if views := [name for name, kind in frame.dtypes.items() if str(kind).endswith(_VIEW)]:
        frame = frame.copy(deep=False)
        for name in views:
            frame[name] = pd.Series(frame[name].tolist(), frame.index, object)
    if columns is None:
        return frame
    names = checks.distinct(checks.sequence(columns, "columns"), "column")
    for name in names:
        if name not in frame.columns:
            raise unknown("column", name, frame.columns)
    return frame[list(names)]


def unit_of(column: pd.Series) -> str:
    """The unit that `read_table` took off a column's cells, or ""."""
    units = column.attrs.get("units")
    return str(units.get(column.name, "")) if isinstance(units, Mapping) else ""


def floats(column: pd.Series | pd.Index) -> np.ndarray:
    """A column of numbers as float64, with NaN for an empty cell. A float32 is as it is printed."""
    numbers = column.to_numpy(float, na_value=np.nan)
    if not _is_narrow(column):
        return numbers
    distinct, places = np.unique(numbers.astype(f"f{column.dtype.itemsize}"), return_inverse=True)
    return np.array([plain(value) for value in distinct], float)[places]


def _is_narrow(column: pd.Series | pd.Index) -> bool:
    return column.dtype.kind == "f" and getattr(column.dtype, "itemsize", 8) < 8


def listed(values: pd.Index) -> list[Any]:
    """An index's values, as Python's own."""
    values = values.astype(values.categories.dtype) if values.dtype == "category" else values
    return floats(values).tolist() if _is_narrow(values) else [plain(value) for value in values]


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each cell's place among the column's distinct values (−1 if null), and those values."""
    try:
        places, values = pd.factorize(pd.Series(floats(column)) if _is_narrow(column) else column)
    except TypeError:
        cause = f"Column {column.name!r} holds lists or other unhashable values."
        raise InputError(f"{cause} Use tuples.") from None
    return places, listed(values)


def read_distinct(column: pd.Series, read: Callable[[Any], Any]) -> tuple[np.ndarray, list[Any]]:
    """`distinct_cells`, after `read` of each. An error says which rows hold the cell."""
    (places, cells), found = distinct_cells(column), []
    for place, cell in enumerate(cells):
        try:
            found.append(read(cell))
        except InputError as error:
            raise type(error)(f"In {locate(column, places == place)}: {error}") from None
    return places, found


def read_cells(
    column: pd.Series, read: Callable[[Any], float | None], complaint: str
) -> np.ndarray:
    """`read` of each distinct cell, by row, with NaN for an empty one.

    A filled cell that gives `None` is an error, in which `complaint` leads up to the cell.
    """
    places, cells = distinct_cells(column)
    found = [read(cell) for cell in cells]
    for place, cell in enumerate(cells):
        if found[place] is None and not is_missing(cell):
            raise InputError(f"{complaint} {cell!r} in {locate(column, places == place)}.")
    return np.array([*found, None], float)[places]


def spellings(places: np.ndarray, values: list[Any]) -> list[Any]:
    """For each distinct cell, the value that it stands for, or `None` if it is empty.

    Texts that differ only in case or spacing stand for the commonest of them. In a column that
    holds numbers, a number's text stands for the number, and "Not Available" for none.
    """
    numbers = [None if says_no_number(value) else value for value in values]
    if any(value is not None for value in numbers) and all_quantities(numbers):
        values = numbers
    if any(type(value) in (int, float, Decimal) for value in values):
        values = [as_number(v) if isinstance(v, str | Decimal) else v for v in values]
    counts = np.bincount(places[places >= 0], minlength=len(values))
    texts = Counter[str]()
    for value, times in zip(values, counts.tolist(), strict=True):
        if isinstance(value, str):
            texts[tidy(value)] += times
    keys = {text: meaning(text) for text in sorted(texts, key=lambda t: (texts[t], t))}
    commonest = {key: text for text, key in keys.items()}
    filled = (None if is_missing(value) else value for value in values)
    return [commonest[keys[tidy(value)]] if isinstance(value, str) else value for value in filled]


def locate(column: pd.Series | pd.DataFrame, flagged: np.ndarray) -> str:
    """Name the flagged rows for a message, as the table's own index does."""
    labels = [plain(label) for label in column.index[flagged][:4]]
    more = f" and {flagged.sum() - 3:,} more" if len(labels) > 3 else ""
    return f"{column.index.name or 'row'} {listing(labels[:3])}{more}"


def encode_column(column: pd.Series, feature: Feature) -> Tensor:
    """`[row]` codes, with `OMITTED` for an empty cell."""
    column = _as_written(column, feature)
    if feature.number and column.dtype.kind in "iuf":
        numbers = floats(column)
        found = pd.Index(feature.numbers).get_indexer(numbers)
        if ((found == OMITTED) == np.isnan(numbers)).all():
            return torch.from_numpy(found).long()
    places, codes = read_distinct(column, feature.code)
    return torch.from_numpy(np.array([*codes, OMITTED], dtype=np.int64)[places])


def _as_written(column: pd.Series, feature: Feature) -> pd.Series:
    """A column with its unit put back, if the feature has another unit or is text."""
    unit = unit_of(column)
    agrees = fold(unit) == fold(feature.unit) if feature.unit else feature.numbers is not None
    if not unit or agrees or column.dtype.kind not in "iuf":
        return column
    return column.astype(object).map(lambda cell: f"{as_number(cell)} {unit}", na_action="ignore")


def encode_frame(frame: pd.DataFrame, space: FeatureSpace) -> Tensor:
    """`[row, feature]` codes. An empty cell or an absent column is `OMITTED`."""
    codes = np.full((len(space), len(frame)), OMITTED, np.int32)
    for name, column in frame.items():
        if (position := space.names.get(name)) is None:
            continue
        if space[position].yes_no and column.dtype.name in {"bool", "boolean"}:
            codes[position] = column.array.to_numpy(np.int8, na_value=OMITTED)
        else:
            codes[position] = encode_column(column, space[position]).numpy()
    return torch.from_numpy(codes.T.astype(np.int64, order="C"))


def encode_states(frame: Any, space: FeatureSpace, gaps: bool = False) -> Tensor:
    """`[row, feature]` codes of states, with no empty cell unless `gaps`. Ignores other columns."""
    require_frame(frame, "The table of states")
    space.require_all(frame.columns, "The table of states")
    codes = encode_frame(frame, space)
    if not gaps and (found := empty_cells(frame, codes, space)):
        raise EmptyCellsError(found, _EMPTY_FIX)
    return codes


def numbers_in(states: Any, space: FeatureSpace) -> dict[str, np.ndarray]:
    """What a state or a table of states gives for each number, with NaN for any other cell."""
    if not isinstance(states, pd.DataFrame | pd.Series | Mapping):
        return {}
    found = {}
    for feature in (each for each in space if (each.number or each.counts) and each.name in states):
        cells = states[feature.name]
        if isinstance(cells, pd.DataFrame):  # a repeated name, which is refused later
            continue
        cells = cells if isinstance(states, pd.DataFrame) else [cells]
        if isinstance(cells, pd.Series) and cells.dtype.kind in "iuf":
            found[feature.name] = floats(cells)
        elif feature.counts:
            found[feature.name] = np.array([c for c in cells if isinstance(c, Real)], float)
        else:
            found[feature.name] = np.array([feature.number_in(cell) for cell in cells], float)
    return found


def with_new_values(frame: pd.DataFrame, space: FeatureSpace, grows: bool) -> FeatureSpace:
    """The space whose categories also have the values that only this table has, with a warning.

    Unless the prior `grows` to take them in, such values are an error.
    """
    features = list(space)
    for position, feature in enumerate(space):
        kinds = set(map(type, feature.values))
        closed = isinstance(feature.values, Ordered) or kinds not in ({str}, {int})
        if closed or list(frame.columns).count(feature.name) != 1:
            continue
        cells = spellings(*distinct_cells(_as_written(frame[feature.name], feature)))
        cells = cells if kinds == {str} else list(map(as_number, cells))
        new = [c for c in dict.fromkeys(cells) if type(c) in kinds and not feature.has(c)]
        if not new or feature.unit:
            continue
        unseen = f"The prior never saw {listing(new, 4)} in {feature.name!r}"
        if not grows:
            where = locate(frame, ~np.array([feature.has(cell) for cell in frame[feature.name]]))
            cause = f"{unseen} ({where}).{suggestion(new[0], feature.values)} Check the spelling,"
            raise UnknownNameError(Advice.of(cause, _UNSEEN_FIX, "or fit the prior to such a row."))
        warn(f"{unseen}. Check the spelling.")
        both: list[Any] = [*feature.values, *new]
        features[position] = Feature(feature.name, Grown(sorted(both) if feature.counts else both))
    return space if features == list(space) else FeatureSpace(tuple(features))


def empty_cells(frame: pd.DataFrame, codes: Tensor, space: FeatureSpace) -> str:
    """A sentence that says where the empty cells are, if there are any."""
    empty = (codes == OMITTED).numpy()
    columns = np.flatnonzero(empty.any(0)).tolist()
    places = [f"{space[i].name!r} ({locate(frame, empty[:, i])})" for i in columns]
    more = f"; and {len(places) - 8} more columns" * (len(places) > 8)
    return f"There are empty cells in {'; '.join(places[:8])}{more}." if places else ""


def decode_frame(codes: Tensor, features: Iterable[Feature]) -> pd.DataFrame:
    """The table for `[row, feature]` codes: empty where omitted."""
    columns: dict[str, Any] = {}
    for feature, column in zip(features, codes.T.numpy(), strict=True):
        if feature.number:
            numbers = np.array(feature.values)[column]
            gaps = column == OMITTED
            columns[feature.name] = np.where(gaps, np.nan, numbers) if gaps.any() else numbers
        elif not feature.yes_no:
            values = pd.Index(feature.values, tupleize_cols=False)
            ordered = isinstance(feature.values, Ordered)
            columns[feature.name] = pd.Categorical.from_codes(column, values, ordered)
        elif (column == OMITTED).any():
            columns[feature.name] = pd.arrays.BooleanArray(column == 1, column == OMITTED)
        else:
            columns[feature.name] = column == 1
    return pd.DataFrame(columns)
