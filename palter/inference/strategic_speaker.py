"""A speaker who pushes a listener's expectation of some quantity."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from palter._core import checks
from palter._core.errors import InputError
from palter._core.tensors import TIE, real
from palter.inference.incentives import Incentives, Quantity, incentives_of
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Listener
from palter.models.speakers.constraints import Limited
from palter.models.speakers.softmax_speaker import (
    ScoresLessLies,
    SoftmaxSpeaker,
    check_rationality,
    lie_sizes,
)
from palter.models.speakers.speaker import Speaker
from palter.models.vocabulary import Claims
from palter.states.features import OMITTED, FeatureSpace, State
from palter.states.language import Language, Utterance
from palter.states.likelihoods.likelihood import Likelihood


class StrategicSpeaker(Limited, SoftmaxSpeaker):
    """A softmax speaker who pushes a listener's expectation of some quantity.

    utility(s, u) = direction·E[goal | u] − lie_cost·distance(s, u) − length_cost·length(u), where
    the length counts statements. A false statement is at distance 1, except in an ordered feature,
    where distance counts the steps from the true value.

    Args:
        listener: The listener whose expectation it pushes.
        goal: A feature, an expression or a function of the state. By default it is the listener's
            gain from accepting, or the quantity that it estimates.
        rationality: 0 for an even choice, up to `inf` for only the best utterances.
        direction: 1 to push the expectation up, or -1 to push it down.
        lie_cost: What each unit of distance from the truth costs it.
        length_cost: What each statement costs it.
        ordered: The features whose values are in order. Those that are numbers always are.
        budget: The most statements that it may make. With a budget, a hundred claims are no
            trouble.
        truthful: Whether it may say only what is true.
        per_feature: The most statements that it may make about any one feature.
        denials: Whether it may deny a claim, or say that a yes/no feature is not so.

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
        goal: Quantity = None,
        rationality: float = 1.0,
        direction: int = 1,
        lie_cost: float = 0.0,
        length_cost: float = 0.0,
        ordered: Iterable[str] = (),
        budget: int | None = None,
        truthful: bool = False,
        per_feature: int | None = None,
        denials: bool = True,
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
        self._limit(budget, truthful, per_feature=per_feature, denials=denials)
        self._incentives_with(listener)

    def utility(self, state: State, utterance: Utterance) -> float:
        """The utility of one utterance in one state, or −inf if it is not allowed."""
        language = bind(self.listener, world=state)._language
        incentives = self._incentives_with(self.listener)
        place = incentives.menu.find(torch.tensor([language.encode(utterance)]))
        if place == OMITTED:
            return -math.inf
        truth = language.as_seen(language.space.encode(state, gaps=True)[None])
        gain = self._scores_less_lies(incentives, language.seen)(place, truth)
        return self.direction * incentives.before + float(gain)

    def _fields(self) -> dict[str, Any]:
        fields = super()._fields()
        return {name: fields[name] for name in fields if name not in {"vocabulary", "utterances"}}

    @property
    def _own_space(self) -> FeatureSpace:
        return self.listener._space

    def _takes_claims_for_features(self, language: Language) -> bool:
        return isinstance(self.vocabulary, Claims)

    def _together(self, others: Sequence[Speaker]) -> Speaker | None:
        if self.rationality == 0:  # an even choice is the same for every listener
            others = [each._with(listener=self.listener) for each in others]
        return super()._together(others)

    def _incentives_with(self, listener: Listener) -> Incentives:
        return incentives_of(listener, self.goal, self.ordered, self.listener._space, self._rules)

    def _likelihood(self, language: Language) -> Likelihood:
        listener = self.listener
        if not isinstance(self.vocabulary, Claims):
            listener = listener._hearing(language)
        elif list(listener._language.slots.names) != list(language.slots.names):
            claims = {label: self.vocabulary.claims[label] for label in language.slots.names}
            listener = listener.replace(vocabulary=Claims(claims)._with(_merges=False))
        incentives = self._incentives_with(listener)
        tie = TIE * incentives.goal.magnitude
        utilities = self._scores_less_lies(incentives, language)
        return utilities.speech(language, self.rationality, tie=tie)

    def _scores_less_lies(self, incentives: Incentives, language: Language) -> ScoresLessLies:
        menu = incentives.menu
        scores = self.direction * incentives.shifts - self.length_cost * real(menu.lengths)
        distances = functools.partial(lie_sizes, language, self.truthful, incentives.steps)
        return ScoresLessLies(menu, scores[None], real(self.lie_cost)[None], distances)
