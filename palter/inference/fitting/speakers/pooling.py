"""Partial pooling, for any family.

Each person's parameter is the typical one plus a normal offset, on the unconstrained scale: the
logit of a rate, the log ratios of probabilities, or the number itself. Each parameter has one
`spread`, the standard deviation of its offsets.

Offsets and spread make a funnel that NUTS cannot cross. So each offset is sampled in units of its
approximate posterior given the spread, which changes the geometry and not the model.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Transform

from palter._core.errors import InputError
from palter._core.tensors import normal, real, seeded, zeros
from palter.inference.fitting.by_condition import coordinate
from palter.inference.fitting.parameters import of_one_person
from palter.inference.sampling.density import (
    Density,
    Problem,
    Sites,
    unvalidated,
)
from palter.inference.sampling.laplace import mode
from palter.inference.sampling.run import Run, Variable, numbered_dims
from palter.inference.sampling.samplers import sample
from palter.inference.sampling.settings import Settings

PERSONAL, SPREAD, _OFFSET = "_by_speaker", "_spread", "_offset"
_SPREAD_PRIOR = dist.HalfNormal(real(2.0))
_MOST_TO_CURVE, _STEP = 200, 1e-5


def sample_pooled(
    base: Problem, personal: Callable[[str], bool], people: int, settings: Settings
) -> Run:
    """Draw the typical parameters, their spreads, and each person's own, with a new person last.

    Args:
        base: The prior of the typical parameters, and a log likelihood that takes everyone's
            parameters as `[draw, person, ...]`.
        personal: Whether the site of this name differs between people.
        people: How many people the data come from, or 0 if they are not told apart.
        settings: How to sample.
    """
    alone = replace(base, log_likelihood=of_one_person(base.log_likelihood))
    if not base.broadcasts:
        _require_gradient(alone)
    if not people:
        return sample(alone, settings)
    with unvalidated(), seeded(settings.seed), torch.enable_grad():
        density = Density(base)
        pooled = {name: each for name, each in density.layout.items() if personal(name)}
        pooling = _Pooling(base, people, tuple(density.layout), pooled)
        size = sum(shape.numel() for _, shape in pooled.values())
        if base.peaked and 0 < size <= _MOST_TO_CURVE:
            pooling = pooling.informed()
    run = sample(pooling.problem(), settings)
    sites = {name: each for name, each in run.sites.items() if not name.endswith(_OFFSET)}
    with seeded(settings.seed + 1):
        for name, free in pooling.free(drawn := run.tensors()).items():
            transform, _ = pooled[name]
            typical, spread = pooling.centre(name, drawn)
            stranger = typical + spread * torch.randn_like(typical)
            sites[name + PERSONAL] = transform(torch.cat([free, stranger], 1)).numpy()
    return Run(sites, run.stats, run.attrs)


def _require_gradient(problem: Problem) -> None:
    """Refuse a user's program that turns a parameter into a plain number, and so hides its effect.

    The gradient is compared with a finite difference, at a draw from the prior.
    """
    with unvalidated(), seeded(0):
        density = Density(problem)
        point = density.random_point()
        slopes = density.gradient(point[None])[1][0]
        for name in density.layout:
            step = 0.001 * normal(density.size) * density.entries(name)
            ahead, behind = density.each(torch.stack([point + step, point - step]))
            expected = (ahead - behind) / 2
            if (slopes @ step - expected).abs() > 0.02 * (expected.abs() + step.norm()):
                raise InputError(
                    f"The gradient does not reach the site {name!r}. Pass its tensor to the "
                    "speaker as it is: without float(), .item() or NumPy, and not into a "
                    "PyroSpeaker."
                )


@dataclass(frozen=True, eq=False)
class _Pooling:
    """The hierarchical model over `base`, and the change of variables in which it is sampled."""

    base: Problem
    people: int
    names: tuple[str, ...]
    #: For each personal site, the map from unconstrained values, and their shape.
    pooled: dict[str, tuple[Transform, torch.Size]]
    #: Each person's log likelihood near its peak, as pull·x − precision·x²/2.
    precision: Sites = field(default_factory=dict)
    pull: Sites = field(default_factory=dict)

    def problem(self) -> Problem:
        """The posterior over the typical parameters, their spreads, and each person's offsets."""
        base, start = self.base, {**self.base.start, **self._spreads}
        funnel = bool(self.pooled)
        return Problem(self.prior, self._total, start, base.peaked, base.broadcasts, funnel)

    def prior(self) -> None:
        sites = self.base.prior()
        for name, (_, shape) in self.pooled.items():
            sites[name + SPREAD] = pyro.sample(name + SPREAD, _SPREAD_PRIOR)
            typical, spread = self.centre(name, sites)
            mean, scale = self._conditional(name, typical, spread)
            offsets = dist.Normal((typical - mean) / scale, spread / scale)
            pyro.sample(name + _OFFSET, offsets.to_event(1 + len(shape)))

    def centre(self, name: str, sites: Sites) -> tuple[Tensor, Tensor]:
        """The unconstrained typical value and the spread, each with a person axis of 1."""
        (transform, shape), spread = self.pooled[name], sites[name + SPREAD]
        typical = real(transform.inv(sites[name])).reshape(*spread.shape, 1, *shape)
        return typical, spread.reshape(*spread.shape, *[1] * (1 + len(shape)))

    def free(self, sites: Sites) -> Sites:
        """The unconstrained personal parameters, as `[draw, person, ...]`."""
        found = {}
        for name in self.pooled:
            mean, scale = self._conditional(name, *self.centre(name, sites))
            found[name] = mean + scale * sites[name + _OFFSET]
        return found

    def informed(self) -> "_Pooling":
        """The same model, with each person's likelihood approximated at the mode for spreads of 1.

        People do not interact, so one step for each number gives that curvature for all of them.
        """
        density = Density(self.problem())
        movable = density.point(self._spreads, math.nan).isnan()
        _, point = mode(density, density.point(density.problem.start), movable)
        sites = density.values(point[None])
        peak = self.free(sites)

        def slope(name: str, step: Tensor) -> Tensor:
            moved = (peak[name] + step).requires_grad_()
            return torch.autograd.grad(self._total(sites, peak | {name: moved})[0], moved)[0][0]

        precision, pull = {}, {}
        for name, (_, shape) in self.pooled.items():
            level = slope(name, zeros())
            units = real(torch.eye(shape.numel())).reshape(-1, *shape)
            bends = (unit * (level - slope(name, _STEP * unit)) / _STEP for unit in units)
            precision[name] = sum(bends, zeros()).clamp(min=0)
            pull[name] = level + precision[name] * peak[name][0]
        return replace(self, precision=precision, pull=pull)

    @property
    def _spreads(self) -> Sites:
        return {name + SPREAD: real(1.0) for name in self.pooled}

    def _conditional(self, name: str, typical: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
        """The approximate posterior mean and sd of each person's value."""
        nothing = zeros(self.people, *self.pooled[name][1])
        precision, pull = self.precision.get(name, nothing), self.pull.get(name, nothing)
        variance = 1 / (spread**-2 + precision)
        return typical + variance * (pull - precision * typical), variance.sqrt()

    def _total(self, sites: Sites, free: Sites | None = None) -> Tensor:
        """The log likelihood, in which `free` may replace everyone's unconstrained parameters."""
        own = {name: self.pooled[name][0](x) for name, x in (free or self.free(sites)).items()}
        return self.base.log_likelihood({name: sites[name][:, None] for name in self.names} | own)


def typical_sites(sites: Sites) -> Sites:
    """The typical person's `[draw, ...]` parameters, without spreads or anyone's own."""
    pooled = {name.removesuffix(PERSONAL) for name in sites if name.endswith(PERSONAL)}
    extra = {name + end for name in pooled for end in (PERSONAL, SPREAD)}
    return {name: values for name, values in sites.items() if name not in extra}


def personal_sites(sites: Sites) -> Sites:
    """Everyone's parameters `[draw, person, ...]`. Under pooling, the last is a new person."""
    return {n: sites.get(n + PERSONAL, v[:, None]) for n, v in typical_sites(sites).items()}


def pooled_variables(
    sites: Sites, report: Callable[[Sites], dict[str, Variable]], role: str, ids: Sequence[Hashable]
) -> dict[str, Variable]:
    """What a fit shows: the typical parameters, their spreads, and each `<name>_by_<role>`."""
    variables = report(typical_sites(sites))
    pooled = {n: v[:, :-1] for n, v in personal_sites(sites).items() if n + PERSONAL in sites}
    variables |= {name + SPREAD: (sites[name + SPREAD], {}) for name in pooled}
    for name, (values, dims) in (report(pooled) if pooled else {}).items():
        dims = dims or numbered_dims(name, values.shape[2:])
        variables[f"{name}_by_{role}"] = (values, {role: list(coordinate(ids))} | dims)
    return {name: each for name, each in variables.items() if each[0].numel()}
