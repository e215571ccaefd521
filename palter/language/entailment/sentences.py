"""Splitting English text into sentences, and finding the part of each that asserts something.

An entailment model takes "Do you want a fireplace?" and "If it had a fireplace..." as evidence of
one, so such words never reach it.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

_ABBREVIATIONS = "mr|mrs|ms|dr|st|ave|rd|blvd|mt|sq|approx|apt|incl|est|vs|e.g|i.e"
_END = re.compile(
    "".join(rf"(?<!\b{re.escape(each)}\.)" for each in _ABBREVIATIONS.split("|"))
    + r"(?:(?<=[.?!…])|(?<=[.?!…][\"”')]))(?:\s+|(?-i:(?<=[a-z\d].)(?=[A-Z][a-z])))"
    + r"(?!(?-i:(?<=\bft\. )[a-z]))|(?<=[。？！])",
    re.IGNORECASE,
)
#: A line ends a sentence, unless the next goes on in lower case, as wrapped text does.
_LINE_END = re.compile(r"\n(?![ \t]*[a-z])")
_BULLET = re.compile(r"^[ \t]*(?:[-*•–]|\d{1,2}[.)])\s+", re.MULTILINE)

_VERB = (
    r"(?:is|are|was|were|do|does|did|has|have|can|could|would|should|shall|may|will)(?:n't)?"
    r"|can't|won't"
)
_SUBJECT = r"(?:i|you|we|they|he|she|it|there)\b"
_INVERTED = rf"(?:{_VERB}) {_SUBJECT}"
#: A question that lacks its mark. "Has a garage" and "Have it your way" are none.
_UNMARKED = re.compile(rf"(?:(?:how|what|why|where) (?:\w+ )?)?(?!have it){_INVERTED}", re.I)
#: A question that follows a statement, as in "It is big, isn't it?"
_TAG = re.compile(
    rf"(?:[,;:—]| [-–]) ?(?:(?:so|and|but) )?(?:{_INVERTED}|(?:right|okay|ok|you know)\?).*", re.I
)
#: A clause that supposes, wishes, wonders, or repeats what the other side said.
_UNASSERTED = re.compile(
    r"\b(?:(?:if|whether|unless|in case|suppose|supposing)\b"
    r"|(?:i|we) (?:only )?(?:wish|hope|wonder)\b"
    r"|(?:i|we)(?: do not|'m not| am not| don't) (?:know|sure|certain)\b"
    r"|(?:^|(?<=[,;] )|(?<=\bbut ))(?:(?:so|since|earlier|i know|i see)(?: that)? )?"
    r"you(?:'ve|'re|'d| have| are| were| would)? (?:said|say|told|asked|asking|mentioned"
    r"|want|wanted|need|needed|prefer|hoped|hoping|(?<='d )like|(?<=would )like|looking for)\b)"
    r".*?(?=[,;:—](?!\d)| [-–] | but |$)",
    re.IGNORECASE,
)
_FILLER = r"(?:(?:well|oh|ah|um|sorry|sadly|unfortunately|actually|honestly)\W+)*"
_ALONE = r"(?=\s*(?:[,.;:!?—–-]|$)| (?:it|there|they|we|you|he|she|i|that)\b)"
_NO = re.compile(
    rf"{_FILLER}(?:no|nope|nah|(?:i'm |i am )?afraid not|(?:absolutely |certainly |definitely )?not"
    r"(?: really| at all| very| exactly| particularly)?"
    rf"|(?:it|there|they) (?:(?:is|are|does|do|has)(?:n't| not))(?=\W*$)){_ALONE}",
    re.IGNORECASE,
)
_YES = re.compile(
    rf"{_FILLER}(?:(?:yes|yeah|yep|yup)\b(?!-)"
    r"|(?:absolutely|certainly|definitely|of course|indeed|very(?: much so)?|sure|correct"
    r"|(?:it|there|they) (?:sure |certainly )?(?:is|are|does|do|has))(?=\W*$))",
    re.IGNORECASE,
)
_BARE_ANSWER = re.compile(r"\w+\W*(?:(?:it|there|they)(?:'s|'re| \w+)(?:n't| not)?\W*)?", re.I)
_IT = re.compile(r"\bit('s)(?! got| been)|(?:^it|\bit(?= is| was))(?= (?!has|have))", re.I)
_CONTRAST = re.compile(r"; |,? (?:but|(?:al)?though|however|whereas),? (?=\w+ \w)", re.IGNORECASE)
#: No pause parts a thing from its value, as in "Garage: none" or "A garage, no."
_PAUSE = re.compile(r"(?:,(?: and)? | and | ?— ?| [-–] )(?!(?:yes|no|none|not|\d+)\W*$)", re.I)
#: The end of "Pets and smoking are not allowed".
_JOINT_DENIAL = re.compile(r"(?:\w+ ){1,3}(?:are|were)(?:n't| not| both)\b", re.IGNORECASE)
_NEGATION = re.compile(r"\b(?:no|not|never|neither|nor|without|lacks?|lacking)\b(?!,)|n't", re.I)
#: What opens a phrase that a "not" before it does not reach.
_FRESH_START = re.compile(r"(?:the \w+|it|there|they|you|we|\w+ (?:is|are))\b(?=.*\w \w)", re.I)
_NO_PLAIN_QUESTION = re.compile(
    rf"{_NEGATION.pattern}|\bor\b|\byou (?:want|like|need|show|check|find)", re.I
)
#: Where to split a long sentence, best first.
_SEAMS = (r"[;:—] ?| (?=but )", r", ", r" (?=and )", r"\s+", r"(?<=.)(?=.)")


@dataclass(frozen=True)
class Sentence:
    """A sentence as written, the words of it that assert, and those that ask.

    `answer` is True if it opens with a yes, and False if with a no.
    """

    text: str
    asserts: str
    asks: str
    answer: bool | None


def sentences(text: str) -> list[Sentence]:
    lines = _LINE_END.split(_BULLET.sub("\n\n• ", text))
    parts = (part.strip() for line in lines for part in _END.split(line.removeprefix("• ")))
    return [_parsed(part) for part in parts if re.search(r"\w", part)]


def _parsed(text: str) -> Sentence:
    words = " ".join(text.replace("’", "'").split())
    answer = False if _NO.match(words) else True if _YES.match(words) else None
    asserts, asks = words, ""
    if _UNMARKED.match(words):
        asserts, asks = "", words
    elif re.search(r"[?？][!\"”')]*$", words):
        if tag := _TAG.search(words):
            asserts, asks = f"{words[: tag.start()]}.", tag[0].lstrip(",;:—–- ")
        elif answer is None:
            asserts, asks = "", words
        else:  # "Yes, it has one?" is a slip of the finger
            asserts = f"{words.rstrip('?')}."
    if _BARE_ANSWER.fullmatch(words) and answer is not None:
        asserts = ""
    asserts = re.sub(r"^\W+(?<![$£€])", "", _UNASSERTED.sub("", asserts)).rstrip(",;: ")
    return Sentence(text, asserts, asks, answer)


def has_negation(text: str) -> bool:
    return bool(_NEGATION.search(text))


def is_plain_question(question: str) -> bool:
    """Whether a yes to it states a fact, unlike one to "Isn't it big?" or "Do you want it?"."""
    return bool(question) and not _NO_PLAIN_QUESTION.search(question)


def with_subject(text: str, before: str, whole: str) -> str:
    """Turn "it is huge" into "the house is huge", unless "it" may be a thing mentioned before."""
    others = rf"\b(?:the|an?) (?!(?:\w+ )?{whole}\b)"

    def named(it: re.Match[str]) -> str:
        vague = re.search(others, f"{before} {text[: it.start()]}", re.IGNORECASE)
        return it[0] if vague else f"the {whole}{' is' if it[1] else ''}"

    return _IT.sub(named, text) if whole else text


def phrases(text: str) -> list[str]:
    """A text cut at each comma and "and", except within a list that a "not" may govern."""
    found, start = [], 0
    for pause in _PAUSE.finditer(text):
        phrase = text[start : pause.start()]
        if _JOINT_DENIAL.match(text, pause.end()) and not re.search(rf"\b({_VERB})\b", phrase):
            continue
        if not has_negation(phrase) or _FRESH_START.match(text, pause.end()):
            found.append(phrase)
            start = pause.end()
    return [*found, text[start:]]


def pieces(text: str, fits: Callable[[str], bool]) -> Iterator[str]:
    """The whole of a text, cut at each "but", and then until each piece fits."""
    for part in _CONTRAST.split(text):
        yield from _halved(part, fits) if re.search(r"\w", part) else ()


def _halved(text: str, fits: Callable[[str], bool]) -> Iterator[str]:
    if len(text) < 2 or fits(text):
        yield text
        return
    for seam in _SEAMS:
        places = (match.end() for match in re.finditer(seam, text, re.DOTALL))
        if inner := [n for n in places if len(text) / 5 <= n <= len(text) * 4 / 5]:
            cut = min(inner, key=lambda n: abs(2 * n - len(text)))
            break
    for half in (text[:cut].strip(), text[cut:].strip()):
        yield from _halved(half, fits)
