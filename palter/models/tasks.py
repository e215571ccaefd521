"""What a listener has to decide, and what it is paid."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import pandas as pd
import torch

from palter._algebra.claims.parser import Claim, is_claim, parse_claim, quoted
from palter._algebra.factors import Factor
from palter._algebra.features import Feature, FeatureSpace, State
from palter._algebra.functions import factor_of
from palter._algebra.statistics import Statistic, dependence
from palter._algebra.tensors import TIE, real
from palter._core import checks
from palter._core.errors import InputError, unknown, warn
from palter._core.immutable import FrozenDict, Immutable, memoised
from palter._core.values import YES_NO, plain
from palter.models.stakes import Acceptance, Choice, Estimate, Stakes


class Task(Immutable):
    """What a listener has to decide, and what it is paid. The base of the tasks.

    A subclass must supply:

    - `_stakes(space)`. A task is written in names and knows no prior, so that one task serves many
      listeners. Policies and rewards need its pay as tensors over one listener's features, and this
      is also the place to refuse a name that those features lack.
    """

    @abstractmethod
    def _stakes(self, space: FeatureSpace) -> Stakes:
        """What each decision pays in each state of these features."""

    @memoised
    def _bind(self, space: FeatureSpace) -> Stakes:
        return self._stakes(space)


class AcceptTask(Task):
    """Accept or decline an offer. Accepting pays the share of the wants that the state meets.

    The actions are "decline" and "accept".

    Args:
        wants: `{name: value}`, or a list of claims or features that should be true.
        baseline: What declining pays.
        weights: `{name: weight}`, to make some wants count for more. One that is not named weighs
            1.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["big"], baseline=0.6))
        >>> round(pt.score(buyer, {"big": False}, {"big": True}).task, 3)
        0.6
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

    def _claims(self, space: FeatureSpace) -> list[str]:
        """Each want as the text of a claim."""

        def text(want: str, value: Hashable) -> str:
            if want in space.names and not space[space.position(want)].yes_no:
                return f"{quoted(want)} == {quoted(value)}"
            return want if value else f"not {want}"

        texts = (text(want, value) for want, value in self.wants.items())
        return list(checks.distinct(texts, "want"))

    def _stakes(self, space: FeatureSpace) -> Stakes:
        met, weights, named, claimed = [], [], [], []
        for want, value in self.wants.items():
            claim, by_name = _wanted(want, value, space)
            if weight := (self.weights or {}).get(want, 1.0):
                met.append((claim.position, real(claim.holds)[None]))
                weights.append(weight)
                if by_name:
                    named.append(claim.position)
                else:
                    claimed.append(met[-1])
        shares = real(weights) / sum(weights)
        gains = [(i, s * (row - self.baseline)) for (i, row), s in zip(met, shares, strict=True)]
        return Acceptance(
            Statistic.per_feature(space, gains).summed(),
            tuple(sorted({position for position, _ in met})),
            ("decline", "accept"),
            matches=Statistic.per_feature(space, met),
            shares=shares,
            named=tuple(sorted(named)),
            claimed=tuple(claimed),
        )


def _wanted(want: str, value: Hashable, space: FeatureSpace) -> tuple[Claim, bool]:
    """A want as a claim, and whether it was given as a feature's name and one of its values."""
    if want in space.names or not is_claim(want, space):
        position = space.position(want)
        feature = space[position]
        if value is True and feature.number:
            parse_claim(want, space)  # which explains that a threshold is needed
        holds = torch.arange(len(feature.values)) == feature.required_code(value, "wants")
        return Claim(position, holds), not feature.number
    claim = parse_claim(want, space)
    if Feature(want, YES_NO).required_code(value, "wants") == 0:
        claim = Claim(claim.position, ~claim.holds)
    if claim.holds.all() or not claim.holds.any():
        warn(f"The want {want!r} is {'always' if claim.holds.all() else 'never'} met.")
    return claim, False


class ChoiceTask(Task):
    """Choose among any actions. Of equally good ones, the first is taken.

    Args:
        actions: A list of at least two actions.
        payoff: The function `payoff(state, action)`, which gives the listener's pay.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> def payoff(state, action):
        ...     return 3 * state["big"] if action == "buy" else 2
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.ChoiceTask(["rent", "buy"], payoff))
        >>> round(pt.score(buyer, {"big": False}, {"big": True}).task, 3)
        2.0
    """

    def __init__(self, actions: Iterable[Hashable], payoff: Callable[[State, Any], float]) -> None:
        self.actions = checks.distinct(checks.sequence(actions, "actions"), "action")
        if len(self.actions) < 2:
            raise InputError(f"A choice needs at least two actions, not {list(self.actions)}.")
        self.payoff = checks.function(payoff, "payoff")

    def _payoffs(self, space: FeatureSpace) -> Factor:
        """The pay of every action, as `[action, combination]`."""

        def payoffs(state: State) -> list[float]:
            return [self.payoff(state, action) for action in self.actions]

        return factor_of(payoffs, space, "The payoff", len(self.actions))

    def _stakes(self, space: FeatureSpace) -> Stakes:
        pay = self._payoffs(space)
        gains = Factor(pay.scope, pay.table[1:] - pay.table[0])
        relevant = dependence(gains, space, float(pay.table.abs().max()))
        tie = TIE * max(1.0, float(gains.table.abs().max()))
        return Choice(Statistic.of_factor(space, gains), relevant, self.actions, tie)


class EstimateTask(Task):
    """Report the posterior mean of a quantity, and be paid minus the squared error.

    Args:
        quantity: The name of a feature that holds numbers, or a function `quantity(state)`.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> valuer = pt.Listener(prior, epsilon=0.1, task=pt.EstimateTask(lambda s: 10 * s["big"]))
        >>> round(pt.score(valuer, {"big": False}, {"big": True}).task, 3)  # 9² − 5²
        56.0
    """

    def __init__(self, quantity: str | Callable[[State], float]) -> None:
        named = isinstance(quantity, str)
        self.quantity = quantity if named else checks.function(quantity, "quantity")

    def _stakes(self, space: FeatureSpace) -> Stakes:
        if isinstance(quantity := self.quantity, str):
            values = Factor((space.position(quantity),), real(space.numbers_of(quantity))[None])
            table, centre = values.table, float(values.table.median())
        else:
            values = factor_of(lambda state: [quantity(state)], space, "The quantity")
            table, centre = values.table, float(values.table.mean())
        rows = torch.cat([torch.ones_like(table), table - centre])
        both, centred = (
            Statistic.of_factor(space, Factor(values.scope, r)) for r in (rows, rows[1:])
        )
        return Estimate(both, dependence(values, space, float(table.abs().max())), centred, centre)
