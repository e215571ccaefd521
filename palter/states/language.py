"""What can be said, and its coding as integers.

An utterance is an integer tensor `[..., slot]`, with `OMITTED` for a slot left empty. A slot holds
the stated value of a feature, or a claim that is denied or asserted, or one of a vocabulary's
sentences. Everything above this module treats them alike.
"""

import functools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core import checks
from palter._core.errors import InputError, unknown
from palter._core.immutable import FrozenDict, PicklesItsFields, memoised, memoised_recently
from palter._core.limits import require_memory
from palter._core.tensors import ByContent, real
from palter._core.values import YES_NO
from palter.states.claims.claim import (
    SAID_TRULY,
    TRUE,
    UNKNOWN,
    Claim,
    FeatureClaim,
)
from palter.states.claims.parser import is_claim, parse_claim, split_claims, unjoined
from palter.states.factors import Factor
from palter.states.features import OMITTED, Feature, FeatureSpace, Scope
from palter.states.formula import Formula
from palter.states.partition import Partition

#: An utterance as users write it: statements of features, claims, a sentence, or `{}` for silence.
Utterance = Mapping[str, Any] | Sequence[str] | str | None

_FILLING_OF_TRUTH = torch.tensor([0, 1, OMITTED])
_FORMS = "{'large': True}, or a list of claims"


@dataclass(frozen=True, eq=False)
class Slot(PicklesItsFields):
    """What may fill a slot, and when each filling is true, as booleans `[filling, combination]`.

    `doubt` is the share of ε that falls on each state in which the filling is false. `claims` are
    those behind the fillings: one that is denied or asserted, or one for each sentence.
    """

    fillings: Feature
    truth: Factor
    doubt: float = 1.0
    claims: tuple[Claim, ...] = ()

    @classmethod
    def of_claim(cls, label: str, claim: Claim) -> "Slot":
        """A claim, which may be denied or asserted."""
        return cls(Feature(label, YES_NO), claim.truth, claims=(claim,))

    @classmethod
    def of_statement(cls, space: FeatureSpace, position: int, codes: Iterable[int]) -> "Slot":
        """A statement of a feature, which may name only these of its values."""
        feature, chosen = space[position], sorted(codes)
        fillings = Feature(feature.name, tuple(feature.values[code] for code in chosen))
        truth = torch.tensor(chosen)[:, None] == torch.arange(len(feature.values))
        return cls(fillings, Factor((position,), truth), 1 / (len(feature.values) - 1))

    @classmethod
    def of_sentences(cls, space: FeatureSpace, sentences: Mapping[str, Claim]) -> "Slot":
        """One sentence of several."""
        claims = tuple(sentences.values())
        kinds = Partition.of_all(space, (claim.kinds for claim in claims))
        truth = Formula(kinds, (len(claims),), functools.partial(_which_are, TRUE, claims))
        return cls(Feature("sentence", tuple(sentences)), truth, claims=claims)

    @property
    def claim(self) -> Claim | None:
        """The claim that the slot denies or asserts, if it does that."""
        return self.claims[0] if self.claims and self.fillings.yes_no else None

    @property
    def scope(self) -> Scope:
        """The features that it is known to be about."""
        if not self.claims:
            return self.truth.scope
        return tuple(sorted({i for claim in self.claims for i in claim.scope}))

    def true_filling(self, states: Tensor) -> Tensor:
        """What truly fills the slot of a claim or a statement in each state, or else `OMITTED`."""
        if self.claim:
            return _FILLING_OF_TRUTH[self.claim.index(states)]
        true, filling = self.truth.table.max(0)
        return pad(filling.where(true, OMITTED), (0, 1), value=OMITTED)[states[:, self.scope[0]]]

    def unknown(self, states: Tensor) -> Tensor:
        """Where each filling is neither true nor false, as `[filling or 1, n]`."""
        if self.claims:
            return _which_are(UNKNOWN, self.claims, states)
        return (states[:, list(self.truth.scope)] == OMITTED).any(-1)[None]


