"""How far a believed state is from the true one, summed over some features."""

from dataclasses import dataclass

import torch
from torch import Tensor

from palter._algebra.features import OMITTED, Scope
from palter._algebra.joints.joint import Joint
from palter._algebra.tensors import real


@dataclass(frozen=True, eq=False)
class Distances:
    """Two numbers are as far apart as their mid-ranks in a prior. Other values differ by 1.

    The values of the features in `scope` lie end to end along one axis. For each of them, `feature`
    is its feature's place in the scope, `place` its mid-rank or position, and `probs` its
    probability in the prior. `starts` says where each feature's values begin.
    """

    scope: Scope
    starts: Tensor
    feature: Tensor
    place: Tensor
    probs: Tensor

    @classmethod
    def of(cls, prior: Joint, scope: Scope) -> "Distances":
        sizes = torch.tensor([prior.space.shape[i] for i in scope])
        probs = [prior.marginals[i, : prior.space.shape[i]] for i in scope]
        places = [
            each.cumsum(0) - each / 2 if prior.space[i].number else real(torch.arange(len(each)))
            for i, each in zip(scope, probs, strict=True)
        ]
        feature = torch.arange(len(scope)).repeat_interleave(sizes)
        return cls(scope, sizes.cumsum(0) - sizes, feature, torch.cat(places), torch.cat(probs))

    def to(self, states: Tensor) -> Tensor:
        """From each value to each of some states, as `[value, state]`. An empty cell gives 0."""
        codes = states.T[list(self.scope)]
        true = self.place[self.starts[:, None] + codes].masked_fill_(codes == OMITTED, torch.nan)
        gaps = true.index_select(0, self.feature).sub_(self.place[:, None])
        return gaps.abs_().clamp_(max=1.0).nan_to_num_(0.0)
