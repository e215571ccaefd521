"""How far a believed state is from the true one, summed over some features."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from palter._core.tensors import real
from palter.states.features import OMITTED, Scope
from palter.states.joints.joint import Joint


@dataclass(frozen=True, eq=False)
class Distances:
    """Two numbers are as far apart as their mid-ranks in a prior. Other values differ by 1.

    The values of the features in `scope` lie end to end along one axis. For each of them, `feature`
    is its feature's place in the scope, `place` its mid-rank or position, and `probs` its
    probability in the prior. `starts` says where each feature's values begin.
    """

    prior: Joint
    scope: Scope
    starts: Tensor
    feature: Tensor
    place: Tensor
    probs: Tensor

    @classmethod
    def of(cls, prior: Joint, scope: Scope) -> "Distances":
        sizes = torch.tensor([prior.space.shape[i] for i in scope])
        probs = [prior.feature_probs(i) for i in scope]
        places = [
            each.cumsum(0) - each / 2 if prior.space[i].number else real(torch.arange(len(each)))
            for i, each in zip(scope, probs, strict=True)
        ]
        feature = torch.arange(len(scope)).repeat_interleave(sizes)
        starts = sizes.cumsum(0) - sizes
        return cls(prior, scope, starts, feature, torch.cat(places), torch.cat(probs))

    def places(self, states: Tensor) -> Tensor:
        """Where `[n, feature]` states lie, as `[scope, n]`, with NaN for an empty cell."""
        codes = states.T[list(self.scope)]
        return self.place[self.starts[:, None] + codes].masked_fill_(codes == OMITTED, torch.nan)

    def to(self, states: Tensor) -> Tensor:
        """From each value to each of some states, as `[value, state]`. An empty cell gives 0."""
        gaps = self.places(states).index_select(0, self.feature).sub_(self.place[:, None])
        return gaps.abs_().clamp_(max=1.0).nan_to_num_(0.0)

    def expected(self, states: Tensor) -> Tensor:
        """The prior's expected distance from each of some states."""
        codes = states.T[list(self.scope)]
        return (self._expected[self.starts[:, None] + codes] * (codes != OMITTED)).sum(0)

    @cached_property
    def _expected(self) -> Tensor:
        found, sizes = [], self.feature.bincount().tolist()
        for place, probs in zip(self.place.split(sizes), self.probs.split(sizes), strict=True):
            below, weighted = probs.cumsum(0), (probs * place).cumsum(0)
            by_rank = place * (2 * below - 1) - 2 * weighted + weighted[-1]
            found.append(by_rank if place[-1] <= 1 else 1 - probs)
        return torch.cat(found)
