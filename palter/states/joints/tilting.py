"""The nearest distribution under which some claims have given probabilities.

P(event | given) = p is a linear constraint: the mean of f = 1[given] · (1[event] − p) is 0. Among
the distributions that meet such constraints, the nearest in KL(new ‖ old) is
new(s) ∝ old(s) · exp(Σ λ · f(s)), on the largest support that they allow (Csiszár's I-projection).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from palter._core.errors import InputError
from palter._core.moments import zero_mean_tilt
from palter._core.tensors import distinct_rows, logsumexp_by, real
from palter.states.claims.claim import TRUE, Claim
from palter.states.factors import Factor
from palter.states.joints.building import as_factored, joint_of
from palter.states.joints.drawn import with_rows
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint
from palter.states.partition import Partition


@dataclass(frozen=True, eq=False)
class Constraint:
    """P(event | given) = probability. `text` names it in a message."""

    event: Claim
    given: Claim | None
    probability: float
    text: str

    def outcomes(self, states: Tensor) -> Tensor:
        """0 where the condition fails, 1 where only the event does, and 2 where both hold."""
        holds = 1 + (self.event.index(states) == TRUE).long()
        return holds if self.given is None else holds * (self.given.index(states) == TRUE)


def tilted(joint: Joint, constraints: Sequence[Constraint]) -> Joint:
    """The I-projection of a distribution, and of each of its replicas."""
    claims = (claim for each in constraints for claim in (each.event, each.given) if claim)
    kinds = Partition.of_all(joint.space, (claim.kinds for claim in claims))
    joint = with_rows(joint, kinds) if isinstance(joint, MixtureJoint) or joint.latent else joint
    found = _tilted(joint, kinds, constraints)
    if found.replicas:  # a joint that is sampled by MCMC has drawn its own
        return found
    return found.with_replicas(_tilted(each, kinds, constraints) for each in joint.replicas)


def _tilted(joint: Joint, kinds: Partition, constraints: Sequence[Constraint]) -> Joint:
    space = joint.space
    if isinstance(joint, MixtureJoint):
        parts, _, states = joint.split(kinds)
        logs = parts.log_weights + _log_tilt(constraints, states, parts.log_weights)
        return MixtureJoint(space, logs.log_softmax(0), parts.columns, sampled=joint.sampled)
    scope = kinds.scope or (0,)
    states = Partition.whole(space, scope).states()
    logs = _log_tilt(constraints, states, joint.marginal(scope).log())
    return joint_of(space, (*as_factored(joint).factors, Factor(scope, logs)))


def _log_tilt(constraints: Sequence[Constraint], states: Tensor, log_weights: Tensor) -> Tensor:
    """What to add to the log weight of each of `[n, feature]` states."""
    patterns, place = distinct_rows(torch.stack([c.outcomes(states) for c in constraints], 1))
    logs = logsumexp_by(log_weights, place, len(patterns)).numpy()
    possible = np.flatnonzero(np.isfinite(logs))
    outcomes = patterns.numpy()[possible].T
    wanted = np.array([[each.probability] for each in constraints])
    features = (outcomes == 2) - wanted * (outcomes > 0)
    if (support := _support(features, outcomes > 0)) is None:
        raise _contradiction(constraints, features, outcomes > 0)
    tilt = np.full(len(patterns), -math.inf)
    kept = real(features[:, support])
    if (multipliers := zero_mean_tilt(kept, real(logs[possible[support]]))) is None:
        raise InputError(
            "The beliefs come too near to a contradiction to be met. Make them milder."
        )
    tilt[possible[support]] = multipliers @ kept
    return real(tilt)[place]


def _support(features: np.ndarray, conditions: np.ndarray) -> np.ndarray | None:
    """The patterns that can keep some weight, or `None` if the constraints cannot all hold.

    Weights may be scaled freely, so each is split into a part up to 1 and the rest. The linear
    program then fills the first part of every pattern that can have any weight.
    """
    from scipy.optimize import linprog

    n = features.shape[1]
    solution = linprog(
        np.repeat([-1.0, 0.0], n),
        A_eq=np.hstack([features, features]),
        b_eq=np.zeros(len(features)),
        bounds=[(0, 1)] * n + [(0, None)] * n,
    )
    support = solution.x[:n] > 0.5
    return support if conditions[:, support].any(1).all() else None


def _contradiction(
    constraints: Sequence[Constraint], features: np.ndarray, conditions: np.ndarray
) -> InputError:
    """The error for constraints that cannot all hold, which names no more than it needs to."""
    blamed = list(range(len(constraints)))
    for each in list(blamed):
        rest = [other for other in blamed if other != each]
        if rest and _support(features[rest], conditions[rest]) is None:
            blamed = rest
    named = " and ".join(constraints[each].text for each in blamed)
    if len(blamed) == 1:
        return InputError(
            f"The belief {named} cannot hold, as the prior rules out the states that it needs."
        )
    return InputError(
        f"The beliefs {named} cannot all hold in the states that the prior allows. "
        "Change or drop one of them."
    )
