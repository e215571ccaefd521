"""Channels that are worked out only in the states where they are needed.

A speaker who chooses its whole utterance from the whole state has a table that is far too large on
a raw table. But only a few thousand states occur, and only those are ever asked about.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import torch
from torch import Tensor

from palter._core.immutable import PicklesItsFields, memoised, memoised_recently
from palter._core.limits import count, require_memory
from palter._core.tensors import (
    BLOCK,
    ByContent,
    distinct_rows,
    draw_within,
    first_of,
    log_of,
    logsumexp_by,
    places_among,
    real,
    runs_of,
    zeros,
)
from palter.states.claims.claim import FALSE, TRUE
from palter.states.completions import Completions
from palter.states.features import OMITTED, Scope
from palter.states.language import Language
from palter.states.likelihoods.channel import Channel
from palter.states.partition import Partition


@dataclass(frozen=True)
class Choices:
    """What is said in some states, as a list of pairs that is sorted by state and then by option.

    In pair p, the state numbered `rows[p]` leads to `options[option[p]]`, with the log probability
    `logs[member, p]`. The `[option, slot]` options are sorted and distinct.
    """

    options: Tensor
    rows: Tensor
    option: Tensor
    logs: Tensor

    @classmethod
    def of(cls, rows: Tensor, said: Tensor, logs: Tensor, which: Tensor | None = None) -> "Choices":
        """From pairs in any order, of which repeated ones are added up.

        Pair p has the utterance `said[which[p]]`, or by default `said[p]`.
        """
        options, option = distinct_rows(said)
        keys = rows * len(options) + (option if which is None else option[which])
        keys, place = keys.unique(return_inverse=True)
        logs, repeats = torch.atleast_2d(logs), len(keys) < len(place)
        logs = logsumexp_by(logs, place, len(keys)) if repeats else logs[:, first_of(place)]
        return cls(options, keys // len(options), keys % len(options), logs)

    @classmethod
    def known(
        cls,
        language: Language,
        states: Tensor,
        rows: Tensor,
        said: Tensor,
        logs: Tensor,
        which: Tensor,
    ) -> "Choices":
        """`of`, with each statement left out whose truth is unknown in its state."""
        doubtful = language.anything_unknown(states)[rows].nonzero()[:, 0]
        meant = said[which[doubtful]]
        kept = meant.masked_fill(language.unknown(meant, states[rows[doubtful]]), OMITTED)
        which = which.index_put((doubtful,), len(said) + torch.arange(len(kept)))
        used, which = which.unique(return_inverse=True)
        return cls.of(rows, torch.cat([said, kept])[used], logs, which)

    def repeated(self, place: Tensor) -> "Choices":
        """The choices in new states, of which state i is like the old state `place[i]`."""
        rows, pairs = runs_of(self.rows.bincount(), place)
        return Choices(self.options, rows, self.option[pairs], self.logs[:, pairs])

    def table(self, said: Tensor, states: int) -> Tensor:
        """The log probability of some utterances in each state, as `[member, u, state]`."""
        distinct, place = distinct_rows(said)
        option = places_among(distinct, self.options)[self.option]
        table = zeros(len(self.logs), len(distinct), states).fill_(-math.inf)
        kept = option != OMITTED
        table[:, option[kept], self.rows[kept]] = self.logs[:, kept]
        return table if torch.equal(distinct, said) else table[:, place]


@dataclass(frozen=True, eq=False)
class ComputedChannel(PicklesItsFields, ABC):
    """A channel with no table. It takes any state, even one with empty cells.

    A subclass supplies `state_partition`, the kinds of state within which it does the same;
    `cross`, its log probabilities; and `options_in`, the utterances that are worth asking about.
    `listed` holds those for one world, once `within` has found them.
    """

    language: Language
    listed: Tensor | None = field(default=None, kw_only=True)

    local: ClassVar[bool] = False

    @property
    def slots(self) -> Scope:
        return self.language.slots.everything

    @property
    def cells(self) -> int:
        return 1

    @property
    def members(self) -> int:
        return 1

    @property
    @abstractmethod
    def state_partition(self) -> Partition: ...

    @abstractmethod
    def cross(self, said: Tensor, states: Tensor) -> Tensor:
        """ln P(said | state, member) for every utterance and state, as `[cell, member, u, n]`."""

    @abstractmethod
    def options_in(self, states: Tensor) -> Tensor:
        """Sorted `[option, slot]` utterances that include all that is said in these states."""

    def cell(self, number: int) -> "ComputedChannel":
        """The channel in one of its cells."""
        return self

    def within(self, states: Tensor) -> "ComputedChannel":
        """The channel whose `options` are those of a world with these states."""
        return replace(self, listed=self.options_in(states))

    @property
    def options(self) -> Tensor:
        return self.whole.options if self.listed is None else self.listed

    @cached_property
    def whole(self) -> Channel:
        """The channel as a table over all states, if that fits in memory."""
        space = self.language.space
        space.require_table(4, "A speaker's table", "Use method='monte_carlo', or fewer features.")
        kinds = self.state_partition
        options = self.options_in(states := kinds.states())
        what = f"A table of {count(len(options))} utterances by {count(space.size())} states"
        instead = "Set a budget=, or use fewer features or utterances."
        require_memory(2 * self.cells * self.members * len(options) * space.size(), what, instead)
        logs = self.cross(options, states)
        logs = logs if kinds.is_whole else logs[..., kinds.index(space.states())]
        return Channel(self.language, self.slots, space.everything, options, logs).with_logs(logs)

    def log_at(self, states: Tensor, said: Tensor, member: Tensor) -> Tensor:
        """ln P(said | state, member) as `[cell, ...]`. The three arguments broadcast."""
        shape = torch.broadcast_shapes(states.shape[:-1], said.shape[:-1])
        states = states.expand(*shape, -1).reshape(-1, states.shape[-1])
        said = said.expand(*shape, -1).reshape(-1, said.shape[-1])
        examples, kind = self.state_partition.group(states)
        distinct, which = distinct_rows(said)
        step = max(1, 4 * BLOCK // (self.cells * self.members * max(len(examples), 1)))
        found = zeros(self.cells, self.members, len(said))
        for first in range(0, len(distinct), step):
            pairs = ((which >= first) & (which < first + step)).nonzero()[:, 0]
            table = self.cross(distinct[first : first + step], examples)
            found[..., pairs] = table[..., which[pairs] - first, kind[pairs]]
        return found[:, member, torch.arange(len(said)).reshape(shape)]

    def count(self, states: Tensor) -> float:
        """At most how many pairs `choices` gives."""
        return float(len(states) * len(self.options_in(states)))

    def choices(self, states: Tensor) -> Iterator[Choices]:
        """All that is said in each of `[n, feature]` states, in blocks of whole states."""
        options = self.options_in(states)
        step = max(1, BLOCK // (self.members * len(options)))
        for first in range(0, len(states), step):
            table = self.cross(options, states[first : first + step])[0]
            rows, option = (table > -math.inf).any(0).T.nonzero(as_tuple=True)
            yield Choices(options, rows + first, option, table[:, option, rows])

    def draw(self, states: Tensor, member: Tensor, uniforms: Tensor) -> Tensor:
        """What is said in each of `n` states, from `[n]` members and uniform numbers."""
        examples, kind = self.state_partition.group(states)
        said = torch.empty(len(states), len(self.slots), dtype=torch.long)
        for block in self.choices(examples):
            first, size = int(block.rows[0]), int(block.rows[-1] - block.rows[0]) + 1
            mine = (kind >= first) & (kind < first + size)
            groups = (block.rows - first + size * torch.arange(self.members)[:, None]).flatten()
            wanted = kind[mine] - first + size * member[mine]
            pairs = draw_within(block.logs.exp().flatten(), groups, wanted, uniforms[mine])
            said[mine] = block.options[block.option[pairs % len(block.rows)]]
        return said


@dataclass(frozen=True, eq=False)
class Listed(ComputedChannel):
    """A speaker whose function `choose` lists what it says, given one state of each kind."""

    kinds: Partition
    choose: Callable[[Tensor], Choices]
    #: How many numbers it works out in each state, if it searches each afresh.
    work: int = 0

    @property
    def state_partition(self) -> Partition:
        return self.kinds

    def _choices(self, states: Tensor) -> Choices:
        return self._remembered(ByContent(states))

    @memoised_recently
    def _remembered(self, states: ByContent) -> Choices:
        examples, place = self.kinds.group(states.tensor)
        found = self._chosen(ByContent(examples))
        return found if torch.equal(examples, states.tensor) else found.repeated(place)

    @memoised_recently
    def _chosen(self, examples: ByContent) -> Choices:
        return self.choose(examples.tensor)

    def within(self, states: Tensor) -> ComputedChannel:
        found = super().within(states)
        vars(found)["_memo"] = vars(self)["_memo"]
        return found

    def cross(self, said: Tensor, states: Tensor) -> Tensor:
        return self._choices(states).table(said, len(states))[None]

    def options_in(self, states: Tensor) -> Tensor:
        return self._choices(states).options

    def count(self, states: Tensor) -> float:
        return len(self._choices(states).rows)

    def choices(self, states: Tensor) -> Iterator[Choices]:
        yield self._choices(states)


@dataclass(frozen=True, eq=False)
class BySentence(ComputedChannel):
    """A channel of sentences, which depends only on which of them are true and which are false.

    `weigh` takes those two as `[sentence, n]` ones and zeros, and then the `[cell, ·]` settings. It
    gives the `[cell, option, n]` probabilities, of which the first is that of silence.
    """

    weigh: Callable[[Tensor, Tensor, Tensor], Tensor]
    settings: Tensor

    @property
    def cells(self) -> int:
        return len(self.settings)

    def cell(self, number: int) -> ComputedChannel:
        return replace(self, settings=self.settings[number, None])

    @property
    def state_partition(self) -> Partition:
        return self.language.kinds

    def cross(self, said: Tensor, states: Tensor) -> Tensor:
        values = torch.stack([claim.index(states) for claim in self.language.each[0].claims])
        probs = self.weigh(real(values == TRUE), real(values == FALSE), self.settings)
        return log_of(probs[:, None, said[:, 0] - OMITTED])

    def options_in(self, states: Tensor) -> Tensor:
        return torch.arange(OMITTED, len(self.language.sentences))[:, None]


@dataclass(frozen=True, eq=False)
class _Wrapper(ComputedChannel):
    """A channel that is made from another, `inner` one."""

    inner: "AnyChannel"

    @property
    def slots(self) -> Scope:
        return self.inner.slots

    @property
    def cells(self) -> int:
        return self.inner.cells

    @property
    def members(self) -> int:
        return self.inner.members

    def cell(self, number: int) -> ComputedChannel:
        return replace(self, inner=self.inner.cell(number))


@dataclass(frozen=True, eq=False)
class Changed(_Wrapper):
    """A listener's channel, with `change(said, states, logs)` applied. That depends on `kinds`."""

    change: Callable[[Tensor, Tensor, Tensor], Tensor]
    kinds: Partition

    @cached_property
    def state_partition(self) -> Partition:
        return self.inner.state_partition & self.kinds

    def cross(self, said: Tensor, states: Tensor) -> Tensor:
        return self.change(said, states, self.inner.cross(said, states))

    def options_in(self, states: Tensor) -> Tensor:
        return _every_slot(self.language, self.slots, options_of(self.inner, states))

    @cached_property
    def whole(self) -> Channel:
        table = super().whole
        return replace(table, options=table.options[:, list(self.slots)])


