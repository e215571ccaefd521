"""The kernel for stated numbers, under a Gaussian prior or a copula.

It conditions the normal variables exactly. Whatever has no closed form then comes from draws of
that conditional, which any claims or assumed speaker reweight.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.quasirandom import SobolEngine
from torch.special import ndtr, ndtri

from palter._core.calls import kept_for_call
from palter._core.errors import InputError
from palter._core.limits import require_memory, require_work
from palter._core.replicas import GROUPS
from palter._core.tensors import BLOCK, ByContent, finite, real, zeros
from palter.inference.kernels.query import InferenceQuery, Posteriors, in_blocks
from palter.inference.kernels.rows import warn_of_few_draws
from palter.states.distances import Distances
from palter.states.features import OMITTED
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint
from palter.states.joints.normal import NO_PROBABILITY, NormalJoint
from palter.states.joints.normals import NormalMixture, Normals
from palter.states.likelihoods.likelihood import Likelihood, Turn
from palter.states.likelihoods.stated_numbers import BestNumbers, StatedNumbers
from palter.states.statistics import Indicators, Local, Statistic

#: The draws in each group, for each of many posteriors and for each of a few.
_FEWEST_DRAWS, _MOST_DRAWS = 32, 4096
#: The standard normal quantiles over which an expected distance is averaged.
_NODES = ndtri((real(torch.arange(32)) + 0.5) / 32)
_INSTEAD = "State fewer numbers, or use epsilon=0."


def hears_numbers(prior: Joint, assumed: Likelihood) -> bool:
    """Whether this kernel is the one for a prior and a likelihood."""
    if prior.latent is None:
        return False
    states_numbers = isinstance(assumed.channels[0], StatedNumbers | BestNumbers)
    return states_numbers or (prior.latent.exact and assumed.language.of_features)


def in_closed_form(job: InferenceQuery) -> bool:
    """Whether all that a job asks is known with no draws."""
    local = all(isinstance(each, Local) for each in job.statistics or ())
    return local and _only_numbers(job.prior, job.assumed)


def _only_numbers(prior: Joint, assumed: Likelihood) -> bool:
    first, *others = assumed.channels
    exact = prior.latent is not None and prior.latent.exact
    return exact and isinstance(first, StatedNumbers) and not others


class NumberPosteriors(Posteriors):
    """A normal mixture after each conversation, with so many `draws` of it in each group."""

    def __init__(self, prior: Joint, normals: Normals, turns: Sequence[Turn], draws: int) -> None:
        self.prior, self.turns, self._normals, self._draws = prior, turns, normals, draws
        self._closed = _only_numbers(prior, turns[0].likelihood)
        self._shares = zeros(GROUPS) + 1 if prior.shares is None else prior.shares

    @cached_property
    def _mixture(self) -> NormalMixture:
        features, codes, epsilons = zip(*map(_statements, self.turns), strict=True)
        n = max(each.shape[-1] for each in epsilons)
        doubts = torch.cat([each.expand(-1, -1, n) for each in epsilons], 1)
        return self._normals.given(torch.cat(features), torch.cat(codes), doubts)

    @cached_property
    def log_total(self) -> Tensor:  # type: ignore[override]
        if self._closed:
            return self._mixture.log_total
        return self._total.log() + self._kept("peak", lambda: self._nodes[2])

    @cached_property
    def _nodes(self) -> tuple[Tensor, Tensor, Tensor]:
        """`[n, group, node, feature]` states, `[cell, n, group, node]` weights, and their scale."""
        uniforms = _sobol_points(len(self.prior.space), self._draws)
        states, logs = self._mixture.draws(uniforms, self._limits())
        for turn in self.turns:
            said, likelihood = turn.said[:, None], turn.likelihood
            if isinstance(likelihood.channels[0], StatedNumbers):
                for channel in likelihood.channels[1:]:
                    logs = logs + channel.log_at(states, said, torch.tensor(0))
            else:
                pairs = (each.expand_as(states).flatten(0, 2) for each in (states, said))
                logs = logs + likelihood.log_prob(*pairs).view(-1, *states.shape[:3])
        states = states.unflatten(2, (GROUPS, -1)).movedim(0, 2).flatten(2, 3)
        logs = logs.unflatten(3, (GROUPS, -1)).movedim(1, 3).flatten(3)
        peak = finite(logs.amax((2, 3)))
        weights = (logs - peak[..., None, None]).exp_()
        if self._draws > _FEWEST_DRAWS:
            warn_of_few_draws(weights.sum((2, 3)) ** 2 / weights.square().sum((2, 3)))
        return states, weights, peak

    def _limits(self) -> tuple[Tensor, Tensor] | None:
        """What the unstated variables cannot pass, if the speaker states its best numbers."""
        if not isinstance(speaker := self.turns[0].likelihood.channels[0], BestNumbers):
            return None
        limits = torch.stack([speaker.ceilings(turn.said) for turn in self.turns]).amin(0)
        for i, feature in enumerate(self.prior.space):
            sign, scale = speaker.signs[i], self._normals.scales[i]
            if not (sign and feature.number):
                limits[:, i] = math.inf
                continue
            cuts = pad(pad(scale.cuts, (1, 0), value=-math.inf), (0, 1), value=math.inf)
            numbers, right = real(feature.numbers)[scale.codes], bool(sign > 0)
            limits[:, i] = sign * cuts[torch.bucketize(sign * limits[:, i], numbers, right=right)]
        return speaker.signs, limits.clamp_(min=-1e100)

    def _kept(self, key: Hashable, work_out: Callable[[], Tensor]) -> Tensor:
        """Sums by group, which the replicas share, as they only weigh the groups otherwise."""
        heard = tuple((turn.likelihood, ByContent(turn.said)) for turn in self.turns)
        said = hash(self.turns[0].said.numpy().tobytes())
        kept, key = kept_for_call(), (self._normals, said, heard, self._draws, key)
        if key not in kept:
            kept[key] = work_out()
        return kept[key]

    @cached_property
    def _total(self) -> Tensor:
        return self._kept("total", lambda: self._nodes[1].sum(-1)) @ self._shares

    @cached_property
    def _silent(self) -> Tensor:
        """Which conversations tell nothing, and so must leave the prior just as it was."""
        empty = torch.cat([turn.said for turn in self.turns], 1).amax(1) == OMITTED
        return empty & isinstance(self.turns[0].likelihood.channels[0], StatedNumbers)

    def mean(self, statistic: Statistic) -> Tensor:
        if self._closed and isinstance(statistic, Local):
            return self._mixture.mean(statistic)

        def by_group() -> Tensor:
            states, weights, _ = self._nodes
            values = statistic.at(states.flatten(0, 2)).unflatten(1, states.shape[:3])
            return torch.einsum("cngm,rngm->crng", weights, values)

        if isinstance(statistic, Indicators):
            states, weights, _ = self._nodes
            weights = (weights * self._shares[:, None]).flatten(2).mT
            codes = states[..., statistic.position].flatten(1).T.expand_as(weights)
            sums = zeros(len(weights), statistic.rows, len(states)).scatter_add_(1, codes, weights)
        else:
            sums = self._kept(statistic, by_group) @ self._shares
        found = (sums / self._total[:, None]).nan_to_num_(0.0)
        return found.where(~self._silent, self.prior.mean(statistic)[:, None])

    def distance_gain(self, distances: Distances, which: Tensor, states: Tensor) -> Tensor:
        true = distances.places(states)

        def by_group() -> Tensor:
            drawn, weights, _ = self._nodes
            found = []
            for some, at in zip(*(t.split(len(drawn), -1) for t in (which, true)), strict=True):
                gaps = distances.places(drawn[some].flatten(0, 2)).view(*at.shape, GROUPS, -1)
                gaps = gaps.sub_(at[..., None, None]).abs_().clamp_(max=1).nansum(0)
                found.append((weights[:, some] * gaps).sum(-1))
            return torch.cat(found, 1)

        if self._closed and not self._normals.latent.heard:  # A mid-rank is then Φ of the variable.
            gaps = zeros(1, 1)
            for position, at in zip(distances.scope, true, strict=True):
                mean, spread = (each[:, which, None] for each in self._mixture.normal(position))
                ranks = ndtr(torch.addcmul(mean, spread, _NODES))
                gaps = gaps + ranks.sub_(at[:, None]).abs_().mean(-1).nan_to_num_(0.0)
            after = (self._mixture.weights[..., which] * gaps).sum(1)
        else:
            sums = self._kept((distances, ByContent(which), ByContent(states)), by_group)
            after = sums @ self._shares / self._total[:, which]
        unmoved = self._silent[which] & (distances.prior.latent is self.prior.latent)
        return (after - distances.expected(states)).masked_fill_(unmoved, 0.0)

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        raise InputError(NO_PROBABILITY)

    def joint(self, cell: int, conversation: int) -> Joint:
        space, mixture = self.prior.space, self._mixture
        if not self._closed:
            states, weights, _ = self._nodes
            weights = (weights[cell, conversation] * self._shares[:, None]).flatten()
            rows = MixtureJoint.of_rows(space, states[conversation].flatten(0, 1), weights.log())
            return replace(rows, sampled=True)
        parts = (mixture.features, mixture.codes, mixture.epsilons[cell].expand_as(mixture.codes))
        each = zip(*(part[:, conversation].tolist() for part in parts), strict=True)
        heard = tuple((space[i].name, space[i].values[c], e) for i, c, e in each if i != OMITTED)
        return NormalJoint(space, replace(self._normals.latent, heard=heard))


def _stated(turn: Turn) -> np.ndarray:
    """Which numbers are stated, as `[n, number]`. NumPy is the quicker with so short an axis."""
    return (turn.said.numpy() != OMITTED).take(turn.likelihood.language.numbers, 1)


def _statements(turn: Turn) -> tuple[Tensor, Tensor, Tensor]:
    """The numbers that are stated in a turn, as `Normals.given` takes them."""
    first, language = turn.likelihood.channels[0], turn.likelihood.language
    numbers = torch.tensor(language.numbers)
    rows, columns = _stated(turn).nonzero()
    counts = np.bincount(rows, minlength=len(turn.said))
    places = torch.full((counts.max(), len(counts)), OMITTED)
    places.numpy()[np.arange(len(rows)) - (counts.cumsum() - counts)[rows], rows] = columns
    slots = numbers.take(places)
    features, codes = slots.where(places != OMITTED, OMITTED), turn.said.T.gather(0, slots)
    for i in numbers.tolist() if language.given else ():  # whose slots list only some values
        here = features == i
        codes[here] = language.given[i].truth.table.max(1).indices[codes[here]]
    epsilons = first.epsilons if isinstance(first, StatedNumbers) else zeros(1, len(numbers))
    same = (epsilons == epsilons[:, :1]).all()
    return features, codes, epsilons[:, places[:, :1] if same else places]


@cache
def _sobol_points(width: int, draws: int) -> Tensor:
    """`[group × draw, width]` uniform numbers, scrambled afresh in each group."""
    engines = (SobolEngine(width, True, seed) for seed in range(GROUPS))
    points = torch.cat([each.draw(draws, dtype=torch.float64) for each in engines])
    return points.clamp_(2**-31, 1 - 2**-31)


def _widths(job: InferenceQuery, components: int, draws: int) -> int:
    """How many numbers one conversation needs at once, in all its cells."""
    indicators = (each for each in job.statistics or () if isinstance(each, Indicators))
    values = sum(each.rows for each in indicators if not each.by_distance)
    cells, features = job.assumed.cells, len(job.prior.space)
    nodes = 0 if in_closed_form(job) else (GROUPS * draws + features) * (cells + features)
    return components * (cells + nodes) + (cells + components) * values


def numbers_work(job: InferenceQuery) -> int:
    """About how many numbers one conversation takes in one cell, if two numbers are stated."""
    doubted = isinstance(first := job.assumed.channels[0], StatedNumbers) and first.epsilons.any()
    return 100 * _widths(job, 4 if doubted else 1, _FEWEST_DRAWS) // job.assumed.cells


def condition_on_numbers(job: InferenceQuery, turns: Sequence[Turn]) -> Iterator[Posteriors]:
    prior, n = job.prior, len(turns[0].said)
    assert prior.latent is not None
    stated, doubted = len(prior.latent.heard), 0
    for turn in turns:
        _require_true_numbers(prior, turn)
        said = _stated(turn).T.copy()
        stated += int(said.sum(0).max())
        if isinstance(first := turn.likelihood.channels[0], StatedNumbers):
            doubted += int(said[first.epsilons.any(0).numpy()].sum(0).max())
    components = 2 ** (doubted + sum(epsilon > 0 for _, _, epsilon in prior.latent.heard))
    draws = _FEWEST_DRAWS << max(0, 9 - (n * components - 1).bit_length())
    draws = min(draws, _MOST_DRAWS)
    width = _widths(job, components, draws) + components * stated**2
    what = f"Weighing which of {stated} numbers are true"
    require_memory(6 * width, what, _INSTEAD)
    require_work(10 * n * width, what, _INSTEAD)
    for block in in_blocks(turns, -(-width // job.assumed.cells), 2 * BLOCK):
        yield NumberPosteriors(prior, prior.latent.on(prior.space), block, draws)


def _require_true_numbers(prior: Joint, turn: Turn) -> None:
    """Refuse an assumed speaker who may state a false number, as draws take each to be true."""
    if isinstance(turn.likelihood.channels[0], StatedNumbers | BestNumbers):
        return
    said = turn.said[:100]
    states = prior.sample(_sobol_points(len(prior.space), _FEWEST_DRAWS)[: len(said)])
    false = ((said != OMITTED) & (said != states)).any(1)
    if turn.likelihood.log_prob(states, said)[:, false].isfinite().any():
        raise InputError(
            "With a Gaussian prior, an assumed speaker must state only true numbers. To doubt "
            "them, give the listener a fixed epsilon=."
        )
