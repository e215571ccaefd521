"""The tails of a decision's regret, summed by utterance and not by pair.

Where the listener takes one action for sure, its regret is a function of that action and the state
alone. So its positive part, and whether it is deceptive, are statistics that a `UtteranceSums` can
total.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core.tensors import real
from palter.inference.kernels.query import UtteranceSums
from palter.models.listeners.payoffs import Choice
from palter.models.speakers.epsilon import epsilon_likelihood
from palter.states.language import Language
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.statistics import Statistic, Tabulated


@dataclass(frozen=True, eq=False)
class DecisionTails:
    """The statistics of each action `other` than the one that the listener takes beforehand.

    `tails` has rows for the regret, then for its positive part, then for whether it is deceptive.
    `deceptive` has the last of these alone, and `truth` is 1 where an utterance is true.
    """

    stakes: Choice
    other: list[int]
    tails: Statistic
    deceptive: Statistic
    truth: Likelihood

    @classmethod
    def of(
        cls, stakes: Choice, before: Tensor, threshold: float, language: Language
    ) -> "DecisionTails":
        """For a listener whose decision on its prior is `before`."""
        first = int(stakes.acts(before[0].T).argmax())
        other = [action for action in range(len(stakes.actions)) if action != first]
        pay = pad(stakes.payoffs.table, (0, 0, 1, 0))
        regret = pay[first] - pay[other]
        rows = [regret, regret.clamp(min=0), real(regret > threshold)]
        tails = Tabulated(language.space, torch.cat(rows))
        deceptive = Tabulated(language.space, rows[2])
        return cls(stakes, other, tails, deceptive, epsilon_likelihood(language, [0.0]))

    def sums(self, survey: UtteranceSums, taken: Tensor) -> Tensor:
        """A block's regret, harm, deceptive share and misleading truths, as `[4, cell]`."""
        honest = survey.honest_total(self.deceptive, self.truth)
        totals = torch.cat([survey.total(self.tails), honest]).unflatten(0, (4, -1))
        if self.other[0] == 0:  # A decision leaves out the first action, as it is what remains.
            first = 1 - taken.sum(1, keepdim=True) if taken.shape[1] > 1 else 1 - taken
            rest = [taken[:, action - 1, None] for action in self.other[1:]]
            taken = torch.cat([first, *rest], 1) if rest else first
        return totals.flatten(1) @ taken.flatten(1).T
