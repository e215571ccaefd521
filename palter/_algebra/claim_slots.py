"""The language of claims, in which each slot is about one feature."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from palter._algebra.claims.parser import Claim, is_claim, parse_claim
from palter._algebra.factors import Factor
from palter._algebra.features import OMITTED, Feature, FeatureSpace
from palter._algebra.language import Language, Statements, listed_claims, spoken
from palter._algebra.partition import Partition
from palter._core import checks
from palter._core.errors import unknown
from palter._core.values import YES_NO


@dataclass(frozen=True, eq=False)
class Slot:
    """What may fill a slot, and when each filling is true, as `[filling, value of its feature]`."""

    fillings: Feature
    truth: Factor
    doubt: float = 1.0

    @classmethod
    def of_claim(cls, label: str, claim: Claim) -> "Slot":
        """A claim, which may be denied or asserted."""
        truth = torch.stack([~claim.holds, claim.holds])
        return cls(Feature(label, YES_NO), Factor((claim.position,), truth))

    @classmethod
    def of_statement(cls, space: FeatureSpace, position: int, codes: Iterable[int]) -> "Slot":
        """A statement of a feature, which may name only these of its values."""
        feature, chosen = space[position], sorted(codes)
        fillings = Feature(feature.name, tuple(feature.values[code] for code in chosen))
        truth = torch.tensor(chosen)[:, None] == torch.arange(len(feature.values))
        return cls(fillings, Factor((position,), truth), 1 / (len(feature.values) - 1))


@dataclass(frozen=True, eq=False)
class ClaimSlots(Language):
    """Each claim is asserted, denied or omitted. `labels` gives the label of each claim's text."""

    space: FeatureSpace
    each: tuple[Slot, ...]
    labels: Mapping[str, str]

    @classmethod
    def of(cls, space: FeatureSpace, claims: Mapping[str, str]) -> "ClaimSlots":
        """From `{label: text}`."""
        each = (Slot.of_claim(label, parse_claim(text, space)) for label, text in claims.items())
        labels = {text: label for label, text in claims.items() if text not in claims}
        return cls(space, tuple(each), labels)

    @cached_property
    def slots(self) -> FeatureSpace:
        return FeatureSpace(tuple(slot.fillings for slot in self.each))

    @cached_property
    def truths(self) -> Sequence[Factor]:
        return [slot.truth for slot in self.each]

    @cached_property
    def kinds(self) -> Partition:
        return Partition.by(self.space, self.truths)

    def doubt(self, slot: int) -> float:
        return self.each[slot].doubt

    def encode(self, utterance: Any) -> list[int]:
        if (listed := listed_claims(utterance)) is not None:
            utterance = dict.fromkeys(listed, True)
        said = checks.mapping(utterance, "An utterance", f"[{self.slots[0].name!r}]")
        by_label = {self._label(name): value for name, value in said.items()}
        return self.slots.encode_partial(by_label, "An utterance")

    def _label(self, name: Any) -> str:
        if (label := self.labels.get(name, name)) not in self.slots.names:
            raise unknown("claim", name, self.slots.names)
        return label

    def decode(self, codes: Sequence[int]) -> Any:
        return self.slots.decode(codes)

    @cached_property
    def seen(self) -> Language:
        return Statements(self.slots)

    def as_seen(self, states: Tensor) -> Tensor:
        return self.true_of(states)

    def true_of(self, states: Tensor) -> Tensor:
        """The true filling of each slot, as `[n, slot]`, and `OMITTED` where the cell is empty."""
        fillings = [
            t.table.int().argmax(0).where(t.table.any(0), OMITTED)[states[:, t.scope[0]]]
            for t in self.truths
        ]
        return torch.stack(fillings, -1).masked_fill_(self.unknown(states), OMITTED)

    def same_as(self, other: Language) -> bool:
        """Whether another language has these claims under these labels, in any order."""
        if other.slots.names.keys() != self.slots.names.keys():
            return False
        theirs = (other.truths[other.slots.names[name]] for name in self.slots.names)
        pairs = zip(self.truths, theirs, strict=True)
        return all(a.scope == b.scope and torch.equal(a.table, b.table) for a, b in pairs)


class Overheard(ClaimSlots):
    """Just what was said to a listener who has no vocabulary, so its silence means nothing."""

    @classmethod
    def hearing(
        cls, space: FeatureSpace, said: Mapping[str, Iterable[Any]], stating: bool
    ) -> "Overheard":
        """From all that was `said` under each feature's name or claim's text.

        If `stating`, every feature has a slot, in which a wide one has only the values said.
        """
        each = []
        for position, feature in enumerate(space if stating else ()):
            codes: Iterable[int] = range(len(feature.values))
            if feature.wide:
                codes = {*map(feature.code, said.get(feature.name, ()))} - {OMITTED} or {0}
            each.append(Slot.of_statement(space, position, codes))
        for text in (text for text in said if not (stating and text in space.names)):
            each.append(Slot.of_claim(text, parse_claim(text, space)))
        return cls(space, tuple(each), {})

    def encode(self, utterance: Any) -> list[int]:
        if isinstance(utterance, str) and not is_claim(utterance, self.space):
            return Statements(self.space).encode(utterance)  # which explains the mistake
        return super().encode(spoken(utterance, self.space))

    def decode(self, codes: Sequence[int]) -> Any:
        """A list of the claims, if it only asserts some."""
        said = self.slots.decode(codes)
        asserts = all(value is True for value in said.values())
        return list(said) if asserts and not said.keys() <= self.space.names.keys() else said
