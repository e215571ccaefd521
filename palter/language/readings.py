"""What a reader of claims is given, and what it finds."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from palter._core import checks
from palter.language.templates import Phrasebook
from palter.models.listeners.listener import Listener
from palter.models.priors.prior import Prior
from palter.states.language import Language

#: Who spoke, and their words.
Line = tuple[Hashable, str]
#: A speaker's words, and the lines that came just before.
TurnInContext = tuple[str, Sequence[Line]]
#: Why a claim is doubtful. An unsure one is in the utterance, and a conflicting one is not.
UNSURE, CONFLICT = "unsure", "conflicting"


@dataclass(frozen=True)
class Reading:
    """An utterance, and by topic the words that support each claim.

    Only an `EntailmentReader` gives a `confidence`, and says why a claim is `doubtful`.
    """

    utterance: Any
    quotes: dict[str, str]
    confidence: dict[str, float] = field(default_factory=dict)
    doubtful: dict[str, str] = field(default_factory=dict)


def subject(about: Any, phrasebook: Any) -> tuple[Language, Phrasebook]:
    """What can be said to a listener or of a prior, and the words for it."""
    if not isinstance(about, Listener):
        checks.instance(about, Prior, "about", "A Listener will do too.")
    phrasebook = Phrasebook() if phrasebook is None else phrasebook
    checks.instance(phrasebook, Phrasebook, "phrasebook")
    return about._language if isinstance(about, Listener) else Language(about._space), phrasebook
