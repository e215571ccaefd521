"""The channels in which numbers are stated, which have far too many values for any table."""

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from palter._core.errors import InputError
from palter._core.tensors import padded, real, zeros
from palter.states.features import OMITTED, Scope
from palter.states.language import Language
from palter.states.likelihoods.computed_channels import Choices, ComputedChannel, Listed
from palter.states.partition import Partition


@dataclass(frozen=True, eq=False)
class StatedNumbers(ComputedChannel):
    """The `[cell, number]` ε of the slots that state `numbers`, for a prior with a `Latent`.

    Its weights depend on the prior's marginals, so only the kernel for numbers can apply them.
    """

    numbers: Scope
    epsilons: Tensor

    @property
    def slots(self) -> Scope:
        return self.numbers

    @property
    def cells(self) -> int:
        return len(self.epsilons)

    def cell(self, number: int) -> ComputedChannel:
        return StatedNumbers(self.language, self.numbers, self.epsilons[number, None])

    @property
    def state_partition(self) -> Partition:
        return Partition(self.language.space, {})

    def cross(self, said: Tensor, states: Tensor) -> Tensor:
        if (said[:, list(self.numbers)] != OMITTED).any():
            self.options_in(states)
        return zeros(self.cells, 1, len(said), len(states))

    def options_in(self, states: Tensor) -> Tensor:
        raise InputError(
            "Exact numbers cannot be weighed here, with a Gaussian prior or a copula. Speak in "
            "ranges, with vocabulary=Claims(...)."
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class BestNumbers(Listed):
    """States the `k` features with the greatest `[feature, value]` merits. Ties go to the first.

    A feature's merit is its number times its sign, and a sign of 0 means that it is never stated.
    """

    k: int
    signs: Tensor
    merits: Tensor

    @classmethod
    def of(cls, language: Language, k: int, signs: Tensor) -> "BestNumbers":
        space, scope = language.space, signs.nonzero()[:, 0].tolist()
        each = [real([-math.inf] * size) for size in space.shape]
        for i in scope:
            each[i] = signs[i] * real(space.numbers_of(space[i].name))
        merits = torch.stack(padded(each, max(space.shape) + 1))
        merits[:, OMITTED] = -math.inf
        choose = functools.partial(_choices, k, merits)
        return cls(language, Partition.whole(space, scope), choose, k=k, signs=signs, merits=merits)

    def draw(self, states: Tensor, member: Tensor, uniforms: Tensor) -> Tensor:
        return _best(self.k, self.merits, states)

    def log_at(self, states: Tensor, said: Tensor, member: Tensor) -> Tensor:
        agrees = (_best(self.k, self.merits, states) == said).all(-1)
        return (real(agrees).log() + 0 * member)[None]

    def ceilings(self, said: Tensor) -> Tensor:
        """The most merit that each feature can have, given `[n, feature]` utterances."""
        stated = self.merits[torch.arange(len(self.merits)), said].where(said != OMITTED, math.inf)
        free = (said != OMITTED) | (self.signs == 0)
        return stated.amin(-1, keepdim=True).expand_as(stated).masked_fill(free, math.inf)


def _choices(k: int, merits: Tensor, states: Tensor) -> Choices:
    return Choices.of(torch.arange(len(states)), _best(k, merits, states), zeros(len(states)))


def _best(k: int, merits: Tensor, states: Tensor) -> Tensor:
    """What is said in `[..., feature]` states."""
    # An empty cell reads the last merit of the feature before, which is −inf like its own.
    left = merits.take(states + merits.shape[1] * torch.arange(len(merits)))
    said = torch.full_like(states, OMITTED)
    for _ in range(k):
        merit, best = left.max(-1, keepdim=True)
        codes = states.gather(-1, best).where(merit > -math.inf, said.gather(-1, best))
        said.scatter_(-1, best, codes)
        left.scatter_(-1, best, -math.inf)
    return said
