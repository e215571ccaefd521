"""The speaker who reports his best results."""

from collections.abc import Iterable, Mapping
from typing import Any, SupportsFloat

import pyro
import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, listing, unknown
from palter._core.immutable import FrozenDict
from palter._core.tensors import real
from palter._core.values import is_missing, plain
from palter.models.speakers.speaker import Speaker
from palter.states.features import Feature, Features, FeatureSpace, State
from palter.states.language import Language, Utterance
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.likelihoods.stated_numbers import BestNumbers


class BestOfSpeaker(Speaker):
    """States his `k` best numbers, truly, as a paper reports its best benchmarks.

    The numbers are compared as they are, so standardise any that have different units. Of equal
    ones he states the first, and he passes over an empty cell.

    Args:
        k: How many numbers he states.
        among: The features that he chooses from. By default, all that hold numbers.
        prefers: Whether a high number is good, or `{name: bool}`, where one left out is True.

    Example:
        >>> import palter as pt
        >>> speaker = pt.BestOfSpeaker(1)
        >>> speaker.model({"reading": 0.3, "maths": 1.2})
        {'maths': 1.2}
        >>> prior = pt.GaussianPrior({"reading": 0, "maths": 0}, [[1, 0], [0, 1]])
        >>> belief = pt.posterior(pt.Listener(prior, assumes=speaker), {"maths": 0.0})
        >>> round(belief.mean("reading"), 2)
        -0.8
    """

    def __init__(
        self, k: int, among: Iterable[str] | None = None, prefers: bool | Mapping[str, bool] = True
    ) -> None:
        self.k = checks.whole(k, "k", 1)
        names = None if among is None else checks.sequence(among, "among")
        self.among = names and checks.distinct(names, "feature")
        if isinstance(prefers, Mapping) or hasattr(prefers, "index"):
            given = checks.mapping(prefers, "prefers", "{'latency': False}")
            prefers = FrozenDict({name: _high_is_good(each) for name, each in given.items()})
        self.prefers = prefers if isinstance(prefers, Mapping) else _high_is_good(prefers)
        if self.among is not None:
            self._signs(self.among)

    def _signs(self, names: Iterable[str]) -> dict[str, float]:
        """Of some features that hold numbers, each that he chooses from, with 1 if high is good."""
        names, given = list(names), self.prefers
        prefers = given if isinstance(given, Mapping) else dict.fromkeys(names, given)
        for name in self.among or prefers:
            if name not in names:
                raise unknown("number", name, names)
        if self.k > len(among := [name for name in names if name in (self.among or names)]):
            which = f"to choose from: {listing(among)}" if among else "that hold numbers"
            raise InputError(f"k is {self.k}, but there are only {len(among)} features {which}.")
        return {name: 1.0 if prefers.get(name, True) else -1.0 for name in among}

    def _likelihood(self, language: Language) -> Likelihood:
        if not language.of_features:
            raise InputError(
                "A BestOfSpeaker states numbers alone, so it takes no vocabulary and no claims."
            )
        space = language.space
        for name in self.among or ():
            space.numbers_of(name)
        for name in self.prefers if isinstance(self.prefers, Mapping) else ():
            space.position(name)
        numbers = (f for f in space if f.numbers is not None)
        signs = self._signs(f.name for f in numbers if self.among or not f.yes_no)
        each = real([signs.get(name, 0.0) for name in space.names])
        return Likelihood((BestNumbers.of(language, self.k, each),))

    def model(self, state: State, *, features: Features | None = None, turn: int = 0) -> Any:
        """The Pyro program, for a state of numbers. The site `said/<turn>` has NaN for omissions.

        It returns the utterance, or for a batch of states the site's `[..., feature]` value.
        `features` is needed only if the state's tensors hold the positions of values.
        """
        cells = checks.mapping(state, "The state", "{'accuracy': 0.9}")
        known = {} if features is None else {f.name: f for f in FeatureSpace.of(features)}
        found = {name: _number(name, cell, known.get(name)) for name, cell in cells.items()}
        signs = self._signs(name for name, number in found.items() if number is not None)
        numbers = torch.stack(torch.broadcast_tensors(*(found[name] for name in signs)), -1)
        merits = (numbers * real(list(signs.values()))).nan_to_num(-torch.inf)
        best = merits.argsort(dim=-1, descending=True, stable=True).argsort(-1) < self.k
        said = pyro.deterministic(f"said/{turn}", numbers.where(best, torch.nan), event_dim=1)
        if said.dim() > 1:
            return said
        return {name: x for name, x in zip(signs, said.tolist(), strict=True) if x == x}

    def prob(
        self, state: State, utterance: Utterance, *, features: Features | None = None
    ) -> float:
        """1 if this is what he says in the state, and otherwise 0."""
        given = checks.mapping(utterance, "An utterance", "{'accuracy': 0.9}")
        said = {n: x for n, x in given.items() if torch.is_tensor(x) or not is_missing(x)}
        with pyro.poutine.block():
            return float(self.model(state, features=features) == said)


def _number(name: str, cell: Any, feature: Feature | None) -> Tensor | None:
    """A cell or a site as numbers, with NaN if it is empty. A category or a yes/no has none."""
    if feature is not None and (feature.numbers is None or feature.yes_no):
        return None
    if not torch.is_tensor(cell):
        number = torch.nan if is_missing(cell) else plain(cell)
        is_number = isinstance(number, SupportsFloat) and not isinstance(number, bool)
        return real(float(number)) if is_number else None
    if feature is None and not cell.is_floating_point():
        raise InputError(f"{name!r} holds a value's position, so pass features=prior.features.")
    return real(feature.numbers)[cell] if feature and not cell.is_floating_point() else real(cell)


def _high_is_good(given: Any) -> bool:
    if given not in (True, False):
        raise InputError(
            f"prefers is True if high is good, or else False, not {checks.brief(given)}."
        )
    return bool(given)
