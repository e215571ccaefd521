"""The way in to the samplers: pick one, run it under a seed, and name what it drew."""

import torch

from palter._core.display import progress_bar
from palter._core.errors import InputError
from palter._core.tensors import seeded
from palter.inference.sampling.density import Density, Problem, unvalidated
from palter.inference.sampling.importance import importance
from palter.inference.sampling.laplace import frames
from palter.inference.sampling.nuts import nuts
from palter.inference.sampling.run import Run
from palter.inference.sampling.settings import Settings
from palter.inference.sampling.svi import svi

#: With more parameters than this, curvature is not worked out, and "auto" means SVI.
MOST_FOR_NUTS = 2000
#: With more than this, importance weights are seldom even enough for "auto" to try them.
MOST_FOR_IMPORTANCE = 50


def sample(problem: Problem, settings: Settings) -> Run:
    """Draw from the posterior by `settings.method`, leaving no global state changed.

    "auto" means importance sampling if there are few parameters and its weights prove safe, and
    otherwise NUTS. If the posterior has no peak or very many parameters, it means SVI.
    """
    if settings.method == "exact":
        raise InputError(
            "method='exact' is for a speaker of the 'channel' or the 'table' family, with every "
            "state known and no speaker_id. Use method='auto'."
        )
    bar = progress_bar("Fitting", settings.progress)
    with unvalidated(), seeded(settings.seed), torch.enable_grad(), bar as advance:
        density = Density(problem)
        settings.require_room(density.size)
        small = problem.peaked and density.size <= MOST_FOR_NUTS
        method = settings.method
        if method == "svi" or (method == "auto" and not small):
            points = svi(density, frames(density, 1, small), settings, advance)
            return Run.of("svi", density.values(points), settings)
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
                found.check()
                advance(1)
                sites = density.values(found.resampled(settings.total))
                return Run.of("importance", sites, settings, pareto_k=found.pareto_k)
        points, diverging = nuts(density, frame, settings, advance)
        return Run.of("nuts", density.values(points), settings, diverging)
