"""Thresholds such as "three or more", which arithmetic decides better than a model does.

A model often fails to see that 2004 is "1980 or later". It does see that "It went up in 2004" means
"It was built in 2004", so it is asked that, and the numbers are compared here.
"""

import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

COUNTS = (
    *("zero", "one", "two", "three", "four", "five", "six"),
    *("seven", "eight", "nine", "ten", "eleven", "twelve"),
)
_VALUES = {word: n for n, word in enumerate(COUNTS)} | {"single": 1, "double": 2, "triple": 3}
_NUMBER = rf"(?<![\w.,])(?P<number>[$£€]?\d+(?:,\d{{3}})*(?:\.\d+)?|{'|'.join(_VALUES)})\b"
#: Each comparison, with the words for it that go before a number, and those that go after.
_COMPARISONS = {
    operator.ge: ("at least|no (?:less|fewer) than|since|in or after", "more|later|newer|above"),
    operator.le: ("at most|no more than|up to|in or before", "less|fewer|earlier|older|below"),
    operator.gt: ("more than|over|above|after", "(?!)"),
    operator.lt: ("less than|fewer than|under|below|before", "(?!)"),
}
_BEFORE = "|".join(before for before, _ in _COMPARISONS.values())
_STATED = re.compile(rf"(?P<inexact>\b(?:{_BEFORE}) )?{_NUMBER}", re.IGNORECASE)
#: A number further from a threshold than this factor is taken to measure something else.
_REACH = 20


@dataclass(frozen=True)
class Threshold:
    """A clause that compares a number with a `limit`. `start` and `end` are its other words."""

    start: str
    end: str
    compare: Callable[[float, float], bool]
    limit: float
    year: bool

    @classmethod
    def of(cls, clause: str) -> "Threshold | None":
        """The threshold in a clause that has one number. "Two baths" means at least two."""
        numbers = list(re.finditer(_NUMBER, clause, re.IGNORECASE))
        if len(numbers) != 1:
            return None
        number = numbers[0]["number"]
        start, end, limit = clause[: numbers[0].start()], clause[numbers[0].end() :], _value(number)
        year = _is_year(number) and bool(re.search(r"\b(in|since|before|after) $|year", start))
        for compare, (before, after) in _COMPARISONS.items():
            for side, words in enumerate([rf"\b(?:{before}) $", rf" or (?:{after})\b"]):
                rest = [start, end]
                rest[side], found = re.subn(words, "", rest[side], count=1, flags=re.IGNORECASE)
                if found:
                    opening = rest[0].removesuffix("in ") if year else rest[0]
                    return cls(opening, rest[1], compare, limit, year)
        counts = number.lower() in COUNTS[2:] or number in map(str, range(2, len(COUNTS)))
        return cls(start, end, operator.ge, limit, False) if counts else None

    def instances(self, text: str) -> Iterator[tuple[str, bool]]:
        """For each number in a text, the clause with just that number, and whether it passes."""
        for match in _STATED.finditer(text):
            number, value = match["number"], _value(match["number"])
            near = self.limit / _REACH <= value <= self.limit * _REACH
            if not match["inexact"] and (_is_year(number) if self.year else near):
                shown = COUNTS[int(value)] if number.lower() in _VALUES else number
                clause = f"{self.start}{'in ' * self.year}{shown}{self.end}"
                yield clause, self.compare(value, self.limit)

    def vaguely(self, holds: bool) -> str | None:
        """The clause or its opposite with no number, as in "it was built long ago"."""
        high = holds == (self.compare in (operator.ge, operator.gt))
        return f"{self.start}{'recently' if high else 'long ago'}{self.end}" if self.year else None


def has_number(text: str) -> bool:
    return bool(_STATED.search(text))


def _value(number: str) -> float:
    known = _VALUES.get(number.lower())
    return float(number.lstrip("$£€").replace(",", "") if known is None else known)


def _is_year(number: str) -> bool:
    return bool(re.fullmatch(r"(1[6-9]|20)\d\d", number))
