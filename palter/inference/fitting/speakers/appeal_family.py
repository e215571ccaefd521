"""The family of `AppealSpeaker`s."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import pyro
import pyro.distributions as dist
from torch import Tensor

from palter._core.errors import listing
from palter._core.immutable import memoised
from palter._core.tensors import real, zeros
from palter.inference.fitting.parameters import LogLikelihood, weighted_sums
from palter.inference.fitting.speakers.family import Family
from palter.inference.fitting.speakers.softmax_family import SoftmaxFamily
from palter.inference.fitting.speech_log import Cases
from palter.inference.sampling.density import Sites
from palter.inference.sampling.run import Variable
from palter.models.speakers.appeal_speaker import (
    AppealSpeaker,
    independent,
    independent_speech,
    total_appeals,
)
from palter.models.speakers.softmax_speaker import sayable
from palter.models.speakers.speaker import Speaker
from palter.models.vocabulary import Vocabulary
from palter.states.features import Features
from palter.states.likelihoods.likelihood import Likelihood

#: Up to this budget, the normaliser keeps its digits when it is worked out from power sums.
_MOST_BY_POWERS = 3


class AppealFamily(SoftmaxFamily):
    """logit(u | s) = Σ appeal of each statement − lie_penalty · lies.

    The appeals are pooled about their mean: appeal ~ Normal(mean_appeal, appeal_sd).
    """

    name = "appeal"

    def __init__(
        self, features: Features, vocabulary: Vocabulary | None = None, **limits: Any
    ) -> None:
        super().__init__(features, vocabulary)
        self._limit(**limits)

    def prior(self) -> Sites:
        mean = pyro.sample("mean_appeal", dist.Normal(real(0.0), 5.0))
        sd = pyro.sample("appeal_sd", dist.HalfNormal(real(2.0)))
        offsets = dist.Normal(zeros(len(self._statements)), (sd / _unit(sd))[..., None])
        sites = {"mean_appeal": mean, "appeal_sd": sd}
        sites["appeal_z"] = pyro.sample("appeal_z", offsets.to_event(1))
        if not self.truthful:
            sites["lie_penalty"] = pyro.sample("lie_penalty", dist.Normal(real(0.0), 10.0))
        return sites

    def dims(self, site: str) -> dict[str, list[Any]]:
        return {"statement": self._statements} if site in {"appeal", "appeal_z"} else {}

    def report(self, sites: Sites) -> dict[str, Variable]:
        shown = {name: each for name, each in sites.items() if name != "appeal_z"}
        return super().report(shown | {"appeal": self._weights(sites)})

    def speaker(self, sites: Sites) -> Speaker:
        slots = self.language.slots
        each = zip(slots, self._appeals(sites).split(slots.shape), strict=True)
        appeals = {slot.name: dict(zip(slot.values, a.tolist(), strict=True)) for slot, a in each}
        penalty = float(self._penalty(sites))
        return AppealSpeaker(appeals, penalty, self.vocabulary, **self._rules.limits)

    def unidentified(self, cases: Cases) -> Iterator[str]:
        yield from super().unidentified(cases)
        idle = ~sayable(self.language, self.truthful, cases.states).any(0)[self._usable]
        if idle.any() and not cases.latent.any():
            never = listing((self._statements[i] for i in idle.nonzero()[:, 0]), 3)
            yield f"{never} could be said in no row, and so keep the appeal of the pool"

    @property
    @memoised
    def _statements(self) -> list[str]:
        """Each statement that may be made, in words."""
        if self.language.sentences:
            return [str(sentence) for sentence in self.language.slots[0].values]
        words = []
        for slot in self.language.slots:
            if slot.yes_no:
                words += [slot.name if value else f"not ({slot.name})" for value in slot.values]
            else:
                words += [f"{slot.name} == {value}" for value in slot.values]
        return list(itertools.compress(words, self._usable))

    @property
    def _independent(self) -> bool:
        return independent(self._rules, self._spoken)

    def _terms(self, said: Tensor) -> Tensor:
        return real(self.language.made(said)[:, self._usable])

    def _weights(self, sites: Sites) -> Tensor:
        """The appeal of each statement that may be made."""
        unit = _unit(sites["appeal_sd"])
        return sites["mean_appeal"][..., None] + unit[..., None] * sites["appeal_z"]

    def _appeals(self, sites: Sites) -> Tensor:
        """The appeal of every statement, which is −inf if it may not be made."""
        if self.denials:
            return self._weights(sites)
        appeals = self._weights(sites)[..., self._usable.cumsum(0) - 1]
        return appeals.masked_fill(~self._usable, -math.inf)

    def speech(self, sites: Sites) -> Likelihood:
        if not self._independent:
            return super().speech(sites)
        weights = self._appeals(sites), self._penalty(sites)
        return independent_speech(self.language, self.truthful, *weights)

    def _scores(self, sites: Sites) -> Tensor:
        return total_appeals(self._menu, self._appeals(sites))

    def _normalisers(self, who: Tensor, states: Tensor) -> LogLikelihood:
        """Each slot has one weight, given its truth: that of saying anything in it.

        The normaliser sums the products of up to `budget` weights. With no budget that is
        Π (1 + weight), and otherwise it follows from their power sums, by Newton's identities.
        """
        language, budget = self.language, self._rules.longest(self._spoken)
        by_powers = self.per_feature is None and budget <= _MOST_BY_POWERS
        if language.sentences or not (self._independent or by_powers):
            return super()._normalisers(who, states)
        slots, true = language.statements[0], real(language.truths(states)[0].T)
        others = real(slots[:, None] == slots).fill_diagonal_(0.0)

        def normalisers(sites: Sites) -> Tensor:
            weights = self._appeals(sites).exp()
            if not self.truthful:
                weights = weights + (weights @ others) * (-sites["lie_penalty"][..., None]).exp()
            if self._independent:
                return weighted_sums(weights.log1p(), who, true)
            powers = [weighted_sums(weights ** (k + 1), who, true) for k in range(budget)]
            products = [zeros(len(weights), len(true)) + 1]
            for k in range(1, budget + 1):
                terms = ((-1) ** i * products[k - 1 - i] * powers[i] for i in range(k))
                products.append(sum(terms, zeros()).clamp(min=0) / k)
            return sum(products, zeros()).log()

        return normalisers

    def table_size(self) -> int:
        return Family.table_size(self) if self._independent else super().table_size()


def _unit(sd: Tensor) -> Tensor:
    """The unit in which offsets from the mean appeal are sampled. It leaves the model as it is.

    A small spread is its own unit, which avoids a funnel. With a large spread the data decide each
    appeal, and a fixed unit then keeps the offsets independent of the spread.
    """
    return sd / (1 + sd.square()).sqrt()
