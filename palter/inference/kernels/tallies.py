"""Posteriors for many values of a likelihood's parameters at once.

After one utterance, the states fall into a few groups within which the likelihood is the same,
whatever its parameters: for ε, by how many of the statements are false. So the prior is summed
within each group once, and every value of the parameters only reweights the groups.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core.immutable import memoised_recently
from palter._core.limits import count, require_work
from palter._core.tensors import BLOCK, LOG_TINY, real, zeros
from palter.inference.kernels.query import InferenceQuery, Posteriors, in_blocks
from palter.inference.kernels.rows import Groups, RowPosteriors, groups_of
from palter.states.features import OMITTED, Scope
from palter.states.joints.drawn import with_rows
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint
from palter.states.language import Language
from palter.states.likelihoods.likelihood import Turn, state_partition
from palter.states.partition import Partition
from palter.states.rows import Rows
from palter.states.statistics import Local, Statistic

#: From this many values of ε, it pays to count each row's false statements once for them all.
_MANY_EPSILONS = 3


@dataclass(frozen=True, eq=False)
class Tallies:
    """The prior's `[utterance, group]` `masses`, and its `[utterance, row, group]` `sums`.

    A sum is a group's mass times its mean of one row of some statistics.
    """

    masses: Tensor
    sums: Tensor

    @classmethod
    def of(cls, weights: Tensor, values: Tensor, group: Tensor, groups: int) -> "Tallies":
        """From `[utterance or 1, n]` weights, `[row, n]` values and `[utterance, n]` groups."""
        ones = pad(values, (0, 0, 0, 1), value=1.0)
        totals = zeros(len(group), len(ones), groups)
        step = max(1, BLOCK // ones.numel())
        parts = (each.split(step) for each in (totals, group, weights.expand_as(group)))
        for total, place, weight in zip(*parts, strict=True):
            total.scatter_add_(2, place[:, None].expand(-1, len(ones), -1), weight[:, None] * ones)
        return cls(totals[:, -1], totals[:, :-1])

    def means(self, log_likelihood: Tensor) -> Tensor:
        """The `[draw, utterance, row]` expectations under `[draw, utterance, group]` likelihoods.

        They are NaN after an utterance that is impossible.
        """
        prior, within = self._conditional
        posterior = prior.reweight(log_likelihood.transpose(0, 1))
        found = posterior.mean(within).where(posterior.log_total[..., None] > -math.inf, math.nan)
        return found.transpose(0, 1)

    @cached_property
    def _conditional(self) -> tuple[Rows, Tensor]:
        groups = torch.arange(self.masses.shape[1])[:, None]
        within = self.sums / self.masses[:, None].clamp(min=1e-300)
        return Rows(groups, self.masses.log()[:, None]), within


def grouped_prior(
    prior: Joint, language: Language, statistics: Sequence[Statistic]
) -> tuple[Rows, Tensor]:
    """The prior's rows as a language tells them apart, and the `[row, n]` means within each."""
    joint = (each.kinds for each in statistics if not isinstance(each, Local))
    prior = with_rows(prior, Partition.of_all(prior.space, [language.kinds, *joint]))
    if not isinstance(prior, MixtureJoint) or prior.space.listable:
        kinds = Partition.of_all(prior.space, [language.kinds, *(s.kinds for s in statistics)])
        rows = prior.rows(kinds)
        return rows, torch.cat([each.at(rows.states) for each in statistics])
    groups = groups_of(prior, language.kinds)
    return groups.rows, torch.cat([groups.means(each) for each in statistics])


def most_rows(prior: Joint, kinds: Partition) -> int:
    """At most how many of these kinds of state a prior allows."""
    size = kinds.size
    return min(size, prior.split_size(kinds)) if isinstance(prior, MixtureJoint) else size


