"""A speaker who chooses by a utility that the user writes."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from palter._algebra.computed_channels import Choices, Listed
from palter._algebra.features import State
from palter._algebra.functions import UserFunction, known_values, on_each
from palter._algebra.language import Language, Utterance
from palter._algebra.likelihood import Likelihood
from palter._algebra.tensors import LOG_TINY, finite, real, tie_among
from palter._core import checks
from palter._core.errors import InputError
from palter.models.speakers import Speaker
from palter.models.table_speaker import distinct_codes, every_utterance, frozen_utterances
from palter.models.vocabulary import Vocabulary, optional_vocabulary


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
        return Likelihood(
            (
                Listed(
                    language,
                    user.kinds & language.kinds,
                    functools.partial(self._choose, language, user, said),
                ),
            )
        )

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
        logs = log_softmax(torch.stack(utilities, -1), self.rationality).T[place]
        rows, option = (logs > -math.inf).nonzero(as_tuple=True)
        return Choices.known(language, states, rows, said, logs[rows, option], option)


def check_rationality(rationality: Any) -> float:
    endless = isinstance(rationality, float) and rationality == math.inf
    return math.inf if endless else checks.number(rationality, "rationality", 0)


def log_softmax(utilities: Tensor, rationality: float | Tensor) -> Tensor:
    """The log probability of each choice along the last axis but one. −inf is never chosen."""
    if rationality == math.inf:
        best = real(utilities >= utilities.amax(-2, keepdim=True) - tie_among(utilities, -2))
        return (best / best.sum(-2, keepdim=True)).log()
    logits = rationality * finite(utilities)
    logs = logits.masked_fill(utilities.isneginf(), -math.inf).log_softmax(-2)
    return logs.masked_fill(utilities.isneginf(), LOG_TINY) if logs.requires_grad else logs
