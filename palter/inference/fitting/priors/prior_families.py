"""Fitting each family of priors to whole states that carry weights."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from torch import Tensor
from torch.nn.functional import logsigmoid, one_hot

from palter._core.errors import InputError, listing
from palter._core.limits import require_memory
from palter._core.tensors import real, zeros
from palter.inference.sampling.density import Sites
from palter.models.priors.ising import IsingPrior, match_moments, spin_products
from palter.models.priors.prior import IndependentPrior, Prior, TablePrior
from palter.models.priors.tree import TreePrior
from palter.states.features import FeatureSpace, Scope

#: The most features whose Ising prior is fitted by exact likelihood.
MOST_FOR_MOMENTS = 16


@dataclass(frozen=True)
class ConditionalTables:
    """The shape of a "table", "independent" or "tree" prior, as a product of conditional tables.

    `tables` maps each table's name to the features that it is given, and those that it is over.
    A pseudocount is spread evenly over all states, so every family smooths alike.
    """

    family: str
    space: FeatureSpace
    tables: Mapping[str, tuple[Scope, Scope]]

    @classmethod
    def of(
        cls, family: str, space: FeatureSpace, parents: Mapping[str, str] | None = None
    ) -> "ConditionalTables":
        if family == "table":
            space.require_table(4, instead="Choose fewer columns, or family='tree' or 'rows'.")
            return cls(family, space, {"table": ((), space.everything)})
        above = {name: (space.names[parent],) for name, parent in (parents or {}).items()}
        return cls(family, space, {n: (above.get(n, ()), (i,)) for n, i in space.names.items()})

    def counts(self, states: Tensor, weights: Tensor, pseudocount: float) -> Sites:
        """Smoothed `[parent value, value]` counts. An empty cell, if any, counts for nothing."""
        found = {}
        for name, (parents, scope) in self.tables.items():
            rows, columns = self.space.size(parents), self.space.size(scope)
            index = self.space.index(states, parents) * columns + self.space.index(states, scope)
            seen = index[index >= 0].bincount(weights[index >= 0], minlength=rows * columns)
            found[name] = seen.reshape(rows, columns) + pseudocount / (rows * columns)
        return found

    def prior(self, counts: Sites) -> Prior:
        """The prior whose tables are these counts, with each row scaled to sum to 1."""
        filled = {n: t.where(t.any(-1, keepdim=True), 1.0) for n, t in counts.items()}
        probs = {name: (t / t.sum(-1, keepdim=True)).numpy() for name, t in filled.items()}
        if self.family == "table":
            return TablePrior(self.space.as_mapping(), probs["table"][0])
        if self.family == "independent":
            marginals = {f.name: f.by_value(probs[f.name][0].tolist()) for f in self.space}
            return IndependentPrior(marginals, ordered=self.space.ordered)
        parents = {n: self.space[above[0]].name for n, (above, _) in self.tables.items() if above}
        return TreePrior(self.space.as_mapping(), parents, probs)


def best_fitting(
    family: str, space: FeatureSpace, states: Tensor, weights: Tensor, pseudocount: float
) -> Prior:
    """The best-fitting prior of a family, if each state had been seen `weights` times."""
    if family == "ising":
        return ising(space, states, weights, pseudocount)
    parents = chow_liu(space, states, weights) if family == "tree" else None
    network = ConditionalTables.of(family, space, parents)
    return network.prior(network.counts(states, weights, pseudocount))


def chow_liu(space: FeatureSpace, states: Tensor, weights: Tensor) -> dict[str, str]:
    """Each feature's parent in the tree of greatest mutual information. The first is the root."""
    sizes, values = torch.tensor(space.shape), sum(space.shape)
    require_memory(4 * values**2, "The counts of all pairs of features", "Use fewer columns.")
    both, owner = zeros(values, values), real(one_hot(torch.repeat_interleave(sizes)))
    for some, weight in zip(states.split(4096), (weights / weights.sum()).split(4096), strict=True):
        hot = zeros(len(some), values).scatter_(1, some + sizes.cumsum(0) - sizes, 1.0)
        both += hot.T @ (hot * weight[:, None])
    apart = both.diag().outer(both.diag()).clamp(min=1e-300)
    information = (owner.T @ both.xlogy(both / apart) @ owner).numpy().round(12)
    # SciPy finds the lightest tree, and takes a length of 0 for no edge.
    tree = minimum_spanning_tree(np.triu(1 + information.max() - information, 1))
    order, parents = breadth_first_order(tree, 0, directed=False)
    return {space[child].name: space[parents[child]].name for child in order[1:]}


def all_pairs(space: FeatureSpace) -> list[Scope]:
    return list(itertools.combinations(space.everything, 2))


def require_yes_no(space: FeatureSpace) -> None:
    if others := [feature.name for feature in space if not feature.yes_no]:
        raise InputError(
            f"An Ising prior is for yes/no features, unlike {listing(others)}. "
            "Use family='tree' or 'table'."
        )


def ising_of(space: FeatureSpace, weights: Tensor) -> IsingPrior:
    """The Ising prior with these weights: the fields, and then the couplings of `all_pairs`."""
    numbers, names = weights.tolist(), list(space.names)
    couplings = zip(itertools.combinations(names, 2), numbers[len(names) :], strict=True)
    return IsingPrior(dict(zip(names, numbers, strict=False)), dict(couplings))


def ising(space: FeatureSpace, states: Tensor, weights: Tensor, pseudocount: float) -> IsingPrior:
    """Fit an Ising prior to weighted states.

    It matches the smoothed table's moments, or with many features maximises the pseudo-likelihood.
    """
    spins, (first, second) = 2 * real(states) - 1, torch.triu_indices(len(space), len(space), 1)
    shares = weights / (weights.sum() + pseudocount)
    if len(space) <= MOST_FOR_MOMENTS:
        target = torch.cat([shares @ spins, (spins.T @ (spins * shares[:, None]))[first, second]])
        return ising_of(space, match_moments(spin_products(space, all_pairs(space)), target))
    theta = zeros(len(space) + len(first)).requires_grad_()
    search = torch.optim.LBFGS([theta], max_iter=500, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        search.zero_grad()
        upper = zeros(len(space), len(space)).index_put((first, second), theta[len(space) :])
        fields = theta[: len(space)] + spins @ (upper + upper.T)
        penalty = (1 - shares.sum()) * theta.square().sum()
        value = penalty - shares @ logsigmoid(2 * spins * fields).sum(-1)
        value.backward()
        return value.detach()

    search.step(loss)
    return ising_of(space, theta.detach())
