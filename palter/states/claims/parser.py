"""Reading a claim, such as `price < 200000` or `protein > fat and not fried`.

The text is matched against the features' own names, so names and values may hold spaces and
symbols. A part that reads as a claim about one feature always means that. Nothing is evaluated.
"""

import functools
import itertools
import operator
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from palter._core.errors import InputError, UnknownNameError, suggestion, unknown, warn
from palter._core.immutable import memoised
from palter._core.values import as_quantity, split_unit
from palter.states.claims.claim import (
    UNKNOWN,
    Claim,
    FeatureClaim,
    claim_of,
    claim_of_function,
    joined,
)
from palter.states.claims.expressions import (
    NUMBER,
    AmbiguousNumberError,
    Expression,
    either_way,
    is_digits,
    pointing,
    read_expression,
    require_shallow,
    require_text,
)
from palter.states.features import OMITTED, Continuous, Feature, FeatureSpace, Ordered
from palter.states.partition import Partition

_COMPARISONS = {
    **dict.fromkeys(("<=", "≤"), operator.le),
    **dict.fromkeys((">=", "≥"), operator.ge),
    **dict.fromkeys(("!=", "≠", "<>"), operator.ne),
    **dict.fromkeys(("==", "="), operator.eq),
    "<": operator.lt,
    ">": operator.gt,
}
_MIRRORED = {operator.lt: operator.gt, operator.le: operator.ge}
_MIRRORED |= {right: left for left, right in _MIRRORED.items()}
_QUOTED = r"""(?<![^\s(,<>=≤≥≠])(?:"[^"]*"|'[^']*'|`[^`]*`)(?![^\s),<>=!≤≥≠])"""
_SIGN = re.compile(rf"{_QUOTED}|(?P<sign>{'|'.join(_COMPARISONS)}|\s(?:not\s+)?in\s*[(\[{{])", re.I)
_COMMA = re.compile(rf"{_QUOTED}|(?P<comma>,)")
_BRACKETED = rf"[(\[{{](?:{_QUOTED}|\([^()]*\)|[^()\[\]{{}}])*+[)\]}}]"
_ITEM = re.compile(
    rf'\s*"(?P<whole>(?:[^"]|"")*)"\s*(?![^,])|(?P<bare>(?:{_QUOTED}|{_BRACKETED}|[^,])+)'
)
_STRUCTURE = re.compile(rf"{_QUOTED}|[()]|(?<=[\s)])(?P<word>and|or)(?=[\s(])", re.I)
_NOT = re.compile(r"\s*not(\s+|(?=\())", re.I)
#: A name or a value may itself hold "and" or "or", up to this many times.
_WORDS_WITHIN = 3
_FORMS = "price < 200000, 20 <= mpg < 30, building in (duplex, terrace), quiet, or not quiet"


def parse_claim(text: Any, space: FeatureSpace) -> Claim:
    """The claim that a text makes, or an error that points at what is wrong with it."""
    require_text(text, "A claim", "price < 200000")
    return _parsed(space, text)


@memoised
def _parsed(space: FeatureSpace, text: str) -> Claim:
    return _Reader(text, space).claim(slice(0, len(text)))


def is_claim(text: Any, space: FeatureSpace) -> bool:
    """Whether a text is meant as a claim, well formed or not, and not as a misspelt name."""
    if not isinstance(text, str):
        return False
    if text in space.names or text.startswith("not ") or _SIGN.search(text):
        return True
    return bool(_STRUCTURE.search(text)) and speaks_of(text, space)


def split_claims(text: str) -> list[str]:
    """The items of a list, split at each comma that is outside brackets and quotes.

    An item that is wholly in double quotes loses them, as in a CSV file.
    """
    items = (m["bare"] or (m["whole"] or "").replace('""', '"') for m in _ITEM.finditer(text))
    return [item.strip() for item in items if item.strip()]


def unjoined(utterance: Any, space: FeatureSpace) -> Any:
    """A text of claims with commas between them as their list. All else stays as it is."""
    if isinstance(utterance, str) and not speaks_of(utterance, space):
        items = split_claims(utterance)
        if all(is_claim(item, space) for item in items):
            return items
    return utterance


