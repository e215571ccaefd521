"""What a listener has to decide, and what it is paid."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, unknown, warn
from palter._core.immutable import FrozenDict, Immutable
from palter._core.tensors import real
from palter._core.values import YES_NO, plain
from palter.models.listeners.payoffs import Acceptance, Choice, Estimate, Payoffs, SpreadAcceptance
from palter.states.claims.claim import Claim, FeatureClaim
from palter.states.claims.parser import is_claim, parse_claim, quoted
from palter.states.features import Feature, FeatureSpace, Scope, State
from palter.states.joints.joint import Joint
from palter.states.quantities import depends_on, quantity_of, statistic_of, truth_of
from palter.states.statistics import Additive, Statistic


class Task(Immutable):
    """What a listener has to decide, and what it is paid. The base of the tasks.

    A subclass must supply:

    - `_bind(prior)`. A task is written in names and holds no prior, so that one task serves many
      listeners. Policies and rewards need its pay as tensors over one listener's features, and this
      is also the place to refuse a name that those features lack.
    """

    @abstractmethod
    def _bind(self, prior: Joint) -> Payoffs:
        """What each decision pays in each state of a prior's features."""


class AcceptTask(Task):
    """Accept or decline an offer. Accepting pays the share of the wants that are met, or a gain.
    The actions are "decline" and "accept".

    Args:
        wants: `{name: value}`, or a list of claims or features that should be true.
        baseline: What declining pays. With a gain, it is 0 by default. A range `(low, high)` stands
            for many buyers who hear the same pitch, with baselines spread evenly over it. Their
            decision is the share that accepts, and their regret is the mean over them.
        weights: `{name: weight}`, to make some wants count for more. One that is not named weighs
            1.
        gain: In place of wants, what accepting pays: an expression such as
            `"120 * living_area - price"`, or a function of the state.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["big"], baseline=0.6))
        >>> round(pt.score(buyer, {"big": False}, {"big": True}).task, 3)
        0.6
        >>> buyers = buyer.replace(task=pt.AcceptTask(["big"], baseline=(0, 1)))
        >>> round(pt.score(buyers, {"big": False}, {"big": True}).task, 3)
        0.28
    """

    gain: str | Callable[[State], float] | None = None

    def __init__(
        self,
        wants: Mapping[str, Hashable] | Iterable[str] = (),
        *,
        baseline: float | tuple[float, float] | None = None,
        weights: Mapping[str, float] | None = None,
        gain: str | Callable[[State], float] | None = None,
    ) -> None:
        if not isinstance(wants, Mapping | pd.Series):
            wants = dict.fromkeys(checks.distinct(checks.sequence(wants, "wants"), "want"), True)
        given = checks.mapping(wants, "wants", "{'quiet': True}")
        if gain is not None:  # set only then, as checkpoints know a task by its attributes
            if given or weights is not None:
                raise InputError("Give either wants, with any weights, or a gain=, and not both.")
            self.gain = gain if isinstance(gain, str) else checks.function(gain, "gain")
            baseline = 0.0 if baseline is None else baseline
        elif not given:
            raise InputError(
                "wants is empty. Name at least one, as in {'quiet': True}, or give a gain=."
            )
        elif baseline is None:
            raise InputError("Give a baseline=, which is what declining pays, such as 0.5.")
        self.wants = FrozenDict({name: plain(value) for name, value in given.items()})
        self.baseline = _baseline(baseline)
        self.weights = None if weights is None else self._weights(weights)

    @property
    def _ends(self) -> tuple[float, float]:
        """The lowest and the highest baseline."""
        return self.baseline if isinstance(self.baseline, tuple) else (self.baseline, self.baseline)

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
        """Each want as the text of a claim, or else the claim that accepting pays."""
        if callable(self.gain):
            return []
        if self.gain is not None:
            gain = quoted(self.gain) if self.gain in space.names else self.gain
            return [f"{gain} > {sum(self._ends) / 2!r}"]

        def text(want: str, value: Hashable) -> str:
            if want in space.names and not space[space.position(want)].yes_no:
                return f"{quoted(want)} == {quoted(value)}"
            return want if value else f"not {want}" if want in space.names else f"not ({want})"

        texts = (text(want, value) for want, value in self.wants.items())
        return list(checks.distinct(texts, "want"))

    def _bind(self, prior: Joint) -> Payoffs:
        if self.gain is not None:
            gain = quantity_of(self.gain, prior, "The gain")
            relevant = depends_on(gain, prior, gain.magnitude)
            return self._payoffs(gain, real([1.0]), relevant, named=relevant, claimed=None)
        met, weights, named, claimed = [], [], list[int](), []
        for want, value in self.wants.items():
            claim, by_name = _wanted(want, value, prior.space)
            if weight := (self.weights or {}).get(want, 1.0):
                met.append(claim)
                weights.append(weight)
                named += claim.scope if by_name else ()
                claimed += [] if by_name else [claim]
        shares, matches = real(weights) / sum(weights), truth_of(met, prior.space)
        relevant = tuple(sorted({position for claim in met for position in claim.scope}))
        truths = (truth_of(claimed, prior.space) if named else matches) if claimed else None
        return self._payoffs(matches, shares, relevant, named=tuple(sorted(named)), claimed=truths)

    def _payoffs(
        self, matches: Statistic, shares: Tensor, relevant: Scope, **wants: Any
    ) -> Payoffs:
        """The payoffs if accepting pays the rows of `matches`, weighed by their `shares`."""
        (low, high), actions = self._ends, ("decline", "accept")
        gain, half = matches.combined(shares[None], -(low + high) / 2), (high - low) / 2
        wants |= {"gain": gain, "matches": matches, "shares": shares}
        if not half:
            return Acceptance(gain, relevant, actions, **wants)
        both = gain.combined(real([[1.0], [0.0]]), real([0.0, half]))
        return SpreadAcceptance(both, relevant, actions, half=half, **wants)


