"""How many cases each row of a table stands for.

A column seems to be counts if it holds whole numbers or shares of a whole, and either is named
`count` or `freq`, or stands beside columns of few values that list each combination once. Survey
weights are known by a name such as `sampling_weight`, or by one such as `weight` or `wt` together
with a mean of 1.
"""

import math
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from palter._core import checks
from palter._core.errors import InputError, listing, warn
from palter._core.values import as_number, fold
from palter.states.claims.proposals import are_survey_weights
from palter.states.tables import coding
from palter.states.tables.column_features import MAX_VALUES
from palter.states.tables.labels import aligned

_SURE_NAME = re.compile(r"counts?|freq")
_LIKELY_NAME = re.compile(
    r"n|num|number|size|total|cases|frequency|(n|num)[_ ].+|.+[_ ]count|"
    r"proportion|share|p|prob|probability|weights?|wt"
)
#: A larger table is taken for a table of counts only by a column's name.
_MOST_ROWS, _MOST_COLUMNS = 10_000, 20
#: Copies matter once this share of the distinct rows has some.
_MANY_COPIED = 0.1
#: Above this correlation of ranks, two columns are one measurement.
_SAME_ORDER = 0.98


def weights_of(frame: pd.DataFrame, weights: Any) -> np.ndarray:
    """A weight for each row, from a column's name, a labelled Series, or numbers in row order."""
    if isinstance(weights, str):
        weights = coding.select(frame, [weights])[weights].map(as_number)
    elif hasattr(weights, "to_series") and not isinstance(weights, pd.Index):
        weights = weights.to_series()
    if isinstance(weights, pd.Series):
        if weights.index.is_unique and frame.index.isin(weights.index).all():
            weights = weights.reindex(frame.index)
        weights = aligned(frame, weights, "weights", "rows").astype(object).where(pd.notna, np.nan)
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


def warn_of_counts(frame: pd.DataFrame) -> None:
    """Warn where a column of a table to fit seems to say how many cases each row stands for."""
    if names := [name for name in frame if _looks_like_counts(frame, name)]:
        _warn(names, f"Pass weights={names[0]!r}")
    elif names := [name for name in frame if _looks_like_weights(frame[name])]:
        _warn(names, f"Pass weights={names[0]!r}", "survey weights")


def warn_of_counts_in_world(world: pd.DataFrame, features: Collection[str]) -> None:
    """The same for a table given as a world, of the columns that are none of the `features`."""
    world = coding.select(world, None)
    known = [name for name in world if name in features]
    tables = ((n, world[[*known, n]] if known else world) for n in world.columns.drop(known))
    names = [name for name, table in tables if _looks_like_counts(table, name)]
    if names:
        _warn(names, f"Give fit_prior(table, 'rows', weights={names[0]!r}) as the world")


def copies_in(frame: pd.DataFrame) -> np.ndarray | None:
    """How often each row occurs, or 0 after its first time, if that is too often for chance.

    Rows of a few categories recur anyway, so only a table with a measurement can show it.
    """
    groups = pd.util.hash_pandas_object(frame, index=False)
    if groups.duplicated().sum() < max(1, _MANY_COPIED * groups.nunique()):
        return None
    numbers = frame.select_dtypes("number")
    if (measured := numbers.columns[numbers.nunique() > MAX_VALUES]).empty:
        return None
    copies = np.where(groups.duplicated(), 0, groups.map(groups.value_counts()))
    distinct, chance = frame[copies > 0], float(len(frame))
    restated = np.tril(distinct[measured].corr("spearman").abs() > _SAME_ORDER, -1).any(axis=1)
    # The chance that two rows agree in each column, but for one that only restates another.
    for name, column in distinct.drop(columns=measured[restated]).items():
        counts = column.value_counts(dropna=False).to_numpy(float)
        agree = counts @ (counts - 1) / (len(distinct) * (len(distinct) - 1))
        values = np.unique(coding.floats(column.dropna())) if name in measured else None
        chance *= max(agree, 1 / len(distinct) if values is None else _grain(values))
    copied = (copies > 1).sum() / len(distinct)
    return copies if copied >= _MANY_COPIED and chance < _MANY_COPIED * copied else None


def _grain(values: np.ndarray) -> float:
    """The least step between some rising values, as a share of their range."""
    return np.diff(values).min() / np.ptp(values)


def _warn(names: list[Any], in_python: str, what: str = "counts") -> None:
    cause = f"The column {listing(names)} looks like {what}, but each row is taken as one case."
    otherwise = ", or rename it if it is something else."
    warn(coding.Advice.of(cause, in_python + otherwise, "Name it with --weights" + otherwise))


def _looks_like_weights(column: pd.Series) -> bool:
    numeric = column.dtype.kind in "iuf" and not coding.unit_of(column)
    return numeric and are_survey_weights(str(column.name), coding.floats(column.dropna()))


def _looks_like_counts(frame: pd.DataFrame, name: Any) -> bool:
    """Whether a column holds whole numbers or shares of 1, and its name or its table says so.

    A table says so if the other columns have few values, and list each combination only once.
    """
    column = frame[name]
    if frame.shape[1] < 2 or column.dtype.kind not in "iuf" or coding.unit_of(column):
        return False
    sure, likely = (pattern.fullmatch(fold(name)) for pattern in (_SURE_NAME, _LIKELY_NAME))
    cells, rows = column.to_numpy(float, na_value=0), len(frame)
    if ((cells == 0) | (cells == 1)).all() or cells.min() < 0 or np.isinf(cells).any():
        return False
    shares = min(abs(cells.sum() / whole - 1) for whole in (1, 100)) < 0.005
    if (cells % 1).any() and not (shares and (sure or likely)):
        return False
    if sure or rows > _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
        return bool(sure)
    if not likely and cells.max() <= 2 * rows:
        return False
    others = frame.drop(columns=[name])
    sizes = []
    for _, other in others.items():
        sizes.append((other.astype(str) if other.dtype == object else other).nunique(dropna=False))
        if math.prod(sizes) > rows**2:  # so many combinations that none would recur anyway
            return False
    if not likely:
        plausible = math.prod(sizes) == rows > max(sizes)
    elif len(sizes) == 1:
        plausible = rows <= MAX_VALUES or others.dtypes.iloc[0].kind not in "iuf"
    else:
        plausible = max(sizes) < rows and max(sizes) <= max(MAX_VALUES, rows / 2)
    return plausible and not others.astype(str).duplicated().any()
