"""A distribution over speakers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyro
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.distributions import Distribution

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict, memoised_recently
from palter._core.replicas import GROUPS, REPLICAS, group_weights, replica
from palter._core.tensors import real, seeded
from palter.models import programs
from palter.models.draws import Draws
from palter.models.speakers.speaker import Speaker
from palter.states.factors import Factor
from palter.states.features import FeatureSpace
from palter.states.language import Language
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.likelihoods.populations import mixture
from palter.states.tables import labels

#: The group of a member that was listed, and so is no particle.
_LISTED = -1
_OVERSAMPLING = 50


class SpeakerPopulation(Speaker):
    """A speaker who is one of several, though it is not known which.

    P(u₁, u₂, … | s) = Σ weight(speaker) · Π P(uₜ | s, speaker). One speaker is drawn for a whole
    conversation, so a listener who assumes a population learns who is speaking as well as what is
    true.

    Args:
        speakers: A list, or `{label: speaker}`.
        weights: How common each is, as a list or by label. They are relative, and equal by default.

    Example:
        >>> import palter as pt
        >>> sellers = pt.SpeakerPopulation([pt.NoisySpeaker(), pt.NoisySpeaker(lie=1)], [3, 1])
        >>> round(sellers.prob({"big": False}, {"big": True}), 3)
        0.25
    """

    labels: tuple[str, ...]
    weights: NDArray[np.float64]
    _groups: NDArray[np.int64]
    _family: tuple[Callable[..., Speaker], Mapping[str, Any]] | None = None
    #: Of a fit's draws: their likelihood, with a member for each, and what builds one by number.
    _batch: tuple[Likelihood, Callable[[int], Speaker]] | None = None

    def __init__(
        self,
        speakers: Iterable[Speaker] | Mapping[str, Speaker],
        weights: ArrayLike | Mapping[str, float] | None = None,
    ) -> None:
        speakers, weights = with_weights(speakers, weights, "speakers")
        if not speakers:
            raise InputError("A population needs at least one speaker.")
        members: list[tuple[str, Speaker, Tensor, int]] = []
        given = shares_of(weights, speakers, "speakers")
        for (label, speaker), share in zip(speakers.items(), given, strict=True):
            checks.instance(speaker, Speaker, "Each member", "Give weights apart, as weights=.")
            if isinstance(speaker, SpeakerPopulation):
                nested = (f"{label}/{inner}" for inner in speaker.labels)
                parts = (speaker.speakers, share * real(speaker.weights), speaker._groups)
                members += zip(nested, *parts, strict=True)
            else:
                members.append((str(label), speaker, share, _LISTED))
        self.labels, self.speakers, shares, groups = zip(*members, strict=True)
        self.weights = checks.distribution(torch.stack(shares), "weights")
        self._groups = np.array(groups)
        #: Enough members to show every kind of speaker, and all the features, that it holds.
        self._examples = self.speakers
        self.vocabulary = next((s.vocabulary for s in self.speakers if s.vocabulary), None)

    @classmethod
    def from_family(
        cls,
        family: Callable[..., Speaker],
        /,
        *,
        samples: int = 200,
        seed: int | None = 0,
        **parameters: Any,
    ) -> "SpeakerPopulation":
        """Speakers `family(**parameters)`, where a parameter may be a Pyro distribution.

        The distributions are represented by `samples` stratified particles, whose error results
        report as `inference_se`.
        """
        checks.function(family, "family")
        samples = checks.whole(samples, "samples", GROUPS)
        random = {name: p for name, p in parameters.items() if isinstance(p, Distribution)}
        if not random:
            raise InputError("Give a distribution for some parameter, such as lie=Beta(1, 9).")
        sizes = np.bincount(_grouped(samples))
        with seeded(checks.seed(seed)):
            drawn = {k: torch.cat([_stratified(p, n) for n in sizes]) for k, p in random.items()}
        draws = ({name: each[i].tolist() for name, each in drawn.items()} for i in range(samples))
        members = [family(**parameters | each) for each in draws]
        return cls._of_particles(members)._with(_family=(family, FrozenDict(parameters)))

    @classmethod
    def _of_particles(cls, speakers: Sequence[Speaker]) -> "SpeakerPopulation":
        """Equally likely draws, of which those far apart in the list are independent."""
        return cls(speakers)._with(_groups=_grouped(len(speakers)))

    @classmethod
    def _of_batch(
        cls, likelihood: Likelihood, speaker: Callable[[int], Speaker]
    ) -> "SpeakerPopulation":
        """`_of_particles`, for draws that become objects only if `speakers` is read."""
        size = likelihood.members
        population = cls([speaker(0)])._with(
            labels=tuple(map(str, range(size))),
            weights=checks.distribution([1 / size] * size, "weights"),
            _groups=_grouped(size),
            _batch=(likelihood, speaker),
        )
        del vars(population)["speakers"]
        return population

    @cached_property
    def speakers(self) -> tuple[Speaker, ...]:
        """The members, in the order of `labels` and `weights`."""
        assert self._batch is not None  # any other population was given them
        return tuple(map(self._batch[1], range(len(self.labels))))

    def given(self, **covariates: Any) -> "SpeakerPopulation":
        """This population, such as a fit's, with some inputs of each `TorchSpeaker` fixed.

        Args:
            **covariates: As for `TorchSpeaker.given`.
        """
        speakers = Draws(self.speakers).given(**covariates).items
        return self._with(speakers=speakers, _examples=speakers, _family=None)

    def _fields(self) -> dict[str, Any]:
        return {"labels": self.labels, "speakers": self.speakers} | super()._fields()

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle lists its members, and so needs nothing of the fit that made them."""
        return super().__getstate__() | {"speakers": self.speakers, "_batch": None}

    def summary(self) -> pd.DataFrame:
        """A row for each member, with its weight and its numeric parameters."""
        pairs = zip(self.speakers, self.weights, strict=True)
        fields = ({"weight": weight} | speaker._fields() for speaker, weight in pairs)
        rows = [{k: v for k, v in each.items() if isinstance(v, Real)} for each in fields]
        return pd.DataFrame(rows, index=pd.Index(self.labels, name="speaker"))

    def __repr__(self) -> str:
        if len(self.labels) > 4:
            kinds = ", ".join(dict.fromkeys(type(speaker).__name__ for speaker in self._examples))
            return f"SpeakerPopulation({len(self.labels):,} × {kinds})"
        shown = (f"{w:.3g} × {s!r}" for s, w in zip(self.speakers, self.weights, strict=True))
        return f"SpeakerPopulation({', '.join(shown)})"

    @property
    def _own_space(self) -> FeatureSpace | None:
        return next((s._own_space for s in self._examples if s._own_space is not None), None)

    @memoised_recently
    def _bind(self, language: Language) -> Likelihood:
        """Each member checks the language for itself. Where it can, it mixes tables of truths."""
        examples = self._examples
        if language.of_claims and all(s._takes_claims_for_features(language) for s in examples):
            for each in {s.vocabulary: s for s in examples}.values():
                each._bind(language)
            of_truths = self._mixed(language.seen, lambda s: s._likelihood(language.seen))
            return of_truths.about(language)
        return self._likelihood(language)

    def _likelihood(self, language: Language) -> Likelihood:
        return self._mixed(language, lambda speaker: speaker._bind(language))

    def _mixed(self, language: Language, bind: Callable[[Speaker], Likelihood]) -> Likelihood:
        if self._batch and self._batch[0].language == language:
            likelihood = self._batch[0]
        else:
            likelihood = mixture(list(map(bind, self.speakers)), real(self.weights))
        if (self._groups == _LISTED).all():
            return likelihood
        counted = torch.where(torch.tensor(self._groups < 0), 1.0, group_weights()[:, self._groups])
        logs = (counted * real(self.weights)).log().log_softmax(-1)
        weights = [Factor((), each[:, None]) for each in logs]
        replicas = (replace(replica(likelihood, n), weights=weights[n]) for n in range(REPLICAS))
        return replace(likelihood, replicas=tuple(replicas))

    def _draw(
        self, language: Language, likelihood: Likelihood, states: Tensor
    ) -> tuple[Likelihood, Tensor]:
        if self._family is None or likelihood.weights.scope:
            return super()._draw(language, likelihood, states)
        family, parameters = self._family
        random = {name: p for name, p in parameters.items() if isinstance(p, Distribution)}
        drawn = {name: pyro.sample(f"speaker/{name}", p) for name, p in random.items()}
        speaker = family(**{**parameters, **drawn})
        likelihood, member = speaker._draw(language, speaker._bind(language), states)
        return likelihood, programs.depending_on(member, drawn.values())

    def _having_heard(self, weights: Tensor) -> "SpeakerPopulation":
        return self._with(weights=checks.distribution(weights, "weights"), _family=None)


