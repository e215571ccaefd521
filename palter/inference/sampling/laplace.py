"""Coordinates in which a posterior is close to a standard normal.

Without them, a million rows would make the posterior so narrow that warm-up took many times longer
than with a thousand.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._algebra.tensors import normal, real, zeros
from palter._core.errors import InputError
from palter.inference.sampling.density import Density

#: A mode whose log density is this far below the best has no weight worth sampling.
_NEGLIGIBLE = 12.0
#: Up to this many parameters, a batch of points gives the curvature about as cheaply as the slope.
_MOST_FOR_NEWTON = 8
_STEP, _NEWTON_STEPS, _SETTLED = 1e-6, 30, 1e-4


@dataclass(frozen=True)
class Frames:
    """The coordinates z in which each chain moves: its point is centre + z·axes.

    `centres` is `[chain, size]`. `axes` is `[chain or 1, size, size]`, or `None` for the identity.
    """

    centres: Tensor
    axes: Tensor | None

    def points(self, z: Tensor) -> Tensor:
        """The density's points for the coordinates `z`. Both are `[..., chain, size]`."""
        if self.axes is None:
            return self.centres + z
        if len(self.axes) == 1:
            return self.centres + z @ self.axes[0]
        return self.centres + (z[..., None, :] @ self.axes)[..., 0, :]


def frames(density: Density, chains: int, curved: bool) -> Frames:
    """Centre each chain on a mode, and if `curved`, scale its axes by the curvature there.

    Chains start at rival modes if there are any, so that R-hat can see them.
    """
    start = density.point(density.problem.start)
    if not density.problem.peaked:
        return Frames(start + 0.3 * normal(chains, density.size), None)
    starts = torch.cat([start[None], start + normal(chains * curved, density.size)])
    modes = sorted(_modes(density, starts), key=lambda found: found[0])
    if not math.isfinite(best := modes[0][0]):
        raise InputError("The model gives the data probability zero wherever the fit looked.")
    if not curved:
        return Frames(modes[0][1].expand(chains, -1), None)
    kept: list[tuple[Tensor, Tensor]] = []
    for value, centre in modes:
        apart = (torch.linalg.solve(axes.T, centre - other).norm() > 1 for other, axes in kept)
        if len(kept) < chains and value < best + _NEGLIGIBLE and all(apart):
            kept.append((centre, _expansion(density, centre[None])[2][0]))
    centres, axes = zip(*(kept[chain % len(kept)] for chain in range(chains)), strict=True)
    return Frames(torch.stack(centres), torch.stack(axes if len(kept) > 1 else axes[:1]))


def _modes(density: Density, starts: Tensor) -> list[tuple[float, Tensor]]:
    """`mode` from each of the `[n, size]` starts.

    With few parameters they all take Newton steps as one batch, each within a radius that grows
    while its steps succeed. L-BFGS finishes any that has not settled.
    """
    if density.size > _MOST_FOR_NEWTON or not density.problem.broadcasts:
        return [mode(density, start) for start in starts]
    points, radii = starts.clone(), zeros(len(starts)) + 2
    values, slopes, axes = _expansion(density, points)
    for _ in range(_NEWTON_STEPS):
        whitened = (axes @ slopes[..., None]).mT
        settled = (whitened.square().sum((1, 2)) < _SETTLED) & values.isfinite()
        if settled.all():
            break
        steps = -(whitened @ axes)[:, 0]
        lengths = steps.norm(dim=1).clamp(min=1e-300)
        radii = radii.minimum(4 * lengths)
        moving = (~settled).nonzero()[:, 0]
        tried = (points + steps * (radii / lengths).clamp(max=1)[:, None])[moving]
        found = _expansion(density, tried)
        better = found[0] < values[moving]
        for old, new in zip((points, values, slopes, axes), (tried, *found), strict=True):
            old[moving[better]] = new[better]
        radii[moving] = torch.where(better, 2 * radii[moving], radii.minimum(lengths)[moving] / 4)
    ends = zip(values.tolist(), points, settled, strict=True)
    return [(value, point) if done else mode(density, point) for value, point, done in ends]


def mode(density: Density, start: Tensor, free: Tensor | bool = True) -> tuple[float, Tensor]:
    """The least value of the density that L-BFGS finds from `start`, and the point that has it.

    Only the entries that `free` marks are moved.
    """
    point, best = start.clone().requires_grad_(), (math.inf, start)
    search = torch.optim.LBFGS(
        [point], max_iter=300, history_size=15, tolerance_change=1e-5, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        nonlocal best
        (value,), (gradient,) = density.gradient(point[None])
        if not (value.isfinite() and gradient.isfinite().all()):
            value, gradient = real(1e30), torch.zeros_like(gradient)
        elif value < best[0]:
            best = float(value), point.detach().clone()
        point.grad = gradient * free
        return value

    search.step(evaluate)
    return best


def _expansion(density: Density, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The density's value and slope at `[n, size]` points, and its Laplace axes at each.

    The principal axes are the rows of `[n, size, size]`. A value that is not finite is infinity.
    """
    moved = points[:, None] + _STEP * pad(real(torch.eye(density.size)), (0, 0, 1, 0))
    values, slopes = density.gradient(moved.flatten(0, 1))
    values, slopes = values[:: density.size + 1], slopes.view_as(moved)
    values = values.where(values.isfinite() & slopes[:, 0].isfinite().all(1), math.inf)
    hessian = ((slopes[:, 1:] - slopes[:, :1]) / _STEP).nan_to_num(0, 0, 0)
    curvatures, directions = torch.linalg.eigh((hessian + hessian.mT) / 2)
    axes = directions.mT / curvatures.abs().clamp(min=0.01).sqrt()[..., None]
    return values, slopes[:, 0].nan_to_num(0, 0, 0), axes
