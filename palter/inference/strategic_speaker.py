"""A speaker who pushes a listener's expectation of some quantity."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._algebra.claim_slots import ClaimSlots
from palter._algebra.factors import Factor, tabulate
from palter._algebra.features import OMITTED, FeatureSpace, State, strides_of, unravel
from palter._algebra.functions import statistic_of
from palter._algebra.language import Language, Utterance
from palter._algebra.likelihood import Turn
from palter._algebra.statistics import Additive, Statistic
from palter._algebra.tensors import real
from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import memoised
from palter._core.limits import count, require_memory
from palter.inference.engines.chooser import Chooser
from palter.inference.engines.engine import Job
from palter.models.listener import Listener
from palter.models.stakes import Estimate
from palter.models.table_speakers import SoftmaxSpeaker, check_rationality

#: A function of the state, the name of a feature, or `None` for what the listener's task is about.
Goal = Callable[[State], float] | str | None


class StrategicSpeaker(SoftmaxSpeaker):
    """A softmax speaker who pushes a listener's expectation of some quantity.

    utility(s, u) = direction·E[goal | u] − lie_cost·distance(s, u) − length_cost·|u|, where |u|
    counts statements. A false statement is at distance 1, except in an ordered feature, where
    distance counts the steps from the true value.

    Args:
        listener: The listener whose expectation it pushes.
        goal: A function of the state, or the name of a feature. By default it is the listener's
            gain from accepting, or the quantity that it estimates.
        rationality: 0 for an even choice, up to `inf` for only the best utterances.
        direction: 1 to push the expectation up, or -1 to push it down.
        lie_cost: What each unit of distance from the truth costs it.
        length_cost: What each statement costs it.
        ordered: The features whose values are in order. Those that are numbers always are.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["big"], baseline=0.6))
        >>> seller = pt.StrategicSpeaker(buyer, rationality=10, lie_cost=0.4)
        >>> round(seller.prob({"big": False}, {"big": True}), 2)  # the lie gains what it costs
        0.5
    """

    def __init__(
        self,
        listener: Listener,
        *,
        goal: Goal = None,
        rationality: float = 1.0,
        direction: int = 1,
        lie_cost: float = 0.0,
        length_cost: float = 0.0,
        ordered: Iterable[str] = (),
    ) -> None:
        checks.instance(listener, Listener, "listener")
        if direction not in (1, -1):
            raise InputError(f"direction must be 1 or -1, not {direction!r}.")
        self.listener, self.goal = listener, goal
        self.rationality = check_rationality(rationality)
        self.direction = int(direction)
        self.lie_cost = checks.number(lie_cost, "lie_cost")
        self.length_cost = checks.number(length_cost, "length_cost")
        self.ordered = checks.sequence(ordered, "ordered")
        self.vocabulary, self.utterances = listener.vocabulary, None
        self._incentives = Incentives.of(listener, goal, self.ordered)

    def utility(self, state: State, utterance: Utterance) -> float:
        """The utility of one utterance in one state."""
        language = self.listener._language
        said = torch.tensor([language.encode(utterance)])
        truth = language.as_seen(language.space.encode(state)[None])
        return float(self._weigh(said, self._incentives.distance(truth, said)[:, None]))

    def _fields(self) -> dict[str, Any]:
        fields = super()._fields()
        return {name: fields[name] for name in fields if name not in {"vocabulary", "utterances"}}

    @property
    def _own_space(self) -> FeatureSpace:
        return self.listener._space

    def _takes_claims_for_features(self, language: ClaimSlots) -> bool:
        return self.vocabulary is not None

    def _own_language(self, heard: Language) -> Language:
        return self.listener._language.seen

    def _utilities(self, language: Language, said: Tensor) -> Tensor:
        return self._weigh(said, self._incentives.distances(said))

    def _weigh(self, said: Tensor, distances: Tensor) -> Tensor:
        gains = self.direction * self._incentives.expected(said)
        lengths = (said != OMITTED).sum(-1).double()
        return (gains - self.length_cost * lengths)[:, None] - self.lie_cost * distances


@dataclass(frozen=True, eq=False)
class Incentives:
    """What each utterance does to the listener, and how false it is.

    Its states are as the speaker sees them: with claims, which of those are true.
    """

    listener: Listener
    goal: Statistic
    #: For each slot, the distance of each option from the truth: `[option, combination]`.
    gaps: tuple[Factor, ...]

    @staticmethod
    def of(listener: Listener, goal: Goal, ordered: tuple[str, ...]) -> "Incentives":
        if not (goal is None or isinstance(goal, str)):
            checks.function(goal, "goal")
        return _shared(listener, goal, ordered)

    @cached_property
    def before(self) -> float:
        return float(self.listener.prior._joint.mean(self.goal))

    @cached_property
    def spread(self) -> float:
        """The goal's standard deviation under the listener's prior."""
        return math.sqrt(self.listener.prior._joint.variance(self.goal))

    @cached_property
    def shifts(self) -> Tensor:
        """How far each utterance moves the expectation, with an axis for each slot's options."""
        prior, assumed = self.listener.prior._joint, self.listener._likelihood()
        shape = [len(gap.table) for gap in self.gaps]
        total = math.prod(shape)
        require_memory(
            3 * total * len(shape), f"Weighing {count(total)} utterances", "Use fewer features."
        )
        turn = Turn(assumed, unravel(torch.arange(total), shape) + OMITTED)
        engine, _ = Chooser().choose(Job(prior, assumed, total))
        blocks = engine.update(prior, [turn])
        shifts = [each.fill_impossible(each.mean(self.goal) - self.before, 0.0) for each in blocks]
        return torch.cat(shifts, -1).reshape(shape)

    def shift(self, said: Tensor) -> Tensor:
        return self.shifts.flatten()[((said - OMITTED) * strides_of(self.shifts.shape)).sum(-1)]

    def expected(self, said: Tensor) -> Tensor:
        return self.before + self.shift(said)

    def distance(self, states: Tensor, said: Tensor) -> Tensor:
        """How far each of `[n, slot]` utterances is from the truth of its own state, as `[n]`."""
        space = self.listener._language.seen.space
        parts = (
            gap.table[said[:, slot] - OMITTED, space.index(states, gap.scope)]
            for slot, gap in enumerate(self.gaps)
        )
        return torch.stack(list(parts)).sum(0)

    def distances(self, said: Tensor) -> Tensor:
        """How far each utterance is from the truth of every state, as `[utterance, state]`."""
        rows = (Factor(g.scope, g.table[said[:, i] - OMITTED]) for i, g in enumerate(self.gaps))
        return tabulate(rows, self.listener._language.seen.space)


