"""The Kronecker engine: sums over states for all utterances at once.

If each feature is spoken of separately, the likelihood is a Kronecker product of small matrices.
Applying them one after another takes O(3^k) for k yes/no features, where the whole table has 6^k
entries. Utterances come in blocks that share their first few slots, so that the working arrays
stay in the cache and memory does not grow with 3^k.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from palter._algebra.features import OMITTED, strides_of, unravel
from palter._algebra.joints.joint import Joint
from palter._algebra.likelihood import Likelihood, Turn
from palter._algebra.statistics import Statistic
from palter._algebra.tensors import BLOCK, real, weighted_log
from palter._core.errors import TooLargeError
from palter.inference.engines.engine import Engine, Job, Posteriors, Quote, Survey, Truth
from palter.inference.engines.full_table import ExactEngine

#: Neighbouring matrices are multiplied out up to this many rows, which suits a matrix product.
_GROUP = 8
#: Seconds for each entry of a block's result, for each entry of its input, and for each block.
_OUTPUT, _INPUT, _BLOCK = 4e-9, 2e-10, 1e-3
#: The least product of probabilities that is safe to form without logarithms.
_LOG_TINY = -690.0
_NONE = torch.tensor(False)


class KroneckerEngine(Engine):
    """Works for one utterance from a per-feature speaker. The real one may be a population."""

    name = "kronecker"

    def quote(self, job: Job, truth: Truth | None = None) -> Quote:
        if refusal := _refusal(job, truth):
            return Quote(refusal=f"The Kronecker engine {refusal}. Use engine='auto'.")
        space, copies = job.prior.space, float(job.assumed.cells)
        if truth is not None:
            copies += truth.speaker.members * (1 + job.assumed.cells / job.rows)
        try:
            space.require_table(4 * job.rows + 4 * int(copies), "The Kronecker engine")
        except TooLargeError as error:
            return Quote(refusal=str(error), too_large=True)
        grid = _Grid.of(job.assumed, self.device, truth)
        each = copies * job.rows * (grid.block * _OUTPUT + space.size() * _INPUT) + _BLOCK
        return Quote(min(grid.blocks, job.n) * each)

    def update(self, prior: Joint, turns: Sequence[Turn]) -> Iterator[Posteriors]:
        (turn,) = turns
        grid = _Grid.of(turn.likelihood, self.device)
        listener = _Sums(prior.table, grid.matrices(turn.likelihood), grid)
        index = ((turn.said - OMITTED) * strides_of(grid.shape)).sum(-1)
        blocks, sizes = (index // grid.block).unique_consecutive(return_counts=True)
        parts = (index % grid.block).split(sizes.tolist())
        for block, chosen in zip(blocks.tolist(), parts, strict=True):
            yield _Posteriors(prior, turn.likelihood, listener, block, chosen)

    def survey(self, prior: Joint, assumed: Likelihood, truth: Truth) -> Iterator[Survey]:
        grid = _Grid.of(assumed, self.device, truth)
        sides = _Sides(prior, assumed, truth, grid)
        for block in range(grid.blocks):
            yield _Survey(sides, block, _Posteriors(prior, assumed, sides.listener, block, None))


def _refusal(job: Job, truth: Truth | None) -> str:
    speakers = [job.assumed] if truth is None else [job.assumed, truth.speaker]
    priors = [job.prior] if truth is None else [job.prior, truth.world]
    if not all(speaker.per_feature for speaker in speakers):
        return "needs speakers that treat each feature separately"
    if job.assumed.members > 1:
        return "cannot serve a listener who assumes a population"
    if job.turns > 1:
        return "takes one utterance at a time"
    if len(job.prior.space) > 30:
        return "takes at most 30 features"
    least = sum(speaker.least_log for speaker in speakers)
    for prior in priors:
        spans = (factor.table[factor.table.isfinite()].aminmax() for factor in prior.factors)
        least -= sum(float(high - low) for low, high in spans) + math.log(prior.space.size())
    return "would underflow on probabilities this small" if least < _LOG_TINY else ""


@dataclass(frozen=True)
class _Grid:
    """Every combination of each slot's `options`. The first `split` slots pick the block."""

    options: tuple[Tensor, ...]
    split: int
    device: torch.device

    @classmethod
    def of(cls, assumed: Likelihood, device: torch.device, truth: Truth | None = None) -> "_Grid":
        if truth is None:
            options = [torch.arange(OMITTED, size) for size in assumed.language.slots.shape]
        else:
            options = [channel.options[:, 0] for channel in truth.speaker.channels]
        copies = assumed.cells * (1 if truth is None else truth.speaker.members)
        sizes, most = [len(each) for each in options], BLOCK // (4 * max(copies, 4))
        split = next(i for i in range(len(sizes)) if math.prod(sizes[i:]) <= max(most, sizes[-1]))
        return cls(tuple(options), split, device)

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
        """`[utterance, slot]`."""
        chosen = unravel(places, self.shape).T
        return torch.stack([o[c] for o, c in zip(self.options, chosen, strict=True)], -1)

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
        width = len(self.options)
        return [
            (
                channel.probs
                if torch.equal(channel.options[:, 0], options)
                else channel.given(options[:, None].expand(-1, width))
            ).transpose(2, 3)
            for channel, options in zip(likelihood.channels, self.options, strict=True)
        ]


