"""The speaker who says whatever serves its goal best, and levels of reasoning built on that."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from palter._algebra.channel import Channel
from palter._algebra.features import OMITTED, FeatureSpace, State, has_gaps, strides_of
from palter._algebra.language import Language, Utterance
from palter._algebra.likelihood import Likelihood
from palter._algebra.partition import Partition
from palter._algebra.tensors import distinct_rows, real, zeros
from palter._core import checks
from palter._core.display import progress_bar
from palter._core.errors import InputError, TooLargeError
from palter._core.immutable import memoised
from palter._core.limits import count, require_memory, require_time
from palter.models.listener import Listener
from palter.models.speakers import Sampler, Speaker
from palter.models.table_speakers import (
    SoftmaxSpeaker,
    check_rationality,
    log_softmax,
)
from palter.planning.beam import METHODS, Beam, choose_method
from palter.planning.cheapest import Cheapest
from palter.planning.objective import Goal, Objective, best_of, warn_of_unused_reward
from palter.planning.rules import Rules, Topics
from palter.regret.rewards import Reward

#: With more distinct decisions than this, every pair is scored.
_FEW_DECISIONS = 16
_SMALLER = "Set a budget= or truthful=True, or use fewer features."


def best_speaker(
    listener: Listener,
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
) -> Speaker:
    """The speaker who knows the state and this listener, and says what serves its goal best.

    Values within 1e-12 tie, and ties go to fewer lies, then to fewer statements, and are then
    shared equally. After an utterance that it thinks impossible, the listener keeps its prior.

    Args:
        listener: Whom it speaks to.
        goal: "accept", "max_regret", "min_regret", or the speaker's own `payoff(state, action)`.
            A payoff with a third required parameter is also given what was said.
        reward: Which regret is meant. By default "task", or "marginal" for a listener without one.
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

    Example:
        >>> import palter as pt
        >>> prior = pt.TablePrior(["painted", "sound"], [0.4, 0.1, 0.1, 0.4])
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["sound"], baseline=0.6))
        >>> house = {"painted": True, "sound": False}
        >>> pt.best_speaker(buyer, truthful=True).utterances(house)
        [{'painted': True}]
    """
    warn_of_unused_reward(goal, reward)
    rules: dict[str, Any] = {"must_say": must_say, "banned": banned, "silence": silence}
    if check_rationality(rationality) == math.inf:
        return BestSpeaker(listener, goal, reward, truthful, budget, method=method, **rules)
    if checks.choice(method, "method", METHODS) == "beam":
        raise InputError("A softmax weighs every utterance, so it cannot use a beam search.")
    return SoftBestSpeaker(listener, goal, reward, truthful, budget, rationality, **rules)


class Level(NamedTuple):
    """A listener, and the speaker who best responds to it."""

    listener: Listener
    speaker: Speaker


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
    silence = True

    def __init__(
        self,
        listener: Listener,
        goal: Goal,
        reward: str | Reward | None = None,
        truthful: bool = False,
        budget: int | None = None,
        **restrictions: Any,
    ) -> None:
        self._objective = Objective(goal, reward)
        self._rules = Rules.of(truthful, budget, **restrictions)
        self._scorer = self._objective.scorer(listener)
        self._rules.require_speech(listener._language, self._scorer.prior)
        self.listener, self.goal, self.reward = listener, goal, reward
        self.truthful, self.budget = self._rules.truthful, self._rules.budget
        vars(self).update(self._rules.restrictions)
        self.vocabulary = listener.vocabulary

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self._fields()), ()

    def __copy__(self) -> "_GoalSeekingSpeaker":
        return self._with()

    def _fields(self) -> dict[str, Any]:
        fields = super()._fields()
        return {name: fields[name] for name in fields if name not in {"vocabulary", "utterances"}}

    @property
    def _own_space(self) -> FeatureSpace:
        return self.listener._space

    @property
    def _kinds(self) -> Partition:
        """The kinds of state that its choice can depend on. Its tables have a column for each."""
        return self._scorer.kinds

    def _valued(self, states: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Value every allowed utterance in each state, a block of states at a time.

        A block has, for each pair, the row of `states`, the utterance and its value.
        """
        language, scorer = self.listener._language, self._scorer
        pairs = self._rules.count(language, states)
        what = f"Weighing {count(int(pairs))} pairs of a state and an utterance"
        require_time(scorer.seconds_for_pairs(pairs), what, _SMALLER)
        with progress_bar("Planning") as advance:
            for rows, said in self._rules.allowed(language, states):
                yield rows, said, scorer.score_all(states[rows], said)[0][0]
                advance(len(rows) / pairs)


