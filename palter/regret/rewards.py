"""Rewards. regret = the reward of acting on the prior − the reward of acting on the posterior."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError, warn
from palter._core.immutable import Immutable
from palter.models.listeners.belief import Belief
from palter.models.listeners.listener import Listener
from palter.models.listeners.payoffs import Acceptance, Choice, Estimate, Payoffs, SpreadAcceptance
from palter.models.listeners.tasks import AcceptTask, Task
from palter.regret.accuracy import accuracy, brier_score
from palter.regret.bound_reward import THRESHOLD, BoundReward
from palter.regret.cases import RewardInputs
from palter.states.features import State
from palter.states.functions import naming_features
from palter.states.joints.drawn import listable
from palter.states.quantities import indicators_of
from palter.states.statistics import Computed

#: The rewards that are given by default, where they have a meaning, and all the built-in ones.
_DEFAULT = ("task", "belief", "marginal", "relevant", "log")
BUILT_IN = (*_DEFAULT, "brier")
#: Past this many features, the probability of the whole state is too small to mean anything.
_BELIEF_FEATURES = 20
#: Where no pay is larger than this, the threshold is a share of the largest.
_SMALL_PAY = 0.01
#: Columns that stand beside the rewards in tables of results.
_RESERVED = ("lies", "omissions")


class Reward(Immutable):
    """A reward of your own, for `rewards=`.

    Its function is called for every pair of a belief and a true state. `Reward.weighted` and
    `Reward.belief_in` need no such calls, and are as fast as the built-in rewards.

    Args:
        name: Its label in results.
        fn: `fn(belief, state)`: how good it is to hold that belief in that true state.

    Example:
        >>> import palter as pt
        >>> listener = pt.Listener(pt.IndependentPrior({"dry": 0.5}), epsilon=0.1)
        >>> mine = pt.Reward("mine", lambda belief, state: -((1 - belief.prob(state)) ** 2))
        >>> round(pt.score(listener, {"dry": False}, {"dry": True}, rewards=mine)["mine"], 3)
        0.56
    """

    def __init__(self, name: str, fn: Callable[[Belief, State], float]) -> None:
        self.name, self.fn = _own_name(name), checks.function(fn, "fn")

    @staticmethod
    def weighted(name: str, weights: Mapping["str | Reward", float]) -> "Reward":
        """A weighted sum of rewards, such as `{"task": 1, "belief": 0.5}`."""
        return _Weighted(name, weights)

    @staticmethod
    def belief_in(name: str, quantity: Callable[[State], Hashable]) -> "Reward":
        """The probability given to the true value of `quantity(state)`, such as a price band."""
        return _BeliefIn(name, quantity)

    def _bind(self, listener: Listener) -> BoundReward:
        def value(belief: Belief, state: State) -> float:
            answer = self.fn(belief, state)
            if answer != -math.inf:
                return checks.number(answer, f"The reward {self.name!r}")
            return -math.inf

        def regret(case: RewardInputs) -> Tensor:
            with naming_features(listener._space):
                return -case.gain(value)

        return BoundReward(regret, pointwise=True)


Rewards = str | Reward | Iterable[str | Reward] | None


class TaskReward(Reward):
    """The pay of the decision made in a task; by default, the listener's own."""

    def __init__(self, name: str, task: Task | None = None) -> None:
        self.name, self.task = name, task

    def _bind(self, listener: Listener) -> BoundReward:
        prior = listener.prior._joint
        stakes = self.task._bind(prior) if self.task else _stakes_of(listener, self.name)

        def regret(case: RewardInputs) -> Tensor:
            before = case.before.decision(listener._policy, stakes)
            after = case.after.decision(listener._policy, stakes)
            return case.paid(stakes.weights(before) - stakes.weights(after), stakes.payoffs)

        if isinstance(stakes, Estimate):
            joint = isinstance(stakes.quantity, Computed)
            listed = listable(prior, stakes.quantity.kinds) if joint else prior
            scale = listed.variance(stakes.quantity)
        else:
            scale = 1.0 if stakes.payoffs.magnitude > _SMALL_PAY else stakes.payoffs.magnitude
        sees, threshold = (stakes.payoffs,), THRESHOLD * (scale or 1.0)
        choice = None if isinstance(stakes, SpreadAcceptance | Estimate) else cast(Choice, stakes)
        if isinstance(stakes, Estimate):
            extreme = float(torch.sub(*stakes.quantity.bounds())) ** 2
        else:
            extreme = stakes.payoffs.magnitude
        return BoundReward(regret, sees, sees, threshold, choice=choice, extreme=extreme)


