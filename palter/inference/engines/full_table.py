"""The exact engine: a float64 table over all states, batched over utterances and ε."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from palter._algebra.factors import Factor, halves, tabulate
from palter._algebra.features import OMITTED, FeatureSpace
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.table import TableJoint
from palter._algebra.likelihood import Likelihood, Turn, member_factors
from palter._algebra.statistics import Statistic
from palter._algebra.tensors import BLOCK, LOG_TINY, distinct_rows, finite, weighted_log, zeros
from palter.inference.engines.engine import Engine, Job, Posteriors, Survey

#: Seconds for each entry of a posterior table, and for each member summed into it.
_ENTRY, _MEMBER, _MEMBER_BY_HALVES = 6e-9, 6e-9, 3e-10


class ExactEngine(Engine):
    """Works for every prior and speaker whose states fit in memory."""

    name, surveys = "exact", True

    def check(self, job: Job) -> None:
        tables = 4 * job.assumed.cells * self._width(job.assumed, job.turns)
        job.prior.space.require_table(tables, "Exact inference")

    def seconds(self, job: Job) -> float:
        each = job.assumed.cells * (_ENTRY + 1e-10 * job.rows + _mixing(job.assumed, job.turns))
        if job.speaker is not None:
            each += _ENTRY + _mixing(job.speaker, 1)
        return (
            float(min(job.n * job.prior.space.size(), 10**200)) * each
            + job.prior.seconds_to_tabulate
        )

    def update(self, prior: Joint, turns: Sequence[Turn]) -> Iterator[Posteriors]:
        step = self._step(turns[0].likelihood, len(turns))
        for start in range(0, len(turns[0].said), step):
            block = [turn.part(slice(start, start + step)) for turn in turns]
            yield TablePosteriors(prior, block, self._log_joint(prior, block))

    def survey(self, job: Job) -> Iterator[Survey]:
        prior, assumed, (world, speaker) = job.prior, job.assumed, job.real
        step = min(self._step(assumed, 1), self._step(speaker, 1))
        for start in range(0, speaker.size, step):
            said = speaker.utterances(start, start + step)
            turns = [Turn(assumed, said)]
            real = log_likelihood([Turn(speaker, said)], prior.space, self.device)[0]
            posteriors = TablePosteriors(prior, turns, self._log_joint(prior, turns))
            yield _TableSurvey(posteriors, real + world.log_table.to(self.device))

    def _log_joint(self, prior: Joint, turns: Sequence[Turn]) -> Tensor:
        """The log posteriors `[cell, n, state]`, each up to a constant."""
        return log_likelihood(turns, prior.space, self.device) + prior.log_table.to(self.device)

    def _width(self, likelihood: Likelihood, turns: int) -> int:
        """How many tables over the states one conversation needs at once, in each cell."""
        return 1 if _by_halves(likelihood, turns) else likelihood.members

    def _step(self, likelihood: Likelihood, turns: int) -> int:
        """How many conversations go in a block, so that its tables stay in the cache."""
        states = likelihood.language.space.size()
        # Tables over half of the features are mostly shared between conversations.
        shared = likelihood.members * int(states**0.5) // 8
        each = states * self._width(likelihood, turns) + shared
        return max(1, BLOCK // (likelihood.cells * each))


def _by_halves(likelihood: Likelihood, turns: int) -> bool:
    """Whether members can be summed by a matrix product, with no risk that it underflows."""
    if likelihood.members == 1 or turns > 1 or not likelihood.per_feature:
        return False
    shares = likelihood.weights.table.detach()
    return likelihood.least_log + float(finite(shares).min()) > LOG_TINY


def _mixing(likelihood: Likelihood, turns: int) -> float:
    """The seconds for each table entry that summing over a population's members adds."""
    return (likelihood.members - 1) * (
        _MEMBER_BY_HALVES if _by_halves(likelihood, turns) else _MEMBER
    )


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
    """Posteriors held as whole tables, from `[cell, n, state]` logs that need no normalising."""

    def __init__(self, prior: Joint, turns: Sequence[Turn], logs: Tensor) -> None:
        self.prior, self.turns = prior, turns
        peak = logs.amax(-1, keepdim=True)
        self.impossible = peak.isneginf()[..., 0].cpu()
        self._logs = logs.sub_(finite(peak))
        self._weights = self._logs.exp()
        self._sums = self.fill_impossible(self._weights.sum(-1).cpu(), 1.0)

    def mean(self, statistic: Statistic) -> Tensor:
        return (statistic.mean(self._weights).cpu() / self._sums[..., None]).transpose(1, 2)

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        return (
            self._logs[:, which, self.prior.space.index(states)].cpu() - self._sums.log()[:, which]
        )

    def joint(self, cell: int, conversation: int) -> Joint:
        return TableJoint.of_table(self.prior.space, self._logs[cell, conversation].cpu().clone())

    def weighted_probs(self, weights: Tensor) -> Tensor:
        """Σ_s weights[n, s] · b(s), as `[cell, n]`."""
        return torch.einsum("cns,ns->cn", self._weights, weights).cpu() / self._sums

    def weighted_log_gains(self, weights: Tensor) -> Tensor:
        """Σ_s weights[n, s] · (ln b(s) − ln prior(s)), over the states that the prior allows."""
        prior = self.prior.log_table.to(weights.device)
        weights = weights * prior.isfinite()
        gains = weighted_log(weights, self._logs).sum(-1) - weights @ finite(prior)
        return gains.cpu() - weights.sum(-1).cpu() * self._sums.log()


class _TableSurvey(Survey):
    posteriors: TablePosteriors

    def __init__(self, posteriors: TablePosteriors, log_joint: Tensor) -> None:
        self.posteriors = posteriors
        self._joint = log_joint.exp_()
        self.mass = self._joint.sum(-1).cpu()

    def total(self, statistic: Statistic) -> Tensor:
        return statistic.mean(self._joint).cpu().T

    def honest_total(self, statistic: Statistic, truth: Likelihood) -> Tensor:
        turn = Turn(truth, self.posteriors.turns[0].said)
        true = log_likelihood([turn], statistic.space, self._joint.device)[0].isfinite()
        return statistic.mean(self._joint * true).cpu().T

    def total_prob(self) -> Tensor:
        probs = self.posteriors.weighted_probs(self._joint)
        return self.posteriors.fill_impossible(probs, 0.0).sum(-1)

    def total_log_gain(self) -> Tensor:
        gains = self.posteriors.weighted_log_gains(self._joint)
        return self.posteriors.fill_impossible(gains, 0.0).sum(-1)


def mean_by_table(prior: Joint, turns: Sequence[Turn], statistic: Statistic) -> Tensor:
    """`Posteriors.mean` by this engine, for one that cannot serve such a statistic itself."""
    return torch.cat([block.mean(statistic) for block in ExactEngine().update(prior, turns)], -1)
