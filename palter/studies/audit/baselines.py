"""The other baselines at which an audit tries its findings."""

import numpy as np
from torch import Tensor

from palter._algebra.statistics import Statistic
from palter._algebra.tensors import TIE, real
from palter.models.listener import Listener
from palter.models.tasks import AcceptTask


def pay_of(buyer: Listener) -> Statistic:
    """What accepting pays the buyer: the share of its wants that are met, or its gain."""
    assert isinstance(buyer.task, AcceptTask)
    return buyer.task._with(baseline=0.0)._bind(buyer.prior._joint).payoffs


def baselines(buyer: Listener, states: Tensor, steps: int) -> list[float]:
    """The buyer's own baseline, and those that cut the pay's range into so many steps.

    The steps of a share of wants are equal. Those of a gain hold equally many of the `states`.
    """
    task, shares = buyer.task, np.arange(1, steps) / steps
    assert isinstance(task, AcceptTask)
    if task.gain is not None:
        pay = pay_of(buyer)
        shares = np.quantile(pay.at(states[~pay.undefined(states)])[0].numpy(), shares)
    return sorted({*(float(f"{each:.2g}") for each in shares), task.baseline})


def decision_regrets(
    before: Tensor, after: Tensor, pay: Tensor, tried: list[float], scale: float
) -> Tensor:
    """The task regret at each baseline, as `[..., baseline, n]`.

    `before` and `after` are the pay that the buyer expects, and `pay` is what she would get. Each
    is `[..., 1, n]` or broadcasts to it, and `scale` is the size of the largest pay.
    """
    declining = real(tried)[:, None]
    least = declining + TIE * (scale + declining.abs())
    return (real(before > least) - real(after > least)) * (pay - declining)
