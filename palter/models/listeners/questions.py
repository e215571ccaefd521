"""A listener's question, and what a dodge tells it."""

import math
from collections.abc import Hashable, Iterable
from typing import Any

import torch

from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import Immutable
from palter._core.values import plain
from palter.models.listeners.tasks import Task
from palter.states.claims.claim import Claim, FeatureClaim
from palter.states.language import Language
from palter.states.likelihoods.likelihood import Likelihood


class Question(Immutable):
    """A question about a feature. To omit that feature in the answer is a dodge, and bad news.

    Over sentences, only silence is a dodge.

    Args:
        feature: The name of the feature that is asked about, or a claim.
        suspicion: After a dodge, states with the good value weigh 1 − `suspicion` times as much.
        good: The value that would be good news. By default the one that the listener wants, or else
            True.

    Example:
        >>> import palter as pt
        >>> prior = pt.IndependentPrior({"big": 0.5})
        >>> buyer = pt.Listener(prior, epsilon=0.1, task=pt.AcceptTask(["big"], baseline=0.6))
        >>> asked = [pt.Question("big", suspicion=0.75)]
        >>> round(pt.posterior(buyer, {}, questions=asked).prob({"big": True}), 3)
        0.2
    """

    def __init__(self, feature: str, *, suspicion: float = 0.5, good: Hashable = None) -> None:
        self.feature, self.good = feature, plain(good)
        self.suspicion = checks.probability(suspicion, "suspicion")

    def _with_good_value(self, language: Language, task: Task | None) -> "Question":
        """The question with `good` filled in, from what the task wants if it was not given."""
        topics = language.wordings if language.of_claims else language.space
        feature = topics[topics.position(self.feature)]
        wanted = getattr(task, "wants", {}).get(self.feature, True if feature.yes_no else None)
        if self.good is None and wanted is None:
            raise InputError(
                f"Say which value of {self.feature!r} is good news, as in "
                f"Question({self.feature!r}, good={feature.values[-1]!r})."
            )
        return self._with(good=wanted) if self.good is None else self

    def _weigh(self, likelihood: Likelihood) -> Likelihood:
        """The likelihood of the answer. Like ε, it can no longer be sampled from."""
        slot, good = self._good_news(likelihood.language)
        log_weight = math.log1p(-self.suspicion) if self.suspicion < 1 else -math.inf
        return likelihood.with_dodge(slot, good, log_weight)

    def _good_news(self, language: Language) -> tuple[int, Claim]:
        """The slot that answers, and the claim that would be good news."""
        space = language.space
        if not language.of_claims:
            position = space.position(self.feature)
            code = space[position].required_code(self.good, "good")
            good = FeatureClaim(space, position, torch.arange(space.shape[position]) == code)
            return position if language.of_features else 0, good
        name, value = language.fact(self.feature, self.good)
        slot = language.slots.position(name)
        asked, code = language.each[slot], language.slots[slot].required_code(value, "good")
        if language.overheard and sum(each.scope == asked.scope for each in language.each) > 1:
            raise InputError(
                f"It is unclear which claim answers the question about {self.feature!r}. Give "
                "the listener a vocabulary=Claims(...), and ask about one of them."
            )
        if asked.claim is None:
            return slot, FeatureClaim(space, asked.scope[0], asked.truth.table[code])
        return slot, asked.claim if code else asked.claim.denied()


#: What was asked before each turn: a `Question`, a feature's name, or `None`.
Questions = Iterable[Question | str | None] | None


def questions_for(questions: Any, turns: int) -> tuple[Question | None, ...]:
    """Check a `questions=` argument."""
    given = (None,) * turns if questions is None else checks.sequence(questions, "questions")
    if len(given) != turns:
        raise InputError(
            f"Give a question or None for each of the {turns} turns, not {len(given)}."
        )
    return tuple(q if q is None or isinstance(q, Question) else Question(q) for q in given)
