"""Calling a user's function of the state, once for each distinct row of the columns that it reads.

A table of prices and areas has far too many states to list, and most functions read only a column
or two. Which those are is settled before any work starts, by trying the function.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypeVar, cast

from torch import Tensor

from palter._core.errors import InputError, listing, unknown
from palter._core.limits import require_calls, require_memory
from palter._core.tensors import distinct_rows
from palter.states.features import OMITTED, FeatureSpace, Scope, State
from palter.states.partition import Partition

T = TypeVar("T")

#: Stands in a state for a value that the function is not shown.
_HIDDEN = object()
#: The most calls that are spent on finding out which columns a function reads.
_MOST_TRIALS = 50_000


class _ReadEmptyCell(BaseException):
    """A function asked for a cell that is empty, so it has no result in that state."""


class _ReadHiddenColumn(BaseException):
    """A function asked for these columns, which it was not shown. Its `except` misses this."""


@contextmanager
def naming_features(space: FeatureSpace) -> Iterator[None]:
    """Turn a user's function's failure to read a feature into an error that names the cause."""
    try:
        yield
    except KeyError as error:
        key = error.args[0] if error.args else None
        values = {value for feature in space for value in feature.values}
        if isinstance(key, str) and key not in space.names and key not in values:
            raise unknown("feature", key, space.names) from error
        raise
    except _ReadHiddenColumn as error:
        raise InputError(
            f"Your function reads {listing(error.args)} only in cases so rare that trying it did "
            "not show them. Read that in its first line, whether or not it is needed."
        ) from None


@dataclass(frozen=True)
class VisibleColumns:
    """The `scope` of features that a user's function is shown, and those it was seen to `read`.

    With `shows_gaps`, the function sees an empty cell as NaN for a number, and otherwise as `None`.
    """

    space: FeatureSpace
    scope: Scope
    shows_gaps: bool
    read: Scope = ()

    @classmethod
    def of(
        cls, function: Callable[[State], object], space: FeatureSpace, calls: int, shows_gaps: bool
    ) -> "VisibleColumns":
        """Try a function on all values of the columns that it asks for, until it needs no more.

        If those are too many, it is shown every column. Each try takes `calls` of the user's code.
        """
        read: Scope = ()
        while len(read) < len(space) and calls * space.size(read) <= _MOST_TRIALS:
            visible = cls(space, read, shows_gaps, read)
            codes = (range(OMITTED if shows_gaps else 0, space.shape[i]) for i in read)
            try:
                for state in visible.views(itertools.product(*codes)):
                    # Such a state may be impossible. A fault that matters shows in a real one.
                    with suppress(Exception):
                        function(state)
            except _ReadHiddenColumn as asked:
                read = tuple(sorted({*read, *map(space.position, asked.args)}))
            else:
                return visible
        return cls(space, space.everything, shows_gaps, read)

    @property
    def kinds(self) -> Partition:
        """Kinds of state, within each of which the function has one result."""
        return Partition.whole(self.space, self.scope)

    def views(self, cells: Iterable[Sequence[int]]) -> Iterator[State]:
        """What the function is shown of some states, given their codes within the `scope`."""
        features = [self.space[i] for i in self.scope]
        hidden = dict.fromkeys(self.space.names, _HIDDEN)
        for codes in cells:
            values = {
                f.name: f.values[code] if code != OMITTED else math.nan if f.number else None
                for f, code in zip(features, codes, strict=True)
                if code != OMITTED or self.shows_gaps
            }
            yield values if len(values) == len(hidden) else _PartialState(hidden | values, self)

    def refuse(self, names: Iterable[str]) -> NoReturn:
        """Stop the function, which wants the values of some features that it was not shown."""
        if outside := [name for name in names if self.space.names[name] not in self.scope]:
            raise _ReadHiddenColumn(*outside)
        raise _ReadEmptyCell


class _PartialState(dict[str, Any]):
    """A state with some values hidden, which reports any attempt to use one of them."""

    def __init__(self, values: dict[str, Any], visible: VisibleColumns) -> None:
        super().__init__(values)
        self._visible = visible

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        return self._visible.refuse([name]) if value is _HIDDEN else value

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        """With this defined, `dict(state)` and `**state` fetch each value by `__getitem__`."""
        return super().__iter__()

    def __copy__(self) -> "_PartialState":
        return _PartialState(dict(dict.items(self)), self._visible)

    def _read_all(self, *args: Any) -> NoReturn:
        self._visible.refuse(self._visible.space.names)

    values = items = copy = pop = popitem = setdefault = _read_all
    __eq__ = __ne__ = __or__ = __ror__ = __repr__ = __reduce_ex__ = _read_all


def known_values(state: State) -> dict[str, Any]:
    """The values that a function was shown, for a message."""
    shown = dict.items(cast(dict[str, Any], state))
    return {name: value for name, value in shown if value is not _HIDDEN}


def on_each(function: Callable[[State], T], states: Iterable[State]) -> list[T | None]:
    """A user's function in each of some states, or `None` where it needs a cell that is empty."""
    found: list[T | None] = []
    for state in states:
        try:
            found.append(function(state))
        except _ReadEmptyCell:
            found.append(None)
    return found


class UserFunction(Generic[T]):
    """A user's function, which is called once for each distinct combination of the cells it reads.

    `evaluate` gives the result in each of some states. Each takes `calls` calls of the user's code.
    A `speaker`'s function sees empty cells, and where states are few it is given the whole of each.
    """

    def __init__(
        self,
        evaluate: Callable[[Iterable[State]], list[T]],
        space: FeatureSpace,
        what: str,
        calls: int = 1,
        speaker: bool = False,
    ) -> None:
        self._evaluate, self._what, self._calls = evaluate, what, calls
        self._known: dict[tuple[int, ...], T] = {}
        if speaker and space.listable:
            self.visible = VisibleColumns(space, space.everything, True)
        else:
            self.visible = VisibleColumns.of(lambda state: evaluate([state]), space, calls, speaker)
        self.kinds = self.visible.kinds

    def __call__(self, states: Tensor) -> tuple[list[T], Tensor]:
        """The distinct results in `[n, feature]` states, and each state's place among them."""
        cells, place = distinct_rows(states[:, list(self.visible.scope)])
        keys = list(map(tuple, cells.tolist()))
        if new := [key for key in keys if key not in self._known]:
            calls = self._calls * len(new)
            require_calls(calls, self._what)
            require_memory(4 * calls, f"{self._what} in {len(new):,} states", "Use fewer features.")
            with naming_features(self.visible.space):
                self._known.update(zip(new, self._evaluate(self.visible.views(new)), strict=True))
        return [self._known[key] for key in keys], place
