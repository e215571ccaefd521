"""Every path through a Pyro program, found by depth-first search.

A discrete site branches over its support, and any other site is sampled. The program is run once
for each path and sees one value at a discrete site, so it may use any Python control flow. A
sampled site can hold a whole batch of particles, along a leading axis. A discrete site whose value
the program never reads need not branch: it is kept as its distribution.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pyro.distributions.util import scale_and_mask
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import Bernoulli, Categorical

from palter._core.errors import InputError, TooLargeError
from palter._core.replicas import GROUPS
from palter._core.tensors import zeros
from palter.models.tracing.site_probs import elementwise, is_certain, layers, log_prob
from palter.models.tracing.unread import Unread

Program = Callable[[], Any]

_MAX_SITES = 500
#: The site, uniform on [0, 1), that picks a draw from a posterior. No two groups share a draw.
DRAW = "prior/draw"
STRAY = (
    "The Pyro program draws random numbers outside pyro.sample, so its probabilities cannot be "
    "worked out. Make every random choice a site, and use no plate that subsamples."
)


class NeedsParticles(Exception):
    """A site cannot be enumerated."""


class _DeadEnd(Exception):
    """The path has probability zero."""


@dataclass(frozen=True)
class Path:
    """One run: its sites, what it returned, and a log weight for each particle."""

    sites: dict[str, Tensor]
    latent: dict[str, Tensor]
    result: Any
    log_weight: Tensor
    particles: Tensor
    #: The part of the search that this path stands for.
    share: float
    #: The sites that were given no value, each with its `[particle, value]` log probabilities.
    unread: dict[str, Tensor]
    #: The distribution of each site whose value was drawn at random.
    drawn: dict[str, Any]

    @cached_property
    def densities(self) -> dict[str, Tensor]:
        """The log density of each value that was drawn."""
        return {name: each.log_prob(self.sites[name]) for name, each in self.drawn.items()}

    def of_particle(self, value: Tensor, index: Any) -> Tensor:
        """A site's value for one particle, or for a tensor of them."""
        batch = len(self.particles)
        if batch > 1 and value.shape[:1] == (batch,):
            return value[index]
        return value.expand((*np.shape(index), *value.shape))


@dataclass
class _Step:
    """A site on the current path, and the branches that are left to take there."""

    name: str
    observed: bool
    width: int
    branches: Iterator[tuple[Tensor, Tensor]]
    #: Whether `value` holds the site's log probabilities, as the program is given none.
    unread: bool = False
    #: The distribution, if the value was drawn from it at random.
    drawn: Any = None
    value: Tensor = field(init=False)
    log_weight: Tensor = field(init=False)

    def advance(self) -> bool:
        for self.value, self.log_weight in self.branches:  # noqa: B020
            if self.log_weight.max() > -math.inf:
                return True
        return False


