"""Expected regret, summed exactly over the real states and utterances."""

import contextlib
import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from palter._algebra.claim_slots import ClaimSlots
from palter._algebra.likelihood import Likelihood
from palter._algebra.tensors import BLOCK
from palter._core.display import Advance
from palter._core.errors import TooLargeError
from palter.regret.decision_tails import DecisionTails
from palter.regret.method import Method, Tally
from palter.regret.scorer import Scorer


@dataclass(frozen=True, eq=False)
class Exact(Method):
    """Sums by utterance where it can, and otherwise takes each kind of state with each one."""

    name = "exact"
    speaker: Likelihood

    @cached_property
    def _spoken(self) -> Likelihood:
        return self.speaker.used()

    @cached_property
    def _surveyor(self) -> Scorer:
        return replace(self.scorer, tabulates=True) if self.tails else self.scorer

    @cached_property
    def _kinds(self) -> tuple[Tensor, Tensor]:
        """A state of each kind that the speaker or a reward tells apart, and its probability."""
        kinds = self.scorer.kinds
        return self.world.kinds(kinds if kinds.is_whole else kinds & self._spoken.told_apart)

    @cached_property
    def _plan(self) -> tuple[float, bool]:
        """The seconds that it takes, and whether it is by a survey."""
        by_utterance = not self.tails or DecisionTails.serves(self.scorer)
        if not (by_utterance and self._surveyor.can_survey(self.world, self._spoken)):
            return self._seconds_by_pairs(), False
        seconds = self._surveyor.seconds_to_survey(self.world, self._spoken)
        if seconds > 1 and isinstance(self.scorer.listener._language, ClaimSlots):
            with contextlib.suppress(TooLargeError):
                return min((seconds, True), (self._seconds_by_pairs(), False))
        return seconds, True

    def _seconds_by_pairs(self) -> float:
        speaker = self._spoken
        pairs = float(speaker.count_possible(self._kinds[0]).sum().clamp(max=1e200))
        blocks = math.ceil(pairs / (BLOCK // 2))
        each = self.scorer.seconds(min(int(pairs / blocks), speaker.size), pairs / blocks)
        return blocks * each + 2e-8 * pairs * speaker.members * len(speaker.channels)

    def seconds(self) -> float:
        return self._plan[0]

    def run(self, advance: Advance) -> Tally:
        tally, speaker = Tally(self.scorer, self.tails), self._spoken
        if self._plan[1]:
            tails = DecisionTails.of(self._surveyor) if self.tails else []
            for case in self._surveyor.survey(self.world, speaker):
                if self.tails:
                    tally.sums += torch.stack([each.sums(case) for each in tails], -1)
                else:
                    tally.sums[0] += self.scorer.regrets(case)[..., 0]
                for cell in case.after.posteriors.cells_with_impossible:
                    tally.impossible[cell] += case.survey.mass[case.after.impossible[cell]].sum()
                advance(case.after.shape[1] / speaker.size)
            return tally
        states, probs = self._kinds
        pairs = float(speaker.count_possible(states).sum())
        for rows, said in speaker.possible(states):
            weights = probs[rows] * speaker.log_prob(states[rows], said)[0].exp()
            kept = weights > 0
            tally.add(states[rows[kept]], said[kept], weights[kept])
            advance(len(rows) / pairs)
        return tally
