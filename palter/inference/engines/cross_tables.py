"""Posteriors from counts, for the many priors of a placebo.

Shuffling a table's columns moves none of its marginals. So for an ε listener whose prior is made of
the rows, the belief after a few claims follows from one cross-table: their columns against the
wanted ones. No prior has to be fitted, and the claims' weights are the same for every shuffle.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from palter._algebra.claims.claim import FeatureClaim
from palter._algebra.features import OMITTED, Scope
from palter._algebra.joints.joint import Joint
from palter._algebra.partition import Partition
from palter._algebra.rows import Rows
from palter._algebra.statistics import Additive, Local, Statistic
from palter._algebra.tensors import zeros
from palter.inference.engines.engine import Posteriors

#: Some columns of a table, as `[row]` codes by the feature's position.
Columns = Mapping[int, np.ndarray]


@dataclass(frozen=True, eq=False)
class _Classes:
    """A column's values, in classes that need not be told apart. Empty cells make one more, last.

    `of_code` gives the class of each code. `first` is a value of each class, `probs` the class's
    probability in the prior, and `shares` its share of the values.
    """

    of_code: np.ndarray
    first: np.ndarray
    probs: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, kinds: Partition, position: int, prior: Joint) -> "_Classes":
        size = prior.space.shape[position]
        classes = kinds.classes.get(position, torch.zeros(size, dtype=torch.long)).numpy()
        _, first, sizes = np.unique(classes, return_index=True, return_counts=True)
        probs = np.bincount(classes, prior.marginals[position, :size].numpy())
        return cls(np.append(classes, len(first)).astype(np.int32), first, probs, sizes / size)

    def __len__(self) -> int:
        return len(self.first) + 1


class CrossTables:
    """The cross-tables that some utterances need, each of which is a list of claims.

    A kind of row is one class of each `wanted` column. A cell is one class of each column that an
    utterance speaks of, and the cells of all such sets of columns lie end to end along one axis.
    The prior has `pseudocount` imagined rows, and its covariances are multiplied by `dependence`.
    """

    def __init__(
        self,
        prior: Joint,
        epsilon: float,
        utterances: Sequence[Sequence[FeatureClaim]],
        wanted: Partition,
        pseudocount: float = 0.0,
        dependence: float = 1.0,
    ) -> None:
        self._pseudocount, self._dependence = pseudocount, dependence
        self._wanted = {i: _Classes.of(wanted, i, prior) for i in wanted.scope}
        claims = dict.fromkeys(claim for each in utterances for claim in each)
        told = Partition.of_all(prior.space, (claim.kinds for claim in claims))
        self._claimed = {i: _Classes.of(told, i, prior) for i in told.scope}
        holds = {c: c.holds.numpy()[self._claimed[c.position].first] for c in claims}
        self._starts: dict[Scope, int] = {}
        #: For each wanted column, the beliefs after claims about that column alone, by utterance.
        self._direct: dict[int, dict[int, np.ndarray]] = {i: {} for i in self._wanted}
        blocks, cells = [], 0

        @functools.cache
        def on_column(position: int, *claims: FeatureClaim) -> np.ndarray:
            return _on_column(self._claimed[position], [holds[c] for c in claims], epsilon)

        for row, utterance in enumerate(utterances):
            scope = tuple(sorted({claim.position for claim in utterance}))
            each = [on_column(i, *(c for c in utterance if c.position == i)) for i in scope]
            block = functools.reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(4, -1), each)
            if scope not in self._starts:
                self._starts[scope], cells = cells, cells + block.shape[1]
            blocks.append((self._starts[scope], block))
            if scope[0] in self._wanted:
                weights = [
                    np.where(claim.holds.numpy(), 1 - epsilon, epsilon) for claim in utterance
                ]
                masses = np.prod(weights, 0) * prior.marginals[scope[0], : len(weights[0])].numpy()
                self._direct[scope[0]][row] = np.bincount(
                    self._wanted[scope[0]].of_code[:-1], masses
                )
        ends = np.cumsum([0, *(block.shape[1] for _, block in blocks)])
        places = np.concatenate([start + np.arange(block.shape[1]) for start, block in blocks])
        true, weights, probs, shares = np.concatenate([block for _, block in blocks], 1)
        self._true, self._weights = (
            sparse.csr_matrix((each, places, ends), (len(blocks), cells))
            for each in (true, weights)
        )
        #: Each utterance's mean weight if its columns were independent, and over all values alike.
        self._apart, self._uniform = (
            np.add.reduceat(weights * each, ends[:-1])[:, None] for each in (probs, shares)
        )
        shape = [len(classes) for classes in self._wanted.values()]
        #: A state of each kind.
        self.examples = torch.zeros(math.prod(shape), len(prior.space), dtype=torch.long)
        for (i, classes), chosen in zip(self._wanted.items(), np.indices(shape), strict=True):
            self.examples[:, i] = torch.from_numpy(
                np.append(classes.first, OMITTED)[chosen.ravel()]
            )

    @property
    def positions(self) -> set[int]:
        """The columns that are counted."""
        return self._claimed.keys() | self._wanted.keys()

    def count(self, table: Columns) -> np.ndarray:
        """How many of a table's rows there are in each `[cell, kind]`."""
        kind, counts = np.zeros(1, np.int32), []
        for i, classes in self._wanted.items():
            kind = kind * len(classes) + classes.of_code.take(table[i])
        cells = {i: classes.of_code.take(table[i]) for i, classes in self._claimed.items()}
        for scope in self._starts:
            place, size = kind, len(self.examples)
            for i in reversed(scope):
                place, size = cells[i] * size + place, size * len(self._claimed[i])
            counts.append(np.bincount(place, minlength=size))
        return np.concatenate(counts, dtype=float).reshape(-1, len(self.examples))

    def true_of(self, counts: np.ndarray) -> Tensor:
        """Of how many rows of each kind each utterance is true, as `[utterance, kind]`."""
        return torch.from_numpy(self._true @ counts)

    def posteriors(self, counts: np.ndarray, rows: int) -> Posteriors:
        """The belief after each utterance, for the prior made of the `rows` that were counted."""
        shape = [len(classes) for classes in self._wanted.values()]
        weighed, found = (self._weights @ counts).reshape(-1, *shape), {}
        for axis, (i, classes) in enumerate(self._wanted.items(), 1):
            own = weighed.sum(tuple(other for other in range(1, weighed.ndim) if other != axis))
            mass = own[:, :-1] + own[:, -1:] * classes.probs  # an empty cell is drawn afresh
            mass += self._pseudocount * self._uniform * classes.shares
            mass *= self._dependence / (rows + self._pseudocount)
            mass += (1 - self._dependence) * self._apart * classes.probs
            for row, direct in self._direct[i].items():
                mass[row] = direct
            found[i] = Rows(torch.from_numpy(classes.first)[:, None], torch.from_numpy(mass).log())
        return Marginals(found)


