"""A distribution over many features, each of which is coupled to only a few others."""

from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor

from palter._core.limits import require_memory
from palter._core.tensors import real, zeros
from palter.states.features import Scope, unravel
from palter.states.joints.bucket_tree import Elimination
from palter.states.joints.factored import FactoredJoint, clamped
from palter.states.joints.networks import Conditional, cumulated, sample_network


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
        what = f"The joint table of {len(scope)} features"
        require_memory(4 * size * self._plan.cost, what, "Use fewer.")
        values = unravel(torch.arange(size), [self.space.shape[i] for i in scope])
        return self._probs(clamped(self.space, torch.tensor([scope]).long(), values))

    def prob(self, allowed: Mapping[int, Tensor]) -> Tensor:
        evidence = zeros(len(self.space), max(self.space.shape), 1)
        for position, mask in allowed.items():
            evidence[position, : len(mask), 0] = real(mask).log()
        return self._probs(evidence)[0]

    def _probs(self, evidence: Tensor) -> Tensor:
        return (self._plan.forward(evidence, keep=False)[0] - self._plan.log_z).exp().clamp(max=1.0)

    def sample(self, uniforms: Tensor) -> Tensor:
        return sample_network(self.space, self._cdfs, uniforms)

    @cached_property
    def _cdfs(self) -> list[Conditional]:
        return cumulated(self._plan.network())
