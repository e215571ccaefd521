"""A speaker written out as a table of whole utterances."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict
from palter._core.limits import count, require_memory
from palter._core.tensors import concatenated, distinct_rows, places_among, real
from palter._core.values import is_missing
from palter.models.speakers.channel_speakers import NoisySpeaker
from palter.models.speakers.kinds import Kinds
from palter.models.speakers.speaker import Speaker
from palter.models.vocabulary import Vocabulary, language_of, optional_vocabulary
from palter.states.factors import Factor
from palter.states.features import OMITTED, Features, FeatureSpace, unravel
from palter.states.language import Language, Utterance
from palter.states.likelihoods.channel import Channel
from palter.states.likelihoods.computed_channels import Choices, Listed
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.tables.labels import Axis, over_states


class TableSpeaker(Speaker):
    """Any speaker at all, as a table of P(utterance | state).

    Args:
        features: A list of yes/no names, or `{name: values}`.
        utterances: All that it may say, each once. Silence is `{}`.
        probs: A row for each state, in the order of a `TablePrior`, and a column for each
            utterance. A DataFrame or DataArray is read by its labels: the features' values, and
            each utterance or its `str`, with `None` or "" for silence.
        vocabulary: The `Claims` or sentences that it speaks, if it does not state features.
        kinds: Set by `persuade` and `equilibrium` on a raw table, whose speakers have a row for
            each kind of state.
    Example:
        >>> import palter as pt
        >>> seller = pt.TableSpeaker(["big"], [{}, {"big": True}], [[0.8, 0.2], [0, 1]])
        >>> round(seller.prob({"big": False}, {"big": True}), 3)
        0.2
    """

    kinds: Kinds | None = None

    def __init__(
        self,
        features: Features,
        utterances: Iterable[Utterance],
        probs: ArrayLike,
        *,
        vocabulary: Vocabulary | None = None,
        kinds: Kinds | None = None,
    ) -> None:
        self._space = FeatureSpace.of(features)
        self.features = self._space.as_written()
        self.utterances = frozen_utterances(utterances)
        if kinds is None:
            probs = over_states(probs, self._space.features, "probs", _axis_of(self.utterances))
        self.probs = checks.distribution(probs, "Each state's probabilities")
        self.vocabulary = optional_vocabulary(vocabulary)
        shape = (self._space.size(), len(self.utterances))
        if kinds is not None:  # set only then, as checkpoints know a speaker by its attributes
            self.kinds, shape = kinds, (len(kinds._states(self._space, self._space)), shape[1])
        if self.probs.shape != shape:
            raise InputError(
                f"probs needs a row for each state and a column for each utterance, so the shape "
                f"{shape}, not {self.probs.shape}."
            )
        if vocabulary is not None or not any(isinstance(u, str) for u in self.utterances):
            distinct_codes(self.utterances, language_of(self._space, self.vocabulary))

    @property
    def _own_space(self) -> FeatureSpace:
        return self._space

    def _likelihood(self, language: Language) -> Likelihood:
        if self.kinds is not None:
            kinds = self.kinds._bind(self._space, language).state_partition
            if self.kinds.otherwise is not None:
                kinds &= self.kinds.otherwise._bind(language).state_partition
            return Likelihood((Listed(language, kinds, functools.partial(self._choose, language)),))
        table = Factor(self._space.everything, real(self.probs).T.contiguous())
        if language.space != self._space:
            table = table.moved(self._space, language.space.matching(self._space, "The speaker"))
        said = distinct_codes(self.utterances, language)
        return Likelihood((Channel.of_table(language, said, table.table),))

    def _choose(self, language: Language, states: Tensor) -> Choices:
        """What it says in some states. One with an empty cell may be of any of several kinds."""
        assert self.kinds is not None
        bound = self.kinds._bind(self._space, language)
        examples = self.kinds._states(self._space, language.space)
        listed, keys = bound.keys(examples), bound.keys(states)
        kind = places_among(listed, keys)
        probs = real(self.probs)[kind] * (kind != OMITTED)[:, None]
        for row in ((kind == OMITTED) & (keys == OMITTED).any(-1)).nonzero()[:, 0].tolist():
            fits = ((listed == keys[row]) | (keys[row] == OMITTED)).all(-1)
            probs[row] = real(fits) @ real(self.probs) / fits.sum().clamp(min=1)
        rows, option = probs.nonzero(as_tuple=True)
        parts = [(rows, distinct_codes(self.utterances, language)[option], probs[rows, option])]
        if len(unlisted := (~probs.any(-1)).nonzero()[:, 0]):
            other = (self.kinds.otherwise or NoisySpeaker(omit=1))._bind(language)
            parts += [(unlisted[r], u, p) for r, u, p in other.choices(states[unlisted])]
        rows, said, chances = concatenated(parts)
        return Choices.known(language, states, rows, said, chances.log(), torch.arange(len(said)))


def every_utterance(language: Language) -> Tensor:
    """All that can be said, as `[utterance, slot]`, for a table against all states."""
    shape = [size + 1 for size in language.slots.shape]
    total = math.prod(shape)
    states = language.space.size() if language.space.listable else len(shape)
    require_memory(
        4 * total * states,
        f"A table of {count(total)} utterances by {count(states)} states",
        "Use fewer features or utterances, or a speaker that treats each feature separately.",
    )
    return unravel(torch.arange(total), shape) - 1


def frozen_utterances(utterances: Iterable[Utterance]) -> tuple[Utterance, ...]:
    given = checks.sequence(utterances, "utterances")
    if not given:
        raise InputError("Give at least one utterance. Silence is {}.")
    return tuple(FrozenDict(u) if isinstance(u, Mapping) else u for u in given)


def _axis_of(utterances: tuple[Utterance, ...]) -> Axis:
    """The utterances as an axis, on which each is labelled by itself or by its text."""
    by_text = Axis.of_names("utterance", [each or {} for each in utterances])

    def find(label: Any) -> int | None:
        if isinstance(label, Mapping) and label in utterances:
            return utterances.index(label)
        place = by_text.find(label)
        return by_text.find({}) if place is None and is_missing(label) else place

    return Axis(by_text.name, by_text.size, find)


def distinct_codes(utterances: tuple[Utterance, ...], language: Language) -> Tensor:
    said = language.encode_all(utterances)
    kept, place = distinct_rows(said)
    if len(kept) < len(said):
        repeated = language.decode(kept[place.bincount().argmax()].tolist())
        raise InputError(f"Duplicate utterance {repeated!r}. Give each once.")
    return said
