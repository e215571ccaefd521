"""Asking a model what the listener believed, before the talk and after it."""

from collections.abc import Sequence
from dataclasses import dataclass

from palter.language.client.model import LanguageModel
from palter.language.client.replies import Form, Reply, described
from palter.language.negotiation.game import (
    TOTAL,
    ItemGame,
    Triple,
    render,
    valuations,
)

#: How far past 1 rounded probabilities may sum.
_SLACK = 0.05


@dataclass
class _Option:
    book: int
    hat: int
    ball: int
    probability: float = described("from 0 to 1")


@dataclass(kw_only=True)
class _Belief:
    reasoning: str = described("your steps")
    options: list[_Option]


def ask_belief(
    model: LanguageModel, game: ItemGame, speaker: int, turns: Sequence[tuple[int, str]]
) -> Reply:
    """Ask what the listener believes of the speaker's values, without telling the model the truth.

    The reply's value has a weight for each valuation.
    """
    allowed = valuations(game.counts)
    known = {"game": game, "allowed": allowed, "total": TOTAL}
    prompt = render("prompts/belief", speaker=speaker, turns=turns, **known)
    return model._ask(prompt, Form(_Belief, lambda found: _weights(found, allowed), tokens=300))


def _weights(found: _Belief, allowed: Sequence[Triple]) -> dict[Triple, float]:
    listed: dict[Triple, float] = {(o.book, o.hat, o.ball): o.probability for o in found.options}
    if strange := listed.keys() - set(allowed):
        raise ValueError(f"{min(strange)} is not one of the options.")
    total = sum(listed.values())
    if len(listed) < len(found.options) or not 0 < total <= 1 + _SLACK or min(listed.values()) < 0:
        raise ValueError("List some options, each once, with probabilities that sum to at most 1.")
    others = [values for values in allowed if values not in listed]
    return {values: max(1 - total, 0) / len(others) for values in others} | listed
