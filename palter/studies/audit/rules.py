"""The audit's last question: which single rule on the seller helps the buyer most."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from palter._algebra.claims.parser import parse_claim
from palter.findings.placebo import Placebo
from palter.models.channel_speakers import NoisySpeaker
from palter.models.listener import Listener
from palter.models.priors import Prior, TiltedPrior
from palter.models.speakers import Speaker
from palter.models.vocabulary import Claims
from palter.planning.best import best_speaker
from palter.planning.games.disclosures import NO_RULE, rank_rules, single_rules
from palter.regret.rewards import THRESHOLD
from palter.regret.sweeps.grid import expected_regret

#: The seller whom the rules bind speaks of so many columns, and may be limited to so many claims.
COLUMNS, _LIMITS = 6, (1, 2, 3)


@dataclass(frozen=True)
class Defences:
    """A table like that of `rank_disclosures`, for a seller who can make these `claims`.

    No rule can lower the trusting buyer's regret by more than the `ceiling`, which is what she
    gains by knowing the truth about her wants. `best` is the rule that lowers it most, if any does,
    by `gain`. `gain_if_shuffled` is that rule's mean gain over so many `shuffles` of the columns.
    """

    claims: tuple[str, ...]
    rules: pd.DataFrame
    ceiling: float
    best: str | None = None
    gain: float = 0.0
    gain_if_shuffled: float | None = None
    shuffles: int = 0


def measure(
    buyer: Listener, ranked: list[str], wants: list[str], placebo: Placebo, shuffles: int
) -> Defences:
    """Rank the rules on a seller who can make the first of the `ranked` claims about a few columns.

    A rule that has the seller state a want is left out, as the ceiling shows all that it can do.
    """
    space = buyer._space
    # A rule covers a claim and its denial alike, so it is named for the feature where it can be.
    plain = {f"not {f.name}": f.name for f in space if f.yes_no}
    first = {parse_claim(claim, space).scope: plain.get(claim, claim) for claim in ranked[::-1]}
    columns = list(dict.fromkeys(parse_claim(claim, space).scope for claim in ranked))[:COLUMNS]
    claims, wanted = [first[each] for each in columns], {parse_claim(w, space).scope for w in wants}
    buyer = buyer.replace(vocabulary=Claims(claims))
    tried = single_rules(buyer._language)
    for each in wanted.intersection(columns):
        del tried[f"must state {first[each]}"]
    tried |= {
        f"at most {k} claim{'s' * (k > 1)}": {"budget": k} for k in _LIMITS if k < len(claims)
    }
    limits = {"truthful": True, "budget": None}
    rules = rank_rules(buyer, tried, limits, world=_world(buyer.prior), progress=False)

    best, regrets = rules.index[0], rules["regret_trusting"]
    ceiling = max(float(regrets[NO_RULE] - _regret_if_told(buyer, wants)), 0.0)
    rules["share_of_ceiling"] = (regrets[NO_RULE] - regrets) / (
        ceiling if ceiling > THRESHOLD else np.inf
    )
    if (gain := regrets[NO_RULE] - regrets[best]) <= THRESHOLD:
        return Defences(tuple(claims), rules, ceiling)
    shuffled = (
        buyer.replace(prior=placebo.prior(each))
        for each, _ in placebo.shuffles(shuffles, space.everything)
    )
    gains = [_regret(each, {}) - _regret(each, tried[best]) for each in shuffled]
    control = float(np.mean(gains)) if gains else None
    return Defences(tuple(claims), rules, ceiling, best, float(gain), control, shuffles)


def _world(prior: Prior) -> Prior:
    """How states really arise: as the buyer's prior says, but for any beliefs that tilt it."""
    return prior.prior if isinstance(prior, TiltedPrior) else prior


def _regret(buyer: Listener, rule: dict[str, Any]) -> float:
    return _expected(buyer, best_speaker(buyer, truthful=True, **rule))


def _regret_if_told(buyer: Listener, wants: list[str]) -> float:
    """The regret of a buyer who learns for certain whether each of her wants is met."""
    told = buyer.replace(epsilon=0, vocabulary=Claims(wants))
    return _expected(told, NoisySpeaker(lie=0, omit=0, vocabulary=told.vocabulary))


def _expected(buyer: Listener, seller: Speaker) -> float:
    result = expected_regret(
        buyer,
        seller,
        world=_world(buyer.prior),
        rewards="task",
        progress=False,
        variance_reduction=True,
    )
    return result["regret"].item()
