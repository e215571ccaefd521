"""A listener's question, and what a dodge tells it."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from palter._algebra.channel import Channel
from palter._algebra.claim_slots import ClaimSlots, Overheard
from palter._algebra.factors import Factor, tabulate
from palter._algebra.features import OMITTED
from palter._algebra.language import Language
from palter._algebra.likelihood import Likelihood
from palter._algebra.tensors import real
from palter._core import checks
from palter._core.errors import InputError
from palter._core.immutable import Immutable
from palter._core.values import plain
from palter.models.tasks import Task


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
        topics = language.slots if isinstance(language, ClaimSlots) else language.space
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
        language, space = likelihood.language, likelihood.language.space
        slot, position, good = self._good_news(language)
        weights = 1 - self.suspicion * real(good)

        def weighed(channel: Channel) -> Channel:
            if slot not in channel.slots:
                return channel
            dodges = channel.options[:, channel.slots.index(slot), None] == OMITTED
            if channel.kinds is None:
                by_state = tabulate([Factor((position,), weights)], space, channel.scope)
            else:
                by_state = weights[channel.kinds.states()[:, position]]
            return channel.with_logs(channel.log_probs + torch.where(dodges, by_state, 1.0).log())

        return replace(
            likelihood,
            channels=tuple(map(weighed, likelihood.channels)),
            normalised=False,
            replicas=tuple(self._weigh(each) for each in likelihood.replicas),
        )

    def _good_news(self, language: Language) -> tuple[int, int, Tensor]:
        """The slot that answers, the feature that it is about, and which of its values are good."""
        if isinstance(language, ClaimSlots):
            slot = language.slots.position(self.feature)
            truth = language.truths[slot]
            if (
                isinstance(language, Overheard)
                and sum(t.scope == truth.scope for t in language.truths) > 1
            ):
                raise InputError(
                    f"It is unclear which claim answers the question about {self.feature!r}. Give "
                    "the listener a vocabulary=Claims(...), and ask about one of them."
                )
            good = truth.table[language.slots[slot].required_code(self.good, "good")]
            return slot, truth.scope[0], good
        space = language.space
        position = space.position(self.feature)
        good = torch.arange(space.shape[position]) == space[position].required_code(
            self.good, "good"
        )
        return position if language.slots is space else 0, position, good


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