def _kron(left: Tensor, right: Tensor) -> Tensor:
    product = left[..., :, None, :, None] * right[..., None, :, None, :]
    return product.flatten(-4, -3).flatten(-2)


class _Sums:
    """Σ_member Σ_s weights(s) · statistic(s) · Π_i matrices[i](sᵢ, uᵢ), a block of u at a time."""

    def __init__(
        self, weights: Tensor, matrices: list[Tensor], grid: _Grid, shares: Tensor | None = None
    ) -> None:
        self._weights, self.grid = weights, grid
        self._matrices = matrices
        matrices = [matrix.to(grid.device) for matrix in matrices]
        self._cells = len(matrices[0])
        shares = (real([1.0]) if shares is None else shares).to(grid.device)
        self._columns = [
            matrix.flatten(0, 1)[:, None].unbind(3) for matrix in matrices[: grid.split]
        ]
        #: The latest block's options, each with the product of the slots up to it.
        self._path = [(-1, shares.repeat(self._cells)[:, None])]
        self._tables: dict[Statistic | None, Tensor] = {}
        groups: list[Tensor] = []
        for matrix in reversed(matrices[grid.split :]):
            if groups and groups[0].shape[2] * matrix.shape[2] <= _GROUP:
                matrix = _kron(matrix, groups.pop(0))
            groups.insert(0, matrix.contiguous())
        self._groups = [group.flatten(0, 1) for group in groups[:-1]]
        self._groups.append(groups[-1].flatten(1, 2))

    def __call__(self, block: int, statistic: Statistic | None = None) -> Tensor:
        """`[cell, row, utterance]`. Without a statistic there is one row, of plain sums."""
        if statistic not in self._tables:
            rows = self._weights[None] * (1.0 if statistic is None else statistic.table)
            self._tables[statistic] = rows.T.contiguous().to(self.grid.device)
        table = self._tables[statistic]
        head = self._head_of(block)
        x = head @ table.reshape(head.shape[1], -1)
        # Each product consumes the leading axis of states and appends an axis of utterances, so
        # nothing is ever transposed in memory. The last one sums over the members as well.
        for group in self._groups:
            x = torch.bmm(x.reshape(*group.shape[:2], -1).mT, group)
        return x.reshape(self._cells, table.shape[1], -1).cpu()

    @cached_property
    def positive(self) -> bool:
        """Whether no plain sum can be 0, which saves looking at each."""
        return bool(self._weights.min() > 0) and all(m.amax(2).min() > 0 for m in self._matrices)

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


