"""Every way to fill in the unknown cells of some states."""

from dataclasses import dataclass

import torch
from torch import Tensor

from palter._core.limits import count, require_memory
from palter._core.tensors import draw_within, finite, logsumexp_by, real
from palter.states.features import OMITTED, FeatureSpace


@dataclass(frozen=True, eq=False)
class Completions:
    """The whole `states` that complete `n` partial ones. `rows` says which each completes."""

    rows: Tensor
    states: Tensor
    n: int

    @classmethod
    def of(cls, space: FeatureSpace, partial: Tensor) -> "Completions":
        ways = torch.where(partial == OMITTED, real(space.shape), 1.0).prod(-1).sum()
        total = int(ways.clamp(max=1e300))
        what = f"Summing over the {count(total)} ways to fill in the unknown cells"
        instead = "Use fewer features, or leave out the rows with the most empty cells."
        require_memory(3 * total * len(space), what, instead)
        rows, states = torch.arange(len(partial)), partial
        for position in (partial == OMITTED).any(0).nonzero()[:, 0].tolist():
            unknown = states[:, position] == OMITTED
            copies = torch.where(unknown, space.shape[position], 1)
            parent = torch.repeat_interleave(copies)
            value = torch.arange(len(parent)) - (copies.cumsum(0) - copies)[parent]
            rows, states = rows[parent], states[parent]
            states[:, position] = torch.where(unknown[parent], value, states[:, position])
        return cls(rows, states, len(partial))

    def logsumexp(self, logs: Tensor) -> Tensor:
        """Sum `[..., completion]` log weights for each partial state, giving `[..., n]`."""
        return logs if len(self.rows) == self.n else logsumexp_by(logs, self.rows, self.n)

    def log_softmax(self, logs: Tensor) -> Tensor:
        """Normalise `[m]` log weights among the completions of each partial state."""
        return logs - finite(self.logsumexp(logs))[self.rows]

    def draw(self, logs: Tensor, rows: Tensor, uniforms: Tensor) -> Tensor:
        """The place of a completion for each of some partial states, by `[m]` log weights."""
        return draw_within(self.log_softmax(logs).exp(), self.rows, rows, uniforms)
