"""A hash of what an object means, which is the same in another process."""

import dataclasses
import functools
import hashlib
import sysconfig
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.distributions import Distribution

from palter._core.immutable import Immutable, parameters_of

_STANDARD = sysconfig.get_path("stdlib")


def fingerprint(thing: Any) -> str:
    """A user's function counts by its code, and by the values that it refers to."""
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
        return type(thing).__name__, thing._fields(), getattr(thing, "_groups", None)
    if isinstance(thing, Mapping):
        return thing.items()
    if isinstance(thing, list | tuple | np.ndarray):
        return list(thing)
    if isinstance(thing, pd.DataFrame | pd.Series):
        return (thing.to_csv(),)
    if isinstance(thing, Distribution):
        return type(thing).__name__, parameters_of(thing)
    if isinstance(thing, functools.partial):
        return thing.func, thing.args, thing.keywords
    if isinstance(thing, types.MethodType):
        return thing.__func__, thing.__self__
    if isinstance(thing, types.CodeType):
        return thing.co_code, thing.co_names, thing.co_consts
    if isinstance(thing, types.FunctionType) and not _installed(thing):
        scope = {n: thing.__globals__[n] for n in _names(thing.__code__) if n in thing.__globals__}
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        return thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, scope
    if hasattr(thing, "__name__"):
        return getattr(thing, "__module__", None), thing.__name__
    if dataclasses.is_dataclass(thing) or hasattr(thing, "__dict__"):
        return type(thing).__name__, vars(thing), getattr(type(thing), "__call__", None)  # noqa: B004
    return type(thing).__name__, str(thing) if " at 0x" not in str(thing) else None


def _installed(function: types.FunctionType) -> bool:
    """A library's function counts by its name, as its globals hold caches and other state."""
    place = function.__code__.co_filename
    ours = (function.__module__ or "").partition(".")[0] == "palter"
    return ours or "-packages" in place or place.startswith(_STANDARD)


def _names(code: types.CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]
