"""The speaker who says whatever serves its goal best, and levels of reasoning built on that."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from palter._core import checks
from palter._core.calls import memoised_for_call, verb
from palter._core.errors import InputError
from palter._core.limits import require_work
from palter._core.tensors import zeros
from palter.models.listeners.audience import Hearer, members_of
from palter.models.listeners.binding import bind
from palter.models.listeners.listener import Listener
from palter.models.speakers.constraints import SpeechConstraints, Topics
from palter.models.speakers.softmax_speaker import SoftmaxSpeaker, check_rationality
from palter.models.speakers.speaker import Speaker
from palter.planning.beam import METHODS, choose_method
from palter.planning.mean_scorer import MeanScorer
from palter.planning.objective import Goal, Objective, warn_of_unused_reward
from palter.planning.search import SMALLER, Search
from palter.regret.given import given_state
from palter.regret.resampling.batch import BatchScorer, batchable, stackable
from palter.regret.rewards import Reward
from palter.states.features import OMITTED, FeatureSpace, State
from palter.states.language import Language, Utterance
from palter.states.likelihoods.computed_channels import Choices, Listed
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.likelihoods.softmax_channel import OnMenu


@verb
def best_speaker(
    listener: Hearer,
    goal: Goal = "accept",
    *,
    reward: str | Reward | None = None,
    truthful: bool = False,
    budget: int | None = None,
    must_say: Topics = None,
    banned: Topics = None,
    silence: bool = True,
    rationality: float = math.inf,
    method: str = "auto",
    per_feature: int | None = None,
    denials: bool = True,
) -> Speaker:
    """The speaker who knows the state and this listener, and says what serves its goal best.

    Values that differ only by rounding tie. Ties go to fewer lies, then to fewer statements, and
    are then shared equally. After an utterance that it thinks impossible, the listener keeps its
    prior.

    Args:
        listener: Whom it speaks to. For an `Audience`, the goal is its mean over the members.
        goal: "accept", "max_regret", "min_regret", or the speaker's own `payoff(state, action)`.
            A payoff with a third required parameter is also given what was said.
        reward: Which regret is meant. By default "task", or "brier" for a listener without one.
        truthful: Whether it may say only what is true.
        budget: The most statements that it may make.
        must_say: Features or claims that it must state, one way or the other. A sentence, or one
            statement such as "not quiet" or `{"quiet": False}`, must be said wherever it is true.
        banned: Features or claims that it may not speak of, or sentences or single statements that
            it may not say.
        silence: Whether it may say nothing at all.
        rationality: If finite, the result is a `SoftmaxSpeaker` that only favours the best.
        method: "exact", "beam", or "auto" for a beam search, with a warning, only if there are too
            many utterances.
        per_feature: The most statements that it may make about any one feature. An ε listener
            counts "rooms >= 7" and "rooms >= 6" as two pieces of evidence, and 1 forbids that.
        denials: Whether it may deny a claim, or say that a yes/no feature is not so. It may always
            deny what `must_say` names.

    Example:
        >>> import palter as pt
        >>> prior = pt.TablePrior(["painted", "sound"], [0.4, 0.1, 0.1, 0.4])
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["sound"], baseline=0.6))
        >>> house = {"painted": True, "sound": False}
        >>> pt.best_speaker(buyer, truthful=True).utterances(house)
        [{'painted': True}]
    """
    warn_of_unused_reward(goal, reward)
    rules = SpeechConstraints.of(truthful, budget, must_say, banned, silence, per_feature, denials)
    if check_rationality(rationality) == math.inf:
        return BestSpeaker(listener, goal, reward, method=method, **vars(rules))
    if checks.choice(method, "method", METHODS) == "beam":
        raise InputError("A softmax weighs every utterance, so it cannot use a beam search.")
    return SoftBestSpeaker(listener, goal, reward, rationality=rationality, **vars(rules))


class Level(NamedTuple):
    """A listener, and the speaker who best responds to it."""

    listener: Listener
    speaker: Speaker


@verb
def level_k(listener: Listener, k: int, goal: Goal = "accept", **options: Any) -> list[Level]:
    """Levels of reasoning, in which each listener assumes the best speaker of the level below.

    The result lists levels 0 to `k`, each with a `.listener` and a `.speaker`.

    Args:
        listener: The listener of level 0.
        k: The highest level.
        goal: "accept", "max_regret", "min_regret", or the speaker's own `payoff(state, action)`.
        **options: Those of `best_speaker`. With a finite `rationality`, nothing that is allowed is
            ever thought impossible.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["big"], baseline=0.6))
        >>> levels = pt.level_k(buyer, 1, truthful=True)
        >>> [round(pt.posterior(each.listener, {}).prob({"big": True}), 3) for each in levels]
        [0.5, 0.0]
    """
    levels: list[Level] = []
    for _ in range(checks.whole(k, "k") + 1):
        listener = listener.replace(assumes=levels[-1].speaker) if levels else listener
        levels.append(Level(listener, best_speaker(listener, goal, **options)))
    return levels


class _GoalSeekingSpeaker(Speaker):
    """A speaker who values each allowed utterance by what it does to a known listener.

    `BestSpeaker` then takes the best, and `SoftBestSpeaker` chooses by softmax.
    """

    # These count among its fields only where they rule something out.
    must_say: Topics = ()
    banned: Topics = ()
    silence, denials = True, True
    per_feature: int | None = None
    #: The listener in each cell, if it speaks to a batch of them who differ in their priors.
    _cells: Sequence[Hearer] = ()

    def __init__(
        self,
        listener: Hearer,
        goal: Goal,
        reward: str | Reward | None = None,
        truthful: bool = False,
        budget: int | None = None,
        **restrictions: Any,
    ) -> None:
        self._objective = Objective(goal, reward)
        self._rules = SpeechConstraints.of(truthful, budget, **restrictions)
        self._first = members_of(listener)[0]
        self.listener, self.goal, self.reward = listener, goal, reward
        if not self._first.prior._resampled:
            language = self._first._language
            self._rules.require_speech(language, self._search(language).scorer.prior)
        self.truthful, self.budget = self._rules.truthful, self._rules.budget
        vars(self).update(self._rules.restrictions)
        self.vocabulary = self._first.vocabulary

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self._fields()), ()

    def __copy__(self) -> "_GoalSeekingSpeaker":
        return self._with()

    def _fields(self) -> dict[str, Any]:
        fields = super()._fields()
        return {name: fields[name] for name in fields if name not in {"vocabulary", "utterances"}}

    @property
    def _own_space(self) -> FeatureSpace:
        return self._first._space

    @memoised_for_call
    def _search(self, language: Language) -> Search:
        """Its search, when its listener hears this language, which may have new numbers."""
        hearers = (member._hearing(language) for member in self.listener._members)
        scorers = list(map(self._objective.scorer, hearers))
        if self._cells:
            priors = zip(*([m.prior for m in cell._members] for cell in self._cells), strict=True)
            scorers = list(map(BatchScorer.like, scorers, priors))
        return Search(MeanScorer.over(self.listener, scorers), self._objective, self._rules)

    def _given(self, state: State) -> tuple[Language, Tensor]:
        """The language for a state with any gaps or new numbers, and its `[1, feature]` codes."""
        language = bind(self._first, world=state)._language
        return language, given_state(self._search(language).scorer, state)


class BestSpeaker(_GoalSeekingSpeaker):
    """The result of `best_speaker`. `method` names how it was found."""

    def __init__(self, *arguments: Any, method: str = "auto", **rules: Any) -> None:
        super().__init__(*arguments, **rules)
        self._asked_for = checks.choice(method, "method", METHODS)
        if not self._first.prior._resampled and self.method == method == "exact":
            require_work(self._work(), "Weighing every utterance", SMALLER)

    @functools.cached_property
    def method(self) -> str:
        """How the best utterances are found: "exact" or "beam"."""
        return choose_method(self._asked_for, self._work, self._first._language)

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | {"method": self.method}

    def _together(self, others: Sequence[Speaker]) -> Speaker | None:
        """Speakers who differ only in their listeners' priors share one search."""

        def settings(speaker: Any) -> tuple[Any, ...]:
            own = speaker.listener._each(lambda member: member._with(prior=None))
            return speaker.goal, speaker.reward, speaker._rules, speaker._asked_for, own

        own = settings(self)
        if not all(type(each) is BestSpeaker and settings(each) == own for each in others):
            return None
        cells = [cast(BestSpeaker, each).listener for each in (self, *others)]
        priors = (member.prior._joint for cell in cells for member in cell._members)
        if callable(self.goal) or self.method != "exact" or not all(map(stackable, priors)):
            return None
        search = self._search(self._first._language)
        members = getattr(search.scorer, "members", [search.scorer])
        shared = all(map(batchable, members)) and search.can_scan
        return self._with(_cells=cells) if shared else None

    def utterances(self, state: State) -> list[Utterance]:
        """The equally good utterances among which it picks in this state."""
        chosen, language = self._best_in(state)
        return [language.decode(row) for row in chosen]

    def prob(self, state: State, utterance: Utterance, *, features: Any = None) -> float:
        """P(utterance | state): an equal share if it is among the best, and otherwise 0."""
        chosen, language = self._best_in(state)
        return (language.encode(utterance) in chosen) / len(chosen)

    def _best_in(self, state: State) -> tuple[list[list[int]], Language]:
        language, truth = self._given(state)
        self._rules.require_speech(language, truth)
        found = self._way(self._search(language))(truth)
        return found.options[found.option].tolist(), language

    def _way(self, search: Search) -> Callable[[Tensor], Choices]:
        return search.exact if self.method == "exact" else search.by_beam

    def _work(self) -> int:
        """How much an exact search works out, over all that its listener thinks possible."""
        search = self._search(self._first._language)
        if callable(self.goal):  # whose faults then show at once
            state = search.scorer.prior.sample(zeros(1, len(self._own_space)) + 0.5)
            search.scorer.score_all(state, torch.full((1, len(search.language.slots)), OMITTED))
        return search.work()

    def _likelihood(self, language: Language) -> Likelihood:
        search = self._search(language)
        work = 0 if self.method == "exact" else search.beam.work()
        return Likelihood((Listed(language, search.scorer.kinds, self._way(search), work),))


class SoftBestSpeaker(_GoalSeekingSpeaker, SoftmaxSpeaker):
    """The result of `best_speaker` with a finite rationality."""

    def __init__(self, *arguments: Any, rationality: float = 1.0, **rules: Any) -> None:
        _GoalSeekingSpeaker.__init__(self, *arguments, **rules)
        self.rationality, self.utterances = check_rationality(rationality), None

    def utility(self, state: State, utterance: Utterance) -> float:
        """The value of one utterance in one state, or −inf if it is not allowed."""
        language, truth = self._given(state)
        said = torch.tensor([language.encode(utterance)])
        if not self._rules.permits(language, truth, said):
            return -math.inf
        return float(self._search(language).scorer.score_all(truth, said)[0])

    def _likelihood(self, language: Language) -> Likelihood:
        menu, kinds = self._rules.menu(language), self._search(language).scorer.kinds
        utilities = functools.partial(self._allowed_values, language)
        return Likelihood((OnMenu(language, menu, kinds, utilities, self.rationality),))

    def _allowed_values(self, language: Language, places: Tensor, states: Tensor) -> Tensor:
        return self._search(language).allowed_values(places, states)[None]
