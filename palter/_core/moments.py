"""The exponential tilt of a distribution that gives some functions a mean of 0."""

import torch
from torch import Tensor

from palter._core.tensors import zeros

_NEWTON_STEPS, _TOLERANCE = 200, 1e-12


def zero_mean_tilt(functions: Tensor, logs: Tensor, slack: float = 0.0) -> Tensor | None:
    """The λ for which `[m, n]` functions have the mean 0 under the weights exp(logs + λ·functions).

    It minimises the convex log of the total by Newton's method, which reaches twelve digits in a
    few steps where SciPy's minimisers stall near eight. `None` means that there is no such λ.
    With some `slack` in the means, it can also come near a solution in which a weight is 0.
    """
    multipliers = zeros(len(functions))
    for _ in range(_NEWTON_STEPS):
        now = logs + multipliers @ functions
        weights, total = now.softmax(0), now.logsumexp(0)
        means = functions @ weights
        if (means.abs() <= slack + _TOLERANCE * (functions.abs() @ weights)).all():
            return multipliers
        if total < logs.min() - 1e-9:  # which no solution's total is
            break
        covariance = (functions * weights) @ functions.T - means.outer(means)
        step = -torch.linalg.pinv(covariance, rtol=1e-13, hermitian=True) @ means
        step = step / ((step @ functions).abs().max() / 10).clamp(min=1)
        while (now + step @ functions).logsumexp(0) > total + 1e-14:
            step = step / 2
        multipliers = multipliers + step
    return None
