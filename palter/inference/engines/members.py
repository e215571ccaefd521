"""The mixture engine: a posterior is the prior's own members, weighed again."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from palter._algebra.columns import Column
from palter._algebra.features import Scope
from palter._algebra.joints.building import as_mixture, mixture_size
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.mixture import MixtureJoint
from palter._algebra.likelihood import Likelihood, Turn
from palter._algebra.statistics import Local, Statistic
from palter._algebra.tensors import BLOCK, finite
from palter._core.immutable import memoised
from palter._core.limits import require_memory
from palter.inference.engines.engine import Job, Posteriors
from palter.inference.engines.full_table import ExactEngine, mean_by_table
from palter.inference.engines.local_evidence import in_blocks
from palter.inference.engines.row_posteriors import log_prob_by_bayes, warn_of_few_draws
from palter.inference.engines.rows import RowsEngine

#: Seconds for each member and feature of a posterior, and for each feature of a block.
_ENTRY, _STEP = 4e-9, 1e-4


class MixtureEngine(RowsEngine):
    """Exact for a mixture of products, in time that grows as members × features spoken of.

    Evidence about one feature at a time needs no rows, as each member can take it in as it is. So
    this serves particles and loosened rows, whose states are too many to list. It leaves any other
    evidence to the rows engine.
    """

    name = "mixture"

    def _room(self, job: Job, joint: Joint, likelihood: Likelihood) -> tuple[int, int]:
        if not likelihood.local:
            return super()._room(job, joint, likelihood)
        members = mixture_size(joint)
        listing = 0 if isinstance(joint, MixtureJoint) else 4 * members * len(joint.space)
        return members, 8 * members * likelihood.cells * likelihood.members + listing

    def _seconds(self, job: Job, joint: Joint, likelihood: Likelihood) -> float:
        if not likelihood.local:
            return super()._seconds(job, joint, likelihood) + _STEP
        features = min(len(likelihood.channels), len(joint.space)) + min(job.rows, len(joint.space))
        entries = float(
            min(job.n * likelihood.cells * likelihood.members * mixture_size(joint), 10**200)
        )
        steps = (features + len(likelihood.channels)) * (1 + entries // BLOCK)
        total = features * entries * _ENTRY + steps * _STEP
        if job.needs != "marginals" and joint.space.listable:
            return total + ExactEngine().seconds(job)
        return total * (1 + (job.needs == "statistics"))

    def update(self, prior: Joint, turns: Sequence[Turn]) -> Iterator[Posteriors]:
        if not all(turn.likelihood.local for turn in turns):
            yield from super().update(prior, turns)
            return
        step = _step(prior, turns[0].likelihood)
        for start in range(0, len(turns[0].said), step):
            block = [turn.part(slice(start, start + step)) for turn in turns]
            yield _Reweighed(prior, as_mixture(prior), block, self.device)

    def _shares_work(self, job: Job) -> bool:
        return False


def _step(joint: Joint, likelihood: Likelihood) -> int:
    """How many conversations go in a block."""
    each = max(mixture_size(joint), *joint.space.shape)
    return max(1, BLOCK // (likelihood.cells * likelihood.members * each))


class _Reweighed(Posteriors):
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
                if (table == table[:, :1]).all():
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
        self.impossible = self.log_total.isneginf()
        self._logs = logs.sub_(finite(self.log_total).to(device)[:, None])
        self.pairs_well = all(mixture.columns[position].known for position in self._evidence)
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
            return mean_by_table(self.prior, self.turns, statistic)
        parts, _, states = self._mixture.split(statistic.kinds)
        values, found = statistic.at(states).to(self.device), []
        for block in in_blocks(self.turns, BLOCK // len(parts)):
            each = _Reweighed(self.prior, parts, block, self.device)
            found.append((values @ each._weights).unflatten(1, each._shape).sum(2).cpu())
        return torch.cat(found, -1).transpose(0, 1)

    def paired_mean(self, scope: Scope, values: Tensor, which: Tensor) -> Tensor:
        sums = self._mixture.sums(scope, values).to(self.device)
        weights = self._weights.unflatten(1, self._shape)[..., which]
        return (weights * sums[:, None, None]).sum((0, 2)).cpu()

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        return log_prob_by_bayes(self.prior, self.turns, self.log_total, which, states)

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


def _span(spoken: Tensor) -> slice:
    """The part of a batch outside which nothing is said. In a sorted batch it is often short."""
    places = spoken.nonzero()[:, 0].tolist() or [0]
    return slice(places[0], places[-1] + 1)


def _stacked(columns: Sequence[Column]) -> Column:
    """One column with the members of several that have the same shape."""
    first = columns[0]
    shared = (first.parts >= first.size) * len(first.spreads)
    return Column(
        torch.cat([first.parts + number * shared for number in range(len(columns))]),
        torch.cat([column.logs for column in columns]),
        torch.cat([column.spreads for column in columns]),
    )
