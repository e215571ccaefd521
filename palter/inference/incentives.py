"""What a strategic speaker weighs: what each utterance does to a listener, and how false it is."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import PicklesItsFields, memoised
from palter._core.tensors import real, zeros
from palter.inference.kernels.chooser import Chooser
from palter.inference.kernels.query import InferenceQuery
from palter.models.listeners.listener import Listener
from palter.models.listeners.payoffs import Acceptance, Estimate
from palter.models.speakers.constraints import SpeechConstraints
from palter.states.features import Feature, FeatureSpace, State
from palter.states.quantities import quantity_of
from palter.states.statistics import Statistic
from palter.states.utterance_set import UtteranceSet

#: A feature, an expression or a function of the state, or `None` for what the task is about.
Quantity = Callable[[State], float] | str | None


@dataclass(frozen=True, eq=False)
class Incentives(PicklesItsFields):
    """Its states are as the speaker sees them: with claims, which of those are true.

    `ordered` holds the features whose values are in order, with those values lowest first.
    """

    listener: Listener
    goal: Statistic
    ordered: tuple[Feature, ...]
    rules: SpeechConstraints

    @cached_property
    def menu(self) -> UtteranceSet:
        return self.rules.menu(self.listener._language)

    @cached_property
    def _job(self) -> InferenceQuery:
        prior, assumed = self.listener.prior._joint, self.listener._likelihood()
        job = InferenceQuery(prior, assumed, 1, statistics=(self.goal,))
        return replace(job, prior=Chooser().prior(job))

    @cached_property
    def before(self) -> float:
        return float(self._job.prior.mean(self.goal))

    @cached_property
    def spread(self) -> float:
        """The goal's standard deviation under the listener's prior."""
        return math.sqrt(self._job.prior.variance(self.goal))

    @cached_property
    def shifts(self) -> Tensor:
        """How far each utterance of the menu moves the listener's expectation of the goal."""
        job, shifts = replace(self._job, n=len(self.menu)), zeros(len(self.menu))
        for places, after in Chooser().condition_on_menu(job, self.menu):
            shifts[places] = after.fill_impossible(after.mean(self.goal) - self.before, 0.0)[0, 0]
        return shifts

    @cached_property
    def steps(self) -> dict[int, Tensor]:
        """For each slot that states an ordered feature, how far apart its values are."""
        language, steps = self.listener._language.seen, {}
        for slot, feature in enumerate(language.slots if language.of_features else ()):
            if not feature.yes_no and (ranks := _ranks(feature, self.ordered)) is not None:
                steps[slot] = real(ranks[:, None] - ranks).abs()
        return steps


def _ranks(feature: Feature, ordered: tuple[Feature, ...]) -> Tensor | None:
    """The place of each of a feature's values from the lowest, or `None` if they have no order."""
    if feature.numbers is not None:
        return real(feature.numbers).argsort().argsort()
    listed = next((each for each in ordered if each.name == feature.name), None)
    return None if listed is None else torch.tensor(list(map(listed.code, feature.values)))


def incentives_of(
    listener: Listener,
    goal: Quantity,
    ordered: Iterable[str],
    space: FeatureSpace,
    rules: SpeechConstraints,
) -> Incentives:
    """The incentives of a speaker for whom the `ordered` features' values rise as in `space`."""
    if not (goal is None or isinstance(goal, str)):
        checks.function(goal, "goal")
    return _shared(listener, goal, tuple(space[space.position(name)] for name in ordered), rules)


@memoised
def _shared(
    listener: Listener, goal: Quantity, ordered: tuple[Feature, ...], rules: SpeechConstraints
) -> Incentives:
    """Work out the incentives once and keep them on the listener, for all draws of a fit."""
    return Incentives(listener, _statistic(listener, goal, ordered), ordered, rules)


def _statistic(listener: Listener, goal: Quantity, ordered: tuple[Feature, ...]) -> Statistic:
    space, stakes = listener._space, listener._stakes()
    if isinstance(goal, str) and goal in space.names and space[space.names[goal]].numbers is None:
        position = space.names[goal]
        if (ranks := _ranks(space[position], ordered)) is None:
            raise InputError(
                f"The values of {goal!r} have no order, so it cannot be a goal. "
                "Give a function of the state."
            )
        return Statistic.per_feature(space, {position: real(ranks)[None]})
    if goal is not None:
        return quantity_of(goal, listener.prior._joint, "The goal")
    if isinstance(stakes, Estimate):
        return stakes.quantity.combined(real([[1.0]]), stakes.centre)
    if isinstance(stakes, Acceptance):
        return stakes.gain
    if stakes is None or stakes.payoffs.rows > 1:
        raise InputError(
            "Give a goal=: a feature's name, or a function of the state. There is a default only "
            "if the listener's task is to accept or to estimate."
        )
    return stakes.payoffs
