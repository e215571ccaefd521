"""A sample that stands in for a distribution whose rows are too many to list."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from palter._core.errors import TooLargeError
from palter._core.immutable import memoised
from palter._core.replicas import GROUPS, group_weights, replica
from palter._core.tensors import real, zeros
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint
from palter.states.partition import Partition

_DRAWS = 40_000


@dataclass(frozen=True, eq=False, kw_only=True)
class DrawnRows(MixtureJoint):
    """Random draws from the `source`, in independent groups whose spread gives the error."""

    source: Joint

    def log_prob(self, states: Tensor) -> Tensor:
        """A state that was not drawn keeps its probability."""
        return self.source.log_prob(states)


def with_rows(joint: Joint, kinds: Partition) -> Joint:
    """The prior itself if an engine can reweight it by these kinds of state, or else a sample."""
    if not kinds.scope:
        return joint
    if not joint.space.has_numbers and joint.space.fits_table(4 * GROUPS):
        return joint
    if isinstance(joint, MixtureJoint):
        with suppress(TooLargeError):
            joint.split(kinds)
            return joint
    elif joint.space.fits_table(4) and not joint.latent:
        return joint
    drawn(joint).split(kinds)
    return drawn(joint)


def listable(joint: Joint, kinds: Partition) -> Joint:
    """The distribution itself if its `rows` can be listed, or else a sample of it."""
    try:
        joint.rows(kinds)
    except TooLargeError:
        return drawn(joint)
    return joint


def possible_states(joint: Joint, kinds: Partition) -> Tensor:
    """A state of each kind that is possible, or a sample of them if they are too many."""
    return listable(joint, kinds).rows(kinds).states


@memoised
def drawn(joint: Joint) -> DrawnRows:
    """Within a group, each feature's uniform numbers are spread evenly (a Latin hypercube)."""
    random, width, each = np.random.default_rng(0), len(joint.space), _DRAWS // GROUPS
    strata = random.permuted(np.broadcast_to(np.arange(each), (GROUPS, width, each)), axis=-1)
    uniforms = real((strata + random.random(strata.shape)) / each).mT.reshape(-1, width)
    rows = MixtureJoint.of_rows(joint.space, joint.sample(uniforms), zeros(_DRAWS))
    logs = group_weights().log()[:, torch.arange(_DRAWS) // each]
    if isinstance(joint, MixtureJoint):  # whose own particles, if any, add their error
        members = joint.members_at(uniforms[:, 0])[0]
        weights = (cast(MixtureJoint, each).log_weights for each in joint.replicas or [joint])
        others = (each - joint.log_weights for each in weights)
        logs = logs + torch.stack([other[members] for other in others])
    whole = DrawnRows(
        joint.space, rows.log_weights, rows.columns, latent=joint.latent, source=joint
    )
    by_replica = enumerate(zip(logs.log_softmax(-1), group_weights(), strict=True))
    replicas = (
        replace(whole, log_weights=own, shares=shares, source=replica(joint, number))
        for number, (own, shares) in by_replica
    )
    return replace(whole, replicas=tuple(replicas), sampled=True)
