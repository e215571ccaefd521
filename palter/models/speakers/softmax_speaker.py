"""Speakers who choose by softmax: by a utility that the user writes, or statement by statement."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from palter._core import checks
from palter._core.errors import InputError
from palter._core.tensors import real, tie_among
from palter.models.speakers.speaker import Speaker
from palter.models.speakers.table_speaker import distinct_codes, every_utterance, frozen_utterances
from palter.models.vocabulary import Vocabulary, optional_vocabulary
from palter.states.features import State
from palter.states.functions import UserFunction, known_values, on_each
from palter.states.language import Language, Utterance
from palter.states.likelihoods.computed_channels import Choices, Listed
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.likelihoods.populations import equally_likely
from palter.states.likelihoods.softmax_channel import OnMenu, choice_logits
from palter.states.utterance_set import UtteranceSet


class SoftmaxSpeaker(Speaker):
    """A speaker who favours useful utterances: P(u | s) ∝ exp(rationality · utility(s, u)).

    Args:
        utility: A function of the state and the utterance. −inf rules an utterance out. An empty
            cell comes as NaN or `None`, and what is then said of it is left out.
        rationality: 0 for an even choice, up to `inf`, at which the best utterances share equally.
        utterances: Those to choose among. By default, all that can be said, silence included.
        vocabulary: The `Claims` or sentences that it speaks, if it does not state features.

    Example:
        >>> import palter as pt
        >>> seller = pt.SoftmaxSpeaker(lambda state, said: float(said == state), rationality=2)
        >>> round(seller.prob({"big": True}, {"big": True}), 3)
        0.787
    """

    def __init__(
        self,
        utility: Callable[[State, Any], float],
        *,
        rationality: float = 1.0,
        utterances: Iterable[Utterance] | None = None,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        self.utility = checks.function(utility, "utility")
        self.rationality = check_rationality(rationality)
        self.utterances = None if utterances is None else frozen_utterances(utterances)
        self.vocabulary = optional_vocabulary(vocabulary)

    def _likelihood(self, language: Language) -> Likelihood:
        given = self.utterances
        said = every_utterance(language) if given is None else distinct_codes(given, language)
        options = frozen_utterances(map(language.decode, said.tolist()))
        evaluate = functools.partial(on_each, functools.partial(self._utilities, options))
        user = UserFunction(evaluate, language.space, "The utility", len(options), speaker=True)
        choose = functools.partial(self._choose, language, user, said)
        return Likelihood((Listed(language, user.kinds & language.kinds, choose),))

    def _utilities(self, options: Sequence[Utterance], state: State) -> Tensor:
        utilities = checks.tensor([self.utility(state, u) for u in options], "The utilities")
        if not math.isfinite(highest := float(utilities.detach().max())):
            raise InputError(
                f"In the state {known_values(state)}, the highest utility is {highest}. Utilities "
                "must be numbers or -inf, and every state needs one that is finite."
            )
        return utilities

    def _choose(
        self, language: Language, user: UserFunction[Any], said: Tensor, states: Tensor
    ) -> Choices:
        utilities, place = user(states)
        table = torch.stack(utilities)
        shortfalls = table - table.detach().amax(-1, keepdim=True)
        logs = choice_logits(shortfalls, self.rationality, tie_among(table)).log_softmax(-1)[place]
        rows, option = (logs > -math.inf).nonzero(as_tuple=True)
        return Choices.known(language, states, rows, said, logs[rows, option], option)


def check_rationality(rationality: Any) -> float:
    endless = isinstance(rationality, float) and rationality == math.inf
    return math.inf if endless else checks.number(rationality, "rationality", 0)


@dataclass(frozen=True, eq=False)
class ScoresLessLies:
    """The utilities of the strategic and the appeal speakers: score(u) − penalty · distance(u, s).

    `scores` is `[member, utterance of the menu]` and `penalty` is `[member]`. All members share
    the distances, which `distances` finds for some states, as `lie_sizes` does.
    """

    menu: UtteranceSet
    scores: Tensor
    penalty: Tensor
    distances: Callable[[Tensor], Tensor]

    def __call__(self, places: Tensor, states: Tensor) -> Tensor:
        """The `[member, utterance, n]` utilities of some places of the menu."""
        distances = self.menu.total(self.distances(states).T, places)
        ruled_out = distances.isinf()
        costs = self.penalty[:, None, None] * distances.masked_fill_(ruled_out, 0.0)
        return (self.scores[:, places, None] - costs).masked_fill_(ruled_out, -math.inf)

    def speech(self, language: Language, rationality: float = 1.0, **options: Any) -> Likelihood:
        """The softmax choice by these utilities. The `options` go to `OnMenu`."""
        options |= {"rationality": rationality, "speakers": len(self.scores)}
        return equally_likely([OnMenu(language, self.menu, language.kinds, self, **options)])


def sayable(language: Language, truthful: bool, states: Tensor) -> Tensor:
    """Which statements may be made in each state, as `[n, statement]`."""
    true, known = language.truths(states)
    return (true if truthful else known).T


def lie_sizes(
    language: Language, truthful: bool, steps: Mapping[int, Tensor], states: Tensor
) -> Tensor:
    """How far each `[n, statement]` is from the truth, or infinity if it is not `sayable`.

    A lie is at distance 1, except in a slot for which `steps` has a `[said, true]` table.
    """
    sizes = real(~language.truths(states)[0])
    for slot, table in steps.items():
        sizes.split(language.slots.shape)[slot].copy_(table[:, states[:, slot]])
    return sizes.T.where(sayable(language, truthful, states), math.inf)