def _on_column(classes: _Classes, holds: Sequence[np.ndarray], epsilon: float) -> np.ndarray:
    """For each class of a column: whether some claims about it are all true, what they weigh, and
    the class's probability and its share of the values.
    """
    weights = np.where(holds, 1 - epsilon, epsilon).prod(0)
    found = np.zeros((4, len(classes)))
    found[:, :-1] = np.all(holds, 0), weights, classes.probs, classes.shares
    found[1, -1] = weights @ classes.probs
    return found


class Marginals(Posteriors):
    """Beliefs of which only some features' marginals are known, each as rows over its classes."""

    def __init__(self, rows: Mapping[int, Rows]) -> None:
        self._rows = rows
        self.impossible = next(iter(rows.values())).log_total.isneginf()[None]

    def mean(self, statistic: Statistic) -> Tensor:
        assert isinstance(statistic, Local)
        if not isinstance(statistic, Additive):  # it tells every value apart
            return statistic.of_features(lambda i: self._rows[i].probs.T)[None]
        means = zeros(statistic.rows, self.impossible.shape[1])
        for i, (rows, values) in statistic.by_feature.items():
            means.index_add_(0, rows, self._rows[i].mean(values[:, self._rows[i].states[:, 0]]).T)
        return means[None]

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        raise NotImplementedError

    def joint(self, cell: int, conversation: int) -> Joint:
        raise NotImplementedError
