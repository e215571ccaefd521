"""The query that rewards put to engines: the expectations of some functions of the state."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from palter._core.tensors import BLOCK, padded, real, zeros
from palter.states.factors import Factor, all_marginals, tabulate
from palter.states.features import OMITTED, FeatureSpace, Scope
from palter.states.formula import Formula
from palter.states.partition import Partition

#: `[row, value]` functions of single features, each with its feature's position.
Blocks = Mapping[int, Tensor] | Iterable[tuple[int, Tensor]]


class Statistic(ABC):
    """A few functions of the state, one in each row.

    A subclass supplies `table`, their values in every state, for engines that list the states;
    `rows`, for costs; `magnitude` and `bounds`, for telling a real change from rounding; and
    `scope` and `kinds`, which say what it needs to know of a state.
    """

    space: FeatureSpace
    #: `[row, state]`.
    table: Tensor

    @staticmethod
    def per_feature(space: FeatureSpace, blocks: Blocks) -> "Additive":
        """Stack `[row, value]` blocks, each of which is a function of one feature."""
        pairs = list(blocks.items() if isinstance(blocks, Mapping) else blocks)
        features = torch.tensor([i for i, block in pairs for _ in range(len(block))])
        width = max(space.shape[i] for i, _ in pairs)
        values = torch.cat(padded([block for _, block in pairs], width))
        return Additive(space, torch.arange(len(features)), features, values)

    @cached_property
    def seen(self) -> Tensor:
        """`[row, n]` values that it takes, which include the least and the greatest."""
        return self.at(self.kinds.states())

    @cached_property
    def rows(self) -> int:
        return len(self.seen)

    @cached_property
    def magnitude(self) -> float:
        """A bound on the size of any value."""
        return float(self.seen.abs().max())

    def bounds(self) -> tuple[Tensor, Tensor]:
        """The least and the greatest value of each row."""
        return self.seen.aminmax(dim=1)

    @cached_property
    @abstractmethod
    def scope(self) -> Scope:
        """The features on which it depends."""

    @cached_property
    def kinds(self) -> Partition:
        """Kinds of state, within each of which it is constant."""
        return Partition.whole(self.space, self.scope)

    def at(self, states: Tensor) -> Tensor:
        """The values at `[n, feature]` states, as `[row, n]`. Only the `scope` need be known."""
        return self.table.index_select(1, self.space.index(states.clamp(min=0)))

    def undefined(self, states: Tensor) -> Tensor:
        """In which of `[n, feature]` states it has no value, as a cell that it needs is empty."""
        return (states[:, list(self.scope)] == OMITTED).any(-1)

    def combined(self, matrix: Tensor, offset: Tensor | float = 0.0) -> "Statistic":
        """The statistic whose rows are `matrix @ rows + offset`."""
        return Tabulated(self.space, matrix @ self.table + real(offset).reshape(-1, 1))

    def paid(self, weights: Tensor, which: Tensor, states: Tensor) -> Tensor:
        """The rows at each state, summed with column `which` of `[cell, row, ·]` weights."""
        return weights.index_select(2, which).mul_(self.at(states)).sum(1)

    def mean(self, probs: Tensor) -> Tensor:
        """Sum over states with the weights `[*batch, state]`, to give `[*batch, row]`."""
        return probs @ self.table.T.to(probs.device)


@dataclass(frozen=True, eq=False)
class Tabulated(Statistic):
    space: FeatureSpace
    table: Tensor

    @cached_property
    def seen(self) -> Tensor:
        return self.table

    @cached_property
    def scope(self) -> Scope:
        return dependence(Factor(self.space.everything, self.table), self.space, self.magnitude)


@dataclass(frozen=True, eq=False)
class Computed(Statistic):
    """Functions of several features of a space that has too many states to list.

    The `formula` is NaN where it has no value. `seen` holds its `[row, n]` values in the states
    that a prior allows, or in a sample of them, and sets its scale.
    """

    space: FeatureSpace
    formula: Formula
    seen: Tensor = field()

    @property
    def kinds(self) -> Partition:
        return self.formula.kinds

    @property
    def scope(self) -> Scope:
        return self.kinds.scope

    @property
    def table(self) -> Tensor:  # type: ignore[override]
        return self.formula.table.nan_to_num(0.0)

    def at(self, states: Tensor) -> Tensor:
        return self.formula.function(states).nan_to_num(0.0)

    def undefined(self, states: Tensor) -> Tensor:
        return self.formula.function(states).isnan().any(0)

    def combined(self, matrix: Tensor, offset: Tensor | float = 0.0) -> "Computed":
        offset = real(offset).reshape(-1, 1)
        function = functools.partial(_combined, self.formula.function, matrix, offset)
        formula = Formula(self.kinds, (len(matrix),), function)
        return Computed(self.space, formula, matrix @ self.seen + offset)


def _combined(
    function: Callable[[Tensor], Tensor], matrix: Tensor, offset: Tensor, states: Tensor
) -> Tensor:
    return matrix @ function(states) + offset


class Local(Statistic):
    """A statistic whose expectations need only marginals, so it serves at any number of features.

    A subclass supplies `of_features`.
    """

    @abstractmethod
    def of_features(self, marginal: Callable[[int], Tensor]) -> Tensor:
        """The `[row, *batch]` expectations, given each feature's `[value, *batch]` marginal."""

    def of_marginals(self, marginals: Tensor) -> Tensor:
        """The `[row, *batch]` expectations under `[feature, value, *batch]` marginals."""
        return self.of_features(lambda i: marginals[i, : self.space.shape[i]])

    def mean(self, probs: Tensor) -> Tensor:
        return self.of_marginals(all_marginals(probs, self.space).cpu()).movedim(0, -1)