@memoised
def _shared(listener: Listener, goal: Goal, ordered: tuple[str, ...]) -> Incentives:
    """Work out the incentives once and keep them on the listener, for all draws of a fit."""
    language = listener._language.seen
    space = language.space
    gaps = [Factor(t.scope, pad(real(~t.table), (0, 0, 1, 0))) for t in language.truths]
    if language.slots is space:
        for name in ordered:
            listener._space.position(name)
        for slot, feature in enumerate(space):
            numeric = all(isinstance(value, Real) for value in feature.values)
            if numeric or feature.name in ordered:
                steps = real(range(len(feature.values)))
                steps = real(real(feature.values).argsort().argsort()) if numeric else steps
                gaps[slot] = Factor((slot,), pad((steps[:, None] - steps).abs(), (0, 0, 1, 0)))
    return Incentives(listener, _quantity(listener, goal, ordered), tuple(gaps))


def _quantity(listener: Listener, goal: Goal, ordered: tuple[str, ...]) -> Statistic:
    space = listener._space
    if callable(goal):
        return statistic_of(lambda state: [goal(state)], space, "The goal")
    if goal is not None:
        position = space.position(goal)
        values = space[position].values
        numeric = all(isinstance(value, Real) for value in values)
        if not numeric and goal not in ordered:
            raise InputError(
                f"The values of {goal!r} have no order, so it cannot be a goal. "
                "Give a function of the state."
            )
        numbers = real([values if numeric else range(len(values))])
        return Statistic.per_feature(space, {position: numbers})
    stakes = listener._stakes()
    if isinstance(stakes, Estimate):
        if isinstance(stakes.quantity, Additive):
            return replace(stakes.quantity, values=stakes.quantity.values + stakes.centre)
        return Statistic.of_table(space, stakes.quantity.table + stakes.centre)
    if stakes is None or stakes.payoffs.rows > 1:
        raise InputError(
            "Give a goal=: a feature's name, or a function of the state. There is a default only "
            "if the listener's task is to accept or to estimate."
        )
    return stakes.payoffs
