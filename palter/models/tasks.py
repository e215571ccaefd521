"""What a listener has to decide, and what it is paid."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from palter._algebra.calls import statistic_of
from palter._algebra.features import FeatureSpace, Scope, State
from palter._algebra.statistics import Statistic
from palter._algebra.tensors import TIE, real, zeros
from palter._core import checks
from palter._core.errors import InputError, unknown
from palter._core.immutable import FrozenDict, Immutable, memoised
from palter._core.values import plain
from palter.models.stakes import Acceptance, Choice, Estimate, Stakes


class Task(Immutable):
    """The base of the tasks."""

    @abstractmethod
    def _stakes(self, space: FeatureSpace) -> Stakes: ...

    @memoised
    def _bind(self, space: FeatureSpace) -> Stakes:
        return self._stakes(space)


class AcceptTask(Task):
    """Accepting pays the share of `wants` that the state meets. Declining pays `baseline`.

    `wants` is `{name: value}`, or a list of features that should be True. `weights` makes some
    wants count for more; one that is not named weighs 1. The actions are "decline" and "accept".
    """

    def __init__(
        self,
        wants: Mapping[str, Hashable] | Iterable[str],
        *,
        baseline: float,
        weights: Mapping[str, float] | None = None,
    ) -> None:
        if not isinstance(wants, Mapping | pd.Series):
            wants = dict.fromkeys(checks.distinct(checks.sequence(wants, "wants"), "want"), True)
        given = checks.mapping(wants, "wants", "{'quiet': True}")
        if not given:
            raise InputError("wants is empty. Name at least one feature, as in {'quiet': True}.")
        self.wants = FrozenDict({name: plain(value) for name, value in given.items()})
        self.baseline = checks.number(baseline, "baseline")
        self.weights = None if weights is None else self._weights(weights)

    def _weights(self, weights: Any) -> FrozenDict[str, float]:
        checked = dict.fromkeys(self.wants, 1.0)
        for name, weight in checks.mapping(weights, "weights", "{'quiet': 2}").items():
            if name not in self.wants:
                raise unknown("want", name, self.wants)
            checked[name] = checks.number(weight, f"The weight of {name!r}", 0)
        if not any(checked.values()):
            raise InputError("At least one weight must be above 0.")
        return FrozenDict(checked)

    def _stakes(self, space: FeatureSpace) -> Stakes:
        met, weights = {}, []
        for name, value in self.wants.items():
            position = space.position(name)
            row = zeros(1, space.shape[position])
            row[0, space[position].required_code(value, "wants")] = 1.0
            if weight := (self.weights or {}).get(name, 1.0):
                met[position] = row
                weights.append(weight)
        shares = real(weights) / sum(weights)
        gains = {
            i: share * (row - self.baseline)
            for (i, row), share in zip(met.items(), shares, strict=True)
        }
        return Acceptance(
            Statistic.per_feature(space, gains).summed(),
            tuple(sorted(met)),
            ("decline", "accept"),
            matches=Statistic.per_feature(space, met),
            shares=shares,
        )


class ChoiceTask(Task):
    """Any `actions`, paid `payoff(state, action)`. Of equally good actions the first is taken."""

    def __init__(self, actions: Iterable[Hashable], payoff: Callable[[State, Any], float]) -> None:
        self.actions = checks.distinct(checks.sequence(actions, "actions"), "action")
        if len(self.actions) < 2:
            raise InputError(f"A choice needs at least two actions, not {list(self.actions)}.")
        self.payoff = checks.function(payoff, "payoff")

    def _payoffs(self, space: FeatureSpace) -> Tensor:
        """`[action, state]`."""

        def payoffs(state: State) -> list[float]:
            return [self.payoff(state, action) for action in self.actions]

        return statistic_of(payoffs, space, "The payoff", len(self.actions)).table

    def _stakes(self, space: FeatureSpace) -> Stakes:
        table = self._payoffs(space)
        gains = table[1:] - table[0]
        relevant = dependence(gains, space, float(table.abs().max()))
        tie = TIE * max(1.0, float(gains.abs().max()))
        return Choice(Statistic.of_table(space, gains), relevant, self.actions, tie)


class EstimateTask(Task):
    """Report the posterior mean of `quantity(state)`, and be paid minus the squared error."""

    def __init__(self, quantity: Callable[[State], float]) -> None:
        self.quantity = checks.function(quantity, "quantity")

    def _stakes(self, space: FeatureSpace) -> Stakes:
        table = statistic_of(lambda state: [self.quantity(state)], space, "The quantity").table
        centre = float(table.mean())
        payoffs = Statistic.of_table(space, torch.cat([torch.ones_like(table), table - centre]))
        relevant = dependence(table, space, float(table.abs().max()))
        return Estimate(payoffs, relevant, Statistic.of_table(space, table - centre), centre)


def dependence(table: Tensor, space: FeatureSpace, scale: float) -> Scope:
    """The features on which a `[row, state]` table depends, beyond the rounding of `scale`."""
    grid = table.reshape(-1, *space.shape)
    spreads = ((grid.amax(i + 1) - grid.amin(i + 1)).max() for i in space.everything)
    return tuple(i for i, spread in enumerate(spreads) if spread > 1e-14 * scale)
