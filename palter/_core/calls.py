"""One call of a public verb, which is as long as the values of a user's function are kept."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch

from palter._core.fingerprint import holds_function
from palter._core.immutable import memoised_recently

P = ParamSpec("P")
K = TypeVar("K")
V = TypeVar("V")

_CALL: ContextVar[dict[Any, Any] | None] = ContextVar("call", default=None)


@contextmanager
def one_call() -> Iterator[None]:
    """Everything inside counts as one call, unless it is part of one already."""
    if _CALL.get() is not None:
        yield
        return
    token = _CALL.set(kept := dict[Any, Any]())
    try:
        yield
    finally:
        kept.clear()
        _CALL.reset(token)


def kept_for_call() -> dict[Any, Any]:
    """A place for results that are worth keeping until this call ends, and no longer."""
    return {} if (kept := _CALL.get()) is None else kept


def verb(function: Callable[P, V]) -> Callable[P, V]:
    """Mark a public function that gives labelled numbers, and so detaches any tensor."""

    @functools.wraps(function)
    def detached(*args: P.args, **kwargs: P.kwargs) -> V:
        with one_call(), torch.no_grad():
            return function(*args, **kwargs)

    return detached


def memoised_for_call(method: Callable[Concatenate[K, P], V]) -> Callable[Concatenate[K, P], V]:
    """`memoised_recently`, except that a noun which may have changed starts afresh in each call.

    That is one which holds a user's function, or a tensor that is being trained.
    """
    remembering = memoised_recently(method)

    @functools.wraps(method)
    def current(self: K, /, *args: P.args, **kwargs: P.kwargs) -> V:
        if holds_function(self) and vars(self)["_memo"].get("call") is not _CALL.get():
            vars(self)["_memo"] = {"call": _CALL.get()}
        return remembering(self, *args, **kwargs)

    return current
