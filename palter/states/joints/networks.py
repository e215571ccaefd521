"""Bayesian networks: each feature's distribution given its parents, and sampling from them."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from palter._core.tensors import cumulative, draw, zeros
from palter.states.factors import Factor
from palter.states.features import FeatureSpace, Scope

#: A feature, its parents, and ln p(value | parents) as `[parents' combination, value]`.
Conditional = tuple[int, Scope, Tensor]
#: Log probabilities that differ by less than this differ only by rounding.
_ROUNDING = 1e-13
#: How far the sums of a conditional table's rows may differ. Published networks round to 7 digits.
_ROW_TOLERANCE = 2e-6


def chain_rule(space: FeatureSpace, log_table: Tensor) -> list[Conditional]:
    """The network in which each feature's parents are all the features before it."""
    steps, logs = [], log_table
    for position in reversed(space.everything):
        rows = logs.reshape(-1, space.shape[position])
        logs = rows.logsumexp(-1)
        # What follows an impossible beginning does not matter, but must be a distribution.
        rows = torch.where(logs.isneginf()[:, None], 0.0, rows)
        steps.append((position, space.everything[:position], rows.log_softmax(-1)))
    return steps[::-1]


def without_idle_parents(space: FeatureSpace, network: Sequence[Conditional]) -> list[Conditional]:
    """The same network, less each arrow from a parent whose value changes nothing."""
    pruned = []
    for position, parents, logs in network:
        table, kept = logs.reshape(*(space.shape[i] for i in parents), -1), []
        for axis, parent in enumerate(parents):
            first = table.narrow(axis, 0, 1)
            if torch.allclose(table, first, rtol=0, atol=_ROUNDING):
                table = first
            else:
                kept.append(parent)
        pruned.append((position, tuple(kept), table.reshape(-1, space.shape[position])))
    return pruned


def cumulated(network: Sequence[Conditional]) -> list[Conditional]:
    """The network with cumulative probabilities in place of logarithms, for `sample_network`."""
    return [(position, parents, cumulative(logs.exp())) for position, parents, logs in network]


def sample_network(space: FeatureSpace, cdfs: Sequence[Conditional], uniforms: Tensor) -> Tensor:
    """Turn `[n, feature]` uniform numbers into states, by a network that has been `cumulated`."""
    columns: dict[int, Tensor] = {}
    known: Scope = ()
    row = torch.zeros(len(uniforms), dtype=torch.long)
    for position, parents, cdf in cdfs:
        if parents != known:
            row = torch.zeros_like(row)
            for parent in parents:
                row = row * space.shape[parent] + columns[parent]
        columns[position] = draw(cdf, row, uniforms[:, position])
        known, row = (*parents, position), row * cdf.shape[-1] + columns[position]
    return torch.stack([columns[position] for position in space.everything], -1)


def network_as_written(space: FeatureSpace, factors: Sequence[Factor]) -> list[Conditional] | None:
    """The network whose conditional tables are these factors, or `None` if there is none.

    A feature with no children is in one factor only, whose rows over it all have one sum. Taking
    such factors away, one after another, uses them all up exactly if they form a network.
    """
    uses = Counter(position for factor in factors for position in factor.scope)
    waiting, found = list(factors), []
    while waiting:
        blocked = []
        for factor in reversed(waiting):
            tables = (_conditional(space, factor, i) for i in factor.scope[::-1] if uses[i] == 1)
            if (table := next(filter(None, tables), None)) is None:
                blocked.append(factor)
            else:
                found.append(table)
                uses.subtract(factor.scope)
        if len(blocked) == len(waiting):
            return None
        waiting = blocked
    children = {child for child, _, _ in found}
    others = (i for i in space.everything if i not in children)
    uniform = [(i, (), zeros(1, space.shape[i]).log_softmax(-1)) for i in others]
    return [*uniform, *reversed(found)]


def _conditional(space: FeatureSpace, factor: Factor, child: int) -> Conditional | None:
    """The factor as p(child | its other features), if every row has the same sum."""
    logs = factor.spread(space, factor.scope).movedim(factor.scope.index(child), -1)
    logs = logs.reshape(-1, space.shape[child])
    totals = logs.logsumexp(-1)
    if not totals.max() - totals.min() <= _ROW_TOLERANCE:
        return None
    return child, tuple(i for i in factor.scope if i != child), logs.log_softmax(-1)
