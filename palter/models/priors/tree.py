"""A prior in which each feature depends on at most one other."""

from collections.abc import Mapping, Sequence

from numpy.typing import ArrayLike

from palter._core.immutable import FrozenDict, memoised
from palter._core.tensors import real
from palter.models.priors.prior import Prior, distributions
from palter.states.factors import Factor
from palter.states.features import Features, FeatureSpace
from palter.states.joints.building import joint_of
from palter.states.joints.factored import FactoredJoint
from palter.states.joints.networks import Conditional, network_as_written


class TreePrior(Prior):
    """p(s) = Π p(sᵢ | its parent), as `fit_prior(family="tree")` finds it.

    `parents` is `{child: parent}`. `probs[name]` has a row for each value of the parent, or a
    single row for the root, and a column for each of the feature's own values.
    """

    _joint: FactoredJoint

    def __init__(
        self, features: Features, parents: Mapping[str, str], probs: Mapping[str, ArrayLike]
    ) -> None:
        space = FeatureSpace.of(features)
        self.parents = FrozenDict(parents)
        self.probs = distributions(probs, space)
        factors = []
        for name, child in space.names.items():
            logs = real(self.probs[name]).log()
            parent = space.position(parents.get(name, name))
            scope = tuple(sorted({parent, child}))
            factors.append(Factor(scope, (logs if parent < child else logs.T).flatten()))
        self._joint = joint_of(space, factors)

    def _fields(self) -> dict[str, object]:
        return {"features": self._space.as_written(), **super()._fields()}

    @memoised
    def _conditionals(self) -> Sequence[Conditional]:
        return network_as_written(self._space, self._joint.factors) or super()._conditionals()
