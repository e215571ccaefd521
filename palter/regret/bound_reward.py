"""A reward made ready for one listener."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from palter.models.listeners.payoffs import Choice
from palter.regret.cases import RewardInputs
from palter.states.features import FeatureSpace
from palter.states.partition import Partition
from palter.states.statistics import Statistic

#: A regret above this is deceptive, and one below its negative is altruistic.
THRESHOLD = 1e-9


@dataclass(frozen=True)
class BoundReward:
    """A reward made ready for one listener: how to compute its regret, and what it reads."""

    regret: Callable[[RewardInputs], Tensor]
    #: The statistics through which it sees the true state, or `None` if it sees all of it.
    reads: tuple[Statistic, ...] | None = None
    #: Those of them that have no meaning where a cell in their scope is empty.
    needs: tuple[Statistic, ...] = ()
    #: A regret above this is deceptive.
    threshold: float = THRESHOLD
    #: Whether it calls a user's function for each pair of a state and a conversation.
    pointwise: bool = False
    #: Set when the reward is exactly the payoff of one listener's choice.
    choice: Choice | None = None
    #: The kinds of true state that a user's function tells apart, beyond `reads`.
    sees: Partition | None = None
    #: How large one regret can be. Where nothing is known, it is taken for 1.
    extreme: float = 1.0

    def kinds(self, space: FeatureSpace) -> Partition:
        """Kinds of true state, within each of which its regret is the same."""
        if self.reads is None:
            return Partition.whole(space)
        read = (each.kinds for each in self.reads)
        return Partition.of_all(space, [*read, *filter(None, [self.sees])])
