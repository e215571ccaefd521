"""Posteriors that are never held, as a kernel sums over the states for many utterances at once."""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from palter.inference.kernels.full_table import condition_table
from palter.inference.kernels.query import Posteriors
from palter.inference.kernels.rows import condition_rows
from palter.states.joints.joint import Joint
from palter.states.likelihoods.likelihood import Likelihood, Turn
from palter.states.statistics import Statistic
from palter.states.utterance_set import UtteranceSet


class SummedPosteriors(Posteriors):
    """`sums` gives Σ_s prior(s) · likelihood(s) · statistic(s) as `[cell, row, n]`.

    With no statistic, that is the probability of each utterance. `turns` lists the utterances, and
    is called only if they are needed.
    """

    def __init__(
        self,
        prior: Joint,
        sums: Callable[[Statistic | None], Tensor],
        turns: Callable[[], Sequence[Turn]],
    ) -> None:
        self.prior, self._sums, self._turns = prior, sums, turns
        evidence = sums(None)[:, 0]
        self.impossible = evidence == 0
        #: Each utterance's probability to the listener, as `[cell, n]`, or 1 if it has none.
        self.evidence = self.fill_impossible(evidence, 1.0)

    @cached_property
    def turns(self) -> Sequence[Turn]:  # type: ignore[override]
        return self._turns()

    @cached_property
    def log_total(self) -> Tensor:  # type: ignore[override]
        return self.evidence.log().masked_fill(self.impossible, -torch.inf)

    def mean(self, statistic: Statistic) -> Tensor:
        return self._sums(statistic).div_(self.evidence[:, None])

    def joint(self, cell: int, conversation: int) -> Joint:
        condition = condition_rows if self.prior.space.has_numbers else condition_table
        blocks = condition(self.prior, self.one(cell, conversation), torch.device("cpu"))
        return next(blocks).joint(0, 0)


def menu_sums(
    assumed: Likelihood,
    states: Tensor,
    menu: UtteranceSet,
    totals: Callable[[Statistic | None], Tensor],
) -> Callable[[Statistic | None], Tensor]:
    """The `sums` for all of a menu, from a statistic's `[cell, row, state]` totals under the prior.

    The likelihood must go `by_statement`. Utterances that begin alike then share their work.
    """
    factors = assumed.of_statements(states)

    def sums(statistic: Statistic | None) -> Tensor:
        each = totals(statistic)
        return menu.sum_of_products(factors, each.flatten(0, 1)).unflatten(0, each.shape[:2])

    return sums
