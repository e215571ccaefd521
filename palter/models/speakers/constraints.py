"""The rules of speech: what a speaker may, must and may not say."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, listing, unknown
from palter._core.immutable import FrozenDict, memoised_recently
from palter._core.tensors import ByContent
from palter._core.values import plain
from palter.states.claims.claim import FeatureClaim
from palter.states.claims.parser import is_claim, parse_claim
from palter.states.claims.texts import describe_states
from palter.states.features import OMITTED
from palter.states.joints.drawn import possible_states
from palter.states.joints.joint import Joint
from palter.states.language import Language
from palter.states.listing import Fillings, count_utterances, list_utterances
from palter.states.partition import Partition
from palter.states.utterance_set import UtteranceSet, count_within

#: What a rule is about: features, claims or sentences, or `{name: value}` for single statements.
Topics = str | Iterable[str] | Mapping[str, Any] | None
#: An error names a state by all its features, up to this many.
_NAMED_FEATURES = 8


class NothingToSayError(InputError):
    """The rules allow no utterance in some state."""


@dataclass(frozen=True)
class SpeechConstraints:
    """What may be said in one turn. `best_speaker` explains each field."""

    truthful: bool
    budget: int | None
    must_say: tuple[str, ...] | FrozenDict[str, Any] = ()
    banned: tuple[str, ...] | FrozenDict[str, Any] = ()
    silence: bool = True
    per_feature: int | None = None
    denials: bool = True

    @classmethod
    def of(
        cls,
        truthful: bool,
        budget: int | None,
        must_say: Topics = None,
        banned: Topics = None,
        silence: bool = True,
        per_feature: int | None = None,
        denials: bool = True,
    ) -> "SpeechConstraints":
        most = None if budget is None else checks.whole(budget, "budget")
        topics = _topics(must_say, "must_say"), _topics(banned, "banned")
        each = None if per_feature is None else checks.whole(per_feature, "per_feature", 1)
        return cls(bool(truthful), most, *topics, bool(silence), each, bool(denials))

    @property
    def restrictions(self) -> dict[str, Any]:
        """Those of the rules but `truthful` and `budget` that rule anything out."""
        return self._binding("must_say", "banned", "per_feature", "silence", "denials")

    @property
    def limits(self) -> dict[str, Any]:
        """Those of `budget`, `truthful`, `per_feature` and `denials` that rule anything out."""
        return self._binding("budget", "truthful", "per_feature", "denials")

    def _binding(self, *names: str) -> dict[str, Any]:
        own, free = vars(self), SpeechConstraints(False, None)
        return {n: own[n] for n in names if getattr(self, n) not in (getattr(free, n), {})}

    def usable(self, language: Language) -> Tensor:
        """Which of the language's statements are not banned, nor ruled out as denials."""
        return _usable(language, self.banned, None if self.denials else self.must_say)

    def count(self, language: Language, states: Tensor) -> float:
        """At most how many pairs of these states and an allowed utterance there are."""
        ways = count_utterances(self._parts(language, states), self._most(language))
        return float(ways.sum().nan_to_num(1e300).clamp(max=1e300))

    def stuck(self, language: Language, states: Tensor) -> Tensor:
        """In which of `[n, feature]` states nothing may be said."""
        if self.silence and not self.must_say:
            return torch.zeros(len(states), dtype=torch.bool)
        fillings = self.fillings(language, states)
        required = torch.stack([~each[:, 0] for each in fillings], 1)
        sayable = torch.stack([each[:, 1:].any(1) for each in fillings], 1)
        least = required.sum(1).maximum(sayable.any(1).long() * (not self.silence))
        return (required & ~sayable).any(1) | ~self.fits(least) | ~self.spread(language, required)

    def allowed(self, language: Language, states: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each allowed pair, a block of states at a time: its row of `states`, and its utterance.

        A state in which nothing may be said is paired with silence.
        """
        stuck = self.stuck(language, states)
        if stuck.any():
            silent = torch.full((int(stuck.sum()), len(language.slots)), OMITTED)
            yield stuck.nonzero()[:, 0], silent
        if len(free := (~stuck).nonzero()[:, 0]):
            parts, most = self._parts(language, states[free]), self._most(language)
            keep = (lambda u: self.spread(language, u != OMITTED)) if self.per_feature else None
            for rows, said in list_utterances(parts, most, keep):
                kept = slice(None) if self.silence else (said != OMITTED).any(-1)
                yield free[rows[kept]], said[kept]

    def menu(self, language: Language) -> UtteranceSet:
        """Every utterance within the budget and `per_feature` that is not banned, true or not."""
        usable = ByContent(self.usable(language))
        return _menu(language, usable, self.longest(language), self.per_feature)

    def longest(self, language: Language) -> int:
        """The most statements that an utterance can have."""
        most = len(language.slots) if self.budget is None else min(self.budget, len(language.slots))
        if self.per_feature is None:
            return most
        about = language.about()
        room = about.sum(0).clamp(max=self.per_feature).sum() + (~about.any(1)).sum()
        return min(most, int(room))

    def count_utterances(self, language: Language) -> int:
        """At most how many utterances the `menu` has."""
        return count_within(language, self.usable(language), self.longest(language))

    def fillings(self, language: Language, states: Tensor) -> list[Tensor]:
        """For each slot, what it may hold, as `[state, option]`. The first option is to omit it."""
        allowed, required = self._allowed(language, states)
        parts = zip(required, allowed.split(language.slots.shape), strict=True)
        return [torch.cat([~needed[None], each]).T for needed, each in parts]

    def _allowed(self, language: Language, states: Tensor) -> tuple[Tensor, Tensor]:
        """Which statements may be made, `[statement, n]`, and which slots must be filled."""
        true, known = language.truths(states)
        allowed = (true if self.truthful else known) & self.usable(language)[:, None]
        sizes = language.slots.shape
        required = torch.zeros(len(sizes), len(states), dtype=torch.bool)
        for slot, named in _named(self.must_say, language):
            applies = true.split(sizes)[slot][named].any(0)
            allowed.split(sizes)[slot].logical_and_(named[:, None] | ~applies)
            required[slot] |= applies
        return allowed, required

    def spread(self, language: Language, filled: Tensor) -> Tensor:
        """Whether utterances keep to `per_feature`, given which of their first slots are filled."""
        if self.per_feature is None:
            return torch.ones(len(filled), dtype=torch.bool)
        mentions = filled.float() @ language.about()[: filled.shape[1]].float()
        return (mentions <= self.per_feature).all(1)

    def permits(self, language: Language, states: Tensor, said: Tensor) -> Tensor:
        """Whether each of some states allows each of some utterances, as `[state, utterance]`."""
        filled = said != OMITTED
        found = (self.fits(filled.sum(-1)) & self.spread(language, filled)).repeat(len(states), 1)
        for options, codes in zip(self.fillings(language, states), said.T, strict=True):
            found &= options[:, codes - OMITTED]
        return found

    def fits(self, lengths: Tensor) -> Tensor:
        """Whether an utterance may have each of these numbers of statements."""
        long_enough = lengths >= int(not self.silence)
        return long_enough if self.budget is None else long_enough & (lengths <= self.budget)

    def require_speech(self, language: Language, states: Joint | Tensor) -> None:
        """Refuse rules that leave nothing to say in one of these states, or in a possible one."""
        if self.silence and not self.must_say:
            return
        kinds = language.kinds
        if kinds.size > 2**_NAMED_FEATURES and (self.denials or self.silence):
            # Only what the rules name can leave nothing to say.
            named = [*_named(self.must_say, language), *_named(self.banned, language)]
            kinds = Partition.by(language.space, [language.each[slot].truth for slot, _ in named])
        if isinstance(states, Joint):
            states = possible_states(states, kinds)
        if (stuck := self.stuck(language, states)).any():
            (state,) = describe_states(states[stuck][:1], kinds)
            given = self.limits | self.restrictions
            rules = ", ".join(f"{k}={v!r}" for k, v in given.items())
            where = f"the state where {state}" if kinds.scope else state
            raise NothingToSayError(
                f"The rules leave nothing to say in {where}. Loosen one of {rules}."
            )

    def _parts(self, language: Language, states: Tensor) -> list[Fillings]:
        each = self.fillings(language, states)
        rows = torch.arange(len(states))
        return [Fillings(torch.arange(OMITTED, f.shape[1] - 1)[:, None], f.T, rows) for f in each]

    def _most(self, language: Language) -> int | None:
        return None if (most := self.longest(language)) == len(language.slots) else most


@memoised_recently
def _menu(
    language: Language, usable: ByContent, budget: int, per_feature: int | None
) -> UtteranceSet:
    return UtteranceSet.of(language, usable.tensor, budget, per_feature)


@memoised_recently
def _usable(language: Language, banned: Iterable[str], deniable: Iterable[str] | None) -> Tensor:
    """`deniable` names the only topics that may be denied, or is `None` for all."""
    usable = ~denials_in(language) | (deniable is None)
    each = usable.split(language.slots.shape)
    for topics, allowed in ((deniable or (), True), (banned, False)):
        for slot, named in _named(topics, language):
            each[slot][named] = allowed
    return usable


def denials_in(language: Language) -> Tensor:
    """Which statements deny a claim or a yes/no feature, and do not assert an opposite claim."""
    opposed = {first for first, agrees in language.twins.values() if not agrees}
    deniable = torch.tensor([slot.yes_no and slot.name not in opposed for slot in language.slots])
    slots, codes = language.statements
    return deniable[slots] & (codes == 0)


class Limited:
    """What keeps the limits on speech as attributes. They are fields only where they bind."""

    budget: int | None = None
    per_feature: int | None = None
    truthful, denials = False, True

    def _limit(self, budget: int | None = None, truthful: bool = False, **others: Any) -> None:
        vars(self).update(SpeechConstraints.of(truthful, budget, **others).limits)

    @property
    def _rules(self) -> SpeechConstraints:
        return SpeechConstraints(
            self.truthful, self.budget, per_feature=self.per_feature, denials=self.denials
        )


def _topics(given: Topics, what: str) -> tuple[str, ...] | FrozenDict[str, Any]:
    if isinstance(given, Mapping | pd.Series):
        return FrozenDict({name: plain(value) for name, value in given.items()})
    if given is None or isinstance(given, str):
        return () if given is None else (given,)
    unordered = isinstance(given, set | frozenset)
    texts = tuple(sorted(given, key=str)) if unordered else checks.sequence(given, what)
    if not all(isinstance(text, str) for text in texts):
        raise InputError(
            f"{what} is a list of features, claims or sentences, or {{name: value}}, "
            f"not {checks.brief(given)}."
        )
    return texts


def _named(topics: Iterable[str], language: Language) -> Iterator[tuple[int, Tensor]]:
    """Each slot that a topic is about, and a mask of the fillings that it names there."""
    slots = language.slots
    for text in topics:
        label = language.labels.get(text, text)
        if language.sentences:
            yield 0, torch.arange(slots.shape[0]) == slots[0].required_code(text, "A rule")
        elif isinstance(topics, Mapping):
            label, value = language.fact(label, topics[text])
            slot = slots.position(label)
            code = slots[slot].required_code(value, "A rule")
            yield slot, torch.arange(slots.shape[slot]) == code
        elif (label := language.fact(label)[0]) in slots.names:
            yield slots.names[label], torch.ones(slots.shape[slots.names[label]], dtype=torch.bool)
        else:
            yield from _implying(text, language)


def _implying(text: str, language: Language) -> Iterator[tuple[int, Tensor]]:
    """The fillings that speak of a feature, or that imply a claim."""
    space = language.space
    if not is_claim(text, space):
        kind = "feature" if language.of_features else "claim"
        raise unknown(kind, text, language.slots.names)
    found = []
    if text in space.names:
        slots = language.about()[:, space.names[text]].nonzero()[:, 0].tolist()
        found = [(slot, torch.ones(language.slots.shape[slot], dtype=torch.bool)) for slot in slots]
    elif isinstance(claim := parse_claim(text, space), FeatureClaim):
        truths = (slot.truth for slot in language.each)
        about = [(i, each.table) for i, each in enumerate(truths) if each.scope == claim.scope]
        found = [(i, named) for i, table in about if (named := (claim.holds | ~table).all(1)).any()]
    if not found:
        raise InputError(
            f"Nothing that can be said states {text!r}. The listener hears "
            f"{listing(language.slots.names, 6)}."
        )
    yield from found
