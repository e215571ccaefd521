"""Speakers whose whole utterance may depend on the whole state."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from palter._algebra.channel import Channel
from palter._algebra.factors import Factor
from palter._algebra.features import Features, FeatureSpace, State, unravel
from palter._algebra.functions import on_every_state
from palter._algebra.language import Language, Utterance
from palter._algebra.likelihood import Likelihood
from palter._algebra.partition import Partition
from palter._algebra.tensors import LOG_TINY, TIE, distinct_rows, finite, real
from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict
from palter._core.limits import count, require_memory
from palter._core.values import is_missing
from palter._tables.labels import Axis, over_states
from palter.models.speakers import Speaker
from palter.models.vocabulary import Vocabulary, language_of, optional_vocabulary


class TableSpeaker(Speaker):
    """Any speaker at all, as a table of P(utterance | state).

    Args:
        features: A list of yes/no names, or `{name: values}`.
        utterances: All that it may say, each once. Silence is `{}`.
        probs: A row for each state, in the order of a `TablePrior`, and a column for each
            utterance. A DataFrame or DataArray is read by its labels: the features' values, and
            each utterance or its `str`, with `None` or "" for silence.
        vocabulary: The `Vocabulary` of sentences that it speaks, if it does not state features.

    Example:
        >>> import palter as pt
        >>> seller = pt.TableSpeaker(["big"], [{}, {"big": True}], [[0.8, 0.2], [0, 1]])
        >>> round(seller.prob({"big": False}, {"big": True}), 3)
        0.2
    """

    def __init__(
        self,
        features: Features,
        utterances: Iterable[Utterance],
        probs: ArrayLike,
        *,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        self._space = FeatureSpace.of(features)
        self.features = self._space.as_written()
        self.utterances = _frozen(utterances)
        probs = over_states(probs, self._space.features, "probs", _axis_of(self.utterances))
        self.probs = checks.distribution(probs, "Each state's probabilities")
        self.vocabulary = optional_vocabulary(vocabulary)
        shape = (self._space.size(), len(self.utterances))
        if self.probs.shape != shape:
            raise InputError(
                f"probs needs a row for each state and a column for each utterance, so the shape "
                f"{shape}, not {self.probs.shape}."
            )
        if vocabulary is not None or not any(isinstance(u, str) for u in self.utterances):
            _encode(self.utterances, language_of(self._space, self.vocabulary))

    @property
    def _own_space(self) -> FeatureSpace:
        return self._space

    def _likelihood(self, language: Language) -> Likelihood:
        table = Factor(self._space.everything, real(self.probs).T.contiguous())
        if language.space != self._space:
            table = table.moved(self._space, language.space.matching(self._space, "The speaker"))
        said = _encode(self.utterances, language)
        return Likelihood((Channel.of_table(language, said, table.table),))


class KindTableSpeaker(Speaker):
    """A `TableSpeaker` with a row for each kind of state, where states are too many to list.

    `classes[name]` numbers the class of each value of a feature, and other features do not matter.
    A kind is one class of each, and the first feature varies slowest.
    """

    def __init__(
        self,
        features: Features,
        classes: Mapping[str, ArrayLike],
        utterances: Iterable[Utterance],
        probs: ArrayLike,
        *,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        self._space = FeatureSpace.of(features)
        self.features = self._space.as_written()
        self.classes = FrozenDict({name: np.array(each) for name, each in classes.items()})
        self.utterances = _frozen(utterances)
        self.probs = checks.distribution(probs, "Each kind's probabilities")
        self.vocabulary = optional_vocabulary(vocabulary)

    @property
    def _own_space(self) -> FeatureSpace:
        return self._space

    def _likelihood(self, language: Language) -> Likelihood:
        space, own = self._space, language_of(self._space, self.vocabulary)
        classes = {space.position(name): torch.tensor(each) for name, each in self.classes.items()}
        channel = Channel.of_table(own, _encode(self.utterances, own), real(self.probs).T)
        return Likelihood((channel.by_kind(Partition(space, classes)).translated(language),))


class SoftmaxSpeaker(Speaker):
    """A speaker who favours useful utterances: P(u | s) ∝ exp(rationality · utility(s, u)).

    Args:
        utility: A function of the state and the utterance. −inf rules an utterance out.
        rationality: 0 for an even choice, up to `inf`, at which the best utterances share equally.
        utterances: Those to choose among. By default, all that can be said, silence included.
        vocabulary: The `Vocabulary` of sentences that it speaks, if it does not state features.

    Example:
        >>> import palter as pt
        >>> seller = pt.SoftmaxSpeaker(lambda state, said: float(said == state), rationality=2)
        >>> round(seller.prob({"big": True}, {"big": True}), 3)
        0.787
    """

    def __init__(
        self,
        utility: Callable[[State, Any], float],
        *,
        rationality: float = 1.0,
        utterances: Iterable[Utterance] | None = None,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        self.utility = checks.function(utility, "utility")
        self.rationality = check_rationality(rationality)
        self.utterances = None if utterances is None else _frozen(utterances)
        self.vocabulary = optional_vocabulary(vocabulary)

    def _likelihood(self, language: Language) -> Likelihood:
        own = self._own_language(language)
        said = self._options(own)
        logs = log_softmax(self._utilities(own, said), self.rationality)
        return Likelihood((Channel.of_logs(own, said, logs).translated(language),))

    def _own_language(self, heard: Language) -> Language:
        """The language in which its utilities are worked out."""
        return heard if self._own_space is None else language_of(self._own_space, self.vocabulary)

    def _options(self, language: Language) -> Tensor:
        given = self.utterances
        return every_utterance(language) if given is None else _encode(given, language)

    def _utilities(self, language: Language, said: Tensor) -> Tensor:
        """The utility of each of these utterances in every state, as `[utterance, state]`."""
        options = _frozen(map(language.decode, said.tolist()))

        def row(state: State) -> Tensor:
            utilities = checks.tensor([self.utility(state, u) for u in options], "The utilities")
            if not math.isfinite(highest := float(utilities.detach().max())):
                raise InputError(
                    f"In the state {state}, the highest utility is {highest}. Utilities "
                    "must be numbers or -inf, and every state needs one that is finite."
                )
            return utilities

        return torch.stack(on_every_state(row, language.space, "The utility", len(options)), -1)


def check_rationality(rationality: Any) -> float:
    endless = isinstance(rationality, float) and rationality == math.inf
    return math.inf if endless else checks.number(rationality, "rationality", 0)


def log_softmax(utilities: Tensor, rationality: float | Tensor) -> Tensor:
    """The log probability of each choice along the last axis but one. −inf is never chosen."""
    if rationality == math.inf:
        best = real(utilities >= utilities.amax(-2, keepdim=True) - TIE)
        return (best / best.sum(-2, keepdim=True)).log()
    logits = rationality * finite(utilities)
    logs = logits.masked_fill(utilities.isneginf(), -math.inf).log_softmax(-2)
    return logs.masked_fill(utilities.isneginf(), LOG_TINY) if logs.requires_grad else logs


def every_utterance(language: Language) -> Tensor:
    """All that can be said, as `[utterance, slot]`, for a table against all states."""
    shape = [size + 1 for size in language.slots.shape]
    total, states = math.prod(shape), language.space.size()
    require_memory(
        4 * total * states,
        f"A table of {count(total)} utterances by {count(states)} states",
        "Use fewer features or utterances, or a speaker that treats each feature separately.",
    )
    return unravel(torch.arange(total), shape) - 1


def _frozen(utterances: Iterable[Utterance]) -> tuple[Utterance, ...]:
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


def _encode(utterances: tuple[Utterance, ...], language: Language) -> Tensor:
    said = language.encode_all(utterances)
    kept, place = distinct_rows(said)
    if len(kept) < len(said):
        repeated = language.decode(kept[place.bincount().argmax()].tolist())
        raise InputError(f"Duplicate utterance {repeated!r}. Give each once.")
    return said
