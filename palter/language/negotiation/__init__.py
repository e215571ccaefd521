"""Deal or No Deal: two players split books, hats and balls, whose worth to each is private."""

from palter.language.negotiation.agents import FAIRNESS as FAIRNESS, play as play
from palter.language.negotiation.game import (
    final_offer as final_offer,
    points as points,
    random_games as random_games,
    value_prior as value_prior,
)
from palter.language.negotiation.rules import find_claims as find_claims
from palter.language.negotiation.scoring import score as score

#: Every name that is imported here is public.
__all__ = ["FAIRNESS", *(name for name, each in globals().items() if callable(each))]
