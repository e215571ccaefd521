"""Exact sums over a sparse prior, by variable elimination, for a batch of evidence at once.

Eliminating a feature leaves its distribution given its remaining neighbours. Those conditionals
are a Bayesian network, and one pass back through it gives every marginal. An einsum library would
give one marginal for each contraction, and would underflow without logarithms.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from palter._core.tensors import zeros
from palter.states.factors import Factor
from palter.states.features import FeatureSpace, Scope
from palter.states.joints.networks import Conditional

#: The most entries that the tables of one elimination may have in all.
_MOST_ENTRIES = 1 << 24


@dataclass(frozen=True, eq=False)
class Step:
    """Eliminating `feature`. Tables have an axis for it, for each of `given`, and a batch."""

    feature: int
    given: Scope
    #: The prior's own factors that end here, if any.
    prior: Tensor | None
    #: The step that takes this one's message, and the message's shape there.
    parent: int | None
    lifted: tuple[int, ...]
    #: The parent's axes that are not in `given`.
    spare: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Elimination:
    """An order of elimination. `cost` counts the entries of all its tables."""

    space: FeatureSpace
    steps: tuple[Step, ...]
    cost: int

    @classmethod
    def of(cls, space: FeatureSpace, factors: Sequence[Factor]) -> "Elimination | None":
        """Plan the elimination of a product of factors. Gives `None` if it would not fit."""
        found = _order(space, {factor.scope for factor in factors})
        if found is None:
            return None
        rank = {feature: number for number, feature in enumerate(found)}
        cliques = [(f, *sorted(given, key=rank.__getitem__)) for f, given in found.items()]
        priors: list[Tensor | None] = [None] * len(cliques)
        for factor in factors:
            number = min(rank[feature] for feature in factor.scope)
            table, earlier = _aligned(factor, cliques[number], space), priors[number]
            priors[number] = table if earlier is None else earlier + table
        steps = []
        for (feature, *given), prior in zip(cliques, priors, strict=True):
            parent = rank[given[0]] if given else None
            above = () if parent is None else cliques[parent]
            lifted = (*(space.shape[i] if i in given else 1 for i in above), -1)
            spare = tuple(axis for axis, i in enumerate(above) if i not in given)
            steps.append(Step(feature, tuple(given), prior, parent, lifted, spare))
        return cls(space, tuple(steps), sum(space.size(clique) for clique in cliques))

    def forward(self, evidence: Tensor, keep: bool = True) -> tuple[Tensor, list[Tensor]]:
        """ln Z `[batch]` under `[feature, value, batch]` log weights, and the log conditionals.

        Where nothing is possible, a conditional is NaN.
        """
        messages: list[Tensor | None] = [None] * len(self.steps)
        conditionals, roots, batch = [], [], evidence.shape[-1]
        by_feature, moved = evidence.unbind(), evidence.device.type != "cpu"
        for number, step in enumerate(self.steps):
            size = self.space.shape[step.feature]
            table = by_feature[step.feature]
            table = table if len(table) == size else table[:size]
            table = table.view(size, *[1] * len(step.given), batch)
            if (message := messages[number]) is not None:
                table, messages[number] = table + message, None
            if step.prior is not None:
                table = table + (step.prior.to(evidence.device) if moved else step.prior)
            total = torch.logaddexp(*table.unbind()) if size == 2 else table.logsumexp(0)
            if keep:
                conditionals.append(table - total)
            if step.parent is None:
                roots.append(total)
            else:
                total, earlier = total.reshape(step.lifted), messages[step.parent]
                messages[step.parent] = total if earlier is None else earlier + total
        return torch.stack(roots).sum(0), conditionals

    def marginals(self, conditionals: list[Tensor]) -> Tensor:
        """The `[feature, value, batch]` marginals, from `forward`'s conditionals.

        They are 0 where nothing is possible. The list of conditionals is used up.
        """
        first = conditionals[0]
        found = first.new_zeros(len(self.steps), max(self.space.shape), first.shape[-1])
        for number, step in reversed(list(enumerate(self.steps))):
            table = conditionals[number].exp().nan_to_num()
            if step.parent is not None:
                above = conditionals[step.parent]
                table = table * (above.sum(step.spare) if step.spare else above)
            conditionals[number] = table
            by_value = table.reshape(len(table), -1, first.shape[-1])
            found[step.feature, : len(table)] = by_value.sum(1)
        return found

    @cached_property
    def log_z(self) -> Tensor:
        """The log of the total weight, with no evidence."""
        return self.forward(self.nothing(), keep=False)[0]

    def network(self) -> list[Conditional]:
        """The prior as a Bayesian network, whose parents come first."""
        network = []
        for step, table in zip(self.steps, self.forward(self.nothing())[1], strict=True):
            logs = table.reshape(len(table), -1).T.nan_to_num(0.0, neginf=-torch.inf)
            network.append((step.feature, step.given, logs.log_softmax(-1)))
        return network[::-1]

    def nothing(self, batch: int = 1) -> Tensor:
        """Evidence that says nothing."""
        return zeros(len(self.space), max(self.space.shape), batch)


def _order(space: FeatureSpace, scopes: set[Scope]) -> dict[int, set[int]] | None:
    """Each feature's neighbours when it is eliminated, always taking one with the fewest."""
    neighbours: dict[int, set[int]] = {feature: set() for feature in space.everything}
    for scope in scopes:
        for feature in scope:
            neighbours[feature].update(other for other in scope if other != feature)
    queue = [(len(others), feature) for feature, others in neighbours.items()]
    heapq.heapify(queue)
    order, cost = {}, 0
    while queue:
        degree, feature = heapq.heappop(queue)
        if feature in order or degree != len(neighbours[feature]):
            continue
        order[feature] = others = neighbours[feature]
        cost += math.prod(space.shape[i] for i in (feature, *others))
        if cost > _MOST_ENTRIES:
            return None
        for other in others:
            neighbours[other] |= others
            neighbours[other] -= {other, feature}
            heapq.heappush(queue, (len(neighbours[other]), other))
    return order


def _aligned(factor: Factor, clique: Scope, space: FeatureSpace) -> Tensor:
    """A factor with the clique's axes and a batch axis, ready to broadcast."""
    table, order = factor.table, [factor.scope.index(i) for i in clique if i in factor.scope]
    if order != sorted(order):
        table = table.reshape([space.shape[i] for i in factor.scope]).permute(order)
    return table.reshape(*(space.shape[i] if i in factor.scope else 1 for i in clique), 1)
