"""The Kronecker engine: posteriors after all utterances at once, in O(3^k) for k features."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from palter._algebra.joints.joint import Joint
from palter._algebra.kronecker_sums import Grid, KroneckerSums
from palter._algebra.likelihood import Likelihood, Turn
from palter._algebra.statistics import Statistic
from palter._algebra.tensors import BLOCK, LOG_TINY, finite, real, weighted_log
from palter._core.errors import InputError
from palter._core.immutable import memoised
from palter.inference.engines.engine import Engine, Job, Posteriors, Survey
from palter.inference.engines.full_table import ExactEngine

#: Seconds for each entry of a block's result, for each entry of its input, and for each block.
_OUTPUT, _INPUT, _BLOCK = 4e-9, 2e-10, 1e-3
#: What each further member of an assumed population costs, as they are summed inside a product.
_MEMBER = 0.25
_NONE = torch.tensor(False)


class KroneckerEngine(Engine):
    """Works for one utterance from a per-feature speaker, or from a population of them."""

    name, surveys = "kronecker", True

    def check(self, job: Job) -> None:
        if refusal := _refusal(job):
            raise InputError(f"The Kronecker engine {refusal}. Use engine='auto'.")
        job.prior.space.require_table(4 * job.rows + 4 * int(_copies(job)), "The Kronecker engine")

    def seconds(self, job: Job) -> float:
        grid = Grid.of(job.assumed, self.device, job.speaker)
        each = _copies(job) * job.rows * (grid.block * _OUTPUT + job.prior.space.size() * _INPUT)
        return min(grid.blocks, job.n) * (each + _BLOCK) + job.prior.seconds_to_tabulate

    def update(self, prior: Joint, turns: Sequence[Turn]) -> Iterator[Posteriors]:
        (turn,) = turns
        grid = Grid.of(turn.likelihood, self.device)
        listener = _sums(prior.table, turn.likelihood, grid)
        index = grid.places(turn.said)
        blocks, sizes = (index // grid.block).unique_consecutive(return_counts=True)
        parts = (index % grid.block).split(sizes.tolist())
        for block, chosen in zip(blocks.tolist(), parts, strict=True):
            yield _Posteriors(prior, turn.likelihood, listener, block, chosen)

    def survey(self, job: Job) -> Iterator[Survey]:
        grid = Grid.of(job.assumed, self.device, job.speaker)
        sides = _Sides(job, grid)
        for block in range(grid.blocks):
            posteriors = _Posteriors(job.prior, job.assumed, sides.listener, block, None)
            yield _Survey(sides, block, posteriors)


def _sums(
    weights: Tensor, speaker: Likelihood, grid: Grid, matrices: list[Tensor] | None = None
) -> KroneckerSums:
    """Sums over states with these weights and the speaker's members, by default its matrices."""
    shares = speaker.weights.table[:, 0].exp()
    return KroneckerSums(weights, matrices or grid.matrices(speaker), grid, shares)


def _copies(job: Job) -> float:
    """How many Kronecker products each row of statistics takes."""
    heard = job.assumed.cells * (1 + (job.assumed.members - 1) * _MEMBER)
    if job.speaker is None:
        return heard
    return heard + job.speaker.members * (1 + job.assumed.cells / job.rows)


def _refusal(job: Job) -> str:
    """Why the engine cannot serve this job, or "" if it can."""
    speakers = [job.assumed] if job.speaker is None else [job.assumed, job.speaker]
    priors = [job.prior] if job.world is None else [job.prior, job.world]
    if not all(speaker.per_feature or _few_claims(speaker) for speaker in speakers):
        return "needs speakers that treat each feature separately, or each of a few claims"
    if job.assumed.members > 1 and job.speaker is not None and job.needs == "states":
        return "cannot sum 'belief' or 'log' for a listener who assumes a population"
    if job.turns > 1:
        return "takes one utterance at a time"
    if len(job.prior.space) > 30:
        return "takes at most 30 features"
    job.prior.space.require_table(4, "The Kronecker engine")
    least = sum(
        each.least_log + float(finite(each.weights.table).min()) for each in speakers
    ) + sum(each.least_log for each in priors)
    return "would underflow on probabilities this small" if least < LOG_TINY else ""


def _few_claims(speaker: Likelihood) -> bool:
    """Whether it makes each claim by itself, and all that it says of a feature can be listed."""
    language = speaker.language
    if not language.of_claims or not speaker.local or len(speaker.channels) > 30:
        return False
    entries = list(language.space.shape)
    for channel, slot in zip(speaker.tables, language.each, strict=False):
        entries[slot.scope[0]] *= len(channel.options)
        if len(channel.slots) > 1 or channel.scope != slot.scope:
            return False
    return max(entries) <= BLOCK // 8


