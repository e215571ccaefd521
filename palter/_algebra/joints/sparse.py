"""A distribution over many features, each of which is coupled to only a few others."""

from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor

from palter._algebra.bucket_tree import Elimination
from palter._algebra.features import FeatureSpace, Scope, unravel
from palter._algebra.joints.factored import FactoredJoint
from palter._algebra.networks import Conditional, cumulated, sample_network
from palter._algebra.tensors import BLOCK, real, zeros
from palter._core.limits import require_memory


class SparseJoint(FactoredJoint):
    """Answers exactly, by variable elimination, and never lists the states."""

    @property
    def _plan(self) -> Elimination:
        assert self.elimination is not None
        return self.elimination

    def log_prob(self, states: Tensor) -> Tensor:
        return self.log_weight(states) - self._plan.log_z

    @cached_property
    def marginals(self) -> Tensor:
        return self.under_evidence(self._plan.nothing())[1][..., 0]

    def marginal(self, scope: Scope) -> Tensor:
        size = self.space.size(scope)
        require_memory(
            4 * size * self._plan.cost, f"The joint table of {len(scope)} features", "Use fewer."
        )
        values = unravel(torch.arange(size), [self.space.shape[i] for i in scope])
        return self._probs(_clamped(self.space, torch.tensor([scope]).long(), values))

    def prob(self, allowed: Mapping[int, Tensor]) -> Tensor:
        evidence = zeros(len(self.space), max(self.space.shape), 1)
        for position, mask in allowed.items():
            evidence[position, : len(mask), 0] = real(mask).log()
        return self._probs(evidence)[0]

    def _probs(self, evidence: Tensor) -> Tensor:
        return (self._plan.forward(evidence, keep=False)[0] - self._plan.log_z).exp().clamp(max=1.0)

    def pairs(self) -> Tensor:
        shape, parts = self.marginals.shape, []
        for cells in torch.arange(shape.numel()).split(max(1, 16 * BLOCK // self._plan.cost)):
            evidence = _clamped(
                self.space, *(each[:, None] for each in torch.unravel_index(cells, shape))
            )
            parts.append(self.under_evidence(evidence)[1])
        return (torch.cat(parts, -1) * self.marginals.flatten()).reshape(*shape, *shape)

    def sample(self, uniforms: Tensor) -> Tensor:
        return sample_network(self.space, self._cdfs, uniforms)

    @cached_property
    def _cdfs(self) -> list[Conditional]:
        return cumulated(self._plan.network())


def _clamped(space: FeatureSpace, features: Tensor, values: Tensor) -> Tensor:
    """Evidence that fixes `[batch, ·]` features at their values."""
    evidence = zeros(len(space), max(space.shape), len(values))
    cases = torch.arange(len(values))[:, None]
    evidence[features, :, cases] = -torch.inf
    evidence[features, values, cases] = 0.0
    return evidence
