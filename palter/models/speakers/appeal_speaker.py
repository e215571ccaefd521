"""A speaker who has a liking for each statement, and no model of the listener."""

import functools
import math
from collections.abc import Hashable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from palter._core import checks
from palter._core.immutable import FrozenDict
from palter._core.tensors import real
from palter.models.speakers.constraints import Limited, SpeechConstraints
from palter.models.speakers.softmax_speaker import ScoresLessLies, lie_sizes
from palter.models.speakers.speaker import Speaker
from palter.models.vocabulary import Claims, Vocabulary
from palter.states.language import Language
from palter.states.likelihoods.channel import Channel
from palter.states.likelihoods.likelihood import Likelihood
from palter.states.likelihoods.populations import equally_likely
from palter.states.utterance_set import UtteranceSet


class AppealSpeaker(Limited, Speaker):
    """P(u | s) ∝ exp(Σ appeal of each statement − lie_penalty × lies). `fit_speaker` builds it.

    Args:
        appeals: `{name: {value: appeal}}`, for each feature or claim. Sentences are the values of
            the one name "sentence". What is not listed is never said.
        lie_penalty: What each false statement takes off.
        vocabulary: The `Claims` or sentences that it speaks, if it does not state features.
        **limits: `budget`, `truthful`, `per_feature` and `denials`, as for `StrategicSpeaker`.
    """

    appeals: Mapping[str, Mapping[Hashable, float]]

    def __init__(
        self,
        appeals: Mapping[str, Mapping[Hashable, float]],
        lie_penalty: float = 0.0,
        vocabulary: Vocabulary | None = None,
        **limits: Any,
    ) -> None:
        self.appeals = FrozenDict((name, FrozenDict(each)) for name, each in appeals.items())
        self.lie_penalty, self.vocabulary = checks.number(lie_penalty, "lie_penalty"), vocabulary
        self._limit(**limits)

    def _takes_claims_for_features(self, language: Language) -> bool:
        return isinstance(self.vocabulary, Claims) and self._rules.per_feature is None

    def _likelihood(self, language: Language) -> Likelihood:
        for name in self.appeals:
            language.slots.position(name)
        statements = ((slot.name, value) for slot in language.slots for value in slot.values)
        appeals = [self.appeals.get(name, {}).get(value, -math.inf) for name, value in statements]
        usable = real([appeals]).masked_fill(~self._rules.usable(language), -math.inf)
        penalty = real(self.lie_penalty)[None]
        if independent(self._rules, language):
            return independent_speech(language, self.truthful, usable, penalty)
        menu = self._rules.menu(language)
        distances = functools.partial(lie_sizes, language, self.truthful, {})
        utilities = ScoresLessLies(menu, total_appeals(menu, usable), penalty, distances)
        return utilities.speech(language)


def total_appeals(menu: UtteranceSet, appeals: Tensor) -> Tensor:
    """The `[..., utterance]` sums of `[..., statement]` appeals."""
    return pad(appeals, (0, 1))[..., menu.items].sum(-1)


def independent_speech(
    language: Language, truthful: bool, appeals: Tensor, penalty: Tensor
) -> Likelihood:
    """The `independent` speakers with `[member, statement]` appeals and `[member]` penalties."""
    channels = []
    for slot, own in enumerate(appeals.split(language.slots.shape, 1)):
        false = ~torch.eye(own.shape[1], dtype=torch.bool)
        logits_of_slot = own[..., None] - penalty[:, None, None] * false
        allowed = logits_of_slot.masked_fill(false & truthful, -math.inf)
        probs = pad(allowed, (0, 0, 1, 0)).softmax(1)
        channels.append(Channel.of_slot(language, slot, probs[:, 0], probs[:, 1:]))
    return equally_likely(channels)


def independent(rules: SpeechConstraints, language: Language) -> bool:
    """Whether each slot is filled by itself, as nothing limits how many statements are made."""
    unlimited = rules.per_feature is None and rules.longest(language) == len(language.slots)
    return unlimited and not language.sentences
