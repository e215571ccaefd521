"""Markov chains from a log density, by Pyro's No-U-Turn Sampler."""

import numpy as np
import torch
from pyro.infer import NUTS
from torch import Tensor

from palter._core.display import Advance
from palter._core.tensors import normal
from palter.inference.sampling.density import Density
from palter.inference.sampling.laplace import Frames
from palter.inference.sampling.settings import Settings


def nuts(
    density: Density, frame: Frames, settings: Settings, advance: Advance
) -> tuple[Tensor, np.ndarray]:
    """Points `[chain × draw, size]` from the density, and whether each one's path diverged.

    All chains move as one, whose target is the product of their posteriors. They then share every
    evaluation, whose cost is mostly overhead, and need no processes, which hang on a model defined
    in a notebook.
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
    return points.flatten(0, 1), np.tile(diverging, settings.chains)
