"""Distributions over too many states for a table: sparse ones exactly, and dense ones by MCMC."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from palter._algebra.bucket_tree import Elimination
from palter._algebra.factors import Factor
from palter._algebra.features import FeatureSpace, Scope, unravel
from palter._algebra.gibbs import MCMC, Estimates, Gibbs
from palter._algebra.joints.joint import Conditional, Joint
from palter._algebra.replicas import GROUPS, group_weights
from palter._algebra.tensors import BLOCK, real, zeros
from palter._core.limits import memory_limit, require_memory, require_time

#: Up to this many states, a table is the quickest way to anything.
_SMALL = 1 << 12


def joint_of(space: FeatureSpace, factors: Sequence[Factor]) -> Joint:
    """The kind of distribution that suits these factors."""
    sparse = SparseJoint(space, tuple(factors))
    if space.size() > _SMALL and sparse.elimination and sparse.elimination.cost < space.size():
        return sparse
    if 32 * space.size() > memory_limit() and set(space.shape) == {2}:
        return SampledJoint.of(space, tuple(factors), MCMC())
    return Joint(space, tuple(factors))


def uncorrelated(joint: Joint) -> Joint:
    """The product of the marginals."""
    logs = zip(joint.marginals.log(), joint.space.shape, strict=True)
    factors = [Factor((i,), table[:size]) for i, (table, size) in enumerate(logs)]
    return replace(
        joint_of(joint.space, factors), replicas=tuple(map(uncorrelated, joint.replicas))
    )


def _clamped(space: FeatureSpace, features: Tensor, values: Tensor) -> Tensor:
    """Evidence that fixes `[batch, ·]` features at their values."""
    evidence = zeros(len(space), max(space.shape), len(values))
    cases = torch.arange(len(values))[:, None]
    evidence[features, :, cases] = -torch.inf
    evidence[features, values, cases] = 0.0
    return evidence


class SparseJoint(Joint):
    """Answers by variable elimination."""

    @property
    def _plan(self) -> Elimination:
        assert self.elimination is not None
        return self.elimination

    @cached_property
    def _solved(self) -> tuple[Tensor, list[Tensor]]:
        return self._plan.forward(self._plan.nothing())

    def log_prob(self, states: Tensor) -> Tensor:
        return self.log_weight(states) - self._solved[0]

    @cached_property
    def marginals(self) -> Tensor:
        return self._plan.marginals([table.clone() for table in self._solved[1]])[..., 0]

    def marginal(self, scope: Scope) -> Tensor:
        size = self.space.size(scope)
        require_memory(
            4 * size * self._plan.cost, f"The joint table of {len(scope)} features", "Use fewer."
        )
        return self._probs(scope, unravel(torch.arange(size), [self.space.shape[i] for i in scope]))

    def prob(self, stated: dict[int, int]) -> Tensor:
        return self._probs(tuple(stated), torch.tensor([list(stated.values())]).long())[0]

    def _probs(self, scope: Scope, values: Tensor) -> Tensor:
        evidence = _clamped(self.space, torch.tensor([scope]).long(), values)
        return (self._plan.forward(evidence, keep=False)[0] - self._solved[0]).exp().clamp(max=1.0)

    def pairs(self) -> Tensor:
        shape, parts = self.marginals.shape, []
        for cells in torch.arange(shape.numel()).split(max(1, 16 * BLOCK // self._plan.cost)):
            evidence = _clamped(
                self.space, *(each[:, None] for each in torch.unravel_index(cells, shape))
            )
            parts.append(self._plan.marginals(self._plan.forward(evidence)[1]))
        return (torch.cat(parts, -1) * self.marginals.flatten()).reshape(*shape, *shape)

    @cached_property
    def conditionals(self) -> Sequence[Conditional]:
        tables = (
            t.reshape(len(t), -1).T.nan_to_num(0.0, neginf=-torch.inf) for t in self._solved[1]
        )
        steps = zip(self._plan.steps, tables, strict=True)
        return [(step.feature, step.given, logs.log_softmax(-1)) for step, logs in steps][::-1]


@dataclass(frozen=True, eq=False)
class SampledJoint(Joint):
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
        """The same, for one computation, so that what that leaves behind is freed with it."""
        alone = replace(self, replicas=(), gibbs=replace(self.gibbs, known={}, warned=set()))
        others = (replace(alone, shares=weights / GROUPS) for weights in group_weights())
        return replace(alone, replicas=tuple(others))

    def __reduce__(self) -> tuple[Any, ...]:
        return SampledJoint.of, (self.space, self.factors, self.gibbs.settings)

    def like(self, space: FeatureSpace, factors: tuple[Factor, ...]) -> Joint:
        return SampledJoint.of(space, factors, self.gibbs.settings)

    @property
    def estimates(self) -> Estimates:
        if not self.own:
            self.own.append(self.gibbs.run(zeros(len(self.space), 2, 1), 0)[0])
        return self.own[0]

    def draws(self) -> Tensor:
        """The chains behind the estimates, as `[chain, draw, feature]`."""
        return self.gibbs.run(zeros(len(self.space), 2, 1), 0)[1][..., 0].permute(2, 0, 1)

    def log_prob(self, states: Tensor) -> Tensor:
        self.gibbs.check_evidence(self.estimates)
        return self.log_weight(states) - self.estimates.under(self.shares)[1]

    @cached_property
    def marginals(self) -> Tensor:
        return self.estimates.under(self.shares)[0][..., 0]

    def prob(self, stated: dict[int, int]) -> Tensor:
        """By the chain rule, so that a rare state is not simply never seen."""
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
        require_time(
            self.gibbs.seconds(n / self.gibbs.settings.chains),
            f"Drawing {n:,} states",
            "Draw fewer.",
        )
        stream = int(uniforms[:1, :1].sum() * 2**52)
        if self.gibbs.latest[:2] != (n, stream):
            self.gibbs.latest = n, stream, self.gibbs.sample(n, stream)
        return self.gibbs.latest[2]
