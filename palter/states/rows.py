"""Weighted states, and Bayes' rule on them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from palter._core.tensors import logsumexp_by, relative_weights
from palter.states.partition import Partition


@dataclass(frozen=True, eq=False)
class Rows:
    """`[n, feature]` states with `[*batch, n]` log weights, which need not be normalised.

    The batch may be of priors, values of ε, utterances or a fit's draws. A posterior is the prior's
    own rows with other weights, so `reweight` is Bayes' rule, and `mean` is then a matrix product.
    """

    states: Tensor
    log_weights: Tensor

    def __len__(self) -> int:
        return self.log_weights.shape[-1]

    def reweight(self, log_likelihood: Tensor) -> "Rows":
        """The rows given some evidence, whose `[*batch, n]` log likelihood may widen the batch."""
        return Rows(self.states, self.log_weights.to(log_likelihood.device) + log_likelihood)

    @cached_property
    def _scaled(self) -> tuple[Tensor, Tensor, Tensor]:
        """The weights over the greatest of them, their sum, and the log of that greatest."""
        weights, peak = relative_weights(self.log_weights)
        return weights, weights.sum(-1, keepdim=True), peak

    @property
    def log_total(self) -> Tensor:
        """The log of the total weight, as `[*batch]`: after `reweight`, that of the evidence."""
        _, total, peak = self._scaled
        return (total.log() + peak)[..., 0]

    @cached_property
    def probs(self) -> Tensor:
        """The normalised weights. Where the evidence is impossible, they are all 0."""
        weights, total, _ = self._scaled
        return weights / total.clamp(min=1)

    def mean(self, values: Tensor) -> Tensor:
        """The expectations `[*batch, row]` of `[..., row, n]` values, or 0 if impossible."""
        weights, total, _ = self._scaled
        return weights @ values.mT.to(weights.device) / total.clamp(min=1)

    def means_after(self, tables: Tensor, shares: Tensor, values: Tensor) -> Tensor:
        """The `[batch, evidence, row]` expectations after each evidence, or NaN if impossible.

        The likelihood is a sum of `[k, evidence, n]` tables, times `[batch, k]` shares. All of the
        batch and the evidence then take one matrix product.
        """
        weights = self._scaled[0][:, None]
        sums = torch.cat([weights * values, weights], 1) @ tables.flatten(0, 1).T
        sums = (sums.unflatten(-1, tables.shape[:2]) * shares[:, None, :, None]).sum(2).mT
        return sums[..., :-1] / sums[..., -1:]

    def group_by(self, kinds: Partition) -> tuple["Rows", Tensor]:
        """A row for each kind of state that occurs, and the place of each row among those."""
        examples, place = kinds.group(self.states)
        return Rows(examples, logsumexp_by(self.log_weights, place, len(examples))), place
