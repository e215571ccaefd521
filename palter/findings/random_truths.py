"""The yardstick for a choice of truths: as many true statements, picked at random."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from palter._core.immutable import memoised
from palter._core.tensors import BLOCK, distinct_rows, real, zeros
from palter.regret.resampling.pitches import DRAWN_PAIRS, Block
from palter.regret.scorer import Scorer
from palter.states.features import OMITTED
from palter.states.language import Language

#: The fewest and the most random sets of true statements that are taken in one state.
_FEWEST_SETS, _MOST_SETS = 2, 2000
#: So many sets are always listed.
_FEW_SETS = 32


@dataclass(frozen=True, eq=False)
class RandomTruthSpeaker:
    """Someone who makes true statements about some `[row, feature]` states at random.

    `pool` masks those that it may make among the `statements` of the language of the scorer's
    listener. A row of which fewer are true than are asked for gets all that are.
    """

    scorer: Scorer
    pool: Tensor
    states: Tensor
    #: How many rows the whole table has, by which the random sets for each row are rationed.
    rows: int
    seed: int

    @memoised
    def regret(self, length: int) -> tuple[Tensor, Tensor]:
        """Each row's mean regret over sets of so many statements, as `[cell, row]`.

        With it comes the `[row]` variance in the first cell, which is 0 unless sets were sampled.
        """
        examples, kind = self._kinds
        mean, variance = zeros(), zeros(len(examples))
        for block, some, sampled in self._sets(length):
            values, which = block.score(self.scorer, examples)
            mean = mean + block.total(values[:1], which, len(examples))[0]
            if sampled:
                each = values[0, 0, which].reshape(len(some), -1)
                variance[some] = each.var(1).nan_to_num(0.0) / each.shape[1]
        return mean[:, kind], variance[kind]

    def share_below(
        self, expecting: Scorer, length: int, rows: Tensor, expected: Tensor, tie: float
    ) -> Tensor:
        """For each of some rows, the share of sets that leave a listener expecting less than given.

        Ties count half. The `expecting` scorer's one reward is that expectation.
        """
        table, kind = self._expectations(expecting, length), self._kinds[1]
        shares = []
        step = max(1, BLOCK // table.shape[1])
        for some, own in zip(rows.split(step), expected.split(step), strict=True):
            leads = own[:, None] - table[kind[some]]
            wins = (real(leads > tie) + real(leads >= -tie)) / 2
            shares.append(wins.sum(1) / (~leads.isnan()).sum(1))
        return torch.cat(shares)

    @memoised
    def _expectations(self, expecting: Scorer, length: int) -> Tensor:
        """What is expected after each set, as `[kind, set]`, filled out with NaN."""
        examples, parts = self._kinds[0], []
        for block, some, _ in self._sets(length):
            values, which = block.score(expecting, examples)
            parts.append((some, values[0, 0, which].reshape(len(some), -1)))
        table = zeros(len(examples), max(each.shape[1] for _, each in parts)).fill_(math.nan)
        for some, each in parts:
            table[some, : each.shape[1]] = each
        return table

    @cached_property
    def _kinds(self) -> tuple[Tensor, Tensor]:
        return self.scorer.kinds.group(self.states)

    @cached_property
    def _true(self) -> Tensor:
        """The pool's true statements in each kind of state, as `[kind, ·]`, and then `OMITTED`."""
        language = self.scorer.listener._language
        slots, codes = _true_fillings(language, self._kinds[0])
        statements = torch.searchsorted(language.statements[0], slots).int() + codes.clamp(min=0)
        present = ((codes != OMITTED) & self.pool[statements]).numpy()
        found = np.full(present.shape, OMITTED, np.int32)
        found[np.arange(present.shape[1]) < present.sum(1)[:, None]] = statements.numpy()[present]
        return torch.from_numpy(found)

    def _sets(self, length: int) -> Iterator[tuple[Block, Tensor, bool]]:
        """Blocks of equally many sets for each of some kinds, and whether those are a sample."""
        language, random = self.scorer.listener._language, np.random.default_rng([self.seed, 1])
        slots, codes = language.statements
        sizes = torch.from_numpy((self._true.numpy() != OMITTED).sum(1))
        most = min(max(_FEWEST_SETS, DRAWN_PAIRS // self.rows), _MOST_SETS)
        for size in sizes.unique().tolist():
            taken = min(length, size)
            sampled = math.comb(size, taken) > max(most, size, _FEW_SETS)
            count = most if sampled else math.comb(size, taken)
            width = len(language.slots) if taken > 1 else 8
            for some in (sizes == size).nonzero()[:, 0].split(max(1, 4 * BLOCK // width // count)):
                if sampled:
                    keys = torch.from_numpy(random.random((len(some), most, size), np.float32))
                    chosen = keys.topk(taken).indices.sort().values
                else:
                    every = list(itertools.combinations(range(size), taken))
                    chosen = torch.tensor(every, dtype=torch.long).expand(len(some), -1, -1)
                items = self._true[some].gather(1, chosen.flatten(1)).long()
                if taken == 1:  # Every block then has the same options.
                    items, option = torch.arange(len(slots))[:, None], items.flatten()
                else:
                    items, option = distinct_rows(items.reshape(len(some) * count, taken))
                said = torch.full((len(items), len(language.slots)), OMITTED)
                said.scatter_(1, slots[items], codes[items])
                probs = zeros(1, len(option)) + 1 / count
                yield Block(some.repeat_interleave(count), said, option, probs), some, sampled


def _true_fillings(language: Language, states: Tensor) -> tuple[Tensor, Tensor]:
    """Some `[m]` slots, and as `[state, m]` what can truly fill each, or else `OMITTED`."""
    if language.sentences:
        slots, codes = language.statements
        return slots, codes.where(language.true(0, states).T, OMITTED)
    return torch.arange(len(language.slots)), language.true_fillings(states).T
