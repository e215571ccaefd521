"""The error of anything that was approximated by particles.

Particles are drawn in `GROUPS` independent groups. Replica g is the same approximation with group
g left out and group g + 1 counted twice. Redoing a computation on every replica gives its standard
error by successive differences, however the particles entered it.
"""

from collections.abc import Callable, Sequence
from typing import Protocol, Self, TypeVar

import torch
from torch import Tensor

from palter._core.tensors import real

GROUPS = 10
REPLICAS = GROUPS - 1

#: A 95% interval reaches so many standard errors to each side.
Z = 1.96


class Approximable(Protocol):
    @property
    def replicas(self) -> Sequence[Self]:
        """Empty if the object is exact."""


A = TypeVar("A", bound=Approximable)


def replica(thing: A, number: int) -> A:
    return thing.replicas[number] if thing.replicas else thing


def group_weights() -> Tensor:
    """How many times each group counts in each replica, as `[replica, group]`."""
    identity = real(torch.eye(GROUPS))
    return 1 - identity[:-1] + identity[1:]


def standard_error(estimate: Tensor, redo: Callable[[int], Tensor]) -> Tensor:
    """The particles' standard error of `estimate`, where `redo(g)` computes it on replica g."""
    squares = torch.zeros_like(estimate)
    for number in range(REPLICAS):
        again = redo(number)
        squares += torch.where(again == estimate, 0.0, again - estimate) ** 2
    return (squares * GROUPS / (2 * REPLICAS)).sqrt()
