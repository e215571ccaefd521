"""The log probabilities of a user's Pyro sites, in float64 and with exact zeros.

torch clamps `probs=0` to a small number, and stores 0.3 as the nearest float32. Either would show
in a regret, so the two common discrete distributions are read from their parameters instead.
"""

from typing import Any

import torch
from pyro.distributions import Delta, Unit
from torch import Tensor, distributions as dist
from torch.nn.functional import logsigmoid

from palter._core.tensors import real

_FEW = 64


def elementwise(distribution: Any) -> Any:
    """The distribution inside any `.to_event()`."""
    while isinstance(distribution, dist.Independent):
        distribution = distribution.base_dist
    return distribution


def layers(distribution: Any) -> list[Any]:
    """A distribution and each one that it wraps, as `.mask()` and `.to_event()` do."""
    inner = getattr(distribution, "base_dist", None)
    return [distribution, *([] if inner is None else layers(inner))]


def is_certain(distribution: Any) -> bool:
    """Whether it has only one value. It may still weigh that value, as `pyro.factor` does."""
    return isinstance(layers(distribution)[-1], Delta | Unit)


def log_prob(distribution: Any, value: Tensor) -> Tensor:
    """ln p of each element of `value`."""
    inner = elementwise(distribution)
    common = isinstance(inner, dist.Bernoulli | dist.Categorical)
    if not (common and inner.support.check(value).all()):  # which torch refuses, unless told not to
        return distribution.log_prob(value).double()
    by_probs = inner._param is vars(inner).get("probs")
    parameter = _widen(inner._param)
    if isinstance(inner, dist.Categorical):
        logs = (parameter.log() if by_probs else parameter).log_softmax(-1)
        logs, index = torch.broadcast_tensors(logs, value.long()[..., None])
        logs = logs.gather(-1, index[..., :1])[..., 0]
    elif by_probs:
        logs = torch.where(value == 1, parameter, 1 - parameter).log()
    else:
        logs = logsigmoid(torch.where(value == 1, parameter, -parameter))
    extra = len(distribution.event_shape)
    return logs.flatten(-extra).sum(-1) if extra and inner is not distribution else logs


def _widen(parameter: Tensor) -> Tensor:
    """float64, taking a few float32 numbers to be the short decimals that were typed."""
    if parameter.dtype != torch.float32 or parameter.numel() > _FEW:
        return parameter.double()
    decimals = [float(str(number)) for number in parameter.detach().numpy().ravel()]
    return real(decimals).reshape(parameter.shape)
