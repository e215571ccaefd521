"""What may be said in place of statements of features: sentences, or claims."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from palter._algebra.features import FeatureSpace, State
from palter._algebra.functions import on_every_state
from palter._algebra.language import Language, Sentences, Statements
from palter._core import checks
from palter._core.errors import InputError, listing
from palter._core.immutable import FrozenDict, Immutable, memoised


class Vocabulary(Immutable):
    """Sentences that can be said in place of statements of features, and when each is true.

    Args:
        sentences: `{sentence: function}`, where `function(state)` says whether the sentence is
            true.

    Example:
        >>> import palter as pt
        >>> words = pt.Vocabulary({"It has a virtue": lambda s: s["big"] or s["quiet"]})
        >>> prior = pt.IndependentPrior({"big": 0.5, "quiet": 0.5})
        >>> listener = pt.Listener(prior, epsilon=0, vocabulary=words)
        >>> round(pt.posterior(listener, "It has a virtue").prob({"big": True}), 3)
        0.667
    """

    def __init__(self, sentences: Mapping[str, Callable[[State], bool]]) -> None:
        given = checks.mapping(sentences, "A vocabulary", "{'It is big': lambda s: s['large']}")
        if not given:
            raise InputError("A vocabulary needs at least one sentence.")
        for sentence, truth in given.items():
            if not isinstance(sentence, str) or not sentence.strip():
                raise InputError(f"A sentence must be non-empty text, not {sentence!r}.")
            checks.function(truth, f"The truth condition of {sentence!r}")
        self.sentences = FrozenDict(given)

    def __repr__(self) -> str:
        return f"Vocabulary({listing(self.sentences, 4)})"

    @memoised
    def _language(self, space: FeatureSpace) -> Language:
        def truths(state: State) -> list[bool]:
            return [_truth(text, holds(state)) for text, holds in self.sentences.items()]

        table = on_every_state(truths, space, "The truth conditions", len(self.sentences))
        return Sentences(space, tuple(self.sentences), torch.tensor(table).T.contiguous())


def _truth(sentence: str, answer: Any) -> bool:
    if isinstance(answer, int | np.bool_ | np.integer | torch.Tensor) and answer in (0, 1):
        return bool(answer)
    raise InputError(
        f"The truth condition of {sentence!r} must return True or False, not {answer!r}."
    )


def optional_vocabulary(vocabulary: Any) -> Vocabulary | None:
    """Check a `vocabulary=` argument. A plain mapping of sentences will do."""
    if vocabulary is None or isinstance(vocabulary, Vocabulary):
        return vocabulary
    if isinstance(vocabulary, list | tuple):
        raise InputError("For a vocabulary of claims, write vocabulary=Claims([...]).")
    return Vocabulary(vocabulary)


def language_of(space: FeatureSpace, vocabulary: Vocabulary | None) -> Language:
    return Statements(space) if vocabulary is None else vocabulary._language(space)
