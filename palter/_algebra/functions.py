"""Calling a user's function on every state that it can tell apart."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from palter._algebra.factors import Factor
from palter._algebra.features import FeatureSpace, State
from palter._algebra.statistics import Statistic
from palter._algebra.tensors import real
from palter._core import checks
from palter._core.errors import unknown
from palter._core.limits import MAX_CALLS, require_calls

T = TypeVar("T")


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


def on_every_state(
    function: Callable[[State], T], space: FeatureSpace, what: str, width: int = 1
) -> list[T]:
    """A function's result in each state, where each takes `width` calls of a user's function."""
    require_calls(width * space.size(), what)
    space.require_table(4 * width, what)
    with naming_features(space):
        return [function(state) for state in space.each_state()]


def statistic_of(
    function: Callable[[State], list[Any]], space: FeatureSpace, what: str, rows: int = 1
) -> Statistic:
    """Tabulate a function that gives `rows` finite numbers for a state."""
    return Statistic.of_factor(space, factor_of(function, space, what, rows))


def factor_of(
    function: Callable[[State], list[Any]], space: FeatureSpace, what: str, rows: int = 1
) -> Factor:
    """The same as a `[row, combination]` table over all the features.

    Where states are many, it is over one feature alone if the function reads no other.
    """

    def checked(state: State) -> list[float]:
        return [checks.number(value, what) for value in function(state)]

    if space.has_numbers or rows * space.size() > MAX_CALLS:
        if found := _of_one_feature(checked, space):
            return found
        advice = "Let it read just one feature, which may be a new column, or use fewer features."
        require_calls(rows * space.size(), what, advice)
    table = real(on_every_state(checked, space, what, rows))
    return Factor(space.everything, table.T.contiguous())


def _of_one_feature(function: Callable[[State], list[float]], space: FeatureSpace) -> Factor | None:
    """The function's table over the one feature that it reads, or `None` if it reads more."""
    position = 0
    for _ in range(2):  # The first try may only show which feature it wants.
        name, values = space[position].name, space[position].values
        try:
            with naming_features(space):
                table = real([function(_OneCell(space, name, value)) for value in values])
        except _ReadMore as more:
            position = more.position
        except (TypeError, AttributeError):  # It needs a real dict, or has a fault of its own.
            break
        else:
            return Factor((position,), table.T.contiguous())
    return None


class _ReadMore(BaseException):
    """A function asked for another feature. Its own `except Exception` does not catch this."""

    def __init__(self, position: int) -> None:
        self.position = position


class _OneCell(Mapping[str, Any]):
    """A state that has all the names, and stops a function that asks for any value but one."""

    def __init__(self, space: FeatureSpace, name: str, value: Any) -> None:
        self._names, self._name, self._value = space.names, name, value

    def __getitem__(self, name: str) -> Any:
        if name != self._name:
            raise _ReadMore(self._names[name])
        return self._value

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
