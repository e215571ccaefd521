"""Several kinds of listener who hear one pitch."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import FrozenDict, Immutable
from palter._core.tensors import real
from palter.models.listeners.listener import Listener
from palter.models.speakers.population import shares_of, with_weights

#: The label of the weighted mean over an audience's members.
EVERYONE = "everyone"


class Audience(Immutable):
    """Listeners who all hear the same pitch, such as the kinds of shopper that one advert reaches.

    They may differ in their priors, doubts and tasks. An audience stands for a listener in
    `best_speaker`, `expected_regret`, `sweep`, `compare_speakers`, `turning_points`,
    `rank_disclosures` and `plan`. A speaker's goal is then its weighted mean over the members.
    Results gain the dimension or index level `listener`, with each label and "everyone".

    Args:
        listeners: `{label: listener}`. They need one vocabulary, and the same features.
        weights: The size of each group, by label or in order. By default they are equal.

    Example:
        >>> import palter as pt
        >>> prior = pt.TablePrior(["painted", "sound"], [0.4, 0.1, 0.1, 0.4])
        >>> buyer = pt.Listener(prior, epsilon=0, task=pt.AcceptTask(["sound"], baseline=0.6))
        >>> crowd = pt.Audience({"trusting": buyer, "wary": buyer.replace(epsilon=0.45)}, [1, 3])
        >>> found = pt.expected_regret(crowd, pt.best_speaker(crowd), rewards="task")
        >>> found["regret"].sel(reward="task").to_series().round(3).to_dict()
        {'trusting': 0.1, 'wary': 0.0, 'everyone': 0.025}
    """

    def __init__(
        self,
        listeners: Mapping[str, Listener] | Iterable[Listener],
        weights: ArrayLike | Mapping[str, float] | None = None,
    ) -> None:
        given, weights = with_weights(listeners, weights, "listeners")
        if not given:
            raise InputError("Give at least one listener.")
        if EVERYONE in given:
            raise InputError(f"The label {EVERYONE!r} is kept for the mean. Choose another.")
        first = next(iter(given.values()))
        for label, each in given.items():
            checks.instance(each, Listener, "Each listener", "Give weights apart, as weights=.")
            if each._space != first._space:
                raise InputError(
                    f"The listeners need the same features in order, unlike {label!r}."
                )
            if each.vocabulary != first.vocabulary:
                raise InputError(f"The listeners need one vocabulary, but {label!r} has another.")
        self.listeners = FrozenDict({str(label): each for label, each in given.items()})
        self.weights = checks.distribution(shares_of(weights, given, "listeners"), "weights")

    def replace(self, **changes: Any) -> "Audience":
        """The audience with some arguments of every listener changed, as by `Listener.replace`."""
        return self._each(lambda member: member.replace(**changes))

    @property
    def _members(self) -> tuple[Listener, ...]:
        return tuple(self.listeners.values())

    def _each(self, change: Callable[[Listener], Listener]) -> "Audience":
        return self._with(listeners=FrozenDict({n: change(m) for n, m in self.listeners.items()}))

    @property
    def _labels(self) -> list[str]:
        return [*self.listeners, EVERYONE]

    def _with_everyone(self, values: Tensor, dim: int = 0) -> Tensor:
        """Values for each member along a dimension, followed by their weighted mean."""
        weights = real(self.weights)
        mean = values.movedim(dim, -1)[..., weights > 0] @ weights[weights > 0]
        return torch.cat([values, mean.unsqueeze(dim)], dim)


#: One listener, or an audience of them.
Hearer = Listener | Audience
Listeners = Hearer | Iterable[Listener] | Mapping[str, Listener]


def members_of(hearer: Any) -> tuple[Listener, ...]:
    """Check a `listener` argument that may be an audience, and give its members."""
    if not isinstance(hearer, Audience):
        checks.instance(hearer, Listener, "listener")
    return hearer._members


def types_of_listener(listeners: Any, weights: Any) -> Audience:
    """The listeners of whom a speaker faces one, so that they need the same actions."""
    if isinstance(listeners, Audience):
        weights = listeners.weights if weights is None else weights
        listeners = listeners.listeners
    audience = Audience([listeners] if isinstance(listeners, Listener) else listeners, weights)
    if len({getattr(m._stakes(), "actions", type(m._stakes())) for m in audience._members}) > 1:
        raise InputError("The listeners' tasks need the same actions, in the same order.")
    return audience
