"""A speaker who chooses from a menu of utterances by softmax."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from palter._algebra.computed_channels import ComputedChannel
from palter._algebra.features import OMITTED
from palter._algebra.menu import Menu
from palter._algebra.partition import Partition
from palter._algebra.tensors import BLOCK, LOG_TINY, TIE, ByContent, distinct_rows, finite, real
from palter._core.immutable import memoised_recently
from palter._core.limits import count, require_memory


@dataclass(frozen=True, eq=False)
class OnMenu(ComputedChannel):
    """A softmax choice from a menu: P(u | s) ∝ exp(rationality · utility).

    `utilities(places, states)` gives `[member, u, n]`, with −inf for what may not be said. At an
    infinite rationality, the utterances within `tie` of the best share equally.
    """

    menu: Menu
    kinds: Partition
    utilities: Callable[[Tensor, Tensor], Tensor]
    rationality: float
    tie: float = TIE
    speakers: int = 1

    @property
    def members(self) -> int:
        return self.speakers

    @property
    def told_apart(self) -> Partition:
        return self.kinds

    def options_in(self, states: Tensor) -> Tensor:
        what = f"A list of {count(len(self.menu))} utterances"
        require_memory(3 * len(self.menu) * len(self.slots), what, "Set a lower budget=.")
        return self._options

    @cached_property
    def _options(self) -> Tensor:
        return distinct_rows(self.menu.said())[0]

    def cross(self, said: Tensor, states: Tensor) -> Tensor:
        places = self.menu.find(said)
        utilities = self.utilities(places.clamp(min=0), states)
        if torch.equal(places.sort().values, torch.arange(len(self.menu))):
            peak, log_total = self._normalised(utilities)
        else:
            peak, log_total = self._normalisers(ByContent(states))
        logs = self._logits(utilities - peak) - log_total
        return logs.masked_fill_(places[:, None] == OMITTED, -math.inf)[None]

    @memoised_recently
    def _normalisers(self, states: ByContent) -> tuple[Tensor, Tensor]:
        everything = torch.arange(len(self.menu))
        blocks = states.tensor.split(max(1, 2 * BLOCK // (self.members * len(self.menu))))
        parts = [self._normalised(self.utilities(everything, some)) for some in blocks]
        peaks, totals = zip(*parts, strict=True)
        return torch.cat(peaks, -1), torch.cat(totals, -1)

    def _normalised(self, utilities: Tensor) -> tuple[Tensor, Tensor]:
        """The highest utility in each state, and the log total of the weights below that."""
        peak = utilities.detach().amax(1, keepdim=True)
        return peak, self._logits(utilities - peak).logsumexp(1, keepdim=True)

    def _logits(self, shortfalls: Tensor) -> Tensor:
        if self.rationality == math.inf:
            return real(shortfalls >= -self.tie).log_()
        ruled_out = shortfalls.isneginf()
        logits = self.rationality * finite(shortfalls)
        return logits.masked_fill_(ruled_out, LOG_TINY if logits.requires_grad else -math.inf)
