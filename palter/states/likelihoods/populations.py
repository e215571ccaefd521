"""The likelihood of a speaker who is one of several."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from palter._core.limits import count, require_memory
from palter._core.replicas import REPLICAS, replica
from palter._core.tensors import ByContent, distinct_rows, log_of, real, zeros
from palter.states.factors import Factor
from palter.states.likelihoods.channel import Channel
from palter.states.likelihoods.computed_channels import AnyChannel, ComputedChannel
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.partition import Partition

#: Past this many members, tables side by side are much quicker than each member by itself.
_FEW = 8


def mixture(parts: Sequence[Likelihood], weights: Tensor) -> Likelihood:
    """One likelihood whose members are those of all the `parts`, which have `[part]` weights."""
    language = parts[0].language
    tabulate = language.space.listable and len(parts) > _FEW
    tables = [part.tabulated if tabulate else part for part in parts]
    channels: list[AnyChannel] = [Mixed(language, tuple(tables))]
    if len({_layout(part) for part in tables}) == 1 and not tables[0].computed:
        columns = list(zip(*(part.tables for part in tables), strict=True))
        each = sum(column[0].probs.numel() for column in columns)
        what = f"A population of {len(parts):,} speakers with {count(each)} probabilities each"
        instead = "Use fewer speakers, or only speakers that treat each feature separately."
        require_memory(len(parts) * each, what, instead)
        channels = [_side_by_side(column) for column in columns]
    logs = [part.weights.table + w for part, w in zip(parts, log_of(weights), strict=True)]
    numbers = range(REPLICAS * any(part.replicas for part in parts))
    replicas = (mixture([replica(part, number) for part in parts], weights) for number in numbers)
    members = Factor((), torch.cat(logs))
    return Likelihood(tuple(channels), members, parts[0].normalised, tuple(replicas))


def _layout(likelihood: Likelihood) -> Hashable:
    """What likelihoods must share for their tables to be laid side by side."""
    if likelihood.computed:
        return None
    tables = likelihood.tables
    return tuple((c.slots, c.scope, id(c.kinds), c.options.numpy().tobytes()) for c in tables)


def _side_by_side(channels: Sequence[Channel]) -> Channel:
    """One channel with the members of several that have the same options."""
    if any(channel.logs is not None for channel in channels):
        return channels[0].with_logs(torch.cat([channel.log_probs for channel in channels], 1))
    return replace(channels[0], probs=torch.cat([channel.probs for channel in channels], 1))


@dataclass(frozen=True, eq=False)
class Mixed(ComputedChannel):
    """The whole utterances of the members of several likelihoods, whatever their channels."""

    parts: tuple[Likelihood, ...]

    @property
    def members(self) -> int:
        return sum(part.members for part in self.parts)

    @cached_property
    def state_partition(self) -> Partition:
        distinct = dict.fromkeys(part.state_partition for part in self.parts)
        return Partition.of_all(self.language.space, distinct)

    def cross(self, said: Tensor, states: Tensor) -> Tensor:
        return torch.cat([part.cross(said, states) for part in self.parts], 1)

    def options_in(self, states: Tensor) -> Tensor:
        used = [part._for(states).used(lambda _: states) for part in self.parts]
        most, width = max(part.size for part in used), len(self.slots)
        what = f"A list of a speaker's {count(most)} utterances"
        require_memory(4 * most * width, what, "Use method='monte_carlo', or fewer claims.")
        distinct = {ByContent(part.utterances()): 0 for part in used}
        return distinct_rows(torch.cat([each.tensor for each in distinct]))[0]

    def draw(self, states: Tensor, member: Tensor, uniforms: Tensor) -> Tensor:
        if self.language.space.listable:
            return super().draw(states, member, uniforms)
        # A member may have too many utterances to list, so each draws in its own way.
        random = np.random.default_rng(int(uniforms[:1].sum() * 2**52))
        more = real(random.random((len(states), len(self.slots))))
        said, first = torch.empty(more.shape, dtype=torch.long), 0
        for part in self.parts:
            if (mine := (member >= first) & (member < first + part.members)).any():
                said[mine] = part.member_sample(states[mine], member[mine] - first, more[mine])
            first += part.members
        return said


def equally_likely(channels: Iterable[AnyChannel]) -> Likelihood:
    """The likelihood of channels whose members are equally likely, as a fit's draws are."""
    channels = tuple(channels)
    members = channels[0].members
    return Likelihood(channels, Factor((), zeros(members, 1) - math.log(members)))
