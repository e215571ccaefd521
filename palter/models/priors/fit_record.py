"""What a prior remembers of how it was fitted."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from palter.states.features import OMITTED, FeatureSpace


@dataclass(frozen=True, eq=False)
class FitRecord:
    """All that is needed to fit a prior again, to a fold, a shuffle or a resample of its table.

    `tallies[feature]` counts a column's empty cells, and then each of its values.
    """

    family: str
    pseudocount: float
    weights: np.ndarray | None
    tallies: tuple[np.ndarray, ...]
    seed: int = 0
    #: The columns that were declared to be categories, whose numbers are only labels.
    categories: tuple[str, ...] = ()
    #: The column that held the weights, if they were given by name.
    weighted_by: str | None = None
    #: Whether the table is the whole world, and no sample of it.
    population: bool = False
    #: The table's `[row, feature]` codes. They are never saved, so a file gives no rows away.
    rows: Tensor | None = None


def tallies_of(codes: Tensor, space: FeatureSpace) -> tuple[np.ndarray, ...]:
    """For each column of `[row, feature]` codes, how often it is empty and has each value."""
    columns = zip(codes.T.numpy(), space.shape, strict=True)
    return tuple(np.bincount(cells - OMITTED, minlength=size + 1) for cells, size in columns)
