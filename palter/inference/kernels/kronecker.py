"""The Kronecker kernel: posteriors after all utterances at once, in O(3^k) for k features."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from palter._core.errors import InputError
from palter._core.immutable import memoised
from palter._core.tensors import BLOCK, LOG_TINY, finite, real, weighted_log
from palter.inference.kernels.query import InferenceQuery, Posteriors, UtteranceSums
from palter.inference.kernels.summed import SummedPosteriors
from palter.states.joints.joint import Joint
from palter.states.likelihoods.kronecker_sums import Grid, KroneckerSums
from palter.states.likelihoods.likelihood import Likelihood, Turn
from palter.states.statistics import Statistic

#: The calls that one block makes take as long as working out so many numbers.
_WORK_OF_A_BLOCK = 100_000


def kronecker_work(job: InferenceQuery) -> int:
    """How many numbers the whole job takes. It refuses what it cannot serve."""
    if refusal := _refusal(job):
        raise InputError(f"The Kronecker engine {refusal}. Use engine='auto'.")
    copies = job.assumed.cells * (1 + job.assumed.members // 4)
    copies += 0 if job.speaker is None else job.speaker.members
    job.prior.space.require_table(4 * job.rows + 4 * copies, "The Kronecker engine")
    grid, states = Grid.of(job.assumed, torch.device("cpu"), job.speaker), job.prior.space.size()
    each = _WORK_OF_A_BLOCK + copies * job.rows * (grid.block + states // 30)
    return min(grid.blocks, job.n) * each


def _refusal(job: InferenceQuery) -> str:
    """Why the kernel cannot serve this job, or "" if it can."""
    speakers = [job.assumed] if job.speaker is None else [job.assumed, job.speaker]
    priors = [job.prior] if job.world is None else [job.prior, job.world]
    if not all(speaker.per_feature or _few_claims(speaker) for speaker in speakers):
        return "needs speakers that treat each feature separately, or each of a few claims"
    if job.assumed.members > 1 and job.speaker is not None and job.statistics is None:
        return "cannot sum 'belief' or 'log' for a listener who assumes a population"
    if job.turns > 1:
        return "takes one utterance at a time"
    job.prior.space.require_table(4, "The Kronecker engine")
    least = sum(each.least_log + float(finite(each.weights.table).min()) for each in speakers)
    if least + sum(each.least_log for each in priors) < LOG_TINY:
        return "would underflow on probabilities this small"
    return ""


def condition_by_kronecker(
    prior: Joint, turns: Sequence[Turn], device: torch.device
) -> Iterator[Posteriors]:
    (turn,) = turns
    grid = Grid.of(turn.likelihood, device)
    sums, index = _sums(prior.table, turn.likelihood, grid), grid.places(turn.said)
    blocks, sizes = (index // grid.block).unique_consecutive(return_counts=True)
    parts = (index % grid.block).split(sizes.tolist())
    for block, chosen in zip(blocks.tolist(), parts, strict=True):
        yield _posteriors(prior, turn.likelihood, sums, block, chosen)


def survey_by_kronecker(job: InferenceQuery, device: torch.device) -> Iterator[UtteranceSums]:
    sides = _Sides(job, Grid.of(job.assumed, device, job.speaker))
    for block in range(sides.grid.blocks):
        posteriors = _posteriors(job.prior, job.assumed, sides.listener, block, slice(None))
        yield KroneckerSurvey(sides, block, posteriors)


def _posteriors(
    prior: Joint, assumed: Likelihood, sums: KroneckerSums, block: int, chosen: Tensor | slice
) -> SummedPosteriors:
    """The posteriors after the `chosen` utterances of a block."""

    def turns() -> list[Turn]:
        places = block * sums.grid.block + torch.arange(sums.grid.block)[chosen]
        return [Turn(assumed, sums.grid.utterances(places))]

    return SummedPosteriors(prior, lambda statistic: sums(block, statistic)[..., chosen], turns)


def _sums(
    weights: Tensor, speaker: Likelihood, grid: Grid, matrices: list[Tensor] | None = None
) -> KroneckerSums:
    """Sums over states with these weights and the speaker's members, by default its matrices."""
    shares = speaker.weights.table[:, 0].exp()
    return KroneckerSums(weights, matrices or grid.matrices(speaker), grid, shares)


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


class _Sides:
    """The sums that the blocks of one survey share. Each is set up only if a reward needs it."""

    def __init__(self, job: InferenceQuery, grid: Grid) -> None:
        self.grid, self.space, self._prior = grid, job.prior.space, job.prior
        assert job.world is not None
        assert job.speaker is not None
        self._world, self._speaker = job.world, job.speaker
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


class KroneckerSurvey(UtteranceSums):
    posteriors: SummedPosteriors

    def __init__(self, sides: _Sides, block: int, posteriors: SummedPosteriors) -> None:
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
