"""The normaliser of a strategic speaker who may say anything, without a list of all it may say.

exp(logit) = left[u₁, s₁] · middle[u₁, u₂] · right[u₂, s₂] · exp(peak), over the two halves of the
utterance u and of the state s. That makes the normalisers of all states two matrix products.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core.tensors import cumulative, draw, real, zeros
from palter.inference.fitting.parameters import with_axis
from palter.inference.fitting.speech_log import Cases
from palter.inference.incentives import Incentives
from palter.inference.sampling.density import Sites
from palter.states.factors import halves
from palter.states.features import OMITTED, unravel
from palter.states.language import Language


@dataclass(frozen=True, eq=False)
class Halves:
    """For a `language` whose slots are its features, and sites `[draw, person]`."""

    incentives: Incentives
    language: Language

    def normalisers(self, sites: Sites) -> Tensor:
        """ln Σ exp(logit) over the utterances, as `[draw, person × state]`."""
        left, middle, right, peak = self._parts(sites)
        return ((left.mT @ middle @ right).log() + peak).flatten(1)

    def sample(self, sites: Sites, cases: Cases, uniforms: Tensor) -> Tensor:
        """Draw the first half of each utterance, and then the second given the first."""
        left, middle, right, _ = (t[0] for t in self._parts(with_axis(sites, 0)))
        space = self.language.space
        first, second = (space.index(cases.states, scope) for scope in halves(space))
        who, rows = cases.who, torch.arange(len(cases))
        weights = left[who, :, first] * (middle @ right)[who, :, second]
        start = draw(cumulative(weights), rows, uniforms[:, 0])
        end = draw(cumulative(middle[who, start] * right[who, :, second]), rows, uniforms[:, 1])
        return unravel(start * right.shape[1] + end, self._shifts.shape) + OMITTED

    def _parts(self, sites: Sites) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        names = "push", "lie_penalty", "length_penalty"
        push, lie, length = (sites[name][..., None, None] for name in names)
        left, right = ((lie * gap + length * size).exp() * ok for gap, size, ok in self._costs)
        shifts = self._shifts.reshape(left.shape[-2], -1)
        weight = push / self.incentives.spread
        peak = torch.maximum(*(weight.detach() * end for end in shifts.aminmax()))
        return left, (weight * shifts).sub_(peak).exp_(), right, peak

    @cached_property
    def _shifts(self) -> Tensor:
        """How far each utterance moves the listener, with an axis for each slot's options."""
        shape = [size + 1 for size in self.language.slots.shape]
        said = unravel(torch.arange(math.prod(shape)), shape) + OMITTED
        return self.incentives.shifts[self.incentives.menu.find(said)].reshape(shape)

    @cached_property
    def _costs(self) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each half of an utterance, its distance from the truth and its length, both negated.

        They are `[option, combination]` and `[option, 1]`. Last comes whether it may be said.
        """
        usable = self.incentives.rules.usable(self.incentives.listener._language)
        costs, each = [], usable.split(self.language.slots.shape)
        for slots in halves(self.language.slots):
            distance, length, allowed = zeros(1, 1), zeros(1), zeros(1) + 1
            for slot in slots:
                false = real(~self.language.each[slot].truth.table)
                gap = pad(self.incentives.steps.get(slot, false), (0, 0, 1, 0))
                distance = (distance[:, None, :, None] + gap[:, None]).flatten(2).flatten(0, 1)
                length = (length[:, None] + (torch.arange(len(gap)) > 0)).flatten()
                allowed = allowed.kron(pad(real(each[slot]), (1, 0), value=1.0))
            costs.append((-distance, -length[:, None], allowed[:, None]))
        return costs
