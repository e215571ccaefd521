"""What can be said, and its coding as integers.

An utterance is an integer tensor `[..., slot]`, with `OMITTED` for a slot left empty. Statements
of features have one slot for each feature. A vocabulary is one slot whose values are its sentences.
Everything above this module treats the two alike.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from palter._algebra import coding
from palter._algebra.factors import Factor
from palter._algebra.features import OMITTED, Feature, FeatureSpace
from palter._algebra.tensors import real
from palter._core import checks
from palter._core.errors import InputError

#: An utterance as users write it: statements of features, a sentence, or `{}` for silence.
Utterance = Mapping[str, Any] | str | None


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
    def decode(self, codes: Sequence[int]) -> dict[str, Any] | str: ...

    @abstractmethod
    def doubt(self, slot: int) -> float:
        """The share of ε that falls on each state in which a claim in this slot is false."""

    @abstractmethod
    def _encode_frame(self, frame: pd.DataFrame) -> Tensor: ...

    def encode_all(self, utterances: Any) -> Tensor:
        """`[row, slot]` codes for a table, a column or a list of utterances."""
        if isinstance(utterances, pd.DataFrame):
            coding.require_frame(utterances, "The table of utterances")
            return self._encode_frame(utterances)
        rows = [self.encode(each) for each in checks.sequence(utterances, "The utterances")]
        return torch.tensor(rows, dtype=torch.long).reshape(-1, len(self.slots))

    def lies(self, states: Tensor, said: Tensor) -> Tensor:
        """Which slots of `[n, slot]` utterances are false of `[n, feature]` states."""
        true = [
            truth.table[said[:, slot], self.space.index(states, truth.scope)]
            for slot, truth in enumerate(self.truths)
        ]
        return ~torch.stack(true, -1) & (said != OMITTED)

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
        eyes = {size: torch.eye(size, dtype=torch.bool) for size in set(self.space.shape)}
        return [Factor((i,), eyes[size]) for i, size in enumerate(self.space.shape)]

    def encode(self, utterance: Any) -> list[int]:
        if isinstance(utterance, str):
            raise InputError(
                f"To say the sentence {utterance!r}, give the listener a vocabulary=. "
                f"To state a feature, write a mapping such as {{{self.space[0].name!r}: True}}."
            )
        return self.space.encode_partial({} if utterance is None else utterance, "An utterance")

    def decode(self, codes: Sequence[int]) -> dict[str, Any]:
        return self.space.decode(codes)

    def doubt(self, slot: int) -> float:
        return 1 / (self.space.shape[slot] - 1)

    def lies(self, states: Tensor, said: Tensor) -> Tensor:
        return (said != states) & (said != OMITTED)

    def _encode_frame(self, frame: pd.DataFrame) -> Tensor:
        for name in frame.columns:
            self.space.position(name)
        return coding.encode_frame(frame, self.space)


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

    def encode_all(self, utterances: Any) -> Tensor:
        column = isinstance(utterances, pd.Series) and {} not in utterances.dropna().tolist()
        return super().encode_all(utterances.to_frame() if column else utterances)

    def _encode_frame(self, frame: pd.DataFrame) -> Tensor:
        if frame.shape[1] != 1:
            raise InputError(f"Sentences come as one column, but there are {frame.shape[1]}.")
        return coding.encode_column(frame.iloc[:, 0], self.slots[0])[:, None]