def speaks_of(text: str, space: FeatureSpace) -> bool:
    """Whether a text is a well-formed claim about one of these features."""
    try:
        parse_claim(text, space)
    except InputError:
        return False
    return True


def quoted(value: object) -> str:
    """A name or a value as a claim must write it: in quotes, if it could be misread without."""
    text = str(value)
    if text == text.strip() and not re.search(r"""^['"`]|^not\s|[,<>=≤≥≠]|\sin\s*[(\[{]""", text):
        return text
    mark = next((mark for mark in "\"'`" if mark not in text), "")
    return f"{mark}{text}{mark}"


@dataclass(frozen=True)
class _Reader:
    """Reads parts of one text. A part is a slice, so that an error can point at it."""

    text: str
    space: FeatureSpace

    def claim(self, whole: slice, depth: int = 0) -> Claim:
        """Any claim. "not" binds more tightly than "and", and "and" more tightly than "or"."""
        require_shallow(depth, self.text, whole)
        with suppress(InputError):
            return self._of_one_feature(whole)
        pieces, words = self._pieces(whole)
        options: list[list[Claim]] = [[]]
        first = 0
        while first < len(pieces):
            part, length = self._longest(pieces[first : first + 1 + _WORDS_WITHIN], depth)
            options[-1].append(part)
            first += length
            if words[first - 1] == "or":
                options.append([])
        return joined([joined(parts, "and") for parts in options], "or")

    def _pieces(self, whole: slice) -> tuple[list[slice], list[str]]:
        """The parts between each "and" and "or" outside brackets, and the word after each part."""
        pieces, words, start, depth = [], [], whole.start, 0
        for found in _STRUCTURE.finditer(self.text, whole.start, whole.stop):
            depth = max(0, depth + (found[0] == "(") - (found[0] == ")"))
            if found["word"] and not depth:
                pieces.append(slice(start, found.start()))
                words.append(found["word"].lower())
                start = found.end()
        return [*pieces, slice(start, whole.stop)], [*words, ""]

    def _longest(self, pieces: list[slice], depth: int) -> tuple[Claim, int]:
        """The claim that the first piece starts, and how many pieces it takes."""
        for length in range(len(pieces), 1, -1):
            with suppress(InputError):
                return self._of_one_feature(slice(pieces[0].start, pieces[length - 1].stop)), length
        return self._single(pieces[0], depth), 1

    def _single(self, whole: slice, depth: int) -> Claim:
        """A claim with no "and" or "or" outside brackets."""
        try:
            return self._of_one_feature(whole)
        except InputError as error:
            plain_error = error
        words = self.text[whole].strip()
        if not words:
            raise self._error("A claim is missing.", whole)
        if negation := _NOT.match(self.text, whole.start, whole.stop):
            return self.claim(slice(negation.end(), whole.stop), depth + 1).denied()
        depths = list(itertools.accumulate((c == "(") - (c == ")") for c in words))
        if words[0] == "(" and 0 not in depths[:-1]:
            start = self.text.index("(", whole.start)
            if depths[-1]:
                raise self._error("This bracket is never closed.", slice(start, start + 1))
            return self.claim(slice(start + 1, start + len(words) - 1), depth + 1)
        try:
            return self._comparison(whole)
        except InputError as error:
            arithmetic = re.search(r"[*/×]|[\w)]\s*[+−]|\s-\s", words)
            if arithmetic or isinstance(error, AmbiguousNumberError):
                raise
        raise plain_error

    def _comparison(self, whole: slice) -> Claim:
        """Expressions with a sign between each two, such as `protein > fat`."""
        signs = [m for m in self._signs(whole) if m["sign"] in _COMPARISONS]
        if not signs:
            raise self._error(f"A claim compares two things, like {_FORMS}.", whole)
        starts = [whole.start, *(m.end() for m in signs)]
        stops = [*(m.start() for m in signs), whole.stop]
        sides = [read_expression(self.text, part, self.space) for part in map(slice, starts, stops)]
        compares = [_COMPARISONS[m["sign"]] for m in signs]
        if len(signs) > 1:
            self._require_one_way(compares, signs[-1])
        if not (scope := {i for side in sides for i in side.scope}):
            raise self._error("The claim names no column.", whole)
        for i in scope if compares[0] not in _MIRRORED else ():
            self._require_discrete(self.space[i], slice(*signs[0].span()))
        gaps = [left - right for left, right in itertools.pairwise(sides)]
        kinds = Partition.whole(self.space, scope)
        return claim_of(kinds, functools.partial(_compare, gaps, compares))

    def _signs(self, whole: slice) -> list[re.Match[str]]:
        return [m for m in _SIGN.finditer(self.text, whole.start, whole.stop) if m["sign"]]

    def _require_one_way(self, compares: Iterable[Any], last: re.Match[str]) -> None:
        ways = {operator.lt, operator.le}, {operator.gt, operator.ge}
        if not any(set(compares) <= way for way in ways):
            raise self._error("The two signs of a range must point one way.", slice(*last.span()))

    def _require_discrete(self, feature: Feature, where: slice) -> None:
        if isinstance(feature.values, Continuous):
            cause = f"{feature.name!r} is continuous, so it equals no one number."
            example = f"1 <= {quoted(feature.name)} < 2"
            raise self._error(f"{cause} Use a range, such as {example}.", where)

    def _of_one_feature(self, whole: slice, depth: int = 0) -> FeatureClaim:
        require_shallow(depth, self.text, whole)
        if (position := self._position(whole)) is not None:
            return self._yes(position, whole)
        signs = self._signs(whole)
        # A name may hold a sign itself, so the longest name that a sign follows is taken.
        for sign in reversed(signs):
            if (position := self._position(slice(whole.start, sign.start()))) is not None:
                holds = self._predicate(self.space[position], sign, whole.stop)
                return FeatureClaim(self.space, position, holds)
        if negation := _NOT.match(self.text, whole.start, whole.stop):
            return self._of_one_feature(slice(negation.end(), whole.stop), depth + 1).denied()
        if not signs:
            raise self._unknown_feature(whole)
        return self._bounded_below(whole, signs)

    def _bounded_below(self, whole: slice, signs: list[re.Match[str]]) -> FeatureClaim:
        """A claim that begins with a value: `20 <= mpg`, or `20 <= mpg < 30`."""
        first, last = signs[0], signs[-1]
        bound, rest = slice(whole.start, first.start()), slice(first.end(), whole.stop)
        one_sided = self._position(rest) is not None or first is last
        name = rest if one_sided else slice(first.end(), last.start())
        if (position := self._position(name)) is None or first["sign"] not in _COMPARISONS:
            begins_with_number = as_quantity(self._words(bound))[0] is not None
            raise self._unknown_feature(name if begins_with_number else bound)
        feature, compare = self.space[position], _COMPARISONS[first["sign"]]
        holds = self._compared(feature, _MIRRORED.get(compare, compare), bound)
        if not one_sided:
            self._require_one_way([compare, _COMPARISONS.get(last["sign"])], last)
            holds = holds & self._predicate(feature, last, whole.stop)
        return FeatureClaim(self.space, position, holds)

    def _yes(self, position: int, name: slice) -> FeatureClaim:
        feature = self.space[position]
        if not feature.yes_no:
            sign = "==" if feature.numbers is None else ">="
            example = f"{quoted(feature.name)} {sign} {quoted(feature.values[-1])}"
            raise self._error(f"{feature.name!r} is not yes/no. Write, say, {example}.", name)
        return FeatureClaim(self.space, position, torch.tensor([False, True]))

    def _predicate(self, feature: Feature, sign: re.Match[str], stop: int) -> Tensor:
        """Which values pass a sign and what follows it."""
        if sign["sign"] in _COMPARISONS:
            return self._compared(feature, _COMPARISONS[sign["sign"]], slice(sign.end(), stop))
        end = len(self.text[:stop].rstrip()) - 1
        if end < sign.end() or self.text[end] not in ")]}":
            raise self._error("The set needs a closing bracket.", slice(end + 1, end + 2))
        commas = [m.start() for m in _COMMA.finditer(self.text, sign.end(), end) if m["comma"]]
        parts = list(map(slice, [sign.end(), *(place + 1 for place in commas)], [*commas, end]))
        if commas and not self.text[parts[-1]].strip():
            parts.pop()
        members = torch.stack([self._compared(feature, operator.eq, each) for each in parts]).any(0)
        return ~members if "not" in sign["sign"].lower() else members

    def _compared(self, feature: Feature, compare: Any, value: slice) -> Tensor:
        words, by_order = self._words(value), compare in _MIRRORED
        if not self.text[value].strip():
            raise self._error("A value is missing.", value)
        self._require_no_column(feature, value)
        if feature.numbers is not None and words[:1] in ("<", ">") and not feature.has(words):
            raise self._error("Write the sign as <= or >=, with the = last.", value)
        if not by_order:
            self._require_discrete(feature, value)
        if feature.number or (by_order and not isinstance(feature.values, Ordered)):
            if feature.numbers is None:
                fix = "Use == or in (...), or make the column an ordered Categorical."
                raise self._error(f"The values of {feature.name!r} have no order. {fix}", value)
            return torch.from_numpy(compare(feature.numbers, self._number(feature, value)))
        try:
            code = feature.code(words)
        except UnknownNameError as error:
            raise self._error(str(error), value, UnknownNameError) from None
        if code == OMITTED:
            raise self._error("No claim can be made of an empty cell.", value)
        return torch.from_numpy(compare(np.arange(len(feature.values)), code))

    def _require_no_column(self, feature: Feature, value: slice) -> None:
        """Leave it to `_comparison` if what a number is compared with may be another column.

        Bare digits stay a threshold only if they lie among the number's own values.
        """
        words, numbers = self._words(value), feature.numbers
        if numbers is None or words not in self.space.names or words in feature.values:
            return
        if is_digits(self.text[value].strip()) and numbers.min() <= float(words) <= numbers.max():
            warn(f"In {self.text!r}, {either_way(words)} It is read as the number.")
        elif not feature.yes_no or words[0].isdigit():
            raise self._error(f"{words!r} is a column, and no value of {feature.name!r}.", value)

    def _number(self, feature: Feature, value: slice) -> float:
        words = self._words(value).replace("−", "-")
        if re.fullmatch(f"[+-]?{NUMBER}", words):
            return float(words)
        unit = split_unit(words)[1]
        try:
            number = feature.number_in(words) if unit and self._may_be_unit(unit, feature) else None
        except UnknownNameError as error:
            raise self._error(str(error), value) from None
        if number is None:
            raise self._error(
                f"{feature.name!r} holds numbers, and {words!r} is not one, nor a column of them."
                f"{suggestion(words, self.space.names)} Write a number as digits and a decimal "
                "point, with no comma, and no unit but the column's own.",
                value,
            )
        return float(number)

    def _may_be_unit(self, word: str, feature: Feature) -> bool:
        """In `a > 2 b`, a column's name is a slip in arithmetic and no unit."""
        return word == feature.unit or word not in self.space.names

    def _words(self, part: slice) -> str:
        words = self.text[part].strip()
        return words[1:-1] if re.fullmatch(_QUOTED, words) else words

    def _position(self, part: slice) -> int | None:
        spellings = (self.text[part], self.text[part].strip(), self._words(part))
        return next((self.space.names[s] for s in spellings if s in self.space.names), None)

    def _unknown_feature(self, name: slice) -> InputError:
        cause = unknown("feature", self._words(name), self.space.names)
        return self._error(f"{cause} A claim reads like {_FORMS}.", name, UnknownNameError)

    def _error(self, cause: str, part: slice, kind: type[InputError] = InputError) -> InputError:
        return pointing(cause, self.text, part, kind)


def _compare(gaps: Sequence[Expression], compares: Sequence[Any], states: Tensor) -> Tensor:
    """The truth of a chain of comparisons, from the difference across each sign."""
    values = torch.stack([gap(states) for gap in gaps])
    holds = [compare(value, 0) for compare, value in zip(compares, values, strict=True)]
    return torch.stack(holds).all(0).long().masked_fill_(values.isnan().any(0), UNKNOWN)


def claim_in(space: FeatureSpace, given: Any, label: str = "the event") -> Claim:
    """The claim that a text or a function of the state makes."""
    return claim_of_function(given, space, label) if callable(given) else parse_claim(given, space)
