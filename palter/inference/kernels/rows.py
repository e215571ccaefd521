"""The rows kernel, which serves any likelihood and any statistic.

The prior's members are split until the likelihood is constant within each, and grouped by the kinds
of state that it tells apart. A posterior is then one weight for each group.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import torch
from torch import Tensor

from palter._core.errors import TooLargeError, warn
from palter._core.immutable import memoised_recently
from palter._core.limits import count, require_memory
from palter._core.tensors import BLOCK, finite, zeros
from palter.inference.kernels.full_table import mean_by_table
from palter.inference.kernels.query import InferenceQuery, Posteriors, in_blocks
from palter.states.distances import Distances
from palter.states.features import Scope
from palter.states.joints.building import as_mixture
from palter.states.joints.given import GivenRows
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint
from palter.states.likelihoods.likelihood import Turn, log_likelihood_in, state_partition
from palter.states.partition import Partition
from palter.states.rows import Rows
from palter.states.statistics import Indicators, Statistic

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

    def width(self, speakers: int) -> int:
        """How many numbers one conversation needs at once, in each cell."""
        return max(len(self.rows) * speakers, *self.prior.space.shape, len(self.mixture) // 4)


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

    def __init__(self, groups: Groups, turns: Sequence[Turn], device: torch.device) -> None:
        self.prior, self.groups, self.turns, self._device = groups.prior, groups, turns, device
        if groups.mixture.sampled:
            squares = groups.group.bincount(groups.shares.square())
            warn_of_few_draws(1 / (self._rows.probs.cpu().square() @ squares))

    @cached_property
    def _heard(self) -> Tensor:
        return log_likelihood_in(self.turns, self.groups.rows.states).to(self._device)

    @cached_property
    def _rows(self) -> Rows:
        return self.groups.rows.reweight(self._heard)

    @cached_property
    def log_total(self) -> Tensor:  # type: ignore[override]
        return self._rows.log_total.cpu()

    def distance_gain(self, distances: Distances, which: Tensor, states: Tensor) -> Tensor | None:
        cells, n = self.impossible.shape
        if len(which) > 2 * cells * n:
            return None
        step = max(1, min(n, BLOCK // len(distances.place)))
        pairs = zip(states.split(step), which.split(step), strict=True)
        after = [self.paired_mean(distances.scope, distances.to(s), each) for s, each in pairs]
        return torch.cat(after, 1) - distances.expected(states)

    def paired_mean(self, scope: Scope, values: Tensor, which: Tensor) -> Tensor:
        """The `[cell, m]` means of `m` functions, each after its own conversation `which`."""
        sums = self.groups.sums(scope, values).to(self._device)
        return (self._rows.probs[:, which] * sums.T).sum(-1).cpu()

    def mean(self, statistic: Statistic) -> Tensor:
        if isinstance(statistic, Indicators):
            mixed = self.groups.mixture.columns[statistic.position].mix(self._members)
            return mixed.unflatten(1, self.impossible.shape).transpose(0, 1)
        try:
            return self._mean_of(self.groups.means(statistic))
        except TooLargeError:
            return mean_by_table(self, statistic)

    def _mean_of(self, values: Tensor) -> Tensor:
        """`mean`, from `[row, group]` values."""
        return self._rows.mean(values).cpu().transpose(1, 2)

    @cached_property
    def _members(self) -> Tensor:
        """Each member's posterior weight, as `[member, cell × n]`."""
        probs = self._rows.probs.flatten(0, 1).T.cpu()
        return probs[self.groups.group].mul_(self.groups.shares[:, None])

    def joint(self, cell: int, conversation: int) -> Joint:
        mixture = self.groups.mixture
        logs = mixture.log_weights + self._heard[cell, conversation].cpu()[self.groups.group]
        logs = logs.log_softmax(0)
        return MixtureJoint(mixture.space, logs, mixture.columns, sampled=mixture.sampled)


def rows_work(job: InferenceQuery) -> int:
    """How many numbers one conversation takes in one cell. It refuses what would not fit."""
    prior, assumed = job.prior, job.assumed
    members = prior.space.size()
    if isinstance(prior, MixtureJoint):
        members = prior.split_size(assumed.state_partition & job.kinds)
    entries = min(members, assumed.state_partition.size) * assumed.members
    size = 4 * members * len(prior.space) + 8 * entries * assumed.cells
    instead = "Use fewer rows, claims, speakers or values of ε."
    require_memory(size, f"Weighing {count(members)} rows", instead)
    return entries * (1 + len(assumed.channels) // 30)


def warn_of_few_draws(effective: Tensor) -> None:
    """Warn if any posterior, of those that are possible, rests on few of the prior's draws."""
    if (least := float(effective.min())) < FEW_DRAWS:
        warn(
            f"A posterior rests on few of the prior's sampled rows: its effective sample size is "
            f"{least:.0f}, so its error may be understated. Make fewer or commoner claims, "
            "raise a PyroPrior's samples=, or use family='rows' in place of a copula."
        )


def condition_rows(
    prior: Joint, turns: Sequence[Turn], device: torch.device
) -> Iterator[Posteriors]:
    groups = groups_of(prior, state_partition(turns))
    blocks = in_blocks(turns, groups.width(turns[0].likelihood.members))
    return (RowPosteriors(groups, block, device) for block in blocks)
