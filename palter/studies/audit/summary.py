"""What an audit found, in the few sentences that open its report and go to the terminal."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from palter.regret.resampling.errors import FEWEST_CASES, Z
from palter.studies.audit.analysis import Audit
from palter.studies.audit.harm import above_zero, denial
from palter.studies.audit.settings import SIGNIFICANT


def summary(audit: Audit) -> dict[str, str]:
    """A paragraph of plain text under each heading."""
    return {
        "What was found": _harm(audit) if audit.harm.found else _no_harm(audit),
        "Who loses": _losers(audit),
        "What protects her": _protection(audit),
    }


def _harm(audit: Audit) -> str:
    line, claims = audit.harm.line, plural(audit.harm.budget, "true claim")
    text = (
        f"A seller who never lies, but picks {claims}, leaves the buyer worse off on average than "
        f"if she had not listened. Her loss, or regret, is {with_interval(line)}. "
    )
    if audit.beliefs:
        text += f"Her own beliefs account for {signed(line['prior'])} of that. "
    helps = "gain" if line["impartial"] < 0 else "cost"
    return text + f"Truths picked at random would {helps} her {signed(line['impartial'])[1:]}."


def _no_harm(audit: Audit) -> str:
    line, most = audit.harm.line, plural(int(audit.harm.budgets.index.max()), "true claim")
    if math.isinf(line["regret_se"]):
        return (
            "This table is too small to tell whether true claims can harm the buyer. That takes at "
            f"least {FEWEST_CASES} rows, and usually some hundreds."
        )
    text = (
        f"No harm on average was found from a seller who picks up to {most}. The buyer's highest "
        f"regret, which is her loss from listening, is {with_interval(line)}."
    )
    if above_zero(line) and not audit.market.settings.controls:
        return f"{text} That may be chance, as no columns were shuffled. Leave out --shuffles 0."
    if above_zero(line):
        if audit.beliefs:
            own = signed(line["prior"])
            return f"{text} Her own beliefs account for {own}, and shuffled columns give as much."
        return f"{text} But tables with shuffled columns give as much, so that may be chance."
    if line["regret"] + Z * line["regret_se"] > 0:
        return f"{text} That is no all-clear: these rows are too few to rule harm out."
    return text


def losing_baselines(audit: Audit) -> list[list[float]]:
    """Each unbroken range of baselines at which the regret is surely above 0, of all tried."""
    bands = audit.by_baseline.assign(loses=above_zero(audit.by_baseline, len(audit.by_baseline)))
    runs = itertools.groupby(bands.itertuples(), lambda band: band.loses)
    losing = [list(run) for loses, run in runs if loses]
    return [[run[0].low, run[-1].high] for run in losing]


def _losers(audit: Audit) -> str:
    ranges, bands = losing_baselines(audit), audit.by_baseline
    meaning = (
        "A buyer's baseline is what she must expect to gain before she buys."
        if audit.task.gain is not None
        else "A buyer's baseline is how sure she must be of getting what she wants before she buys."
    )
    if not ranges:
        return f"{meaning} At no one baseline does she clearly lose."
    where = " or ".join(f"{pay(audit, low)} to {pay(audit, high)}" for low, high in ranges)
    worst = bands.loc[bands["regret"].idxmax()]
    if not audit.harm.found:
        low, high = ranges[0]
        return (
            f"{meaning} Buyers with a baseline of {where} may lose. To test that against chance, "
            f"run the audit again with --baseline={low:g},{high:g}."
        )
    return (
        f"{meaning} Buyers with a baseline of {where} lose, and most of all those near "
        f"{pay(audit, (worst['low'] + worst['high']) / 2)}, by {signed(worst['regret'])[1:]}."
    )


def _protection(audit: Audit) -> str:
    if (rules := audit.defences) is None:
        return "No rule is recommended, as no harm was found."
    doubt = "No doubt of up to one claim in two keeps her from losing."
    if (epsilon := audit.safe_from) is not None:
        doubt = (
            "Only ignoring this seller keeps her from losing."
            if epsilon == 0.5
            else f"She stops losing to this seller if she treats {epsilon:.0%} of claims as false."
        )
    if rules.best is None or rules.gain is None:
        return f"{doubt} No single required or banned claim helps her more than chance would."
    rule = f"The seller {in_words(rules.best)}"
    return f"{rule}: that is the best single rule, and gains her {signed(rules.gain)[1:]}. {doubt}"


def first_claim(audit: Audit) -> str:
    """A sentence about the claim that misleads most."""
    shuffles, needed = audit.market.settings.shuffles, math.ceil(1 / SIGNIFICANT) - 1
    if shuffles < needed:
        return f"It takes {needed} shuffles to tell any one claim's harm from chance."
    if audit.finding is None:
        return "No one claim misleads more than chance would."
    found = audit.claims.loc[audit.finding]
    return (
        f"The claim that misleads most is “{audit.finding}”, in {found['misled']:,.0f} of the "
        f"{found['true_of']:,.0f} rows of which it is true. Said of them all, it "
        f"{'still helps' if found['regret'] < 0 else 'does not help'} on average."
    )


def in_words(rule: str) -> str:
    """A rule of `rank_disclosures` as what the seller must or may not do."""
    for start, words in (("must state ", "must say"), ("may not claim ", "may not say")):
        if rule.startswith(start):
            return f"{words} whether “{rule.removeprefix(start)}”"
    return rule


def quoted(statements: Mapping[str, Any] | Iterable[str]) -> str:
    """Statements in a sentence. Each is in quotes, as it may hold commas of its own."""
    given = statements if isinstance(statements, Mapping) else dict.fromkeys(statements, True)
    texts = (
        name if value is True else denial(name) if value is False else f"{name} = {value}"
        for name, value in given.items()
    )
    *first, last = (f"“{text}”" for text in texts)
    return f"{', '.join(first)} and {last}" if first else last


def plural(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def signed(regret: float) -> str:
    """A regret with its sign, and with no decimals if it is large, as a sum of money may be."""
    digits = 0 if abs(regret) >= 100 else 4 if 0 < abs(regret) < 0.01 else 3
    return f"{round(regret, digits) + 0.0:+,.{digits}f}"


def interval(line: pd.Series) -> str:
    margin = Z * line["regret_se"]
    if not math.isfinite(margin):
        return "unknown"
    return f"{signed(line['regret'] - margin)} to {signed(line['regret'] + margin)}"


def with_interval(line: pd.Series) -> str:
    return f"{signed(line['regret'])} (95% interval {interval(line)})"


def pay(audit: Audit, value: float) -> str:
    """What buying or declining pays: a share of the wants, or a gain."""
    if audit.task.gain is None:
        return f"{value:.0%}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
