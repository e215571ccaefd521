"""A beam search for good utterances, where there are too many to try them all."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from palter._core.errors import TooLargeError, warn
from palter._core.tensors import concatenated, distinct_rows, first_of, real, tie_among
from palter.models.listeners.payoffs import Choice
from palter.models.listeners.policies import SoftmaxPolicy
from palter.models.speakers.constraints import SpeechConstraints
from palter.planning.mean_scorer import MeanScorer
from palter.planning.objective import Objective
from palter.regret.scorer import Scorer
from palter.states.features import OMITTED
from palter.states.language import Language

METHODS = ("auto", "exact", "beam")
#: "auto" is exact whenever that works out fewer numbers than this.
_MOST_WORK = 5 * 10**10
_WIDTH, _ROUNDS, _USUAL_ROUNDS = 4, 30, 6
#: The calls that a round makes take as long as working out so many numbers.
_WORK_OF_A_ROUND = 10**6


def choose_method(method: str, exact_work: Callable[[], int], language: Language) -> str:
    """Resolve "auto", and say so if the search will not be exhaustive."""
    if language.sentences:
        return "exact"  # one step of a beam would try every sentence
    if method != "auto":
        return method
    with suppress(TooLargeError):
        if exact_work() < _MOST_WORK:
            return "exact"
    warn(
        "There are too many utterances to try them all, so a beam search is used, which may miss "
        "the best. Pass method='beam' to agree."
    )
    return "beam"


class Beam:
    """A search from the least that may be said. Each round changes the best few utterances so far.

    It tries every change of one slot, and then several of the best changes together. A decision
    changes all at once, which gives a search nothing to follow. So utterances of equal value are
    ranked by their value to a listener who decides by softmax.
    """

    def __init__(self, scorer: Scorer, objective: Objective, rules: SpeechConstraints) -> None:
        def guided(member: Scorer) -> Scorer:
            listener, stakes = member.listener, member.listener._stakes()
            if isinstance(stakes, Choice) and objective.by_decision(listener):
                temperature = stakes.payoffs.magnitude / 4 or 1.0
                listener = listener.replace(policy=SoftmaxPolicy(temperature))
            rules = {"value": objective._bind(member.listener), "guide": objective._bind(listener)}
            return replace(member, rules=rules)

        self.scorer = guided(scorer)
        if isinstance(scorer, MeanScorer):
            members = tuple(map(guided, scorer.members))
            self.scorer = replace(cast(MeanScorer, self.scorer), members=members)
        self.rules = rules
        self.language = scorer.listener._language
        sizes = torch.tensor(self.language.slots.shape)
        self._slots = torch.repeat_interleave(sizes + 1)
        self._options = torch.cat([torch.arange(OMITTED, size) for size in sizes.tolist()])

    def work(self) -> int:
        """About how many numbers the search works out for one state."""
        return _USUAL_ROUNDS * (_WORK_OF_A_ROUND + self.scorer.work(_WIDTH * len(self._slots)))

    def search(self, truth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For a `[feature]` state: the utterances tried, their values, and which are impossible."""
        stages = dict.fromkeys([replace(self.rules, truthful=True), self.rules])
        tried = [self._climb(truth, r) for r in stages if not r.stuck(self.language, truth[None])]
        said, values, impossible = concatenated(tried)
        distinct, place = distinct_rows(said)
        first = first_of(place)
        return distinct, values[first], impossible[first]

    def _climb(self, truth: Tensor, rules: SpeechConstraints) -> tuple[Tensor, Tensor, Tensor]:
        fillings = rules.fillings(self.language, truth[None])
        allowed = torch.cat(fillings, 1)[0]
        slots, options = self._slots[allowed], self._options[allowed]
        moves = torch.arange(len(slots))
        beam = torch.stack([each.int().argmax(1) for each in fillings], 1) + OMITTED
        best, tried = -torch.inf, []
        for _ in range(_ROUNDS):
            said = beam[:, None].repeat(1, len(moves), 1)
            said[:, moves, slots] = options
            said, values, impossible, merit = self._score(truth, said.flatten(0, 1))
            tie = float(tie_among(merit))
            order = merit[: len(moves)].argsort(descending=True)
            unchanged = merit[int((options == beam[0, slots]).int().argmax())]
            gainful = order[: int((merit[: len(moves)] > unchanged + tie).sum())]
            together = beam[:1].repeat(max(len(gainful), 1).bit_length() + 1, 1)
            for size, row in enumerate(together):
                for move in gainful[: 2**size].flip(0).tolist():
                    row[slots[move]] = options[move]
            extra = self._score(truth, together)
            said, values, impossible, merit = concatenated(
                [(said, values, impossible, merit), extra]
            )
            kept = merit > -torch.inf
            tried.append((said[kept], values[kept], impossible[kept]))
            if not merit.max() > best + tie:
                break
            best = float(merit.max())
            ranked = said[merit.argsort(descending=True)[: 8 * _WIDTH]]
            leaders = dict.fromkeys(map(tuple, ranked.tolist()))
            beam = torch.tensor(list(leaders)[:_WIDTH])
        said, values, impossible = concatenated(tried)
        return said, values, impossible

    def _score(self, truth: Tensor, said: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The utterances, their values, which are impossible, and the merit that ranks them."""
        truths, lengths = truth.expand(len(said), -1), (said != OMITTED).sum(-1)
        scores, impossible = self.scorer.score_all(truths, said)
        merit = real([1, 1e-4]) @ scores.clamp(-1e100, 1e100)
        allowed = self.rules.fits(lengths) & self.rules.spread(self.language, said != OMITTED)
        return said, scores[0], impossible, merit.where(allowed, -torch.inf)
