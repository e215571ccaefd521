"""Calling a user's function of the state, and finding out which features it reads.

A table of prices and areas has far too many states to list. But a function that reads two columns
needs only one call for each pair of their values that occurs. So the function is shown only the
features that it is known to read. If it asks for another, that feature is added, and the work that
depended on the shorter list starts again.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, NoReturn, TypeVar, cast

from torch import Tensor

from palter._algebra.features import OMITTED, FeatureSpace, Scope, State
from palter._algebra.partition import Partition, ReadMore, until_settled
from palter._algebra.tensors import distinct_rows
from palter._core.errors import unknown
from palter._core.limits import require_calls, require_memory

T = TypeVar("T")

#: Stands in a state for the value of a feature that the function has not asked for.
_HIDDEN = object()


class _ReadEmptyCell(BaseException):
    """A function asked for a cell that is empty, so it has no result in that state."""


@contextmanager
def naming_features(space: FeatureSpace) -> Iterator[None]:
    """Turn the `KeyError` of a misspelt feature in a user's function into a suggestion."""
    try:
        yield
    except KeyError as error:
        key = error.args[0] if error.args else None
        values = {value for feature in space for value in feature.values}
        if isinstance(key, str) and key not in space.names and key not in values:
            raise unknown("feature", key, space.names) from error
        raise


class Reads:
    """The `scope` of features that a user's function has been seen to read. It only ever grows.

    With `shows_gaps`, the function sees an empty cell as NaN for a number, and otherwise as `None`.
    """

    def __init__(self, space: FeatureSpace, scope: Scope = (), shows_gaps: bool = False) -> None:
        self.space, self.scope, self.shows_gaps = space, scope, shows_gaps

    @classmethod
    def of_speaker(cls, space: FeatureSpace) -> "Reads":
        """A speaker sees empty cells, and where states are few it is given the whole of each."""
        return cls(space, space.everything if space.listable else (), shows_gaps=True)

    def views(self, cells: Iterable[Sequence[int]]) -> Iterator[State]:
        """What the function is shown of some states, given their codes within the `scope`."""
        features = [self.space[i] for i in self.scope]
        hidden = dict.fromkeys(self.space.names, _HIDDEN)
        for codes in cells:
            values = {
                f.name: f.values[code] if code != OMITTED else math.nan if f.number else None
                for f, code in zip(features, codes, strict=True)
            }
            if not self.shows_gaps and OMITTED in codes:
                values |= {f.name: _HIDDEN for f, c in zip(features, codes, strict=True) if c < 0}
            elif len(values) == len(hidden):
                yield values
                continue
            yield _Watched(hidden | values, self)

    def ask(self, names: Iterable[str]) -> NoReturn:
        """Stop the function, which wants the values of some features that it was not shown."""
        wider = tuple(sorted({*self.scope, *map(self.space.names.__getitem__, names)}))
        if wider == self.scope:
            raise _ReadEmptyCell
        self.scope = wider
        raise ReadMore


class _Watched(dict[str, Any]):
    """A state with some values hidden, which reports any attempt to use one of them."""

    def __init__(self, values: dict[str, Any], reads: Reads) -> None:
        super().__init__(values)
        self._reads = reads

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        return self._reads.ask([name]) if value is _HIDDEN else value

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        """With this defined, `dict(state)` and `**state` fetch each value by `__getitem__`."""
        return super().__iter__()

    def __copy__(self) -> "_Watched":
        return _Watched(dict(dict.items(self)), self._reads)

    def _read_all(self, *args: Any) -> NoReturn:
        self._reads.ask(self._reads.space.names)

    values = items = copy = pop = popitem = setdefault = _read_all
    __eq__ = __ne__ = __or__ = __ror__ = __repr__ = __reduce_ex__ = _read_all


def known_values(state: State) -> dict[str, Any]:
    """The values that a function was shown, for a message."""
    return {
        name: value
        for name, value in dict.items(cast(dict[str, Any], state))
        if value is not _HIDDEN
    }


def or_none(function: Callable[..., T], *arguments: Any) -> T | None:
    """Call a user's function on a state, and give `None` if it needs a cell that is empty."""
    try:
        return function(*arguments)
    except _ReadEmptyCell:
        return None


def on_each(function: Callable[[State], T], states: Iterable[State]) -> list[T | None]:
    """`or_none` in each of some states."""
    return [or_none(function, state) for state in states]


class UserFunction(Generic[T]):
    """A user's function, which is called once for each distinct combination of the cells it reads.

    `evaluate` gives the result in each of some states. Each takes `calls` calls of the user's code.
    """

    def __init__(
        self,
        evaluate: Callable[[Iterable[State]], list[T]],
        reads: Reads,
        what: str,
        calls: int = 1,
    ) -> None:
        self._evaluate, self.reads, self._what, self._calls = evaluate, reads, what, calls
        self._known: dict[tuple[int, ...], T] = {}

    @property
    def kinds(self) -> Partition:
        """Kinds of state, within each of which it has one result."""
        return Partition(self.reads.space, {}, (self,))

    def __call__(self, states: Tensor) -> tuple[list[T], Tensor]:
        """The distinct results in `[n, feature]` states, and each state's place among them."""
        return until_settled(lambda: self.try_on(states))

    @property
    def scope(self) -> Scope:
        return self.reads.scope

    def try_on(self, states: Tensor) -> tuple[list[T], Tensor]:
        """The same, for states that are real only within the scope. It may raise `ReadMore`."""
        cells, place = distinct_rows(states[:, list(self.reads.scope)])
        keys = list(map(tuple, cells.tolist()))
        # The keys of a narrower scope are shorter, so they are never mistaken for these.
        if new := [key for key in keys if key not in self._known]:
            calls = self._calls * len(new)
            require_calls(calls, self._what)
            require_memory(4 * calls, f"{self._what} in {len(new):,} states", "Use fewer features.")
            with naming_features(self.reads.space):
                self._known.update(zip(new, self._evaluate(self.reads.views(new)), strict=True))
        return [self._known[key] for key in keys], place
