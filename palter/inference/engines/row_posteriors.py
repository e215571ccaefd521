"""Posteriors as new weights on the rows of a prior."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import torch
from torch import Tensor

from palter._algebra.features import OMITTED, Scope
from palter._algebra.joints.building import as_mixture
from palter._algebra.joints.given import GivenRows
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.mixture import MixtureJoint
from palter._algebra.language import Language
from palter._algebra.likelihood import Turn, log_likelihood_in
from palter._algebra.partition import Partition
from palter._algebra.rows import Rows
from palter._algebra.statistics import Indicators, Statistic
from palter._algebra.tensors import BLOCK, finite, real, zeros
from palter._core.errors import TooLargeError, warn
from palter._core.immutable import memoised_recently
from palter.inference.engines.engine import Posteriors
from palter.inference.engines.full_table import mean_by_table

#: A posterior that is worth fewer independent draws than this gets a warning.
FEW_DRAWS = 50


@dataclass(frozen=True, eq=False)
class Groups:
    """A `prior` as `rows`, one for each kind of state. Member i of `mixture` is in `group[i]`."""

    prior: Joint
    mixture: MixtureJoint
    group: Tensor
    rows: Rows

    @cached_property
    def shares(self) -> Tensor:
        """Each member's share of its group's weight."""
        return (self.mixture.log_weights - finite(self.rows.log_weights)[self.group]).exp()

    @memoised_recently
    def means(self, statistic: Statistic) -> Tensor:
        """The prior's expectations within each group, as `[row, group]`."""
        found = zeros(statistic.rows, len(self.rows))
        return found.index_add_(1, self.group, self.mixture.means(statistic) * self.shares)

    def sums(self, scope: Scope, values: Tensor) -> Tensor:
        """`MixtureJoint.sums` within each group, as `[group, m]`."""
        found = self.mixture.sums(scope, values).mul_(self.shares[:, None])
        return zeros(len(self.rows), values.shape[1]).index_add_(0, self.group, found)

    @memoised_recently
    def false(self, language: Language) -> Tensor:
        """Ones where a statement is not true, as `[group, statement]`."""
        return (~language.truths(self.rows.states)[0]).T.float().contiguous()

    def step(self, cells: int, speakers: int) -> int:
        """How many conversations go in a block."""
        each = max(len(self.rows) * speakers, *self.prior.space.shape)
        return max(1, BLOCK // (cells * max(each, len(self.mixture) // 4)))


@memoised_recently
def groups_of(prior: Joint, kinds: Partition) -> Groups:
    """The prior, grouped by some kinds of state."""
    if isinstance(prior, GivenRows):
        mixture, states = cast(MixtureJoint, prior), prior.codes
    else:
        mixture, _, states = as_mixture(prior).split(kinds)
    rows, group = Rows(states, mixture.log_weights).group_by(kinds)
    return Groups(prior, mixture, group, rows)


class RowPosteriors(Posteriors):
    """The groups' weights after each conversation, in a batch of `[cell, n]`."""

    pairs_well = True

    def __init__(self, groups: Groups, turns: Sequence[Turn], device: torch.device) -> None:
        self.groups, self.turns, self._device = groups, turns, device
        self.log_total = self._log_total().cpu()
        self.impossible = self.log_total.isneginf()
        if groups.mixture.sampled:
            squares = groups.group.bincount(groups.shares.square())
            warn_of_few_draws(1 / (self._rows.probs.cpu().square() @ squares))

    @cached_property
    def _heard(self) -> Tensor:
        return log_likelihood_in(self.turns, self.groups.rows.states).to(self._device)

    @cached_property
    def _rows(self) -> Rows:
        return self.groups.rows.reweight(self._heard)

    def _log_total(self) -> Tensor:
        return self._rows.log_total

    def paired_mean(self, scope: Scope, values: Tensor, which: Tensor) -> Tensor:
        sums = self.groups.sums(scope, values).to(self._device)
        return (self._rows.probs[:, which] * sums.T).sum(-1).cpu()

    def mean(self, statistic: Statistic) -> Tensor:
        if isinstance(statistic, Indicators):
            column = self.groups.mixture.columns[statistic.position]
            mixed = column.to(self._members.device).mix(self._members).cpu()
            return mixed.unflatten(1, self.impossible.shape).transpose(0, 1)
        try:
            return self._rows.mean(self.groups.means(statistic)).cpu().transpose(1, 2)
        except TooLargeError:
            return mean_by_table(self.groups.prior, self.turns, statistic)

    @cached_property
    def _members(self) -> Tensor:
        """Each member's posterior weight, as `[member, cell × n]`."""
        probs = self._rows.probs.flatten(0, 1).T
        return probs[self.groups.group.to(probs.device)].mul_(
            self.groups.shares[:, None].to(probs.device)
        )

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        return log_prob_by_bayes(self.groups.prior, self.turns, self.log_total, which, states)

    def joint(self, cell: int, conversation: int) -> Joint:
        mixture = self.groups.mixture
        logs = mixture.log_weights + self._heard[cell, conversation].cpu()[self.groups.group]
        return MixtureJoint(
            mixture.space, logs.log_softmax(0), mixture.columns, (), mixture.sampled
        )


class ByFalseCount(RowPosteriors):
    """The posteriors after one utterance, at many values of ε.

    A row's weight depends only on how many of the statements are false of it. One matrix product
    counts those, and a histogram of the counts then serves every ε.
    """

    def _log_total(self) -> Tensor:
        return self._by_count.log_total.T

    @cached_property
    def _false(self) -> Tensor:
        """How many statements are false, as `[group, n]`."""
        (turn,), language = self.turns, self.turns[0].likelihood.language
        slots, codes = language.statements
        made = (turn.said[:, slots] == codes).T.float().to(self._device)
        return (self.groups.false(language).to(self._device) @ made).long()

    @cached_property
    def _stated(self) -> Tensor:
        return (self.turns[0].said != OMITTED).sum(1)

    def _histogram(self, values: Tensor, false: Tensor) -> Tensor:
        """The prior's sums of `[group, m or 1]` values by the count, as `[m, count]`."""
        weighted = (values * self.groups.rows.probs[:, None]).to(self._device).expand_as(false)
        found = weighted.new_zeros(int(self._stated.max()) + 1, false.shape[1])
        return found.scatter_add_(0, false, weighted).T

    @cached_property
    def _masses(self) -> Tensor:
        return self._histogram(real([[1.0]]), self._false)

    @cached_property
    def _by_count(self) -> Rows:
        """The posteriors over the count, in a batch of `[n, cell]`."""
        epsilons = cast(Tensor, self.turns[0].likelihood.epsilons)[:, None]
        false = torch.arange(self._masses.shape[1])
        true = (self._stated[:, None, None] - false).clamp(min=0)
        logs = torch.xlogy(false, epsilons) + torch.xlogy(true, 1 - epsilons)
        return Rows(false[:, None], self._masses.log()[:, None]).reweight(logs.to(self._device))

    def mean(self, statistic: Statistic) -> Tensor:
        if isinstance(statistic, Indicators) or statistic.rows > 2 * len(self.impossible):
            return super().mean(statistic)
        try:
            values = self.groups.means(statistic)
        except TooLargeError:
            return super().mean(statistic)
        sums = torch.stack([self._histogram(row[:, None], self._false) for row in values], 1)
        within = sums / self._masses[:, None].clamp(min=1e-300)
        return self._by_count.mean(within).cpu().permute(1, 2, 0).contiguous()

    def paired_mean(self, scope: Scope, values: Tensor, which: Tensor) -> Tensor:
        which = which.to(self._device)
        sums = self._histogram(self.groups.sums(scope, values), self._false.index_select(1, which))
        within = sums / self._masses[which].clamp(min=1e-300)
        return (self._by_count.probs[which] @ within[..., None])[..., 0].T.cpu()


def log_prob_by_bayes(
    prior: Joint, turns: Sequence[Turn], log_total: Tensor, which: Tensor, states: Tensor
) -> Tensor:
    """`Posteriors.log_prob`, from the `[cell, n]` log probability of each conversation."""
    likelihood = turns[0].likelihood
    speaker, logs = (
        torch.arange(likelihood.members)[:, None],
        likelihood.weights.at(states, prior.space),
    )
    for turn in turns:
        logs = logs + turn.likelihood.member_log_prob(states, turn.said[which], speaker)
    return logs.logsumexp(1) + prior.log_prob(states) - finite(log_total)[:, which]


def warn_of_few_draws(effective: Tensor) -> None:
    """Warn if any posterior, of those that are possible, rests on few of the prior's draws."""
    if (least := float(effective.min())) < FEW_DRAWS:
        warn(
            f"A posterior rests on few of the prior's sampled rows: its effective sample size is "
            f"{least:.0f}, so its error may be understated. Make fewer or commoner claims, "
            "raise a PyroPrior's samples=, or use family='rows' in place of a copula."
        )
