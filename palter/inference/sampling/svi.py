"""A normal approximation to a log density, by Pyro's stochastic variational inference."""

import math

import numpy as np
import pyro
import pyro.distributions as dist
from pyro.infer import SVI, Trace_ELBO
from pyro.infer.autoguide import AutoNormal, init_to_value
from pyro.optim import ClippedAdam
from torch import Tensor

from palter._core.display import Advance
from palter._core.errors import InputError, warn
from palter._core.tensors import normal, zeros
from palter.inference.sampling.density import Density
from palter.inference.sampling.laplace import Frames
from palter.inference.sampling.settings import Settings


def svi(density: Density, frame: Frames, settings: Settings, advance: Advance) -> Tensor:
    """Points `[chain × draw, size]` from an approximation to the density.

    It is independent normals in the frame's coordinates, fitted by maximising the ELBO.
    """
    origin = zeros(1, density.size)
    flat = dist.Normal(origin, 1.0).mask(False).to_event(2)

    def model() -> None:
        pyro.factor("posterior", -density(frame.points(pyro.sample("z", flat))))

    with pyro.get_param_store().scope():
        scale = 0.05 if frame.axes is None else 1.0
        guide = AutoNormal(model, init_loc_fn=init_to_value(values={"z": origin}), init_scale=scale)
        optimiser = ClippedAdam({"lr": 0.05, "lrd": 0.05 ** (1 / settings.steps), "clip_norm": 1e3})
        fitter, losses = SVI(model, guide, optimiser, Trace_ELBO()), []
        for _ in range(settings.steps):
            losses.append(fitter.step())
            advance(1 / settings.steps)
        z = guide.locs.z + guide.scales.z * normal(settings.total, *origin.shape)
    _check_progress(np.array(losses))
    return frame.points(z.detach())[:, 0]


def _check_progress(losses: np.ndarray) -> None:
    """Warn if the loss was still falling in the last fifth of the steps."""
    earlier, last = np.array_split(losses, 5)[-2:]
    if not np.isfinite(last).all():
        raise InputError("SVI reached parameters that the model refuses. Use method='nuts'.")
    error = math.sqrt((earlier.var() + last.var()) / len(last))
    if earlier.mean() - last.mean() > max(5 * error, 2.0, 0.005 * abs(last.mean())):
        warn(f"SVI was still improving after {len(losses):,} steps. Raise steps=.")
