"""The rules of speech: what a planning speaker may, must and may not say."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._algebra.claims.parser import is_claim, parse_claim
from palter._algebra.claims.texts import describe_states
from palter._algebra.factors import Factor
from palter._algebra.features import OMITTED
from palter._algebra.joints.joint import Joint
from palter._algebra.language import Language, Sentences
from palter._algebra.likelihood import Likelihood
from palter._algebra.partition import Partition
from palter._algebra.tensors import distinct_rows
from palter._core import checks
from palter._core.errors import InputError, listing, unknown
from palter._core.immutable import FrozenDict
from palter._core.values import plain
from palter.models.epsilon import epsilon_likelihood

#: What a rule is about: features, claims or sentences, or `{name: value}` for single statements.
Topics = str | Iterable[str] | Mapping[str, Any] | None
#: An error names a state by all its features, up to this many.
_NAMED_FEATURES = 8


class NothingToSayError(InputError):
    """The rules allow no utterance in some state."""


@dataclass(frozen=True)
class Rules:
    """What may be said in one turn. `best_speaker` explains each field."""

    truthful: bool
    budget: int | None
    must_say: tuple[str, ...] | FrozenDict[str, Any] = ()
    banned: tuple[str, ...] | FrozenDict[str, Any] = ()
    silence: bool = True

    @classmethod
    def of(
        cls,
        truthful: bool,
        budget: int | None,
        must_say: Topics = None,
        banned: Topics = None,
        silence: bool = True,
    ) -> "Rules":
        most = None if budget is None else checks.whole(budget, "budget")
        topics = _topics(must_say, "must_say"), _topics(banned, "banned")
        return cls(bool(truthful), most, *topics, bool(silence))

    @property
    def restrictions(self) -> dict[str, Any]:
        """Those of `must_say`, `banned` and `silence` that rule anything out."""
        topics = {name: given for name in ("must_say", "banned") if (given := getattr(self, name))}
        return topics | ({} if self.silence else {"silence": False})

    def count(self, language: Language, states: Tensor) -> float:
        """How many pairs of these states and an allowed utterance there are."""
        return float(self._ways(language, states).sum().nan_to_num(1e300).clamp(max=1e300))

    def stuck(self, language: Language, states: Tensor) -> Tensor:
        """In which of `[n, feature]` states nothing may be said."""
        if not self.restrictions:
            return torch.zeros(len(states), dtype=torch.bool)
        return self._ways(language, states) == 0

    def allowed(self, language: Language, states: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each allowed pair, a block of states at a time: its row of `states`, and its utterance.

        A state in which nothing may be said is paired with silence.
        """
        stuck = self.stuck(language, states)
        if stuck.any():
            yield (
                stuck.nonzero()[:, 0],
                torch.full((int(stuck.sum()), len(language.slots)), OMITTED),
            )
        if len(free := (~stuck).nonzero()[:, 0]):
            for rows, said in self._support(language).possible(states[free], self._most(language)):
                kept = slice(None) if self.silence else (said != OMITTED).any(-1)
                yield free[rows[kept]], said[kept]

    def utterances(self, language: Language) -> Tensor:
        """Every utterance within the budget, true or not, as sorted `[utterance, slot]` codes."""
        state = torch.zeros(1, len(language.space), dtype=torch.long)
        return distinct_rows(next(Rules(False, self.budget).allowed(language, state))[1])[0]

    def count_utterances(self, language: Language) -> int:
        """How many `utterances` there are."""
        state = torch.zeros(1, len(language.space), dtype=torch.long)
        return int(Rules(False, self.budget).count(language, state))

    def fillings(self, language: Language, states: Tensor) -> list[Tensor]:
        """For each slot, what it may hold, as `[state, option]`. The first option is to omit it."""
        found = []
        gaps = language.unknown(states).T
        for channel, gap in zip(self._support(language).channels, gaps, strict=True):
            options = channel.support.T[channel.column(states.clamp(min=0))]
            options[gap] = channel.options[:, 0] == OMITTED
            found.append(options)
        return found

    def permits(self, language: Language, states: Tensor, said: Tensor) -> Tensor:
        """Whether each of some states allows each of some utterances, as `[state, utterance]`."""
        found = self.fits((said != OMITTED).sum(-1)).repeat(len(states), 1)
        for options, codes in zip(self.fillings(language, states), said.T, strict=True):
            found &= options[:, codes - OMITTED]
        return found

    def fits(self, lengths: Tensor) -> Tensor:
        """Whether an utterance may have each of these numbers of statements."""
        long_enough = lengths >= int(not self.silence)
        return long_enough if self.budget is None else long_enough & (lengths <= self.budget)

    def require_speech(self, language: Language, states: Joint | Tensor) -> None:
        """Refuse rules that leave nothing to say in one of these states, or in a possible one."""
        if not self.restrictions:
            return
        space, channels = language.space, self._support(language).channels
        # Only whether each slot may be left empty, and whether it may be filled, can matter.
        choices = (torch.stack([c.support[0], c.support[1:].any(0)]) for c in channels)
        kinds = Partition.by(space, map(Factor, (c.scope for c in channels), choices))
        if isinstance(states, Joint):
            few = len(space) <= _NAMED_FEATURES and language.kinds.size <= 2**_NAMED_FEATURES
            kinds = language.kinds if few else kinds
            states = states.kinds(kinds)[0]
        if (stuck := self.stuck(language, states)).any():
            (state,) = describe_states(states[stuck][:1], kinds)
            given = {"truthful": self.truthful or None, "budget": self.budget} | self.restrictions
            rules = ", ".join(f"{k}={v!r}" for k, v in given.items() if v is not None)
            where = f"the state where {state}" if kinds.scope else state
            raise NothingToSayError(
                f"The rules leave nothing to say in {where}. Loosen one of {rules}."
            )

    def _ways(self, language: Language, states: Tensor) -> Tensor:
        support = self._support(language)
        ways = support.count_possible(states, self._most(language))
        return ways if self.silence else ways - support.count_possible(states, 0)

    def _support(self, language: Language) -> Likelihood:
        """A likelihood that is 0 wherever a slot may not hold something."""
        support = epsilon_likelihood(language, [0.0 if self.truthful else 0.5])
        channels = list(support.channels)
        for slot, named in _named(self.banned, language):
            kept = ~pad(named, (1, 0))[:, None]
            channels[slot] = replace(channels[slot], probs=channels[slot].probs * kept)
        for slot, named in _named(self.must_say, language):
            kept = pad(named, (1, 0))[:, None] | ~language.truths[slot].table[named].any(0)
            channels[slot] = replace(channels[slot], probs=channels[slot].probs * kept)
        return replace(support, channels=tuple(channels))

    def _most(self, language: Language) -> int | None:
        return None if self.budget is None or self.budget >= len(language.slots) else self.budget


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
        label = getattr(language, "labels", {}).get(text, text)
        if isinstance(language, Sentences):
            yield 0, torch.arange(slots.shape[0]) == slots[0].required_code(text, "A rule")
        elif isinstance(topics, Mapping):
            slot = slots.position(label)
            code = slots[slot].required_code(topics[text], "A rule")
            yield slot, torch.arange(slots.shape[slot]) == code
        elif label in slots.names:
            yield slots.names[label], torch.ones(slots.shape[slots.names[label]], dtype=torch.bool)
        else:
            yield from _implying(text, language)


def _implying(text: str, language: Language) -> Iterator[tuple[int, Tensor]]:
    """The fillings that speak of a feature, or that imply a claim."""
    space = language.space
    if not is_claim(text, space):
        kind = "feature" if language.slots is space else "claim"
        raise unknown(kind, text, language.slots.names)
    if text in space.names:
        position = space.names[text]
        holds = torch.ones(space.shape[position], dtype=torch.bool)
    else:
        claim = parse_claim(text, space)
        position, holds = claim.position, claim.holds
    about = [(i, t.table) for i, t in enumerate(language.truths) if t.scope == (position,)]
    found = [(slot, named) for slot, table in about if (named := (holds | ~table).all(1)).any()]
    if not found:
        raise InputError(
            f"Nothing that can be said states {text!r}. The listener hears "
            f"{listing(language.slots.names, 6)}."
        )
    yield from found
