"""Utterances as text, with no model."""

from collections.abc import Hashable, Mapping
from typing import Any

from palter._core import checks
from palter._core.immutable import FrozenDict, Immutable
from palter.states.language import Utterance, listed_claims


class Phrasebook(Immutable):
    """Words for each value of each feature, to turn an utterance into text with no model.

    A statement that has no clause is written as "roof is flat", or "quiet: yes".

    Args:
        clauses: `{feature: {value: clause}}`.
        silence: The text of an utterance that states nothing.

    Example:
        >>> import palter as pt
        >>> words = pt.Phrasebook({"quiet": {True: "the street is quiet"}})
        >>> words.say({"quiet": True, "roof": "flat"})
        'The street is quiet. Roof is flat.'
    """

    def __init__(
        self,
        clauses: Mapping[str, Mapping[Hashable, str]] | None = None,
        *,
        silence: str = "I have nothing to add.",
    ) -> None:
        given = checks.mapping(clauses or {}, "clauses", "{'quiet': {True: 'it is quiet'}}")
        self.clauses = FrozenDict(
            (name, FrozenDict(checks.mapping(each, f"The clauses of {name!r}", "{True: 'it is'}")))
            for name, each in given.items()
        )
        self.silence = silence

    def clause(self, feature: str, value: Any) -> str:
        plain = f"{feature}: {'yes' if value else 'no'}" if isinstance(value, bool) else None
        return self.clauses.get(feature, {}).get(value) or plain or f"{feature} is {value}"

    def say(self, utterance: Utterance) -> str:
        """An utterance as text, with one sentence for each statement."""
        if isinstance(utterance, str):
            return utterance
        claims = listed_claims(utterance)
        said = dict(utterance) if claims is None else dict.fromkeys(claims, True)  # type: ignore[arg-type]
        stated = [(n, v) for n, v in said.items() if v is not None]
        return " ".join(sentence(self.clause(*each)) for each in stated) or self.silence


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def yes_no(clauses: Mapping[str, tuple[str, str]], **options: Any) -> Phrasebook:
    """A phrasebook for yes/no features, from `{feature: (clause if True, clause if False)}`."""
    return Phrasebook({n: {True: yes, False: no} for n, (yes, no) in clauses.items()}, **options)