@dataclass(frozen=True, eq=False)
class Omitting(_Wrapper):
    """A table of whole utterances, for states that may have empty cells.

    The speaker chooses as it would for any one way to fill those cells in, each being as likely,
    and then leaves out whatever it cannot know.
    """

    inner: Channel

    @property
    def state_partition(self) -> Partition:
        return self.inner.state_partition

    def cross(self, said: Tensor, states: Tensor) -> Tensor:
        found = self.inner.cross(said, states.clamp(min=0))
        for partial, rows in self._incomplete(states):
            found[..., rows] = partial.log_given(said)
        return found

    def options_in(self, states: Tensor) -> Tensor:
        options = [partial.options for partial, _ in self._incomplete(states)]
        return distinct_rows(torch.cat([self.inner.options, *options]))[0]

    def _incomplete(self, states: Tensor) -> Iterator[tuple[Channel, Tensor]]:
        """For each distinct state with an empty cell, a table of one column, and its rows."""
        rows = (states == OMITTED).any(-1).nonzero()[:, 0]
        distinct, place = distinct_rows(states[rows])
        for number, codes in enumerate(distinct.tolist()):
            yield self._in(tuple(codes)), rows[place == number]

    @memoised
    def _in(self, codes: tuple[int, ...]) -> Channel:
        inner, state = self.inner, torch.tensor([codes])
        columns = inner.column(Completions.of(self.language.space, state).states)
        logs = inner.log_probs[..., columns].logsumexp(-1) - math.log(len(columns))
        unknown = self.language.unknown(inner.options, state.expand(len(inner.options), -1))
        options, place = distinct_rows(inner.options.masked_fill(unknown, OMITTED))
        logs = logsumexp_by(logs, place, len(options))[..., None]
        return replace(inner, options=options).with_logs(logs)


