"""The rows of a table as the real world, empty cells and all."""

from dataclasses import dataclass

from torch import Tensor

from palter._core.tensors import zeros
from palter.states.features import FeatureSpace, has_gaps
from palter.states.joints.mixture import MixtureJoint
from palter.states.partition import Partition
from palter.states.rows import Rows


@dataclass(frozen=True, eq=False, kw_only=True)
class GivenRows(MixtureJoint):
    """Each of `[row, feature]` `codes` is a member. `left_out` counts rows that were dropped.

    Its states keep their empty cells, so where there are any, only `rows` and `sample` apply.
    """

    codes: Tensor
    left_out: int

    @classmethod
    def of(
        cls, space: FeatureSpace, codes: Tensor, left_out: int, log_weights: Tensor | None = None
    ) -> "GivenRows":
        log_weights = zeros(len(codes)) if log_weights is None else log_weights
        rows = MixtureJoint.of_rows(space, codes.clamp(min=0), log_weights)
        return cls(space, rows.log_weights, rows.columns, codes=codes, left_out=left_out)

    @property
    def gaps(self) -> bool:
        return has_gaps(self.codes)

    def _list(self, kinds: Partition) -> Rows:
        return Rows(self.codes, self.log_weights).group_by(kinds)[0]

    def sample(self, uniforms: Tensor) -> Tensor:
        return self.codes[self.members_at(uniforms[:, 0])[0]]
