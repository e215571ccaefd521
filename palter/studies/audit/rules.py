"""The audit's last question: which single rule on the seller protects the buyer."""

from dataclasses import dataclass, replace
from functools import partial

import pandas as pd

from palter._algebra.claims.parser import parse_claim
from palter.models.vocabulary import Claims
from palter.planning.best import best_speaker
from palter.planning.games.disclosures import NO_RULE, rank_disclosures
from palter.studies.audit.harm import Market, above_zero
from palter.studies.audit.settings import SIGNIFICANT

#: The seller whom the rules bind speaks of so many columns.
_COLUMNS = 6


@dataclass(frozen=True)
class Defences:
    """The table of `rank_disclosures`, for a seller who can make these `claims`.

    Its first rule lowers the buyer's regret by `gain`. That rule is the `best` only if the gain is
    surely above 0, allowing for every rule tried, and stands out from the gains of shuffled tables.
    """

    claims: tuple[str, ...]
    rules: pd.DataFrame
    best: str | None = None
    gain: float | None = None
    gain_se: float | None = None
    gain_if_shuffled: float | None = None


def find_rule(market: Market, ranked: list[str]) -> Defences:
    """Rank the rules on a seller who makes the first of the `ranked` claims about a few columns."""
    first: dict[tuple[int, ...], str] = {}
    for claim in ranked:  # A rule covers a claim and its denial alike.
        first.setdefault(parse_claim(claim, market.buyer._space).scope, claim.removeprefix("not "))
    claims = tuple(first.values())[:_COLUMNS]
    market = replace(market, buyer=market.buyer.replace(vocabulary=Claims(claims)))
    rules = rank_disclosures(market.buyer, world=market.table, knowing=False)
    if (rule := rules.index[0]) == NO_RULE:
        return Defences(claims, rules)
    sellers = {
        name: partial(best_speaker, truthful=True, **rules.attrs["rules"][name])
        for name in (NO_RULE, rule)
    }
    settings = market.settings
    options = {"against": rule, "resamples": settings.resamples, "shuffles": settings.controls}
    gain = market.compare(sellers, **options).loc[NO_RULE]
    sure = above_zero(gain, len(rules) - 1) and gain["p_value"] <= SIGNIFICANT
    figures = gain[["regret", "regret_se", "regret_if_shuffled"]]
    return Defences(claims, rules, rule if sure else None, *figures)