class _BuiltIn(Reward):
    """One of the rewards that has a name and no settings."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _bind(self, listener: Listener) -> BoundReward:
        if self.name == "log":
            return BoundReward(lambda case: -case.log_gain())
        if self.name == "marginal":
            return accuracy(listener.prior._joint, listener._space.everything)
        return {"belief": _belief, "relevant": _relevant, "brier": _brier}[self.name](listener)


def _belief(listener: Listener) -> BoundReward:
    if len(listener._space) > _BELIEF_FEATURES:
        warn(
            f"Past {_BELIEF_FEATURES} features the probability of the whole state is too small "
            "to mean anything, and its Monte Carlo interval fails. Prefer 'marginal' or 'log'."
        )
    return BoundReward(lambda case: -case.prob_gain())


def _relevant(listener: Listener) -> BoundReward:
    """The mean accuracy about each want, or each feature that bears on the task."""
    if not (stakes := _stakes_of(listener, "relevant")).relevant:
        raise InputError("No feature bears on this task, so 'relevant' has no meaning.")
    wants = (stakes.named, stakes.claimed) if isinstance(stakes, Acceptance) else (stakes.relevant,)
    rule = accuracy(listener.prior._joint, *wants)
    return replace(rule, needs=rule.reads or ())


def _brier(listener: Listener) -> BoundReward:
    """Minus the mean, over the wants, of (the want's probability − its truth)².

    With no wants it scores the features that bear on the task, or else all of them.
    """
    stakes = listener._stakes()
    if not (isinstance(listener.task, AcceptTask) and listener.task.wants):
        relevant = stakes.relevant if stakes else ()
        rule = brier_score(listener.prior._joint, relevant or listener._space.everything)
        return replace(rule, needs=rule.reads or ()) if relevant else rule
    met = cast(Acceptance, stakes).matches

    def regret(case: RewardInputs) -> Tensor:
        # (after − truth)² − (before − truth)² = after² − before² − 2 · shift · truth
        before, shift = case.before.mean(met), case.after.shift(met)
        squares = case.of_conversation((shift * (2 * before + shift)).sum(1))
        return (squares - 2 * case.paid(shift, met)) / met.rows

    return BoundReward(regret, (met,), (met,))


class _BeliefIn(Reward):
    def __init__(self, name: str, quantity: Callable[[State], Hashable]) -> None:
        self.name, self.quantity = _own_name(name), checks.function(quantity, "quantity")

    def _bind(self, listener: Listener) -> BoundReward:
        what = f"The quantity of {self.name!r}"
        indicators = indicators_of(self.quantity, listener.prior._joint, what)

        def regret(case: RewardInputs) -> Tensor:
            return -case.paid(case.after.shift(indicators), indicators)

        return BoundReward(regret, reads=(indicators,), needs=(indicators,))


class _Weighted(Reward):
    def __init__(self, name: str, weights: Mapping["str | Reward", float]) -> None:
        self.name = _own_name(name)
        given = checks.mapping(weights, "weights", "{'task': 1, 'belief': 0.5}")
        parts = [(_reward(part), checks.number(w, "A weight")) for part, w in given.items()]
        self.parts = tuple((part, weight) for part, weight in parts if weight)
        if not self.parts:
            raise InputError("A weighted reward needs at least one weight that is not 0.")

    def _bind(self, listener: Listener) -> BoundReward:
        rules = [(part._bind(listener), weight) for part, weight in self.parts]

        def regret(case: RewardInputs) -> Tensor:
            total = torch.stack([weight * rule.regret(case) for rule, weight in rules]).sum(0)
            if total.isnan().any():
                raise InputError(f"The parts of {self.name!r} are +inf and -inf at once.")
            return total

        seen = [rule.reads for rule, _ in rules]
        scaled = (r.threshold * (1 if r.threshold == THRESHOLD else abs(w)) for r, w in rules)
        return BoundReward(
            regret,
            reads=None if None in seen else tuple(s for each in seen for s in each or ()),
            needs=tuple(statistic for rule, _ in rules for statistic in rule.needs),
            threshold=max(scaled),
            pointwise=any(rule.pointwise for rule, _ in rules),
            extreme=sum(abs(weight) * rule.extreme for rule, weight in rules),
        )


def _own_name(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise InputError(f"A reward's name must be non-empty text, not {checks.brief(name)}.")
    if name in _DEFAULT + _RESERVED:
        raise InputError(f"The name {name!r} is taken. Give your reward another.")
    return name


def _stakes_of(listener: Listener, reward: str) -> Payoffs:
    if (stakes := listener._stakes()) is None:
        raise InputError(f"The reward {reward!r} needs a task. Give the listener a task=.")
    return stakes


def _reward(reward: Any) -> Reward:
    if isinstance(reward, Reward):
        return reward
    if callable(reward):
        raise InputError("Give your reward a name, as in Reward('mine', fn).")
    return (TaskReward if checks.choice(reward, "reward", BUILT_IN) == "task" else _BuiltIn)(reward)


def default_rewards(listener: Listener) -> list[str]:
    """The built-in rewards that have a meaning for this listener."""
    stakes = listener._stakes()
    absent = {
        "task": stakes is None,
        "relevant": stakes is None or not stakes.relevant,
        "belief": len(listener._space) > _BELIEF_FEATURES or listener._space.has_numbers,
        "log": listener._space.has_numbers,
    }
    return [name for name in _DEFAULT if not absent.get(name)]


def one_reward(listener: Listener, reward: Any) -> str | Reward:
    """Check a `reward=` argument. The default is proper: "task", or "brier" without a task."""
    if reward is None:
        return "brier" if listener.task is None else "task"
    if not isinstance(reward, str | Reward):
        raise InputError(f"reward must be one name or Reward, not {checks.brief(reward)}.")
    return reward


def bind_rewards(listener: Listener, rewards: Rewards) -> dict[str, BoundReward]:
    """Check a `rewards=` argument, and give each reward's rule for this listener, by name."""
    if rewards is None:
        rewards = default_rewards(listener)
    several = isinstance(rewards, Iterable) and not isinstance(rewards, str)
    chosen = [_reward(r) for r in (checks.sequence(rewards, "rewards") if several else [rewards])]
    if not checks.distinct((each.name for each in chosen), "reward"):
        raise InputError("rewards is empty. Leave it out to get the built-in ones.")
    return {each.name: each._bind(listener) for each in chosen}
