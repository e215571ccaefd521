"""The kernels for many features: variable elimination, and Gibbs sampling.

Where each feature is spoken of separately, a conversation is one small weight on each feature's
values. All that is needed then is the prior's marginals and normaliser under such evidence.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from palter._core.errors import InputError, TooLargeError
from palter._core.limits import require_memory
from palter._core.tensors import BLOCK, finite
from palter.inference.kernels.full_table import TablePosteriors, mean_by_table
from palter.inference.kernels.query import Posteriors, in_blocks
from palter.states.factors import Factor
from palter.states.joints.factored import FactoredJoint
from palter.states.joints.joint import Joint
from palter.states.joints.sampled import SampledJoint
from palter.states.likelihoods.likelihood import Likelihood, Turn
from palter.states.rows import Rows
from palter.states.statistics import Local, Statistic, Tabulated


class LocalPosteriors(Posteriors):
    """Posteriors from evidence on single features, in a batch of `[cell × member × n]`."""

    prior: FactoredJoint

    def __init__(self, prior: FactoredJoint, turns: Sequence[Turn], device: torch.device) -> None:
        self.prior, self.turns, self._device = prior, turns, device
        likelihood = turns[0].likelihood
        self._shape = likelihood.cells, likelihood.members, len(turns[0].said)
        first, *later = (turn.likelihood.evidence(turn.said) for turn in turns)
        self._evidence = sum(later, first).flatten(2)
        log_probs, self._by_member = prior.under_evidence(self._evidence.to(device))
        self._logs = log_probs.reshape(self._shape) + likelihood.weights.table
        self.log_total = self._logs.logsumexp(1)

    @cached_property
    def _marginals(self) -> Tensor:
        marginals = self._by_member.unflatten(2, self._shape)
        if self._shape[1] == 1:
            return marginals[:, :, :, 0]
        return (marginals * (self._logs - finite(self.log_total)[:, None]).exp()).sum(3)

    def mean(self, statistic: Statistic) -> Tensor:
        """A function of a few features is summed over their values, with each fixed in turn."""
        if isinstance(statistic, Local):
            return statistic.of_marginals(self._marginals).transpose(0, 1)
        if isinstance(statistic, Tabulated) or isinstance(self.prior, SampledJoint):
            return mean_by_table(self, statistic)
        kinds, weights, totals = statistic.kinds, self.turns[0].likelihood.weights.table, []
        states = self.prior.rows(kinds).states
        for classes in kinds.classes_of(states):
            evidence = self._evidence.clone()
            for i, chosen in zip(kinds.scope, classes, strict=True):
                evidence[i, : len(kinds.classes[i])][kinds.classes[i] != chosen] = -torch.inf
            log_probs = self.prior.under_evidence(evidence.to(self._device))[0]
            totals.append((log_probs.reshape(self._shape) + weights).logsumexp(1))
        return Rows(states, torch.stack(totals, -1)).mean(statistic.at(states)).transpose(1, 2)

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        if isinstance(self.prior, SampledJoint):
            gibbs = self.prior.gibbs
            gibbs.check_evidence(gibbs.estimates(self._evidence.to(self._device)))
        return super().log_prob(which, states)

    def joint(self, cell: int, conversation: int) -> Joint:
        if self._shape[1] > 1:
            self.prior.space.require_table(4 * self._shape[1], "A belief about a population")
            turns = self.one(cell, conversation)
            return TablePosteriors(self.prior, turns, self._device).joint(0, 0)
        space, logs = self.prior.space, self._evidence[..., cell * self._shape[2] + conversation]
        spoken = logs.any(1).nonzero()[:, 0].tolist()
        heard = (Factor((i,), logs[i, : space.shape[i]].clone()) for i in spoken)
        return self.prior.like(space, (*self.prior.factors, *heard))


def evidence_work(prior: Joint, assumed: Likelihood) -> int:
    """How many numbers one conversation takes in one cell. It refuses what it cannot serve."""
    if not assumed.local:
        raise InputError(
            "Elimination and MCMC need a listener with an epsilon, or who assumes a per-feature "
            "speaker."
        )
    assert isinstance(prior, FactoredJoint)
    if isinstance(prior, SampledJoint):
        if assumed.members > 1:
            raise InputError("MCMC cannot serve a listener who assumes a population.")
        return prior.gibbs.for_posteriors.chains * prior.gibbs.work(prior.gibbs.for_posteriors)
    if prior.elimination is None:
        raise TooLargeError("This prior is too dense for elimination.")
    entries = prior.elimination.cost * assumed.members
    require_memory(4 * entries * assumed.cells, "Elimination", "Use fewer speakers or values of ε.")
    return 3 * entries


def condition_locally(
    prior: Joint, turns: Sequence[Turn], device: torch.device
) -> Iterator[Posteriors]:
    assert isinstance(prior, FactoredJoint)
    width = evidence_work(prior, turns[0].likelihood)
    room = 2**29 if isinstance(prior, SampledJoint) else 48 * BLOCK
    return (LocalPosteriors(prior, block, device) for block in in_blocks(turns, width, room))
