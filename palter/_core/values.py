"""What one cell means, however it was typed."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

YES_NO = (False, True)

_WORDS = dict.fromkeys(("yes", "y", "true", "t", "1", "1.0"), True)
_WORDS |= dict.fromkeys(("no", "n", "false", "f", "0", "0.0"), False)
# "none" is left out on purpose: it is a real answer in many columns.
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "<na>", "null", "?", "-", "--", "–", "—"})
_MISSING |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
#: A comma is a decimal mark only where it could not be one between thousands.
_NUMBER = re.compile(
    r"[+-]?((0|[1-9]\d{0,14})(\.\d*|,\d{1,2}|,\d{4,})?|\.\d+|(0|[1-9]\d{3,14}),\d{3})"
    r"([eE][+-]?\d{1,3})?"
)
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def tidy(text: str) -> str:
    """Text without stray or invisible spaces, in one Unicode form."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def fold(value: object) -> str:
    """A key that is equal for all spellings of a value."""
    return tidy(unicodedata.normalize("NFKC", str(value))).casefold().removesuffix(".")


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that it stands for."""
    return value.item() if isinstance(value, np.bool_ | np.number | np.str_) else value


def is_missing(value: object) -> bool:
    """Whether a cell is empty, or holds a usual mark for an empty cell."""
    if isinstance(value, str):
        return fold(value) in _MISSING
    if isinstance(value, Real):
        return math.isnan(value)
    return value is None or value is pd.NA or value is pd.NaT


def as_yes_no(value: object) -> bool | None:
    """Read yes/no, true/false, Y/N, T/F or 1/0. Anything else gives `None`."""
    return _WORDS.get(fold(value))


def all_yes_no(values: Iterable[object]) -> bool:
    """Whether a column's values are all ways to say yes or no.

    The letters n and f, or y and t, are two codes, unless the column is plainly a mix of styles.
    """
    spelled = {fold(value) for value in values}
    codes = spelled < set("yntf") and (spelled >= set("nf") or spelled >= set("yt"))
    return spelled <= _WORDS.keys() and not codes


def meaning(value: object) -> str:
    """Like `fold`, but also equal for all spellings of a whole number, such as 2, 2.0 and "2"."""
    number = as_number(value)
    return fold(number if isinstance(number, int) else value)


def as_number(value: Any) -> Any:
    """The number that a cell spells, `None` if it is empty, or else the cell."""
    if isinstance(value, str) and _NUMBER.fullmatch(text := fold(value).replace("−", "-")):
        value = float(text.replace(",", "."))
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if whole else None if is_missing(value) else value


def is_yes_no(values: tuple[Hashable, ...]) -> bool:
    """Whether these are the values of a yes/no feature, as opposed to the numbers 0 and 1."""
    return len(values) == 2 and all(isinstance(value, bool) for value in values)
