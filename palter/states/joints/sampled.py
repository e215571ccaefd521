"""A distribution over many densely coupled yes/no features."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from palter._core.limits import require_work
from palter._core.replicas import GROUPS, group_weights
from palter._core.tensors import real, zeros
from palter.states.factors import Factor
from palter.states.features import FeatureSpace
from palter.states.joints.factored import FactoredJoint
from palter.states.joints.gibbs import MCMC, Estimates, Gibbs

#: Short chains need an autocorrelation time below this, and annealing weights at least this even.
_SHORT_MEMORY, _EVEN_WEIGHTS = 6.0, 0.8


@dataclass(frozen=True, eq=False)
class SampledJoint(FactoredJoint):
    """Answers by Gibbs sampling. Its replicas weigh the same groups of chains by other `shares`."""

    gibbs: Gibbs = field(kw_only=True)
    shares: Tensor = field(kw_only=True)
    #: The estimates with no evidence, once they are made.
    own: list[Estimates] = field(kw_only=True, default_factory=list)

    @classmethod
    def of(cls, space: FeatureSpace, factors: tuple[Factor, ...], settings: MCMC) -> "SampledJoint":
        gibbs = Gibbs.of(space, factors, settings)
        return cls(space, factors, gibbs=gibbs, shares=zeros(GROUPS) + 1 / GROUPS).afresh()

    def afresh(self) -> "SampledJoint":
        """A copy with empty caches, so that what a computation leaves there is freed with it."""
        alone = replace(self, replicas=(), gibbs=replace(self.gibbs, known={}, warned=set()))
        others = (replace(alone, shares=weights / GROUPS) for weights in group_weights())
        return replace(alone, replicas=tuple(others))

    def for_averaging(self) -> "SampledJoint":
        """A copy for a mean over many posteriors, in which the errors of their chains cancel.

        Their chains are a tenth of the usual work, unless the prior's own chains mix slowly.
        """
        if self.estimates.memory > _SHORT_MEMORY or self.estimates.balance < _EVEN_WEIGHTS:
            return self
        return replace(self, gibbs=replace(self.gibbs, brief=True)).afresh()

    def __reduce__(self) -> tuple[Any, ...]:
        return SampledJoint.of, (self.space, self.factors, self.gibbs.settings)

    def like(self, space: FeatureSpace, factors: tuple[Factor, ...]) -> "SampledJoint":
        return SampledJoint.of(space, factors, self.gibbs.settings)

    @property
    def estimates(self) -> Estimates:
        """The sampler's estimates when nothing has been heard."""
        if not self.own:
            self.own.append(self.gibbs.run(zeros(len(self.space), 2, 1), 0, self.gibbs.settings)[0])
        return self.own[0]

    def draws(self) -> Tensor:
        """The chains behind the estimates, as `[chain, draw, feature]`."""
        _, trace = self.gibbs.run(zeros(len(self.space), 2, 1), 0, self.gibbs.settings)
        return trace[..., 0].permute(2, 0, 1)

    def log_weight(self, states: Tensor) -> Tensor:
        """One matrix product takes the place of a term for each pair of features."""
        gibbs, x = self.gibbs, real(states)
        if not gibbs.fields.isfinite().all():
            return super().log_weight(states)
        return gibbs.constant + ((x @ gibbs.couplings / 2 + gibbs.fields) * x).sum(-1)

    def log_prob(self, states: Tensor) -> Tensor:
        self.gibbs.check_evidence(self.estimates)
        return self.log_weight(states) - self.estimates.under(self.shares)[1]

    @cached_property
    def marginals(self) -> Tensor:
        return self.estimates.under(self.shares)[0][..., 0]

    def under_evidence(self, evidence: Tensor) -> tuple[Tensor, Tensor]:
        """Evidence that tells nothing gets the prior's own estimates, so it has no regret."""
        marginals, log_z = self.gibbs.estimates(evidence).under(self.shares)
        before, log_before = self.estimates.under(self.shares)
        no, yes = evidence.cpu().unbind(1)
        flat = (no == yes).all(0)
        return no.sum(0).where(flat, log_z - log_before), before.where(flat, marginals)

    def prob(self, allowed: Mapping[int, Tensor]) -> Tensor:
        """Multiplies one conditional at a time, so that even a state too rare to draw gets one."""
        if not all(mask.any() for mask in allowed.values()):
            return zeros()
        stated = {i: int(mask[1]) for i, mask in allowed.items() if not mask.all()}
        if len(stated) <= 1:
            return self.marginals[list(stated), list(stated.values())].prod()
        features, values = torch.tensor(list(stated)), torch.tensor(list(stated.values()))
        evidence = zeros(len(self.space), 2, len(stated))
        for number, (feature, value) in enumerate(stated.items()):
            evidence[feature, 1 - value, number + 1 :] = -torch.inf
        marginals = self.gibbs.estimates(evidence).under(self.shares)[0]
        return marginals[features, values, torch.arange(len(stated))].prod()

    def pairs(self) -> Tensor:
        yes = real(self.draws().flatten(0, 1))
        hot = torch.stack([1 - yes, yes], -1).flatten(1)
        return (hot.T @ hot / len(hot)).reshape(len(self.space), 2, -1, 2)

    def sample(self, uniforms: Tensor) -> Tensor:
        _ = self.estimates  # which warns if the chains do not mix
        n = len(uniforms)
        work = n * self.gibbs.work(self.gibbs.settings)
        require_work(work, f"Drawing {n:,} states", "Draw fewer.")
        stream = int(uniforms[:1, :1].sum() * 2**52)
        if self.gibbs.latest[:2] != (n, stream):
            self.gibbs.latest = n, stream, self.gibbs.sample(n, stream)
        return self.gibbs.latest[2]
