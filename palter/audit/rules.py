"""The audit's last question: which single rule on the seller protects the buyer."""

from dataclasses import replace
from functools import partial
from typing import Any

from palter.audit.harm import SalesTable, above_zero
from palter.audit.settings import SIGNIFICANT
from palter.models.vocabulary import Claims
from palter.planning.best import best_speaker
from palter.planning.games.disclosures import NO_RULE, rank_disclosures
from palter.states.claims.parser import parse_claim

#: The seller whom the rules bind speaks of so many columns.
_COLUMNS = 6
_FIGURES = {"gain": "regret", "gain_se": "regret_se", "gain_if_shuffled": "regret_if_shuffled"}


def find_rule(market: SalesTable, ranked: list[str]) -> dict[str, Any]:
    """Rank the rules on a seller who makes the first of the `ranked` claims about a few columns.

    It gives those `claims`, and as `rules` the table of `rank_disclosures`, whose first rule lowers
    the buyer's regret by `gain`. That rule is the `best` only if the gain is surely above 0,
    allowing for every rule tried, and stands out from the gains of shuffled tables.
    """
    first: dict[tuple[int, ...], str] = {}
    for claim in ranked:  # A rule covers a claim and its denial alike.
        first.setdefault(parse_claim(claim, market.buyer._space).scope, claim.removeprefix("not "))
    claims = tuple(first.values())[:_COLUMNS]
    market = replace(market, buyer=market.buyer.replace(vocabulary=Claims(claims)))
    rules = rank_disclosures(market.buyer, world=market.table)
    found = {"claims": claims, "rules": rules, "best": None}
    if (rule := rules.index[0]) == NO_RULE:
        return found | dict.fromkeys(_FIGURES)
    given = {name: rules.attrs["rules"][name] for name in (NO_RULE, rule)}
    sellers = {name: partial(best_speaker, truthful=True, **given[name]) for name in given}
    settings = market.settings
    options = {"against": rule, "resamples": settings.resamples, "shuffles": settings.controls}
    gain = market.compare(sellers, **options).loc[NO_RULE]
    sure = above_zero(gain, len(rules) - 1) and gain["p_value"] <= SIGNIFICANT
    figures = {name: gain[column] for name, column in _FIGURES.items()}
    return found | {"best": rule if sure else None} | figures
