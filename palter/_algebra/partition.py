"""Grouping states that nothing in a computation can tell apart.

A table of prices and areas has far too many states to list. But a seller who makes four claims, to
a buyer with one want, sees only 32 kinds of state. Sums and plans run over those kinds instead.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from palter._algebra.factors import Factor
from palter._algebra.features import FeatureSpace, Scope, strides_of, unravel
from palter._core.limits import count, require_memory


@dataclass(frozen=True, eq=False)
class Partition:
    """`classes[feature]` gives the class of each of its values. Other features do not matter.

    A kind of state is one class of each of those features, and the first feature varies slowest.
    """

    space: FeatureSpace
    classes: Mapping[int, Tensor]

    @classmethod
    def whole(cls, space: FeatureSpace, scope: Scope | None = None) -> "Partition":
        """Tells every value apart, of all the features or of those in `scope`."""
        scope = space.everything if scope is None else scope
        return cls(space, {i: torch.arange(space.shape[i]) for i in scope})

    @classmethod
    def by(cls, space: FeatureSpace, factors: Iterable[Factor]) -> "Partition":
        """Tells apart just enough for each factor to be the same throughout a kind."""
        found = cls(space, {})
        for factor in factors:
            if len(factor.scope) == 1:
                rows = factor.table.detach().reshape(-1, factor.table.shape[-1])
                found &= cls(space, {factor.scope[0]: _alike(rows)})
            else:
                found &= cls.whole(space, factor.scope)
        return found

    def __and__(self, other: "Partition") -> "Partition":
        """The partition that tells apart whatever either does."""
        classes = {**self.classes, **other.classes}
        for i in self.classes.keys() & other.classes.keys():
            classes[i] = _alike(torch.stack([self.classes[i], other.classes[i]]))
        return Partition(self.space, {i: each for i, each in classes.items() if each.any()})

    @cached_property
    def scope(self) -> Scope:
        return tuple(sorted(self.classes))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """How many classes each feature in the scope has."""
        return tuple(int(self.classes[i].max()) + 1 for i in self.scope)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether each state is a kind of its own."""
        return self.shape == self.space.shape

    def index(self, states: Tensor) -> Tensor:
        """The kind of each of `[..., feature]` states."""
        if self.is_whole:
            return self.space.index(states)
        index = torch.zeros(states.shape[:-1], dtype=torch.long)
        for i, stride in zip(self.scope, strides_of(self.shape).tolist(), strict=True):
            index += self.classes[i][states[..., i]] * stride
        return index

    def states(self) -> Tensor:
        """An example state of each kind, in order, as `[kind, feature]`."""
        if self.is_whole:
            return self.space.states()
        what = f"A list of {count(self.size)} kinds of state"
        require_memory(self.size * len(self.space), what, "Use fewer features or claims.")
        return self.examples(unravel(torch.arange(self.size), self.shape))

    def simplest(self, states: Tensor) -> Tensor:
        """For each of `[n, feature]` states, the example of its kind."""
        if self.is_whole:
            return states
        classes = [self.classes[i][states[:, i], None] for i in self.scope]
        return self.examples(torch.cat([states[:, :0], *classes], 1))

    def examples(self, classes: Tensor) -> Tensor:
        """A `[n, feature]` state for each row of `[n, scope]` classes."""
        states = torch.zeros(len(classes), len(self.space), dtype=torch.long)
        for i, column in zip(self.scope, classes.T, strict=True):
            first = np.unique(self.classes[i].numpy(), return_index=True)[1]
            states[:, i] = torch.from_numpy(first)[column]
        return states


def _alike(rows: Tensor) -> Tensor:
    """Number the distinct columns of a table, in order of first appearance."""
    labels = np.zeros(rows.shape[1], np.int64)
    for row in rows.numpy():
        codes = np.unique(row, return_inverse=True)[1]
        _, first, labels = np.unique(labels * len(row) + codes, True, True)
        if len(first) == len(row):
            break
    return torch.from_numpy(first.argsort().argsort()[labels])
