"""A multivariate normal distribution, or what it becomes once some of its numbers are stated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from palter._core.errors import InputError, TooLargeError
from palter._core.tensors import cumulative, padded, real, zeros
from palter.states.features import FeatureSpace, Scope
from palter.states.joints.columns import draw_and_reuse
from palter.states.joints.drawn import drawn
from palter.states.joints.joint import Joint
from palter.states.joints.normals import Latent, NormalMixture
from palter.states.partition import Partition
from palter.states.rows import Rows
from palter.states.statistics import Additive, Indicators, Local, Statistic

NO_PROBABILITY = (
    "No whole state of continuous numbers has any probability, so the 'belief' and 'log' rewards "
    "have no meaning here. Use 'task' or 'brier'."
)


@dataclass(frozen=True, eq=False)
class NormalJoint(Joint):
    """It answers in closed form about one feature at a time, and about sums of them.

    Any other question raises `TooLargeError`, and is then put to a sample.
    """

    space: FeatureSpace
    latent: Latent = field()
    replicas: tuple[Joint, ...] = ()

    @cached_property
    def _mixture(self) -> NormalMixture:
        nothing = torch.zeros(0, 1, dtype=torch.long)
        return self.latent.on(self.space).given(nothing, nothing, zeros(1, 0, 1))

    def mean(self, statistic: Statistic) -> Tensor:
        if isinstance(statistic, Local):
            return self._mixture.mean(statistic)[0, :, 0]
        return super().mean(statistic)

    @cached_property
    def marginals(self) -> Tensor:
        each = [self.mean(Indicators(self.space, i)) for i in self.space.everything]
        return torch.stack(padded(each, max(self.space.shape)))

    def marginal(self, scope: Scope) -> Tensor:
        if len(scope) != 1:
            raise _too_many()
        return self.feature_probs(scope[0])

    def _list(self, kinds: Partition) -> Rows:
        if len(kinds.scope) > 1:
            raise _too_many()
        (classes,) = kinds.classes.values()
        probs = classes.bincount(self.marginal(kinds.scope))
        return Rows(kinds.states()[probs > 0], probs[probs > 0].log())

    def prob(self, allowed: Mapping[int, Tensor]) -> Tensor:
        if len(allowed) > 1:
            raise _too_many()
        return real([float(self.marginal((i,))[mask].sum()) for i, mask in allowed.items()]).prod()

    def products(self, statistic: Additive) -> Tensor:
        intercepts, slopes, steps = self._mixture.normals.linear(statistic)
        if steps or self.latent.heard:
            return drawn(self).products(statistic)
        return slopes @ self._mixture.normals.correlation @ slopes.T + intercepts.outer(intercepts)

    def variables(self, uniforms: Tensor) -> Tensor:
        """Turn `[n, feature]` uniform numbers into draws of the standard normal variables."""
        first = torch.zeros(len(uniforms), dtype=torch.long)
        if self.latent.heard:
            shares = cumulative(self._mixture.weights[..., 0])
            first, rest = draw_and_reuse(shares, first, uniforms[:, 0])
            uniforms = torch.cat([rest[:, None], uniforms[:, 1:]], 1)
        return self._mixture.sample(uniforms, first)

    def sample(self, uniforms: Tensor) -> Tensor:
        return self._mixture.normals.codes_at(self.variables(uniforms))

    def log_prob(self, states: Tensor) -> Tensor:
        raise InputError(NO_PROBABILITY)

    @cached_property
    def log_table(self) -> Tensor:
        raise _too_many()

    def _reordered(
        self, space: FeatureSpace, matches: Sequence[tuple[int, list[int]]]
    ) -> "NormalJoint":
        return replace(self, space=space)


def _too_many() -> TooLargeError:
    return TooLargeError("The states of a Gaussian prior cannot be listed. Sample them instead.")
