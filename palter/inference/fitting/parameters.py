"""The parameters of a fit, held as a dict of tensors with axes for the draw and the person."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from palter._algebra.tensors import real
from palter.inference.sampling.density import Sites

#: The log likelihood of fixed data, as a function of the parameters. Those come as sites of shape
#: `[draw, person, ...]`, and one that all people share has a person axis of length 1.
LogLikelihood = Callable[[Sites], Tensor]
#: A reported variable: its values `[..., *dims]`, and the labels along each of those dimensions.
Variable = tuple[Tensor, dict[str, list[Any]]]


#: Past this many parameters, whether the data identify them is not tested.
MOST_PARAMETERS = 400
#: The step of a finite difference.
_STEP = 1e-5


def of_one_person(log_likelihood: LogLikelihood) -> LogLikelihood:
    """The same function, for a log by one person: its sites are `[draw, ...]`, with no person."""
    return lambda sites: log_likelihood({name: value[:, None] for name, value in sites.items()})


def per_case(values: Tensor, who: Tensor) -> Tensor:
    """Give each case its own person's values: `[draw, person, ...]` becomes `[draw, case, ...]`.

    Values that all people share keep their axis of length 1, which broadcasts.
    """
    return values if values.shape[1] == 1 else values.index_select(1, who)


def pick(sites: Sites, *place: Any) -> Sites:
    """Index the leading axes of every site, of which any of length 1 is broadcast."""
    return {
        name: value[
            tuple(
                0 if n == 1 and isinstance(i, int) else i
                for i, n in zip(place, value.shape, strict=False)
            )
        ]
        for name, value in sites.items()
    }


def one_by_one(sites: Sites) -> Iterator[Sites]:
    """Each draw as a batch of its own, for work that is too large to do for all at once."""
    for draw in range(len(next(iter(sites.values())))):
        yield {name: values[draw, None] for name, values in sites.items()}


def jacobian(function: Callable[[Tensor], Tensor], centre: Tensor) -> Tensor:
    """The Jacobian `[parameter, value]` at one point, of a function of `[n, parameter]` points."""
    steps = _STEP * real(torch.eye(len(centre)))[:, None]
    return torch.cat([function(centre + s) - function(centre - s) for s in steps]) / (2 * _STEP)
