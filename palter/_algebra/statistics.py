"""The query that rewards put to engines: the expectations of some functions of the state."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from palter._algebra.factors import Factor, all_marginals, tabulate
from palter._algebra.features import FeatureSpace
from palter._algebra.tensors import BLOCK, padded, zeros


class Statistic(ABC):
    """A few functions of the state, one in each row.

    A subclass supplies `table`, their values in every state, for engines that list the states;
    `rows`, for costs; and `magnitude` and `bounds`, for telling a real change from rounding.
    """

    space: FeatureSpace
    #: `[row, state]`.
    table: Tensor

    @staticmethod
    def of_table(space: FeatureSpace, table: Tensor) -> "Statistic":
        return Tabulated(space, table)

    @staticmethod
    def per_feature(space: FeatureSpace, blocks: Mapping[int, Tensor]) -> "Additive":
        """Stack `[row, value]` blocks, each of which is a function of one feature."""
        features = torch.tensor([i for i, block in blocks.items() for _ in range(len(block))])
        values = torch.cat(padded(list(blocks.values()), max(space.shape)))
        return Additive(space, torch.arange(len(features)), features, values)

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @property
    @abstractmethod
    def magnitude(self) -> float:
        """A bound on the size of any value."""

    @abstractmethod
    def bounds(self) -> tuple[Tensor, Tensor]:
        """The least and the greatest value of each row."""

    def at(self, states: Tensor) -> Tensor:
        """The values at `[n, feature]` states, as `[row, n]`."""
        return self.table.index_select(1, self.space.index(states))

    def mean(self, probs: Tensor) -> Tensor:
        """Sum over states with the weights `[*batch, state]`, to give `[*batch, row]`."""
        return probs @ self.table.T.to(probs.device)


@dataclass(frozen=True, eq=False)
class Tabulated(Statistic):
    space: FeatureSpace
    table: Tensor

    @property
    def rows(self) -> int:
        return len(self.table)

    @cached_property
    def magnitude(self) -> float:
        return float(self.table.abs().max())

    def bounds(self) -> tuple[Tensor, Tensor]:
        return self.table.aminmax(dim=1)


@dataclass(frozen=True, eq=False)
class Additive(Statistic):
    """A sum of terms, of which term t adds `values[t, the value of features[t]]` to `row[t]`.

    Marginals are all that it needs, so it serves at any number of features.
    """

    space: FeatureSpace
    row: Tensor
    features: Tensor
    values: Tensor

    def summed(self) -> "Additive":
        """The sum of the rows, which must be about different features."""
        return Additive(self.space, torch.zeros_like(self.row), self.features, self.values)

    @cached_property
    def rows(self) -> int:
        return int(self.row[-1]) + 1

    @cached_property
    def magnitude(self) -> float:
        return float(self._by_row(self.values.abs().amax(1)).max())

    def bounds(self) -> tuple[Tensor, Tensor]:
        exists = (
            torch.arange(self.values.shape[1]) < torch.tensor(self.space.shape)[self.features, None]
        )
        low, high = self.values.where(exists, self.values[:, :1]).aminmax(dim=1)
        return self._by_row(low), self._by_row(high)

    @cached_property
    def table(self) -> Tensor:  # type: ignore[override]
        self.space.require_table(self.rows)
        terms = []
        for position in self.features.unique().tolist():
            own = (
                self.values[:, : self.space.shape[position]] * (self.features == position)[:, None]
            )
            terms.append(Factor((position,), self._by_row(own)))
        return tabulate(terms, self.space)

    @cached_property
    def _small(self) -> bool:
        return self.rows * self.space.size() <= 4 * BLOCK

    def at(self, states: Tensor) -> Tensor:
        if self._small:
            return super().at(states)
        return self._by_row(self.values.gather(1, states.T.index_select(0, self.features)))

    def mean(self, probs: Tensor) -> Tensor:
        if self._small:
            return super().mean(probs)
        return self.of_marginals(all_marginals(probs, self.space).cpu()).movedim(0, -1)

    def of_marginals(self, marginals: Tensor) -> Tensor:
        """The `[row, *batch]` expectations under `[feature, value, *batch]` marginals."""
        flat = marginals.reshape(*marginals.shape[:2], -1)
        total = zeros()
        for value in self.values.any(0).nonzero()[:, 0].tolist():
            term = flat[:, value].index_select(0, self.features).mul_(self.values[:, value, None])
            total = term.add_(total) if total.dim() else term
        total = total.expand(len(self.row), flat.shape[2])
        return self._by_row(total).reshape(-1, *marginals.shape[2:])

    def _by_row(self, terms: Tensor) -> Tensor:
        if self.rows == len(self.row):
            return terms.contiguous()
        return zeros(self.rows, *terms.shape[1:]).index_add_(0, self.row, terms)
