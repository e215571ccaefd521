"""Classes that earlier releases pickled. On being unpickled, each becomes what has replaced it."""

import functools
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from palter._algebra.claims.claim import ComputedClaim
from palter._algebra.factors import Factor
from palter._algebra.language import Language, Slot
from palter._algebra.partition import Partition
from palter.models.kinds import Kinds
from palter.models.table_speaker import TableSpeaker


class _Replaced:
    def __setstate__(self, state: dict[str, Any]) -> None:
        new = self.today(state)
        self.__class__ = type(new)
        vars(self).update(vars(new))

    def today(self, state: dict[str, Any]) -> Any:
        """The object that has the same meaning now."""
        raise NotImplementedError


class Statements(_Replaced):
    def today(self, state: dict[str, Any]) -> Language:
        return Language(state["space"])


class ClaimSlots(_Replaced):
    def today(self, state: dict[str, Any]) -> Language:
        return Language(state["space"], state["each"], state["labels"], type(self) is Overheard)


class Overheard(ClaimSlots):
    pass


class Sentences(_Replaced):
    def today(self, state: dict[str, Any]) -> Language:
        space, rows = state["space"], zip(state["sentences"], state["table"].long(), strict=True)
        truths = {text: Factor(space.everything, row) for text, row in rows}
        claims = {
            text: ComputedClaim(Partition.whole(space), functools.partial(truth.at, space=space))
            for text, truth in truths.items()
        }
        return Language(space, (Slot.of_sentences(space, claims),))


class Hearsay:
    """What a belief kept of the claims that it overheard. Its turns hold the same."""


class KindTableSpeaker(_Replaced):
    def today(self, state: dict[str, Any]) -> TableSpeaker:
        return by_classes(**{name: each for name, each in state.items() if name[0] != "_"})


def by_classes(classes: Mapping[str, ArrayLike], **table: Any) -> TableSpeaker:
    """The speaker that a pickle or a file of version 2 calls a `KindTableSpeaker`."""
    return TableSpeaker(**table, kinds=Kinds(classes))
