"""A costly smooth function of one or two numbers, at many points for the price of a few.

A family that a user wrote builds one speaker for each value of its parameters, and a sampler asks
for thousands of nearby values. A polynomial through a few of them gives the rest.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from palter._algebra.tensors import real
from palter._core.errors import PalterError
from palter.inference.sampling.density import Sites

_NODES = 17
#: A polynomial is used if its last coefficients are below this share of the function's values.
_TOLERANCE = 1e-9
_ANGLES = (real(torch.arange(_NODES)) + 0.5) * math.pi / _NODES


def interpolated(function: Callable[[Sites], Tensor]) -> Callable[[Sites], Tensor]:
    """The same function from `[draw, ...]` sites to `[draw, ...]` values, made quick for batches.

    Chebyshev interpolation is tried over the range of the draws. Where it has not converged the
    draws are split in two, and a batch that is too small to gain anything is evaluated as it is.
    """

    def evaluate(sites: Sites) -> Tensor:
        draws = len(next(iter(sites.values())))
        plain = all(each.numel() == draws and not each.requires_grad for each in sites.values())
        if not plain or draws < 3 * _NODES ** len(sites):
            return function(sites)
        points = torch.stack([each.flatten() for each in sites.values()])
        low, high = points.aminmax(dim=1, keepdim=True)
        centre, radius = (low + high) / 2, (high - low) / 2
        grid = torch.meshgrid(*(centre + radius * _ANGLES.cos()), indexing="ij")
        nodes = {
            k: g.reshape(-1, *v.shape[1:]) for (k, v), g in zip(sites.items(), grid, strict=True)
        }
        scaled = ((points - centre) / radius.clamp(min=1e-300)).clamp(-1, 1)
        try:
            found = _polynomial(function(nodes), scaled)
        except PalterError:  # a corner of the range, at which the family has no speaker
            found = None
        if found is not None:
            return found
        order = points[radius.argmax()].argsort()
        halves = [evaluate({k: v[half] for k, v in sites.items()}) for half in order.chunk(2)]
        return torch.cat(halves)[order.argsort()]

    return evaluate


def _polynomial(values: Tensor, points: Tensor) -> Tensor | None:
    """From values at the grid of nodes, those at `[number, draw]` points, if it is accurate."""
    degrees = real(torch.arange(_NODES))
    transform = (degrees[:, None] * _ANGLES).cos() * (2 - real(degrees == 0))[:, None] / _NODES
    whole, basis, last = real([[1.0]]), points.new_ones(points.shape[1], 1), torch.tensor([False])
    for each in points:
        whole = torch.kron(whole, transform)
        basis = (basis[:, :, None] * (each.acos()[:, None] * degrees).cos()[:, None]).flatten(1)
        last = (last[:, None] | (degrees >= _NODES - 2)).flatten()
    flat = values.reshape(len(values), -1)
    coefficients = whole @ flat
    if not (coefficients[last].abs() <= _TOLERANCE * flat.abs().amax(0)).all():
        return None
    return (basis @ coefficients).reshape(-1, *values.shape[1:]) if flat.isfinite().all() else None