def _grouped(particles: int) -> NDArray[np.int64]:
    return np.arange(particles) * GROUPS // particles


def with_weights(nouns: Any, weights: Any, kind: str) -> tuple[dict[Any, Any], Any]:
    """Speakers or listeners by label, and their weights with any labelled ones put in order."""
    given, weights = labels.members(nouns, kind), labels.as_pandas(weights)
    if not isinstance(weights, pd.Series):
        return given, weights
    if isinstance(nouns, pd.Series):
        return given, labels.aligned(nouns.to_frame(), weights, "weights", kind).to_numpy()
    if not isinstance(nouns, Mapping) and weights.index.dtype.kind in "iu":
        return given, labels.arranged(weights, [labels.Axis(kind[:-1], len(given))], "weights")
    if len(weights) != len(given):
        raise InputError(f"Give one weight for each of the {len(given)} {kind}.")
    return given, labels.arranged(weights, [labels.Axis.of_names(kind[:-1], [*given])], "weights")


def shares_of(weights: Any, members: Mapping[str, Any], kind: str) -> Tensor:
    """Check a `weights=` argument, and normalise it."""
    if isinstance(weights, Mapping):
        if set(weights) != set(members):
            raise InputError(f"Weights by label need the same labels as the {kind}.")
        weights = [weights[label] for label in members]
    given = checks.tensor([1.0] * len(members) if weights is None else weights, "weights")
    if given.shape != (len(members),):
        raise InputError(f"Give one weight for each of the {len(members)} {kind}.")
    if not ((given >= 0).all() and 0 < given.sum() < np.inf):
        raise InputError(f"weights must be at least 0 and not all 0, not {given.tolist()}.")
    return given / given.sum()


def _stratified(distribution: Distribution, size: int) -> Tensor:
    """Draws in random order, one from each of `size` equally likely ranges of a scalar."""
    if distribution.batch_shape or distribution.event_shape:
        return distribution.sample((size,))
    ranges = distribution.sample((size * _OVERSAMPLING,)).sort().values.reshape(size, -1)
    return ranges[torch.randperm(size), torch.randint(_OVERSAMPLING, (size,))]
