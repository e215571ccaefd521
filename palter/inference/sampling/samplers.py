"""Pyro's NUTS and SVI."""

import math
from dataclasses import dataclass, field

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import NUTS, SVI, Trace_ELBO
from pyro.infer.autoguide import AutoNormal, init_to_value
from pyro.optim import ClippedAdam
from torch import Tensor

from palter._algebra.tensors import normal, seeded, zeros
from palter._core import checks
from palter._core.display import Advance, progress_bar
from palter._core.errors import InputError, warn
from palter._core.limits import count, require_memory
from palter.inference.sampling.density import Density, Problem, Sites, unvalidated
from palter.inference.sampling.laplace import Frames, frames

#: With more parameters than this, curvature is not worked out, and "auto" means SVI.
MOST_FOR_NUTS = 2000


@dataclass(frozen=True)
class Settings:
    """The options that every fit shares, checked."""

    method: str
    chains: int
    draws: int
    warmup: int
    steps: int
    seed: int
    progress: bool

    @classmethod
    def of(
        cls,
        method: str,
        chains: int,
        draws: int,
        warmup: int,
        steps: int,
        seed: int | None,
        progress: bool,
    ) -> "Settings":
        return cls(
            checks.choice(method, "method", ["auto", "nuts", "svi", "exact"]),
            checks.whole(chains, "chains", 2),
            checks.whole(draws, "draws", 10),
            checks.whole(warmup, "warmup", 20),
            checks.whole(steps, "steps", 100),
            checks.seed(seed),
            bool(progress),
        )

    @property
    def total(self) -> int:
        return self.chains * self.draws

    def require_room(self, parameters: int) -> None:
        require_memory(
            3 * self.total * parameters,
            f"Keeping {self.total:,} draws of {count(parameters)} parameters",
            "Use a smaller family, or fewer draws.",
        )


@dataclass(frozen=True)
class Sample:
    """Sites as `[chain × draw, ...]`, and the sampler's own statistics as `[chain × draw]`."""

    method: str
    sites: Sites
    stats: dict[str, np.ndarray] = field(default_factory=dict)


def sample(problem: Problem, settings: Settings) -> Sample:
    """Draw from the posterior. No global state is left changed."""
    if settings.method == "exact":
        raise InputError(
            "method='exact' is for the 'channel' and 'table' families, with every state known "
            "and no speaker_id. Use method='auto'."
        )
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
            points, stats = _nuts(
                density, frames(density, settings.chains, small), settings, advance
            )
            return Sample("nuts", density.values(points), stats)
        points = _svi(density, frames(density, 1, small), settings, advance)
        return Sample("svi", density.values(points))


def _nuts(
    density: Density, frame: Frames, settings: Settings, advance: Advance
) -> tuple[Tensor, dict[str, np.ndarray]]:
    """All chains move as one, whose target is the product of their posteriors.

    They then share every evaluation, whose cost is mostly overhead, and need no processes, which
    hang on a model defined in a notebook.
    """
    kernel = NUTS(
        potential_fn=lambda at: density(frame.points(at["z"])),
        step_size=0.5,
        adapt_mass_matrix=frame.axes is None,
        target_accept_prob=0.85,
        max_tree_depth=8,
    )
    z = normal(settings.chains, density.size)
    while not density(frame.points(z)).isfinite():
        z = z / 2
    at = kernel.initial_params = {"z": z}
    kernel.setup(settings.warmup)
    visited, length = [], settings.warmup + settings.draws
    for _ in range(length):
        at = kernel.sample(at)
        visited.append(at["z"].detach())
        advance(1 / length)
    diverging = np.isin(np.arange(settings.draws), kernel.diagnostics()["divergences"])
    points = frame.points(torch.stack(visited[settings.warmup :])).transpose(0, 1)
    return points.flatten(0, 1), {"diverging": np.tile(diverging, settings.chains)}


def _svi(density: Density, frame: Frames, settings: Settings, advance: Advance) -> Tensor:
    """Independent normals in the frame's coordinates, fitted by maximising the ELBO."""
    origin = zeros(1, density.size)
    flat = dist.Normal(origin, 1.0).mask(False).to_event(2)

    def model() -> None:
        pyro.factor("posterior", -density(frame.points(pyro.sample("z", flat))))

    with pyro.get_param_store().scope():
        scale = 0.05 if frame.axes is None else 1.0
        guide = AutoNormal(model, init_loc_fn=init_to_value(values={"z": origin}), init_scale=scale)
        optimiser = ClippedAdam({"lr": 0.05, "lrd": 0.05 ** (1 / settings.steps), "clip_norm": 1e3})
        svi, losses = SVI(model, guide, optimiser, Trace_ELBO()), []
        for _ in range(settings.steps):
            losses.append(svi.step())
            advance(1 / settings.steps)
        z = guide.locs.z + guide.scales.z * normal(settings.total, *origin.shape)
    _check_progress(np.array(losses))
    return frame.points(z.detach())[:, 0]


def _check_progress(losses: np.ndarray) -> None:
    earlier, last = np.array_split(losses, 5)[-2:]
    if not np.isfinite(last).all():
        raise InputError("SVI reached parameters that the model refuses. Use method='nuts'.")
    error = math.sqrt((earlier.var() + last.var()) / len(last))
    if earlier.mean() - last.mean() > max(5 * error, 2.0, 0.005 * abs(last.mean())):
        warn(f"SVI was still improving after {len(losses):,} steps. Raise steps=.")
