"""The family of speakers who report an ordered value, and shade it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from palter._algebra.features import OMITTED, Feature, Features, Ordered
from palter._algebra.likelihood import Likelihood
from palter._algebra.tensors import log_of, real
from palter._core.errors import InputError, TooLargeError, listing
from palter._core.immutable import memoised
from palter.inference.fitting.parameters import LogLikelihood, Variable, per_case
from palter.inference.fitting.speakers.count_families import UNIFORM, TabularFamily, laid_out
from palter.inference.fitting.speakers.family import Family
from palter.inference.fitting.speech_log import Cases
from palter.inference.sampling.density import Sites
from palter.models.channel_speakers import ChannelSpeaker
from palter.models.speakers import Speaker
from palter.models.vocabulary import Vocabulary

#: The most values that a feature may have.
MOST_VALUES = 500
_RATES = ("lie", "omit", "to_bound")


class ShiftFamily(TabularFamily):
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
        self._scales = [_Scale.of(each, each.name in self.ordered) for each in self._space]
        #: A tenth of each feature's range. With one feature, it and the sites have no feature axis.
        self._tenths = real([scale.tenth for scale in self._scales]).squeeze(0)

    def prior(self) -> Sites:
        axes, tenths = self._tenths.dim(), self._tenths
        priors = dict.fromkeys(_RATES, UNIFORM) | {
            "shift_in_tenths": dist.Normal(0 * tenths, 3.0).to_event(axes),
            "spread": dist.LogNormal(tenths.log(), 1.0).to_event(axes),
        }
        return {name: pyro.sample(name, prior) for name, prior in priors.items()}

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
        entries, tables = self.entries({n: v[None, None] for n, v in sites.items()})[0, 0], {}
        for feature, channel in zip(self._space, self.layout().tables, strict=True):
            rows = entries[channel.probs[0, 0]].T.tolist()
            said = (dict(zip([None, *feature.values], row, strict=True)) for row in rows)
            tables[feature.name] = dict(zip(feature.values, said, strict=True))
        return ChannelSpeaker(tables)

    @memoised
    def layout(self) -> Likelihood:
        sizes = [size * (size + 1) for size in self._space.shape]
        parts = zip(torch.arange(sum(sizes)).split(sizes), self._space.shape, strict=True)
        return laid_out(self.language, [part.reshape(-1, size) for part, size in parts])

    def entries(self, sites: Sites) -> Tensor:
        tables = []
        for position, size in enumerate(self._space.shape):
            said, true = torch.cartesian_prod(torch.arange(OMITTED, size), torch.arange(size)).T
            own = {name: each[..., None] for name, each in self._of(position, sites).items()}
            tables.append(self._scales[position].log_prob(true, said, **own).exp())
        return torch.cat(tables, -1)

    # A log has fewer distinct rows than its people's tables have entries, so no table is made.
    total_log_likelihood = Family.total_log_likelihood

    def _given_whole_states(self, cases: Cases) -> LogLikelihood:
        def of_feature(position: int, sites: Sites) -> Tensor:
            own = {n: per_case(each, cases.who) for n, each in self._of(position, sites).items()}
            true, said = cases.states[:, position], cases.said[:, position]
            return self._scales[position].log_prob(true, said, **own)

        return lambda sites: torch.stack(
            [of_feature(i, sites) for i in self._space.everything]
        ).sum(0)

    def _of(self, position: int, sites: Sites) -> Sites:
        """One feature's parameters, each as `[draw, person]`."""
        own = {"shift": sites["shift_in_tenths"] * self._tenths, "spread": sites["spread"]}
        if self._tenths.dim():
            own = {name: each[..., position] for name, each in own.items()}
        return own | {name: sites[name] for name in _RATES}


@dataclass(frozen=True, eq=False)
class _Scale:
    """Where a feature's `values` lie on a line, and the stretch that is rounded to each."""

    values: Tensor
    lower: Tensor
    upper: Tensor

    @classmethod
    def of(cls, feature: Feature, ordered: bool) -> "_Scale":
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
        return cls(real(values), edges[:-1][rank], edges[1:][rank])

    @property
    def tenth(self) -> float:
        return float(self.values.max() - self.values.min()) / 10

    def log_prob(
        self,
        true: Tensor,
        said: Tensor,
        *,
        lie: Tensor,
        omit: Tensor,
        to_bound: Tensor,
        shift: Tensor,
        spread: Tensor,
    ) -> Tensor:
        """ln P(said | true) for `[n]` codes. The parameters broadcast against them."""
        centre, low, high = self.values[true] + shift, self.lower.min(), self.upper.max()

        def log_mass(start: Tensor, end: Tensor) -> Tensor:
            return _laplace_log_mass((start - centre) / spread, (end - centre) / spread)

        start, end, far = self.lower[said], self.upper[said], 1e9 * (high - low)
        redrawn = log_mass(start, end) - log_mass(low, high)
        clipped = log_mass(start - far * (start == low), end + far * (end == high))
        shaded = torch.logaddexp(log_of(to_bound) + clipped, log_of(1 - to_bound) + redrawn)
        told = log_of(lie) + shaded
        told = torch.where(said == true, torch.logaddexp(told, log_of(1 - lie)), told)
        return torch.where(said == OMITTED, log_of(omit), log_of(1 - omit) + told)


def _laplace_log_mass(start: Tensor, end: Tensor) -> Tensor:
    """The log probability of an interval under a standard Laplace, however far out it lies."""
    (start_below, start_above), (end_below, end_above) = (
        (each.clamp(max=0), each.clamp(min=0)) for each in (start, end)
    )
    sides = (start_above - end_above).expm1() + (start_below - end_below).expm1()
    return log_of(-sides) - start_above + end_below - math.log(2)
