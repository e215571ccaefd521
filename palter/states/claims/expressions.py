"""Arithmetic on the columns of a state, such as `120 * living_area - price`.

The text is read into a list of steps, and Python never evaluates it.
"""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn.functional import pad

from palter._core import checks
from palter._core.errors import InputError, UnknownNameError, listing, unknown
from palter._core.tensors import real
from palter.states.features import FeatureSpace, Scope

#: The most characters in a claim or an expression, and the most brackets within brackets.
LONGEST, DEEPEST = 10_000, 50

#: An underscore may part thousands, so `0_19` and `20_64` are no numbers.
NUMBER = r"(?:(?:[1-9]\d*(?:_\d+)*_\d{3}|\d+)\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_TOKEN = re.compile(
    rf"""(?P<number>{NUMBER})(?!\w)|(?P<quoted>"[^"]*"|'[^']*'|`[^`]*`)|(?P<sign>[-+*/()−×])|[\w.]+|.""",
    re.S,
)
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}

#: A number, a feature's position, or the sign of an operation on the two results before it.
Step = float | int | str


class AmbiguousNumberError(InputError):
    """Some digits could be a number or a column's name."""


@dataclass(frozen=True, eq=False)
class Expression:
    """A number in each state, as `steps` in postfix order."""

    space: FeatureSpace
    steps: tuple[Step, ...]

    @property
    def scope(self) -> Scope:
        return tuple(sorted({step for step in self.steps if isinstance(step, int)}))

    def __call__(self, states: Tensor) -> Tensor:
        """The `[n]` values, which are NaN where a cell is empty or a divisor is zero.

        Floats only come near decimals, so each value carries a bound on its error, and a result
        within that of zero is zero.
        """
        stack: list[tuple[Tensor, Tensor]] = []
        for step in self.steps:
            if isinstance(step, str):
                right, left = stack.pop(), stack.pop()
                stack.append(_operated(step, *left, *right))
            elif isinstance(step, int):
                numbers = pad(real(self.space[step].numbers), (0, 1), value=math.nan)
                stack.append((numbers[states[:, step]], _rounding(numbers)[states[:, step]]))
            else:
                stack.append((real(step), _rounding(real(step))))
        return stack[0][0].expand(len(states))

    def __sub__(self, other: "Expression") -> "Expression":
        return Expression(self.space, (*self.steps, *other.steps, "-"))

    def terms(self) -> list["Expression"]:
        """Expressions that add up to this one, each with as few features as its form allows."""
        stack: list[list[tuple[Step, ...]]] = []
        for step in self.steps:
            if not isinstance(step, str):
                stack.append([(step,)])
                continue
            right, left = stack.pop(), stack.pop()
            if step in "+-":
                stack.append(left + [each if step == "+" else (0.0, *each, "-") for each in right])
            elif _is_constant(right):
                stack.append([(*each, *_summed(right), step) for each in left])
            elif step == "*" and _is_constant(left):
                stack.append([(*_summed(left), *each, step) for each in right])
            else:
                stack.append([(*_summed(left), *_summed(right), step)])
        return [Expression(self.space, each) for each in stack[0]]


def _rounding(values: Tensor) -> Tensor:
    """How far each float may lie from the number that it stands for. Whole ones are exact."""
    return values.abs() * math.ulp(1.0) * ((values.frac() != 0) | (values.abs() > 2**53))


def _operated(
    sign: str, left: Tensor, left_error: Tensor, right: Tensor, right_error: Tensor
) -> tuple[Tensor, Tensor]:
    """The result of one operation, and the bound on its error."""
    found = _OPERATIONS[sign](left, right)
    if sign == "*":
        error = left_error * right.abs() + right_error * left.abs()
    elif sign == "/":
        found = found.masked_fill(right == 0, math.nan)
        error = (left_error + right_error * found.abs()) / right.abs()
    else:
        error = left_error + right_error
    return found.masked_fill(found.abs() < error, 0.0), error + _rounding(found)


