"""A speaker bound to a language: P(u | s) = Σ_member weight · Π_channel P(part of u | part of s).

Every speaker and the paper's ε come down to this one form. A per-feature speaker has one channel
for each feature, any other has a single channel, and a population has several members. The `cell`
axis carries a grid of ε through inference in one pass.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._algebra.channel import Channel, merged
from palter._algebra.claim_slots import ClaimSlots
from palter._algebra.factors import Factor, tabulate
from palter._algebra.features import OMITTED, has_gaps, unravel
from palter._algebra.language import Language
from palter._algebra.partition import Partition
from palter._algebra.replicas import REPLICAS, replica
from palter._algebra.tensors import (
    BLOCK,
    cumulative,
    distinct_rows,
    draw,
    finite,
    log_of,
    padded,
    real,
    zeros,
)
from palter._core.errors import InputError
from palter._core.limits import count, require_memory

#: Below this many rows, calls cost more than arithmetic, so all features are drawn in one.
_FEW_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Channels that between them fill every slot once, and the log weights of the members.

    `weights` is a factor `[member, combination]`. Its scope is empty except in the middle of a
    conversation, when who is speaking has come to depend on what is true. `normalised` is false
    for ε, which weighs states but cannot be sampled.
    """

    channels: tuple[Channel, ...]
    weights: Factor = field(default_factory=lambda: Factor((), zeros(1, 1)))
    normalised: bool = True
    replicas: tuple["Likelihood", ...] = ()

    @property
    def language(self) -> Language:
        return self.channels[0].language

    @property
    def cells(self) -> int:
        return self.channels[0].probs.shape[0]

    @property
    def members(self) -> int:
        return len(self.weights.table)

    @cached_property
    def least_log(self) -> float:
        """A lower bound on the log probability of any possible utterance, to foresee underflow."""
        if any(channel.logs is not None for channel in self.channels):
            return -math.inf
        tables = (channel.probs.numpy(force=True) for channel in self.channels)
        return sum(math.log(table.min(initial=1.0, where=table > 0)) for table in tables)

    @cached_property
    def per_feature(self) -> bool:
        """Whether each feature is stated or omitted by itself, with probabilities a float holds."""
        if self.weights.scope or self.language.slots is not self.language.space:
            return False
        layout = [(c.slots, c.scope) for c in self.channels if c.logs is None]
        return layout == [((i,), (i,)) for i in self.language.space.everything]

    @cached_property
    def local(self) -> bool:
        """Whether each part of an utterance depends on one feature, as a claim's does."""
        return not self.weights.scope and all(len(c.scope) == 1 for c in self.channels)

    @cached_property
    def by_feature(self) -> tuple[Channel, ...]:
        """A local speaker's channels, merged into one for each feature."""
        if self.per_feature:
            return self.channels
        about: list[list[Channel]] = [[] for _ in self.language.space]
        for channel in self.channels:
            about[channel.scope[0]].append(channel)
        each = (
            merged(self.language, position, channels) for position, channels in enumerate(about)
        )
        shape = self.cells, self.members, -1, -1
        return tuple(channel.picked(lambda table: table.expand(shape)) for channel in each)

    @cached_property
    def told_apart(self) -> Partition:
        """Kinds of state, within each of which the same is said and the same is true."""
        found = self.language.kinds
        if not found.is_whole:
            found &= Partition.whole(self.language.space, self.weights.scope)
            for channel in self.channels:
                found &= channel.told_apart
        return found

    def about(self, claims: ClaimSlots) -> "Likelihood":
        """The likelihood over states, from one whose states are the truth values of the claims."""
        channels = tuple(channel.about(claims) for channel in self.channels)
        others = tuple(each.about(claims) for each in self.replicas)
        return replace(self, channels=channels, replicas=others)

    def without_silence(self) -> "Likelihood":
        """The likelihood for a listener to whom an omitted slot tells nothing."""
        silent = ((c, (c.options == OMITTED).all(-1, keepdim=True)) for c in self.channels)
        channels = tuple(c.with_logs(c.log_probs.masked_fill(at, 0.0)) for c, at in silent)
        others = tuple(each.without_silence() for each in self.replicas)
        return replace(self, channels=channels, normalised=False, replicas=others)

    def _unknown(self, states: Tensor) -> Tensor | None:
        """Which channels see an empty cell of each state, as `[n, channel]`, if any does.

        Such a channel omits its slot. One that fills several slots together has no such rule.
        """
        if not has_gaps(states):
            return None
        found = torch.stack([(states[:, list(c.scope)] == OMITTED).any(-1) for c in self.channels])
        if any(len(c.slots) > 1 and row.any() for c, row in zip(self.channels, found, strict=True)):
            raise InputError(
                "This speaker chooses its whole utterance from the whole state, so it cannot speak "
                "of a row with an empty cell. Leave such rows out with .dropna()."
            )
        return found.T

    def factors(self, said: Tensor) -> list[Factor]:
        """ln P(said | s, member) for `[n, slot]` utterances: factors `[cell, member, n, ·]`."""
        return [channel.factor(channel.log_given(said)) for channel in self.channels]

    @cached_property
    def _stacked(self) -> Tensor:
        """A per-feature speaker's channels as `[cell, member, feature, option, value]`."""
        most = max(self.language.space.shape)
        tables = [
            c.probs
            if len(c.options) > c.probs.shape[-1]
            else c.given(
                torch.arange(OMITTED, c.probs.shape[-1])[:, None].expand(-1, len(self.channels))
            )
            for c in self.channels
        ]
        return torch.stack(padded(tables, most + 1, most), 2)

    def evidence(self, said: Tensor) -> Tensor:
        """ln P(what is said of a feature | its value), as `[feature, value, cell, member, n]`."""
        if not self.per_feature:
            space = self.language.space
            total = zeros(len(space), max(space.shape), self.cells, self.members, len(said))
            for channel in self.channels:
                logs = channel.log_given(said).movedim(-1, 0)
                total[channel.scope[0], : len(logs)] += logs
            return total
        logs = self._stacked.log().permute(2, 4, 0, 1, 3)
        options = (said.T - OMITTED).contiguous()[:, None, None, None]
        return logs.gather(4, options.expand(*logs.shape[:4], -1))

    @cached_property
    def _stacked_cdf(self) -> Tensor:
        return cumulative(self._stacked[0].transpose(2, 3)).flatten(0, 2).contiguous()

    def member_log_prob(self, states: Tensor, said: Tensor, member: Tensor) -> Tensor:
        """ln P(said | state, member) as `[cell, ...]`. The three arguments broadcast."""
        return sum((channel.log_at(states, said, member) for channel in self.channels), zeros())

    def log_prob(self, states: Tensor, said: Tensor) -> Tensor:
        """ln P(said | state) for `[n, ·]` pairs, as `[cell, n]`."""
        member = torch.arange(self.members)[:, None]
        if (unknown := self._unknown(states)) is not None:
            logs = self.weights.table[None]
            for channel, gap in zip(self.channels, unknown.T, strict=True):
                omitted = real(said[:, channel.slots[0]] == OMITTED).log()
                logs = logs + omitted.where(gap, channel.log_at(states.clamp(min=0), said, member))
            return logs.logsumexp(1)
        step = max(1, BLOCK // (self.cells * self.members))
        parts = []
        for some_states, some_said in zip(states.split(step), said.split(step), strict=True):
            logs = self.member_log_prob(some_states, some_said, member)
            if self.members > 1:
                logs = (logs + self.weights.at(some_states, self.language.space)).logsumexp(1, True)
            parts.append(logs[:, 0])
        return torch.cat(parts, -1)

    def sample(self, states: Tensor, uniforms: Tensor) -> Tensor:
        """Draw a member and then an utterance for each state, from `[n, 1 + slot]` uniforms."""
        space = self.language.space
        if self._unknown(states) is not None:
            said = self.sample(states.clamp(min=0), uniforms)
            return said.masked_fill_(self.language.unknown(states), OMITTED)
        shares = cumulative(self.weights.table.T.exp())
        member = draw(shares, space.index(states, self.weights.scope), uniforms[:, 0])
        return self.member_sample(states, member, uniforms[:, 1:])

    def member_sample(self, states: Tensor, member: Tensor, uniforms: Tensor) -> Tensor:
        """Draw `[n, slot]` utterances from given members, with `[n, slot]` uniforms."""
        if self.per_feature and len(states) < _FEW_ROWS:
            width, values = len(self.channels), self._stacked.shape[-1]
            rows = (member[:, None] * width + torch.arange(width)) * values + states
            return draw(self._stacked_cdf, rows, uniforms) + OMITTED
        said = torch.empty(uniforms.shape, dtype=torch.long)
        for channel in self.channels:
            column = channel.column(states)
            row = member * channel.probs.shape[-1] + column
            option = draw(channel.cdf, row, uniforms[:, channel.slots[0]])
            said[:, list(channel.slots)] = channel.options[option]
        return said

    def used(self) -> "Likelihood":
        """The likelihood without the options that are never taken."""
        return replace(self, channels=tuple(channel.used() for channel in self.channels))

    @property
    def size(self) -> int:
        """The number of utterances listed."""
        return math.prod(len(channel.options) for channel in self.channels)

    def utterances(self, start: int = 0, stop: int | None = None) -> Tensor:
        """A range of the listed utterances, as `[n, slot]`."""
        stop = self.size if stop is None else min(stop, self.size)
        chosen = unravel(torch.arange(start, stop), [len(c.options) for c in self.channels])
        return torch.cat([c.options[chosen[:, i]] for i, c in enumerate(self.channels)], -1)

    def count_possible(self, states: Tensor, most: int | None = None) -> Tensor:
        """How many utterances of at most `most` statements each state can lead to, as floats."""
        ways = pad(zeros(len(states), 1) + 1, (0, most or 0))  # [state, statements so far]
        for listed, support, column in self._supports(states):
            lengths = (listed != OMITTED).sum(-1) * (most is not None)
            grown = torch.zeros_like(ways)
            for length in lengths[lengths < ways.shape[1]].unique().tolist():
                options = support[lengths == length].sum(0)[column, None]
                grown[:, length:] += ways[:, : ways.shape[1] - length] * options
            ways = grown
        return ways.sum(-1)

    def possible(self, states: Tensor, most: int | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """What each state can lead to, in blocks: `[n]` rows of `states`, and `[n, slot]` codes."""
        counts = self.count_possible(states, most)
        width = len(self.language.slots)
        require_memory(
            4 * width * int(counts.max()),
            f"Listing the {count(int(counts.max()))} utterances of one state",
            "Use fewer features or fewer statements.",
        )
        widest = max(len(channel.options) for channel in self.channels)
        block = (counts.clamp(min=widest // 8).cumsum(0) // (BLOCK // 2)).long()
        supports = list(self._supports(states))
        for rows in torch.arange(len(states)).split(block.unique(return_counts=True)[1].tolist()):
            said = torch.empty(len(rows), 0, dtype=torch.long)
            for listed, support, column in supports:
                parent, option = support.T[column[rows]].nonzero(as_tuple=True)
                rows, said = rows[parent], torch.cat([said[parent], listed[option]], -1)
                if most is not None:
                    short = (said != OMITTED).sum(-1) <= most
                    rows, said = rows[short], said[short]
            yield rows, said

    def _supports(self, states: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Each channel's options, its `[option, column]` support, and the column of each state."""
        unknown = self._unknown(states)
        for number, channel in enumerate(self.channels):
            listed, support = channel.options, channel.support
            if unknown is None:
                yield listed, support, channel.column(states)
                continue
            # One more column, for an empty cell, allows only one more option, which is silence.
            listed, support = pad(listed, (0, 0, 0, 1), value=OMITTED), pad(support, (0, 1, 0, 1))
            support[-1, -1] = True
            yield (
                listed,
                support,
                channel.column(states.clamp(min=0)).where(~unknown[:, number], -1),
            )


@dataclass(frozen=True, eq=False)
class Turn:
    """What was said at one point of `n` conversations, as `[n, slot]`, and how it is weighed.

    The turns of a conversation share one speaker, whose weights are those of the first turn.
    """

    likelihood: Likelihood
    said: Tensor
    #: The question that was asked, if any. Its effect is already in the likelihood.
    asked: Any = None
    #: The ε that the likelihood was made from, as it was given, if it is known.
    epsilon: Any = None

    def part(self, rows: slice) -> "Turn":
        return replace(self, said=self.said[rows])

    def cell(self, number: int) -> "Turn":
        channels = (c.picked(lambda table: table[number, None]) for c in self.likelihood.channels)
        return replace(self, likelihood=replace(self.likelihood, channels=tuple(channels)))

    def following(self, earlier: "Turn") -> "Turn":
        """One turn that weighs the states as an `earlier` one and this one do together.

        Both must be of a single conversation. It lets a long one be heard at the cost of one turn.
        """
        channels = []
        for old, new in zip(earlier.likelihood.channels, self.likelihood.channels, strict=True):
            logs = old.log_given(earlier.said) + new.log_given(self.said)
            heard = replace(new, options=self.said[:, list(new.slots)])
            channels.append(heard.with_logs(logs - finite(logs.amax())))
        return Turn(Likelihood(tuple(channels), earlier.likelihood.weights, False), self.said)

    @property
    def replicas(self) -> tuple["Turn", ...]:
        return tuple(replace(self, likelihood=each) for each in self.likelihood.replicas)


def member_factors(turns: Sequence[Turn]) -> list[Factor]:
    """ln P(member, all that was said | s), as factors `[cell, member, n, ·]`."""
    weights = turns[0].likelihood.weights
    heard = (factor for turn in turns for factor in turn.likelihood.factors(turn.said))
    return [Factor(weights.scope, weights.table[None, :, None]), *heard]


def mixture(parts: Sequence[Likelihood], weights: Tensor) -> Likelihood:
    """One likelihood whose members are those of all the `parts`, which have `[part]` weights."""
    language = parts[0].language
    layouts = {tuple((c.slots, c.scope, len(c.options)) for c in part.channels) for part in parts}
    columns = list(zip(*(part.channels for part in parts), strict=False))
    alike = (torch.equal(c.options, cs[0].options) for cs in columns for c in cs)
    by_kind = any(c.kinds is not None for part in parts for c in part.channels)
    if len(layouts) == 1 and not by_kind and all(alike):
        _require_members(len(parts), sum(cs[0].probs.numel() for cs in columns))
        channels = [_side_by_side(cs) for cs in columns]
    else:
        kinds = functools.reduce(Partition.__and__, (part.told_apart for part in parts))
        _require_members(len(parts), max(part.size for part in parts) * kinds.size)
        said = distinct_rows(torch.cat([part.utterances() for part in parts]))[0]
        tables = torch.cat([_by_kind(part, said, kinds) for part in parts], 1)
        channels = [Channel.of_logs(language, said, tables).by_kind(kinds)]
    logs = [part.weights.table + w for part, w in zip(parts, log_of(weights), strict=True)]
    replicas = (
        mixture([replica(part, number) for part in parts], weights)
        for number in range(REPLICAS * any(part.replicas for part in parts))
    )
    return Likelihood(
        tuple(channels), Factor((), torch.cat(logs)), parts[0].normalised, tuple(replicas)
    )


def _require_members(members: int, each: int) -> None:
    require_memory(
        members * each,
        f"A population of {members:,} speakers with {count(each)} probabilities each",
        "Use fewer speakers, or only speakers that treat each feature separately.",
    )


def _side_by_side(channels: Sequence[Channel]) -> Channel:
    """One channel with the members of several that have the same options."""
    if any(channel.logs is not None for channel in channels):
        return channels[0].with_logs(torch.cat([channel.log_probs for channel in channels], 1))
    return replace(channels[0], probs=torch.cat([channel.probs for channel in channels], 1))


def _by_kind(likelihood: Likelihood, said: Tensor, kinds: Partition) -> Tensor:
    """ln P(said | kind of state, member), as `[cell, member, n, kind]`."""
    if kinds.is_whole:
        return tabulate(likelihood.factors(said), kinds.space)
    states = kinds.states()
    return sum((c.log_given(said)[..., c.column(states)] for c in likelihood.channels), zeros())
