"""How many cases each row of a table stands for."""

import math
import re
from typing import Any

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import InputError, listing, warn
from palter._core.values import as_number, fold
from palter._tables import coding

_SURE_NAME = re.compile(r"counts?|freq")
_LIKELY_NAME = re.compile(
    r"n|num|number|size|total|cases|frequency|proportion|weights?|wt|(n|num)[_ ].+|.+[_ ]count"
)
#: A larger table is taken for a table of counts only by a column's name.
_MOST_ROWS, _MOST_COLUMNS = 10_000, 20


def weights_of(frame: pd.DataFrame, weights: Any) -> np.ndarray:
    """A weight for each row, from a column's name, a labelled Series, or numbers in row order."""
    if isinstance(weights, str):
        weights = coding.select(frame, [weights])[weights].map(as_number)
    elif hasattr(weights, "to_series") and not isinstance(weights, pd.Index):
        weights = weights.to_series()
    if isinstance(weights, pd.Series):
        weights = _by_label(weights, frame.index).astype(object).where(pd.notna, np.nan)
    found = checks.array(weights, "weights")
    if found.shape != (len(frame),):
        raise InputError(
            f"Give one weight for each of the {len(frame):,} rows, not the shape {found.shape}."
        )
    if (bad := ~(np.isfinite(found) & (found >= 0))).any():
        raise InputError(
            f"A weight must be a number of at least 0, unlike that of {coding.locate(frame, bad)}."
        )
    if not found.any():
        raise InputError("At least one weight must be above 0.")
    return found


def _by_label(weights: pd.Series, rows: pd.Index) -> pd.Series:
    if weights.index.equals(rows):
        return weights
    if weights.index.is_unique and rows.isin(weights.index).all():
        return weights.reindex(rows)
    if any(index.equals(pd.RangeIndex(len(rows))) for index in (weights.index, rows)):
        warn(
            "The weights and the table have different row labels, so they are matched by "
            "position. Pass weights.to_numpy() to agree."
        )
        return weights
    raise InputError(
        "The weights must have each of the table's row labels once. To match them by position, "
        "pass weights.to_numpy()."
    )


def warn_of_counts(frame: pd.DataFrame) -> None:
    """Warn where a column seems to say how many cases each row stands for."""
    if names := [name for name in frame if _looks_like_counts(frame, name)]:
        warn(
            f"The column {listing(names)} looks like counts, but each row is taken as one case. "
            f"Pass weights={names[0]!r}, or rename it if it is something else."
        )


def _looks_like_counts(frame: pd.DataFrame, name: Any) -> bool:
    """Whether its name says so, or else the other columns list each of their combinations once."""
    column = frame[name]
    if frame.shape[1] < 2 or column.dtype.kind not in "iuf":
        return False
    sure, likely = (pattern.fullmatch(fold(name)) for pattern in (_SURE_NAME, _LIKELY_NAME))
    cells = column.to_numpy(float, na_value=0)
    if not (sure or likely) and (cells.max() <= 2 * len(frame) or (cells % 1).any()):
        return False
    if ((cells == 0) | (cells == 1)).all() or cells.min() < 0:
        return False
    if sure or len(frame) > _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
        return bool(sure)
    sizes = []
    for other in frame.columns.drop(name):
        sizes.append(
            (frame[other].astype(str) if frame[other].dtype == object else frame[other]).nunique(
                dropna=False
            )
        )
        if not likely and math.prod(sizes) > len(frame):
            return False
    if likely:
        plausible = len(sizes) == 1 or max(sizes) < len(frame)
    else:
        plausible = math.prod(sizes) == len(frame) > max(sizes)
    return plausible and not frame.drop(columns=[name]).astype(str).duplicated().any()
