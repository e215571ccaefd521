"""One independent part of what a speaker does: a table of what it says in each state."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from palter._algebra.claim_slots import ClaimSlots
from palter._algebra.factors import Factor
from palter._algebra.features import OMITTED, Scope, strides_of
from palter._algebra.language import Language
from palter._algebra.partition import Partition
from palter._algebra.tensors import (
    LOG_TINY,
    cumulative,
    distinct_rows,
    log_of,
    real,
    zeros,
)


@dataclass(frozen=True, eq=False)
class Channel:
    """How some slots of an utterance depend on some features of the state.

    `options` lists what may fill the slots, as sorted `[option, slot]` codes, and `probs` is
    `[cell, member, option, combination]`. Anything not listed is never said. Where a probability
    may be too small for a float, `logs` holds the logarithms, and inference reads those.

    A combination is one of the values of the features in `scope`, or else one of the `kinds`.
    """

    language: Language
    slots: Scope
    scope: Scope
    options: Tensor
    probs: Tensor
    logs: Tensor | None = None
    kinds: Partition | None = None

    @classmethod
    def of_slot(cls, language: Language, slot: int, silence: Tensor, claims: Tensor) -> "Channel":
        """The channel of one slot, from the probability of omitting it and of each value said.

        `silence` is `[..., combination]`, and `claims` is `[..., value said, combination]`.
        """
        silence = silence[..., None, :].expand(*claims.shape[:-2], 1, claims.shape[-1])
        probs = torch.cat([silence, claims], -2)
        options = torch.arange(OMITTED, claims.shape[-2])[:, None]
        probs = probs.reshape((1,) * (4 - probs.dim()) + probs.shape)
        return cls(language, (slot,), language.truths[slot].scope, options, probs)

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
    def told_apart(self) -> Partition:
        """Kinds of state, within each of which it does the same."""
        if self.kinds is not None:
            return self.kinds
        return Partition.by(self.language.space, [Factor(self.scope, self.log_probs)])

    def by_kind(self, kinds: Partition) -> "Channel":
        """This channel, given that its table has a column for each of these kinds of state."""
        if kinds.is_whole:
            return self
        whole = replace(self, scope=kinds.scope, kinds=kinds)
        if len(kinds.scope) > 1:
            return whole
        return replace(whole.picked(lambda table: whole.factor(table).table), kinds=None)

    def about(self, claims: ClaimSlots) -> "Channel":
        """The channel over states, from one whose states are the truth values of these claims."""
        truths = [claims.truths[slot] for slot in self.scope]
        if len(truths) == 1:
            lifted = self.picked(lambda table: table[..., truths[0].table[1].long()])
            return replace(lifted, language=claims, scope=truths[0].scope)
        kinds = Partition.by(claims.space, truths)
        columns = self.column(claims.true_of(kinds.states()))
        lifted = self.picked(lambda table: table[..., columns])
        return replace(lifted, language=claims, scope=claims.space.everything).by_kind(kinds)

    @cached_property
    def support(self) -> Tensor:
        """Whether any member ever takes an option, as `[option, combination]`."""
        possible = self.probs > 0 if self.logs is None else self.logs > -math.inf
        return possible.flatten(0, 1).any(0)

    @cached_property
    def cdf(self) -> Tensor:
        """Cumulative probabilities to sample from, as `[member × combination, option]`."""
        return cumulative(self.probs[0].transpose(1, 2)).flatten(0, 1).contiguous()

    def translated(self, language: Language) -> "Channel":
        """This channel over whole states, for a language that has the same things reordered."""
        own = self.language
        if language == own:
            return self
        said = language.encode_all([own.decode(row) for row in self.options.tolist()])
        if language.space == own.space:
            moved = Channel.of_logs(language, said, self.log_probs)
            return replace(moved, scope=self.scope, kinds=self.kinds)
        matches = language.space.matching(own.space, "The speaker")
        table = self.factor(self.log_probs).moved(own.space, matches)
        return replace(Channel.of_logs(language, said, table.table), scope=table.scope)

    def used(self) -> "Channel":
        """The channel without the options that are never taken."""
        keep = self.support.any(-1)
        if keep.all():
            return self
        return replace(self.picked(lambda table: table[:, :, keep]), options=self.options[keep])


def slot_by_slot(
    language: Language, make: Callable[[int], Channel], settings: Iterable[Any]
) -> tuple[Channel, ...]:
    """A channel for each slot. Statements of features with equal settings share one table."""
    made: dict[Any, Channel] = {}
    channels = []
    for slot, key in enumerate(settings):
        if (twin := made.get(key)) is None or language.slots is not language.space:
            made[key] = make(slot)
            channels.append(made[key])
        else:
            channels.append(Channel(language, (slot,), (slot,), twin.options, twin.probs))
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
