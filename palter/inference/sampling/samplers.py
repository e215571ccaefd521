"""The way in to the samplers: pick one, run it under a seed, and name what it drew."""

from dataclasses import dataclass, field

import numpy as np
import torch

from palter._algebra.tensors import seeded
from palter._core.display import progress_bar
from palter.inference.sampling.density import Density, Problem, Sites, unvalidated
from palter.inference.sampling.laplace import frames
from palter.inference.sampling.nuts import nuts
from palter.inference.sampling.settings import Settings
from palter.inference.sampling.svi import svi

#: With more parameters than this, curvature is not worked out, and "auto" means SVI.
MOST_FOR_NUTS = 2000


@dataclass(frozen=True)
class Sample:
    """Draws from a posterior, and the `method` that made them.

    Each of `sites` is `[chain × draw, ...]`, and each of the sampler's `stats` is `[chain × draw]`.
    """

    method: str
    sites: Sites
    stats: dict[str, np.ndarray] = field(default_factory=dict)


def sample(problem: Problem, settings: Settings) -> Sample:
    """Draw from the posterior by `settings.method`, leaving no global state changed.

    "auto" means NUTS, unless the posterior has no peak or very many parameters, and then SVI.
    """
    with (
        unvalidated(),
        seeded(settings.seed),
        torch.enable_grad(),
        progress_bar("Fitting", settings.progress) as advance,
    ):
        density = Density(problem)
        settings.require_room(density.size)
        small = problem.peaked and density.size <= MOST_FOR_NUTS
        if settings.method == "nuts" or (settings.method == "auto" and small):
            frame = frames(density, settings.chains, small)
            points, stats = nuts(density, frame, settings, advance)
            return Sample("nuts", density.values(points), stats)
        points = svi(density, frames(density, 1, small), settings, advance)
        return Sample("svi", density.values(points))
