"""Speakers who choose by softmax: by a utility that the user writes, or statement by statement."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from palter._core import checks
from palter._core.errors import InputError
from palter._core.tensors import real, tie_among
from palter.models.speakers.speaker import Speaker
from palter.models.speakers.table_speaker import distinct_codes, every_utterance, frozen_utterances
from palter.models.vocabulary import Vocabulary, optional_vocabulary
from palter.states.features import OMITTED, State
from palter.states.functions import UserFunction, known_values, on_each
from palter.states.language import Language, Utterance
from palter.states.likelihoods.computed_channels import Choices, Listed
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.likelihoods.populations import equally_likely
from palter.states.likelihoods.softmax_channel import OnMenu, choice_logits
from palter.states.partition import Partition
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


def softmax_speech(
    language: Language,
    menu: UtteranceSet,
    truthful: bool,
    statement_logits: Callable[[Tensor], Tensor],
    scores: Tensor,
    *,
    kinds: Partition | None = None,
    **options: Any,
) -> Likelihood:
    """P(u | s) ∝ exp(the score of u + the logits of its statements in s), over a menu.

    Args:
        language: What can be said, and where each statement is true.
        menu: The utterances that keep to the speaker's limits.
        truthful: Whether false statements are ruled out. Those about an empty cell always are.
        statement_logits: From `[n, feature]` states to `[member, n, statement]` logits.
        scores: What each utterance is worth in any state, as `[member, utterance]`.
        kinds: The kinds of state that the logits tell apart. By default, those of the language.
        options: `rationality`, `tie` and `log_totals`, as for `OnMenu`.
    """
    utilities = functools.partial(_summed, language, menu, truthful, statement_logits, scores)
    options = {"rationality": 1.0, "speakers": len(scores)} | options
    kinds = language.kinds if kinds is None else kinds & language.kinds
    return equally_likely([OnMenu(language, menu, kinds, utilities, **options)])


def _summed(
    language: Language,
    menu: UtteranceSet,
    truthful: bool,
    statement_logits: Callable[[Tensor], Tensor],
    scores: Tensor,
    places: Tensor,
    states: Tensor,
) -> Tensor:
    """The `[member, utterance, n]` logits of some places of the menu."""
    allowed = sayable(language, truthful, states).T[:, None]
    logits = statement_logits(states).permute(2, 0, 1).where(allowed, -math.inf)
    items, lengths = menu.items[places], menu.lengths[places]
    starts = lengths.cumsum(0) - lengths
    sums = embedding_bag(
        items[items != OMITTED], logits.flatten(1).contiguous(), starts, mode="sum"
    )
    return scores[:, places, None] + sums.unflatten(1, logits.shape[1:]).transpose(0, 1)


def sayable(language: Language, truthful: bool, states: Tensor) -> Tensor:
    """Which statements may be made in each state, as `[n, statement]`."""
    true, known = language.truths(states)
    return (true if truthful else known).T


def lie_sizes(language: Language, steps: Mapping[int, Tensor], states: Tensor) -> Tensor:
    """How far each statement is from the truth, as `[n, statement]`.

    A lie is at distance 1, except in a slot for which `steps` has a `[said, true]` table.
    """
    sizes = real(~language.truths(states)[0])
    for slot, table in steps.items():
        sizes.split(language.slots.shape)[slot].copy_(table[:, states[:, slot]])
    return sizes.T


def appeal_less_lies(
    language: Language,
    steps: Mapping[int, Tensor],
    appeals: Tensor,
    penalty: Tensor,
    states: Tensor,
) -> Tensor:
    """Statements' logits, from `[member, statement]` appeals and a `[member]` penalty for lies."""
    return appeals[:, None] - penalty[:, None, None] * lie_sizes(language, steps, states)
