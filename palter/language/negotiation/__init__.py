"""Deal or No Deal: two players split books, hats and balls, whose worth to each is private."""

from palter.language.negotiation.agents import FAIRNESS, play
from palter.language.negotiation.game import (
    final_offer,
    points,
    random_games,
    value_prior,
)
from palter.language.negotiation.rules import find_claims
from palter.language.negotiation.scoring import score

#: Every name that is imported here is public.
__all__ = [
    "FAIRNESS",
    "final_offer",
    "find_claims",
    "play",
    "points",
    "random_games",
    "score",
    "value_prior",
]
