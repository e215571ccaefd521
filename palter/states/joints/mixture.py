"""A mixture of products, p(s) = Σ_member weight · Π_feature p(value | member).

The rows of a table are one, and so are particles. Any question costs members × features, however
many states there are.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from scipy import sparse
from torch import Tensor

from palter._core.errors import TooLargeError
from palter._core.immutable import memoised, memoised_recently
from palter._core.limits import count, memory_limit, require_memory, require_work
from palter._core.replicas import group_weights
from palter._core.tensors import (
    BLOCK,
    LOG_TINY,
    cumulative,
    distinct_rows,
    finite,
    padded,
    real,
    runs_of,
    zeros,
)
from palter.states.features import OMITTED, Feature, FeatureSpace, Scope
from palter.states.joints.columns import Column, draw_and_reuse
from palter.states.joints.joint import Joint
from palter.states.joints.normals import Latent
from palter.states.partition import Partition
from palter.states.rows import Rows
from palter.states.statistics import Additive, Statistic

#: A matrix product works out so many numbers in the time that any other step takes for one.
_PRODUCT_GAIN = 100
#: The most states that are listed one by one. Past this, Monte Carlo is the better way.
_MOST_LISTED = 2_000_000


@dataclass(frozen=True, eq=False)
class MixtureJoint(Joint):
    """Members with normalised `log_weights`, and a `Column` for each feature.

    With `sampled`, each member is one random draw, so that a posterior may rest on very few.
    """

    space: FeatureSpace
    log_weights: Tensor
    columns: tuple[Column, ...]
    replicas: tuple[Joint, ...] = ()
    sampled: bool = False
    latent: Latent | None = None
    shares: Tensor | None = None

    @classmethod
    def of_rows(
        cls, space: FeatureSpace, codes: Tensor, log_weights: Tensor, uniform: bool = False
    ) -> "MixtureJoint":
        """A member for each of `[row, feature]` codes. An empty cell is drawn from its column.

        With `uniform`, the last weight is that of one more member, to which all states are alike.
        """
        weights, columns = log_weights[: len(codes)].softmax(0), []
        for size, cells in zip(space.shape, codes.T, strict=True):
            parts, spreads, empty = cells.long().contiguous(), zeros(0, size), cells == OMITTED
            if empty.any():
                counts = parts[~empty].bincount(weights[~empty], minlength=size)
                counts = counts if counts.any() else zeros(size) + 1
                parts, spreads = parts.masked_fill(empty, size), (counts / counts.sum()).log()[None]
            if uniform:
                parts = torch.cat([parts, torch.tensor([size + len(spreads)])])
                spreads = torch.cat([spreads, zeros(1, size) - math.log(size)])
            columns.append(Column.certain(parts, spreads))
        return cls(space, log_weights.log_softmax(0), tuple(columns))

    @classmethod
    def of_particles(
        cls, space: FeatureSpace, log_weights: Tensor, columns: tuple[Column, ...], groups: Tensor
    ) -> "MixtureJoint":
        """Members drawn at random in independent `[member]` groups, which give the replicas."""
        again = log_weights + group_weights().log()[:, groups]
        replicas = (
            cls(space, (logs if logs.isfinite().any() else log_weights).log_softmax(0), columns)
            for logs in again
        )
        return cls(space, log_weights.log_softmax(0), columns, tuple(replicas))

    def __len__(self) -> int:
        return len(self.log_weights)

    @cached_property
    def marginals(self) -> Tensor:
        each = list(map(self.feature_probs, self.space.everything))
        return torch.stack(padded(each, max(self.space.shape)))

    @memoised
    def feature_probs(self, position: int) -> Tensor:
        return self.columns[position].mix(self.log_weights.exp()[:, None])[:, 0]

    def marginal(self, scope: Scope) -> Tensor:
        return self._coarsened(Partition.whole(self.space, scope)).table

    def products(self, statistic: Additive) -> Tensor:
        terms, weights = statistic.by_feature, self.log_weights.exp()
        require_memory(2 * len(self) * statistic.rows, "The correlations", "Use fewer features.")
        means = zeros(len(self), statistic.rows)
        for position, (rows, values) in terms.items():
            means[:, rows] = self.columns[position].means(values).T
        found = (means.T * weights) @ means
        # Within a member features are independent of each other, but not of themselves.
        for position, (rows, values) in terms.items():
            found[rows[:, None], rows] = (values * self.feature_probs(position)) @ values.T
        return found

    def sums(self, scope: Scope, values: Tensor) -> Tensor:
        """Each member's mean of `m` sums of functions of single features, as `[member, m]`.

        `values` is `[value, m]`, in which the values of the features in `scope` lie end to end.
        """
        own, shared, spreads = self._sparse(scope)
        found = own @ values.numpy()
        numbers = found + shared @ (spreads @ values.numpy()) if shared.nnz else found
        return torch.from_numpy(numbers)

    @memoised_recently
    def _sparse(self, scope: Scope) -> tuple[Any, Any, Any]:
        """Each member's probability of each value and each shared distribution, and those."""
        columns = [self.columns[i] for i in scope]
        parts = [(column.as_sparse(), column.size) for column in columns]
        return (
            sparse.hstack([each[:, :size] for each, size in parts], "csr"),
            sparse.hstack([each[:, size:] for each, size in parts], "csr"),
            sparse.block_diag([column.spreads.exp().numpy() for column in columns], "csr"),
        )

    def prob(self, allowed: Mapping[int, Tensor]) -> Tensor:
        fits = (self.columns[i].weigh(real(a).log()[:, None])[:, 0] for i, a in allowed.items())
        return sum(fits, self.log_weights).logsumexp(0).exp().clamp(max=1.0)

    def log_prob(self, states: Tensor) -> Tensor:
        """An `OMITTED` cell is summed over."""
        found, (states, pattern) = [zeros(0)], distinct_rows(states)
        for some in states.split(max(1, BLOCK // max(len(self), *self.space.shape))):
            total = self.log_weights[:, None]
            for column, values in zip(self.columns, some.T, strict=True):
                values, place = values.unique(return_inverse=True)
                fits = (torch.arange(column.size)[:, None] == values) | (values == OMITTED)
                evidence = real(fits).log_()
                total = total + column.weigh(evidence)[:, place]
            found.append(total.logsumexp(0))
        return torch.cat(found)[pattern]

    def sample(self, uniforms: Tensor) -> Tensor:
        members, rest = self.members_at(uniforms[:, 0])
        pairs = zip(self.columns, [rest, *uniforms.T[1:]], strict=True)
        return torch.stack([column.sample(members, each) for column, each in pairs], -1)

    def members_at(self, uniforms: Tensor) -> tuple[Tensor, Tensor]:
        """The member that each uniform number draws, and a fresh uniform number to go on with."""
        return draw_and_reuse(self._cdf, torch.zeros(len(uniforms), dtype=torch.long), uniforms)

    @cached_property
    def _cdf(self) -> Tensor:
        return cumulative(self.log_weights.exp()[None])

    @cached_property
    def log_table(self) -> Tensor:
        """The sum over members is a matrix product, of their tables over two runs of features."""
        space, size = self.space, self.space.size()
        space.require_table(4)
        require_work(len(self) * size // _PRODUCT_GAIN, "Listing the states", "Use fewer features.")
        if self.least_log < LOG_TINY:
            return self.log_prob(space.states())
        cut = min(range(len(space) + 1), key=lambda i: self._width(i) + size // self._width(i))
        total = zeros(self._width(cut), size // self._width(cut))
        step = max(1, 4 * BLOCK // sum(total.shape))
        for start in range(0, len(self), step):
            some = slice(start, start + step)
            weights = self.log_weights[some, None].exp()
            sides = [weights, torch.ones_like(weights)]
            for position, column in enumerate(self.columns):
                side, probs = int(position >= cut), column.members(some).log_probs().exp_()
                sides[side] = (sides[side][:, :, None] * probs[:, None]).flatten(1)
            total.addmm_(sides[0].T, sides[1])
        return total.flatten().log_()

    @cached_property
    def least_log(self) -> float:
        least = self.log_weights[self.log_weights.isfinite()].min()
        return float(least + sum(column.least_log for column in self.columns))

    def _width(self, features: int) -> int:
        return self.space.size(range(features))

    @cached_property
    def _cells(self) -> Tensor:
        """Each member's value of each feature, as `[member, feature]`. Only known ones count."""
        return torch.stack([c.parts[:, 0].clamp(max=c.size - 1) for c in self.columns], 1)

    def _knows(self, kinds: Partition) -> bool:
        """Whether each member has a single value of every feature that matters."""
        return all(self.columns[i].known for i in kinds.scope)

    def _list(self, kinds: Partition) -> Rows:
        if self._knows(kinds):
            possible = self.log_weights.isfinite()
            return Rows(self._cells[possible], self.log_weights[possible]).group_by(kinds)[0]
        coarse, listed = self._coarsened(kinds), self.split_size(kinds)
        tabulating = (1 + len(self) // (6 * _PRODUCT_GAIN)) * kinds.size
        if listed > max(_MOST_LISTED, len(self)) or tabulating < listed * len(coarse.columns):
            coarse.space.require_table(4 * len(self.space), "A sum", "Use method='monte_carlo'.")
            index = coarse.log_table.isfinite().nonzero()[:, 0]
            return Rows(kinds.examples(coarse.space.states(index)), coarse.log_table[index])
        _, classes, logs = coarse._listed()
        return Rows(kinds.examples(classes), logs).group_by(kinds)[0]

    def _listed(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each state that each member can take: the member, the state and their log weight."""
        member = self.log_weights.isfinite().nonzero()[:, 0]
        logs, states = self.log_weights[member], list[Tensor]()
        for column in self.columns:
            if column.known:
                states.append(column.parts[member, 0])
                continue
            owners, values, value_logs = column.outcomes()
            parent, entry = runs_of(owners.bincount(minlength=len(self)), member)
            states = [*(each[parent] for each in states), values[entry]]
            member, logs = member[parent], logs[parent] + value_logs[entry]
        return member, torch.stack(states, 1) if states else member[:, None][:, :0], logs

    @memoised_recently
    def _coarsened(self, partition: Partition) -> "MixtureJoint":
        """The distribution of the classes of a partition, as features in their own right."""
        sizes = dict(zip(partition.scope, partition.shape, strict=True))
        features = (Feature(self.space[i].name, tuple(range(n))) for i, n in sizes.items())
        columns = (self.columns[i].recoded(partition.classes[i], n) for i, n in sizes.items())
        return MixtureJoint(FeatureSpace(tuple(features)), self.log_weights, tuple(columns))

    @memoised_recently
    def split(self, kinds: Partition) -> "Parts":
        """The same distribution, with each member inside one kind of state."""
        if self._knows(kinds):
            return Parts(self, torch.arange(len(self)), self._cells)
        if not self.can_split(kinds):
            raise TooLargeError(
                f"Splitting the prior into {count(self.split_size(kinds))} parts needs too much "
                "memory. Use fewer features or claims."
            )
        member, classes, logs = self._coarsened(kinds)._listed()
        if torch.equal(member, torch.arange(len(self))):
            return Parts(self, member, kinds.examples(classes))
        columns = [column.members(member) for column in self.columns]
        for i, chosen in zip(kinds.scope, classes.T, strict=True):
            columns[i] = columns[i].within(kinds.classes[i], chosen)
        parts = MixtureJoint(self.space, logs, tuple(columns), sampled=self.sampled)
        return Parts(parts, member, kinds.examples(classes))

    def can_split(self, kinds: Partition) -> bool:
        """Whether `split` would fit in memory."""
        width = sum(2 * column.parts.shape[1] + 1 for column in self.columns)
        size = self.split_size(kinds)
        return size == len(self) or 16 * size * width <= memory_limit()

    def means(self, statistic: Statistic) -> Tensor:
        """Each member's expectation of each row of a statistic, as `[row, member]`."""
        found = zeros(statistic.rows, len(self))
        if isinstance(statistic, Additive):
            for position, (rows, values) in statistic.by_feature.items():
                found.index_add_(0, rows, self.columns[position].means(values))
            return found
        parts, parent, states = self.split(statistic.kinds)
        shares = (parts.log_weights - finite(self.log_weights)[parent]).exp()
        return found.index_add_(1, parent, statistic.at(states) * shares)

    @memoised_recently
    def split_size(self, kinds: Partition) -> int:
        """At most how many members `split` gives."""
        if self._knows(kinds):
            return len(self)
        ways = [column.ways for column in self._coarsened(kinds).columns]
        return int(torch.stack([zeros(len(self)) + 1, *ways]).prod(0).sum().clamp(max=1e300))

    def loosened(self, keep: float) -> "MixtureJoint":
        """Each feature keeps its value with probability `keep`, or is redrawn from its marginal."""
        if keep == 1:
            return self
        marginals = [row[:size] for row, size in zip(self.marginals, self.space.shape, strict=True)]
        replicas = tuple(r.loosened(keep) for r in self.replicas if isinstance(r, MixtureJoint))
        if keep == 0:
            alone = (Column.certain(torch.tensor([len(m)]), m.log()[None]) for m in marginals)
            return MixtureJoint(self.space, zeros(1), tuple(alone), replicas)
        columns = (c.loosened(keep, m) for c, m in zip(self.columns, marginals, strict=True))
        return MixtureJoint(self.space, self.log_weights, tuple(columns), replicas)

    def _reordered(
        self, space: FeatureSpace, matches: Sequence[tuple[int, list[int]]]
    ) -> "MixtureJoint":
        columns = []
        for theirs, places in matches:
            column, known = self.columns[theirs], torch.tensor(places)
            codes = known.argsort()[-column.size :]  # values that are new here come first, as −1
            columns.append(column.recoded(codes, len(places)))
        return MixtureJoint(
            space,
            self.log_weights,
            tuple(columns),
            sampled=self.sampled,
            latent=self.latent,
            shares=self.shares,
        )


class Parts(NamedTuple):
    """A mixture whose members are parts of another's: each one's `parent`, and a state like it."""

    mixture: MixtureJoint
    parent: Tensor
    states: Tensor
