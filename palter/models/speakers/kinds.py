"""The kinds of state for which a `TableSpeaker` has rows, where states are too many to list."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from palter._core.immutable import FrozenDict, Immutable, memoised_recently
from palter.models.speakers.speaker import Speaker
from palter.states.claims.claim import UNKNOWN, Claim
from palter.states.claims.parser import parse_claim
from palter.states.features import OMITTED, FeatureSpace
from palter.states.language import Language
from palter.states.partition import Partition


class Kinds(Immutable):
    """Two states are of one kind if the same things can truly be said of them, the same `claims`
    are true of them, and their values are in the same `classes`.

    Args:
        classes: For some features, the number of each value's class. A new number is in the class
            of the next one below it.
        examples: A state of each kind, as the positions of its values. By default there is a kind
            for each combination of classes, and the first feature varies slowest.
        claims: More claims whose truth tells kinds apart, such as a listener's wants.
        otherwise: Who speaks in a state of no listed kind. By default nothing is said there.
    """

    def __init__(
        self,
        classes: Mapping[str, ArrayLike],
        examples: ArrayLike | None = None,
        claims: Iterable[str] = (),
        otherwise: Speaker | None = None,
    ) -> None:
        self.classes = FrozenDict({name: np.array(each) for name, each in classes.items()})
        self.examples = None if examples is None else np.array(examples)
        self.claims, self.otherwise = tuple(claims), otherwise

    def _states(self, own: FeatureSpace, space: FeatureSpace) -> Tensor:
        """The examples, which are written in `own`, as states of `space`."""
        if self.examples is None:
            states = self._partition(own, own).states()
        else:
            states = torch.tensor(self.examples).reshape(-1, len(own))
        matches = space.matching(own, "The speaker")
        columns = [torch.tensor(to).argsort()[-own.shape[i] :][states[:, i]] for i, to in matches]
        return torch.stack(columns, 1)

    def _partition(self, own: FeatureSpace, space: FeatureSpace) -> Partition:
        """The classes, which are written for the values of `own`, over those of `space`."""
        matches, classes = space.matching(own, "The speaker"), {}
        for name, given in self.classes.items():
            places = torch.tensor(matches[space.position(name)][1])
            if (places == OMITTED).any():
                places = places.cummax(0).values.clamp(min=0)
            classes[space.position(name)] = torch.tensor(given)[places]
        return Partition(space, classes)

    @memoised_recently
    def _bind(self, own: FeatureSpace, language: Language) -> "BoundKinds":
        claims = [claim for slot in language.given for claim in slot.claims]
        claims += [parse_claim(text, language.space) for text in self.claims]
        return BoundKinds(self._partition(own, language.space), tuple(claims))


@dataclass(frozen=True, eq=False)
class BoundKinds:
    """`Kinds` over one listener's features."""

    classes: Partition
    claims: tuple[Claim, ...]

    @property
    def state_partition(self) -> Partition:
        return Partition.of_all(self.classes.space, [self.classes, *(c.kinds for c in self.claims)])

    def keys(self, states: Tensor) -> Tensor:
        """`[n, ·]` codes that are equal for states of one kind, with `OMITTED` for an unknown."""
        truths = [claim.index(states)[:, None] for claim in self.claims]
        known = (each.masked_fill(each == UNKNOWN, OMITTED) for each in truths)
        return torch.cat([self.classes.classes_of(states), *known], 1)
