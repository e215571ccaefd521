"""Which states a computation can tell apart.

A seller who makes four claims, to a buyer with one want, sees only 32 kinds of state, however many
prices there are. Sums and plans run over the kinds that occur, which `Joint.rows` lists.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from palter._core.immutable import PicklesItsFields
from palter._core.limits import count, require_memory
from palter._core.tensors import distinct_rows
from palter.states.factors import Factor
from palter.states.features import OMITTED, FeatureSpace, Scope, strides_of, unravel


@dataclass(frozen=True, eq=False)
class Partition(PicklesItsFields):
    """Kinds of state. A kind is one class of each feature in `classes`, and others do not matter.

    `classes[feature]` gives the class of each of its values.
    """

    space: FeatureSpace
    classes: Mapping[int, Tensor]

    @classmethod
    def whole(cls, space: FeatureSpace, scope: Iterable[int] | None = None) -> "Partition":
        """Tells every value apart, of all the features or of those in `scope`."""
        scope = space.everything if scope is None else scope
        return cls(space, {i: torch.arange(space.shape[i]) for i in scope})

    @classmethod
    def by(cls, space: FeatureSpace, factors: Iterable[Factor]) -> "Partition":
        """Tells apart just enough for each factor and its gradient to be constant in a kind."""
        rows, others = defaultdict[int, list[Tensor]](list), []
        for factor in factors:
            own = getattr(factor, "kinds", None)
            if own or len(factor.scope) != 1 or factor.table.requires_grad:
                others.append(own or cls.whole(space, factor.scope))
            else:
                rows[factor.scope[0]].append(torch.atleast_2d(factor.table).flatten(0, -2))
        by_feature = cls(space, {i: _alike(torch.cat(tables)) for i, tables in rows.items()})
        return cls.of_all(space, [by_feature, *others])

    @classmethod
    def of_all(cls, space: FeatureSpace, partitions: Iterable["Partition"]) -> "Partition":
        """The partition that tells apart whatever any of these does."""
        given, rows = list(partitions), defaultdict[int, list[Tensor]](list)
        if whole := next((each for each in given if each.is_whole), None):
            return whole
        for each in given:
            for i, classes in each.classes.items():
                rows[i].append(classes)
        return cls(space, {i: _finest(each) for i, each in rows.items()})

    def __and__(self, other: "Partition") -> "Partition":
        return Partition.of_all(self.space, (self, other))

    @cached_property
    def _key(self) -> tuple[Any, ...]:
        return tuple((i, self.classes[i].numpy().tobytes()) for i in self.scope)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Partition) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @cached_property
    def scope(self) -> Scope:
        return tuple(sorted(self.classes))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """How many classes each feature in the scope has."""
        return tuple(int(self.classes[i].max()) + 1 for i in self.scope)

    @property
    def size(self) -> int:
        """How many combinations of classes there are, whether they occur or not."""
        return math.prod(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether each state is a kind of its own."""
        return len(self.classes) == len(self.space) and self.shape == self.space.shape

    def classes_of(self, states: Tensor) -> Tensor:
        """The `[..., scope]` classes of `[..., feature]` states. An empty cell stays `OMITTED`."""
        if self.is_whole:
            return states
        table, starts = self._lookup
        return torch.from_numpy(table.take(states.numpy().take(self.scope, -1) + starts))

    @cached_property
    def _lookup(self) -> tuple[np.ndarray, np.ndarray]:
        return _end_to_end([self.classes[i].numpy() for i in self.scope])

    def index(self, states: Tensor) -> Tensor:
        """The place of each of `[..., feature]` states among all combinations of classes."""
        return (self.classes_of(states) * strides_of(self.shape)).sum(-1)

    def states(self) -> Tensor:
        """A state for every combination of classes, in order, as `[kind, feature]`."""
        what = f"A list of {count(self.size)} kinds of state"
        require_memory(self.size * len(self.space), what, "Use fewer features or claims.")
        return self.examples(unravel(torch.arange(self.size), self.shape))

    def group(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """An example of each kind among `[n, feature]` states, and the kind of each state."""
        classes, place = distinct_rows(self.classes_of(states))
        return self.examples(classes), place

    def examples(self, classes: Tensor) -> Tensor:
        """A `[n, feature]` state for each row of `[n, scope]` classes."""
        if self.is_whole:
            return classes
        table, starts = self._first_values
        values = torch.from_numpy(table.take(classes.numpy() + starts))
        states = values.new_zeros(len(values), len(self.space))
        return states.scatter_(1, torch.tensor(self.scope).long().expand_as(values), values)

    @cached_property
    def _first_values(self) -> tuple[np.ndarray, np.ndarray]:
        return _end_to_end([np.unique(self.classes[i].numpy(), True)[1] for i in self.scope])


def _end_to_end(tables: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Some tables as one, and where each starts. `OMITTED` stands before each, to give itself."""
    parts = [np.append(OMITTED, table) for table in tables]
    starts = np.cumsum([1, *map(len, parts)])[:-1]
    return np.concatenate([[OMITTED], *parts])[1:], starts


def _finest(classes: Sequence[Tensor]) -> Tensor:
    """The classes of a feature's values that tell apart whatever any of these do."""
    whole = (each for each in classes if torch.equal(each, torch.arange(len(each))))
    found = classes[0] if len(classes) == 1 else next(whole, None)
    return _alike(torch.stack(list(classes))) if found is None else found


def _alike(rows: Tensor) -> Tensor:
    """Number the distinct columns of a table, in order of first appearance."""
    table = rows.numpy()
    # Neighbouring values of a number are mostly alike, so only the start of each run is compared.
    starts = np.append(True, (table[:, 1:] != table[:, :-1]).any(0))
    columns = np.ascontiguousarray(table[:, starts].T + 0)
    numbers: dict[bytes, int] = {}
    labels = [numbers.setdefault(column.tobytes(), len(numbers)) for column in columns]
    return torch.from_numpy(np.array(labels)[starts.cumsum() - 1])
