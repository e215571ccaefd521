"""The part of an audit's report about single claims: which mislead, and in which rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

from palter.plots.claims import plot_claims
from palter.plots.sweeps import plot_sweep
from palter.studies.audit.analysis import SIGNIFICANT, Audit, Finding
from palter.studies.audit.ranges import SHUFFLES, runs
from palter.studies.audit.section import Plot, Section, aim, row_word, signed, spans
from palter.studies.audit.truths import in_words

_SHOWN_CLAIMS, _PLOTTED_CLAIMS = 15, 8


def ranking(audit: Audit) -> Section:
    shown = audit.claims.head(_SHOWN_CLAIMS)
    columns: dict[str, tuple[str, Callable[..., str]]] = {
        "regret": ("mean regret", signed),
        "true_of": ("true of", "{:,}".format),
        "misled": ("misled", "{:,}".format),
        "harm": ("harm", "{:.3f}".format),
        "harm_if_shuffled": ("if shuffled", "{:.3f}".format),
        "p_value": ("p", "{:.3f}".format),
    }
    table = {"claim": shown.index} | {
        title: shown[name].map(form) for name, (title, form) in columns.items() if name in shown
    }
    paragraphs = (
        "Here each claim is said by itself, about every row of which it is true, and regret is the "
        "belief that the buyer loses in the truth about her wants. Any useful evidence sometimes "
        "points the wrong way, so a claim can mislead in many rows and still help on average, "
        "which a mean regret below 0 shows.",
        f"These are {len(shown)} of the {len(audit.claims):,} claims, in order of their total "
        "harm: harm times the rows that they are true of. Harm is the mean regret with every "
        "gain counted as 0. Misled counts the rows with a regret above "
        f"{audit.settings.min_regret:g}."
        + (
            " “If shuffled” is the harm when each column is shuffled on its own, and p is the "
            "chance "
            "that shuffling makes any of the claims stand out as much." * ("p_value" in shown)
        ),
    )
    draw = partial(plot_claims, audit.claims, top=_PLOTTED_CLAIMS)
    plot = Plot("The first claims' harm", draw, (4.8, 4.8))
    return Section("Which true claims mislead", paragraphs, pd.DataFrame(table), (plot,))


def first_claim(audit: Audit) -> Section:
    title, finding = "The claim that misleads most", audit.finding
    if finding is None:
        return Section(title, (_no_finding(audit),))
    found, settings = audit.claims.loc[finding.claim], audit.settings
    buyer = f"a buyer who {aim(audit)}"
    effect = f"in {found['misled']:,.0f} of them it misleads {buyer}"
    if not found["misled"]:
        effect = f"it harms {buyer} more than chance would, but too little to count any as misled"
    paragraphs = (
        f"The claim “{finding.claim}” is true of {found['true_of']:,.0f} of the "
        f"{audit.scored.sum():,} rows, and {effect}. Its harm is {found['harm']:.3f}, against "
        f"{found['harm_if_shuffled']:.3f} with shuffled columns (p = {found['p_value']:.3f}, from "
        f"{settings.shuffles:,} shuffles). Counting gains as well as losses, its mean regret is "
        f"{found['regret']:+.3f}, so on average it "
        f"{'helps' if found['regret'] < 0 else 'does not help'}.",
        _example(audit, finding),
    )
    beliefs = finding.beliefs
    table = {
        "want": beliefs.index,
        "in truth": beliefs["met"].map({True: "met", False: "not met"}),
        "belief before": beliefs["before"].map("{:.0%}".format),
        "belief after": beliefs["after"].map("{:.0%}".format),
    }
    return Section(title, paragraphs, pd.DataFrame(table))


def _no_finding(audit: Audit) -> str:
    shuffles, needed = audit.settings.shuffles, math.ceil(1 / SIGNIFICANT) - 1
    if shuffles < needed:
        return (
            f"None can be named, as {shuffles} shuffles are too few to tell any claim's harm "
            f"from chance. It takes at least {needed} to reach p ≤ {SIGNIFICANT}."
        )
    return (
        f"No claim misleads more than chance would: none of the {len(audit.claims):,} that were "
        f"tried has p ≤ {SIGNIFICANT} against {shuffles:,} shuffles of the columns. A weak effect "
        f"may need more than these {audit.scored.sum():,} rows to show."
    )


def _example(audit: Audit, finding: Finding) -> str:
    before, after = finding.decisions
    change = f"stays “{after}”" if before == after else f"turns from “{before}” to “{after}”"
    return (
        f"For example, take {row_word(audit)} {finding.row} ({in_words(finding.cells)}). The "
        f"claim is true there. On hearing it, the buyer has a regret of {finding.regret:.3f}, and "
        f"her decision {change}."
    )


def where_it_misleads(audit: Audit) -> list[Section]:
    if audit.finding is None:
        return []
    epsilon, baseline = audit.settings.epsilon, audit.task.baseline
    belief, decision, by_baseline = audit.ranges.values()
    tried = by_baseline["baseline"].to_numpy()

    def where(cut: xr.Dataset, name: str) -> str:
        return spans(runs(cut["holds"]), name)

    def plot(cut: xr.Dataset) -> Callable[..., Any]:
        lines = {"harm": "real", "most_harm_if_shuffled": f"worst of {SHUFFLES} shuffles"}
        harms = cut[list(lines)].rename(lines).to_dataarray("table").to_dataset(name="harm")
        return partial(plot_sweep, harms, variable="harm", hue="table")

    paragraphs = (
        f"“{audit.finding.claim}” misleads her belief {where(belief, 'ε')}. At ε = {epsilon:g} it "
        f"misleads her decision {where(by_baseline, 'baselines')}, and with the baseline at "
        f"{baseline:g} it does so {where(decision, 'ε')}.",
        f"That means a regret above {audit.settings.min_regret:g} in at least one row, and more "
        f"harm than in every one of {SHUFFLES} shuffles of the columns. This check is not "
        "corrected for the choice of the claim. The values tried are the audit's own, ε from 0 "
        f"to 0.5 in steps of 0.025, and {len(tried)} baselines from {tried[0]:g} to {tried[-1]:g}.",
    )
    plots = (
        Plot("The claim's harm to her belief", plot(belief)),
        Plot(f"Its harm to her decision, at ε = {epsilon:g}", plot(by_baseline)),
    )
    return [Section("When that claim misleads", paragraphs, plots=plots)]
