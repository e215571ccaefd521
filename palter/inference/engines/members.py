"""The mixture engine: a posterior is the prior's own members, weighed again."""

import functools
from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from palter._algebra.channel import Channel
from palter._algebra.columns import Column
from palter._algebra.joints.building import as_mixture, mixture_size
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.mixture import MixtureJoint
from palter._algebra.likelihood import Likelihood, Turn
from palter._algebra.partition import Partition
from palter._algebra.statistics import Local, Statistic
from palter._algebra.tensors import BLOCK, finite
from palter._core.errors import InputError, TooLargeError
from palter._core.immutable import memoised
from palter._core.limits import count, require_memory
from palter.inference.engines.engine import Engine, Job, Posteriors, Survey
from palter.inference.engines.full_table import ExactEngine

#: Seconds for each member and feature of a posterior, and for each feature of a block.
_ENTRY, _STEP = 4e-9, 1e-4


class MixtureEngine(Engine):
    """Exact for a mixture of products, in time that grows as members × features spoken of.

    It serves the rows of a table, particles, and any table of states, which is a mixture of its
    likelier states and one uniform member.
    """

    name, surveys = "mixture", True

    def check(self, job: Job) -> None:
        if job.speaker is not None and job.needs != "marginals":
            raise TooLargeError("The mixture engine cannot sum this reward over utterances.")
        for joint, likelihood in _sides(job):
            if likelihood.weights.scope:
                raise InputError("The mixture engine cannot resume a talk with a population.")
            size = _members(joint, likelihood) * likelihood.cells * likelihood.members
            what = f"Weighing {count(size)} members of a mixture"
            if not isinstance(joint, MixtureJoint):
                size += mixture_size(joint) * len(joint.space) // 2
            require_memory(8 * size, what, "Use fewer rows, claims, speakers or values of ε.")

    def seconds(self, job: Job) -> float:
        total = 0.0
        for joint, likelihood in _sides(job):
            asked = min(job.rows, len(joint.space))
            features = min(len(likelihood.channels), len(joint.space)) + asked
            each = likelihood.cells * likelihood.members * _members(joint, likelihood)
            entries = float(min(job.n * each, 10**200))
            total += features * (entries * _ENTRY + (1 + entries // BLOCK) * _STEP)
        if job.needs != "marginals" and not isinstance(job.prior, MixtureJoint):
            total += ExactEngine().seconds(job)
        return total

    def update(self, prior: Joint, turns: Sequence[Turn]) -> Iterator[Posteriors]:
        step = _step(prior, turns[0].likelihood)
        for start in range(0, len(turns[0].said), step):
            block = [turn.part(slice(start, start + step)) for turn in turns]
            yield _Reweighed(prior, block, self.device)

    def survey(self, job: Job) -> Iterator[Survey]:
        world, speaker = job.real
        step = min(_step(job.prior, job.assumed), _step(world, speaker))
        for start in range(0, speaker.size, step):
            said = speaker.utterances(start, start + step)
            heard = _Reweighed(job.prior, [Turn(job.assumed, said)], self.device)
            yield _MixtureSurvey(heard, _Reweighed(world, [Turn(speaker, said)], self.device))


def _sides(job: Job) -> list[tuple[Joint, Likelihood]]:
    """The listener's prior and likelihood, and in a survey also the real ones."""
    return [(job.prior, job.assumed), *([] if job.speaker is None else [job.real])]


def _joint_channel(likelihood: Likelihood) -> Channel | None:
    """The one channel of a speaker whose words depend on several features together."""
    return None if likelihood.local else likelihood.channels[0]


def _members(joint: Joint, likelihood: Likelihood) -> int:
    """How many members there are to weigh."""
    if (channel := _joint_channel(likelihood)) is None:
        return mixture_size(joint)
    if len(likelihood.channels) > 1:
        raise InputError("The mixture engine needs one channel, or each about one feature.")
    if not isinstance(joint, MixtureJoint):
        return 2 * joint.space.size()
    return joint.split_size(channel.told_apart)


def _step(joint: Joint, likelihood: Likelihood) -> int:
    """How many conversations go in a block."""
    each = max(_members(joint, likelihood), *joint.space.shape)
    return max(1, BLOCK // (likelihood.cells * likelihood.members * each))


class _Reweighed(Posteriors):
    """Each member's weight after each conversation, in a batch of `[cell × speaker × n]`.

    Evidence about one feature also changes that feature within each member. For evidence about
    several together, the members are first split until it is constant within each.
    """

    def __init__(self, prior: Joint, turns: Sequence[Turn], device: torch.device) -> None:
        self.prior, self.turns, self.device = prior, turns, device
        likelihood = turns[0].likelihood
        self._shape = likelihood.cells, likelihood.members, len(turns[0].said)
        self._mixture, self._evidence = as_mixture(prior), dict[int, Tensor]()
        logs = likelihood.weights.table.expand(self._shape).reshape(1, -1).to(device)
        together = []
        for turn in turns:
            for channel in turn.likelihood.channels:
                table = channel.log_given(turn.said).flatten(0, 2).T.to(device)
                if not turn.likelihood.local:
                    together.append((channel, table))
                elif (table == table[:1]).all():
                    logs = logs + table[:1]
                else:
                    (position,) = channel.scope
                    self._evidence[position] = table + self._evidence.get(position, 0.0)
        if together:
            self._mixture, examples = self._mixture.split(_told_apart([c for c, _ in together]))
            for channel, table in together:
                logs = logs + table[channel.column(examples)]
        logs = logs + self._mixture.log_weights.to(device)[:, None]
        for position, evidence in self._evidence.items():
            logs += self._column(position).weigh(evidence)
        logs = logs.unflatten(1, self._shape)
        #: The log probability of each conversation, as `[cell, n]`.
        self.log_total = logs.logsumexp((0, 2)).cpu()
        self.impossible = self.log_total.isneginf()
        self._logs = logs.sub_(finite(self.log_total).to(device)[:, None])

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
        blocks = ExactEngine(self.device).update(self.prior, self.turns)
        return torch.cat([block.mean(statistic) for block in blocks], -1)

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        likelihood = self.turns[0].likelihood
        speaker, logs = torch.arange(likelihood.members)[:, None], likelihood.weights.table
        for turn in self.turns:
            logs = logs + turn.likelihood.member_log_prob(states, turn.said[which], speaker)
        before = self.prior.log_prob(states)
        return logs.logsumexp(1) + before - finite(self.log_total)[:, which]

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
        return MixtureJoint(mixture.space, logs.flatten().clone(), tuple(columns))


def _told_apart(channels: Sequence[Channel]) -> Partition:
    """Kinds of state that no channel tells apart. Mostly all the turns share one channel."""
    return functools.reduce(Partition.__and__, dict.fromkeys(c.told_apart for c in channels))


def _stacked(columns: Sequence[Column]) -> Column:
    """One column with the members of several that have the same shape."""
    first = columns[0]
    shared = (first.parts >= first.size) * len(first.spreads)
    return Column(
        torch.cat([first.parts + number * shared for number in range(len(columns))]),
        torch.cat([column.logs for column in columns]),
        torch.cat([column.spreads for column in columns]),
    )


class _MixtureSurvey(Survey):
    """The truth behind an utterance is the posterior of one who knows the world and the speaker."""

    def __init__(self, heard: Posteriors, real: _Reweighed) -> None:
        self.posteriors, self._real, self.mass = heard, real, real.log_total[0].exp()

    def total(self, statistic: Statistic) -> Tensor:
        return self._real.mean(statistic)[0] * self.mass
