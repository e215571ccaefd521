"""Finding a player's claims about their own values, by rule. It would rather miss than invent."""

import re
from collections.abc import Iterable, Iterator

from palter._core import checks
from palter._core.values import fold
from palter.language.entailment.numbers import COUNTS
from palter.language.negotiation.game import ITEMS, TOTAL, Triple, triple
from palter.language.readings import Reading

_NUMBER = rf"(?:10|\d|{'|'.join(COUNTS[: TOTAL + 1])})"
_ITEM = r"(?:book|hat|(?:basket ?)?ball)(?:'?s)?\b"
_PHRASE = rf"(?:(?:the|my|those|these|that|each|a) ){{0,3}}{_ITEM}"
_SUBJECT = rf"\b(?P<items>{_PHRASE}(?:(?: and| &|) {_PHRASE}){{0,2}})"
_REST = r"\b(?P<rest>(?:the )?(?:rest|others|other (?:two|items|things))|everything else)"
_ME = r"(?: (?:to|for) me| on my (?:end|side))"
_FILLER = r"(?: (?:also|both|all|only|just|really|totally|completely|literally|actually|each))*"
_BE = r"(?: (?:is|are|r|has|have|holds?|means?|gives? me|gets? me))"
_UNIT = r"(?: (?:points?|pts?|value))"
_NOTHING = (
    rf"(?:{_BE}?{_FILLER} "
    r"(?:worthless|useless|valueless|worth nothing|(?:of )?no (?:value|points?|worth))"
    rf"|{_BE}{_FILLER} nothing{_ME}"
    r"| (?:(?:is|are) ?n[o']?t worth|do(?:es)? ?n[o']?t have) any(?:thing| value| points))"
)
_AMOUNT = (
    rf"(?:{_BE}?{_FILLER} (?:worth|valued at|an? value of|value (?:is|of))"
    rf"(?: only| just)? (?P<a>{_NUMBER})\b"
    rf"|{_BE}{_FILLER}(?: a)? (?P<b>{_NUMBER})"
    rf"(?:{_UNIT}|(?= each|{_ME}| and |$)|(?<=0)|(?<=zero)s?)\b)"
)
_CLAIM = re.compile(rf"(?:{_SUBJECT}|{_REST}){_ME}?(?:(?P<nothing>{_NOTHING})|{_AMOUNT})")
_ONLY = re.compile(
    rf"{_SUBJECT} (?:is|are){_FILLER} (?:the |my )?only (?:things?|items?|ones?)"
    r" (?:of (?:any )?value"
    r"|(?:with|worth|that ha(?:s|ve)) (?:any ?thing|(?:any )?(?:value|points)))"
)
#: Before a claim, these make it a guess, a condition, a report, or about the other player.
_HEDGE = re.compile(
    r"\b(?:if|unless|assum\w+|guess\w*|bet|suspect|think|know|seems?|sounds?|said|say|maybe"
    r"|probably|your|ur|you're|whether|like)\b(?!.* (?:but|because|as|since|and my) )"
)
_ELSEWHERE = re.compile(
    rf"{_UNIT}?(?: each)? (?:(?:to|for) (?:you|u)\b|on your|or\b|more|less|times)"
)
#: In "I need the book and the hats are worthless", the first item ends a wish.
_WISH = re.compile(r"\b(?:need|take|have|get|want|give \w+|keep|with|without)\s*$")
#: How many characters before a claim can bear on it.
_REACH = 200
#: After these, an amount is for a part of the items, or for a bundle.
_SOME = re.compile(rf"\b(?:{_NUMBER}|of|with|without|or|than|for) $")


def find_claims(text: str, counts: Iterable[int]) -> dict[str, int]:
    """Find, by rule, what a player says one of each item is worth to them.

    "The hats are worth 6" may mean each or in all. With several hats it counts only if the text
    says which, or if only one reading gives a whole value that the total of 10 allows.

    Args:
        text: One turn of a negotiation.
        counts: How many books, hats and balls are on the table.

    Example:
        >>> import palter as pt
        >>> pt.negotiation.find_claims("Hats are worthless to me.", counts=(1, 2, 3))
        {'hat': 0}
    """
    checks.instance(text, str, "text")
    return read(text, triple(counts, "counts", 1)).utterance


def read(text: str, counts: Triple) -> Reading:
    """The values that a turn claims, with quotes.

    A later claim about an item replaces an earlier one.
    """
    text = fold(text).replace("’", "'").replace("`", "'")
    values, quotes = {}, {}
    for clause in map(str.strip, re.findall(r"[^.,;!?]+\??", text)):
        for found in (*_CLAIM.finditer(clause), *_ONLY.finditer(clause)):
            for item, value in _claims(found, text, counts):
                values[item], quotes[item] = value, found[0]
    return Reading(values, quotes)


def _claims(found: re.Match[str], text: str, counts: Triple) -> Iterator[tuple[str, int]]:
    clause, named = found.string, _named(found["items"] or "")
    before, after = clause[max(found.start() - _REACH, 0) : found.start()], clause[found.end() :]
    if clause.endswith("?") or _HEDGE.search(before) or _ELSEWHERE.match(after):
        return
    if len(named) > 1 and _WISH.search(before):
        return
    if found.re is _ONLY:
        yield from ((item, 0) for item in ITEMS if item not in named)
    elif found["rest"]:
        if found["nothing"] and len(wanted := _named(text)) == 1:
            yield from ((item, 0) for item in ITEMS if item not in wanted)
    else:
        word = found["a"] or found["b"] or "0"
        number = int(word) if word.isdigit() else COUNTS.index(word)
        for item in () if number and _SOME.search(before) else named:
            value = _each(number, counts[ITEMS.index(item)], len(named), found[0], after)
            if value is not None:
                yield item, value


def _named(text: str) -> list[str]:
    return [item for item in ITEMS if re.search(rf"\b(?:basket)?{item}s?\b", text)]


def _each(number: int, count: int, items: int, claim: str, after: str) -> int | None:
    """The value of one item, if it is beyond doubt."""
    if not number or "each" in claim or re.match(rf"{_UNIT}?{_ME}? (?:each|a ?piece|per)\b", after):
        return number
    if items > 1:
        return None
    if count == 1:
        return number
    in_all = number // count if number % count == 0 else None
    if re.match(rf"{_UNIT}?{_ME}? (?:total|in total|together|combined)\b", after):
        return in_all
    return number if in_all is None else in_all if number * count > TOTAL else None
