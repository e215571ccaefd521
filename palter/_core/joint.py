"""A distribution over states, as engines see it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from palter._core.factors import Factor, Statistic, marginalise, tabulate
from palter._core.immutable import memoised
from palter._core.space import FeatureSpace, Scope
from palter._core.tensors import cumulative, draw, zeros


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
        return Joint, (self.space, self.factors, self.replicas)  # without the cached tables

    @cached_property
    def log_table(self) -> Tensor:
        """`[state]`, normalised."""
        self.space.require_table(4)
        return tabulate(self.factors, self.space).log_softmax(-1)

    @cached_property
    def table(self) -> Tensor:
        return self.log_table.exp()

    def log_weight(self, states: Tensor) -> Tensor:
        """ln p of `[n, feature]` states, up to a constant."""
        return sum((factor.at(states, self.space) for factor in self.factors), zeros(len(states)))

    @cached_property
    def _independent(self) -> list[Factor] | None:
        """Each feature's log marginal, if no factor ties two features together."""
        if any(len(factor.scope) > 1 for factor in self.factors):
            return None
        logs = [zeros(size) for size in self.space.shape]
        for factor in self.factors:
            logs[factor.scope[0]] += factor.table
        return [Factor((i,), table.log_softmax(-1)) for i, table in enumerate(logs)]

    def marginal(self, scope: Scope) -> Tensor:
        """The probability of each combination of the features in `scope`."""
        if self._independent:
            return tabulate((self._independent[i] for i in scope), self.space, scope).exp()
        return marginalise(self.table, self.space, scope)

    def prob(self, stated: dict[int, int]) -> Tensor:
        """The probability of a partial state, given as `{feature position: value position}`."""
        if self._independent:
            logs = (self._independent[i].table[code] for i, code in stated.items())
            return sum(logs, zeros()).exp()
        chosen = tuple(stated.get(i, slice(None)) for i in self.space.everything)
        return self.table.reshape(self.space.shape)[chosen].sum().clamp(max=1.0)

    def mean(self, statistic: Statistic) -> Tensor:
        """`[row]`."""
        return sum((term.table @ self.marginal(term.scope) for term in statistic.terms), zeros(1))

    def uncorrelated(self) -> "Joint":
        """The product of the marginals."""
        factors = tuple(Factor((i,), self.marginal((i,)).log()) for i in self.space.everything)
        return Joint(self.space, factors, tuple(each.uncorrelated() for each in self.replicas))

    @cached_property
    def conditionals(self) -> list[tuple[Scope, Tensor]]:
        """The chain rule: each feature's parents, and ln p as `[their combination, value]`."""
        if self._independent:
            return [((), factor.table[None]) for factor in self._independent]
        steps, logs = [], self.log_table
        for position in reversed(self.space.everything):
            rows = logs.reshape(-1, self.space.shape[position])
            logs = rows.logsumexp(-1)
            # What follows an impossible beginning does not matter, but must be a distribution.
            rows = torch.where(logs.isneginf()[:, None], 0.0, rows)
            steps.append((self.space.everything[:position], rows.log_softmax(-1)))
        return steps[::-1]

    @cached_property
    def _cdfs(self) -> list[Tensor]:
        return [cumulative(logs.exp()) for _, logs in self.conditionals]

    def sample(self, uniforms: Tensor) -> Tensor:
        """Turn `[n, feature]` uniforms into states."""
        columns = []
        row = torch.zeros(len(uniforms), dtype=torch.long)
        for position, cdf in enumerate(self._cdfs):
            columns.append(draw(cdf, row, uniforms[:, position]))
            if not self._independent:
                row = row * cdf.shape[-1] + columns[-1]
        return torch.stack(columns, -1)

    @memoised
    def on(self, space: FeatureSpace, what: str) -> "Joint":
        """The same distribution with the features and values in the order of `space`."""
        if space == self.space:
            return self
        matches = space.matching(self.space, what)
        factors = tuple(factor.moved(self.space, matches) for factor in self.factors)
        return Joint(space, factors, tuple(each.on(space, what) for each in self.replicas))
