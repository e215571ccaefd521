"""The rows of a table as the real world, empty cells and all."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from palter._algebra.features import OMITTED, FeatureSpace, has_gaps
from palter._algebra.joints.mixture import MixtureJoint
from palter._algebra.partition import Partition
from palter._algebra.tensors import distinct_rows, real, zeros


@dataclass(frozen=True, eq=False, kw_only=True)
class GivenRows(MixtureJoint):
    """Each of `[row, feature]` `codes` is equally likely. `left_out` counts rows that were dropped.

    Its states keep their empty cells, so where there are any, only `kinds` and `sample` apply.
    """

    codes: Tensor
    left_out: int

    @classmethod
    def of(cls, space: FeatureSpace, codes: Tensor, left_out: int) -> "GivenRows":
        rows = MixtureJoint.of_rows(space, codes.clamp(min=0), zeros(len(codes)))
        return cls(space, rows.log_weights, rows.columns, codes=codes, left_out=left_out)

    def __reduce__(self) -> tuple[Any, ...]:
        return GivenRows.of, (self.space, self.codes, self.left_out)

    @property
    def gaps(self) -> bool:
        return has_gaps(self.codes)

    def kinds(self, partition: Partition) -> tuple[Tensor, Tensor]:
        simplest = partition.simplest(self.codes.clamp(min=0))
        states, place = distinct_rows(torch.where(self.codes == OMITTED, OMITTED, simplest))
        return states, real(place.bincount()) / len(place)

    def sample(self, uniforms: Tensor) -> Tensor:
        return self.codes[(uniforms[:, 0] * len(self.codes)).long()]
