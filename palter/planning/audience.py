"""A distribution over types of listener."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from palter._algebra.language import Language
from palter._core import checks
from palter._core.errors import InputError
from palter.models.listener import Listener
from palter.models.population import shares_of, with_weights
from palter.models.stakes import Estimate

Listeners = Listener | Iterable[Listener] | Mapping[str, Listener]


@dataclass(frozen=True, eq=False)
class Audience:
    """Listeners who hear one language and choose among the same actions."""

    labels: tuple[str, ...]
    listeners: tuple[Listener, ...]
    weights: Tensor

    @classmethod
    def of(cls, listeners: Any, weights: Any) -> "Audience":
        listed = [listeners] if isinstance(listeners, Listener) else listeners
        listeners, weights = with_weights(listed, weights, "listeners")
        if not listeners:
            raise InputError("Give at least one listener.")
        first = next(iter(listeners.values()))
        for each in listeners.values():
            checks.instance(each, Listener, "Each listener", "Give weights apart, as weights=.")
            if each._space != first._space or each.vocabulary != first.vocabulary:
                raise InputError(
                    "The listeners need one vocabulary, and the same features in order."
                )
            if _actions(each) != _actions(first):
                raise InputError("The listeners' tasks need the same actions, in the same order.")
        labels = tuple(map(str, listeners))
        return cls(labels, tuple(listeners.values()), shares_of(weights, listeners, "listeners"))

    @property
    def language(self) -> Language:
        return self.listeners[0]._language

    @property
    def estimates(self) -> bool:
        return isinstance(self.listeners[0]._stakes(), Estimate)


def _actions(listener: Listener) -> Any:
    return getattr(listener._stakes(), "actions", type(listener._stakes()))
