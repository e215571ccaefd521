"""Fitting a prior to a table of states."""

from collections.abc import Iterable

import pandas as pd
import torch
from torch import Tensor

from palter._core import checks, coding
from palter._core.space import FeatureSpace
from palter._core.tensors import real
from palter.models.priors import IndependentPrior, Prior, TablePrior


def fit_prior(
    frame: pd.DataFrame,
    family: str = "table",
    *,
    columns: Iterable[str] | None = None,
    pseudocount: float = 1.0,
) -> Prior:
    """Fit a prior to a table with a row for each case and a column for each feature.

    "table" is (count + pseudocount / number of states) / (rows + pseudocount). "independent" is
    that table's uncorrelated twin, and needs no table over the states.
    """
    coding.require_frame(frame, "The table")
    fit = _FAMILIES[checks.choice(family, "family", _FAMILIES)]
    pseudocount = checks.number(pseudocount, "pseudocount", 0)
    frame = coding.select(frame, columns)
    space = coding.infer_space(frame)
    return fit(space, coding.encode_states(frame, space), pseudocount)


def _smoothed(index: Tensor, size: int, pseudocount: float) -> Tensor:
    counts = real(torch.bincount(index, minlength=size))
    return (counts + pseudocount / size) / (len(index) + pseudocount)


def _table(space: FeatureSpace, states: Tensor, pseudocount: float) -> Prior:
    space.require_table(4, instead="Choose fewer columns, or use family='independent'.")
    probs = _smoothed(space.index(states), space.size(), pseudocount)
    return TablePrior(space.as_mapping(), probs.numpy())


def _independent(space: FeatureSpace, states: Tensor, pseudocount: float) -> Prior:
    probs = {}
    for feature, column in zip(space, states.T, strict=True):
        marginal = _smoothed(column, len(feature.values), pseudocount).tolist()
        probs[feature.name] = feature.by_value(marginal)
    return IndependentPrior(probs)


_FAMILIES = {"table": _table, "independent": _independent}
