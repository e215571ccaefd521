"""A function of the state that is worked out only in the states where it is needed."""

import math
from collections.abc import Callable
from functools import cached_property

from torch import Tensor

from palter.states.factors import Factor, tabulate
from palter.states.features import FeatureSpace
from palter.states.partition import Partition


class Formula(Factor):
    """A `Factor` over all the features, whose values come from `function(states)`.

    The function takes `[n, feature]` states, which may have empty cells, and gives `[*batch, n]`.
    It is the same throughout each of the `kinds`. Only `table` lists all the states.
    """

    kinds: Partition
    function: Callable[[Tensor], Tensor]

    def __init__(
        self, kinds: Partition, batch: tuple[int, ...], function: Callable[[Tensor], Tensor]
    ) -> None:
        vars(self).update(scope=kinds.space.everything, kinds=kinds, batch=batch, function=function)

    def at(self, states: Tensor, space: FeatureSpace) -> Tensor:
        values = self.function(states.reshape(-1, states.shape[-1]))
        return values.reshape(*self.batch, *states.shape[:-1])

    @cached_property
    def table(self) -> Tensor:
        space = self.kinds.space
        space.require_table(4 * math.prod(self.batch))
        scope = self.kinds.scope
        read = Factor(scope, self.function(Partition.whole(space, scope).states()))
        return tabulate([read], space).to(read.table.dtype).contiguous()
