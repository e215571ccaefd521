"""The parameters of a fit, held as a dict of tensors with axes for the draw and the person."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from palter._core.tensors import real
from palter.inference.sampling.density import Sites

#: The log likelihood of fixed data, as a function of the parameters. Those come as sites of shape
#: `[draw, person, ...]`, and one that all people share has a person axis of length 1.
LogLikelihood = Callable[[Sites], Tensor]


#: Past this many parameters, whether the data identify them is not tested.
MOST_PARAMETERS = 400
#: The step of a finite difference.
_STEP = 1e-5


def with_axis(sites: Sites, axis: int) -> Sites:
    """The sites with one more axis, of length 1."""
    return {name: values.unsqueeze(axis) for name, values in sites.items()}


def of_one_person(log_likelihood: LogLikelihood) -> LogLikelihood:
    """The same function, for a log by one person: its sites are `[draw, ...]`, with no person."""
    return lambda sites: log_likelihood(with_axis(sites, 1))


def per_case(values: Tensor, who: Tensor) -> Tensor:
    """Give each case its own person's values: `[draw, person, ...]` becomes `[draw, case, ...]`.

    Values that all people share keep their axis of length 1, which broadcasts.
    """
    return values if values.shape[1] == 1 else values.index_select(1, who)


def pick(sites: Sites, *place: Any) -> Sites:
    """Index the leading axes of every site, of which any of length 1 is broadcast."""
    picked = {}
    for name, values in sites.items():
        axes = zip(place, values.shape, strict=False)
        picked[name] = values[tuple(0 if n == 1 and isinstance(i, int) else i for i, n in axes)]
    return picked


def weighted_sums(weights: Tensor, who: Tensor, terms: Tensor) -> Tensor:
    """The `[draw, case]` sums of `[case, k]` terms, under `[draw, person, k]` weights."""
    if weights.shape[1] == 1:
        return weights[:, 0] @ terms.T
    return (per_case(weights, who) * terms).sum(-1)


def jacobian(function: Callable[[Tensor], Tensor], centre: Tensor) -> Tensor:
    """The Jacobian `[parameter, value]` at one point, of a function of `[n, parameter]` points."""
    steps = _STEP * real(torch.eye(len(centre)))[:, None]
    return torch.cat([function(centre + s) - function(centre - s) for s in steps]) / (2 * _STEP)
