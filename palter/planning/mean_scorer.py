"""What a pitch is worth to a speaker who faces an audience."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

from torch import Tensor

from palter._core.tensors import zeros
from palter.models.listeners.audience import Audience, Hearer
from palter.regret.scorer import Scorer
from palter.states.partition import Partition
from palter.states.utterance_set import UtteranceSet


@dataclass(frozen=True, eq=False, kw_only=True)
class MeanScorer(Scorer):
    """Scores the weighted mean of one reward over an audience. Its own fields are a member's."""

    members: tuple[Scorer, ...]
    weights: Sequence[float]

    @classmethod
    def over(cls, hearer: Hearer, scorers: Sequence[Scorer]) -> Scorer:
        """From a scorer for each member."""
        if not isinstance(hearer, Audience):
            return scorers[0]
        own = {each.name: getattr(scorers[0], each.name) for each in fields(Scorer)}
        return cls(**own, members=tuple(scorers), weights=hearer.weights.tolist())

    @property
    def cells(self) -> int:
        return self.members[0].cells

    @cached_property
    def rewarded(self) -> Partition:
        return Partition.of_all(self.listener._space, (each.rewarded for each in self.members))

    def _mean(self, measure: Callable[[Scorer], Tensor]) -> Tensor:
        pairs = zip(self.weights, self.members, strict=True)
        return sum((weight * measure(each) for weight, each in pairs if weight), zeros())

    def score_cells(self, states: Tensor, said: Tensor) -> Tensor:
        return self._mean(lambda each: each.score_cells(states, said))

    def score_menu(self, menu: UtteranceSet, states: Tensor) -> Tensor:
        return self._mean(lambda each: each.score_menu(menu, states))

    def in_batches(self, most: int) -> Iterator[Scorer]:
        for members in zip(*(each.in_batches(most) for each in self.members), strict=True):
            yield replace(self, members=members)

    def work(self, pairs: float, utterances: int | None = None) -> int:
        return sum(each.work(pairs, utterances) for each in self.members)
