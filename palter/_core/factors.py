"""Functions of the state, written as sums of tables over a few features each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from palter._core.space import FeatureSpace, Scope
from palter._core.tensors import BLOCK, finite, zeros


@dataclass(frozen=True, eq=False)
class Factor:
    """A table `[*batch, combination]` over the features in `scope`. Factors combine by adding."""

    scope: Scope
    table: Tensor

    def at(self, states: Tensor, space: FeatureSpace) -> Tensor:
        """The values at `[..., feature]` states, as `[*batch, ...]`."""
        return self.table[..., space.index(states, self.scope)]

    def spread(self, space: FeatureSpace, scope: Scope) -> Tensor:
        """A view with one axis for each feature of a wider scope, ready to broadcast."""
        axes = (space.shape[i] if i in self.scope else 1 for i in scope)
        return self.table.reshape(*self.table.shape[:-1], *axes)

    def moved(self, source: FeatureSpace, matches: Sequence[tuple[int, list[int]]]) -> "Factor":
        """The same function in a space that orders things otherwise. See `space.matching`."""
        batch = self.table.dim() - 1
        table = self.spread(source, self.scope)
        scope, axes = [], []
        for position, (theirs, values) in enumerate(matches):
            if theirs in self.scope:
                scope.append(position)
                axes.append(batch + self.scope.index(theirs))
                table = table.index_select(axes[-1], torch.tensor(values))
        table = table.permute([*range(batch), *axes])
        return Factor(tuple(scope), table.reshape(self.table.shape))


def tabulate(factors: Iterable[Factor], space: FeatureSpace, scope: Scope | None = None) -> Tensor:
    """The sum of factors as one table `[*batch, combination]`; by default over all states."""
    scope = space.everything if scope is None else scope
    total = zeros(*[1] * len(scope))
    # Growing from the last feature keeps the innermost loop long and contiguous.
    for factor in sorted(factors, key=lambda f: -min(f.scope, default=len(space))):
        total = total + factor.spread(space, scope)
    batch = total.shape[: total.dim() - len(scope)]
    return total.expand(*batch, *(space.shape[i] for i in scope)).reshape(*batch, -1)


def marginalise(probs: Tensor, space: FeatureSpace, scope: Scope) -> Tensor:
    """Sum `[*batch, state]` down to `[*batch, combination]` of the features in `scope`."""
    batch, kept = probs.shape[:-1], 1
    for position, size in enumerate(space.shape):
        if position in scope:
            kept *= size
        else:
            probs = probs.reshape(*batch, kept, size, -1).sum(-2)
    return probs.reshape(*batch, kept)


def halves(space: FeatureSpace) -> tuple[Scope, Scope]:
    return space.everything[: len(space) // 2], space.everything[len(space) // 2 :]


def mix_by_halves(factors: Sequence[Factor], space: FeatureSpace) -> Tensor:
    """ln Σ_member exp(Σ factors) for `[cell, member, n, ·]` factors of at most one feature each.

    Each member's table is the outer product of one over the first half of the features and one
    over the second, so the sum over members is a matrix product. Returns `[cell, n, state]`.
    """
    first, second = halves(space)
    late = [f for f in factors if f.scope and f.scope[0] in second]
    left = tabulate((f for f in factors if f not in late), space, first)
    right = tabulate(late, space, second)
    peak = right.amax(-1, keepdim=True)
    left, right = left + peak, right - finite(peak)
    shift = finite(left.amax(1, keepdim=True))
    product = (left - shift).exp_().permute(0, 2, 3, 1) @ right.exp_().permute(0, 2, 1, 3)
    return (product.log_() + shift[:, 0, :, :, None]).flatten(-2)


@dataclass(frozen=True, eq=False)
class Statistic:
    """A few functions of the state: a sum of factors whose one batch axis is `row`.

    This is the query that rewards put to engines: "what do you expect these to be?"
    """

    space: FeatureSpace
    terms: tuple[Factor, ...]

    @classmethod
    def of_table(cls, space: FeatureSpace, table: Tensor) -> "Statistic":
        return cls(space, (Factor(space.everything, table),))

    @classmethod
    def per_feature(cls, space: FeatureSpace, blocks: dict[int, Tensor]) -> "Statistic":
        """Stack `[row, value]` blocks, each of which is a function of one feature."""
        rows = sum(len(block) for block in blocks.values())
        terms, start = [], 0
        for position, block in blocks.items():
            table = zeros(rows, space.shape[position])
            table[start : start + len(block)] = block
            terms.append(Factor((position,), table))
            start += len(block)
        return cls(space, tuple(terms))

    @property
    def rows(self) -> int:
        return len(self.terms[0].table)

    @cached_property
    def magnitude(self) -> float:
        """A bound on the size of any value."""
        return sum(float(term.table.abs().max()) for term in self.terms)

    @cached_property
    def table(self) -> Tensor:
        """`[row, state]`."""
        self.space.require_table(self.rows)
        return tabulate(self.terms, self.space)

    @property
    def _small(self) -> bool:
        return self.rows * self.space.size() <= 4 * BLOCK

    def at(self, states: Tensor) -> Tensor:
        """The values at `[n, feature]` states, as `[row, n]`."""
        if self._small:
            return self.table.index_select(1, self.space.index(states))
        return sum((term.at(states, self.space) for term in self.terms), zeros(1))

    def mean(self, probs: Tensor) -> Tensor:
        """Sum over states with the weights `[*batch, state]`, to give `[*batch, row]`."""
        if self._small:
            return probs @ self.table.T
        parts = (marginalise(probs, self.space, t.scope) @ t.table.T for t in self.terms)
        return sum(parts, zeros(1))
