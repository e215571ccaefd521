"""The contract that every distribution over states fulfils, whatever holds its numbers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from palter._core.immutable import PicklesItsFields, memoised_recently
from palter._core.tensors import zeros
from palter.states.factors import marginalise
from palter.states.features import FeatureSpace, Scope
from palter.states.joints.networks import Conditional, chain_rule, without_idle_parents
from palter.states.joints.normals import Latent
from palter.states.partition import Partition
from palter.states.rows import Rows
from palter.states.statistics import Additive, Local, Statistic, Tabulated


class Joint(PicklesItsFields, ABC):
    """A distribution over states, as priors hold it and as engines see it.

    A subclass supplies each of these, without a table of all states wherever it can:

    - `marginals`, `marginal`, `products` and `prob`, which answer a user's questions of a prior;
    - `log_prob`, for the `belief` and `log` rewards;
    - `sample`, for Monte Carlo and simulated logs;
    - `conditionals`, from which its Pyro program is written;
    - `log_table`, so that the engines that list every state can serve it too;
    - `_reordered`, so that it can be the world of a listener who orders the features otherwise.

    It is a frozen dataclass with the fields `space` and `replicas`. Only an approximate
    distribution has any replicas, and their spread is its error.
    """

    space: FeatureSpace
    replicas: tuple["Joint", ...]
    #: The normal variables behind a Gaussian prior or a copula, which let it hear exact numbers.
    latent: Latent | None = None
    #: In a replica that was made of random draws, how much each group of them counts.
    shares: Tensor | None = None

    @property
    def gaps(self) -> bool:
        """Whether its states may have empty cells, as only the rows of a given table do."""
        return False

    @cached_property
    @abstractmethod
    def marginals(self) -> Tensor:
        """Each value's probability as `[feature, value]`, and 0 for values that a feature lacks."""

    def marginal(self, scope: Scope) -> Tensor:
        """The probability of each combination of the features in `scope`."""
        return marginalise(self.table, self.space, scope)

    @abstractmethod
    def products(self, statistic: Additive) -> Tensor:
        """The expected product of each two rows of a statistic that has one term in each row."""

    @abstractmethod
    def prob(self, allowed: Mapping[int, Tensor]) -> Tensor:
        """The probability that each of some features takes a value that its mask allows."""

    @abstractmethod
    def log_prob(self, states: Tensor) -> Tensor:
        """The log probability of each of `[n, feature]` states."""

    @abstractmethod
    def sample(self, uniforms: Tensor) -> Tensor:
        """Turn `[n, feature]` uniform numbers into `[n, feature]` states."""

    @cached_property
    def conditionals(self) -> Sequence[Conditional]:
        """The distribution as a Bayesian network, parents first, with no needless arrow."""
        return without_idle_parents(self.space, chain_rule(self.space, self.log_table))

    @cached_property
    @abstractmethod
    def log_table(self) -> Tensor:
        """The log probability of every state. It raises `TooLargeError` if there are too many."""

    @abstractmethod
    def _reordered(self, space: FeatureSpace, matches: Sequence[tuple[int, list[int]]]) -> Self:
        """The same distribution over `space`, given the result of `space.matching`."""

    @cached_property
    def table(self) -> Tensor:
        """The probability of every state."""
        return self.log_table.exp()

    def log_weight(self, states: Tensor) -> Tensor:
        """`log_prob` up to a constant, which for some kinds is far cheaper."""
        return self.log_prob(states)

    @cached_property
    def least_log(self) -> float:
        """A lower bound on the log probability of any possible state, to foresee underflow."""
        return -math.inf

    def mean(self, statistic: Statistic) -> Tensor:
        """The expectation of each row of a statistic."""
        if isinstance(statistic, Local):
            return statistic.of_features(self.feature_probs)
        if isinstance(statistic, Tabulated):
            return statistic.mean(self.table)
        rows = self.rows(statistic.kinds)
        return rows.mean(statistic.at(rows.states))

    def feature_probs(self, position: int) -> Tensor:
        """One feature's row of `marginals`, which some kinds can find without the others."""
        return self.marginals[position, : self.space.shape[position]]

    def variance(self, statistic: Statistic) -> float:
        """The variance of a statistic that has one row."""
        if not isinstance(statistic, Additive):
            rows = self.rows(statistic.kinds)
            return float(rows.mean((statistic.at(rows.states) - self.mean(statistic)) ** 2))
        terms = replace(statistic, row=torch.arange(len(statistic.row)))
        terms = replace(terms, values=terms.values - self.mean(terms)[:, None])
        if terms.rows == 1:
            return float(self.mean(replace(terms, values=terms.values**2)))
        return max(0.0, float(self.products(terms).sum()))

    @memoised_recently
    def rows(self, kinds: Partition) -> Rows:
        """A state of each kind that is possible, with the kind's probability.

        It raises `TooLargeError` if they are too many. `with_rows` then gives a sample that is not.
        """
        return self._list(kinds) if kinds.scope else Rows(kinds.states(), zeros(1))

    def _list(self, kinds: Partition) -> Rows:
        """`rows`, for a partition that has a scope."""
        if kinds.is_whole:
            self.space.require_table(2 * len(self.space))
            index = self.log_table.isfinite().nonzero()[:, 0]
            return Rows(self.space.states(index), self.log_table[index])
        index = kinds.index(Partition.whole(self.space, kinds.scope).states())
        probs = zeros(kinds.size).index_add_(0, index, self.marginal(kinds.scope))
        return Rows(kinds.states()[probs > 0], probs[probs > 0].log())

    def with_replicas(self, replicas: Iterable["Joint"]) -> Self:
        """The same distribution, carrying the error that these replicas show."""
        return replace(self, replicas=tuple(replicas))  # type: ignore[type-var]

    @memoised_recently
    def on(self, space: FeatureSpace, what: str) -> "Joint":
        """The same distribution with the features and values in the order of `space`."""
        if space == self.space:
            return self
        moved = self._reordered(space, space.matching(self.space, what))
        others = moved.replicas or tuple(each.on(space, what) for each in self.replicas)
        return moved.with_replicas(others)
