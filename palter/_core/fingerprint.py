"""A hash of what an object means, which is the same in another process."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.distributions import Distribution

from palter._core.immutable import Immutable, memoised, parameters_of, stored_name


def fingerprint(thing: Any) -> str:
    """A function counts only by its name."""
    digest = hashlib.sha256()
    for part in _parts(thing, ()):
        digest.update(len(part).to_bytes(8) + part)
    return digest.hexdigest()


def _parts(thing: Any, within: tuple[int, ...]) -> Iterator[bytes]:
    if isinstance(thing, np.generic):
        thing = thing.item()
    if thing is None or isinstance(thing, bool | int | float | complex | str | bytes | range):
        yield repr(thing).encode()
    elif isinstance(thing, torch.Tensor | np.ndarray) and thing.dtype != object:
        array = thing.numpy(force=True) if isinstance(thing, torch.Tensor) else thing
        yield from (repr((array.shape, array.dtype.name)).encode(), array.tobytes())
    elif isinstance(thing, set | frozenset):
        yield from sorted(fingerprint(item).encode() for item in thing)
    elif id(thing) not in within:
        yield b"("
        for part in _contents(thing):
            yield from _parts(part, (*within, id(thing)))
        yield b")"


def _contents(thing: Any) -> Any:
    if isinstance(thing, Immutable):
        return stored_name(type(thing)), thing._fields(), getattr(thing, "_groups", None)
    if isinstance(thing, Mapping):
        return thing.items()
    if isinstance(thing, list | tuple | np.ndarray):
        return list(thing)
    if isinstance(thing, pd.DataFrame | pd.Series):
        return (thing.to_csv(),)
    if isinstance(thing, Distribution):
        return type(thing).__name__, parameters_of(thing)
    if hasattr(thing, "__name__"):
        return getattr(thing, "__module__", None), thing.__name__
    return type(thing).__name__, None if callable(thing) else str(thing)


def holds_function(thing: Any) -> bool:
    """Whether a noun, or a collection, holds the user's own code or a tensor in training."""
    if isinstance(thing, Immutable):
        return _noun_holds_function(thing)
    if isinstance(thing, Mapping | list | tuple):
        return any(map(holds_function, thing.items() if isinstance(thing, Mapping) else thing))
    if isinstance(thing, Distribution):
        return not thing.arg_constraints
    return thing.requires_grad if isinstance(thing, torch.Tensor) else callable(thing)


@memoised
def _noun_holds_function(noun: Immutable) -> bool:
    users_own = not type(noun).__module__.startswith("palter.")
    return users_own or holds_function(Immutable._fields(noun))
