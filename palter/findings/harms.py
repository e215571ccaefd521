"""The regret of each of some true utterances, over the rows of a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import hardshrink

from palter._algebra import replicas
from palter._algebra.claims.claim import Claim
from palter._algebra.partition import Partition
from palter._algebra.tensors import BLOCK, distinct_rows, real, zeros
from palter.models.binding import bind, with_prior
from palter.models.listener import Listener
from palter.models.priors import Prior
from palter.regret.cases import After, Pairs
from palter.regret.coded_table import CodedTable
from palter.regret.given import unscorable
from palter.regret.rewards import Reward, Rule, bind_rewards
from palter.regret.scorer import Scorer

#: The most utterances that are heard together. A posterior costs each feature that any speaks of.
_BATCH = 64


@dataclass(frozen=True, eq=False)
class Batch:
    """A few utterances: a scorer that can hear them, and their sorted `[n, slot]` codes.

    `places` gives the place of each in the whole list.
    """

    scorer: Scorer
    said: Tensor
    places: Tensor


@dataclass(frozen=True, eq=False)
class Harms:
    """Scores each utterance in the rows of which it is true, through the listener's engines.

    `claims` holds each claim under the text by which the listener knows it, and an utterance lists
    some of those texts.
    """

    listener: Listener
    reward: str | Reward
    claims: dict[str, Claim]
    utterances: Sequence[tuple[str, ...]]
    min_regret: float

    @cached_property
    def scorer(self) -> Scorer:
        """A scorer for the first utterance, which serves for all that does not depend on one."""
        return Scorer.of(bind(self.listener, said=[list(self.utterances[0])]), self.reward, "auto")

    @property
    def rule(self) -> Rule:
        return next(iter(self.scorer.rules.values()))

    @cached_property
    def kinds(self) -> Partition:
        """Kinds of state, within each of which an utterance has one regret."""
        return self.rule.kinds(self.listener._space)

    def batches(self, rows: int) -> Iterator[Batch]:
        """The utterances in batches, small enough for a table of so many rows."""
        step = max(1, min(_BATCH, 2 * BLOCK // max(rows, *self.listener._space.shape)))
        columns = [[self.claims[text].scope for text in each] for each in self.utterances]
        for places in torch.tensor(sorted(range(len(columns)), key=columns.__getitem__)).split(
            step
        ):
            some = [list(self.utterances[place]) for place in places.tolist()]
            told = bind(self.listener, said=some)
            said, order = distinct_rows(torch.tensor(list(map(told._language.encode, some))))
            scorer = replace(self.scorer, listener=told, assumed=told._likelihood()).believing(
                told.prior._joint
            )
            yield Batch(scorer, said[order.sort().values], places[order.argsort()])

    def believing(self, prior: Prior, batches: Iterable[Batch]) -> Iterator[Batch]:
        """The batches for a listener who is the same but for its prior."""
        changed = with_prior(self.listener, prior)
        prior, rules = changed.prior, bind_rewards(changed, self.reward)
        for batch in batches:
            listener = batch.scorer.listener._with(prior=prior)
            scorer = replace(batch.scorer, listener=listener, rules=rules).believing(prior._joint)
            yield replace(batch, scorer=scorer)

    def totals(self, batches: Iterable[Batch], table: CodedTable) -> tuple[Tensor, Tensor]:
        """`sums` for each utterance, over those of a table's rows that can be scored.

        With them comes whether the listener thinks each utterance impossible.
        """
        found = zeros(4, len(self.utterances))
        impossible = torch.zeros(len(self.utterances), dtype=torch.bool)
        for batch, counts, examples in self._counted(batches, table):
            scored = self._scored(batch.scorer, batch.said, counts, examples)
            found[:, batch.places], impossible[batch.places] = scored
        return found, impossible

    def standard_error(self, harm: Tensor, table: CodedTable) -> Tensor:
        """The error in each utterance's total `harm` that comes of an approximate listener."""
        again = zeros(replicas.REPLICAS, len(harm))
        for batch, counts, examples in self._counted(self.batches(len(table)), table):
            for row, scorer in zip(again, batch.scorer.replicas, strict=True):
                row[batch.places] = self._scored(scorer, batch.said, counts, examples)[0][2]
        return replicas.standard_error(harm, again.__getitem__)

    def _counted(
        self, batches: Iterable[Batch], table: CodedTable
    ) -> Iterator[tuple[Batch, Tensor, Tensor]]:
        """Each batch, with the `counts` and `examples` of the rows of which it is true."""
        table = table.only(~unscorable(self.scorer, table.states).numpy())
        examples, kind = self.kinds.group(table.states)
        rows = np.arange(len(table))
        kinds = sparse.csr_array((table.weights, (kind.numpy(), rows)), (len(examples), len(table)))
        for batch in batches:
            language = batch.scorer.listener._language
            false = (~language.truths(table.states)[0]).T.float()
            true = false @ language.made(batch.said).T.float() == 0
            yield batch, real((kinds @ true.numpy()).T), examples

    def _scored(
        self, scorer: Scorer, said: Tensor, counts: Tensor, examples: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The `sums` after each of some utterances, and which of them are thought impossible."""
        (rule,), sums, impossible = scorer.rules.values(), [], []
        for after in scorer.hear(said):
            own, counts = counts.tensor_split([after.shape[1]])
            sums.append(self.sums(rule, after, own, examples))
            impossible.append(after.impossible[0])
        return torch.cat(sums, 1), torch.cat(impossible)

    def sums(self, rule: Rule, after: After, counts: Tensor, examples: Tensor) -> Tensor:
        """For each belief, its rows, those misled, their harm and their regret, as `[4, n]`.

        `counts` is `[n, kind]`: how many rows like each of the `examples` hold that belief.
        """
        found, step = zeros(4, len(counts)), max(1, BLOCK // (rule.rows + examples.shape[1]))
        for pairs in counts.nonzero().split(step) if counts.any() else ():
            which, kind = pairs.T
            regret = hardshrink(rule.regret(Pairs(after, which, examples[kind]))[0], rule.threshold)
            misled = regret > self.min_regret + rule.threshold
            each = torch.stack([torch.ones_like(regret), misled, regret.clamp(min=0), regret])
            found.index_add_(1, which, each * counts[which, kind])
        return found
