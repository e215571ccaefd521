"""The way in to the samplers: pick one, run it under a seed, and name what it drew."""

from dataclasses import dataclass, field

import numpy as np
import torch

from palter._core.display import progress_bar
from palter._core.errors import InputError, warn
from palter._core.tensors import seeded
from palter.inference.sampling.density import Density, Problem, Sites, unvalidated
from palter.inference.sampling.importance import Weighted, importance
from palter.inference.sampling.laplace import frames
from palter.inference.sampling.nuts import nuts
from palter.inference.sampling.settings import Settings
from palter.inference.sampling.svi import svi

#: With more parameters than this, curvature is not worked out, and "auto" means SVI.
MOST_FOR_NUTS = 2000
#: With more than this, importance weights are seldom even enough for "auto" to try them.
MOST_FOR_IMPORTANCE = 50


@dataclass(frozen=True)
class Sample:
    """Draws from a posterior, and the `method` that made them.

    Each of `sites` is `[chain × draw, ...]`, and each of the sampler's `stats` is `[chain × draw]`.
    `attrs` holds its diagnostics of the whole run.
    """

    method: str
    sites: Sites
    stats: dict[str, np.ndarray] = field(default_factory=dict)
    attrs: dict[str, float] = field(default_factory=dict)

    @classmethod
    def without_paths(cls, method: str, sites: Sites, **attrs: float) -> "Sample":
        """Draws that followed no path, so none diverged. Code that reads NUTS's stats runs."""
        total = len(next(iter(sites.values())))
        return cls(method, sites, {"diverging": np.zeros(total, bool)}, attrs)


def sample(problem: Problem, settings: Settings) -> Sample:
    """Draw from the posterior by `settings.method`, leaving no global state changed.

    "auto" means importance sampling if there are few parameters and its weights prove safe, and
    otherwise NUTS. If the posterior has no peak or very many parameters, it means SVI.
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
        method = settings.method
        if method == "svi" or (method == "auto" and not small):
            points = svi(density, frames(density, 1, small), settings, advance)
            return Sample("svi", density.values(points))
        if method == "importance" and not small:
            raise InputError(
                f"method='importance' needs a posterior with a peak and at most {MOST_FOR_NUTS:,} "
                "parameters. Use method='auto'."
            )
        frame = frames(density, settings.chains, small)
        promising = density.size <= MOST_FOR_IMPORTANCE and not problem.funnel
        if method == "importance" or (method == "auto" and promising):
            found = importance(density, frame, settings.total)
            if found.safe or method == "importance":
                advance(1)
                return _resampled(density, found, settings.total)
        points, stats = nuts(density, frame, settings, advance)
        return Sample("nuts", density.values(points), stats)


def _resampled(density: Density, found: Weighted, n: int) -> Sample:
    if not found.effective:
        raise InputError("The model refuses nearly all that was proposed. Use method='nuts'.")
    if not found.safe:
        warn(
            f"Importance sampling cannot be trusted here: Pareto k is {found.pareto_k:.2f}, and "
            f"{len(found.points):,} proposals are worth {found.effective:,.0f}. Use method='nuts'."
        )
    sites = density.values(found.resampled(n))
    return Sample.without_paths("importance", sites, pareto_k=found.pareto_k)
