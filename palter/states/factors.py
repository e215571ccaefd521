"""Functions of the state, written as sums of tables over a few features each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from palter._core.errors import InputError
from palter._core.tensors import zeros
from palter.states.features import OMITTED, FeatureSpace, Scope


@dataclass(frozen=True, eq=False)
class Factor:
    """A table `[*batch, combination]` over the features in `scope`. Factors combine by adding."""

    scope: Scope
    table: Tensor

    @cached_property
    def batch(self) -> tuple[int, ...]:
        return tuple(self.table.shape[:-1])

    def at(self, states: Tensor, space: FeatureSpace) -> Tensor:
        """The values at `[..., feature]` states, as `[*batch, ...]`."""
        return self.table[..., space.index(states, self.scope)]

    def spread(self, space: FeatureSpace, scope: Scope) -> Tensor:
        """A view with one axis for each feature of a wider scope, ready to broadcast."""
        axes = (space.shape[i] if i in self.scope else 1 for i in scope)
        return self.table.reshape(*self.table.shape[:-1], *axes)

    def moved(self, source: FeatureSpace, matches: Sequence[tuple[int, list[int]]]) -> "Factor":
        """The same function in a space with another order, given `space.matching(source)`."""
        batch = self.table.dim() - 1
        table = self.spread(source, self.scope)
        scope, axes = [], []
        for position, (theirs, values) in enumerate(matches):
            if theirs in self.scope:
                scope.append(position)
                axes.append(batch + self.scope.index(theirs))
                if OMITTED in values:
                    raise InputError(
                        f"This has no entry for some values of {source[theirs].name!r}. Build it "
                        "on a table that holds every value."
                    )
                table = table.index_select(axes[-1], torch.tensor(values))
        table = table.permute([*range(batch), *axes])
        return Factor(tuple(scope), table.reshape(self.table.shape))


def tabulate(factors: Iterable[Factor], space: FeatureSpace, scope: Scope | None = None) -> Tensor:
    """The sum of factors as one table `[*batch, combination]`; by default over all states."""
    scope = space.everything if scope is None else scope
    # Growing from the last feature keeps the innermost loop long and contiguous.
    factors = sorted(factors, key=lambda f: -min(f.scope, default=len(space)))
    total = zeros(*[1] * len(scope)).to(factors[0].table.device if factors else "cpu")
    for factor in factors:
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


def all_marginals(probs: Tensor, space: FeatureSpace) -> Tensor:
    """Sum `[*batch, state]` down to `[feature, value, *batch]`, with zeros for absent values."""
    found = probs.new_zeros(len(space), max(space.shape), *probs.shape[:-1])
    for position, size in enumerate(space.shape):
        probs = probs.unflatten(-1, (size, -1))
        found[position, :size] = probs.sum(-1).movedim(-1, 0)
        probs = probs.sum(-2)
    return found


def halves(space: FeatureSpace) -> tuple[Scope, Scope]:
    return space.everything[: len(space) // 2], space.everything[len(space) // 2 :]
