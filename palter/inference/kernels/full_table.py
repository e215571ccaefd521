"""The dense kernel: a float64 table over all states, batched over utterances and ε."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from palter._core.tensors import LOG_TINY, distinct_rows, finite, weighted_log, zeros
from palter.inference.kernels.query import Posteriors, UtteranceSums, in_blocks
from palter.states.factors import Factor, halves, tabulate
from palter.states.features import OMITTED, FeatureSpace
from palter.states.joints.joint import Joint
from palter.states.joints.table import TableJoint
from palter.states.likelihoods.likelihood import Likelihood, Turn, member_factors
from palter.states.rows import Rows
from palter.states.statistics import Statistic


def _by_halves(likelihood: Likelihood, turns: int) -> bool:
    """Whether members can be summed by a matrix product, with no risk that it underflows."""
    if likelihood.members == 1 or turns > 1 or not likelihood.per_feature:
        return False
    shares = likelihood.weights.table.detach()
    return likelihood.least_log + float(finite(shares).min()) > LOG_TINY


def log_likelihood(turns: Sequence[Turn], space: FeatureSpace, device: torch.device) -> Tensor:
    """ln P(all that was said | state), as `[cell, n, state]`."""
    if _by_halves(turns[0].likelihood, len(turns)):
        return _mixed_by_halves(turns[0], space, device)
    factors = [Factor(each.scope, each.table.to(device)) for each in member_factors(turns)]
    if turns[0].likelihood.members == 1:
        return tabulate(factors[1:], space)[:, 0]
    return tabulate(factors, space).logsumexp(1)


def _mixed_by_halves(turn: Turn, space: FeatureSpace, device: torch.device) -> Tensor:
    """`log_likelihood` for a population whose members treat each feature separately.

    A member's table is the outer product of one for each half of the features, so the sum over
    members is a matrix product. Each distinct half of an utterance is tabulated once.
    """
    likelihood, sides = turn.likelihood, []
    for scope in halves(space):
        others = torch.tensor([slot not in scope for slot in space.everything])
        said, which = distinct_rows(turn.said.masked_fill(others, OMITTED))
        channels = (likelihood.tables[slot] for slot in scope)
        shape = likelihood.cells, likelihood.members, len(said), 1
        logs = [Factor((), zeros(*shape)), *(c.factor(c.log_given(said)) for c in channels)]
        sides.append((tabulate(logs, space, scope).exp().to(device), which.to(device)))
    (left, first), (right, second) = sides
    left = left * likelihood.weights.table.exp().to(device)[:, :, None]
    if left.shape[2] * right.shape[2] <= 4 * len(first):
        probs = torch.einsum("cmia,cmjb->cijab", left, right)[:, first, second]
    else:
        probs = torch.einsum("cmna,cmnb->cnab", left[:, :, first], right[:, :, second])
    return probs.flatten(2).log()


class TablePosteriors(Posteriors):
    """Posteriors held as whole tables. `logs` are `[cell, n, state]`, if they are known."""

    def __init__(
        self, prior: Joint, turns: Sequence[Turn], device: torch.device, logs: Tensor | None = None
    ) -> None:
        self.prior, self.turns = prior, turns
        if logs is None:
            logs = prior.log_table.to(device) + log_likelihood(turns, prior.space, device)
        self.rows = Rows(zeros(), logs)  # whose states are never listed
        self.log_total = self.rows.log_total.cpu()

    def mean(self, statistic: Statistic) -> Tensor:
        return statistic.mean(self.rows.probs).cpu().transpose(1, 2)

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        logs = self.rows.log_weights[:, which, self.prior.space.index(states)]
        return logs.cpu() - finite(self.log_total)[:, which]

    def joint(self, cell: int, conversation: int) -> Joint:
        logs = self.rows.log_weights[cell, conversation]
        return TableJoint.of_table(self.prior.space, logs.cpu().clone())


def table_width(likelihood: Likelihood, turns: int) -> int:
    """How many numbers one conversation needs at once, in each cell."""
    states = likelihood.language.space.size()
    # Tables over half of the features are mostly shared between conversations.
    shared = likelihood.members * math.isqrt(states) // 8
    return shared + states * (1 if _by_halves(likelihood, turns) else likelihood.members)


def condition_table(
    prior: Joint, turns: Sequence[Turn], device: torch.device
) -> Iterator[Posteriors]:
    blocks = in_blocks(turns, table_width(turns[0].likelihood, len(turns)))
    return (TablePosteriors(prior, block, device) for block in blocks)


def mean_by_table(posteriors: Posteriors, statistic: Statistic) -> Tensor:
    """`Posteriors.mean` by this kernel, for one that cannot serve such a statistic itself."""
    blocks = condition_table(posteriors.prior, posteriors.turns, torch.device("cpu"))
    return torch.cat([block.mean(statistic) for block in blocks], -1)


class TableSums(UtteranceSums):
    """Sums over a table of each state together with each utterance that was heard."""

    posteriors: TablePosteriors

    def __init__(self, posteriors: TablePosteriors, world: Joint, speaker: Likelihood) -> None:
        self.posteriors, self._device = posteriors, posteriors.rows.log_weights.device
        self._joint = (self._logs_under(speaker) + world.log_table.to(self._device)).exp_()
        self.mass = self._joint.sum(-1).cpu()

    def _logs_under(self, speaker: Likelihood) -> Tensor:
        said, space = self.posteriors.turns[0].said, self.posteriors.prior.space
        blocks = in_blocks([Turn(speaker, said)], table_width(speaker, 1))
        return torch.cat([log_likelihood(block, space, self._device)[0] for block in blocks])

    def total(self, statistic: Statistic) -> Tensor:
        return statistic.mean(self._joint).cpu().T

    def honest_total(self, statistic: Statistic, truth: Likelihood) -> Tensor:
        return statistic.mean(self._joint * self._logs_under(truth).isfinite()).cpu().T

    def total_prob(self) -> Tensor:
        return torch.einsum("cns,ns->c", self.posteriors.rows.probs, self._joint).cpu()

    def total_log_gain(self) -> Tensor:
        after, prior = self.posteriors, self.posteriors.prior.log_table.to(self._device)
        weights = self._joint * prior.isfinite()
        gains = weighted_log(weights, after.rows.log_weights).sum(-1) - weights @ finite(prior)
        gains = gains.cpu() - weights.sum(-1).cpu() * finite(after.log_total)
        return after.fill_impossible(gains, 0.0).sum(-1)