@dataclass(frozen=True, eq=False)
class Additive(Local):
    """A sum of terms, of which term t adds `values[t, the value of features[t]]` to `row[t]`."""

    space: FeatureSpace
    row: Tensor
    features: Tensor
    values: Tensor

    def combined(self, matrix: Tensor, offset: Tensor | float = 0.0) -> "Additive":
        blocks = [(i, matrix[:, rows] @ values) for i, (rows, values) in self.by_feature.items()]
        blocks[0] = blocks[0][0], blocks[0][1] + real(offset).reshape(-1, 1)
        stacked = Statistic.per_feature(self.space, blocks)
        row, order = (stacked.row % len(matrix)).sort(stable=True)
        return Additive(self.space, row, stacked.features[order], stacked.values[order])

    def summed(self) -> "Additive":
        """The sum of the rows."""
        return Additive(self.space, torch.zeros_like(self.row), self.features, self.values)

    @cached_property
    def rows(self) -> int:
        return int(self.row[-1]) + 1

    @cached_property
    def magnitude(self) -> float:
        return float(self._by_row(self.values.abs().amax(1)).max())

    def bounds(self) -> tuple[Tensor, Tensor]:
        sizes = torch.tensor(self.space.shape)[self.features, None]
        exists = torch.arange(self.values.shape[1]) < sizes
        low, high = self.values.where(exists, self.values[:, :1]).aminmax(dim=1)
        return self._by_row(low), self._by_row(high)

    @cached_property
    def table(self) -> Tensor:  # type: ignore[override]
        self.space.require_table(self.rows)
        terms = (
            Factor((i,), zeros(self.rows, values.shape[1]).index_add_(0, rows, values))
            for i, (rows, values) in self.by_feature.items()
        )
        return tabulate(terms, self.space)

    @cached_property
    def _small(self) -> bool:
        return self.rows * self.space.size() <= 4 * BLOCK

    @cached_property
    def by_feature(self) -> dict[int, tuple[Tensor, Tensor]]:
        """For each feature in the scope, the rows of its terms and their `[term, value]` values."""
        chosen = {i: self.features == i for i in self.scope}
        return {i: (self.row[c], self.values[c, : self.space.shape[i]]) for i, c in chosen.items()}

    @cached_property
    def scope(self) -> Scope:
        return tuple(self.features.unique().tolist())

    @cached_property
    def kinds(self) -> Partition:
        terms = (Factor((i,), values) for i, (_, values) in self.by_feature.items())
        return Partition.by(self.space, terms)

    def at(self, states: Tensor) -> Tensor:
        """A term about an empty cell adds nothing."""
        codes = states.T.index_select(0, self.features)
        return self._by_row(self.values.gather(1, codes.clamp(min=0)) * (codes != OMITTED))

    def mean(self, probs: Tensor) -> Tensor:
        return Statistic.mean(self, probs) if self._small else super().mean(probs)

    def of_features(self, marginal: Callable[[int], Tensor]) -> Tensor:
        parts = [torch.tensordot(v, marginal(i), 1) for i, (_, v) in self.by_feature.items()]
        rows = torch.cat([rows for rows, _ in self.by_feature.values()])
        return zeros(self.rows, *parts[0].shape[1:]).index_add_(0, rows, torch.cat(parts))

    def _by_row(self, terms: Tensor) -> Tensor:
        if self.rows == len(self.row):
            return terms.contiguous()
        return zeros(self.rows, *terms.shape[1:]).index_add_(0, self.row, terms)


@dataclass(frozen=True, eq=False)
class Indicators(Local):
    """A row for each value of one feature, which is 1 where it has that value.

    The rows are never written out, so a price with thousands of values takes no room.
    """

    space: FeatureSpace
    position: int
    #: Whether they matter only for an expected distance, which a kernel may find without them.
    by_distance: bool = False

    @cached_property
    def seen(self) -> Tensor:
        return real([0, 1]).expand(self.space.shape[self.position], 2)

    @cached_property
    def scope(self) -> Scope:
        return (self.position,)

    @cached_property
    def table(self) -> Tensor:  # type: ignore[override]
        self.space.require_table(self.rows)
        return tabulate([Factor(self.scope, real(torch.eye(self.rows)))], self.space)

    def paid(self, weights: Tensor, which: Tensor, states: Tensor) -> Tensor:
        codes = states[:, self.position]
        return weights[:, codes, which] * (codes != OMITTED)

    def of_features(self, marginal: Callable[[int], Tensor]) -> Tensor:
        return marginal(self.position).clone()


def dependence(factor: Factor, space: FeatureSpace, scale: float) -> Scope:
    """The features on which a table of rows depends, beyond the rounding of `scale`."""
    grid = factor.spread(space, factor.scope)
    spreads = ((grid.amax(axis) - grid.amin(axis)).max() for axis in range(1, grid.dim()))
    return tuple(i for i, each in zip(factor.scope, spreads, strict=True) if each > 1e-14 * scale)
