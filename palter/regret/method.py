"""What the two ways of taking an expected regret share: their contract, and their running sums."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from torch import Tensor

from palter._algebra.joints.joint import Joint
from palter._algebra.replicas import replica
from palter._algebra.tensors import real, zeros
from palter._core.display import Advance
from palter._core.errors import InputError
from palter.models.speakers import Sampler
from palter.regret.scorer import Scorer

QUANTITIES = ("regret", "harm", "p_deceptive", "p_misleading_truth")


class Tally:
    """Running weighted sums of each quantity, as `[quantity, cell, reward]`."""

    def __init__(self, scorer: Scorer, tails: bool) -> None:
        self._scorer, self._tails = scorer, tails
        shape = (len(QUANTITIES) if tails else 1, scorer.assumed.cells, len(scorer.rules))
        self.sums, self.squares, self.impossible = zeros(*shape), zeros(*shape), zeros(shape[1])
        #: How many samples the weights count, or 0 if they are probabilities.
        self.samples = 0

    def add(self, states: Tensor, said: Tensor, weights: Tensor) -> None:
        """Score `n` pairs of a state and an utterance, and add them with their positive weights."""
        language = self._scorer.listener._language
        honest = weights * ~language.lies(states, said).any(-1) if self._tails else weights
        for scored in self._scorer.score(states, said):
            weight, regrets = weights[scored.pairs], scored.regrets
            self.impossible += real(scored.impossible) @ weight
            for i, values in enumerate(
                [regrets, regrets.clamp(min=0)] if self._tails else [regrets]
            ):
                self.sums[i] += values @ weight
                if self.samples:
                    self.squares[i] += values.square() @ weight
            if self._tails:
                deceptive = real(regrets > self._scorer.thresholds)
                for i, chosen in ((2, weight), (3, honest[scored.pairs])):
                    self.sums[i] += deceptive @ chosen
                    self.squares[i] = self.sums[i]

    @property
    def mean(self) -> Tensor:
        if self.sums.isnan().any():
            raise InputError("A reward's regret is +inf in some states and -inf in others.")
        return self.sums / (self.samples or 1)

    @property
    def error(self) -> Tensor:
        """The sampling error, which is 0 for an exact or an infinite mean."""
        if not self.samples:
            return torch.zeros_like(self.sums)
        variance = (self.squares / self.samples - self.mean**2).clamp(min=0)
        return torch.where(self.mean.isinf(), 0.0, variance / (self.samples - 1)).sqrt()


@dataclass(frozen=True, eq=False)
class Method(ABC):
    """A way to take one expectation over the real `world` and `speaker`.

    A subclass supplies its `name`, the `seconds` that it would take, by which `method="auto"`
    chooses, and `run`, which does the work.
    """

    name: ClassVar[str]
    scorer: Scorer
    world: Joint
    speaker: Sampler
    tails: bool

    @abstractmethod
    def seconds(self) -> float: ...

    @abstractmethod
    def run(self, advance: Advance) -> Tally: ...

    @property
    def approximate(self) -> bool:
        return bool(self.scorer.replicas or self.world.replicas or self.speaker.replicas)

    def on_replica(self, number: int, first: Tally) -> Self:
        """The work that gave the `first` tally, to be done again on replicas of the nouns."""
        return replace(
            self,
            scorer=replica(self.scorer, number),
            world=replica(self.world, number),
            speaker=replica(self.speaker, number),
        )
