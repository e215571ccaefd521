"""Expected regret, estimated from simulated states and utterances."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from palter._core.display import Advance
from palter._core.tensors import distinct_rows, real
from palter.regret.method import Method, Tally
from palter.regret.variance_reduction import REPLICATES, Uniforms, averaging, sobol_uniforms
from palter.states.joints.joint import Joint

#: The entries of the uniforms that one batch of samples may hold.
_BATCH_ENTRIES = 1 << 21


#: The fewest samples on which to judge an error.
_FIRST_BATCH = 4096


@dataclass(frozen=True, eq=False)
class MonteCarlo(Method):
    """Draw a state, a policy and an utterance, until `samples` or until the error is on target.

    Draws come from uniforms by inversion, and the uniforms from the seed alone. So every cell of
    a sweep shares its random numbers, and the size of a batch changes nothing. If the variance is
    `reduced`, the uniforms are Sobol points, and regrets are averaged over the true state.
    """

    name = "monte_carlo"
    samples: int
    seed: int
    target_se: float | None
    reduced: bool = False

    def work(self) -> int:
        speaking = sum(getattr(each, "work", 0) for each in getattr(self.speaker, "channels", ()))
        utterances = math.prod(n + 1 for n in self.scorer.listener._language.slots.shape)
        return self._first_goal * speaking + self.scorer.work(self._first_goal, utterances)

    @property
    def _batch(self) -> int:
        return max(_BATCH_ENTRIES // (2 * len(self.world.space) + 1), 1024)

    @property
    def _first_goal(self) -> int:
        return self.samples if self.target_se is None else min(self.samples, _FIRST_BATCH)

    def run(self, advance: Advance) -> Tally:
        tally = Tally(self.scorer, self.tails, REPLICATES if self.reduced else 1)
        features, slots = len(self.world.space), len(self.scorer.listener._language.slots)
        source = sobol_uniforms if self.reduced else _random_uniforms
        uniforms = source(self.world, slots, self.seed)
        goal = self._first_goal
        averaged = self.reduced and averaging(self.scorer, self.world, self.speaker, goal)
        while (n := min(goal - tally.samples, self._batch)) > 0:
            for_states, for_speech = uniforms(n)
            states = self.world.sample(for_states)
            said = self.speaker.sample(states, for_speech)
            replicate = torch.arange(len(states))[:, None] % tally.sums.shape[-1]
            pairs, place = distinct_rows(torch.cat([states, said, replicate], -1))
            tally.samples += len(states)
            states, said = pairs[:, :features], pairs[:, features:-1]
            replicates = pairs[:, -1] if self.reduced else None
            tally.add(states, said, real(place.bincount()), replicates, averaged or None)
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

    def on_replica(self, number: int, samples: int) -> Self:
        return replace(super().on_replica(number, samples), samples=samples, target_se=None)


def _random_uniforms(world: Joint, slots: int, seed: int) -> Uniforms:
    for_states, for_speech = np.random.default_rng(seed).spawn(2)
    features = len(world.space)
    return lambda n: (
        real(for_states.random((n, features))),
        real(for_speech.random((n, 1 + slots))),
    )
