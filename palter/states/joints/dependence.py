"""Weakening and strengthening the dependence between features, while no marginal moves."""

import math

import torch
from torch import Tensor

from palter._core.errors import InputError
from palter._core.limits import require_work
from palter._core.tensors import finite, real
from palter.states.joints.building import uncorrelated
from palter.states.joints.factored import FactoredJoint
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint
from palter.states.joints.table import TableJoint

#: Proportional fitting stops when no marginal is off by more than this share of itself.
_TOLERANCE, _MOST_SWEEPS = 1e-12, 5000
_USUAL_SWEEPS = 100


def at_dependence(joint: Joint, t: float) -> Joint:
    """The distribution at dependence `t`, as `Prior.with_dependence` defines it."""
    apart = isinstance(joint, FactoredJoint) and all(len(f.scope) < 2 for f in joint.factors)
    if t == 1 or apart or (isinstance(joint, MixtureJoint) and len(joint) == 1):
        return joint
    if isinstance(joint, MixtureJoint) and t < 1:
        return joint.loosened(math.sqrt(t))
    if t == 0:
        return uncorrelated(joint)
    instead = "Only 0 and 1 work without one. For any other, fit the 'copula' family."
    joint.space.require_table(6, f"A dependence of {t:g} needs a table, and one", instead)
    logs = joint.log_table.reshape(joint.space.shape)
    logs = _loosened(logs, math.sqrt(t)) if t < 1 else _sharpened(logs, t)
    others = tuple(at_dependence(each, t) for each in joint.replicas)
    return TableJoint.of_table(joint.space, logs.flatten(), others)


def _log_marginal(logs: Tensor, axis: int) -> Tensor:
    """One feature's log marginal, shaped to broadcast against the table."""
    others = [i for i in range(logs.dim()) if i != axis]
    return logs.logsumexp(others, keepdim=True) if others else logs


def _loosened(logs: Tensor, keep: float) -> Tensor:
    """Each feature in turn keeps its value with probability `keep`, or else is redrawn."""
    kept, redrawn = real([keep, 1 - keep]).log()
    for axis in range(logs.dim()):
        afresh = logs.logsumexp(axis, keepdim=True) + _log_marginal(logs, axis)
        logs = torch.logaddexp(logs + kept, afresh + redrawn)
    return logs


def _sharpened(logs: Tensor, power: float) -> Tensor:
    """Each odds ratio raised to a power, with the marginals put back by proportional fitting."""
    work = _USUAL_SWEEPS * logs.numel() * logs.dim()
    require_work(work, "A dependence above 1", "Fit the 'copula' family.")
    targets = [finite(_log_marginal(logs, axis)) for axis in range(logs.dim())]
    logs = power * logs - (power - 1) * sum(targets)
    for _ in range(_MOST_SWEEPS):
        worst = 0.0
        for axis, target in enumerate(targets):
            step = target - finite(_log_marginal(logs, axis))
            logs, worst = logs + step, max(worst, float(step.abs().max()))
        if worst < _TOLERANCE:
            return logs
    raise InputError(
        f"A dependence of {power:g} ties the features so tightly that their marginals could not be "
        "restored. Use a smaller one."
    )
