"""What a reader looks for: the clauses for each slot, and the words that name it."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from palter._core.errors import TooLargeError
from palter.language.entailment.numbers import Threshold
from palter.language.templates import Phrasebook
from palter.states.features import Feature
from palter.states.language import Language

#: Each costs a pass of the model for every sentence.
MOST_HYPOTHESES = 300
_EMPTY_WORD = re.compile(
    "the|and|are|was|were|has|have|had|does|not|there|its|with|for|than|more|less|many|few|least"
    "|later|earlier|before|after|between|most|any|all|can|you|your|this|that"
)
_SIGNS = {">=": "is at least", "<=": "is at most", ">": "is more than", "<": "is less than"}
_SIGNS |= {"==": "is", "!=": "is not", "in": "is one of"}
_RANGE = re.compile(r"^([\d.-]+) *<=? *(.+?) *<=? *([\d.-]+)$")
_SIGN = re.compile(r" *([<>=!]=|[<>]|\bin(?= \()) *")
#: Nouns for the whole of what is sold, rather than for a part of it.
_WHOLES = "house|home|property|place|building|apartment|flat|unit|hotel|car|product|one"
_WHOLE = re.compile(rf"\bthe ({_WHOLES}) (?=is|was|has)")
_OF_THE_WHOLE = re.compile(rf"(it|the ({_WHOLES})) (is|was) ", re.IGNORECASE)
#: Words that describe a part, as "the kitchen is large" and "a large yard" do.
_OF_A_PART = re.compile(
    rf"\bthe (?!(?:\w+ )?(?:{_WHOLES}))\w+ (?:is|are|was|were)\b.*"
    rf"|\ban? (?:very )?\w+ (?!(?:\w+ )?(?:{_WHOLES}))(?=\w)",
    re.IGNORECASE,
)
_IS_NOT = re.compile(r"\bisn't\b|(\bis|'s) not\b")
_VERB = re.compile(r"\b(is|are|was|were|has|have|can|does|do)\b")


@dataclass(frozen=True, eq=False)
class ClaimTopic:
    """A slot, with a clause for each of its values. Those of a yes/no slot are for no, then yes.

    `stems` are of the words that name this slot and no other. `threshold` is one that a clause
    holds, with the code of that clause's value.
    """

    slot: Feature
    clauses: tuple[str, ...]
    stems: frozenset[str]
    threshold: tuple[Threshold, int] | None

    def by_name(self, text: str) -> tuple[str, ...]:
        """Other clauses, made from the name alone as "big garage" is, if the text uses that.

        So they are for a denial of its opposite, as in "it isn't noisy", which lacks the subject.
        """
        clauses = _clauses(self.slot, Phrasebook())
        names = self._names_in(text)
        used = names if _IS_NOT.search(text) else names & _stems(self.slot.name)
        return clauses if used and clauses != self.clauses else ()

    def named_in(self, text: str) -> bool:
        return bool(self._names_in(text))

    def _names_in(self, text: str) -> frozenset[str]:
        if _OF_THE_WHOLE.match(self.clauses[-1]):
            text = _OF_A_PART.sub("", text)
        return self.stems & _stems(text)


def topics(language: Language, phrasebook: Phrasebook) -> list[ClaimTopic]:
    slots = language.slots
    if (count := sum(1 if slot.yes_no else len(slot.values) for slot in slots)) > MOST_HYPOTHESES:
        raise TooLargeError(
            f"Each sentence would be tried against {count:,} statements, and the limit is "
            f"{MOST_HYPOTHESES}. Give a listener with fewer, as with vocabulary=Claims([...])."
        )
    if language.sentences:
        return [ClaimTopic(slots[0], language.sentences, frozenset(), None)]
    clauses = [_clauses(slot, phrasebook) for slot in slots]
    if subject := whole(clauses):
        opening = re.compile(r"^it(?= (is|was) )", re.IGNORECASE)
        clauses = [tuple(opening.sub(f"the {subject}", c) for c in own) for own in clauses]
    names = [_name_stems(slot, own) for slot, own in zip(slots, clauses, strict=True)]
    uses = Counter(stem for own in names for stem in own)
    stems = [frozenset({stem for stem in own if uses[stem] == 1} or own) for own in names]
    thresholds = [_threshold(c) if s.yes_no else None for s, c in zip(slots, clauses, strict=True)]
    return list(map(ClaimTopic, slots, clauses, stems, thresholds))


def whole(clauses: Iterable[tuple[str, ...]]) -> str:
    """What the clauses call the thing that is spoken of, such as "house", if they name it."""
    found = _WHOLE.search(". ".join(clause for own in clauses for clause in own).lower())
    return found[1] if found else ""


def _clauses(slot: Feature, phrasebook: Phrasebook) -> tuple[str, ...]:
    """The phrasebook's clauses, or else some made from the slot's name."""
    given: Any = phrasebook.clauses.get(slot.name, {})
    name = _RANGE.sub(r"\2 is between \1 and \3", slot.name.replace("_", " "))
    name = _SIGN.sub(lambda sign: f" {_SIGNS[sign[1]]} ", name)
    if not slot.yes_no:
        return tuple(given.get(value) or f"the {name} is {value}" for value in slot.values)
    if name.startswith(("has ", "is ")):
        name = f"it {name}"
    elif " " not in name or name.startswith("not "):
        name = f"it is {name}"
    yes = given.get(True) or name
    return given.get(False) or _denial(yes), yes


def _denial(clause: str) -> str:
    if not (verb := _VERB.search(clause)):
        return f"not {clause}"
    start, end = clause[: verb.start()], clause[verb.end() :]
    if end.startswith((" not ", " no ")):
        return f"{start}{verb[0]} {end.split(maxsplit=1)[1]}"
    denied = {"has": "does not have", "have": "do not have"}.get(verb[0], f"{verb[0]} not")
    return f"{start}{denied}{end}"


def _threshold(clauses: tuple[str, ...]) -> tuple[Threshold, int] | None:
    for code in (1, 0):
        denies = re.search(r"\b(not|no(?! \w+ than))\b|n't", clauses[code])
        if not denies and (found := Threshold.of(clauses[code])):
            return found, code
    return None


def _name_stems(slot: Feature, clauses: tuple[str, ...]) -> set[str]:
    """Those of the slot's name, and of its opposite, as in "the street is noisy".

    A name that its clauses do not use may be a mere code, so their words are added.
    """
    own, used = _stems(slot.name), _stems(" ".join(clauses))
    opposite = re.search(r" is (\w+)$", clauses[0]) if slot.yes_no else None
    own |= set() if own & used else _stems(_OF_THE_WHOLE.sub("", clauses[-1]))
    return own | _stems(opposite[1] if opposite else "")


def _stems(text: str) -> set[str]:
    """Crude roots, by which "baths" matches "bathroom", and "Wi-Fi" matches "wifi"."""
    text = re.sub(r"\b(a lot|lots)\b", "", text.casefold())
    words = re.findall(r"[^\W\d_]{3,}", f"{text} {text.replace('-', '')}")
    return {word.removesuffix("s")[:4] for word in words if not _EMPTY_WORD.fullmatch(word)}
