"""A Pyro model's posterior as a function of unconstrained float64 vectors, many at a time."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from pyro import poutine
from pyro.distributions.util import scale_and_mask
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks
from torch.distributions import Distribution, Transform, biject_to, constraints
from torch.nn.functional import pad

from palter._core.errors import InputError, PalterError
from palter._core.tensors import BLOCK, real, zeros
from palter._core.threads import isolated

#: Values of sites, by name.
Sites = dict[str, Tensor]


@dataclass(frozen=True)
class Problem:
    """A posterior to draw from: a prior over some parameters, and their log likelihood.

    `prior` is a Pyro program. `log_likelihood` takes `n` values of each of its sites, as
    `[n, ...]`, and returns `[n]`.
    """

    prior: Callable[[], Any]
    log_likelihood: Callable[[Sites], Tensor]
    #: Where to look for the mode.
    start: Mapping[str, Tensor] = field(default_factory=dict)
    #: Whether the posterior has a peak that is worth finding. That of a network has not.
    peaked: bool = True
    #: Whether the program still works if every site has a leading axis more.
    broadcasts: bool = True
    #: Whether some parameters set the scale of others, so that no one bell curve covers them.
    funnel: bool = False


class _LogRatio(Transform):
    """Maps log ratios ln(pᵢ / p_last) to probabilities. People are pooled on this scale."""

    domain, codomain, bijective = constraints.real_vector, constraints.simplex, True

    def _call(self, x: Tensor) -> Tensor:
        return pad(x, (0, 1)).softmax(-1).clamp(min=1e-300)

    def _inverse(self, y: Tensor) -> Tensor:
        return y[..., :-1].log() - y[..., -1:].log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return y.log().sum(-1)


def onto(support: constraints.Constraint) -> Transform:
    """The bijection from unconstrained numbers to the values that a distribution supports."""
    while hasattr(support, "base_constraint"):  # as has that of a batch or of a mixture
        support = support.base_constraint
    return _LogRatio() if support is constraints.simplex else biject_to(support)


@contextmanager
def unvalidated() -> Iterator[None]:
    """Hide the work from outer Pyro handlers, and let extreme proposals fail quietly."""
    with isolated():
        before = Distribution._validate_args
        Distribution.set_default_validate_args(False)
        try:
            yield
        finally:
            Distribution.set_default_validate_args(before)


def latent_sites(program: Callable[[], Any]) -> dict[str, Any]:
    """The unobserved sites in one run of a Pyro program, which must all be continuous."""
    found = {}
    for name, node in poutine.trace(program).get_trace().nodes.items():
        if node["type"] == "param":
            raise InputError(f"{name!r} is a pyro.param. Give it a prior, with pyro.sample.")
        if node["type"] == "sample" and not node["is_observed"] and not site_is_subsample(node):
            if node["fn"].support.is_discrete:
                raise InputError(
                    f"The site {name!r} is discrete, so it has no gradient. For a choice among "
                    "speakers, return a SpeakerPopulation whose weights are sampled."
                )
            found[name] = node
    if not found:
        raise InputError("The model has nothing to learn. Draw its parameters with pyro.sample.")
    return found


class Density:
    """A posterior as a function of points: vectors of all `size` parameters, unconstrained.

    Called on `[n, size]` points, it gives the sum of their −ln p(point, data), up to a constant.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        #: For each site, the map from its unconstrained values, and their shape.
        self.layout: dict[str, tuple[Transform, torch.Size]] = {}
        for name, site in latent_sites(problem.prior).items():
            transform = onto(site["fn"].support)
            self.layout[name] = transform, transform.inv(site["value"]).shape
        self._sizes = [shape.numel() for _, shape in self.layout.values()]
        self.size = sum(self._sizes)

    def __call__(self, points: Tensor) -> Tensor:
        return self._at(points).sum()

    def each(self, points: Tensor) -> Tensor:
        """The value `[n]` at each of any number of points, and infinity where there is none."""
        with torch.no_grad():
            values = torch.cat([self._at(part) for part in points.split(self._at_once)])
        return values.where(values.isfinite(), math.inf)

    @torch.enable_grad()
    def gradient(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The value `[n]` at each of any number of points, and its gradient `[n, size]`."""
        values, slopes = [], []
        for part in points.detach().split(self._at_once):
            values.append(self._at(part.requires_grad_()))
            slopes.append(torch.autograd.grad(values[-1].sum(), part)[0])
        return torch.cat(values).detach(), torch.cat(slopes)

    def _at(self, points: Tensor) -> Tensor:
        try:
            sites, prior = self._run(points)
            return -(prior + self.problem.log_likelihood(sites))
        except PalterError:  # a proposal so extreme that a speaker refuses it
            if len(points) > 1:
                return torch.cat([self._at(half) for half in points.chunk(2)])
            return points.sum(-1) * 0 + math.inf

    @cached_property
    def _at_once(self) -> int:
        """How many points to evaluate together, so that each working array fits in the cache.

        The largest, for each point, is read from what autograd keeps, for three points and not one.
        """

        def kept(n: int) -> list[int]:
            sizes: list[int] = []
            points = self.point(self.problem.start).repeat(n, 1).requires_grad_()
            hooks = saved_tensors_hooks(lambda each: sizes.append(each.numel()), lambda _: points)
            with torch.enable_grad(), hooks:
                self._at(points)
            return sizes

        grown = set(kept(3)) - set(kept(1))
        return max(1, 3 * BLOCK // max([3 * self.size, *grown]))

    def values(self, points: Tensor) -> Sites:
        """The value `[n, ...]` of each of the program's sites, at `[n, size]` points."""
        return self._run(points)[0]

    def point(self, values: Mapping[str, Tensor], others: float = 0.0) -> Tensor:
        """The point at which some sites have these values, and all other entries are `others`."""
        parts = (
            to.inv(real(values[name])).expand(shape) if name in values else zeros(*shape) + others
            for name, (to, shape) in self.layout.items()
        )
        return torch.cat([part.flatten() for part in parts])

    def random_point(self) -> Tensor:
        """The point of one draw from the prior."""
        sites = latent_sites(self.problem.prior)
        return self.point({name: site["value"] for name, site in sites.items()})

    def entries(self, name: str) -> Tensor:
        """Which of a point's entries belong to a site."""
        own = torch.tensor([each == name for each in self.layout])
        return own.repeat_interleave(torch.tensor(self._sizes))

    def _run(self, points: Tensor) -> tuple[Sites, Tensor]:
        """Run the prior at these points, for its sites and its log density `[n]`."""
        runs = []
        for batch in [points] if self.problem.broadcasts else points:
            parts = zip(self.layout.items(), batch.split(self._sizes, -1), strict=True)
            free = {name: p.reshape(batch.shape[:-1] + shape) for (name, (_, shape)), p in parts}
            with _Substitute(free, batch.shape[:-1]) as run:
                self.problem.prior()
            runs.append(run)
        if self.problem.broadcasts:
            return run.values, run.log_density
        sites = {name: torch.stack([run.values[name] for run in runs]) for name in self.layout}
        return sites, torch.stack([run.log_density for run in runs])


class _Substitute(Messenger):
    """Gives each site its value from an unconstrained one, and sums each point's log density."""

    def __init__(self, free: Sites, batch: torch.Size) -> None:
        super().__init__()
        self.free, self.batch = free, batch
        self.values: Sites = {}
        self.log_density = zeros(*batch)

    def _add(self, logs: Tensor) -> None:
        if logs.shape != self.batch:
            logs = logs.reshape(*self.batch, -1).sum(-1)
        self.log_density = self.log_density + logs

    def _pyro_sample(self, message: Any) -> None:
        name, distribution = message["name"], message["fn"]
        message["stop"] = True
        if name in self.free:
            transform = onto(distribution.support)
            self.values[name] = message["value"] = transform(self.free[name])
            self._add(transform.log_abs_det_jacobian(self.free[name], message["value"]))
        elif site_is_subsample(message):
            return
        elif not message["is_observed"]:
            raise ValueError(f"The site {name!r} is not there on every run of the model.")
        logs = distribution.log_prob(message["value"])
        self._add(scale_and_mask(logs, message["scale"], message["mask"]))
