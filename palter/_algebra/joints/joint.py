"""A distribution over states, as engines see it. This kind uses a table; `large` has others."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from palter._algebra.bucket_tree import Elimination
from palter._algebra.factors import Factor, all_marginals, marginalise, tabulate
from palter._algebra.features import FeatureSpace, Scope, strides_of
from palter._algebra.statistics import Additive, Statistic
from palter._algebra.tensors import BLOCK, cumulative, draw, zeros
from palter._core.immutable import memoised

#: A feature, the features that it is conditioned on, and ln p as `[their combination, value]`.
Conditional = tuple[int, Scope, Tensor]


@dataclass(frozen=True, eq=False)
class Joint:
    """p(s) ∝ exp(Σ factors), with replicas if particles stand behind it."""

    space: FeatureSpace
    factors: tuple[Factor, ...]
    replicas: tuple["Joint", ...] = ()

    @classmethod
    def of_table(
        cls, space: FeatureSpace, log_table: Tensor, replicas: tuple["Joint", ...] = ()
    ) -> "Joint":
        return cls(space, (Factor(space.everything, log_table),), replicas)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.space, self.factors, self.replicas)  # without the cached tables

    @cached_property
    def log_table(self) -> Tensor:
        """`[state]`, normalised."""
        self.space.require_table(4)
        return tabulate(self.factors, self.space).log_softmax(-1)

    @cached_property
    def table(self) -> Tensor:
        return self.log_table.exp()

    @cached_property
    def elimination(self) -> Elimination | None:
        return Elimination.of(self.space, self.factors)

    def log_weight(self, states: Tensor) -> Tensor:
        """ln p of `[n, feature]` states, up to a constant."""
        total = zeros(len(states))
        for scopes, strides, starts, entries in self._by_arity:
            step = max(1, BLOCK // scopes.numel())
            for some, part in zip(states.split(step), total.split(step), strict=True):
                part += entries[(some[:, scopes] * strides).sum(-1) + starts].sum(-1)
        return total

    @cached_property
    def _by_arity(self) -> list[tuple[Tensor, Tensor, Tensor, Tensor]]:
        """Factors of the same shape, stacked, so that a thousand cost no more calls than one."""
        groups: dict[tuple[int, ...], list[Factor]] = defaultdict(list)
        for factor in self.factors:
            groups[tuple(self.space.shape[i] for i in factor.scope)].append(factor)
        return [
            (
                torch.tensor([factor.scope for factor in alike]),
                strides_of(shape),
                torch.arange(len(alike)) * len(alike[0].table),
                torch.cat([factor.table for factor in alike]),
            )
            for shape, alike in groups.items()
        ]

    def log_prob(self, states: Tensor) -> Tensor:
        return self.log_table[self.space.index(states)]

    @cached_property
    def marginals(self) -> Tensor:
        """`[feature, value]`, with zeros for values that a feature lacks."""
        return all_marginals(self.table, self.space)

    def marginal(self, scope: Scope) -> Tensor:
        """The probability of each combination of the features in `scope`."""
        return marginalise(self.table, self.space, scope)

    def pairs(self) -> Tensor:
        """The probability of each two values together, as `[feature, value, feature, value]`."""
        found = zeros(*self.marginals.shape, *self.marginals.shape)
        for position, size in enumerate(self.space.shape):
            column = Factor((position,), torch.eye(size, dtype=torch.float64))
            masked = tabulate([column], self.space) * self.table
            found[position, :size] = all_marginals(masked, self.space).movedim(-1, 0)
        return found

    def prob(self, stated: dict[int, int]) -> Tensor:
        """The probability of a partial state, given as `{feature position: value position}`."""
        chosen = tuple(stated.get(i, slice(None)) for i in self.space.everything)
        return self.table.reshape(self.space.shape)[chosen].sum().clamp(max=1.0)

    def mean(self, statistic: Statistic) -> Tensor:
        """`[row]`."""
        if isinstance(statistic, Additive):
            return statistic.of_marginals(self.marginals)
        return statistic.mean(self.table)

    @cached_property
    def conditionals(self) -> Sequence[Conditional]:
        """The chain rule, in an order in which to sample."""
        steps, logs = [], self.log_table
        for position in reversed(self.space.everything):
            rows = logs.reshape(-1, self.space.shape[position])
            logs = rows.logsumexp(-1)
            # What follows an impossible beginning does not matter, but must be a distribution.
            rows = torch.where(logs.isneginf()[:, None], 0.0, rows)
            steps.append((position, self.space.everything[:position], rows.log_softmax(-1)))
        return steps[::-1]

    @cached_property
    def _cdfs(self) -> list[Tensor]:
        return [cumulative(logs.exp()) for *_, logs in self.conditionals]

    def sample(self, uniforms: Tensor) -> Tensor:
        """Turn `[n, feature]` uniforms into states."""
        columns: dict[int, Tensor] = {}
        known, row = (), torch.zeros(len(uniforms), dtype=torch.long)
        for (position, given, _), cdf in zip(self.conditionals, self._cdfs, strict=True):
            if given != known:
                row = torch.zeros_like(row)
                for parent in given:
                    row = row * self.space.shape[parent] + columns[parent]
            columns[position] = draw(cdf, row, uniforms[:, position])
            known, row = (*given, position), row * cdf.shape[-1] + columns[position]  # type: ignore[assignment]
        return torch.stack([columns[position] for position in self.space.everything], -1)

    def like(self, space: FeatureSpace, factors: tuple[Factor, ...]) -> "Joint":
        """A distribution of the same kind with no more coupled features, and no replicas."""
        return type(self)(space, factors)

    @memoised
    def on(self, space: FeatureSpace, what: str) -> "Joint":
        """The same distribution with the features and values in the order of `space`."""
        if space == self.space:
            return self
        matches = space.matching(self.space, what)
        moved = self.like(space, tuple(f.moved(self.space, matches) for f in self.factors))
        others = moved.replicas or tuple(each.on(space, what) for each in self.replicas)
        return replace(moved, replicas=others)
