"""A speaker who has a liking for each statement, and no model of the listener."""

import functools
import math
from collections.abc import Callable, Hashable, Mapping

import torch
from torch import Tensor

from palter._algebra.channel import Channel
from palter._algebra.language import Language
from palter._algebra.likelihood import Likelihood
from palter._algebra.softmax_channel import OnMenu
from palter._algebra.tensors import ByContent, real, zeros
from palter._core import checks
from palter._core.immutable import FrozenDict, memoised_recently
from palter.models.rules import FORBIDDEN, Rules
from palter.models.speakers import Speaker
from palter.models.vocabulary import Claims, Vocabulary


class AppealSpeaker(Speaker):
    """P(u | s) ∝ exp(Σ appeal of each statement − lie_penalty × lies). `fit_speaker` builds it.

    Args:
        appeals: `{name: {value: appeal}}`, for each feature or claim. Sentences are the values of
            the one name "sentence". What is not listed is never said.
        lie_penalty: What each false statement takes off.
        vocabulary: The `Claims` or sentences that it speaks, if it does not state features.
        budget: The most statements that it may make.
        truthful: Whether it may say only what is true.
        per_feature: The most statements that it may make about any one feature.
    """

    appeals: Mapping[str, Mapping[Hashable, float]]

    def __init__(
        self,
        appeals: Mapping[str, Mapping[Hashable, float]],
        lie_penalty: float = 0.0,
        vocabulary: Vocabulary | None = None,
        budget: int | None = None,
        truthful: bool = False,
        per_feature: int | None = None,
    ) -> None:
        self.appeals = FrozenDict((name, FrozenDict(each)) for name, each in appeals.items())
        self.lie_penalty, self.vocabulary = checks.number(lie_penalty, "lie_penalty"), vocabulary
        self._rules = Rules.of(truthful, budget, per_feature=per_feature)
        vars(self).update(self._rules.limits)

    def _takes_claims_for_features(self, language: Language) -> bool:
        return isinstance(self.vocabulary, Claims) and self._rules.per_feature is None

    def _likelihood(self, language: Language) -> Likelihood:
        for name in self.appeals:
            language.slots.position(name)
        each = [
            real([self.appeals.get(slot.name, {}).get(value, -math.inf) for value in slot.values])
            for slot in language.slots
        ]
        if independent(self._rules, language):
            return Likelihood(tuple(self._channel(language, i, e) for i, e in enumerate(each)))
        menu = self._rules.menu(language)
        appeals = menu.total(torch.cat(each)[:, None])
        utilities = functools.partial(self._utilities, language, appeals)
        return Likelihood((OnMenu(language, menu, language.kinds, utilities, 1.0),))

    def _channel(self, language: Language, slot: int, appeals: Tensor) -> Channel:
        penalty = math.inf if self._rules.truthful else self.lie_penalty
        lies = zeros(len(appeals), len(appeals)).fill_(penalty).fill_diagonal_(0.0)
        probs = torch.cat([zeros(1, len(appeals)), appeals[:, None] - lies]).softmax(0)
        return Channel.of_slot(language, slot, probs[0], probs[1:])

    def _utilities(
        self, language: Language, appeals: Tensor, places: Tensor, states: Tensor
    ) -> Tensor:
        lies = _lies(language, self._rules, ByContent(states))(places)
        found = appeals[places] - self.lie_penalty * real(lies)
        return found.masked_fill_(lies >= FORBIDDEN, -math.inf)[None]


def independent(rules: Rules, language: Language) -> bool:
    """Whether each slot is filled by itself, as nothing limits how many statements are made."""
    unlimited = rules.per_feature is None and rules.longest(language) == len(language.slots)
    return unlimited and not language.sentences


@memoised_recently
def _lies(language: Language, rules: Rules, states: ByContent) -> Callable[..., Tensor]:
    return rules.lies_on(rules.menu(language), language, states.tensor)
