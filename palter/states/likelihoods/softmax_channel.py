"""A speaker who chooses from a menu of utterances by softmax."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from palter._core.immutable import memoised_recently
from palter._core.limits import count, require_memory
from palter._core.tensors import (
    BLOCK,
    LOG_TINY,
    TIE,
    ByContent,
    distinct_rows,
    finite,
    real,
    zeros,
)
from palter.states.features import OMITTED
from palter.states.likelihoods.computed_channels import ComputedChannel
from palter.states.partition import Partition
from palter.states.utterance_set import UtteranceSet


@dataclass(frozen=True, eq=False)
class OnMenu(ComputedChannel):
    """A softmax choice from a menu: P(u | s) ∝ exp(rationality · utility).

    `utilities(places, states)` gives `[member, u, n]`, with −inf for what may not be said. At an
    infinite rationality, the utterances within `tie` of the best share equally. At a rationality of
    1, `log_totals(states)` may give a quicker way to the `[member, n]` log normalisers.
    """

    menu: UtteranceSet
    kinds: Partition
    utilities: Callable[[Tensor, Tensor], Tensor]
    rationality: float
    tie: float = TIE
    speakers: int = 1
    log_totals: Callable[[Tensor], Tensor] | None = None

    @property
    def members(self) -> int:
        return self.speakers

    @property
    def state_partition(self) -> Partition:
        return self.kinds

    def options_in(self, states: Tensor) -> Tensor:
        what = f"A list of {count(len(self.menu))} utterances"
        require_memory(3 * len(self.menu) * len(self.slots), what, "Set a lower budget=.")
        return distinct_rows(self.menu.said())[0]

    def cross(self, said: Tensor, states: Tensor) -> Tensor:
        places = self.menu.find(said)
        utilities = self.utilities(places.clamp(min=0), states)
        if torch.equal(places.sort().values, torch.arange(len(self.menu))):
            return self._shifted(utilities)[1].log_softmax(1)[None]
        peak, log_total = self._normalisers(ByContent(states))
        logs = choice_logits(utilities - peak, self.rationality, self.tie) - log_total
        return logs.masked_fill_(places[:, None] == OMITTED, -math.inf)[None]

    @memoised_recently
    def _normalisers(self, states: ByContent) -> tuple[Tensor, Tensor]:
        if self.log_totals is not None:
            return zeros(1, 1, 1), self.log_totals(states.tensor)[:, None]
        everything = torch.arange(len(self.menu))
        blocks = states.tensor.split(max(1, 2 * BLOCK // (self.members * len(self.menu))))
        parts = (self._shifted(self.utilities(everything, some)) for some in blocks)
        peaks, totals = zip(*((p, each.logsumexp(1, True)) for p, each in parts), strict=True)
        return torch.cat(peaks, -1), torch.cat(totals, -1)

    def _shifted(self, utilities: Tensor) -> tuple[Tensor, Tensor]:
        """The highest utility in each state, and the logits of the choices below that."""
        peak = utilities.detach().amax(1, keepdim=True)
        return peak, choice_logits(utilities - peak, self.rationality, self.tie)


def choice_logits(shortfalls: Tensor, rationality: float, tie: float | Tensor) -> Tensor:
    """The logits of choices whose utilities fall so far short of the best. −inf is never chosen."""
    if rationality == math.inf:
        return real(shortfalls >= -tie).log_()
    if isinstance(rationality, float) and rationality == 1:
        differentiated = shortfalls.requires_grad
        return shortfalls.nan_to_num(math.nan, neginf=LOG_TINY) if differentiated else shortfalls
    logits = rationality * finite(shortfalls)
    never = LOG_TINY if logits.requires_grad else -math.inf
    return logits.masked_fill_(shortfalls.isneginf(), never)
