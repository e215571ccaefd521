"""The family of speakers who report an ordered value, and shade it."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor

from palter._core.errors import InputError, TooLargeError, listing
from palter._core.immutable import memoised
from palter._core.tensors import log_of, real, zeros
from palter.inference.fitting.parameters import LogLikelihood, per_case, with_axis
from palter.inference.fitting.speakers.count_families import (
    channel_speaker,
)
from palter.inference.fitting.speakers.family import UNIFORM, Family
from palter.inference.fitting.speech_log import Cases
from palter.inference.sampling.density import Sites
from palter.inference.sampling.run import Variable
from palter.models.speakers.speaker import Speaker
from palter.models.vocabulary import Vocabulary
from palter.states.features import OMITTED, Feature, Features, Ordered
from palter.states.likelihoods.channel import Channel
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.likelihoods.populations import equally_likely

#: The most values that a feature may have.
MOST_VALUES = 500
_RATES = ("lie", "omit", "to_bound")


class ShiftFamily(Family):
    """A speaker who omits with probability `omit`, and otherwise shades with probability `lie`.

    A shaded report is the truth, plus `shift`, plus Laplace noise of the scale `spread`, rounded to
    the nearest value. One that falls outside the bounds is put at the bound with probability
    `to_bound`, and is otherwise drawn again. Each feature has its own shift and spread.

    `ordered` names the features whose values are in order, though they are not numbers.
    """

    name = "shift"

    def __init__(
        self, features: Features, vocabulary: Vocabulary | None = None, ordered: Iterable[str] = ()
    ) -> None:
        if vocabulary is not None:
            raise InputError(
                "The 'shift' family is for reports of a value, and not for claims or sentences."
            )
        super().__init__(features)
        self.ordered = tuple(ordered)
        self._lines = [_number_line(each, each.name in self.ordered) for each in self._space]
        #: A tenth of each feature's range. With one feature, it and the sites have no feature axis.
        self._tenths = real([np.ptp(line[0].numpy()) / 10 for line in self._lines]).squeeze(0)

    @memoised
    def priors(self) -> dict[str, Any]:
        axes, tenths = self._tenths.dim(), self._tenths
        shift = dist.Normal(0 * tenths, 3.0).to_event(axes)
        spread = dist.LogNormal(tenths.log(), 1.0).to_event(axes)
        return dict.fromkeys(_RATES, UNIFORM) | {"shift_in_tenths": shift, "spread": spread}

    def start(self) -> Sites:
        return {"lie": real(0.3), "omit": real(0.1), "spread": self._tenths}

    def unheard(self) -> tuple[str, ...]:
        return ("omit",)

    def personal(self, site: str) -> bool:
        return site != "to_bound"

    def report(self, sites: Sites) -> dict[str, Variable]:
        return super().report({"shift": sites["shift_in_tenths"] * self._tenths} | sites)

    def dims(self, site: str) -> dict[str, list[Any]]:
        several = self._tenths.dim() and site not in _RATES
        return {"feature": list(self._space.names)} if several else {}

    def speaker(self, sites: Sites) -> Speaker:
        return channel_speaker(self.speech(with_axis(sites, 0)), None)

    def speech(self, sites: Sites) -> Likelihood:
        channels = []
        for slot, size in enumerate(self._space.shape):
            said, true = torch.cartesian_prod(torch.arange(OMITTED, size), torch.arange(size)).T
            logs = self._log_prob(slot, true, said, with_axis(sites, 1))
            probs = logs.exp().unflatten(1, (size + 1, size))
            channels.append(Channel.of_slot(self.language, slot, probs[:, 0], probs[:, 1:]))
        return equally_likely(channels)

    def _given_whole_states(self, cases: Cases) -> LogLikelihood:
        """A log has fewer distinct rows than its people's tables have entries, so none is made."""
        columns = list(enumerate(zip(cases.states.T, cases.said.T, strict=True)))

        def score(sites: Sites) -> Tensor:
            own = {name: per_case(values, cases.who) for name, values in sites.items()}
            return sum((self._log_prob(slot, *codes, own) for slot, codes in columns), zeros())

        return score

    def _log_prob(self, slot: int, true: Tensor, said: Tensor, sites: Sites) -> Tensor:
        """ln P(said | true) for one feature's `[n]` codes, and `[draw, n or 1, ...]` sites."""
        lie, omit, to_bound = (sites[name] for name in _RATES)
        shift, spread = sites["shift_in_tenths"] * self._tenths, sites["spread"]
        if self._tenths.dim():
            shift, spread = shift[..., slot], spread[..., slot]
        values, lower, upper = self._lines[slot]
        centre, low, high = values[true] + shift, lower.min(), upper.max()

        def log_mass(start: Tensor, end: Tensor) -> Tensor:
            return _laplace_log_mass((start - centre) / spread, (end - centre) / spread)

        start, end, far = lower[said], upper[said], 1e9 * (high - low)
        redrawn = log_mass(start, end) - log_mass(low, high)
        clipped = log_mass(start - far * (start == low), end + far * (end == high))
        shaded = torch.logaddexp(log_of(to_bound) + clipped, log_of(1 - to_bound) + redrawn)
        told = log_of(lie) + shaded
        told = torch.where(said == true, torch.logaddexp(told, log_of(1 - lie)), told)
        return torch.where(said == OMITTED, log_of(omit), log_of(1 - omit) + told)


def _number_line(feature: Feature, ordered: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Where a feature's values lie on a line, and the two ends of the stretch about each."""
    if len(feature.values) > MOST_VALUES:
        raise TooLargeError(
            f"{feature.name!r} has {len(feature.values):,} values, and the 'shift' family "
            f"takes at most {MOST_VALUES}. Round the truths and the reports alike."
        )
    values = feature.numbers
    if values is None and (ordered or isinstance(feature.values, Ordered)):
        values = np.arange(len(feature.values), dtype=float)
    if values is None or feature.yes_no or not np.isfinite(values).all():
        raise InputError(
            f"The 'shift' family needs ordered values, but {feature.name!r} has "
            f"{listing(feature.values, 4)}. Use numbers, or make its column an ordered "
            "pd.Categorical. For values with no order, use the 'channel' or 'noisy' family."
        )
    rising, rank = np.unique(values, return_inverse=True)
    padded = np.pad(rising, 1, "reflect", reflect_type="odd")
    edges = real((padded[1:] + padded[:-1]) / 2)
    return real(values), edges[:-1][rank], edges[1:][rank]


def _laplace_log_mass(start: Tensor, end: Tensor) -> Tensor:
    """The log probability of an interval under a standard Laplace, however far out it lies."""
    start_below, start_above = start.clamp(max=0), start.clamp(min=0)
    end_below, end_above = end.clamp(max=0), end.clamp(min=0)
    sides = (start_above - end_above).expm1() + (start_below - end_below).expm1()
    return log_of(-sides) - start_above + end_below - math.log(2)
