"""The family of `StrategicSpeaker`s."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor

from palter._core.errors import InputError
from palter._core.immutable import memoised
from palter._core.tensors import real
from palter.inference.fitting.parameters import LogLikelihood
from palter.inference.fitting.speakers.incentive_halves import Halves
from palter.inference.fitting.speakers.softmax_family import SoftmaxFamily
from palter.inference.fitting.speech_log import Cases
from palter.inference.incentives import Incentives, Quantity, incentives_of
from palter.inference.sampling.density import Sites
from palter.inference.sampling.run import Variable
from palter.inference.strategic_speaker import StrategicSpeaker
from palter.models.listeners.listener import Listener
from palter.models.speakers.speaker import Speaker
from palter.states.features import OMITTED, FeatureSpace, has_gaps
from palter.states.language import Language

_SCALES = {"push": 5.0, "lie_penalty": 10.0, "length_penalty": 5.0}
_PRIORS = {name: dist.Normal(real(0.0), real(scale)) for name, scale in _SCALES.items()}


class StrategicFamily(SoftmaxFamily):
    """logit(u | s) = push·shift(u) − lie_penalty·distance(s, u) − length_penalty·|u|.

    The shift is in standard deviations of the goal. These three weights are what the data pin
    down, and are normal a priori. The speaker's own parameters are ratios of them.
    """

    name = "strategic"

    def __init__(
        self, listener: Listener, goal: Quantity = None, ordered: Iterable[str] = (), **limits: Any
    ) -> None:
        self._limit(**limits)
        self._space, self.vocabulary = listener._language.seen.space, listener.vocabulary
        self.listener, self.goal, self.ordered = listener, goal, tuple(ordered)
        if not self._incentives.shifts.abs().max() > 1e-9 * self._incentives.goal.magnitude:
            raise InputError("Nothing that can be said moves this listener's view of the goal.")

    @property
    @memoised
    def _incentives(self) -> Incentives:
        space = self.listener._space
        return incentives_of(self.listener, self.goal, self.ordered, space, self._rules)

    @property
    def _given_space(self) -> FeatureSpace:
        return self.listener._space

    def _fields(self) -> dict[str, object]:
        fields = {"listener": self.listener, "goal": self.goal, "ordered": self.ordered}
        return fields | self._rules.limits

    def priors(self) -> dict[str, Any]:
        return {n: each for n, each in _PRIORS.items() if n != "lie_penalty" or not self.truthful}

    def report(self, sites: Sites) -> dict[str, Variable]:
        return super().report(self._parameters(sites) | sites)

    def speaker(self, sites: Sites) -> Speaker:
        given: dict[str, Any] = {name: float(v) for name, v in self._parameters(sites).items()}
        given |= self._rules.limits
        return StrategicSpeaker(self.listener, goal=self.goal, ordered=self.ordered, **given)

    def _parameters(self, sites: Sites) -> Sites:
        """The arguments of `StrategicSpeaker`, from the three weights that are sampled."""
        rationality = sites["push"].abs() / self._incentives.spread
        costs = {"lie_cost": "lie_penalty", "length_cost": "length_penalty"}
        ratios = {cost: sites[name] / rationality for cost, name in costs.items() if name in sites}
        return {"rationality": rationality, "direction": sites["push"].sign(), **ratios}

    @property
    def _spoken(self) -> Language:
        return self.listener._language

    @property
    @memoised
    def _halves(self) -> Halves | None:
        """The quick way to normalise, which serves if each feature may be spoken of freely."""
        free = self._rules.limits.keys() <= {"denials"} and not self.language.sentences
        return Halves(self._incentives, self.language) if free else None

    def unidentified(self, cases: Cases) -> Iterator[str]:
        if self._rules.limits.keys() <= {"denials"}:
            return
        yield from super().unidentified(cases)
        if ((cases.said != OMITTED).sum(1) == self._rules.longest(self._spoken)).all():
            yield "every pitch is as long as it may be, so length_penalty has only an upper bound"

    def sample(self, sites: Sites, cases: Cases, uniforms: Tensor) -> Tensor:
        if self._halves is None or has_gaps(cases.states):
            return super().sample(sites, cases, uniforms)
        return self._halves.sample(sites, cases, uniforms)

    @property
    def _steps(self) -> Mapping[int, Tensor]:
        return self._incentives.steps

    def _terms(self, said: Tensor) -> Tensor:
        shifts = self._incentives.shifts[self._menu.find(said)]
        return torch.stack([shifts, real((said != OMITTED).sum(1))], 1)

    def _weights(self, sites: Sites) -> Tensor:
        return torch.stack([sites["push"] / self._incentives.spread, -sites["length_penalty"]], -1)

    def _scores(self, sites: Sites) -> Tensor:
        terms = torch.stack([self._incentives.shifts, real(self._menu.lengths)])
        return self._weights(sites) @ terms

    def _normalisers(self, who: Tensor, states: Tensor) -> LogLikelihood:
        if (halves := self._halves) is None or has_gaps(states):
            return super()._normalisers(who, states)
        places = who * self._space.size() + self._space.index(states)
        return lambda sites: halves.normalisers(sites).index_select(1, places)
