"""What a claim means: in each state it is false, true or unknown."""

import functools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core.errors import InputError
from palter._core.immutable import PicklesItsFields
from palter.states.factors import Factor
from palter.states.features import FeatureSpace, Scope, State
from palter.states.formula import Formula
from palter.states.functions import UserFunction, on_each
from palter.states.partition import Partition

#: A claim's truth values. It is unknown where it needs an empty cell, or divides by zero.
FALSE, TRUE, UNKNOWN = range(3)

#: Whether denying and asserting a claim is true, for each of its truth values.
SAID_TRULY = torch.tensor([[True, False, False], [False, True, False]])

_DENIED = torch.tensor([TRUE, FALSE, UNKNOWN])
#: In this order, "and" is the least of its parts and "or" the greatest, as in SQL.
_RANK = torch.tensor([0, 2, 1])
#: The most kinds of state that are listed to see whether two claims agree in them all.
_MOST_COMPARED = 4_000_000


class Claim(ABC):
    """Something that is said of a state, as one statement.

    A subclass supplies `index`, its truth value in any state; `kinds`, which says what that depends
    on; and `denied`.
    """

    kinds: Partition

    @abstractmethod
    def index(self, states: Tensor) -> Tensor:
        """`FALSE`, `TRUE` or `UNKNOWN` for each of `[..., feature]` states."""

    @abstractmethod
    def denied(self) -> "Claim":
        """The claim that is true where this one is false."""

    @property
    @abstractmethod
    def truth(self) -> Factor:
        """Whether denying it and asserting it are true, as booleans `[2, combination]`."""

    @property
    def scope(self) -> Scope:
        """The features that it is known to be about."""
        return self.kinds.scope


@dataclass(frozen=True, eq=False)
class FeatureClaim(PicklesItsFields, Claim):
    """A claim about the feature at `position`. `holds` says of which of its values it is true."""

    space: FeatureSpace
    position: int
    holds: Tensor

    @cached_property
    def kinds(self) -> Partition:  # type: ignore[override]
        return Partition(self.space, {self.position: (self.holds != self.holds[0]).long()})

    @property
    def scope(self) -> Scope:
        return (self.position,)

    @cached_property
    def _by_code(self) -> Tensor:
        return pad(self.holds.long(), (0, 1), value=UNKNOWN)  # `OMITTED` picks the last

    def index(self, states: Tensor) -> Tensor:
        return self._by_code[states[..., self.position]]

    def denied(self) -> "FeatureClaim":
        return replace(self, holds=~self.holds)

    @cached_property
    def truth(self) -> Factor:
        return Factor(self.scope, torch.stack([~self.holds, self.holds]))


@dataclass(frozen=True, eq=False)
class ComputedClaim(PicklesItsFields, Claim):
    """Any other claim. `function` gives its truth value in each of `[n, feature]` states."""

    kinds: Partition
    function: Callable[[Tensor], Tensor]
    #: The features that a user's function was seen to read, where `kinds` had to take in more.
    about: Scope = ()

    @property
    def scope(self) -> Scope:
        return self.about or self.kinds.scope

    def index(self, states: Tensor) -> Tensor:
        return self.function(states.reshape(-1, states.shape[-1])).reshape(states.shape[:-1])

    def denied(self) -> "ComputedClaim":
        return replace(self, function=self._opposite)

    def _opposite(self, states: Tensor) -> Tensor:
        return _DENIED[self.index(states)]

    @cached_property
    def truth(self) -> Factor:
        return Formula(self.kinds, (2,), self._said_truly)

    def _said_truly(self, states: Tensor) -> Tensor:
        return SAID_TRULY[:, self.index(states)]


def claim_of(kinds: Partition, function: Callable[[Tensor], Tensor]) -> Claim:
    """The claim with these truth values: a `FeatureClaim` if it can be, as engines prefer those."""
    if len(kinds.scope) == 1:
        found = function(Partition.whole(kinds.space, kinds.scope).states())
        if (found != UNKNOWN).all():
            return FeatureClaim(kinds.space, kinds.scope[0], found == TRUE)
    return ComputedClaim(kinds, function)


def joined(parts: Sequence[Claim], word: str) -> Claim:
    """The claim that all of the parts are true if `word` is "and", or that any is if it is "or"."""
    if len(parts) == 1:
        return parts[0]
    kinds = Partition.of_all(parts[0].kinds.space, (part.kinds for part in parts))
    return claim_of(kinds, functools.partial(_joined, tuple(parts), word))


def _joined(parts: Sequence[Claim], word: str, states: Tensor) -> Tensor:
    ranks = _RANK[torch.stack([part.index(states) for part in parts])]
    return _RANK[ranks.amin(0) if word == "and" else ranks.amax(0)]


def twins_among(claims: Mapping[str, Claim]) -> dict[str, tuple[str, bool]]:
    """Each claim that states an earlier one's fact: that one's label, and whether they agree.

    Twins are about the same features, and have the same or the opposite truth in every state.
    """
    alike = Counter(claim.kinds for claim in claims.values())
    firsts, twins = dict[tuple[Partition, bytes], tuple[str, bool]](), {}
    for label, claim in claims.items():
        kinds = claim.kinds
        if alike[kinds] == 1 or kinds.size > _MOST_COMPARED:
            continue
        truths = claim.index(kinds.states())
        first, agrees = firsts.setdefault((kinds, truths.byte().numpy().tobytes()), (label, True))
        if first != label:
            twins[label] = first, agrees
        else:
            firsts.setdefault((kinds, _DENIED[truths].byte().numpy().tobytes()), (label, False))
    return twins


def claim_of_function(function: Callable[[State], Any], space: FeatureSpace, label: str) -> Claim:
    """The claim that is true where a user's function says so."""
    evaluate = functools.partial(on_each, functools.partial(_answer, function, label))
    user = UserFunction(evaluate, space, f"The truth condition of {label!r}")
    return ComputedClaim(user.kinds, functools.partial(_answers, user), user.visible.read)


def _answer(function: Callable[[State], Any], label: str, state: State) -> int:
    answer = function(state)
    if isinstance(answer, int | np.bool_ | np.integer | Tensor) and answer in (0, 1):
        return int(answer)
    raise InputError(f"The truth condition of {label!r} must return True or False, not {answer!r}.")


def _answers(user: UserFunction[int | None], states: Tensor) -> Tensor:
    found, place = user(states)
    truths = [UNKNOWN if each is None else each for each in found]
    return torch.tensor(truths, dtype=torch.long)[place]