class PathSearch(Messenger):
    """The search, for a batch of `particles`; with none, every site must be discrete.

    A site named in `forced` takes that value and does not branch. Nor does one that is named in
    `unread`, if it has as many values as that says; should the program read it, `SiteWasRead` ends
    the search. A batch has `padding` axes after that of its particles, to leave room for plates.
    """

    def __init__(
        self,
        particles: Tensor | None,
        forced: Mapping[str, Tensor] | None = None,
        unread: Mapping[str, int] | None = None,
        padding: int = 0,
    ) -> None:
        super().__init__()
        self._padding = padding
        self._unread = unread or {}
        self._may_sample = particles is not None
        self._particles = torch.tensor([0]) if particles is None else particles
        self._forced = forced or {}
        self._steps: list[_Step] = []
        self._depth = 0

    def paths(self, program: Program) -> Iterator[Path]:
        while True:
            self._depth, self._generators, path = 0, _generators(), None
            with suppress(_DeadEnd), self, torch.no_grad():
                path = self._path(program())
            self._require_no_other_draws()
            if path:
                yield path
            while self._steps and not self._steps[-1].advance():
                self._steps.pop()
            if not self._steps:
                return

    def _require_no_other_draws(self) -> None:
        if _generators() != self._generators:
            raise InputError(STRAY)

    def _pyro_post_param(self, msg: Any) -> None:
        """A parameter's first value may well be random."""
        self._generators = _generators()

    def _path(self, result: Any) -> Path:
        if len({step.name for step in self._steps}) < len(self._steps):
            raise InputError("Two sites of the Pyro program have one name. Give each its own.")
        sites = {step.name: step.value for step in self._steps if not step.unread}
        latent = {s.name: s.value for s in self._steps if not (s.observed or s.unread)}
        unread = {step.name: step.value for step in self._steps if step.unread}
        share = 1 / math.prod(step.width for step in self._steps)
        drawn = {step.name: step.drawn for step in self._steps if step.drawn is not None}
        return Path(sites, latent, result, self._log_weight, self._particles, share, unread, drawn)

    @property
    def _log_weight(self) -> Tensor:
        return self._steps[-1].log_weight if self._steps else zeros(len(self._particles))

    def _pyro_sample(self, msg: Any) -> None:
        if site_is_subsample(msg):
            return
        if self._depth == len(self._steps):
            if self._depth == _MAX_SITES:
                raise TooLargeError(f"A run of the Pyro program has over {_MAX_SITES} sites.")
            _require_plain(msg)
            if (logs := self._distribution(msg)) is None:
                step = _Step(msg["name"], msg["value"] is not None, *self._branches(msg))
                step.drawn = msg["fn"] if is_random(msg) else None
            else:
                step = _Step(msg["name"], False, 1, iter([(logs, self._log_weight)]), unread=True)
            if not step.advance():
                raise _DeadEnd
            self._steps.append(step)
        if msg["value"] is None:
            step = self._steps[self._depth]
            msg["value"], msg["done"] = Unread(step.name) if step.unread else step.value, True
        self._depth += 1

    def _distribution(self, msg: Any) -> Tensor | None:
        """The `[particle, value]` log probabilities of a site that can be left without a value."""
        site, size = elementwise(msg["fn"]), self._unread.get(msg["name"])
        if size is None or msg["value"] is not None:
            return None
        if not getattr(site, "has_enumerate_support", False):
            return None
        support = site.enumerate_support(expand=False)
        single = site.batch_shape[self._batched(site.batch_shape) :].numel() == 1
        if not single or site.event_shape or support.flatten().tolist() != list(range(size)):
            return None
        logs = log_prob(site, support).reshape(size, -1).T
        if logs.isnan().any():
            raise InputError(f"The site {msg['name']!r} has a log probability of NaN.")
        return logs.expand(len(self._particles), size)

    def _branches(self, msg: Any) -> tuple[int, Iterator[tuple[Tensor, Tensor]]]:
        distribution, before = msg["fn"], self._log_weight
        discrete = getattr(elementwise(distribution), "has_enumerate_support", False)
        if msg["value"] is not None:
            value = torch.as_tensor(msg["value"])
            logs = _observed(msg, value)
        elif is_certain(distribution):
            logs = _observed(msg, value := distribution.sample())
        elif msg["name"] in self._forced:
            value = self._forced[msg["name"]]
            logs = log_prob(distribution, value) if discrete else zeros()
        elif discrete:
            return self._support(elementwise(distribution), before)
        else:
            value, logs = self._draw(distribution, msg["name"] == DRAW), zeros()
        if logs.isnan().any():
            raise InputError(f"The site {msg['name']!r} has a log probability of NaN.")
        logs = logs.reshape(len(before) if self._batched(logs.shape) else 1, -1).sum(-1)
        return 1, iter([(value, before + logs)])

    def _draw(self, distribution: Any, by_group: bool) -> Tensor:
        """A value for each particle. `by_group` gives each group its own part of [0, 1)."""
        if not self._may_sample:
            raise NeedsParticles
        self._require_no_other_draws()
        groups, shape = self._particles % GROUPS, distribution.batch_shape
        if len(groups) == 1 or self._batched(shape) or (by_group and (groups == groups[0]).all()):
            groups, value = groups[0], distribution.sample()
        else:
            groups = groups.reshape(-1, *[1] * (self._padding - len(shape)))
            value = distribution.sample(groups.shape)
        self._generators = _generators()
        return (groups + value) / GROUPS if by_group else value

    def _batched(self, shape: torch.Size) -> bool:
        return len(self._particles) > 1 and shape[:1] == self._particles.shape

    def _support(self, site: Any, before: Tensor) -> tuple[int, Iterator[tuple[Tensor, Tensor]]]:
        """The branches of a discrete site, which may hold several independent elements."""
        support = site.enumerate_support(expand=False)
        shape = site.batch_shape[self._batched(site.batch_shape) :]
        logs = log_prob(site, support).expand(len(support), *site.batch_shape)
        logs = logs.reshape(len(support), -1, shape.numel())  # [value, particle, element]
        alive = ((logs + before[:, None]).amax(1) > -math.inf).T.tolist()
        choices = [[value for value, kept in enumerate(each) if kept] for each in alive]

        def branch(picks: tuple[int, ...]) -> tuple[Tensor, Tensor]:
            weight = sum((logs[pick, :, element] for element, pick in enumerate(picks)), before)
            return support[list(picks)].reshape(shape + site.event_shape), weight

        return math.prod(map(len, choices)), map(branch, itertools.product(*choices))


