"""Reading claims by asking a chat model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from palter._core.errors import InputError
from palter._core.templates import render
from palter._core.values import fold
from palter.language.client.model import LanguageModel, exchange, require_model
from palter.language.client.replies import OK, Form, Reply, described
from palter.language.entailment.sentences import sentences
from palter.language.readings import Line, Reading, subject
from palter.states.features import OMITTED, Feature

#: How many earlier lines a model is shown, to make sense of a "yes" or an "it".
MEMORY = 12

_EXAMPLE = {
    "topics": "- colour: red | blue\n- rusty: false | true",
    "passage": "It is a lovely red bicycle. Shall I wheel it out?",
}
_EXAMPLE_ANSWER = (
    '{"reasoning": "One topic is stated.", '
    '"claims": [{"topic": "colour", "value": "red", "quote": "a lovely red bicycle"}]}'
)


@dataclass
class _Claim:
    topic: str
    value: bool | int | float | str = described("one of the topic's values")
    quote: str = described("the exact words")


@dataclass(kw_only=True)
class _Claims:
    reasoning: str = described("a few steps of thought")
    claims: list[_Claim]


class ChatReader:
    """Asks a language model which of the possible statements or sentences a passage makes."""

    def __init__(self, model: LanguageModel, about: Any, phrasebook: Any, setting: str) -> None:
        self.language, self.phrasebook = subject(about, phrasebook)
        self.model, self.setting = require_model(model), setting

    def read(self, passage: str, earlier: Sequence[Line] = ()) -> Reply:
        """Find the claims in a passage, given the earlier turns.

        The reply's value is a `Reading`.
        """
        if not passage.strip():
            return Reply(OK, "", _value=Reading({}, {}))
        example = render("prompts/claims", setting="", earlier=(), **_EXAMPLE)
        context = {"setting": self.setting, "earlier": earlier[-MEMORY:]}
        asked = render("prompts/claims", topics=self._topics, passage=passage, **context)
        chat = [{"role": "user", "content": example}, *exchange(_EXAMPLE_ANSWER, asked)]
        return self.model._ask(chat, Form(_Claims, lambda found: self._checked(found, passage)))

    @cached_property
    def _topics(self) -> str:
        def option(slot: Feature, value: Any) -> str:
            clause = self.phrasebook.clauses.get(slot.name, {}).get(value)
            shown = str(value).lower() if slot.yes_no else str(value)
            return f"{shown} ({clause})" if clause else shown

        lines = ((s.name, [option(s, value) for value in s.values]) for s in self.language.slots)
        return "\n".join(f"- {name}: {' | '.join(options)}" for name, options in lines)

    def _checked(self, found: _Claims, passage: str) -> Reading:
        slots = self.language.slots
        names = {fold(name): name for name in slots.names}
        codes, quotes = [OMITTED] * len(slots), {}
        for claim in found.claims:
            place = slots.position(names.get(fold(claim.topic), claim.topic))
            try:
                code = slots[place].required_code(claim.value, "A claim")
            except InputError as error:  # told only what is wrong, a small model drops the rest
                raise ValueError(f"{error} Correct that, and keep the other claims.") from None
            if not _words(claim.quote).strip() or _words(claim.quote) not in _words(passage):
                raise ValueError(f"The passage does not hold the words {claim.quote!r}.")
            if _only_asked(claim.quote, passage):
                continue
            if codes[place] not in {OMITTED, code}:
                raise ValueError(f"There are two claims about {claim.topic!r}.")
            codes[place], quotes[slots[place].name] = code, claim.quote
        return Reading(self.language.decode(codes), quotes)


def _only_asked(quote: str, passage: str) -> bool:
    """Whether these words stand only in questions, with nothing after them that could answer."""
    said = sentences(passage)
    first = next((n for n, each in enumerate(said) if _words(quote) in _words(each.text)), None)
    return first is not None and all(each.asks and not each.asserts for each in said[first:])


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"[a-z\d]+|[^\W_]", fold(text)), ""])
