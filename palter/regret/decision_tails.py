"""The tails of a decision's regret, summed by utterance and not by pair.

Where the listener takes one action for sure, its regret is a function of that action and the state
alone. So its positive part, and whether it is deceptive, are statistics like any other.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._algebra.likelihood import Likelihood
from palter._algebra.statistics import Statistic
from palter._algebra.tensors import real
from palter.models.epsilon import epsilon_likelihood
from palter.models.policies import Policy
from palter.models.stakes import Choice
from palter.regret.cases import Averaged
from palter.regret.scorer import Scorer


@dataclass(frozen=True, eq=False)
class DecisionTails:
    """For one reward, the statistics of each action `other` than the one taken beforehand.

    `tails` has rows for the regret, then for its positive part, then for whether it is deceptive.
    `deceptive` has the last of these alone, and `truth` is 1 where an utterance is true.
    """

    policy: Policy
    stakes: Choice
    other: list[int]
    tails: Statistic
    deceptive: Statistic
    truth: Likelihood

    @staticmethod
    def serves(scorer: Scorer) -> bool:
        """Whether every reward is the pay of a sure choice, over states that can be listed."""
        listener = scorer.listener
        return (
            listener.policy in ("best", "majority")
            and all(rule.choice is not None for rule in scorer.rules.values())
            and listener._language.kinds.is_whole
            and not listener._space.has_numbers
        )

    @classmethod
    def of(cls, scorer: Scorer) -> list["DecisionTails"]:
        listener, space, found = scorer.listener, scorer.prior.space, []
        truth = epsilon_likelihood(listener._language, [0.0])
        for rule in scorer.rules.values():
            stakes = rule.choice
            assert stakes is not None
            first = int(stakes.acts(scorer.before.decision(listener._policy, stakes)[0].T).argmax())
            other = [action for action in range(len(stakes.actions)) if action != first]
            pay = pad(stakes.payoffs.table, (0, 0, 1, 0))
            regret = pay[first] - pay[other]
            rows = [regret, regret.clamp(min=0), real(regret > rule.threshold)]
            tails, deceptive = (Statistic.of_table(space, t) for t in (torch.cat(rows), rows[2]))
            found.append(cls(listener._policy, stakes, other, tails, deceptive, truth))
        return found

    def sums(self, case: Averaged) -> Tensor:
        """A block's part of each of the `QUANTITIES`, as `[quantity, cell]`."""
        taken = case.after.decision(self.policy, self.stakes)
        honest = case.survey.honest_total(self.deceptive, self.truth)
        totals = torch.cat([case.survey.total(self.tails), honest]).unflatten(0, (4, -1))
        if self.other[0] == 0:  # A decision leaves out the first action, as it is what remains.
            first = 1 - taken.sum(1, keepdim=True) if taken.shape[1] > 1 else 1 - taken
            rest = [taken[:, action - 1, None] for action in self.other[1:]]
            taken = torch.cat([first, *rest], 1) if rest else first
        return totals.flatten(1) @ taken.flatten(1).T
