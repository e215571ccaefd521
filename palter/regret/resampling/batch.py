"""Listeners who differ only in their priors, scored at once with one of them in each cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import torch
from torch import Tensor

from palter._core.immutable import memoised
from palter._core.tensors import BLOCK, distinct_rows, finite, relative_weights, zeros
from palter.inference.kernels.query import Posteriors
from palter.inference.kernels.summed import SummedPosteriors, menu_sums
from palter.models.listeners.binding import with_prior
from palter.models.listeners.listener import Listener
from palter.models.priors.prior import Prior
from palter.regret.cases import After, Before
from palter.regret.rewards import Rewards
from palter.regret.scorer import Scorer
from palter.states.joints.joint import Joint
from palter.states.joints.mixture import MixtureJoint
from palter.states.likelihoods.likelihood import Turn, log_likelihood_in
from palter.states.partition import Partition
from palter.states.rows import Rows
from palter.states.statistics import Indicators, Statistic
from palter.states.utterance_set import UtteranceSet

#: A prior that is no list of rows joins a batch if it has at most so many states.
_MOST_STATES = 1 << 14


def stackable(prior: Joint) -> bool:
    """Whether a prior is exact, and a short list of whole states."""
    rows = isinstance(prior, MixtureJoint) and all(column.known for column in prior.columns)
    return not (prior.replicas or prior.latent) and (rows or prior.space.size() <= _MOST_STATES)


def batchable(scorer: Scorer) -> bool:
    """Whether all that the listener and its rewards ask of a belief is a few expectations."""
    reads = [rule.reads for rule in scorer.rules.values()]
    few = all(e is not None and not any(isinstance(s, Indicators) for s in e) for e in reads)
    return few and not (scorer.pointwise or scorer.listener._policy._calls or scorer.replicas)


def scorer_for(listener: Listener, priors: Sequence[Prior], rewards: Rewards) -> Scorer:
    """A scorer with a cell for each prior. Several must be `stackable`, and it `batchable`."""
    scorer = Scorer.of(with_prior(listener, priors[0]), rewards, "auto")
    return scorer if len(priors) == 1 else BatchScorer.like(scorer, priors)


@dataclass(frozen=True, eq=False, kw_only=True)
class BatchScorer(Scorer):
    """A scorer whose `priors` are one list of states, with a batch of `[cell, n]` weights.

    The likelihood of what is said is worked out once, and one matrix product then serves all cells.
    """

    priors: Rows

    @classmethod
    def like(cls, scorer: Scorer, priors: Sequence[Prior]) -> "BatchScorer":
        joints = [prior._joint.on(scorer.listener._space, "The prior") for prior in priors]
        own = {each.name: getattr(scorer, each.name) for each in fields(Scorer)}
        return cls(**own, priors=_stacked(joints))

    @property
    def cells(self) -> int:
        return len(self.priors.log_weights)

    def in_batches(self, most: int) -> Iterator[Scorer]:
        for logs in self.priors.log_weights.split(max(1, most)):
            yield replace(self, priors=Rows(self.priors.states, logs))

    @cached_property
    def before(self) -> Before:
        return _BatchBefore(self)

    @cached_property
    def _groups(self) -> tuple[Tensor, Tensor]:
        """A state of each kind that the likelihood tells apart, and the kind of each row."""
        return self.assumed.state_partition.group(self.priors.states)

    @memoised
    def totals(self, statistic: Statistic | None) -> Tensor:
        """Each prior's sum of a statistic, or else of 1, within each kind: `[cell, row, kind]`."""
        (examples, kind), terms = self._groups, self.priors.probs[:, None]
        terms = terms if statistic is None else terms * statistic.at(self.priors.states)
        return zeros(*terms.shape[:2], len(examples)).scatter_add_(2, kind.expand_as(terms), terms)

    def hear(self, said: Tensor) -> Iterator[After]:
        examples = self._groups[0]
        for some in said.split(max(1, 2 * BLOCK // len(examples))):
            yield After(self.before, self._posteriors([Turn(self.assumed, some)]))

    def _posteriors(self, turns: list[Turn]) -> Posteriors:
        likelihoods = relative_weights(log_likelihood_in(turns, self._groups[0])[0])[0].T
        return SummedPosteriors(
            self.prior, lambda each: self.totals(each) @ likelihoods, lambda: turns
        )

    def hear_menu(self, menu: UtteranceSet) -> Iterator[tuple[Tensor, After]]:
        if not self.assumed.by_statement:
            for places in torch.arange(len(menu)).split(BLOCK // len(menu.language.slots)):
                for after in self.hear(menu.said(places)):
                    heard, places = places.tensor_split([after.shape[1]])
                    yield heard, after
            return
        sums = menu_sums(self.assumed, self._groups[0], menu, self.totals)
        posteriors = SummedPosteriors(self.prior, sums, lambda: [Turn(self.assumed, menu.said())])
        yield torch.arange(len(menu)), After(self.before, posteriors)


def _stacked(priors: Sequence[Joint]) -> Rows:
    """Every state that any of some priors allows, with each prior's log weights."""
    first = priors[0]
    columns = getattr(first, "columns", ())
    if columns and all(getattr(each, "columns", ()) is columns for each in priors):
        parts, parent, states = first.split(Partition.whole(first.space))  # type: ignore[attr-defined]
        logs = torch.stack([each.log_weights for each in priors])  # type: ignore[attr-defined]
        shares = parts.log_weights - finite(logs[0])[parent]
        return Rows(states, logs.index_select(1, parent).add_(shares))
    each = [prior.rows(Partition.whole(prior.space)) for prior in priors]
    if all(torch.equal(rows.states, each[0].states) for rows in each):
        return Rows(each[0].states, torch.stack([rows.log_weights for rows in each]))
    states, places = distinct_rows(torch.cat([rows.states for rows in each]))
    cells = torch.repeat_interleave(torch.tensor([len(rows) for rows in each]))
    logs = zeros(len(each), len(states)).fill_(-torch.inf)
    return Rows(states, logs.index_put_((cells, places), torch.cat([r.log_weights for r in each])))


class _BatchBefore(Before):
    def __init__(self, scorer: BatchScorer) -> None:
        super().__init__(scorer.listener, scorer.prior)
        self._priors, self.shape = scorer.priors, (scorer.cells, 1)

    @memoised
    def mean(self, statistic: Statistic) -> Tensor:
        return self._priors.mean(statistic.at(self._priors.states))[..., None]
