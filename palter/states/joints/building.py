"""Building the kind of joint that suits some factors, and turning one kind into another."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from palter._core.immutable import memoised
from palter._core.limits import memory_limit
from palter.states.factors import Factor
from palter.states.features import FeatureSpace
from palter.states.joints.factored import FactoredJoint
from palter.states.joints.gibbs import MCMC
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint
from palter.states.joints.sampled import SampledJoint
from palter.states.joints.sparse import SparseJoint
from palter.states.joints.table import TableJoint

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
    replicas = tuple(map(uncorrelated, joint.replicas))
    return replace(joint_of(joint.space, factors), replicas=replicas)


def as_factored(joint: Joint) -> FactoredJoint:
    """The same distribution as a product of factors, which for a mixture is one whole table."""
    if isinstance(joint, FactoredJoint):
        return joint
    others = tuple(map(as_factored, joint.replicas))
    return TableJoint.of_table(joint.space, joint.log_table, others)


@memoised
def as_mixture(joint: Joint) -> MixtureJoint:
    """The same distribution as a mixture. A table is its likelier states and a uniform member."""
    if isinstance(joint, MixtureJoint):
        return joint
    space, logs = joint.space, joint.log_table
    index = (logs > logs.min()).nonzero()[:, 0]
    excess = logs[index] + torch.log1p(-(logs.min() - logs[index]).exp())
    weights = torch.cat([excess, logs.min()[None] + math.log(space.size())])
    return MixtureJoint.of_rows(space, space.states(index), weights, uniform=True)


@memoised
def mixture_size(joint: Joint) -> int:
    """At most how many members `as_mixture` gives. It lists no states that are not listed yet."""
    if isinstance(joint, MixtureJoint):
        return len(joint)
    if isinstance(joint, TableJoint) and len(joint.factors) == 1:
        return 1 + int((joint.log_table > joint.log_table.min()).sum())
    return joint.space.size()
