"""Expected regret, estimated from simulated states and utterances."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from palter._algebra.tensors import distinct_rows, real
from palter._core.display import Advance
from palter.models.speakers import Sampler
from palter.regret.costs import seconds_to_score
from palter.regret.method import Method, Tally

#: The entries of the uniforms that one batch of samples may hold.
_BATCH_ENTRIES = 1 << 21


#: The fewest samples on which to judge an error.
_FIRST_BATCH = 4096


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
        return samples * (
            seconds_to_speak(self.speaker) + seconds_to_score(self.scorer, distinct, batch) / batch
        )

    @property
    def _batch(self) -> int:
        return max(_BATCH_ENTRIES // (2 * len(self.world.space) + 1), 1024)

    @property
    def _first_goal(self) -> int:
        return self.samples if self.target_se is None else min(self.samples, _FIRST_BATCH)

    def run(self, advance: Advance) -> Tally:
        tally = Tally(self.scorer, self.tails)
        features, slots = len(self.world.space), len(self.scorer.listener._language.slots)
        for_states, for_speech = np.random.default_rng(self.seed).spawn(2)
        goal = self._first_goal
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


def seconds_to_speak(speaker: Sampler) -> float:
    """How long a speaker who searches afresh in each state takes over one."""
    return sum(getattr(channel, "seconds", 0.0) for channel in getattr(speaker, "channels", ()))
