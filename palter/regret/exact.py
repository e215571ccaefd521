"""Expected regret, summed exactly over the real states and utterances."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from palter._algebra.claim_slots import ClaimSlots
from palter._algebra.likelihood import Likelihood
from palter._algebra.partition import Partition
from palter._algebra.tensors import BLOCK, zeros
from palter._core.display import Advance
from palter._core.errors import TooLargeError
from palter._core.limits import require_time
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
    def kinds(self) -> Partition:
        """The kinds of state that the speaker or a reward tells apart."""
        kinds = self.scorer.kinds
        return kinds if kinds.is_whole else kinds & self._spoken.told_apart

    @cached_property
    def states(self) -> tuple[Tensor, Tensor]:
        """A state of each kind that is possible, and its probability."""
        return self.world.kinds(self.kinds)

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
        pairs = float(speaker.count_possible(self.states[0]).sum().clamp(max=1e200))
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
        states, probs = self.states
        for rows, said, chances in self._pairs(advance):
            kept = (weights := probs[rows] * chances) > 0
            tally.add(states[rows[kept]], said[kept], weights[kept])
        return tally

    def by_state(self, advance: Advance) -> Tensor:
        """The expected regret in each of the `states`, as `[cell, reward, state]`."""
        states = self.states[0]
        require_time(self._seconds_by_pairs(), "The regret in each state", "Use fewer features.")
        found = zeros(self.scorer.assumed.cells, len(self.scorer.rules), len(states))
        for rows, said, chances in self._pairs(advance):
            rows, said, chances = (each[chances > 0] for each in (rows, said, chances))
            for scored in self.scorer.score(states[rows], said):
                found.index_add_(2, rows[scored.pairs], scored.regrets * chances[scored.pairs])
        return found

    def _pairs(self, advance: Advance) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Blocks of a row of `states`, an utterance, and the probability of saying it there."""
        speaker, states = self._spoken, self.states[0]
        pairs = float(speaker.count_possible(states).sum())
        for rows, said in speaker.possible(states):
            yield rows, said, speaker.log_prob(states[rows], said)[0].exp()
            advance(len(rows) / pairs)
