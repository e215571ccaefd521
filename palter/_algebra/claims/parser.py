"""Reading a claim such as `price < 200000` as the set of a feature's values of which it is true.

The text is matched against the features' own names, so names and values may hold spaces and
symbols. It is never evaluated.
"""

import operator
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from palter._algebra.features import OMITTED, Feature, FeatureSpace, Ordered
from palter._core import checks
from palter._core.errors import InputError, UnknownNameError, unknown
from palter._core.values import as_number

_COMPARISONS = {
    **dict.fromkeys(("<=", "≤"), operator.le),
    **dict.fromkeys((">=", "≥"), operator.ge),
    **dict.fromkeys(("!=", "≠"), operator.ne),
    **dict.fromkeys(("==", "="), operator.eq),
    "<": operator.lt,
    ">": operator.gt,
}
_MIRRORED = {operator.lt: operator.gt, operator.le: operator.ge}
_MIRRORED |= {right: left for left, right in _MIRRORED.items()}
_QUOTED = r"""(?<![^\s(,<>=≤≥≠])(?:"[^"]*"|'[^']*'|`[^`]*`)(?![^\s),<>=!≤≥≠])"""
_SIGN = re.compile(rf"{_QUOTED}|(?P<sign>{'|'.join(_COMPARISONS)}|\s(?:not\s+)?in\s*[(\[{{])")
_COMMA = re.compile(rf"{_QUOTED}|(?P<comma>,)")
_BRACKETED = rf"[(\[{{](?:{_QUOTED}|\([^()]*\)|[^()\[\]{{}}])*+[)\]}}]"
_ITEM = re.compile(
    rf'\s*"(?P<whole>(?:[^"]|"")*)"\s*(?![^,])|(?P<bare>(?:{_QUOTED}|{_BRACKETED}|[^,])+)'
)
_LONGEST = 10_000
_FORMS = "price < 200000, 20 <= mpg < 30, building in (duplex, terrace), quiet, or not quiet"


@dataclass(frozen=True, eq=False)
class Claim:
    """A claim about the feature at `position`. `holds` says of which of its values it is true."""

    position: int
    holds: Tensor


def parse_claim(text: Any, space: FeatureSpace) -> Claim:
    """The claim that a text makes, or an error that points at what is wrong with it."""
    if not isinstance(text, str) or not text.strip() or len(text) > _LONGEST:
        raise InputError(f"A claim is text such as 'price < 200000', not {checks.brief(text)}.")
    return _Reader(text, space).claim(slice(0, len(text)))


def is_claim(text: Any, space: FeatureSpace) -> bool:
    """Whether a text is meant as a claim, well formed or not, and not as a misspelt name."""
    if not isinstance(text, str):
        return False
    return text in space.names or text.startswith("not ") or bool(_SIGN.search(text))


def split_claims(text: str) -> list[str]:
    """The items of a list, split at each comma that is outside brackets and quotes.

    An item that is wholly in double quotes loses them, as in a CSV file.
    """
    items = (
        item["bare"] or (item["whole"] or "").replace('""', '"') for item in _ITEM.finditer(text)
    )
    return [item.strip() for item in items if item.strip()]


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

    def claim(self, whole: slice) -> Claim:
        if (position := self._position(whole)) is not None:
            return self._yes(position, whole)
        signs = [m for m in _SIGN.finditer(self.text, whole.start, whole.stop) if m["sign"]]
        # A name may hold a sign itself, so the longest name that a sign follows is taken.
        for sign in reversed(signs):
            if (position := self._position(slice(whole.start, sign.start()))) is not None:
                return Claim(position, self._predicate(self.space[position], sign, whole.stop))
        if negation := re.compile(r"\s*not\s+", re.I).match(self.text, whole.start, whole.stop):
            denied = self.claim(slice(negation.end(), whole.stop))
            return Claim(denied.position, ~denied.holds)
        if not signs:
            raise self._unknown_feature(whole)
        return self._bounded_below(whole, signs)

    def _bounded_below(self, whole: slice, signs: list[re.Match[str]]) -> Claim:
        """A claim that begins with a value: `20 <= mpg`, or `20 <= mpg < 30`."""
        first, last = signs[0], signs[-1]
        bound, rest = slice(whole.start, first.start()), slice(first.end(), whole.stop)
        one_sided = self._position(rest) is not None or first is last
        name = rest if one_sided else slice(first.end(), last.start())
        if (position := self._position(name)) is None or first["sign"] not in _COMPARISONS:
            begins_with_number = isinstance(as_number(self._words(bound)), Real)
            raise self._unknown_feature(name if begins_with_number else bound)
        feature, compare = self.space[position], _COMPARISONS[first["sign"]]
        holds = self._compared(feature, _MIRRORED.get(compare, compare), bound)
        if one_sided:
            return Claim(position, holds)
        pair = {compare, _COMPARISONS.get(last["sign"])}
        if not (pair <= {operator.lt, operator.le} or pair <= {operator.gt, operator.ge}):
            raise self._error("The two signs of a range must point one way.", slice(*last.span()))
        return Claim(position, holds & self._predicate(feature, last, whole.stop))

    def _yes(self, position: int, name: slice) -> Claim:
        feature = self.space[position]
        if not feature.yes_no:
            sign = "==" if feature.numbers is None else ">="
            example = f"{quoted(feature.name)} {sign} {quoted(feature.values[-1])}"
            raise self._error(f"{feature.name!r} is not yes/no. Write, say, {example}.", name)
        return Claim(position, torch.tensor([False, True]))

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
        return ~members if "not" in sign["sign"] else members

    def _compared(self, feature: Feature, compare: Any, value: slice) -> Tensor:
        words, by_order = self._words(value), compare in _MIRRORED
        if not self.text[value].strip():
            raise self._error("A value is missing.", value)
        if feature.number or (by_order and not isinstance(feature.values, Ordered)):
            if feature.numbers is None:
                raise self._error(
                    f"The values of {feature.name!r} have no order. Use == or in (...), or make "
                    "the column an ordered Categorical.",
                    value,
                )
            return torch.from_numpy(compare(feature.numbers, self._number(feature, value)))
        try:
            code = feature.code(words)
        except UnknownNameError as error:
            raise self._error(str(error), value, UnknownNameError) from None
        if code == OMITTED:
            raise self._error("No claim can be made of an empty cell.", value)
        return torch.from_numpy(compare(np.arange(len(feature.values)), code))

    def _number(self, feature: Feature, value: slice) -> float:
        words = self._words(value).replace("−", "-")
        if not re.fullmatch(r"[+-]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][+-]?\d+)?", words):
            raise self._error(
                f"{feature.name!r} holds numbers, and {words!r} is not one. Write digits and a "
                "decimal point, with no unit or comma, and make each claim by itself.",
                value,
            )
        return float(words)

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
        """An error that shows the text with the part underlined."""
        words = self.text[part]
        start = part.start + len(words) - len(words.lstrip())
        line = re.sub(r"[\x00-\x1f\x7f]", " ", self.text)
        return kind(f"{cause}\n    {line}\n    {' ' * start}{'^' * max(1, len(words.strip()))}")
