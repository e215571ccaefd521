"""A table as integer codes with a weight for each row, and its ties to a prior fitted to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core.errors import warn
from palter._core.tensors import distinct_rows
from palter.inference.fitting.priors.learn_prior import point_estimate
from palter.inference.fitting.priors.row_weights import copies_in, weights_of
from palter.models.priors.fit_record import FitRecord, tallies_of
from palter.models.priors.prior import DependencePrior, Prior, TiltedPrior
from palter.states.features import OMITTED, FeatureSpace
from palter.states.tables import coding


@dataclass(frozen=True, eq=False)
class CodedTable:
    """`[row, feature]` states in a `space`, and the weight of each.

    `cases` counts the observations behind each row. Weights that are all whole numbers are such
    counts, and any others are survey weights, with one case in each row. `places` gives each
    row's position in the table that the user gave.
    """

    space: FeatureSpace
    states: Tensor
    weights: np.ndarray
    cases: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, space: FeatureSpace, states: Tensor, weights: Any = None) -> "CodedTable":
        weights = np.ones(len(states)) if weights is None else weights
        cases = np.sign(weights) if (weights % 1).any() else weights
        return cls(space, states, weights, cases, np.arange(len(states)))

    @classmethod
    def read(cls, frame: pd.DataFrame, space: FeatureSpace, *priors: Any) -> "CodedTable":
        """A user's table, with the weights of the first of these priors that has some for it."""
        table = cls.of(space, coding.encode_states(frame, space, gaps=True))
        for refit in filter(None, map(Refit.of, priors)):
            if (weights := refit.weights_for(frame, table)) is not None:
                return cls.of(space, table.states, weights)
        copies = copies_in(coding.select(frame, space.names)) if space.has_numbers else None
        if copies is not None:
            warn(
                f"{(copies == 0).sum():,} of {len(frame):,} rows repeat others, and each counts as "
                "a case. If they are copies, the errors are too small: use .drop_duplicates()."
            )
        return table

    @classmethod
    def stacked(cls, tables: Sequence["CodedTable"]) -> "CodedTable":
        """The rows of some tables, end to end."""
        parts = zip(*((each.weights, each.cases, each.places) for each in tables), strict=True)
        states = torch.cat([each.states for each in tables])
        return cls(tables[0].space, states, *map(np.concatenate, parts))

    def __len__(self) -> int:
        return len(self.states)

    @property
    def weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @property
    def counted(self) -> "CodedTable":
        """The rows that have some weight."""
        return self.only(self.weights > 0)

    @cached_property
    def tallies(self) -> tuple[np.ndarray, ...]:
        return tallies_of(self.states, self.space)

    def only(self, kept: np.ndarray) -> "CodedTable":
        """The rows that a mask keeps."""
        if kept.all():
            return self
        parts = (each[kept] for each in (self.weights, self.cases, self.places))
        return CodedTable(self.space, self.states[kept], *parts)

    def with_cases(self, cases: np.ndarray) -> "CodedTable":
        """The table with only so many of each row's cases."""
        weights = self.weights * cases / self.cases.clip(min=1)
        return replace(self, weights=weights, cases=cases).only(cases > 0)


@dataclass(frozen=True, eq=False)
class Refit:
    """How a prior was made: the `fitted` prior, and the `steps` that then changed it."""

    fitted: Prior
    record: FitRecord
    steps: tuple[DependencePrior | TiltedPrior, ...] = ()

    @classmethod
    def of(cls, prior: Any) -> "Refit | None":
        """`None` for anything that did not come from `fit_prior`."""
        steps: tuple[DependencePrior | TiltedPrior, ...] = ()
        while isinstance(prior, DependencePrior | TiltedPrior) and prior._record is None:
            steps, prior = (prior, *steps), prior.prior
        record = prior._record if isinstance(prior, Prior) else None
        return None if record is None else cls(prior, record, steps)

    @classmethod
    def to(cls, table: CodedTable, prior: Any) -> "Refit | None":
        """`of`, but only for a prior that was fitted to these rows and weights, in any order."""
        if (refit := cls.of(prior)) is None:
            return None
        places = refit._places_of(table, own := refit.table(table.space))
        same = places is not None and np.allclose(own.weights[places.numpy()], table.weights)
        return refit if same else None

    def table(self, space: FeatureSpace) -> CodedTable:
        """The rows that were fitted, in a space that may have further numbers."""
        return self._given(space).counted

    def _given(self, space: FeatureSpace) -> CodedTable:
        """The same, with any rows that had no weight.

        A prior that was loaded from a file knows only each column's cells, which then come sorted.
        """
        rows = self.record.rows
        if rows is None:
            columns = [np.repeat(np.arange(len(t)) + OMITTED, t) for t in self.record.tallies]
            rows = torch.from_numpy(np.stack(columns, 1))
        if space != (own := self.fitted._space):
            frame = coding.decode_frame(rows, own)
            rows = coding.encode_frame(frame, space)
        return CodedTable.of(space, rows, self.record.weights)

    def _places_of(self, table: CodedTable, own: CodedTable) -> Tensor | None:
        """Which of the fitted rows each of a table's is, or `None` if they are other rows.

        Rows that are alike are matched in turn.
        """
        if not all(map(np.array_equal, own.tallies, table.tallies)):
            return None
        if self.record.rows is None or torch.equal(own.states, table.states):
            return torch.arange(len(table))
        both = distinct_rows(torch.cat([own.states, table.states]))[1]
        ours, theirs = (each.sort(stable=True) for each in both.chunk(2))
        same = torch.equal(ours.values, theirs.values)
        return ours.indices[theirs.indices.argsort()] if same else None

    def weights_for(self, frame: pd.DataFrame, table: CodedTable) -> np.ndarray | None:
        """The fit's weights for a table that has their column, or that is the one fitted."""
        weights, name = self.record.weights, self.record.weighted_by
        if name is not None and name in frame:
            return weights_of(frame, name)
        places = None if weights is None else self._places_of(table, self._given(table.space))
        return None if weights is None or places is None else weights[places.numpy()]

    def prior(self, table: CodedTable) -> Prior:
        """The prior that the same steps make of another table, which it remembers in turn."""
        weights = table.weights if table.weighted else None
        record = replace(self.record, weights=weights, tallies=table.tallies, rows=table.states)
        fitted = point_estimate(record, table.space, table.states)._with(_record=record)
        return self.changed(fitted)._with(_resampled=True)

    def changed(self, prior: Prior) -> Prior:
        """A newly fitted prior, after the same steps."""
        for step in self.steps:
            if isinstance(step, TiltedPrior):
                prior = prior.tilted(step.beliefs)
            else:
                prior = prior.with_dependence(step.dependence)
        return prior
