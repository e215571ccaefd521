"""A speaker and a listener as the tables of a finite game."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from palter._core import checks
from palter._core.errors import InputError, TooLargeError
from palter._core.limits import count
from palter._core.tensors import ROUNDING, distinct_rows, first_of, real, zeros
from palter.models.listeners.listener import Listener
from palter.models.listeners.payoffs import Choice, Estimate, Payoffs, SpreadAcceptance
from palter.models.listeners.policies import INDIFFERENCE, TieBreakingPolicy
from palter.models.listeners.tasks import AcceptTask
from palter.models.speakers.constraints import SpeechConstraints
from palter.models.speakers.kinds import BoundKinds
from palter.models.vocabulary import Claims
from palter.planning.objective import Objective
from palter.planning.payoff import Payoff, RegretPayoff
from palter.regret.scorer import Scorer
from palter.states.claims.parser import parse_claim
from palter.states.claims.proposals import propose
from palter.states.joints.drawn import listable
from palter.states.joints.mixture import MixtureJoint
from palter.states.partition import Partition
from palter.states.rows import Rows

#: The most pairs of a kind of state and an utterance in a game.
MOST_PAIRS = 5_000_000


@dataclass(frozen=True, eq=False)
class Play:
    """What both sides do.

    `speech` is P(utterance | state) and `beliefs` is P(state | utterance), both as `[state,
    utterance]`. `acts` is `[utterance, ·]`: the probability of each action, or the estimate.
    """

    speech: Tensor
    beliefs: Tensor
    acts: Tensor

    @property
    def used(self) -> Tensor:
        """Which utterances are ever said."""
        return self.speech.any(0)


@dataclass(frozen=True, eq=False)
class Game:
    """One state of each possible kind, with their `probs`, and the utterances `said` in them.

    `allowed[state, utterance]` says which may be said where. Shorter utterances come first.
    """

    listener: Listener
    objective: Objective
    rules: SpeechConstraints
    payoff: Payoff | RegretPayoff
    kinds: BoundKinds
    states: Tensor
    probs: Tensor
    said: Tensor
    allowed: Tensor

    @classmethod
    def of(cls, listener: Listener, objective: Objective, rules: SpeechConstraints) -> "Game":
        """Check the players, and refuse a game that is too large before anything is tabulated."""
        stakes_of(listener)
        listener = with_few_words(listener.replace(policy="best"), rules)
        language, scorer = listener._language, objective.scorer(listener)
        kinds, utterances = _kinds(scorer), rules.count_utterances(language)
        if not isinstance(scorer.prior, MixtureJoint):
            _require_small(kinds.state_partition.size, utterances)
        rows = listable(scorer.prior, kinds.state_partition).rows(kinds.state_partition)
        keys, place = distinct_rows(kinds.keys(rows.states))
        _require_small(len(keys), utterances)
        states, probs = rows.states[first_of(place)], place.bincount(rows.probs)
        rules.require_speech(language, scorer.prior)
        said = distinct_rows(rules.menu(language).said())[0]
        said = said[(said >= 0).sum(-1).argsort(stable=True)]
        allowed = rules.permits(language, states, said)
        said, allowed = said[allowed.any(0)], allowed[:, allowed.any(0)]
        payoff = objective.payoff(scorer)
        return cls(listener, objective, rules, payoff, kinds, states, probs, said, allowed)

    @cached_property
    def prior(self) -> Rows:
        return Rows(self.states, self.probs.log())

    @property
    def estimates(self) -> bool:
        """Whether the listener gives an estimate, and does not choose among actions."""
        return isinstance(self.payoff.stakes, Estimate)

    @cached_property
    def gains(self) -> Tensor:
        """What matters to the listener, as `[state, ·]`: each action's pay, or the quantity."""
        stakes = self.payoff.stakes
        if isinstance(stakes, Estimate):
            return stakes.quantity.at(self.states).T + stakes.centre
        return pad(stakes.payoffs.at(self.states).T, (1, 0))

    @cached_property
    def true(self) -> Tensor:
        """Whether each utterance is true in each state, as `[state, utterance]`."""
        truthful = SpeechConstraints(True, None)
        return truthful.permits(self.listener._language, self.states, self.said)

    def best(self, expected: Tensor) -> Tensor:
        """Which actions are as good as any, given their expected gains along the last axis."""
        return expected >= expected.amax(-1, keepdim=True) - self.indifference / 2

    @property
    def indifference(self) -> float:
        """How near two actions' expected gains must be for the listener not to mind which."""
        stakes = self.payoff.stakes
        assert isinstance(stakes, Choice)
        return stakes.margin(INDIFFERENCE)

    def answer(self, beliefs: Tensor) -> Tensor:
        """The listener's best act after each utterance. Of equal actions it takes the first."""
        expected = beliefs.T @ self.gains
        if self.estimates:
            return expected
        return real(one_hot(self.best(expected).int().argmax(1), expected.shape[1]))

    def believe(self, weights: Tensor) -> Tensor:
        """The prior times `[state, utterance]` weights, as beliefs.

        Where an utterance has no weight, it is believed to come from any state that allows it.
        """
        likelihood = real(weights).where(weights.any(0), self.allowed)
        return self.prior.reweight(likelihood.T.log()).probs.T

    def play(self, speech: Tensor) -> Play:
        """This speech, and the listener who best answers it."""
        beliefs = self.believe(speech)
        return Play(speech, beliefs, self.answer(beliefs))

    def pay(self, acts: Tensor) -> Tensor:
        """The speaker's pay as `[state, utterance]`, and −inf where that is not allowed."""
        found = self._pay(acts) if self.estimates else torch.einsum("sua,ua->su", self.table, acts)
        return found.where(self.allowed, -math.inf)

    def earned(self, speech: Tensor, pay: Tensor) -> Tensor:
        """The speaker's expected pay in each state, given a result of `pay`."""
        return (pay.where(self.allowed, 0.0) * speech).sum(1)

    def gap(self, play: Play) -> float:
        """The most that the speaker gains in any state by saying something else."""
        pay = self.pay(play.acts)
        return float((pay.amax(1) - self.earned(play.speech, pay)).max())

    @cached_property
    def extremes(self) -> Tensor:
        """The listener's pure acts as `[act, ·]`: each action, or the two furthest estimates."""
        if self.estimates:
            return torch.stack(self.gains.aminmax())[:, None]
        return real(torch.eye(self.gains.shape[1]))

    @cached_property
    def table(self) -> Tensor:
        """The speaker's pay as `[state, utterance, one of the extremes]`.

        An axis on which it cannot depend has length 1.
        """
        width = len(self.said) if self.payoff.hears else 1
        return torch.stack([self._pay(each.expand(width, -1)) for each in self.extremes], -1)

    @cached_property
    def scale(self) -> float:
        """How much the speaker's pay can vary, roughly. Tolerances are shares of this."""
        pay = self.table
        between = self.pay(self.answer(self.believe(self.allowed)))[self.allowed]
        values = torch.cat([pay.flatten(), between]).unique()
        steps = values.diff()[values.diff() > ROUNDING * values.abs().max()]
        # A forbidding penalty on a few choices must not make all other differences look like ties.
        if not len(steps):
            return 1.0
        return float((values[-1] - values[0]).clamp(max=1e3 * len(steps) * steps.median()))

    @cached_property
    def liking(self) -> Tensor:
        """How well the speaker likes each of the `extremes`, on average."""
        pay = self.table.expand(len(self.states), -1, -1)
        return self.probs @ pay.mean(1)

    @cached_property
    def merit(self) -> Tensor:
        """How far each state, if it were known, would move the listener the speaker's way."""
        if self.estimates:
            return self.gains[:, 0] * (1 if self.liking[1] >= self.liking[0] else -1)
        order = self.liking.argsort(stable=True)
        return self.gains[:, order[-1]] - self.gains[:, order[0]]

    def _pay(self, acts: Tensor) -> Tensor:
        """The pay for an act after each utterance, with as few calls of the goal as can be."""
        payoff, states = self.payoff, self.states
        if payoff.hears and not payoff.sees:
            return payoff.at(acts, states[:1].expand(len(acts), -1), self.said)[None]
        if payoff.hears:
            rows, columns = self.allowed.nonzero(as_tuple=True)
            values = payoff.at(acts[columns], states[rows], self.said[columns])
            return zeros(*self.allowed.shape).index_put_((rows, columns), values)
        distinct, which = acts.unique(dim=0, return_inverse=True)
        states = states if payoff.sees else states[:1]
        each = distinct.repeat(len(states), 1), states.repeat_interleave(len(distinct), 0)
        return payoff.at(*each, None).reshape(len(states), -1)[:, which]


