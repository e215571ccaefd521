"""The mixture kernel: a posterior is the prior's own members, weighed again.

Evidence about one feature at a time needs no rows, as each member can take it in as it is. So this
serves particles and loosened rows, whose states are too many to list.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from palter._core.immutable import memoised
from palter._core.limits import count, require_memory
from palter._core.tensors import concatenated, finite
from palter.inference.kernels.full_table import mean_by_table
from palter.inference.kernels.query import InferenceQuery, Posteriors, in_blocks
from palter.inference.kernels.rows import warn_of_few_draws
from palter.states.joints.building import as_mixture, mixture_size
from palter.states.joints.columns import Column
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint
from palter.states.likelihoods.likelihood import Turn
from palter.states.statistics import Local, Statistic


class MemberPosteriors(Posteriors):
    """Each member's weight after each conversation, in a batch of `[cell × speaker × n]`.

    Evidence about a feature also changes that feature within each member of the `mixture`.
    """

    def __init__(
        self, prior: Joint, mixture: MixtureJoint, turns: Sequence[Turn], device: torch.device
    ) -> None:
        self.prior, self.turns, self.device = prior, turns, device
        likelihood = turns[0].likelihood
        self._shape = likelihood.cells, likelihood.members, len(turns[0].said)
        self._mixture, self._evidence = mixture, dict[int, Tensor]()
        logs = likelihood.weights.table.expand(self._shape).reshape(1, -1).to(device)
        for turn in turns:
            for channel in turn.likelihood.tables:
                table = channel.log_given(turn.said).flatten(0, 2).to(device)
                if (table == table[:, :1]).all() and not table.requires_grad:
                    logs = logs + table[:, 0]
                    continue
                (position,), spoken = channel.scope, _span(table.any(1))
                if position not in self._evidence:
                    size = mixture.space.shape[position]
                    self._evidence[position] = table.new_zeros(size, len(table))
                self._evidence[position][:, spoken] += channel.factor(table[spoken]).table.T
        logs = logs + self._mixture.log_weights.to(device)[:, None]
        for position, evidence in self._evidence.items():
            spoken = _span(evidence.any(0))
            logs[:, spoken] += self._column(position).weigh(evidence[:, spoken])
        logs = logs.unflatten(1, self._shape)
        self.log_total = logs.logsumexp((0, 2)).cpu()
        self._logs = logs - finite(self.log_total).to(device)[:, None]
        if mixture.sampled:
            warn_of_few_draws(1 / self._weights.view_as(logs).sum(2).square().sum(0))

    def _column(self, position: int) -> Column:
        return self._mixture.columns[position].to(self.device)

    @cached_property
    def _weights(self) -> Tensor:
        return self._logs.exp().flatten(1)

    @memoised
    def _marginal(self, position: int) -> Tensor:
        """One feature's posterior, as `[value, cell, n]`."""
        mixed = self._column(position).mix(self._weights, self._evidence.get(position))
        return mixed.unflatten(1, self._shape).sum(2).cpu()

    def mean(self, statistic: Statistic) -> Tensor:
        if isinstance(statistic, Local):
            return statistic.of_features(self._marginal).transpose(0, 1)
        if self.prior.space.listable or not self._mixture.can_split(statistic.kinds):
            return mean_by_table(self, statistic)
        parts, _, states = self._mixture.split(statistic.kinds)
        values, found = statistic.at(states).to(self.device), []
        for block in in_blocks(self.turns, len(parts) * self._shape[1]):
            each = MemberPosteriors(self.prior, parts, block, self.device)
            found.append((values @ each._weights).unflatten(1, each._shape).sum(2).cpu())
        return torch.cat(found, -1).transpose(0, 1)

    def joint(self, cell: int, conversation: int) -> Joint:
        """With a population, each member of the prior is repeated for each speaker."""
        mixture, speakers = self._mixture, self._shape[1]
        logs = self._logs[:, cell, :, conversation].T.cpu()
        width = sum(column.parts.shape[1] for column in mixture.columns)
        require_memory(2 * logs.numel() * width, "This belief", "Assume fewer speakers.")
        columns = []
        for position, column in enumerate(mixture.columns):
            if position in self._evidence:
                evidence = self._evidence[position].unflatten(1, self._shape).cpu()
                column = _stacked([column.given(e) for e in evidence[:, cell, :, conversation].T])
            elif speakers > 1:
                column = column.members(torch.arange(len(mixture)).repeat(speakers))
            columns.append(column)
        sampled = mixture.sampled and speakers == 1
        return MixtureJoint(mixture.space, logs.flatten().clone(), tuple(columns), (), sampled)


def members_work(job: InferenceQuery) -> int:
    """How many numbers one conversation takes in one cell. It refuses what would not fit."""
    members, features = mixture_size(job.prior), len(job.prior.space)
    entries = members * job.assumed.members
    size = 8 * entries * job.assumed.cells + 4 * members * features
    instead = "Use fewer rows, speakers or values of ε."
    require_memory(size, f"Weighing {count(members)} rows", instead)
    return entries * min(features, len(job.assumed.channels) + job.rows)


def condition_members(
    prior: Joint, turns: Sequence[Turn], device: torch.device
) -> Iterator[Posteriors]:
    mixture = as_mixture(prior)
    width = turns[0].likelihood.members * max(len(mixture), *prior.space.shape)
    return (MemberPosteriors(prior, mixture, block, device) for block in in_blocks(turns, width))


def _span(spoken: Tensor) -> slice:
    """The part of a batch outside which nothing is said. In a sorted batch it is often short."""
    places = spoken.nonzero()[:, 0].tolist() or [0]
    return slice(places[0], places[-1] + 1)


def _stacked(columns: Sequence[Column]) -> Column:
    """One column with the members of several that have the same shape."""
    first = columns[0]
    shared = (first.parts >= first.size) * len(first.spreads)
    parts = torch.cat([first.parts + number * shared for number in range(len(columns))])
    logs, spreads = concatenated((column.logs, column.spreads) for column in columns)
    return Column(parts, logs, spreads)
