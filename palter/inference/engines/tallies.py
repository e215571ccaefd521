"""Posteriors for many values of a likelihood's parameters at once.

After one utterance, the states fall into a few groups within which the likelihood is the same,
whatever its parameters: for ε, by how many of the statements are false. So the prior is summed
within each group once, and every value of the parameters only reweights the groups.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._algebra.features import OMITTED
from palter._algebra.joints.drawn import with_rows
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.mixture import MixtureJoint
from palter._algebra.language import Language
from palter._algebra.partition import Partition
from palter._algebra.rows import Rows
from palter._algebra.statistics import Local, Statistic
from palter._algebra.tensors import BLOCK, real, zeros
from palter._core.limits import count, require_time
from palter.inference.engines.row_posteriors import groups_of

_SECONDS = 2e-8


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
        rows = prior.rows(
            Partition.of_all(prior.space, [language.kinds, *(s.kinds for s in statistics)])
        )
        return rows, torch.cat([each.at(rows.states) for each in statistics])
    groups = groups_of(prior, language.kinds)
    return groups.rows, torch.cat([groups.means(each) for each in statistics])


def most_rows(prior: Joint, kinds: Partition) -> int:
    """At most how many of these kinds of state a prior allows."""
    size = kinds.size
    return min(size, prior.split_size(kinds)) if isinstance(prior, MixtureJoint) else size


def seconds_by_false_count(prior: Joint, language: Language, utterances: int) -> float:
    """Roughly how long `by_false_count` takes."""
    return _SECONDS * min(
        utterances * most_rows(prior, language.kinds) * len(language.slots), 10**200
    )


def by_false_count(
    prior: Joint, language: Language, said: Tensor, statistics: Sequence[Statistic]
) -> Tallies:
    """For an ε listener: group k of each utterance has the states in which k statements are false.

    Its likelihood is then proportional to (ε / (1 − ε))ᵏ.
    """
    seconds = seconds_by_false_count(prior, language, len(said))
    require_time(
        seconds, f"Weighing {count(len(said))} different utterances", "Use fewer features."
    )
    rows, values = grouped_prior(prior, language, statistics)
    # The last row of each, which `OMITTED` picks, is for an omission, and that is never false.
    false = [pad(~language.true(i, rows.states), (0, 0, 0, 1)) for i in language.slots.everything]
    parts, groups = [], int((said != OMITTED).sum(-1).max()) + 1
    for some in said.split(max(1, BLOCK // len(rows))):
        lies, logs = torch.zeros(len(some), len(rows), dtype=torch.long), zeros(1, 1)
        for slot, table, codes in zip(language.each, false, some.T, strict=True):
            lies += table[codes]
            logs = logs if slot.doubt == 1 else logs + real(table[codes]) * math.log(slot.doubt)
        parts.append(Tallies.of(rows.probs * logs.exp(), values, lies, groups))
    return Tallies(torch.cat([p.masses for p in parts]), torch.cat([p.sums for p in parts]))
