"""A speaker bound to a language: P(u | s) = Σ_member weight · Π_channel P(part of u | part of s).

Every speaker and the paper's ε come down to this one form. A per-feature speaker has one channel
for each feature, any other has a single channel, and a population has several members. The `cell`
axis carries a grid of ε through inference in one pass.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import pad

from palter._core.immutable import PicklesItsFields, memoised_recently
from palter._core.tensors import (
    BLOCK,
    NEVER,
    ByContent,
    cumulative,
    draw,
    finite,
    padded,
    zeros,
)
from palter.states.claims.claim import SAID_TRULY, TRUE, UNKNOWN, Claim
from palter.states.factors import Factor
from palter.states.features import OMITTED, has_gaps, unravel
from palter.states.language import Language
from palter.states.likelihoods.channel import Channel, merged
from palter.states.likelihoods.computed_channels import (
    AboutClaims,
    AnyChannel,
    Changed,
    ComputedChannel,
    Omitting,
    with_gaps,
)
from palter.states.listing import Fillings, count_utterances, list_utterances
from palter.states.partition import Partition

#: A product of a few weights that are each above this cannot underflow.
_LEAST = 1e-15


@dataclass(frozen=True, eq=False)
class Likelihood(PicklesItsFields):
    """Channels that between them fill every slot once, and the log weights of the members.

    `weights` is a factor `[member, combination]`. Its scope is empty except in the middle of a
    conversation, when who is speaking has come to depend on what is true. `normalised` is false
    for ε, which weighs states but cannot be sampled.
    """

    channels: tuple[AnyChannel, ...]
    weights: Factor = field(default_factory=lambda: Factor((), zeros(1, 1)))
    normalised: bool = True
    replicas: tuple["Likelihood", ...] = ()

    @property
    def language(self) -> Language:
        return self.channels[0].language

    @property
    def cells(self) -> int:
        return self.channels[0].cells

    @property
    def members(self) -> int:
        return self.weights.batch[0]

    @cached_property
    def computed(self) -> bool:
        """Whether some channel has no table until `tables` asks for one."""
        return not all(isinstance(channel, Channel) for channel in self.channels)

    @property
    def tables(self) -> tuple[Channel, ...]:
        """The channels as tables, which for a computed one lists all the states."""
        return tuple(channel.whole for channel in self.channels)

    @cached_property
    def tabulated(self) -> "Likelihood":
        """The same likelihood, with tables for all its channels."""
        return replace(self, channels=self.tables) if self.computed else self

    @cached_property
    def lifted(self) -> "Likelihood":
        """The same likelihood, with tables over the features' own values."""
        return replace(self, channels=tuple(channel.lifted for channel in self.tables))

    @cached_property
    def least_log(self) -> float:
        """A lower bound on the log probability of any possible utterance, to foresee underflow."""
        if any(channel.logs is not None for channel in self.tables):
            return -math.inf
        tables = (channel.probs.numpy(force=True) for channel in self.tables)
        return sum(math.log(table.min(initial=1.0, where=table > 0)) for table in tables)

    @cached_property
    def per_feature(self) -> bool:
        """Whether each feature is stated or omitted by itself, with probabilities a float holds."""
        if self.weights.scope or self.computed or not self.language.of_features:
            return False
        layout = [(c.slots, c.scope) for c in self.tables if c.logs is None and c.kinds is None]
        return layout == [((i,), (i,)) for i in self.language.space.everything]

    @cached_property
    def local(self) -> bool:
        """Whether each part of an utterance depends on one feature, as a claim's does."""
        return not self.weights.scope and all(channel.local for channel in self.channels)

    @cached_property
    def by_statement(self) -> bool:
        """Whether an utterance weighs the product of its statements' weights, as under one ε."""
        if self.computed or self.normalised or self.cells * self.members > 1:
            return False
        sizes = self.language.slots.shape
        layout = [(c.slots, len(c.options), c.logs) for c in self.tables]
        if layout != [((slot,), size + 1, None) for slot, size in enumerate(sizes)]:
            return False
        tables = [each.numpy(force=True) for each in {channel.probs for channel in self.tables}]
        least = min(table.min(initial=1, where=table > 0) for table in tables)
        return least > _LEAST and all((table[0, 0, 0] == 1).all() for table in tables)

    @cached_property
    def epsilons(self) -> Tensor | None:
        """Each cell's ε, if all that counts of an utterance is how many statements are false."""
        yes_no = all(slot.yes_no for slot in self.language.slots) and not self.language.sentences
        if self.computed or self.normalised or self.members > 1 or not yes_no:
            return None
        if [c.slots for c in self.tables] != [(i,) for i in self.language.slots.everything]:
            return None
        tables = list({id(c.probs): c.probs[:, 0] for c in self.tables}.values())
        if any(each.shape[1] != 3 or each.requires_grad for each in tables):
            return None
        epsilons = tables[0][:, 1, 1, None, None]
        weights = pad(torch.where(SAID_TRULY, 1 - epsilons, epsilons), (0, 0, 1, 0), value=1.0)
        same = all(each.equal(weights[..., : each.shape[2]]) for each in tables)
        return epsilons.flatten() if same else None

    @cached_property
    def by_feature(self) -> tuple[Channel, ...]:
        """A local speaker's channels, merged into one for each feature."""
        if self.per_feature:
            return self.tables
        about: list[list[Channel]] = [[] for _ in self.language.space]
        for channel in self.tables:
            about[channel.scope[0]].append(channel.lifted)
        each = (merged(self.language, position, own) for position, own in enumerate(about))
        shape = self.cells, self.members, -1, -1
        return tuple(channel.picked(lambda table: table.expand(shape)) for channel in each)

    @cached_property
    def state_partition(self) -> Partition:
        """Kinds of state, within each of which every utterance has one likelihood."""
        weights = Partition.by(self.language.space, [self.weights])
        others = (channel.state_partition for channel in self.channels)
        return Partition.of_all(weights.space, [weights, *others])

    def about(self, claims: Language) -> "Likelihood":
        """The likelihood over states, from one whose states are the truth values of the claims."""

        def lifted(channel: AnyChannel) -> AnyChannel:
            if isinstance(channel, Channel) and len(channel.slots) == 1:
                return channel.about(claims)
            inner = Omitting(self.language, channel) if isinstance(channel, Channel) else channel
            return AboutClaims(claims, inner)

        return self._each_channel(lifted)

    def _each_channel(self, change: Callable[[AnyChannel], AnyChannel]) -> "Likelihood":
        """The likelihood with each channel changed, in its replicas too, and each only once."""
        change = functools.cache(change)

        def changed(each: Likelihood) -> Likelihood:
            return replace(each, channels=tuple(map(change, each.channels)))

        return replace(changed(self), replicas=tuple(map(changed, self.replicas)))

    def without_silence(self) -> "Likelihood":
        """The likelihood for a listener to whom an omitted slot tells nothing."""

        def deaf(channel: AnyChannel) -> AnyChannel:
            if not isinstance(channel, Channel):
                return Changed(self.language, channel, _ignoring_silence, channel.state_partition)
            return channel.with_logs(_ignoring_silence(channel.options, None, channel.log_probs))

        return self._each_channel(deaf)._unnormalised()

    def with_dodge(self, slot: int, good: Claim, log_weight: float) -> "Likelihood":
        """The likelihood in which omitting a slot has this further weight where `good` is true."""
        change = functools.partial(_after_dodge, good, log_weight)

        def weighed(channel: AnyChannel) -> AnyChannel:
            if slot not in channel.slots:
                return channel
            if not (isinstance(channel, Channel) and channel.local and channel.scope == good.scope):
                return Changed(self.language, channel, functools.partial(change, slot), good.kinds)
            table, values = channel.lifted, Partition.whole(good.kinds.space, good.scope).states()
            logs = change(table.slots.index(slot), table.options, values, table.log_probs)
            return table.with_logs(logs)

        return self._each_channel(weighed)._unnormalised()

    def _unnormalised(self) -> "Likelihood":
        others = tuple(each._unnormalised() for each in self.replicas)
        return replace(self, normalised=False, replicas=others)

    def _for(self, states: Tensor) -> "Likelihood":
        """The likelihood that can take these states, even if some of their cells are empty."""
        return self._with_gaps if has_gaps(states) else self

    @cached_property
    def _with_gaps(self) -> "Likelihood":
        return replace(self, channels=tuple(map(with_gaps, self.channels)), replicas=())

    def cross(self, said: Tensor, states: Tensor) -> Tensor:
        """ln P(said | state, member) for every utterance and state, as `[cell, member, u, n]`.

        The sum over the channels of yes/no features or claims is one matrix product.
        """
        own = self._for(states)
        small, logs, others = own._small_tables
        parts = [channel.cross(said, states) for channel in others]
        if small:
            options = said[:, [channel.slots[0] for channel in small]] - OMITTED
            used, ones = own._columns(ByContent(states))
            chosen = logs[:, :, torch.arange(len(small)), options].flatten(3)[..., used]
            if not chosen.requires_grad and 16 * chosen.count_nonzero() < chosen.numel():
                few = sparse.csr_array(chosen.flatten(0, 2).numpy())  # as most are left unsaid
                parts.append(torch.from_numpy(few @ ones.numpy()).unflatten(0, chosen.shape[:3]))
            else:
                parts.append(chosen @ ones)
            if (chosen == NEVER).any():
                torch.threshold_(parts[-1], NEVER / 2, -math.inf)
        return functools.reduce(torch.add, parts)

    @cached_property
    def _small_tables(self) -> tuple[list[Channel], Tensor, list[AnyChannel]]:
        """The channels of one yes/no slot, their logs, and the other channels.

        The logs are `[cell, member, channel, option, column]`.
        """
        single = (c for c in self.channels if isinstance(c, Channel) and len(c.slots) == 1)
        sizes = self.language.slots.shape
        small = [c for c in single if sizes[c.slots[0]] == 2 and c.probs.shape[-1] <= 3]
        every = torch.arange(OMITTED, 2)[:, None].expand(-1, len(self.language.slots))
        taken, shared = set(small), {id(c.probs): c for c in small}
        made = {i: padded([c.log_given(every).clamp(min=NEVER)], 3)[0] for i, c in shared.items()}
        tables = [made[id(c.probs)] for c in small]
        logs = torch.stack(torch.broadcast_tensors(*tables), 2) if small else zeros()
        return small, logs, [c for c in self.channels if c not in taken]

    @memoised_recently
    def _columns(self, states: ByContent) -> tuple[Tensor, Tensor]:
        """Which of the small tables' columns some state is in, and `[column, n]` ones for those."""
        columns = self._small_columns(states.tensor).numpy()
        inside = columns[:, None] == np.arange(3, dtype=np.int8)[:, None]
        used = inside.any(-1)
        return torch.from_numpy(used.ravel()), torch.from_numpy(inside[used].astype(float))

    def _small_columns(self, states: Tensor) -> Tensor:
        """Each small table's column for each state. For claims, the language has them ready."""
        small, language = self._small_tables[0], self.language
        by_truth = (c.kinds and c.kinds is language.each[c.slots[0]].claim for c in small)
        if language.of_claims and all(by_truth):
            fillings = language.true_fillings(states).numpy()[[c.slots[0] for c in small]]
            return torch.from_numpy(np.where(fillings == OMITTED, np.int8(UNKNOWN), fillings))
        return torch.stack([channel.column(states) for channel in small])

    def of_statements(self, states: Tensor) -> Tensor:
        """The weight of each statement alone, as `[statement, n]`, if it goes `by_statement`."""
        _, logs, others = self._small_tables
        if others:
            return torch.cat([c.probs[0, 0, 1:, c.column(states)] for c in self.tables])
        pairs = zip(logs[0, 0, :, 1:].exp(), self._small_columns(states).int(), strict=True)
        return torch.cat([weights.index_select(1, columns) for weights, columns in pairs])

    def factors(self, said: Tensor) -> list[Factor]:
        """ln P(said | s, member) for `[n, slot]` utterances: factors `[cell, member, n, ·]`."""
        return [channel.factor(channel.log_given(said)) for channel in self.tables]

    def evidence(self, said: Tensor) -> Tensor:
        """ln P(what is said of a feature | its value), as `[feature, value, cell, member, n]`."""
        space = self.language.space
        total = zeros(len(space), max(space.shape), self.cells, self.members, len(said))
        for channel in self.tables:
            logs = channel.lifted.log_given(said).movedim(-1, 0)
            total[channel.scope[0], : len(logs)] += logs
        return total

    def member_log_prob(self, states: Tensor, said: Tensor, member: Tensor) -> Tensor:
        """ln P(said | state, member) as `[cell, ...]`. The three arguments broadcast."""
        channels = self._for(states).channels
        return sum((channel.log_at(states, said, member) for channel in channels), zeros())

    def log_prob(self, states: Tensor, said: Tensor) -> Tensor:
        """ln P(said | state) for `[n, ·]` pairs, as `[cell, n]`."""
        member = torch.arange(self.members)[:, None]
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
        shares = cumulative(self.weights.table.T.exp())
        member = draw(shares, space.index(states, self.weights.scope), uniforms[:, 0])
        return self.member_sample(states, member, uniforms[:, 1:])

    def member_sample(self, states: Tensor, member: Tensor, uniforms: Tensor) -> Tensor:
        """Draw `[n, slot]` utterances from given members, with `[n, slot]` uniforms."""
        said = torch.empty(uniforms.shape, dtype=torch.long)
        for channel in self._for(states).channels:
            own = uniforms[:, channel.slots[0]]
            said[:, list(channel.slots)] = channel.draw(states, member, own)
        return said

    def used(self, states: Callable[[Partition], Tensor] | None = None) -> "Likelihood":
        """The likelihood without the options that are never taken.

        A computed channel keeps those of the `states` of each kind, or by default of all states.
        """
        if self.computed and states is not None:
            (channel,) = self.channels
            assert isinstance(channel, ComputedChannel)
            return replace(self, channels=(channel.within(states(self.state_partition)),))
        return replace(self, channels=tuple(channel.used() for channel in self.tables))

    @property
    def size(self) -> int:
        """The number of utterances listed. A computed channel lists its own once it is `used`."""
        return math.prod(len(channel.options) for channel in self.channels)

    @property
    def most_utterances(self) -> int:
        """At most how many utterances are possible. Unlike `size`, this lists none of them."""
        shape = self.language.slots.shape
        return math.prod(
            len(c.options) if isinstance(c, Channel) else math.prod(shape[i] + 1 for i in c.slots)
            for c in self.channels
        )

    def utterances(self, start: int = 0, stop: int | None = None) -> Tensor:
        """A range of the listed utterances, as `[n, slot]`."""
        stop = self.size if stop is None else min(stop, self.size)
        chosen = unravel(torch.arange(start, stop), [len(c.options) for c in self.channels])
        return torch.cat([c.options[chosen[:, i]] for i, c in enumerate(self.channels)], -1)

    def count_choices(self, states: Tensor) -> float:
        """At most how many pairs `choices` gives."""
        own = self._for(states)
        if isinstance(channel := own.channels[0], ComputedChannel):
            return channel.count(states)
        return float(count_utterances(own._fillings(states)).sum().clamp(max=1e200))

    def choices(self, states: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Blocks of a row of `states`, an utterance, and the probability of saying it there."""
        own = self._for(states)
        if not isinstance(channel := own.channels[0], ComputedChannel):
            for rows, said in list_utterances(own._fillings(states)):
                yield rows, said, own.log_prob(states[rows], said)[0].exp()
            return
        step = max(1, 8 * BLOCK // len(self.language.slots))
        for block in channel.choices(states):
            probs = (block.logs + self.weights.table).exp().sum(0)
            parts = (each.split(step) for each in (block.rows, block.option, probs))
            for rows, option, some in zip(*parts, strict=True):
                yield rows, block.options[option], some

    def _fillings(self, states: Tensor) -> list[Fillings]:
        return [Fillings(c.options, c.support, c.column(states)) for c in self.tables]


def _ignoring_silence(said: Tensor, states: Tensor | None, logs: Tensor) -> Tensor:
    return logs.masked_fill((said == OMITTED).all(-1, keepdim=True), 0.0)


def _after_dodge(
    good: Claim, log_weight: float, slot: int, said: Tensor, states: Tensor, logs: Tensor
) -> Tensor:
    dodged = (said[:, slot, None] == OMITTED) & (good.index(states) == TRUE)
    return logs.where(~dodged, logs + log_weight)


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
        channels = (channel.cell(number) for channel in self.likelihood.channels)
        return replace(self, likelihood=replace(self.likelihood, channels=tuple(channels)))

    def following(self, earlier: "Turn") -> "Turn":
        """One turn that weighs the states as an `earlier` one and this one do together.

        Both must be of a single conversation, with no computed channel. It lets a long one be heard
        at the cost of one turn.
        """
        channels = []
        for old, new in zip(earlier.likelihood.tables, self.likelihood.tables, strict=True):
            old, new = (old, new) if old.kinds is new.kinds else (old.lifted, new.lifted)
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


def member_logs(turns: Sequence[Turn], states: Tensor) -> Tensor:
    """ln P(member, all that was said | state), as `[cell, member, conversation, state]`."""
    first = turns[0].likelihood
    logs = functools.reduce(torch.add, (t.likelihood.cross(t.said, states) for t in turns))
    if first.members == 1:
        return logs
    return logs + first.weights.at(states, first.language.space)[:, None]


def log_likelihood_in(turns: Sequence[Turn], states: Tensor) -> Tensor:
    """ln P(all that was said | state), as `[cell, conversation, state]`."""
    logs = member_logs(turns, states)
    return logs[:, 0] if logs.shape[1] == 1 else logs.logsumexp(1)


def state_partition(turns: Sequence[Turn]) -> Partition:
    """Kinds of state, within each of which a conversation has one likelihood."""
    each = dict.fromkeys(turn.likelihood.state_partition for turn in turns)
    space = turns[0].likelihood.language.space
    return Partition.of_all(space, each) if len(each) > 1 else next(iter(each))
