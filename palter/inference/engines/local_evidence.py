"""The engines for many features. Each feature is spoken of separately, so evidence is local."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from palter._algebra.factors import Factor
from palter._algebra.gibbs import WIDE
from palter._algebra.joints.joint import Joint
from palter._algebra.joints.large import SampledJoint
from palter._algebra.likelihood import Turn
from palter._algebra.replicas import GROUPS
from palter._algebra.statistics import Additive, Statistic
from palter._algebra.tensors import BLOCK, finite
from palter._core.errors import TooLargeError
from palter._core.limits import count, require_memory
from palter.inference.engines.engine import Engine, Job, Posteriors, Quote, Truth
from palter.inference.engines.full_table import ExactEngine

#: Seconds for each entry of elimination's tables, and for each feature of a block.
_ENTRY, _STEP = 1.5e-8, 1.2e-4


class _LocalEngine(Engine):
    surveys = False

    def quote(self, job: Job, truth: Truth | None = None) -> Quote:
        if truth is not None:
            return Quote(refusal="There are too many utterances to sum over.", too_large=True)
        if not job.assumed.per_feature:
            refusal = "needs a listener with an epsilon, or who assumes a per-feature speaker"
            return Quote(refusal=f"The {self.name} engine {refusal}.")
        return self._quote(
            job, float(min(job.n, 10**200)) * job.assumed.cells * job.assumed.members
        )

    def update(self, prior: Joint, turns: Sequence[Turn]) -> Iterator[Posteriors]:
        likelihood = turns[0].likelihood
        step = max(1, self._batch(prior) // (likelihood.cells * likelihood.members))
        for start in range(0, len(turns[0].said), step):
            yield self._posteriors(prior, [turn.part(slice(start, start + step)) for turn in turns])

    @abstractmethod
    def _quote(self, job: Job, batch: float) -> Quote: ...

    @abstractmethod
    def _batch(self, prior: Joint) -> int: ...

    @abstractmethod
    def _posteriors(self, prior: Joint, turns: Sequence[Turn]) -> Posteriors: ...


class EliminationEngine(_LocalEngine):
    """Exact for a chain, a tree or any prior of low treewidth, in time linear in the features."""

    name = "elimination"

    def _quote(self, job: Job, batch: float) -> Quote:
        if (plan := job.prior.elimination) is None:
            return Quote(refusal="This prior is too dense for elimination.", too_large=True)
        try:
            copies = job.assumed.cells * job.assumed.members
            require_memory(
                4 * plan.cost * copies, "Elimination", "Use fewer speakers or values of ε."
            )
        except TooLargeError as error:
            return Quote(refusal=str(error), too_large=True)
        blocks = 1 + batch // self._batch(job.prior)
        return Quote(batch * plan.cost * _ENTRY + blocks * len(plan.steps) * _STEP)

    def _batch(self, prior: Joint) -> int:
        assert prior.elimination is not None
        return min(16 * BLOCK // prior.elimination.cost, 8192)

    def _posteriors(self, prior: Joint, turns: Sequence[Turn]) -> Posteriors:
        return _Eliminated(prior, turns, self.device)


class MCMCEngine(_LocalEngine):
    """Approximate, for a dense prior. Its error is reported as `inference_se`."""

    name = "mcmc"

    def _quote(self, job: Job, batch: float) -> Quote:
        if not isinstance(job.prior, SampledJoint):
            return Quote(refusal="MCMC was not asked for.")
        if job.assumed.members > 1:
            return Quote(refusal="MCMC cannot serve a listener who assumes a population.")
        try:
            kept = int(batch) * len(job.prior.space) * GROUPS // 2
            require_memory(kept, f"MCMC for {count(int(batch))} posteriors", "Use fewer.")
        except TooLargeError as error:
            return Quote(refusal=str(error), too_large=True)
        return Quote(job.prior.gibbs.seconds(batch))

    def _batch(self, prior: Joint) -> int:
        assert isinstance(prior, SampledJoint)
        settings = prior.gibbs.settings
        return min(2 * WIDE, 2**27 // (settings.draws * len(prior.space))) // settings.chains

    def _posteriors(self, prior: Joint, turns: Sequence[Turn]) -> Posteriors:
        return _Sampled(prior, turns, self.device)


class _Local(Posteriors):
    """The batch of evidence is `[cell × member × n]`."""

    def __init__(self, prior: Joint, turns: Sequence[Turn], device: torch.device) -> None:
        self.prior, self.turns, self.device = prior, turns, device
        likelihood = turns[0].likelihood
        self._shape = likelihood.cells, likelihood.members, len(turns[0].said)
        self._weights = likelihood.weights.table
        first, *later = (turn.likelihood.evidence(turn.said) for turn in turns)
        self._evidence = sum(later, first).flatten(2)

    @property
    @abstractmethod
    def _log_z(self) -> Tensor: ...

    @property
    @abstractmethod
    def _by_member(self) -> Tensor:
        """`[feature, value, batch]`."""

    @cached_property
    def _log_total(self) -> Tensor:
        return (self._log_z.reshape(self._shape) + self._weights).logsumexp(1)

    @cached_property
    def _marginals(self) -> Tensor:
        marginals = self._by_member.unflatten(2, self._shape)
        if self._shape[1] == 1:
            return marginals[:, :, :, 0]
        logs = self._log_z.reshape(self._shape) + self._weights - finite(self._log_total)[:, None]
        return (marginals * logs.exp()).sum(3)

    def mean(self, statistic: Statistic) -> Tensor:
        if isinstance(statistic, Additive):
            return statistic.of_marginals(self._marginals).transpose(0, 1)
        blocks = ExactEngine(self.device).update(self.prior, self.turns)
        return torch.cat([block.mean(statistic) for block in blocks], -1)

    def log_prob(self, which: Tensor, states: Tensor) -> Tensor:
        features = torch.arange(states.shape[1])
        heard = self._evidence.unflatten(2, self._shape)[features, states, :, :, which[:, None]]
        logs = (heard.sum(1) + self._weights[:, 0]).logsumexp(-1).T
        return logs + self.prior.log_weight(states) - finite(self._log_total)[:, which]

    def joint(self, cell: int, conversation: int) -> Joint:
        if self._shape[1] > 1:
            turns = [t.cell(cell).part(slice(conversation, conversation + 1)) for t in self.turns]
            self.prior.space.require_table(4 * self._shape[1], "A belief about a population")
            return next(ExactEngine().update(self.prior, turns)).joint(0, 0)
        space, logs = self.prior.space, self._evidence[..., cell * self._shape[2] + conversation]
        heard = (
            Factor((i,), logs[i, : space.shape[i]].clone())
            for i in logs.any(1).nonzero()[:, 0].tolist()
        )
        return self.prior.like(space, (*self.prior.factors, *heard))


class _Eliminated(_Local):
    def __init__(self, prior: Joint, turns: Sequence[Turn], device: torch.device) -> None:
        super().__init__(prior, turns, device)
        assert prior.elimination is not None
        self._plan = prior.elimination
        self._solved = self._plan.forward(self._evidence.to(device))
        self.impossible = self._log_total.isneginf()

    @cached_property
    def _log_z(self) -> Tensor:
        return self._solved[0].cpu()

    @cached_property
    def _by_member(self) -> Tensor:
        return self._plan.marginals(self._solved[1]).cpu()


class _Sampled(_Local):
    prior: SampledJoint

    def __init__(self, prior: Joint, turns: Sequence[Turn], device: torch.device) -> None:
        super().__init__(prior, turns, device)
        fields = self.prior.gibbs.fields[:, None]
        ruled_out = self._evidence.isneginf() | torch.stack(
            [fields == math.inf, fields == -math.inf], 1
        )
        self.impossible = ruled_out.all(1).any(0).reshape(self._shape)[:, 0]

    @cached_property
    def _estimated(self) -> tuple[Tensor, Tensor]:
        """Evidence that tells nothing gets the prior's own estimates, so it has no regret."""
        prior, evidence = self.prior, self._evidence
        marginals, log_z = prior.gibbs.estimates(evidence.to(self.device)).under(prior.shares)
        before, log_before = prior.estimates.under(prior.shares)
        flat = (evidence[:, 0] == evidence[:, 1]).all(0)
        return before.where(flat, marginals), (log_before + evidence[:, 0].sum(0)).where(
            flat, log_z
        )

    @property
    def _log_z(self) -> Tensor:
        gibbs = self.prior.gibbs
        gibbs.check_evidence(gibbs.estimates(self._evidence.to(self.device)))
        return self._estimated[1]

    @property
    def _by_member(self) -> Tensor:
        return self._estimated[0]
