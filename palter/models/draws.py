"""Draws from a fit's posterior."""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import Immutable

T = TypeVar("T")


class Draws(Immutable, Sequence[T], Generic[T]):
    """Speakers, priors or listeners, of which one is right but it is not known which.

    `expected_regret` and `sweep` take these in place of the one noun, and add a `draw` dimension.
    Several `Draws` in one call are paired by position.

    Args:
        items: The nouns, which are equally likely.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["big"], baseline=0.6))
        >>> sellers = pt.Draws([pt.NoisySpeaker(lie=0.1), pt.NoisySpeaker(lie=0.2)])
        >>> pt.expected_regret(buyer, sellers).sizes["draw"]
        2
    """

    def __init__(self, items: Iterable[T]) -> None:
        self.items = checks.sequence(items, "The draws")
        if not self.items:
            raise InputError("Give at least one draw.")

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, which: Any) -> Any:
        return Draws(self.items[which]) if isinstance(which, slice) else self.items[which]

    def given(self, **covariates: Any) -> "Draws[Any]":
        """Draws of a `TorchSpeaker`, with some of its inputs fixed.

        Args:
            **covariates: As for `TorchSpeaker.given`.
        """
        if not all(hasattr(each, "given") for each in self.items):
            raise InputError("Only a TorchSpeaker has covariates to be given.")
        return Draws(each.given(**covariates) for each in self.items)

    def __repr__(self) -> str:
        return f"Draws({len(self):,} × {type(self.items[0]).__name__})"