class _Statements(Sequence[Slot]):
    """A slot for each feature. It is made when it is first needed, as a number's is large."""

    def __init__(self, space: FeatureSpace) -> None:
        self._space = space

    def __len__(self) -> int:
        return len(self._space)

    @memoised
    def __getitem__(self, position: Any) -> Any:
        feature, size = self._space[position], self._space.shape[position]
        what = f"Stating each of the {size:,} values of {feature.name!r}"
        require_memory(6 * size**2, what, "Speak in claims, with vocabulary=Claims(...).")
        return Slot(feature, Factor((position,), self._identity(size)), 1 / (size - 1))

    @memoised
    def _identity(self, size: int) -> Tensor:
        return torch.eye(size, dtype=torch.bool)


def _which_are(value: int, claims: Sequence[Claim], states: Tensor) -> Tensor:
    return torch.stack([claim.index(states) for claim in claims]) == value


@dataclass(frozen=True, eq=False)
class Language(PicklesItsFields):
    """The utterances that can be made about a feature space.

    `given` holds the slots. With none, each feature is stated to have some value, or omitted.
    `labels` gives the label of each claim's text. An `overheard` language has just what was said to
    a listener with no vocabulary, so to that listener an empty slot means nothing.

    One fact is one statement. `twins` gives, for each claim that rewords an earlier one, that one's
    label and whether they agree, and what is said of a twin goes into that one's slot. A twin has a
    slot of its own only if it is overheard, for a pitch that contradicts itself.
    """

    space: FeatureSpace
    given: tuple[Slot, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    overheard: bool = False
    twins: Mapping[str, tuple[str, bool]] = FrozenDict()
    #: Whether an overheard language has the exact value of any number.
    has_numbers: bool = False

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Language) and self.given == other.given and self.space == other.space
        )

    def __hash__(self) -> int:
        return hash(self.given[:1] or self.space)

    @property
    def of_features(self) -> bool:
        """Whether the slots are the features themselves."""
        return not self.given

    @property
    def numbers(self) -> Scope:
        """The slots that may state the exact value of a number."""
        stated = self.of_features or self.has_numbers
        return tuple(i for i, feature in enumerate(self.space) if feature.number and stated)

    @cached_property
    def sentences(self) -> tuple[Any, ...]:
        """The sentences of which an utterance is one, if it is a vocabulary of sentences."""
        one = len(self.given) == 1 and self.given[0].claims and not self.given[0].claim
        return self.given[0].fillings.values if one else ()

    @property
    def of_claims(self) -> bool:
        """Whether an utterance may make several claims."""
        return not (self.of_features or self.sentences)

    @cached_property
    def slots(self) -> FeatureSpace:
        """The slots of an utterance, and what may fill each."""
        return FeatureSpace(tuple(s.fillings for s in self.given)) if self.given else self.space

    @cached_property
    def wordings(self) -> FeatureSpace:
        """The slots, and then each twin that has none."""
        more = [Feature(label, YES_NO) for label in self.twins if label not in self.slots.names]
        return FeatureSpace((*self.slots, *more)) if more else self.slots

    def fact(self, name: str, value: Any = True) -> tuple[str, Any]:
        """A label and what is said of it, as the first wording of the same fact would put it."""
        if name not in self.twins:
            return name, value
        first, agrees = self.twins[name]
        return first, bool(Feature(name, YES_NO).required_code(value, "A claim")) == agrees

    def once(self, said: Tensor) -> Tensor:
        """`[n, wording]` codes as `[n, slot]` codes that state each fact once."""
        codes, names = said.numpy().copy() if self.twins else said.numpy(), self.wordings.names
        for label, (first, agrees) in self.twins.items():
            own, kept = codes[:, names[label]], codes[:, names[first]]
            meant = own if agrees else 1 - own
            moved = (own != OMITTED) & ((kept == OMITTED) | (kept == meant))
            kept[moved], own[moved] = meant[moved], OMITTED
            if label not in self.slots.names:
                kept[own != OMITTED] = OMITTED  # A claim and its opposite cancel out.
        return torch.from_numpy(np.ascontiguousarray(codes[:, : len(self.slots)]))

    @cached_property
    def each(self) -> Sequence[Slot]:
        """The meaning of each slot."""
        if self.given:
            return self.given
        return _Statements(self.space)

    @cached_property
    def kinds(self) -> Partition:
        """Kinds of state, within each of which the same things are true."""
        if self.of_features:
            return Partition.whole(self.space)
        return Partition.by(self.space, (slot.truth for slot in self.given))

    @memoised
    def about(self) -> Tensor:
        """Which features each slot is known to be about, as `[slot, feature]`."""
        if self.of_features:
            return torch.eye(len(self.space), dtype=torch.bool)
        scopes = [slot.scope for slot in self.given]
        return torch.tensor([[i in scope for i in self.space.everything] for scope in scopes])

    def encode(self, utterance: Any) -> list[int]:
        """The `[slot]` codes of an utterance as users write it."""
        codes = self._worded(utterance)
        return self.once(torch.tensor([codes]))[0].tolist() if self.twins else codes

    def _worded(self, utterance: Any) -> list[int]:
        """The `[wording]` codes of an utterance."""
        if self.sentences:
            return [self._sentence(utterance)]
        if self.of_features or self.overheard:
            said = self._without_labels(unjoined(utterance, self.space))
        elif (listed := listed_claims(utterance)) is not None:
            if isinstance(utterance, str) and not self._knows(utterance):
                listed = split_claims(utterance)
            said = dict(map(self._meaning, listed))
            if len(said) < len(listed) and len(set(map(self._meaning, listed))) > len(said):
                raise InputError(f"{listed} both asserts and denies one claim.")
        else:
            said = checks.mapping(utterance, "An utterance", f"[{self.slots[0].name!r}]")
        by_label = {self.label(name): value for name, value in said.items()}
        return self.wordings.encode_partial(by_label, "An utterance")

    def encode_all(self, utterances: Iterable[Utterance]) -> Tensor:
        """`[utterance, slot]` codes for a list of utterances. Each list of claims is read once."""
        known: dict[Hashable, int] = {}
        rows, places = list[list[int]](), []
        for each in checks.sequence(utterances, "The utterances"):
            key = wording_of(each)
            places.append(known.setdefault(len(rows) if key is None else key, len(rows)))
            if places[-1] == len(rows):
                rows.append(self._worded(each))
        worded = np.array(rows, np.int64).reshape(-1, len(self.wordings))
        return self.once(torch.from_numpy(worded))[places]

    def label(self, name: Any) -> str:
        """The name of the slot or twin that is meant by a name, or by a claim's text."""
        if (label := self.labels.get(name, name)) not in self.wordings.names:
            raise unknown("feature" if self.of_features else "claim", name, self.wordings.names)
        return label

    def _knows(self, text: str) -> bool:
        """Whether a text asserts or denies one claim, whatever commas it holds."""
        names = (text, text.removeprefix("not ").strip())
        return any(self.labels.get(name, name) in self.wordings.names for name in names)

    def _meaning(self, text: str) -> tuple[str, bool]:
        """The claim that an item of a list names, and whether the item asserts it."""
        if self.labels.get(text, text) not in self.wordings.names and text.startswith("not "):
            return self.label(text.removeprefix("not ").strip()), False
        return self.label(text), True

    def _without_labels(self, utterance: Any) -> Mapping[str, Any]:
        if isinstance(utterance, str) and not is_claim(utterance, self.space):
            raise InputError(
                f"To say the sentence {utterance!r}, give the listener a vocabulary=. "
                f"To state a feature, write a mapping such as {{{self.space[0].name!r}: True}}."
            )
        said = spoken(utterance, self.space)
        for text in said:
            if text not in self.slots.names and is_claim(text, self.space):
                raise InputError(f"To say {text!r} here, pass vocabulary=Claims([...]).")
        return said

    def _sentence(self, utterance: Any) -> int:
        if not isinstance(utterance, Mapping):
            return self.slots[0].code(utterance)
        if utterance:
            raise InputError(
                f"With a vocabulary, an utterance is a sentence such as {self.sentences[0]!r}, "
                f"or {{}} for silence, not {checks.brief(utterance)}."
            )
        return OMITTED

    def decode(self, codes: Sequence[int]) -> Any:
        """An utterance as users read it. Overheard claims that are all asserted come as a list."""
        said = self.slots.decode(codes)
        if self.sentences:
            return said.get("sentence", {})
        if self.twins:  # A denial reads better as the opposite claim, if there is one.
            opposite = {first: label for label, (first, agrees) in self.twins.items() if not agrees}
            said = dict(
                (opposite[name], True) if name in opposite and not value else (name, value)
                for name, value in said.items()
            )
        asserts = self.overheard and all(value is True for value in said.values())
        return list(said) if asserts and not said.keys() <= self.space.names.keys() else said

    @cached_property
    def seen(self) -> "Language":
        """The language over what a speaker needs to see: of claims, only which of them are true."""
        return Language(self.slots, twins=self.twins) if self.of_claims else self

    def as_seen(self, states: Tensor) -> Tensor:
        """`[n, feature]` states as those of `seen`: each slot's true filling, or `OMITTED`."""
        return self.true_fillings(states).T.long() if self.of_claims else states

    def true_fillings(self, states: Tensor) -> Tensor:
        """The same as `[slot, n]`, in the smallest kind of integer that will do."""
        return self._true_fillings(ByContent(states)) if self.of_claims else states.T

    @memoised_recently
    def _true_fillings(self, states: ByContent) -> Tensor:
        columns = np.ascontiguousarray(states.tensor.numpy().T)
        fillings = [
            slot.true_filling(states.tensor)
            if table is None
            else table.take(columns[slot.scope[0]])
            for slot, table in zip(self.given, self._fillings_by_value, strict=True)
        ]
        return torch.from_numpy(np.stack(fillings, dtype=self._small_integer))

    @property
    def _small_integer(self) -> Any:
        return np.min_scalar_type(-max(self.slots.shape))

    @cached_property
    def _fillings_by_value(self) -> list[np.ndarray | None]:
        """For a slot about one feature, its true filling at each value and then at a gap."""

        def table(slot: Slot) -> np.ndarray:
            values = pad(torch.arange(self.space.shape[slot.scope[0]]), (0, 1), value=OMITTED)
            states = values[:, None].expand(-1, len(self.space))
            return slot.true_filling(states).numpy().astype(self._small_integer)

        return [table(s) if isinstance(s.claim, FeatureClaim | None) else None for s in self.given]

    @cached_property
    def statements(self) -> tuple[Tensor, Tensor]:
        """Each thing that can be said by itself: its slot, and what it fills that with."""
        sizes = torch.tensor(self.slots.shape)
        slots = torch.repeat_interleave(sizes)
        return slots, torch.arange(len(slots)) - (sizes.cumsum(0) - sizes)[slots]

    def made(self, said: Tensor) -> Tensor:
        """Which of the `statements` each of `[n, slot]` utterances makes, as `[n, statement]`."""
        slots, codes = self.statements
        return said[:, slots] == codes

    def truths(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Whether each of the `statements` is true, and whether that is known: `[statement, n]`."""
        if self.sentences:
            return self._truths_of_sentences(ByContent(states))
        (slots, codes), seen = self.statements, self.true_fillings(states).numpy()
        true = seen[slots.numpy()] == codes.numpy().astype(seen.dtype)[:, None]
        return torch.from_numpy(true), ~self._unknown_slots(states).T.index_select(0, slots)

    @memoised_recently
    def _truths_of_sentences(self, states: ByContent) -> tuple[Tensor, Tensor]:
        return self.true(0, states.tensor), ~self.each[0].unknown(states.tensor)

    def _unknown_slots(self, states: Tensor) -> Tensor:
        """Which slots say something of unknown truth in each state, as `[n, slot]`."""
        if self.overheard:  # where a true value may be none of those that were stated
            return torch.cat([slot.unknown(states) for slot in self.given]).T
        return (self.true_fillings(states) == OMITTED).T

    def true(self, slot: int, states: Tensor) -> Tensor:
        """Whether each filling of a slot is true of `[n, feature]` states, as `[filling, n]`."""
        own = self.each[slot]
        if own.claim:
            return SAID_TRULY[:, own.claim.index(states)]
        if own.claims:
            return own.truth.at(states, self.space)
        return own.truth.at(states.clamp(min=0), self.space) & ~own.unknown(states)

    def judge(self, states: Tensor, rows: Tensor, slots: Tensor, codes: Tensor) -> Tensor:
        """Whether each of `m` statements is false, and whether its truth is unknown, as `[2, m]`.

        Statement i puts `codes[i]` in `slots[i]`, and is made in the state `states[rows[i]]`.
        """
        if self.sentences:
            true, known = (each[codes, rows] for each in self.truths(states))
        else:
            true = self.true_fillings(states)[slots, rows] == codes
            known = ~self._unknown_slots(states)[rows, slots]
        return torch.stack([known & ~true, ~known])

    def _judge_slots(self, states: Tensor, said: Tensor) -> Tensor:
        rows, slots = (said != OMITTED).nonzero(as_tuple=True)
        found = torch.zeros(2, *said.shape, dtype=torch.bool)
        found[:, rows, slots] = self.judge(states, rows, slots, said[rows, slots])
        return found

    def lies(self, states: Tensor, said: Tensor) -> Tensor:
        """Which slots of `[n, slot]` utterances are known to be false of `[n, feature]` states."""
        return self._judge_slots(states, said)[0]

    def unknown(self, said: Tensor, states: Tensor) -> Tensor:
        """Which slots of `[n, slot]` utterances say something of unknown truth in their state."""
        return self._judge_slots(states, said)[1]

    def anything_unknown(self, states: Tensor) -> Tensor:
        """In which of `[n, feature]` states the truth of something that can be said is unknown."""
        if self.sentences:
            return self.each[0].unknown(states).any(0)
        return (self.true_fillings(states) == OMITTED).any(0)

    def truth(self, slot: int) -> Tensor:
        """Ones where each filling of a slot is true, by the value of its claim or its features."""
        own = self.each[slot]
        return real(SAID_TRULY[:, :UNKNOWN] if own.claim else own.truth.table)


def spoken(utterance: Any, space: FeatureSpace) -> Mapping[str, Any]:
    """An utterance as a mapping, even if it was written as a list of claims, or as one claim.

    A claim that a yes/no feature is so, or is not, becomes a statement of that feature.
    """
    said: dict[str, Any] = {}
    for text in (texts := listed_claims(unjoined(utterance, space))) or ():
        claim = parse_claim(text, space)
        feature = space[claim.scope[0]]
        plain = isinstance(claim, FeatureClaim) and feature.yes_no and claim.holds.sum() == 1
        value = plain and bool(claim.truth.table[1, 1])
        if not plain or said.setdefault(feature.name, value) != value:
            said[f"{text} == True" if text in said else text] = True
    return said if texts is not None else checks.mapping(utterance, "An utterance", _FORMS)


def wording_of(utterance: Any) -> Hashable:
    """A key that equal texts, or equal lists of claims, share. Any other utterance has `None`."""
    texts = listed_claims(utterance) if isinstance(utterance, list | tuple) else None
    return utterance if isinstance(utterance, str) else None if texts is None else tuple(texts)


def listed_claims(utterance: Any) -> list[str] | None:
    """The claims that an utterance lists, or `None` if it is no such list."""
    not_a_number = isinstance(utterance, float) and math.isnan(utterance)
    if utterance is None or utterance is pd.NA or not_a_number:
        return []  # an empty cell, in a column of utterances
    if isinstance(utterance, str):
        return [utterance]
    listed = isinstance(utterance, list | tuple | set | frozenset | np.ndarray | pd.Index)
    if listed and all(isinstance(each, str) for each in utterance):
        return list(dict.fromkeys(map(str, utterance)))
    return None
