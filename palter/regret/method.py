"""The outer expectation, over real states and utterances: exactly, or by Monte Carlo."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from palter._algebra.joints.joint import Joint
from palter._algebra.likelihood import Likelihood
from palter._algebra.replicas import replica
from palter._algebra.tensors import BLOCK, distinct_rows, real, zeros
from palter._core.display import Advance
from palter._core.errors import InputError
from palter.inference.engines.engine import Truth
from palter.models.speakers import Sampler
from palter.regret.rewards import THRESHOLD
from palter.regret.scorer import Scorer

QUANTITIES = ("regret", "harm", "p_deceptive", "p_misleading_truth")

#: The entries of the uniforms that one batch of samples may hold.
_BATCH_ENTRIES = 1 << 21
#: The fewest samples on which to judge an error.
_FIRST_BATCH = 4096


class Tally:
    """Running weighted sums of each quantity, as `[quantity, cell, reward]`."""

    def __init__(self, scorer: Scorer, tails: bool) -> None:
        self._scorer, self._tails = scorer, tails
        shape = (len(QUANTITIES) if tails else 1, scorer.assumed.cells, len(scorer.rules))
        self.sums, self.squares, self.impossible = zeros(*shape), zeros(*shape), zeros(shape[1])
        #: How many samples the weights count, or 0 if they are probabilities.
        self.samples = 0

    def add(self, states: Tensor, said: Tensor, weights: Tensor) -> None:
        """Add pairs with weights above zero."""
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
                deceptive = real(regrets > THRESHOLD)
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
    """One expectation, ready to be quoted and run."""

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
        """The same work as gave the `first` tally, on a replica of every approximation."""
        return replace(
            self,
            scorer=replica(self.scorer, number),
            world=replica(self.world, number),
            speaker=replica(self.speaker, number),
        )


@dataclass(frozen=True, eq=False)
class Exact(Method):
    """A mean needs only each utterance's totals. Tails and a user's reward need every pair."""

    name = "exact"
    speaker: Likelihood

    @property
    def _by_pairs(self) -> bool:
        return self.tails or self.scorer.pointwise or not self.scorer.planner.surveys

    def _states(self) -> Tensor:
        space = self.world.space
        space.require_table(2 * len(space))
        return space.states(self.world.table.nonzero()[:, 0])

    def seconds(self) -> float:
        speaker = self.speaker.used()
        if not self._by_pairs:
            return self.scorer.seconds(speaker.size, 0, Truth(self.world, speaker))
        pairs = float(speaker.count_possible(self._states()).sum())
        blocks = math.ceil(pairs / (BLOCK // 2))
        each = self.scorer.seconds(min(int(pairs / blocks), speaker.size), pairs / blocks)
        return blocks * each + 2e-8 * pairs * speaker.members * len(speaker.channels)

    def run(self, advance: Advance) -> Tally:
        tally, speaker = Tally(self.scorer, self.tails), self.speaker.used()
        if not self._by_pairs:
            utterances = speaker.size
            for case in self.scorer.survey(Truth(self.world, speaker)):
                tally.sums[0] += self.scorer.regrets(case)[..., 0]
                for cell in case.after.posteriors.cells_with_impossible:
                    tally.impossible[cell] += case.survey.mass[case.after.impossible[cell]].sum()
                advance(case.after.shape[1] / utterances)
            return tally
        states = self._states()
        probs = self.world.table[self.world.space.index(states)]
        pairs = float(speaker.count_possible(states).sum())
        for rows, said in speaker.possible(states):
            weights = probs[rows] * speaker.log_prob(states[rows], said)[0].exp()
            kept = weights > 0
            tally.add(states[rows[kept]], said[kept], weights[kept])
            advance(len(rows) / pairs)
        return tally


@dataclass(frozen=True, eq=False)
class MonteCarlo(Method):
    """Draw a state, a policy and an utterance, until `samples` or until the error is on target.

    Draws come from uniforms by inversion, and the uniforms from the seed alone. So every cell of
    a sweep shares its random numbers, and the size of a batch changes nothing.
    """

    name = "monte_carlo"
    samples: int
    seed: int
    target_se: float | None

    def seconds(self) -> float:
        samples = self.samples if self.target_se is None else _FIRST_BATCH
        batch = min(samples, self._batch)
        distinct = min(batch, math.prod(n + 1 for n in self.scorer.listener._language.slots.shape))
        speaking = getattr(self.speaker, "seconds", 0.0)
        return samples * (speaking + self.scorer.seconds(distinct, batch) / batch)

    @property
    def _batch(self) -> int:
        return max(_BATCH_ENTRIES // (2 * len(self.world.space) + 1), 1024)

    def run(self, advance: Advance) -> Tally:
        tally = Tally(self.scorer, self.tails)
        features, slots = len(self.world.space), len(self.scorer.listener._language.slots)
        for_states, for_speech = np.random.default_rng(self.seed).spawn(2)
        goal = self.samples if self.target_se is None else min(self.samples, _FIRST_BATCH)
        while n := min(goal - tally.samples, self._batch):
            states = self.world.sample(real(for_states.random((n, features))))
            said = self.speaker.sample(states, real(for_speech.random((n, 1 + slots))))
            pairs, place = distinct_rows(torch.cat([states, said], -1))
            tally.samples += n
            tally.add(pairs[:, :features], pairs[:, features:], real(place.bincount()))
            if self.target_se is not None:
                goal = self._needed(tally, self.target_se)
            advance(n / goal)
        return tally

    def _needed(self, tally: Tally, target: float) -> int:
        """The samples that the error so far calls for, with a tenth to spare."""
        excess = float(tally.error[0].max()) / target
        if excess <= 1:
            return tally.samples
        return math.ceil(min(self.samples, 1.1 * tally.samples * excess**2))

    def on_replica(self, number: int, first: Tally) -> Self:
        return replace(super().on_replica(number, first), samples=first.samples, target_se=None)