def is_random(msg: Any) -> bool:
    """Whether a site's value must be drawn, as it is neither given nor one of a few."""
    discrete = getattr(elementwise(msg["fn"]), "has_enumerate_support", False)
    return msg["value"] is None and not (discrete or is_certain(msg["fn"]))


def _require_plain(msg: Any) -> None:
    """Refuse a latent site whose density is scaled or masked, since no draw could follow that."""
    if msg["value"] is None and not is_certain(msg["fn"]) and is_altered(msg):
        raise InputError(
            f"The site {msg['name']!r} is not observed, but is under .mask(), poutine.mask, "
            "poutine.scale or a subsampling plate. Only observed sites may be. Give it a plain "
            "distribution, and weigh its values with pyro.factor."
        )


def is_altered(msg: Any) -> bool:
    """Whether a site's density is scaled, or masked in any part."""
    masks = [msg["mask"], *(getattr(each, "_mask", None) for each in layers(msg["fn"]))]
    masked = any(each is not None and not torch.as_tensor(each).all() for each in masks)
    return masked or bool((torch.as_tensor(msg["scale"]) != 1).any())


def _observed(msg: Any, value: Tensor) -> Tensor:
    """The log probability of an observation. Elements that are masked out may hold anything."""
    distribution, mask = msg["fn"], msg["mask"]
    if mask is not None and isinstance(elementwise(distribution), Bernoulli | Categorical):
        kept = torch.as_tensor(mask)[(..., *[None] * len(distribution.event_shape))]
        value = torch.where(kept, value, 0)
    try:
        return scale_and_mask(log_prob(distribution, value), msg["scale"], mask)
    except ValueError as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(
            f"The observation at the site {msg['name']!r} is refused. {cause}."
        ) from error


def replay(program: Program, path: Path, index: int) -> Path | None:
    """Run one particle of a path by itself. `None` if it cannot take that path."""
    forced = {name: path.of_particle(value, index) for name, value in path.latent.items()}
    unread = {name: logs.shape[1] for name, logs in path.unread.items()}
    return next(PathSearch(None, forced, unread).paths(program), None)


def _generators() -> tuple[Any, ...]:
    legacy: Any = np.random.get_state()  # noqa: NPY002
    of_torch = torch.get_rng_state().numpy().tobytes()
    return random.getstate(), legacy[1].tobytes(), legacy[2], of_torch
