"""Coordinates in which a posterior is close to a standard normal.

Without them, a million rows would make the posterior so narrow that warm-up took many times longer
than with a thousand.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core.errors import InputError
from palter._core.tensors import normal, real
from palter.inference.sampling.density import Density

#: A mode whose log density is this far below the best has no weight worth sampling.
_NEGLIGIBLE = 12.0
_STEP = 1e-6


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
    modes = sorted((mode(density, each) for each in starts), key=lambda found: found[0])
    if not math.isfinite(best := modes[0][0]):
        raise InputError("The model gives the data probability zero wherever the fit looked.")
    if not curved:
        return Frames(modes[0][1].expand(chains, -1), None)
    kept: list[tuple[Tensor, Tensor]] = []
    for value, centre in modes:
        apart = (torch.linalg.solve(axes.T, centre - other).norm() > 1 for other, axes in kept)
        if len(kept) < chains and value < best + _NEGLIGIBLE and all(apart):
            kept.append((centre, _axes(density, centre)))
    centres, axes = zip(*(kept[chain % len(kept)] for chain in range(chains)), strict=True)
    return Frames(torch.stack(centres), torch.stack(axes if len(kept) > 1 else axes[:1]))


def mode(density: Density, start: Tensor, free: Tensor | bool = True) -> tuple[float, Tensor]:
    """The least value of the density that L-BFGS finds from `start`, and the point that has it.

    Only the entries that `free` marks are moved.
    """
    best, worst = (math.inf, start), 0.0

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best, worst
        (value,), (slope,) = density.gradient(torch.tensor(point)[None])
        if not (value.isfinite() and slope.isfinite().all()):
            # The line search stops at an infinite value, but backs away from a high one.
            return 2 * worst + 1, np.zeros_like(point)
        worst = max(worst, abs(float(value)))
        if value < best[0]:
            best = float(value), torch.tensor(point)
        return float(value), (slope * free).numpy()

    options = {"maxiter": 300, "maxcor": 15, "ftol": 1e-9, "gtol": 1e-3}
    scipy.optimize.minimize(evaluate, start.numpy(), jac=True, method="L-BFGS-B", options=options)
    return best


def _axes(density: Density, point: Tensor) -> Tensor:
    """The principal axes of the Laplace approximation at a point, as the rows of a matrix."""
    _, slopes = density.gradient(point + _STEP * pad(real(torch.eye(density.size)), (0, 0, 1, 0)))
    hessian = ((slopes[1:] - slopes[0]) / _STEP).nan_to_num(0, 0, 0)
    curvatures, directions = torch.linalg.eigh((hessian + hessian.T) / 2)
    return directions.T / curvatures.abs().clamp(min=0.01).sqrt()[:, None]
