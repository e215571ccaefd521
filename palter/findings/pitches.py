"""What is said about each row of a table: by a log, by a speaker, or by an impartial witness."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from palter._algebra.features import OMITTED
from palter._algebra.language import Language
from palter._algebra.likelihood import Likelihood
from palter._algebra.partition import Partition
from palter._algebra.tensors import BLOCK, first_of, real, zeros
from palter._core.limits import MAX_SECONDS, require_time
from palter.models.speakers import Speaker
from palter.regret.costs import seconds_for_pairs
from palter.regret.monte_carlo import seconds_to_speak
from palter.regret.scorer import Scorer

#: Drawing utterances may take about so many seconds, and so many more for each row. Listing them
#: all is exact, and so may take several times as long.
_SECONDS, _SECONDS_A_ROW, _FOR_EXACTNESS = 0.05, 2e-4, 12
#: Seconds to list and sort one slot of one utterance.
_SLOT = 4e-8
#: The most utterances that are drawn from a speaker for one row, and the most random sets of true
#: statements that are taken in one state.
_MOST_DRAWS, _MOST_SETS = 64, 2000
#: So many sets are always listed.
_FEW_SETS = 32

#: A block of pairs: each one's place in `states`, its `[slot]` utterance, and its probability.
Block = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True, eq=False)
class Pitches:
    """A distribution over utterances for each row. Row i has that of `states[kind[i]]`."""

    states: Tensor
    kind: Tensor
    blocks: Callable[[], Iterable[Block]]

    @classmethod
    def of_log(cls, states: Tensor, said: Tensor) -> "Pitches":
        """One given utterance for each of `[row, feature]` states."""
        rows = torch.arange(len(states))
        blocks = [(some, said[some], zeros(len(some)) + 1) for some in rows.split(_step(said))]
        return cls(states, rows, lambda: blocks)

    @classmethod
    def of_speaker(
        cls, speaker: Speaker, scorer: Scorer, states: Tensor, kinds: Partition, seed: int
    ) -> "Pitches":
        """All that a speaker may say about each row, or a sample of it if that is too much.

        Whatever is to be averaged must be the same throughout each of the `kinds` of state.
        """
        language = scorer.listener._language
        sampler = speaker._sampler(language)
        if isinstance(sampler, Likelihood):
            examples, kind = (kinds & sampler.told_apart).group(states)
            listing = _seconds(scorer, sampler.count_choices(examples), sampler.most_utterances)
            if listing < _FOR_EXACTNESS * _allowance(len(states)):
                return cls(examples, kind, partial(sampler.choices, examples))
        draws = _affordable(scorer, len(states), _MOST_DRAWS, 1)
        seconds = _seconds(scorer, draws * len(states)) + len(states) * seconds_to_speak(sampler)
        require_time(seconds, f"Scoring {len(states):,} rows", "Give a sample of the rows.")

        def drawn() -> Iterator[Block]:
            random, slots = np.random.default_rng(seed), len(language.slots)
            every = torch.arange(len(states)).repeat_interleave(draws)
            for rows in every.split(max(1, 4 * BLOCK // slots)):
                uniforms = real(random.random((len(rows), 1 + slots)))
                yield rows, sampler.sample(states[rows], uniforms), zeros(len(rows)) + 1 / draws

        return cls(states, torch.arange(len(states)), drawn)

    def mean(self, function: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Each row's mean of the `[value, n]` of `function(states, said)`, as `[value, row]`."""
        total = None
        for places, said, probs in self.blocks():
            places, said, probs = (each[probs > 0] for each in (places, said, probs))
            values = function(self.states[places], said)
            total = zeros(len(values), len(self.states)) if total is None else total
            total.index_add_(1, places, values * probs)
        assert total is not None
        return total[:, self.kind]

    def examples(self) -> Tensor:
        """One of the utterances about each row, as `[row, slot]`."""
        places, said = [], []
        for some, utterances, _ in self.blocks():
            first = np.unique(some.numpy(), return_index=True)[1]
            places.append(some[first])
            said.append(utterances[first])
        return torch.cat(said)[first_of(torch.cat(places))][self.kind]


