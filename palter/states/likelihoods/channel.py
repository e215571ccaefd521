"""One independent part of what a speaker does: a table of what it says in each state."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core.immutable import PicklesItsFields
from palter._core.tensors import (
    LOG_TINY,
    cumulative,
    distinct_rows,
    draw,
    first_of,
    log_of,
    real,
    zeros,
)
from palter.states.claims.claim import UNKNOWN, Claim, ComputedClaim
from palter.states.factors import Factor
from palter.states.features import OMITTED, FeatureSpace, Scope, strides_of
from palter.states.language import Language
from palter.states.partition import Partition


class Index(Protocol):
    """Gives each of `[..., feature]` states its column of a table."""

    def index(self, states: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class _OrEmpty:
    """The combination of the features in `scope`, or one more column if any of them is empty."""

    space: FeatureSpace
    scope: Scope

    def index(self, states: Tensor) -> Tensor:
        empty = (states[..., list(self.scope)] == OMITTED).any(-1)
        return self.space.index(states, self.scope).masked_fill(empty, self.space.size(self.scope))


@dataclass(frozen=True, eq=False)
class Channel(PicklesItsFields):
    """How some slots of an utterance depend on some features of the state.

    `options` lists what may fill the slots, as sorted `[option, slot]` codes, and `probs` is
    `[cell, member, option, combination]`. Anything not listed is never said. Where a probability
    may be too small for a float, `logs` holds the logarithms, and inference reads those.

    A combination is one of the values of the features in `scope`. With `kinds`, it is whatever
    `kinds.index` gives for a state, such as a claim's truth value.
    """

    language: Language
    slots: Scope
    scope: Scope
    options: Tensor
    probs: Tensor
    logs: Tensor | None = None
    kinds: Index | None = None

    @classmethod
    def of_slot(cls, language: Language, slot: int, silence: Tensor, claims: Tensor) -> "Channel":
        """The channel of one slot, from the probability of omitting it and of each value said.

        `silence` is `[..., combination]`, and `claims` is `[..., value said, combination]`.
        """
        silence = silence[..., None, :].expand(*claims.shape[:-2], 1, claims.shape[-1])
        probs = torch.cat([silence, claims], -2)
        options = torch.arange(OMITTED, claims.shape[-2])[:, None]
        probs = probs.reshape((1,) * (4 - probs.dim()) + probs.shape)
        meaning = language.each[slot]
        channel = cls(language, (slot,), meaning.truth.scope, options, probs, None, meaning.claim)
        return channel._or_silent() if meaning.claim and probs.shape[-1] == UNKNOWN else channel

    @classmethod
    def of_table(cls, language: Language, utterances: Tensor, probs: Tensor) -> "Channel":
        """The channel of whole `[option, slot]` utterances, with `[..., option, state]` probs.

        The probabilities of a repeated utterance are added up.
        """
        options, place = distinct_rows(utterances)
        probs = probs.reshape((1,) * (4 - probs.dim()) + probs.shape)
        if not torch.equal(options, utterances):
            probs = zeros(*probs.shape[:2], len(options), probs.shape[3]).index_add(2, place, probs)
        return cls(language, language.slots.everything, language.space.everything, options, probs)

    @classmethod
    def of_logs(cls, language: Language, utterances: Tensor, logs: Tensor) -> "Channel":
        """`of_table` for distinct utterances and log probabilities, however small those are."""
        order = distinct_rows(utterances)[1].argsort()
        logs = logs.reshape((1,) * (4 - logs.dim()) + logs.shape)
        if not torch.equal(order, torch.arange(len(order))):
            utterances, logs = utterances[order], logs[:, :, order]
        everything = language.slots.everything, language.space.everything
        return cls(language, *everything, utterances, logs).with_logs(logs)

    def with_logs(self, logs: Tensor) -> "Channel":
        """The channel with these log probabilities. They are kept only if some would underflow."""
        tiny = bool(((logs < LOG_TINY) & (logs > -math.inf)).any())
        return replace(self, probs=logs.exp(), logs=logs if tiny else None)

    @property
    def cells(self) -> int:
        return self.probs.shape[0]

    @property
    def members(self) -> int:
        return self.probs.shape[1]

    @property
    def whole(self) -> "Channel":
        """The channel as a table, which it is already."""
        return self

    @property
    def local(self) -> bool:
        """Whether it depends on just one feature."""
        return len(self.scope) == 1 and not isinstance(self.kinds, ComputedClaim)

    @cached_property
    def lifted(self) -> "Channel":
        """The same channel, with a column for each combination of the features in its scope."""
        if self.kinds is None:
            return self
        return replace(self.picked(lambda table: self.factor(table).table), kinds=None)

    def cell(self, number: int) -> "Channel":
        """The channel in one of its cells."""
        return self.picked(lambda table: table[number, None])

    @property
    def log_probs(self) -> Tensor:
        return log_of(self.probs) if self.logs is None else self.logs

    def picked(self, pick: Callable[[Tensor], Tensor]) -> "Channel":
        """The channel with a part of its table, such as one cell, chosen by `pick`."""
        logs = None if self.logs is None else pick(self.logs)
        return replace(self, probs=pick(self.probs), logs=logs)

    @cached_property
    def _strides(self) -> Tensor:
        return strides_of([self.language.slots.shape[slot] + 1 for slot in self.slots])

    @cached_property
    def _keys(self) -> Tensor:
        return ((self.options + 1) * self._strides).sum(-1)

    def find(self, said: Tensor) -> tuple[Tensor, Tensor | bool]:
        """The option that each `[..., slot]` utterance takes, and whether it is listed at all."""
        if len(self.slots) == 1 and len(self.options) > self.language.slots.shape[self.slots[0]]:
            return said[..., self.slots[0]] + 1, True
        keys = ((said[..., list(self.slots)] + 1) * self._strides).sum(-1)
        option = torch.searchsorted(self._keys, keys).clamp(max=len(self._keys) - 1)
        return option, self._keys[option] == keys

    def given(self, said: Tensor) -> Tensor:
        """P(said | ·) for `[n, slot]` utterances, as `[cell, member, n, combination]`."""
        option, listed = self.find(said)
        probs = self.probs.index_select(2, option)
        return probs * listed[:, None] if isinstance(listed, Tensor) else probs

    def log_given(self, said: Tensor) -> Tensor:
        """The logarithm of `given`."""
        if self.logs is None:
            return log_of(self.given(said))
        option, listed = self.find(said)
        return self.logs.index_select(2, option) + real(listed).log()[..., None]

    def cross(self, said: Tensor, states: Tensor) -> Tensor:
        """ln P(said | state, member) for every utterance and state, as `[cell, member, u, n]`."""
        distinct, place = distinct_rows(said[:, list(self.slots)])
        logs = self.log_given(said[first_of(place)])[..., self.column(states)]
        return logs[:, :, place] if len(distinct) > 1 else logs.expand(-1, -1, len(said), -1)

    def log_at(self, states: Tensor, said: Tensor, member: Tensor) -> Tensor:
        """ln P(said | state, member) as `[cell, ...]`. The three arguments broadcast."""
        (option, listed), column = self.find(said), self.column(states)
        if self.logs is None:
            return log_of(self.probs[:, member, option, column] * listed)
        return self.logs[:, member, option, column] + real(listed).log()

    def column(self, states: Tensor) -> Tensor:
        """The combination, or place along the last axis of `probs`, of `[..., feature]` states."""
        if self.kinds is not None:
            return self.kinds.index(states)
        return self.language.space.index(states, self.scope)

    def factor(self, table: Tensor) -> Factor:
        """A `[..., combination]` table as a function of the features in the scope."""
        if self.kinds is None:
            return Factor(self.scope, table)
        return Factor(self.scope, table[..., self._kind_of_each])

    @cached_property
    def _kind_of_each(self) -> Tensor:
        return self.column(Partition.whole(self.language.space, self.scope).states())

    @cached_property
    def state_partition(self) -> Partition:
        """Kinds of state, within each of which it does the same."""
        if isinstance(self.kinds, Claim):
            return self.kinds.kinds
        if isinstance(self.kinds, Partition):
            return self.kinds
        return Partition.by(self.language.space, [Factor(self.scope, self.lifted.log_probs)])

    @cached_property
    def with_gaps(self) -> "Channel":
        """The channel of one slot, which omits it wherever a cell that it reads is empty."""
        if self.kinds is not None:
            return self
        return replace(self._or_silent(), kinds=_OrEmpty(self.language.space, self.scope))

    def _or_silent(self) -> "Channel":
        """The table of one slot with one more column, in which the slot is always omitted."""
        lacks = int(self.options[0, 0] != OMITTED)
        options = pad(self.options, (0, 0, lacks, 0), value=OMITTED)
        probs = pad(self.probs, (0, 1, lacks, 0))
        probs[:, :, 0, -1] = 1
        logs = None if self.logs is None else pad(self.logs, (0, 1, lacks, 0), value=-math.inf)
        if logs is not None:
            logs[:, :, 0, -1] = 0
        return replace(self, options=options, probs=probs, logs=logs)

    def about(self, language: Language) -> "Channel":
        """The channel of one claim, from a table over that claim's being false and true."""
        meaning = language.each[self.slots[0]]
        scope = meaning.truth.scope
        return replace(self._or_silent(), language=language, scope=scope, kinds=meaning.claim)

    @cached_property
    def support(self) -> Tensor:
        """Whether any member ever takes an option, as `[option, combination]`."""
        possible = self.probs > 0 if self.logs is None else self.logs > -math.inf
        # A probability of 0 has a gradient too.
        differentiated = self.probs.requires_grad and torch.is_grad_enabled()
        return possible.flatten(0, 1).any(0) | differentiated

    @cached_property
    def cdf(self) -> Tensor:
        """Cumulative probabilities to sample from, as `[member × combination, option]`."""
        return cumulative(self.probs[0].transpose(1, 2)).flatten(0, 1).contiguous()

    def draw(self, states: Tensor, member: Tensor, uniforms: Tensor) -> Tensor:
        """What fills its slots in each of `n` states, from `[n]` members and uniform numbers."""
        row = member * self.probs.shape[-1] + self.column(states)
        return self.options[draw(self.cdf, row, uniforms)]

    def translated(self, language: Language) -> "Channel":
        """This table over whole states, for a language that has the same things reordered."""
        own = self.language
        if language == own:
            return self
        said = language.encode_all([own.decode(row) for row in self.options.tolist()])
        matches = language.space.matching(own.space, "The speaker")
        table = self.factor(self.log_probs).moved(own.space, matches)
        return Channel.of_logs(language, said, table.table)

    def used(self) -> "Channel":
        """The channel without the options that are never taken."""
        keep = self.support.any(-1)
        if keep.all():
            return self
        return replace(self.picked(lambda table: table[:, :, keep]), options=self.options[keep])


