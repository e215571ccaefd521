"""Expected regret, summed exactly over the real states and utterances."""

import math
from dataclasses import dataclass

from torch import Tensor

from palter._algebra.likelihood import Likelihood
from palter._algebra.tensors import BLOCK
from palter._core.display import Advance
from palter.regret.method import Method, Tally


@dataclass(frozen=True, eq=False)
class Exact(Method):
    """Sums by utterance where it can. Tails and a user's reward take each state with each one."""

    name = "exact"
    speaker: Likelihood

    @property
    def _by_pairs(self) -> bool:
        return self.tails or self.scorer.pointwise or not self.scorer.chooser.surveys

    def _states(self) -> Tensor:
        space = self.world.space
        space.require_table(2 * len(space))
        return space.states(self.world.table.nonzero()[:, 0])

    def seconds(self) -> float:
        speaker = self.speaker.used()
        if not self._by_pairs:
            return self.scorer.seconds_to_survey(self.world, speaker)
        pairs = float(speaker.count_possible(self._states()).sum())
        blocks = math.ceil(pairs / (BLOCK // 2))
        each = self.scorer.seconds(min(int(pairs / blocks), speaker.size), pairs / blocks)
        return blocks * each + 2e-8 * pairs * speaker.members * len(speaker.channels)

    def run(self, advance: Advance) -> Tally:
        tally, speaker = Tally(self.scorer, self.tails), self.speaker.used()
        if not self._by_pairs:
            utterances = speaker.size
            for case in self.scorer.survey(self.world, speaker):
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