def by_false_count(
    prior: Joint, language: Language, said: Tensor, statistics: Sequence[Statistic]
) -> Tallies:
    """For an ε listener: group k of each utterance has the states in which k statements are false.

    Its likelihood is then proportional to (ε / (1 − ε))ᵏ.
    """
    work = len(said) * most_rows(prior, language.kinds) * len(language.slots)
    require_work(work, f"Weighing {count(len(said))} different utterances", "Use fewer features.")
    rows, values = grouped_prior(prior, language, statistics)
    false, parts = real(~language.truths(rows.states)[0]), []
    doubts = real([slot.doubt for slot in language.each]).log()[language.statements[0]]
    groups = int((said != OMITTED).sum(-1).max()) + 1
    for some in said.split(max(1, BLOCK // len(rows))):
        made = real(language.made(some))
        weights = rows.probs * (made * doubts @ false).exp()
        parts.append(Tallies.of(weights, values, (made @ false).long(), groups))
    return Tallies(torch.cat([p.masses for p in parts]), torch.cat([p.sums for p in parts]))


def counts_false(job: InferenceQuery) -> bool:
    """Whether `ByFalseCount` is worth using, and no row's probability is too small for it."""
    prior, assumed = job.prior, job.assumed
    rows = isinstance(prior, MixtureJoint) and not prior.sampled and prior.least_log > LOG_TINY
    many = job.turns == 1 and assumed.cells >= _MANY_EPSILONS
    return rows and many and assumed.epsilons is not None


class ByFalseCount(RowPosteriors):
    """The posteriors of rows after one utterance, at many values of ε."""

    @cached_property
    def _false(self) -> Tensor:
        """How many statements are false, as `[n, group]`."""
        (turn,), language = self.turns, self.turns[0].likelihood.language
        return (language.made(turn.said).float() @ _false_in(self.groups, language)).long()

    @cached_property
    def _log_likelihood(self) -> Tensor:
        """That of each number of false statements, as `[cell, n, count]`."""
        epsilons = cast(Tensor, self.turns[0].likelihood.epsilons)[:, None, None]
        stated = (self.turns[0].said != OMITTED).sum(1, keepdim=True)
        false = torch.arange(int(stated.max()) + 1)
        true = (stated - false).clamp(min=0)
        return torch.xlogy(false, epsilons) + torch.xlogy(true, 1 - epsilons)

    def _tallies(self, values: Tensor) -> Tallies:
        probs = self.groups.rows.probs[None]
        return Tallies.of(probs, values, self._false, self._log_likelihood.shape[2])

    @cached_property
    def _masses(self) -> Tensor:
        return self._tallies(zeros(0, len(self.groups.rows))).masses

    @cached_property
    def log_total(self) -> Tensor:  # type: ignore[override]
        return (self._masses.log() + self._log_likelihood).logsumexp(-1)

    def _mean_of(self, values: Tensor) -> Tensor:
        if len(values) > 2 * len(self.log_total):
            return super()._mean_of(values)
        return self._tallies(values).means(self._log_likelihood).nan_to_num().mT.contiguous()

    def paired_mean(self, scope: Scope, values: Tensor, which: Tensor) -> Tensor:
        terms = self.groups.sums(scope, values).T * self.groups.rows.probs
        masses = self._masses[which]
        sums = torch.zeros_like(masses).scatter_add_(1, self._false[which], terms)
        means = Tallies(masses, sums[:, None]).means(self._log_likelihood[:, which])
        return means[..., 0].nan_to_num()


@memoised_recently
def _false_in(groups: Groups, language: Language) -> Tensor:
    """Ones where a statement is not true, as `[statement, group]`."""
    return (~language.truths(groups.rows.states)[0]).float()


def condition_by_false_count(
    prior: Joint, turns: Sequence[Turn], device: torch.device
) -> Iterator[Posteriors]:
    groups = groups_of(prior, state_partition(turns))
    blocks = in_blocks(turns, groups.width(2), BLOCK * turns[0].likelihood.cells)
    return (ByFalseCount(groups, block, device) for block in blocks)
