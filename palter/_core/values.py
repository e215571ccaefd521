"""What one cell means, however it was typed."""

import datetime as dt
import math
import re
import unicodedata
from collections.abc import Hashable, Iterable
from decimal import Decimal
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
#: Words that say that there is no number. Among other words, they are values.
_NO_NUMBER = re.compile(
    r"(data )?not (available|applicable|rated|reported|known|stated|given|recorded|specified"
    r"|provided|measured|answered)|no (data|answer|rating|response|value)|unknown|unavailable"
    r"|unrated|missing|refused|(do not|don['’]t) know|prefer not to (say|answer)|tb[acd]"
    r"|n\. ?[ad]|k\. ?a|\.{0,2}|-{3,}"
)
#: A comma is a decimal mark only where it could not be one between thousands.
_NUMBER = re.compile(
    r"[+-]?((0|[1-9]\d{0,14})(\.\d*|,\d{1,2}|,\d{4,})?|\.\d+|(0|[1-9]\d{3,14}),\d{3})"
    r"([eE][+-]?\d{1,3})?"
)
#: Digits in groups of three, or in lakhs and crores.
_GROUPED = re.compile(r"[+-]?([1-9]\d{0,2}(,\d{3}){1,4}|[1-9]\d?(,\d\d){1,5},\d{3})(\.\d+)?")
#: A unit is a sign or one word, such as "%", "°C", "km/h" or "m2". The end of "2nd" is none.
_WITH_UNIT = re.compile(
    r"(?P<number>[-+−]?[\d.,](?:[\d.,' ]*\d)?(?:e[+-]?\d+)?) ?(?!(?:st|nd|rd|th|[ap]m|e\d)$)"
    r"(?P<unit>[%‰°\"″]|(?:°|(?:sq|cu|fl)\.? |square )?[^\W\d_]+(?:(?<=[mtn])[23])?"
    r"(?:/[^\W_]+)?)\.?",
    re.I,
)
#: Units in which a capital changes the meaning: milli or mega, and bits or bytes.
_CASED_UNIT = re.compile(r"[mM](W|Wh|Hz|Pa|V|J|N|Ω)|[KMGT][bB](ps|/s)?")
_MONTH = r"(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|(t?em|o)ber)?"
_DATE = re.compile(
    r"((1[6-9]|20)\d\d([-/.]\d\d?[-/.]\d\d?|-(0\d|1[012])|\d{4}(?=t))"
    r"|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d"
    rf"|(\d\d?(st|nd|rd|th)?[- ])?{_MONTH}\.?[- ](\d\d?(st|nd|rd|th)?, ?)?\d\d(\d\d)?)"
    r"(,?[ t]\d\d?:?\d\d.*)?"
)
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def tidy(text: str) -> str:
    """Text without stray or invisible spaces, in one Unicode form."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def fold(value: object) -> str:
    """A key that is equal for all spellings of a value."""
    return tidy(unicodedata.normalize("NFKC", str(value))).casefold().removesuffix(".")


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that it stands for: a float32 as it is printed."""
    if isinstance(value, np.float32 | np.float16):
        short = float(str(value))
        return value.item() if value.is_integer() and abs(short) < 2**24 else short
    return value.item() if isinstance(value, np.bool_ | np.number | np.str_) else value


def as_printed(value: Any) -> Any:
    """`plain`, also for a float32 that has lost its type, as 0.7 does to 0.699999988079071.

    pandas does that to a row of a table. Such a float is known by its many digits, which a float32
    holds exactly.
    """
    value = plain(value)
    long = isinstance(value, float) and abs(value) < 2**24 and float(f"{value:.11g}") != value
    return plain(np.float32(value)) if long and float(np.float32(value)) == value else value


def is_missing(value: object) -> bool:
    """Whether a cell is empty, or holds a usual mark for an empty cell."""
    if isinstance(value, str):
        return fold(value) in _MISSING
    if isinstance(value, Real | Decimal):
        return math.isnan(value)
    return value is None or value is pd.NA or value is pd.NaT


def says_no_number(cell: object) -> bool:
    """Whether a cell among numbers is empty, though it has words such as "Not Available"."""
    return isinstance(cell, str) and bool(_NO_NUMBER.fullmatch(fold(cell)))


def as_yes_no(value: object) -> bool | None:
    """Read yes/no, true/false, Y/N, T/F or 1/0. Anything else gives `None`."""
    return _WORDS.get(fold(value))


def all_yes_no(values: Iterable[object]) -> bool:
    """Whether a column's values are all ways to say yes or no.

    Letters from both y/n and t/f are codes, unless the column is plainly a mix of styles.
    """
    spelled = {fold(value) for value in values}
    codes = spelled < set("yntf") and not (spelled <= set("yn") or spelled <= set("tf"))
    return spelled <= _WORDS.keys() and not codes


def meaning(value: object) -> str:
    """Like `fold`, but also equal for all spellings of a whole number, such as 2, 2.0 and "2"."""
    number = as_number(value)
    return fold(number if isinstance(number, int) else value)


def as_number(value: Any) -> Any:
    """The number that a cell spells, `None` if it is empty, or else the cell."""
    if isinstance(value, str) and _NUMBER.fullmatch(text := fold(value).replace("−", "-")):
        value = float(text.replace(",", "."))
    elif isinstance(value, Decimal):
        value = float(value)
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if whole else None if is_missing(value) else value


def split_unit(cell: Any) -> tuple[Any, str]:
    """A cell without its unit, and the unit or "": "8" and "GB" for "8GB"."""
    found = isinstance(cell, str) and _WITH_UNIT.fullmatch(tidy(cell))
    return (found["number"], found["unit"]) if found else (cell, "")


def as_quantity(cell: Any) -> tuple[Any, str]:
    """The number and the unit of a cell such as "45,000 km". With no number, it is `None`."""
    digits, unit = split_unit(cell)
    # On its own, "1,250" may have a decimal comma.
    if isinstance(digits, str) and _GROUPED.fullmatch(digits) and (unit or digits.count(",") > 1):
        digits = digits.replace(",", "")
    number = as_number(as_printed(digits))
    return (number, unit) if isinstance(number, Real) else (None, "")


def all_quantities(cells: Iterable[Any]) -> bool:
    """Whether each filled cell is a number, perhaps with a unit."""
    return all(is_missing(cell) or as_quantity(cell)[0] is not None for cell in cells)


def units_of(cells: Iterable[Any]) -> list[str]:
    """The units of a column's cells, or none unless each filled cell starts with a number.

    A bare number other than 0 beside them counts as the unit "".
    """
    found, cased = dict[str, str](), set[str]()
    for cell in cells:
        digits, unit = split_unit(cell)
        if not unit and not isinstance(number := as_number(digits), Real | None):
            return []
        if unit or number:
            found.setdefault(fold(unit), unit)
            cased |= {unit} if _CASED_UNIT.fullmatch(unit) else set()
    return sorted(cased) if len(cased) > 1 else list(found.values()) if any(found) else []


def is_date(cell: Any) -> bool:
    """Whether a cell is a date, or a usual way to write one."""
    if isinstance(cell, str):
        return bool(_DATE.fullmatch(fold(cell)))
    return isinstance(cell, dt.date | np.datetime64 | pd.Period)


def is_yes_no(values: tuple[Hashable, ...]) -> bool:
    """Whether these are the values of a yes/no feature, as opposed to the numbers 0 and 1."""
    return len(values) == 2 and all(isinstance(value, bool) for value in values)