def _baseline(given: Any) -> Any:
    """A `baseline=` argument as a number, or as a pair of them."""
    if not isinstance(given, list | tuple) and np.ndim(given) == 0:
        return checks.number(given, "baseline")
    ends = [checks.number(end, "Each end of the baseline's range") for end in given]
    if len(ends) != 2:
        raise InputError(f"baseline is a number or a range (low, high), not {checks.brief(given)}.")
    low, high = ends
    if low > high:
        raise InputError(
            f"The ends of the baseline's range are reversed. Give the lower one first, as in "
            f"({high:g}, {low:g})."
        )
    return low, high


def _wanted(want: str, value: Hashable, space: FeatureSpace) -> tuple[Claim, bool]:
    """A want as a claim, and whether it was given as a feature's name and one of its values."""
    if want in space.names or not is_claim(want, space):
        position = space.position(want)
        feature = space[position]
        if value is True and feature.number:
            parse_claim(want, space)  # which explains that a threshold is needed
        holds = torch.arange(len(feature.values)) == feature.required_code(value, "wants")
        return FeatureClaim(space, position, holds), not feature.number
    claim = parse_claim(want, space)
    if Feature(want, YES_NO).required_code(value, "wants") == 0:
        claim = claim.denied()
    if isinstance(claim, FeatureClaim) and (claim.holds.all() or not claim.holds.any()):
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

    def _payoffs(self, prior: Joint) -> Statistic:
        """The pay of every action."""
        return statistic_of(self._pays, prior, "The payoff", len(self.actions))

    def _pays(self, state: State) -> list[float]:
        return [self.payoff(state, action) for action in self.actions]

    def _bind(self, prior: Joint) -> Payoffs:
        pay = self._payoffs(prior)
        each = real(torch.eye(len(self.actions)))
        gains = pay.combined(each[1:] - each[0])
        return Choice(gains, depends_on(gains, prior, pay.magnitude), self.actions)


class EstimateTask(Task):
    """Report the posterior mean of a quantity, and be paid minus the squared error.

    Args:
        quantity: A feature that holds numbers, an expression such as `"price / living_area"`, or a
            function `quantity(state)`.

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

    def _bind(self, prior: Joint) -> Payoffs:
        quantity = quantity_of(self.quantity, prior, "The quantity")
        if isinstance(quantity, Additive):
            centre = sum(float(v.sum(0).median()) for _, v in quantity.by_feature.values())
        else:
            centre = float(quantity.seen.median())
        both = quantity.combined(real([[0.0], [1.0]]), real([1.0, -centre]))
        centred = quantity.combined(real([[1.0]]), -centre)
        return Estimate(both, depends_on(quantity, prior, quantity.magnitude), centred, centre)
