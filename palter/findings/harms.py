"""The regret of each of some true utterances, over the rows of a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import hardshrink

from palter._core import replicas
from palter._core.tensors import BLOCK, distinct_rows, real, zeros
from palter.models.listeners.binding import bind, with_prior
from palter.models.listeners.listener import Listener
from palter.models.priors.prior import Prior
from palter.regret.coded_table import CodedTable
from palter.regret.given import scorable
from palter.regret.rewards import Reward, bind_rewards
from palter.regret.scorer import Scorer
from palter.states.claims.claim import Claim

#: With no vocabulary, so many utterances are heard together, and each costs all of their claims.
_BATCH = 64


class UtteranceBatch(NamedTuple):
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

    def batches(self, rows: int) -> Iterator[UtteranceBatch]:
        """The utterances in batches, small enough for a table of so many rows."""
        step = max(1, 4 * BLOCK // max(rows, *self.listener._space.shape))
        step = step if self.listener.vocabulary else min(step, _BATCH)
        columns = [[self.claims[text].scope for text in each] for each in self.utterances]
        by_columns = torch.tensor(sorted(range(len(columns)), key=columns.__getitem__))
        for places in by_columns.split(step):
            some = [list(self.utterances[place]) for place in places.tolist()]
            told = bind(self.listener, said=some)
            said, order = distinct_rows(torch.tensor(list(map(told._language.encode, some))))
            scorer = replace(self.scorer, listener=told, assumed=told._likelihood())
            scorer = scorer.believing(told.prior._joint)
            yield UtteranceBatch(scorer, said[order.sort().values], places[order.argsort()])

    def believing(
        self, prior: Prior, batches: Iterable[UtteranceBatch]
    ) -> Iterator[UtteranceBatch]:
        """The batches for a listener who is the same but for its prior."""
        changed = with_prior(self.listener, prior)
        prior, rules = changed.prior, bind_rewards(changed, self.reward)
        for batch in batches:
            listener = batch.scorer.listener._with(prior=prior)
            scorer = replace(batch.scorer, listener=listener, rules=rules).believing(prior._joint)
            yield batch._replace(scorer=scorer)

    def totals(self, batches: Iterable[UtteranceBatch], table: CodedTable) -> Tensor:
        """Sums over the rows of which each utterance is true, as `[5, utterance]`.

        They are of the rows, those misled, their harm, their regret, and those in which the
        listener thinks the utterance impossible. Rows that cannot be scored are left out.
        """
        table = table.only(scorable(self.scorer, table.states))
        examples, kind = self.scorer.rewarded.group(table.states)
        found = zeros(5, len(self.utterances))
        entries = kind.numpy(), np.arange(len(table))
        by_kind = sparse.csr_array((table.weights, entries), (len(examples), len(table)))
        for scorer, said, places in batches:
            language, threshold = scorer.listener._language, float(scorer.thresholds)
            false = (~language.truths(table.states)[0]).numpy().view(np.int8)
            true = sparse.csr_array(language.made(said).numpy().view(np.int8)) @ false == 0
            counts = real(by_kind @ true.T)
            kind, which = counts.nonzero(as_tuple=True)
            (regret,), impossible = scorer.score_all(examples[kind], said[which])
            regret = hardshrink(regret, threshold)
            misled = regret > self.min_regret + threshold
            each = [torch.ones_like(regret), misled, regret.clamp(min=0), regret, impossible]
            found.index_add_(1, places[which], torch.stack(each) * counts[kind, which])
        return found

    def standard_error(
        self, harm: Tensor, batches: list[UtteranceBatch], table: CodedTable
    ) -> Tensor:
        """The error in each utterance's total `harm` that comes of an approximate listener."""

        def again(number: int) -> Tensor:
            others = (each._replace(scorer=each.scorer.replicas[number]) for each in batches)
            return self.totals(others, table)[2]

        return replicas.standard_error(harm, again)