def is_digits(text: str) -> bool:
    """Whether a text is a number as one is usually written, so that it may not mean a column."""
    return bool(re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?", text))


def either_way(digits: str) -> str:
    """What to say of digits that are also a column's name."""
    number = f"{digits}0" if "." in digits else f"{digits}.0"
    return f"{digits} is a number and a column. Write `{digits}` for the column, or {number}."


def _is_constant(terms: list[tuple[Step, ...]]) -> bool:
    return not any(isinstance(step, int) for term in terms for step in term)


def _summed(terms: list[tuple[Step, ...]]) -> tuple[Step, ...]:
    return terms[0] + tuple(step for term in terms[1:] for step in (*term, "+"))


def parse_expression(text: Any, space: FeatureSpace) -> Expression:
    """The expression that a text spells, or an error that points at what is wrong with it."""
    require_text(text, "An expression", "price / living_area")
    found = read_expression(text, slice(0, len(text)), space)
    if not found.scope:
        raise pointing("The expression names no column.", text, slice(0, len(text)))
    return found


def read_expression(text: str, part: slice, space: FeatureSpace) -> Expression:
    """The expression in a part of a text, which may be a plain number."""
    reader = _Arithmetic(text, part, space)
    reader.sum(0)
    if reader.next is not None:
        raise pointing("One of + - * / is needed here.", text, reader.where)
    return Expression(space, tuple(reader.steps))


def require_text(text: Any, what: str, example: str) -> None:
    """Require text that is neither blank nor too long."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{what} is text such as {example!r}, not {checks.brief(text)}.")
    if len(text) > LONGEST:
        raise InputError(f"{what} has at most {LONGEST:,} characters, not {len(text):,}.")


def pointing(cause: str, text: str, part: slice, kind: type[InputError] = InputError) -> InputError:
    """An error that shows the text with a part underlined."""
    words = text[part]
    start = part.start + len(words) - len(words.lstrip())
    line = re.sub(r"[\x00-\x1f\x7f]", " ", text)
    return kind(f"{cause}\n    {line}\n    {' ' * start}{'^' * max(1, len(words.strip()))}")


def require_shallow(depth: int, text: str, part: slice) -> None:
    """Refuse brackets, or denials, that lie too deep within one another."""
    if depth > DEEPEST:
        raise pointing(f"This is nested more than {DEEPEST} deep, which is the limit.", text, part)


class _Arithmetic:
    """Reads by recursive descent. `next` is the coming token, and `where` its place in the text."""

    next: Step | None

    def __init__(self, text: str, part: slice, space: FeatureSpace) -> None:
        self.text, self.stop, self.space = text, part.stop, space
        self.steps: list[Step] = []
        # A name may hold spaces and signs, so the longest that fits is taken.
        self._names = sorted((name for name in space.names if name in text), key=len, reverse=True)
        self.where = slice(part.start, part.start)
        self._advance()

    def sum(self, depth: int) -> None:
        self._chain("+-", lambda: self._chain("*/", lambda: self._factor(depth)))

    def _chain(self, signs: str, operand: Callable[[], None]) -> None:
        operand()
        while (sign := self.next) in tuple(signs):
            self._advance()
            operand()
            self.steps.append(sign)

    def _factor(self, depth: int) -> None:
        token, where = self.next, self.where
        require_shallow(depth, self.text, where)
        if token is None or token in ("*", "/", ")"):
            raise pointing("A column or a number is missing here.", self.text, where)
        self._advance()
        if token == "(":
            self.sum(depth + 1)
            if self.next != ")":
                raise pointing("This bracket is never closed.", self.text, where)
            self._advance()
        elif isinstance(token, str):
            self.steps.append(0.0)
            self._factor(depth + 1)
            self.steps.append(token)
        else:
            self.steps.append(token)

    def _advance(self) -> None:
        rest = self.text[self.where.stop : self.stop].lstrip()
        start, self.next = self.stop - len(rest), None
        self.where = slice(start, start)
        if not (token := _TOKEN.match(rest)):
            return
        whole = (name for name in self._names if re.match(rf"{re.escape(name)}(?!(?<=\w)\w)", rest))
        name = next(whole, "")
        if len(name) < len(token["number"] or ""):
            name = ""
        self.where = slice(start, start + len(name or token[0]))
        if is_digits(name) and name != self.text.strip():
            raise pointing(either_way(name), self.text, self.where, AmbiguousNumberError)
        if name or not (token["number"] or token["sign"]):
            self.next = self._column(name or (token[0][1:-1] if token["quoted"] else token[0]))
        elif token["sign"]:
            self.next = token[0].replace("−", "-").replace("×", "*")
        else:
            self.next = float(token[0])

    def _column(self, name: str) -> int:
        if name not in self.space.names:
            cause = f"{unknown('feature', name, self.space.names)}"
            cause += " An expression has columns, numbers, + - * / and brackets."
            raise pointing(cause, self.text, self.where, UnknownNameError)
        feature = self.space[self.space.names[name]]
        if feature.numbers is None:
            cause = f"{name!r} holds {listing(feature.values, 3)}, and not numbers."
            raise pointing(cause, self.text, self.where)
        return self.space.names[name]
