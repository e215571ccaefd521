"""Values that JSON lacks, such as bins and dates, as the plain parts that build them again.

The names and parts in `LITERALS` belong to the file format, so they never change.
"""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd


def _text(value: Any) -> tuple[str]:
    return (str(value),)


def _ticks(value: np.datetime64 | np.timedelta64) -> tuple[int, str]:
    return int(value.astype("int64")), value.dtype.name


def _from_ticks(ticks: int, dtype: str) -> Any:
    return np.int64(ticks).astype(dtype)


def _zone(moment: dt.datetime) -> str | dt.timedelta | None:
    """The name of a moment's time zone, or else its offset, or `None` if it has no zone."""
    zone = moment.tzinfo
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or moment.utcoffset()


def _in_zone(moment: dt.datetime, zone: str | dt.timedelta | None) -> dt.datetime:
    if zone is None:
        return moment
    local = ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(zone)
    return moment.replace(tzinfo=moment.tzinfo or dt.UTC).astimezone(local)


#: Each type of value, how to take one apart, and how to build it from those parts. A subclass
#: comes before its base.
LITERALS: dict[str, tuple[type, Callable[[Any], Any], Callable[..., Any]]] = {
    "NaT": (type(pd.NaT), lambda _: (), lambda: pd.NaT),
    "NA": (type(pd.NA), lambda _: (), lambda: pd.NA),
    "Interval": (pd.Interval, lambda v: (v.left, v.right, v.closed), pd.Interval),
    "Period": (
        pd.Period,
        lambda v: (v.ordinal, v.freqstr),
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "Timestamp": (
        pd.Timestamp,
        lambda v: (v.to_datetime64(), _zone(v)),
        lambda moment, zone: _in_zone(pd.Timestamp(moment), zone),
    ),
    "Timedelta": (pd.Timedelta, lambda v: (v.to_timedelta64(),), pd.Timedelta),
    "datetime": (
        dt.datetime,
        lambda v: (v.isoformat(), _zone(v)),
        lambda text, zone: _in_zone(dt.datetime.fromisoformat(text), zone),
    ),
    "date": (dt.date, _text, dt.date.fromisoformat),
    "time": (dt.time, _text, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda v: (v.days, v.seconds, v.microseconds), dt.timedelta),
    "datetime64": (np.datetime64, _ticks, _from_ticks),
    "timedelta64": (np.timedelta64, _ticks, _from_ticks),
    "Decimal": (Decimal, _text, Decimal),
    "Fraction": (Fraction, _text, Fraction),
    "UUID": (UUID, _text, UUID),
    "complex": (complex, lambda v: (v.real, v.imag), complex),
    "bytes": (bytes, lambda v: (v.hex(),), bytes.fromhex),
    "range": (range, lambda v: (v.start, v.stop, v.step), range),
    "frozenset": (frozenset, tuple, lambda *items: frozenset(items)),
}