class _Posteriors(Posteriors):
    """The posteriors after the `chosen` utterances of a block, or after all of them."""

    def __init__(
        self,
        prior: Joint,
        assumed: Likelihood,
        sums: KroneckerSums,
        block: int,
        chosen: Tensor | None,
    ) -> None:
        self._assumed = assumed
        self._prior, self._sums, self._block, self._chosen = prior, sums, block, chosen
        if sums.positive:
            n = sums.grid.block if chosen is None else len(chosen)
            self.impossible, self.cells_with_impossible = _NONE.expand(assumed.cells, n), []
        else:
            self.impossible = self._evidence == 0

    @cached_property
    def _evidence(self) -> Tensor:
        return self._sum()[:, 0]

    @cached_property
    def evidence(self) -> Tensor:
        """Each utterance's probability to the listener, as `[cell, n]`, or 1 if it has none."""
        return self.fill_impossible(self._evidence, 1.0)

    @cached_property
    def turns(self) -> Sequence[Turn]:  # type: ignore[override]
        grid = self._sums.grid
        places = torch.arange(grid.block) if self._chosen is None else self._chosen
        return (Turn(self._assumed, grid.utterances(self._block * grid.block + places)),)

    def _sum(self, statistic: Statistic | None = None, less: float = 0.0) -> Tensor:
        sums = self._sums(self._block, statistic, less)
        return sums if self._chosen is None else sums.index_select(2, self._chosen)

    def mean(self, statistic: Statistic) -> Tensor:
        return self._sum(statistic).div_(self.evidence[:, None])

    def weighted_mean(self, statistic: Statistic, weights: Tensor) -> Tensor:
        if self._chosen is not None:
            return super().weighted_mean(statistic, weights)
        return self._sums.weighted(self._block, statistic, weights).div_(self.evidence)

    def exceeds(self, statistic: Statistic, bound: float) -> Tensor:
        """The sign of a sum needs no evidence to divide by."""
        return self._sum(statistic, bound).gt_(0)

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        likelihood = self.turns[0].likelihood.log_prob(states, self.turns[0].said[which])
        before = self._prior.log_table[self._prior.space.index(states)]
        return before + likelihood - self.evidence[:, which].log()

    def joint(self, cell: int, conversation: int) -> Joint:
        turn = self.turns[0].cell(cell).part(slice(conversation, conversation + 1))
        return next(ExactEngine().update(self._prior, [turn])).joint(0, 0)


class _Sides:
    """The sums that the blocks of one survey share. Each is set up only if a reward needs it."""

    def __init__(self, job: Job, grid: Grid) -> None:
        self.grid, self.space, self._prior = grid, job.prior.space, job.prior
        self._world, self._speaker = job.real
        self._heard = grid.matrices(job.assumed)
        self.listener = _sums(job.prior.table, job.assumed, grid, self._heard)

    @cached_property
    def real(self) -> KroneckerSums:
        """Weighs each state and utterance by their real probability."""
        return self._spoken(1.0, self.grid.matrices(self._speaker))

    @cached_property
    def both(self) -> KroneckerSums:
        """Weighs them by that, and also by the listener's prior and likelihood."""
        pairs = zip(self._heard, self.grid.matrices(self._speaker), strict=True)
        return self._spoken(self._prior.table, [heard * spoken for heard, spoken in pairs])

    @cached_property
    def allowed(self) -> KroneckerSums:
        """Weighs them by their real probability, but leaves out states that the prior rules out."""
        matrices = self.grid.matrices(self._speaker)
        return self._spoken(self._prior.log_table.isfinite(), matrices)

    @memoised
    def honest(self, truth: Likelihood) -> KroneckerSums:
        """Weighs them by their real probability, but leaves out every lie."""
        pairs = zip(self.grid.matrices(truth), self.grid.matrices(self._speaker), strict=True)
        return self._spoken(1.0, [true * spoken for true, spoken in pairs])

    def _spoken(self, weights: Tensor | float, matrices: list[Tensor]) -> KroneckerSums:
        return _sums(self._world.table * weights, self._speaker, self.grid, matrices)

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

    def honest_total(self, statistic: Statistic, truth: Likelihood) -> Tensor:
        return self._sides.honest(truth)(self._block, statistic)[0]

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
