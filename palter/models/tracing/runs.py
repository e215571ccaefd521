"""One run of a user's program: with fixed parameters, and a prior's under any posterior."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.poutine.do_messenger import DoMessenger
from pyro.poutine.messenger import Messenger
from pyro.poutine.runtime import _PYRO_STACK
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict
from palter.models.tracing.paths import DRAW
from palter.models.tracing.site_probs import layers


def user_program(model: Any, arguments: int, hint: str) -> Any:
    """Check that a `model=` can be called with so many arguments."""
    if not checks.takes(getattr(checks.function(model, "model"), "forward", model), arguments):
        raise InputError(f"The model must take {hint}.")
    return model


def arrays_by_name(given: Any, what: str = "parameters") -> FrozenDict[str, np.ndarray]:
    """A copy of `{name: numbers}`, in which each array keeps its type."""
    found = {}
    for name, each in checks.mapping(given, what, "{'scale': [2.0, 2.5]}").items():
        if torch.is_tensor(each):  # NumPy has no bfloat16
            each = (each.float() if each.dtype == torch.bfloat16 else each).numpy(force=True)
        checks.array(each, f"{what}[{name!r}]")
        found[name] = np.array(each)
    return FrozenDict(found)


class FixedParameters(Messenger):
    """Gives each `pyro.param` any value that it has in `values`, whatever Pyro's store holds.

    Any other is added to `found`. A `pyro.module` reads its own weights and not the store's, so it
    is lent the values for as long as the program runs.
    """

    def __init__(self, values: Mapping[str, np.ndarray], found: dict[str, Any] | None = None):
        super().__init__()
        self.parameters, self.found, self._lent = values, found, ExitStack()

    def __exit__(self, *error: Any) -> None:
        self._lent.close()
        super().__exit__(*error)

    def _pyro_param(self, msg: Any) -> None:
        if msg["name"] in self.parameters:
            msg["value"] = torch.tensor(self.parameters[msg["name"]])
            if (own := _module_weight(msg)) is not None:
                self._lent.callback(setattr, own, "data", own.data)
                own.data, msg["value"] = msg["value"].to(own), own

    def _pyro_post_param(self, msg: Any) -> None:
        if self.found is not None and msg["name"] not in self.found:
            used = msg["value"] if (own := _module_weight(msg)) is None else own
            self.found[msg["name"]] = used.numpy(force=True).copy()


def _module_weight(msg: Any) -> Tensor | None:
    """The module's own tensor, if this parameter comes from `pyro.module`."""
    return msg["args"][-1] if "$$$" in msg["name"] and len(msg["args"]) > 1 else None


class ProgramRun(Messenger):
    """Runs a program as it is built, and keeps its `result` and its sites' `values`.

    Args:
        program: The user's program.
        posterior: `[draw, ...]` values, of which one draw replaces each site of its name and shape.
            Observations are then hidden, as the posterior has counted them.
        elements: The vector site and the position in it of each name that is to become a site.
        parameters: What gives each `pyro.param` its value.
    """

    def __init__(
        self,
        program: Callable[[], Any],
        posterior: Mapping[str, Tensor],
        elements: Mapping[str, tuple[str, int]],
        parameters: FixedParameters,
    ) -> None:
        super().__init__()
        self.posterior, draws = posterior, len(next(iter(posterior.values()), [0]))
        self.values, self.distributions = dict[str, Tensor](), dict[str, Any]()
        self.replaced, self.hidden, self._set = set[str](), set[str](), dict[str, Tensor]()
        place = pyro.sample(DRAW, dist.Uniform(0.0, 1.0)) if draws > 1 else torch.tensor(0.0)
        self._draw = (place * draws).long().clamp(max=draws - 1)
        with self, parameters:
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
        deterministic = isinstance(layers(distribution)[-1], dist.Delta)
        if self.posterior and msg["is_observed"] and not deterministic:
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
