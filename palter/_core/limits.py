"""Limits of size, checked before anything is allocated."""

import math
import os
from decimal import Decimal

from palter._core.errors import InputError, TooLargeError

_DEFAULT_GB = 2.0
_VARIABLE = "PALTER_MEMORY_GB"

#: The most calls of a user's Python function that one table may take.
MAX_CALLS = 50_000_000
#: The most numbers that one computation may work out.
MAX_WORK = 3 * 10**11


def memory_limit() -> float:
    """The most bytes that one table may take."""
    text = os.environ.get(_VARIABLE, str(_DEFAULT_GB))
    try:
        gigabytes = float(text)
    except ValueError:
        gigabytes = math.nan
    if not 0 < gigabytes < math.inf:
        raise InputError(f"{_VARIABLE} must be a positive number of gigabytes, not {text!r}.")
    return gigabytes * 1e9


def count(number: int) -> str:
    """Write a whole number of any size for a message."""
    return f"{number:,}" if number < 10**15 else f"{Decimal(number):.1e}"


def require_memory(numbers: int, what: str, instead: str) -> None:
    """Refuse a table of `numbers` 8-byte entries that would pass the memory limit."""
    limit = memory_limit()
    if 8 * numbers > limit:
        raise TooLargeError(
            f"{what} needs about {Decimal(8 * numbers) / 10**9:,.3g} GB, and the limit is "
            f"{limit / 1e9:g} GB (set by {_VARIABLE}). {instead}"
        )


def require_calls(calls: int, what: str, instead: str = "Use fewer features.") -> None:
    """Refuse a table that would take too many calls of a user's function."""
    if calls > MAX_CALLS:
        raise TooLargeError(
            f"{what} would be called {count(calls)} times, and the limit is "
            f"{count(MAX_CALLS)}. {instead}"
        )


def require_work(numbers: float, what: str, instead: str) -> None:
    """Refuse a computation that would work out too many numbers."""
    if numbers > MAX_WORK:
        raise TooLargeError(
            f"{what} would work out about {Decimal(numbers):.1e} numbers, and the limit is "
            f"{Decimal(MAX_WORK):.0e}, which takes about half an hour. {instead}"
        )
