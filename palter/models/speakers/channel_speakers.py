"""Speakers who treat each feature separately."""

import itertools
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from typing import Any

import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import one_hot

from palter._core import checks
from palter._core.errors import InputError, warn_unused
from palter._core.immutable import FrozenDict
from palter._core.tensors import real, zeros
from palter._core.values import YES_NO, as_number, as_yes_no, fold, is_missing, is_yes_no, plain
from palter.models.speakers.rates import Rate, per_slot, rate
from palter.models.speakers.speaker import Speaker
from palter.models.vocabulary import Vocabulary, optional_vocabulary
from palter.states.features import OMITTED, Feature, FeatureSpace
from palter.states.language import Language
from palter.states.likelihoods.channel import Channel, slot_by_slot
from palter.states.likelihoods.computed_channels import BySentence
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.tables.labels import as_pandas, is_numbered, warn_of_position


class NoisySpeaker(Speaker):
    """A speaker who omits and lies at random, with no interest in what is believed.

    A lie is spread evenly over the false values. Over a vocabulary the speaker is silent with
    probability `omit`, and otherwise picks evenly among the false sentences (`lie`) or the true. It
    tells the truth if no sentence is false, and stays silent in place of a truth it lacks.

    Args:
        lie: The probability that what it states is false: one number, or `{name: rate}`.
        omit: The probability that it omits a feature, given in the same way.
        vocabulary: The `Vocabulary` or `Claims` that it speaks, if it does not state features.

    Example:
        >>> import palter as pt
        >>> round(pt.NoisySpeaker(lie=0.1, omit=0.5).prob({"big": False}, {"big": True}), 3)
        0.05
    """

    def __init__(
        self, *, lie: Rate = 0.0, omit: Rate = 0.0, vocabulary: Vocabulary | None = None
    ) -> None:
        self.lie, self.omit = rate(lie, "lie"), rate(omit, "omit")
        self.vocabulary = optional_vocabulary(vocabulary)

    def _takes_claims_for_features(self, language: Language) -> bool:
        """Rates that are given by feature need to know what each claim is about."""
        by_name = isinstance(self.lie, Mapping) or isinstance(self.omit, Mapping)
        return not by_name and all(slot.claim for slot in language.each)

    def _likelihood(self, language: Language) -> Likelihood:
        if language.sentences:
            rates = [per_slot(self.lie, language, "lie") + per_slot(self.omit, language, "omit")]
            settings = checks.tensor(rates, "The rates")
            return Likelihood((BySentence(language, _noisy_sentences, settings),))
        sizes = language.slots.shape
        return _at_rates(self, language, lambda slot: noisy_moves(language.truth(slot)), sizes)


def _at_rates(
    speaker: "NoisySpeaker | SelfServingSpeaker",
    language: Language,
    moves: Callable[[int], Tensor],
    kinds: Iterable[Hashable],
) -> Likelihood:
    """A speaker who in each slot omits, tells the truth or lies, at its `omit` and `lie` rates.

    `moves(slot)` says how it does each, as `noisy_moves` does. Slots of one kind have equal moves.
    """
    lies, omits = per_slot(speaker.lie, language, "lie"), per_slot(speaker.omit, language, "omit")

    def channel(slot: int) -> Channel:
        table = noisy_mix(moves(slot), lies[slot], omits[slot])
        return Channel.of_slot(language, slot, table[0], table[1:])

    return Likelihood(slot_by_slot(language, channel, zip(kinds, lies, omits, strict=True)))


def noisy_moves(truth: Tensor, untruth: Tensor | None = None) -> Tensor:
    """How a noisy speaker omits, tells the truth and lies: `[3, option, combination]`."""
    untruth = 1 - truth if untruth is None else untruth
    true, false = truth.sum(0, keepdim=True), untruth.sum(0, keepdim=True)
    omitting = torch.cat([torch.ones_like(true), torch.zeros_like(truth)])
    telling = torch.cat([real(true == 0), truth / true.clamp(min=1)])
    lying = torch.cat([torch.zeros_like(true), untruth / false.clamp(min=1)])
    return torch.stack([omitting, telling, torch.where(false > 0, lying, telling)])


def _noisy_sentences(true: Tensor, false: Tensor, rates: Tensor) -> Tensor:
    return noisy_mix(noisy_moves(true, false), *rates[0])[None]


def noisy_mix(moves: Tensor, lie: float | Tensor, omit: float | Tensor) -> Tensor:
    """A noisy speaker's `[option, combination]` table, from `noisy_moves` and its two rates."""
    return omit * moves[0] + (1 - omit) * ((1 - lie) * moves[1] + lie * moves[2])


