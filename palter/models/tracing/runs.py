"""One run of a prior's program, under any posterior and with any interventions made plain."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.poutine.do_messenger import DoMessenger
from pyro.poutine.messenger import Messenger
from pyro.poutine.runtime import _PYRO_STACK
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from palter.models.tracing.paths import DRAW
from palter.models.tracing.site_probs import layers


class ProgramRun(Messenger):
    """Runs a program as it is built, and keeps its `result` and its sites' `values`.

    Args:
        program: The user's program.
        posterior: `[draw, ...]` values, of which one draw replaces each site of its name and shape.
            Observations are then hidden, as the posterior has counted them.
        elements: The vector site and the position in it of each name that is to become a site.
        parameters: The value of each `pyro.param`. One that is new is added, with the value that
            it has now.
    """

    def __init__(
        self,
        program: Callable[[], Any],
        posterior: Mapping[str, Tensor],
        elements: Mapping[str, tuple[str, int]],
        parameters: dict[str, Tensor],
    ) -> None:
        super().__init__()
        self.parameters = parameters
        self.posterior, draws = posterior, len(next(iter(posterior.values()), [0]))
        self.values, self.distributions = dict[str, Tensor](), dict[str, Any]()
        self.replaced, self.hidden, self._set = set[str](), set[str](), dict[str, Tensor]()
        place = pyro.sample(DRAW, dist.Uniform(0.0, 1.0)) if draws > 1 else torch.tensor(0.0)
        self._draw = (place * draws).long().clamp(max=draws - 1)
        with self:
            self.result = program()
        for name, value in self._set.items():
            self.values[name] = pyro.deterministic(name, value)
        for name, (site, position) in elements.items():
            self.values[name] = pyro.deterministic(name, self.values[site][..., position])

    def _pyro_sample(self, msg: Any) -> None:
        name, distribution = msg["name"], msg["fn"]
        if site_is_subsample(msg):
            return
        self.distributions[name] = distribution
        if (
            self.posterior
            and msg["is_observed"]
            and not isinstance(layers(distribution)[-1], dist.Delta)
        ):
            self.hidden.add(name)
            msg["stop"] = True
        for handler in _PYRO_STACK[_PYRO_STACK.index(self) + 1 :]:
            # `poutine.do` shows other handlers only the value that the site would have had.
            if isinstance(handler, DoMessenger) and handler.data.get(name) is not None:
                self._set[name] = torch.as_tensor(handler.data[name])
        if name in self._set:
            msg["name"] = f"{name}/undisturbed"
            if msg["value"] is None:
                msg["value"], msg["stop"] = self._set[name], True
        elif msg["value"] is None and (value := self._of_posterior(name, distribution)) is not None:
            msg["fn"] = dist.Delta(value, event_dim=distribution.event_dim)
            self.replaced.add(name)

    def _pyro_post_sample(self, msg: Any) -> None:
        self.values[msg["name"]] = msg["value"]

    def _pyro_param(self, msg: Any) -> None:
        msg["value"] = self.parameters.get(msg["name"], msg["value"])

    def _pyro_post_param(self, msg: Any) -> None:
        self.parameters.setdefault(msg["name"], msg["value"].detach().clone())

    def _of_posterior(self, name: str, distribution: Any) -> Tensor | None:
        """The posterior's value of a site, after any axes of particles, if it has that shape."""
        particles, shape = self._draw.shape[:1], distribution.shape()
        shape = shape[len(particles) :] if shape[:1] == particles else shape
        draws = self.posterior.get(name)
        if draws is None or list(draws[0].squeeze().shape) != [n for n in shape if n != 1]:
            return None
        padding = self._draw.dim() - 1 - (len(shape) - distribution.event_dim)
        value = draws[self._draw].reshape((*particles, *[1] * padding, *shape))
        with suppress(NotImplementedError):  # NumPy's samples have more digits than most programs
            value = value.to(distribution.mean.dtype) if value.is_floating_point() else value
        return value