class BestSpeaker(_GoalSeekingSpeaker):
    """The result of `best_speaker`. `method` names how it was found."""

    def __init__(
        self,
        listener: Listener,
        goal: Goal,
        reward: str | Reward | None = None,
        truthful: bool = False,
        budget: int | None = None,
        *,
        method: str = "auto",
        **restrictions: Any,
    ) -> None:
        super().__init__(listener, goal, reward, truthful, budget, **restrictions)
        method, self._table = checks.choice(method, "method", METHODS), None
        if method != "beam":
            try:
                self._table = self._by_decision()
            except TooLargeError:
                if method == "exact":
                    raise
        self.method = "exact" if self._table else choose_method(method, self._seconds, self._scorer)
        if self.method == "exact":
            self._table = self._table or self._by_pairs()

    def utterances(self, state: State) -> list[Utterance]:
        """The equally good utterances among which it picks in this state."""
        chosen, language = self._best_in(state)
        return [language.decode(row) for row in chosen]

    def prob(self, state: State, utterance: Utterance, *, features: Any = None) -> float:
        """P(utterance | state): an equal share if it is among the best, and otherwise 0."""
        chosen, language = self._best_in(state)
        return (language.encode(utterance) in chosen) / len(chosen)

    def _best_in(self, state: State) -> tuple[list[list[int]], Language]:
        """The best utterances in a state that may have gaps or new numbers, and their language."""
        speaker, listener = self, self.listener._shown(state)
        if listener is not self.listener:
            scorer = self._objective.scorer(listener)
            speaker = self._with(listener=listener, _scorer=scorer, _table=None)
        truth = speaker._scorer.state(state)
        self._rules.require_speech(listener._language, truth)
        return speaker._best(tuple(truth[0].tolist())).tolist(), listener._language

    @memoised
    def _best(self, codes: tuple[int, ...]) -> Tensor:
        truth = torch.tensor([codes])
        if self._table and not has_gaps(truth):
            states, said = self._table
            return distinct_rows(said[states == self._kinds.index(truth)])[0]
        if self.method == "exact" or self._rules.stuck(self.listener._language, truth):
            (block,) = self._valued(truth)
            return self._winners(truth, *block)[1]
        said, values, _ = self._beam().search(truth[0])
        return self._winners(truth, torch.zeros(len(said), dtype=torch.long), said, values)[1]

    @memoised
    def _beam(self) -> Beam:
        return Beam(self._scorer, self._objective, self._rules)

    def _sampler(self, language: Language) -> Sampler:
        if self._table or language != self.listener._language:
            return super()._sampler(language)
        return _Searching(self._best, self._beam().seconds())

    def _seconds(self) -> float:
        pairs = self._rules.count(self.listener._language, self._kinds.states())
        return self._scorer.seconds_for_pairs(pairs)

    def _winners(
        self, states: Tensor, rows: Tensor, said: Tensor, values: Tensor
    ) -> tuple[Tensor, Tensor]:
        near = best_of(rows, values)
        rows, said = rows[near], said[near]
        lies = self.listener._language.lies(states[rows], said).sum(-1)
        best = best_of(rows, -lies, -(said != OMITTED).sum(-1))
        return rows[best], said[best]

    def _by_pairs(self) -> tuple[Tensor, Tensor]:
        states = self._kinds.states()
        parts = [self._winners(states, *block) for block in self._valued(states)]
        rows, said = (torch.cat(each) for each in zip(*parts, strict=True))
        return rows, said

    def _every_state(self) -> tuple[Tensor, Tensor]:
        if self._table:
            return self._table
        states = self._kinds.states()
        what = f"A beam search in each of {count(len(states))} states"
        require_time(len(states) * self._beam().seconds(), what, "Use method='monte_carlo'.")
        found = [self._best(tuple(codes)) for codes in states.tolist()]
        return torch.repeat_interleave(torch.tensor([len(each) for each in found])), torch.cat(
            found
        )

    def _by_decision(self) -> tuple[Tensor, Tensor] | None:
        """Find the best utterances by valuing each of the listener's decisions once in each
        state.

        `None` if more than the decision matters, if there are too many decisions, or if what must
        be said depends on the state.
        """
        listener, space, scorer = self.listener, self._own_space, self._scorer
        if listener.vocabulary or not self._objective.by_decision(listener):
            return None
        total = math.prod(size + 1 for size in space.shape)
        if (
            self.budget is not None
            and self._rules.count(listener._language, space.states()) < total
        ):
            return None
        require_memory(6 * total, f"Weighing all {count(total)} utterances", _SMALLER)
        if (unmatched := self._open_utterances()) is None:
            return None
        decisions = scorer.every_decision().numpy()
        members: list[np.ndarray] = []
        while unmatched.any():
            if len(members) == _FEW_DECISIONS:
                return None
            members.append(unmatched & (decisions == decisions[:, [unmatched.argmax()]]).all(0))
            unmatched &= ~members[-1]
        search = Cheapest(np.stack(members), space.shape, self.truthful)
        examples = np.unravel_index([each.argmax() for each in members], np.add(space.shape, 1))
        said = torch.tensor(np.stack(examples, -1) + OMITTED).repeat_interleave(space.size(), 0)
        values = scorer.score_all(space.states().repeat(len(members), 1), said)[0][0]
        least = real(search.least).flatten()
        groups = torch.arange(space.size()).repeat(len(members))
        best = best_of(groups, least.isfinite(), values, -least).reshape(len(members), -1)
        states, found = search.utterances(best.numpy())
        return torch.from_numpy(states), torch.from_numpy(found)

    def _open_utterances(self) -> np.ndarray | None:
        """Which of all utterances the rules allow, truth apart, if that is so in every state."""
        language, rules, shape = self.listener._language, self._rules, self._own_space.shape
        stated = [np.arange(size + 1, dtype=np.int8).clip(max=1) for size in shape]
        if not rules.restrictions and rules.budget is None:
            return np.ones(math.prod(map(len, stated)), bool)
        states = self._own_space.states()
        each = replace(rules, truthful=False).fillings(language, states)
        if rules.stuck(language, states).any() or any((e != e[0]).any() for e in each):
            return None
        lengths = torch.from_numpy(functools.reduce(np.add.outer, stated).ravel())
        filled = functools.reduce(np.logical_and.outer, [e[0].numpy() for e in each]).ravel()
        return filled & rules.fits(lengths).numpy()

    def _likelihood(self, language: Language) -> Likelihood:
        own, size = self.listener._language, self._kinds.size
        states, said = self._every_state()
        options, place = distinct_rows(said)
        what = f"A table of {count(len(options))} utterances by {count(size)} states"
        require_memory(2 * len(options) * size, what, _SMALLER)
        table = zeros(len(options), size)
        table[place, states] = 1 / real(states.bincount())[states]
        return Likelihood(
            (Channel.of_table(own, options, table).by_kind(self._kinds).translated(language),)
        )


