"""Immutable, picklable objects that compare and print by their public attributes."""

import dataclasses
import functools
import inspect
import math
from abc import ABCMeta
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
from torch.distributions import Distribution

K = TypeVar("K")
V = TypeVar("V")
P = ParamSpec("P")

_RECENT = 4


def stored_name(kind: Any) -> str:
    """The name of a class in saved files and checkpoints, which a new name must not change."""
    return str(vars(kind).get("_stored_as", kind.__name__))


class FrozenDict(Mapping[K, V]):
    """A read-only dict that, unlike `MappingProxyType`, pickles."""

    def __init__(self, items: Mapping[K, V] | Iterable[tuple[K, V]] = ()) -> None:
        self._items = dict(items)

    def __getitem__(self, key: K) -> V:
        return self._items[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items))

    def __repr__(self) -> str:
        return repr(self._items)


def memoised(method: Callable[Concatenate[K, P], V]) -> Callable[Concatenate[K, P], V]:
    """Remember a method's results on its own object, so that they are freed with it."""
    return _remembering(method, math.inf)


def memoised_recently(method: Callable[Concatenate[K, P], V]) -> Callable[Concatenate[K, P], V]:
    """`memoised`, for large results or endlessly many arguments: only the latest few are kept."""
    return _remembering(method, _RECENT)


def _remembering(
    method: Callable[Concatenate[K, P], V], most: float
) -> Callable[Concatenate[K, P], V]:
    @functools.wraps(method)
    def remembering(self: K, /, *args: P.args, **kwargs: P.kwargs) -> V:
        memo = vars(self).setdefault("_memo", {}).setdefault(method.__qualname__, {})
        key = (args, tuple(kwargs.items()))
        if (result := memo.get(key, memo)) is memo:
            result = memo[key] = method(self, *args, **kwargs)
            if len(memo) > most:
                memo.pop(next(iter(memo)), None)
        return result

    return remembering


class PicklesItsFields:
    """A dataclass that leaves whatever it has cached out of its pickles."""

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}  # type: ignore[arg-type]


class _SealAfterInit(ABCMeta):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        made = super().__call__(*args, **kwargs)
        vars(made)["_sealed"] = True
        return made

    @property
    def __signature__(cls) -> inspect.Signature:
        """The parameters of `__init__`. Without this, `help` would show those of `__call__`."""
        if cls.__init__ is object.__init__:  # type: ignore[misc]
            return inspect.Signature()
        _, *parameters = inspect.signature(cls.__init__).parameters.values()  # type: ignore[misc]
        return inspect.Signature(parameters)


class Immutable(metaclass=_SealAfterInit):
    """An object whose attributes can be set only while it is being built."""

    def __setattr__(self, name: str, value: object) -> None:
        self._refuse_change(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._refuse_change(name)
        super().__delattr__(name)

    def _refuse_change(self, name: str) -> None:
        if "_sealed" in vars(self):
            kind = type(self).__name__
            raise AttributeError(f"A {kind} is immutable. Build a new one to change {name!r}.")

    def _with(self, **changes: object) -> Self:
        """A copy with some attributes replaced. The caller has checked them."""
        copy = object.__new__(type(self))
        vars(copy).update(self.__getstate__(), **changes)
        return copy

    def _fields(self) -> dict[str, Any]:
        """The values by which the object compares, prints and saves: as a rule, its arguments."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_memo"}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)) or type(other) is not type(self):
            return False
        return self is other or _same(self._fields(), other._fields())

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        shown = (f"{k}={_short(v)}" for k, v in self._fields().items() if v is not None)
        return f"{type(self).__name__}({', '.join(shown)})"


def parameters_of(distribution: Distribution) -> dict[str, Any]:
    """The tensors that define a distribution, such as a Beta's two concentrations."""
    return {name: getattr(distribution, name) for name in distribution.arg_constraints}


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return list(left) == list(right) and all(_same(left[key], right[key]) for key in left)
    if isinstance(left, Distribution) and type(left) is type(right):
        return repr(left) == repr(right) and _same(parameters_of(left), parameters_of(right))
    if hasattr(left, "shape") or hasattr(right, "shape"):
        return np.array_equal(left, right)
    return bool(left == right)


def _short(value: Any, most: int = 6) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, np.ndarray):
        return f"<{' × '.join(map(str, value.shape))} array>"
    if isinstance(value, Mapping | tuple):
        keyed = isinstance(value, Mapping)
        items = [f"{k!r}: {_short(value[k])}" if keyed else _short(k) for k in list(value)[:most]]
        if len(value) > most:
            items.append(f"… {len(value) - most} more")
        return ("{%s}" if keyed else "[%s]") % ", ".join(items)
    return getattr(value, "__name__", None) or repr(value)
