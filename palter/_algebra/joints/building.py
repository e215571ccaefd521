"""Building the kind of joint that suits some factors."""

from collections.abc import Sequence
from dataclasses import replace

from palter._algebra.factors import Factor
from palter._algebra.features import FeatureSpace
from palter._algebra.gibbs import MCMC
from palter._algebra.joints.factored import FactoredJoint
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.sampled import SampledJoint
from palter._algebra.joints.sparse import SparseJoint
from palter._algebra.joints.table import TableJoint
from palter._core.limits import memory_limit

#: Up to this many states, a table is the quickest way to anything.
_SMALL = 1 << 12


def joint_of(space: FeatureSpace, factors: Sequence[Factor]) -> FactoredJoint:
    """A table if there are few states, or else sparse if that is cheaper, or else sampled."""
    sparse = SparseJoint(space, tuple(factors))
    if space.size() > _SMALL and sparse.elimination and sparse.elimination.cost < space.size():
        return sparse
    if 32 * space.size() > memory_limit() and set(space.shape) == {2}:
        return SampledJoint.of(space, tuple(factors), MCMC())
    return TableJoint(space, tuple(factors))


def uncorrelated(joint: Joint) -> FactoredJoint:
    """The product of the marginals."""
    logs = zip(joint.marginals.log(), joint.space.shape, strict=True)
    factors = [Factor((i,), table[:size]) for i, (table, size) in enumerate(logs)]
    return replace(
        joint_of(joint.space, factors), replicas=tuple(map(uncorrelated, joint.replicas))
    )
