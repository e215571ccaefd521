"""How an audit's report closes: the rule on the seller that helps the buyer most."""

import pandas as pd

from palter.planning.games.disclosures import NO_RULE
from palter.studies.audit.analysis import Audit
from palter.studies.audit.section import Section, quoted_list, signed

_SHOWN_RULES = 5


def best_rule(audit: Audit) -> Section:
    found = audit.defences
    free, rules = found.rules.loc[NO_RULE], found.rules
    wants = "the want itself" if len(audit.task.wants) < 2 else "the wants themselves"
    ceiling = (
        f"The ceiling is to make the seller state {wants}, and be believed. That would change her "
        f"regret by {signed(-found.ceiling)}, and no rule can do more. Often the seller cannot be "
        "made to, so the other rules are ranked against it."
    )
    verdict = "No other single rule lowers her regret."
    if found.best is not None:
        ruled = rules.loc[found.best]
        verdict = (
            f"The rule “{found.best}” helps most. It changes her regret by {signed(-found.gain)}, "
            f"which is {ruled['share_of_ceiling']:.0%} of the ceiling. The seller then sells "
            f"{ruled['pay_trusting']:.0%} of the rows, against {free['pay_trusting']:.0%} with no "
            "rule."
        )
    if found.gain_if_shuffled is not None:
        verdict += (
            f" With shuffled columns the change is {signed(-found.gain_if_shuffled)} (the mean of "
            f"{found.shuffles} shuffles), so that much owes nothing to correlation."
        )
    method = (
        "This seller never lies, wants to sell, and adapts to each rule. He can assert, deny or "
        f"omit {quoted_list(list(found.claims))}, with which the first seller did most harm. A "
        "claim that he must state may not be omitted, and one that he may not claim must be. The "
        "last column is for a wiser buyer, who knows the rule and his aim, and so takes silence "
        "for bad news."
    )
    always = (rules.index == NO_RULE) | rules.index.str.startswith("at most")
    shown = rules[always | rules.index.isin(rules.index[:_SHOWN_RULES])]
    table = {
        "rule": shown.index,
        "her regret": shown["regret_trusting"].map(signed),
        "share of the ceiling": shown["share_of_ceiling"].map(
            lambda share: f"{round(share, 2) + 0.0:.0%}"
        ),
        "sold": shown["pay_trusting"].map("{:.0%}".format),
        "a wiser buyer's regret": shown["regret_knowing"].map(signed),
    }
    top = [
        f"the ceiling: state {wants}",
        signed(free["regret_trusting"] - found.ceiling),
        "100%",
        "",
        "",
    ]
    rows = pd.concat([pd.DataFrame([top], columns=list(table)), pd.DataFrame(table)])
    return Section("The rule that helps most", (verdict, ceiling, method), rows)
