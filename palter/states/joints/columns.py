"""One feature of a mixture: its distribution in each of the mixture's members."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding, pad

from palter._core.tensors import (
    LOG_TINY,
    cumulative,
    draw,
    finite,
    logsumexp_by,
    real,
    runs_of,
    zeros,
)

#: From this many shared distributions, as in a copula, they are summed by matrix products.
_MANY_SPREADS = 8


@dataclass(frozen=True, eq=False)
class Column:
    """Each member takes one of a few parts, and a part is a single value or a shared distribution.

    `parts` is `[member, k]`, and `logs` holds the log probability of taking each. With V values, a
    part below V is that value, and part V + b is the distribution whose logs are `spreads[b]`. So
    a filled cell of a table is one value, an empty cell is its column's distribution, and neither
    takes room for every value.
    """

    parts: Tensor
    logs: Tensor
    spreads: Tensor

    @classmethod
    def certain(cls, parts: Tensor, spreads: Tensor) -> "Column":
        """Each member takes just one of `[member]` parts."""
        return cls(parts[:, None], zeros(1, 1).expand(len(parts), 1), spreads)

    @classmethod
    def of_logs(cls, logs: Tensor) -> "Column":
        """From each member's whole distribution, as `[member, value]` log probabilities."""
        size = logs.shape[1]
        return cls(torch.arange(size).expand_as(logs), logs, zeros(0, size))

    @property
    def size(self) -> int:
        """The number of values."""
        return self.spreads.shape[1]

    @property
    def known(self) -> bool:
        """Whether each member has a single value."""
        return self.parts.shape[1] == 1 and not len(self.spreads)

    @cached_property
    def least_log(self) -> float:
        """A lower bound on the log probability of any value that a member can take."""
        return sum(float(finite(t).min()) for t in (self.logs, self.spreads) if t.numel())

    def members(self, chosen: Tensor | slice) -> "Column":
        """The column of some members."""
        return Column(self.parts[chosen], self.logs[chosen], self.spreads)

    def weigh(self, evidence: Tensor) -> Tensor:
        """Each member's log total under `[value, batch]` log weights, as `[member, batch]`."""
        terms = self._terms(evidence)
        return terms[:, 0] if terms.shape[1] == 1 else terms.logsumexp(1)

    def mix(self, weights: Tensor, evidence: Tensor | None = None) -> Tensor:
        """The `[value, batch]` distribution of members with `[member, batch]` weights.

        Each member is first conditioned on the `[value, batch]` evidence, if there is any.
        """
        totals = weights.new_zeros(self.size + len(self.spreads), weights.shape[1])
        if self.parts.shape[1] == 1:
            totals.index_add_(0, self.parts[:, 0], weights)
        else:
            shares = self.logs[..., None] if evidence is None else self._terms(evidence)
            pairs = zip(self.parts.T, _normalised(shares, 1).exp().unbind(1), strict=True)
            for parts, share in pairs:
                totals.index_add_(0, parts, weights * share)
        own, shared = totals[: self.size], totals[self.size :]
        if evidence is None:
            return own.addmm(self._probs.T, shared)
        if (scaled := self._scaled(evidence)) is not None:
            fits = (self._probs @ scaled[0]).clamp_(min=math.exp(LOG_TINY))
            return own.add(scaled[0] * (self._probs.T @ (shared / fits)))
        spreads = _normalised(self.spreads[..., None] + evidence, 1).exp_()
        return own.add((spreads * shared[:, None]).sum(0))

    def given(self, evidence: Tensor) -> "Column":
        """Each member conditioned on `[value]` log weights."""
        logs = _normalised(self._terms(evidence[:, None])[..., 0], 1)
        return Column(self.parts, logs, _normalised(self.spreads + evidence, 1))

    def loosened(self, keep: float, marginal: Tensor) -> "Column":
        """Each member keeps its value with probability `keep`, or else draws from `marginal`."""
        kept, redrawn = real([keep, 1 - keep]).log()
        last = torch.full((len(self.parts), 1), self.size + len(self.spreads))
        parts, spreads = torch.cat([self.parts, last], 1), [self.spreads, marginal.log()[None]]
        logs = torch.cat([self.logs + kept, redrawn.expand(len(last), 1)], 1)
        return Column(parts, logs, torch.cat(spreads))

    def recoded(self, codes: Tensor, size: int) -> "Column":
        """The column with each value v renamed `codes[v]`, of `size` values. Some may merge."""
        parts = torch.cat([codes, size + torch.arange(len(self.spreads))])[self.parts]
        return Column(parts, self.logs, logsumexp_by(self.spreads, codes, size))

    def within(self, classes: Tensor, chosen: Tensor) -> "Column":
        """Each member conditioned on its value being in its `chosen` one of `[value]` classes."""
        n = int(classes.max()) + 1
        if n == self.size:
            return Column.certain(classes.argsort()[chosen], zeros(0, self.size))
        inside = self.spreads[:, None] + real(classes == torch.arange(n)[:, None]).log()
        # Distribution b within class c becomes distribution b × n + c.
        shared = self.parts >= self.size
        narrowed = self.size + (self.parts - self.size) * n + chosen[:, None]
        parts = torch.where(shared, narrowed, self.parts)
        fits = real(shared | (classes[self.parts.clamp(max=self.size - 1)] == chosen[:, None]))
        masses = torch.cat([zeros(self.size), inside.logsumexp(-1).flatten()])
        logs = _normalised(self.logs + fits.log() + masses[parts], 1)
        return Column(parts, logs, _normalised(inside.flatten(0, 1), 1))

    def log_probs(self) -> Tensor:
        """Each member's whole distribution, as `[member, value]`."""
        total = zeros(len(self.parts), self.size) - torch.inf
        for parts, logs in zip(self.parts.T, self.logs.T, strict=True):
            part = real(parts[:, None] == torch.arange(self.size)).log_()
            shared = parts >= self.size
            part[shared] = self.spreads[parts[shared] - self.size]
            total = torch.logaddexp(total, part + logs[:, None])
        return total

    def as_sparse(self) -> sparse.csr_matrix:
        """Each member's probability of taking each part, as `[member, part]`."""
        members, k = self.parts.shape
        entries = self.logs.exp().flatten(), self.parts.flatten(), k * torch.arange(members + 1)
        shape = members, self.size + len(self.spreads)
        return sparse.csr_matrix(tuple(each.numpy() for each in entries), shape)

    @cached_property
    def ways(self) -> Tensor:
        """At most how many values each member can take."""
        return (self._ways_by_part[self.parts] * self.logs.isfinite()).sum(1).clamp(max=self.size)

    @property
    def _ways_by_part(self) -> Tensor:
        return pad(self.spreads.isfinite().sum(1), (self.size, 0), value=1)

    def means(self, values: Tensor) -> Tensor:
        """Each member's expectation of `[row, value]` functions, as `[row, member]`."""
        by_part = torch.cat([values, values @ self._probs.T], 1)
        return (by_part[:, self.parts] * self.logs.exp()).sum(-1)

    def outcomes(self) -> tuple[Tensor, Tensor, Tensor]:
        """Each value that each member can take: the member, the value and its log probability."""
        member, k = self.logs.isfinite().nonzero(as_tuple=True)
        which, values = self.spreads.isfinite().nonzero(as_tuple=True)
        pairs, entry = runs_of(self._ways_by_part, self.parts[member, k])
        logs = pad(self.spreads[which, values], (self.size, 0))
        values = torch.cat([torch.arange(self.size), values])
        logs = self.logs[member, k][pairs] + logs[entry]
        member, values = member[pairs], values[entry]
        if self.parts.shape[1] == 1:
            return member, values, logs
        keys, place = (member * self.size + values).unique(return_inverse=True)
        return keys // self.size, keys % self.size, logsumexp_by(logs, place, len(keys))

    def sample(self, members: Tensor, uniforms: Tensor) -> Tensor:
        """A value for each of `[n]` members, from `[n]` uniform numbers."""
        k = torch.zeros_like(members)
        if self.parts.shape[1] > 1:
            k, uniforms = draw_and_reuse(self._cdfs[0], members, uniforms)
        values = self.parts[members, k]
        if (shared := values >= self.size).any():
            values[shared] = draw(self._cdfs[1], values[shared] - self.size, uniforms[shared])
        return values

    @cached_property
    def _cdfs(self) -> tuple[Tensor, Tensor]:
        return cumulative(self.logs.exp()), cumulative(self.spreads.exp())

    def _terms(self, evidence: Tensor) -> Tensor:
        """Each part's log probability plus its log evidence, as `[member, k, batch]`."""
        if (scaled := self._scaled(evidence)) is None:
            shared = (self.spreads[..., None] + evidence).logsumexp(1)
        else:
            shared = (self._probs @ scaled[0]).log_() + scaled[1]
        return embedding(self.parts, torch.cat([evidence, shared])).add_(self.logs[..., None])

    @cached_property
    def _probs(self) -> Tensor:
        return self.spreads.exp()

    def _scaled(self, evidence: Tensor) -> tuple[Tensor, Tensor] | None:
        """Evidence as weights and their log scale, if a matrix product is quicker and is safe."""
        if len(self.spreads) < _MANY_SPREADS or evidence.requires_grad:
            return None
        peak = finite(evidence.amax(0))
        least = finite(evidence - peak).min() + self.least_log
        return ((evidence - peak).exp_(), peak) if least > LOG_TINY else None

    def to(self, device: torch.device) -> "Column":
        """The column on a device."""
        if self.parts.device == device:
            return self
        return Column(self.parts.to(device), self.logs.to(device), self.spreads.to(device))


def draw_and_reuse(cdf: Tensor, rows: Tensor, uniforms: Tensor) -> tuple[Tensor, Tensor]:
    """`draw`, and where each uniform fell within its outcome, which is a fresh uniform number."""
    found = draw(cdf, rows, uniforms)
    low = torch.where(found > 0, cdf[rows, found - 1], 0.0)
    return found, ((uniforms - low) / (cdf[rows, found] - low)).clamp_(0, 1 - 2**-53)


def _normalised(logs: Tensor, dim: int) -> Tensor:
    """`log_softmax`, except that where all is impossible it stays so, and is not NaN."""
    return logs - finite(logs.logsumexp(dim, keepdim=True))
