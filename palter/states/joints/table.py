"""A distribution over few enough states to list them all."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

from torch import Tensor

from palter.states.factors import Factor, all_marginals
from palter.states.features import FeatureSpace
from palter.states.joints.factored import FactoredJoint
from palter.states.joints.joint import Joint
from palter.states.joints.networks import Conditional, chain_rule, cumulated, sample_network


class TableJoint(FactoredJoint):
    """Answers by summing a table of every state's probability."""

    @classmethod
    def of_table(
        cls, space: FeatureSpace, log_table: Tensor, replicas: tuple[Joint, ...] = ()
    ) -> Self:
        """From each state's log probability, up to a constant."""
        return cls(space, (Factor(space.everything, log_table),), replicas=replicas)

    def log_prob(self, states: Tensor) -> Tensor:
        return self.log_table[self.space.index(states)]

    @cached_property
    def marginals(self) -> Tensor:
        return all_marginals(self.table, self.space)

    def prob(self, allowed: Mapping[int, Tensor]) -> Tensor:
        table = self.table.reshape(self.space.shape)
        for position, mask in allowed.items():
            table = table.index_select(position, mask.nonzero()[:, 0])
        return table.sum().clamp(max=1.0)

    def sample(self, uniforms: Tensor) -> Tensor:
        return sample_network(self.space, self._cdfs, uniforms)

    @cached_property
    def _cdfs(self) -> list[Conditional]:
        return cumulated(chain_rule(self.space, self.log_table))