@dataclass(frozen=True, eq=False)
class AboutClaims(_Wrapper):
    """The channel over states, from one whose states are the truth values of the claims."""

    inner: ComputedChannel

    @property
    def state_partition(self) -> Partition:
        return self.language.kinds

    def _seen(self, states: Tensor) -> tuple[Tensor, Tensor]:
        return self._remembered(ByContent(states))

    @memoised_recently
    def _remembered(self, states: ByContent) -> tuple[Tensor, Tensor]:
        return distinct_rows(self.language.as_seen(states.tensor))

    def cross(self, said: Tensor, states: Tensor) -> Tensor:
        seen, place = self._seen(states)
        return self.inner.cross(said, seen)[..., place]

    def options_in(self, states: Tensor) -> Tensor:
        return self.inner.options_in(self._seen(states)[0])

    def log_at(self, states: Tensor, said: Tensor, member: Tensor) -> Tensor:
        seen = self.language.as_seen(states.reshape(-1, states.shape[-1]))
        return self.inner.log_at(seen.reshape(*states.shape[:-1], -1), said, member)

    def draw(self, states: Tensor, member: Tensor, uniforms: Tensor) -> Tensor:
        return self.inner.draw(self.language.as_seen(states), member, uniforms)


AnyChannel = Channel | ComputedChannel


def options_of(channel: AnyChannel, states: Tensor) -> Tensor:
    """What may fill a channel's slots in these states."""
    return channel.options if isinstance(channel, Channel) else channel.options_in(states)


def with_gaps(channel: AnyChannel) -> AnyChannel:
    """The channel for states that may have empty cells. It says nothing whose truth is unknown."""
    if not isinstance(channel, Channel):
        return channel
    if len(channel.slots) == 1 and not channel.language.sentences:
        return channel.with_gaps
    return Omitting(channel.language, channel)


def _every_slot(language: Language, slots: Scope, options: Tensor) -> Tensor:
    """Whole utterances, from what fills some of the slots."""
    said = torch.full((len(options), len(language.slots)), OMITTED)
    said[:, list(slots)] = options
    return said
