"""What can be said, and its coding as integers.

An utterance is an integer tensor `[..., slot]`, with `OMITTED` for a slot left empty. Statements
of features have one slot for each feature, and claims one for each claim. A vocabulary of sentences
is one slot whose values are its sentences. Everything above this module treats them alike.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._algebra.claims.parser import is_claim, parse_claim
from palter._algebra.factors import Factor
from palter._algebra.features import OMITTED, Feature, FeatureSpace
from palter._algebra.partition import Partition
from palter._algebra.tensors import real
from palter._core import checks
from palter._core.errors import InputError
from palter._core.limits import require_memory

#: An utterance as users write it: statements of features, claims, a sentence, or `{}` for silence.
Utterance = Mapping[str, Any] | Sequence[str] | str | None

_FORMS = "{'large': True}, or a list of claims"


class Language(ABC):
    """The utterances that can be made about a feature space.

    A subclass supplies its `slots`; `truths` and `doubt`, from which lies and ε are worked out; and
    `encode`, `decode` and `_encode_frame`, which translate between users' utterances and codes.
    """

    space: FeatureSpace

    @property
    @abstractmethod
    def slots(self) -> FeatureSpace:
        """The slots of an utterance, and what may fill each."""

    @property
    @abstractmethod
    def truths(self) -> Sequence[Factor]:
        """For each slot, whether each claim is true: booleans `[claim, combination]`."""

    @abstractmethod
    def encode(self, utterance: Any) -> list[int]: ...

    @abstractmethod
    def decode(self, codes: Sequence[int]) -> Any: ...

    @abstractmethod
    def doubt(self, slot: int) -> float:
        """The share of ε that falls on each state in which a claim in this slot is false."""

    def encode_all(self, utterances: Iterable[Utterance]) -> Tensor:
        """`[utterance, slot]` codes for a list of utterances."""
        rows = [self.encode(each) for each in checks.sequence(utterances, "The utterances")]
        return torch.tensor(rows, dtype=torch.long).reshape(-1, len(self.slots))

    @cached_property
    def kinds(self) -> Partition:
        """Kinds of state, within each of which the same things are true."""
        return Partition.whole(self.space)

    @cached_property
    def seen(self) -> "Language":
        """The language over what a speaker needs to see: of claims, only which of them are true."""
        return self

    def as_seen(self, states: Tensor) -> Tensor:
        """`[n, feature]` states as the states of `seen`."""
        return states

    def lies(self, states: Tensor, said: Tensor) -> Tensor:
        """Which slots of `[n, slot]` utterances are not true of `[n, feature]` states."""
        known = states.clamp(min=0)
        true = [
            truth.table[said[:, slot], self.space.index(known, truth.scope)]
            for slot, truth in enumerate(self.truths)
        ]
        return (~torch.stack(true, -1) | self.unknown(states)) & (said != OMITTED)

    def unknown(self, states: Tensor) -> Tensor:
        """Which slots are about an empty cell of `[n, feature]` states, as `[n, slot]`."""
        empty = states == OMITTED
        return torch.stack([empty[:, list(truth.scope)].any(-1) for truth in self.truths], -1)

    def truth(self, slot: int) -> Tensor:
        """Whether each thing that can fill a slot is true, as ones and zeros."""
        return real(self.truths[slot].table)


@dataclass(frozen=True)
class Statements(Language):
    """Each feature is stated to have some value, or omitted."""

    space: FeatureSpace

    @property
    def slots(self) -> FeatureSpace:
        return self.space

    @cached_property
    def truths(self) -> Sequence[Factor]:
        widest = max(self.space, key=lambda feature: len(feature.values))
        require_memory(
            6 * sum(size**2 for size in set(self.space.shape)),
            f"Stating each of the {len(widest.values):,} values of {widest.name!r}",
            "Speak in claims, with vocabulary=Claims(...).",
        )
        eyes = {size: torch.eye(size, dtype=torch.bool) for size in set(self.space.shape)}
        return [Factor((i,), eyes[size]) for i, size in enumerate(self.space.shape)]

    def encode(self, utterance: Any) -> list[int]:
        if isinstance(utterance, str) and not is_claim(utterance, self.space):
            raise InputError(
                f"To say the sentence {utterance!r}, give the listener a vocabulary=. "
                f"To state a feature, write a mapping such as {{{self.space[0].name!r}: True}}."
            )
        said = spoken(utterance, self.space)
        for text in said:
            if text not in self.space.names and is_claim(text, self.space):
                raise InputError(f"To say {text!r} here, pass vocabulary=Claims([...]).")
        return self.space.encode_partial(said, "An utterance")

    def decode(self, codes: Sequence[int]) -> dict[str, Any]:
        return self.space.decode(codes)

    def doubt(self, slot: int) -> float:
        return 1 / (self.space.shape[slot] - 1)

    def lies(self, states: Tensor, said: Tensor) -> Tensor:
        return (said != states) & (said != OMITTED)

    def unknown(self, states: Tensor) -> Tensor:
        return states == OMITTED


@dataclass(frozen=True, eq=False)
class Sentences(Language):
    """One sentence is said, or none. `table` holds their truth as `[sentence, state]`."""

    space: FeatureSpace
    sentences: tuple[str, ...]
    table: Tensor

    @cached_property
    def slots(self) -> FeatureSpace:
        return FeatureSpace((Feature("sentence", self.sentences),))

    @cached_property
    def truths(self) -> Sequence[Factor]:
        return [Factor(self.space.everything, self.table)]

    def encode(self, utterance: Any) -> list[int]:
        if not isinstance(utterance, Mapping):
            return [self.slots[0].code(utterance)]
        if utterance:
            raise InputError(
                f"With a vocabulary, an utterance is a sentence such as {self.sentences[0]!r}, "
                f"or {{}} for silence, not {checks.brief(utterance)}."
            )
        return [OMITTED]

    def decode(self, codes: Sequence[int]) -> dict[str, Any] | str:
        return {} if codes[0] == OMITTED else self.sentences[codes[0]]

    def doubt(self, slot: int) -> float:
        return 1.0


def spoken(utterance: Any, space: FeatureSpace) -> Mapping[str, Any]:
    """An utterance as a mapping, even if it was written as a list of claims, or as one claim.

    A claim that a yes/no feature is so, or is not, becomes a statement of that feature.
    """
    said = {}
    for text in (texts := listed_claims(utterance)) or ():
        claim = parse_claim(text, space)
        feature = space[claim.position]
        if feature.yes_no and claim.holds.sum() == 1 and feature.name not in said:
            said[feature.name] = bool(claim.holds[1])
        else:
            said[f"{text} == True" if text in said else text] = True
    return said if texts is not None else checks.mapping(utterance, "An utterance", _FORMS)


def listed_claims(utterance: Any) -> list[str] | None:
    """The claims that an utterance lists, or `None` if it is no such list."""
    if utterance is None or isinstance(utterance, str):
        return [] if utterance is None else [utterance]
    listed = isinstance(utterance, list | tuple | set | frozenset | np.ndarray | pd.Index)
    if listed and all(isinstance(each, str) for each in utterance):
        return list(dict.fromkeys(map(str, utterance)))
    return None
