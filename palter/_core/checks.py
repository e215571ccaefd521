"""Checks of arguments at the public boundary. Each returns the value in its canonical type.

A tensor that a fit is differentiating is checked like any number, but returned as it is.
"""

import inspect
import math
import operator
import secrets
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
import torch
import xarray as xr
from numpy.typing import NDArray

from palter._core.errors import InputError, listing, unknown

T = TypeVar("T")

#: How far from 1 a distribution may sum. Wide enough for float32; the rest is normalised away.
_SUM_TOLERANCE = 1e-6
#: How far above 1 rounding may have left a probability that was computed as a sum.
_ROUNDING = 1e-12


def number(value: Any, what: str, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite real number within [low, high]."""
    if torch.is_tensor(value) and value.requires_grad:
        number(value.detach(), what, low, high)
        return cast(float, value.double().reshape(()))
    try:
        result = math.nan if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, RuntimeError):
        result = math.nan
    if not (math.isfinite(result) and low <= result <= high):
        if math.isfinite(high):
            wanted = f"a number in [{low:g}, {high:g}]"
        else:
            wanted = "a finite number" + (f" of at least {low:g}" if math.isfinite(low) else "")
        raise InputError(f"{what} must be {wanted}, not {value!r}.")
    return result


def positive(value: Any, what: str) -> float:
    """A finite real number above zero."""
    result = number(value, what)
    if result <= 0:
        raise InputError(f"{what} must be above 0, not {value!r}.")
    return result


def probability(value: Any, what: str) -> float:
    """A number in [0, 1]."""
    rounded = isinstance(value, float) and 1 < value <= 1 + _ROUNDING
    return number(1.0 if rounded else value, what, 0.0, 1.0)


def whole(value: Any, what: str, low: int = 0) -> int:
    """A whole number of at least `low`. A float such as 1e5 counts."""
    try:
        result = int(value) if isinstance(value, float) and value.is_integer() else value
        if not isinstance(value, bool) and operator.index(result) >= low:
            return operator.index(result)
    except TypeError:
        pass
    raise InputError(f"{what} must be a whole number of at least {low}, not {value!r}.")


def seed(value: Any) -> int:
    """A seed. `None` draws a fresh one, so that it can still be recorded."""
    result = secrets.randbits(32) if value is None else whole(value, "seed")
    if result >= 2**63:
        raise InputError(f"seed must be below 2**63, not {value!r}.")
    return result


def device(value: Any, dtype: torch.dtype) -> torch.device:
    """A device that is there, and can hold numbers of this type."""
    try:
        torch.zeros(1, dtype=dtype, device=value).cpu()
        return torch.device(value)
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        cause, kind = str(error).partition("\n")[0], str(dtype).removeprefix("torch.")
        raise InputError(f"Cannot compute in {kind} on the device {value!r}: {cause}") from None


def array(values: Any, what: str) -> NDArray[np.float64]:
    """A float64 NumPy copy of anything that holds numbers."""
    try:
        return np.array(values.detach().numpy() if torch.is_tensor(values) else values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from None


def tensor(values: Any, what: str) -> torch.Tensor:
    """A float64 tensor of anything that holds numbers. It keeps any gradient."""
    live = tracked(values)
    return torch.from_numpy(array(values, what)) if live is None else live


def tracked(values: Any) -> torch.Tensor | None:
    """Nested lists as one tensor, if a fit is taking gradients through any of the numbers."""
    if isinstance(values, torch.Tensor):
        return values.double() if values.requires_grad else None
    if not isinstance(values, list | tuple) or not torch.is_grad_enabled():
        return None
    if all(type(value) is float for value in values):
        return None
    parts = [tracked(value) for value in values]
    if all(part is None for part in parts):
        return None
    pairs = zip(values, parts, strict=True)
    return torch.stack([tensor(v, "A number") if p is None else p for v, p in pairs])


def distribution(values: Any, what: str) -> NDArray[np.float64]:
    """A read-only array of probabilities whose last axis sums to 1."""
    if (live := tracked(values)) is not None:
        distribution(live.detach(), what)
        return cast(NDArray[np.float64], live)
    probs = np.atleast_1d(array(values, what))
    probs[(probs > 1) & (probs <= 1 + _ROUNDING)] = 1.0
    outside = ~((probs >= 0) & (probs <= 1))
    if outside.any():
        raise InputError(f"{what} must lie in [0, 1], but one is {probs[outside][0]}.")
    totals = probs.sum(-1, keepdims=True)
    wrong = np.flatnonzero(abs(totals - 1) > _SUM_TOLERANCE)
    if wrong.size:
        where = f"row {wrong[0]} sums" if probs.ndim > 1 else "they sum"
        raise InputError(
            f"{what} must sum to 1, but {where} to {totals.flat[wrong[0]]:.8g}. "
            "Divide them by their sum."
        )
    # Leaving rounding error alone makes this idempotent, so a saved noun loads equal.
    probs /= np.where(abs(totals - 1) > 1e-13, totals, 1.0)
    probs.flags.writeable = False
    return probs


def mapping(value: Any, what: str, example: str) -> dict[Any, Any]:
    """A mapping or a labelled column, as a dict."""
    if isinstance(value, xr.DataArray) and value.ndim == 1:
        value = value.to_series()
    if isinstance(value, pd.Series):
        distinct(value.index, f"name in {what}")
    elif not isinstance(value, Mapping):
        raise InputError(f"{what} must be a mapping such as {example}, not {brief(value)}.")
    return dict(value.items())


def sequence(value: Any, what: str) -> tuple[Any, ...]:
    """An ordered collection, as a tuple. A string or a set is almost surely a mistake."""
    if isinstance(value, str | set | frozenset) or not isinstance(value, Iterable):
        raise InputError(f"{what} must be a list, not {brief(value)}.")
    return tuple(value.tolist() if hasattr(value, "tolist") else value)


def reusable(value: Any) -> Any:
    """An argument that can be read more than once: an iterator as a tuple, or else as it is."""
    return tuple(value) if isinstance(value, Iterator) else value


def distinct(items: Iterable[T], kind: str) -> tuple[T, ...]:
    """Hashable items of which no two are equal."""
    items, seen = tuple(items), set[T]()
    try:
        repeated = [item for item in items if item in seen or seen.add(item)]  # type: ignore[func-returns-value]
    except TypeError:
        raise InputError(f"Each {kind} must be hashable: use a tuple for a list.") from None
    if repeated:
        raise InputError(f"Duplicate {kind} {listing(dict.fromkeys(repeated))}. Give each once.")
    return items


def choice(value: Any, kind: str, options: Iterable[str]) -> str:
    """One of a few named options."""
    options = list(options)
    if not isinstance(value, str) or value not in options:
        raise unknown(kind, value, options)
    return value


def instance(value: Any, kind: type, what: str, hint: str = "") -> None:
    """Require an object of one of palter's types."""
    if not isinstance(value, kind):
        raise InputError(f"{what} must be {one(kind)}, not {brief(value)}. {hint}".strip())


def function(value: T, what: str) -> T:
    """Something that can be called."""
    if not callable(value):
        raise InputError(f"{what} must be a function, not {brief(value)}.")
    return value


def takes(value: Any, arguments: int) -> bool:
    """Whether this is a function that can be called with so many positional arguments."""
    try:
        inspect.signature(value).bind(*range(arguments))
    except (TypeError, ValueError):
        return False
    return True


def name_of(function: Any) -> str:
    """The name of a function, or of a torch module's class. Anything else has none."""
    named = type(function) if isinstance(function, torch.nn.Module) else function
    return getattr(named, "__name__", "")


def brief(value: object) -> str:
    """A value as a message can quote it: its repr if that is short, or else its type."""
    text = repr(value)
    return text if len(text) <= 60 and "\n" not in text else one(type(value))


def one(kind: type) -> str:
    """A type's name with its article, as in "an Audience"."""
    return f"{'an' if kind.__name__[0] in 'AEIOaeio' else 'a'} {kind.__name__}"
