"""What is said about each row of a table, by a log or by a speaker, and its mean regret."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from palter._core import checks
from palter._core.immutable import memoised_recently
from palter._core.tensors import BLOCK, ByContent, distinct_rows, real, zeros
from palter.models.listeners.listener import Listener
from palter.models.speakers.speaker import Speaker
from palter.regret.expectation import Adapting
from palter.regret.resampling.errors import Sums
from palter.regret.resampling.splits import Split
from palter.regret.scorer import Scorer
from palter.states.language import Language
from palter.states.likelihoods.computed_channels import Listed
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.partition import Partition

#: All that a speaker may say is listed if the pairs of a row and an utterance have at most so many
#: slots in all. Otherwise about `DRAWN_PAIRS` pairs are drawn, with at most `_MOST_DRAWS` to a row.
_MOST_SLOTS, DRAWN_PAIRS, _MOST_DRAWS = 1 << 25, 30_000, 64


class Block(NamedTuple):
    """In pair p, `options[option[p]]` is said in the state `rows[p]`, with `probs[cell, p]`.

    Where the speaker is the same in every cell, `probs` has only one.
    """

    rows: Tensor
    options: Tensor
    option: Tensor
    probs: Tensor

    @classmethod
    def of(cls, rows: Tensor, said: Tensor, probs: Tensor) -> "Block":
        """From each pair's own `[slot]` utterance. Pairs that never happen are dropped."""
        kept = (probs > 0).any(0)
        return cls(rows[kept], *distinct_rows(said[kept]), probs[:, kept])

    def score(self, scorer: Scorer, states: Tensor) -> tuple[Tensor, Tensor]:
        """What `Scorer.score_cells` gives for each distinct pair, and which of those each pair is.

        Pairs are alike if they share an utterance, and their states differ in nothing rewarded.
        """
        examples, kind = _rewarded(scorer, ByContent(states))
        keys = self.option * len(examples) + kind[self.rows]
        if len(self.options) * len(examples) <= len(keys) and not scorer.pointwise:
            return _every_pair(scorer, ByContent(self.options), ByContent(examples)), keys
        keys, which = keys.unique(return_inverse=True)
        said = self.options[keys // len(examples)]
        return scorer.score_cells(examples[keys % len(examples)], said), which

    def total(self, values: Tensor, which: Tensor, states: int) -> Tensor:
        """Sum `[value, cell, distinct pair]` by probability, to give `[value, cell, state]`."""
        # Where each cell has its own speaker, the cells lie end to end in one sparse matrix.
        cells, (cell, pair) = len(self.probs), self.probs.nonzero(as_tuple=True)
        places = cell * states + self.rows[pair], cell * values.shape[2] + which[pair]
        shape = cells * states, cells * values.shape[2]
        shares = sparse.coo_array((self.probs[cell, pair], places), shape)
        values = values.expand(-1, max(cells, values.shape[1]), -1)
        sums = shares @ values.reshape(-1, shape[1]).T.numpy()
        return torch.from_numpy(sums).T.reshape(*values.shape[:2], states)


@memoised_recently
def _rewarded(scorer: Scorer, states: ByContent) -> tuple[Tensor, Tensor]:
    return scorer.rewarded.group(states.tensor)


@memoised_recently
def _every_pair(scorer: Scorer, options: ByContent, examples: ByContent) -> Tensor:
    """The scores of each option in each example, which blocks with the same options share."""
    said, states = options.tensor, examples.tensor
    return scorer.score_cells(states.repeat(len(said), 1), said.repeat_interleave(len(states), 0))


@dataclass(frozen=True, eq=False)
class Pitches:
    """A distribution over utterances for each row. Row i has that of `states[kind[i]]`."""

    states: Tensor
    kind: Tensor
    blocks: Callable[[], Iterable[Block]]
    #: Whether the utterances are a sample of what may be said.
    drawn: bool = False

    @classmethod
    def of_log(cls, states: Tensor, said: Tensor) -> "Pitches":
        """One given utterance for each of `[row, feature]` states."""
        rows = torch.arange(len(states))
        parts = rows.split(_step(said.shape[1]))
        return cls(
            states, rows, lambda: (Block.of(p, said[p], zeros(1, len(p)) + 1) for p in parts)
        )

    @classmethod
    def of_speaker(
        cls, speaker: Speaker, language: Language, states: Tensor, kinds: Partition, seed: int
    ) -> "Pitches":
        """All that a speaker may say about each row, or a sample of it if that is too much.

        Whatever is to be averaged must be the same throughout each of the `kinds` of state.
        """
        sampler, slots = speaker._sampler(language), len(language.slots)
        if isinstance(sampler, Likelihood):
            examples, kind = (kinds & sampler.state_partition).group(states)
            if isinstance(channel := sampler.channels[0], Listed) and sampler.members == 1:
                return cls(examples, kind, lambda: _listed(channel, examples))
            if sampler.count_choices(examples) * slots <= _MOST_SLOTS:

                def listed() -> Iterator[Block]:
                    return (Block.of(r, u, p[None]) for r, u, p in sampler.choices(examples))

                return cls(examples, kind, listed)
        draws = min(max(1, DRAWN_PAIRS // len(states)), _MOST_DRAWS)

        def drawn() -> Iterator[Block]:
            random = np.random.default_rng(seed)
            for rows in torch.arange(len(states)).repeat_interleave(draws).split(_step(slots)):
                said = sampler.sample(states[rows], real(random.random((len(rows), 1 + slots))))
                yield Block.of(rows, said, zeros(1, len(rows)) + 1 / draws)

        return cls(states, torch.arange(len(states)), drawn, drawn=True)

    def sums(self, scorer: Scorer, weights: Tensor) -> Sums:
        """The `[reward, cell]` regrets, summed over the rows with `[cell, row]` weights."""
        parts = (b.total(*b.score(scorer, self.states), len(self.states)) for b in self.blocks())
        return Sums.of(sum(parts, zeros())[:-1], self.by_kind(weights))

    def by_kind(self, weights: Tensor) -> Tensor:
        """`[cell, row]` weights, added up for each of the `states`."""
        return zeros(len(weights), len(self.states)).index_add_(1, self.kind, weights)


def _listed(channel: Listed, states: Tensor) -> Iterator[Block]:
    """The pairs of a speaker who lists its choices, as it may for a listener in each cell."""
    (choices,) = channel.choices(states)
    step = _step(max(len(channel.slots), len(choices.logs)))
    for pairs in torch.arange(len(choices.rows)).split(step):
        options, option = choices.options, choices.option[pairs]
        if len(options) > len(pairs):
            used, option = option.unique(return_inverse=True)
            options = options[used]
        yield Block(choices.rows[pairs], options, option, choices.logs[:, pairs].exp())


def _step(width: int) -> int:
    """How many pairs go in a block, if each takes so many numbers."""
    return max(1, 4 * BLOCK // width)


def adapted(
    listener: Listener, make: Adapting, split: Split, batched: bool
) -> Iterator[tuple[Split, Speaker]]:
    """The speaker that is made for the listener in each cell of a split.

    If the listeners can be `batched`, and the speakers too, that is one speaker for all cells.
    """
    speakers = [make(listener._with(prior=prior, _heard=None)) for prior in split.priors]
    for speaker in speakers:
        checks.instance(speaker, Speaker, "What a function in speakers returns")
    together = speakers[0]._together(speakers[1:]) if batched and speakers[1:] else speakers[0]
    for part in split.in_batches(batched and together is not None):
        if together is not None and len(part.priors) > 1:
            yield part, together
        else:  # A speaker that has spoken is dropped, which frees its tables.
            yield part, speakers.pop(0) if speakers[1:] else speakers[0]