def slot_by_slot(
    language: Language, make: Callable[[int], Channel], settings: Iterable[Any]
) -> tuple[Channel, ...]:
    """A channel for each slot. Features or claims with equal settings share one table."""
    made: dict[Any, Channel] = {}
    channels = []
    for slot, key in enumerate(settings):
        claim = None if language.of_features else language.each[slot].claim
        key = (key, claim is None) if language.of_features or claim else slot
        if (twin := made.get(key)) is None:
            made[key] = make(slot)
            channels.append(made[key])
        else:
            scope = (slot,) if claim is None else claim.truth.scope
            shared = Channel(language, (slot,), scope, twin.options, twin.probs, kinds=claim)
            channels.append(shared)
    return tuple(channels)


def merged(language: Language, position: int, channels: Sequence[Channel]) -> Channel:
    """One channel for all the slots about one feature, which may be none."""
    if len(channels) == 1:
        return channels[0]
    options, probs = torch.zeros(1, 0).long(), zeros(1, 1, 1, language.space.shape[position]) + 1
    for channel in channels:
        early = options.repeat_interleave(len(channel.options), 0)
        options = torch.cat([early, channel.options.repeat(len(options), 1)], 1)
        probs = (probs[:, :, :, None] * channel.probs[:, :, None]).flatten(2, 3)
    slots = tuple(slot for channel in channels for slot in channel.slots)
    return Channel(language, slots, (position,), options, probs)
