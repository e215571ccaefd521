"""An `epsilon` listener's beliefs as functions of ε.

Given how many of its statements are false, what an utterance implies does not depend on ε. So once
each such number has its probability and its expectations, any ε only reweighs them.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._algebra.partition import Partition
from palter._algebra.statistics import Statistic
from palter._algebra.tensors import BLOCK, real, zeros
from palter._core.limits import count, require_time
from palter.models.listener import Listener

_SECONDS = 2e-8


@dataclass(frozen=True, eq=False)
class FalseCounts:
    """`masses` is `[utterance, number false]`, in proportion at ε = ½. `sums` is that times the
    `[…, row]` means.
    """

    masses: Tensor
    sums: Tensor

    @staticmethod
    def seconds(listener: Listener, utterances: int) -> float:
        work = utterances * listener._language.kinds.size * len(listener._language.slots)
        return _SECONDS * min(work, 10**200)

    @classmethod
    def of(cls, listener: Listener, said: Tensor, statistics: Sequence[Statistic]) -> "FalseCounts":
        """For `[utterance, slot]` codes, and the expectations of the rows of some statistics."""
        language, prior = listener._language, listener.prior._joint
        what = f"Weighing {count(len(said))} different utterances"
        require_time(cls.seconds(listener, len(said)), what, "Use fewer features.")
        kinds = functools.reduce(Partition.__and__, (s.kinds for s in statistics), language.kinds)
        states, probs = prior.kinds(kinds)
        rows = [*(statistic.at(states) for statistic in statistics), zeros(1, len(states)) + 1]
        table, numbers = (torch.cat(rows) * probs).T, len(language.slots) + 1
        # The last row of each, which `OMITTED` picks, is for an omission, and that is never false.
        false = [pad(real(~t.at(states, prior.space)), (0, 0, 0, 1)) for t in language.truths]
        parts = []
        for some in said.split(max(1, BLOCK // (len(states) * numbers))):
            lies, logs = zeros(), zeros()
            for slot, (each, claims) in enumerate(zip(false, some.T, strict=True)):
                lies, logs = (
                    lies + each[claims],
                    logs + each[claims] * math.log(language.doubt(slot)),
                )
            matches = lies[:, None] == torch.arange(numbers)[:, None]
            parts.append((matches * logs.exp()[:, None]) @ table)
        totals = torch.cat(parts)
        return cls(totals[..., -1], totals[..., :-1])

    def means(self, epsilons: Tensor) -> Tensor:
        """The expectations at `[n]` values of ε, as `[n, utterance, row]`."""
        tilt = epsilons.logit()[:, None] * torch.arange(self.masses.shape[1])
        shares = (self.masses.log()[:, None] + tilt).softmax(-1)
        return (shares @ (self.sums / self.masses[..., None].clamp(min=1e-300))).transpose(0, 1)

    def zeros(self) -> Tensor:
        """Every ε at which an expectation is 0, as the roots of polynomials in ε / (1 − ε)."""
        terms = self.sums.transpose(1, 2).flatten(0, 1)
        terms = terms.where(terms.abs() > 1e-14 * terms.abs().amax(-1, keepdim=True), 0.0)
        terms = terms[(terms > 0).any(-1) & (terms < 0).any(-1)]
        degrees = ((terms != 0) * torch.arange(terms.shape[1])).amax(-1)
        found = [zeros(0)]
        for degree in degrees.unique().tolist():
            some = terms[degrees == degree]
            companion = real(torch.eye(degree)).roll(1, 0).repeat(len(some), 1, 1)
            companion[:, :, -1] = -some[:, :degree] / some[:, degree, None]
            roots = torch.linalg.eigvals(companion).flatten()
            found.append(roots.real[(roots.real > 0) & (roots.imag.abs() < 1e-9)])
        odds = torch.cat(found)
        return odds / (1 + odds)
