"""What the table, sparse and sampled joints share: each is a product of factors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from palter._core.errors import TooLargeError
from palter._core.limits import require_memory
from palter._core.tensors import BLOCK, zeros
from palter.states.factors import Factor, tabulate
from palter.states.features import FeatureSpace
from palter.states.joints.bucket_tree import Elimination
from palter.states.joints.joint import Joint
from palter.states.joints.networks import Conditional, chain_rule, without_idle_parents
from palter.states.statistics import Additive


@dataclass(frozen=True, eq=False)
class FactoredJoint(Joint):
    """p(s) ∝ exp(Σ factors). The kinds differ only in how they sum over the states."""

    space: FeatureSpace
    factors: tuple[Factor, ...]
    replicas: tuple[Joint, ...] = ()

    def pairs(self) -> Tensor:
        """The probability of each two values together, as `[feature, value, feature, value]`."""
        shape, parts = self.marginals.shape, []
        cost = self.elimination.cost if self.elimination else 1
        for cells in torch.arange(shape.numel()).split(max(1, 16 * BLOCK // cost)):
            places = (each[:, None] for each in torch.unravel_index(cells, shape))
            parts.append(self.under_evidence(clamped(self.space, *places))[1])
        return (torch.cat(parts, -1) * self.marginals.flatten()).reshape(*shape, *shape)

    def products(self, statistic: Additive) -> Tensor:
        cells = self.marginals.numel()
        require_memory(3 * cells**2, "The table of all pairs", "Use fewer features.")
        rows = zeros(statistic.rows, *self.marginals.shape)
        rows[statistic.row, statistic.features, : statistic.values.shape[1]] = statistic.values
        sparse = rows.flatten(1).to_sparse()
        return sparse @ (sparse @ self.pairs().reshape(cells, cells)).T

    @cached_property
    def log_table(self) -> Tensor:
        self.space.require_table(4)
        return tabulate(self.factors, self.space).log_softmax(-1)

    @cached_property
    def elimination(self) -> Elimination | None:
        """The order in which to sum the features out, or `None` if they are coupled too densely."""
        return Elimination.of(self.space, self.factors)

    def under_evidence(self, evidence: Tensor) -> tuple[Tensor, Tensor]:
        """The log probability of each of `[feature, value, batch]` evidence, and the marginals."""
        if (plan := self.elimination) is None:
            raise TooLargeError("This prior is too dense for elimination.")
        log_z, conditionals = plan.forward(evidence)
        return log_z.cpu() - plan.log_z, plan.marginals(conditionals).cpu()

    @cached_property
    def least_log(self) -> float:
        spans = (factor.table[factor.table.isfinite()].aminmax() for factor in self.factors)
        widest = sum(float((high - low).detach()) for low, high in spans)
        return -widest - math.log(self.space.size())

    def log_weight(self, states: Tensor) -> Tensor:
        """ln p of `[n, feature]` states, up to a constant."""
        return sum((factor.at(states, self.space) for factor in self.factors), zeros(len(states)))

    @cached_property
    def conditionals(self) -> Sequence[Conditional]:
        if self.elimination is None or any(len(f.scope) == len(self.space) for f in self.factors):
            return without_idle_parents(self.space, chain_rule(self.space, self.log_table))
        return without_idle_parents(self.space, self.elimination.network())

    def like(self, space: FeatureSpace, factors: tuple[Factor, ...]) -> Self:
        """A distribution of the same kind, from factors that couple no more features than these."""
        return type(self)(space, factors)

    def _reordered(self, space: FeatureSpace, matches: Sequence[tuple[int, list[int]]]) -> Self:
        return self.like(space, tuple(f.moved(self.space, matches) for f in self.factors))


def clamped(space: FeatureSpace, features: Tensor, values: Tensor) -> Tensor:
    """Evidence that fixes `[batch, ·]` features at their values."""
    evidence = zeros(len(space), max(space.shape), len(values))
    cases = torch.arange(len(values))[:, None]
    evidence[features, :, cases] = -torch.inf
    evidence[features, values, cases] = 0.0
    return evidence
