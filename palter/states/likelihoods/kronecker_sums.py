"""Sums over all states for all utterances at once, where each feature is spoken of separately.

The likelihood is then a Kronecker product of small matrices. Applying them one after another takes
O(3^k) for k yes/no features, where the whole table has 6^k entries. Utterances come in blocks that
share their first few slots, so the working arrays stay in the cache, and memory stays small.
"""

import functools
import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from palter._core.immutable import memoised
from palter._core.tensors import BLOCK, real
from palter.states.features import OMITTED, Scope, strides_of, unravel
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.statistics import Statistic

#: Neighbouring matrices are multiplied out up to this many rows, which suits a matrix product.
_GROUP = 8


@dataclass(frozen=True)
class Grid:
    """All utterances, as every combination of what is said of each feature, cut into blocks.

    A feature's `options` are `[option, slot]` codes for its `slots`: its statement, or the claims
    about it. The utterances of a block agree in their first `split` features.
    """

    options: tuple[Tensor, ...]
    slots: tuple[Scope, ...]
    split: int
    device: torch.device

    @classmethod
    def of(
        cls, assumed: Likelihood, device: torch.device, speaker: Likelihood | None = None
    ) -> "Grid":
        slots = tuple(channel.slots for channel in assumed.by_feature)
        if speaker is None:
            shape = assumed.language.slots.shape
            options = [_every_filling(tuple(shape[slot] for slot in each)) for each in slots]
        else:
            options = [channel.options for channel in speaker.by_feature]
        speakers = 1 if speaker is None else speaker.members
        copies = assumed.cells * max(assumed.members // 8, speakers)
        sizes, most = [len(each) for each in options], BLOCK // (2 * max(copies, 4))
        split = next(i for i in range(len(sizes)) if math.prod(sizes[i:]) <= max(most, sizes[-1]))
        return cls(tuple(options), slots, split, device)

    @cached_property
    def shape(self) -> list[int]:
        return [len(each) for each in self.options]

    @cached_property
    def blocks(self) -> int:
        return math.prod(self.shape[: self.split])

    @cached_property
    def block(self) -> int:
        return math.prod(self.shape[self.split :])

    def head(self, block: int) -> list[int]:
        """The option that each of the first slots takes throughout a block."""
        return [block // stride % size for stride, size in self._places]

    @cached_property
    def _places(self) -> list[tuple[int, int]]:
        sizes = self.shape[: self.split]
        return [(math.prod(sizes[i + 1 :]), size) for i, size in enumerate(sizes)]

    def utterances(self, places: Tensor) -> Tensor:
        """The `[utterance, slot]` codes at some places in the grid."""
        chosen = unravel(places, self.shape).T
        said = torch.cat([o[c] for o, c in zip(self.options, chosen, strict=True)], -1)
        return said[:, self._order.argsort()]

    def places(self, said: Tensor) -> Tensor:
        """The places of `[n, slot]` utterances in a grid that lists all that can be said."""
        sizes = [int(most) + 2 for options in self.options for most in options[-1]]
        return ((said[:, self._order] - OMITTED) * strides_of(sizes)).sum(-1)

    @cached_property
    def _order(self) -> Tensor:
        return torch.tensor([slot for each in self.slots for slot in each])

    def by_option(self, block: int, values: Tensor) -> Tensor:
        """Total `[row, utterance]` by each option of each slot, as `[row, slot and option]`."""
        heads = zip(self.head(block), self.shape, strict=False)
        chosen = real([option == taken for taken, size in heads for option in range(size)])
        return torch.cat([values.sum(-1).outer(chosen), values @ self._tail_indicators], -1)

    @cached_property
    def _tail_indicators(self) -> Tensor:
        sizes = self.shape[self.split :]
        chosen = unravel(torch.arange(self.block), sizes).T
        return real(torch.cat([one_hot(*each) for each in zip(chosen, sizes, strict=True)], -1))

    def matrices(self, likelihood: Likelihood) -> list[Tensor]:
        """Each feature's probabilities, as `[cell, member, value, option]`."""
        found = []
        for channel, options in zip(likelihood.by_feature, self.options, strict=True):
            probs = channel.probs
            if not torch.equal(channel.options, options):
                said = options.new_zeros(len(options), len(self._order))
                said[:, list(channel.slots)] = options
                probs = channel.given(said)
            found.append(probs.transpose(2, 3))
        return found


@functools.lru_cache(maxsize=64)
def _every_filling(sizes: tuple[int, ...]) -> Tensor:
    """All that can fill slots with so many values each, as `[option, slot]`."""
    ranges = (range(OMITTED, size) for size in sizes)
    return torch.tensor(list(itertools.product(*ranges)), dtype=torch.long)


class KroneckerSums:
    """Σ_member Σ_s weights(s) · statistic(s) · Π_i matrices[i](sᵢ, uᵢ), a block of u at a time."""

    def __init__(
        self, weights: Tensor, matrices: list[Tensor], grid: Grid, shares: Tensor | None = None
    ) -> None:
        self._weights, self.grid = weights, grid
        matrices = [matrix.to(grid.device) for matrix in matrices]
        self._cells = len(matrices[0])
        shares = (real([1.0]) if shares is None else shares).to(grid.device)
        first = matrices[: grid.split]
        self._columns = [matrix.flatten(0, 1)[:, None].unbind(3) for matrix in first]
        #: The latest block's options, each with the product of the slots up to it.
        self._path = [(-1, shares.repeat(self._cells)[:, None])]
        groups: list[Tensor] = []
        for matrix in reversed(matrices[grid.split :]):
            if groups and groups[0].shape[2] * matrix.shape[2] <= _GROUP:
                matrix = _kron(matrix, groups.pop(0))
            groups.insert(0, matrix.contiguous())
        groups[-1] = groups[-1].flatten(1, 2)[:, None]  # its product sums over the members too
        self._groups = groups

    def __call__(self, block: int, statistic: Statistic | None = None) -> Tensor:
        """The sums of a statistic, or else of 1, for one block, as `[cell, row, utterance]`.

        Each product consumes the leading axis of states and appends an axis of utterances, so
        nothing is ever transposed in memory.
        """
        head = self._head_of(block)
        sums = head @ self._weighted(statistic).reshape(head.shape[1], -1)
        for group in self._groups:
            sums = _product(sums.reshape(*group.shape[:3], -1).mT, group)
        return sums.reshape(self._cells, -1, self.grid.block).cpu()

    @memoised
    def _weighted(self, statistic: Statistic | None) -> Tensor:
        rows = self._weights[None] * (1.0 if statistic is None else statistic.table)
        return rows.T.contiguous().to(self.grid.device)

    def _head_of(self, block: int) -> Tensor:
        """The first slots' part of the product, as `[cell × member, their states]`.

        Consecutive blocks differ mostly in the last of those slots, so the rest is reused.
        """
        path = self._path
        for slot, option in enumerate(self.grid.head(block)):
            if slot + 1 == len(path) or path[slot + 1][0] != option:
                product = path[slot][1].unsqueeze(2) * self._columns[slot][option]
                path[slot + 1 :] = [(option, product.flatten(1))]
        return path[-1][1]


def _product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`. For matrices this thin, NumPy's is half again as fast as torch's."""
    if left.requires_grad or right.requires_grad or not left.is_cpu:
        return left @ right
    return torch.from_numpy(left.numpy() @ right.numpy())


def _kron(left: Tensor, right: Tensor) -> Tensor:
    product = left[..., :, None, :, None] * right[..., None, :, None, :]
    return product.flatten(-4, -3).flatten(-2)