def stakes_of(listener: Listener) -> Payoffs:
    """The stakes of a listener who is able to play a game."""
    checks.instance(listener, Listener, "listener")
    if (stakes := listener._stakes()) is None:
        raise InputError("In a game the listener must decide something. Give it a task=.")
    if isinstance(stakes, SpreadAcceptance):
        raise InputError(
            "A game has one listener, and a range of baselines stands for many. Give the task "
            "one baseline, or use best_speaker, which takes a range."
        )
    if listener.policy != "best" and not isinstance(listener.policy, TieBreakingPolicy):
        raise InputError(
            "In a game the listener takes its best action. Use listener.replace(policy='best')."
        )
    assert isinstance(stakes, Choice | Estimate)
    return stakes


def wanted(listener: Listener) -> list[str]:
    """The claims on whose truth alone a listener's pay depends, if its task has wants."""
    task = listener.task
    return task._claims(listener._space) if isinstance(task, AcceptTask) and task.wants else []


def with_few_words(listener: Listener, rules: SpeechConstraints) -> Listener:
    """A listener with no vocabulary, on a raw table, hears only of what its task depends on."""
    space, stakes = listener._space, listener._stakes()
    if stakes is None or listener.vocabulary is not None or not space.wide:
        return listener
    if space.size() * rules.count_utterances(listener._language) <= MOST_PAIRS:
        return listener
    claims = listener.task._claims(space) if isinstance(listener.task, AcceptTask) else []
    if not claims:
        sample = listener.prior._drawn_states(4000, seed=0)
        proposed = (propose(space, i, sample[:, i].numpy()) for i in stakes.relevant)
        claims = [text for each in proposed for text in each[:6:2]]
    by_name = listener.assumes is not None or isinstance(listener.epsilon, Mapping)
    return listener.replace(vocabulary=Claims(claims), **({"epsilon": 0} if by_name else {}))


def _kinds(scorer: Scorer) -> BoundKinds:
    """The kinds of state that the language, the listener's pay or the goal tells apart."""
    listener, language = scorer.listener, scorer.listener._language
    (rule,), stakes, space = scorer.rules.values(), listener._stakes(), language.space
    assert stakes is not None
    wants = [parse_claim(text, space) for text in wanted(listener)]
    statistics = stakes.payoffs, *(rule.reads or ())
    read = [each.kinds for each in statistics if not (wants and each is stakes.payoffs)]
    read += [language.kinds] * language.of_features + [rule.sees or Partition(space, {})]
    classes = Partition.of_all(space, read)
    spoken = (claim for slot in language.given for claim in slot.claims)
    return BoundKinds(classes, (*spoken, *wants))


def _require_small(kinds: int, utterances: int) -> None:
    if kinds * utterances > MOST_PAIRS:
        raise TooLargeError(
            f"This game has {count(kinds)} kinds of state and {count(utterances)} utterances, "
            f"and the limit is {MOST_PAIRS:,} pairs of them. Give the listener a "
            "vocabulary=Claims([...]) of about six claims, which makes fewer of both. A budget= "
            "makes fewer utterances."
        )
