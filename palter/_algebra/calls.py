"""Calling a user's function on every state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from palter._algebra.features import FeatureSpace, State
from palter._algebra.statistics import Statistic
from palter._algebra.tensors import real
from palter._core import checks
from palter._core.errors import unknown
from palter._core.limits import require_calls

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

    def checked(state: State) -> list[float]:
        return [checks.number(value, what) for value in function(state)]

    table = real(on_every_state(checked, space, what, rows))
    return Statistic.of_table(space, table.T.contiguous())