@dataclass(frozen=True, eq=False)
class Witness:
    """Someone who makes true statements at random, from those of a `pool`.

    `pool` masks the `statements` of the language of the scorer's listener.
    """

    scorer: Scorer
    pool: Tensor

    def regret(self, states: Tensor, lengths: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        """Each row's mean regret over sets of true statements, and its variance from sampling.

        `lengths[k, row]` is the probability that the set has k statements. A row of which fewer are
        true gets all that are.
        """
        examples, kind = self.scorer.kinds.group(states)
        slots, codes = self._true_statements(examples)
        sizes, random = (codes != OMITTED).sum(1), np.random.default_rng([seed, 1])
        mean, variance = zeros(len(states)), zeros(len(states))
        for length in lengths.any(1).nonzero()[:, 0].tolist():
            rows = lengths[length] > 0
            needed, found = kind[rows].unique(), zeros(2, len(examples))
            sayable = math.comb(int(self.pool.sum()), length) or None
            most = _affordable(self.scorer, len(needed), _MOST_SETS, 2, sayable)
            for size in sizes[needed].unique().tolist():
                sets = _Sets(size, min(length, size), most)
                step = max(1, _step(slots) // sets.count)
                for some in needed[sizes[needed] == size].split(step):
                    chosen = sets.chosen(len(some), random)
                    found[:, some] = self._mean(examples[some], slots[some], codes[some], chosen)
                    found[1, some] *= sets.sampled
            mean[rows] += lengths[length, rows] * found[0, kind[rows]]
            variance[rows] += lengths[length, rows] ** 2 * found[1, kind[rows]]
        return mean, variance

    def _true_statements(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Slots and their fillings, both `[state, ·]`: the pool's truths first, then `OMITTED`."""
        language = self.scorer.listener._language
        slots, codes = _true_fillings(language, states)
        first = torch.searchsorted(language.statements[0], slots)
        codes = codes.masked_fill(~self.pool[first + codes.clamp(min=0)], OMITTED)
        order = (codes == OMITTED).int().argsort(dim=1, stable=True)
        return slots[order], codes.gather(1, order)

    def _mean(self, states: Tensor, slots: Tensor, codes: Tensor, chosen: Tensor) -> Tensor:
        """The mean regret of each state's `[state, set, k]` chosen statements, and its variance."""
        n, sets, _ = chosen.shape
        slots, codes = (
            each[:, None].expand(n, sets, -1).gather(2, chosen) for each in (slots, codes)
        )
        width = len(self.scorer.listener._language.slots)
        said = torch.full((n, sets, width), OMITTED).scatter_(2, slots, codes).flatten(0, 1)
        regrets = self.scorer.score_all(states.repeat_interleave(sets, 0), said)[0].reshape(n, sets)
        spread = regrets.var(1, correction=min(1, sets - 1)).nan_to_num(0.0)
        return torch.stack([regrets.mean(1), spread / sets])


@dataclass(frozen=True)
class _Sets:
    """The sets of `length` things among `size`: all of them, or `most` random ones if fewer."""

    size: int
    length: int
    most: int

    @property
    def sampled(self) -> bool:
        return math.comb(self.size, self.length) > max(self.most, self.size, _FEW_SETS)

    @property
    def count(self) -> int:
        return self.most if self.sampled else math.comb(self.size, self.length)

    def chosen(self, states: int, random: np.random.Generator) -> Tensor:
        """The members of each set for each state, as `[state, set, length]`."""
        if self.sampled:
            keys = torch.from_numpy(random.random((states, self.most, self.size), np.float32))
            return keys.topk(self.length).indices
        every = list(itertools.combinations(range(self.size), self.length))
        return torch.tensor(every, dtype=torch.long).expand(states, -1, -1)


def _true_fillings(language: Language, states: Tensor) -> tuple[Tensor, Tensor]:
    """Some `[m]` slots, and as `[state, m]` what can truly fill each, or else `OMITTED`."""
    if language.sentences:
        slots, codes = language.statements
        return slots, codes.where(language.true(0, states).T, OMITTED)
    return torch.arange(len(language.slots)), language.as_seen(states)


def _step(said: Tensor) -> int:
    """How many utterances go in a block."""
    return max(1, 4 * BLOCK // said.shape[1])


def _seconds(scorer: Scorer, pairs: float, sayable: int | None = None) -> float:
    listing = pairs * len(scorer.listener._language.slots) * _SLOT
    return listing + (seconds_for_pairs(scorer, pairs, sayable) if listing < MAX_SECONDS else 0)


def _allowance(rows: int) -> float:
    return _SECONDS + _SECONDS_A_ROW * rows


def _affordable(
    scorer: Scorer, rows: int, most: int, least: int, sayable: int | None = None
) -> int:
    """How many utterances to take for each row. It rests on an estimate, and never on a clock."""
    while most // 2 >= least and _seconds(scorer, rows * most, sayable) > _allowance(rows):
        most //= 2
    return most