class SelfServingSpeaker(Speaker):
    """A speaker who always states a feature that has the value it prefers.

    Args:
        prefers: One value, or `{name: value}`. A feature that is not named has no preferred value,
            so it is omitted or stated truly.
        lie: The probability that it claims the preferred value, if it speaks of a feature that
            lacks it: one number, or `{name: rate}`.
        omit: The probability that it omits a feature that lacks the preferred value.
        vocabulary: The `Claims` that it speaks, each of which it treats as a yes/no feature.

    Example:
        >>> import palter as pt
        >>> seller = pt.SelfServingSpeaker(prefers=True)
        >>> seller.prob({"big": True, "quiet": False}, {"big": True})
        1.0
    """

    def __init__(
        self,
        *,
        prefers: Hashable | Mapping[str, Hashable],
        lie: Rate = 0.0,
        omit: Rate = 1.0,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        if isinstance(prefers, Mapping | pd.Series):
            given = checks.mapping(prefers, "prefers", "")
            prefers = FrozenDict({name: plain(value) for name, value in given.items()})
        self.prefers = plain(prefers)
        self.lie, self.omit = rate(lie, "lie"), rate(omit, "omit")
        if vocabulary is not None:  # set only then, as checkpoints know a speaker by its attributes
            self.vocabulary = optional_vocabulary(vocabulary)
        if self._lies_only_in_silence():
            warn_unused("lie", "omit=1 leaves out all bad news first. Give omit=0 for it to lie")

    def _lies_only_in_silence(self) -> bool:
        """Whether a lie rate is given for features that are always omitted where it would apply."""
        lies, omits = self.lie, self.omit
        if isinstance(lies, Mapping):
            omitted = (omits.get(name) if isinstance(omits, Mapping) else omits for name in lies)
            return any(lie and omit == 1 for lie, omit in zip(lies.values(), omitted, strict=True))
        rates = omits.values() if isinstance(omits, Mapping) else [omits]
        return bool(lies) and all(omit == 1 for omit in rates)

    def _takes_claims_for_features(self, language: Language) -> bool:
        return True

    def _likelihood(self, language: Language) -> Likelihood:
        space = _stated_features(self, language)
        if space.wide:
            list(language.each)  # which refuses a number with too many values to state
        by_name = isinstance(self.prefers, Mapping)
        prefers = self.prefers if by_name else dict.fromkeys(language.wordings.names, self.prefers)
        liked = [frozenset[int]()] * len(space)
        for name, value in itertools.starmap(language.fact, prefers.items()):
            position = space.position(name)
            liked[position] |= {space[position].required_code(value, "prefers")}
        kinds = list(zip(space.shape, liked, strict=True))
        return _at_rates(self, language, lambda slot: _self_serving_moves(*kinds[slot]), kinds)


def _self_serving_moves(size: int, liked: frozenset[int]) -> Tensor:
    """`noisy_moves` for a speaker who states the `liked` value where it is true, and in any lie.

    One who likes both a claim and its opposite always has good news to tell.
    """
    silent = torch.zeros(size, dtype=torch.long)
    truth = torch.arange(size) - OMITTED
    if len(liked) == 1:
        good = silent + min(liked) - OMITTED
        options = torch.stack([good.where(good == truth, silent), truth, good])
    else:
        options = torch.stack([truth if liked else silent, truth, truth])
    return real(one_hot(options, size + 1)).mT


class ChannelSpeaker(Speaker):
    """A speaker with a table of its own for each feature: P(u | s) = Π P(uᵢ | sᵢ).

    Args:
        channels: `{name: table}`. A table is `{true value: {said value: probability}}`, with `None`
            for an omission and zeros left out. It can also be an array with a row for each true
            value, a column for each said value and a last column for an omission. A DataFrame or
            DataArray is read by its labels, and the column that is no value is the omission.
        vocabulary: The `Claims` that it speaks, each of which it treats as a yes/no feature.

    Example:
        >>> import palter as pt
        >>> seller = pt.ChannelSpeaker({"big": {True: {True: 1}, False: {True: 0.3, None: 0.7}}})
        >>> round(seller.prob({"big": False}, {}), 3)
        0.7
    """

    def __init__(
        self,
        channels: Mapping[str, Mapping[Any, Mapping[Any, float]] | ArrayLike],
        *,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        example = "{'large': {True: {True: 1}, False: {None: 1}}}"
        given = checks.mapping(channels, "channels", example)
        self.channels = FrozenDict({name: _table(name, table) for name, table in given.items()})
        if self._own_space is not None:
            self._likelihood_on(self._own_space)
        if vocabulary is not None:  # set only then, as checkpoints know a speaker by its attributes
            self.vocabulary = optional_vocabulary(vocabulary)

    def _takes_claims_for_features(self, language: Language) -> bool:
        return True

    @property
    def _own_space(self) -> FeatureSpace | None:
        values = {}
        for name, table in self.channels.items():
            if not isinstance(table, Mapping):
                return None
            values[name] = YES_NO if is_yes_no(tuple(table)) else tuple(table)
        return FeatureSpace.of(values)

    def _likelihood(self, language: Language) -> Likelihood:
        tables = self._likelihood_on(_stated_features(self, language), language.twins)
        each = (Channel.of_slot(language, i, t[:, -1], t[:, :-1].T) for i, t in enumerate(tables))
        return Likelihood(tuple(each))

    def _likelihood_on(self, space: FeatureSpace, twins: Container[str] = ()) -> list[Tensor]:
        for name in (name for name in self.channels if name not in twins):
            space.position(name)
        space.require_all(self.channels, "The speaker's channels")
        return [_matrix(feature, self.channels[feature.name]) for feature in space]


def _stated_features(speaker: Speaker, language: Language) -> FeatureSpace:
    if not language.of_features:
        raise InputError(
            f"A {type(speaker).__name__} states features, but the listener hears a vocabulary. "
            "For sentences use a NoisySpeaker, TableSpeaker, SoftmaxSpeaker or PyroSpeaker."
        )
    return language.space


def _table(name: str, table: Any) -> Any:
    """Check one feature's table, in either form."""
    table = _by_label(name, as_pandas(table))
    if not isinstance(table, Mapping):
        probs = checks.distribution(table, f"The probabilities for {name!r}")
        if probs.ndim != 2 or probs.shape[1] != probs.shape[0] + 1:
            raise InputError(
                f"The table for {name!r} needs a row for each true value, a column for each said "
                f"value and a last column for an omission, but its shape is {probs.shape}."
            )
        return probs
    rows = {}
    for true, row in table.items():
        what = f"The probabilities for {name!r} when it is {true!r}"
        said = checks.mapping(row, what, "{True: 0.7, None: 0.3}")
        probs = checks.distribution(list(said.values()), what)
        rows[plain(true)] = FrozenDict(zip(map(plain, said), map(plain, probs), strict=True))
    return FrozenDict(rows)


def _by_label(name: str, table: Any) -> Any:
    """A labelled table as `{true value: {said value: probability}}`. All else stays as it is."""
    if isinstance(table, pd.Series) and table.index.nlevels == 2:
        checks.distinct(table.index, f"pair of values for {name!r}:")
        table = table.unstack(fill_value=0)
    if not isinstance(table, pd.DataFrame):
        return table
    if table.index.name == "said" or table.columns.name == "true":
        table = table.T
    what, rows, columns = f"The table for {name!r}", table.index, table.columns
    true, said = ([_meaning(label) for label in labels] for labels in (rows, columns))
    others = [key for key in said if key not in true]
    numbered = [is_numbered(labels) for labels in (rows, columns)]
    if all(numbered) or (numbered[0] and said[:-1] == true):
        return table
    if len(others) == len(said) or (any(numbered) and set(true) != set(YES_NO)):
        warn_of_position(what, rows if numbered[1] else columns)
        return table
    silent = others if len(others) == 1 and len(said) == len(true) + 1 else []
    heads = [
        None if key in silent or (key in others and is_missing(label)) else label
        for label, key in zip(columns, said, strict=True)
    ]
    checks.distinct(rows, f"true value of {name!r}:")
    checks.distinct(heads, f"said value of {name!r}:")
    probs = checks.array(table, what).tolist()
    return {v: dict(zip(heads, row, strict=True)) for v, row in zip(rows, probs, strict=True)}


def _meaning(label: Any) -> Hashable:
    """A key that is equal for all spellings of a label, while its feature is not yet known."""
    label = as_number(plain(label))
    return fold(label) if (yes := as_yes_no(label)) is None else yes


def _matrix(feature: Feature, table: Any) -> Tensor:
    """One feature's table as a `[true, said]` tensor, with the omission last."""
    size = len(feature.values)
    if len(table) != size:
        raise InputError(
            f"The table for {feature.name!r} needs a row for each of its {size} values, "
            f"but has {len(table)}."
        )
    if not isinstance(table, Mapping):
        return real(table)
    matrix = zeros(size, size + 1)
    rows = checks.distinct((feature.required_code(v, "A channel") for v in table), "true value")
    for row, probs in zip(rows, table.values(), strict=True):
        for said, prob in probs.items():
            matrix[row, feature.code(said)] += prob
    return matrix
