"""How a listener's expectations become answers: with noise, and perhaps with a bias."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core.tensors import cumulative, real, zeros
from palter.inference.sampling.density import Sites
from palter.models.listeners.payoffs import Choice, SpreadAcceptance, log_share_accepting
from palter.states.statistics import Statistic


@dataclass(frozen=True, eq=False)
class Response:
    """One column of answers, which depends on the expectations of the rows of `statistic`.

    An answer is normal about the expectation, and a `probability` is then clipped to [0, 1]. The
    parameters are called `<name>_noise` and `<name>_bias`, and their priors are in units of
    `scale`. Columns with one name share them. Centres are `[draw, type of listener, n, row]`.
    """

    name: str
    statistic: Statistic
    scale: float
    #: What a table of predictions calls each column of `mean`.
    labels: Sequence[Any]
    probability: bool = False
    #: Answers are held less this.
    origin: float = 0.0

    @property
    def noise(self) -> str:
        return f"{self.name}_noise"

    @property
    def bias(self) -> str:
        return f"{self.name}_bias"

    def noise_prior(self) -> Any:
        median, width = (0.1, 1.5) if self.probability else (0.2 * self.scale, 2.0)
        return dist.LogNormal(real(math.log(median)), width)

    def bias_prior(self) -> Any:
        return dist.Normal(real(0.0), 0.25 * self.scale)

    def dims(self) -> dict[str, list[Any]]:
        """The labels along each axis of the bias."""
        return {}

    def centres(self, expected: Tensor, sites: Sites) -> Tensor:
        """All that the answers can show of `[draw, type, n, row]` expectations."""
        if self.bias not in sites:
            return expected
        return expected + sites[self.bias].reshape(-1, 1, 1, self.statistic.rows)

    def log_prob(self, answers: Tensor, centres: Tensor, sites: Sites) -> Tensor:
        """The log likelihood of `[n]` answers, as `[draw, type, n]`."""
        noise = sites[self.noise][:, None, None]
        z, clipped = (answers - centres[..., 0]) / noise, (answers == 0) | (answers == 1)
        logs = _log_normal(z) - noise.log()
        if self.probability and clipped.any():
            logs[..., clipped] = torch.special.log_ndtr((z * (1 - 2 * answers))[..., clipped])
        return logs

    def mean(self, centres: Tensor, sites: Sites) -> Tensor:
        """The mean answer, as `[draw, type, n, label]`."""
        if not self.probability:
            return centres + self.origin
        noise = sites[self.noise][:, None, None, None]

        def excess(bound: float) -> Tensor:
            z = (centres - bound) / noise
            return noise * (z * torch.special.ndtr(z) + _log_normal(z).exp())

        return excess(0.0) - excess(1.0)

    def sample(self, centres: Tensor, sites: Sites, uniforms: Tensor) -> Tensor:
        """An answer for each of `[draw, 1, 1, row]` centres, from as many uniform numbers."""
        answers = centres.flatten() + sites[self.noise] * torch.special.ndtri(uniforms)
        return answers.clamp(0, 1) if self.probability else answers + self.origin


@dataclass(frozen=True, eq=False)
class Action(Response):
    """An action, chosen by a softmax of the expected pay. A bias adds to all but the first's."""

    #: Half the width of the range over which baselines are spread. Each answer has its own.
    spread: float = 0.0

    @classmethod
    def of(cls, stakes: Choice) -> "Action":
        gains, spread = stakes.payoffs, 0.0
        if isinstance(stakes, SpreadAcceptance):
            gains, spread = stakes.gain, stakes.half
        return cls("choice", gains, gains.magnitude or 1.0, stakes.actions, spread=spread)

    @property
    def noise(self) -> str:
        return "temperature"

    def bias_prior(self) -> Any:
        return dist.Normal(zeros(self.statistic.rows), 0.5 * self.scale).to_event(1)

    def dims(self) -> dict[str, list[Any]]:
        return {"action": [str(action) for action in self.labels[1:]]}

    def centres(self, expected: Tensor, sites: Sites) -> Tensor:
        return super().centres(expected, sites) / sites[self.noise][:, None, None, None]

    def log_prob(self, answers: Tensor, centres: Tensor, sites: Sites) -> Tensor:
        return self._logs(centres, sites)[..., torch.arange(len(answers)), answers.long()]

    def mean(self, centres: Tensor, sites: Sites) -> Tensor:
        return self._logs(centres, sites).exp()

    def sample(self, centres: Tensor, sites: Sites, uniforms: Tensor) -> Tensor:
        return (cumulative(self.mean(centres, sites)[:, 0, 0]) <= uniforms[:, None]).sum(1)

    def _logs(self, centres: Tensor, sites: Sites) -> Tensor:
        """The log probability of each action."""
        if not self.spread:
            return pad(centres, (1, 0)).log_softmax(-1)
        half = self.spread / sites[self.noise][:, None, None, None]
        return log_share_accepting(torch.cat([-centres, centres], -1), half)


def _log_normal(z: Tensor) -> Tensor:
    return -(z.square() + math.log(2 * math.pi)) / 2