@dataclass(frozen=True)
class _Searching:
    """Draws a best speaker's utterances by searching only in the states that are drawn.

    `seconds` is how long one search is expected to take.
    """

    best: Callable[[tuple[int, ...]], Tensor]
    seconds: float
    replicas: tuple["_Searching", ...] = ()

    def sample(self, states: Tensor, uniforms: Tensor) -> Tensor:
        found = (self.best(tuple(codes)) for codes in states.tolist())
        picks = zip(found, uniforms[:, 1].tolist(), strict=True)
        return torch.stack([said[int(uniform * len(said))] for said, uniform in picks])


class SoftBestSpeaker(_GoalSeekingSpeaker, SoftmaxSpeaker):
    """The result of `best_speaker` with a finite rationality."""

    def __init__(
        self,
        listener: Listener,
        goal: Goal,
        reward: str | Reward | None = None,
        truthful: bool = False,
        budget: int | None = None,
        rationality: float = 1.0,
        **restrictions: Any,
    ) -> None:
        _GoalSeekingSpeaker.__init__(self, listener, goal, reward, truthful, budget, **restrictions)
        self.rationality, self.utterances = check_rationality(rationality), None

    def utility(self, state: State, utterance: Utterance) -> float:
        """The value of one utterance in one state, or −inf if it is not allowed."""
        language = self.listener._language
        truth, said = language.space.encode(state)[None], torch.tensor([language.encode(utterance)])
        if not self._rules.permits(language, truth, said):
            return -math.inf
        return float(self._scorer.score_all(truth, said)[0])

    def _likelihood(self, language: Language) -> Likelihood:
        own = self.listener._language
        said = self._options(own)
        logs = log_softmax(self._utilities(own, said), self.rationality)
        return Likelihood(
            (Channel.of_logs(own, said, logs).by_kind(self._kinds).translated(language),)
        )

    def _options(self, language: Language) -> Tensor:
        total, states = self._rules.count_utterances(language), self._kinds.size
        what = f"A table of {count(total)} utterances by {count(states)} states"
        require_memory(4 * total * states, what, _SMALLER)
        return self._rules.utterances(language)

    def _utilities(self, language: Language, said: Tensor) -> Tensor:
        strides = strides_of([size + 1 for size in language.slots.shape])
        keys = ((said - OMITTED) * strides).sum(-1)
        table = zeros(len(said), self._kinds.size) - math.inf
        for rows, some, values in self._valued(self._kinds.states()):
            table[torch.searchsorted(keys, ((some - OMITTED) * strides).sum(-1)), rows] = values
        if table.isposinf().any():
            raise InputError("Some utterance has an infinite value. Use rationality=inf.")
        return table