class _Posteriors(Posteriors):
    """The posteriors after the `chosen` utterances of a block, or after all of them."""

    def __init__(
        self, prior: Joint, assumed: Likelihood, sums: _Sums, block: int, chosen: Tensor | None
    ) -> None:
        self._assumed = assumed
        self._prior, self._sums, self._block, self._chosen = prior, sums, block, chosen
        evidence = self._sum()[:, 0]
        if sums.positive:
            self.impossible, self.cells_with_impossible = _NONE.expand(evidence.shape), []
        else:
            self.impossible = evidence == 0
        self.evidence = self.fill_impossible(evidence, 1.0)

    @cached_property
    def turns(self) -> Sequence[Turn]:  # type: ignore[override]
        grid = self._sums.grid
        places = torch.arange(grid.block) if self._chosen is None else self._chosen
        return (Turn(self._assumed, grid.utterances(self._block * grid.block + places)),)

    def _sum(self, statistic: Statistic | None = None) -> Tensor:
        sums = self._sums(self._block, statistic)
        return sums if self._chosen is None else sums.index_select(2, self._chosen)

    def mean(self, statistic: Statistic) -> Tensor:
        return self._sum(statistic).div_(self.evidence[:, None])

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        likelihood = self.turns[0].likelihood.log_prob(states, self.turns[0].said[which])
        before = self._prior.log_table[self._prior.space.index(states)]
        return before + likelihood - self.evidence[:, which].log()

    def joint(self, cell: int, conversation: int) -> Joint:
        turn = self.turns[0].cell(cell).part(slice(conversation, conversation + 1))
        return next(ExactEngine().update(self._prior, [turn])).joint(0, 0)


class _Sides:
    """The sums that the blocks of one survey share. Each is set up only if a reward needs it."""

    def __init__(self, prior: Joint, assumed: Likelihood, truth: Truth, grid: _Grid) -> None:
        self.grid, self.space, self._prior, self._truth = grid, prior.space, prior, truth
        self._heard = grid.matrices(assumed)
        self.listener = _Sums(prior.table, self._heard, grid)

    @cached_property
    def real(self) -> _Sums:
        return self._spoken(1.0, self.grid.matrices(self._truth.speaker))

    @cached_property
    def both(self) -> _Sums:
        pairs = zip(self._heard, self.grid.matrices(self._truth.speaker), strict=True)
        return self._spoken(self._prior.table, [heard * spoken for heard, spoken in pairs])

    @cached_property
    def allowed(self) -> _Sums:
        matrices = self.grid.matrices(self._truth.speaker)
        return self._spoken(self._prior.log_table.isfinite(), matrices)

    def _spoken(self, weights: Tensor | float, matrices: list[Tensor]) -> _Sums:
        shares = self._truth.speaker.weights.table[:, 0].exp()
        return _Sums(self._truth.world.table * weights, matrices, self.grid, shares)

    @cached_property
    def logs(self) -> Tensor:
        """`[cell, feature and value, slot and option]`: the log likelihoods, block diagonal."""
        cells = zip(*(matrix[:, 0].log() for matrix in self._heard), strict=True)
        return torch.stack([torch.block_diag(*blocks) for blocks in cells])

    @cached_property
    def values(self) -> Statistic:
        """An indicator of each value of each feature."""
        blocks = {i: real(torch.eye(size)) for i, size in enumerate(self.space.shape)}
        return Statistic.per_feature(self.space, blocks)


class _Survey(Survey):
    posteriors: _Posteriors

    def __init__(self, sides: _Sides, block: int, posteriors: _Posteriors) -> None:
        self._sides, self._block, self.posteriors = sides, block, posteriors

    @cached_property
    def mass(self) -> Tensor:  # type: ignore[override]
        return self._sides.real(self._block)[0, 0]

    def total(self, statistic: Statistic) -> Tensor:
        return self._sides.real(self._block, statistic)[0]

    def total_prob(self) -> Tensor:
        """Where the evidence is 0 so is the numerator, so impossible utterances add nothing."""
        return self._sides.both(self._block)[:, 0].div_(self.posteriors.evidence).sum(-1)

    def total_log_gain(self) -> Tensor:
        """ln b − ln prior = Σᵢ ln L(uᵢ | sᵢ) − ln evidence, so each feature's marginal suffices."""
        sides, block, impossible = self._sides, self._block, self.posteriors.impossible
        masses = sides.allowed(block, sides.values)[0]
        joint = sides.grid.by_option(block, masses).repeat(len(impossible), 1, 1)
        for cell in self.posteriors.cells_with_impossible:
            joint[cell] = sides.grid.by_option(block, masses * ~impossible[cell])
        # The evidence of an impossible utterance stands at 1, so it adds nothing here.
        evidence = self.posteriors.evidence.log() @ masses[: sides.space.shape[0]].sum(0)
        return weighted_log(joint, sides.logs).sum((1, 2)) - evidence
